"""Finished shards on disk, in a folder that is named by the job's fingerprint. Reading one runs no code."""

import json
import os
import shutil
import time
import zipfile
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pricing_nn.books.ledger import Entries
from pricing_nn.files import replacing

PREFIX = "pricing-nn-book-"
KEPT_DAYS = 14


def default_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "pricing_nn").expanduser()


def remove_abandoned(work: Path) -> None:
    for folder in work.glob(f"{PREFIX}*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > KEPT_DAYS * 86400:
                shutil.rmtree(folder)


@dataclass(frozen=True)
class Store:
    folder: Path

    def _path(self, shard: int) -> Path:
        return self.folder / f"{shard}.npz"

    def __contains__(self, shard: int) -> bool:
        return self._path(shard).exists()

    def save(self, shard: int, entries: Entries) -> None:
        numbers = {name: cells for name, cells in entries.arrays.items() if cells.dtype != object}
        words = {
            "arrays": {name: cells.tolist() for name, cells in entries.arrays.items() if name not in numbers},
            "faults": list(entries.faults.items()),
            "notes": entries.notes,
            "cautions": entries.cautions,
        }
        text = np.frombuffer(json.dumps(words, default=int).encode(), np.uint8)
        with replacing(self._path(shard)) as file:
            np.savez(file, rows=entries.rows, words=text, **numbers)  # type: ignore[arg-type]

    def load(self, shard: int) -> Entries | None:
        """None if it is not there, or is damaged, and so must be valued."""
        try:
            with self._path(shard).open("rb") as file:
                arrays = dict(np.load(file))
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            with suppress(OSError):
                self._path(shard).unlink()
            return None
        words = json.loads(arrays.pop("words").tobytes())
        rows = arrays.pop("rows")
        arrays |= {name: np.fromiter(cells, object, len(cells)) for name, cells in words["arrays"].items()}
        return Entries(
            rows, arrays, dict(words["faults"]), Counter(words["notes"]), Counter(words["cautions"])
        )

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
