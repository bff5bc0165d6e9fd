"""Which trades a problem covers, and how a trade in any currency is brought to its scale."""

import math
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from pricing_nn.contracts import Contract, Grid
from pricing_nn.contracts.live import LiveContract
from pricing_nn.markets import GBM, Carry
from pricing_nn.parameters import eigenvalue_below, outside
from pricing_nn.problem.deviations import deviations
from pricing_nn.problem.problem import Problem
from pricing_nn.problem.sampling import sample, stream
from pricing_nn.problem.trades import Trades
from pricing_nn.values import Range

SLACK = 3e-7  # relative: a value that went through float32 is still the same value
_DEVIATION_SLACK = 1e-4  # likewise, in standard deviations


class Domain:
    """`degree` is k if scaling every amount of money by c scales the payoff by c^k, and otherwise None.

    It is found by trial, as is the payoff's sign, so a user's payoff need declare neither.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.kinds = problem.kinds
        self.keywords: dict[str, str] = {}  # users' word for a number, where that is not its name
        self.defaults: dict[str, Tensor] = {}  # of the ranges that users may leave out, each (1, ...)
        rng = stream(0, "homogeneity")
        count = 32 if problem.contract.traits else max(16, min(512, 200_000 // problem.n_assets**2))
        trades = sample(problem, count, rng, edges=True)
        paid = trial_payments(trades)
        scaled = {scale: trial_payments(trades, scale) for scale in (2.0**-10, 2.0**10)}
        degrees = [
            degree
            for degree in (1, 0)
            if all(
                torch.allclose(value / c**degree, paid, rtol=1e-9, atol=1e-12) for c, value in scaled.items()
            )
        ]
        self.degree = degrees[0] if degrees and problem.market.scales_with_spot else None
        # The strike, or another amount that training held fixed, sets the scale. Otherwise the spots do.
        amounts = [
            name for name, value in problem.fixed.items() if self.kinds[name].money and value.item() != 0
        ]
        self.anchor = "strike" if "strike" in amounts else next(iter(amounts), None)
        self.never_negative = bool((paid >= 0).all())

    @property
    def usual_spots(self) -> Range:
        return self.problem.spot

    def keyword(self, name: str) -> str:
        return self.keywords.get(name, name)

    def as_keywords(self, values: dict[str, Tensor]) -> dict[str, Tensor]:
        """Under the names by which users give them."""
        return {self.keyword(name): value for name, value in values.items()}

    def describe(self) -> dict[str, str]:
        """In users' words."""
        return self.problem.describe()

    def scale(self, values: dict[str, Tensor]) -> Tensor:
        """(n,): what one unit of the problem's money is worth in each trade's."""
        problem, spot = self.problem, values["spot"]
        if self.degree is None:
            return torch.ones_like(spot[:, 0])
        if self.anchor:
            held = problem.fixed[self.anchor].to(spot)
            return (values.get(self.anchor, held) / held).abs().clamp(min=1e-30).expand(spot.shape[0])
        scale = spot.mean(1) / problem.spot.middle
        # Where that misses a range, another scale may fit them all. A spread's strike is tied to this one.
        for name in ["spot"] if problem.contract.payoff.bp_of_mean_spot else problem.ranges:
            span = problem.ranges[name]
            if self.kinds[name].money:
                amounts = values[name] if name == "spot" else values[name][:, None]
                scale = scale.maximum(amounts.amax(1) / span.high) if span.high > 0 else scale
                scale = scale.minimum(amounts.amin(1) / span.low) if span.low > 0 else scale
        return scale.clamp(min=1e-30)

    def rescale(self, values: dict[str, Tensor]) -> tuple[dict[str, Tensor], Tensor]:
        """The values in the problem's money, and what to multiply their prices by."""
        scale = self.scale(values)
        rescaled = {
            name: value / (scale[:, None] if value.ndim == 2 else scale) if self.kinds[name].money else value
            for name, value in values.items()
        }
        return rescaled, scale if self.degree else torch.ones_like(scale)

    def complete(self, given: dict[str, Tensor]) -> Trades:
        """Covered trades, with the fixed values as training had them, in the trades' own money."""
        problem, scale = self.problem, self.scale(given)
        fixed = {k: v.to(scale) * scale for k, v in problem.fixed.items() if self.kinds[k].money}
        return problem.bind(fixed | {k: v for k, v in given.items() if k in problem.ranges or k in fixed})

    def breaches(self, rescaled: dict[str, Tensor]) -> Iterator[tuple[str, Tensor]]:
        """For each value, the rows (n or 1,) in which it leaves the domain."""
        problem = self.problem
        for name, value in rescaled.items():
            if name in problem.fixed:
                held = problem.fixed[name].to(value)
                yield name, outside((value - held).abs() - SLACK * held.abs(), -torch.inf, 1e-12)
                continue
            low, high = self.limits(name)
            if name == "corr":
                upper = torch.triu_indices(problem.n_assets, problem.n_assets, 1)
                weak = eigenvalue_below(value, problem.least_eigenvalue - SLACK)
                lopsided = outside(value - value.mT, -SLACK, SLACK) | outside(
                    value.diagonal(0, 1, 2), 1 - SLACK, 1 + SLACK
                )
                yield name, outside(value[:, upper[0], upper[1]], low, high) | weak | lopsided
            else:
                yield name, outside(value, low, high)
        if problem.limits_deviations:
            most = problem.market.most_deviations + _DEVIATION_SLACK
            yield "spot", outside(deviations(problem.bind(rescaled)), -most, most)

    def covers(self, trades: Trades) -> Tensor:
        """(n,): for trades of any product, whose values make sense."""
        problem, values = self.problem, trades.values()
        if (
            trades.n_assets != problem.n_assets
            or type(trades.market) is not type(problem.market)
            or (isinstance(problem.market, Carry) and not problem.market.has_terms_of(trades.market))
            or values.keys() != problem.ranges.keys() | problem.fixed.keys()
        ):
            return trades.rows(0).bool()
        covered = self.has_terms_of(trades)
        for _, rows in self.breaches(self.rescale(values)[0]) if covered.any() else ():
            covered = covered & ~rows
        return covered

    def has_terms_of(self, trades: Trades) -> Tensor:
        """(n,): the trades whose contract is the problem's in all but its numbers."""
        contract = self.problem.contract
        is_same = ~trades.rows(isinstance(trades.contract, LiveContract)).bool()
        listed = trades.contract.has_listed_dates or contract.has_listed_dates
        for maturity in trades.maturity.unique().tolist() if listed else [1.0]:
            if not contract.has_terms_of(trades.contract, maturity):
                is_same &= (trades.maturity != maturity) & listed
        return is_same

    def limits(self, name: str) -> tuple[float, float]:
        low, high = self.problem.ends(name)
        return low - SLACK * abs(low) - 1e-15, high + SLACK * abs(high) + 1e-15

    def explain(self, name: str, value: Tensor) -> str:
        """Why one trade's rescaled value is not covered."""
        problem = self.problem
        covered = self.describe().get(self.keyword(name), "1")
        if self.kinds[name].money and self.degree is not None:
            anchor = (
                f"{self.anchor} {problem.ends(self.anchor)[0]:g}"
                if self.anchor
                else f"spots from {problem.spot}"
            )
            name = f"{name}, rescaled to {anchor},"
        shown = [float(f"{x:.7g}") for x in value.flatten()[:9].tolist()]
        given = f"{shown[0]:.7g}" if value.numel() == 1 else str(shown) + "..." * (value.numel() > 9)
        return f"{self.keyword(name)} is {given}, but this pricer covers {covered}"


