"""Surfaces and their local volatility: against Black's formula, and each way of pricing against the surface."""

import numpy as np
import pytest
import torch
from cases import ROOT

import pricing_nn as pn

TIMES = np.array([[0.25], [0.5], [1.0]])
K = np.linspace(-0.5, 0.3, 7) * TIMES**0.5
STRIKES = 100 * np.exp(K)
VOLS = np.sqrt(0.02 * (1 - 3 * K + np.hypot(5 * K - 0.6, 0.8)))  # SSVI, with a correlation of -0.6
RATE = pn.Curve([0.5, 1], [0.02, 0.04])
DIVIDENDS = pn.Dividends([0.3, 0.8, 1.5], [3.0, 3.0, 3.0])


def fitted(**carry):
    return pn.Surface.fit(spot=100, maturity=TIMES, strike=STRIKES, vol=VOLS, rate=RATE, **carry)


@pytest.fixture(scope="module")
def plain():
    return fitted(dividend=0.01)


@pytest.fixture(scope="module")
def paying():
    return fitted(cash_dividends=DIVIDENDS)


@pytest.fixture(params=["plain", "paying"])
def surface(request):
    return request.getfixturevalue(request.param)


def price(payoff, market, spot=100, maturity=1):
    return pn.classical_price(pn.Contract(payoff), market, spot, maturity).value


def black_put(surface, strike, spot=100, change=0):
    """For one year, at the vol that is quoted for that strike."""
    carry = pn.GBM(0, surface.rate, surface.dividend, cash_dividends=surface.cash_dividends)
    forward = pn.Simulator(carry, spot, [1]).paths(1)[0, -1, 0].item()
    return np.exp(-0.04) * price(pn.Put(strike), pn.GBM(surface.vol(strike, 1) + change), forward)


def test_the_quotes_come_back(surface):
    assert surface.vol(STRIKES, TIMES) == pytest.approx(VOLS, abs=3e-4)
    assert price(pn.Put(STRIKES[2]), pn.LocalVol(surface)) == pytest.approx(
        black_put(surface, STRIKES[2]), 1e-8
    )


def test_greeks_are_blacks_at_a_vol_that_is_fixed_in_strike(surface):
    greeks = pn.classical_greeks(pn.Contract(pn.Put(90)), pn.LocalVol(surface), 100, 1)
    down, here, up = (black_put(surface, 90, spot) for spot in (99.9, 100, 100.1))
    slack = 0.01 if surface.cash_dividends else 1e-4
    assert greeks.delta == pytest.approx((up - down) / 0.2, slack)
    assert greeks.gamma == pytest.approx((up - 2 * here + down) / 0.01, slack)
    assert greeks.vega == pytest.approx((black_put(surface, 90, change=1e-6) - here) / 1e-6, slack)


def test_theta_brings_the_ex_dates_nearer(paying):
    sooner = pn.Dividends(np.subtract(DIVIDENDS.times, 1e-6), DIVIDENDS.amounts)
    later = price(pn.Call(100), pn.LocalVol(paying, cash_dividends=sooner), maturity=0.9 - 1e-6)
    theta = (later - price(pn.Call(100), pn.LocalVol(paying), maturity=0.9)) / 1e-6
    assert pn.classical_greeks(
        pn.Contract(pn.Call(100)), pn.LocalVol(paying), 100, 0.9
    ).theta == pytest.approx(theta, 1e-3)


def test_digitals_are_slopes_in_the_strike(paying):
    market = pn.LocalVol(paying, vol=0.02)
    low, call, high = price(pn.Call([94.999, 95, 95.001]), market, 97)
    cash = price(pn.CashOrNothingCall(95), market, 97)
    assert cash == pytest.approx((low - high) / 0.002, 1e-6)
    assert price(pn.AssetOrNothingCall(95), market, 97) == pytest.approx(call + 95 * cash)
    assert price(pn.CashOrNothingPut(95), market, 97) == pytest.approx(np.exp(-0.04) - cash)


