"""Independent prices and Greeks, each with its own error. Nothing here uses pricing_nn."""

import ast
import hashlib
import inspect
import json
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType

import numpy as np

from benchmarks.differential.references import (
    asians,
    baskets,
    closed_forms,
    early_exercise,
    notes,
    one_asset,
    rainbows,
)
from benchmarks.differential.references.greeks import Reference
from benchmarks.differential.references.trade import Row, Trade

CACHE = Path("benchmarks/differential")


def method_for(trade: Trade) -> Callable[[Trade], Reference]:
    payoff, d = trade.payoff, len(trade.spot)
    continuous = trade.terms.get("monitoring") == "continuous"
    if trade.style == "american":
        return (
            early_exercise.american if d == 1 or payoff == "exchange" else early_exercise.two_asset_american
        )
    if trade.style == "bermudan":
        return one_asset.bermudan if d == 1 else early_exercise.many_asset_bermudan
    if payoff in ("autocallable", "worst_of_barrier_put"):
        return notes.note
    if payoff.startswith("barrier"):
        return closed_forms.continuous_barrier if continuous else one_asset.discrete_barrier
    if "lookback" in payoff:
        return closed_forms.continuous_lookback if continuous else one_asset.discrete_lookback
    if payoff.startswith("asian"):
        geometric = trade.terms.get("average") == "geometric"
        return closed_forms.geometric_asian if geometric else asians.arithmetic_asian
    if payoff.startswith(("basket", "spread")):
        return baskets.basket
    if payoff.startswith(("max", "min")):
        return rainbows.small_rainbow if d <= 3 else rainbows.one_factor_rainbow
    if "or_nothing" in payoff:
        return closed_forms.digital
    return {"call": closed_forms.vanilla, "put": closed_forms.vanilla, "exchange": closed_forms.exchange}[
        payoff
    ]


def reference(row: Row) -> tuple[Reference, float]:
    """The row's reference, and the CPU seconds that it took. Both are kept until the row or the method changes."""
    trade = Trade.of(row)
    method = method_for(trade)
    code = sorted(_code(inspect.getmodule(method)))
    key = hashlib.sha256(json.dumps([row, method.__name__, code]).encode()).hexdigest()
    path = CACHE / f"{key[:24]}.json"
    if not path.exists():
        start = time.process_time()
        found = method(trade)
        stored = [*found, time.process_time() - start]
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(stored, default=np.ndarray.tolist, allow_nan=False))
        partial.replace(path)
    *tables, seconds = json.loads(path.read_text())
    return Reference(*({name: np.array(entry) for name, entry in table.items()} for table in tables)), seconds


@cache
def _code(module: ModuleType) -> frozenset[str]:
    """Digests of the module and of those here that it uses, whatever their layout and comments."""
    tree = ast.dump(ast.parse(inspect.getsource(module)))
    used = {inspect.getmodule(member) for member in vars(module).values()} - {module, None}
    ours = [other for other in used if other.__name__.startswith(__name__)]
    return frozenset([hashlib.sha256(tree.encode()).hexdigest()]).union(*map(_code, ours))
