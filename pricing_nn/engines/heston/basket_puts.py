"""A put on a basket under Heston, path by path of the variances.

Given those paths the log spots are normal. Their direction that moves the basket most is integrated exactly, and the
rest is sampled. Puts on each asset alone, whose Fourier prices are known, are the controls: they take out much
of the noise and of each asset's own bias, and are bounded, so that a heavy tail does no harm.

Money is in units of the discounted strike. Shapes: n trades, d assets, p paths, k control strikes.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from pricing_nn import progress
from pricing_nn.contracts import Contract, Linear, digital, european
from pricing_nn.engines.heston.fourier import fourier_price
from pricing_nn.engines.heston.variance_paths import Step, conditional_law
from pricing_nn.markets import Heston
from pricing_nn.normal import cdf, pdf
from pricing_nn.problem import Trades

_STRIKES = (-1.0, 0.0, 1.0, 2.5, 6.0)  # of the controls, in an asset's standard deviations
_BELOW_STRIKES = (-1.6, -0.5, 0.5, 1.6, 3.5)  # likewise: where the asset typically ends under each
_REACH = 12.0  # standard deviations beyond which a root is as good as none
_NUMBERS_IN_CACHE = 2**16


class Controls(NamedTuple):
    """Puts on each asset's growth S / forward. Each is (n, d, k)."""

    strikes: Tensor
    amounts: Tensor


def holdings(trades: Trades) -> Tensor:
    """(n, d): each holding's forward over the strike."""
    shape = trades.payoff.shape()
    assert isinstance(shape, Linear)
    return trades.rows(shape.weights, trades.n_assets) * trades.forward() / trades.rows(shape.strike)[:, None]


def _controls(trades: Trades) -> Controls:
    """Their sum has about the put's mean slope given one asset, as it would be if the basket were lognormal."""
    assert isinstance(trades.market, Heston)
    held = holdings(trades)
    forward = held.sum(1, keepdim=True)
    widths = trades.rows(trades.typical_vol() * trades.maturity.sqrt()[:, None], trades.n_assets)
    loads = held / forward * widths
    covariances = (trades.market.corr * loads[:, None]).sum(2)
    width = (loads * covariances).sum(1, keepdim=True).sqrt()
    corr = (covariances / width).clamp(-0.98, 0.98)[:, :, None]
    distance = (width / 2 - forward.log() / width)[:, :, None]
    chances = cdf((distance - corr * held.new_tensor(_BELOW_STRIKES)) / (1 - corr.square()).sqrt())
    amounts = -chances.diff(append=torch.zeros_like(chances[:, :, :1]))
    strikes = (widths[:, :, None] * (held.new_tensor(_STRIKES) - widths[:, :, None] / 2)).exp()
    return Controls(strikes, held[:, :, None] * amounts)


def _exact(trades: Trades, controls: Controls, payoff: Any) -> Tensor:
    """(n, d): the controls' mean by Fourier's integral, with the class `payoff` in place of each put."""

    def each(value: Tensor) -> Tensor:
        return value.expand_as(controls.strikes).reshape(-1, 1)

    values = trades.values()
    names = ("variance", "mean_variance", "reversion", "vol_of_vol", "spot_vol_corr")
    ones = each(controls.strikes.new_ones(1))
    market = Heston(
        **{name: each(values[name][:, :, None]) for name in names},
        rate=0 * ones[:, 0],
        dividend=0 * ones,
        corr=ones[:, None],
    )
    contract = Contract(payoff(strike=controls.strikes.flatten()))
    alone = Trades(contract, market, ones, each(trades.maturity[:, None, None])[:, 0])
    return (controls.amounts * fourier_price(alone).value.view_as(controls.strikes)).sum(2)


def _cholesky(covariance: Tensor) -> Tensor:
    """Of (n, d, d, p). LAPACK would take ten times as long over so many small matrices."""
    lower = torch.zeros_like(covariance)
    for j in range(covariance.shape[1]):
        column = covariance[:, j:, j] - (lower[:, j:, :j] * lower[:, j, None, :j]).sum(2)
        column[:, 0].clamp_(min=1e-5 * covariance[:, j, j] + 1e-20)
        lower[:, j:, j] = column * column[:, :1].rsqrt()
    return lower


