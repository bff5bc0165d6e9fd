"""Training and pricing on a pretend card, and on a real one where there is one."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from cases import CEV, EXCHANGE, ROOT
from pretend_cuda import WrongDevice

import pricing_nn as pn
from pricing_nn.contracts import PAYOFFS
from pricing_nn.engines import reference_price
from pricing_nn.models import MODELS, build_model, physics
from pricing_nn.problem import sample, stream
from pricing_nn.simulation.noise import SAMPLINGS

STORED = ROOT / "tests/data/format_1"
MARKET = pn.GBM(pn.Range(0.1, 0.3), 0.05, 0.01, 0.4)
HESTON = pn.Heston(0.04, 0.05, 1.5, 0.6, -0.7, 0.03)


def problem_for(payoff, exercise=None, d=None):
    contract = pn.Contract(payoff, exercise) if exercise else pn.Contract(payoff)
    return pn.Problem(contract, MARKET, pn.Range(0.8, 1.2), 1.0, d)


BOTH_STAGES = {"name": "adam", "steps": 2, "then": {"name": "lm", "steps": 3, "batch_size": 100}}
RUNS = {
    "pinn": (EXCHANGE, {}, BOTH_STAGES),
    "mlp": (EXCHANGE, {"n_labels": 200}, {"name": "lbfgs", "steps": 5}),
    "hybrid": (EXCHANGE, {"n_labels": 200, "derivatives": "forward"}, {"steps": 3}),
    "resnet": (problem_for(pn.AsianCall(fixings=4, average="geometric")), {}, {"steps": 30}),
    "stopping": (problem_for(pn.Put(), pn.Bermudan(2)), {}, {"steps": 60}),
}


def train(name, accelerator, **options):
    problem, model, optimizer = RUNS[name]
    return pn.fit(
        problem,
        {"name": name} | model,
        network={"width": 6},
        optimizer=optimizer | {"batch_size": 100, "check_every": 10},
        accelerator=accelerator,
        test_points=8,
        progress=False,
        **options,
    )


@pytest.mark.parametrize("name", MODELS)
def test_every_model_trains_on_the_card(name, card, monkeypatch):
    devices = set()
    take_step = MODELS[name].take_step

    def watched(model, *args):
        devices.update(weight.device.type for weight in model.parameters())
        take_step(model, *args)

    def priced(trades, effort):
        devices.add(trades.spot.device.type)
        return reference_price(trades, effort)

    monkeypatch.setattr(MODELS[name], "take_step", watched)
    for user in ("models.labels", "evaluation.points", "evaluation.variance"):
        monkeypatch.setattr(f"pricing_nn.{user}.reference_price", priced)
    pricer = train(name, "cuda")
    assert devices == {"cuda"} and pricer.surrogate.device.type == "cpu"
    assert pricer.evidence["metrics"]["rel_l2"] < pricer.evidence["untrained_rel_l2"]


def test_a_run_on_the_card_resumes_there(card, tmp_path, monkeypatch):
    for name in ("run_figures", "write_results"):  # slow, and all on the host
        monkeypatch.setattr(f"pricing_nn.training.run.{name}", lambda *_: None)
    train("pinn", "cuda", max_steps=3, folder=tmp_path)
    resumed = train("pinn", "auto", folder=tmp_path)
    trade = {"spot": [1.1, 1.0], "maturity": 0.5, "vol": 0.2}
    assert resumed.price(**trade) == pytest.approx(train("pinn", "cuda").price(**trade), rel=1e-6)


def few_dates(product):
    payoff = PAYOFFS[product]
    dates = {key: 4 for key in ("fixings", "monitoring_dates") if key in payoff.__dataclass_fields__}
    return problem_for(payoff(**dates), d=payoff.n_assets or 3)


PATH_PRODUCTS = ["asian_put", "barrier_call", "floating_lookback_put", "autocallable"]
LOSSES = [
    *(({"name": "pinn"}, few_dates(name)) for name in ("basket_call", "min_call", "cash_or_nothing_put")),
    ({"name": "pinn"}, problem_for(pn.Put(), pn.American())),
    *(({"name": "pinn", "form": "plain"}, few_dates(name)) for name in ("put", "basket_call")),
    *(({"name": "mlp", "form": "plain"}, few_dates(name)) for name in PATH_PRODUCTS),
    *(
        ({"name": "mlp", "n_paths": 1000}, few_dates(name))
        for name in ("asian_put", "barrier_call", "autocallable")
    ),
    *(
        ({"name": "resnet", "steps": 4}, few_dates(name))
        for name in ("basket_put", "max_call", *PATH_PRODUCTS)
    ),
    ({"name": "pinn"}, replace(problem_for(pn.Call()), market=CEV(0.2, 0.7, 0.0))),
    ({"name": "pinn"}, replace(problem_for(pn.Put()), market=HESTON)),
    ({"name": "resnet", "steps": 4}, replace(few_dates("asian_call"), market=HESTON)),
    ({"name": "stopping"}, replace(problem_for(pn.Put(), pn.Bermudan(2)), market=HESTON)),
    ({"name": "resnet", "steps": 4, "n_paths": 160, "observe": 2}, few_dates("call")),
    ({"name": "stopping"}, problem_for(pn.BasketPut(), pn.Bermudan(3), 3)),
    ({"name": "stopping"}, problem_for(pn.MinPut(), pn.Bermudan(3), 14)),
]


@pytest.mark.parametrize(
    ("model", "problem"), LOSSES, ids=[f"{model['name']}-{p.contract.product}" for model, p in LOSSES]
)
def test_every_kind_of_loss_has_its_slopes_on_the_card(model, problem, card):
    module = build_model(problem, model, {"width": 4}, {}, 0).to("cuda")
    loss = sum(piece for _, piece in module.losses(module.draw(16, stream(0, "test"))))
    slopes = torch.cat([slope.flatten() for slope in torch.autograd.grad(loss, list(module.parameters()))])
    assert slopes.is_cuda and slopes.isfinite().all() and slopes.any()


def test_a_seed_gives_the_same_trades_on_the_card(card):
    market = pn.GBM(pn.Range(0.1, 0.3), corr=pn.Range(-0.2, 0.9))
    problem = pn.Problem(pn.Contract(pn.BasketCall()), market, n_assets=4)
    there, here = (sample(problem, 50, stream(0, "test"), True, device) for device in ("cuda", "cpu"))
    for name, value in there.values().items():
        assert value.is_cuda and torch.allclose(value.cpu(), here.values()[name], rtol=0, atol=1e-12)


def on_card(value):
    return torch.tensor(value, dtype=torch.float64, device="cuda")


def spots_for(pricer):
    spots = np.linspace(0.9, 1.1, 2 * pricer.problem.n_assets).reshape(2, -1)
    return spots[:, 0] if pricer.problem.n_assets == 1 else spots


# The diffusion form's file needs its market's class.
BUILT_IN = sorted(file for file in STORED.parent.glob("format_*/*.pricer") if file.stem != "diffusion")


@pytest.mark.parametrize("file", BUILT_IN, ids=lambda file: file.stem)
def test_prices_errors_and_greeks_on_the_card_are_those_on_the_host(file, card):
    pricer = pn.Pricer.load(file)
    values = sample(pricer.problem, 2, stream(0, "test")).values()
    values |= {name: values[name].round() for name in ("knocked_in", "missed_coupons") if name in values}
    trade = {pricer.domain.keyword(name): values[name].numpy() for name in pricer.problem.ranges}
    spot = trade.pop("spot")

    def results(spot):
        greeks = pricer.greeks(spot=spot, **trade)
        prices = [pricer.price(spot=spot, **trade)]
        if "error_bars_bp" in pricer.evidence:  # a rule that no engine could check has only its bounds
            prices.append(pricer.error(spot=spot, **trade))
        return [*prices, *greeks.known.values(), *greeks.errors.values()]

    for there, here in zip(results(on_card(spot)), results(spot), strict=True):
        assert there.is_cuda
        assert there.detach().cpu().numpy() == pytest.approx(here, rel=1e-8, abs=1e-12)


@pytest.mark.parametrize("sampling", ["pseudo", "sobol"])
def test_a_simulation_on_the_card_agrees_with_one_on_the_host(sampling, card):
    pricer = pn.Pricer.load(STORED / "regression.pricer")
    spot = spots_for(pricer)
    there, here = (pricer.monte_carlo(spot=s, n_paths=2048, sampling=sampling) for s in (on_card(spot), spot))
    assert there.value.is_cuda
    assert (abs(there.value.cpu().numpy() - here.value) < 2 * here.error).all()


def test_exercise_bounds_on_the_card_agree_with_those_on_the_host(card):
    pricer = pn.Pricer.load(STORED / "stopping.pricer")
    for there, here in zip(*(pricer.bounds(spot=s, n_paths=1024) for s in (on_card([1, 1]), [1, 1]))):
        assert there.value.is_cuda
        assert abs(there.value.item() - here.value) < 2 * here.error


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_the_simulator_draws_martingales_on_the_card(sampling, card):
    simulator = pn.Simulator(pn.GBM([0.1, 0.2], corr=0.5), [1.0, 2.0], [0.5, 1.0], sampling, device="cuda")
    paths = next(simulator.chunks(4096))
    assert paths.is_cuda
    assert paths[:, -1].mean(0).tolist() == pytest.approx([1, 2], rel=0.015)


def test_the_pretend_card_finds_a_batch_that_was_left_on_the_host(pretend, monkeypatch):
    draw = physics.Physics.draw
    monkeypatch.setattr(physics.Physics, "draw", lambda self, size, rng, _: draw(self, size, rng, "cpu"))
    with pytest.raises(WrongDevice, match="mixes the card with the host"):
        train("pinn", "cuda")


@pytest.mark.parametrize(
    "fault",
    [
        lambda there: there + torch.ones(3),
        lambda there: there[1:].exp().numpy(),
        lambda there: torch.ones(3)[there > 1],
        lambda there: torch.zeros(()).add_(there.sum()),
        lambda there: there.__setitem__(there > 1, torch.ones(2, dtype=torch.float64)),
        lambda there: torch.cat([torch.autograd.grad(there.requires_grad_().sum(), there)[0], torch.ones(1)]),
        lambda there: torch.randn(3, generator=torch.Generator(), device=there.device),
    ],
)
def test_the_pretend_card_objects_where_cuda_does(fault, pretend):
    with pytest.raises(WrongDevice):
        fault(on_card([1, 2, 3]))
