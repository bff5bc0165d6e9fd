"""First-order Greeks from where and when the option is exercised.

The best exercise time is stationary, so it may be held still while the market moves (the envelope theorem).
With log S = log S(0) + (growth - vol^2 / 2) t + vol (F w), for F F' = corr and w a standard Brownian motion,
each Greek is then the mean derivative of the discounted payoff at that time.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from pricing_nn.calculus.pde import gradient
from pricing_nn.errors import Unsupported
from pricing_nn.problem import Trades, stream

_LEAST_SPOT = 1e-9  # of the level
_LEAST_EIGENVALUE = 1e-6  # of the correlations
_POINTS_A_RAY = 256


def regular(trades: Trades, least_eigenvalue: float = _LEAST_EIGENVALUE) -> Trades:
    """The nearest trades whose spots and correlation factors can be divided by."""
    corr = trades.values()["corr"]
    blend = (least_eigenvalue - torch.linalg.eigvalsh(corr)[:, :1, None]).relu()
    return trades.with_values(
        spot=trades.spot.maximum(_LEAST_SPOT * trades.level()[:, None]),
        corr=corr.lerp(torch.eye(trades.n_assets).to(corr), blend),
    )


def claim_and_exposure(trades: Trades, spot: Tensor) -> tuple[Tensor, Tensor]:
    """The payoff (..., n) at spots (..., n, d), and its slopes in their logs."""
    with torch.inference_mode(False), torch.enable_grad():
        leaf = spot.detach().clone().requires_grad_()
        claim = trades.map(lambda value: value.clone() if value.is_inference() else value).payoff(leaf)
        (slope,) = gradient(claim, [leaf], create_graph=False)
    return claim.detach(), slope * spot


def check_slopes(trades: Trades) -> None:
    """Refuses a user's payoff that moves by more than its slopes explain, since its Greeks would miss that part.

    It is tried along rays from today's spots, out past where they may be at maturity.
    """
    if trades.payoff.is_continuous():
        return
    market = trades.gbm
    normals = torch.from_numpy(stream(0, "rays").standard_normal((16, trades.n_assets))).to(trades.spot)
    shocks = torch.einsum("nij,rj->rni", market.loadings(), torch.cat([normals, -normals]))
    rays = market.growth() * trades.maturity[:, None] + 3 * shocks * trades.maturity.sqrt()[:, None]
    step = rays.clamp(-30, 30) / _POINTS_A_RAY
    ranks = torch.arange(_POINTS_A_RAY).to(step)[:, None, None, None]
    claim, exposure = claim_and_exposure(trades, trades.spot * torch.exp(ranks * step))
    rise = (exposure * step).abs().sum(-1)
    unexplained = claim.diff(dim=0).abs() - 2 * (rise[1:] + rise[:-1])
    if (unexplained > 1e-6 * claim.abs().amax(0)).any():
        raise Unsupported(
            f"The Greeks of {trades.contract.product} are not supported: the payoff jumps, or torch cannot "
            "differentiate it. With early exercise, write a jump as a ramp, in torch operations."
        )


class Payouts(NamedTuple):
    """Discounted means, over the times t of exercise, of the claim and of its slopes in the log spots."""

    claim: Tensor  # (n,)
    claim_by_time: Tensor  # (n,), times t
    exposure: Tensor  # (n, d)
    exposure_by_time: Tensor  # (n, d)
    exposure_by_motion: Tensor  # (n, d, d), asset i's times w_j

    @classmethod
    def of(cls, trades: Trades, spot: Tensor, motion: Tensor, time: Tensor, weight: Tensor) -> "Payouts":
        """From k exercises: spots and Brownian motions (k, n, d), years and discounted chances (k, n)."""
        claim, exposure = claim_and_exposure(trades, spot)
        claim = weight * claim
        exposure = weight[..., None] * exposure
        return cls(
            claim.sum(0),
            (time * claim).sum(0),
            exposure.sum(0),
            (time[..., None] * exposure).sum(0),
            torch.einsum("kni,knj->nij", exposure, motion),
        )

    def plus(self, other: "Payouts") -> "Payouts":
        return Payouts(*(ours + theirs for ours, theirs in zip(self, other)))

    def greeks(self, trades: Trades, factor: Tensor) -> dict[str, Tensor]:
        """All but gamma. This theta scales every date with the maturity, so it is not that of listed dates."""
        market = trades.gbm
        vega = (factor * self.exposure_by_motion).sum(2) - market.vol * self.exposure_by_time
        rho = self.exposure_by_time.sum(1) - self.claim_by_time
        dividend_rho = -self.exposure_by_time
        # The price depends on time only through rate T, dividend T and vol^2 T.
        scaling = market.rate * rho + (market.dividend * dividend_rho + market.vol * vega / 2).sum(1)
        # The slope in F is that in F F', times F.
        pairs = market.vol[:, :, None] * self.exposure_by_motion @ torch.linalg.inv(factor)
        return {
            "delta": self.exposure / trades.spot,
            "vega": vega,
            "theta": -scaling / trades.maturity,
            "rho": rho,
            "dividend_rho": dividend_rho,
            "corr_delta": (pairs + pairs.mT) / 2 * (1 - torch.eye(trades.n_assets).to(pairs)),
        }
