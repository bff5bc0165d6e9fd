"""The domain of a pricer that knows only its labels."""

from collections.abc import Iterator
from itertools import chain

import torch
from torch import Tensor

from pricing_nn.problem import Domain, Problem
from pricing_nn.problem.domain import SLACK
from pricing_nn.values import Range

# Both are by the name of a range, and in the problem's money.
Spans = dict[str, list[float]]  # [low, high] of the labels
Gaps = dict[str, list[list[float]]]  # [low, high] of each stretch within that which has none

WIDEST_GAP = 0.112  # between labels, as a share of their whole span: ten evenly spaced values leave no gap
WIDEST_RATIO = 2.5  # of one listed maturity to the one before
ROUNDING = 0.002  # of that span: about a day in a year, by which day counts differ


def coverage(name: str, values: Tensor, allowed: Range) -> tuple[list[float], list[list[float]]]:
    """The span and the gaps of the labels' `values` (n,) of one input.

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
    gaps = torch.stack([levels[:-1][is_gap] + margin, levels[1:][is_gap] - margin], 1)
    low = max(allowed.low, levels[0].item() - margin)
    high = min(allowed.high, levels[-1].item() + margin)
    return [low, high], gaps.tolist()


class LabelledDomain(Domain):
    """The part of a problem's ranges that the labels reach. Elsewhere no error was, or could be, measured."""

    def __init__(self, problem: Problem, spans: Spans, gaps: Gaps) -> None:
        super().__init__(problem)
        self.stretches: dict[str, list[tuple[float, float]]] = {}  # in which labels lie
        for name, (low, high) in spans.items():
            ends = [low, *chain(*gaps.get(name, [])), high]
            self.stretches[name] = list(zip(ends[::2], ends[1::2]))

    @property
    def unvaried(self) -> list[str]:
        """The ranges that are mostly gaps, or have one value, so that the labels give the price no slope in them."""
        return [
            name
            for name, stretches in self.stretches.items()
            if 2 * sum(high - low for low, high in stretches) <= stretches[-1][1] - stretches[0][0]
        ]

    def in_words(self, name: str) -> str:
        return ", ".join(
            f"{low:.4g}" if low == high else f"{low:.4g} to {high:.4g}" for low, high in self.stretches[name]
        )

    def breaches(self, rescaled: dict[str, Tensor]) -> Iterator[tuple[str, Tensor]]:
        for name, rows in super().breaches(rescaled):
            yield name, rows | self._unlabelled(name, rescaled[name]) if name in self.stretches else rows

    def _unlabelled(self, name: str, value: Tensor) -> Tensor:
        """(n, ...) -> (n,): the rows with an entry in no stretch."""
        stretches = self.stretches[name]
        least, greatest = stretches[0][0], stretches[-1][1]
        slack = ROUNDING * (greatest - least) + SLACK * max(abs(least), abs(greatest))
        inside = torch.stack(
            [(value >= low - slack) & (value <= high + slack) for low, high in stretches]
        ).any(0)
        if name == "corr":
            inside = inside | torch.eye(value.shape[-1], dtype=torch.bool, device=value.device)
        return ~(inside.flatten(1).all(1) if value.ndim > 1 else inside)

    def explain(self, name: str, value: Tensor) -> str:
        reason = super().explain(name, value)
        if name not in self.stretches:
            return reason
        return f"{reason} only where its labels lie: {self.in_words(name)}"
