"""Curves, cash dividends and quantos, through every engine."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from carry_cases import ROWS, trade_of

import pricing_nn as pn

TIMES = [0.25, 0.6, 2.0]
RISING, FALLING, RATES = np.array([0.1, 0.2, 0.3]), np.array([0.45, 0.32, 0.25]), np.array([0.01, 0.06, 0.03])
RATE = pn.Curve(TIMES, RATES)
QUANTO = pn.Quanto(pn.Curve([0.5, 1], [0.02, 0.05]), pn.Curve([0.4, 1], [0.1, 0.2]), -0.6)
HESTON = {"variance": 0.04, "mean_variance": 0.06, "reversion": 1.5, "vol_of_vol": 0.5, "spot_vol_corr": -0.7}
CALL = pn.Contract(pn.Call(100.0))


def agree(first, second):
    return abs(first.value - second.value) <= first.error + second.error


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row['group']}-{row['product']}")
def test_reference_prices(row):
    found = pn.classical_price(*trade_of(row), tolerance_bp=0.05)
    assert abs(found.value - row["price"]) <= min(0.2e-4 * row["strike"], found.error + row["tolerance"])


def two_assets(vols=(0, 0), rate=0, dividend=0, corr=0):
    curves = [pn.Curve(TIMES, RISING + vols[0]), pn.Curve(TIMES, FALLING + vols[1])]
    yields = [pn.Curve(TIMES, RATES[::-1] + dividend), 0.01]
    return pn.GBM(curves, pn.Curve(TIMES, RATES + rate), yields, 0.7 + corr, quanto=[None, QUANTO])


def test_an_exchange_sees_the_covariance_of_unlike_curves():
    spans = np.diff([0, *TIMES])
    first, second = (np.sqrt(np.diff(vols**2 * TIMES, prepend=0) / spans) for vols in (RISING, FALLING))
    width = math.sqrt(spans @ (first**2 + second**2 - 2 * 0.7 * first * second))
    market = pn.GBM([pn.Curve(TIMES, RISING), pn.Curve(TIMES, FALLING)], RATE, corr=0.7)
    found = pn.classical_price(pn.Contract(pn.Exchange()), market, [1.0, 1.0], 2.0)
    assert found.value == pytest.approx(math.erf(width / 8**0.5), abs=1e-12)


def test_one_simulated_step_is_exact_across_the_points_of_curves():
    contract, spots = pn.Contract(pn.MinCall(90.0)), [100.0, 105.0]
    simulated = pn.Simulator(two_assets(), spots, [2.0], "sobol").expectation(
        lambda paths: (paths[:, -1].amin(1) - 90).relu() * math.exp(-0.06), 2**15
    )
    assert agree(simulated, pn.classical_price(contract, two_assets(), spots, 2.0))


@pytest.mark.parametrize("maturity", [0.6, 1.3])  # on a point of the curves, and between two
def test_european_greeks_are_slopes_of_the_price(maturity):
    contract, spots, h = pn.Contract(pn.MaxCall(100.0)), [100.0, 95.0], 1e-7

    def slope(years=0, **moves):
        moved = pn.classical_price(contract, two_assets(**moves), spots, maturity - years).value
        return pytest.approx(
            (moved - pn.classical_price(contract, two_assets(), spots, maturity).value) / h, 1e-4
        )

    greeks = pn.classical_greeks(contract, two_assets(), spots, maturity)
    assert greeks.theta == slope(years=h)
    assert greeks.rho == slope(rate=h)
    assert list(greeks.vega) == [slope(vols=(h, 0)), slope(vols=(0, h))]
    assert greeks.dividend_rho[0] == slope(dividend=h)
    assert greeks.corr_delta[0, 1] == slope(corr=h)


def test_a_flat_quanto_has_its_own_vega_and_rho():
    contract, h = pn.Contract(pn.BarrierPut(100.0, 80.0, monitoring="continuous")), 1e-6

    def price(vol=0.3, rate=0.04):
        return pn.classical_price(contract, pn.GBM(vol, rate, rate - 0.01 + 0.5 * 0.2 * vol), 100, 1).value

    greeks = pn.classical_greeks(contract, pn.GBM(0.3, 0.04, quanto=pn.Quanto(0.01, 0.2, 0.5)), 100, 1)
    assert greeks.vega == pytest.approx((price(vol=0.3 + h) - price()) / h, 1e-4)
    assert greeks.rho == pytest.approx(-price())


@dataclass(frozen=True)
class LateCall(pn.PathPayoff):
    """A call that expires on its first date, and is paid then."""

    strike: float = 100.0
    dates: tuple = (0.5, 1.0)
    n_assets = 1

    def __call__(self, path):
        return (path.at(self.dates)[:, :, 0, 0] - self.strike).relu() * path.interest()[:, 1]

    def is_continuous(self):
        return True


@pytest.mark.parametrize("scale", [1, 4])  # at the larger, paths are tilted
def test_an_early_payment_and_its_greeks_are_on_the_curves(scale):
    market = pn.GBM(pn.Curve(TIMES, scale * FALLING), RATE, quanto=QUANTO)
    late = pn.Contract(LateCall())
    assert agree(pn.classical_price(late, market, 100, 1, 1), pn.classical_price(CALL, market, 100, 0.5))
    found, true = pn.classical_greeks(late, market, 100, 1), pn.classical_greeks(CALL, market, 100, 0.5)
    for name, value in found.known.items():
        assert abs(value - true.known[name]) <= found.errors[name] + 1e-9, name


def test_a_note_by_conditioning_is_that_by_plain_paths():
    class Plain(pn.Autocallable):
        pass

    market = pn.GBM([0.2, 0.3], pn.Curve(TIMES, 4 * RATES), corr=0.5, quanto=[None, QUANTO])
    conditioned, plain = (
        pn.classical_price(pn.Contract(note(monitoring_dates=4)), market, [1.0, 1.0], 1.0, 2)
        for note in (pn.Autocallable, Plain)
    )
    assert agree(conditioned, plain)


def test_simulated_cash_dividends_match_the_grid_in_price_and_theta():
    market = pn.GBM(0.3, RATE, cash_dividends=pn.Dividends([0.1, 0.5, 0.8], [4, 3, 5]))
    late = pn.Contract(LateCall())
    assert agree(pn.classical_price(late, market, 100, 1, 0.5), pn.classical_price(CALL, market, 100, 0.5))
    found, true = (
        pn.classical_greeks(*trade) for trade in [(late, market, 100, 1), (CALL, market, 100, 0.5)]
    )
    for name in ("delta", "theta", "rho"):
        assert abs(found.known[name] - true.known[name]) <= found.errors[name] + true.errors[name], name


def test_simulated_forwards_are_exact_with_a_dividend_inside_a_step():
    market = pn.GBM(0.0, 0.1, cash_dividends=[pn.Dividends([0.3], [5]), pn.Dividends([0.3], [500]), None])
    last = pn.Simulator(market, 100, [1.0], steps_a_year=1).paths(1)[0, -1]
    assert last.tolist() == pytest.approx([100 * math.exp(0.1) - 5 * math.exp(0.07), 0, 100 * math.exp(0.1)])


@pytest.mark.parametrize(
    ("kind", "numbers"),
    [
        (pn.Heston, HESTON),
        (pn.RoughBergomi, {"variance": 0.04, "hurst": 0.1, "vol_of_vol": 1, "spot_vol_corr": -0.7}),
    ],
)
def test_a_european_under_a_smile_sees_only_the_zero_rate(kind, numbers):
    curved, flat = (
        pn.classical_price(CALL, kind(**numbers, rate=rate), 100, 0.6, 10) for rate in (RATE, 0.06)
    )
    assert curved.value == pytest.approx(flat.value, 1e-6)
    paths = [
        pn.Simulator(kind(**numbers, rate=rate), 100, [0.25, 0.6]).paths(8)[:, -1] for rate in (RATE, 0.06)
    ]
    assert torch.allclose(*paths)


def test_heston_with_a_still_variance_is_gbm_under_a_quanto_and_dividends():
    terms = {"rate": RATE, "quanto": QUANTO, "cash_dividends": pn.Dividends([0.3], [2])}
    heston = pn.Heston(0.04, 0.04, 1.0, 0.0, -0.7, **terms)
    assert agree(
        pn.classical_price(CALL, heston, 100, 1, 2), pn.classical_price(CALL, pn.GBM(0.2, **terms), 100, 1)
    )


def test_a_dividend_after_maturity_leaves_the_formula():
    found = pn.classical_price(
        CALL, pn.GBM(0.2, cash_dividends=pn.Dividends([0.5], [5])), 100, [0.4, 0.6]
    ).value
    flat = pn.classical_price(CALL, pn.GBM(0.2), 100, [0.4, 0.6]).value
    assert found[0] == flat[0] and found[1] < flat[1] - 2


def test_curves_stay_on_the_card(card):
    contract, spots = pn.Contract(pn.MaxCall(100.0)), torch.tensor([100.0, 95.0])
    there, here = (pn.classical_greeks(contract, two_assets(), spot, 1) for spot in (spots.to("cuda"), spots))
    assert there.theta.is_cuda and there.theta.item() == pytest.approx(here.theta.item())
    dividends = pn.Dividends([0.3], [2])
    for market in (
        pn.GBM([pn.Curve(TIMES, RISING), 0.2], RATE, cash_dividends=dividends, quanto=QUANTO),
        pn.Heston(**HESTON, rate=RATE, cash_dividends=dividends, quanto=QUANTO),
    ):
        assert pn.Simulator(market, [100, 95], [0.5], device="cuda", steps_a_year=2).paths(2).is_cuda


@pytest.mark.parametrize(
    ("work", "words"),
    [
        (lambda: pn.GBM(pn.Curve([1, 2], [0.3, 0.1])), "arbitrage"),
        (lambda: pn.GBM(0.2, pn.Curve([1], [5])), "write 0.05"),
        (lambda: pn.GBM(0.2, corr=RATE), "corr is a curve"),
        (lambda: pn.GBM(0.2, cash_dividends=[1, 2]), "pn.Dividends"),
        (lambda: pn.Quanto(0.01, 0.1, RATE), "fx_corr"),
        (lambda: pn.RoughBergomi(0.04, 0.1, 1, -0.7, quanto=QUANTO), "no quanto"),
        (lambda: pn.classical_price(CALL, pn.GBM(0.2, quanto=[QUANTO, None]), 100, 1), "2 entries, for 1"),
        (
            lambda: pn.classical_price(
                pn.Contract(pn.FloatingLookbackPut(monitoring="continuous")),
                pn.GBM(0.2, RATE, cash_dividends=pn.Dividends([0.5], [0.01])),
                1,
                1,
            ),
            "under GBM with curves and cash dividends",
        ),
    ],
)
def test_refusals(work, words):
    with pytest.raises(pn.PricingError, match=words):
        work()
