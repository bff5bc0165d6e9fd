import functools

import pytest
import torch
from cases import CALL, EXCHANGE, ROOT
from torch import nn
from torch.nn.utils import parameters_to_vector

import pricing_nn as pn
from pricing_nn.calculus.forward import jets, network_jet
from pricing_nn.models import build_model
from pricing_nn.networks import MLP, OwnNetwork, row_jacobian
from pricing_nn.problem import stream

SHORT = {"steps": 2, "batch_size": 64}


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def between(*layers):
    return lambda n_inputs, n_outputs: nn.Sequential(nn.Linear(n_inputs, 8), *layers, nn.Linear(8, n_outputs))


class Motley(nn.Module):
    """With a plain tensor, a free, a frozen and an unused parameter, a shared layer, and a write in its input."""

    def __init__(self, n_inputs, n_outputs, activation="tanh"):
        super().__init__()
        self.frequencies = 0.5 * torch.randn(n_inputs, 4)
        self.scale = nn.Parameter(torch.tensor(1.0))
        self.unused = nn.Parameter(torch.ones(2))
        self.frozen = nn.Linear(8, 8).requires_grad_(False)
        twice = nn.Linear(8, 8)
        self.body = nn.Sequential(
            twice, nn.BatchNorm1d(8), nn.Dropout(0.1), nn.Tanh(), twice, nn.LayerNorm(8)
        )
        self.head = nn.Linear(8, n_outputs)
        self.activation = getattr(torch, activation)

    def forward(self, x):
        _, _ = x.shape
        x *= 0.5
        angles = self.scale * x @ self.frequencies
        waves = torch.cat([angles.sin(), angles.cos()], 1)
        return 0.1 * self.head(self.activation(self.body(self.frozen(waves))))


def attention():
    layer = nn.TransformerEncoderLayer(4, 2, 4, activation="gelu", batch_first=True)
    return between(nn.Unflatten(1, (2, 4)), layer, nn.Flatten())


def fit(problem=CALL, model="pinn", **options):
    return pn.fit(problem, model, **{"network": Motley, "test_points": 8, "progress": False} | options)


@pytest.mark.filterwarnings("ignore:torch.vmap cannot run")
@pytest.mark.parametrize(
    "network",
    [
        Motley,
        attention(),
        between(nn.GroupNorm(2, 8), nn.ELU()),
        between(Apply(lambda x: x.tanh() if x.isfinite().all() else x)),
    ],
    ids=["motley", "attention", "group norm", "no vmap"],
)
def test_the_jacobian_of_the_residual_is_that_of_differences(network):
    model = pn.PINN(EXCHANGE, network).eval()
    surrogate = model.surrogate
    trades = surrogate.training_points(5, stream(0, "test"))
    residual = surrogate.pde(trades, forward=True)
    values, jacobian = row_jacobian(surrogate.network, residual)
    by_autograd = row_jacobian(surrogate.network, surrogate.pde(trades, forward=False))
    torch.testing.assert_close((values, jacobian), by_autograd)

    start = parameters_to_vector(model.weights()).detach()
    move = 1e-6 * torch.from_numpy(stream(0, "move").standard_normal(len(start)))
    moved = []
    for weights in (start + move, start - move):
        nn.utils.vector_to_parameters(weights, model.weights())
        moved.append(residual())
    torch.testing.assert_close(jacobian @ move, (moved[0] - moved[1]) / 2, rtol=1e-5, atol=1e-13)


def test_the_jet_of_several_outputs_is_the_built_in_networks():
    surrogate = pn.PINN(EXCHANGE).surrogate
    (features,) = jets(
        lambda trades: [surrogate.parts(trades).features], surrogate.training_points(5, stream(0, "test"))
    )
    built_in = MLP(features.shape[-1], 3, 4, 2, "swish")
    own = OwnNetwork(lambda *_: built_in, features.shape[-1], 3, {})
    torch.testing.assert_close(vars(network_jet(own, features)()), vars(network_jet(built_in, features)()))


def test_it_learns_and_reloads_only_with_the_same_network(tmp_path):
    pricer = fit(optimizer={"steps": 15, "batch_size": 600})
    assert pricer.evidence["metrics"]["rms_bp"] < 1
    untrained = pn.PINN(CALL, Motley).surrogate.network.module
    assert torch.equal(pricer.surrogate.network.module.frozen.weight, untrained.frozen.weight)

    path = tmp_path / "own.pricer"
    pricer.save(path)
    loaded = pn.Pricer.load(path, network=Motley)
    spots = [0.8 + k / 20 for k in range(8)]  # enough for a replay
    one_by_one = [loaded.price(spot=spot, maturity=1) for spot in spots]
    assert one_by_one == pytest.approx(pricer.price(spot=spots, maturity=1), abs=1e-13)
    assert loaded.greeks(spot=1, maturity=1).gamma == pytest.approx(1.2889, rel=0.02)

    with pytest.raises(pn.BadPricerFile, match=r"Motley is not built in.*network=f"):
        pn.Pricer.load(path)
    for other in (between(), functools.partial(Motley, activation="sin")):
        with pytest.raises(pn.BadPricerFile, match=r"network .* has changed"):
            pn.Pricer.load(path, network=other)


