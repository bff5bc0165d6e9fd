"""What the legs of calls and puts on one asset share. Every array is (n, 1)."""

from torch import Tensor


def bump(z: Tensor) -> Tensor:
    """1 at 0. Its tails are fatter than a normal's, as those under a smile are."""
    return 4 * z.sigmoid() * (-z).sigmoid()


def option_gates(deviations: Tensor, width: Tensor, forward: Tensor, years: Tensor) -> list[Tensor]:
    """For the time value, and for the `forward` of what an option pays on when it is `deviations` in the money."""
    return [0.1 * width * bump(deviations / 1.25), 0.01 * forward * years * deviations.sigmoid()]
