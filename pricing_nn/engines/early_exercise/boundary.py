"""The exercise boundary of an American put, by collocation (Andersen, Lake and Offengenden, 2016).

The strike and the maturity are 1 here. With t left, the put is exercised below B(t), and its delta is -1
there. For r the rate, q the yield, and d+ and d- Black's distances over a time s, that condition is

    exp(-q t) N(d+(t, B(t))) + q INT exp(-q s) N(d+(s, B(t) / B(t - s))) ds
        = INT (r - q B(t - s)) / B(t) exp(-r s) n(d-(s, B(t) / B(t - s))) / (vol sqrt(s)) ds

with s from 0 to t. Newton's method solves it on Chebyshev nodes.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from pricing_nn.normal import cdf, pdf, unit_quadrature

_CLUSTERING = 4  # the polynomial's variable is this root of the time left, as B is singular at expiry
_DECAYS = 16.0  # e-foldings after which the boundary has reached the perpetual put's
_MOST_ITERATIONS = 40
_LONGEST_MOVE = 0.5  # of one Newton step, in the log of the depth
_SETTLED = 1e-4  # a move so small that the last step, which squares it, ends at rounding


class UnitPut(NamedTuple):
    """Each (n,), in units of the maturity. It has one boundary: the rate is positive, or 0 and above the yield."""

    rate: Tensor
    dividend: Tensor
    vol: Tensor

    def drift(self) -> Tensor:
        return self.rate - self.dividend - self.vol.square() / 2

    def log_last_boundary(self) -> Tensor:
        """At expiry the boundary is min(1, rate / yield)."""
        below = self.dividend > self.rate
        return (torch.where(below, self.rate, 1) / torch.where(below, self.dividend, 1)).log()

    def perpetual_depth(self) -> Tensor:
        """How far, in logs, the perpetual put's boundary is below the last one. No form here cancels."""
        drift, variance = self.drift(), self.vol.square()
        speed = (drift.square() + 2 * self.rate * variance).sqrt() + drift.abs()
        inverse_power = torch.where(drift > 0, variance / speed, speed / (2 * self.rate))
        depth = torch.where(self.dividend > self.rate, -torch.log1p(-variance / speed), inverse_power.log1p())
        return depth.nan_to_num(1e3).clamp(max=1e3)

    def horizon(self) -> Tensor:
        """The time left, 1 at most, past which the boundary is flat. At low volatility it is very short."""
        drift, variance = self.drift(), self.vol.square()
        decay = self.rate + drift.square() / (2 * variance)
        descent = 2 * self.perpetual_depth() * (-drift).relu() / variance
        return ((_DECAYS + descent) / decay).clamp(max=1)


def _chebyshev(share: Tensor, n_nodes: int) -> Tensor:
    """(..., n_nodes): the polynomials at these shares of the horizon."""
    angle = (2 * share.clamp(0, 1) ** (1 / _CLUSTERING) - 1).acos()
    return (angle[..., None] * torch.arange(n_nodes).to(share)).cos()


@dataclass(frozen=True)
class Boundary:
    """log B(t) = log_last - depth(t), where log(depth / sqrt(t / horizon)) is a Chebyshev series."""

    log_last: Tensor  # (n,)
    horizon: Tensor  # (n,)
    coefficients: Tensor  # (n, nodes)
    # A series added to the depth, whose value is 0: it carries the derivatives in the put's numbers. Those of
    # the log would be singular at expiry where the rate is near the yield.
    response: Tensor

    def depth(self, left: Tensor) -> Tensor:
        """(n, k) times left -> (n, k)."""
        share = (left / self.horizon[:, None]).clamp(0, 1)
        polynomials = _chebyshev(share, self.coefficients.shape[1])
        series = polynomials @ self.coefficients[:, :, None]
        response = polynomials @ self.response[:, :, None]
        return share.sqrt() * series[..., 0].exp() + response[..., 0]


def _first_guess(put: UnitPut, left: Tensor) -> Tensor:
    """Depths (n, nodes): those of short maturities, levelling off at the perpetual put's."""
    rate, dividend, vol = (x[:, None] for x in put)
    width = vol * left.sqrt()
    income = left * ((rate - dividend).relu() + rate * width)
    from_strike = width * (2 * torch.log1p(0.2 * width / income)).sqrt() + width.square() / 2
    short = torch.maximum(0.64 * width, from_strike + put.log_last_boundary()[:, None])
    return (short**-2 + put.perpetual_depth()[:, None] ** -2).rsqrt()