@pytest.mark.parametrize(
    ("model", "contract"),
    [
        ({"name": "hybrid", "n_labels": 200}, pn.Contract(pn.Put())),
        ({"name": "mlp"}, pn.Contract(pn.AsianCall(fixings=2))),
        ({"name": "resnet"}, pn.Contract(pn.AsianCall(fixings=2))),
        ({"name": "stopping"}, pn.Contract(pn.Put(), pn.Bermudan(2))),
    ],
    ids=["hybrid", "mlp", "resnet", "stopping"],
)
def test_every_model_trains_it_and_keeps_its_keywords(model, contract, tmp_path):
    problem = pn.Problem(contract, pn.GBM(0.2, 0.03), maturity=1.0)
    module = build_model(problem, model, {"name": Motley, "activation": "sin"}, SHORT, 0)
    before = parameters_to_vector(module.weights())
    module.take_step(module.stages[0], module.configure_optimizers()[0], module.draw(64, stream(0, "test")))
    assert not torch.equal(parameters_to_vector(module.weights()), before)
    pricer = pn.Pricer(module.surrogate)
    pricer.save(tmp_path / "own.pricer")
    assert pn.Pricer.load(tmp_path / "own.pricer", network=Motley).price(spot=1) == pricer.price(spot=1)


def test_a_run_with_dropout_resumes_exactly_but_not_with_other_code(tmp_path, no_figures):
    first = {"name": torch.optim.AdamW, "steps": 5, "resample_every": 2, "check_every": 3}
    stages = SHORT | first | {"then": SHORT | {"name": "lbfgs", "then": SHORT}}
    fit(optimizer=stages, max_steps=3, folder=tmp_path)
    with pytest.raises(pn.InvalidInput, match="different network's code"):
        fit(optimizer=stages, folder=tmp_path, network=functools.partial(Motley, activation="sin"))
    resumed = fit(optimizer=stages, folder=tmp_path).surrogate.state_dict()
    torch.testing.assert_close(resumed, fit(optimizer=stages).surrogate.state_dict(), rtol=0, atol=0)


def test_a_stored_file_opens():
    pricer = pn.Pricer.load(ROOT / "tests/data/format_2/own_parts/network.pricer", network=between(nn.Tanh()))
    assert abs(pricer.price(spot=1, maturity=1) - 0.132833) < pricer.error(spot=1, maturity=1) < 1e-3


def test_kinks_are_found_behind_a_layer_of_zeros_and_cost_the_gamma():
    def kinked(n_inputs, n_outputs):
        module = between(Apply(lambda x: (20 * x).sin()), nn.ReLU(), nn.LayerNorm(8))(n_inputs, n_outputs)
        nn.init.zeros_(module[-1].weight)
        return module

    with pytest.raises(pn.Unsupported, match="kinked has kinks"):
        pn.PINN(CALL, kinked)
    greeks = pn.Pricer(pn.Supervised(CALL, kinked).surrogate).greeks(spot=1, maturity=1)
    with pytest.raises(pn.Unsupported, match="no true curvature"):
        _ = greeks.gamma


def test_a_network_too_large_for_levenberg_marquardt_gets_other_optimisers():
    large = between(nn.Linear(8, 400), nn.Tanh(), nn.Linear(400, 8))
    assert [stage.name for stage in pn.PINN(CALL, large).stages] == ["adam", "lbfgs"]


class CentredInTraining(nn.Module):
    def forward(self, x):
        return x - x.mean(0) if self.training else x


def with_closure(n_inputs, n_outputs):
    shift = torch.randn(8)
    return between(Apply(lambda x: x + shift))(n_inputs, n_outputs)


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (between(Apply(lambda x: x - x.mean(0).detach())), "mixes its rows"),
        (between(CentredInTraining()), "mixes its rows in training"),
        (between(Apply(nn.functional.dropout)), "random even in evaluation"),
        (between(Apply(torch.detach)), "other slopes"),
        (between(Apply(torch.log)), "NaN"),
        (between(Apply(torch.Tensor.float)), "dtype of its input"),
        (with_closure, "could not be reloaded"),
        (lambda n, m: nn.Linear(n, m + 1), r"gave \(6, 2\)"),
        (lambda n, m: nn.Linear(n, m).requires_grad_(False), "no parameter to train"),
        (lambda n, m: None, "returned a NoneType"),
        (lambda: None, r"function of \(n_inputs, n_outputs\)"),
        (nn.Linear(2, 1), "already built"),
        ({"name": Motley, "activation": nn.Tanh}, "functools.partial"),
        (3, "or a function"),
    ],
)
def test_a_network_that_would_mislead_is_refused(network, message):
    with pytest.raises(pn.PricingError, match=message):
        fit(network=network)
