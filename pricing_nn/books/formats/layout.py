"""What a worksheet's XML says beside its values, which openpyxl's streaming reader does not give.

The elements are those of ECMA-376 part 1, section 18.3.
"""

from dataclasses import dataclass, field
from typing import IO
from xml.etree.ElementTree import Element, iterparse

from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries
from openpyxl.xml.constants import SHEET_MAIN_NS

_ROW, _CELL, _FORMULA, _VALUE, _MERGE = (
    f"{{{SHEET_MAIN_NS}}}{tag}" for tag in ("row", "c", "f", "v", "mergeCell")
)
_LAST_ROW = 2**20  # Excel's
_LAST_COLUMN = 2**14


@dataclass
class Layout:
    """Rows and columns count from 1."""

    filled_rows: list[int] = field(default_factory=list)
    hidden_rows: set[int] = field(default_factory=set)
    rightmost: tuple[int, int] = (0, 0)  # the row and column of the filled cell that is furthest right
    uncomputed: dict[tuple[int, int], str] = field(default_factory=dict)  # formulas, by row and column
    merged: list[tuple[int, int, int, int]] = field(default_factory=list)  # left, top, right, bottom


def scan(xml: IO[bytes], never_calculated: bool) -> Layout:
    """In memory that grows only with the filled rows. Raises ValueError on a cell that no sheet can have.

    A program that writes formulas without calculating them stores no value, or else 0.
    """
    layout = Layout()
    row = column = 0
    for event, element in iterparse(xml, ("start", "end")):
        if event == "start":
            if element.tag == _ROW:
                row = int(float(element.get("r", row + 1)))
                column = 0
                if element.get("hidden") in ("1", "true"):
                    layout.hidden_rows.add(row)
        elif element.tag == _CELL:
            reference = element.get("r")
            column = coordinate_to_tuple(reference)[1] if reference else column + 1
            if row > _LAST_ROW or column > _LAST_COLUMN:
                raise ValueError("A cell lies outside the sheet.")
            if len(element):
                _note_cell(layout, element, row, column, never_calculated)
            element.clear()
        elif element.tag == _MERGE:
            layout.merged.append(range_boundaries(element.attrib["ref"]))
        elif element.tag == _ROW:
            element.clear()
    return layout


def _note_cell(layout: Layout, cell: Element, row: int, column: int, never_calculated: bool) -> None:
    if row not in layout.filled_rows[-1:]:
        layout.filled_rows.append(row)
    if column > layout.rightmost[1]:
        layout.rightmost = (row, column)
    formula = cell.findtext(_FORMULA)
    if formula is not None:
        value = cell.findtext(_VALUE)
        is_empty_text = value == "" and cell.get("t") == "str" and not never_calculated
        if (not value and not is_empty_text) or (value == "0" and never_calculated):
            layout.uncomputed[row, column] = f"={formula}"
