import json
from dataclasses import dataclass, replace

import numpy as np
import pytest
import QuantLib as ql
import torch
from cases import ROOT, trades_of
from scipy.integrate import quad

import pricing_nn as pn
from pricing_nn.contracts import VANILLAS
from pricing_nn.engines import Effort, engine_names, reference_greeks, reference_price
from pricing_nn.engines.heston import fourier, layout, solver
from pricing_nn.engines.heston.characteristic import Law, log_characteristic
from pricing_nn.engines.monte_carlo import SteppedMonteCarlo

ROWS = [json.loads(line) for line in (ROOT / "tests/data/heston_prices.jsonl").read_text().splitlines()]
NUMBERS = ("variance", "mean_variance", "reversion", "vol_of_vol", "spot_vol_corr", "rate", "dividend")
SKEWED = pn.Heston(0.04, 0.05, 1.5, 0.6, -0.7, rate=0.04, dividend=0.015)
TODAY = ql.Settings.instance().evaluationDate


def rows(*products):
    return [pytest.param(row, id=row["id"]) for row in ROWS if row["product"] in products]


def trade_of(row):
    numbers = (row["heston"][name] for name in ("v0", "theta", "kappa", "xi", "rho"))
    market, is_call = pn.Heston(*numbers, row["rate"], row["dividend"]), row["product"].endswith("call")
    if "barrier" in row:
        kind = pn.BarrierCall if is_call else pn.BarrierPut
        payoff = kind(row["strike"], row["barrier"], row["barrier_type"], monitoring="continuous")
    else:
        payoff = (pn.Call if is_call else pn.Put)(row["strike"])
    exercise = pn.American() if row["product"].startswith("american") else pn.European()
    return pn.Contract(payoff, exercise), market, row["spot"], row["maturity"]


def quantlib_model(market, spot):
    rate, dividend = (
        ql.YieldTermStructureHandle(ql.FlatForward(TODAY, level, ql.Actual365Fixed()))
        for level in (market.rate, market.dividend)
    )
    numbers = market.variance, market.reversion, market.mean_variance, market.vol_of_vol, market.spot_vol_corr
    return ql.HestonModel(ql.HestonProcess(rate, dividend, ql.QuoteHandle(ql.SimpleQuote(spot)), *numbers))


def usual_markets(rng, n):
    limits = [(0.01, 0.25), (0.02, 0.16), (0.5, 5), (0.1, 1.3), (-0.9, 0.3), (0, 0.08), (0, 0.05)]
    return pn.Heston(*(rng.uniform(*ends, n) for ends in limits))


def hard_markets(rng, n):
    def draw(low, high, *special):
        return np.where(
            rng.random(n) < 0.15, rng.choice(special, n), np.exp(rng.uniform(*np.log([low, high]), n))
        )

    variances = draw(1e-3, 2, 0), draw(1e-3, 1, 0)
    return pn.Heston(*variances, draw(0.01, 30, 0), draw(0.02, 5, 0), draw(1, 3, 1, 3) - 2, 0.03, 0.01)


def assert_agree(found, expected, names):
    for name in names:
        miss = np.abs(found.known[name] - expected.known[name])
        assert (miss <= found.errors[name] + expected.errors[name]).all(), name


@pytest.mark.parametrize("row", rows("call", "put"))
def test_published_europeans(row):
    estimate = pn.classical_price(*trade_of(row))
    assert estimate.error < 1e-8 * row["strike"]
    assert abs(estimate.value - row["value"]) < estimate.error + row["tolerance"]


def test_europeans_agree_with_quantlib_on_random_markets():
    rng = np.random.default_rng(0)
    market, days, strikes = usual_markets(rng, 40), rng.integers(7, 3650, 40), rng.uniform(60, 160, 40)
    found = pn.classical_price(pn.Contract(pn.Put(strikes)), market, 100, days / 365)
    for k, strike in enumerate(strikes):
        one = pn.Heston(*(getattr(market, name)[k] for name in NUMBERS))
        exercise = ql.EuropeanExercise(TODAY + int(days[k]))
        option = ql.VanillaOption(ql.PlainVanillaPayoff(ql.Option.Put, strike), exercise)
        option.setPricingEngine(ql.AnalyticHestonEngine(quantlib_model(one, 100), 1e-12, 100_000))
        assert found.value[k] == pytest.approx(option.NPV(), abs=1e-8)


