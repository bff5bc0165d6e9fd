"""What every market is.

Shapes: n is trades (or 1, where they share a number), d assets, s the size of the state, m drivers.
"""

import math
import re
from dataclasses import Field
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from pricing_nn.errors import Unsupported
from pricing_nn.kernels import kernel
from pricing_nn.values import Parameter


class Market:
    """A frozen dataclass of numbers, one of which is `rate`. Any of them may be a `Range`.

    The methods need a market that is bound to trades: its fields are then tensors with a first axis of n or 1.
    """

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    rate: Parameter  # at which payments are discounted

    states: ClassVar[tuple[str, ...]] = ()  # the fields that move, such as Heston's variance
    scales_with_spot: ClassVar[bool] = False  # whether twice the spots give twice the paths
    steps_a_year: ClassVar[int] = 24  # with which a simulation begins; 0 if a step of any length is exact
    weak_order: ClassVar[float] = 1  # the bias of a price falls as this power of the steps' length
    most_deviations: ClassVar[float] = math.inf  # from the forward to a strike that a pricer covers

    @classmethod
    def name(cls) -> str:
        """In configs, books and files: RoughBergomi is rough_bergomi."""
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()

    def in_words(self) -> str:
        """For messages."""
        return type(self).__name__

    def discount(self, time: Tensor) -> Tensor:
        """(n,) -> (n,)."""
        return torch.exp(-self.rate * time)

    def accrued(self, times: Tensor) -> Tensor:
        """(n or 1, k) -> (n or 1, k): the integral of the rate up to each time."""
        return self.rate[:, None] * times

    def short_rate(self, t: Tensor) -> Tensor:
        """(n or 1,): the rate just after the time t (n or 1,)."""
        return self.rate

    def asset_terms(self) -> dict[str, tuple[object, ...]]:
        """By their keywords, the terms that are no numbers and have one entry for all assets, or one for each."""
        return {}

    def n_drivers(self, spot: Tensor) -> int:
        """How many independent normals a step takes, for spots (n, d)."""
        raise NotImplementedError

    def forward(self, spot: Tensor, time: Tensor) -> Tensor:
        """(n, d), (n,) -> (n, d): the spots' means at `time`. Only a ruler, unless it scales with the spot."""
        raise NotImplementedError

    def typical_vol(self, spot: Tensor, time: Tensor) -> Tensor:
        """(n, d), (n,) -> (n or 1, d). Only a ruler, for bumps, features and sampling."""
        raise NotImplementedError

    def shifted_vol(self, change: Tensor) -> Self:
        """With `change` (n or 1, d) added to each asset's volatility: what vega and scenarios mean here."""
        raise Unsupported(f"{type(self).__name__} has no volatility to shift. Give it a method shifted_vol.")

    @classmethod
    def has_vol(cls) -> bool:
        return cls.shifted_vol is not Market.shifted_vol

    def simulate(self, spot: Tensor, times: Tensor, normals: Tensor, kept: list[int]) -> Tensor:
        """The spots and then the states, (paths, n, kept, s), on the columns `kept` of `times` (n or 1, steps + 1).

        `normals` are (m, paths, steps), or have a first axis for the trades. Column 0 is today.
        """
        raise NotImplementedError


