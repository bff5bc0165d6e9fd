"""Cash dividends in a walk. Each is paid over a step of its own, too short for anything else to happen in it.

Arrays are (d, starts, paths), in float32.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from pricing_nn.contracts.replay import TODAY
from pricing_nn.engines.live.payments import Barrier, worst_of
from pricing_nn.markets import LocalVol
from pricing_nn.markets.anchored import anchors
from pricing_nn.problem import Trades
from pricing_nn.problem.live.blocks import Block
from pricing_nn.problem.live.dividends import cash_dividends
from pricing_nn.problem.live.legs import life_and_day

_INSTANT = 1e-5  # of the life, or of a year
_NOTHING = 1e-30  # a spot that has paid out all it had
_SPARE = 1e-9  # of a spot that is under its floor


def jumps_after(markets: Trades, day: float) -> list[float]:
    """Both ends of each dividend's step, in years from the first day."""
    contract = life_and_day(markets)[0]
    ex_dates = [
        date for date in cash_dividends(contract, markets.market, markets.n_assets) if date > day + TODAY
    ]
    eves = (date - _INSTANT * max(contract.life, 1) for date in ex_dates)
    return sorted([*ex_dates, *(eve for eve in eves if eve > day + TODAY)])


@dataclass(frozen=True)
class Payouts:
    """In a lognormal market. The walk's x is the log spot."""

    start: Tensor  # (d, starts, 1): x
    amounts: dict[int, Tensor]  # (d, 1, 1), by the step that pays them

    def paid(self, x: Tensor, step: int) -> Tensor:
        """x for the step to begin with."""
        if step not in self.amounts:
            return x
        return (x.exp() - self.amounts[step]).clamp_(min=_NOTHING).log_()

    def log_spot(self, x: Tensor, step: int, time: Tensor | float) -> Tensor:
        """After the share `time` of a step."""
        return x

    def level(self, barrier: Barrier, node: int) -> Tensor:
        """(n or 1, 1): the x at which one asset is on the barrier, at the end of so many steps."""
        return barrier.level


@dataclass(frozen=True)
class FlooredPayouts(Payouts):
    """Under local volatility a spot is exp(x) plus a floor, the worth of its dividends to come."""

    floors: Tensor  # (steps + 1, d, starts, 1)

    def log_spot(self, x: Tensor, step: int, time: Tensor | float) -> Tensor:
        floor = torch.lerp(self.floors[step], self.floors[step + 1], time)
        return x.exp().add_(floor).clamp_(min=_NOTHING).log_()

    def level(self, barrier: Barrier, node: int) -> Tensor:
        return (barrier.level.exp() - worst_of(self.floors[node], barrier.choice)).clamp_(min=_NOTHING).log_()


def payouts_of(block: Block, times: Tensor) -> Payouts:
    """For the steps between `times` (1, steps + 1), which count from the first day."""
    markets = block.markets
    market = markets.market
    spots = block.spots.flatten(0, 1).T[..., None]
    if not (isinstance(market, LocalVol) and market.cash_dividends):
        dividends = cash_dividends(life_and_day(markets)[0], market, markets.n_assets)
        amounts = {
            int((times[0, 1:] < date - TODAY).sum()): spots.new_tensor(own).float()[:, None, None]
            for date, own in dividends.items()
            if date > times[0, 0] + TODAY
        }
        return Payouts(spots.log().float(), amounts)

    parts = (asset.parts(times + TODAY) for asset in market.assets(anchors(market).expand(len(markets), -1)))
    pure_forward, floors = (
        torch.stack(part, 1).repeat_interleave(block.spots.shape[1], 0).permute(2, 1, 0)[..., None]
        for part in zip(*parts)
    )
    # A spot that cannot pay all its dividends follows its forward.
    spare = (spots - floors[0]).maximum(_SPARE * spots)
    floors = floors + (spots - floors[0] - spare) * pure_forward / pure_forward[0]
    return FlooredPayouts(spare.log().float(), {}, floors.float())
