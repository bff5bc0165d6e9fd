"""Greeks under curves and quantos, from those in the equivalent flat market, by the chain rule.

That market's numbers move with the maturity, since curves stay fixed in tenor. A quanto's yield moves with the rate
and with its volatility, and under unlike curves of volatility so do the correlations.
"""

from collections.abc import Callable, Collection, Mapping

import torch
from torch import Tensor

from pricing_nn.problem import Trades
from pricing_nn.values import Greeks

_GREEK_OF = {"rate": "rho", "dividend": "dividend_rho", "vol": "vega", "corr": "corr_delta"}
_ROUNDING = 1e-12  # a slope below this is none, and asks for no Greek

Weights = dict[str, Tensor]  # of flat Greeks, each in that Greek's shape


class Chain:
    """For the Greeks `names` of trades that have a flat market. `needed` are those to work out there."""

    def __init__(self, trades: Trades, names: Collection[str]) -> None:
        self.names = list(names)
        self.sums: dict[str, list[Weights]] = {}  # one for each entry of the Greek
        self.corr_share: Tensor | None = None
        if moved := {"theta", "rho", "vega", "corr_delta"} & set(names):
            self._differentiate(trades, moved)
        self.needed = tuple(dict.fromkeys(source for name in names for source in self.sources(name)))

    @torch.inference_mode(False)
    @torch.enable_grad()
    def _differentiate(self, trades: Trades, names: set[str]) -> None:
        """A second backward pass gives a slope for every trade from one change that they share."""
        keeps_graph = any(value.requires_grad for value in trades.values().values())
        trades = trades.map(lambda value: value.clone() if value.is_inference() else value)
        values, d = trades.values(), trades.n_assets
        sizes = {"theta": 1, "rho": 1} | ({"vega": d, "corr_delta": 1} if "vol" in values else {})
        changes = {name: trades.spot.new_zeros(size, requires_grad=True) for name, size in sizes.items()}
        moved = trades.aged(changes["theta"]).with_values(rate=values["rate"] + changes["rho"])
        if "vol" in values:
            vol, corr = values["vol"] + changes["vega"], values["corr"] + changes["corr_delta"]
            moved = moved.with_values(vol=vol, corr=corr)
        numbers = moved.flattened().values()
        flat = {
            greek: numbers[name]
            for name, greek in _GREEK_OF.items()
            if name in numbers and numbers[name].requires_grad
        }
        duals = [torch.zeros_like(number, requires_grad=True) for number in flat.values()]
        pulled = torch.autograd.grad(list(flat.values()), list(changes.values()), duals, create_graph=True)

        def slopes(entry: Tensor) -> Weights:
            found = torch.autograd.grad(
                entry, duals, retain_graph=True, create_graph=keeps_graph, materialize_grads=True
            )
            return dict(zip(flat, found))

        for name, entries in zip(changes, pulled):
            if name in names and name == "corr_delta":
                self.corr_share = slopes(entries[0])[name]
            elif name in names:
                self.sums[name] = [_that_count(slopes(entry)) for entry in entries]
        if "theta" in names:
            self.sums["theta"][0]["theta"] = trades.spot.new_ones(1)

    def sources(self, name: str) -> list[str]:
        """The flat Greeks of which one is made."""
        return [source for weights in self.sums.get(name, ()) for source in weights] or [name]

    def combined(self, name: str, flat: Mapping[str, Tensor], errors: bool = False) -> Tensor:
        """One Greek, from its sources; or its error, from theirs."""
        if name == "corr_delta" and self.corr_share is not None:
            return flat[name] * self.corr_share
        if name not in self.sums:
            return flat[name]
        entries = []
        n = len(next(iter(flat.values())))
        for weights in self.sums[name]:
            total = flat[self.sources(name)[0]].new_zeros(n)
            for source, weight in weights.items():
                part = torch.where(weight != 0, flat[source] * (weight.abs() if errors else weight), 0.0)
                total = total + part.reshape(n, -1).sum(1)
            entries.append(total)
        return torch.stack(entries, 1) if name == "vega" else entries[0]


def _that_count(slopes: Weights) -> Weights:
    """corr_delta moves the entries ij and ji together, so only one of them counts."""
    halved = {name: slope.triu(1) if name == "corr_delta" else slope for name, slope in slopes.items()}
    return {name: slope for name, slope in halved.items() if (slope.abs() > _ROUNDING).any()}


def greeks_through_flat(
    trades: Trades, names: Collection[str], of_flat: Callable[[Trades, Collection[str]], Greeks]
) -> Greeks:
    """`of_flat`, such as a pricer's `sensitivities`, is called once, on `trades.flattened()`."""
    chain = Chain(trades, names)
    flat = of_flat(trades.flattened(), chain.needed)
    known, unknown, errors = {}, {}, {}
    for name in names:
        sources = chain.sources(name)
        if missing := [source for source in sources if source not in flat.known]:
            unknown[name] = flat.unknown.get(missing[0], "it was not computed")
            continue
        known[name] = chain.combined(name, flat.known)
        if flat.errors.keys() >= set(sources):
            errors[name] = chain.combined(name, flat.errors, errors=True)
    return Greeks(known, unknown, errors)
