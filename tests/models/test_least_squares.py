import pytest
import torch
from cases import CALL, EXCHANGE, quick_fit

import pricing_nn as pn
from pricing_nn.engines import reference_price
from pricing_nn.engines.closed_form import CLOSED_FORMS
from pricing_nn.models.physics import _boundary
from pricing_nn.problem import sample, stream


def gain(pricer):
    return pricer.evidence["untrained_rel_l2"] / pricer.evidence["metrics"]["rel_l2"]


def test_a_short_default_run_reaches_a_tenth_of_a_basis_point(call_pricer):
    assert call_pricer.evidence["metrics"]["rms_bp"] < 0.1


@pytest.mark.parametrize("model", ["pinn", "mlp"])
@pytest.mark.parametrize("optimizer", ["adam", "sgd", "rmsprop", "lbfgs", "lm"])
def test_every_optimiser_trains_every_model(model, optimizer):
    settings = {"name": optimizer, "batch_size": 128} | ({"lr": 1.0} if optimizer == "sgd" else {})
    steps = {"lm": 5, "lbfgs": 10, "sgd": 100}.get(optimizer, 50)
    assert gain(quick_fit(CALL, model, steps=steps, optimizer=settings)) > 1.5


@pytest.mark.parametrize("activation", ["relu", "sigmoid", "swish", "sine"])
def test_every_activation_learns_labels(activation):
    assert (
        gain(quick_fit(EXCHANGE, {"name": "mlp", "n_labels": 1000}, network={"activation": activation})) > 20
    )


@pytest.mark.parametrize("payoff", [pn.MinCall(), pn.MaxCall(), pn.BasketPut()], ids=repr)
def test_the_pinn_solves_two_assets(payoff):
    problem = pn.Problem(pn.Contract(payoff), pn.GBM([0.2, 0.3], 0.05, [0.02, 0], 0.4))
    assert quick_fit(problem, optimizer={"resample_every": 2}).evidence["metrics"]["rms_bp"] < 3


def test_the_classical_pinn_learns_from_its_three_losses():
    pricer = quick_fit(CALL, {"name": "pinn", "form": "plain"}, steps=60)
    assert pricer.evidence["metrics"]["rel_l2"] < 2e-3 and gain(pricer) > 5


@pytest.mark.parametrize("problem", [CALL, EXCHANGE], ids=["call", "exchange"])
def test_boundary_values_are_true_prices(problem):
    rng = stream(0, "test")
    edge = _boundary(problem, sample(problem, 100, rng), rng)
    assert len(edge) > 90
    torch.testing.assert_close(edge.discount() * edge.payoff(edge.forward()), reference_price(edge).value)


def test_a_pinn_learns_the_same_weights_whatever_the_reference_says(monkeypatch):
    honest = quick_fit(CALL, steps=10)
    monkeypatch.setitem(CLOSED_FORMS, pn.Call, lambda trades: trades.spot[:, 0] ** 2)
    misled = quick_fit(CALL, steps=10)
    assert misled.evidence["poor"]
    torch.testing.assert_close(misled.surrogate.state_dict(), honest.surrogate.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("optimizer", ["adam", "lm"])
def test_weight_decay_shrinks_the_weights(optimizer):
    def size(decay):
        pricer = quick_fit(CALL, "mlp", steps=30, optimizer={"name": optimizer, "weight_decay": decay})
        return sum(weight.square().sum() for weight in pricer.surrogate.parameters())

    assert size(1e-5) < 0.95 * size(0)


def test_diverging_steps_are_rolled_back():
    pricer = quick_fit(CALL, steps=150, optimizer={"name": "sgd", "lr": 1e4, "batch_size": 128})
    assert "rolled back" in pricer.origin["stop_reason"]
    assert gain(pricer) > 1.5


def test_a_relu_network_says_that_it_has_no_gamma():
    greeks = quick_fit(CALL, "mlp", network={"activation": "relu"}).greeks(spot=1, maturity=1)
    assert greeks.delta == pytest.approx(0.5987, abs=0.02)
    with pytest.raises(pn.Unsupported, match="ReLU"):
        _ = greeks.gamma


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"network": {"activation": "relu"}}, "no second derivative"),
        ({"network": {"width": 128, "depth": 4}}, "optimizer=adam_lbfgs"),
        ({"network": {"widht": 8}}, "Unknown network setting 'widht'"),
        ({"optimizer": "newton"}, "Unknown optimizer 'newton'"),
        ({"model": "svm"}, "Unknown model 'svm'"),
        ({"seed": -1}, "seed is -1"),
    ],
)
def test_impossible_requests_are_refused(options, message):
    with pytest.raises(pn.PricingError, match=message):
        pn.fit(CALL, **options)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("model", ["pinn", "mlp"])
def test_training_and_pricing_on_cuda(model):
    pricer = quick_fit(EXCHANGE, model, accelerator="cuda")
    assert gain(pricer) > 20
    assert pricer.price(spot=torch.ones(2, device="cuda"), maturity=1, vol=0.2).is_cuda
