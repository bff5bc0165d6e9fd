"""Black's formula and its inverse, in normalised terms. Arguments broadcast.

`gap` is log(forward / strike), `width` is volatility x sqrt(maturity), and a `price` is that of the option which is
out of the money, over the discounted strike. That is the call up to a gap of 0, and the put beyond.

With h = |gap| / width, t = width / 2 and Mills' ratio M(z) = cdf(-z) / pdf(z), the price's share of its upper bound is

    share = pdf(h - t) (M(h - t) - M(h + t))        1 - share = pdf(h - t) (M(t - h) + M(h + t))

Neither underflows before the price does. The split into these cases follows Jaeckel, "Let's be rational" (2015).
"""

import math
from typing import Any

import torch
from torch import Tensor

from pricing_nn.normal import cdf, pdf

ROOT_TWO_PI = math.sqrt(2 * math.pi)
SERIES_REACH = 0.5  # where the width and |gap| are both smaller, the difference of Mills' ratios would cancel
SERIES_ORDER = 15  # the next term is under 1e-17 of the sum
N_STEPS = 3  # each raises the error to the fourth power
FAR_LOG_SHARE = -200.0  # below it, the square of vega would soon underflow
N_FAR_STEPS = 6  # each divides the error by over 100


def wing(gap: Tensor) -> Tensor:
    """1 where the call is out of the money, and -1 where the put is."""
    return 1 - 2 * (gap > 0).to(gap)


def black_formula(
    sign: Tensor | int, forward: Tensor, strike: Tensor | float, d1: Tensor, d2: Tensor
) -> Tensor:
    """The call for a `sign` of 1, and the put for -1. Unlike `otm_price`, it also runs on a `Jet` and in ONNX."""
    return sign * (forward * cdf(sign * d1) - strike * cdf(sign * d2))


def otm_price(gap: Tensor, width: Tensor) -> Tensor:
    """The out-of-the-money price over the discounted strike. Differentiable, and 0 at a width of 0."""
    distance = -wing(gap) * gap  # abs would have no slope at the money
    underflows = distance >= width * (40 + width / 2)
    width = torch.where(underflows, 1.0, width)
    h = distance / width
    t = width / 2
    from_above = (t > h) & (width >= SERIES_REACH)
    part = pdf(h - t) * _mills_terms(h, t, from_above)
    share = torch.where(from_above, 1 - part, part)
    return torch.where(underflows, 0.0, share * upper_bound(gap))


def upper_bound(gap: Tensor) -> Tensor:
    """The out-of-the-money price at an infinite width."""
    return torch.where(gap > 0, 0.0, gap).exp()


def implied_width(gap: Tensor, price: Tensor) -> Tensor:
    """The width at which `otm_price` gives this price, with derivatives of any order by backward passes.

    It is 0 at a price of 0, infinite at the upper bound, and NaN outside. In those places its slopes are 0.
    """
    return _ImpliedWidth.apply(*torch.broadcast_tensors(gap, price))


def implied_width_of_log(gap: Tensor, log_share: Tensor) -> Tensor:
    """`implied_width` from the log of the price's share of its bound, also where the price would underflow.

    The arguments have one shape. A share that rounds to 1 gives the largest finite width.
    """
    far = log_share < FAR_LOG_SHARE
    width = implied_width(gap, log_share.clamp(FAR_LOG_SHARE, -1e-15).exp() * upper_bound(gap))
    if not far.any():
        return width
    distance = gap[far].abs()
    far_width = width[far]
    for _ in range(N_FAR_STEPS):  # share = pdf(h - t) x price / vega, and the second factor hardly moves
        log_pdf = log_share[far] - (price_over_vega(distance, far_width) / ROOT_TWO_PI).log()
        depth = (-2 * log_pdf).sqrt()
        far_width = 2 * distance / (depth + (depth.square() + 2 * distance).sqrt())
    return width.masked_scatter(far, far_width)


def price_over_vega(gap: Tensor, width: Tensor) -> Tensor:
    """`otm_price` over its slope in the width: M(h - t) - M(h + t), which does not underflow."""
    h = -wing(gap) * gap / width
    return _mills_terms(h, width / 2, torch.zeros_like(h, dtype=torch.bool))