@pytest.mark.parametrize(("spot", "change"), [(100, 0), (90, 0.03)])
def test_paths_reprice_the_moved_surface(surface, spot, change):
    market = pn.LocalVol(surface, vol=change)
    spots = pn.Simulator(market, spot, [1], "sobol").paths(2**14)[:, -1].numpy()
    puts = np.exp(-0.04) * (STRIKES[2] - spots).clip(min=0).mean(0)
    assert puts == pytest.approx(price(pn.Put(STRIKES[2]), market, spot), abs=0.02)


def test_assets_with_only_a_curve_move_as_under_gbm():
    vols = [pn.Curve([0.3, 1], [0.4, 0.25]), pn.Curve([1], [0.3])]
    terms = {"rate": RATE, "corr": 0.5, "quanto": [None, pn.Quanto(0.02, 0.2, 0.5)]}
    local, exact = (
        pn.Simulator(kind(vols, **terms), [100, 90], [0.3, 0.7], steps_a_year=10).paths(8)
        for kind in (pn.LocalVol, pn.GBM)
    )
    assert local.numpy() == pytest.approx(exact.numpy(), 1e-9)


def test_each_of_several_assets_keeps_its_own_smile(plain, paying):
    market = pn.LocalVol([plain, pn.Curve([1], [0.3]), paying], corr=0.6)
    spots = pn.Simulator(market, 100, [1], "sobol", dtype=torch.float32).paths(2**14)[:, -1].numpy()
    alone = [pn.LocalVol(plain), pn.GBM(0.3, RATE), pn.LocalVol(paying)]
    puts = np.exp(-0.04) * (85 - spots).clip(min=0).mean(0)
    assert puts == pytest.approx([price(pn.Put(85), market) for market in alone], abs=0.03)


