import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest
import QuantLib as ql
import torch
from cases import basis_point, quantlib_american, quantlib_process, rows, trade_of, trades_of

import pricing_nn as pn
from pricing_nn import progress
from pricing_nn.engines import Effort
from pricing_nn.engines.early_exercise import Lattice, LeastSquares
from pricing_nn.values import GREEKS

AMERICAN = pn.American()
PUT = pn.Contract(pn.Put(), AMERICAN)
QUICK = Effort(tolerance=1, max_paths=2**15, greek_tolerance=3)


@dataclass(frozen=True)
class GeometricPut(pn.Payoff):
    """The geometric mean is lognormal, so this is a put on one asset in disguise."""

    strike: float = 1.0

    def __call__(self, spot):
        return (self.strike - spot.log().mean(-1).exp()).relu()


def is_early(row):
    return row["product"].startswith(("american", "bermudan"))


def solved(engine, trade, effort=QUICK):
    """The price and the Greeks of one engine."""
    trades = trades_of(*trade)
    assert engine.covers(trades).all()
    return engine.greeks(trades, effort) | {"price": engine.price(trades, effort)}


def assert_agree(found, expected):
    for name, estimate in found.items():
        gap = (estimate.value - expected[name].value).abs()
        assert (gap <= estimate.error + expected[name].error).all(), name


def assert_matches_greeks(found, expected):
    for name in GREEKS:
        value, error = found[name].value.numpy(), found[name].error.numpy()
        assert (abs(value - np.reshape(getattr(expected, name), value.shape)) <= error).all(), name


@pytest.mark.parametrize("row", rows(lambda row: is_early(row) and len(row["spot"]) == 1))
def test_one_asset_is_within_a_tenth_of_a_basis_point(row):
    estimate = pn.classical_price(*trade_of(row))
    assert estimate.value == pytest.approx(row["check"], abs=0.1 * basis_point(row))
    assert estimate.error <= 0.1 * basis_point(row)


@pytest.mark.parametrize("row", rows(lambda row: is_early(row) and len(row["spot"]) in (2, 3)))
def test_the_lattice_is_inside_the_published_intervals(row):
    estimate, (low, high) = pn.classical_price(*trade_of(row)), row["interval"]
    assert low < estimate.value < high
    assert estimate.error < 0.3 * basis_point(row)


@pytest.mark.parametrize(
    "row", rows(lambda row: is_early(row) and len(row["spot"]) in (5, 20) and row["spot"][0] == 100)
)
def test_least_squares_reaches_the_published_intervals(row):
    estimate = LeastSquares().price(trades_of(*trade_of(row)), Effort(max_paths=2**17))
    low, high = row["interval"]
    assert low - estimate.error < estimate.value < high + estimate.error
    assert estimate.error < 0.015 * low


@pytest.mark.parametrize("payoff", [pn.Put(), pn.Call()], ids=repr)
def test_americans_with_any_rates_are_convex_above_the_payoff_and_match_quantlib(payoff):
    grid = itertools.product(
        [0.6, 0.85, 1, 1.2, 1.6], [(-0.02, 0.03), (0.07, 0), (0.02, 0.08), (-0.01, -0.04), (-0.04, -0.01)]
    )
    spot, rate, dividend = np.array([(s, *rates) for s, rates in grid]).T
    trade = (pn.Contract(payoff, AMERICAN), pn.GBM(0.25, rate, dividend), spot, 1)
    price, sign = pn.classical_price(*trade).value, payoff.shape().sign
    european = pn.classical_price(pn.Contract(payoff), *trade[1:]).value
    assert (price >= np.maximum(sign * (spot - 1), european - 1e-6)).all()
    assert (pn.classical_greeks(*trade).gamma >= 0).all()
    single = np.maximum(rate, dividend) > 0  # QuantLib refuses the markets that have two boundaries
    expected = [
        quantlib_american(sign, s, 1, 0.25, r, q)
        for s, r, q in zip(spot[single], rate[single], dividend[single])
    ]
    assert price[single] == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize("spot", [0.2, 0.6, 1.0])
