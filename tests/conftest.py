import os

import pretend_cuda
import pytest
import torch
from cases import CALL, EXCHANGE, quick_fit

# The tests' tensors are small, and on a busy machine idle threads only get in the way.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
os.environ["PRICING_NN_COMPILE"] = "never"  # but in tests/simulation/test_kernels.py

REAL = pytest.param(
    "real", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
)


@pytest.fixture(scope="session")
def call_pricer():
    return quick_fit(CALL, steps=40)


@pytest.fixture(scope="session")
def exchange_pricer():
    return quick_fit(EXCHANGE, steps=40)


@pytest.fixture
def no_figures(monkeypatch):
    """Runs draw nothing, which saves a second or two each."""
    monkeypatch.setattr("pricing_nn.training.run.run_figures", lambda *_: {})


@pytest.fixture
def pretend(monkeypatch):
    with pretend_cuda.install(monkeypatch) as mode:
        yield mode


@pytest.fixture(params=["pretend", REAL])
def card(request):
    if request.param == "pretend":
        request.getfixturevalue("pretend")