class _ImpliedWidth(torch.autograd.Function):
    """The slopes come from the implicit function theorem, in terms of the width, so they have slopes too."""

    @staticmethod
    def forward(gap: Tensor, price: Tensor) -> Tensor:
        share = price.double() / upper_bound(gap.double())
        width = _solve(gap.double().abs(), share)
        width = torch.where((share > 0) & (share < 1), width, math.nan)
        width = torch.where(share == 1, math.inf, width)
        return torch.where(share == 0, 0.0, width).to(price.dtype)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        ctx.save_for_backward(inputs[0], output)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        gap, width = ctx.saved_tensors
        inside = (width > 0) & width.isfinite()
        grad = torch.where(inside, grad, 0.0)
        gap = torch.where(inside, gap, 0.0)
        width = torch.where(inside, width, 1.0)
        sign = wing(gap)
        d2 = gap / width - width / 2
        vega = pdf(d2).clamp(min=torch.finfo(d2.dtype).tiny)
        return -grad * sign * mills(-sign * (d2 + width)), grad / vega


def mills(z: Tensor) -> Tensor:
    """Mills' ratio, cdf(-z) / pdf(z)."""
    return torch.special.erfcx(z / math.sqrt(2)) * (ROOT_TWO_PI / 2)


def _mills_terms(h: Tensor, t: Tensor, from_above: Tensor) -> Tensor:
    """M(h - t) - M(h + t), or M(t - h) + M(h + t) where `from_above`."""
    narrow = (t < SERIES_REACH / 2) & (h * t < SERIES_REACH / 2)
    near = mills(torch.where(narrow, h, torch.where(from_above, t - h, h - t)))
    far = mills(h + t)
    return torch.where(narrow, _mills_series(h, t, near), torch.where(from_above, near + far, near - far))


def _mills_series(h: Tensor, t: Tensor, mills: Tensor) -> Tensor:
    """M(h - t) - M(h + t) from M(h): twice the odd terms of Taylor's series for M(h - t).

    M' = h M - 1 gives the terms: (n + 1) c[n + 1] = t^2 c[n - 1] - h t c[n].
    """
    square = t * t
    product = h * t
    even = mills
    odd = t - product * mills
    total = odd
    for n in range(2, SERIES_ORDER, 2):
        even = (square * even - product * odd) / n
        odd = (square * odd - product * even) / (n + 1)
        total = total + odd
    return 2 * total


def _solve(distance: Tensor, share: Tensor) -> Tensor:
    """Householder's third-order steps on the log of the share, or of 1 - share where that is the smaller."""
    from_above = share > 0.5
    root_target = (ROOT_TWO_PI * torch.where(from_above, 1 - share, share)).sqrt()
    width = _first_width(distance, share)
    for _ in range(N_STEPS):
        h = distance / width
        t = width / 2
        terms = _mills_terms(h, t, from_above)
        # The log of a ratio keeps digits that a difference of logs loses, and the roots keep it from overflowing.
        miss = 2 * (terms.sqrt() / root_target).log() - (h - t).square() / 2
        # The miss's derivatives in the width's relative change: the first, and the next two over the first.
        slope = torch.where(from_above, -width, width) / terms
        vega_slope = h * h - t * t
        second = vega_slope - slope
        third = second * (second - slope) - 3 * h * h - t * t
        newton = -miss / slope
        width = width + width * newton * (1 + second * newton / 2) / (
            1 + newton * (second + third * newton / 6)
        )
    return width


def _first_width(distance: Tensor, share: Tensor) -> Tensor:
    """A lower bound that is exact at the money (Choi, Huh and Su, "Tighter uniform bounds", 2023).

    With c the share and k the distance, it is the width at which cdf(t - h) = c (c + e^k) / (2 c + e^k - 1).
    """
    scaled = share * (-distance).exp()
    rest = -(-distance).expm1()
    total = 2 * scaled + rest
    probability = share * (1 + scaled) / total
    # 2 x probability - 1, whose digits a tiny width needs.
    centred = 2 * share * (scaled / total) + (2 * share - 1) * (rest / total)
    central = math.sqrt(2) * centred.clamp(max=1 - 2**-53).erfinv()
    d1 = torch.where(probability < 0.25, torch.special.ndtri(probability), central)
    root = torch.hypot(d1, (2 * distance).sqrt())
    return torch.where(d1 < 0, 2 * distance / (root - d1), root + d1)
