"""The surrogate for a call, put or digital on one asset under any diffusion."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import Jump
from pricing_nn.markets import Diffusion
from pricing_nn.networks import MAX_NETWORK_SIZE
from pricing_nn.problem import Problem, Trades, sample
from pricing_nn.surrogates.gated import Gated, Parts
from pricing_nn.surrogates.kink import bends_at_a_positive_spot, kink_terms
from pricing_nn.surrogates.size import Size, fitted
from pricing_nn.surrogates.smoothing import LEAST_VARIANCE, floored, kink_distance, sharpened, squashed

_BUMP = 1e-3  # of a spot or of a state's usual size, over which the market's slopes are taken
_AGEING_STEPS = 12


class Outline(NamedTuple):
    """What the drift and the diffusion say of a trade's life, roughly. Each is (n,)."""

    forward: Tensor
    variance: Tensor  # of the log spot at the strike, a year, halfway through the life
    early_share: Tensor  # from 0 to 1: a half if the variance is the same early in the life
    skew: Tensor  # how far the log variance moves over the life along with the spot
    unrest: Tensor  # the variance of the log variance over the life


class DiffusionSurrogate(Gated):
    """The payoff smoothed over the market's own width, plus a gate times the network.

    With F the forward, K the strike, w the width and z = log(F / K) / w, a call is

        discount x ((F - K) sigmoid(z / 0.6 + ...) + w 2 F K / (F + K) / (1 + z^2 / 9) x network)

    The gate vanishes at expiry and at a spot of 0. Its tails are fat, since a smile's are. The features are z, w,
    the `Outline`, and every state and ranged number as it is, so that any two trades can be told apart.
    """

    form = "diffusion"
    markets = (Diffusion,)
    max_assets = 1
    models = ("pinn",)  # labels would take the stepped engine hours
    has_costly_parts = True

    def __init__(
        self, problem: Problem, network: dict[str, Any], most_weights: int = MAX_NETWORK_SIZE
    ) -> None:
        self.state_sizes = [max(map(abs, problem.ends(name))) or 1.0 for name in problem.market.states]
        self.numbers = sorted({*problem.market.states, *problem.ranges} - {"spot", "maturity"})
        super().__init__(problem, network, most_weights)

    @classmethod
    def fits(cls, problem: Problem) -> bool:
        return bends_at_a_positive_spot(problem)

    @classmethod
    def default_size(cls, problem: Problem, model: str) -> Size:
        n_inputs = len({"spot", "maturity", *problem.market.states, *problem.ranges})
        return fitted(16, 3, 2500, 200, 4) if n_inputs <= 2 else fitted(22, 3, 4000, 200, 2)

    def outline(self, trades: Trades) -> Outline:
        """The spot and the states follow their drifts, each slowed by its own pull towards a mean.

        Variances are taken at the strike, so that the width does not depend on the spot.
        """
        market = trades.market
        assert isinstance(market, Diffusion)
        now = torch.zeros_like(trades.maturity)
        life = trades.maturity[:, None] + LEAST_VARIANCE
        spot = floored(trades.spot)
        strike = _kink(trades)[:, None]
        at_strike = torch.cat([strike, *(_column(trades, name)[:, None] for name in market.states)], 1)
        sizes = torch.cat([strike, *(torch.full_like(strike, size) for size in self.state_sizes)], 1)
        n_entries = 1 + len(self.state_sizes)
        eye = torch.eye(n_entries, dtype=spot.dtype, device=spot.device)
        bumps = _BUMP * sizes * eye[:, None]  # (s, n, s)
        is_spot = eye[0]

        def log_drift(x: Tensor) -> Tensor:
            """With the spot's as a rate of growth."""
            return market.drift(now, x) / (is_spot * x + 1 - is_spot)

        drifts = log_drift(torch.cat([at_strike[None], at_strike + bumps]))
        own_changes = ((drifts[1:] - drifts[0]) * eye[:, None]).sum(0)
        reversion = -own_changes / (_BUMP * (is_spot + (1 - is_spot) * sizes))
        memory = _memory(life, reversion)
        state_drift = (1 - is_spot) * drifts[0]
        early = at_strike + state_drift * _memory(life / 8, reversion)
        halfway = at_strike + state_drift * _memory(life / 2, reversion)

        diffusion = market.diffusion(now, torch.cat([early[None], halfway[None], halfway + bumps]))
        variances = (diffusion[:, :, 0] / strike).square().sum(2) + LEAST_VARIANCE  # (2 + s, n)
        variance = variances[1]
        slopes = (variances[2:] / variance - 1).T / (_BUMP * sizes)  # of the log variance
        moves = ((slopes * memory / life.sqrt())[:, :, None] * diffusion[1]).sum(1)  # (n, drivers)
        growth = log_drift(torch.cat([spot, halfway[:, 1:]], 1))[:, 0]
        return Outline(
            forward=spot[:, 0] * (growth * memory[:, 0]).clamp(-20, 20).exp(),
            variance=variance,
            early_share=variances[0] / (variances[0] + variance),
            skew=(moves * diffusion[1, :, 0] / strike).sum(1) / variance.sqrt(),
            unrest=moves.square().sum(1),
        )

    def raw_parts(self, trades: Trades) -> Parts:
        shape = trades.payoff.shape()
        assert shape is not None
        outline = self.outline(trades)
        forward = outline.forward
        strike = _kink(trades)
        width = (outline.variance * trades.maturity + LEAST_VARIANCE).sqrt()
        gap = (forward / strike).log()
        distance = gap / width
        step = torch.sigmoid(shape.sign * sharpened(kink_distance(gap, width), width))
        reach = distance / (1 + outline.unrest).sqrt().sqrt()  # a restless variance has fatter tails
        tails = 2 * forward / (forward + strike) / (1 + reach.square() / 9)
        if isinstance(shape, Jump):
            paid = forward if shape.cash is None else trades.rows(shape.cash)
            gate = self._size(trades) * tails
        else:
            paid = shape.sign * self._size(trades) * (forward / strike - 1)
            gate = self._size(trades) * width * tails
        features = [
            squashed(reach, 4),
            (reach / 2).tanh(),
            (gap / 2).tanh(),
            width,
            (trades.maturity / self.problem.longest + LEAST_VARIANCE).sqrt(),
            outline.early_share,
            outline.skew / (4 + outline.unrest).sqrt(),
            (1 + outline.unrest).log(),
            *(_column(trades, name) for name in self.numbers),
        ]
        discount = trades.discount()
        return Parts(discount * paid * step, (discount * gate)[:, None], torch.stack(features, 1)[:, None])

    def _size(self, trades: Trades) -> Tensor:
        """(n,): the cash of a digital, or else the strike."""
        shape = trades.payoff.shape()
        assert shape is not None
        return trades.rows(shape.cash if isinstance(shape, Jump) and shape.cash is not None else shape.strike)

    def training_points(self, n: int, rng: np.random.Generator) -> Trades:
        """Trades of the domain at a later date, as the market itself moves them. Most are then put near the strike."""
        longest = self.problem.longest
        # Crowded at both ends: kinks are sharpest near expiry, and errors largest far from it.
        left = torch.from_numpy(longest * (1.03 * rng.beta(0.8, 0.8, n) + 1e-5)).to(self.device)
        trades = sample(self.problem, n, rng, edges=True, device=self.device)
        trades = trades.with_values(spot=trades.spot.clamp(min=1e-2 * self.problem.spot.high), maturity=left)
        trades = _moved(trades, longest * left.new_tensor(rng.random(n)) ** 2, rng)
        outline = self.outline(trades)
        spread = (outline.variance * left * (1 + outline.unrest / 16)).sqrt().clamp(max=1)
        gap = 1.4 * spread * left.new_tensor(rng.standard_t(6, n))
        carry = (outline.forward / trades.spot[:, 0]).log()
        near = _kink(trades) * (gap - carry).clamp(-5, 3).exp()
        is_near = torch.from_numpy(rng.random(n) < 0.75).to(self.device)
        return trades.with_values(spot=torch.where(is_near, near, trades.spot[:, 0])[:, None])

    def error_scale(self, trades: Trades) -> Tensor:
        size = self._size(trades).clamp(min=1e-30) * (trades.spot[:, 0] / _kink(trades)).clamp(min=1).sqrt()
        if isinstance(trades.payoff.shape(), Jump):
            return size
        return size * (trades.maturity / self.problem.longest).clamp(min=1e-6).sqrt()


