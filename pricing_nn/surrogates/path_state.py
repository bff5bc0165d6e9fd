"""What a network is shown before each step of a path, and the martingale moves that it may weight.

Stored weights depend on the order of both lists.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from pricing_nn.contracts import Linear, Path, PathPayoff, Running
from pricing_nn.contracts.path import log
from pricing_nn.normal import cdf
from pricing_nn.problem import Trades

MAX_RANKS = 12  # a payoff on the best or worst hardly depends on the assets behind these


class Steps(NamedTuple):
    """Lists of tensors that broadcast to (paths, n, steps)."""

    features: list[Tensor]  # known before the step
    moves: list[Tensor]  # of mean zero given all that came before, in units of the strike
    exposure: Tensor | None


class Assets(NamedTuple):
    """Each broadcasts to (d, paths, n, steps). All but the shock are known before the step."""

    spot: Tensor
    shock: Tensor  # the step's correlated standard normal
    vol: Tensor  # over the step
    vol_to_expiry: Tensor


class Lead(NamedTuple):
    """The asset, or the weighted sum, that decides the payoff. Each broadcasts to (paths, n, steps)."""

    gap: Tensor  # to the strike
    vol_to_expiry: Tensor  # of that gap
    shock: Tensor
    size: Tensor  # of a step's move, in units of the strike


def stack(columns: list[Tensor], shape: torch.Size) -> Tensor:
    return torch.stack([column.expand(shape) for column in columns])


def assets_first(values: Tensor) -> Tensor:
    """(paths, n, steps, d) -> (d, paths, n, steps)."""
    return values.permute(3, 0, 1, 2)


def ranks(score: Tensor) -> Tensor:
    """(d, ...) -> the assets' indices, from the highest score down."""
    d = len(score)
    if d > 4:
        return score.topk(min(d, MAX_RANKS), 0).indices
    # Counting comparisons is several times faster than sorting so few numbers.
    place = [torch.zeros_like(score[0], dtype=torch.int8) for _ in range(d)]
    for i in range(d):
        for j in range(i):
            behind = (score[i] <= score[j]).view(torch.int8)
            place[i] = place[i] + behind
            place[j] = place[j] + 1 - behind
    order = [sum((place[i] == rank).view(torch.int8) * i for i in range(1, d)) for rank in range(d)]
    return torch.stack(order).long()  # type: ignore[arg-type]


def ranked(values: Tensor, order: Tensor | None) -> Tensor:
    """`values` (d, ...) in the `order` (ranks, ...), if there is one. A value that all assets share stays one."""
    if order is None or len(values) == 1:
        return values
    return values.expand(len(values), *order.shape[1:]).gather(0, order)


