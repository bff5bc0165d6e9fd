"""Naming and trying the functions and classes that users bring."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from pricing_nn.errors import InvalidInput, PricingError


def name_of(function: object) -> str:
    """Without its module, which is `__main__` in one program and not in the next."""
    if isinstance(function, partial):
        return name_of(function.func)
    return getattr(function, "__name__", type(function).__name__)


def first_line(error: BaseException) -> str:
    cause = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {cause:.200}"


@contextmanager
def blaming(fault: str, fix: str) -> Iterator[None]:
    """A user's code may fail in any way. Its own traceback stays attached, as the cause."""
    try:
        yield
    except PricingError:
        raise
    except Exception as error:
        raise InvalidInput(f"{fault} ({first_line(error)}). {fix}") from error
