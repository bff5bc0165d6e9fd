"""A payoff, and when it may be claimed."""

from dataclasses import dataclass

from pricing_nn.contracts.dates import Dates, Grid
from pricing_nn.contracts.path import PathPayoff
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

    def schedules(self, maturity: float) -> dict[str, Dates]:
        return self.payoff.schedules(maturity) if isinstance(self.payoff, PathPayoff) else {}

    @property
    def has_listed_dates(self) -> bool:
        """Whether some dates stay where they are when the maturity changes."""
        return any(not isinstance(dates, int) for dates in self.schedules(1.0).values())

    def check_dates(self, maturity: float) -> None:
        Grid.of(self.schedules(maturity), maturity)

    @property
    def traits(self) -> frozenset[str]:
        """What a model or engine must handle to price this, each worded to follow "which"."""
        return frozenset([PATH_DEPENDENT] if self.payoff.path_dependent else [])
