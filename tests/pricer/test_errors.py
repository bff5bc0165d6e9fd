"""The errors that a pricer gives, and the checks in its evidence."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from cases import CALL, quick_fit, ranged

import pricing_nn as pn
from pricing_nn.calculus import greek_aim
from pricing_nn.engines import reference_greeks
from pricing_nn.engines.closed_form import CLOSED_FORMS
from pricing_nn.evaluation.arbitrage import parity_gaps, price_violations
from pricing_nn.evaluation.evidence import evaluate
from pricing_nn.evaluation.greek_errors import greek_evidence
from pricing_nn.evaluation.points import scored
from pricing_nn.pricer.error_bars import measure_bars
from pricing_nn.problem import sample, stream
from pricing_nn.surrogates import PlainSurrogate, smoothed_forms
from pricing_nn.values import Estimate

SMALL = {"width": 4, "depth": 2, "activation": "tanh"}


@pytest.fixture(scope="module")
def digital():
    return quick_fit(ranged(pn.CashOrNothingPut(cash=3.0), 1))


@pytest.fixture(scope="module")
def american():
    """In the smooth form, whose gamma is wrong beside the boundary."""
    problem = pn.Problem(pn.Contract(pn.Put(), pn.American()), pn.GBM(0.2, 0.06))
    smooth = {"name": "pinn", "form": "american"}
    return quick_fit(problem, smooth, steps=40, optimizer={"batch_size": 1000}, test_points=400)


def untrained(problem, form=None):
    torch.manual_seed(0)
    return pn.Pricer((form or smoothed_forms(problem)[0])(problem, SMALL))


def covered_shares(pricer, points):
    trades = points.trades
    greeks, reference = pricer.sensitivities(trades), reference_greeks(trades)
    excess = {"price": (pricer.value(trades) - points.reference.value).abs() - pricer.measured_error(trades)}
    for name, value in greeks.known.items():
        excess[name] = (value - reference[name].value).abs() - greeks.errors[name] - reference[name].error
    return {name: (beyond <= 0).double().mean().item() for name, beyond in excess.items()}


@pytest.mark.parametrize("n_points", [16, 2000])
@pytest.mark.parametrize("name", ["call_pricer", "exchange_pricer", "digital"])
def test_errors_cover_99_in_100_fresh_trades_however_few_were_measured(name, n_points, request):
    surrogate = request.getfixturevalue(name).surrogate
    fresh = scored(surrogate.problem, 1000, 0, "fresh")
    shares = [
        covered_shares(pn.Pricer(surrogate, evaluate(pn.Pricer(surrogate), n_points, seed).evidence), fresh)
        for seed in range(6)
    ]
    for greek in shares[0]:
        assert np.mean([share[greek] for share in shares]) >= 0.99, greek


def test_a_bar_is_near_the_99th_percentile_and_wider_on_few_points():
    def bar(count):
        trades = CALL.bind({"spot": torch.ones(count, 1).double(), "maturity": torch.ones(count).double()})
        return max(measure_bars(torch.linspace(0, 1, count), trades))

    assert bar(10_000) == pytest.approx(0.995, abs=1e-3)
    assert (bar(99), bar(9)) == pytest.approx((2, 20))


def test_the_references_own_error_is_counted(call_pricer):
    trades = sample(CALL, 300, stream(0, "test"))
    greeks = call_pricer.sensitivities(trades).known
    lucky = {"delta": Estimate(greeks["delta"], torch.full_like(greeks["delta"], 0.01))}
    measured = pn.Pricer(call_pricer.surrogate, greek_evidence(call_pricer, trades, greeks, lucky, 200))
    assert measured.greeks(spot=3, maturity=0.5).delta_error == pytest.approx(0.03, rel=0.5)


@pytest.mark.parametrize("scale", [1e-3, 4200])
def test_errors_scale_with_money_as_their_greeks_do(call_pricer, digital, scale):
    market = {"vol": 0.3, "rate": 0.03, "dividend": 0}
    for pricer in (call_pricer, digital):
        one, other = (pricer.greeks(spot=1.1 * k, strike=k, maturity=0.5, **market) for k in (1, scale))
        for name in one.known.keys() - {"corr_delta"}:
            ratio = other.known[name] / one.known[name]
            assert other.errors[name] == pytest.approx(ratio * one.errors[name], rel=1e-6), name


def test_the_error_of_a_payoff_that_ignores_the_scale_of_money_ignores_it_too():
    @dataclass(frozen=True)
    class Ratio(pn.Payoff):
        strike: float = 1.0

        def __call__(self, spot):
            return (spot[..., 0] / self.strike).tanh()

    pricer = untrained(pn.Problem(pn.Contract(Ratio()), pn.GBM(0.2, 0.03), n_assets=1), PlainSurrogate)
    pricer.evidence = {"error_bars_bp": [2.0] * 25}
    assert pricer.error(spot=[1, 500], strike=[1, 500], maturity=1) == pytest.approx([2e-4, 2e-4])


def test_errors_grow_with_the_greeks_far_closer_to_expiry_than_was_measured(call_pricer, digital):
    maturity = np.repeat([1e-4, 1e-7, 1e-10], 41)
    spot = np.exp(0.3 * np.sqrt(maturity) * np.tile(np.linspace(-4, 4, 41), 3))
    for pricer in (call_pricer, digital):
        ours = pricer.greeks(spot=spot, maturity=maturity, vol=0.3, rate=0.03, dividend=0)
        true = pn.classical_greeks(pricer.problem.contract, pn.GBM(0.3, 0.03), spot, maturity)
        for name in ("delta", "gamma", "theta"):
            assert (abs(ours.known[name] - true.known[name]) <= ours.errors[name]).all(), name
        assert (ours.gamma_error.reshape(3, -1).max(1) < abs(true.gamma).reshape(3, -1).max(1)).all()


@pytest.mark.parametrize(
    ("payoff", "delta"), [(pn.Call(), 0), (pn.Put(), -1), (pn.AssetOrNothingPut(), 1)], ids=repr
)
def test_the_delta_at_a_spot_of_zero_is_its_limit(payoff, delta):
    pricer = untrained(pn.Problem(pn.Contract(payoff), pn.GBM(0.3, 0.03), pn.Range(0, 5)))
    assert pricer.greeks(spot=0, maturity=0.5).delta == pytest.approx(delta, abs=1e-9)


def test_errors_are_small_on_a_domain_that_reaches_spots_of_zero():
    problem = pn.Problem(pn.Contract(pn.Exchange()), pn.GBM([0.2, 0.3], 0.03), pn.Range(0, 5))
    pricer = quick_fit(problem, test_points=2000)
    trades = sample(problem, 300, stream(0, "test"))
    greeks = pricer.sensitivities(trades)
    assert greeks.delta_error.max() < 0.01
    assert (greeks.gamma_error <= greek_aim("gamma", greeks.gamma, trades)).double().mean() > 0.8


def test_only_the_greeks_that_are_asked_for_are_given(exchange_pricer):
    trades = sample(exchange_pricer.problem, 5, stream(0, "test"))
    whole = exchange_pricer.sensitivities(trades)
    some = exchange_pricer.sensitivities(trades, ("gamma_diagonal", "rho"))
    assert some.known.keys() == some.errors.keys() == {"gamma_diagonal", "rho"}
    assert torch.equal(some.known["gamma_diagonal"], whole.gamma.diagonal(0, 1, 2))
    assert torch.equal(some.errors["gamma_diagonal"], whole.gamma_error.diagonal(0, 1, 2))


def test_an_americans_gamma_is_poor_beside_the_boundary_and_good_at_the_strike(american):
    maturity = torch.tensor([0.05, 0.25, 1.0], dtype=torch.float64)
    boundary = american.exercise_boundary(maturity=maturity)
    for factor, is_poor in ((0.99, True), (1.0, True), (1.01, True), (1.02 / boundary, False)):
        trades = american.problem.bind({"spot": (factor * boundary)[:, None], "maturity": maturity})
        greeks = american.sensitivities(trades)
        poor = greeks.gamma_error > greek_aim("gamma", greeks.gamma, trades)
        assert poor.all() if is_poor else not poor[-1]


def test_an_americans_errors_cover_its_greeks_and_any_negative_gamma(american):
    fresh = scored(american.problem, 400, 0, "fresh")
    assert min(covered_shares(american, fresh).values()) >= 0.985
    greeks = american.sensitivities(fresh.trades)
    assert (greeks.gamma < 0).any() and (greeks.gamma + greeks.gamma_error >= 0).all()
    assert american.greeks(spot=0.6, maturity=0).theta == 0  # and not the European's interest on the strike


def test_a_notes_theta_needs_and_counts_its_age():
    def note(elapsed):
        payoff = pn.Autocallable(observation_dates=2, monitoring_dates=2, elapsed=elapsed)
        problem = pn.Problem(pn.Contract(payoff), pn.GBM(0.2, 0.03), maturity=pn.Range(0.5, 1), n_assets=1)
        pricer = untrained(problem, PlainSurrogate)
        pricer.domain.never_negative = False  # so that no clamp hides an untrained network's slopes
        return pricer

    with pytest.raises(pn.Unsupported, match="held elapsed fixed"):
        _ = note(0.3).greeks(spot=1, maturity=0.7).theta
    pricer, day = note(pn.Range(0, 1)), np.array([1e-4, -1e-4])
    later, earlier = pricer.price(spot=1, maturity=0.7 - day, elapsed=0.3 + day)
    theta = pricer.greeks(spot=1, maturity=0.7, elapsed=0.3).theta
    assert theta != 0 and theta == pytest.approx((later - earlier) / 2e-4, rel=1e-5)


@pytest.mark.parametrize("payoff", [pn.Call(), pn.Put(), pn.Exchange()], ids=repr)
def test_true_prices_keep_parity_and_the_bounds_and_an_untrained_network_breaks_both(payoff):
    pricer = untrained(ranged(payoff, payoff.n_assets), PlainSurrogate)
    trades = sample(pricer.problem, 200, stream(0, "test"))
    assert min(price_violations(pricer, trades).values()) > 0.2
    pricer.unbounded_value = CLOSED_FORMS[type(payoff)]
    gaps = parity_gaps(pricer, trades)
    assert len(gaps) > 100 and gaps.abs().max() < 1e-8
    assert price_violations(pricer, trades) == {"bounds": 0, "parity": 0}


def test_training_mends_parity(exchange_pricer):
    assert exchange_pricer.evidence["violations"]["parity"] == 0
