import os

import pytest
import torch
from cases import CALL, EXCHANGE, quick_fit

# The tests' tensors are small, and on a busy machine idle threads only get in the way.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def call_pricer():
    return quick_fit(CALL, steps=40)


@pytest.fixture(scope="session")
def exchange_pricer():
    return quick_fit(EXCHANGE, steps=40)
