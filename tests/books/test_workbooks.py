"""A workbook is read as its owner sees it, or refused."""

import datetime
import zipfile

import openpyxl
import pytest
from openpyxl.utils.datetime import MAC_EPOCH

import pricing_nn as pn
from pricing_nn.books.book import Book

HEADER = ["product", "spot", "strike", "maturity", "rate", "vol", "position", "comment"]
ROW = ["call", 100, 100, 1, 0.025, 0.2, 5, "plain"]


@pytest.fixture
def sheet():
    sheet = openpyxl.Workbook().active
    for row in (HEADER, ROW, ROW, ROW):
        sheet.append(row)
    return sheet


@pytest.fixture
def read(sheet, tmp_path):
    def read(*edits, date=None):
        """Each edit replaces some bytes of the XML, to make what openpyxl cannot write."""
        sheet.parent.save(tmp_path / "plain.xlsx")
        with (
            zipfile.ZipFile(tmp_path / "plain.xlsx") as plain,
            zipfile.ZipFile(tmp_path / "book.xlsx", "w", zipfile.ZIP_DEFLATED) as edited,
        ):
            parts = {name: plain.read(name) for name in plain.namelist()}
            for old, new in edits:
                assert any(old in xml for xml in parts.values())
                parts = {name: xml.replace(old, new) for name, xml in parts.items()}
            for name, xml in parts.items():
                edited.writestr(name, xml)
        return Book(tmp_path / "book.xlsx", date)

    return read


def test_a_formula_is_its_stored_value_or_is_refused(sheet, read):
    sheet["G3"], sheet["H4"] = "=-5*100", "=A1"
    formula, saved_by_excel = b"<f>-5*100</f><v />", (b' fullCalcOnLoad="1"', b"")
    for edits in ([], [(formula, b"<f>-5*100</f><v>0</v>")]):  # what programs store without calculating
        faults = read(*edits).sheet.faults
        assert list(faults) == [1] and "line 3: position is the formula '=-5*100'" in faults[1]
    for stored in (-500, 0):
        book = read((formula, b"<f>-5*100</f><v>%d</v>" % stored), saved_by_excel)
        assert book.holding.tolist() == [5, stored, 5] and not book.sheet.faults
    empty = read((b'"G3">' + formula, b'"G3" t="str"><f>""</f><v></v>'), saved_by_excel)
    assert empty.holding.tolist() == [5, 1, 5] and not empty.sheet.faults
    sheet["G1"] = '="position"'
    with pytest.raises(pn.InvalidInput, match="a header is the formula"):
        read()


def test_a_cell_merged_downwards_holds_for_each_row(sheet, read):
    sheet["G2"] = -7
    sheet.merge_cells("G2:G3")
    sheet.merge_cells("B4:C4")
    book = read()
    assert book.holding.tolist() == [-7, -7, 5]
    assert list(book.sheet.faults) == [2] and "merged with another column" in book.sheet.faults[2]


def test_a_trade_over_two_merged_rows_is_not_counted_twice(sheet, read):
    for column in "ABCDEFG":
        sheet.merge_cells(f"{column}2:{column}3")
    faults = read().sheet.faults
    assert sorted(faults) == [0, 1] and "one trade or several" in faults[0]
    sheet["H3"] = None
    assert read().holding.tolist() == [5, 5]


def test_a_percentage_is_read_as_it_is_shown(sheet, read):
    for cell, value, number_format in [("C2", 0.8, "0%"), ("F3", 0.27125, "0.0%"), ("F4", 27, '0"%"')]:
        sheet[cell] = value
        sheet[cell].number_format = number_format
    book = read()
    assert "strike is a percentage, of nothing" in book.sheet.faults[0]
    assert book.blocks[0].trades.market.vol[:, 0].tolist() == pytest.approx([0.27125, 0.27])


def test_only_text_settles_the_decimal_mark_of_text(sheet, read):
    sheet["G2"], sheet["G3"] = "-1.200", 1.234
    assert "could mean two numbers" in read().sheet.faults[0]
    sheet["E2"] = "0,025"
    assert read().holding.tolist() == [-1200, 1.234, 5]


def test_a_list_of_years_shows_its_own_decimal_mark(sheet, read):
    sheet["I1"], sheet["I2"], sheet["A2"], sheet["D2"] = "fixings", "0.625|1.125", "asian_call", 1.125
    assert read().blocks[0].trades.payoff.fixings == (0.625, 1.125)


def test_hidden_sheets_are_not_read_and_hidden_rows_are_refused(sheet, read):
    old = sheet.parent.copy_worksheet(sheet)
    old.sheet_state = "hidden"
    sheet.row_dimensions[3].hidden = True
    faults = read().sheet.faults
    assert list(faults) == [1] and "hidden" in faults[1]
    sheet["A1"] = "cover"
    with pytest.raises(pn.InvalidInput, match="Hidden sheets"):
        read()


def test_typed_times_and_serials_of_either_epoch(sheet, read):
    sheet.parent.epoch = MAC_EPOCH
    sheet["D1"] = "expiry"
    sheet["D2"], sheet["D3"] = datetime.datetime(2021, 7, 15, 18), datetime.date(2021, 7, 17)
    sheet["D4"] = (datetime.datetime(2021, 7, 18) - MAC_EPOCH).days
    assert (read(date="2021-07-15 06:00").blocks[0].trades.maturity * 365).tolist() == pytest.approx(
        [0.5, 2, 3]
    )


def test_a_far_cell_costs_nothing_or_is_refused(sheet, read):
    sheet.cell(100_000, 500, "stray")
    book = read()
    assert len(book.table) == 4 and book.unread == ["comment", "column 500"]
    sheet["XFD1048576"] = "stray"
    with pytest.raises(pn.InvalidInput, match="XFD1048576, past the limit of 500 columns"):
        read()


def test_a_small_file_that_unpacks_hugely_is_refused(read):
    with pytest.raises(pn.InvalidInput, match="unpacks to"):
        read((b"</sheetData>", b" " * 11_000_000 + b"</sheetData>"))
    with pytest.raises(pn.InvalidInput, match="not a readable workbook"):
        read((b"</sheetData>", b"<row>" + b"<c/>" * 20_000 + b"</row></sheetData>"))
