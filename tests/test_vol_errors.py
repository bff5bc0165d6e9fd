"""Errors in volatility points, against prices whose volatilities are known."""

import pytest
import torch

import pricing_nn as pn
from pricing_nn.engines import reference_price
from pricing_nn.evaluation.points import Scored, scored
from pricing_nn.evaluation.volatility import vol_evidence
from pricing_nn.values import Estimate

MARKET = pn.GBM(vol=0.25, rate=pn.Range(0, 0.08), dividend=0.03)


def points_of(payoff, *exercise):
    return scored(pn.Problem(pn.Contract(payoff, *exercise), MARKET), 200, 0, "test", hard=True)


def priced_at(points, vol):
    return reference_price(points.trades.with_values(vol=torch.tensor([[vol]], dtype=torch.float64))).value


@pytest.mark.parametrize("payoff", [pn.Call(strike=100), pn.Put(strike=0.5)], ids=["call", "put"])
def test_prices_at_another_vol_miss_by_that_many_points(payoff):
    points = points_of(payoff)
    metrics, tables = vol_evidence(priced_at(points, 0.255), points, 150)
    assert [metrics["rms_vol_points"], metrics["max_vol_points"]] == pytest.approx([0.5, 0.5], 1e-7)
    assert [metrics["mean_vol_share"], metrics["max_vol_share"]] == pytest.approx([0.02, 0.02], 1e-7)
    assert tables["hard"]["bias"] == pytest.approx(0.5, 1e-7)
    assert 0.3 < metrics["vol_coverage"] == tables["uniform"]["count"] / 150 < 1


def test_a_price_past_a_bound_is_counted():
    points = points_of(pn.Call())
    exact, _ = vol_evidence(points.reference.value, points, 200)
    for price, miss in ((-1.0, 25), (9.0, 475)):
        metrics, _ = vol_evidence(torch.full((200,), price, dtype=torch.float64), points, 200)
        assert metrics["rms_vol_points"] == pytest.approx(miss)
        assert metrics["vol_coverage"] == exact["vol_coverage"]


def test_a_noisy_reference_tells_fewer_vols():
    points = points_of(pn.Call())
    prices = points.reference.value

    def with_noise(stderr):
        noisy = Scored(points.trades, Estimate(prices, torch.full_like(prices, stderr)))
        return vol_evidence(prices, noisy, 200)[0]

    assert 0 < with_noise(1e-4)["vol_coverage"] < with_noise(0)["vol_coverage"]
    assert 0.01 < with_noise(1e-4)["reference_vol_points"] < 0.1
    assert with_noise(1e-2) == {}


def test_only_european_vanillas_have_them():
    for points in (points_of(pn.CashOrNothingCall()), points_of(pn.Call(), pn.American())):
        assert vol_evidence(points.reference.value, points, 200) == ({}, {})