def test_two_boundaries_match_quantlibs_grid(spot):
    today = ql.Settings.instance().evaluationDate
    option = ql.VanillaOption(ql.PlainVanillaPayoff(-1, 1.0), ql.AmericanExercise(today, today + 730))
    option.setPricingEngine(
        ql.FdBlackScholesVanillaEngine(quantlib_process(spot, 0.15, -0.01, -0.04), 1000, 1000)
    )
    estimate = pn.classical_price(PUT, pn.GBM(0.15, -0.01, -0.04), spot, 2)
    assert estimate.value == pytest.approx(option.NPV(), abs=2e-5)


def test_at_low_volatility_a_put_is_the_perpetual_one():
    vol, rate, dividend = 0.001, 0.05, 0.02
    drift = rate - dividend - vol**2 / 2
    power = (-drift - math.sqrt(drift**2 + 2 * rate * vol**2)) / vol**2
    boundary = power / (power - 1)
    price = (1 - boundary) * boundary**-power
    trade = (PUT, pn.GBM(vol, rate, dividend), 1, 0.5)
    greeks = pn.classical_greeks(*trade)
    assert pn.classical_price(*trade).value == pytest.approx(price, rel=1e-4)
    assert abs(greeks.delta - power * price) <= greeks.delta_error < 0.003
    assert abs(greeks.gamma - power * (power - 1) * price) <= greeks.gamma_error < 0.01 * greeks.gamma


def test_a_call_that_is_never_exercised_has_the_europeans_greeks():
    market = (pn.GBM(0.01, 0.03), 70, 10)
    american = pn.classical_greeks(pn.Contract(pn.Call(100), AMERICAN), *market)
    assert american.rho == pytest.approx(26.1515, abs=1e-3)
    for name, greek in pn.classical_greeks(pn.Contract(pn.Call(100)), *market).known.items():
        assert getattr(american, name) == pytest.approx(greek), name


def test_the_lattice_and_the_integral_equation_agree_within_the_errors():
    rng = np.random.default_rng(0)
    vol, maturity = np.exp(rng.uniform([-4, -5], [0.5, 2], (16, 2))).T
    market = pn.GBM(vol, rng.uniform(0.001, 0.1, 16), rng.uniform(0, 0.08, 16) * (np.arange(16) % 2))
    spot = np.exp(rng.normal(size=16) * np.minimum(vol * np.sqrt(maturity), 0.5))
    found = solved(Lattice(), (PUT, market, spot, maturity))
    assert_matches_greeks(found, pn.classical_greeks(PUT, market, spot, maturity))
    price = pn.classical_price(PUT, market, spot, maturity).value
    assert (abs(found["price"].value.numpy() - price) <= found["price"].error.numpy()).all()


def test_the_errors_allow_for_gammas_jump_at_the_boundary():
    market = pn.GBM(0.2, 0.06)
    spot = np.linspace(0.81, 0.835, 26)
    exact = pn.classical_greeks(PUT, market, spot, 1)
    assert exact.gamma[0] == 0
    assert exact.gamma[-1] > 4
    assert_matches_greeks(solved(Lattice(), (PUT, market, spot, 1)), exact)


@pytest.mark.parametrize("corr", [0.4, 1.0, -0.999])
def test_a_spread_without_a_strike_is_an_exchange(corr):
    market = (pn.GBM([0.3, 0.2], 0.03, [0.06, 0.01], corr), [1.05, 1], 1.5)
    found = solved(Lattice(), (pn.Contract(pn.SpreadCall(), AMERICAN), *market))
    assert_matches_greeks(found, pn.classical_greeks(pn.Contract(pn.Exchange(), AMERICAN), *market))


