"""The engines that need no simulation. Quoted values come from independent grids, quadrature or identities."""

import itertools

import numpy as np
import pytest
import QuantLib as ql
from cases import quantlib_process, trades_of
from scipy.integrate import quad
from scipy.stats import norm

import pricing_nn as pn
from pricing_nn.engines import Effort, assign
from pricing_nn.engines.monte_carlo import MonteCarlo

MARKET = pn.GBM(0.25, 0.03, 0.01)


@pytest.mark.parametrize(
    ("payoff", "price", "greeks"),
    [
        (
            pn.BarrierCall(100, 90, "down_out", monitoring_dates=252),
            8.207663,
            {"delta": 0.7618829, "gamma": 0.002858233, "vega": 13.16325, "rho": 39.1335},
        ),
        (
            pn.BarrierCall(100, 130, "up_out", monitoring_dates=52),
            2.581499,
            {"delta": 0.01675075, "gamma": -0.006953234, "vega": -16.40089, "rho": 3.91937},
        ),
    ],
    ids=["daily down-and-out", "weekly up-and-out"],
)
def test_greeks_of_a_discrete_barrier(payoff, price, greeks):
    trade = (pn.Contract(payoff), MARKET, 100, 1)
    assert pn.classical_price(*trade).value == pytest.approx(price, abs=2e-4)
    found = pn.classical_greeks(*trade)
    for name, value in greeks.items():
        assert getattr(found, name) == pytest.approx(value, rel=3e-4), name
        assert 0 < getattr(found, f"{name}_error") < 2e-3 * abs(value), name


def test_a_rare_knock_in_has_its_price_and_an_error():
    put = pn.BarrierPut(100, 55, "down_in", monitoring_dates=12)
    exact = pn.classical_price(pn.Contract(put), pn.GBM(0.15, 0.03), 100, 1)
    assert exact.value == pytest.approx(0.00105665, rel=1e-3)
    rarer = trades_of(pn.BarrierPut(100, 45, "down_in", monitoring_dates=12), pn.GBM(0.15, 0.03), 100, 1)
    simulated, true = MonteCarlo().price(rarer, Effort(10)), next(assign(rarer))[0].price(rarer, Effort())
    assert simulated.value == 0 < true.value < simulated.error


@pytest.mark.parametrize(
    ("vol", "maturity", "dates"), [(0.2, 1, 12), (1.5, 30, 31), (0.002, 2, 50), (4, 25, 5)]
)
def test_a_discrete_lookback_obeys_spitzers_identity(vol, maturity, dates):
    rate, times = -0.01, maturity * np.arange(1, dates + 1) / dates
    d2 = (rate - vol**2 / 2) * times / (vol * times**0.5)
    gains = np.exp(rate * times) * norm.cdf(d2 + vol * times**0.5) + norm.cdf(-d2)  # the mean of max(S, 1)
    means = [1.0]
    for n in range(1, dates + 1):
        means.append(gains[:n] @ means[::-1] / n)
    found = pn.classical_price(
        pn.Contract(pn.FloatingLookbackPut(monitoring_dates=dates)), pn.GBM(vol, rate), 1, maturity
    )
    assert (
        abs(found.value - (np.exp(-rate * maturity) * means[-1] - 1))
        < found.error
        < 1e-4 * (0.1 + found.value)
    )


@pytest.mark.parametrize(
    "payoff",
    [
        pn.BarrierPut(1.1, 1.05, "up_out", 0.03, monitoring_dates=(0.01, 0.3, 0.6)),
        pn.BarrierCall(0.9, 0.95, "down_in", 0.03, monitoring_dates=(0, 0.5, 1)),
        pn.FloatingLookbackCall(0.9, monitoring_dates=(0.2, 0.7)),
        pn.FixedLookbackCall(1.1, monitoring_dates=(0.2, 0.7)),
        pn.FixedLookbackPut(1.2, 1.1, monitoring_dates=3),
    ],
    ids=lambda payoff: payoff.product(),
)
def test_convolution_and_simulation_agree_within_their_errors(payoff):
    trades = trades_of(payoff, MARKET, 1, 1)
    engine, effort = next(assign(trades))[0], Effort(0.5, 2**17)
    assert engine.name == "convolution"
    exact, simulated = (
        {"price": e.price(trades, effort)} | e.greeks(trades, effort) for e in (engine, MonteCarlo())
    )
    for name in exact:
        assert (exact[name].value - simulated[name].value).abs() <= exact[name].error + simulated[
            name
        ].error, name


