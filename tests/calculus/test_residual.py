import pytest
import torch
from cases import ranged

import pricing_nn as pn
from pricing_nn.calculus import forward_residual, residual
from pricing_nn.engines.closed_form import CLOSED_FORMS
from pricing_nn.networks import row_jacobian
from pricing_nn.problem import sample, stream
from pricing_nn.surrogates import Gated, PlainSurrogate, smoothed_forms


@pytest.mark.parametrize(
    ("payoff", "d"), [(pn.Call(), 1), (pn.Put(), 1), (pn.Exchange(), 2), (pn.MaxCall(), 2), (pn.MinCall(), 2)]
)
def test_the_residual_vanishes_on_closed_forms_and_only_on_them(payoff, d):
    trades, formula = sample(ranged(payoff, d), 200, stream(0, "test")), CLOSED_FORMS[type(payoff)]
    assert residual(formula, trades).abs().max() < 1e-12

    def mispriced(trades):
        return formula(trades.with_values(vol=1.01 * trades.market.vol))

    assert residual(mispriced, trades).abs().max() > 1e-4


def surrogate_for(payoff, d, activation="tanh", plain=False):
    torch.manual_seed(0)
    problem = ranged(payoff, d)
    additive = [form for form in smoothed_forms(problem) if form.combine is Gated.combine]
    form = PlainSurrogate if plain else additive[0]
    return form(problem, {"width": 5, "depth": 2, "activation": activation})


@pytest.mark.parametrize(
    "arguments",
    [
        (pn.Put(), 1, "sigmoid"),
        (pn.Exchange(), 2, "sine"),
        (pn.BasketCall(), 24, "swish"),
        (pn.BasketPut(0.2, [1, -1, 0.5]), 3),
        (pn.MinPut(), 3),
        (pn.MinCall(), 2),
        (pn.MaxPut(), 1),
        (pn.CashOrNothingCall(), 1),
        (pn.AssetOrNothingPut(), 1),
        (pn.SpreadCall(pn.Range(-0.3, 0.3)), 2),
        (pn.Contract(pn.Put(), pn.American()), 1),
        (pn.Contract(pn.Call(), pn.American()), 1),
        (pn.MaxCall(), 2, "tanh", True),
    ],
)
def test_forward_derivatives_equal_autograd(arguments):
    surrogate = surrogate_for(*arguments)
    trades = surrogate.training_points(20, stream(0, "test"))
    forward = row_jacobian(surrogate.network, forward_residual(surrogate.network, surrogate.parts, trades))
    backward = row_jacobian(surrogate.network, lambda: residual(surrogate, trades))
    torch.testing.assert_close(forward, backward, rtol=1e-10, atol=1e-10)


def test_each_row_of_the_jacobian_is_that_residuals_own_gradient():
    surrogate = surrogate_for(pn.MaxCall(), 2)
    trades = surrogate.training_points(4, stream(0, "test"))
    _, jacobian = row_jacobian(surrogate.network, lambda: residual(surrogate, trades))
    for value, found in zip(residual(surrogate, trades), jacobian):
        slopes = torch.autograd.grad(value, list(surrogate.parameters()), retain_graph=True)
        torch.testing.assert_close(found, torch.cat([slope.flatten() for slope in slopes]))
