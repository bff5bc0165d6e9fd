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
from scipy.linalg.lapack import dgttrf, dgttrs

from pricing_nn import progress
from pricing_nn.engines.one_factor.mesh import Floats, as_array, stencils
from pricing_nn.engines.one_factor.payments import Payments
from pricing_nn.engines.one_factor.timeline import Timeline
from pricing_nn.markets import CurveGBM
from pricing_nn.problem import Trades

_STAGE = 1 - math.sqrt(0.5)  # the share of a step that each stage takes implicitly
_COEFFICIENTS_TOGETHER = 2**15  # steps times nodes, so that a lone trade asks its market once


def _coefficients(trades: Trades, spots: Floats, times: Floats) -> tuple[Floats, Floats, Floats]:
    """v, mu and the integral of r over each step between `times` (n, k + 1), each (k, n, i or 1)."""
    n_steps = times.shape[1] - 1
    each_step = trades[torch.arange(len(trades), device=trades.spot.device).repeat(n_steps)]
    market = each_step.market
    assert isinstance(market, CurveGBM)
    ends = torch.from_numpy(times).to(trades.spot)
    middle = (ends[:, 1:] + ends[:, :-1]).T.flatten() / 2
    middle = middle.where(middle > 0, 1.0)  # of a step that has no length: a local variance has none today
    levels = torch.from_numpy(np.maximum(spots, 1e-9 * spots[:, 1:2])).to(ends).repeat(n_steps, 1)
    variance = market.spot_variance(each_step.spot, middle, levels)
    growth = market.spot_growth(each_step.spot, middle, levels)
    interest = trades.market.accrued(ends).diff().T.reshape(-1, 1)
    variance, growth, interest = (part.unflatten(0, (n_steps, -1)) for part in (variance, growth, interest))
    return as_array(variance), as_array(growth), as_array(interest)


def _matrices(trades: Trades, payments: Payments, times: Floats) -> Iterator[tuple[Floats, Floats, Floats]]:
    """The bands below, on and above the diagonal of each step's implicit matrix, back from maturity."""
    spots = payments.spots
    alive = ~payments.absorbing[:, 0]
    slope, curvature = (-_STAGE * alive * stencil for stencil in stencils(spots))
    down, up = np.zeros((2, *spots.shape))
    down[:, 1:] = np.diff(spots) / spots[:, 1:]
    up[:, 1:-1] = np.diff(spots)[:, 1:] / spots[:, 1:-1]
    size = max(1, _COEFFICIENTS_TOGETHER // spots.size)
    for end in range(times.shape[1], 1, -size):
        ends = times[:, max(end - size - 1, 0) : end]
        variance, growth, interest = _coefficients(trades, spots, ends)
        years = np.diff(ends).T[..., None]
        # Where the drift outruns the noise across a cell, just enough is added to keep wiggles out.
        noise = np.maximum(variance, np.maximum(growth * up, -growth * down)) * (years / 2)
        drift = growth * years
        below = noise * curvature[0] + drift * slope[0]
        above = noise * curvature[2] + drift * slope[2]
        on = (1 + _STAGE * interest * alive) - below - above
        below, on, above = (band.reshape(len(band), -1)[::-1] for band in (below, on, above))
        yield from zip(below[:, 1:], on, above[:, :-1])
        progress.tick()


def _step(factors: list[Floats], values: Floats) -> Floats:
    first = dgttrs(*factors, values)[0]
    return dgttrs(*factors, values + (1 / _STAGE - 1) * (first - values))[0]


def _step_with_exercise(
    factors: list[Floats], values: Floats, gain: Floats, claim: Floats
) -> tuple[Floats, Floats]:
    """The values a step earlier, never under `claim`, and what exercise added to them over a stage.

    The last stage's `gain` is a source in the next (Ikonen and Toivanen, 2004), which is far more accurate than a
    plain maximum.
    """

    def stage(start: Floats, gain: Floats) -> tuple[Floats, Floats]:
        held = dgttrs(*factors, start + gain)[0] - gain
        better = np.maximum(held, claim)
        return better, better - held

    first, gain = stage(values, gain)
    return stage(values + (1 / _STAGE - 1) * (first - values), gain)


def march(trades: Trades, payments: Payments, line: Timeline) -> Floats:
    """Today's values (n, 1, i)."""
    values = payments.final
    claim = payments.claim.ravel()
    gain = np.zeros_like(payments.spots)  # from exercise, a year
    years = np.diff(line.times).clip(1e-300)
    has_date = line.is_date.any(0)
    has_drop = line.drops.any(0)
    for column, bands in zip(range(years.shape[1], 0, -1), _matrices(trades, payments, line.times)):
        if has_date[column]:
            values = np.where(line.is_date[:, column, None, None], payments.before_date(values), values)
        if has_drop[column]:
            values = payments.before_drop(values, line.drops[:, column])
        factors = dgttrf(*bands, overwrite_dl=True, overwrite_d=True, overwrite_du=True)[:5]
        if payments.is_american:
            length = years[:, column - 1, None]
            earlier, added = _step_with_exercise(factors, values.ravel(), (gain * length).ravel(), claim)
            gain = added.reshape(gain.shape) / length
        else:
            earlier = _step(factors, values.ravel())
        values = earlier.reshape(values.shape)
    return values
