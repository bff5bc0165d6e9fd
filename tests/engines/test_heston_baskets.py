from dataclasses import replace

import numpy as np
import pytest
import torch
from cases import trades_of

import pricing_nn as pn
from pricing_nn.engines import Effort, engine_names, reference_greeks, reference_price
from pricing_nn.simulation.noise import scrambles

WILD = pn.Heston([0.03, 0.1], [0.05, 0.04], [1.0, 3.0], [1.2, 0.7], [-0.8, -0.3], 0.04, [0.0, 0.03], 0.6)
QUICK = Effort(1.0, 2**13)


def basket_of(payoff, market, maturity=0.5):
    return trades_of(payoff, market, (95.0, 110.0), maturity)


def test_a_basket_of_one_holding_has_that_assets_fourier_price():
    basket = reference_price(basket_of(pn.BasketCall(100, [1, 0]), WILD), QUICK)
    alone = pn.classical_price(pn.Contract(pn.Call(100)), pn.Heston(0.03, 0.05, 1, 1.2, -0.8, 0.04), 95, 0.5)
    assert abs(basket.value.item() - alone.value) < basket.error.item()
    assert basket.stderr.item() <= 0.01  # the 1 bp that was asked for


def test_it_agrees_with_the_markets_own_paths():
    trades = basket_of(pn.BasketPut(100), WILD)
    grid = trades.grid(1).stepped(48)
    paid = torch.stack(
        [
            trades.discounted_payoff(trades.path(grid, noise.draw(2048))).mean()
            for noise in scrambles(4, grid, trades.spot, 0)
        ]
    )
    assert engine_names(trades) == "conditional_heston"
    assert reference_price(trades, QUICK).value.item() == pytest.approx(paid.mean().item(), abs=0.05)


def test_with_no_vol_of_vol_it_has_the_lognormal_price_and_greeks():
    calm = replace(WILD, mean_variance=WILD.variance, vol_of_vol=0.0)
    ours = basket_of(pn.BasketCall(100), calm)
    theirs = basket_of(pn.BasketCall(100), pn.GBM(np.sqrt(WILD.variance), 0.04, WILD.dividend, 0.6))
    price = reference_price(ours, QUICK)
    assert (price.value - reference_price(theirs).value).abs() < price.error < 0.02
    effort = Effort(max_paths=2**12)
    expected = reference_greeks(theirs, effort)
    for name, greek in reference_greeks(ours, effort).items():
        miss = (greek.value - expected[name].value).abs()
        assert (miss <= greek.error + expected[name].error).all(), name
        assert miss.norm() < 0.02 * expected[name].value.norm(), name


@pytest.mark.parametrize(
    ("payoff", "changes", "maturity"),
    [
        (pn.SpreadCall(5), {}, 1),
        (pn.BasketCall(100, [1.5, -0.5]), {}, 1),
        (pn.BasketCall(100), {"corr": 1.0}, 1),
        (pn.BasketCall(100), {"corr": 1.0, "spot_vol_corr": -1.0}, 1),
        (pn.BasketCall(100), {"variance": 0.0, "mean_variance": 0.0}, 1),
        (pn.BasketCall(100), {}, 0),
    ],
)
def test_what_has_no_direction_to_integrate_is_left_to_the_general_engine(payoff, changes, maturity):
    assert engine_names(basket_of(payoff, replace(WILD, **changes), maturity=maturity)) == "monte_carlo"