class Diffusion(Market):
    """dx = drift(t, x) dt + diffusion(t, x) dW, where x is the spots and then the states, and W is independent.

    A subclass gives its numbers and those two methods. They serve both its paths and its PDE:

    >>> from dataclasses import dataclass
    >>> @dataclass(frozen=True)
    ... class CEV(Diffusion):
    ...     scale: float
    ...     power: float
    ...     rate: float = 0.0
    ...
    ...     def drift(self, t, x):
    ...         return self.rate[:, None] * x
    ...
    ...     def diffusion(self, t, x):
    ...         return (self.scale[:, None] * x ** self.power[:, None])[..., None]
    """

    def drift(self, t: Tensor, x: Tensor) -> Tensor:
        """A year, (..., n, s), at the time t (n or 1,) in years from today and the state x (..., n, s)."""
        raise NotImplementedError(f"{type(self).__name__} must define drift(self, t, x).")

    def diffusion(self, t: Tensor, x: Tensor) -> Tensor:
        """Each entry's move for a unit move of each driver, (..., n, s, m)."""
        raise NotImplementedError(f"{type(self).__name__} must define diffusion(self, t, x).")

    def state_covariance(self, t: Tensor, x: Tensor) -> Tensor:
        """Of dx, a year: (..., n, s, s)."""
        diffusion = self.diffusion(t, x)
        return diffusion @ diffusion.mT

    def today(self, spot: Tensor) -> Tensor:
        """The state x (n, s), from spots (n or 1, d)."""
        states = (getattr(self, name) for name in self.states)
        parts = [spot, *(state.reshape(state.shape[0], -1) for state in states)]
        n = max(value.shape[0] for value in (spot, *vars(self).values()) if isinstance(value, Tensor))
        return torch.cat([part.expand(n, -1) for part in parts], 1)

    def n_drivers(self, spot: Tensor) -> int:
        return self.diffusion(spot.new_zeros(1), self.today(spot)).shape[-1]

    def forward(self, spot: Tensor, time: Tensor) -> Tensor:
        """As if each spot kept today's rate of growth."""
        growth = self.drift(spot.new_zeros(1), self.today(spot))[:, : spot.shape[1]] / _positive(spot)
        return spot * torch.exp(growth * time[:, None])

    def typical_vol(self, spot: Tensor, time: Tensor) -> Tensor:
        """Today's."""
        diffusion = self.diffusion(spot.new_zeros(1), self.today(spot))[:, : spot.shape[1]]
        return (diffusion.norm(dim=2) / _positive(spot)).clamp(max=5)

    def step(self, t: Tensor, dt: Tensor, x: Tensor, z: Tensor, n_assets: int) -> Tensor:
        """x (paths, n, s) after `dt` (n or 1,) years, from normals z (paths, n or 1, m).

        Euler's scheme: in logs for the spots, which so stay positive, and at 0 stay there; plain for the states.
        """
        diffusion, dt = self.diffusion(t, x), dt[:, None]
        drifted = self.drift(t, x) * dt
        noise = (diffusion * z[:, :, None]).sum(3) * dt.sqrt()
        spot = x[..., :n_assets]
        variance = (diffusion[:, :, :n_assets] / _positive(spot)[..., None]).square().sum(3) * dt
        # Near 0 a volatility may have no bound, and rare huge paths would hold the mean. So it is capped.
        shrink = (variance / _MOST_STEP_VARIANCE).clamp(min=1).rsqrt()
        move = drifted[..., :n_assets] + noise[..., :n_assets] * shrink
        log_move = move / _positive(spot) - variance.clamp(max=_MOST_STEP_VARIANCE) / 2
        moved = torch.where(spot > _LEAST_SPOT, spot * log_move.exp(), 0.0)
        return torch.cat([moved, (x + drifted + noise)[..., n_assets:]], 2)

    def simulate(self, spot: Tensor, times: Tensor, normals: Tensor, kept: list[int]) -> Tensor:
        normals = normals if normals.ndim == 4 else normals[None]
        # In memory the paths run fastest, so that every operation is on long rows.
        by_step = normals.permute(3, 1, 0, 2).contiguous()
        today = self.today(spot)
        n = max(len(today), len(times), len(normals))
        x = today.expand(n, -1).T[:, :, None].repeat(1, 1, normals.shape[2])
        places = {column: place for place, column in enumerate(kept)}
        found = x.new_empty(len(kept), *x.shape)
        if 0 in places:
            found[0] = x
        for step, (t, dt, z) in enumerate(zip(times.T, times.diff().T, by_step)):
            x = _step(self, t, dt, x, z, spot.shape[1])
            if step + 1 in places:
                found[places[step + 1]] = x
        return found.permute(3, 2, 0, 1)


@kernel
def _step(market: Diffusion, t: Tensor, dt: Tensor, x: Tensor, z: Tensor, n_assets: int) -> Tensor:
    """`market.step`, with the axes of x and z reversed."""
    return market.step(t, dt, x.permute(2, 1, 0), z.permute(2, 1, 0), n_assets).permute(2, 1, 0).contiguous()


_MOST_STEP_VARIANCE = 2.0  # of a log spot
_LEAST_SPOT = 1e-18  # whose square is a float32


def _positive(spot: Tensor) -> Tensor:
    return spot.clamp(min=_LEAST_SPOT)
