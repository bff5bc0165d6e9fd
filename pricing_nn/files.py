"""Writing files safely: a crash never leaves half of one, and text stays text."""

import json
import math
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from pricing_nn.errors import InvalidInput

_NUMBER = r"\s*[-+]?[$€£¥]?[\d.,][\d.,'\s]*+(?:[eE][-+]?\d+)?%?\s*"
_NUMBERS = re.compile(rf"{_NUMBER}(?:\|{_NUMBER})*+")


def cannot_write(path: str | Path, error: OSError) -> InvalidInput:
    advice = "Choose another place."
    if isinstance(error, PermissionError):  # which is also how Windows says that a file is in use
        advice = "Close any program that has it open, or choose another place."
    return InvalidInput(f"Cannot write {path}: {error.strerror}. {advice}")


@contextmanager
def replacing(path: str | Path) -> Iterator[IO[bytes]]:
    """Yields a file that takes the place of `path` once it is whole."""
    target = Path(path).resolve()  # a link keeps pointing at the result
    # Beside the target, because a rename is atomic only within one file system.
    partial = target.parent / f".{uuid.uuid4().hex[:12]}.partial"
    try:
        if target.exists() and not target.is_file():
            raise InvalidInput(f"Cannot write {path}: it is not an ordinary file. Choose another name.")
        with partial.open("wb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise cannot_write(path, error) from None
    finally:
        with suppress(OSError):
            partial.unlink()


def write_text(path: str | Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def write_json(path: str | Path, content: Any) -> None:
    """Writes strict JSON, in which a number that is not finite becomes null."""
    write_text(path, json.dumps(_finite(content), indent=2) + "\n")


def _finite(content: Any) -> Any:
    if isinstance(content, dict):
        return {key: _finite(value) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [_finite(value) for value in content]
    return None if isinstance(content, float) and not math.isfinite(content) else content


def make_folder(folder: Path) -> None:
    """Makes the folder and proves that it takes files."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InvalidInput(f"Cannot write in {folder}: {error.strerror}. Choose another folder.") from None


def spreadsheet_safe(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe. Numbers and lists of them do not."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky and not _NUMBERS.fullmatch(cell) else cell
