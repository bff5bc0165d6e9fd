"""Files that users have stored must open in every later release. Never regenerate these."""

import json
import shutil

import numpy as np
import pytest
from cases import CALL, ROOT, quick_fit

import pricing_nn as pn
from pricing_nn.engines import reference_greeks, reference_price
from pricing_nn.pricer.file import FORMS_OF_FORMAT_1
from pricing_nn.problem import sample, stream

STORED = ROOT / "tests/data/format_1"
RUNS = ROOT / "tests/data/format_1_runs"
PRICES = json.loads((STORED / "prices.json").read_text())


@pytest.mark.parametrize("form", FORMS_OF_FORMAT_1)
def test_a_stored_pricer_gives_its_old_price_and_error(form):
    pricer = pn.Pricer.load(STORED / f"{form}.pricer")
    assert pricer.price(spot=1.05, maturity=1) == pytest.approx(PRICES[form], rel=1e-9)
    assert pricer.error(spot=1.05, maturity=1) > 0


def test_a_stored_checkpoint_resumes(tmp_path, capsys):
    (tmp_path / "checkpoints").mkdir()
    shutil.copy(STORED / "last.ckpt", tmp_path / "checkpoints")
    quick_fit(CALL, steps=5, folder=tmp_path, network={"width": 4}, progress=True)
    assert "3/5" in capsys.readouterr().err  # where the bar begins


@pytest.mark.parametrize("form", ["jump", "plain", "kink", "american"])
def test_errors_derived_from_the_old_tables_cover_fresh_trades(form):
    pricer = pn.Pricer.load(STORED / f"{form}.pricer")  # measured on 13 points
    trades = sample(pricer.problem, 300, stream(0, "fresh"))
    price_miss = (pricer.value(trades) - reference_price(trades).value).abs()
    assert (price_miss <= pricer.measured_error(trades)).double().mean() >= 0.98
    greeks, reference = pricer.sensitivities(trades), reference_greeks(trades)
    for name, value in greeks.known.items():
        covered = (value - reference[name].value).abs() <= greeks.errors[name] + reference[name].error
        assert covered.double().mean() >= 0.98, name


def test_upgraded_evidence_is_saved_and_not_upgraded_twice(tmp_path):
    pricer = pn.Pricer.load(STORED / "kink.pricer")
    pricer.save(tmp_path / "again.pricer")
    again = pn.Pricer.load(tmp_path / "again.pricer").evidence
    assert all(again[key] == pricer.evidence[key] for key in ("greek_bars", "error_bars_bp"))


def test_a_stored_poor_run_on_labels_stays_poor_and_claims_nothing_of_gbm():
    pricer = pn.Pricer.load(RUNS / "labels.pricer")
    assert pricer.is_poor and not pricer.follows_its_market
    assert pricer.price(spot=1.05, maturity=1) == pytest.approx(0.20297384636053298, rel=1e-9)
    greeks = pricer.greeks(spot=1.05, maturity=1)
    assert greeks.known.keys() == {"delta", "gamma", "theta"} and not greeks.errors


def resumed(name, problem, model, optimizer, folder, capsys):
    (folder / "checkpoints").mkdir()
    shutil.copy(RUNS / name, folder / "checkpoints/last.ckpt")
    options = {"network": {"width": 4}, "optimizer": optimizer, "test_points": 8, "progress": True}
    for done, steps in ((3, 4), (4, 5)):  # the second time from the checkpoint that this release wrote
        pricer = quick_fit(problem, model, steps, folder=folder, **options)
        assert f"{done}/{steps}" in capsys.readouterr().err
    return pricer


def test_a_stored_note_resumes_on_its_old_call_dates(tmp_path, no_figures, capsys):
    note = pn.Contract(pn.Autocallable(monitoring_dates=4))
    problem = pn.Problem(note, pn.GBM(0.25, 0.04), pn.Range(0.8, 1.2), 2.9, 1)
    pricer = resumed("note.ckpt", problem, "mlp", {"batch_size": 64}, tmp_path, capsys)
    dates = pricer.problem.contract.schedules(2.9)["observation_dates"]
    assert dates == pytest.approx(np.arange(1, 12) / 4)


def test_a_stored_checkpoint_with_a_numpy_rate_resumes(tmp_path, no_figures, capsys):
    optimizer = {"name": "adam", "batch_size": 64, "lr": np.float64(0.01)}
    assert resumed("numpy_lr.ckpt", CALL, "pinn", optimizer, tmp_path, capsys).origin["steps"] == 5
