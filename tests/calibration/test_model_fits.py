"""Fits recover the markets that made their quotes, and say what they could not do."""

from dataclasses import replace

import numpy as np
import pytest
import QuantLib as ql
from cases import ROOT, quick_fit

import pricing_nn as pn
from pricing_nn.calibration.american import to_european
from pricing_nn.calibration.heston import TOO_CHEAP, fit_heston
from pricing_nn.calibration.pricers import OUTSIDE, fit_through
from pricing_nn.calibration.quotes import Carry, Quotes
from pricing_nn.errors import InvalidInput, OutOfDomain, Unsupported

FLAT = Carry(100.0, pn.Curve.of(0.05), pn.Curve.of(0.01))
CURVES = Carry(100.0, pn.Curve([0.5, 2], [0.02, 0.05]), pn.Curve([0.25, 1], [0.04, 0.02]))
CASH = replace(FLAT, cash_dividends=pn.Dividends([0.2, 0.6], [2.0, 3.0]))
HESTON = {"variance": 0.06, "mean_variance": 0.05, "reversion": 1.5, "vol_of_vol": 0.6, "spot_vol_corr": -0.7}


def grid(carry, days=(73, 146, 365), distances=(-1.5, -0.8, -0.2, 0.3, 0.9)):
    maturity = np.repeat(days, len(distances)) / 365
    strike = carry.forwards(maturity) * np.exp(0.22 * np.tile(distances, len(days)) * maturity**0.5)
    return Quotes.of_vols(carry, maturity, strike, np.full(len(strike), 0.25))


def at_prices(quotes, price):
    return quotes.repriced(price - 0.01, price + 0.01, price)


def priced(quotes, kind, numbers, exercise=None):
    market = kind(**numbers, rate=quotes.rate, dividend=quotes.dividend, cash_dividends=quotes.cash_dividends)
    price = np.zeros(len(quotes))
    for payoff, rows in ((pn.Put, quotes.is_put), (pn.Call, ~quotes.is_put)):
        if rows.any():
            contract = pn.Contract(payoff(quotes.strike[rows]), exercise or pn.European())
            price[rows] = pn.classical_price(contract, market, quotes.spot, quotes.maturity[rows], 0.5).value
    return at_prices(quotes, price)


def by_quantlib(quotes, numbers):
    today = ql.Settings.instance().evaluationDate
    order = ("variance", "reversion", "mean_variance", "vol_of_vol", "spot_vol_corr")
    flat = ql.YieldTermStructureHandle(ql.FlatForward(today, 0.0, ql.Actual365Fixed()))
    process = ql.HestonProcess(flat, flat, ql.QuoteHandle(ql.SimpleQuote(1.0)), *map(numbers.get, order))
    engine = ql.AnalyticHestonEngine(ql.HestonModel(process), 1e-12, 100_000)
    prices = []
    for strike, maturity, is_put in zip(quotes.strike / quotes.forward, quotes.maturity, quotes.is_put):
        payoff = ql.PlainVanillaPayoff(-1 if is_put else 1, strike)
        option = ql.VanillaOption(payoff, ql.EuropeanExercise(today + round(365 * maturity)))
        option.setPricingEngine(engine)
        prices.append(option.NPV())
    return at_prices(quotes, np.array(prices) * quotes.forward * quotes.discount)


@pytest.mark.parametrize("seed", range(3))
def test_heston_recovers_quantlibs_market_from_any_start(seed):
    rng = np.random.default_rng(seed)
    true, start = (
        dict(zip(HESTON, rng.uniform([0.02, 0.02, 0.5, 0.2, -0.9], [0.2, 0.2, 6, 1.5, 0.3]))) for _ in "ab"
    )
    quotes = by_quantlib(grid(CURVES), true)
    fit = fit_heston(quotes, start)
    assert fit.numbers == pytest.approx(true, rel=1e-3)
    assert fit.vol == pytest.approx(quotes.vol, abs=1e-6)
    assert not fit.remarks and not fit.notes
    assert pn.classical_price(
        pn.Contract(pn.Put(quotes.strike[0])), fit.market, 100, 0.2
    ).value == pytest.approx(quotes.price[0], rel=1e-4)


