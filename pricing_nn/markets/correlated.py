"""What the built-in markets share."""

import torch
from torch import Tensor

from pricing_nn.markets.market import Diffusion
from pricing_nn.parameters import EIGENVALUE_SLACK
from pricing_nn.values import Parameter


class CorrelatedAssets(Diffusion):
    """Assets that grow at `rate` less their yields `dividend` (n, d), and whose noises `corr` (n, d, d) joins."""

    dividend: Parameter
    corr: Parameter

    scales_with_spot = True

    def growth(self) -> Tensor:
        """The drift of dS / S, (n, d)."""
        return self.rate[:, None] - self.dividend

    def forward(self, spot: Tensor, time: Tensor) -> Tensor:  # (n, d), (n,) -> (n, d)
        return spot * torch.exp(self.growth() * time[:, None])

    def factor(self) -> Tensor:
        return common_factor(self.corr)


def common_factor(corr: Tensor) -> Tensor:
    """F (n, d, d) with F F' = corr, whose first column is the assets' common move.

    Sobol's best coordinate then drives what matters most. Unlike principal components this is smooth
    in the parameters, as common random numbers need.
    """
    if corr.shape[-1] == 1:
        return corr
    eye = torch.eye(corr.shape[-1], dtype=torch.float64, device=corr.device)
    # Lets singular matrices through, also those that float32 has rounded.
    jitter = 2 * EIGENVALUE_SLACK if corr.dtype == torch.float64 else 1e-7 * len(eye)
    lower = torch.linalg.cholesky_ex((corr.double() + jitter * eye) / (1 + jitter)).L
    common = lower.sum(1)
    common = common / common.norm(dim=1, keepdim=True)
    mirror = common + torch.where(common[:, :1] < -0.99, -1.0, 1.0) * eye[0]
    reflection = 2 * mirror[:, :, None] * mirror[:, None, :] / mirror.square().sum(1)[:, None, None] - eye
    return (lower @ reflection).to(corr.dtype)
