import numpy as np
import pytest
import torch
from cases import quantlib_american, quick_fit

import pricing_nn as pn
from pricing_nn.models import build_model

MAX_CALL = pn.Problem(
    pn.Contract(pn.MaxCall(), pn.Bermudan(9)), pn.GBM(0.2, 0.05, 0.1), pn.Range(0.8, 1.2), 3.0, 2
)
PUT = pn.Problem(pn.Contract(pn.Put(), pn.American()), pn.GBM(0.2, 0.06, 0.03))
TRUE = 13.902  # the max-call at spots and strike of 100; see data/reference_prices.jsonl


def test_trained_bounds_bracket_the_price_closely(tmp_path):
    pn.fit(
        MAX_CALL,
        "stopping",
        optimizer={"steps": 400, "batch_size": 128},
        network={"width": 32},
        test_points=8,
        progress=False,
    ).save(tmp_path / "x")
    pricer = pn.Pricer.load(tmp_path / "x")
    lower, upper = pricer.bounds(spot=[100, 100], strike=100, n_paths=2**15)
    assert lower.value - 3 * lower.stderr < TRUE < upper.value + 3 * upper.stderr
    assert upper.value - lower.value < 0.03 * TRUE
    assert lower.stderr < 15 / 2**7.5 / 2  # plain payoffs have a deviation of 15
    with pytest.raises(pn.Unsupported, match="Use bounds"):
        pricer.monte_carlo(spot=[1, 1])


@pytest.mark.parametrize("seed", range(3))
def test_untrained_bounds_are_wide_but_still_bounds(seed):
    torch.manual_seed(seed)
    pricer = pn.Pricer(build_model(MAX_CALL, {"name": "stopping"}, {"width": 8}, {}, 0).surrogate)
    lower, upper = pricer.bounds(spot=[100, 100], strike=100, n_paths=2**15, seed=seed)
    assert lower.value + 3 * lower.stderr < TRUE < upper.value + 3 * upper.stderr


def test_the_pinn_solves_the_obstacle_problem():
    pricer = quick_fit(PUT, steps=80, optimizer={"batch_size": 1000, "steps": 80}, test_points=16)
    spot = np.linspace(0.6, 1.4, 9)
    assert pricer.price(spot=spot, maturity=1) == pytest.approx(
        [quantlib_american(-1, s, 1, 0.2, 0.06, 0.03) for s in spot], abs=4e-4
    )
    boundary = pricer.exercise_boundary(maturity=1, strike=100) / 100
    inside, outside = (
        quantlib_american(-1, s, 1, 0.2, 0.06, 0.03) - (1 - s) for s in (boundary - 0.02, boundary + 0.02)
    )
    assert inside < 1e-9 < outside


@pytest.mark.parametrize("rate", [-0.005, 0.0, 0.04])
def test_an_american_price_does_not_depend_on_the_unit_of_time(rate):
    ranges = pn.GBM(pn.Range(0.1, 0.6), pn.Range(-0.01, 0.08), pn.Range(0, 0.06))
    problem = pn.Problem(PUT.contract, ranges, maturity=pn.Range(0, 3))
    pricer = pn.Pricer(build_model(problem, {"name": "pinn"}, {}, {}, 0).surrogate)
    spot = np.linspace(0.6, 1.4, 9)
    slow, fast = (
        pricer.price(spot=spot, maturity=2 / k, vol=0.2 * k**0.5, rate=rate * k, dividend=0.01 * k)
        for k in (1, 2)
    )
    assert slow == pytest.approx(fast, abs=1e-12)


@pytest.mark.parametrize(
    ("problem", "model", "message"),
    [
        (MAX_CALL, "pinn", "Use model=stopping"),
        (PUT, "resnet", "model=pinn or model=stopping"),
        (pn.Problem(pn.Contract(pn.Put()), pn.GBM(0.2)), "stopping", "no early exercise"),
    ],
)
def test_unsupported_pairs_are_refused(problem, model, message):
    with pytest.raises(pn.Unsupported, match=message):
        pn.fit(problem, model)
