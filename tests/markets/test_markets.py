"""What must hold of every market: the built-in ones, and two that a user might write."""

from dataclasses import dataclass

import numpy as np
import pytest
import QuantLib as ql
import torch
from cases import CEV, trades_of
from scipy.stats import ncx2

import pricing_nn as pn
from pricing_nn.calculus import residual
from pricing_nn.contracts import Grid
from pricing_nn.engines import Effort, reference_greeks, reference_price
from pricing_nn.engines.monte_carlo import SteppedMonteCarlo
from pricing_nn.problem.spec import from_spec, to_spec


@dataclass(frozen=True)
class LognormalVol(pn.Diffusion):
    """With a state of its own."""

    level: float
    rate: float = 0.0
    states = ("level",)

    def drift(self, t, x):
        return torch.stack([self.rate * x[..., 0], 0 * x[..., 1]], -1)

    def diffusion(self, t, x):
        spot, level = x.unbind(-1)
        return torch.stack([spot * level, 0.4 * level], -1)[..., None] * x.new_tensor([[1, 0], [-0.6, 0.8]])


FELLER_BROKEN = pn.Heston(0.04, 0.05, 0.8, 1.0, -0.7, 0.03)
MARKETS = {
    "gbm": (pn.GBM([0.2, 0.4], 0.03, corr=0.5), [1.0, 2.0]),
    "heston": (FELLER_BROKEN, [1.0]),
    "heston on two": (
        pn.Heston([0.04, 0.1], 0.06, [1.5, 0], [0.6, 0], [-0.7, 0.3], 0.03, corr=0.6),
        [1.0, 2.0],
    ),
    "cev": (CEV(0.3, 0.5, 0.03), [1.0]),
    "with a state": (LognormalVol(0.25, 0.03), [1.0]),
}


def cev_call(spot, maturity, scale=0.3, power=0.5):
    """Schroder (1989), at a strike of 1 and no rate."""
    unit = 1 / ((1 - power) ** 2 * scale**2 * maturity)
    own, degrees = unit * spot ** (2 - 2 * power), 1 / (1 - power)
    return spot * ncx2.sf(unit, degrees + 2, own) - ncx2.cdf(own, degrees, unit)


def quantlib_heston_call(spot, days, variance=0.04):
    today, count = ql.Settings.instance().evaluationDate, ql.Actual365Fixed()
    curves = [ql.YieldTermStructureHandle(ql.FlatForward(today, level, count)) for level in (0.03, 0.0)]
    process = ql.HestonProcess(*curves, ql.QuoteHandle(ql.SimpleQuote(spot)), variance, 0.8, 0.05, 1.0, -0.7)
    option = ql.VanillaOption(ql.PlainVanillaPayoff(1, 1.0), ql.EuropeanExercise(today + days))
    option.setPricingEngine(ql.AnalyticHestonEngine(ql.HestonModel(process), 1e-13, 10**6))
    return option.NPV()


