"""Two small networks as surfaces: one for the implied variance, and one for the local variance."""

import numpy as np
import torch
from scipy.linalg import solve_banded

from benchmarks.surfaces import forms, repricing

WIDTH = 24
N_EVALUATIONS = 400  # of L-BFGS


def _network():
    """Of k and t, and 0 at first."""
    torch.manual_seed(0)
    layers = [torch.nn.Linear(2, WIDTH), torch.nn.Tanh(), torch.nn.Linear(WIDTH, WIDTH), torch.nn.Tanh()]
    net = torch.nn.Sequential(*layers, torch.nn.Linear(WIDTH, 1)).double()
    torch.nn.init.zeros_(net[-1].weight)

    def read(k, t):
        features = torch.broadcast_tensors((5 * k / t.sqrt()).asinh(), (t + 0.01).log() / 2)
        return net(torch.stack(features, -1))[..., 0]

    return net, read


def _train(net, loss):
    optimizer = torch.optim.LBFGS(
        net.parameters(), max_iter=N_EVALUATIONS, max_eval=N_EVALUATIONS, line_search_fn="strong_wolfe"
    )

    def closure():
        optimizer.zero_grad()
        value = loss().log()
        value.backward()
        return value

    optimizer.step(closure)
    net.requires_grad_(False)


def _soft_l1(misses):
    return ((1 + misses.square()).sqrt() - 1).mean()


def implied_network(quotes):
    """SSVI times a network, with penalties for arbitrage on a grid."""
    net, read = _network()
    maturity, k, vol, doubt = (torch.tensor(x) for x in (*quotes[:3], quotes.doubt))
    times, _, totals = quotes.at_the_money()
    level = np.mean(totals / times)

    def variance(k, t):
        return forms.ssvi_slice(k, level * t, (level * t).sqrt(), -0.6) * read(k, t).exp()

    grid_t = torch.tensor(np.geomspace(times[0] / 4, times[-1], 16))[:, None]
    grid_k = torch.linspace(-8, 4, 40) * (level * grid_t).sqrt()

    def loss():
        misses = ((variance(k, maturity) / maturity).sqrt() - vol) / doubt
        w_t, density = forms.dupire_terms(variance, grid_k, grid_t)
        return _soft_l1(misses) + 1e3 * ((-w_t / level).relu().square() + (-density).relu().square()).mean()

    _train(net, loss)
    return forms.from_variance(lambda k, t: variance(torch.tensor(k), torch.tensor(t)).numpy(), quotes)


class _Tridiagonal(torch.autograd.Function):
    """x from (1 - spread D) x = right, where D has the three `diagonals`."""

    @staticmethod
    def forward(ctx, spread, right, diagonals):
        ctx.rows = np.array([[0], [1], [0]]) - spread.numpy() * diagonals
        ctx.diagonals = diagonals
        bands = [np.roll(ctx.rows[2], 1), ctx.rows[1], np.roll(ctx.rows[0], -1)]
        ctx.x = solve_banded((1, 1), np.array(bands), right.numpy())
        return torch.tensor(ctx.x)

    @staticmethod
    def backward(ctx, grad):
        adjoint = solve_banded((1, 1), ctx.rows, grad.numpy())
        bends = (ctx.diagonals * np.lib.stride_tricks.sliding_window_view(np.pad(ctx.x, 1), len(ctx.x))).sum(
            0
        )
        return torch.tensor(adjoint * bends), torch.tensor(adjoint), None


def local_network(quotes):
    """A positive local variance, fitted through Dupire's forward equation by the implicit midpoint rule."""
    net, read = _network()
    expiries, expiry, totals = quotes.at_the_money()
    level = np.mean(totals / expiries)
    reach = 5 * totals[-1] ** 0.5
    nodes = repricing.log_strikes(totals[0] ** 0.5, quotes.k.min() - reach, quotes.k.max() + reach, 160)
    times = np.union1d(expiries, np.geomspace(expiries[0] / 100, expiries[-1], 48))
    diagonals = np.array(repricing.second_differences(nodes))
    source = torch.tensor(np.where(nodes[1:-1] == 0, -diagonals[0] * np.expm1(nodes[:-2]), 0.0))
    periods = torch.tensor(np.diff(times, prepend=0))[:, None]
    middles = torch.tensor(times)[:, None] - periods / 2
    place = np.interp(quotes.k, nodes[1:-1], np.arange(len(nodes) - 2))
    rows = np.searchsorted(times, expiries)[expiry]
    width = quotes.vol * np.sqrt(quotes.maturity)
    quoted = repricing.otm_prices(quotes.k, width)
    log_vega = np.log(repricing.otm_prices(quotes.k, width * 1.0001) / quoted) / (1e-4 * quotes.vol)

    def local_variance(k, t):
        return level * (5 * (read(k, t) / 5).tanh()).exp()

    def log_prices():
        prices = [torch.zeros_like(source)]
        for half in local_variance(torch.tensor(nodes[1:-1]), middles) * periods / 2:
            middle = _Tridiagonal.apply(half, prices[-1] + half * source, diagonals)
            prices.append(2 * middle - prices[-1])
        logs = torch.stack(prices[1:]).clamp(min=1e-30).log()
        cell = place.astype(int)
        return logs[rows, cell].lerp(logs[rows, cell + 1], torch.tensor(place - cell))

    _train(
        net,
        lambda: _soft_l1((log_prices() - torch.tensor(quoted).log()) / torch.tensor(log_vega * quotes.doubt)),
    )
    vols = repricing.implied_vols(quotes.k, quotes.maturity, log_prices().exp().numpy())
    return forms.Fitted(vols, lambda k, t: local_variance(torch.tensor(k), torch.tensor(t)).numpy())
