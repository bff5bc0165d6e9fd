"""The families of products that have a live form."""

from pricing_nn.contracts import Payoff
from pricing_nn.problem.live.asians import AsianLegs
from pricing_nn.problem.live.barriers import BarrierLegs
from pricing_nn.problem.live.legs import Legs
from pricing_nn.problem.live.notes import NoteLegs

FAMILIES: tuple[type[Legs], ...] = (NoteLegs, BarrierLegs, AsianLegs)


def legs_of(payoff: Payoff) -> Legs | None:
    return next((family() for family in FAMILIES if family.serves(payoff)), None)
