"""Prices under any local variance, by finite differences on a modest grid, so that every form is judged alike."""

import numpy as np
import torch
from scipy.linalg import solve_banded

from pricing_nn import black

N_NODES = 200
STEPS_A_YEAR = 100
LEAST_STEPS = 30


def otm_prices(k, width):
    """Over the forward."""
    return black.otm_price(torch.as_tensor(-k), torch.as_tensor(width)).numpy() * np.exp(k)


def implied_vols(k, t, price):
    """From prices out of the money. A price of 0 or less has a vol of 0."""
    share = (price / np.exp(k)).clip(0, None)
    return black.implied_width(torch.as_tensor(-k), torch.as_tensor(share)).numpy() / np.sqrt(t)


def log_strikes(scale, low, high, n_nodes):
    """Densest within `scale` of the forward, which is a node."""
    ends = np.arcsinh(np.array([low, high]) / scale)
    gap = (ends[1] - ends[0]) / (n_nodes - 1)
    return scale * np.sinh(gap * (np.arange(n_nodes) + round(ends[0] / gap)))


def second_differences(nodes):
    """The three diagonals of K^2 / 2 d^2/dK^2, at the inner nodes."""
    strikes = np.exp(nodes)
    gaps = np.diff(strikes)
    factor = strikes[1:-1] ** 2 / (gaps[:-1] + gaps[1:])
    below = factor / gaps[:-1]
    above = factor / gaps[1:]
    return below, -below - above, above


def forward_prices(local_variance, nodes, times):
    """Dupire's equation for the prices out of the money, by Crank-Nicolson after two implicit steps."""
    below, middle, above = second_differences(nodes)
    intrinsic = (1 - np.exp(nodes)).clip(min=0)
    source = np.where(nodes[1:-1] == 0, below * intrinsic[:-2], 0.0)
    variances = local_variance(nodes[None, 1:-1], (times[:-1, None] + times[1:, None]) / 2)
    prices = np.zeros(len(nodes))
    for step, spread in enumerate(variances * np.diff(times)[:, None]):
        implicit = spread if step < 2 else spread / 2
        bends = below * prices[:-2] + middle * prices[1:-1] + above * prices[2:]
        bands = [np.roll(-implicit * above, 1), 1 - implicit * middle, np.roll(-implicit * below, -1)]
        prices[1:-1] += solve_banded((1, 1), np.array(bands), spread * (bends + source))
    return prices


def repriced_vols(local_variance, maturity, k, vol):
    """Each expiry on a grid of its own, whose steps take no notice of the earlier expiries."""
    result = np.empty(len(k))
    for t in np.unique(maturity):
        own = maturity == t
        widths = vol[own] * np.sqrt(t)
        reach = 6 * widths.max()
        nodes = log_strikes(widths.min(), min(k[own].min(), 0) - reach, max(k[own].max(), 0) + reach, N_NODES)
        times = t * np.linspace(0, 1, max(LEAST_STEPS, round(STEPS_A_YEAR * t)) + 1) ** 2
        vols = implied_vols(nodes, t, forward_prices(local_variance, nodes, times))
        result[own] = np.interp(k[own], nodes, vols)
    return result