@pytest.mark.parametrize(("sign", "dividend"), list(itertools.product([1, -1], [0.0, 0.0299, 0.12])))
def test_continuous_lookbacks_match_quantlib(sign, dividend):
    process = quantlib_process(100, 0.3, 0.03, dividend)
    exercise = ql.EuropeanExercise(ql.Settings.instance().evaluationDate + 730)
    low, high, market = 85, 120, pn.GBM(0.3, 0.03, dividend)
    fixed, floating = (
        (pn.FixedLookbackCall, pn.FloatingLookbackCall)
        if sign == 1
        else (pn.FixedLookbackPut, pn.FloatingLookbackPut)
    )
    for strike in (70, 105, 140):
        record = high if sign == 1 else low
        option = ql.ContinuousFixedLookbackOption(record, ql.PlainVanillaPayoff(sign, strike), exercise)
        option.setPricingEngine(ql.AnalyticContinuousFixedLookbackEngine(process))
        ours = pn.classical_price(pn.Contract(fixed(strike, record, monitoring="continuous")), market, 100, 2)
        assert ours.value == pytest.approx(option.NPV(), rel=1e-10)
    record = low if sign == 1 else high
    option = ql.ContinuousFloatingLookbackOption(record, ql.FloatingTypePayoff(sign), exercise)
    option.setPricingEngine(ql.AnalyticContinuousFloatingLookbackEngine(process))
    ours = pn.classical_price(pn.Contract(floating(record, monitoring="continuous")), market, 100, 2)
    assert ours.value == pytest.approx(option.NPV(), rel=1e-10)


def test_continuous_lookbacks_where_the_textbook_formula_fails():
    call = pn.Contract(pn.FloatingLookbackCall(40, monitoring="continuous"))
    forward = 100 * np.exp(-0.07) - 40 * np.exp(-0.02)  # the minimum cannot be reached
    assert pn.classical_price(call, pn.GBM([0.01, 1e-5, 0], 0.02, 0.07), 100, 1).value == pytest.approx(
        forward
    )
    new = pn.Contract(pn.FloatingLookbackCall(monitoring="continuous"))
    equal_rates = 2 * norm.cdf(0.1) - 1 + 0.2 * (norm.pdf(0.1) - 0.1 * norm.cdf(-0.1))
    assert pn.classical_price(new, pn.GBM(0.2), 1, 1).value == pytest.approx(equal_rates, rel=1e-13)
    degenerate = pn.classical_greeks(call, pn.GBM([0.2, 0, 0.2]), [0, 100, 100], [1, 1, 0])
    assert all(np.isfinite(greek).all() for greek in degenerate.known.values())
    with pytest.raises(pn.Unsupported, match="when it is watched continuously"):
        pn.fit(pn.Problem(new, pn.GBM(0.2), maturity=1), "resnet")


@pytest.mark.parametrize(
    ("spot", "vol", "rate", "dividend", "maturity"),
    [
        (1.0505, 0.06, -0.0075, -0.005, 1),
        (1.3, 0.1, -0.08, -0.085, 20),
        (1.2, 0.2, 0, -0.02, 3),
        (1.1, 0.002, 0.01, 0.06, 1),
    ],
)
def test_a_rebate_is_the_discounted_first_passage_density(spot, vol, rate, dividend, maturity):
    gap, drift = np.log(spot / 1.05), rate - dividend - vol**2 / 2

    def density(log_time):
        t = np.exp(log_time)
        return np.exp(-rate * t) * gap / (vol * t**0.5) * norm.pdf((gap + drift * t) / (vol * t**0.5))

    knots = np.log(maturity) - np.geomspace(1e-3, 20, 40)
    expected = quad(density, -30, np.log(maturity), points=knots, limit=500, epsabs=1e-13)[0]
    rebate_only = pn.Contract(pn.BarrierPut(1, 1.05, "down_out", 1, "continuous"))
    found = pn.classical_price(rebate_only, pn.GBM(vol, rate, dividend), spot, maturity)
    assert found.value == pytest.approx(expected, abs=1e-9) and found.error < 1e-9


def test_delta_beside_a_continuous_barrier():
    call = pn.Contract(pn.BarrierCall(1.08, 1.05, "down_out", 0.01, "continuous"))
    assert pn.classical_greeks(call, pn.GBM(0.06, -0.0075, -0.005), 1.0505, 1).delta == pytest.approx(
        0.4907931, abs=1e-6
    )


def test_a_spot_on_its_barrier_at_expiry_has_the_rebates_greeks():
    put = pn.Contract(pn.BarrierPut(100, 80, "down_out", 2, "continuous"))
    greeks = pn.classical_greeks(put, MARKET, [80, 90], 0)
    assert greeks.delta == pytest.approx([0, -1]) and greeks.gamma == pytest.approx([0, 0], abs=1e-6)
