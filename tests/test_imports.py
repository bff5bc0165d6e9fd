"""What a new process imports for each job. One process does them all in turn, since starting it takes seconds."""

import json
import subprocess
import sys

import pytest
import torch
from cases import ROOT

TRADE = {"spot": [105.0, 100.0], "maturity": 0.5, "vol": [0.2, 0.25]}
PROGRAM = f"""
import json, sys
saved, stored, book = sys.argv[1:]
found = {{}}

from pricing_nn.cli.main import _parser, main
_parser()
found["help"] = list(sys.modules)

import pricing_nn as pn
found["price"] = float(pn.Pricer.load(saved).price(**{TRADE}))
found["pricer"] = list(sys.modules)

import pandas as pd
note = dict(product="autocallable", spot="1|1", vol=0.2, rate=0.03, dividend=0, corr=0.5, maturity=1, strike=1,
            coupon=0.08, autocall_level=1, barrier=0.6, monitoring_dates=12)
assert 0.9 < pn.price_book(pd.DataFrame([note]), tolerance_bp=5).price[0] < 1.1
found["note"] = list(sys.modules)

assert main(["price", book, "--date", "2026-03-02"]) == 0
found["command"] = list(sys.modules)

pricer = pn.Pricer.load(stored)
for _ in range(20):
    pricer.price(spot=1.05, maturity=1)
del pn.Pricer._batch  # so that only the recording can answer
pricer.price(spot=1.1, maturity=1)
found["loop"] = list(sys.modules)
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def found(exchange_pricer, tmp_path_factory):
    saved = tmp_path_factory.mktemp("imports") / "exchange.pricer"
    exchange_pricer.save(saved)
    files = [saved, ROOT / "tests/data/format_1/kink.pricer", ROOT / "docs/examples/book.csv"]
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PRICING_NN_COMPILE")
        done = subprocess.run([sys.executable, "-c", PROGRAM, *files], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_help_does_not_import_torch(found):
    assert "torch" not in found["help"]


def test_a_saved_pricer_is_the_same_in_a_process_without_lightning(found, exchange_pricer):
    assert found["price"] == exchange_pricer.price(**TRADE)
    assert not {"lightning", "hydra", "matplotlib"} & set(found["pricer"])


def test_a_small_book_does_not_import_the_compiler(found):
    assert not {"torch._dynamo", "torch._inductor"} & set(found["note"])


def test_pricing_imports_neither_lightning_nor_hydra(found):
    assert not {"lightning", "hydra", "omegaconf"} & set(found["command"])


@pytest.mark.skipif(
    torch.__version__ < "2.13", reason="An older torch may load its compiler for any dispatch mode"
)
def test_recording_does_not_load_the_compiler(found):
    assert not {"torch._dynamo", "sympy"} & set(found["loop"])
