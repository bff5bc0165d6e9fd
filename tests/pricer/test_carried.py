"""Pricers that are given curves, and those that were trained under them."""

import numpy as np
import pytest
from cases import RANGES, ROOT, quick_fit

import pricing_nn as pn

RATE = pn.Curve([0.25, 1], [0.01, 0.05])
VOL = pn.Curve([0.25, 1], [0.35, 0.25])
DIVIDENDS = pn.Dividends([0.3], [0.06])


def fit(contract, market, model):
    problem = pn.Problem(contract, market, maturity=1.0)
    return pn.fit(problem, model, max_steps=2, optimizer={"batch_size": 64}, test_points=8, progress=False)


@pytest.fixture(scope="module")
def pricer():
    return quick_fit(pn.Problem(pn.Contract(pn.Call()), RANGES), steps=2)


def test_curves_give_the_price_at_their_zero_rate_and_black_vol(pricer):
    trade = {"spot": 100, "strike": 95, "maturity": [0.25, 1], "dividend": 0.01}
    flat = pricer.price(**trade, rate=[0.01, 0.05], vol=[0.35, 0.25])
    assert pricer.price(**trade, rate=RATE, vol=VOL) == pytest.approx(flat, 1e-12)


def test_greeks_are_slopes_of_the_price_under_curves(pricer):
    def trade(years=0, vol=0):
        curve = pn.Curve(VOL.times, np.add(VOL.values, vol))
        terms = {"rate": RATE, "vol": curve, "quanto": pn.Quanto(0.02, 0.1, 0.5)}
        return {"spot": 100, "strike": 95, "maturity": 0.7 - years, "dividend": 0.01} | terms

    greeks, price, h = pricer.greeks(**trade()), pricer.price(**trade()), 1e-7
    assert greeks.theta == pytest.approx((pricer.price(**trade(years=h)) - price) / h, 1e-4)
    assert greeks.vega == pytest.approx((pricer.price(**trade(vol=h)) - price) / h, 1e-4)
    assert greeks.theta_error > 0


def test_what_has_no_flat_market_in_the_domain_is_refused(pricer):
    trade = {"spot": 1, "maturity": 1, "dividend": 0, "rate": 0.01, "vol": 0.2}
    with pytest.raises(pn.OutOfDomain, match="cash dividends has no equivalent"):
        pricer.price(**trade, cash_dividends=DIVIDENDS)
    with pytest.raises(pn.OutOfDomain, match=r"equivalent flat market, rate is 0\.2"):
        pricer.price(**trade | {"rate": pn.Curve([1], [0.2])})


def test_a_pinn_under_curves_is_refused_with_the_way_round():
    with pytest.raises(pn.Unsupported, match="train over ranges of flat numbers"):
        pn.fit(pn.Problem(pn.Contract(pn.Call()), pn.GBM(VOL)), "pinn")


def test_a_stored_control_keeps_its_curves_and_adds_no_bias(tmp_path):
    contract, market = (
        pn.Contract(pn.AsianCall(fixings=4)),
        pn.GBM(VOL, RATE, quanto=pn.Quanto(RATE, 0.1, 0.5)),
    )
    fit(contract, market, "resnet").save(tmp_path / "asian.pricer")
    loaded = pn.Pricer.load(tmp_path / "asian.pricer")
    assert loaded.problem.market == market
    found, true = loaded.monte_carlo(spot=1.0, vol=VOL), pn.classical_price(contract, market, 1, 1, 1)
    assert abs(found.value - true.value) < found.error + true.error
    with pytest.raises(pn.OutOfDomain, match="another vol"):
        loaded.price(spot=1.0, vol=RATE)


def test_bounds_hold_under_curves_and_cash_dividends():
    contract = pn.Contract(pn.Put(), pn.Bermudan(3))
    market = pn.GBM(VOL, pn.Curve([0.25, 1], [0.02, 0.2]), cash_dividends=DIVIDENDS)
    lower, upper = fit(contract, market, "stopping").bounds(spot=1.0, n_paths=4096)
    assert (
        lower.value - lower.error
        < pn.classical_price(contract, market, 1, 1).value
        < upper.value + upper.error
    )


def test_a_stored_rule_under_curves_gives_its_old_price():
    """Never regenerate this file."""
    stored = pn.Pricer.load(ROOT / "tests/data/format_2/curves.pricer")
    assert stored.problem.market == pn.GBM(
        VOL, RATE, cash_dividends=DIVIDENDS, quanto=pn.Quanto(RATE, 0.1, 0.5)
    )
    assert stored.price(spot=1.05) == pytest.approx(0.0883506622225, rel=1e-9)
