"""Hedges, forward starts, double barriers, touches and continuous averages: against references and each other."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import QuantLib as ql
from cases import quantlib_process, trades_of
from exotic_cases import ROWS, trade_of

import pricing_nn as pn
from pricing_nn.engines import Effort, reference_greeks, reference_price
from pricing_nn.engines.curve_lookback import CurveLookback
from pricing_nn.engines.monte_carlo import MonteCarlo
from pricing_nn.engines.one_factor.engine import OneFactor
from pricing_nn.problem.spec import from_spec, to_spec

VOL, RATE, YIELD = 0.25, 0.04, 0.015
MARKET = pn.GBM(VOL, RATE, YIELD)
CURVES = pn.GBM(pn.Curve([0.4, 1], [0.2, 0.3]), pn.Curve([0.3, 1], [0.01, 0.06]), YIELD)
HESTON = pn.Heston(0.04, 0.05, 1.5, 0.5, -0.7, rate=RATE, dividend=YIELD)
ALWAYS = {"monitoring": "continuous"}


def price(payoff, market=MARKET, spot=100.0, maturity=1.0, tolerance_bp=1):
    return pn.classical_price(pn.Contract(payoff), market, spot, maturity, tolerance_bp=tolerance_bp)


def greeks(payoff, market=MARKET, spot=100.0, maturity=1.0):
    return pn.classical_greeks(pn.Contract(payoff), market, spot, maturity)


def assert_agree(ours, theirs):
    assert (abs(ours.value - theirs.value) <= ours.error + theirs.error).all()


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["product"])
def test_reference_prices(row):
    found = pn.classical_price(*trade_of(row))
    assert abs(found.value - row["price"]) <= found.error + row["tolerance"]
    assert found.error <= 1e-5 * row.get("strike", row["spot"])


def by_quantlib(option, engine):
    option.setPricingEngine(engine(quantlib_process(100, VOL, RATE, YIELD)))
    return option.NPV()


@pytest.mark.parametrize(("sign", "strike"), [(1, 95), (-1, 110)])
def test_against_quantlib(sign, strike):
    today = ql.Settings.instance().evaluationDate
    european, vanilla = ql.EuropeanExercise(today + 365), ql.PlainVanillaPayoff(sign, strike)
    double = pn.DoubleBarrierCall if sign == 1 else pn.DoubleBarrierPut
    for ours, theirs in {
        "knock_out": ql.DoubleBarrier.KnockOut,
        "knock_in": ql.DoubleBarrier.KnockIn,
    }.items():
        expected = by_quantlib(
            ql.DoubleBarrierOption(theirs, 75, 135, 0, vanilla, european), ql.AnalyticDoubleBarrierEngine
        )
        assert price(double(strike, 75, 135, ours, **ALWAYS)).value == pytest.approx(expected, abs=1e-9)

    cash = ql.CashOrNothingPayoff(1, 0, 10)
    no_touch = ql.DoubleBarrierOption(ql.DoubleBarrier.KnockOut, 75, strike + 20, 0, cash, european)
    expected = by_quantlib(no_touch, ql.AnalyticDoubleBarrierBinaryEngine)
    assert price(pn.DoubleNoTouch(75, strike + 20, 10, **ALWAYS)).value == pytest.approx(expected, abs=1e-7)

    level = 100 + 15 * sign
    barrier = {"upper_barrier" if sign == 1 else "lower_barrier": level, "cash": 10} | ALWAYS
    at_hit, at_expiry = (
        by_quantlib(
            ql.VanillaOption(
                ql.CashOrNothingPayoff(sign, level, 10), ql.AmericanExercise(today, today + 365, late)
            ),
            ql.AnalyticDigitalAmericanEngine,
        )
        for late in (False, True)
    )
    assert price(pn.OneTouch(**barrier)).value == pytest.approx(at_hit, abs=1e-9)
    assert price(pn.NoTouch(**barrier)).value == pytest.approx(10 * math.exp(-RATE) - at_expiry, abs=1e-9)

    asian = ql.ContinuousAveragingAsianOption(ql.Average.Geometric, vanilla, european)
    expected = by_quantlib(asian, ql.AnalyticContinuousGeometricAveragePriceAsianEngine)
    ours = (pn.AsianCall if sign == 1 else pn.AsianPut)(strike, average="geometric", **ALWAYS)
    assert price(ours).value == pytest.approx(expected, abs=1e-9)

    later = ql.ForwardVanillaOption(strike / 100, today + 73, vanilla, european)
    ours = (pn.ForwardStartCall if sign == 1 else pn.ForwardStartPut)(strike / 100, 0.2)
    assert price(ours).value == pytest.approx(by_quantlib(later, ql.ForwardEuropeanEngine), abs=1e-9)


@pytest.mark.parametrize(
    "payoff",
    [
        pn.DoubleBarrierCall(70, 85, 120, rebate=3, **ALWAYS),
        pn.DoubleBarrierPut(105, 85, 120, "knock_in", rebate=2, **ALWAYS),
        pn.OneTouch(97, 102, rebate=0.2, **ALWAYS),
    ],
    ids=lambda payoff: payoff.product(),
)
def test_the_images_agree_with_the_pde_with_rebates_and_in_every_greek(payoff):
    trades = trades_of(payoff, pn.GBM([0.1, 0.3], [-0.02, 0.05], [-0.02, 0.0]), [100, 100], 1)
    assert_agree(reference_price(trades), OneFactor().price(trades, Effort(1)))
    solved = OneFactor().greeks(trades, Effort())
    for name, greek in reference_greeks(trades).items():
        assert_agree(greek, solved[name])


@pytest.mark.parametrize(
    ("payoff", "market"),
    [
        (pn.DoubleBarrierCall(100, 85, 130, rebate=3, monitoring_dates=4), MARKET),
        (pn.DoubleBarrierPut(100, 85, 130, "knock_in", 1, monitoring_dates=(0, 0.3, 0.5)), CURVES),
        (pn.OneTouch(upper_barrier=115, rebate=0.1, monitoring_dates=4), CURVES),
        (pn.DoubleNoTouch(80, 125, rebate=0.3, monitoring_dates=8, **ALWAYS), MARKET),
        (pn.ForwardStartPut(1.05, 0.3), CURVES),
    ],
    ids=lambda case: case.product() if isinstance(case, pn.Payoff) else "",
)
def test_the_engines_price_what_the_paths_pay(payoff, market):
    trades = trades_of(payoff, market, [84, 100], 1)
    simulated = MonteCarlo().price(trades, Effort(3, max_paths=2**14))
    assert_agree(reference_price(trades, Effort(1)), simulated)
    assert (simulated.error < 100 * trades.basis_point()).all()


def test_corridors_keep_their_bounds_at_the_extremes():
    cases = itertools.product([1e-5, 0.2, 5], [1e-4, 1, 50], [79, 80.0001, 100, 130], [0, 0.05])
    vol, maturity, spot, rate = np.array(list(cases)).T
    market = pn.GBM(vol, rate, 0.03 * (rate > 0))
    touched = price(pn.OneTouch(80, 120, **ALWAYS), market, spot, maturity).value
    untouched = price(pn.DoubleNoTouch(80, 120, **ALWAYS), market, spot, maturity).value
    assert (touched + untouched)[rate == 0] == pytest.approx(1, abs=1e-9)
    assert (touched + untouched <= 1 + 1e-9).all() and (touched[abs(spot - 100) > 20] == 1).all()
    found = greeks(pn.DoubleBarrierCall(100, 80, 120, rebate=1, **ALWAYS), market, spot, maturity)
    assert all(np.isfinite(greek).all() for greek in found.known.values())
    # With no noise the spot reaches 120 after log(1.2) / 0.05 years, when 1 is worth 1 / 1.2.
    for vol in (0, 1e-6):
        found = price(pn.OneTouch(80, 120, **ALWAYS), pn.GBM(vol, 0.05), maturity=10)
        assert found.value == pytest.approx(1 / 1.2, abs=1e-9)


@pytest.mark.parametrize("market", [MARKET, CURVES, HESTON], ids=["flat", "curves", "heston"])
@pytest.mark.parametrize("watch", [ALWAYS, {"monitoring_dates": 4}], ids=["continuous", "discrete"])
def test_a_barrier_that_was_hit_leaves_a_vanilla_or_nothing(market, watch):
    hit = {"rebate": 2, "knocked_in": 1} | watch
    vanilla = price(pn.Put(100), market)
    assert_agree(price(pn.BarrierPut(100, 70, "down_in", **hit), market), vanilla)
    assert_agree(price(pn.DoubleBarrierPut(100, 70, 130, "knock_in", **hit), market), vanilla)
    for over in (
        pn.BarrierPut(100, 70, **hit),
        pn.DoubleBarrierPut(100, 70, 130, **hit),
        pn.OneTouch(70, **hit),
    ):
        assert price(over, market, [60, 100]).value.tolist() == [0, 0]


@pytest.mark.parametrize("market", [MARKET, CURVES, HESTON], ids=["flat", "curves", "heston"])
def test_a_barrier_with_no_dates_left_cannot_be_hit(market):
    discount = price(pn.CashOrNothingCall(1e-9), market).value
    assert price(pn.NoTouch(80, monitoring_dates=()), market, 70).value == pytest.approx(discount, abs=1e-5)
    knock_in = pn.BarrierPut(100, 80, "down_in", rebate=2, monitoring_dates=(), knocked_in=[0, 1])
    expected = [2 * discount, price(pn.Put(100), market, 70).value]
    assert price(knock_in, market, 70).value == pytest.approx(expected, abs=0.01)


def test_under_heston_with_a_constant_variance_a_corridor_has_its_formula():
    payoff = pn.DoubleBarrierCall(100, 80, 130, rebate=1, **ALWAYS)
    constant = pn.Heston(VOL**2, VOL**2, 1.0, 1e-4, 0.0, rate=RATE, dividend=YIELD)
    assert_agree(price(payoff, constant), price(payoff))


def test_a_start_that_has_passed_makes_a_vanilla():
    started = pn.ForwardStartCall(1.1, 0.25).replayed([[90.0]], 1.5, 0.5).payoff
    assert started == pn.ForwardStartCall(1.1, -0.25, start_spot=90.0)
    ours, vanilla = greeks(started, CURVES), greeks(pn.Call(99), CURVES)
    assert price(started, CURVES).value == pytest.approx(price(pn.Call(99), CURVES).value)
    for name, greek in vanilla.known.items():
        assert ours.known[name] == pytest.approx(greek, rel=1e-6), name


@pytest.mark.parametrize("average", ["arithmetic", "geometric"])
@pytest.mark.parametrize("kind", [pn.AsianPut, pn.AsianStrikeCall])
def test_a_live_continuous_average_is_the_limit_of_many_fixings(kind, average):
    terms = {"average": average, "running_average": 1.08}
    middles = tuple((k + 0.5) / 40 for k in range(40))
    discrete = price(kind(fixings=middles, past_count=20, **terms), CURVES, 1.0, tolerance_bp=0.1)
    continuous = price(kind(elapsed=0.5, **terms, **ALWAYS), CURVES, 1.0)
    assert continuous.value == pytest.approx(discrete.value, abs=discrete.error + continuous.error + 2e-5)


@pytest.mark.parametrize("average", ["arithmetic", "geometric"])
def test_a_continuous_averages_greeks_are_slopes_and_obey_the_pde(average):
    payoff = pn.AsianCall(100, average=average, elapsed=0.5, running_average=96, **ALWAYS)
    found, value = greeks(payoff), price(payoff).value
    drift_and_noise = (RATE - YIELD) * 100 * found.delta + (100 * VOL) ** 2 * found.gamma / 2
    assert found.theta == pytest.approx(RATE * value - drift_and_noise, rel=2e-3)
    step = np.array([-1e-3, 1e-3])
    moved = {
        "delta": price(payoff, spot=100 + step),
        "vega": price(payoff, replace(MARKET, vol=VOL + step)),
        "rho": price(payoff, replace(MARKET, rate=RATE + step)),
        "dividend_rho": price(payoff, replace(MARKET, dividend=YIELD + step)),
    }
    for name, prices in moved.items():
        assert found.known[name] == pytest.approx(np.diff(prices.value)[0] / 2e-3, rel=2e-3), name


@pytest.mark.parametrize(
    "payoff",
    [
        pn.FixedLookbackCall(105, **ALWAYS),
        pn.FloatingLookbackCall(**ALWAYS),
        pn.FloatingLookbackPut(110, **ALWAYS),
    ],
    ids=lambda payoff: payoff.product(),
)
def test_a_lookback_under_curves_has_the_formula_of_a_changed_clock(payoff):
    """With no carry, only the total variance counts."""
    curve, flat = pn.GBM(pn.Curve([0.4, 1], [0.2, 0.3]), RATE, RATE), pn.GBM(0.3, RATE, RATE)
    assert_agree(price(payoff, curve), price(payoff, flat))
    trades = trades_of(payoff, MARKET, 100, 1)
    solved = CurveLookback().greeks(trades, Effort())
    for name, greek in reference_greeks(trades).items():
        assert_agree(greek, solved[name])


def test_an_average_strike_is_a_fixed_strike_with_the_rate_and_the_yield_swapped():
    """Henderson and Wojakowski's symmetry."""
    vol = np.array([0, 1e-3, 0.3, 1.5])
    floating = price(pn.AsianStrikeCall(**ALWAYS), pn.GBM(vol, 0.05, 0.02))
    assert_agree(floating, price(pn.AsianPut(100, **ALWAYS), pn.GBM(vol, 0.02, 0.05)))
    assert (floating.error <= 0.01).all()


