"""Files that users have stored must open in every later release. Never regenerate these."""

import json
import shutil

import pytest
from cases import CALL, ROOT, quick_fit

import pricing_nn as pn
from pricing_nn.surrogates import FORMS

STORED = ROOT / "tests/data/format_1"
PRICES = json.loads((STORED / "prices.json").read_text())


@pytest.mark.parametrize("form", FORMS)
def test_a_stored_pricer_gives_its_old_price_and_error(form):
    pricer = pn.Pricer.load(STORED / f"{form}.pricer")
    assert pricer.price(spot=1.05, maturity=1) == pytest.approx(PRICES[form], rel=1e-9)
    assert pricer.error(spot=1.05, maturity=1) > 0


def test_a_stored_checkpoint_resumes(tmp_path, capsys):
    (tmp_path / "checkpoints").mkdir()
    shutil.copy(STORED / "last.ckpt", tmp_path / "checkpoints")
    quick_fit(CALL, steps=5, folder=tmp_path, network={"width": 4}, progress=True)
    assert "3/5" in capsys.readouterr().err  # where the bar begins
