import math

import mpmath
import numpy as np
import pytest
import QuantLib as ql
import torch

import pricing_nn as pn
from pricing_nn.black import implied_width, otm_price

EPS = 2.0**-52


def exact(spot, strike, maturity, rate, dividend, put, vol):
    """The price, and its ratio to vol x vega, by which the vol's relative error exceeds the price's."""
    with mpmath.workdps(60):
        spot, strike, maturity, rate, dividend, vol = map(
            mpmath.mpf, (spot, strike, maturity, rate, dividend, vol)
        )
        asset = spot * mpmath.exp(-dividend * maturity)
        cash = strike * mpmath.exp(-rate * maturity)
        width = vol * mpmath.sqrt(maturity)
        d2 = mpmath.log(asset / cash) / width - width / 2
        sign = -1 if put else 1
        price = sign * (asset * mpmath.ncdf(sign * (d2 + width)) - cash * mpmath.ncdf(sign * d2))
        return float(price), float(price / (cash * width * mpmath.npdf(d2)))


def tensor(values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def test_it_is_right_to_rounding_far_into_the_wings():
    rng = np.random.default_rng(1)
    vol = 10 ** np.concatenate([rng.uniform(-12, -2, 100), rng.uniform(-2, 1.1, 300)])
    depth = np.where(rng.random(400) < 0.5, rng.uniform(0, 37, 400), 10 ** rng.uniform(-6, 0.7, 400))
    strike = np.exp(rng.choice([-1, 1], 400) * (depth * vol).clip(max=300))
    price, condition = np.array([exact(1, k, 1, 0, 0, k < 1, v) for k, v in zip(strike, vol)]).T
    kept = price > 1e-300
    found = pn.implied_vol(price, spot=1, strike=strike, maturity=1, put=strike < 1)
    assert price[kept].min() < 1e-290
    assert (abs(found / vol - 1) <= 12 * EPS * (1 + condition))[kept].all()

    gap = -torch.tensor(strike).log()
    ours = otm_price(gap, torch.tensor(vol)).numpy() * strike
    kept &= price / strike > 1e-300
    assert (abs(ours - price) <= 12 * EPS * price * (1 + (1 + abs(gap.numpy())) / condition))[kept].all()


def test_a_price_of_1e_minus_300_at_the_money_and_far_from_it():
    at_the_money, far = pn.implied_vol(1e-300, spot=1, strike=[1, 1e30], maturity=1)
    assert at_the_money == pytest.approx(math.sqrt(2 * math.pi) * 1e-300, rel=4 * EPS, abs=0)
    assert exact(1, 1e30, 1, 0, 0, False, far)[0] == pytest.approx(1e-300, rel=1e-12, abs=0)


def test_calls_and_puts_in_the_money_with_rates_agree_with_quantlib():
    rng = np.random.default_rng(2)
    strike, maturity, rate, dividend, vol = rng.uniform(
        [70, 0.3, -0.02, 0, 0.2], [140, 5, 0.1, 0.05, 1], (100, 5)
    ).T
    put = rng.random(100) < 0.5
    forward = 100 * np.exp((rate - dividend) * maturity)
    rows = zip(np.where(put, -1, 1).tolist(), strike, forward, vol * maturity**0.5, np.exp(-rate * maturity))
    price = [ql.blackFormula(*row) for row in rows]
    terms = {"strike": strike, "maturity": maturity, "rate": rate, "dividend": dividend, "put": put}
    assert pn.implied_vol(price, spot=100, **terms) == pytest.approx(vol, rel=1e-12)


def test_shapes_and_types():
    grid = pn.implied_vol(np.full((3, 1), 0.1), spot=1, strike=[1, 1.1], maturity=[[1], [4], [9]])
    assert grid * [[1], [2], [3]] == pytest.approx(np.tile(grid[0], (3, 1)))
    assert isinstance(pn.implied_vol(0.1, spot=1, strike=1, maturity=1), float)
    assert pn.implied_vol([], spot=1, strike=1, maturity=1).shape == (0,)
    many = pn.implied_vol(torch.full((20_000,), 0.1, dtype=torch.float64), spot=1, strike=1, maturity=1)
    assert many.numpy() == pytest.approx(grid[0, 0])


def test_tensors_stay_on_their_card(card):
    vol = pn.implied_vol(torch.full((3,), 0.1, device="cuda"), spot=1, strike=1.1, maturity=1)
    assert vol.device.type == "cuda"


@pytest.mark.parametrize("put", [False, True])
def test_first_and_second_derivatives_on_both_sides_of_the_forward_and_at_it(put):
    def vol(price, spot, strike, maturity, rate, dividend):
        return pn.implied_vol(
            price, spot=spot, strike=strike, maturity=maturity, rate=rate, dividend=dividend, put=put
        )

    inputs = [
        tensor(x) for x in ([0.15, 0.1, 0.2, 0.3 + 2 * put], 1.0, [0.9, 1.0, 1.1, 3.0], 1.5, 0.03, 0.03)
    ]
    assert torch.autograd.gradcheck(vol, inputs)
    assert torch.autograd.gradgradcheck(vol, inputs)


def test_the_slope_far_in_a_wing_is_one_over_vega():
    width = tensor(0.02)
    gap = tensor(-0.7)
    price = otm_price(gap, width)
    in_width, in_gap = torch.autograd.grad(implied_width(gap, price), [width, gap])
    assert price < 1e-260
    assert (in_width.item(), in_gap.item()) == pytest.approx((1, 0), abs=1e-9)


@pytest.mark.parametrize(("put", "strike"), [(put, k) for put in (False, True) for k in (5, 80, 130, 900)])
def test_at_the_bounds_and_beyond(put, strike):
    asset = 100 * math.exp(-0.02 * 2)
    cash = strike * math.exp(-0.05 * 2)
    floor = max(cash - asset if put else asset - cash, 0)
    ceiling = cash if put else asset
    prices = [floor, ceiling, floor - 1e-9, ceiling + 1e-9, math.nan, math.inf]
    found = pn.implied_vol(prices, spot=100, strike=strike, maturity=2, rate=0.05, dividend=0.02, put=put)
    np.testing.assert_array_equal(found, [0, math.inf, *[math.nan] * 4])


def test_rows_with_no_answer_leave_the_slopes_of_the_others_alone():
    def slopes(price, maturity, strike):
        shared = [tensor(1.0), tensor(0.03), tensor(1.0)]
        spot, rate, scale = shared
        maturity = scale * tensor(maturity)
        vol = pn.implied_vol(price, spot=spot, strike=strike, maturity=maturity, rate=rate)
        return vol.detach(), torch.autograd.grad(vol[0], shared)

    vol, together = slopes([0.1, 0.1, 0.1, 2, math.nan, 0, 1], [1, 0, 1, 1, 1, 1, 1], [1, 1, 0, 1, 1, 2, 1])
    np.testing.assert_array_equal(vol[1:], [*[math.nan] * 4, 0, math.inf])
    torch.testing.assert_close(together, slopes([0.1], [1], [1])[1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"maturity": -1}, "maturity is -1"),
        ({"strike": -1}, "strike is -1"),
        ({"rate": 5}, "write 0.05 for 5%"),
        ({"spot": None}, "spot is None"),
        ({"put": -1}, "True for a put"),
        ({"put": "call"}, "True for a put"),
        ({"strike": [1, 2, 3]}, "do not broadcast"),
    ],
)
def test_senseless_input_is_refused(change, message):
    with pytest.raises(pn.InvalidInput, match=message):
        pn.implied_vol([0.1, 0.2], **{"spot": 1, "strike": 1, "maturity": 1} | change)
