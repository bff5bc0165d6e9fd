from dataclasses import replace

import pytest
import torch
from cases import ROOT, quick_fit
from scipy.stats import ncx2

import pricing_nn as pn
from pricing_nn.problem import sample, stream
from pricing_nn.surrogates.basket_smile import BasketSmileSurrogate
from pricing_nn.surrogates.mean_covariance import mean_covariance

R = pn.Range
MARKET = pn.Heston(R(0, 0.25), R(0.02, 0.16), R(0, 5), R(0, 1.3), R(-0.9, 0), R(0, 0.08), 0.01, R(-0.3, 0.85))
PROBLEM = pn.Problem(pn.Contract(pn.BasketPut(100.0)), MARKET, R(0, 150), R(0, 3), 3)


@pytest.fixture(scope="module")
def untrained():
    torch.manual_seed(0)
    return BasketSmileSurrogate(PROBLEM, {"width": 6, "depth": 2, "activation": "swish"})


@pytest.mark.parametrize(("variance", "vol_of_vol"), [(0.2, 0.3), (0.01, 1.3), (0.1, 0.8)])
def test_the_mean_volatility_is_that_of_a_noncentral_chi_square(variance, vol_of_vol):
    market = pn.Heston(variance, 0.05, 1.5, vol_of_vol, 0.0)
    problem = pn.Problem(pn.Contract(pn.BasketCall()), market, maturity=0.5, n_assets=2)
    trades = sample(problem, 1, stream(0, "test"))
    law = mean_covariance(trades.market, trades.maturity, torch.ones(1, 1, 1).double())
    decay = torch.tensor(-1.5 * 0.5).exp().item()
    scale = vol_of_vol**2 * (1 - decay) / 6
    exact = ncx2(0.3 / vol_of_vol**2, variance * decay / scale, scale=scale).expect(lambda v: v**0.5)
    assert (law.mean * (1 - law.rough)).sqrt()[0, 0].item() == pytest.approx(exact, rel=5e-3)


def test_forward_derivatives_agree_with_autograd(untrained):
    trades = untrained.training_points(16, stream(0, "test"))
    with torch.no_grad():
        forward, autograd = (untrained.pde(trades, forward)() for forward in (True, False))
    assert (forward - autograd).norm() < 0.02 * autograd.norm()


def test_the_order_of_the_assets_does_not_matter(untrained):
    trades, order = sample(PROBLEM, 16, stream(0, "test")), [2, 0, 1]
    values = {name: value[:, order] for name, value in trades.values().items() if value.ndim > 1}
    swapped = trades.with_values(**values | {"corr": values["corr"][:, :, order]})
    assert torch.allclose(untrained(trades), untrained(swapped), rtol=1e-9)


def test_prices_and_greeks_are_finite_on_the_faces(untrained):
    trades = sample(PROBLEM, 400, stream(0, "test"), edges=True)
    pricer = pn.Pricer(BasketSmileSurrogate(PROBLEM, untrained.settings))
    assert pricer.value(trades).isfinite().all()
    for name, greek in pricer.sensitivities(trades).known.items():
        assert greek.isfinite().all(), name


def test_a_few_steps_learn_the_skew_of_a_fixed_market():
    market = pn.Heston(0.04, 0.05, 1.5, 0.6, -0.7, 0.03, corr=0.5)
    problem = pn.Problem(pn.Contract(pn.BasketCall()), market, R(0.8, 1.2), n_assets=2)
    pricer = quick_fit(problem, steps=15, network={"width": 6}, test_points=8)
    assert pricer.surrogate.form == "basket_smile"
    assert pricer.evidence["metrics"]["rel_l2"] < 0.3 * pricer.evidence["untrained_rel_l2"]


@pytest.mark.parametrize(
    ("payoff", "n_assets", "words"),
    [(pn.BasketCall(100.0), 6, "at most 5"), (pn.BasketCall(100.0, [1.5, -0.5]), 2, "no negative weight")],
)
def test_what_it_cannot_learn_is_refused_by_name(payoff, n_assets, words):
    with pytest.raises(pn.Unsupported, match=words):
        quick_fit(replace(PROBLEM, contract=pn.Contract(payoff), n_assets=n_assets))


def test_a_stored_pricer_gives_its_old_price():
    pricer = pn.Pricer.load(ROOT / "tests/data/format_2/basket_smile.pricer")
    trade = {
        "spot": [1.05, 0.9],
        "maturity": 1.0,
        "variance": 0.04,
        "mean_variance": 0.05,
        "vol_of_vol": 0.6,
        "corr": 0.5,
    }
    prices = [pricer.price(**trade) for _ in range(4)]  # the later ones are replayed
    assert prices == pytest.approx([0.06256510668690062] * 4, rel=1e-9)
