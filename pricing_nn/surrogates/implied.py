"""Surrogates whose network corrects an implied volatility, with Black's formula as the last layer."""

from torch import Tensor

from pricing_nn.black import black_formula, wing
from pricing_nn.calculus import residual
from pricing_nn.calculus.forward import jets, network_jet
from pricing_nn.normal import pdf
from pricing_nn.problem import Trades
from pricing_nn.surrogates.gated import Gated, Parts, Residual


class ImpliedSurrogate(Gated):
    """The price is Black's at the width w = gate x exp(network), where a width is volatility x sqrt(maturity).

    So it keeps its bounds by construction. The `terms` of its parts are x = log(forward / strike) and the
    discounted strike, and its base is the discounted payoff of the forward.
    """

    has_costly_parts = True

    @staticmethod
    def black_parts(
        trades: Trades, forward: Tensor, strike: Tensor, width: Tensor, features: Tensor
    ) -> Parts:
        """From a forward, a strike and a first guess at the width, each (n,), and features (n, k)."""
        shape = trades.payoff.shape()
        assert shape is not None
        discount = trades.discount()
        gap = (forward / strike).log()
        in_the_money = wing(gap) != shape.sign
        base = discount * shape.sign * (forward - strike) * in_the_money
        return Parts(base, width[:, None], features[:, None], (gap, discount * strike))

    def width(self, parts: Parts) -> Tensor:
        """(n,): the implied volatility times the root of the maturity."""
        return parts.gate[:, 0] * self.network(parts.features)[:, 0, 0].exp()

    def combine(self, parts: Parts) -> Tensor:
        gap, strike = parts.terms
        width = self.width(parts)
        d2 = gap / width - width / 2
        # The price of the option that is out of the money has no cancellation.
        return parts.base + strike * black_formula(wing(gap), gap.exp(), 1.0, d2 + width, d2)

    def pde(self, trades: Trades, forward: bool) -> Residual:
        """The PDE's residual over the slope of the price in w: an equation for w that is smooth and not stiff.

        With L the PDE's operator, s(f) the slopes of f along the drivers, and a forward that is a martingale, it is

            L w + (d2 s(x) . s(w) - |s(x)|^2 / 2 - d1 d2 |s(w)|^2 / 2) / w
        """
        weight = self.width_weight(trades)
        if not forward:
            parts = self.parts(trades)
            return lambda: weight * residual(self, trades) / self._vega(parts)

        def needed(trades: Trades) -> tuple[Tensor, ...]:
            parts = self.parts(trades)
            return parts.terms[0], parts.gate[:, 0], parts.features

        gap, guess, features = jets(needed, trades)
        outputs = network_jet(self.network, features)
        gap_variance = gap.slopes.square().sum(0)

        def evaluate() -> Tensor:
            width = guess * outputs()[:, 0, 0].exp()
            d2 = gap.value / width.value - width.value / 2
            covariance = (gap.slopes * width.slopes).sum(0)
            width_variance = width.slopes.square().sum(0)
            bending = d2 * covariance - gap_variance / 2 - d2 * (d2 + width.value) * width_variance / 2
            return weight * (width.operator + bending / width.value)

        return evaluate

    def width_weight(self, trades: Trades) -> Tensor:
        """(n,): the weight of each trade's equation for w."""
        raise NotImplementedError

    def _vega(self, parts: Parts) -> Tensor:
        """(n,): the slope of the price in w, kept above the rounding of the residual."""
        gap, strike = parts.terms
        width = self.width(parts)
        d2 = gap / width - width / 2
        return strike * (pdf(d2) + 1e-11)
