"""Standard output and error that cannot end a command, whether they are full or lack a character."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import TextIO, cast

from pricing_nn.errors import InvalidInput


class _Stream:
    """Notes a failed write and goes on, so that a run still saves its files when its log's disk is full."""

    def __init__(self, stream: TextIO | None) -> None:
        self.stream = stream or io.StringIO()  # it is None if it was closed
        self.failure: OSError | None = None
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")

    def __getattr__(self, name: str) -> object:
        return getattr(self.stream, name)

    def write(self, text: str) -> int:
        with self._noting_failure():
            self.stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._noting_failure():
            self.stream.flush()

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as failure:
            self.failure = failure
            # Python flushes again as it exits, which would fail again.
            with suppress(io.UnsupportedOperation):
                os.dup2(os.open(os.devnull, os.O_WRONLY), self.stream.fileno())


@contextmanager
def guarded() -> Iterator[None]:
    with (
        redirect_stdout(cast(TextIO, _Stream(sys.stdout))),
        redirect_stderr(cast(TextIO, _Stream(sys.stderr))),
    ):
        try:
            yield
        finally:
            sys.stdout.flush()


def use_utf8() -> None:
    """For data on standard output, which must lose no character."""
    stream = cast(_Stream, sys.stdout).stream
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def check_stdout() -> None:
    """Raises if anything printed since the last check was lost."""
    stdout = cast(_Stream, sys.stdout)
    stdout.flush()
    failure = stdout.failure
    stdout.failure = None
    if isinstance(failure, BrokenPipeError):
        raise failure
    if failure:
        raise InvalidInput(f"Cannot write to standard output: {failure.strerror}. Send it somewhere else.")
