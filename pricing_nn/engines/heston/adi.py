"""Time steps of Heston's PDE, by alternating directions. With t the time to maturity, it is

    V_t = [v S^2 V_SS / 2 + (r - q) S V_S - r V] + [xi^2 v V_vv / 2 + kappa (theta - v) V_v] + rho xi v S V_Sv

The scheme is the modified Craig-Sneyd (in 't Hout and Foulon, 2010), which is of second order. Each bracket is
implicit in its turn, and the mixed term explicit. Values are (n, j, i): trades, variances, spots.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgttrf, dgttrs

from pricing_nn import progress
from pricing_nn.engines.heston.mesh import Floats, Mesh

_IMPLICIT = 1 / 3  # the least weight of the implicit part that is stable


class Period(NamedTuple):
    years: Floats  # (n,)
    n_steps: int


def _along_spots(bands: Floats, values: Floats) -> Floats:
    """A tridiagonal matrix (3, n, j, i) times values. All the lines are one, as no band crosses an edge."""
    below, at, above = bands.reshape(3, -1)
    line = values.reshape(-1)
    product = at * line
    product[1:] += below[1:] * line[:-1]
    product[:-1] += above[:-1] * line[1:]
    return product.reshape(values.shape)


class Operator:
    """The PDE's three terms, a year. `market` has each of Heston's numbers, (n,)."""

    def __init__(self, mesh: Mesh, market: Mapping[str, Floats]) -> None:
        rate, dividend, theta, kappa, xi, rho = (
            market[name][:, None, None]
            for name in ("rate", "dividend", "mean_variance", "reversion", "vol_of_vol", "spot_vol_corr")
        )
        variance = mesh.variances[:, :, None]
        slope, curvature = (stencil[:, :, None] for stencil in mesh.spot_stencils)
        alive = ~mesh.absorbing[:, None]
        self.spot = variance / 2 * curvature + (rate - dividend) * slope
        # Where the drift carries the spot away from an edge faster than noise brings it back, central differences
        # would spread the edge's value as wiggles. Just enough diffusion on the next node cuts it off.
        for band, node in ((0, 1), (2, -2)):
            added = np.maximum(-self.spot[band, ..., node], 0) / curvature[band, ..., node]
            self.spot[..., node] += added * curvature[..., node]
        self.spot[1] -= rate
        self.spot *= alive
        drift = kappa * (theta - variance)
        self.variance = xi**2 / 2 * variance * mesh.central[1] + drift * np.where(drift > 0, *mesh.upwind)
        # The mixed term is the product of these two. It is 0 on the edges.
        self.mixed_variance = rho * xi * variance * mesh.central[0]
        self.mixed_spot = np.broadcast_to(slope, self.spot.shape).copy()
        self.mixed_spot[..., [0, -1]] = 0


class Step:
    """One step of `years` (n,), whose matrices are factorised once."""

    def __init__(self, operator: Operator, years: Floats) -> None:
        self.years = years
        dt = years[:, None, None]
        self.spot = dt * operator.spot
        self.variance = dt * operator.variance
        self.mixed_variance = dt * operator.mixed_variance
        self.mixed_spot = operator.mixed_spot
        below, at, above = -_IMPLICIT * self.spot.reshape(3, -1)
        self.spot_factors = dgttrf(below[1:], 1 + at, above[:-1])[:5]
        # Every spot has the same small matrix, so its inverse makes the solve one product.
        self.variance_inverse = np.linalg.inv(np.eye(self.variance.shape[1]) - _IMPLICIT * self.variance)

    def _separate(self, values: Floats) -> Floats:
        return _along_spots(self.spot, values) + self.variance @ values

    def _mixed(self, values: Floats) -> Floats:
        return _along_spots(self.mixed_spot, self.mixed_variance @ values)

    def _implicit(self, change: Floats) -> Floats:
        solved = dgttrs(*self.spot_factors, change.reshape(-1, 1))[0]
        return self.variance_inverse @ solved.reshape(change.shape)

    def _correction(self, predicted: Floats) -> Floats:
        return self._mixed(predicted) / 2 + (1 / 2 - _IMPLICIT) * self._separate(predicted)

    def __call__(self, values: Floats) -> Floats:
        """The values a step earlier."""
        change = self._separate(values) + self._mixed(values)
        change += self._correction(self._implicit(change))
        return values + self._implicit(change)

    def with_exercise(self, values: Floats, gain: Floats, claim: Floats) -> tuple[Floats, Floats]:
        """The values a step earlier, never under `claim`, and what exercise added to them over the step.

        The last step's `gain` is a source in this one (Ikonen and Toivanen, 2004), which is far more accurate than
        a plain maximum. The scheme's prediction brings it up to date.
        """
        change = self._separate(values) + self._mixed(values)
        predicted = self._implicit(change + gain)
        renewed = np.maximum(claim - values - predicted + gain, 0)
        change += self._correction(predicted) + renewed
        held = values + self._implicit(change) - renewed
        values = np.maximum(held, claim)
        return values, values - held


def march(
    operator: Operator,
    final: Floats,
    periods: Sequence[Period],
    on_date: Callable[[Floats], Floats] | None = None,
    claim: Floats | None = None,
) -> Floats:
    """Today's values (n, j, i), from those at maturity (n, i). The periods run back from maturity.

    Between them `on_date` gives the values just before a date. `claim` (n, 1, i) may be taken at any time.
    """
    values = np.repeat(final[:, None], operator.spot.shape[2], 1)
    gain = np.zeros_like(values)  # from exercise, over one step
    step = Step(operator, periods[0].years / periods[0].n_steps)
    for count, period in enumerate(periods):
        years = period.years / period.n_steps
        if np.abs(years / step.years - 1).max() > 1e-11:
            gain *= (years / step.years)[:, None, None]
            step = Step(operator, years)
        if on_date and count:
            values = on_date(values)
        for _ in range(period.n_steps):
            if claim is not None:
                values, gain = step.with_exercise(values, gain, claim)
            else:
                values = step(values)
        progress.tick()
    return values
