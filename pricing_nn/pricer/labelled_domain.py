"""The domain of a pricer that knows only its labels."""

from torch import Tensor

from pricing_nn.problem import Domain, Problem
from pricing_nn.problem.domain import SLACK

MARGIN = 0.05  # of the labels' span, since a sample never quite reaches the ends of its range


class LabelledDomain(Domain):
    """The part of a problem's ranges that the labels reach. Beyond it no error was, or could be, measured.

    `spans` has the least and the greatest value of each range among the labels, in the problem's money.
    """

    def __init__(self, problem: Problem, spans: dict[str, list[float]]) -> None:
        super().__init__(problem)
        self.spans = spans

    def limits(self, name: str) -> tuple[float, float]:
        low, high = super().limits(name)
        least, greatest = self.spans[name]
        margin = MARGIN * (greatest - least) + SLACK * max(abs(least), abs(greatest))
        return max(low, least - margin), min(high, greatest + margin)

    def explain(self, name: str, value: Tensor) -> str:
        reason = super().explain(name, value)
        if name not in self.spans:
            return reason
        return "{} only where its labels lie, from {:.6g} to {:.6g}".format(reason, *self.spans[name])
