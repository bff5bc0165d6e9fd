"""How prices move."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pricing_nn.errors import InvalidInput, Unsupported
from pricing_nn.parameters import EIGENVALUE_SLACK
from pricing_nn.state import Parameter


@dataclass(frozen=True)
class Steps:
    """A market's exact moves over a grid of times. In memory, time runs fastest and assets slowest."""

    drift: Tensor  # of the log spots, (n or 1, d, 1, steps)
    width: Tensor  # likewise, their standard deviation
    factor: Tensor  # (n or 1, d, d)

    def correlate(self, normals: Tensor) -> Tensor:
        """Independent normals (d, paths, steps) or (n, d, paths, steps) -> (n or 1, d, paths, steps)."""
        normals = normals if normals.ndim == 4 else normals[None]
        if normals.shape[1] == 1:
            return normals
        return (self.factor @ normals.flatten(2)).unflatten(2, normals.shape[2:])

    def growth(self, shocks: Tensor) -> Tensor:
        """Correlated normals -> paths that begin at 1, (paths, n or 1, steps + 1, d)."""
        n, d, paths, steps = max(len(self.drift), len(shocks)), *shocks.shape[1:]
        block = shocks.new_empty(n, d, paths, steps + 1)
        block[..., 0] = 0
        torch.addcmul(self.drift, self.width, shocks, out=block[..., 1:])
        return block.cumsum_(3).exp_().permute(2, 0, 3, 1)


@dataclass(frozen=True)
class GBM:
    """Correlated geometric Brownian motion: dS_i / S_i = (rate - dividend_i) dt + vol_i dW_i.

    `vol` and `dividend` are one number or one an asset; `corr` is one number or a matrix. Any field may
    be a `Range`. The methods need a market that is bound to trades, whose fields are tensors with a
    first axis of n or 1.
    """

    vol: Parameter
    rate: Parameter = 0.0
    dividend: Parameter = 0.0
    corr: Parameter = 0.0

    def discount(self, time: Tensor) -> Tensor:  # (n,) -> (n,)
        return torch.exp(-self.rate * time)

    def growth(self) -> Tensor:
        """The drift of dS / S, (n, d)."""
        return self.rate[:, None] - self.dividend

    def forward(self, spot: Tensor, time: Tensor) -> Tensor:  # (n, d), (n,) -> (n, d)
        return spot * torch.exp(self.growth() * time[:, None])

    def covariance(self) -> Tensor:
        """Of log returns, a year: (n, d, d)."""
        return self.vol[:, :, None] * self.corr * self.vol[:, None, :]

    def factor(self) -> Tensor:
        """F (n, d, d) with F F' = corr, whose first column is the assets' common move.

        Sobol's best coordinate then drives what matters most. Unlike principal components this is smooth
        in the parameters, as common random numbers need.
        """
        if self.corr.shape[-1] == 1:
            return self.corr
        eye = torch.eye(self.corr.shape[-1], dtype=torch.float64, device=self.corr.device)
        # Lets singular matrices through, also those that float32 has rounded.
        jitter = 2 * EIGENVALUE_SLACK if self.corr.dtype == torch.float64 else 1e-7 * len(eye)
        lower = torch.linalg.cholesky_ex((self.corr.double() + jitter * eye) / (1 + jitter)).L
        common = lower.sum(1)
        common = common / common.norm(dim=1, keepdim=True)
        mirror = common + torch.where(common[:, :1] < -0.99, -1.0, 1.0) * eye[0]
        reflection = 2 * mirror[:, :, None] * mirror[:, None, :] / mirror.square().sum(1)[:, None, None] - eye
        return (lower @ reflection).to(self.corr.dtype)

    def loadings(self) -> Tensor:
        """A (n, d, d) with A A' = covariance."""
        return self.vol[:, :, None] * self.factor()

    @torch.no_grad()
    def steps(self, times: Tensor, dtype: torch.dtype) -> Steps:
        """`times` is (n or 1, steps + 1). Paths carry no derivatives in the market."""
        step, vol = times.diff()[:, None, None], self.vol[:, :, None, None]
        drift = (self.growth()[:, :, None, None] - vol.square() / 2) * step
        return Steps(drift.to(dtype), (vol * step.sqrt()).to(dtype), self.factor().to(dtype))

    def ratio_variances(self) -> Tensor:
        """The yearly variance of log(S_i / S_j), (n, d + 1, d + 1). The last leg is cash."""
        vol = torch.nn.functional.pad(self.vol, (0, 1))
        corr = torch.nn.functional.pad(self.corr, (0, 1, 0, 1))
        own, other = vol[:, :, None], vol[:, None, :]
        # This form has no cancellation at a correlation of 1.
        return (own - other).square() + 2 * own * other * (1 - corr).clamp(min=0)


def check_market(market: object) -> None:
    """Every engine and surrogate assumes lognormal paths, so a subclass's own dynamics would be ignored."""
    if not isinstance(market, GBM):
        raise InvalidInput(f"market is {market!r}. Give one such as pn.GBM(vol=0.2, rate=0.05).")
    if type(market) is not GBM:
        raise Unsupported(
            f"market is a {type(market).__name__}, a subclass of GBM, whose own dynamics would be ignored. "
            "Give a pn.GBM."
        )
