"""Continuous barriers by PINN."""

import itertools

import numpy as np
import pytest
import torch
from cases import ROOT, untrained

import pricing_nn as pn
from pricing_nn.engines import reference_price
from pricing_nn.evaluation.points import hard_trades
from pricing_nn.models import build_model
from pricing_nn.pricer.bounds import bounds
from pricing_nn.pricer.error_bars import measure_bars
from pricing_nn.problem import sample, stream
from pricing_nn.surrogates.barrier import BarrierSurrogate
from pricing_nn.surrogates.barrier_points import near_strike

R = pn.Range
STORED = ROOT / "tests/data/format_2/barrier.pricer"
KINDS = list(itertools.product([pn.BarrierCall, pn.BarrierPut], ["down_out", "down_in", "up_out", "up_in"]))
GBM = pn.GBM(R(0.1, 0.6), R(-0.01, 0.08), R(0.0, 0.06))
HESTON = pn.Heston(R(0.01, 0.25), R(0.02, 0.16), R(0.5, 5), R(0.1, 1.3), R(-0.9, 0.0), R(0.0, 0.08), 0.01)
STILL_GBM = pn.GBM(R(0.0, 0.6), R(0.0, 0.08))
STILL_HESTON = pn.Heston(R(0.0, 0.25), R(0.0, 0.16), R(0.0, 5), R(0.0, 1.3), R(-1.0, 1.0), R(0.0, 0.08))


def problem_of(option, kind, market, **domain):
    watched = {"monitoring": "continuous", "monitoring_dates": 2}  # the steps, where no formula serves
    payoff = option(barrier=R(0.7, 1.3), barrier_type=kind, rebate=R(0.0, 0.1), **watched)
    return pn.Problem(pn.Contract(payoff), market, **domain)


@pytest.mark.parametrize("option, kind", KINDS)
def test_any_weights_give_the_payoff_and_the_value_on_the_barrier(option, kind):
    surrogate = untrained(BarrierSurrogate, problem_of(option, kind, GBM))
    trades = sample(surrogate.problem, 200, stream(0, "test"))
    expiring = trades.with_values(maturity=trades.rows(1e-12))
    exact = reference_price(expiring).value
    assert torch.allclose(surrogate(expiring), exact, atol=1e-7)
    assert torch.allclose(expiring.at_expiry(), exact, atol=1e-7)

    payoff = trades.payoff
    on, before = (
        surrogate(trades.with_values(spot=(payoff.barrier * (1 + payoff.side * gap))[:, None]))
        for gap in (0, 1e-11)
    )
    assert torch.allclose(on, before, atol=1e-7)
    assert torch.equal(on, payoff.rebate) == payoff.knocks_out


@pytest.mark.parametrize("option, kind", KINDS)
def test_the_bounds_hold_the_closed_form(option, kind):
    market = pn.GBM(GBM.vol, R(0.0, 0.08), GBM.dividend)
    trades = sample(
        problem_of(option, kind, market, maturity=R(0.0, 3.0)), 500, stream(0, "test"), edges=True
    )
    lower, upper = bounds(trades, never_negative=True)
    price = reference_price(trades).value
    assert (lower <= price + 1e-12).all() and (price <= upper + 1e-12).all() and upper.isfinite().all()


