"""A market's correlations, which may be incomplete, from a list of pairs or a square table."""

from collections.abc import Collection, Iterator

import numpy as np

from pricing_nn.books.formats.rows import NoHeader, TwoOf, check_size
from pricing_nn.books.market_data.nearest import at_fault, is_valid, nearest_valid
from pricing_nn.books.market_data.source import Entries, MarketFile, Source, symbol
from pricing_nn.books.words import in_words
from pricing_nn.errors import InvalidInput
from pricing_nn.parameters import KINDS

MAX_NAMES = 2_000
_NAMED = 12

Pair = tuple[str, str]
Lines = Iterator[tuple[str, str, float | str, int]]  # two names, their correlation or its fault, and the row


def pair(name: str, other: str) -> Pair:
    return (name, other) if name <= other else (other, name)


def read_correlations(
    source: Source, underlyings: Collection[str], repair: bool
) -> tuple[Entries[Pair, float], list[str]]:
    """And a sentence on the repair, if there was one. Without `repair` an impossible table is refused."""
    label = source.label("correlations")
    if "correlations" not in source:
        return Entries(label), []
    try:
        file = source.open("correlations", ("underlying", "other", "corr"), ["corr"])
        lines = _listed(file)
    except NoHeader:
        file, side = _open_square(source, underlyings)
        lines = _square(file, side)

    values: dict[Pair, float] = {}
    faults: dict[Pair, str] = {}
    for name, other, corr, row in lines:
        key = pair(name, other)
        if (
            isinstance(corr, float)
            and abs(values.setdefault(key, 1.0 if name == other else corr) - corr) > 1e-9
        ):
            corr = f"{file.table.where(row)}: it is {corr:g}, but also {values[key]:g}. Correct one of them."
        if isinstance(corr, str):
            faults.setdefault(key, f"the correlation of {name} and {other} in {corr}")
    for key in values:  # a name whose own is not 1 may have covariances, or have slipped by a column
        for name in key:
            if (name, name) in faults:
                faults.setdefault(key, faults[name, name])
    values = {key: corr for key, corr in values.items() if key not in faults and key[0] != key[1]}
    values, cautions = _made_valid(values, label, repair)
    return Entries(label, values, faults), cautions


def _listed(file: MarketFile) -> Lines:
    names = file.names("underlying")
    others = file.names("other")
    file.require_names("underlying", names)
    file.require_names("other", others)
    for row, corr in enumerate(file.numbers("corr", KINDS["corr"]).tolist()):
        yield names[row], others[row], file.sheet.faults.get(row, corr), row


def _open_square(source: Source, underlyings: Collection[str]) -> tuple[MarketFile, int]:
    """The table, and the position of the column that names its rows."""
    neither = InvalidInput(
        f"{source.label('correlations')} has neither the columns underlying, other and corr, nor a square table "
        f"with the names of {source.label('spots')} on both sides. Give it one of those."
    )
    try:
        table = source.table("correlations", TwoOf(underlyings))
    except NoHeader:
        raise neither from None
    headers = [symbol(header) for header in table.cells.columns]
    for side in range(len(headers)):
        names = set(map(symbol, table.column_at(side))).intersection(headers) - {""}
        if names and headers[side] not in underlyings:
            return MarketFile(table, names, None), side
    raise neither


def _square(file: MarketFile, side: int) -> Lines:
    """Either triangle may be empty. A faulty cell spoils its own pair alone."""
    names = [symbol(cell) for cell in file.table.column_at(side)]
    faulty_lines = dict(file.sheet.faults)
    others = [symbol(header) for header in file.table.cells.columns]
    for other in sorted(set(others).intersection(names) - {""}):
        file.sheet.faults = dict(faulty_lines)
        header = file.table.cells.columns[others.index(other)].strip()
        filled = file.filled(header)
        values = file.numbers(header, KINDS["corr"], filled).tolist()
        for row in np.flatnonzero(filled).tolist():
            if names[row]:
                yield names[row], other, file.sheet.faults.get(row, values[row]), row


def _made_valid(values: dict[Pair, float], label: str, repair: bool) -> tuple[dict[Pair, float], list[str]]:
    places = {name: at for at, name in enumerate(dict.fromkeys(name for key in values for name in key))}
    check_size(label, len(places), MAX_NAMES, "names")
    table = np.where(np.eye(len(places)), 1.0, np.nan)
    for (name, other), corr in values.items():
        table[places[name], places[other]] = table[places[other], places[name]] = corr
    if not values or is_valid(table):
        return values, []
    if not repair:
        names = np.array(list(places))[at_fault(table)].tolist()
        shown = names if len(names) <= _NAMED else [*names[:_NAMED], f"{len(names) - _NAMED:,} more"]
        raise InvalidInput(
            f"{label} is not positive semidefinite: the correlations among {in_words(shown)} contradict each "
            "other. Correct them, or add --repair-corr to take the nearest valid table."
        )
    valid = nearest_valid(table)
    repaired = {key: float(valid[places[key[0]], places[key[1]]]) for key in values}
    worst = max(values, key=lambda key: abs(repaired[key] - values[key]))
    distance = np.sqrt(np.nansum((valid - table) ** 2))
    return repaired, [
        f"{label} was not positive semidefinite, and the nearest valid table was used. It lies {distance:.3g} away "
        f"in the Frobenius norm, and {in_words(worst)} moved most: from {values[worst]:g} to {repaired[worst]:.4f}."
    ]