def test_a_wide_quote_counts_for_little_but_in_a_table_of_vols():
    quotes = by_quantlib(grid(FLAT), HESTON)
    is_wide = np.arange(len(quotes)) == 7
    moved = replace(quotes, vol=quotes.vol + 0.03 * is_wide, spread=np.where(is_wide, 0.1, 0.001))
    assert abs(fit_heston(moved).vol - quotes.vol).max() < 2e-5
    assert abs(fit_heston(replace(moved, spread=None)).vol - quotes.vol).max() > 2e-3


def test_a_number_on_its_limit_is_named():
    quotes = priced(
        grid(FLAT, distances=(-1.5, -0.8, -0.2, 0.3)), pn.Heston, HESTON | {"spot_vol_corr": -1.0}
    )
    assert fit_heston(quotes).remarks == {"spot_vol_corr": "ended on its lower limit, -0.99"}


def test_a_flat_smile_and_a_worthless_quote():
    fit = fit_heston(grid(FLAT, distances=(-12, -1, 0, 1)))
    assert fit.left_out.tolist() == [TOO_CHEAP, "", "", ""] * 3
    assert np.isnan(fit.vol[::4]).all()
    assert fit.vol[fit.left_out == ""] == pytest.approx(0.25, abs=1e-4)


def test_too_little_to_tell_the_numbers():
    assert "One expiry" in fit_heston(by_quantlib(grid(FLAT, days=[146]), HESTON)).notes[-1]
    with pytest.raises(InvalidInput, match="Only 3 quotes"):
        fit_heston(grid(FLAT, distances=[0.0]))


def test_the_fitted_market_reprices_quotes_with_cash_dividends():
    quotes = priced(grid(CASH, days=(36, 292), distances=(-1.2, -0.3, 0.7)), pn.Heston, HESTON)
    assert priced(quotes, pn.Heston, fit_heston(quotes).numbers).vol == pytest.approx(quotes.vol, abs=3e-4)


def test_heston_allows_for_its_own_premiums():
    puts = replace(
        grid(FLAT, days=(146, 365), distances=(-1.5, -0.8, -0.2, 0.3)), is_put=np.ones(8, dtype=bool)
    )
    true = priced(puts, pn.Heston, HESTON).vol
    quotes = to_european(priced(puts, pn.Heston, HESTON, pn.American()))
    assert abs(quotes.vol - true).max() > 2e-3
    assert priced(puts, pn.Heston, fit_heston(quotes).numbers).vol == pytest.approx(true, abs=4e-4)


@pytest.mark.parametrize("carry", [FLAT, CURVES, CASH], ids=["flat", "curves", "cash"])
def test_americans_become_the_engines_europeans(carry):
    quotes = grid(carry, days=(73, 365), distances=(-0.7, -0.7, 0.5, 0.5))  # CASH pays on the first expiry
    quotes = replace(quotes, is_put=np.tile([True, False], 4))
    american = priced(quotes, pn.GBM, {"vol": 0.3}, pn.American())
    true = priced(quotes, pn.GBM, {"vol": 0.3})
    found = to_european(american)
    assert np.nanmax(american.vol - true.vol) > 2e-3
    assert found.vol == pytest.approx(true.vol, abs=3e-4)
    assert found.ask + found.premium == pytest.approx(american.ask)


def test_a_published_american_put():
    """The first put of Longstaff and Schwartz (2001), which with exercise at any time is 4.4867 at a vol of 20%."""
    carry = Carry(36.0, pn.Curve.of(0.06), pn.Curve.of(0.0))
    puts = Quotes.of_vols(carry, np.ones(4), np.full(4, 40.0), np.ones(4), np.ones(4, dtype=bool))
    vol = to_european(at_prices(puts, np.array([4.4867, 4.0, 3.9, 41.0]))).vol
    assert vol[0] == pytest.approx(0.2, abs=3e-4)
    assert np.isnan(vol[1:]).all()  # at or under the value of exercising, and over the strike


def stored_pricer(name):
    """It is tiny, so its quotes are its own prices, of which it has no error."""
    pricer = pn.Pricer.load(ROOT / f"tests/data/format_2/{name}.pricer")
    pricer.evidence["error_bars_bp"] = [0.1] * len(pricer.evidence["error_bars_bp"])
    return pricer


