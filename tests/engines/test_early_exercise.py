import itertools

import numpy as np
import pytest
from cases import basis_point, quantlib_american, rows, trade_of

import pricing_nn as pn


def is_early(row):
    return row["product"].startswith(("american", "bermudan"))


@pytest.mark.parametrize("row", rows(lambda row: is_early(row) and len(row["spot"]) == 1))
def test_one_asset_is_within_a_tenth_of_a_basis_point(row):
    assert pn.classical_price(*trade_of(row)).value == pytest.approx(row["check"], abs=0.1 * basis_point(row))


@pytest.mark.parametrize(
    "row", rows(lambda row: is_early(row) and len(row["spot"]) in (2, 5) and row["spot"][0] == 100)
)
def test_least_squares_is_a_close_lower_bound(row):
    estimate, (low, high) = pn.classical_price(*trade_of(row), tolerance_bp=2), row["interval"]
    assert 0.996 * low - 3 * estimate.stderr < estimate.value < high + 3 * estimate.stderr


@pytest.mark.parametrize("payoff", [pn.Put(), pn.Call()], ids=repr)
def test_americans_with_any_rates_are_convex_above_the_payoff_and_match_quantlib(payoff):
    grid = itertools.product(
        [0.6, 0.85, 1, 1.2, 1.6], [(-0.02, 0.03), (0.07, 0), (0.02, 0.08), (-0.01, -0.04), (-0.04, -0.01)]
    )
    spot, rate, dividend = np.array([(s, *rates) for s, rates in grid]).T
    trade = (pn.Contract(payoff, pn.American()), pn.GBM(0.25, rate, dividend), spot, 1)
    price, sign = pn.classical_price(*trade).value, payoff.shape().sign
    assert (
        price
        >= np.maximum(sign * (spot - 1), pn.classical_price(pn.Contract(payoff), *trade[1:]).value - 1e-6)
    ).all()
    assert (pn.classical_greeks(*trade).gamma >= 0).all()
    single = np.maximum(rate, dividend) > 0  # QuantLib refuses the markets that have two boundaries
    expected = [
        quantlib_american(sign, s, 1, 0.25, r, q)
        for s, r, q in zip(spot[single], rate[single], dividend[single])
    ]
    assert price[single] == pytest.approx(expected, abs=2e-5)  # convergence is uneven right by the boundary


def test_degenerate_americans():
    put = pn.Contract(pn.Put(), pn.American())
    spot, maturity, vol = [0, 0.9, 1, 0.9, 1.1], [1, 0, 0, 1, 1], [0.2, 0.2, 0.2, 0, 0]
    assert pn.classical_price(put, pn.GBM(vol, 0.05), spot, maturity).value == pytest.approx(
        [1, 0.1, 0, 0.1, 0], abs=1e-8
    )
    greeks = pn.classical_greeks(put, pn.GBM(vol, 0.05), spot, maturity)
    assert greeks.delta[[0, 1, 3, 4]] == pytest.approx([-1, -1, -1, 0], abs=1e-3)
    assert all(np.isfinite(greek).all() for greek in greeks.known.values())


def test_a_bermudan_with_one_date_is_a_european():
    market, spot = pn.GBM(0.3, 0.05, 0.02), [0.8, 1.03, 1.3]
    european, bermudan = pn.Contract(pn.Put()), pn.Contract(pn.Put(), pn.Bermudan([2.0]))
    assert pn.classical_price(bermudan, market, spot, 2).value == pytest.approx(
        pn.classical_price(european, market, spot, 2).value, abs=1e-7
    )
    for name, greek in pn.classical_greeks(bermudan, market, spot, 2).known.items():
        assert greek == pytest.approx(
            getattr(pn.classical_greeks(european, market, spot, 2), name), rel=2e-3
        ), name


def test_bad_dates_and_combinations_are_refused():
    with pytest.raises(pn.InvalidInput, match="rising order"):
        pn.Bermudan([1, 0.5])
    with pytest.raises(pn.InvalidInput, match="after the maturity"):
        pn.Problem(pn.Contract(pn.Put(), pn.Bermudan([0.5, 2])), pn.GBM(0.2), maturity=1)
    with pytest.raises(pn.Unsupported, match="american_asian_call"):
        pn.Contract(pn.AsianCall(), pn.American())


def test_least_squares_holds_a_max_call_that_has_no_dividends():
    market, spot = pn.GBM([0.5, 0.6], 0.05, corr=0.3), [1, 1.1]
    european = pn.classical_price(pn.Contract(pn.MaxCall()), market, spot, 3)
    bermudan = pn.classical_price(pn.Contract(pn.MaxCall(), pn.Bermudan(12)), market, spot, 3, tolerance_bp=2)
    assert bermudan.value == pytest.approx(european.value, abs=5e-4)
