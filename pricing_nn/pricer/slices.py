"""Lines through a pricer's domain: one input moves, and the others stand at given or central values."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from pricing_nn.errors import InvalidInput, OutOfDomain, choose
from pricing_nn.parameters import as_tensor
from pricing_nn.pricer.labelled_domain import LabelledDomain
from pricing_nn.problem import Batch, Domain, Trades
from pricing_nn.problem.problem import moneyness_unit
from pricing_nn.values import Parameter, Range

N_POINTS = 201
MOST_LINES = 20
FURTHEST_STRIKE = 3.0  # as a multiple of the central one, where spots from 0 would allow any


@dataclass(frozen=True)
class Slice:
    domain: Domain
    along: str
    moved: Tensor  # (d,): true for the assets whose entries move, if `along` has one for each
    held: dict[str, Tensor]  # every range and every given input, each (1, ...)

    def values(self, points: Tensor) -> dict[str, Tensor]:
        """The inputs at `points` (n,). Correlations all move together."""
        problem = self.domain.problem
        values = {name: value.expand(len(points), *value.shape[1:]) for name, value in self.held.items()}
        axes = problem.kinds[self.along].asset_axes
        if axes == 2:
            points = torch.where(torch.eye(problem.n_assets, dtype=torch.bool), 1.0, points[:, None, None])
        elif axes == 1:
            points = torch.where(self.moved, points[:, None], self.held[self.along])
        return values | {self.along: points}

    def covers(self, points: Tensor) -> Tensor:
        """(n,)."""
        rescaled, _ = self.domain.rescale(self.values(points))
        return ~torch.stack([rows.expand(len(points)) for _, rows in self.domain.breaches(rescaled)]).any(0)

    def centre(self) -> Trades:
        """The one trade at the held values."""
        return self.domain.complete(self.held)

    def span(self) -> tuple[float, float]:
        """The ends of `along`, in the trade's money. Not all between them need be covered."""
        problem = self.domain.problem
        if self.along in problem.ranges:
            scale = self._scale() if problem.kinds[self.along].money else 1.0
            ends = self.domain.usual_spots if self.along == "spot" else problem.ranges[self.along]
            return scale * ends.low, scale * ends.high
        # The anchor of the scale of money can move as far as keeps the spots in their range.
        spot = self.held["spot"]
        least = spot.max().item() / problem.spot.high
        most = min(spot.min().item() / (problem.spot.low or 1e-300), FURTHEST_STRIKE * self._scale())
        low, high = sorted(problem.fixed[self.along].item() * scale for scale in (least, most))
        return low, high

    def amount_for(self, low: float, high: float) -> float:
        """`along` in other money: as near the middle of `low` and `high` as lets the span take in both."""
        least, most = self.span()
        held = self.held[self.along].mean().item()
        amount = (low + high) / 2
        if least > 0:
            amount = min(max(amount, held * high / most), held * low / least)
        return amount

    def points(self, low: float, high: float) -> Tensor:
        """Evenly spaced, and at the ends of the labels, which may lie at a few values only."""
        points = torch.linspace(low, high, N_POINTS, dtype=torch.float64)
        if isinstance(self.domain, LabelledDomain) and self.along in self.domain.stretches:
            scale = self._scale() if self.domain.problem.kinds[self.along].money else 1.0
            ends = scale * points.new_tensor(self.domain.stretches[self.along]).flatten()
            points = torch.cat([points, ends[(ends >= low) & (ends <= high)]]).unique()
        return points

    def _scale(self) -> float:
        return _scale_of(self.domain, self.held)


def movable(domain: Domain) -> list[str]:
    """The ranges, and the fixed amount that sets the scale of money, such as the strike."""
    anchors = [domain.anchor] if domain.anchor and domain.degree is not None else []
    return [*domain.problem.ranges, *anchors]


def slices(domain: Domain, along: str, asset: int | str, given: dict[str, Parameter]) -> Iterator[Slice]:
    """One for each trade in `given`, whose leading axes broadcast."""
    problem = domain.problem
    for name in given:
        choose("input", name, problem.ranges | problem.fixed)
    if along not in movable(domain):
        choices = ", ".join(map(domain.keyword, movable(domain)))
        raise OutOfDomain(f"Training held {domain.keyword(along)} fixed. Plot along one of: {choices}.")
    for name, value in given.items():
        if isinstance(value, Range):
            word = domain.keyword(name)
            raise InvalidInput(
                f"{word} is a range, but the plot is along {domain.keyword(along)}. Add along={word!r}."
            )
    moved = _moved(asset, problem.n_assets)
    on_host = {name: as_tensor(name, value).detach().cpu() for name, value in given.items()}
    batch = Batch(on_host, problem.n_assets, problem.kinds)
    if not 1 <= batch.size <= MOST_LINES:
        raise InvalidInput(
            f"These inputs make {batch.size} curves, and a plot takes 1 to {MOST_LINES}. "
            f"It runs along {along}: name another input with `along`, or give fewer values."
        )
    for _, values in batch.chunks(1):
        for name, value in values.items():
            problem.kinds.check(name, value)
        yield Slice(domain, along, moved, _central(domain, along, values) | values)


def _moved(asset: int | str, n_assets: int) -> Tensor:
    if asset == "all":
        return torch.ones(n_assets, dtype=torch.bool)
    if asset not in range(n_assets):
        raise InvalidInput(f"asset is {asset!r}. Give 'all', or a number from 0 to {n_assets - 1}.")
    return torch.arange(n_assets) == int(asset)


def _central(domain: Domain, along: str, given: dict[str, Tensor]) -> dict[str, Tensor]:
    """A value (1, ...) for each range, and for `along`, in the money of the given ones."""
    problem = domain.problem
    scale = _scale_of(domain, given, along)
    central = {along: problem.fixed[along]} if along in problem.fixed else {}
    for name in problem.ranges:
        value = torch.tensor(_central_value(domain, name), dtype=torch.float64)
        central[name] = problem.kinds.with_asset_axes(name, value, problem.n_assets)[None]
    central |= domain.defaults
    return {name: value * scale if problem.kinds[name].money else value for name, value in central.items()}


def _central_value(domain: Domain, name: str) -> float:
    """In the problem's money: at the money, equal weights, and otherwise the middle; then the nearest label."""
    problem = domain.problem
    span = problem.ranges[name]
    usual = {
        "spot": moneyness_unit(problem.contract),
        "weights": 1 / problem.n_assets,
        "corr": max(span.middle, 0.0),  # many assets cannot all be opposed
    }.get(name, span.middle)
    value = usual if span.low < usual < span.high else span.middle
    if isinstance(domain, LabelledDomain) and name in domain.stretches:
        nearest = (min(max(value, low), high) for low, high in domain.stretches[name])
        return min(nearest, key=lambda label: abs(label - value))
    return value


def _scale_of(domain: Domain, given: dict[str, Tensor], along: str | None = None) -> float:
    """What one unit of the problem's money is worth in that of a trade, which may be incomplete."""
    problem = domain.problem
    if domain.degree is None:
        return 1.0
    if domain.anchor in given:
        return abs((given[domain.anchor] / problem.fixed[domain.anchor]).item())
    if domain.anchor not in (None, along):  # as in `price`, a strike that is left out is that of training
        return 1.0
    for name, span in problem.ranges.items():
        if name in given and problem.kinds[name].money:
            is_inside = span.low <= given[name].min() and given[name].max() <= span.high
            if not is_inside and (central := _central_value(domain, name)):
                return abs(given[name].mean().item() / central)
    return 1.0