@pytest.mark.parametrize("payoff", [pn.Call, pn.CashOrNothingPut, pn.AssetOrNothingCall])
def test_on_hard_markets_another_path_of_integration_agrees(payoff, monkeypatch):
    rng = np.random.default_rng(1)
    strikes, maturities = (
        np.exp(rng.normal(size=300) * rng.uniform(0, 1, 300)),
        np.exp(rng.uniform(-6, 4, 300)),
    )
    trade = pn.Contract(payoff(strikes)), hard_markets(rng, 300), 1.0, maturities
    found = pn.classical_price(*trade)
    monkeypatch.setattr(fourier, "_ANGLE", 0.15)
    monkeypatch.setattr(fourier, "_NODES", (500, 2000))
    other = pn.classical_price(*trade)
    assert (np.abs(found.value - other.value) <= found.error + other.error).all()
    assert (found.error < 1e-7 * strikes.clip(1)).all()


@pytest.mark.parametrize("corr", [-1.0, 1.0])
def test_at_full_correlation_the_real_axis_gives_the_same(corr):
    trade = pn.Contract(pn.Call(1.1)), pn.Heston(0.09, 0.09, 2.0, 0.3, corr), 1.0, 1.0
    law = Law.of(trades_of(*trade))

    def integrand(u):
        log_phi = log_characteristic(law, torch.tensor([[u]], dtype=torch.complex128)).item()
        return np.exp(log_phi - 1j * u * np.log(1.1)).real / (u * u + 0.25)

    expected = 1 - 1.1**0.5 / np.pi * quad(integrand, 0, 200, epsabs=1e-11, limit=200)[0]
    assert pn.classical_price(*trade).value == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("payoff", VANILLAS)
@pytest.mark.parametrize("reversion", [0.0, 2.0])
def test_a_constant_variance_gives_black_scholes(payoff, reversion):
    contract, spot = pn.Contract(payoff(100.0)), np.array([0, 20, 97, 100.5, 500])[:, None, None]
    vol, maturity = np.array([0, 0.01, 0.3])[:, None], np.array([0, 1 / 365, 30])
    heston = pn.Heston(vol**2, vol**2, reversion, 0.0, -0.5, 0.03, 0.01), spot, maturity
    black_scholes = pn.GBM(vol, 0.03, 0.01), spot, maturity
    found, expected = pn.classical_price(contract, *heston), pn.classical_price(contract, *black_scholes)
    assert found.value == pytest.approx(expected.value, abs=1e-8)
    greeks = pn.classical_greeks(contract, *black_scholes)
    assert_agree(pn.classical_greeks(contract, *heston), greeks, greeks.known)


def test_digitals_are_the_slopes_of_a_call():
    def price(payoff, spot=100.0):
        return pn.classical_price(pn.Contract(payoff), SKEWED, spot, 0.5).value

    slope = (price(pn.Call(109.999)) - price(pn.Call(110.001))) / 0.002
    assert price(pn.CashOrNothingCall(110.0, 3.0)) == pytest.approx(3 * slope, abs=1e-7)
    assert price(pn.AssetOrNothingCall(110.0)) == pytest.approx(price(pn.Call(110.0)) + 110 * slope, abs=1e-5)


