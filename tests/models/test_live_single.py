"""The live form of barriers and Asians, and of spots that pay cash: what it has built in, and its use."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from cases import ROOT

import pricing_nn as pn
from pricing_nn.books.book import Book
from pricing_nn.books.live.matching import match
from pricing_nn.problem.live.problem import can_live, over_its_life
from pricing_nn.surrogates import LiveSurrogate

DAILY = tuple(day / 365 for day in range(1, 366) if day % 7 not in (5, 6))
MONTHLY = tuple(month / 12 for month in range(1, 13))
FLAT = pn.GBM(vol=0.25, rate=0.05, dividend=0.01)
SPOTS = np.array([78.0, 86.0, 100.0, 114.0, 130.0])


def problem_of(payoff, market=FLAT):
    return pn.Problem(pn.Contract(payoff), market, pn.Range(80, 120), 1.0, n_assets=1)


def untrained(payoff, market=FLAT, spread=0.0):
    """Its network gives 0, or with a `spread` anything: what is built in must hold whatever the weights are."""
    torch.manual_seed(0)
    network = {"width": 8, "depth": 1, "activation": "swish"}
    surrogate = LiveSurrogate(over_its_life(problem_of(payoff, market)), network).double()
    surrogate.network.last.weight.data = spread * torch.randn_like(surrogate.network.last.weight)
    return pn.Pricer(surrogate, {}, {"model": "mlp"})


@pytest.mark.parametrize(
    "payoff",
    [
        pn.BarrierCall(100.0, 125.0, "up_out", rebate=3.0, monitoring_dates=DAILY),
        pn.BarrierPut(100.0, 80.0, "down_in", rebate=3.0, monitoring_dates=DAILY),
        pn.BarrierCall(100.0, 80.0, "down_out", monitoring_dates=DAILY[60:190]),
    ],
)
def test_the_base_of_a_barrier_is_near_the_pde_and_exact_at_maturity(payoff):
    pricer = untrained(payoff)
    expected = pn.classical_price(pn.Contract(payoff), FLAT, SPOTS, 1.0, tolerance_bp=1).value
    assert pricer.price(spot=SPOTS) == pytest.approx(expected, abs=0.1)
    last_dates = (0.0,) if payoff.monitoring_dates[-1] == 1 else ()
    paid = pn.classical_price(
        pn.Contract(replace(payoff, monitoring_dates=last_dates)), FLAT, SPOTS, 0.0
    ).value
    assert pricer.price(spot=SPOTS, maturity=0) == pytest.approx(paid, abs=1e-12)


def test_an_asian_that_must_end_in_the_money_is_a_sum_of_forwards():
    curve = pn.Curve([0.3, 1], [0.01, 0.06])
    market = pn.GBM(vol=0.25, rate=curve, dividend=0.02, cash_dividends=pn.Dividends([0.5, 0.7], [3, 4]))
    payoff = pn.AsianCall(100.0, fixings=MONTHLY, past_fixings=(900.0, 1100.0))
    expected = pn.classical_price(pn.Contract(payoff), market, SPOTS, 1.0, tolerance_bp=1)
    found = untrained(payoff, market).price(spot=SPOTS)
    assert (abs(found - expected.value) <= expected.error + 1e-4).all()


@pytest.fixture(scope="module")
def floating():
    return untrained(pn.AsianStrikeCall(fixings=MONTHLY, past_fixings=(90.0, 96.0)), spread=1.0)


def test_a_fixing_on_the_day_itself_is_not_past(floating):
    on_the_day = floating.price(spot=SPOTS, elapsed=0.25, running_average=95)
    just_after = floating.price(spot=SPOTS, elapsed=0.25 + 1e-5, running_average=(4 * 95 + SPOTS) / 5)
    assert on_the_day == pytest.approx(just_after, abs=1e-3)


def test_a_floating_strike_takes_any_currency_and_keeps_its_own_average(floating):
    given = floating.price(spot=SPOTS, running_average=93)
    assert floating.price(spot=SPOTS) == pytest.approx(given)
    assert floating.price(spot=1e3 * SPOTS, running_average=93e3) == pytest.approx(1e3 * given)
    assert np.isfinite(floating.greeks(spot=440, running_average=25, elapsed=[0.5, 0.999, 1]).gamma).all()
    with pytest.raises(pn.InvalidInput, match="running_average is missing"):
        floating.price(spot=100, elapsed=0.1)
    with pytest.raises(pn.OutOfDomain, match="past_count is not an input"):
        floating.price(spot=100, past_count=2)


@pytest.mark.parametrize(
    "payoff",
    [
        pn.BarrierPut(100.0, 80.0, "down_in", monitoring_dates=MONTHLY),
        pn.Phoenix(100.0, monitoring_dates=DAILY),
    ],
)
def test_the_price_before_an_ex_date_is_that_after_it_at_the_spot_less_the_dividend(payoff):
    market = pn.GBM(vol=0.25, rate=0.05, cash_dividends=pn.Dividends([0.31, 0.8], [6, 5]))
    pricer = untrained(payoff, market, spread=1.0)
    eve, earlier = (pricer.price(spot=SPOTS, elapsed=0.31 - wait) for wait in (2e-6, 4e-6))
    before = 2 * eve - earlier  # a day that is any nearer would land on the ex-date
    unit = payoff.notional() or 100
    assert before == pytest.approx(pricer.price(spot=SPOTS - 6, elapsed=0.31), abs=1e-5 * unit)
    assert abs(before - pricer.price(spot=SPOTS, elapsed=0.31)).max() > 0.01 * unit
    assert np.isfinite(pricer.greeks(spot=SPOTS, elapsed=[[0.31 - 2e-6], [0.9], [1.0]]).gamma).all()


def test_what_has_no_live_form():
    assert can_live(problem_of(pn.AsianCall(100.0)))
    assert not can_live(replace(problem_of(pn.AsianCall(100.0)), maturity=pn.Range(0.5, 1)))
    assert not can_live(problem_of(pn.BarrierCall(100.0, monitoring="continuous")))
    assert not can_live(problem_of(pn.AsianCall(0.0)))


def test_a_books_asian_is_matched_after_a_fixing_and_only_with_the_right_count():
    row = {
        "product": "asian_put",
        "spot": 98,
        "strike": 100,
        "vol": 0.2,
        "rate": 0.02,
        "expiry": "2026-06-02",
    }
    problem = pn.live_problem(pd.DataFrame([row | {"fixings": "2026-04-02|2026-06-02"}]), date="2026-03-02")
    later = [row | {"fixings": "2026-06-02", "past_fixings": past} for past in ("95", "95|96")]
    [block] = Book(pd.DataFrame(later), "2026-04-10").blocks
    found = match(problem, block.trades)
    assert found.reasons.tolist() == ["", "its past_count is 2, and the pricer covers 1"]
    assert found.trades.payoff.running_average[0] == pytest.approx(95)


@pytest.mark.parametrize("family", ["barrier", "asian"])
def test_a_stored_pricer_opens(family):
    """Loading recomputes the prices that the file holds, and refuses it if a feature has changed."""
    pricer = pn.Pricer.load(ROOT / f"tests/data/format_2/live_{family}.pricer")
    expected = pn.classical_price(
        pn.Contract(pricer.problem.contract.payoff), replace(pricer.problem.market, vol=0.25), 1.0, 1.0, 2
    )
    assert pricer.price(spot=1.0, vol=0.25) == pytest.approx(expected.value, abs=0.005)