@pytest.mark.parametrize("name", MARKETS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_forwards_are_martingales_on_the_dates_asked_for(name, dtype):
    market, spot = MARKETS[name]
    paths = pn.Simulator(market, spot, [0.3, 2.0], dtype=dtype).paths(8192).double()
    assert paths.shape == (8192, 3, len(spot)) and paths[0, 0].tolist() == spot
    discounted = paths[:, 1:] * torch.exp(-0.03 * torch.tensor([[0.3], [2.0]]))
    assert ((discounted.mean(0) - paths[0, 0]).abs() < 4 * discounted.std(0) / 8192**0.5).all()


@pytest.mark.parametrize("name", MARKETS)
def test_a_short_step_has_the_markets_own_drift_and_covariance(name):
    market, spot = MARKETS[name]
    trades = trades_of(pn.BasketCall(), market, spot, 1e-4)
    market, today = trades.market, torch.zeros(1, dtype=torch.float64)
    normals = torch.special.ndtri(
        torch.quasirandom.SobolEngine(trades.n_drivers, True, 0).draw(2**13).double()
    )
    normals = torch.cat([normals, -normals]).T[:, :, None]
    x = market.simulate(trades.spot, trades.times(Grid()), normals, [0, 1])[:, 0]
    moves, state = x[:, 1] - x[:, 0], market.today(trades.spot)
    torch.testing.assert_close(moves.mean(0) / 1e-4, market.drift(today, state)[0], rtol=0, atol=2e-3)
    expected = market.state_covariance(today, state)[0]
    torch.testing.assert_close(torch.atleast_2d(moves.T.cov()) / 1e-4, expected, rtol=0.01, atol=3e-4)


@pytest.mark.parametrize(
    ("market", "spot", "call", "steps"),
    [
        (CEV(0.6, 0.5, 0.0), 1.0, lambda: cev_call(1.0, 2, 0.6), 4),
        (FELLER_BROKEN, 0.85, lambda: quantlib_heston_call(0.85, 730), 1),
    ],
    ids=["cev", "heston"],
)
def test_the_scheme_has_at_least_its_stated_order(market, spot, call, steps):
    def bias(steps_a_year):
        simulator = pn.Simulator(market, spot, [2.0], "sobol", steps_a_year=steps_a_year)
        put = simulator.expectation(lambda paths: (1 - paths[:, -1, 0]).relu(), 2**17)
        discount = np.exp(-2 * market.rate)
        return abs(discount * put.value + spot - discount - call()), put.error

    (coarse, noise), (fine, finer_noise) = bias(steps), bias(4 * steps)
    assert coarse > 5 * noise and fine < 1.3 * coarse / 4**market.weak_order + finer_noise


def _quadratic_through(price, point, steps):
    """A torch function of (spot, variance, maturity) with the derivatives that differences of `price` show."""
    eye = np.diag(steps)
    slopes = [(price(*(point + e)) - price(*(point - e))) / (2 * h) for e, h in zip(eye, steps)]
    corners = [(1, 1), (-1, -1), (1, -1), (-1, 1)]
    bends = [
        [
            sum(a * b * price(*(point + a * e + b * f)) for a, b in corners) / (4 * h * k)
            for f, k in zip(eye, steps)
        ]
        for e, h in zip(eye, steps)
    ]

    def quadratic(trades):
        variance = trades.values().get("variance", trades.spot.new_full((1, 1), point[1]))
        move = torch.cat([trades.spot, variance, trades.maturity[:, None]], 1) - torch.tensor(point)
        return price(*point) + ((move.new_tensor(slopes) + move @ move.new_tensor(bends) / 2) * move).sum(1)

    return quadratic


@pytest.mark.parametrize(
    ("market", "other", "price"),
    [
        (CEV(0.3, 0.5, 0.0), CEV(0.3, 0.9, 0.0), lambda spot, _, maturity: cev_call(spot, maturity)),
        (
            FELLER_BROKEN,
            pn.Heston(0.04, 0.05, 0.8, 1.0, -0.6, 0.03),
            lambda spot, variance, maturity: quantlib_heston_call(spot, round(365 * maturity), variance),
        ),
    ],
    ids=["cev", "heston"],
)
def test_the_residual_vanishes_on_known_prices_and_on_no_other_markets(market, other, price):
    known = _quadratic_through(price, np.array([1.1, 0.04, 1.0]), [1e-3, 1e-4, 1 / 365])
    own, foreign = (residual(known, trades_of(pn.Call(), each, 1.1, 1)).item() for each in (market, other))
    assert abs(own) < 3e-6 < 3e-4 < abs(foreign)


def test_the_error_counts_the_steps_bias():
    @dataclass(frozen=True)
    class Coarse(CEV):
        steps_a_year = 1

    trades = trades_of(pn.Call(), Coarse(0.6, 0.5, 0.0), 1.3, 2)
    for tolerance in (20, 1):  # too loose to halve the steps, and tight enough to
        found = reference_price(trades, Effort(tolerance, 2**17))
        assert abs(found.value - cev_call(1.3, 2, 0.6)) < found.error < 4e-4 * tolerance


def test_simulated_greeks_under_a_users_market():
    trade = (pn.Contract(pn.Call()), CEV(0.3, 0.5, 0.0), 1.1, 0.5)
    greeks = pn.classical_greeks(*trade, tolerance=3)
    point = {"spot": 1.1, "maturity": 0.5, "scale": 0.3, "power": 0.5}
    for name, (field, sign) in {
        "delta": ("spot", 1),
        "theta": ("maturity", -1),
        "scale_slope": ("scale", 1),
        "power_slope": ("power", 1),
    }.items():
        up, down = (cev_call(**point | {field: point[field] + step}) for step in (1e-4, -1e-4))
        assert (
            abs(getattr(greeks, name) - sign * (up - down) / 2e-4) < getattr(greeks, f"{name}_error") < 0.03
        )
    with pytest.raises(pn.Unsupported, match="vega is not known"):
        greeks.vega  # noqa: B018


def test_heston_with_no_vol_of_vol_is_gbm():
    asian = pn.AsianPut(average="geometric", fixings=(0.2, 0.5))
    flat = trades_of(asian, pn.Heston(0.09, 0.09, 2, 0, -0.7, 0.03, 0.01), 1, 0.5)
    exact = trades_of(asian, pn.GBM(0.3, 0.03, 0.01), 1, 0.5)
    effort = Effort(1, 2**13, greeks=("delta", "gamma", "vega", "theta", "rho"))
    found = {"price": SteppedMonteCarlo().price(flat, effort)} | SteppedMonteCarlo().greeks(flat, effort)
    for name, true in ({"price": reference_price(exact)} | reference_greeks(exact, effort)).items():
        assert (found[name].value - true.value).abs() < found[name].error < 0.1 * true.value.abs(), name


def test_a_payoff_sees_its_own_dates_whatever_the_steps():
    trades = trades_of(pn.AsianCall(fixings=3), FELLER_BROKEN, 1, 2)
    grid = trades.grid()
    path = trades.path(grid, torch.zeros(2, 5, grid.fine.n_steps, dtype=torch.float64))
    assert grid.fine.n_steps == 48 and path.spot.shape == path.states.shape == (5, 1, 4, 1)


def test_a_markets_numbers_have_the_limits_that_it_declares():
    call = pn.Contract(pn.Call())
    with pytest.raises(pn.InvalidInput, match=r"power is 1\.5\. It lies from 0 to 1"):
        pn.classical_price(call, CEV(0.3, 1.5), 1, 1)
    with pytest.raises(pn.InvalidInput, match="spot_vol_corr is -70"):
        pn.Problem(call, pn.Heston(0.04, 0.04, 1, 0.5, -70))


def test_a_pair_that_no_engine_serves_is_refused_by_name():
    with pytest.raises(pn.Unsupported, match="american_put under CEV"):
        pn.classical_price(pn.Contract(pn.Put(), pn.American()), CEV(0.3, 0.5, 0.0), 1, 1)


@pytest.mark.parametrize("market", [FELLER_BROKEN, CEV(pn.Range(0.1, 0.4), 0.5, 0.0)], ids=["heston", "cev"])
def test_a_spec_keeps_its_market(market):
    problem = pn.Problem(pn.Contract(pn.Call()), market)
    assert from_spec(to_spec(problem), markets=[CEV]) == problem


def test_a_slope_beside_its_limit_is_taken_there():
    market = pn.Heston(0.04, 0.05, 1.5, 0.6, -0.97, 0.03, 0.01)
    trades, effort = (
        trades_of(pn.Call(115), market, 100, 1),
        Effort(max_paths=2**15, greeks=("spot_vol_corr_slope",)),
    )
    found = SteppedMonteCarlo().greeks(trades, effort)["spot_vol_corr_slope"]
    exact = reference_greeks(trades, effort)["spot_vol_corr_slope"]
    assert (found.value - exact.value).abs() < found.error < 0.3 * exact.value
