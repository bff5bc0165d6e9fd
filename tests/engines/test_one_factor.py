"""Finite differences under curves, cash dividends and local volatility; and least squares on several such assets."""

from dataclasses import dataclass, replace

import carry_cases
import numpy as np
import pytest
import QuantLib as ql
import ssvi_cases
import torch
from cases import trades_of

import pricing_nn as pn
from pricing_nn.engines import Effort, engine_names, reference_greeks, reference_price
from pricing_nn.engines.one_factor.engine import OneFactor
from pricing_nn.errors import Unsupported
from pricing_nn.markets import CurveGBM

RATES = pn.Curve([0.3, 1], [0.06, 0.04])
VOLS = pn.Curve([0.25, 0.5, 1], [0.3, 0.25, 0.27])
CASH = pn.Dividends([0.25, 0.7], [2, 3])
AMERICAN_PUT = pn.Contract(pn.Put(100.0), pn.American())
SOME_GREEKS = Effort(greeks=("delta", "gamma", "vega", "theta", "rho"))


def assert_agree(ours, theirs):
    assert ((ours.value - theirs.value).abs() <= ours.error + theirs.error).all()


def test_reference_americans_barriers_and_cash_dividends():
    rows = [row for row in carry_cases.ROWS if "american" in row["product"] or "barrier" in row["product"]]
    rows += [row for row in carry_cases.ROWS if row["spot"] == [20]]  # whose dividends can exceed the spot
    for row in rows:
        found = OneFactor().price(trades_of(*carry_cases.trade_of(row)), Effort(tolerance=0.2))
        assert abs(found.value - row["price"]) < found.error + row["tolerance"]
        assert found.error < 0.2e-4 * row["strike"]


def test_reference_trades_from_the_quotes_of_their_surface():
    for row in ssvi_cases.ROWS[4:10]:
        found = pn.classical_price(*ssvi_cases.trade_of(row), tolerance_bp=1)
        assert found.value == pytest.approx(row["price"], abs=1e-4 * row["strike"])


def test_an_american_put_with_a_dividend_due_is_quantlibs():
    today, days = ql.Settings.instance().evaluationDate, ql.Actual365Fixed()
    process = ql.BlackScholesProcess(
        ql.QuoteHandle(ql.SimpleQuote(100)),
        ql.YieldTermStructureHandle(ql.FlatForward(today, 0.05, days)),
        ql.BlackVolTermStructureHandle(ql.BlackConstantVol(today, ql.NullCalendar(), 0.2, days)),
    )
    option = ql.VanillaOption(
        ql.PlainVanillaPayoff(ql.Option.Put, 100), ql.AmericanExercise(today, today + 91)
    )
    option.setPricingEngine(
        ql.FdBlackScholesVanillaEngine(process, ql.DividendVector([today + 20], [3]), 800, 400)
    )
    market = pn.GBM(0.2, 0.05, cash_dividends=pn.Dividends([20 / 365], [3]))
    assert pn.classical_price(AMERICAN_PUT, market, 100, 91 / 365).value == pytest.approx(
        option.NPV(), abs=1e-3
    )


@pytest.mark.parametrize(
    "payoff",
    [
        pn.CashOrNothingCall(103.0),
        pn.BarrierCall(95.0, 125.0, "up_out", 2.0, "continuous"),
        pn.BarrierPut(105.0, 85.0, "down_in", 2.0, "continuous"),
        pn.BarrierPut(105.0, 85.0, "down_out", 2.0, "discrete", (0.01, 0.1, 0.2)),
        pn.BarrierCall(95.0, 115.0, "up_in", 2.0, "discrete", 20),
    ],
    ids=lambda payoff: getattr(payoff, "barrier_type", "digital"),
)
def test_flat_numbers_give_the_flat_engines_prices_and_greeks(payoff):
    spots = np.array([84.0, 101, 126])  # the outer ones are past a barrier
    carried, flat = (
        trades_of(pn.Contract(payoff), kind(0.25, rate=0.05, dividend=0.02), spots, 0.3)
        for kind in (CurveGBM, pn.GBM)
    )
    assert_agree(OneFactor().price(carried, Effort()), reference_price(flat))
    ours, theirs = OneFactor().greeks(carried, SOME_GREEKS), reference_greeks(flat, SOME_GREEKS)
    for name in ours:
        assert_agree(ours[name], theirs[name])


def test_a_users_payoff_may_jump_anywhere():
    @dataclass(frozen=True)
    class Corridor(pn.Payoff):
        strike: float = 100.0
        n_assets = 1

        def __call__(self, spot):
            return 100.0 * ((spot[..., 0] > 93.1) & (spot[..., 0] < 111.7)).to(spot)

    market = pn.GBM(VOLS, RATES, cash_dividends=CASH)
    digitals = pn.classical_price(
        pn.Contract(pn.CashOrNothingCall(np.array([93.1, 111.7]), 100.0)), market, 100, 1
    )
    found = pn.classical_price(pn.Contract(Corridor()), market, 100, 1)
    assert abs(found.value + np.diff(digitals.value)) < found.error + digitals.error.sum() < 0.01


