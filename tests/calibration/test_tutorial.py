"""The tutorial from a made-up chain to a barrier, run as it is written."""

import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from cases import ROOT
from doc_examples import blocks

import pricing_nn as pn
from pricing_nn.cli.main import main


def test_from_a_chain_to_a_barrier(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "docs/examples", "docs/examples")
    names = {}
    for language, block in blocks("tutorial.md#from-an-option-chain-to-a-barrier"):
        if language == "python":
            exec(block, names)
        else:
            for line in block.splitlines():
                assert main(shlex.split(line)[1:]) == 0, line

    prices = pd.read_csv("outputs/barrier.csv", index_col="id")
    assert set(prices["dynamics_used"]) == {"local_vol"}
    knock_out, knock_in, vanilla = prices["price"]
    quote = pd.read_csv("chain.csv").query("expiry == '2026-12-18' and strike == 100 and type == 'call'")
    assert quote["bid"].item() < vanilla < quote["ask"].item()
    assert 0 < knock_in < knock_out
    assert knock_in + knock_out == pytest.approx(vanilla, abs=0.01)

    data = pn.MarketData.load("outputs/market")
    assert data.spot("ACME") == pytest.approx(100, abs=0.02)
    for name, value in data.heston.get("ACME").items():
        assert value == pytest.approx(getattr(names["truth"], name), rel=0.05)
    report = Path("outputs/market/report.html").read_text()
    assert (
        report.count("data:image/png;base64,iVBOR") == 5
    )  # three smiles, the curves and the local volatility
    assert report.count("within its limits") == 5
