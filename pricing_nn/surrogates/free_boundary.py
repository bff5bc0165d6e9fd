"""The surrogate for an American call or put."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pricing_nn.black import black_formula
from pricing_nn.calculus import residual
from pricing_nn.calculus.forward import jets, network_jet
from pricing_nn.contracts.european import Call
from pricing_nn.markets import GBM, Heston
from pricing_nn.networks import MAX_NETWORK_SIZE
from pricing_nn.problem import Problem, Trades
from pricing_nn.surrogates.american import AmericanSurrogate, complementarity, price_scale
from pricing_nn.surrogates.exercise_features import LEAST_GATE, Put, exercise_parts, exercise_points, hardest
from pricing_nn.surrogates.gated import Gated, Parts, Residual
from pricing_nn.surrogates.size import Size, fitted

_LEAST_LAYER = 0.15  # gates. A thinner layer could hide a kink between the training points.
_LEAST_MARGIN = -0.99  # the join has a pole at -1
_FADE = 16  # the power of (1 + margin) with which the equation fades out past the boundary
_OBSTACLE_WEIGHT = 30.0  # of the time value, against the residual
_BOUNDARY_WEIGHT = 0.2  # of the equation on the boundary, where an error has the least time to act
_LARGE_RESIDUAL = 6e-3  # past which the loss grows only linearly


class Holding(NamedTuple):
    """The option if it is not exercised today. Each is (n,), or a `Jet` of that."""

    price: Tensor  # continued smoothly to a little past the boundary
    margin: Tensor  # positive just where holding is better than exercising


class FreeBoundarySurrogate(Gated):
    """A price that meets the payoff P with the same slope but another gamma, as the true one does.

    The network gives a smooth value W, which is Black's European plus a premium, and a layer's thickness A > 0.
    With the margin y = 1 + (W - P) / A, the price is P where y < 0, and elsewhere

        P + A y^2 / (1 + y)  =  W + A / (1 + y)

    So y = 0 is the exercise boundary, and there may be none, one or two. Under Heston a third output corrects
    Black's width, which gives the smile. Only the American's own equation trains it.
    """

    form = "free_boundary"
    markets = (GBM, Heston)
    models = ("pinn",)
    max_assets = 1
    has_costly_parts = True

    def __init__(
        self, problem: Problem, network: dict[str, Any], most_weights: int = MAX_NETWORK_SIZE
    ) -> None:
        self.has_smile = type(problem.market) is not GBM
        self.n_outputs = 3 if self.has_smile else 2
        super().__init__(problem, network, most_weights)

    @classmethod
    def fits(cls, problem: Problem) -> bool:
        return AmericanSurrogate.fits(problem) and problem.ends("strike")[0] > 0

    @classmethod
    def default_size(cls, problem: Problem, model: str) -> Size:
        is_fixed = problem.ranges.keys() <= {"spot", "maturity", "strike"}
        if type(problem.market) is GBM:
            return fitted(16, 3, 2000, 60, 2) if is_fixed else fitted(18, 3, 3000, 100, 2)
        if is_fixed:
            return fitted(16, 3, 3000, 100, 1)
        if isinstance(problem.contract.payoff, Call):  # whose largest errors are the larger
            return fitted(28, 3, 9000, 280, 1)
        return fitted(26, 3, 8000, 200, 1)

    def raw_parts(self, trades: Trades) -> Parts:
        return exercise_parts(trades)

    def training_points(self, n: int, rng: np.random.Generator) -> Trades:
        if self.has_smile:
            return hardest(exercise_points(self.problem, 3 * n, rng, self.device), n, rng)
        return exercise_points(self.problem, n, rng, self.device)

    def error_scale(self, trades: Trades) -> Tensor:
        return price_scale(trades, self.problem.longest)

    def _holding(self, outputs: Any, payoff: Any, gate: Any, terms: Sequence[Any]) -> Holding:
        """From tensors or from their jets: `outputs` (n, 1, outputs), `gate` (n, 1), and the rest (n,)."""
        strike, spot, gap, width = terms
        if self.has_smile:
            width = width * outputs[:, 0, 2].exp()
        d2 = gap / width - width / 2
        european = black_formula(-1, spot, strike, d2 + width, d2)
        smooth = european + gate[:, 0] * (0.4 + outputs[:, 0, 0])
        layer = gate[:, 0] * (_LEAST_LAYER + 0.55 * outputs[:, 0, 1].exp())
        margin = (1 + (smooth - payoff) / layer).clamp(min=_LEAST_MARGIN)
        return Holding(smooth + layer / (1 + margin), margin)

    def _held(self, parts: Parts) -> Holding:
        outputs = self.network(parts.features).to(parts.base)
        return self._holding(outputs, parts.base, parts.gate, parts.terms)

    def combine(self, parts: Parts) -> Tensor:
        holding = self._held(parts)
        return torch.where(holding.margin > 0, holding.price, parts.base)

    def margin(self, trades: Trades) -> Tensor:
        """(n,): negative just where the option should be exercised today, and smooth across that boundary."""
        parts = self.parts(trades)
        can_pay = Put.of(trades).earnings() > LEAST_GATE
        margin = torch.where(can_pay, self._held(parts).margin, 1.0)
        return torch.where(trades.maturity > 0, margin, -parts.base)

    def pde(self, trades: Trades, forward: bool) -> Residual:
        """The PDE where the option is held. On the boundary it says that gamma jumps by what exercising earns."""
        weight = 1 / self.error_scale(trades)
        if not forward:
            parts = self.parts(trades)

            def by_autograd() -> Tensor:
                miss = residual(lambda moved: self._held(self.parts(moved)).price, trades)
                price, margin = self._held(parts)
                return _weighted(trades.maturity * miss, price - parts.base, margin, weight)

            return by_autograd

        def needed(trades: Trades) -> tuple[Tensor, ...]:
            parts = self.parts(trades)
            return parts.features, parts.base, parts.gate, *parts.terms

        features, payoff, gate, *terms = jets(needed, trades)
        outputs = network_jet(self.network, features)

        def by_jets() -> Tensor:
            price: Any
            margin: Any
            price, margin = self._holding(outputs(), payoff, gate, terms)
            miss = price.operator + trades.market.rate * price.value
            return _weighted(trades.maturity * miss, price.value - payoff.value, margin.value, weight)

        return by_jets


def _weighted(miss: Tensor, time_value: Tensor, margin: Tensor, weight: Tensor) -> Tensor:
    """(n,): the loss's residual, from the PDE's over a whole life. It is continuous as the boundary crosses a point.

    The complementarity lets a wrong patch of holding shrink away, where the PDE alone would only bend it.
    """
    fade = (1 + margin.clamp(max=0)) ** _FADE
    miss = complementarity(fade * miss, _OBSTACLE_WEIGHT * time_value * (margin > 0))
    miss = weight * miss * (margin.relu() + _BOUNDARY_WEIGHT) / (margin.relu() + 1)
    # A few points beside the boundary at a variance near 0 would otherwise be most of the loss.
    return miss / (1 + (miss / _LARGE_RESIDUAL).square()) ** 0.25
