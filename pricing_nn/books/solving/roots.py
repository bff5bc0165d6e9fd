"""One trade's search for a root. It yields the values that it wants priced, and is sent their prices, so that
the searches of a whole book go in step and share their paths.
"""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

from pricing_nn.errors import InvalidInput

T = TypeVar("T")

_MOST_STEPS = 100
_EXPLORING_STEPS = 8
_WIDENINGS = 8
_STEEP = 10  # times their errors: the rise between two rough prices that gives a usable slope
_NEAR = 0.25  # of a price's error: to come nearer the target than this is to chase noise
_CLEAR = 1.5  # times the error that the slope gives: where the price should be clear of the target


@dataclass(frozen=True)
class Point:
    value: float  # of the term
    price: float
    error: float
    method: str = ""
    fault: str = ""  # why there is no price
    is_rough: bool = False  # as a search's first prices may be, to spare paths


@dataclass(frozen=True)
class Root:
    point: Point
    error: float  # of its value


Asking = Generator[Sequence[float], list[Point], T]


class _Jump(InvalidInput):
    """The price passes the target without taking it."""


@dataclass(frozen=True)
class Search:
    """For the value of `term`, from `low` to `high`, at which the price is `target`. It raises InvalidInput."""

    term: str
    target: float
    low: float
    high: float

    def _gap(self, point: Point) -> float:
        return point.price - self.target

    def _side(self, point: Point) -> int:
        """0 if the price is within its error of the target."""
        gap = self._gap(point)
        return 0 if abs(gap) <= point.error else int(math.copysign(1, gap))

    def linear(self, first: float, second: float) -> Asking[Root]:
        """From two prices. On common paths, the line through them is the simulated price at any value.

        If those are rough, one price near the root fixes the line's height, and its slope matters little.
        """
        a, b = yield [first, second]
        if (a.is_rough or b.is_rough) and abs(b.price - a.price) < _STEEP * (a.error + b.error):
            a, b = yield [first, second]
        if a.fault or b.fault:
            raise InvalidInput(a.fault or b.fault)
        self._check_dependence([a, b])
        slope = (b.price - a.price) / (second - first)
        slope_error = (a.error + b.error) / (second - first)
        near = a
        value = first - self._gap(a) / slope
        weight = (value - first) / (second - first)
        error = abs(1 - weight) * a.error + abs(weight) * b.error
        if a.is_rough or b.is_rough:
            (near,) = yield [min(self.high, max(self.low, value))]
            if near.fault:
                raise InvalidInput(near.fault)
            value = near.value - self._gap(near) / slope
            error = near.error + abs(value - near.value) * slope_error
        if not self.low <= value <= self.high:
            raise InvalidInput(
                f"no {self.term} gives a price of {self.target:g}. It would have to be {value:.4g}, "
                f"and the price is {near.price:.6g} at {near.value:g}."
            )
        return Root(Point(value, self.target, error, near.method), error / (abs(slope) - slope_error))

    def general(self, ladder: Sequence[float]) -> Asking[Root]:
        """Prices the rising values of `ladder`, and closes in wherever the price crosses the target."""
        points = yield ladder
        if all(point.fault for point in points):
            raise InvalidInput(points[len(points) // 2].fault)
        if unsure := [point.value for point in points if point.is_rough and not self._side(point)]:
            again = dict(zip(unsure, (yield unsure)))
            points = [again.get(point.value, point) for point in points]
        points = yield from self._explored(points)
        priced = [point for point in points if not point.fault]
        if len(priced) > 1:
            self._check_dependence(priced)
        crossings = self._crossings(points)
        if not crossings:
            raise self._unreached(points)
        roots = []
        jumps = []
        for a, b in crossings:
            try:
                roots.append((yield from self._closed_in(a, b)))
            except _Jump as jump:
                jumps.append(jump)
        if not roots:
            raise jumps[0]
        if len(roots) > 1:
            values = ", ".join(f"{root.value:.6g}" for root, _ in roots)
            raise InvalidInput(f"several values of {self.term} give a price of {self.target:g}: {values}.")
        return (yield from self._bounded(*roots[0]))

    def _check_dependence(self, points: list[Point]) -> None:
        if max(p.price - p.error for p in points) <= min(p.price + p.error for p in points):
            raise InvalidInput(
                f"its price does not depend on {self.term}: it is {points[0].price:.6g}, within its error, "
                f"from {points[0].value:.6g} to {points[-1].value:.6g}."
            )

    def _crossings(self, points: list[Point]) -> list[tuple[Point, Point]]:
        clear = [point for point in points if not point.fault and self._side(point)]
        return [(a, b) for a, b in pairwise(clear) if self._side(a) != self._side(b)]

    def _unreached(self, points: list[Point]) -> InvalidInput:
        priced = [point for point in points if not point.fault]
        if on_target := [point.value for point in priced if not self._side(point)]:
            span = " to ".join(dict.fromkeys(f"{value:.6g}" for value in (on_target[0], on_target[-1])))
            return InvalidInput(
                f"several values of {self.term} give a price of {self.target:g} within its error, "
                f"which it does not cross: {span}, and those nearby."
            )
        prices = [point.price for point in priced]
        return InvalidInput(
            f"no {self.term} from {priced[0].value:.6g} to {priced[-1].value:.6g} gives a price of "
            f"{self.target:g}: the prices there lie from {min(prices):.6g} to {max(prices):.6g}."
        )

    def _explored(self, points: list[Point]) -> Asking[list[Point]]:
        """With more points wherever the price nears the target and is not seen to cross it."""
        for _ in range(_EXPLORING_STEPS):
            values = {value for at in range(len(points)) for value in self._round(points, at)}
            if not values:
                break
            points = sorted([*points, *(yield sorted(values))], key=lambda point: point.value)
        return points

    def _round(self, points: list[Point], at: int) -> list[float]:
        """If this point is nearer the target than those beside it: a value beyond an end, or between them."""
        point = points[at]
        beside = [points[k] for k in (at - 1, at + 1) if 0 <= k < len(points)]
        priced = [other for other in beside if not other.fault]
        if (
            point.fault
            or not self._side(point)
            or any(self._side(other) != self._side(point) for other in priced)
        ):
            return []
        rises = [abs(self._gap(other)) - abs(self._gap(point)) for other in priced]
        if priced and (min(rises) < 0 or max(rises) <= point.error + priced[0].error):  # no dip, or level
            return []
        span = points[-1].value - points[0].value
        if len(priced) < len(beside):  # up to the edge of what can be priced
            return [(point.value + other.value) / 2 for other in beside if other.fault]
        if at == 0:
            return [max(self.low, point.value - span)] if point.value > self.low else []
        if at == len(points) - 1:
            return [min(self.high, point.value + 3 * span)] if point.value < self.high else []
        could_cross = 4 * max(rises) > abs(self._gap(point))
        return [(point.value + other.value) / 2 for other in beside] if could_cross else []

    def _closed_in(self, a: Point, b: Point) -> Asking[tuple[Point, float]]:
        """A point on the target between two that lie on either side, and the size of the slope there.

        False position with the Illinois rule (Dowell and Jarratt, 1971), and halving where that stalls.
        """
        width = b.value - a.value
        slope = abs(b.price - a.price) / width
        # Across less than this, a price with the mean slope moves by a hundredth of its error.
        finest = max(1e-2 * min(a.error, b.error) / slope, 1e-13 * width)
        weight = 1.0  # of the gap at `a`, which is the older end
        has_stalled = False
        for _ in range(_MOST_STEPS):
            if abs(b.value - a.value) <= finest:
                break
            share = 0.5 if has_stalled else self._gap(b) / (self._gap(b) - weight * self._gap(a))
            (point,) = yield [b.value + share * (a.value - b.value)]
            if point.fault:
                raise InvalidInput(f"at {self.term} = {point.value:.6g}, {point.fault}")
            if abs(self._gap(point)) <= _NEAR * point.error:
                return point, min(
                    slope, abs((point.price - b.price) / (point.value - b.value or width)) or slope
                )
            has_stalled = abs(self._gap(point)) > min(abs(self._gap(a)), abs(self._gap(b))) / 2
            if self._gap(point) * self._gap(b) < 0:
                a = b
                weight = 1.0
            else:
                weight /= 2
            b = point
            if not (self._side(a) or self._side(b)):  # a simulation that took more paths has stepped over it
                break
        if abs(a.price - b.price) <= 2 * (a.error + b.error) + 1e-9 * slope * width:
            return min(a, b, key=lambda point: abs(self._gap(point))), slope
        a, b = sorted((a, b), key=lambda point: point.value)
        raise _Jump(
            f"no {self.term} gives a price of {self.target:g}: at {b.value:.6g} the price jumps past it, "
            f"from {a.price:.6g} to {b.price:.6g}."
        )

    def _bounded(self, root: Point, slope: float) -> Asking[Root]:
        """Its error is a distance at which the price is shown to be clear of the target, on both sides."""
        distance = max(_CLEAR * (root.error + abs(self._gap(root))) / slope, 1e-13 * abs(root.value))
        for _ in range(_WIDENINGS):
            below, above = yield [max(self.low, root.value - distance), min(self.high, root.value + distance)]
            if not (below.fault or above.fault) and self._side(below) * self._side(above) < 0:
                return Root(root, distance)
            distance *= 3
        raise InvalidInput(
            f"several values of {self.term} give a price of {self.target:g} within its error, "
            f"round {root.value:.6g}."
        )
