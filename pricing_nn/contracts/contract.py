"""A payoff, and when it may be claimed."""

from dataclasses import dataclass

from pricing_nn.contracts.payoff import Payoff
from pricing_nn.errors import InvalidInput

PATH_DEPENDENT = "depends on the path"


@dataclass(frozen=True)
class Contract:
    """A payoff that is claimed at maturity."""

    payoff: Payoff

    def __post_init__(self) -> None:
        if not isinstance(self.payoff, Payoff):
            raise InvalidInput(f"{self.payoff!r} is not a payoff. Write, for example, Contract(Call()).")

    @property
    def product(self) -> str:
        return self.payoff.product()

    @property
    def traits(self) -> frozenset[str]:
        """What a model or engine must handle to price this, each worded to follow "which"."""
        return frozenset([PATH_DEPENDENT] if self.payoff.path_dependent else [])
