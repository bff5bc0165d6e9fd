"""Labels under rough Bergomi: implied volatilities, from paths that the strikes of a smile share."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from pricing_nn import progress
from pricing_nn.black import implied_width
from pricing_nn.engines.bergomi import VarianceNoise, parity_part, simulated_part, unit_grid
from pricing_nn.errors import InvalidInput
from pricing_nn.models.labels import LabelOptions, Labels, Prices, label_source
from pricing_nn.problem import Trades, stream
from pricing_nn.settings import settings
from pricing_nn.simulation.bridge import RankedNoise
from pricing_nn.surrogates.gated import Residuals
from pricing_nn.surrogates.rough_smile import RoughSmileSurrogate, has_ranged_smile

N_STRIKES = 8  # of a smile
N_STEPS = 64
N_PATHS = 2**13
_SMILES_A_DRAW = 4  # those that share their normals


class SmileLabels(Prices):
    """`data` has widths in place of prices. Each is noisy, but the network averages over thousands of smiles."""

    surrogate: RoughSmileSurrogate

    @cached_property
    def data(self) -> tuple[Trades, Tensor]:
        rng = stream(self.seed, "labels")
        n = self.options.n_labels or (16_000 if has_ranged_smile(self.surrogate.problem) else 4000)
        trades = self.surrogate.smile_points(math.ceil(n / N_STRIKES), N_STRIKES, rng)[:n]
        time_values = []
        for part in trades.chunks(_SMILES_A_DRAW * N_STRIKES):
            ranked = RankedNoise(2, unit_grid(N_STEPS), part.spot, rng).draw(N_PATHS)
            time_values.append(_time_value(part, VarianceNoise.of(ranked)))
            progress.tick()
        gap, strike = self.surrogate.raw_parts(trades).terms
        widths = implied_width(gap, torch.cat(time_values) / strike)
        usable = ((widths > 0) & widths.isfinite()).nonzero()[:, 0]  # no path may have come near a strike
        return trades[usable], widths[usable]

    def _misses(self, rows: Tensor, device: torch.device, weight: float) -> Residuals:
        """In volatility, so that the wings count as much as the money."""
        trades, widths = self._moved or self.data
        trades, widths = self._moved = trades.to(device), widths.to(device)
        surrogate = self.surrogate

        def block(chosen: Tensor) -> Callable[[], Tensor]:
            part = trades[chosen]
            parts = surrogate.parts(part)
            scale = (weight / len(rows) / part.maturity).sqrt()
            return lambda: scale * (surrogate.width(parts) - widths[chosen])

        size = max(32, 2**18 // surrogate.row_size)
        return [("labels", block(chosen)) for chosen in rows.to(device).split(size)]


def _time_value(trades: Trades, noise: VarianceNoise) -> Tensor:
    """(n,): the price of the option that is out of the money."""
    intrinsic = trades.discount() * trades.payoff(trades.forward())
    return (parity_part(trades) - intrinsic) + simulated_part(trades, noise)


def smile_labels(surrogate: RoughSmileSurrogate, given: Mapping[str, Any], seed: int) -> Labels:
    """The engine's conditional estimates, or a file's prices."""
    options = settings(LabelOptions, "model", given)
    if options.labels in ("sobol", "payoffs"):
        raise InvalidInput(
            f"model.labels is {options.labels}, which is not for RoughBergomi. Give engine, or a file of prices."
        )
    if options.labels != "engine":
        return label_source(surrogate, given, seed)
    if "label_tolerance" in given:
        raise InvalidInput(
            f"model.label_tolerance has no meaning under RoughBergomi, whose labels take {N_PATHS:,} paths each. "
            "Raise model.n_labels instead."
        )
    return SmileLabels(surrogate, options, seed)