@pytest.mark.parametrize(
    ("spot", "maturity", "price", "delta", "gamma"),
    [(90, 1, 11.99028, -0.3273, 0.00694), (85, 5, 18.00775, -0.2963, 0.00561)],
)
def test_baskets_in_the_money_match_a_binomial_lattice(spot, maturity, price, delta, gamma):
    trade = (pn.Contract(pn.BasketPut(100), AMERICAN), pn.GBM(0.25, 0.05, corr=0.5), [spot] * 2, maturity)
    greeks = pn.classical_greeks(*trade)
    assert pn.classical_price(*trade).value == pytest.approx(price, abs=0.01)  # it has only 500 steps
    assert greeks.delta == pytest.approx([delta] * 2, rel=0.01)
    assert greeks.gamma.diagonal() == pytest.approx([gamma] * 2, rel=0.02)
    assert greeks.vega[0] == pytest.approx(greeks.vega[1], rel=1e-12)
    assert (greeks.delta_error < 0.01 * abs(greeks.delta)).all()
    assert (greeks.vega_error < 0.02 * greeks.vega).all()


@pytest.mark.parametrize(("engine", "d"), [(Lattice(), 3), (LeastSquares(), 6)], ids=["lattice", "paths"])
def test_a_geometric_basket_is_a_put_on_one_asset(engine, d):
    variance = 0.3**2 * (0.4 + 0.6 / d)
    one = (PUT, pn.GBM(math.sqrt(variance), 0.05, (0.3**2 - variance) / 2), 0.92, 2)
    many = (pn.Contract(GeometricPut(), AMERICAN), pn.GBM(0.3, 0.05, corr=0.4), [0.92] * d, 2)
    found = solved(engine, many, Effort(1, 2**17, greek_tolerance=3))
    greeks = pn.classical_greeks(*one)
    expected = {
        "price": pn.classical_price(*one).value,
        "delta": greeks.delta / d,
        "theta": greeks.theta,
        "rho": greeks.rho,
        "dividend_rho": greeks.dividend_rho / d,
    }
    for name, value in expected.items():
        assert ((found[name].value - value).abs() <= found[name].error).all(), name
        assert (found[name].error < 0.3 * abs(value)).all(), name


@pytest.mark.parametrize(
    "contract",
    [
        pn.Contract(pn.BasketPut(), AMERICAN),
        pn.Contract(pn.MaxCall(), pn.Bermudan([0, 0.1, 0.4, 0.5])),
        pn.Contract(pn.MinCall(), pn.Bermudan(6)),
        pn.Contract(pn.MinPut(), pn.Bermudan(100)),
    ],
    ids=lambda contract: contract.product,
)
def test_least_squares_agrees_with_the_lattice(contract):
    trade = (contract, pn.GBM([0.3, 0.2], 0.05, [0.08, 0.02], 0.3), [1.02, 0.95], 1)
    assert_agree(solved(LeastSquares(), trade), solved(Lattice(), trade))


def test_least_squares_holds_a_max_call_that_has_no_dividends():
    market = (pn.GBM([0.5, 0.6], 0.05, corr=0.3), [1, 1.1], 3)
    found = solved(LeastSquares(), (pn.Contract(pn.MaxCall(), pn.Bermudan(12)), *market))
    assert_matches_greeks(found, pn.classical_greeks(pn.Contract(pn.MaxCall()), *market))


@pytest.mark.parametrize(
    ("payoff", "market", "spot"),
    [
        (pn.Put(), pn.GBM(0.3, 0.05, 0.02), [0.8, 1.03, 1.3]),
        (pn.Call(), pn.GBM(5, 0.05, 0.02), 1.1),
        (pn.MinCall(), pn.GBM([0.3, 0.2], 0.05, 0.02, -0.5), [1.1, 1.2]),
    ],
    ids=["put", "vast variance", "two assets"],
)
def test_a_bermudan_with_one_date_is_a_european(payoff, market, spot):
    found = solved(Lattice(), (pn.Contract(payoff, pn.Bermudan([2.0])), market, spot, 2), Effort())
    european = (pn.Contract(payoff), market, spot, 2)
    assert found["price"].value.numpy() == pytest.approx(pn.classical_price(*european).value, abs=3e-6)
    assert_matches_greeks(found, pn.classical_greeks(*european))