@pytest.mark.parametrize("payoff", [pn.Put(90.0), pn.CashOrNothingCall(105.0)], ids=["put", "digital"])
def test_european_greeks_are_the_slopes_of_prices(payoff):
    contract, bump = pn.Contract(payoff), np.array([-1e-5, 1e-5])
    greeks = pn.classical_greeks(contract, SKEWED, 100.0, 0.7)

    def slope(market=SKEWED, spot=100.0, maturity=0.7):
        return np.diff(pn.classical_price(contract, market, spot, maturity).value)[0] / 2e-5

    names = {"rate": "rho", "dividend": "dividend_rho"}
    expected = {
        names.get(k, f"{k}_slope"): slope(replace(SKEWED, **{k: getattr(SKEWED, k) + bump})) for k in NUMBERS
    }
    expected["delta"] = slope(spot=100 + bump)
    expected["gamma"] = np.diff(pn.classical_greeks(contract, SKEWED, 100 + bump, 0.7).delta)[0] / 2e-5
    expected["theta"] = -slope(maturity=0.7 + bump)
    expected["vega"] = slope(
        replace(SKEWED, variance=(0.2 + bump) ** 2, mean_variance=(0.05**0.5 + bump) ** 2)
    )
    for name, value in expected.items():
        assert greeks.known[name] == pytest.approx(value, rel=1e-6, abs=1e-8), name
        assert greeks.errors[name] < 1e-3 * abs(value), name


def test_gradients_flow_through_heston_price():
    numbers = {
        name: torch.tensor(getattr(SKEWED, name), dtype=torch.float64, requires_grad=True) for name in NUMBERS
    }
    contract, maturities = (
        pn.Contract(pn.Call(np.array([70.0, 100, 104, 150]))),
        np.array([[0.0], [0.02], [2]]),
    )
    prices = pn.heston_price(contract, pn.Heston(**numbers), 101.0, maturities)
    prices.sum().backward()
    assert prices.detach().numpy() == pytest.approx(
        pn.classical_price(contract, SKEWED, 101.0, maturities).value
    )
    greeks = pn.classical_greeks(contract, SKEWED, 101.0, maturities)
    for name in NUMBERS[:5]:
        assert numbers[name].grad.item() == pytest.approx(greeks.known[f"{name}_slope"].sum(), rel=1e-7)
    with pytest.raises(pn.Unsupported, match="american_put"):
        pn.heston_price(pn.Contract(pn.Put(), pn.American()), SKEWED, 1.0, 1.0)


@pytest.mark.parametrize("row", rows("american_put", "barrier_call", "barrier_put"))
def test_reference_americans_and_barriers(row):
    estimate = pn.classical_price(*trade_of(row), tolerance_bp=1)
    assert estimate.error <= 1e-4 * row["strike"]
    assert abs(estimate.value - row["value"]) < estimate.error + row["tolerance"]


@pytest.mark.parametrize("exercise", [pn.American(), pn.Bermudan(3), pn.Bermudan((0.1, 0.25))], ids=str)
def test_a_call_without_dividends_is_european_within_its_errors(exercise):
    """On random markets, with every Greek. The dividend is negative, so that its bump brings no exercise."""
    rng = np.random.default_rng(2)
    trade = replace(usual_markets(rng, 2), dividend=-0.001), rng.uniform(75, 130, 2), 0.8
    early, european = pn.Contract(pn.Call(100.0), exercise), pn.Contract(pn.Call(100.0))
    price = pn.classical_price(early, *trade, tolerance_bp=1)
    assert (np.abs(price.value - pn.classical_price(european, *trade).value) < price.error).all()
    greeks = pn.classical_greeks(early, *trade)
    assert_agree(greeks, pn.classical_greeks(european, *trade), greeks.known)
    assert (greeks.vega_error < 0.02 * greeks.vega).all()


def test_errors_cover_the_misses_of_random_americans_and_barriers():
    rng = np.random.default_rng(3)
    barrier = pn.BarrierCall(1.0, rng.uniform(1.16, 1.6, 4), "up_out", 0.02, "continuous")
    for contract in (pn.Contract(pn.Put(1.0), pn.American()), pn.Contract(barrier)):
        trade = contract, usual_markets(rng, 4), rng.uniform(0.8, 1.15, 4), rng.uniform(0.05, 3, 4)
        found = pn.classical_price(*trade, tolerance_bp=2)
        coarse, fine = (solver.solve(["price"], trades_of(*trade), level)["price"].value for level in (7, 14))
        assert (np.abs(found.value - (fine + (fine - coarse) / 3).numpy()) < found.error).all()


