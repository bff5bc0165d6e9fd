"""Time steps of Heston's PDE, by alternating directions. With t the time to maturity, it is

    V_t = [v S^2 V_SS / 2 + (r - q) S V_S - r V] + [xi^2 v V_vv / 2 + kappa (theta - v) V_v] + rho xi v S V_Sv

A quanto takes c sqrt(v) off the spot's growth and rho xi c sqrt(v) off the variance's drift, for c = fx_corr x fx_vol.

The scheme is the modified Craig-Sneyd (in 't Hout and Foulon, 2010), which is of second order. Each bracket is
implicit in its turn, and the mixed term explicit. Values are (n, j, i): trades, variances, spots.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.linalg.lapack import dgttrf, dgttrs

from pricing_nn import progress
from pricing_nn.engines.heston.mesh import Mesh
from pricing_nn.engines.heston.periods import Period
from pricing_nn.engines.one_factor.mesh import Floats, times_bands
from pricing_nn.engines.one_factor.payments import Payments

_IMPLICIT = 1 / 3  # the least weight of the implicit part that is stable


class Operator:
    """The PDE's three terms, a year. `market` has each of Heston's numbers (n,), and `carry` is a period's."""

    def __init__(self, mesh: Mesh, market: Mapping[str, Floats], carry: Floats) -> None:
        self.carry = carry
        rate, growth, quanto = carry[..., None, None]
        theta, kappa, xi, rho = (
            market[name][:, None, None]
            for name in ("mean_variance", "reversion", "vol_of_vol", "spot_vol_corr")
        )
        variance = mesh.variances[:, :, None]
        slope, curvature = (stencil[:, :, None] for stencil in mesh.spot_stencils)
        alive = ~mesh.absorbing[:, None]
        pull = quanto * np.sqrt(variance)
        self.spot = variance / 2 * curvature + (growth - pull) * slope
        # Where the drift carries the spot away from an edge faster than noise brings it back, central differences
        # would spread the edge's value as wiggles. Just enough diffusion on the next node cuts it off.
        for band, node in ((0, 1), (2, -2)):
            added = np.maximum(-self.spot[band, ..., node], 0) / curvature[band, ..., node]
            self.spot[..., node] += added * curvature[..., node]
        self.spot[1] -= rate
        self.spot *= alive
        drift = kappa * (theta - variance) - rho * xi * pull
        drift[:, -1] = drift[:, -1].clip(max=0)  # nothing is known past the largest variance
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
        return times_bands(self.spot, values) + self.variance @ values

    def _mixed(self, values: Floats) -> Floats:
        return times_bands(self.mixed_spot, self.mixed_variance @ values)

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


def march(mesh: Mesh, market: Mapping[str, Floats], payments: Payments, periods: Sequence[Period]) -> Floats:
    """Today's values (n, j, i). The periods run back from maturity."""
    values = np.repeat(payments.final, mesh.n_variances, 1)
    gain = np.zeros_like(values)  # from exercise, over one step
    operator = Operator(mesh, market, periods[0].carry)
    step = Step(operator, periods[0].years / periods[0].n_steps)
    for period in periods:
        years = period.years / period.n_steps
        has_new_carry = np.abs(period.carry - operator.carry).max() > 1e-11
        if has_new_carry:
            operator = Operator(mesh, market, period.carry)
        if has_new_carry or (np.abs(years - step.years) > 1e-11 * years).any():
            gain *= (years / step.years.clip(1e-300))[:, None, None]
            step = Step(operator, years)
        values = payments.before_events(values, period.ends_on_date, period.drop)
        for _ in range(period.n_steps):
            if payments.is_american:
                values, gain = step.with_exercise(values, gain, payments.claim)
            else:
                values = step(values)
        progress.tick()
    return values
