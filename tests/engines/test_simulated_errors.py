"""A simulation's errors must be as large as its misses, also where lognormal tails or jumps hide them."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from cases import trades_of

import pricing_nn as pn
from pricing_nn.engines import Effort, reference_greeks, reference_price
from pricing_nn.engines.monte_carlo import MonteCarlo, Sobol


@pytest.mark.parametrize(
    ("payoff", "market", "spot", "maturity", "price"),
    [
        (pn.SpreadCall(10), pn.GBM([1.2, 0.6], 0.03, 0, 0.9), [100, 100], 5, 56.89768),
        (pn.SpreadPut(26), pn.GBM([0.2, 1], 0, [0, 0.01], 0.99), [102, 71], 10, 48.54289),
    ],
)
def test_spreads_at_a_large_variance(payoff, market, spot, maturity, price):
    found = pn.classical_price(pn.Contract(payoff), market, spot, maturity)  # against a quadrature's value
    assert abs(found.value - price) < found.error < 0.005


@pytest.mark.parametrize(
    ("engine", "payoff", "market", "spot"),
    [
        (Sobol(), pn.MaxCall(), pn.GBM([1.5, 0.4], 0.02, corr=0.3), [1, 1.2]),
        (MonteCarlo(), pn.FloatingLookbackPut(1.2, monitoring_dates=10), pn.GBM(1.5, 0.02), 1),
        (MonteCarlo(), pn.AsianCall(average="geometric", fixings=(5, 9, 20)), pn.GBM(0.6, 0.02), 1),
    ],
    ids=["rainbow", "lookback", "asian"],
)
def test_errors_cover_the_misses_at_a_large_variance(engine, payoff, market, spot):
    trades = trades_of(payoff, market, spot, 20)
    exact = {"price": reference_price(trades)} | reference_greeks(trades)
    for seed in range(3):
        effort = Effort(1, 2**13, seed, ("delta", "gamma_diagonal", "vega", "theta", "rho"))
        found = {"price": engine.price(trades, effort)} | engine.greeks(trades, effort)
        for name in ("price", "delta", "vega", "theta", "rho"):
            miss = (found[name].value - exact[name].value).abs()
            assert (miss <= found[name].error + exact[name].error).all(), name
        assert found["price"].error < 0.1 * exact["price"].value


@dataclass(frozen=True)
class OwnDigital(pn.PathPayoff):
    """Pays 1 at maturity if the spot is above the strike on its first date."""

    strike: float = 1.0
    watch_dates: pn.Dates = (0.002, 2.0)
    n_assets = 1

    def __call__(self, path):
        return (path.at(self.watch_dates)[:, :, 0, 0] > self.strike).to(path.spot)


def test_bumps_narrow_to_a_users_next_event():
    market = pn.GBM(0.3)
    found = pn.classical_greeks(pn.Contract(OwnDigital()), market, 1.01, 2, tolerance=3)
    exact = pn.classical_greeks(pn.Contract(pn.CashOrNothingCall()), market, 1.01, 0.002)
    for name, share in {"delta": 0.03, "gamma": 0.3, "theta": 0.06}.items():
        error = getattr(found, f"{name}_error")
        assert (
            abs(getattr(found, name) - getattr(exact, name))
            <= error
            <= 1.1 * share * abs(getattr(exact, name))
        ), name


def test_simulated_greeks_need_no_grad_mode():
    trade = (pn.Contract(pn.AsianCall(fixings=(0.3, 0.55, 1))), pn.GBM(0.2), 1, 1)
    with torch.inference_mode():
        inside = pn.classical_greeks(*trade)
    assert inside.known == pn.classical_greeks(*trade).known and inside.delta > 0.5


def test_a_payoff_on_returns_gets_an_error_of_its_own_size():
    @dataclass(frozen=True)
    class Return(pn.PathPayoff):
        reset_dates: pn.Dates = 2
        n_assets = 1

        def __call__(self, path):
            return (path.spot[:, :, -1, 0] / path.spot[:, :, 0, 0] - 1).clamp(0, 0.1)

    found = pn.classical_price(pn.Contract(Return()), pn.GBM(0.2), 4200, 1)
    calls = pn.classical_price(pn.Contract(pn.Call([1, 1.1])), pn.GBM(0.2), 1, 1).value
    assert abs(found.value + np.diff(calls)[0]) < found.error < 1e-4


def test_names_and_markets_that_would_be_ignored_are_refused():
    @dataclass(frozen=True)
    class Participation(pn.Payoff):
        rate: float = 0.8
        n_assets = 1

        def __call__(self, spot):
            return self.rate * (spot[..., 0] - 1).relu()

    @dataclass(frozen=True)
    class Jumpy(pn.GBM):
        pass

    for use in (lambda *given: pn.classical_price(*given, 1, 1), pn.Problem):
        with pytest.raises(pn.InvalidInput, match="field named rate"):
            use(pn.Contract(Participation()), pn.GBM(0.2, 0.05))
        with pytest.raises(pn.Unsupported, match="Jumpy, a subclass of GBM"):
            use(pn.Contract(pn.Call()), Jumpy(0.2))
    with pytest.raises(pn.Unsupported, match="subclass"):
        pn.Simulator(Jumpy(0.2), 1, [1])