def test_rough_bergomi_under_curves_and_within_the_domain():
    pricer = stored_pricer("rough_smile")
    true = {"variance": 0.05, "hurst": 0.1, "vol_of_vol": 1.5, "spot_vol_corr": -0.6}
    carry = Carry(5000.0, CURVES.rate, pn.Curve.of(0.01))
    quotes = grid(carry, days=(73, 146, 365, 500), distances=(-3.5, -1.5, -0.8, -0.2, 0.3, 0.9))
    inside = (quotes.maturity <= 1) & (np.arange(len(quotes)) % 6 > 0)
    few = quotes[inside]
    puts = pricer.price(spot=5000, strike=few.strike, maturity=few.maturity, rate=carry.rate, **true)
    vol = np.full(len(quotes), 0.4)
    vol[inside] = replace(few, is_put=np.ones(len(few), dtype=bool)).vols_at(puts)
    fit = fit_through(pricer, Quotes.of_vols(carry, quotes.maturity, quotes.strike, vol))
    assert fit.left_out.tolist() == np.where(inside, "", OUTSIDE).tolist()
    assert fit.vol[inside] == pytest.approx(vol[inside], abs=1e-5)
    assert fit.numbers == pytest.approx(true, rel=0.02)


def test_heston_through_a_pricer_of_another_rate():
    quotes = by_quantlib(grid(CURVES), HESTON)
    pricer = stored_pricer("smile")
    fit = fit_through(pricer, quotes)
    assert fit.numbers == pytest.approx(HESTON, rel=0.15)
    assert set(fit.remarks) == {"mean_variance", "reversion", "spot_vol_corr"}  # which it holds fixed
    assert (
        "upper limit of the pricer's domain, 0.25"
        in fit_through(pricer, replace(quotes, vol=quotes.vol + 0.4)).remarks["variance"]
    )


def test_what_a_pricer_refuses():
    pricer = stored_pricer("smile")
    with pytest.raises(Unsupported, match="no cash dividends"):
        fit_through(pricer, grid(CASH))
    with pytest.raises(OutOfDomain, match="maturity is 2, but this pricer covers 0 to 1"):
        fit_through(pricer, grid(FLAT, days=[730]))
    with pytest.raises(Unsupported, match="trained under"):
        fit_through(pn.Pricer.load(ROOT / "tests/data/format_1/plain.pricer"), grid(FLAT))
    with pytest.raises(InvalidInput, match="Add --american"):
        fit_through(stored_pricer("free_boundary"), grid(FLAT))
    with pytest.raises(Unsupported, match="too poor"):
        fit_through(stored_pricer("free_boundary"), grid(FLAT), american=True)


def test_americans_through_their_pricer():
    """Its own prices stand for the puts' quotes, since it is hardly trained. Calls are left to the Fourier price."""
    ranges = HESTON | {"variance": pn.Range(0.02, 0.2)}
    problem = pn.Problem(pn.Contract(pn.Put(), pn.American()), pn.Heston(**ranges, rate=0.05, dividend=0.01))
    pricer = quick_fit(problem, steps=2, test_points=8)
    pricer.evidence |= {"poor": False, "error_bars_bp": [0.1] * len(pricer.evidence["error_bars_bp"])}
    quotes = priced(grid(FLAT, distances=(-0.8, -0.2, 0.5)), pn.Heston, HESTON)
    puts = pricer.price(spot=100, strike=quotes.strike, maturity=quotes.maturity, variance=0.06)
    quotes = to_european(at_prices(quotes, np.where(quotes.is_put, puts, quotes.price)))
    fit = fit_through(pricer, quotes, american=True)
    assert quotes.premium.max() > 0.05
    assert fit.numbers["variance"] == pytest.approx(0.06, rel=1e-3)
    assert fit.vol == pytest.approx(quotes.vol, abs=5e-5)
    assert "the 3 calls were fitted as their European equivalents" in fit.notes[0]
    with pytest.raises(OutOfDomain, match=r"rate is 0\.08"):
        fit_through(pricer, grid(replace(FLAT, rate=pn.Curve.of(0.08))), american=True)
