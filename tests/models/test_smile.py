"""European calls and puts under Heston, as a correction to the implied volatility."""

from dataclasses import replace

import pytest
import torch
from cases import HESTON_RANGES, ROOT, untrained

import pricing_nn as pn
from pricing_nn.engines import reference_price
from pricing_nn.models import build_model
from pricing_nn.problem import sample, stream
from pricing_nn.surrogates import smoothed_forms
from pricing_nn.surrogates.heston_features import outline, smile_width, wandered_variances
from pricing_nn.surrogates.smile import SmileSurrogate

PUT = pn.Problem(pn.Contract(pn.Put()), HESTON_RANGES, maturity=pn.Range(0, 3))
FIXED = pn.Heston(0.04, 0.05, 1.5, 0.6, -0.7, 0.03)
DEGENERATE = pn.Heston(pn.Range(0, 0.3), pn.Range(0, 0.2), pn.Range(0, 5), pn.Range(0, 2), pn.Range(-1, 1))


def test_calls_and_puts_take_the_smile_and_digitals_do_not():
    payoffs = pn.Call(), pn.Put(), pn.CashOrNothingCall()
    forms = [smoothed_forms(pn.Problem(pn.Contract(payoff), FIXED))[0].form for payoff in payoffs]
    assert forms == ["smile", "smile", "diffusion"]


def test_the_equation_for_the_width_is_the_pde_over_vega():
    surrogate = untrained(SmileSurrogate, PUT)
    trades = surrogate.training_points(200, stream(0, "test"))
    parts = surrogate.parts(trades)
    trades = trades[(parts.terms[0] / surrogate.width(parts)).abs() < 4]  # where vega is above rounding
    assert len(trades) > 150
    by_jets, by_autograd = (surrogate.pde(trades, forward)() for forward in (True, False))
    torch.testing.assert_close(by_jets, by_autograd, rtol=1e-2, atol=1e-5)


def test_the_guess_has_hestons_skew_and_lees_wings():
    gentle = pn.Problem(PUT.contract, replace(HESTON_RANGES, vol_of_vol=0.01))
    trades = sample(gentle, 100, stream(0, "test"))
    trades = trades.with_values(spot=(outline(trades).width).exp())
    surrogate = untrained(SmileSurrogate, gentle)
    for weight in surrogate.network.layers[-1].parameters():
        weight.data.zero_()
    miss = (surrogate(trades) - reference_price(trades).value).norm()
    flat = surrogate(trades.with_values(vol_of_vol=0 * trades.spot))
    assert miss < 0.1 * (flat - reference_price(trades).value).norm()

    shape = outline(sample(PUT, 200, stream(0, "test"), edges=True))
    assert all((smile_width(torch.tensor(gap), shape).square() < 2 * abs(gap)).all() for gap in (-1e4, 1e4))


def test_variances_wander_to_0_and_far_past_their_range():
    trades = sample(PUT, 2000, stream(0, "test"))
    variances = wandered_variances(trades, trades.maturity, stream(0, "test"))
    assert 0 < variances.min() < 1e-5 and variances.max() > 1


@pytest.mark.parametrize("name", ["pinn", "mlp", "hybrid"])
def test_each_model_learns_a_fixed_market(name):
    torch.manual_seed(0)
    problem = pn.Problem(pn.Contract(pn.Call(100)), FIXED)
    options = {"name": name} if name == "pinn" else {"name": name, "n_labels": 500}
    model = build_model(problem, options, {"width": 8, "depth": 2}, {}, 0)
    (optimizer,) = model.configure_optimizers()
    batch = model.draw(400, stream(0, "test"))
    for _ in range(20):
        model.take_step(model.stages[0], optimizer, batch)
    trades = sample(problem, 200, stream(0, "test"))
    errors = (pn.Pricer(model.surrogate).value(trades) - reference_price(trades).value) / trades.basis_point()
    assert errors.square().mean().sqrt() < 0.5


@pytest.mark.parametrize("labels", ["payoffs", "sobol"])
def test_labels_from_the_paths_of_gbm_are_refused(labels):
    with pytest.raises(pn.Unsupported, match=f"labels={labels} .* Heston"):
        build_model(PUT, {"name": "mlp", "labels": labels}, {}, {}, 0)


def test_calls_and_puts_keep_parity_whatever_the_weights():
    trades = sample(PUT, 200, stream(0, "test"), edges=True)
    calls = replace(PUT, contract=pn.Contract(pn.Call()))
    difference = untrained(SmileSurrogate, calls)(calls.bind(trades.values())) - untrained(
        SmileSurrogate, PUT
    )(trades)
    torch.testing.assert_close(
        difference, trades.discount() * (trades.forward()[:, 0] - 1), rtol=0, atol=1e-14
    )


def test_prices_greeks_and_residuals_are_finite_in_degenerate_markets():
    problem = pn.Problem(PUT.contract, DEGENERATE, pn.Range(0, 3))
    surrogate = untrained(SmileSurrogate, problem)
    assert surrogate.pde(surrogate.training_points(2000, stream(0, "test")), True)().isfinite().all()
    greeks = pn.Pricer(surrogate).sensitivities(sample(problem, 2000, stream(0, "test"), edges=True))
    assert "vega" in greeks.known and all(value.isfinite().all() for value in greeks.known.values())


def test_the_stored_file_gives_its_old_price():
    pricer = pn.Pricer.load(ROOT / "tests/data/format_2/smile.pricer")
    trade = {"spot": 1.05, "maturity": 1, "variance": 0.04, "vol_of_vol": 0.8}
    assert pricer.price(**trade) == pytest.approx(0.04515490671620448, rel=1e-9)
    assert pricer.error(**trade) > 0
