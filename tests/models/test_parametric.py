import numpy as np
import pytest
from cases import CALL, quick_fit, ranged

import pricing_nn as pn


def rms(pricer):
    return pricer.evidence["metrics"]["rms_bp"]


@pytest.fixture(scope="module")
def basket():
    problem = ranged(pn.BasketCall(weights=pn.Range(0.5 / 3, 1.5 / 3)), 3)
    return quick_fit(problem, steps=40, optimizer={"batch_size": 1500})


TRADE = {
    "spot": [95, 100, 110],
    "strike": 100,
    "maturity": 1.5,
    "vol": [0.2, 0.3, 0.45],
    "rate": 0.03,
    "dividend": 0.01,
    "corr": 0.4,
}


def test_one_network_gives_every_greek_on_any_market(basket):
    market = pn.GBM(*(TRADE[name] for name in ("vol", "rate", "dividend", "corr")))
    reference = (pn.Contract(pn.BasketCall(100)), market, TRADE["spot"], TRADE["maturity"])
    assert basket.price(**TRADE) == pytest.approx(pn.classical_price(*reference).value, abs=0.03)
    greeks = basket.greeks(**TRADE)
    for name, expected in pn.classical_greeks(*reference).known.items():
        assert np.linalg.norm(getattr(greeks, name) - expected) < 0.03 * np.linalg.norm(expected), name


@pytest.mark.parametrize(
    "change",
    [
        {"corr": -0.01},
        {"corr": 0.86},
        {"corr": [[1, 0.67, 0.67], [0.67, 1, 0], [0.67, 0, 1]]},
        {"weights": [0.6, 0.2, 0.2]},
        {"strike": 200},
    ],
    ids=str,
)
def test_the_domain_accepts_only_what_was_covered(basket, change):
    with pytest.raises(pn.OutOfDomain):
        basket.price(**TRADE | change)


def test_a_lopsided_matrix_is_refused(basket):
    with pytest.raises(pn.InvalidInput, match="symmetric"):
        basket.price(**TRADE | {"corr": [[1, 0.1, 0.1], [0.2, 1, 0.1], [0.1, 0.1, 1]]})


def test_the_evidence_reaches_short_dates_and_finds_an_untrained_networks_faults(basket):
    evidence, untrained = basket.evidence, quick_fit(basket.problem, steps=0).evidence
    assert evidence["price_bp"]["maturity"]["1 week"]["count"] > 0
    assert evidence["greeks"].keys() >= {
        "delta",
        "gamma",
        "vega",
        "theta",
        "rho",
        "dividend_rho",
        "corr_delta",
    }
    assert untrained["poor"] and "parity" not in untrained["violations"]  # a basket has no mirror
    for check in ("convexity", "bounds"):
        assert untrained["violations"][check] > evidence["violations"][check], check


@pytest.mark.parametrize("payoff", [pn.CashOrNothingPut(cash=3.0), pn.AssetOrNothingCall()], ids=repr)
def test_digitals(payoff):
    pricer = quick_fit(ranged(payoff, 1), steps=50)
    trade = {"maturity": 0.5, "vol": 0.3, "rate": 0.02, "dividend": 0}
    expected = pn.classical_price(
        pn.Contract(type(payoff)(**vars(payoff) | {"strike": 50})), pn.GBM(0.3, 0.02), 52, 0.5
    )
    assert rms(pricer) < 1 and pricer.price(spot=52, strike=50, **trade) == pytest.approx(
        expected.value, rel=5e-4
    )


def test_a_spread_takes_strikes_of_either_sign():
    market = pn.GBM([0.2, 0.3], 0.05, corr=0.4)
    pricer = quick_fit(pn.Problem(pn.Contract(pn.SpreadCall(pn.Range(-0.3, 0.3))), market), steps=40)
    strike = np.array([-29, 0, 29])
    expected = pn.classical_price(pn.Contract(pn.SpreadCall(strike)), market, [110, 90], 1).value
    assert pricer.price(spot=[110, 90], strike=strike, maturity=1) == pytest.approx(expected, abs=0.02)
    with pytest.raises(pn.OutOfDomain, match="strike"):
        pricer.price(spot=[110, 90], strike=31, maturity=1)


@pytest.mark.parametrize(
    "model",
    [
        {"name": "hybrid", "n_labels": 0},
        {"name": "hybrid", "n_labels": 20},
        {"name": "mlp", "labels": "sobol", "n_labels": 1000},
    ],
    ids=str,
)
def test_other_sources_of_knowledge(model):
    assert rms(quick_fit(CALL, model)) < 1


@pytest.mark.parametrize(
    "payoff",
    [pn.AsianCall(fixings=4), pn.BarrierPut(barrier=0.75, monitoring_dates=4)],
    ids=["pathwise", "jumps"],
)
def test_single_payoffs_teach_prices_and_deltas(payoff):
    problem = pn.Problem(pn.Contract(payoff), pn.GBM(0.2, 0.05), pn.Range(0.8, 1.2), 1.0)
    evidence = quick_fit(
        problem, "mlp", steps=400, optimizer={"steps": 400, "lr": 0.02}, test_points=16
    ).evidence
    assert evidence["metrics"]["rms_bp"] < 15 and evidence["greeks"]["delta"]["rel_l2"] < 0.2
