"""The errors of a pricer's Greeks: tables for its report, and the bars that it gives with each Greek."""

from typing import Any

import torch
from torch import Tensor

from pricing_nn.engines import reference_greeks
from pricing_nn.evaluation.metrics import case, tables
from pricing_nn.evaluation.points import greek_effort_for, has_stepped_paths
from pricing_nn.evaluation.simulated_slopes import simulated_greeks
from pricing_nn.pricer import Pricer
from pricing_nn.pricer.error_bars import gamma_jump
from pricing_nn.problem import Trades
from pricing_nn.values import Estimate


def pricer_greeks(pricer: Pricer, trades: Trades) -> dict[str, Tensor]:
    parts = [pricer.sensitivities(part).known for part in trades.chunks(pricer.chunk_size(4))]
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def engine_greeks(
    pricer: Pricer, trades: Trades, greeks: dict[str, Tensor], seed: int
) -> dict[str, Estimate]:
    """A reference for the pricer's `greeks`."""
    wanted = tuple(name for name in greeks if name != "corr_delta" or trades.n_assets > 1)
    effort = greek_effort_for(pricer.problem, wanted, seed)
    if has_stepped_paths(pricer.problem):
        return simulated_greeks(pricer, trades, greeks, effort)
    return reference_greeks(trades, effort)


def greek_evidence(
    pricer: Pricer,
    trades: Trades,
    greeks: dict[str, Tensor],
    reference: dict[str, Estimate],
    n_uniform: int,
    shares_noise: bool = True,
) -> dict[str, Any]:
    """The first `n_uniform` trades are uniform, and the rest hard. A trade counts with its worst entry.

    References that share their noise may all be lucky together, so the bars count their whole error. Independent
    noise is in the misses already.
    """
    with torch.no_grad():
        jump = gamma_jump(trades, pricer.value(trades))
    # Two assets worth 0 sit on a kink of no width, where no Greek has a value.
    has_spots = trades.spot.amin(1) > 1e-12 * pricer.problem.spot.high
    found: dict[str, Any] = {"greeks": {}, "greek_bars": {}}
    for name, estimate in reference.items():
        misses = (greeks[name] - estimate.value).reshape(len(trades), -1)
        noise = (estimate.error if shares_noise else estimate.stderr).reshape(len(trades), -1)
        # An engine gives NaN for a Greek that has no meaning, as in a singular market.
        usable = has_spots & (misses + noise).isfinite().all(1)
        alive = usable & (trades.maturity > 0)  # at expiry the Greeks are the payoff's own
        if not (alive.any() and usable[:n_uniform].any()):
            continue
        sizes = misses.hypot(noise).amax(1)
        if name == "gamma":  # the pricer adds the jump itself, to the trades that it concerns
            sizes = (sizes - jump).relu()
        sizes = sizes / pricer.cells.unit(name, trades)
        found["greek_bars"][name] = pricer.cells.bars(sizes[alive], trades[alive])
        kept = Estimate(estimate.value[usable], estimate.stderr[usable], estimate.dof)
        n_kept = int(usable[:n_uniform].sum())
        found["greeks"][name] = _tables(pricer, trades[usable], greeks[name][usable], kept, n_kept)
    return found


def _tables(
    pricer: Pricer, trades: Trades, ours: Tensor, reference: Estimate, n_uniform: int
) -> dict[str, Any]:
    """In the Greek's own units."""
    entries = (ours - reference.value).reshape(len(trades), -1)
    largest = entries.abs().argmax(1, keepdim=True)
    errors = entries.gather(1, largest)[:, 0]
    noise = reference.stderr.reshape(len(trades), -1).gather(1, largest)[:, 0]
    worst = int(errors.abs().argmax())
    truth = reference.value[:n_uniform]
    # Absolute for a Greek that is zero but for rounding, such as the rho of an exchange.
    is_zero = (truth.abs() <= reference.error[:n_uniform].clamp(max=1e-9)).all()
    size = 1.0 if is_zero else truth.norm()
    return {
        "rel_l2": (entries[:n_uniform].norm() / size).item(),
        "reference_rel_l2": (reference.stderr[:n_uniform].norm() / size).item(),
        "worst": case(trades[worst : worst + 1], pricer.domain),
    } | tables(errors, noise, pricer.cells.of(trades), n_uniform, pricer.cells.axes)
