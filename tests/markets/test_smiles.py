"""Smiles: no arbitrage whatever their numbers, and what their fit gives back."""

import json
import math
import pickle
from dataclasses import asdict

import numpy as np
import pytest
import torch
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.stats import norm

from pricing_nn import black
from pricing_nn.errors import InvalidInput
from pricing_nn.markets.curves import Curve
from pricing_nn.markets.quantiles import KNOTS
from pricing_nn.markets.quote_arbitrage import arbitrage_in
from pricing_nn.markets.smiles import Smiles


def ssvi(k, t):
    theta = 0.0484 * t + (0.0256 - 0.0484) * -(-t).expm1()
    x = k / (theta**0.4 * (1 + theta) ** 0.6)
    return theta / 2 * (1 - 0.7 * x + ((x - 0.7) ** 2 + 0.51).sqrt())


def grid(times, k):
    t, k = torch.meshgrid(*(torch.tensor(x, dtype=torch.float64) for x in (times, k)), indexing="ij")
    return t.flatten(), k.flatten()


def ssvi_table(times=(1 / 12, 0.25, 0.5, 1, 2), strikes=(0.7, 0.8, 0.9, 1, 1.1, 1.2, 1.3)):
    t, k = grid(times, np.log(strikes))
    return t, k, (ssvi(k, t) / t).sqrt()


def vols(smiles, k, t):
    return (smiles.variance(k, t) / t).sqrt()


def dupire(k, w, w_k, w_kk, w_t):
    return w_t / ((1 - k * w_k / (2 * w)) ** 2 - w_k**2 * (1 / w + 1 / 4) / 4 + w_kk / 2)


def by_autograd(variance, k, t):
    k = k.clone().requires_grad_()
    t = t.clone().requires_grad_()
    w = variance(k, t)
    w_k, w_t = torch.autograd.grad(w.sum(), (k, t), create_graph=True)
    return w, w_k, torch.autograd.grad(w_k.sum(), k)[0], w_t


def random_smiles(seed):
    logs = np.random.default_rng(seed).normal(-3.5, 1, (4, len(KNOTS)))
    return Smiles((0.01, 0.5, 0.55, 3), np.exp(logs))


@pytest.mark.parametrize("seed", range(3))
def test_any_numbers_give_prices_with_no_arbitrage(seed):
    smiles = random_smiles(seed)
    t = torch.tensor(np.geomspace(1e-4, 100, 60))[:, None]
    k = torch.linspace(-6, 6, 151, dtype=torch.float64).sinh() / 40
    w = smiles.variance(k, t)
    calls = black.otm_price(-k, w.sqrt()) * k.exp() + (1 - k.exp()).relu()
    slopes = calls.diff() / k.exp().diff()
    assert (w.diff(dim=0) > 0).all()
    assert slopes.min() > -1 - 1e-9 and slopes.max() <= 0
    assert slopes.diff().min() > -1e-9
    assert (smiles.local_variance(k, t) > 0).all()


def test_the_derivatives_are_those_of_the_variance():
    smiles = random_smiles(3)
    t, k = grid([0.001, 0.3, 0.52, 20], [-4, -0.5, -0.01, 0, 0.02, 0.3, 2])
    expected = by_autograd(smiles.variance, k, t)
    for found, wanted in zip(smiles.derivatives(k, t), expected):
        torch.testing.assert_close(found, wanted, rtol=1e-5, atol=1e-6)
    torch.testing.assert_close(smiles.local_variance(k, t), dupire(k, *expected), rtol=1e-4, atol=0)


def test_a_price_is_the_integral_of_the_payoff():
    widths = 0.25 - 0.1 * np.tanh(KNOTS)
    smiles = Smiles((1.0,), [widths**2])
    levels = np.cumsum([0, *((widths[1:] + widths[:-1]) / 2 * np.diff(KNOTS))])

    def g(z):
        cell = np.searchsorted(KNOTS, z) - 1
        return levels[cell] + (z - KNOTS[cell]) * (widths[cell] + np.interp(z, KNOTS, widths)) / 2

    def above(score, strike):
        def payoff(z):
            return (math.exp(g(z)) - strike) * math.exp(-z * z / 2)

        return quad(payoff, score, 10, points=[z for z in KNOTS if score < z < 10], limit=200)[0]

    mean = above(-10, 0) / math.sqrt(2 * math.pi)
    for k in (-0.6, 0.0, 0.4):
        strike = mean * math.exp(k)
        call = above(brentq(lambda z, strike=strike: g(z) - math.log(strike), -9, 9), strike) / above(-10, 0)
        width = smiles.variance(k, 1.0).sqrt().item()
        d1 = -k / width + width / 2
        assert norm.cdf(d1) - math.exp(k) * norm.cdf(d1 - width) == pytest.approx(call, rel=1e-9)


def test_equal_widths_are_lognormal_even_where_prices_underflow():
    smiles = Smiles((1.0,), [[0.04] * len(KNOTS)])
    t, k = grid([1e-9, 1e-4, 1, 100], [-math.inf, -3, -0.1, 0, 1e-9, 0.5, 10])
    torch.testing.assert_close(smiles.variance(k, t), 0.04 * t, rtol=1e-8, atol=0)
    torch.testing.assert_close(smiles.local_variance(k, t), torch.full_like(t, 0.04), rtol=1e-6, atol=0)
    assert smiles.variance(0.3, 0.0) == 0


def test_a_wild_surface_stays_finite_for_a_century():
    smiles = Smiles((0.1,), [1 + np.square(KNOTS)])
    t, k = grid([1, 10, 100], [-20, -0.1, 0, 20])
    assert torch.stack(smiles.derivatives(k, t)).isfinite().all()
    assert (smiles.local_variance(k, t) >= 0).all()