def _mismatch(put: UnitPut, left: Tensor, depths: Tensor, angles: Tensor, weights: Tensor) -> Tensor:
    """(n, nodes): the log of the ratio of the equation's two sides.

    `depths` (n, nodes, 1 + points) are at each node's time t, and then at t - s for s = t sin(angle)^2,
    which takes the square roots out of both ends of the integrals.
    """
    rate, dividend, vol = (x[:, None, None] for x in put)
    log_last, left = put.log_last_boundary()[:, None, None], left[..., None]
    own, later = depths[..., :1], depths[..., 1:]
    wait = left * angles.sin().square()
    measure = left * (2 * angles).sin() * weights
    width = vol * wait.sqrt()
    lower = (later - own + put.drift()[:, None, None] * wait) / width

    # r - q B, written so that nothing cancels where B is within rounding of r / q.
    last_income = torch.where(dividend > rate, 0, rate - dividend)
    income = last_income - torch.where(dividend > rate, rate, dividend) * torch.expm1(-later)
    crossing = (income * torch.exp(own - log_last - rate * wait) * pdf(lower) / width * measure).sum(2)
    carried = (dividend * torch.exp(-dividend * wait) * cdf(lower + width) * measure).sum(2)
    whole = vol * left.sqrt()
    upper = (log_last - own + (rate - dividend) * left) / whole + whole / 2
    european = (torch.exp(-dividend * left) * cdf(upper))[..., 0]
    # A negative yield's term changes sides, which keeps both positive.
    stays = dividend[..., 0] >= 0
    first_side = european + torch.where(stays, carried, 0)
    second_side = crossing - torch.where(stays, 0, carried)
    return (first_side + 1e-300).log() - (second_side + 1e-300).log()


def solve_boundary(put: UnitPut, n_nodes: int) -> Boundary:
    """The boundary, which autograd can differentiate once in the put's numbers."""
    fixed = UnitPut(*(x.detach() for x in put))
    horizon = fixed.horizon()
    ranks = torch.arange(1, n_nodes + 1).to(horizon)
    shares = (ranks * math.pi / (2 * n_nodes)).sin() ** (2 * _CLUSTERING)
    left = horizon[:, None] * shares
    angles, weights = (x * math.pi / 2 for x in unit_quadrature(3 * n_nodes // 2 + 2, horizon))
    samples = shares[:, None] * torch.cat([angles.new_ones(1), angles.cos().square()])
    to_coefficients = torch.linalg.inv(_chebyshev(shares, n_nodes))
    interpolation = _chebyshev(samples, n_nodes) @ to_coefficients  # (nodes, 1 + points, nodes)

    def linearised(put: UnitPut, left: Tensor, series: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The mismatch, the depths that it read, and its slopes in them."""
        with torch.enable_grad():
            depths = samples.sqrt() * torch.einsum("ipj,nj->nip", interpolation, series).exp()
            mismatch = _mismatch(put, left, depths.requires_grad_(), angles, weights)
            (slopes,) = torch.autograd.grad(mismatch.sum(), depths, retain_graph=True)
        return mismatch, depths.detach(), slopes

    def newton_move(mismatch: Tensor, slopes: Tensor) -> Tensor:
        return -torch.linalg.solve_ex(torch.einsum("nip,ipj->nij", slopes, interpolation), mismatch).result

    series = (_first_guess(fixed, left) / shares.sqrt()).log()
    rows = torch.arange(len(series), device=series.device)
    for _ in range(_MOST_ITERATIONS):
        mismatch, depths, slopes = linearised(UnitPut(*(x[rows] for x in fixed)), left[rows], series[rows])
        move = newton_move(mismatch.detach(), slopes * depths).nan_to_num()
        series[rows] += move.clamp(-_LONGEST_MOVE, _LONGEST_MOVE)
        rows = rows[move.abs().amax(1) > _SETTLED]
        if not len(rows):
            break
    response = torch.zeros_like(series)
    if any(x.requires_grad for x in put):  # the implicit function theorem, as a step of length zero
        mismatch, _, slopes = linearised(put, left, series)
        response = newton_move(mismatch - mismatch.detach(), slopes)
    return Boundary(
        put.log_last_boundary(), horizon, series @ to_coefficients.T, response @ to_coefficients.T
    )
