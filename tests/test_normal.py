import math

import numpy as np
import pytest
import QuantLib as ql
import torch
from scipy import special, stats

from pricing_nn import normal


def test_the_left_tail_keeps_its_digits():
    x = torch.linspace(-37, 5, 85, dtype=torch.float64)
    assert normal.cdf(x).numpy() == pytest.approx(special.ndtr(x.numpy()), rel=1e-12, abs=0)


def test_the_bivariate_distribution_matches_quantlib():
    rng = np.random.default_rng(0)
    h, k = rng.normal(0, 2, (2, 300)).round(1)  # rounding gives zeros and ties
    rho = np.concatenate([rng.uniform(-1, 1, 260), [-1, 1, 0.9999, -0.9999] * 10])
    expected = [ql.BivariateCumulativeNormalDistributionWe04DP(r)(a, b) for a, b, r in zip(h, k, rho)]
    assert normal.bivariate_cdf(*map(torch.tensor, (h, k, rho))).numpy() == pytest.approx(expected, abs=1e-13)


def test_the_bivariate_derivatives_match_differences():
    inputs = [
        torch.tensor(x, dtype=torch.float64, requires_grad=True)
        for x in ([0.0, 1.2], [0.3, -0.5], [0.5, -0.8])
    ]
    assert torch.autograd.gradcheck(normal.bivariate_cdf, inputs)
    assert torch.autograd.gradgradcheck(normal.bivariate_cdf, inputs)


def test_the_trivariate_distribution_matches_the_orthant_formula_and_scipy():
    rho = torch.tensor([0.3, -0.4, 0.7], dtype=torch.float64)
    orthant = 1 / 8 + rho.asin().sum().item() / (4 * math.pi)
    assert normal.trivariate_cdf(torch.zeros(3).double(), rho, 24).item() == pytest.approx(orthant, abs=1e-10)

    h, corr = [0.5, -0.3, 1.1], [[1, 0.7, -0.4], [0.7, 1, 0.3], [-0.4, 0.3, 1]]
    expected = stats.multivariate_normal(cov=corr, seed=0).cdf(h)  # good to about 1e-5
    assert normal.trivariate_cdf(rho.new_tensor(h), rho, 24).item() == pytest.approx(expected, abs=3e-5)
