"""Sends each trade to the best classical engine that covers it."""

from collections.abc import Iterator

import torch
from torch import Tensor

from pricing_nn.engines.bergomi import ConditionalBergomi
from pricing_nn.engines.closed_form import ClosedForm, Johnson, PathFormula
from pricing_nn.engines.common_paths.engine import CommonPaths
from pricing_nn.engines.conditional import Conditional
from pricing_nn.engines.continuous_asian import ContinuousArithmeticAsian, ContinuousGeometricAsian
from pricing_nn.engines.curve_lookback import CurveLookback
from pricing_nn.engines.early_exercise import EARLY_EXERCISE_ENGINES
from pricing_nn.engines.ended import ENDED_ENGINES
from pricing_nn.engines.engine import Effort, Engine, gathered
from pricing_nn.engines.flat import ThroughFlat, through_flat
from pricing_nn.engines.forward_start import ForwardStartFormula
from pricing_nn.engines.hedges import Hedges
from pricing_nn.engines.heston import HESTON_ENGINES
from pricing_nn.engines.monte_carlo import ConditionalMonteCarlo, MonteCarlo, Sobol, SteppedMonteCarlo
from pricing_nn.engines.one_factor.engine import OneFactor
from pricing_nn.engines.returns import ReturnsFormula
from pricing_nn.engines.surface import OffSurface
from pricing_nn.engines.watched import Convolution
from pricing_nn.errors import Unsupported
from pricing_nn.markets import Carry
from pricing_nn.problem import Trades
from pricing_nn.values import Estimate

ENGINES: tuple[Engine, ...] = (
    *ENDED_ENGINES,
    ClosedForm(),
    Hedges(),
    OffSurface(),
    Johnson(),
    Conditional(),
    Sobol(),
    ReturnsFormula(),
    ForwardStartFormula(),
    ContinuousGeometricAsian(),
    ContinuousArithmeticAsian(),
    PathFormula(),
    CurveLookback(),
    Convolution(),
    OneFactor(),
    ConditionalMonteCarlo(),
    CommonPaths(),
    MonteCarlo(),
    *EARLY_EXERCISE_ENGINES,
    *HESTON_ENGINES,
    ConditionalBergomi(),
    SteppedMonteCarlo(),
)  # best first


def engines_for(trades: Trades) -> list[Engine]:
    """Those that serve the contract and the market, best first. The ones for an equivalent flat market lead."""
    engines = [engine for engine in ENGINES if engine.serves(trades.contract, trades.market)]
    if isinstance(trades.market, Carry) and trades.has_flat().any():
        return [*map(through_flat, engines_for(trades[:1].flattened())), *engines]
    return engines


def _rank(engine: Engine) -> int:
    return (
        ENGINES.index(engine.inner) - len(ENGINES)
        if isinstance(engine, ThroughFlat)
        else ENGINES.index(engine)
    )


def assign(trades: Trades, after: Engine | None = None) -> Iterator[tuple[Engine, Tensor]]:
    """Engines with their rows, a block of bounded size at a time. With `after`, only those that rank below it."""
    contract = trades.contract
    engines = [engine for engine in engines_for(trades) if after is None or _rank(engine) > _rank(after)]
    size = max(64, 2**16 // trades.n_assets**2)
    size = min(size, 256) if contract.traits else size
    groups = [torch.arange(len(trades), device=trades.spot.device)]
    if contract.has_listed_dates:  # then each maturity has its own grid
        counts = trades.maturity.unique(return_counts=True)[1]
        groups = list(trades.maturity.argsort(stable=True).split(counts.tolist()))
    for rows in (block for group in groups for block in group.split(size)):
        for engine in engines:
            if not len(rows):
                break
            covered = engine.covers(trades[rows])
            if covered.any():
                yield engine, rows[covered]
            rows = rows[~covered]
        if len(rows):
            raise Unsupported(
                f"No classical engine prices {contract.product} under {trades.market.in_words()} with these terms."
            )


def engine_names(trades: Trades) -> str:
    return ", ".join(dict.fromkeys(engine.name for engine, _ in assign(trades)))


def reference_price(trades: Trades, effort: Effort | None = None) -> Estimate:
    return gathered(
        [(rows, engine.price(trades[rows], effort or Effort())) for engine, rows in assign(trades)]
    )


def reference_greeks(trades: Trades, effort: Effort | None = None) -> dict[str, Estimate]:
    effort = effort or Effort()
    parts = [(rows, engine.greeks(trades[rows], effort)) for engine, rows in assign(trades)]
    return {name: gathered([(rows, greeks[name]) for rows, greeks in parts]) for name in effort.greeks}