def _column(trades: Trades, name: str) -> Tensor:
    """(n,): one of the numbers of trades on one asset."""
    value = trades.values()[name]
    return trades.rows(value if value.ndim == 1 else value.flatten(1)[:, 0])


def _kink(trades: Trades) -> Tensor:
    """(n,): the spot at which the payoff bends or jumps."""
    _, weights, strike = kink_terms(trades)
    return strike / weights[:, 0]


def _memory(time: Tensor, reversion: Tensor) -> Tensor:
    """About (1 - exp(-reversion x time)) / reversion, for which a drift lasts. It is smooth at no reversion."""
    half = reversion * time / 2
    return time / (half + (1 + half * half).sqrt())


def _moved(trades: Trades, years: Tensor, rng: np.random.Generator) -> Trades:
    """With the spots and states `years` (n,) on, and further spread than they would be.

    A step is left out if it ends where the spot no longer diffuses, as at 0 or at a negative variance.
    """
    market = trades.market
    assert isinstance(market, Diffusion)
    now = torch.zeros_like(years)
    x = market.today(trades.spot)[None]
    least_spot = 1e-3 * _kink(trades)
    for normals in years.new_tensor(rng.standard_normal((_AGEING_STEPS, 1, len(trades), trades.n_drivers))):
        moved = market.step(now, years / _AGEING_STEPS, x, 1.3 * normals, 1)
        spot = moved[..., 0]
        vol = market.diffusion(now, moved)[:, :, 0].norm(dim=2) / spot
        is_alive = moved.isfinite().all(2) & (spot > least_spot) & (vol > 1e-4) & vol.isfinite()
        x = torch.where(is_alive[..., None], moved, x)
    return trades.at_state(x[0])
