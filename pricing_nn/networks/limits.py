"""A bound on a network's size, checked before any of it is allocated."""

from pricing_nn.errors import InvalidInput

MAX_NETWORK_SIZE = 2**28  # weights: 2 GB in float64


class TooManyWeights(InvalidInput):
    """Settings that ask for a larger network than there is room for."""


def check_weights(count: int, most: int) -> None:
    if count > most:
        raise TooManyWeights(
            f"The network needs {count:,} weights or more, and has room for {most:,}. Make it smaller."
        )
