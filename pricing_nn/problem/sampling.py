"""Random trades from a problem's domain."""

import numpy as np
import torch
from torch import Tensor

from pricing_nn.devices import HOST
from pricing_nn.errors import InvalidInput
from pricing_nn.problem.deviations import spots_within_reach
from pricing_nn.problem.problem import Problem
from pricing_nn.problem.trades import Trades
from pricing_nn.values import Range

# With more assets than this, independent draws nearly always average to the middle of their range.
FEW_ASSETS = 5
_MOST_DRAWS = 1000  # for each trade, where some have no spot near enough to their strike


def stream(seed: int, purpose: str, *counters: int) -> np.random.Generator:
    """An independent generator for each seed, purpose and counter, so that a run can resume anywhere."""
    entropy = np.random.SeedSequence(seed, spawn_key=(*counters, *purpose.encode()))
    return np.random.Generator(np.random.SFC64(entropy))


def sample(
    problem: Problem, n: int, rng: np.random.Generator, edges: bool = False, device: torch.device = HOST
) -> Trades:
    """Uniform trades, or with `edges` trades that crowd the faces and corners of the domain.

    They are built on `device` from the host's random numbers, so a seed gives the same trades everywhere.
    """
    if problem.limits_deviations:
        return problem.bind(_near_the_strike(problem, n, rng, edges, device))
    return problem.bind(_in_ranges(problem, n, rng, edges, device))


def _near_the_strike(
    problem: Problem, n: int, rng: np.random.Generator, edges: bool, device: torch.device
) -> dict[str, Tensor]:
    """With each spot spread over the standard deviations that the market's pricers reach."""
    found, count = [], 0
    for _ in range(_MOST_DRAWS):
        values = _in_ranges(problem, n, rng, edges, device)
        values["spot"] = spots_within_reach(problem, problem.bind(values))[:, None]
        has_spot = values["spot"][:, 0].isfinite()
        found.append({name: value[has_spot] for name, value in values.items()})
        count += int(has_spot.sum())
        if count >= n:
            return {name: torch.cat([part[name] for part in found])[:n] for name in values}
    raise InvalidInput(
        f"spot is {problem.spot}, but a pricer under {type(problem.market).__name__} covers only spots within "
        f"{problem.market.most_deviations:g} standard deviations of the strike. Give a range round the strike."
    )


def _in_ranges(
    problem: Problem, n: int, rng: np.random.Generator, edges: bool, device: torch.device
) -> dict[str, Tensor]:
    values = {}
    for name, span in problem.ranges.items():
        axes = problem.kinds[name].asset_axes
        if axes == 2:
            values[name] = _correlations(span, problem.least_eigenvalue, n, problem.n_assets, rng, device)
            continue
        unit = torch.as_tensor(_unit_box(n, problem.n_assets if axes else 1, rng, edges), device=device)
        values[name] = span.low + (span.high - span.low) * (unit if axes else unit[:, 0])
    if "strike" in values and problem.has_strike and problem.contract.payoff.bp_of_mean_spot:
        # A spread's strike cannot be the unit of money, so its range is relative to the mean spot.
        values["strike"] = values["strike"] * values["spot"].mean(1) / problem.spot.middle
    return values


def _unit_box(n: int, d: int, rng: np.random.Generator, edges: bool) -> np.ndarray:
    unit = rng.random((n, d))
    if d > FEW_ASSETS or (edges and d > 1):
        # A level for the row and a dispersion round it, from all alike to all at one end or the other.
        level, dispersion = rng.random((n, 1)), np.exp(rng.uniform(-2, 2.5, (n, 1)))
        mixed = (level + dispersion * (unit + level - 1)).clip(0, 1)
        unit = np.where(rng.random((n, 1)) < (0.2 if d > FEW_ASSETS else 0.5), unit, mixed)
    return (1.2 * unit - 0.1).clip(0, 1) if edges else unit


def _correlations(
    span: Range, floor: float, n: int, d: int, rng: np.random.Generator, device: torch.device
) -> Tensor:
    """Matrices (n, d, d) with entries in `span` and no eigenvalue under `floor`."""
    # Entrywise draws reach every matrix, but in many dimensions only factors and blocks reach strong ones.
    factors = 8
    used = np.arange(factors) < rng.integers(1, factors + 1, (n, 1, 1))
    loadings = rng.random((n, d, factors)) ** np.exp(rng.uniform(-1, 3.5, (n, 1, 1))) * used + 1e-100
    loadings *= np.sqrt(_unit_box(n, d, rng, True)[:, :, None] / (loadings**2).sum(2, keepdims=True))
    unit = loadings @ loadings.transpose(0, 2, 1)
    entrywise = rng.random(n) < (1 if d == 2 else 0.6 if d <= FEW_ASSETS else 0.15)
    count = int(entrywise.sum())
    upper = np.triu(_unit_box(count, d * d, rng, True).reshape(count, d, d), 1)
    unit[entrywise] = upper + upper.transpose(0, 2, 1)
    eye = torch.eye(d, dtype=torch.bool, device=device)
    shares = torch.as_tensor(unit, device=device).clamp(0, 1)
    drawn = torch.where(eye, 1, span.low + (span.high - span.low) * shares)

    # The domain is convex, so a draw outside it is pulled to its face, towards an equal correlation.
    centre = min(max(span.low, 0), span.high) + max(span.high - max(span.low, 0), 0) * rng.random(n) ** 2
    room = torch.as_tensor(np.minimum(1 - centre, 1 + (d - 1) * centre), device=device) - floor
    if (room < -1e-12).any():
        raise InvalidInput(f"corr from {span} leaves {d} assets no room to vary. Raise its upper end.")
    shortfall = (floor - torch.linalg.eigvalsh(drawn)[:, 0]).clamp(min=0)
    pull = (shortfall / (shortfall + room).clamp(min=1e-100))[:, None, None]
    return torch.where(eye, 1, drawn.lerp(torch.as_tensor(centre, device=device)[:, None, None], pull))