class PathState:
    """A path's assets before each step, ranked if the payoff is on the best or the worst.

    `corr` (n or 1, d, d) is that of the shocks, and `unit` the size of the strike. Volatilities that all assets
    share are given once, and are then no feature.
    """

    def __init__(self, trades: Trades, path: Path, assets: Assets, corr: Tensor, unit: float) -> None:
        self.trades = trades
        self.path = path
        self.corr = corr
        self.unit = unit
        payoff = trades.payoff
        self.running = payoff.running(path) if isinstance(payoff, PathPayoff) else Running()
        self.left = path.time_left()[:, :-1].clamp(min=1e-12)
        self.step = path.times.diff().clamp(min=1e-12)
        self.urgency = (self.step / self.left).sqrt()  # gamma grows like this towards expiry

        side = payoff.leader() if trades.n_assets > 1 else 0
        self.order = ranks(side * assets.spot.detach()) if side else None
        self.assets = Assets(*(ranked(values, self.order) for values in assets))
        self.level = log(self.assets.spot / unit)
        self.width = self.assets.vol * self.step.sqrt()  # of a step's log move
        self.size = self.assets.spot * (self.width / unit)
        self.bend = self.assets.shock * self.assets.shock - 1

        shape = payoff.shape()
        self.basket = shape if not side and trades.n_assets > 1 and isinstance(shape, Linear) else None
        self.lead = self._first_asset() if self.basket is None else self._weighted_sum(self.basket)
        # The shocks at which the first asset would cross each level where the value jumps.
        self.thresholds = [
            (log(jump / unit)[:, None] - self.level[0]) / self.width[0] for jump in self.running.jumps
        ]

    def _first_asset(self) -> Lead:
        strike = getattr(self.trades.payoff, "strike", None)
        gap = self.level[0] if strike is None else self.level[0] - log(strike / self.unit)[:, None]
        return Lead(gap, self.assets.vol_to_expiry[0], self.assets.shock[0], self.size[0])

    def _weighted_sum(self, shape: Linear) -> Lead:
        trades, assets = self.trades, self.assets
        held = assets.spot * trades.rows(shape.weights, trades.n_assets).T[:, None, :, None] / self.unit
        corr = self.corr.expand(len(trades), -1, -1)

        def vol_of_sum(risk: Tensor) -> Tensor:
            return ((torch.einsum("nij,jpnt->ipnt", corr, risk) * risk).sum(0).relu() + 1e-12).sqrt()

        risk = held * assets.vol
        vol = vol_of_sum(risk)
        vol_to_expiry = vol if assets.vol_to_expiry is assets.vol else vol_of_sum(held * assets.vol_to_expiry)
        gap = held.sum(0) - trades.rows(shape.strike)[:, None] / self.unit
        return Lead(gap, vol_to_expiry, (risk * assets.shock).sum(0) / vol, vol * self.step.sqrt())

    def features(self) -> list[Tensor]:
        """The time, the payoff's memory, the log spots, and the distances to a rival, the strike and each jump."""
        features = [2 * (1 - self.path.grid.times(self.left)[:-1]).sqrt() - 1, self.urgency]
        features += [feature[..., :-1] for feature in self.running.features]
        if self.order is not None and len(self.assets.vol) > 1:
            features += list(5 * self.assets.vol[:3] - 1)
        features += list(3 * self.level.clamp(-3, 3))
        width_to_expiry = self.lead.vol_to_expiry * self.left.sqrt()
        if self.order is not None:
            features.append(((self.level[0] - self.level[1]) / width_to_expiry).tanh())
        near = (self.lead.gap * (0.8 / width_to_expiry)).tanh()
        return [*features, near, near * near, *((threshold / 3).tanh() for threshold in self.thresholds)]

    def spot_moves(self) -> list[Tensor]:
        """S w (u + w (u^2 - 1) / 2): each spot's own move, to second order in its width w. Its weight is a delta."""
        return list(self.size * (self.assets.shock + self.width / 2 * self.bend))

    def hermite_moves(self) -> list[Tensor]:
        """u^2 - 1, u_1 u_2 - corr and u^3 - 3 u in the shocks u, each scaled so that its weight is near 1."""
        lead, shock, urgency = self.lead, self.assets.shock, self.urgency
        moves = list((self.size * urgency * self.bend)[: None if self.order is None else 3])
        if self.order is not None:
            corr = self.corr_of(self.order[0], self.order[1])
            moves.append(lead.size * urgency * (shock[0] * shock[1] - corr))
        elif self.basket is not None:
            moves += [lead.size * lead.shock, lead.size * urgency * (lead.shock * lead.shock - 1)]
        return [*moves, lead.size * urgency.square() * lead.shock * (lead.shock * lead.shock - 3)]

    def jump_moves(self) -> list[Tensor]:
        """Polynomials fit a jump badly, so its own indicator, less its chance, is a move."""
        shock = self.assets.shock[0]
        return [0.1 * ((shock < threshold).to(threshold) - cdf(threshold)) for threshold in self.thresholds]

    def moves(self) -> list[Tensor]:
        return [*self.spot_moves(), *self.hermite_moves(), *self.jump_moves()]

    def corr_of(self, first: Tensor, second: Tensor) -> Tensor:
        """Between the assets that two indices (paths, n, steps) name."""
        rows = torch.arange(len(self.trades), device=first.device)[:, None]
        return self.corr.expand(len(self.trades), -1, -1)[rows, first, second]

    def exposure(self) -> Tensor | None:
        return None if self.running.exposure is None else self.running.exposure[..., :-1]
