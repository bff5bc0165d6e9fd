"""Lends the engines for flat markets to the trades under curves that have an equivalent one."""

from dataclasses import replace
from functools import cache

from torch import Tensor

from pricing_nn.calculus.flat import Chain
from pricing_nn.engines.engine import Effort, Engine
from pricing_nn.problem import Trades
from pricing_nn.values import Estimate


class ThroughFlat(Engine):
    """It has the name and the costs of the engine `inner`. `selection.engines_for` says whom it serves."""

    def __init__(self, inner: Engine) -> None:
        self.inner = inner
        for name in ("name", "handles", "cost", "batch_size", "shared_batch_size"):
            setattr(self, name, getattr(inner, name))

    def covers(self, trades: Trades) -> Tensor:
        has_flat = trades.has_flat()
        return has_flat & self.inner.covers(flattened(trades)) if has_flat.any() else has_flat

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        return self.inner.price(flattened(trades), effort)

    def greeks(self, trades: Trades, effort: Effort) -> dict[str, Estimate]:
        chain = Chain(trades.with_shared_market(), effort.greeks)
        flat = self.inner.greeks(flattened(trades), replace(effort, greeks=chain.needed))
        values = {name: greek.value for name, greek in flat.items()}
        stderrs = {name: greek.stderr for name, greek in flat.items()}
        return {
            name: replace(
                flat[chain.sources(name)[0]],
                value=chain.combined(name, values),
                stderr=chain.combined(name, stderrs, errors=True),
            )
            for name in effort.greeks
        }


@cache
def through_flat(engine: Engine) -> ThroughFlat:
    """The same one each time, since books group their rows by engine."""
    return ThroughFlat(engine)


def flattened(trades: Trades) -> Trades:
    """What the trades share is worked out once, since a curve may have many points."""
    return replace(trades, market=trades.with_shared_market().flattened().market)
