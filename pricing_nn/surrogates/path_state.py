"""What a network is shown before each step of a path, and the martingale moves that it may weight."""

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


def stack(columns: list[Tensor], shape: torch.Size) -> Tensor:
    return torch.stack([column.expand(shape) for column in columns])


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
            place[i], place[j] = place[i] + behind, place[j] + 1 - behind
    order = [sum((place[i] == rank).view(torch.int8) * i for i in range(1, d)) for rank in range(d)]
    return torch.stack(order).long()  # type: ignore[arg-type]


def steps_of(trades: Trades, path: Path, shocks: Tensor, unit: float, alike: bool) -> Steps:
    """`shocks` (n or 1, d, paths, steps) are the assets' correlated normals.

    `unit` is the size of the strike, and `alike` says that every asset has the same volatility.
    """
    payoff, market, d = trades.payoff, trades.gbm, trades.n_assets
    running = payoff.running(path) if isinstance(payoff, PathPayoff) else Running()
    spot = path.spot[:, :, :-1].permute(3, 0, 1, 2)  # (d, paths, n, steps), as all that follows
    shock = shocks.permute(1, 2, 0, 3)
    vol = market.vol.T[:, None, :, None].clamp(min=1e-3)
    left, step = path.time_left()[:, :-1].clamp(min=1e-12), path.times.diff().clamp(min=1e-12)
    urgency = (step / left).sqrt()  # gamma grows like this towards expiry
    features = [2 * (1 - path.grid.times(left)[:-1]).sqrt() - 1, urgency]
    features += [feature[..., :-1] for feature in running.features]

    side = payoff.leader() if d > 1 else 0
    if side:
        order = ranks(side * spot.detach())
        spot, shock = spot.gather(0, order), shock.expand(spot.shape).gather(0, order)
        vol = vol[:1] if alike else vol.expand(d, *order.shape[1:]).gather(0, order)
        features += [] if alike else list(5 * vol[:3] - 1)
    level = log(spot / unit)
    features += list(3 * level.clamp(-3, 3))

    # Hermite polynomials of the shocks, each scaled so that its weight is near 1.
    move = vol * step.sqrt()
    size, bend = spot * (move / unit), shock * shock - 1
    moves = [*(size * (shock + move / 2 * bend)), *(size * urgency * bend)[: 3 if side else None]]
    lead, lead_vol, lead_shock, lead_size = level[0], vol[0], shock[0], size[0]
    strike = getattr(payoff, "strike", None)
    gap = lead if strike is None else lead - log(strike / unit)[:, None]
    if side:
        rival = ((level[0] - level[1]) / (lead_vol * left.sqrt())).tanh()
        corr = market.corr.expand(len(trades), d, d)[
            torch.arange(len(trades), device=spot.device)[:, None], order[0], order[1]
        ]
        features.append(rival)
        moves.append(lead_size * urgency * (shock[0] * shock[1] - corr))
    elif d > 1 and isinstance(shape := payoff.shape(), Linear):
        gap, lead_vol, lead_shock, lead_size = _basket(trades, shape, spot, vol, shock, step, unit)
        moves += [lead_size * lead_shock, lead_size * urgency * (lead_shock * lead_shock - 1)]
    near = (gap * (0.8 / (lead_vol * left.sqrt()))).tanh()
    features += [near, near * near]
    moves.append(lead_size * urgency.square() * lead_shock * (lead_shock * lead_shock - 3))

    for jump in running.jumps:  # polynomials fit a jump badly, so its own indicator is a move
        threshold = (log(jump / unit)[:, None] - level[0]) / move[0]
        features.append((threshold / 3).tanh())
        moves.append(0.1 * ((shock[0] < threshold).to(threshold) - cdf(threshold)))
    return Steps(features, moves, None if running.exposure is None else running.exposure[..., :-1])


def _basket(
    trades: Trades, shape: Linear, spot: Tensor, vol: Tensor, shock: Tensor, step: Tensor, unit: float
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """A weighted sum as one asset: its gap to the strike, its volatility, its shock and a step's size."""
    held = spot * trades.rows(shape.weights, trades.n_assets).T[:, None, :, None] / unit
    risk = held * vol
    corr = trades.gbm.corr.expand(len(trades), -1, -1)
    width = ((torch.einsum("nij,jpnt->ipnt", corr, risk) * risk).sum(0).relu() + 1e-12).sqrt()
    gap = held.sum(0) - trades.rows(shape.strike)[:, None] / unit
    return gap, width, (risk * shock).sum(0) / width, width * step.sqrt()