def _split(held: Tensor, mean: Tensor, covariance: Tensor, normals: Tensor) -> tuple[Tensor, Tensor]:
    """log(S / forward) = rest + main z, each (n, d, p), where z is a standard normal and `main` is positive."""
    lower = _cholesky(covariance)
    widths = covariance.diagonal(0, 1, 2).mT.sqrt() + 1e-10
    amounts = held * mean.clamp(-20, 20).exp()
    main = (covariance * amounts[:, None]).sum(2)
    main = (main * ((main * amounts).sum(1, keepdim=True).relu() + 1e-30).rsqrt()).maximum(0.05 * widths)
    direction = torch.zeros_like(main)
    for j in range(main.shape[1]):
        direction[:, j] = (main[:, j] - (lower[:, j, :j] * direction[:, :j]).sum(1)) / lower[:, j, j]
    scale = direction.square().sum(1, keepdim=True).rsqrt()
    main = main * scale
    along = (direction * normals).sum(1, keepdim=True) * scale
    return mean + (lower * normals).sum(2) - main * along, main


def _crossing(logs: Tensor, main: Tensor) -> Tensor:
    """(n, 1, p): the z at which sum exp(logs + main z) is 1. Its log is convex, so Newton's steps are safe."""
    z = torch.zeros_like(logs[:, :1])
    for _ in range(30):
        terms = torch.addcmul(logs, main, z).clamp_(-60, 60).exp_()
        total = terms.sum(1, keepdim=True)
        slope = terms.mul_(main).sum(1, keepdim=True) / total
        previous, z = z, (z - total.log() / slope).clamp(-_REACH, _REACH)
        if (z - previous).abs().max() < 0.02:
            break
    return z


class Puts:
    """The estimator on `n_steps` steps, a half and a quarter as many. With `slopes`, it also gives those in the holdings."""

    def __init__(self, trades: Trades, n_steps: int, slopes: bool = False) -> None:
        self.steps = [Step.of(trades, n_steps // part) for part in (1, 2, 4)]
        self.held = holdings(trades)[:, :, None].float()
        controls = _controls(trades)
        self.controls = Controls(*(part[..., None].float() for part in controls))
        self.exact = {"price": _exact(trades, controls, european.Put).sum(1)}
        if slopes:
            in_assets = _exact(trades, controls, digital.AssetOrNothingPut)
            self.exact["slopes"] = -in_assets / holdings(trades).clamp(min=1e-30)

    def means(self, rows: Tensor, increments: Tensor, normals: Tensor) -> dict[str, Tensor]:
        """From the finest steps' normals (steps, d, p) and the spots' (d, p). The first axis is the kind of step.

        They are the "price" (3, n), and with `slopes` its derivatives "slopes" (3, n, d) and "bends" (3, n, d, d).
        """
        size = max(1, _NUMBERS_IN_CACHE // normals.numel()) if rows.is_cpu else 64
        blocks = []
        for step in self.steps:
            blocks += [self._on_paths(block, step, increments, normals) for block in rows.split(size)]
            increments = increments.unfold(0, 2, 2).sum(-1) * 0.5**0.5
            progress.tick()
        means = {name: torch.cat([block[name] for block in blocks]) for name in blocks[0]}
        means = {name: mean.double().unflatten(0, (len(self.steps), -1)) for name, mean in means.items()}
        return means | {name: means[name] + exact[rows] for name, exact in self.exact.items()}

    def _on_paths(self, rows: Tensor, step: Step, increments: Tensor, normals: Tensor) -> dict[str, Tensor]:
        """Less the controls."""
        held, strikes, amounts = self.held[rows], self.controls.strikes[rows], self.controls.amounts[rows]
        rest, main = _split(held, *conditional_law(step.take(rows), increments), normals)
        z = _crossing(held.log() + rest, main)
        growth = (rest + main.square() / 2).clamp(max=60).exp()
        exercised = growth * cdf(z - main)

        own_z = (strikes.log() - rest[:, :, None]) / main[:, :, None]
        own_cash = (amounts * strikes * cdf(own_z)).sum((1, 2))
        own_assets = growth * (amounts * cdf(own_z - main[:, :, None])).sum(2)
        found = {"price": (cdf(z[:, 0]) - own_cash - (held * exercised - own_assets).sum(1)).mean(1)}
        if "slopes" in self.exact:
            found["slopes"] = (own_assets / held.clamp(min=1e-30) - exercised).mean(2)
            at_kink = (rest + main * z).clamp(max=30).exp()
            slope = (held * main * at_kink).sum(1, keepdim=True)
            density = torch.where(z.abs() < _REACH, pdf(z) / slope, 0)
            found["bends"] = (at_kink * density) @ at_kink.mT / normals.shape[1]
        return found