def trial_payments(trades: Trades, scale: float = 1.0) -> Tensor:
    """The payoff near the domain and far beyond it, with every amount of money scaled."""
    if isinstance(contract := trades.contract, LiveContract):  # whose dates count from its first day
        trades = replace(trades, contract=Contract(contract.payoff), maturity=trades.rows(contract.life))
    trades = trades.with_values(**{k: v * scale for k, v in trades.values().items() if trades.kinds[k].money})
    if type(trades.market) is not GBM:  # it is the payoff that is tried, so any paths will do
        spot = trades.spot
        plain = GBM(
            trades.typical_vol(), trades.market.rate, 0 * spot[:1], torch.eye(trades.n_assets).to(spot)[None]
        )
        trades = replace(trades, market=plain)
    grid = trades.grid() if trades.payoff.path_dependent else Grid()
    shape = (trades.n_assets, 8, grid.n_steps)
    reach = torch.logspace(-1, 1, 8, dtype=torch.float64)[:, None]
    payments, start = [], 0
    for part in trades.chunks(2**22 // math.prod(shape)):
        stop = start + len(part) * math.prod(shape)
        # Not a random generator's numbers, which may change between releases: pricer files keep these payments.
        noise = torch.arange(start, stop, dtype=torch.float64).square().sin().view(-1, *shape)
        payments.append(part.discounted_payoff(part.path(grid, reach * noise)))
        start = stop
    return torch.cat(payments, 1)
