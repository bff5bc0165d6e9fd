from dataclasses import dataclass

import pytest
import torch
from cases import ranged, recipe_for

import pricing_nn as pn
from pricing_nn.evaluation.points import hard_trades
from pricing_nn.problem import Domain, sample, stream
from pricing_nn.problem.spec import from_spec, to_spec
from pricing_nn.surrogates import smoothed_forms


@pytest.mark.parametrize(
    ("market", "message"),
    [
        (pn.GBM(20), "vol is 20. Volatilities are decimals"),
        (pn.GBM(pn.Range(0.1, 20)), "vol is 20"),
        (pn.GBM(float("nan")), "vol is nan"),
        (pn.GBM("high"), "vol is 'high'"),
        (pn.GBM([0.2, 0.3]), "vol has 2 entries, for 3"),
        (pn.GBM(0.2, rate=5), "rate is 5"),
        (pn.GBM(0.2, rate=[0.01, 0.02]), "rate has shape"),
        (pn.GBM(0.2, corr=1.2), "corr is 1.2"),
        (pn.GBM(0.2, corr=-0.9), "eigenvalue -0.8"),
        (pn.GBM(0.2, corr=[[1, 0.5, 0], [0.4, 1, 0], [0, 0, 1]]), "symmetric"),
    ],
)
def test_senseless_markets_are_refused(market, message):
    with pytest.raises(pn.InvalidInput, match=message):
        pn.Problem(pn.Contract(pn.MaxCall()), market, n_assets=3)


def test_the_number_of_assets_comes_from_a_list_or_is_asked_for():
    assert pn.Problem(pn.Contract(pn.MaxCall()), pn.GBM([0.2] * 4, corr=1)).n_assets == 4
    with pytest.raises(pn.InvalidInput, match="Give n_assets"):
        pn.Problem(pn.Contract(pn.MaxCall()), pn.GBM(0.2))
    with pytest.raises(pn.InvalidInput, match="exchange is on 2"):
        pn.Problem(pn.Contract(pn.Exchange()), pn.GBM(0.2), n_assets=3)


@pytest.mark.parametrize("d", [2, 3, 5, 30])
def test_samples_lie_in_the_domain_and_reach_its_edges(d):
    problem = ranged(pn.BasketCall(weights=pn.Range(0.5 / d, 1.5 / d)), d)
    domain, trades = Domain(problem), hard_trades(problem, 1500, stream(0, "test"))
    for drawn in (trades, sample(problem, 200, stream(1, "test"))):
        assert not any(rows.any() for _, rows in domain.breaches(domain.rescale(drawn.values())[0]))
    corr = trades.market.corr
    mean_corr = (corr.sum((1, 2)) - d) / (d * d - d)
    assert mean_corr.min() < 0.02 and mean_corr.max() > 0.83
    assert torch.linalg.eigvalsh(corr).min() < 0.16
    assert trades.spot.mean(1).min() < 0.52 and trades.spot.mean(1).max() > 1.48
    assert trades.market.vol.mean(1).max() > 0.59


def test_a_problem_survives_its_spec():
    problem = ranged(pn.BasketPut(100.0, (0.2, 0.8)), 2)
    assert from_spec(to_spec(problem)) == problem


@pytest.mark.parametrize(
    "payoff",
    [
        pn.FloatingLookbackCall(running_min=pn.Range(60, 80), monitoring_dates=2),
        pn.Call(pn.Range(0, 150)),
        pn.Call(pn.Range(90, 110)),
        pn.Exchange(pn.Range(0.5, 2)),
        pn.SpreadCall(pn.Range(-30, 30)),
    ],
    ids=repr,
)
def test_any_ranged_term_is_covered_at_any_scale(payoff):
    problem = pn.Problem(pn.Contract(payoff), pn.GBM(0.2), pn.Range(80, 120))
    trades = sample(problem, 200, stream(0, "test"), edges=True)
    scaled = trades.with_values(
        **{name: 7 * value for name, value in trades.values().items() if trades.kinds[name].money}
    )
    assert Domain(problem).covers(scaled).all()
    assert (not smoothed_forms(problem)) == payoff.path_dependent


def test_spots_follow_the_strike_and_levels_in_another_currency_are_refused():
    assert pn.Problem(pn.Contract(pn.Call(100)), pn.GBM(0.2)).spot == pn.Range(50, 150)
    with pytest.raises(pn.InvalidInput, match="one currency"):
        pn.Problem(pn.Contract(pn.Call(100)), pn.GBM(0.2), pn.Range(0.5, 1.5))
    with pytest.raises(pn.InvalidInput, match=r"barrier is 0\.8"):
        recipe_for("asset=barrier_call", "asset.strike=100", "asset.barrier=0.8")


def test_a_users_whole_number_is_a_parameter_and_a_stray_axis_is_named():
    @dataclass(frozen=True)
    class Capped(pn.Payoff):
        cap: float = 2
        n_assets = 1

        def __call__(self, spot):
            return spot.minimum(self.cap)

    assert "cap" in pn.Problem(pn.Contract(Capped()), pn.GBM(0.2)).fixed
    with pytest.raises(pn.InvalidInput, match="no asset or date axis"):
        pn.classical_price(pn.Contract(Capped()), pn.GBM(0.2), 1, 1)