@pytest.mark.parametrize(
    "contract",
    [
        pn.Contract(pn.Put(100.0), pn.American()),
        pn.Contract(pn.Call(100.0), pn.Bermudan((0.0, 0.3, 0.5))),
        pn.Contract(pn.Put(100.0), pn.Bermudan(3)),
        pn.Contract(pn.BarrierPut(100.0, 80.0, "down_out", 2.0, "continuous")),
        pn.Contract(pn.BarrierCall(100.0, 120.0, "up_in", 2.0, "continuous")),
        pn.Contract(pn.BarrierPut(100.0, 80.0, "down_in", 2.0, "discrete", 4)),
        pn.Contract(pn.BarrierCall(100.0, 120.0, "up_out", 2.0, "discrete", (0.0, 0.2, 0.6))),
        pn.Contract(pn.BarrierCall(100.0, 0.0, "down_out", 2.0, "continuous")),
    ],
    ids=lambda contract: contract.product,
)
def test_a_constant_variance_gives_the_lognormal_engines(contract):
    spot = np.array([0, 65, 95, 119, 140])
    heston, lognormal = pn.Heston(0.04, 0.04, 1.0, 0.0, 0.0, 0.06, 0.04), pn.GBM(0.2, 0.06, 0.04)
    found, expected = (pn.classical_price(contract, market, spot, 1.0, 0.5) for market in (heston, lognormal))
    assert (np.abs(found.value - expected.value) <= found.error + expected.error).all()
    assert (found.error < 0.01).all()
    greeks = pn.classical_greeks(contract, lognormal, spot[1:], 1.0, tolerance=5)
    effort = Effort(greeks=("delta", "gamma", "vega", "theta", "rho"), greek_tolerance=5)
    for name, greek in reference_greeks(trades_of(contract, heston, spot[1:], 1.0), effort).items():
        miss = np.abs(greek.value.flatten().numpy() - greeks.known[name])
        assert (miss <= greek.error.flatten().numpy() + greeks.errors[name]).all(), name


def test_a_bermudan_and_a_rebate_agree_with_quantlib():
    model, put = quantlib_model(SKEWED, 100), ql.PlainVanillaPayoff(ql.Option.Put, 105)
    option = ql.VanillaOption(put, ql.BermudanExercise([TODAY + 73 * k for k in range(1, 6)]))
    option.setPricingEngine(ql.FdHestonVanillaEngine(model, 60, 120, 50))
    found = pn.classical_price(pn.Contract(pn.Put(105.0), pn.Bermudan(5)), SKEWED, 100, 1.0, 0.3)
    assert found.value == pytest.approx(option.NPV(), abs=0.01)
    option = ql.BarrierOption(ql.Barrier.UpOut, 115, 3, put, ql.EuropeanExercise(TODAY + 365))
    option.setPricingEngine(ql.FdHestonBarrierEngine(model, 60, 120, 50))
    barrier = pn.Contract(pn.BarrierPut(105.0, 115.0, "up_out", 3.0, "continuous"))
    assert pn.classical_price(barrier, SKEWED, 100, 1.0, 0.3).value == pytest.approx(option.NPV(), abs=0.02)


def test_a_discrete_barrier_agrees_with_simulation():
    contract = pn.Contract(pn.BarrierPut(100.0, 85.0, "down_out", 1.0, "discrete", 6))
    trades = trades_of(contract, SKEWED, 100.0, 0.5)
    assert engine_names(trades) == "finite_differences"
    solved, simulated = (
        reference_price(trades, Effort(0.5)),
        SteppedMonteCarlo().price(trades, Effort(1, 2**15)),
    )
    assert (solved.value - simulated.value).abs() < solved.error + simulated.error < 0.1


