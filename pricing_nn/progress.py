"""Signs of life from long calculations, for whoever shows a progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[], object] | None] = ContextVar("listener", default=None)


def tick() -> None:
    """Says that a little more work is done. A long loop calls it at least every second or so."""
    listener = _listener.get()
    if listener is not None:
        listener()


@contextmanager
def listening(listener: Callable[[], object]) -> Iterator[None]:
    """Calls `listener` on every tick inside the block."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