@pytest.mark.parametrize("market, kind", [(GBM, "down_in"), (HESTON, "up_out")])
def test_forward_derivatives_agree_with_autograd(market, kind):
    surrogate = untrained(BarrierSurrogate, problem_of(pn.BarrierCall, kind, market))
    rng = stream(0, "test")
    for equation, trades in (
        (surrogate.pde, surrogate.training_points(50, rng)),
        (surrogate.european_pde, near_strike(surrogate.problem, 50, rng, surrogate.device)),
    ):
        forward, by_autograd = (equation(trades, way)() for way in (True, False))
        assert forward.abs().max() > 1e-4 and torch.allclose(forward, by_autograd, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("market", [STILL_GBM, STILL_HESTON])
@pytest.mark.parametrize("option, kind", [(pn.BarrierCall, "up_in"), (pn.BarrierPut, "down_out")])
def test_nothing_is_nan_on_the_faces_of_the_domain(market, option, kind):
    surrogate = untrained(BarrierSurrogate, problem_of(option, kind, market, spot=R(0.0, 3.0)))
    rng = stream(0, "test")
    assert surrogate.pde(surrogate.training_points(500, rng), True)().isfinite().all()
    assert surrogate.side_conditions(2000, rng, surrogate.device)[0][1]().isfinite().all()
    pricer = pn.Pricer(surrogate)
    trades = sample(surrogate.problem, 1000, rng, edges=True)
    assert pricer.value(trades).isfinite().all()
    greeks = pricer.sensitivities(trades).known
    assert {"delta", "gamma", "theta", "rho"} <= greeks.keys()
    assert [name for name, greek in greeks.items() if not greek.isfinite().all()] == []


def test_a_short_run_prices_a_published_reverse_knock_out():
    """Haug's up-and-out call with a rebate, as QuantLib's test suite has it, in the currency of another strike."""
    payoff = pn.BarrierCall(90.0, 105.0, "up_out", rebate=3.0, monitoring="continuous")
    problem = pn.Problem(pn.Contract(payoff), pn.GBM(0.25, 0.08, 0.04), maturity=R(0.0, 0.5))
    pricer = pn.fit(
        problem,
        network={"width": 8, "depth": 2},
        optimizer={"steps": 20, "batch_size": 400},
        test_points=16,
        progress=False,
    )
    assert pricer.price(spot=100, maturity=0.5) == pytest.approx(2.6789, abs=0.02)
    assert pricer.price(spot=10, maturity=0.5, strike=9) == pytest.approx(0.26789, abs=0.002)
    spots = [95.0, 104.0, 105.0, 120.0, 95.0]
    assert [pricer.price(spot=spot, maturity=0.0) for spot in spots] == pytest.approx([5, 14, 3, 3, 5])
    one_by_one = [pricer.price(spot=spot, maturity=0.3) for spot in spots * 4]
    assert one_by_one == pytest.approx(list(pricer.price(spot=np.array(spots * 4), maturity=0.3)), abs=1e-12)


def test_many_hard_points_are_just_short_of_the_barrier():
    trades = hard_trades(problem_of(pn.BarrierPut, "down_out", GBM), 4000, stream(0, "test"))
    widths = (trades.spot[:, 0] / trades.payoff.barrier).log() / (
        trades.gbm.vol[:, 0] * trades.maturity.sqrt()
    )
    is_near = (widths > 0) & (widths < 1)
    assert is_near.double().mean() > 0.3


def test_trades_far_from_the_barrier_do_not_thin_out_the_errors_near_it():
    payoff = pn.BarrierPut(barrier=0.6, monitoring="continuous")
    problem = pn.Problem(pn.Contract(payoff), pn.GBM(0.2), maturity=1.0)
    spot = torch.tensor([0.61] * 300 + [0.55] * 3000, dtype=torch.float64)  # all in one cell
    sizes = (torch.arange(len(spot)) < 6).double()  # 2% of those near it
    assert max(measure_bars(sizes, problem.bind({"spot": spot[:, None]}))) == 1


@pytest.mark.parametrize("market", [GBM, HESTON])
def test_a_discrete_barrier_is_refused_with_advice(market):
    problem = pn.Problem(pn.Contract(pn.BarrierPut()), market)
    with pytest.raises(pn.Unsupported, match=r"watched on dates.*monitoring=continuous"):
        build_model(problem, {"name": "pinn"}, {}, {}, 0)


def test_the_mlp_keeps_its_plain_form_and_is_refused_under_heston():
    model = build_model(problem_of(pn.BarrierPut, "down_out", GBM), {"name": "mlp"}, {}, {}, 0)
    assert model.surrogate.form == "plain"
    with pytest.raises(pn.Unsupported, match=r"under Heston\. Use model=pinn"):
        build_model(problem_of(pn.BarrierPut, "down_out", HESTON), {"name": "mlp"}, {}, {}, 0)


def test_the_stored_pricer_keeps_its_price():
    """The price is the file's own, when it was written. It was trained for a few steps only."""
    market = {"variance": 0.04, "mean_variance": 0.05, "reversion": 1.5, "vol_of_vol": 0.6, "rate": 0.03}
    trade = {"spot": 0.95, "maturity": 0.5, "barrier": 0.75, "rebate": 0.02, "spot_vol_corr": -0.7}
    pricer = pn.Pricer.load(STORED)
    assert pricer.surrogate.form == "barrier"
    assert pricer.price(**trade, **market) == pytest.approx(0.025497707041110547, abs=1e-9)
