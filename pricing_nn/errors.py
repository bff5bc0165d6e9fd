"""The exceptions that users see. Each message names the value, the cause and the fix."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


class PricingError(Exception):
    """A fault that the user can mend. The commands print it as one line."""


class InvalidInput(PricingError, ValueError):
    """A value that makes no sense, whatever prices it."""


class OutOfDomain(PricingError, ValueError):
    """A sensible trade that this pricer was not trained on."""


class Unsupported(PricingError):
    """A method that cannot handle the problem, or cannot know the answer."""


class BadPricerFile(PricingError):
    """A file that does not hold a whole pricer."""


class Interrupted(KeyboardInterrupt):
    """Training stopped on a signal. Not an `Exception`, so that it also ends a sweep."""

    def __init__(self, message: str, signal: int = 2) -> None:
        super().__init__(message)
        self.signal = signal


def choose(kind: str, name: str, options: Mapping[str, T]) -> T:
    """Looks a name up, or says which names there are."""
    if not isinstance(name, str) or name not in options:
        raise InvalidInput(f"Unknown {kind} {name!r}. Choose from: {', '.join(options)}.")
    return options[name]


def missing_extra(feature: str, extra: str) -> str:
    return f'{feature} needs an optional package. In the checkout, run: pip install -e ".[{extra}]"'
