"""Autocallables and worst-of barrier puts. Quoted values come from an independent simulation of 2^21 paths."""

from dataclasses import replace

import numpy as np
import pytest
from cases import trades_of

import pricing_nn as pn
from pricing_nn.engines import Effort, assign
from pricing_nn.engines.monte_carlo import ConditionalMonteCarlo, MonteCarlo
from pricing_nn.problem.spec import as_stored, from_spec, migrated, to_spec

BOOK_GREEKS = ("delta", "gamma_diagonal", "vega", "theta", "rho")


def test_delta_two_days_before_a_call_date():
    dates = tuple(np.array([2, 367, 735, 1099]) / 365)
    trades = trades_of(
        pn.Autocallable(100, 0.08, 100, 60, dates, dates[-1:]),
        pn.GBM(0.25, 0.025, 0.02, 0.5),
        [100, 130],
        dates[-1],
    )
    for engine in (ConditionalMonteCarlo(), MonteCarlo()):  # the second knows nothing of the payoff
        assert engine.price(trades, Effort(0.7)).value.item() == pytest.approx(0.9635181, abs=2e-4)
        delta = engine.greeks(trades, Effort(max_paths=2**18, greeks=("delta",)))["delta"]
        assert delta.value[0, 0].item() == pytest.approx(0.01628545, rel=0.03)
        assert abs(delta.value[0, 0] - 0.01628545) < delta.error[0, 0] + 1e-4 < 0.06 * 0.0163


def test_a_live_note_accrues_from_its_issue():
    call_date, maturity, elapsed = 192 / 365, 557 / 365, 538 / 365
    note = pn.Autocallable(1, 0.09, 1, 0.6, (call_date, maturity), (maturity,), elapsed=elapsed)
    trade = (pn.Contract(note), pn.GBM(0.15, 0.025, 0, 0.5), [2, 2], maturity)
    certain = (1 + 0.09 * (elapsed + call_date)) * np.exp(-0.025 * call_date)
    assert pn.classical_price(*trade, tolerance_bp=1).value == pytest.approx(certain, abs=1e-6)
    assert pn.classical_greeks(*trade).theta == pytest.approx(0.025 * certain, rel=1e-4)


def test_default_call_dates_end_at_maturity():
    maturity = 364 / 365
    note = pn.Autocallable(100, 0.08, 100, 60, monitoring_dates=(maturity,))
    found = pn.classical_price(pn.Contract(note), pn.GBM(0.25, 0.03, 0, 0.5), [90, 95], maturity, 0.3)
    assert found.value == pytest.approx(0.9561529, abs=2e-4)


def test_a_note_on_one_underlying():
    note = pn.Contract(pn.Autocallable(100, 0.12, 100, 75, 4, (2,)))
    assert pn.classical_price(note, pn.GBM(0.25, 0.025), [90], 2).value == pytest.approx(0.9196135, abs=1e-4)


@pytest.mark.parametrize("maturity", [0.2, 2.9, 3.0])
def test_a_stored_spec_keeps_its_call_dates(maturity):
    problem = pn.Problem(pn.Contract(pn.Autocallable()), pn.GBM(0.2), maturity=maturity, n_assets=2)

    def call_dates(problem):
        return problem.contract.schedules(maturity)["observation_dates"]

    assert (
        call_dates(from_spec(to_spec(problem))) == call_dates(problem) and call_dates(problem)[-1] == maturity
    )
    stored = to_spec(problem)
    stored["payoff"]["observation_dates"] = None  # as the first release wrote it
    assert "elapsed" not in stored["payoff"]
    from_today = tuple(np.arange(1, int(4 * maturity) + 1) / 4)
    assert call_dates(from_spec(stored)) == call_dates(as_stored(problem, stored)) == from_today
    assert to_spec(as_stored(problem, stored)) == migrated(stored, pn.Autocallable)


@pytest.mark.parametrize(
    ("payoff", "corr"),
    [
        (pn.Autocallable(1, 0.1, 1.05, 0.8, 3, 6, elapsed=0.4), 0.4),
        (pn.Autocallable(1, 0.1, 1.05, 0.95, (0, 0.4), (0, 0.1, 0.7)), -0.5),
        (pn.WorstOfBarrierPut(1.1, 0.85, (0.05, 0.5)), 0.9),
    ],
    ids=["counts", "knocked in today", "put"],
)
def test_conditioning_agrees_with_plain_paths(payoff, corr):
    trades = trades_of(payoff, pn.GBM([0.2, 0.3], 0.04, [0.01, 0.03], corr), [0.9, 1.1], 1)
    assert next(assign(trades))[0].name == "conditional_monte_carlo"
    effort = Effort(0.5, 2**14)
    sharp, plain = (
        {"price": engine.price(trades, effort)} | engine.greeks(trades, effort)
        for engine in (ConditionalMonteCarlo(), MonteCarlo())
    )
    for name in sharp:
        assert (
            (sharp[name].value - plain[name].value).abs() <= sharp[name].error + plain[name].error
        ).all(), name


def test_like_assets_get_like_greeks():
    trades = trades_of(
        pn.Autocallable(observation_dates=4, monitoring_dates=8), pn.GBM(0.25, 0.03, 0, 0.5), [1, 1, 1], 3
    )
    greeks = ConditionalMonteCarlo().greeks(trades, Effort(greeks=BOOK_GREEKS, greek_tolerance=2))
    for name, share in {"delta": 0.02, "gamma_diagonal": 0.2, "vega": 0.04}.items():
        value, error = greeks[name].value[0], greeks[name].error[0]
        assert ((value - value.mean()).abs() < error).all() and (error <= share * value.abs()).all(), name


def test_perfectly_correlated_like_assets_are_one():
    put, market = pn.WorstOfBarrierPut(1, 0.8, 6), pn.GBM(0.3, 0.02, corr=1)
    both = pn.classical_price(pn.Contract(put), market, [1, 1.2], 1)
    one = pn.classical_price(pn.Contract(put), replace(market, corr=0), [1], 1)
    assert abs(both.value - one.value) < both.error


def test_the_gamma_of_an_asset_that_is_nearly_worthless():
    """The note is sure to pay that asset's spot, so it has no gamma. In float32 the bumps would be lost."""
    trades = trades_of(pn.Autocallable(1, 0.08, 1, 0.6, 2, 4), pn.GBM(0.2, 0.03, 0, 0.4), [0.9, 1e-3], 1)
    greeks = ConditionalMonteCarlo().greeks(
        trades, Effort(max_paths=2**13, greeks=("delta", "gamma_diagonal"))
    )
    assert greeks["delta"].value[0].tolist() == pytest.approx([0, 1], abs=1e-3)
    assert greeks["gamma_diagonal"].value.abs().max() < 1e-4


def test_theta_of_a_note_with_no_volatility_is_its_interest():
    trade = (pn.Contract(pn.Autocallable(100, monitoring_dates=4)), pn.GBM(0, 0.03, 0.01), [99], 1)
    assert pn.classical_greeks(*trade).theta == pytest.approx(
        0.03 * pn.classical_price(*trade).value, rel=1e-5
    )