def test_theta_brings_listed_dates_nearer_and_keeps_counted_dates_even():
    def trade(dates, shift=0.0):
        listed = dates if isinstance(dates, int) else [date + shift for date in dates]
        return pn.Contract(pn.Put(), pn.Bermudan(listed)), pn.GBM(0.25, 0.08), 0.86, 1 + shift

    thetas = []
    for dates in (4, [0.25, 0.5, 0.75], [0.02, 0.5]):
        sooner, later = (pn.classical_price(*trade(dates, x)).value for x in (-1e-3, 1e-3))
        thetas.append(pn.classical_greeks(*trade(dates)).theta)
        assert thetas[-1] == pytest.approx((sooner - later) / 2e-3, abs=3e-4)
    assert abs(thetas[0] - thetas[1]) > 0.01


def test_degenerate_americans():
    spot, maturity, vol = [0, 0.9, 1, 0.9, 1.1], [1, 0, 0, 1, 1], [0.2, 0.2, 0.2, 0, 0]
    assert pn.classical_price(PUT, pn.GBM(vol, 0.05), spot, maturity).value == pytest.approx(
        [1, 0.1, 0, 0.1, 0], abs=1e-8
    )
    greeks = pn.classical_greeks(PUT, pn.GBM(vol, 0.05), spot, maturity)
    assert greeks.delta[[0, 1, 3, 4]] == pytest.approx([-1, -1, -1, 0], abs=1e-3)
    assert all(np.isfinite(greek).all() for greek in greeks.known.values())


@pytest.mark.parametrize("engine", [Lattice(), LeastSquares()], ids=["lattice", "paths"])
def test_degenerate_baskets_are_exercised_on_the_first_date(engine):
    market = pn.GBM([[0.2, 0.2], [0, 0]], 0.05)
    with torch.inference_mode():
        found = solved(engine, (pn.Contract(pn.BasketPut(), pn.Bermudan(4)), market, [[0, 0], [0.9, 0.9]], 1))
    assert found["price"].value.tolist() == pytest.approx(
        [math.exp(-0.0125), math.exp(-0.0125) - 0.9], abs=1e-6
    )
    assert found["delta"].value.numpy() == pytest.approx(-0.5, abs=0.01)
    assert all(part.value.isfinite().all() and part.error.isfinite().all() for part in found.values())


def test_thousands_of_dates_on_many_assets_are_thinned_and_show_progress():
    d, ticks = 40, []
    contract = pn.Contract(pn.BasketPut(), pn.Bermudan(3000))
    trades = trades_of(contract, pn.GBM(0.25, 0.05, corr=1.0), [0.95] * d, 1)
    with progress.listening(lambda: ticks.append(1)):
        estimate = LeastSquares().price(trades, QUICK)
    assert 32 < len(ticks) < 1000
    assert abs(estimate.value - quantlib_american(-1, 0.95, 1, 0.25, 0.05, 0)) < estimate.error < 0.005


def test_greeks_that_would_miss_a_jump_are_refused():
    @dataclass(frozen=True)
    class GapPut(pn.Payoff):
        def __call__(self, spot):
            return (spot.mean(-1) < 0.9) * (1 - spot.mean(-1))

    for spot in ([1.0], [1.0] * 5):
        with pytest.raises(pn.Unsupported, match="the payoff jumps"):
            pn.classical_greeks(pn.Contract(GapPut(), pn.Bermudan(4)), pn.GBM(0.2, 0.05), spot, 1)


def test_bad_dates_and_combinations_are_refused():
    with pytest.raises(pn.InvalidInput, match="rising order"):
        pn.Bermudan([1, 0.5])
    with pytest.raises(pn.InvalidInput, match="after the maturity"):
        pn.Problem(pn.Contract(pn.Put(), pn.Bermudan([0.5, 2])), pn.GBM(0.2), maturity=1)
    with pytest.raises(pn.Unsupported, match="american_asian_call"):
        pn.Contract(pn.AsianCall(), pn.American())
