"""The characteristic function of Heston's log spot."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from pricing_nn.markets import CurveHeston, Heston
from pricing_nn.problem import Trades

_LEAST_RATE = 1e-10  # of reversion plus vol of vol, below which the formula is 0 / 0


class Law(NamedTuple):
    """The numbers that decide the law of log(S / forward) at maturity, each (n,)."""

    maturity: Tensor
    variance: Tensor
    mean_variance: Tensor
    reversion: Tensor
    vol_of_vol: Tensor
    spot_vol_corr: Tensor

    @classmethod
    def of(cls, trades: Trades) -> Self:
        assert isinstance(trades.market, Heston | CurveHeston)
        numbers = (trades.rows(getattr(trades.market, name)[:, 0]) for name in cls._fields[1:])
        return cls(trades.maturity, *numbers)

    def take(self, rows: Tensor) -> "Law":
        return Law(*(number[rows] for number in self))

    def memory(self) -> Tensor:
        """The integral of exp(-reversion t) up to maturity."""
        reversion = self.reversion.clamp(min=1e-100)
        return -torch.expm1(-reversion * self.maturity) / reversion

    def total_variance(self) -> Tensor:
        """The mean of the integral of v up to maturity."""
        memory = self.memory()
        return self.variance * memory + self.mean_variance * (self.maturity - memory).relu()

    def tail_variance(self) -> Tensor:
        """For large u, log phi is about -u (sqrt(1 - rho^2) + i rho) times this, over the vol of vol."""
        return self.variance + self.reversion * self.mean_variance * self.maturity


def log_characteristic(law: Law, u: Tensor) -> Tensor:
    """log E exp((i u + 1/2) log(S / forward)), for complex u (n, k) with a real part of 0 or more.

    It is the form of Albrecher, Mayer, Schoutens and Tistaert (2007), whose logarithm stays on its principal
    branch, arranged so that nothing is divided by the vol of vol:

        beta = kappa - rho xi (i u + 1/2)      d^2 = beta^2 + xi^2 (u^2 + 1/4)
        r = -(u^2 + 1/4) / (beta + d)          m = (1 - exp(-d T)) / d          y = xi^2 r m / 2
        log phi = kappa theta r (T - m log(1 + y) / y) - v (u^2 + 1/4) m / (2 + 2 y)
    """
    maturity, variance, theta, kappa, xi, rho = (number[:, None] for number in law)
    xi = xi + (_LEAST_RATE - kappa - xi).relu().detach()
    damping = kappa - rho * xi / 2
    turning = 1j * (rho * xi) * u
    u_squared = u * u
    # Multiplied out, or at a correlation of 1 the terms in u^2 would cancel in rounding.
    d_squared = damping**2 + xi**2 / 4 - 2 * damping * turning + xi**2 * (1 - rho**2) * u_squared
    d = d_squared.sqrt()
    load = u_squared + 0.25
    r = -load / (damping - turning + d)
    m = -torch.expm1(-d * maturity) / d
    y = xi**2 / 2 * r * m
    return kappa * theta * r * (maturity - m * _log1p_over(y)) - variance / 2 * load * m / (1 + y)


def _log1p_over(y: Tensor) -> Tensor:
    """log(1 + y) / y, also at 0."""
    small = y.real.abs() + y.imag.abs() < 1e-5
    safe = torch.where(small, 1.0, y)
    return torch.where(small, 1 - y * (1 / 2 - y / 3), safe.log1p() / safe)
