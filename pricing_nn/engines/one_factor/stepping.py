"""Time steps of the PDE on one asset. With a growth mu, a variance v of the log spot and a rate r, it is

    V_t + v(t, S) S^2 V_SS / 2 + mu(t, S) S V_S - r(t) V = 0

The scheme is Alexander's (1977) two-stage Runge-Kutta, with the coefficients of the step's middle. It is of second
order, both stages solve with one matrix, and it damps a kink or a jump at once, as Crank and Nicolson's does not.
The trades' lines are joined into one, since no band crosses an edge.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch
from scipy.linalg.lapack import dgtsv, dgttrf, dgttrs

from pricing_nn import progress
from pricing_nn.engines.one_factor.mesh import Flags, Floats, as_array, stencils, times_bands
from pricing_nn.engines.one_factor.payments import Payments
from pricing_nn.engines.one_factor.timeline import Timeline
from pricing_nn.markets import CurveGBM, LocalVol
from pricing_nn.problem import Trades

STAGE = 1 - math.sqrt(0.5)  # the share of a step that each stage takes implicitly
_COEFFICIENTS_TOGETHER = 2**15  # steps times nodes, so that a lone trade asks its market once
_MOST_TRIES = 30  # at the nodes of exercise; two or three are usual


def _coefficients(
    trades: Trades, spots: Floats, times: Floats, tabled: bool
) -> tuple[Floats, Floats, Floats]:
    """v, mu and the integral of r over each step between `times` (n, k + 1), each (k, n, i or 1)."""
    n_steps = times.shape[1] - 1
    each_step = trades[torch.arange(len(trades), device=trades.spot.device).repeat(n_steps)]
    market = each_step.market
    assert isinstance(market, CurveGBM | LocalVol)
    ends = torch.from_numpy(times).to(trades.spot)
    middle = (ends[:, 1:] + ends[:, :-1]).T.flatten() / 2
    middle = middle.where(middle > 0, 1.0)  # of a step that has no length: a local variance has none today
    levels = torch.from_numpy(np.maximum(spots, 1e-9 * spots[:, 1:2])).to(ends).repeat(n_steps, 1)
    if tabled and isinstance(market, LocalVol):
        variance = market.local_vols(each_step.spot, middle[:, None], levels[:, None, None])[:, 0, 0].square()
    else:
        variance = market.spot_variance(each_step.spot, middle, levels)
    growth = market.spot_growth(each_step.spot, middle, levels)
    interest = trades.market.accrued(ends).diff().T.reshape(-1, 1)
    variance, growth, interest = (part.unflatten(0, (n_steps, -1)) for part in (variance, growth, interest))
    return as_array(variance), as_array(growth), as_array(interest)


def _matrices(trades: Trades, payments: Payments, times: Floats, tabled: bool) -> Iterator[Floats]:
    """Each step's implicit matrix, back from maturity: its bands (3, n, i) below, on and above the diagonal."""
    spots = payments.spots
    alive = ~payments.absorbing[:, 0]
    slope, curvature = (-STAGE * alive * stencil for stencil in stencils(spots))
    down, up = np.zeros((2, *spots.shape))
    down[:, 1:] = np.diff(spots) / spots[:, 1:]
    up[:, 1:-1] = np.diff(spots)[:, 1:] / spots[:, 1:-1]
    size = max(1, _COEFFICIENTS_TOGETHER // spots.size)
    for end in range(times.shape[1], 1, -size):
        ends = times[:, max(end - size - 1, 0) : end]
        variance, growth, interest = _coefficients(trades, spots, ends, tabled)
        years = np.diff(ends).T[..., None]
        # Where the drift outruns the noise across a cell, just enough is added to keep wiggles out.
        noise = np.maximum(variance, np.maximum(growth * up, -growth * down)) * (years / 2)
        drift = growth * years
        bands = np.empty((3, *noise.shape))
        bands[0] = noise * curvature[0] + drift * slope[0]
        bands[2] = noise * curvature[2] + drift * slope[2]
        bands[1] = (1 + STAGE * interest * alive) - bands[0] - bands[2]
        yield from bands.swapaxes(0, 1)[::-1]
        progress.tick()


def _second_start(values: Floats, first: Floats) -> Floats:
    return values + (1 / STAGE - 1) * (first - values)


def step_back(bands: Floats, values: Floats) -> Floats:
    """The values (n, i) a step earlier."""
    below, on, above = bands.reshape(3, -1)
    factors = dgttrf(below[1:], on, above[:-1])[:5]
    first = dgttrs(*factors, values.ravel())[0]
    return dgttrs(*factors, _second_start(values.ravel(), first))[0].reshape(values.shape)


def _stage_with_exercise(bands: Floats, start: Floats, claim: Floats, exercised: Flags) -> Floats:
    """Solves min(matrix V - start, V - claim) = 0, all (n, i), and brings the nodes `exercised` up to date.

    It is Howard's policy iteration (Reisinger and Witte, 2012), which takes a region of any shape. A splitting is
    cheaper, but leaves an error of first order that extrapolation does not remove.
    """
    values = np.empty_like(start)
    rows = np.arange(len(start))
    chosen = exercised
    for _ in range(_MOST_TRIES):
        below, on, above = (bands * ~chosen).reshape(3, -1)
        wanted = np.where(chosen, claim, start).ravel()
        found = dgtsv(below[1:], on + chosen.ravel(), above[:-1], wanted, 1, 1, 1, 1)[3].reshape(start.shape)
        values[rows] = found
        # On a node of exercise this is what exercise adds; on another, what it would add.
        gain = np.where(chosen, times_bands(bands, found) - start, claim - found)
        changed = np.where(chosen, -gain, gain) > 1e-13 * np.abs(bands[1] * start)  # by more than rounding
        unsettled = changed.any(1)
        if not unsettled.any():
            break
        chosen = chosen ^ changed
        exercised[rows] = chosen
        if not unsettled.all():
            rows, start, claim, chosen = (part[unsettled] for part in (rows, start, claim, chosen))
            bands = bands[:, unsettled]
    return values


def backwards(
    trades: Trades, payments: Payments, line: Timeline, tabled: bool
) -> Iterator[tuple[int, Floats]]:
    """Each column of `line` before the last, down to today's, with the values (n, 1, i) just after its events."""
    values = payments.final
    claim = payments.claim[:, 0]
    # Where a payoff that is never negative pays nothing, there is no choice to make.
    claim = np.where((claim == 0) & (claim.min(1, keepdims=True) >= 0), -np.inf, claim)
    exercised = values[:, 0] <= claim
    has_event = np.asarray((line.is_date | (line.drops > 0)).any(0))
    for column, bands in zip(
        range(len(has_event) - 1, 0, -1), _matrices(trades, payments, line.times, tabled)
    ):
        if has_event[column]:
            values = payments.before_events(values, line.is_date[:, column], line.drops[:, column])
            exercised = values[:, 0] <= claim
        later = values[:, 0]
        if payments.is_american:
            first = _stage_with_exercise(bands, later, claim, exercised)
            values = _stage_with_exercise(bands, _second_start(later, first), claim, exercised)[:, None]
        else:
            values = step_back(bands, later)[:, None]
        yield column - 1, values


def march(trades: Trades, payments: Payments, line: Timeline, tabled: bool) -> Floats:
    """Today's values (n, 1, i). If `tabled`, smiles are read from their stored table, which is ten times as quick."""
    return next(values for column, values in backwards(trades, payments, line, tabled) if column == 0)
