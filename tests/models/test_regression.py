import json
from math import hypot

import pytest
import torch

import pricing_nn as pn
from pricing_nn.cli.main import main
from pricing_nn.contracts import PAYOFFS
from pricing_nn.models import build_model
from pricing_nn.problem import sample, stream

MARKET = pn.GBM(0.2, 0.05, 0.01, 0.4)


def problem_for(payoff, d=None, market=MARKET):
    return pn.Problem(pn.Contract(payoff), market, pn.Range(0.8, 1.2), 1.0, d)


def short(name):
    """The product on few dates, and on three assets if it takes any number."""
    payoff = PAYOFFS[name]
    dates = {key: 8 for key in ("fixings", "monitoring_dates") if key in payoff.__dataclass_fields__}
    return problem_for(payoff(**dates), payoff.n_assets or 3)


def untrained(problem, **network):
    torch.manual_seed(0)
    return build_model(problem, {"name": "resnet", "steps": 8}, network, {}, 0)


@pytest.fixture(scope="module")
def asian():
    problem = problem_for(pn.AsianCall(fixings=12))
    return pn.fit(problem, "resnet", optimizer={"steps": 300}, test_points=16, progress=False)


def test_the_control_divides_the_variance_and_keeps_the_price(asian):
    trade = {"spot": 105, "strike": 100, "n_paths": 20_000}
    ours, plain = asian.monte_carlo(**trade), asian.monte_carlo(**trade, control=False)
    true = pn.classical_price(pn.Contract(pn.AsianCall(100, fixings=12)), MARKET, 105, 1)
    assert plain.stderr > 12 * ours.stderr
    assert abs(ours.value - true.value) < 4 * hypot(ours.stderr, true.stderr)
    assert asian.price(spot=105, strike=100) == pytest.approx(true.value, abs=0.3)


def test_a_tolerance_and_sobol(asian):
    estimate = asian.monte_carlo(spot=[0.9, 1.1], tolerance_bp=0.2, dtype=torch.float64)
    sobol = asian.monte_carlo(spot=[0.9, 1.1], n_paths=4096, sampling="sobol")
    assert (estimate.stderr <= 2e-5).all() and estimate.n_paths < 300_000
    assert (abs(estimate.value - sobol.value) < 5 * (estimate.stderr + sobol.stderr)).all()


def test_what_it_cannot_do_is_said(asian):
    with pytest.raises(pn.InvalidInput, match="n_paths is 0"):
        asian.monte_carlo(spot=1, n_paths=0)
    with pytest.raises(pn.OutOfDomain):
        asian.monte_carlo(spot=1, vol=0.3)
    with pytest.raises(pn.Unsupported, match="held vol fixed"):
        _ = asian.greeks(spot=1).vega
    with pytest.raises(pn.Unsupported, match=r"depends on the path. Use .*model=resnet"):
        pn.fit(asian.problem, "pinn")


def test_it_survives_its_file(asian, tmp_path):
    asian.save(tmp_path / "asian.pricer")
    assert pn.Pricer.load(tmp_path / "asian.pricer").monte_carlo(spot=1) == asian.monte_carlo(spot=1)


@pytest.mark.parametrize("name", [name for name in PAYOFFS if name != "stock"])
def test_a_wild_control_never_sees_the_future_and_has_mean_zero(name):
    surrogate = (
        untrained(short(name), batch_norm=True, dropout=0.1).surrogate.double().eval().requires_grad_(False)
    )
    surrogate.control.head.weight *= 30
    trades, steps = sample(surrogate.problem, 2, stream(0, "test")), surrogate.grid.n_steps
    normals = torch.randn(trades.n_assets, 4000, steps, dtype=torch.float64)
    increments = surrogate.increments(*surrogate.simulate(trades, normals))
    assert (increments.mean(0).abs() <= 5 * increments.std(0) / 4000**0.5).all()

    changed = torch.cat([normals[..., :4], -normals[..., 4:]], 2)
    for before, after in zip(*(surrogate.simulate(trades, z)[1].features for z in (normals, changed))):
        torch.testing.assert_close(before[..., :5], after[..., :5])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_training_and_simulation_on_cuda():
    pricer = pn.fit(short("autocallable"), "resnet", max_steps=200, accelerator="cuda", test_points=16)
    ours, plain = (pricer.monte_carlo(spot=torch.ones(3, device="cuda"), control=c) for c in (True, False))
    assert ours.value.is_cuda and ours.stderr < plain.stderr
    assert abs(ours.value - plain.value) < 4 * plain.stderr


def test_the_papers_experiment(tmp_path, no_figures):
    small = "model.n_paths=400 network.width=16 trainer.max_steps=30 optimizer.check_every=10 trainer.test_points=16"
    assert main(["train", "experiment=paper_monte_carlo", *small.split(), f"hydra.run.dir={tmp_path}"]) == 0
    study = json.loads((tmp_path / "path_reduction.json").read_text())
    assert study["true_price"] == pytest.approx(19.108827, abs=1e-6)
    assert [row["paths"] for row in study["rows"]] == list(range(10_000, 0, -500))
    assert all(
        abs(row["controlled_price"] - 19.108827) < 4 * row["controlled_stderr"] for row in study["rows"]
    )
    assert (tmp_path / "path_reduction.html").read_text().count("data:image/png") == 3


def test_theta_is_finite_over_a_range_of_maturities():
    problem = pn.Problem(pn.Contract(pn.AsianCall(fixings=4)), pn.GBM(0.2), maturity=pn.Range(0.5, 1))
    pricer = pn.Pricer(build_model(problem, {"name": "resnet"}, {"width": 4}, {}, 0).surrogate)
    sooner, later = pricer.price(spot=1.4, maturity=[0.7 - 1e-5, 0.7 + 1e-5])
    assert pricer.greeks(spot=1.4, maturity=0.7).theta == pytest.approx((sooner - later) / 2e-5, abs=1e-7)
