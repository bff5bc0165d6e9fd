"""The surrogate for early exercise: the value of holding on, and a martingale control for the next step."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from pricing_nn.contracts import Linear
from pricing_nn.contracts.dates import MAX_DATES
from pricing_nn.contracts.path import log
from pricing_nn.networks import MAX_NETWORK_SIZE, ResNet, build_network
from pricing_nn.problem import Problem, Trades, sample, stream
from pricing_nn.settings import check_count
from pricing_nn.surrogates.path_state import MAX_RANKS
from pricing_nn.surrogates.regression import range_features
from pricing_nn.surrogates.surrogate import Surrogate
from pricing_nn.surrogates.walk import network_grid

_POWERS = (3.0, 10.0)  # of the means that stand for the assets behind the leaders


class View(NamedTuple):
    """What the network is shown of states (...)."""

    features: Tensor  # (..., inputs)
    order: (
        Tensor | None
    )  # (..., ranks): the entries of the state that its outputs belong to, if they are ranked
    pools: list[Tensor]  # each (..., d): weights that pool the assets


class Outlook(NamedTuple):
    """At states (...): what holding on is worth, and how that value moves over the next step."""

    holding: Tensor
    linear: Tensor  # (..., s)
    square: Tensor  # (..., s)
    cross: Tensor  # (..., s): a direction whose squared shock counts against the value

    def control(self, surprises: Tensor, shocks: Tensor, corr: Tensor) -> Tensor:
        """linear . surprises + square . (u^2 - 1) - ((cross . u)^2 - its mean), which has mean zero.

        The `shocks` u are normals (..., n, steps, s) with the correlations `corr` (n or 1, s, s).
        """
        cross_variance = ((self.cross @ corr) * self.cross).sum(-1)
        own = (self.linear * surprises + self.square * (shocks * shocks - 1)).sum(-1)
        return own - ((self.cross * shocks).sum(-1).square() - cross_variance)


class StoppingSurrogate(Surrogate):
    """Under GBM. `settings` has the ResNet's arguments, and `steps`: how many dates stand in for an American's.

    A `state` is (..., n, dates, s) on the grid's columns `dates`: the spots, and then the market's own states.
    """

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
        has_dates = bool(problem.contract.schedules(problem.longest))
        self.grid = network_grid(problem, trades, None if has_dates else settings["steps"])
        self.unit = problem.money_unit
        self.side = trades.payoff.leader() if problem.n_assets > 1 else 0
        self.unlike = [name for name in self._asset_numbers() if len(set(problem.ends(name))) > 1]

        allowed = torch.zeros(self.grid.n_steps + 1, dtype=torch.bool)
        allowed[problem.contract.exercise_columns(self.grid)] = True
        self.register_buffer("allowed", allowed, persistent=False)
        self.register_buffer("fractions", torch.tensor(self.grid.fractions), persistent=False)

        today = self.today(trades)
        view = self._view(trades, today[None], slice(1))
        self.n_ranks = (today if view.order is None else view.order).shape[-1]
        n_outputs = 1 + 3 * self.n_ranks + len(view.pools)
        layout = {key: value for key, value in settings.items() if key != "steps"}
        self.network = build_network(ResNet, view.features.shape[-1], n_outputs, layout, most_weights)

    @property
    def row_size(self) -> int:
        return self.network.width + 4 * self.problem.n_assets

    def _asset_numbers(self) -> list[str]:
        """The market's numbers that tell one asset from another once they are ranked."""
        return ["vol", "dividend"]

    def today(self, trades: Trades) -> Tensor:
        """The state on the first date, (n, 1, s)."""
        return trades.spot[:, None]

    def claim(self, trades: Trades, state: Tensor) -> Tensor:
        """The payoff, (..., n, dates)."""
        return trades.payoff(state[..., : trades.n_assets].transpose(-2, -3)).transpose(-1, -2)

    def _market_features(
        self, trades: Trades, state: Tensor, order: Tensor | None, dates: slice
    ) -> list[Tensor]:
        if order is None:
            return []
        by_asset = (trades.values()[name][:, None].expand(state.shape) for name in self.unlike)
        return [
            column for values in by_asset for column in (5 * values.gather(-1, order[..., :3])).unbind(-1)
        ]

    def _view(self, trades: Trades, state: Tensor, dates: slice) -> View:
        """Stored weights depend on the order of these features."""
        d, shape = trades.n_assets, trades.payoff.shape()
        spot = state[..., :d]
        level = log(spot / self.unit)
        claim = self.claim(trades, spot) / self.unit
        left = 1 - self.fractions[dates].to(spot)
        columns = [3 * claim, 2 * left - 1, 2 * left.sqrt() - 1, *range_features(self.problem, trades)]
        order, pools = None, []
        if self.side:
            if d > 5:
                pools = [(self.side * power * level).softmax(-1) for power in _POWERS]
                columns += [3 * (self.side * power * level).logsumexp(-1) / power - 1 for power in _POWERS]
            level, order = level.topk(min(d, MAX_RANKS), largest=self.side > 0)
            columns.append((4 * (level[..., 0] - level[..., 1])).tanh())
        elif isinstance(shape, Linear) and d > 1:
            pools = [spot * trades.rows(shape.weights, d)[:, None] / self.unit]
            columns.append(3 * (pools[0].sum(-1) - trades.rows(shape.strike)[:, None] / self.unit))
        columns += self._market_features(trades, state, order, dates)
        others = torch.stack([column.expand(claim.shape) for column in columns], -1)
        return View(torch.cat([3 * level.clamp(-3, 3), others], -1), order, pools)

    def holding(self, trades: Trades, state: Tensor, dates: slice) -> Tensor:
        """The value of holding on, (..., n, dates)."""
        features = self._view(trades, state, dates).features
        return self.unit * self.network(features.flatten(0, -2))[:, 0].view(features.shape[:-1])

    def _outputs(self, trades: Trades, state: Tensor, dates: slice) -> tuple[Outlook, Tensor | int]:
        """The network's own numbers, each near 1; and the pools' slopes in the log spots (..., d), in money."""
        features, order, pools = self._view(trades, state, dates)
        outputs = self.network(features.flatten(0, -2)).contiguous().view(*features.shape[:-1], -1)
        value, *slopes, pool_slopes = outputs.split([1, *[self.n_ranks] * 3, len(pools)], -1)
        if order is not None:
            slopes = [torch.zeros_like(state).scatter(-1, order, by_rank) for by_rank in slopes]
        pooled = sum(pool_slopes[..., k, None] * weights for k, weights in enumerate(pools))
        return Outlook(value[..., 0], *slopes), self.unit * pooled  # type: ignore[return-value]

    def _lengths(self, trades: Trades, dates: slice) -> Tensor:
        """Of the steps that begin on the dates, (n or 1, dates), in years."""
        return self.fractions.diff()[dates].to(trades.spot) * trades.maturity[:, None]

    def outlook(self, trades: Trades, state: Tensor, dates: slice) -> Outlook:
        """Scaled so that the network's outputs are a delta, a gamma and its cross term."""
        (value, delta, gamma, cross), pooled = self._outputs(trades, state, dates)
        width = trades.gbm.vol[:, None] * self._lengths(trades, dates).sqrt()[..., None]
        log_slope = delta * state + pooled
        square = width * (log_slope * width / 2 + 0.3 * gamma * state)
        return Outlook(self.unit * value, log_slope * width, square, cross * (width * self.unit).sqrt())

    def control(
        self, trades: Trades, outlook: Outlook, before: Tensor, after: Tensor, shocks: Tensor, dates: slice
    ) -> Tensor:
        """The martingale's steps (..., n, dates), as `shocks` take the states `before` to those `after`."""
        return outlook.control(shocks, shocks, trades.gbm.corr)

    def stops(self, claim: Tensor, holding: Tensor, dates: slice) -> Tensor:
        """The exercise rule. It never gives an option up for nothing, however low the network values it."""
        return self.allowed[dates] & (claim != 0) & (claim >= holding)

    def forward(self, trades: Trades) -> Tensor:
        holding = self.holding(trades, self.today(trades), slice(1))[:, 0].to(trades.spot)
        if trades.contract.can_be_claimed_today:
            return holding.maximum(trades.payoff(trades.spot))
        return holding
