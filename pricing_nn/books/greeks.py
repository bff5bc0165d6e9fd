"""A book's Greeks: from the pricer where it has shown that it knows them, and else from an engine."""

from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np
from torch import Tensor

from pricing_nn.books.jobs import Job, Part, Queue
from pricing_nn.books.ledger import Ledger, greeks_of
from pricing_nn.books.methods import ByEngine, ByNetwork, Method
from pricing_nn.books.routing import Router, has_engine, label
from pricing_nn.calculus import greek_aim
from pricing_nn.problem import Trades

_SPOT_DERIVATIVES = {"delta": 1, "gamma": 2}
_PRICES_A_ROW = 4  # what a row's Greeks cost a network in memory


def _asked(name: str) -> str:
    """A book's Greek as engines and pricers name it."""
    return "gamma_diagonal" if name == "gamma" else name


@dataclass(frozen=True)
class GreekJobs:
    queue: Queue
    ledger: Ledger
    router: Router

    def add(self, method: Method, part: Part) -> None:
        """For trades that `method` has priced."""
        self._settle_those_that_the_market_lacks(part)
        title = f"Greeks by {method.name}"
        due = self.ledger.greeks_due
        if isinstance(method, ByEngine):
            self.queue.add(Job(title, partial(self._by_engine, method), part, method.cost, due))
            return
        size = method.pricer.chunk_size(_PRICES_A_ROW)
        for start in range(0, len(part), size):
            self.queue.add(Job(title, partial(self._by_pricer, method), part[start : start + size], 0, due))

    def _settle_those_that_the_market_lacks(self, part: Part) -> None:
        trades = part.block.trades
        for name in set(greeks_of(part.block.dynamics)) - trades.greek_axes().keys():
            index = self.ledger.greek_names.index(name)
            rows = part.rows[self.ledger.greeks_due[part.rows, index]]
            if len(rows):
                self.ledger.settle(self.ledger.greeks_due, (rows, index))
                cause = "no method shifted_vol" if name == "vega" else "no such number"
                self.ledger.cautions[f"got an empty {name}: {trades.market.name()} has {cause}"] += len(rows)

    def _due(self, part: Part) -> list[str]:
        """The Greeks that any of these trades lacks."""
        return list(compress(self.ledger.greek_names, self.ledger.greeks_due[part.rows].any(0)))

    def _by_engine(self, method: ByEngine, part: Part) -> None:
        trades = part.trades()
        names = self._due(part)
        found = method.greeks(trades, tuple(map(_asked, names)))
        for name in names:
            estimate = found[_asked(name)]
            aim = self._aim(name, estimate.value, trades)
            due = self.ledger.greeks_due[part.rows, self.ledger.greek_names.index(name)]
            self._enter(part, due, name, estimate.value, estimate.error, aim)

    def _by_pricer(self, method: ByNetwork, part: Part) -> None:
        if method.pricer.is_instant:
            self._enter_those_that_meet_their_aims(method, part)
        lacking = part[self.ledger.greeks_due[part.rows].any(1)]
        if not len(lacking):
            return
        if method.pricer.follows_its_market and has_engine(lacking.trades()).all():
            for engine, batch in lacking.shared_out(self.router.engines(lacking.trades())):
                self.add(engine, batch)
            note = f"took from an engine the Greeks that the {label(method.pricer)} does not know well enough"
            self.ledger.notes[note] += len(lacking)
        else:
            names = ", ".join(self._due(lacking))
            self.ledger.settle(self.ledger.greeks_due, lacking.rows)
            caution = (
                f"got empty Greeks (of {names}): the {label(method.pricer)} has not shown that it knows them, "
                "and no engine follows the model that it learnt"
            )
            self.ledger.cautions[caution] += len(lacking)

    def _enter_those_that_meet_their_aims(self, method: ByNetwork, part: Part) -> None:
        trades = part.trades().to(method.device)
        names = self._due(part)
        greeks = method.sensitivities(trades, tuple(map(_asked, names)))
        for name in names:
            asked = _asked(name)
            if asked in greeks.known and asked in greeks.errors:
                value = greeks.known[asked]
                error = greeks.errors[asked]
                aim = self._aim(name, value, trades)
                good = (value.isfinite() & (error <= aim)).reshape(len(part), -1).all(1)
                self._enter(part, good.cpu().numpy(), name, value.cpu(), error.cpu(), aim.cpu())

    def _aim(self, name: str, value: Tensor, trades: Trades) -> Tensor:
        return self.router.effort.greek_tolerance * greek_aim(_asked(name), value, trades)

    def _enter(
        self, part: Part, chosen: np.ndarray, name: str, value: Tensor, error: Tensor, aim: Tensor
    ) -> None:
        """Enters the chosen rows, as derivatives in the spots as they were booked."""
        unit = part.block.fixings[part.at] ** _SPOT_DERIVATIVES[name] if name in _SPOT_DERIVATIVES else 1
        value, error, aim = ((each.reshape(len(part), -1) / unit)[chosen] for each in (value, error, aim))
        self.ledger.enter_greek(part.rows[chosen], name, value, error, aim)
