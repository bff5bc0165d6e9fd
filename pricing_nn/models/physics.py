"""The residuals that need no prices: the PDE and, for a plain network, its side conditions."""

from dataclasses import dataclass

import numpy as np
import torch

from pricing_nn.errors import Unsupported, choose
from pricing_nn.markets import MARKETS, Diffusion, Market
from pricing_nn.markets.trial import depends_on_time
from pricing_nn.models.targets import misses
from pricing_nn.problem import Problem, Trades, sample, stream
from pricing_nn.settings import check_number
from pricing_nn.surrogates import Gated, PlainSurrogate
from pricing_nn.surrogates.gated import Residual, Residuals
from pricing_nn.surrogates.smoothing import shocks


@dataclass(frozen=True)
class PhysicsOptions:
    derivatives: str = "auto"
    pde_weight: float = 1.0
    terminal_weight: float = 1.0
    boundary_weight: float = 1.0
    terminal_share: float = 0.5  # points, as a share of the batch
    boundary_share: float = 0.1

    def __post_init__(self) -> None:
        choose("model.derivatives", self.derivatives, dict.fromkeys(["auto", "autograd", "forward"]))
        for name in ("pde_weight", "terminal_weight", "boundary_weight", "terminal_share", "boundary_share"):
            check_number(f"model.{name}", getattr(self, name), strict=not name.startswith("boundary"))


class Physics:
    def __init__(self, surrogate: Gated, options: PhysicsOptions) -> None:
        if "own" in surrogate.settings and not surrogate.network.is_smooth:
            raise Unsupported(
                f"The network {surrogate.settings['own']} has kinks, as ReLU, abs and max give, and so no second "
                "derivative, which the PDE needs. Use a smooth activation such as tanh, or model=mlp."
            )
        if not surrogate.network.is_smooth:
            raise Unsupported(
                f"network.activation={surrogate.settings['activation']} has no second derivative, which the "
                "PDE needs. Use tanh, sigmoid, swish or sine."
            )
        self.surrogate, self.options = surrogate, options
        if cause := dependence_on_date(surrogate.problem):
            market = type(surrogate.problem.market).__name__
            raise Unsupported(f"model=pinn cannot solve {market}: {cause}. Use pn.classical_price.")
        forward_is_faster = surrogate.problem.n_assets > 2 or surrogate.has_costly_parts
        self.forward = options.derivatives == "forward" or (
            options.derivatives == "auto" and forward_is_faster
        )

    def draw(self, size: int, rng: np.random.Generator, device: torch.device) -> Residuals:
        surrogate, options = self.surrogate, self.options
        points = surrogate.training_points(size, rng).to(device)
        chunks = points.chunks(max(128, 2**20 // (surrogate.row_size * (points.n_assets + 2))))
        batch: Residuals = [("pde", self._pde(part, (options.pde_weight / size) ** 0.5)) for part in chunks]
        if not isinstance(surrogate, PlainSurrogate):
            return batch + surrogate.side_conditions(size, rng, device)
        expiring = surrogate.training_points(max(2, round(size * options.terminal_share)), rng)
        expiring = expiring.with_values(maturity=torch.zeros_like(expiring.maturity))
        edge = _boundary(
            surrogate.problem,
            surrogate.training_points(max(2, round(size * options.boundary_share)), rng),
            rng,
        )
        for name, trades, weight in (
            ("terminal", expiring, options.terminal_weight),
            ("boundary", edge, options.boundary_weight),
        ):
            trades = trades.to(device)
            batch += misses(
                name, surrogate, trades, trades.discount() * trades.payoff(trades.forward()), weight
            )
        return batch

    def _pde(self, trades: Trades, scale: float) -> Residual:
        evaluate = self.surrogate.pde(trades, self.forward)
        return lambda: scale * evaluate()


def dependence_on_date(problem: Problem) -> str | None:
    """In words, if there is any. The network's only clock is the maturity, so the equation must have none."""
    kind = type(problem.market)
    if kind in MARKETS.values():
        return None
    trades = sample(problem, 1024, stream(0, "dates"))
    dates = torch.linspace(0, problem.longest, len(trades), dtype=torch.float64)
    assert isinstance(trades.market, Diffusion)
    if kind.discount is not Market.discount:
        return "it has a discount of its own, and the PDE discounts at its rate"
    if depends_on_time(trades.market, trades.spot, dates):
        return "its drift or diffusion depends on t, so a price depends on more than the time that is left"
    return None


def _boundary(problem: Problem, trades: Trades, rng: np.random.Generator) -> Trades:
    """Moves trades to the faces where a spot is 0, and for one asset to the far end too.

    It keeps those from which no kink can be reached. Their price is the discounted payoff of the forwards.
    """
    n, d = trades.spot.shape
    face = trades.spot.new_zeros(n)
    if d == 1:
        reach = 3 * problem.ends("vol")[1] * problem.longest**0.5 if problem.spot.low else 0
        face[::2] = problem.spot.high * np.exp(reach)
    trades = trades.with_values(
        spot=trades.spot.scatter(
            1, torch.from_numpy(rng.integers(d, size=(n, 1))).to(face.device), face[:, None]
        )
    )
    forward = trades.forward()
    moves = forward * torch.stack([(1.2 * shocks(trades, trades.maturity, rng)).expm1() for _ in range(32)])
    bend = trades.payoff(forward + moves) + trades.payoff(forward) - 2 * trades.payoff(forward + moves / 2)
    return trades[bend.abs().amax(0) < 1e-6 * trades.basis_point()]