@pytest.mark.parametrize("sticky", ["strike", "local_vol"])
def test_the_table_and_single_steps_give_the_paths_that_are_worked_out_in_full(paying, sticky):
    market = pn.Simulator(pn.LocalVol(paying, sticky=sticky), 100, [1]).market
    spots = torch.tensor([[100.0], [85.0]], dtype=torch.float64)
    times = torch.linspace(0, 1, 7, dtype=torch.float64)[None]
    normals = torch.randn(1, 128, 6, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    tabled = market.simulate(spots, times, normals, [5, 6])
    assert market.simulate(spots, times, normals[:, :4], [5, 6]) == pytest.approx(tabled[:4].numpy(), 1e-3)
    stepped = market.step(times[:, 5], times[:, 1], tabled[:, :, 0], normals[0, :, 5, None, None], 1)
    rows = slice(1 if sticky == "strike" else 2)
    assert stepped[:, rows] == pytest.approx(tabled[:, rows, 1].numpy(), 1e-4)


def test_a_held_local_vol_does_not_follow_the_spot(plain):
    market = pn.Simulator(pn.LocalVol(plain, sticky="local_vol"), 100, [1]).market
    times, levels = torch.tensor([[0.01, 0.6]]), torch.tensor([80.0, 100.0, 110.0]).view(1, 1, 1, 3)
    quoted = market.local_vols(None, times, levels, exact=True).numpy()
    assert market.local_vols(torch.tensor([[70.0]]), times, levels, exact=True) == pytest.approx(quoted, 1e-6)
    assert market.local_vols(None, times, levels) == pytest.approx(quoted, 5e-3)  # from the stored table


def test_a_quanto_has_one_price_on_the_grid_and_on_paths(paying):
    market = pn.LocalVol(paying, rate=0.01, quanto=pn.Quanto(RATE, 0.3, 0.8))
    spots = pn.Simulator(market, 100, [1], "sobol").paths(2**14)[:, -1, 0]
    grid = pn.classical_price(pn.Contract(pn.Call(80)), market, 100, 1, tolerance_bp=1).value
    assert np.exp(-0.01) * (spots - 80).relu().mean() == pytest.approx(grid, abs=0.02)


@pytest.mark.parametrize("change", [-0.3, -0.1, 0.2])
def test_the_local_vol_is_sound_after_any_move(paying, change):
    market = pn.Simulator(pn.LocalVol(paying, vol=change), 100, [1]).market
    spots = torch.tensor([[0.0], [5.0], [70.0], [130.0]], dtype=torch.float64)
    times = torch.tensor([[0, 1e-9, 0.01, 0.3, 1, 50]], dtype=torch.float64)
    vols = market.local_vols(spots, times, torch.logspace(-3, 6, 60).view(1, 1, 1, -1))
    assert 0 <= vols.min() <= vols.max() <= 10
    normals = torch.randn(1, 256, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    paths = market.simulate(spots, times, normals, [4])[..., 0, 0]
    assert paths.mean(0).numpy() == pytest.approx(market.forward(spots, times[:, 4])[:, 0].numpy(), 0.08)


def test_fixings_rescale_the_market(paying):
    market = pn.LocalVol(paying)
    assert 80 * price(pn.Put(1.1), market.rescaled([80]), 1.2) == pytest.approx(price(pn.Put(88), market, 96))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: pn.LocalVol(0.2), "Give a pn.Surface"),
        (lambda: pn.LocalVol(RATE), "rate is missing"),
        (lambda: pn.LocalVol(RATE, rate=0, sticky="delta"), "sticky"),
        (lambda: pn.LocalVol(RATE, rate=0, cash_dividends=DIVIDENDS), "only a curve"),
        (lambda: fitted(cash_dividends=pn.Dividends([1], [90])), "two thirds"),
        (lambda: pn.Problem(pn.Contract(pn.Call()), pn.LocalVol(fitted())), "quoted at a spot of 100"),
        (lambda: pn.Surface.fit(spot=0, maturity=1, strike=1, vol=0.2), "spot is 0"),
        (lambda: pn.Surface.fit(spot=1, maturity=1, strike=-1, vol=0.2), "strikes above 0"),
    ],
)
def test_bad_input_is_named(make, words):
    with pytest.raises(pn.InvalidInput, match=words):
        make()


def fit(contract, surface, model):
    problem = pn.Problem(contract, pn.LocalVol(surface), maturity=0.5)
    return pn.fit(problem, model, max_steps=2, optimizer={"batch_size": 64}, test_points=8, progress=False)


@pytest.mark.filterwarnings("ignore:POOR VALIDATION")
def test_bounds_hold_and_a_file_keeps_the_surface(paying, tmp_path):
    contract = pn.Contract(pn.Put(100.0), pn.Bermudan(2))
    fit(contract, paying, "stopping").save(tmp_path / "put.pricer")
    loaded = pn.Pricer.load(tmp_path / "put.pricer")
    assert loaded.problem.market == pn.LocalVol(paying, sticky="local_vol")
    lower, upper = loaded.bounds(spot=95.0, n_paths=4096)
    true = pn.classical_price(contract, loaded.problem.market, 95, 0.5, 1).value
    assert lower.value - lower.error < true < upper.value + upper.error


def test_a_stored_control_gives_its_old_price_and_adds_no_bias():
    """Never regenerate this file."""
    stored = pn.Pricer.load(ROOT / "tests/data/format_2/local_vol.pricer")
    (surface,) = stored.problem.market.surface
    assert surface.vol(STRIKES, TIMES) == pytest.approx(VOLS, abs=1e-3)
    assert stored.price(spot=105.0) == pytest.approx(6.493894, rel=1e-4)
    found = stored.monte_carlo(spot=105.0)
    true = pn.classical_price(stored.problem.contract, stored.problem.market, 105, 0.5, 1)
    assert abs(found.value - true.value) < found.error + true.error
