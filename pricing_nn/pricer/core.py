"""A pricer as the rest of the package uses it: on `Trades` that are known to be in its domain."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor

from pricing_nn.errors import Unsupported
from pricing_nn.pricer.boundary import boundary_of_margin, boundary_of_price
from pricing_nn.pricer.bounds import bounds
from pricing_nn.pricer.derivatives import network_greeks, unknown_greeks
from pricing_nn.pricer.error_bars import Cells, greek_error
from pricing_nn.pricer.exercise_bounds import exercise_bounds
from pricing_nn.pricer.history import History
from pricing_nn.pricer.labelled_domain import LabelledDomain, Spans
from pricing_nn.pricer.monte_carlo import Simulation, simulate
from pricing_nn.problem import Domain, Trades
from pricing_nn.simulation import joined
from pricing_nn.surrogates import Gated, StoppingSurrogate, Surrogate
from pricing_nn.surrogates.free_boundary import FreeBoundarySurrogate
from pricing_nn.values import GREEKS, Estimate, Greeks


class PricerCore:
    """A surrogate with its domain, its measured errors (`evidence`) and the run that made it (`origin`).

    Nothing here checks a trade. `Pricer` does that for users, and `domain.covers` for books.
    """

    def __init__(
        self,
        surrogate: Surrogate,
        evidence: dict[str, Any] | None = None,
        origin: dict[str, Any] | None = None,
        validations: History | None = None,
    ) -> None:
        self.surrogate = surrogate.double().eval().requires_grad_(False)
        self.problem = surrogate.problem
        self.evidence = evidence or {}
        self.origin = origin or {}
        self.validations = validations or []  # the rows of `Pricer.history`
        # Only a pricer that was judged on held-out labels has these.
        self.label_spans: Spans = self.evidence.get("label_spans", {})
        self.cells = self._cells()
        self.domain = self.cells.domain
        self._can_expire = self.problem.ends("maturity")[0] == 0

    def _cells(self) -> Cells:
        """Its domain, as its errors divide it."""
        if self.label_spans:
            return Cells(LabelledDomain(self.problem, self.label_spans, self.evidence.get("label_gaps", {})))
        return Cells(Domain(self.problem))

    @property
    def is_instant(self) -> bool:
        """Whether `price` is the price to trust, and not the preview of a simulation."""
        return isinstance(self.surrogate, Gated)

    @property
    def is_poor(self) -> bool:
        """Whether its validation found it too far from the reference to rely on."""
        return bool(self.evidence.get("poor"))

    @property
    def follows_its_market(self) -> bool:
        """False if it learnt labels that are not its market's prices, so that no engine can stand in for it."""
        return bool(self.evidence.get("follows_its_market", True))

    def chunk_size(self, cost: int = 1) -> int:
        return max(16, 2**19 // (cost * self.surrogate.row_size))

    def unbounded_value(self, trades: Trades) -> Tensor:
        """(n,): the network's own output, in the trades' money."""
        values, factor = self.domain.rescale(trades.values())
        if next(self.surrogate.parameters()).device != trades.spot.device:
            self.surrogate.to(trades.spot.device)
        return factor * self.surrogate(trades.with_values(**values))

    def price_bounds(self, trades: Trades) -> tuple[Tensor, Tensor]:
        """What prices are held between. Another model's labels need not share even the market's forwards."""
        if self.label_spans:
            return trades.rows(0 if self.domain.never_negative else -torch.inf), trades.rows(torch.inf)
        return bounds(trades, self.domain.never_negative)

    def value(self, trades: Trades) -> Tensor:
        """(n,): present values."""
        price = self.unbounded_value(trades)
        lower, upper = self.price_bounds(trades)
        # At a spot of 0 the price meets its upper bound but not that bound's slope, so rounding must not swap them.
        excess = (price - upper).relu().detach()
        price = torch.where(excess > 1e-6 * trades.basis_point(), upper, price - excess)
        price = torch.where(price < lower, lower, price)
        return torch.where(trades.maturity > 0, price, trades.at_expiry()) if self._can_expire else price

    def measured_error(self, trades: Trades) -> Tensor:
        """(n,): the error of `value`."""
        if "bounds" in self.evidence and "error_bars_bp" not in self.evidence:
            raise Unsupported(
                "No engine could measure this pricer's errors. Use its bounds, which hold regardless."
            )
        if "error_bars_bp" not in self.evidence:
            raise Unsupported("This pricer's errors were never measured. Train it with pn.fit.")
        return self.cells.error("price", self.evidence["error_bars_bp"], trades)

    def sensitivities(self, trades: Trades, names: Collection[str] | None = None) -> Greeks:
        """Those of `names` that it knows, with the errors that were measured. "gamma_diagonal" is (n, d).

        By default they are all the market's Greeks.
        """
        of_market = trades.greek_axes()
        names = GREEKS | of_market if names is None else names
        unvaried = self.domain.unvaried if isinstance(self.domain, LabelledDomain) else []
        reasons = unknown_greeks(self.surrogate, trades, self.follows_its_market, unvaried)
        whole = {name: name.removesuffix("_diagonal") for name in names}
        for greek in whole.values() - of_market.keys():
            reasons[greek] = f"{type(trades.market).__name__} has no such number to move"
        wanted = {greek for greek in whole.values() if greek not in reasons}
        values = network_greeks(self.value, self.problem, trades, wanted, self.follows_its_market)
        errors = {
            greek: greek_error(greek, bars, values, trades, self.cells)
            for greek, bars in self.evidence.get("greek_bars", {}).items()
            if greek in wanted
        }
        if errors and "corr_delta" in wanted and trades.n_assets == 1:
            errors["corr_delta"] = torch.zeros_like(values["corr_delta"])

        def as_named(found: dict[str, Tensor]) -> dict[str, Tensor]:
            return {
                name: found[greek] if name == greek else found[greek].diagonal(0, 1, 2)
                for name, greek in whole.items()
                if greek in wanted and greek in found
            }

        unknown = {name: reasons[greek] for name, greek in whole.items() if greek in reasons}
        return Greeks(as_named(values), unknown, as_named(errors))

    def boundary_of(self, trades: Trades) -> Tensor:
        scale = self.domain.scale(trades.values())
        low = self.problem.spot.low * scale
        high = self.problem.spot.high * scale
        if isinstance(self.surrogate, FreeBoundarySurrogate):  # whose margin is the same in any money
            return boundary_of_margin(self.surrogate.to(trades.spot.device).margin, trades, low, high)
        return boundary_of_price(self.value, trades, low, high)

    def bounds_of(self, trades: Trades, seed: int, n_paths: int | None) -> tuple[Estimate, Estimate]:
        if not isinstance(self.surrogate, StoppingSurrogate):
            raise Unsupported(
                "This pricer has no exercise rule, so it gives no bounds. Train one with model=stopping."
            )
        values, factor = self.domain.rescale(trades.values())
        surrogate = self.surrogate.to(trades.spot.device)
        rescaled = trades.with_values(**values)
        lower, upper = map(
            joined, zip(*(exercise_bounds(surrogate, one, seed, n_paths) for one in rescaled.chunks(1)))
        )
        return lower.map(factor.detach().mul), upper.map(factor.detach().mul)

    def simulate(self, trades: Trades, how: Simulation) -> Estimate:
        if trades.contract.is_early:
            raise Unsupported(
                f"{trades.contract.product} has no unbiased simulation. Use bounds, from model=stopping."
            )
        if not self.follows_its_market:
            market = type(trades.market).__name__
            raise Unsupported(
                f"This pricer learnt another model's prices, and paths here are {market}'s. Use price."
            )
        values, factor = self.domain.rescale(trades.values())
        return simulate(self.surrogate, trades.with_values(**values), how).map(factor.detach().mul)