def test_stock_is_its_spot_and_a_forward_is_a_call_less_a_put():
    paying = pn.GBM(VOL, RATE, YIELD, cash_dividends=pn.Dividends([0.5], [3.0]))
    quanto = pn.GBM(VOL, RATE, quanto=pn.Quanto(0.01, 0.1, 0.5))
    for market in (CURVES, HESTON, paying, quanto):
        assert price(pn.Stock(), market).value == 100
        assert {name: greek for name, greek in greeks(pn.Stock(), market).known.items() if greek} == {
            "delta": 1
        }
        call, put = (price(kind(110), market) for kind in (pn.Call, pn.Put))
        forward = price(pn.Forward(110), market).value
        assert forward == pytest.approx(call.value - put.value, abs=call.error + put.error + 1e-9)


def test_a_book_of_the_reference_trades_and_of_hedges_with_no_more_than_they_need():
    sources = ("price", "tolerance", "how", "literature")
    rows = [{name: cell for name, cell in row.items() if name not in sources} for row in ROWS]
    forward = {"product": "forward", "spot": 50, "strike": 60, "maturity": 1, "rate": 0.03, "dividend": 0}
    quanto = forward | {"foreign_rate": 0.01, "fx_vol": 0.1, "fx_corr": 0.5}
    priced = pn.price_book(pd.DataFrame([*rows, {"product": "STK", "spot": 50}, forward, quanto]))
    expected = [*(row["price"] for row in ROWS), 50, 50 - 60 * math.exp(-0.03)]
    assert priced["price"].tolist()[:-1] == pytest.approx(expected, rel=1e-4)
    assert "vol is missing, which a quanto forward needs" in priced["status"].iloc[-1]


