"""What is trained and saved."""

from typing import Any, ClassVar

from torch import nn

from pricing_nn.contracts import Grid
from pricing_nn.problem import Problem


class Surrogate(nn.Module):
    """Maps trades, in the problem's own money, to present values (n,). `settings` rebuilds it."""

    form: ClassVar[str]
    tolerance: ClassVar[float] = 1.0  # scales the errors at which its validation counts as poor
    network: Any
    grid: Grid  # of a surrogate that reads paths

    def __init__(self, problem: Problem, settings: dict[str, Any]) -> None:
        super().__init__()
        self.problem, self.settings = problem, settings

    @property
    def row_size(self) -> int:
        """About how many numbers one trade takes in the widest step, which sizes the chunks."""
        raise NotImplementedError
