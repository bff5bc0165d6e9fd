"""The differential benchmark's references, against published prices and second methods, and its scoring."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import ndtr

from pricing_nn.contracts import PAYOFFS

sys.path.insert(0, str(Path(__file__).parents[1] / "scripts"))

from benchmarks.differential.references import (
    baskets,
    closed_forms,
    early_exercise,
    greeks,
    method_for,
    rainbows,
)
from benchmarks.differential.references.trade import Trade
from benchmarks.differential.scoring import miss_ratio, score
from benchmarks.differential.trades import draw_trades

MARKET = {"spot": 100.0, "maturity": 1.0, "rate": 0.03, "vol": 0.25, "dividend": 0.01}
THREE = MARKET | {"spot": [95.0, 100.0, 108.0], "vol": [0.2, 0.3, 0.45], "corr": [0.48, -0.3, -0.4]}


def solve(row):
    trade = Trade.of(row)
    return method_for(trade)(trade)


def assert_agree(first, second, names=greeks.QUANTITIES):
    """Within their errors, which must be small enough to mean something."""
    for name in names:
        error = first.errors[name] + second.errors[name]
        assert np.all(abs(first.values[name] - second.values[name]) <= error), name
        assert np.all(error <= 2e-3 * abs(first.values[name]).max()), name


def published_rows():
    """The first of each product and method, among those that are quick and not degenerate."""
    chosen = {}
    for line in (Path(__file__).parent / "data/reference_prices.jsonl").read_text().splitlines():
        row = json.loads(line)
        is_quick = len(row["spot"]) <= 2 and row["product"] != "bermudan_max_call"
        if is_quick and "check" in row and not row["id"].startswith("edge"):
            row = {name: value for name, value in row.items() if value is not None}
            chosen.setdefault((row["product"], method_for(Trade.of(row))), pytest.param(row, id=row["id"]))
    return list(chosen.values())


@pytest.mark.parametrize("row", published_rows())
def test_published_prices(row):
    values, errors = solve(row)
    assert values["price"][0] == pytest.approx(row["check"], abs=row["check_tol"] + errors["price"][0])
    assert errors["price"][0] < 1e-4


def test_greeks_from_identities_equal_differences():
    trade = Trade.of(THREE | {"product": "basket_call", "strike": 40.0, "weights": [0.5, 0.4, -0.45]})
    bumped = greeks.by_differences(lambda moved, _: baskets.basket(moved).values["price"][0], trade)
    assert_agree(baskets.basket(trade), bumped)


@pytest.mark.parametrize("product", ["max_call", "min_call", "min_put"])
def test_the_two_rainbow_methods_agree(product):
    trade = Trade.of(THREE | {"product": product, "strike": 100.0})
    assert_agree(rainbows.small_rainbow(trade), rainbows.one_factor_rainbow(trade))


@pytest.mark.parametrize("vol, maturity, dates", [(0.25, 1.0, 12), (1.5, 30.0, 31), (0.002, 10.0, 12)])
def test_a_discrete_lookback_obeys_spitzers_identity(vol, maturity, dates):
    row = MARKET | {"vol": vol, "maturity": maturity, "monitoring_dates": dates}
    times = maturity * np.arange(1, dates + 1) / dates
    lower = (0.02 - vol**2 / 2) * np.sqrt(times) / vol
    floored = ndtr(-lower) + np.exp(0.02 * times) * ndtr(lower + vol * np.sqrt(times))  # E[max(1, S_k / S)]
    records = [1.0]
    for n in range(1, dates + 1):
        records.append(floored[:n] @ records[::-1] / n)
    expected = 100 * (np.exp(-0.03 * maturity) * records[-1] - np.exp(-0.01 * maturity))
    price = solve(row | {"product": "floating_lookback_put"}).values["price"][0]
    assert price == pytest.approx(expected, rel=1e-10, abs=1e-10)


def test_a_worst_of_put_on_one_asset_is_a_knock_in():
    row = MARKET | {"strike": 100.0, "barrier": 97.0, "monitoring_dates": [0.005, 0.3, 0.55, 1.0]}
    knock_in = solve(row | {"product": "barrier_put", "barrier_type": "down_in"})
    assert_agree(solve(row | {"product": "worst_of_barrier_put"}), knock_in)


def test_a_worst_of_put_that_must_knock_in_is_a_rainbow():
    row = THREE | {"strike": 100.0}
    worst_of = solve(row | {"product": "worst_of_barrier_put", "barrier": 100.0, "monitoring_dates": 1})
    assert_agree(worst_of, solve(row | {"product": "min_put"}))


def test_a_bermudan_exchange_is_a_put_on_the_ratio():
    two = {"spot": [100.0, 96.0], "vol": [0.2, 0.3], "dividend": [0.07, 0.01], "corr": 0.5}
    trade = Trade.of(MARKET | two | {"product": "bermudan_exchange", "exercise_dates": 3})

    def reduced(moved, fine):
        put = early_exercise._as_put(moved)
        return early_exercise.bermudan_price(replace(put, terms=put.terms | moved.terms), fine)

    names = ("price", "delta", "gamma", "vega", "theta")
    assert_agree(early_exercise.many_asset_bermudan(trade), greeks.by_differences(reduced, trade), names)


@pytest.mark.parametrize(
    "product, rate, dividend", [("american_put", 0.05, 0.02), ("american_call", -0.01, 0.02)]
)
def test_an_american_at_low_volatility_is_a_perpetual(product, rate, dividend):
    row = MARKET | {"product": product, "strike": 100.0, "rate": rate, "dividend": dividend, "vol": 0.004}
    trade = Trade.of(row)
    assert_agree(
        closed_forms.perpetual(trade), early_exercise.american(trade), ("price", "delta", "gamma", "vega")
    )


def paths(trade, times):
    """(paths, dates, assets)."""
    normals = np.random.default_rng(0).normal(size=(200_000, len(times), len(trade.spot)))
    shocks = normals @ np.linalg.cholesky(trade.covariance).T * np.sqrt(np.diff(times, prepend=0))[:, None]
    return trade.spot * np.exp(np.outer(times, trade.drift) + shocks.cumsum(1))


def assert_is_mean(row, paid):
    assert solve(row).values["price"][0] == pytest.approx(paid.mean(), abs=4 * paid.std() / len(paid) ** 0.5)


def test_an_autocallable_equals_its_simulation():
    terms = {"strike": 100.0, "autocall_level": 95.0, "barrier": 75.0, "coupon": 0.1, "elapsed": 1.5}
    row = MARKET | terms | {"product": "autocallable", "spot": [92.0, 99.0], "corr": 0.4, "maturity": 0.6}
    row["monitoring_dates"] = [0.2, 0.35, 0.6]
    worst = paths(Trade.of(row), [0.1, 0.2, 0.35, 0.6]).min(2)
    paid = np.exp(-0.03 * 0.6) * np.where(worst[:, 1:].min(1) <= 75, np.minimum(worst[:, 3] / 100, 1), 1)
    for column, time in [(3, 0.6), (2, 0.35), (0, 0.1)]:
        paid = np.where(worst[:, column] >= 95, np.exp(-0.03 * time) * (1 + 0.1 * (1.5 + time)), paid)
    assert_is_mean(row, paid)


@pytest.mark.parametrize("average", ["arithmetic", "geometric"])
def test_an_average_strike_equals_its_simulation(average):
    row = MARKET | {"product": "asian_strike_put", "average": average, "fixings": [0.0, 0.2, 0.7]}
    spots = paths(Trade.of(row), [0.0, 0.2, 0.7, 1.0])[..., 0]
    mean = spots[:, :3].mean(1) if average == "arithmetic" else spots[:, :3].prod(1) ** (1 / 3)
    assert_is_mean(row, np.exp(-0.03) * np.maximum(mean - spots[:, 3], 0))


def test_the_trades_cover_the_products_and_a_third_are_extreme():
    trades = draw_trades(0, 1000)
    # These have their references in tests/engines, and suites of their own.
    others = ("stock", "forward", "double", "touch", "phoenix", "reverse", "cliquet", "variance")
    drawn = {name for name in PAYOFFS if not any(word in name for word in others)}
    assert {row["product"] for row, _ in trades} >= {*drawn, "american_basket_put", "bermudan_call"}
    assert 280 < sum(bool(twists) for _, twists in trades) < 390
    assert draw_trades(0, 20) == trades[:20] != draw_trades(1, 20)


def test_a_miss_counts_beyond_the_references_error_and_a_missing_figure_fails():
    ours = np.array([1.5, 1.05, 1.5, np.nan, 1.0])
    error = np.array([0.2, 0.0, 0.0, 0.2, np.nan])
    assert miss_ratio(ours, error, 1.0, 0.1) == pytest.approx([2, 0, np.inf, np.inf, np.inf])


def test_scoring_fails_a_wrong_figure_and_a_refusal():
    row = MARKET | {"product": "call", "strike": 100.0}
    truth = solve(row)
    assert (score(row, truth)["ratio"] <= 1).all()
    assert (score(row | {"vol": 0.250001}, truth)["ratio"] > 3).all()
    assert (score(row | {"vol": -1.0}, truth)["ratio"] == np.inf).all()
