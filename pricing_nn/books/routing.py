"""Sends each trade to a pricer that covers it, or else to the best classical engine."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pricing_nn.engines import Effort, Engine, assign
from pricing_nn.parameters import check_number
from pricing_nn.pricer import Pricer
from pricing_nn.pricer.monte_carlo import Simulation
from pricing_nn.problem import Trades
from pricing_nn.simulation.noise import sobol_if_possible

SIGMAS = 3.0  # an error is this many standard errors: about 99%, like a pricer's own
BOOK_GREEKS = ("delta", "gamma", "vega", "theta", "rho")
_INPUTS = ("vol", "maturity", "rate")


@dataclass(frozen=True)
class Quotes:
    rows: Tensor
    method: str
    price: Tensor
    error: Tensor
    greeks: dict[str, Tensor]  # with gamma's diagonal


@dataclass(frozen=True)
class Router:
    pricers: Sequence[Pricer] = ()
    tolerance_bp: float = 0.5
    seed: int = 0

    def __post_init__(self) -> None:
        check_number("the tolerance", self.tolerance_bp, strict=True)

    @property
    def effort(self) -> Effort:
        return Effort(self.tolerance_bp / SIGMAS, seed=self.seed, greeks=BOOK_GREEKS)

    def quotes(self, trades: Trades, greeks: bool = False) -> Iterator[Quotes]:
        """Every trade once, a block at a time."""
        left = torch.arange(len(trades))
        for pricer in self.pricers:
            covered = pricer.domain.covers(trades[left]) if len(left) else left.bool()
            for rows in left[covered].split(pricer.chunk_size(4 if greeks else 1)) if covered.any() else ():
                yield self._by_pricer(pricer, trades[rows], rows, greeks)
            left = left[~covered]
        rest = trades[left] if len(left) < len(trades) else trades
        for engine, rows in assign(rest) if len(left) else ():
            yield self._by_engine(engine, rest[rows], left[rows], greeks)

    def _by_engine(self, engine: Engine, trades: Trades, rows: Tensor, greeks: bool) -> Quotes:
        estimate = engine.price(trades, self.effort)
        known = (
            _for_books({k: v.value for k, v in engine.greeks(trades, self.effort).items()}) if greeks else {}
        )
        return Quotes(rows, engine.name, estimate.value, SIGMAS * estimate.stderr, known)

    def _by_pricer(self, pricer: Pricer, trades: Trades, rows: Tensor, greeks: bool) -> Quotes:
        own = pricer.domain.complete(trades.values())
        method, price, error = self._trusted_price(pricer, own)
        known = _for_books(pricer.sensitivities(own).known) if greeks and pricer.is_instant else {}
        if greeks and len(known) < len(BOOK_GREEKS):  # what the pricer cannot vouch for comes from an engine
            parts = list(replace(self, pricers=(), tolerance_bp=1e6).quotes(trades, greeks=True))
            order = torch.cat([part.rows for part in parts]).argsort()
            known = {
                name: torch.cat([part.greeks[name] for part in parts])[order] for name in BOOK_GREEKS
            } | known
        return Quotes(rows, method, price, error, known)

    def _trusted_price(self, pricer: Pricer, trades: Trades) -> tuple[str, Tensor, Tensor]:
        """The method, the price and its error. A pricer that can simulate does, rather than estimate."""
        model = pricer.origin.get("model", "network")
        if pricer.is_instant:
            return model, pricer.value(trades), pricer.measured_error(trades)
        if trades.contract.is_early:
            lower, upper = pricer.bounds_of(trades, self.seed, None)
            gap = (upper.value - lower.value).relu() + SIGMAS * lower.stderr.hypot(upper.stderr)
            return f"{model}_lower_bound", lower.value, gap
        sampling = sobol_if_possible(trades.n_assets, pricer.surrogate.grid)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the error says how far it got
            estimate = pricer.simulate(trades, Simulation(2**20, self.effort.tolerance, self.seed, sampling))
        price = estimate.value.relu() if pricer.domain.never_negative else estimate.value
        return model, price, SIGMAS * estimate.stderr

    def prices(self, trades: Trades) -> Tensor:
        prices = torch.empty_like(trades.maturity)
        for part in self.quotes(trades):
            prices[part.rows] = part.price
        return prices


def _for_books(greeks: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        name: greeks[name].diagonal(0, 1, 2) if name == "gamma" else greeks[name]
        for name in BOOK_GREEKS
        if name in greeks
    }