def test_a_spec_keeps_the_new_products_and_leaves_the_old_as_they_were():
    def spec(payoff):
        return to_spec(pn.Problem(pn.Contract(payoff), MARKET, maturity=1.0))

    assert "knocked_in" not in spec(pn.BarrierCall())["payoff"]
    for payoff in (pn.ForwardStartPut(pn.Range(0.9, 1.1), 0.5), pn.NoTouch(0.9), pn.DoubleBarrierPut()):
        assert from_spec(spec(payoff)).contract.payoff == payoff


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: pn.DoubleNoTouch(1.2, 0.8), "not below upper_barrier"),
        (lambda: pn.NoTouch(0.8, 1.2), "use double_no_touch"),
        (lambda: pn.DoubleBarrierCall(barrier_type="down_out"), "knock_out"),
        (lambda: pn.ForwardStartCall(start=-0.1), "Give start_spot"),
        (lambda: pn.ForwardStartCall(start=0.1, start_spot=1.0), "still to come"),
        (lambda: price(pn.ForwardStartCall(start=2)), "after the maturity"),
        (lambda: price(pn.ForwardStartCall(110)), "write 1.1"),
        (lambda: pn.AsianCall(elapsed=0.5, **ALWAYS), "Give running_average"),
        (lambda: pn.AsianCall(running_average=1.0, **ALWAYS), "needs elapsed"),
        (lambda: price(pn.AsianCall(**ALWAYS), HESTON), "No classical engine prices asian_call"),
        (lambda: price(pn.OneTouch(80, **ALWAYS), pn.RoughBergomi(0.04, 0.1, 1, -0.7)), "prices one_touch"),
        (lambda: pn.fit(pn.Problem(pn.Contract(pn.BarrierPut(knocked_in=1.0)), MARKET), "mlp"), "was hit"),
        (
            lambda: pn.fit(pn.Problem(pn.Contract(pn.AsianPut(**ALWAYS)), MARKET), "mlp"),
            "when it is watched continuously",
        ),
    ],
)
def test_what_cannot_be_priced_is_refused_by_name(make, cause):
    with pytest.raises(pn.PricingError, match=cause):
        make()