@pytest.mark.parametrize("contract", [AMERICAN_PUT, pn.Contract(pn.Call(100.0), pn.Bermudan(4))], ids=str)
def test_theta_brings_ex_dates_nearer_and_leaves_the_curves(contract):
    """An ex-date is on a point of a curve, and on a date of the Bermudan."""
    trades = trades_of(contract, pn.GBM(VOLS, RATES, cash_dividends=CASH), 100, 1)
    theta = reference_greeks(trades, Effort(greeks=("theta",)))["theta"]
    now, later = (
        reference_price(trades.aged(torch.tensor([years]).double())).value for years in (0.001, 0.006)
    )
    assert theta.value.item() == pytest.approx((later - now).item() / 0.005, rel=0.02)


@pytest.mark.parametrize("row", [ssvi_cases.ROWS[0], ssvi_cases.ROWS[3]], ids=["mild", "steep"])
def test_local_vol_gives_a_vanilla_the_greeks_of_its_surface(row):
    contract, market, spot, maturity = ssvi_cases.trade_of(row)
    trades = trades_of(contract, market, spot, 0.9 * maturity)
    ours, theirs = OneFactor().greeks(trades, SOME_GREEKS), reference_greeks(trades, SOME_GREEKS)
    for name in ours:
        assert_agree(ours[name], theirs[name])
        assert ours[name].error < 0.1 * ours[name].value.abs()


def test_a_trades_price_is_the_same_in_a_batch_of_other_maturities():
    market = pn.GBM(VOLS, RATES, cash_dividends=CASH)
    together = pn.classical_price(AMERICAN_PUT, market, [90, 100, 0], [0.1, 0.7, 2], tolerance_bp=1).value
    assert together[1] == pytest.approx(
        pn.classical_price(AMERICAN_PUT, market, 100, 0.7, 1).value, rel=1e-10
    )
    assert together[2] == 100


@pytest.mark.parametrize(
    "contract",
    [
        AMERICAN_PUT,
        pn.Contract(pn.Call(100.0)),
        pn.Contract(pn.BarrierPut(100.0, 80.0, "down_in", 1.0, "continuous")),
    ],
    ids=["american", "european", "knock_in"],
)
def test_heston_with_a_still_variance_is_gbm(contract):
    carry = {"cash_dividends": CASH, "quanto": pn.Quanto(pn.Curve([0.5, 1], [0.01, 0.03]), 0.1, -0.4)}
    heston = trades_of(contract, pn.Heston(0.09, 0.09, 1.0, 0.0, 0.0, RATES, **carry), 100, 1)
    gbm = trades_of(contract, pn.GBM(0.3, RATES, **carry), 100, 1)
    assert engine_names(heston) == "finite_differences"
    assert_agree(reference_price(heston, Effort(tolerance=3)), reference_price(gbm))
    effort = Effort(greeks=("delta", "theta"))
    ours, theirs = reference_greeks(heston, effort), reference_greeks(gbm, effort)
    for name in ours:
        assert_agree(ours[name], theirs[name])


def test_hestons_quanto_is_that_of_its_paths():
    market = pn.Heston(
        0.05, 0.05, 1.5, 0.6, -0.7, RATES, cash_dividends=CASH, quanto=pn.Quanto(0.02, 0.3, 0.8)
    )
    solved = reference_price(trades_of(pn.Contract(pn.Put(100.0)), market, 100, 1), Effort(tolerance=2))
    one_fixing = trades_of(pn.Contract(pn.AsianPut(strike=100.0, fixings=1)), market, 100, 1)
    assert_agree(solved, reference_price(one_fixing, Effort(tolerance=3, max_paths=2**14)))


def test_least_squares_on_a_basket_that_holds_one_asset():
    one = trades_of(
        pn.Contract(pn.Call(90.0), pn.American()), pn.GBM(VOLS, RATES, cash_dividends=CASH), 100, 0.75
    )
    market = pn.GBM([VOLS, 0.2], RATES, corr=0.5, cash_dividends=[CASH, None])
    two = trades_of(pn.Contract(pn.BasketCall(90.0, [1.0, 0.0]), pn.American()), market, [100, 90], 0.75)
    effort = Effort(max_paths=2**16, greeks=("delta", "vega"))
    found = reference_price(two, effort)
    assert_agree(found, reference_price(one))
    assert found.value - found.error > reference_price(replace(one, contract=pn.Contract(one.payoff))).value
    ours, theirs = reference_greeks(two, effort), reference_greeks(one, effort)
    for name in ours:
        assert_agree(ours[name].map(lambda greek: greek[:, :1]), theirs[name])


def test_early_exercise_on_many_assets_under_curves_is_refused():
    with pytest.raises(Unsupported, match="american_basket_put"):
        pn.classical_price(pn.Contract(pn.BasketPut(100.0), pn.American()), pn.GBM(VOLS), [100] * 21, 1)
