"""The domain of a pricer that knows only its labels."""

from collections.abc import Iterator

import torch
from torch import Tensor

from pricing_nn.problem import Domain, Problem
from pricing_nn.problem.domain import SLACK

# For each range, the intervals [low, high] in which labels lie, in order and in the problem's money.
Spans = dict[str, list[list[float]]]

WIDEST_GAP = 0.112  # between labels, as a share of their whole span: ten evenly spaced values leave no gap
WIDEST_RATIO = 2.5  # of one listed maturity to the one before
ROUNDING = 0.002  # of that span: about a day in a year, by which day counts differ


def spans_of(name: str, values: Tensor) -> list[list[float]]:
    """Where the labels' `values` (n,) of one input lie.

    Held-out labels say nothing of the prices beyond the last label, or between a few listed maturities. A
    random sample of n leaves gaps of about 1 / n by chance, at its ends too, and those do not count.
    """
    levels = values.float().unique().double()
    span = (levels[-1] - levels[0]).item()
    by_chance = 10 / len(values)
    is_grid = len(levels) <= len(values) / 3
    margin = 0.0 if is_grid else span * min(by_chance, 0.05)
    is_gap = levels.diff() > span * max(WIDEST_GAP, by_chance)
    if is_grid and name == "maturity":  # towards expiry, prices change with the ratio of maturities
        is_gap |= levels[1:] > WIDEST_RATIO * levels[:-1]
    gaps = is_gap.nonzero()[:, 0]
    return [[part[0].item() - margin, part[-1].item() + margin] for part in levels.tensor_split(gaps + 1)]


def unvaried(spans: Spans) -> list[str]:
    """The ranges that are mostly gaps, or have one value, so that the labels give the price no slope in them."""
    return [
        name
        for name, own in spans.items()
        if 2 * sum(high - low for low, high in own) <= own[-1][1] - own[0][0]
    ]


def in_words(spans: list[list[float]]) -> str:
    return ", ".join(f"{low:.4g}" if low == high else f"{low:.4g} to {high:.4g}" for low, high in spans)


class LabelledDomain(Domain):
    """The part of a problem's ranges that the labels reach. Elsewhere no error was, or could be, measured."""

    def __init__(self, problem: Problem, spans: Spans) -> None:
        super().__init__(problem)
        self.spans = spans

    def breaches(self, rescaled: dict[str, Tensor]) -> Iterator[tuple[str, Tensor]]:
        for name, rows in super().breaches(rescaled):
            yield name, rows | self._unlabelled(name, rescaled[name]) if name in self.spans else rows

    def _unlabelled(self, name: str, value: Tensor) -> Tensor:
        """(n, ...) -> (n,): the rows with an entry in none of the spans."""
        spans = self.spans[name]
        least, greatest = spans[0][0], spans[-1][1]
        slack = ROUNDING * (greatest - least) + SLACK * max(abs(least), abs(greatest))
        inside = torch.stack([(value >= low - slack) & (value <= high + slack) for low, high in spans]).any(0)
        if name == "corr":
            inside = inside | torch.eye(value.shape[-1], dtype=torch.bool, device=value.device)
        return ~(inside.flatten(1).all(1) if value.ndim > 1 else inside)

    def explain(self, name: str, value: Tensor) -> str:
        reason = super().explain(name, value)
        return (
            f"{reason} only where its labels lie: {in_words(self.spans[name])}"
            if name in self.spans
            else reason
        )
