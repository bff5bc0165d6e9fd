"""A progress bar that also moves inside one slow trade."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tqdm import tqdm

from pricing_nn import progress

_DELAY = 2.0  # seconds: a quick job shows no bar
_TERMINAL_INTERVAL = 0.2
_LOG_INTERVAL = 2.0
# It has no estimate of the time left, which the cheap rows at the start would make far too short.
_COUNT = "{percentage:3.0f}% {n:,} of {total:,} {unit} [{elapsed}{postfix}]"


class Bar:
    """On standard error. With `lines`, each state has a line of its own, as a log needs."""

    def __init__(self, shown: bool, lines: bool = False) -> None:
        self._shown = shown
        self._format = _COUNT + "\n" if lines else "|{bar:10}|" + _COUNT
        self._bar = tqdm(disable=True)
        self._task = ""
        self._steps = 0

    @contextmanager
    def counting(self, total: int, unit: str) -> Iterator[None]:
        self._bar = tqdm(
            total=total,
            unit=unit,
            bar_format=self._format,
            delay=_DELAY,
            miniters=0,
            mininterval=_TERMINAL_INTERVAL if sys.stderr.isatty() else _LOG_INTERVAL,
            disable=not (self._shown and total),
        )
        try:
            with progress.listening(self._tick):
                yield
        finally:
            with suppress(OSError):
                self._bar.close()

    def begin(self, task: str) -> None:
        self._task = task
        self._steps = 0
        self._bar.set_postfix_str(task, refresh=False)

    def advance(self, count: int) -> None:
        with suppress(OSError):  # a log on a full disk must not cost a price
            self._bar.update(count)

    def _tick(self) -> None:
        awaited = progress.awaited()
        if not awaited:
            self._steps += 1
        state = awaited or f"step {self._steps:,}"
        self._bar.set_postfix_str(f"{self._task}, {state}", refresh=False)
        self.advance(0)
