"""The means of a block's legs over scrambled Sobol paths."""

import math

import torch
from torch import Tensor

from pricing_nn.engines.common_paths.noise import BLOCK, Source
from pricing_nn.engines.live.notes import note_payments
from pricing_nn.engines.live.payments import Payments, Stops
from pricing_nn.engines.live.walks import layout_of, moves_of, sights, steps_of
from pricing_nn.markets.correlated import common_factor
from pricing_nn.problem.live.blocks import Block
from pricing_nn.problem.live.families import legs_of
from pricing_nn.problem.live.legs import Legs, life_and_day
from pricing_nn.problem.live.notes import NoteLegs

PAYMENTS: dict[type[Legs], Payments] = {NoteLegs: note_payments}

_CHUNK = 2048  # paths, so that a block's arrays stay near the processor
_PATHS_A_BRIDGE = 4


@torch.no_grad()
def simulate_legs(
    block: Block,
    n_paths: int,
    seed: int,
    key: int,
    replicates: int = 1,
    fineness: int = 1,
    like: Block | None = None,
) -> Tensor:
    """(replicates, n, legs), in float64, from about `n_paths` in all. Powers of 2 suit Sobol's points best.

    Simulations of different `key` are independent. `fineness` multiplies the steps. With `like`, a block of the same
    trades in another market, it takes that one's steps, and so its noise too.
    """
    trades = block.trades()
    legs = legs_of(trades.payoff)
    assert legs
    layout = layout_of(like or block, legs, fineness)
    steps = steps_of(block, layout)
    day = life_and_day(trades)[1][0]
    times = day + trades.maturity[0] * day.new_tensor(layout.fractions[[0, *layout.event_nodes]])
    accrued = trades.market.accrued(times[None])[0]
    stops = Stops(times[1:].tolist(), (accrued[0] - accrued[1:]).exp().tolist())
    factor = common_factor(trades.values()["corr"][:1])[0].float()

    source = Source(layout, trades.n_assets, seed, key, day.device, replicates)
    least = BLOCK * replicates
    chunk = least * max(1, min(_CHUNK, n_paths) // least)
    n_chunks = math.ceil(n_paths / chunk)
    n_rows = len(layout.monitored) + layout.n_steps
    total = day.new_zeros(replicates, len(trades), len(legs.names))
    for _ in range(n_chunks):
        normals = source.draw(chunk // least, [layout]).steps
        bank = source.normals(n_rows, trades.n_assets, chunk // _PATHS_A_BRIDGE // 2)
        seen = sights(block, layout, steps, moves_of(normals, layout, factor, bank))
        paid = PAYMENTS[type(legs)](trades, block.choice, stops, seen)
        total += torch.stack([leg.unflatten(1, (-1, replicates)).mean(1).T for leg in paid], 2)
    return total / n_chunks
