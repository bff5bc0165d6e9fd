"""Rough Bergomi's scheme, its two engines, and its rows in a book."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from book_cases import HESTON, book
from cases import trades_of

import pricing_nn as pn
from pricing_nn.engines import Effort, reference_greeks, reference_price

ROUGH = pn.RoughBergomi(0.235**2, 0.07, 1.9, -0.9)
CARRY = {"rate": 0.04, "dividend": 0.01}
CALL = pn.Contract(pn.Call())


def priced(payoff, market, spot, maturity, n_paths=2**14):
    return reference_price(trades_of(payoff, market, spot, maturity), Effort(0.0, n_paths))


def test_bayer_ben_hammouda_and_tempones_prices():
    """From arXiv 1812.08533, as its manuscript in Yongbo-Yu/Smoothing_project prints them: to 2e-4, on 500 steps."""
    smooth = pn.RoughBergomi(0.1, 0.02, 0.4, -0.7)
    for market, strikes, published in (
        (ROUGH, [1.0], [0.0791]),
        (smooth, [1, 0.8, 1.2], [0.1246, 0.2412, 0.057]),
    ):
        found = priced(pn.Call(np.array(strikes)), market, 1.0, 1.0, 2**16)
        assert (found.error < 1e-3).all()
        assert ((found.value - torch.tensor(published)).abs() < 2e-4 + found.error).all()


def test_mccrickerd_and_pakkanens_smile():
    """From arXiv 1708.02563, as ryanmccrickerd/rough_bergomi has it.

    Their 15.76 at the highest strike is the hybrid scheme's on a few hundred steps. On 4,096 that scheme gives 15.5.
    """
    strikes = np.array([0.8363567687953829, 1.0, 1.1097114205092613])
    found = priced(pn.Call(strikes), ROUGH, 1.0, 0.25, 2**17)
    vols = 100 * pn.implied_vol(found.value.numpy(), spot=1.0, strike=strikes, maturity=0.25)
    assert vols == pytest.approx([29.61, 20.61, 15.5], abs=0.12)


@pytest.mark.parametrize(
    "payoff",
    [pn.Call, pn.Put, pn.CashOrNothingCall, pn.CashOrNothingPut, pn.AssetOrNothingCall, pn.AssetOrNothingPut],
)
def test_no_vol_of_vol_is_black_and_scholes(payoff):
    spots, maturities = np.array([80.0, 125.0, 80.0]), np.array([0.5, 0.5, 30.0])
    found = priced(payoff(100.0), pn.RoughBergomi(0.09, 0.1, 0.0, -0.6, **CARRY), spots, maturities, 2**12)
    exact = reference_price(trades_of(payoff(100.0), pn.GBM(0.3, **CARRY), spots, maturities)).value
    assert ((found.value - exact).abs() <= found.error).all() and (found.error < 0.02 * exact).all()


def test_a_small_vol_of_vol_has_the_known_skew():
    """To first order it is rho eta sqrt(2H) T^(H - 1/2) / (2 (H + 1/2) (H + 3/2)): Bayer, Friz and Gatheral."""
    hurst, eta, rho, maturity = 0.1, 0.2, -0.7, 0.1
    strikes = np.exp([-0.01, 0.01])
    prices = priced(pn.Call(strikes), pn.RoughBergomi(0.04, hurst, eta, rho), 1.0, maturity, 2**16).value
    low, high = pn.implied_vol(prices.numpy(), spot=1.0, strike=strikes, maturity=maturity)
    skew = rho * eta * math.sqrt(2 * hurst) * maturity ** (hurst - 0.5) / (2 * (hurst + 0.5) * (hurst + 1.5))
    assert (high - low) / 0.02 == pytest.approx(skew, rel=0.03)


@pytest.mark.parametrize("hurst", [0.02, 0.2, 0.5])
def test_one_long_step_keeps_the_forward(hurst):
    trades = trades_of(pn.Call(), pn.RoughBergomi(0.09, hurst, 1.5, -0.9, **CARRY), 100.0, 1.0)
    nodes, weights = (torch.from_numpy(part) for part in np.polynomial.hermite_e.hermegauss(40))
    normals = torch.cartesian_prod(nodes, nodes, nodes).T[..., None]
    masses = torch.cartesian_prod(weights, weights, weights).prod(1) / weights.sum() ** 3
    spots = trades.market.simulate(trades.spot, torch.tensor([[0.0, 1.0]]).double(), normals, [1]).flatten()
    assert masses @ spots == pytest.approx(100 * math.exp(0.03), rel=1e-5)


def test_paths_on_uneven_dates_have_the_forward_variance_and_the_conditional_price():
    """The dates span several blocks of weights."""
    times = np.linspace(0, 1, 141)[1:] ** 2
    simulator = pn.Simulator(ROUGH, 1.0, times, "sobol", dtype=torch.float32)
    paths = simulator.paths(2**13)[:, :, 0].double()
    assert -2 * paths[:, [69, -1]].log().mean(0) == pytest.approx(ROUGH.variance * times[[69, -2]], rel=0.1)
    conditional = priced(pn.Call(1.15), ROUGH, 1.0, 1.0).value.item()
    assert (paths[:, -1] - 1.15).relu().mean() == pytest.approx(conditional, rel=0.06)


def test_eight_steps_are_enough_at_the_roughest_corner():
    market = pn.RoughBergomi(0.09, 0.03, 3.0, -0.9)
    simulator = pn.Simulator(market, 1.0, [1.0], "sobol", dtype=torch.float32, steps_a_year=8)
    coarse = simulator.expectation(lambda paths: (paths[:, -1, 0] - 1.35).relu(), 2**18)
    assert coarse.value == pytest.approx(
        priced(pn.Call(1.35), market, 1.0, 1.0, 2**16).value.item(), rel=0.025
    )


def test_the_two_engines_agree():
    market = replace(ROUGH, **CARRY)
    stepped = priced(pn.AsianPut(1.05, fixings=1), market, 1.0, 0.5)
    conditional = priced(pn.Put(1.05), market, 1.0, 0.5)
    assert (stepped.value - conditional.value).abs() < stepped.error + conditional.error < 0.01


def test_greeks_are_the_slopes_of_the_price():
    trade = trades_of(pn.Put(110.0), replace(ROUGH, **CARRY), 100.0, 0.7)
    effort = Effort(0.0, 2**9, greeks=tuple(trade.greek_axes()))
    greeks = reference_greeks(trade, effort)
    inputs = trade.greek_inputs() | {"delta": "spot"}
    pairs = [
        trade.with_values(**{name: trade.values()[name] * move})
        for name in inputs.values()
        for move in (1.003, 0.997)
    ]
    moved = trade.with_values(
        **{name: torch.cat([one.values()[name] for one in pairs]) for name in inputs.values()}
    )
    for (greek, name), (up, down) in zip(inputs.items(), reference_price(moved, effort).value.view(-1, 2)):
        slope = (up - down).item() / (0.006 * trade.values()[name].item())
        assert greeks[greek].value.item() == pytest.approx(-slope if greek == "theta" else slope, rel=0.01), (
            greek
        )
    assert greeks["vega"].value.item() == pytest.approx(0.47 * greeks["variance_slope"].value.item())


def test_what_cannot_be_priced_is_refused_by_name():
    with pytest.raises(pn.InvalidInput, match="no martingale"):
        pn.classical_price(CALL, replace(ROUGH, spot_vol_corr=0.2), 1, 1)
    with pytest.raises(pn.InvalidInput, match=r"hurst is 0\.7"):
        pn.Simulator(replace(ROUGH, hurst=0.7), 1, [1])
    with pytest.raises(pn.Unsupported, match="has one asset"):
        pn.classical_price(pn.Contract(pn.Exchange()), ROUGH, [1, 1], 1)
    for contract in (
        pn.Contract(pn.Put(), pn.American()),
        pn.Contract(pn.FixedLookbackCall(monitoring="continuous")),
    ):
        with pytest.raises(pn.Unsupported, match=f"{contract.product} under RoughBergomi"):
            pn.classical_price(contract, ROUGH, 1, 1)


def test_a_book_tells_it_from_heston_by_its_columns():
    shared = HESTON | {"mean_variance": "", "reversion": ""}
    rows = book(shared | {"hurst": 0.1}, HESTON, shared, HESTON | {"hurst": 0.1})
    found = pn.price_book(rows, tolerance_bp=20)
    assert found["dynamics_used"][:2].tolist() == ["rough_bergomi", "heston"]
    market = pn.RoughBergomi(HESTON["variance"], 0.1, HESTON["vol_of_vol"], HESTON["spot_vol_corr"], 0.03)
    assert abs(found["price"][0] - priced(pn.Call(100.0), market, 105.0, 0.5).value.item()) < 0.03
    assert "which heston needs; or hurst is missing" in found["status"][2]
    assert "Say which" in found["status"][3]
