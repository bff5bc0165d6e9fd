"""What is left of a trade that ended before today."""

from dataclasses import dataclass

from torch import Tensor

from pricing_nn.contracts.payoff import Payoff

ENDINGS = ("expired", "called", "knocked_out", "touched", "ended")


@dataclass(frozen=True)
class Ended(Payoff):
    """Pays nothing. `ending` is one of `ENDINGS`."""

    ending: str = "ended"

    def __call__(self, spot: Tensor) -> Tensor:
        return 0 * spot[..., 0]
