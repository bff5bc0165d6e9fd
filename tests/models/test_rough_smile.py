"""The supervised pricer under rough Bergomi, and its domain of strikes."""

import numpy as np
import pytest
import torch
from cases import ROOT, quick_fit

import pricing_nn as pn
from pricing_nn.evaluation.points import hard_trades
from pricing_nn.models import build_model
from pricing_nn.problem import Domain, sample, stream

PUT = pn.Contract(pn.Put(100.0))
RANGES = pn.RoughBergomi(
    pn.Range(0.01, 0.16), pn.Range(0.03, 0.3), pn.Range(0, 3), pn.Range(-0.95, 0), pn.Range(0, 0.08), 0.01
)
MARKET = {"variance": 0.04, "hurst": 0.1, "vol_of_vol": 1.5, "spot_vol_corr": -0.7, "rate": 0.05}


@pytest.fixture(scope="module")
def stored():
    """A small network for puts over RANGES, with spots from 50 to 150 and maturities from 0 to 1."""
    return pn.Pricer.load(ROOT / "tests/data/format_2/rough_smile.pricer")


def test_a_short_run_learns_a_fixed_markets_smile():
    market = pn.RoughBergomi(0.235**2, 0.07, 1.9, -0.9)
    problem = pn.Problem(PUT, market, maturity=0.25)
    pricer = quick_fit(problem, {"name": "mlp", "n_labels": 256}, 15, test_points=8)
    strikes = np.array([83.63567687953829, 100.0])
    prices = pricer.price(spot=100.0, strike=strikes)
    vols = pn.implied_vol(prices, spot=100.0, strike=strikes, maturity=0.25, put=True)
    assert vols == pytest.approx([0.2961, 0.2061], abs=0.002)  # McCrickerd and Pakkanen, arXiv 1708.02563


def test_the_stored_pricer_gives_its_old_price(stored):
    assert stored.price(spot=105, maturity=0.5, **MARKET) == pytest.approx(2.906040503200895, rel=1e-9)


def test_strikes_past_the_stated_deviations_are_refused(stored):
    trade = MARKET | {"spot": 7.0, "maturity": 0.25}
    forward = 7.0 * np.exp(0.04 * 0.25)
    for side in (-1, 1):
        assert stored.price(strike=forward * np.exp(side * 0.25), **trade) > 0
        with pytest.raises(pn.OutOfDomain, match=r"within 2\.5 standard deviations"):
            stored.price(strike=forward * np.exp(side * 0.2502), **trade)
    assert stored.price(spot=60, maturity=0, **MARKET) == 40


@pytest.mark.parametrize("spot", [pn.Range(20, 500), pn.Range(120, 150)])
def test_test_points_fill_the_domain_and_stay_in_it(spot):
    problem = pn.Problem(PUT, RANGES, spot)
    rng = stream(0, "points")
    for trades in (sample(problem, 500, rng), hard_trades(problem, 500, rng)):
        assert len(trades) == 500 and Domain(problem).covers(trades).all()
        alive = trades[trades.maturity > 0]
        distance = (alive.forward()[:, 0] / 100).log() / (alive.market.variance[:, 0] * alive.maturity).sqrt()
        assert 2.4 < distance.max() <= 2.5 + 1e-9


def test_prices_and_greeks_are_finite_on_the_faces(stored):
    trades = sample(stored.problem, 200, stream(0, "faces"), edges=True)
    assert stored.value(trades).isfinite().all()
    for name, greek in stored.sensitivities(trades).known.items():
        assert greek.isfinite().all(), name


def test_gradients_reach_the_markets_numbers(stored):
    names = list(MARKET)[:4]

    def price(*numbers):
        return stored.price(spot=105.0, maturity=0.5, **MARKET | dict(zip(names, numbers)))

    numbers = [torch.tensor(MARKET[name], dtype=torch.float64, requires_grad=True) for name in names]
    assert torch.autograd.gradcheck(price, numbers)


@pytest.mark.parametrize(
    ("contract", "model", "message"),
    [
        *(
            (PUT, {"name": name}, "under RoughBergomi. Use model=mlp")
            for name in ("pinn", "hybrid", "resnet")
        ),
        (pn.Contract(pn.AsianPut(100.0)), {"name": "mlp"}, "asian_put under RoughBergomi. No model can"),
        (PUT, {"name": "mlp", "labels": "payoffs"}, "not for RoughBergomi"),
        (PUT, {"name": "mlp", "label_tolerance": 1}, "Raise model.n_labels"),
    ],
)
def test_what_cannot_train_is_refused_by_name(contract, model, message):
    with pytest.raises(pn.PricingError, match=message):
        build_model(pn.Problem(contract, RANGES), model, {}, {}, 0)
