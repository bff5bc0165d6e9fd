"""The surrogate for a European call or put on a basket under Heston."""

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import Linear
from pricing_nn.markets import Heston
from pricing_nn.problem import Problem, Trades, sample, stream
from pricing_nn.surrogates.basket_moments import Moments, basket_moments
from pricing_nn.surrogates.gated import Parts, Residual, Residuals
from pricing_nn.surrogates.implied import ImpliedSurrogate
from pricing_nn.surrogates.kink import kink_terms
from pricing_nn.surrogates.size import Size, fitted
from pricing_nn.surrogates.smoothing import floored, squashed

_AGEING_STEPS = 3
_CANDIDATES = 2  # for each training point
_OUTLIER = 6e-3  # a residual past which the loss grows only as a logarithm
_WINGS_WEIGHT = 5e-4


class BasketSmileSurrogate(ImpliedSurrogate):
    """Black's formula on the basket's forward, at a guess of the implied width times exp(network).

    The features are the distance to the strike and the `basket_moments`, so prices are symmetric in the assets.
    """

    form = "basket_smile"
    markets = (Heston,)
    models = ("pinn",)  # labels would take the engine hours
    max_assets = 5

    @classmethod
    def fits(cls, problem: Problem) -> bool:
        """Whether the payoff is a European one on a basket that is short of nothing, at a positive strike."""
        if problem.n_assets == 1 or problem.contract.traits:
            return False
        if not isinstance(problem.contract.payoff.shape(), Linear):
            return False
        _, weights, strike = kink_terms(sample(problem, 256, stream(0, "structure"), edges=True))
        return bool((weights >= 0).all() and (weights > 0).any() and (strike > 0).all())

    @classmethod
    def default_size(cls, problem: Problem, model: str) -> Size:
        has_ranged_market = bool(
            problem.ranges.keys() - {"spot", "maturity", "strike", "rate", "dividend", "weights"}
        )
        return fitted(18, 3, 6000, 240, 2) if has_ranged_market else fitted(14, 3, 3500, 80, 2)

    @property
    def row_size(self) -> int:
        """Its widest step holds a covariance matrix for each of a few dates."""
        return super().row_size + 2 * self.problem.n_assets**2

    def raw_parts(self, trades: Trades) -> Parts:
        forward, strike, moments = _basket(trades)
        distance = (forward / strike).log() / moments.width
        smile = _smile(distance, moments)
        reach = distance / smile.sqrt()
        own = [
            squashed(reach, 4),
            (reach / 1.5).tanh(),
            (smile / (1 + smile / 10)).log(),
            (reach * moments.skew / 2).tanh(),
            (reach * (moments.unrest + 1e-12).sqrt() / 2).tanh(),
            moments.width / (1 + moments.width),
            (1 + moments.unrest).log(),
        ]
        features = torch.cat([torch.stack(own, 1), moments.features], 1)
        return self.black_parts(trades, forward, strike, moments.width * smile.sqrt(), features)

    def _later_trades(self, n: int, rng: np.random.Generator) -> Trades:
        """Trades of the domain at a later date, as the market moves them. A sixth begin near its faces."""
        problem = self.problem
        inside = sample(problem, n, rng, device=self.device)
        near_faces = sample(problem, n // 6 + 1, rng, edges=True, device=self.device).values()
        mixed = {name: torch.cat([near_faces[name], inside.values()[name]])[:n] for name in problem.ranges}
        as_tensor = inside.spot.new_tensor
        left = problem.longest * as_tensor(1.03 * rng.beta(0.9, 1.2, n) + 1e-5)
        elapsed = (1.05 * problem.longest - left) * as_tensor(rng.random(n) ** 1.5)
        spot = mixed["spot"].clamp(min=1e-3 * problem.spot.high)
        return _moved(inside.with_values(**mixed | {"spot": spot, "maturity": left}), elapsed, rng)

    def training_points(self, n: int, rng: np.random.Generator) -> Trades:
        """Near the strike. Restless baskets are the hardest, so they are the likeliest to be picked."""
        trades = self._later_trades(_CANDIDATES * n, rng)
        unrest = torch.cat([_basket(part)[2].unrest for part in trades.chunks(1024)])
        priority = (0.03 + unrest / (1 + unrest)) / unrest.new_tensor(rng.standard_exponential(len(unrest)))
        picked = trades[priority.topk(n).indices.sort().values]
        return _placed(picked, unrest.new_tensor(1.1 * rng.standard_t(5, n)))

    def pde(self, trades: Trades, forward: bool) -> Residual:
        """The equation for w^3, over the square of the guess at w.

        The features leave out something of each basket, so a residual always remains. In the equation for w itself
        a wider smile shrinks that, and the fit would drift to one.
        """
        of_width = super().pde(trades, forward)
        features = self.parts(trades).features

        def evaluate() -> Tensor:
            cubed = of_width() * (2 * self.network(features)[:, 0, 0]).exp()
            # A rare basket with extreme features would otherwise outweigh its whole batch.
            return _OUTLIER * (cubed / _OUTLIER).asinh()

        return evaluate

    def width_weight(self, trades: Trades) -> Tensor:
        forward, strike, moments = _basket(trades)
        distance = (forward / strike).log() / moments.width
        reach_squared = distance.square() / _smile(distance, moments)
        wings = (1 + reach_squared / 4) * (1 + reach_squared / 8)
        life = trades.maturity / self.problem.longest
        return trades.maturity.sqrt() * life**0.2 / wings / (1 + moments.unrest)

    def side_conditions(self, size: int, rng: np.random.Generator, device: torch.device) -> Residuals:
        """Far from the strike the width is drawn weakly to its guess. No training point would hold it there."""
        n = max(2, size // 10)
        trades = self._later_trades(n, rng)
        as_tensor = trades.spot.new_tensor
        shortened = np.where(rng.random(n) < 0.3, 10 ** rng.uniform(-4, 0, n), 1)
        trades = trades.with_values(maturity=trades.maturity * as_tensor(shortened))
        reach = as_tensor(4 * rng.choice([-1, 1], n) / np.sqrt(1 - rng.random(n)))
        features = self.parts(_placed(trades, reach).to(device)).features
        weight = _WINGS_WEIGHT / n**0.5
        return [("boundary", lambda: weight * self.network(features)[:, 0, 0].double())]

    def error_scale(self, trades: Trades) -> Tensor:
        return kink_terms(trades)[2]


def _basket(trades: Trades) -> tuple[Tensor, Tensor, Moments]:
    """Its forward (n,), its strike (n,) and its moments."""
    _, weights, strike = kink_terms(trades)
    held = floored(weights * trades.forward())
    forward = held.sum(1)
    return forward, strike, basket_moments(trades, held / forward[:, None])


def _smile(distance: Tensor, moments: Moments) -> Tensor:
    """A guess at the implied variance over the expected one, where log(forward / strike) is `distance` widths.

    It is Gatheral's SVI, with the slope and the curvature of the expansion. A restless variance blunts both.
    """
    blunted = distance / (1 + moments.unrest).sqrt()
    slope = 0.9 * moments.skew * blunted
    return (
        (1 - slope + (1 - 2 * slope + moments.unrest * blunted.square()).sqrt())
        / 2
        / (1 + moments.unrest / 4)
    )


def _placed(trades: Trades, reach: Tensor) -> Trades:
    """With the spots scaled, so that the forward is about `reach` (n,) implied widths above the strike."""
    forward, strike, moments = _basket(trades)
    gap = reach * moments.width * _smile(reach, moments).sqrt()
    return trades.with_values(spot=trades.spot * (strike / forward * gap.clamp(-8, 8).exp())[:, None])


def _moved(trades: Trades, years: Tensor, rng: np.random.Generator) -> Trades:
    """With the spots and variances `years` (n,) on. No variance is quite 0, so that differences have room."""
    market = trades.market
    assert isinstance(market, Heston)
    state = market.today(trades.spot)[None]
    for normals in years.new_tensor(rng.standard_normal((_AGEING_STEPS, 1, len(trades), trades.n_drivers))):
        state = market.step(years, years / _AGEING_STEPS, state, normals, trades.n_assets)
    spot, variance = state[0].chunk(2, 1)
    least = (
        0.002 * trades.typical_vol().square() + 1e-6 * market.vol_of_vol.square() * trades.maturity[:, None]
    )
    return trades.with_values(spot=spot, variance=variance + least)