def test_results_keep_the_shape_and_type_of_their_arguments():
    smiles = random_smiles(0)
    t = torch.linspace(2, 0.1, 600)  # more than are read at once
    found = smiles.variance(torch.tensor([[-0.1], [0.1]]), t)
    assert found.shape == (2, 600) and found.dtype == torch.float32
    assert found[1, [0, -1]].tolist() == pytest.approx(smiles.variance(0.1, t[[0, -1]]).tolist())
    assert smiles.local_variance(torch.zeros(0), 1.0).shape == (0,)


def test_a_clean_table_gives_its_surface_and_local_volatility():
    t, k, vol = ssvi_table()
    smiles = Smiles.fit(t, k, vol)
    assert (vols(smiles, k, t) - vol).abs().max() < 1e-5
    t, k = grid([0.17, 0.4, 0.75, 1.3], [-0.28, -0.15, -0.05, 0.05, 0.14])
    assert (vols(smiles, k, t) - (ssvi(k, t) / t).sqrt()).abs().max() < 5e-4
    exact = dupire(k, *by_autograd(ssvi, k, t))
    assert ((smiles.local_variance(k, t) / exact).sqrt() - 1).abs().max() < 0.02


def test_quotes_from_a_day_to_thirty_years_are_matched_far_from_the_money():
    t, k, vol = ssvi_table([1 / 365, 1 / 12, 1, 30], [0.5, 0.8, 0.95, 1, 1.05, 1.2, 2])
    assert (vols(Smiles.fit(t, k, vol), k, t) - vol).abs().max() < 1e-5


def test_three_quotes_give_wings_that_carry_the_skew_on():
    smiles = Smiles.fit(*ssvi_table([1], [0.8, 1, 1.2]))
    t, k = grid([1], np.log([0.5, 0.7, 0.9, 1.3]))
    assert (vols(smiles, k, t) - (ssvi(k, t) / t).sqrt()).abs().max() < 0.015
    assert abs(vols(smiles, 0.0, 1e-3) - vols(smiles, 0.0, 1.0)) < 1e-3


def test_one_strike_an_expiry_is_a_curve():
    curve = Curve([0.25, 1, 3], [0.3, 0.15, 0.25])  # with no variance in the second period
    smiles = Smiles.fit(curve.times, [0.01, -0.02, 0.1], curve.values)
    t, k = grid([0, 0.1, 0.25, 0.6, 2, 9], [-1, 0.3])
    torch.testing.assert_close(smiles.variance(k, t), curve.total(t, 2), rtol=1e-14, atol=0)
    torch.testing.assert_close(smiles.local_variance(k, t), curve.slope(t, 2), rtol=0, atol=1e-15)


def test_a_mistyped_quote_is_named_and_does_not_bend_the_rest():
    t, k, vol = ssvi_table()
    assert not np.any(arbitrage_in(t, k, vol))
    typed = vol.clone()
    typed[17] += 0.1
    found = arbitrage_in(t, k, typed)
    assert np.flatnonzero(found.butterfly).tolist() == np.flatnonzero(found.calendar).tolist() == [17]
    assert not np.any(arbitrage_in(t, k, typed, spread=0.1))
    assert (vols(Smiles.fit(t, k, typed), k, t) - vol).abs().max() < 1e-3


def test_a_term_structure_that_falls_is_named_and_fitted():
    quotes = ([1.0, 2.0, 3.0], [0.0, 0.1, 0.2], [0.3, 0.2, 0.25])
    assert arbitrage_in(*quotes).calendar.tolist() == [True, False, False]
    smiles = Smiles.fit(*quotes)
    w = smiles.variance(0.0, quotes[0])
    assert smiles.flat and 0.08 < w[0] < w[1] < 0.09
    assert vols(smiles, 0.0, 3.0).item() == pytest.approx(0.25, abs=1e-4)


def test_wide_quotes_count_for_less():
    t, k, vol = ssvi_table([1])
    spread = [0.001] * 7 + [0.05] * 7
    smiles = Smiles.fit(t.repeat(2), k.repeat(2), torch.cat([vol, vol + 0.02]), spread)
    assert (vols(smiles, k, t) - vol).abs().max() < 5e-4


def test_smiles_are_values_that_do_not_depend_on_the_order_of_the_quotes():
    quotes = ssvi_table([0.5, 1], [0.9, 1, 1.1])
    smiles = Smiles.fit(*quotes)
    stored = Smiles(**json.loads(json.dumps(asdict(smiles))))
    assert len({smiles, stored, pickle.loads(pickle.dumps(smiles))}) == 1
    assert smiles == Smiles.fit(*(x.flip(0) for x in quotes))


@pytest.mark.parametrize(
    ("quotes", "words"),
    [
        (([1, 1], [0, 0.1], [0.2, 20]), "Quote 2 has a vol of 20"),
        ((0, 0, 0.2), "maturity of 0"),
        ((1, [0, math.nan], 0.2), "Quote 2 has a log"),
        ((1, 0, 0.2, -0.01), "spread of -0.01"),
        (([1, 2], [0, 0, 0], 0.2), "shapes differ"),
        (([], [], []), "0 quotes"),
        ((50, [0, 1], [2, 3]), "too high for a smile"),
    ],
)
def test_bad_quotes_are_refused_by_name(quotes, words):
    with pytest.raises(InvalidInput, match=words):
        Smiles.fit(*quotes)


def test_numbers_that_would_break_the_proof_are_refused():
    with pytest.raises(InvalidInput, match="not above 0"):
        Smiles((1.0,), [[0.04] * (len(KNOTS) - 1) + [-0.01]])
