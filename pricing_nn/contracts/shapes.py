"""Where a European payoff bends. Surrogates smooth these shapes, and engines integrate across them."""

from dataclasses import dataclass

from pricing_nn.values import Parameter


@dataclass(frozen=True)
class Linear:
    """(sign (weights . S - strike))+: one kink."""

    sign: int
    strike: Parameter
    weights: Parameter = 1.0


@dataclass(frozen=True)
class Extreme:
    """(sign (E - strike))+, where E is the largest spot if side is 1 and the smallest if it is -1."""

    sign: int
    side: int
    strike: Parameter

    @property
    def struck_as_a_leg(self) -> bool:
        """Whether the payoff is sign (E' - strike), where E' counts the strike among the spots.

        Otherwise it is sign (E - E').
        """
        return self.sign == self.side


@dataclass(frozen=True)
class Jump:
    """On one asset: `cash`, or the asset if that is None, where sign (S - strike) > 0."""

    sign: int
    strike: Parameter
    cash: Parameter = None


Shape = Linear | Extreme | Jump
