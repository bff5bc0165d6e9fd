"""Signs of life from long calculations, for whoever shows a progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from threading import Event, Thread

_listener: ContextVar[Callable[[], object] | None] = ContextVar("listener", default=None)
_reason: ContextVar[str | None] = ContextVar("reason", default=None)
_WAITING_INTERVAL = 0.5  # seconds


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


@contextmanager
def waiting(reason: str) -> Iterator[None]:
    """For one long call that cannot tick. A thread ticks for it, while `awaited` gives the reason."""
    over = Event()

    def keep_ticking() -> None:
        _reason.set(reason)
        tick()
        while not over.wait(_WAITING_INTERVAL):
            tick()

    ticker = Thread(target=copy_context().run, args=[keep_ticking], daemon=True)
    ticker.start()
    try:
        yield
    finally:
        over.set()
        ticker.join()


def awaited() -> str | None:
    """For a listener: what the calculation waits for, if this tick stands for a wait and not for work."""
    return _reason.get()
