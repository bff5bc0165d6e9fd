"""The means of a block's legs over scrambled Sobol paths."""

import math

import torch
from torch import Tensor

from pricing_nn.engines.common_paths.noise import BLOCK, Source
from pricing_nn.engines.live.asians import asian_payments
from pricing_nn.engines.live.barriers import barrier_payments
from pricing_nn.engines.live.notes import note_payments
from pricing_nn.engines.live.one_asset import smoothed_sights
from pricing_nn.engines.live.payments import Barrier, Payments, Stops, log_column
from pricing_nn.engines.live.payouts import payouts_of
from pricing_nn.engines.live.walks import layout_of, moves_of, sights, steps_of, times_of
from pricing_nn.markets.correlated import common_factor
from pricing_nn.normal import cdf
from pricing_nn.problem.live.asians import AsianLegs
from pricing_nn.problem.live.barriers import BarrierLegs
from pricing_nn.problem.live.blocks import Block
from pricing_nn.problem.live.families import legs_of
from pricing_nn.problem.live.legs import Legs, life_and_day
from pricing_nn.problem.live.notes import NoteLegs
from pricing_nn.simulation.averaging import power_of_two

PAYMENTS: dict[type[Legs], Payments] = {
    NoteLegs: note_payments,
    BarrierLegs: barrier_payments,
    AsianLegs: asian_payments,
}

_CHUNK = 2048  # paths, so that a block's arrays stay near the processor
_LONG_CHUNK = 2**20  # paths x trades, in a long simulation, where each chunk's Python would cost more
_PATHS_A_BRIDGE = 4
_NO_BARRIER = 1e-35
_FEW_DATES = 100  # with fewer, each path has a bridge of its own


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
    step_times = times_of(block, layout)
    steps = steps_of(block, step_times)
    payouts = payouts_of(block, step_times)
    day = life_and_day(trades)[1][0]
    times = step_times[0, [0, *layout.event_nodes]]
    accrued = trades.market.accrued(times[None])[0]
    stops = Stops(times[1:].tolist(), (accrued[0] - accrued[1:]).exp().tolist())
    level = trades.values().get("barrier", day.new_zeros(1)).clamp(min=_NO_BARRIER)
    barrier = Barrier(log_column(level), getattr(trades.payoff, "side", 1), block.choice)
    factor = common_factor(trades.values()["corr"][:1])[0].float()

    source = Source(layout, trades.n_assets, seed, key, day.device, replicates)
    least = BLOCK * replicates
    most = max(_CHUNK, power_of_two(min(n_paths // 4, _LONG_CHUNK // max(len(trades), 64))))
    chunk = least * max(1, min(most, n_paths) // least)
    n_chunks = math.ceil(n_paths / chunk)
    n_rows = len(layout.monitored) + layout.n_steps
    total = day.new_zeros(replicates, len(trades), len(legs.names))
    for _ in range(n_chunks):
        normals = source.draw(chunk // least, [layout]).steps
        if trades.n_assets == 1:
            seen = smoothed_sights(payouts, layout, steps, barrier, normals, cdf(source.normals(chunk)))
        else:
            n_bridges = chunk // 2 // (1 if n_rows < _FEW_DATES else _PATHS_A_BRIDGE)
            bank = source.normals(n_rows, trades.n_assets, n_bridges)
            seen = sights(payouts, layout, steps, barrier, moves_of(normals, layout, factor, bank))
        paid = PAYMENTS[type(legs)](trades, block.choice, stops, seen)
        total += torch.stack([leg.unflatten(1, (-1, replicates)).mean(1).T for leg in paid], 2)
    return total / n_chunks
