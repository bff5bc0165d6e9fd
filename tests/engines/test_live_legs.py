"""The legs of live barriers and Asians, and cash dividends, against the ordinary engines on the aged trade."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import pricing_nn as pn
from pricing_nn.books.history.base import dates_left
from pricing_nn.engines.live.bridges import stays_clear
from pricing_nn.pricer.live.monte_carlo import mean_of, simulated_prices
from pricing_nn.problem.live.problem import over_its_life
from pricing_nn.problem.live.sharing import block_of

N_PATHS = 2**14
TOLERANCE_BP = 2
SPOTS = (83.0, 100.0, 118.0)
DAILY = tuple(day / 365 for day in range(1, 366) if day % 7 not in (5, 6))
MONTHLY = tuple(month / 12 for month in range(1, 13))
FLAT = pn.GBM(vol=0.25, rate=0.08, dividend=0.02)
DIVIDENDS = pn.Dividends([0.25, 0.6, 1.3], [3.0, 4.0, 5.0])


def trades_on(day, payoff, market, spots, **memory):
    problem = over_its_life(pn.Problem(pn.Contract(payoff), market, pn.Range(80, 120), 1.0, len(spots[0])))
    usual = {name: problem.first_day[name] for name in problem.spans}
    values = {
        name: torch.full([len(spots)], value, dtype=torch.float64) for name, value in (usual | memory).items()
    }
    return problem.bind(
        values
        | {"spot": torch.tensor(spots).double(), "maturity": torch.tensor([1 - day], dtype=torch.float64)}
    )


def live_price(day, payoff, market, spots, **memory):
    trades = trades_on(day, payoff, market, spots, **memory)
    return mean_of(simulated_prices(block_of(trades), N_PATHS, seed=3, key=0))


def aged(payoff, day, **memory):
    schedules = {name: dates_left(dates, 1.0, day) for name, dates in payoff.schedules(1.0).items()}
    return pn.Contract(replace(payoff, **schedules, **memory))


def assert_agrees(found, contract, market, spots, day, bp=0.01):
    spot = [row[0] for row in spots] if len(spots[0]) == 1 else spots
    expected = pn.classical_price(contract, market, spot, 1 - day, tolerance_bp=TOLERANCE_BP)
    miss = np.abs(found.value.numpy() - expected.value)
    assert (miss <= 4 * found.stderr.numpy() + expected.error + 0.1 * bp).all()
    assert found.stderr.max() < 25 * bp


ONE_ASSET = [[spot] for spot in SPOTS]


@pytest.mark.parametrize("kind", ["down_out", "down_in", "up_out", "up_in"])
@pytest.mark.parametrize(
    ("option", "dates", "day"), [(pn.BarrierCall, MONTHLY, 0.5), (pn.BarrierPut, DAILY, 0.79)]
)
def test_a_barrier_with_a_rebate(kind, option, dates, day):
    barrier = 85.0 if kind.startswith("down") else 115.0
    payoff = option(100.0, barrier, kind, rebate=10.0, monitoring_dates=dates)
    assert_agrees(live_price(day, payoff, FLAT, ONE_ASSET), aged(payoff, day), FLAT, ONE_ASSET, day)


def test_a_barrier_that_was_hit_is_a_vanilla_or_nothing():
    knock_in = pn.BarrierPut(100.0, 85.0, "down_in", rebate=10.0, monitoring_dates=MONTHLY)
    found = live_price(0.5, knock_in, FLAT, ONE_ASSET, knocked_in=1.0)
    assert_agrees(found, pn.Contract(pn.Put(100.0)), FLAT, ONE_ASSET, 0.5)
    knock_out = replace(knock_in, barrier_type="down_out")
    assert not live_price(0.5, knock_out, FLAT, ONE_ASSET, knocked_in=1.0).value.any()


def test_a_bridge_is_clear_as_often_as_the_ballot_theorem_says():
    """From the barrier back to it in m equal steps, a walk stays above it with a chance of 1 / m."""
    start, dither = torch.zeros(2, 1, 1)
    end = torch.tensor([[1e-6, 0.02]])
    nearest, next_nearest = stays_clear(np.arange(1, 11) / 10, start.repeat(1, 2), end, dither[0])[0].tolist()
    assert 1.5 * nearest - 0.5 * next_nearest == pytest.approx(1 / 10, abs=1e-4)  # from the cells' middles


@pytest.mark.parametrize(
    ("payoff", "day"),
    [
        (pn.AsianCall(100.0, fixings=MONTHLY), 0.5),
        (pn.AsianPut(100.0, fixings=DAILY, average="geometric", past_fixings=(90, 95)), 0.2),
        (pn.AsianStrikeCall(fixings=DAILY), 0.7),
        (pn.AsianStrikePut(fixings=MONTHLY[:9], average="geometric"), 0.5),
        (pn.AsianStrikeCall(fixings=MONTHLY[:9]), 0.8),
        (pn.AsianPut(100.0, fixings=MONTHLY), 1.0),
    ],
)
def test_an_asian(payoff, day):
    count = (payoff.past_count or 0) + len(payoff.fixings) - len(dates_left(payoff.fixings, 1.0, day))
    contract = aged(payoff, day, running_average=96.0, past_count=float(count))
    assert_agrees(
        live_price(day, payoff, FLAT, ONE_ASSET, running_average=96.0), contract, FLAT, ONE_ASSET, day
    )


def dividends_after(day):
    left = [(time - day, amount) for time, amount in zip(DIVIDENDS.times, DIVIDENDS.amounts) if time > day]
    return pn.Dividends(*zip(*left))


@pytest.mark.parametrize(
    ("payoff", "day"),
    [
        (pn.BarrierCall(100.0, 115.0, "up_out", monitoring_dates=MONTHLY), 0.24),
        (pn.BarrierPut(100.0, 80.0, "down_in", monitoring_dates=DAILY), 0.59),
        (pn.AsianCall(100.0, fixings=DAILY), 0.0),
        (pn.WorstOfBarrierPut(100.0, 80.0, monitoring_dates=MONTHLY), 0.25),
    ],
)
def test_cash_dividends(payoff, day):
    is_pair = payoff.n_assets is None
    spots = [[spot, 95.0] for spot in SPOTS] if is_pair else ONE_ASSET

    def market(dividends):
        return pn.GBM(
            vol=0.25, rate=0.08, corr=0.5, cash_dividends=[dividends, None] if is_pair else dividends
        )

    found = live_price(day, payoff, market(DIVIDENDS), spots)
    assert_agrees(found, aged(payoff, day), market(dividends_after(day)), spots, day)


@pytest.mark.parametrize(
    "payoff",
    [
        pn.BarrierPut(100.0, 80.0, "down_out", 5.0, monitoring_dates=MONTHLY),
        pn.AsianPut(100.0, fixings=MONTHLY),
    ],
)
def test_cash_dividends_under_local_volatility(payoff):
    strikes = {"strike": [80, 100, 120], "vol": [0.29, 0.25, 0.23]}
    surface = pn.Surface.fit(spot=100, maturity=1, rate=0.04, cash_dividends=DIVIDENDS, **strikes)
    market = pn.LocalVol(surface, sticky="local_vol")
    assert_agrees(live_price(0.0, payoff, market, ONE_ASSET), pn.Contract(payoff), market, ONE_ASSET, 0.0)
