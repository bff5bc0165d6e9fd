"""The surrogate for early exercise: the value of holding on, and a martingale control for the next step."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from pricing_nn.contracts import Linear
from pricing_nn.contracts.dates import MAX_DATES
from pricing_nn.contracts.path import log
from pricing_nn.networks import MAX_NETWORK_SIZE, ResNet
from pricing_nn.problem import Problem, Trades, sample, stream
from pricing_nn.settings import check_count
from pricing_nn.surrogates.path_state import MAX_RANKS
from pricing_nn.surrogates.surrogate import Surrogate

_POWERS = (3.0, 10.0)  # of the means that stand for the assets behind the leaders


class Outlook(NamedTuple):
    """At states (...): what holding on is worth, and how that value moves with the next step's shocks."""

    holding: Tensor
    linear: Tensor  # (..., d)
    square: Tensor  # (..., d)
    cross: Tensor  # (..., d): a direction whose squared shock counts against the value

    def control(self, shocks: Tensor, corr: Tensor) -> Tensor:
        """Of mean zero for correlated normals `shocks` (..., n, steps, d), where `corr` is (n or 1, d, d)."""
        spread = ((self.cross @ corr) * self.cross).sum(-1)
        own = (self.linear * shocks + self.square * (shocks * shocks - 1)).sum(-1)
        return own - ((self.cross * shocks).sum(-1).square() - spread)


class StoppingSurrogate(Surrogate):
    """`settings` has the ResNet's arguments, and `steps`: how many dates stand in for an American's."""

    form = "stopping"
    tolerance = 30.0  # its instant price is a preview, and on many assets its reference is only a lower bound
    fractions: Tensor
    allowed: Tensor  # the dates before maturity on which the payoff may be claimed

    def __init__(
        self, problem: Problem, settings: dict[str, Any], most_weights: int = MAX_NETWORK_SIZE
    ) -> None:
        super().__init__(problem, settings)
        check_count("model.steps", settings["steps"], high=MAX_DATES)
        trades = sample(problem, 2, stream(0, "calibration"))
        self.grid = trades.grid(None if problem.contract.schedules(problem.longest) else settings["steps"])
        self.unit, d = problem.money_unit, problem.n_assets
        self.side = trades.payoff.leader() if d > 1 else 0
        self.n_ranks = min(d, MAX_RANKS) if self.side else d
        self.mixed = [name for name in ("vol", "dividend") if self.side and len(set(problem.ends(name))) > 1]
        self.register_buffer("fractions", torch.tensor(self.grid.fractions), persistent=False)
        self.register_buffer(
            "allowed", torch.zeros(self.grid.n_steps + 1, dtype=torch.bool), persistent=False
        )
        self.allowed[problem.contract.exercise_columns(self.grid)] = True
        features, _, pooled = self._view(trades, trades.spot[None, :, None], slice(1))
        layout = {key: value for key, value in settings.items() if key != "steps"}
        self.network = ResNet(
            features.shape[-1], 1 + 3 * self.n_ranks + len(pooled), **layout, most_weights=most_weights
        )

    @property
    def row_size(self) -> int:
        return self.settings["width"] + 4 * self.problem.n_assets

    def claim(self, trades: Trades, spot: Tensor) -> Tensor:
        """(..., n, dates, d) -> (..., n, dates)."""
        return trades.payoff(spot.transpose(-2, -3)).transpose(-1, -2)

    def _view(self, trades: Trades, spot: Tensor, dates: slice) -> tuple[Tensor, Tensor | None, list[Tensor]]:
        """The features, the assets' ranks, and weights (..., d) that pool the assets."""
        level, order, pooled = log(spot / self.unit), None, []
        claim, left = self.claim(trades, spot) / self.unit, 1 - self.fractions[dates].to(spot)
        columns = [3 * claim, 2 * left - 1, 2 * left.sqrt() - 1]
        columns += [
            (2 * (column - span.middle) / (span.high - span.low))[:, None]
            for span, column in self.problem.range_columns(trades)
        ]
        shape = trades.payoff.shape()
        if self.side:
            if trades.n_assets > 5:
                pooled = [(self.side * power * level).softmax(-1) for power in _POWERS]
                columns += [3 * (self.side * power * level).logsumexp(-1) / power - 1 for power in _POWERS]
            level, order = level.topk(self.n_ranks, largest=self.side > 0)
            columns.append((4 * (level[..., 0] - level[..., 1])).tanh())
            for name in self.mixed:
                columns += (
                    5 * trades.values()[name][:, None].expand(spot.shape).gather(-1, order[..., :3])
                ).unbind(-1)
        elif isinstance(shape, Linear) and trades.n_assets > 1:
            pooled = [spot * trades.rows(shape.weights, trades.n_assets)[:, None] / self.unit]
            columns.append(3 * (pooled[0].sum(-1) - trades.rows(shape.strike)[:, None] / self.unit))
        extra = torch.stack([column.expand(claim.shape) for column in columns], -1)
        return torch.cat([3 * level.clamp(-3, 3), extra], -1), order, pooled

    def holding(self, trades: Trades, spot: Tensor, dates: slice) -> Tensor:
        """(..., n, dates), for spots (..., n, dates, d)."""
        features = self._view(trades, spot, dates)[0]
        return self.unit * self.network(features.flatten(0, -2))[:, 0].view(features.shape[:-1])

    def outlook(self, trades: Trades, spot: Tensor, dates: slice) -> Outlook:
        features, order, pooled = self._view(trades, spot, dates)
        outputs = self.network(features.flatten(0, -2)).contiguous().view(*features.shape[:-1], -1)
        value, *by_rank, pools = outputs.split([1, *[self.n_ranks] * 3, len(pooled)], -1)
        if order is not None:
            by_rank = [torch.zeros_like(spot).scatter(-1, order, weights) for weights in by_rank]
        # Scaled so that the outputs are a delta, a gamma and its cross term, each near 1.
        step = self.fractions.diff()[dates].to(spot) * trades.maturity[:, None]
        move = trades.gbm.vol[:, None] * step.sqrt()[..., None]
        linear = by_rank[0] * spot + self.unit * sum(
            pools[..., k, None] * weights for k, weights in enumerate(pooled)
        )
        square = move * (linear * move / 2 + 0.3 * by_rank[1] * spot)
        return Outlook(
            self.unit * value[..., 0], linear * move, square, by_rank[2] * (move * self.unit).sqrt()
        )

    def stops(self, claim: Tensor, holding: Tensor, dates: slice) -> Tensor:
        """The exercise rule. It never gives an option up for nothing, however low the network values it."""
        return self.allowed[dates] & (claim != 0) & (claim >= holding)

    def forward(self, trades: Trades) -> Tensor:
        holding = self.holding(trades, trades.spot[:, None], slice(1))[:, 0].to(trades.spot)
        return (
            holding.maximum(trades.payoff(trades.spot)) if trades.contract.can_be_claimed_today else holding
        )
