"""References are refined until they certify an error, or else the evidence gives only a bound on it."""

from dataclasses import replace

import pytest
import torch

import pricing_nn as pn
from pricing_nn.cli.main import main
from pricing_nn.engines import Effort, engine_names, reference_price
from pricing_nn.evaluation import refinement
from pricing_nn.evaluation.evidence import evaluate
from pricing_nn.evaluation.metrics import rms
from pricing_nn.evaluation.report import summary
from pricing_nn.models import build_model
from pricing_nn.problem import sample, stream


class Simulated(pn.AsianCall):
    """No formula serves a subclass, so its reference is simulated, and yet its price is known."""


def exact(trades):
    return reference_price(replace(trades, contract=pn.Contract(pn.AsianCall(**vars(trades.payoff))))).value


PROBLEM = pn.Problem(
    pn.Contract(Simulated(average="geometric", fixings=4)), pn.GBM(0.3, 0.03), pn.Range(0.8, 1.2), 1.0
)


def off_by(error_bp, monkeypatch):
    """A pricer whose every price is too high by that much."""
    monkeypatch.setattr("pricing_nn.evaluation.evidence.greek_count", lambda *_: 0)
    pricer = pn.Pricer(build_model(PROBLEM, {"name": "mlp", "form": "plain"}, {"width": 4}, {}, 0).surrogate)
    pricer.value = lambda trades: exact(trades) + error_bp * trades.basis_point()
    return pricer


def test_an_error_that_is_lost_in_the_first_noise_is_measured(monkeypatch):
    pricer = off_by(0.2, monkeypatch)
    first = refinement.scored(PROBLEM, 16, 0, "test")
    assert engine_names(first.trades) == "monte_carlo"
    assert rms(first.reference.stderr) > 0.2e-4
    evidence = evaluate(pricer, 16).evidence
    for spread in (evidence["price_bp"]["uniform"], evidence["price_bp"]["hard"]):
        assert 3 * spread["noise"] <= spread["rms"]
        assert spread["rms"] == pytest.approx(0.2, abs=3 * spread["noise"])
    assert "known only to be" not in summary(pn.Pricer(pricer.surrogate, evidence))


def test_references_that_are_fine_enough_are_not_priced_again(monkeypatch):
    monkeypatch.setattr(refinement, "reference_price", lambda *_: pytest.fail("priced again"))
    assert evaluate(off_by(10, monkeypatch), 16).evidence["metrics"]["rms_bp"] == pytest.approx(10, abs=1)


def test_at_the_limit_of_work_the_error_is_only_bounded(monkeypatch):
    monkeypatch.setattr(refinement, "MOST_WORK", 2)
    pricer = off_by(0.01, monkeypatch)
    judged = pn.Pricer(pricer.surrogate, evaluate(pricer, 16).evidence)
    bound = judged.evidence["metrics"]["rms_below_bp"]
    assert 0.01 < bound < 2
    for words in (summary(judged)["known only to be"], repr(judged)):
        assert f"below {bound:.3g} bp rms" in words
    fresh = sample(PROBLEM, 100, stream(1, "fresh"))
    assert (judged.measured_error(fresh) >= 3e-4 * judged.evidence["reference_error_bp"]).all()


def test_only_noisy_points_are_priced_again_and_each_keeps_its_place():
    trades = sample(PROBLEM, 8, stream(0, "test"))
    trades = trades.with_values(spot=torch.tensor([[0.2], [1.0]] * 4).double() + 0.01 * trades.spot)
    first = reference_price(trades, Effort(100, 2**12))
    first.stderr[::2] = 1e-12
    prices = exact(trades) + 0.5e-4
    finer = refinement.refined(refinement.Scored(trades, first), prices, Effort(max_paths=2**18)).reference
    assert torch.equal(finer.value[::2], first.value[::2])
    assert (finer.stderr[1::2] < first.stderr[1::2]).all()
    assert ((finer.value - exact(trades)).abs() <= finer.error + 1e-8).all()


def test_validate_refines_the_references_of_a_book(monkeypatch, tmp_path, capsys):
    problem = replace(PROBLEM, contract=pn.Contract(pn.AsianCall(fixings=4)))
    pricer = pn.fit(problem, {"name": "mlp", "form": "plain"}, max_steps=0, test_points=8, progress=False)
    pricer.save(tmp_path / "asian.pricer")
    monkeypatch.setattr(
        pn.Pricer, "value", lambda _, trades: reference_price(trades, Effort(0.01, seed=7)).value + 0.2e-4
    )
    book = tmp_path / "book.csv"
    book.write_text("product,spot,strike,maturity,vol,rate,fixings\nasian_call,1,1,1,0.3,0.03,4\n")
    assert main(["validate", str(tmp_path / "asian.pricer"), str(book), "--seed", "0"]) == 0
    rows = dict(
        line.strip().split("  ", 1) for line in capsys.readouterr().out.splitlines() if line[0] == " "
    )
    assert float(rows["rms"].split()[0]) == pytest.approx(0.2, abs=0.1)
    assert float(rows["reference"].split()[-2]) < 0.2 / 3
