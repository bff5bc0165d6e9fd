"""The scheme for rough Bergomi, whose variance is V(0) exp(eta Y(t) - eta^2 t^2H / 2), with Y Volterra's process.

A step takes two normals: z, which is W's own move, and u, which stands for all that W does within the step.

- The step's variance takes Y's mean over the step, given the z. The hybrid scheme samples Y itself, and so holds
  for a whole step a spike that is over in an instant. At a small Hurst index that bias falls very slowly.
- The volatility's wiggle within a step leaves part of the spot's noise unrelated to z. It also adds variance to
  the integral of V, and covariance between that and the spot. u puts back both, by driving the two together.
- The volatility moves with the step's own normals x. If it shifts them by f(x), W multiplies the spot by
  exp(f . x - |f|^2 / 2) det(1 - f'). That is the density of x - f(x) over that of x, so its mean is exactly 1.

Shapes: n is markets (or 1), s steps and p paths.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from pricing_nn.normal import unit_quadrature

_LAGS = 16  # steps over which the scheme's moments are compared with the model's
_MEMORY = 256  # steps whose weights make up those moments
_NODES = 24
_TINY = 1e-30


def kernel_weights(times: Tensor, hurst: Tensor, first: int = 0) -> Tensor:
    """(n, s - first, s): the weight of each step's z in Y's mean over each step from `first`.

    `times` are (n, s + 1) and `hurst` is (n, 1). Both must be float64, since the weights are second differences.
    """
    power = hurst[..., None] + 1.5
    lengths = times.diff().clamp(min=_TINY)
    lags = (times[:, first:, None] - times[:, None]).relu()
    double_integrals = -(lags**power).diff(dim=1).diff(dim=2) / (power * (power - 1))
    return (2 * hurst[..., None] / lengths[:, None]).sqrt() * double_integrals / lengths[:, first:, None]


class Scheme(NamedTuple):
    """What each step makes of its normals, (n, s, 1) each. Its deviation is the root of its variance."""

    log_scale: Tensor  # of the deviation, so that the variance has its exact mean
    on_volterra: Tensor  # the log deviation's loading on Y's mean
    spike: Tensor  # and on u
    on_z: Tensor  # the log spot's loading on z, in deviations
    on_u: Tensor  # and on u
    feedback: Tensor  # f', in deviations

    @classmethod
    def of(
        cls, times: Tensor, seen: Tensor, variance: Tensor, hurst: Tensor, vol_of_vol: Tensor, corr: Tensor
    ) -> "Scheme":
        """`times` are (n, s + 1), and `seen` (n, s) is the variance of Y's mean. The market's numbers are (n, 1)."""
        lengths = times.diff().clamp(min=_TINY)
        own, spike, skew = _within_a_step(hurst, vol_of_vol * lengths**hurst)
        log_variance = vol_of_vol.square() * seen + spike.square()
        whole = vol_of_vol.square() * (times ** (2 * hurst + 1)).diff() / ((2 * hurst + 1) * lengths)
        on_z = torch.exp(-(whole - log_variance).relu() / 8)  # gives the volatility its exact mean
        room = (1 - on_z.square()).clamp(min=_TINY).sqrt()
        on_u = (on_z * skew / spike).clamp(-room, room)
        parts = torch.broadcast_tensors(
            (variance.clamp(min=_TINY) * lengths).log() / 2 - log_variance / 4,
            vol_of_vol / 2,
            spike / 2,
            corr * on_z,
            corr * on_u,
            corr * (on_z * own + on_u * spike) / 2,
        )
        return cls(*(part[..., None] for part in parts))

    def to(self, dtype: torch.dtype) -> "Scheme":
        return Scheme(*(part.to(dtype) for part in self))

    def moves(self, volterra: Tensor, z: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
        """(n, s, p) each: the log of W's factor on the spot, and the variance that is independent of W.

        `volterra` is Y's mean. It and the normals are (n, s, p) or (s, p).
        """
        deviation = self.log_scale.addcmul(self.on_volterra, volterra).addcmul_(self.spike, u).exp_()
        share = self.on_z.square() + self.on_u.square()
        noise = (self.on_z * z).addcmul_(self.on_u, u).addcmul_(-share / 2, deviation)
        log_factor = (-self.feedback * deviation).log1p().addcmul(deviation, noise)
        independent = (1 - share - self.feedback.square()).relu()
        return log_factor, independent * deviation.square()


def _within_a_step(hurst: Tensor, size: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For steps of `size` (n, s), which is eta x length^H: the log variance's loadings on z and on u, and the
    second times the spot's loading on u over its loading on z.

    In steps of length 1, Y has the kernel K(x) = sqrt(2H) x^(H - 1/2) and the variogram D(x) = c x^2H. Its mean
    given z has the weights w(k) and the variogram d(k), where d(0) is the variance that it leaves out. With
    g = size^2, u makes up what each sum over the lags lacks of its integral:

        exp(-g d(k))            against   exp(-g D(x)),            for the variance of V's integral
        w(k) exp(-g d(k) / 2)   against   K(x) exp(-g D(x) / 2),   for its covariance with the spot
    """
    hurst = hurst[..., None]
    g = size.square()[..., None]
    power = hurst + 0.5
    span = _LAGS + 0.5
    nodes, masses = unit_quadrature(_NODES, hurst)
    masses = 3 * nodes.square() * masses
    nodes = nodes**3  # dense near 0, where D is rough

    lags = torch.arange(-1, _MEMORY + 1).to(hurst).relu()
    weights = (2 * hurst).sqrt() * (lags ** (power + 1)).diff(2) / (power * (power + 1))
    delayed = pad(weights, (_LAGS, 0)).unfold(2, _MEMORY, 1).flip(2)
    left_out = (_MEMORY - 0.5) ** (2 * hurst) - weights.square().sum(2, keepdim=True)
    c = hurst * (2 * power.lgamma() - (2 * hurst + 1).lgamma()).exp() / (torch.pi * hurst).sin()

    # Both variograms are taken less d(0).
    discrete = (weights[:, :, None] - delayed).square().sum(3) / 2

    def variogram(x: Tensor) -> Tensor:
        return c * x ** (2 * hurst) - left_out

    def curved(x: Tensor) -> Tensor:
        """exp(-g x) less its slope at the last lag. Over all lags, the scheme has the straight part exactly."""
        return torch.exp(-g * x) + g * x * torch.exp(-g * discrete[..., -1:])

    lacking = 2 * span * (curved(variogram(span * nodes)) @ masses) - (2 * curved(discrete).sum(2) - 1)
    spike = lacking.clamp(min=1e-12).log1p().sqrt()

    near = weights[..., : _LAGS + 1]
    under_kernel = span * nodes ** (1 / power)  # lags that are spread as K is
    true = near.sum(2) * (torch.exp(-g * variogram(under_kernel) / 2) @ masses)
    shortfall = size * (true - (near * torch.exp(-g * discrete / 2)).sum(2))
    own = size * weights[..., 0]
    return own, spike, (own + shortfall) * torch.exp(-spike.square() / 2) - own
