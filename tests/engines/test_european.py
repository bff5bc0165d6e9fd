import itertools
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from cases import basis_point, is_european, ranged, rows, trade_of

import pricing_nn as pn
from pricing_nn.calculus import autograd_greeks, greek_aim
from pricing_nn.engines import Effort, formulas, reference_greeks, reference_price
from pricing_nn.engines.monte_carlo import Sobol
from pricing_nn.problem import sample, stream

PAIRS = [pn.Exchange(), pn.MaxCall(), pn.MaxPut(), pn.MinCall(), pn.MinPut(), pn.BasketCall(), pn.BasketPut()]


@pytest.mark.parametrize("row", rows(is_european))
def test_published_prices(row):
    estimate = pn.classical_price(*trade_of(row), tolerance_bp=0.2)
    assert estimate.stderr < 0.3 * basis_point(row)
    # A singular matrix is shifted by 2e-11, which moves a price by about as much.
    assert abs(estimate.value - row["check"]) < 5 * estimate.stderr + row["check_tol"] + 1e-5 * basis_point(
        row
    )


@pytest.mark.parametrize("row", rows(lambda row: row.get("note") == "deep out of the money"))
def test_far_tails_are_right_in_relative_terms(row):
    assert pn.classical_price(*trade_of(row)).value == pytest.approx(row["check"], rel=1e-9, abs=0)


@pytest.mark.parametrize("row", rows(lambda row: is_european(row) and "check_greeks" in row))
def test_published_greeks(row):
    greeks = pn.classical_greeks(*trade_of(row))
    for name, expected in row["check_greeks"].items():
        found = getattr(greeks, name)
        assert (found.diagonal() if found.ndim == 2 else found) == pytest.approx(
            np.squeeze(expected), rel=1e-8
        )


@pytest.mark.parametrize("payoff", PAIRS, ids=lambda payoff: payoff.product())
@pytest.mark.parametrize("corr", [-1, 0.3, 1])
def test_degenerate_markets_are_finite_and_agree_with_simulation(payoff, corr):
    grid = itertools.product(
        [[0, 0], [0, 1.2], [1, 1], [1.3, 0.8]], [[0, 0], [0, 0.3], [0.2, 0.2], [0.2, 0.4]], [0, 2]
    )
    spot, vol, maturity = map(np.array, zip(*grid))
    market = pn.GBM(vol, -0.02, 0.01, corr)

    @dataclass(frozen=True)
    class Opaque(pn.Payoff):  # the same payoff, with no formula to be found for it
        def __call__(self, spot):
            return payoff(spot)

    found = pn.classical_price(pn.Contract(payoff), market, spot, maturity, tolerance_bp=1)
    simulated = pn.classical_price(pn.Contract(Opaque()), market, spot, maturity, tolerance_bp=1)
    assert (abs(found.value - simulated.value) < 5 * (found.stderr + simulated.stderr) + 1e-5).all()
    greeks = pn.classical_greeks(pn.Contract(payoff), market, spot, maturity, tolerance=1000)  # few paths
    for name, greek in greeks.known.items():
        assert np.isfinite(greek).all(), name


def test_greeks_at_a_zero_spot_and_at_expiry():
    put, market = pn.Contract(pn.Put(100)), pn.GBM(0.2, 0.05, 0.02)
    worthless = pn.classical_greeks(put, market, 0, 2)
    assert (worthless.delta, worthless.gamma) == (pytest.approx(-np.exp(-0.04)), 0)
    expiring = pn.classical_greeks(put, market, 90, 0)
    assert (expiring.delta, expiring.gamma, expiring.theta) == (-1, 0, pytest.approx(0.05 * 100 - 0.02 * 90))


def test_greeks_derived_from_gamma_equal_the_formulas_own_derivatives():
    trades = sample(ranged(pn.MinCall(), 2), 50, stream(0, "test"))
    direct, derived = (
        autograd_greeks(formulas.rainbow, trades, trades.greek_inputs().values()),
        reference_greeks(trades),
    )
    for name in derived:
        torch.testing.assert_close(derived[name].value, direct[name], rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(
    "payoff", [pn.MaxPut(), pn.BasketCall(0.3, [1, -0.5, 0.2])], ids=["rainbow", "basket"]
)
def test_sobol_agrees_with_the_sharper_engines(payoff):
    trades = sample(ranged(payoff, 3), 4, stream(1, "test"))
    sharp, plain = reference_price(trades), Sobol().price(trades, Effort(0.5))
    assert ((sharp.value - plain.value).abs() < 5 * (sharp.stderr + plain.stderr) + 1e-8).all()
    sharp, plain = reference_greeks(trades), Sobol().greeks(trades, Effort())
    for name in sharp:
        miss = (sharp[name].value - plain[name].value).abs()
        assert (miss <= 1.5 * (sharp[name].error + plain[name].error)).all(), name
    for name in ("delta", "gamma", "vega", "theta", "rho"):
        assert (plain[name].error <= greek_aim(name, plain[name].value, trades) * 1.01).all(), name


def test_sobol_errors_are_of_the_size_that_it_states():
    trades = sample(ranged(pn.MinPut(), 2), 1, stream(0, "test"))
    runs = [Sobol().price(trades, Effort(1e3, seed=seed)) for seed in range(40)]
    scores = torch.cat([(run.value - formulas.rainbow(trades)) / run.stderr for run in runs])
    assert 0.7 < scores.square().mean().sqrt() < 1.6


def test_a_subclass_inherits_neither_formula_nor_smoothing():
    @dataclass(frozen=True)
    class Doubled(pn.Call):
        def __call__(self, spot):
            return 2 * super().__call__(spot)

    single, double = (pn.classical_price(pn.Contract(p), pn.GBM(0.2), 1, 1) for p in (pn.Call(), Doubled()))
    assert Doubled().shape() is None
    assert double.value == pytest.approx(2 * single.value, abs=5 * double.stderr)


@pytest.mark.parametrize(
    ("rainbow", "vanilla"),
    [(pn.MinPut(), pn.Put()), (pn.MaxPut(), pn.Put()), (pn.MinCall(), pn.Call()), (pn.MaxCall(), pn.Call())],
    ids=repr,
)
def test_two_level_assets_that_move_as_one_have_the_vanillas_greeks(rainbow, vanilla):
    both = pn.classical_greeks(pn.Contract(rainbow), pn.GBM(0.25, 0.03, 0.01, 1), [1, 1], 1)
    one = pn.classical_greeks(pn.Contract(vanilla), pn.GBM(0.25, 0.03, 0.01), 1, 1)
    for name in ("delta", "gamma", "vega", "theta", "rho"):
        assert getattr(both, name).sum() == pytest.approx(getattr(one, name), rel=1e-9), name
