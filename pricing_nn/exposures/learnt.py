"""What is left of a trade, by its live pricer."""

import torch
from torch import Tensor

from pricing_nn.books.live.matching import Match, match
from pricing_nn.books.live.terms import LINEAR
from pricing_nn.books.routing import Router, objection
from pricing_nn.contracts.events import Memory
from pricing_nn.exposures.one_day import for_one_day
from pricing_nn.exposures.positions import Worth
from pricing_nn.pricer import Pricer
from pricing_nn.problem import Trades
from pricing_nn.problem.live.problem import LiveProblem

_ROWS_AT_ONCE = 5000  # fewer would wait on Python, and more gain nothing


class LiveValuer:
    """`found` is the match of one trade today. Later days keep its market, as the pricer's forward market.

    A path that has left the pricer's domain takes the price at the edge. Its error grows by twice the change of
    the price over as long a way, in logs, back into the domain.
    """

    def __init__(self, pricer: Pricer, found: Match, maturity: float, device: torch.device) -> None:
        self.method = pricer.origin.get("model", "network")
        self.pricer = pricer
        self._quick = for_one_day(pricer)
        self._found = found
        self._maturity = (
            maturity  # the match's own is a moment less if it has just passed one of the pricer's dates
        )
        self._today = found.trades.to(device)

    def _numbers(self, spot: Tensor, memory: Memory) -> dict[str, Tensor]:
        """In the pricer's money and order of assets."""
        problem = self.pricer.problem
        own = {name: value for name, value in memory.items() if name in problem.ranges}
        own["spot"] = spot[:, self._found.order[0].tolist()]
        unit = self._found.unit.item()
        if "past_count" in memory:  # an average of no fixings is not read, and so must not leave the domain
            own["running_average"] = own["running_average"].where(memory["past_count"] > 0, spot[:, 0])
        return {name: value / unit if problem.kinds[name].money else value for name, value in own.items()}

    def _within(self, numbers: dict[str, Tensor]) -> dict[str, Tensor]:
        ends = self.pricer.problem.ends
        return {
            name: value if name in LINEAR else value.clamp(*ends(name)) for name, value in numbers.items()
        }

    def _trades(self, years: float, numbers: dict[str, Tensor]) -> list[Trades]:
        maturity = self._today.maturity.clamp(max=max(self._maturity - years, 0)).expand(len(numbers["spot"]))
        return list(self._today.with_values(maturity=maturity, **numbers).chunks(_ROWS_AT_ONCE))

    def __call__(self, years: float, spot: Tensor, memory: Memory) -> Worth:
        numbers = self._numbers(spot, memory)
        within = self._within(numbers)
        parts = self._trades(years, within)
        value = torch.cat([self._quick.value(part) for part in parts])
        error = torch.cat([self.pricer.measured_error(part) for part in parts])
        moved = torch.cat([(numbers[name] != within[name]).reshape(len(spot), -1) for name in numbers], 1)
        outside = moved.any(1).nonzero()[:, 0]
        if len(outside):
            mirrored = {
                name: edge[outside].square() / numbers[name][outside].clamp(min=1e-30)
                for name, edge in within.items()
            }
            inner = torch.cat(
                [self._quick.value(part) for part in self._trades(years, self._within(mirrored))]
            )
            error[outside] += 2 * (inner - value[outside]).abs()
        scale = self._found.scale.item()
        return Worth(scale * value, scale * error + self._found.bound.item(), len(outside))


def live_pricer_of(
    trade: Trades, trade_id: str | None, router: Router
) -> tuple[LiveValuer | None, list[str]]:
    """The first that serves one trade on the host; or else why those of the same terms or the same id do not."""
    reasons = []
    for pricer in router.pricers:
        if isinstance(pricer.problem, LiveProblem):
            found = match(pricer.problem, trade)
            if found.served.item() and not objection(pricer):
                return LiveValuer(pricer, found, trade.maturity.item(), router.device), []
            booking = pricer.problem.booking
            if found.has_terms.item() or (booking and booking.trade == trade_id):
                reasons.append(found.reasons[0] or f"it {objection(pricer)}")
    return None, reasons
