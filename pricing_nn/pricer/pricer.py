"""The trained product."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from pricing_nn.calculus.flat import greeks_through_flat
from pricing_nn.contracts import Payoff
from pricing_nn.errors import InvalidInput, OutOfDomain, Unsupported
from pricing_nn.markets import Market
from pricing_nn.networks import NetworkFactory
from pricing_nn.parameters import as_tensor, parameters_of
from pricing_nn.pricer import display, file
from pricing_nn.pricer.carried import FlatBatch, batch_with_terms, terms_among
from pricing_nn.pricer.core import PricerCore
from pricing_nn.pricer.curves import Curve, curves
from pricing_nn.pricer.history import as_frame
from pricing_nn.pricer.migration import upgraded
from pricing_nn.pricer.monte_carlo import Simulation
from pricing_nn.pricer.single_trades import Shortcuts
from pricing_nn.problem import Batch, Trades
from pricing_nn.problem.live.problem import LiveProblem
from pricing_nn.settings import check_count
from pricing_nn.surrogates import Surrogate
from pricing_nn.values import GREEKS, Array, Estimate, Greeks

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame


class Pricer(PricerCore):
    """Prices and Greeks inside a domain, with the errors that were measured there.

    Trades are keywords: `spot`, `maturity`, `strike`, `rate`, `vol`, `dividend`, `corr` and the payoff's
    other numbers. Leading axes broadcast. What training held fixed may be left out. Lists and NumPy
    arrays give NumPy results; tensors give tensors, differentiable and on their device.

    It takes Curves and a `quanto` too, for trades that have an equivalent flat market, as Europeans do.

    A live pricer, which follows one trade through its life, also takes `elapsed`, the years since the issue, and
    the trade's memory, such as `knocked_in`. They are by default the first day's. See docs/live_pricers.md.

    A live pricer also takes the day, as `elapsed`, and the trade's memory: see docs/live_pricers.md.
    """

    def __new__(cls, surrogate: Surrogate | None = None, *_: Any, **__: Any) -> "Pricer":
        if cls is Pricer and surrogate is not None and isinstance(surrogate.problem, LiveProblem):
            from pricing_nn.pricer.live.pricer import LivePricer  # which imports this module

            return super().__new__(LivePricer)
        return super().__new__(cls)

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self)

    @property
    def history(self) -> "DataFrame":
        """A row for each validation in training, 500 at most: `step`, `seconds`, the losses and the errors."""
        return as_frame(self.validations)

    def price(self, **trade: Any) -> Array:
        """Present values. Raises `OutOfDomain` rather than extrapolate.

        A loop over single trades gets several times faster after its first few calls, with the same results.
        """
        return self._evaluate(self.value, trade)

    def greeks(self, **trade: Any) -> Greeks:
        """The Greeks that it knows, each with its measured error, as in `delta_error`."""
        batch = self._batch(trade)

        def greeks_of(rows: slice, flat: Trades) -> Greeks:
            if not isinstance(batch, FlatBatch):
                return self.sensitivities(flat)
            names = GREEKS | flat.greek_axes()
            return greeks_through_flat(
                batch.trades(rows), names, lambda _, needed: self.sensitivities(flat, needed)
            )

        return batch.greeks((rows, greeks_of(rows, trades)) for rows, trades in self._admit(batch, cost=4))

    def error(self, **trade: Any) -> Array:
        """In price units: a bound that holds 99 times in 100, measured on like trades."""
        return self._evaluate(self.measured_error, trade)

    def monte_carlo(
        self,
        *,
        n_paths: int | None = None,
        tolerance_bp: float | None = None,
        seed: int = 0,
        sampling: str = "pseudo",
        control: bool = True,
        dtype: torch.dtype = torch.float32,
        **trade: Any,
    ) -> Estimate:
        """An unbiased price from fresh paths, which a `resnet` pricer's control makes far less noisy.

        Under a stepped market the steps do have a bias, which is measured and counted in `stderr`.

        It takes `n_paths` (10,000 by default), or as many as a standard error of `tolerance_bp` needs.
        `sampling` is "pseudo", "antithetic", "sobol" or "sobol_pca". Sums are in float64 whatever `dtype`.
        """
        batch, how = self._batch(trade), Simulation(n_paths, tolerance_bp, seed, sampling, control, dtype)
        return batch.estimate((rows, self.simulate(trades, how)) for rows, trades in self._admit(batch))

    def bounds(self, *, seed: int = 0, n_paths: int | None = None, **trade: Any) -> tuple[Estimate, Estimate]:
        """A lower and an upper bound on an early-exercise price, from a `stopping` pricer.

        By default each aims at a standard error of 0.03% of the price. For an American option the upper one
        bounds only the Bermudan on the pricer's dates.
        """
        check_count("seed", seed, low=0)
        if n_paths is not None:
            check_count("n_paths", n_paths, low=4, high=2**30)
        batch = self._batch(trade)
        parts = [(rows, self.bounds_of(trades, seed, n_paths)) for rows, trades in self._admit(batch)]
        lower, upper = (batch.estimate((rows, pair[side]) for rows, pair in parts) for side in (0, 1))
        return lower, upper

    def exercise_boundary(self, **trade: Any) -> Array:
        """The spot past which an American call or put should be exercised; NaN if none is in the domain."""
        if not (self.is_instant and self.problem.contract.is_early):
            raise Unsupported(
                "Only a PINN of an American call or put has a boundary. Train one with model=pinn."
            )
        strike = as_tensor("strike", trade.get("strike", self.problem.money_unit))
        spot = strike * (self.problem.spot.middle / self.problem.money_unit)  # any will do, to pass the check
        batch = self._batch(
            trade | {"spot": spot if isinstance(trade.get("strike"), Tensor) else spot.numpy()}
        )
        spots = batch.empty()
        for rows, trades in self._admit(batch, cost=400):
            spots[rows] = self.boundary_of(trades)
        return batch.result(spots)

    def plot(
        self,
        what: str = "price",
        along: str | None = None,
        *,
        asset: int | str = 0,
        ax: "Axes | None" = None,
        **trade: Any,
    ) -> "Axes":
        """Draws "price", "smile" or a Greek such as "delta" along one input, with the measured error as a band.

        `along` is by default the spot, and for a smile the strike. A `Range` or an array under its name says where
        to draw. Other inputs stand in the middle of the domain unless given, and a list gives a curve for each
        value. `asset` is the number of the one whose input moves and whose Greek is drawn, or "all".

        >>> pricer.plot("smile", spot=100, maturity=[0.25, 1])
        >>> pricer.plot("vega", along="maturity")
        """
        from pricing_nn.pricer.plot import draw  # pricing must not wait for matplotlib

        return draw(self, what, self._curves(what, along, asset, trade), ax)

    def _curves(self, what: str, along: str | None, asset: int | str, trade: dict[str, Any]) -> list[Curve]:
        return curves(self, what, along, asset, trade)

    def save(self, path: str | Path) -> None:
        """Writes one file, atomically."""
        file.write(path, self.surrogate, self.evidence, self.origin, self.validations)

    @classmethod
    def load(
        cls,
        path: str | Path,
        payoffs: Iterable[type[Payoff]] = (),
        markets: Iterable[type[Market]] = (),
        *,
        network: NetworkFactory | None = None,
    ) -> "Pricer":
        """`payoffs` and `markets` have the class of a payoff, or of a market, that is not built in.

        `network` is the function that `fit` was given, if it was given one.
        """
        pricer = cls(*file.read(path, payoffs, markets, network))
        pricer.evidence = upgraded(pricer.evidence, pricer.origin, pricer.domain)
        return pricer

    @cached_property
    def _shortcuts(self) -> Shortcuts:
        return Shortcuts()

    def _evaluate(self, evaluate: Callable[[Trades], Tensor], trade: dict[str, Any]) -> Array:
        """One number for each trade."""
        shortcut = self._shortcuts.find(self, evaluate, trade)
        if shortcut and (number := shortcut.replay(trade)) is not None:
            return number
        batch = self._batch(trade)
        numbers = batch.empty()
        for rows, trades in self._admit(batch):
            numbers[rows] = evaluate(trades)
        if shortcut:
            shortcut.count(trade, lambda tensors: evaluate(self._admit_one(tensors)), self)
        return batch.result(numbers)

    def _admit_one(self, trade: dict[str, Tensor]) -> Trades:
        [(_, trades)] = self._admit(self._batch(trade))
        return trades

    def _batch(self, trade: dict[str, Any]) -> Batch:
        problem = self.problem
        given = {name: value for name, value in trade.items() if value is not None}
        if "weights" in problem.ranges:
            given.setdefault("weights", 1 / problem.n_assets)
        terms = terms_among(given)
        for name in given.keys() - terms.keys() - problem.ranges.keys() - problem.fixed.keys():
            known = ", ".join([*problem.ranges, *problem.fixed])
            raise OutOfDomain(
                f"{name} is not an input of this {problem.contract.product} pricer. It takes: {known}."
            )
        for name in problem.ranges.keys() - given.keys():
            raise InvalidInput(f"{name} is missing. This pricer covers {problem.ranges[name]}: say which.")
        return batch_with_terms(problem, given) if terms else Batch(given, problem.n_assets, problem.kinds)

    def _admit(self, batch: Batch, cost: int = 1) -> Iterator[tuple[slice, Trades]]:
        """The batch in chunks, each checked against the domain."""
        for rows, given in batch.chunks(self.chunk_size(cost)):
            rescaled, _ = self.domain.rescale(given)
            for name, breach in self.domain.breaches(rescaled):
                if breach.any():
                    for other, value in given.items():
                        self.domain.kinds.check(self.domain.keyword(other), value)
                    row = int(breach.nonzero()[0])
                    where = f"Trade {rows.start + row}: " if batch.size > 1 and len(breach) > 1 else ""
                    if isinstance(batch, FlatBatch) and name in parameters_of(batch.market):
                        where += "In the equivalent flat market, "
                    advice = (
                        "Train on a wider domain, or use pn.classical_price."
                        if self.follows_its_market
                        else "Train on labels that cover it."
                    )
                    if name == "spot" and self.problem.limits_deviations and self.follows_its_market:
                        advice = "Use pn.classical_price."  # no training reaches further from the strike
                    raise OutOfDomain(f"{where}{self.domain.explain(name, rescaled[name][row])}. {advice}")
            yield rows, self.domain.complete(given)