@pytest.mark.parametrize(
    ("payoff", "spot"),
    [
        (pn.BarrierCall(100.0, 305.0, "up_out", 50.0, "continuous"), 134.0),
        (pn.BarrierCall(100.0, 120.0, "up_out", 20.0, "discrete", (1e-5, 1.0)), 119.9),
    ],
    ids=["a far barrier", "a date minutes away"],
)
def test_errors_cover_what_every_mesh_might_miss(payoff, spot):
    found = reference_price(
        trades_of(pn.Contract(payoff), pn.Heston(0.04, 0.04, 1, 0, 0), spot, 1), Effort(1, 2**14)
    )
    expected = pn.classical_price(pn.Contract(payoff), pn.GBM(0.2), spot, 1, tolerance_bp=3)
    assert abs(found.value.item() - expected.value) < found.error.item() + expected.error


def test_the_error_is_honest_where_the_variance_moves_with_the_spot():
    """Five meshes agree to 0.2 bp, and are 5 bp off. At a negative rate the put is never exercised early."""
    market = pn.Heston(0.0663, 0.0771, 0.6905, 1.3436, 1.0, -0.0022, 0.0356)
    trades = trades_of(pn.Contract(pn.Put(1.0), pn.American()), market, 1.04, 0.0951)
    found = reference_price(trades, Effort(1, 2**10))
    expected = pn.classical_price(pn.Contract(pn.Put(1.0)), market, 1.04, 0.0951)
    assert abs(found.value.item() - expected.value) < found.error.item() < 1e-3


@dataclass(frozen=True)
class ShiftedPut(pn.Payoff):
    """Its kink is not at its strike, and its price does not scale with it."""

    strike: pn.Parameter = 1.0
    n_assets = 1

    def __call__(self, spot):
        return (self.strike + 10 - spot[..., 0]).relu()


def test_a_payoff_of_ones_own_may_be_american():
    strikes, spots = np.array([90.0, 190.0]), np.array([105.0, 210.0])
    own = pn.classical_price(pn.Contract(ShiftedPut(strikes), pn.American()), SKEWED, spots, 1.0, 1)
    put = pn.classical_price(pn.Contract(pn.Put(strikes + 10), pn.American()), SKEWED, spots, 1.0, 1)
    assert (np.abs(own.value - put.value) < own.error + put.error).all()
    assert (own.error < 1e-4 * strikes).all()


def test_near_spots_and_strikes_share_a_solution_that_is_each_ones_own():
    strikes, spots = np.array([100.0, 50, 230]), np.array([95.0, 55, 200])
    trades = trades_of(pn.Contract(pn.Put(strikes), pn.American()), SKEWED, spots, 1.0)
    assert len(layout.sharing(trades)[0]) == 1
    effort = Effort(greeks=("delta", "gamma_diagonal", "rho"), greek_tolerance=5)
    together, alone = reference_greeks(trades, effort), reference_greeks(trades[1:2], effort)
    for name in effort.greeks:
        assert together[name].value[1].item() == pytest.approx(alone[name].value.item(), rel=1e-5)


def test_what_is_settled_today_is_exact():
    american = pn.Contract(pn.Put(100.0), pn.American())
    assert pn.classical_price(american, SKEWED, [90, 110, 0], [0, 0, 1]).value.tolist() == [10, 0, 100]
    assert pn.classical_greeks(american, SKEWED, 90, 0).delta == -1
    knocked_out, knocked_in = (
        pn.BarrierPut(100.0, 80.0, kind, 2.0, "continuous") for kind in ("down_out", "down_in")
    )
    assert pn.classical_price(pn.Contract(knocked_out), SKEWED, [80, 90], [1, 0]).value.tolist() == [2, 10]
    european = pn.classical_price(pn.Contract(pn.Put(100.0)), SKEWED, 80, 1).value
    assert pn.classical_price(pn.Contract(knocked_in), SKEWED, [80, 90], [1, 0]).value == pytest.approx(
        [european, 2]
    )
