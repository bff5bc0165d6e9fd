"""Changes one name's lines in a market's CSV file, which keeps its title, separator, decimal mark and columns."""

import codecs
import csv
import io
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from pricing_nn.books.formats.rows import unambiguous
from pricing_nn.books.formats.text import decoded, find_header
from pricing_nn.books.market_data.source import Source, symbol
from pricing_nn.books.sheet import Sheet
from pricing_nn.books.table import WORKBOOKS, read_table
from pricing_nn.books.words import canonical
from pricing_nn.errors import InvalidInput

Line = Mapping[str, str | float]


class MarketText:
    """The file at `path`, or a new one. Its header has the `required` columns, the first of which holds names."""

    def __init__(self, path: Path, required: Sequence[str], numeric: Collection[str]) -> None:
        self._key = required[0]
        self._title = ""
        self._separator = ","
        self._decimal = "."
        self._newline = "\n"
        self._has_mark = False
        self._header = [self._key]
        self._keys = [canonical(self._key)]
        self._lines: list[list[str]] = []
        if not path.exists():
            return
        table = read_table(path, required)
        text = decoded(path)
        skipped, self._separator = find_header(path.name, text, required)
        *title, body = text.split("\n", skipped)
        self._title = "".join(f"{line}\n" for line in title)
        self._header, *self._lines = csv.reader(
            io.StringIO(body), delimiter=self._separator, skipinitialspace=True
        )
        self._keys = list(map(canonical, self._header))
        self._decimal = Sheet(table, numeric).style.decimal or ("," if self._separator == ";" else ".")
        content = path.read_bytes()
        self._newline = "\r\n" if b"\r" in content else "\n"
        self._has_mark = content.startswith(codecs.BOM_UTF8)

    def has(self, column: str) -> bool:
        return canonical(column) in self._keys

    def replace(self, name: str, lines: Sequence[Line]) -> int:
        """Puts `lines` in the place of the name's own, and says how many those were."""
        others = [cells for cells in self._lines if not self._is_of(name, cells)]
        count = len(self._lines) - len(others)
        self._lines = others
        for line in lines:
            self._lines.append([])
            self._fill(self._lines[-1], {self._key: name, **line})
        return count

    def update(self, name: str, line: Line) -> int:
        """Sets these cells and keeps the name's others. Says how many lines it had."""
        own = [cells for cells in self._lines if self._is_of(name, cells)]
        for cells in own:
            self._fill(cells, line)
        return len(own) or self.replace(name, [line])

    def content(self) -> bytes:
        text = io.StringIO(self._title, newline="")
        text.seek(0, io.SEEK_END)
        writer = csv.writer(text, delimiter=self._separator, lineterminator="\n")
        for cells in (self._header, *self._lines):
            writer.writerow(cells and cells + [""] * (len(self._header) - len(cells)))
        whole = text.getvalue().replace("\n", self._newline)
        # Without the mark, Excel reads UTF-8 as Windows-1252.
        return whole.encode("utf-8-sig" if self._has_mark or not whole.isascii() else "utf-8")

    def _is_of(self, name: str, cells: list[str]) -> bool:
        position = self._position(self._key)
        return position < len(cells) and symbol(cells[position]) == symbol(name)

    def _position(self, column: str) -> int:
        """A column that is missing is added."""
        if not self.has(column):
            for cells in [cells for cells in self._lines if cells == self._header]:  # as joined files have
                cells.append(column)
            self._header.append(column)
            self._keys.append(canonical(column))
        return self._keys.index(canonical(column))

    def _fill(self, cells: list[str], line: Line) -> None:
        for column, value in line.items():
            position = self._position(column)
            cells.extend([""] * (position + 1 - len(cells)))
            # Every digit is kept, so that the folder gives the very surface that was reported.
            cells[position] = (
                value
                if isinstance(value, str)
                else unambiguous(repr(float(value))).replace(".", self._decimal)
            )


class Edit:
    """The files of a folder that are being changed for one underlying."""

    def __init__(self, path: Path, source: Source, underlying: str) -> None:
        self.source = source
        self.replaced: list[str] = []  # the files that had it already
        self._path = path
        self._underlying = underlying
        self._files: dict[str, MarketText] = {}

    def file(self, name: str, changed: bool = True) -> MarketText:
        label = self.source.label(name)
        if label in self._files:
            return self._files[label]
        if Path(label).suffix.lower() in WORKBOOKS:
            raise InvalidInput(
                f"{label} is a workbook, which is never rewritten. Save it as {name}.csv instead."
            )
        required = {
            "spots": ("underlying", "spot"),
            "curves": ("name", "rate"),
            "vols": ("underlying", "vol"),
        }
        numeric = ("spot", "rate", "vol", "strike", "moneyness", "spread", "variance", "vol_of_vol")
        text = MarketText(self._path / label, required.get(name, ("underlying", "variance")), numeric)
        if changed:
            self._files[label] = text
        return text

    def replace(self, name: str, lines: list[Line]) -> None:
        if self.file(name).replace(self._underlying, lines):
            self.replaced.append(self.source.label(name))

    def update(self, name: str, line: Line) -> None:
        if self.file(name).update(self._underlying, line):
            self.replaced.append(self.source.label(name))

    def contents(self) -> dict[str, bytes]:
        return {label: text.content() for label, text in self._files.items()}
