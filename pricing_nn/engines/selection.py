"""Sends each trade to the best classical engine that covers it."""

from collections.abc import Iterator

import torch
from torch import Tensor

from pricing_nn.engines.closed_form import ClosedForm, Johnson
from pricing_nn.engines.conditional import Conditional
from pricing_nn.engines.engine import Effort, Engine
from pricing_nn.engines.lattice import Lattice
from pricing_nn.engines.least_squares import LeastSquares
from pricing_nn.engines.paths import MonteCarlo, PathFormula
from pricing_nn.engines.sobol import Sobol
from pricing_nn.errors import Unsupported
from pricing_nn.problem import Trades
from pricing_nn.state import Estimate

ENGINES: tuple[Engine, ...] = (
    ClosedForm(),
    Johnson(),
    Conditional(),
    Sobol(),
    PathFormula(),
    MonteCarlo(),
    Lattice(),
    LeastSquares(),
)  # best first


def assign(trades: Trades) -> Iterator[tuple[Engine, Tensor]]:
    """Engines with their rows, a block of bounded size at a time."""
    contract = trades.contract
    size = 256 if contract.traits else max(64, 2**16 // trades.n_assets**2)
    groups = [torch.arange(len(trades), device=trades.spot.device)]
    if contract.has_listed_dates:  # then each maturity has its own grid
        counts = trades.maturity.unique(return_counts=True)[1]
        groups = list(trades.maturity.argsort(stable=True).split(counts.tolist()))
    for rows in (block for group in groups for block in group.split(size)):
        for engine in ENGINES:
            if (
                len(rows)
                and contract.traits <= engine.handles
                and bool(contract.traits) == bool(engine.handles)
            ):
                covered = engine.covers(trades[rows])
                if covered.any():
                    yield engine, rows[covered]
                rows = rows[~covered]
        if len(rows):
            raise Unsupported(f"No classical engine prices {contract.product} with these terms.")


def engine_names(trades: Trades) -> str:
    return ", ".join(dict.fromkeys(engine.name for engine, _ in assign(trades)))


def reference_price(trades: Trades, effort: Effort | None = None) -> Estimate:
    value, stderr, dof = torch.empty_like(trades.maturity), torch.empty_like(trades.maturity), None
    for engine, rows in assign(trades):
        part = engine.price(trades[rows], effort or Effort())
        value[rows], stderr[rows], dof = part.value, part.stderr, part.dof or dof
    return Estimate(value, stderr, dof)


def reference_greeks(trades: Trades, effort: Effort | None = None) -> dict[str, Tensor]:
    greeks: dict[str, Tensor] = {}
    for engine, rows in assign(trades):
        for name, value in engine.greeks(trades[rows], effort or Effort()).items():
            if name not in greeks:
                greeks[name] = value.new_full((len(trades), *value.shape[1:]), torch.nan)
            greeks[name][rows] = value
    return greeks
