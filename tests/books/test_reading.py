import numpy as np
import pandas as pd
import pytest
from cases import ROOT

import pricing_nn as pn
from pricing_nn.books.book import Book
from pricing_nn.books.cells import NumberStyle

EXAMPLE = ROOT / "docs/examples/book.csv"
TODAY = "2026-03-02"
CALL = {
    "product": "call",
    "spot": "100",
    "strike": "100",
    "maturity": "1",
    "rate": "0.05",
    "vol": "0.2",
    "dividend": "0",
}


@pytest.fixture(scope="module")
def clean():
    return pn.price_book(EXAMPLE, date=TODAY)


def frame():
    return pd.read_csv(EXAMPLE, dtype=str, keep_default_na=False)


def with_dates(form):
    return frame().assign(expiry=lambda f: pd.to_datetime(f["expiry"]).dt.strftime(form)).to_csv(index=False)


VARIANTS = {
    "semicolons and decimal commas": lambda: (
        frame().map(lambda cell: cell.replace(".", ",")).to_csv(index=False, sep=";")
    ),
    "tabs": lambda: frame().to_csv(index=False, sep="\t"),
    "a byte-order mark and Windows line ends": lambda: (
        "\ufeff" + frame().to_csv(index=False, lineterminator="\r\n")
    ),
    "case and spacing": lambda: (
        frame()
        .assign(product=lambda f: f["product"].str.replace("_", " ").str.title())
        .rename(columns=lambda h: f" {h.upper()} ")
        .to_csv(index=False)
    ),
    "a title and empty rows": lambda: (
        "Book, as of March\n\n" + EXAMPLE.read_text().replace("\n", "\n,,,\n\n")
    ),
    "percentages and thousands": lambda: (
        EXAMPLE.read_text().replace("0.025", "2.5%").replace("0.27", "27 %").replace("-1200", '"-1,200"')
    ),
    "date serials": lambda: (
        frame()
        .assign(expiry=lambda f: (pd.to_datetime(f["expiry"]) - pd.Timestamp("1899-12-30")).dt.days)
        .to_csv(index=False)
    ),
    "an accountant's minus": lambda: EXAMPLE.read_text().replace("-1200", "(1 200)"),
    **{
        form: lambda form=form: with_dates(form)
        for form in (
            "%d-%b-%y",
            "%d.%m.%Y",
            "%d/%m/%Y",
            "%m/%d/%y",
            "%B %d, %Y",
            "%Y%m%d",
            "%Y-%m-%d 00:00:00",
            "%a %b %d %Y",
            "%A, %d/%m/%Y",
        )
    },
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_as_people_save_it_gives_the_clean_result(variant, clean, tmp_path):
    (tmp_path / "book.csv").write_bytes(VARIANTS[variant]().encode())
    priced = pn.price_book(tmp_path / "book.csv", date=TODAY)
    assert priced["value"].tolist() == pytest.approx(clean["value"].tolist(), rel=1e-9)
    assert priced.iloc[:, 0].tolist() == clean["id"].tolist() and clean["id"][0] == "000101"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("desk", ["Zürich", "§§ ±½ ¤¤ ©®™ €€€ ×÷ ¿¡ " * 9, "coding: cp1252 é"])  # noqa: RUF001
def test_text_survives_each_encoding_that_excel_saves(encoding, desk, tmp_path):
    text = frame().assign(desk=desk.strip()).to_csv(index=False, sep="\t", lineterminator="\r\n")
    (tmp_path / "book.txt").write_bytes(text.encode(encoding))
    book = Book(tmp_path / "book.txt", TODAY)
    assert book.table.cells.to_numpy().tolist() == frame().assign(desk=desk.strip()).to_numpy().tolist()
    assert list(book.table.cells) == list(frame()) and not book.sheet.faults


def test_a_column_with_no_header_is_unread_unless_a_stray_comma_made_it(tmp_path):
    row = ",".join(CALL.values())
    (tmp_path / "b.csv").write_text(f'{",".join(CALL)},position,\n{row},5,"check, twice"\n{row},5,000,\n')
    book = Book(tmp_path / "b.csv", None)
    assert book.unread == ["column 9"]
    assert list(book.sheet.faults) == [1] and "more cells" in book.sheet.faults[1]


def test_a_workbook_with_typed_cells_and_an_error(clean, tmp_path):
    typed = pd.read_csv(EXAMPLE, dtype={"id": str}, parse_dates=["expiry"]).astype({"dividend": object})
    typed.loc[1, "dividend"] = "#DIV/0!"
    with pd.ExcelWriter(tmp_path / "book.xlsx") as workbook:
        pd.DataFrame({"note": ["the book is on the next sheet"]}).to_excel(workbook, sheet_name="cover")
        typed.to_excel(workbook, sheet_name="trades", index=False, startrow=2)
    priced = pn.price_book(tmp_path / "book.xlsx", date=TODAY)
    assert priced["status"][1].startswith("book.xlsx line 5: dividend is '#DIV/0!'")
    assert priced["value"].drop(1).tolist() == pytest.approx(clean["value"].drop(1).tolist())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"vol": "20"}, "vol is 20. Volatilities are decimals"),
        ({"vol": "#N/A"}, "vol is '#N/A'"),
        ({"vol": "nan"}, "vol is 'nan'"),
        ({"rate": ""}, "rate is missing"),
        ({"strike": ""}, "strike is missing"),
        ({"spot": "1|2"}, "spot has 2 entries"),
        ({"position": "lots"}, "position is 'lots'"),
        ({"product": "cal"}, "Did you mean call?"),
        ({"barrier": "90"}, "barrier is filled in, but call has none"),
        ({"heston": "v0=0.04", "vol": ""}, "Heston"),
        ({"maturity": "", "expiry": "03/04/2027"}, "could be first or second"),
        ({"maturity": "-1"}, "from 0 to 100"),
        ({"maturity": "", "expiry": "2027-02-30"}, "not a date"),
        ({"expiry": "2030-01-01"}, "disagree"),
        ({"product": "max_call"}, "spot has one entry"),
        ({"product": "max_call", "spot": "1|1|1", "corr": "0.9|0.9|-0.9"}, "not a possible correlation"),
        ({"product": "max_call", "spot": "1|1|1", "corr": "0.1|0.2"}, "the 3 above the diagonal"),
        ({"product": "max_call", "spot": "1|1"}, "corr is missing"),
        ({"product": "max_call", "spot": "|".join("1" * 501)}, "limit is 500"),
        ({"product": "asian_call"}, "fixings is missing"),
        ({"product": "asian_call", "fixings": "0.5|2"}, "after the maturity"),
        ({"product": "asian_call", "fixings": "2", "maturity": "3"}, "a count or a time"),
        ({"product": "asian_call", "fixings": "5000"}, "to 3,000"),
        ({"product": "asian_call", "monitoring": "continuous", "fixings": 4}, "which has no fixings"),
        (
            {"product": "barrier_call", "barrier_type": "down_out", "monitoring": "continuous"},
            "barrier is missing",
        ),
        ({"product": "asian_call", "fixings": "4.0", "maturity": "5"}, "a count or a time"),
        ({"product": "asian_call", "fixings": "9" * 400}, "not a number"),
        ({"product": "asian_call", "fixings": "2026-01-02|2026-06-02"}, "needs the close on 2026-01-02"),
        ({"strike": "80%"}, "percentage, of nothing"),
        ({"initial_fixings": "100"}, "it is a fraction"),
        ({"spot": "95%"}, "spot is a percentage"),
        ({"product": "fixed_lookback_put", "monitoring_dates": "4", "running_min": "80%"}, "of nothing"),
        ({"product": "exchange", "spot": "100,105", "strike": "", "corr": "0"}, "one number or 2"),
        ({"product": "bermudan_put"}, "exercise_dates is missing"),
        ({"product": "american_asian_call", "fixings": "12"}, "not supported"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_row_gets_its_line_and_reason_and_stops_no_other(change, message, tmp_path):
    pd.DataFrame([CALL, CALL | change, CALL]).to_csv(tmp_path / "book.csv", index=False)
    priced = pn.price_book(tmp_path / "book.csv", date=TODAY)
    assert priced["status"][1].startswith("book.csv line 3: ") and message in priced["status"][1]
    assert priced["price"].tolist() == pytest.approx([10.450584, np.nan, 10.450584], nan_ok=True)


def test_lines_are_counted_past_cells_that_span_lines_and_long_rows_are_refused(tmp_path):
    row = ",".join(CALL.values())
    (tmp_path / "b.csv").write_text(f'note,{",".join(CALL)},position\n"two\nlines",{row},1\n,{row},5,000\n')
    first, second = pn.price_book(tmp_path / "b.csv")["status"]
    assert first == "ok" and second.startswith("b.csv line 4: it has more cells")


@pytest.mark.parametrize(
    ("others", "default", "expected"),
    [
        (["0,25"], ".", 1234),
        (["0.25"], "", 1.234),
        (["7"], ".", 1.234),
        (["7"], "", None),
        (["0,2", "0.2"], ".", None),
    ],
)
def test_a_point_before_three_digits_is_settled_by_the_file_or_refused(others, default, expected):
    style = NumberStyle.of([np.array([*others, "1.234"], dtype=object)], default)
    if expected:
        assert style.number("1.234") == expected
    else:
        with pytest.raises(ValueError, match="two numbers"):
            style.number("1.234")


def test_any_number_survives_any_spelling():
    for value in (np.random.default_rng(0).choice([-1, 1], 200) * 10 ** np.linspace(-3, 9, 200)).round(4):
        grouped = f"{value:,.4f}"
        for text in (
            grouped,
            grouped.translate(str.maketrans(",.", ".,")),
            grouped.replace(",", "'"),
            f"{value:.16e}",
        ):
            assert NumberStyle("").number(text) == value


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no header row"),
        (b"\xd0\xcf\x11\xe0\x81\x8d\x90", "not text in UTF-8, UTF-16 or Windows-1252"),
        (b"product,spot,expiry\n", "--date"),
        (b"product,spot,maturity,vol,Vol\n", "two columns named vol"),
        (b'product,spot,maturity\n"call,1,1\n', "stray quote"),
        (b'note,product,spot,maturity\n"big,call,1,1\n5",call,1,1\n', "line 2: a quoted cell"),
        (b"product,spot,maturity" + b"," * 500, "limit is 500"),
        (b"product,spot,maturity" + b"," * 400 + b"\n" * 300_000, "limit is 100,000,000"),
        (b"product,spot,maturity" + b"\n" * 2_100_000, "limit is 2,000,"),
    ],
    ids=range(9),
)
def test_an_unusable_file_is_refused_whole(content, message, tmp_path):
    (tmp_path / "book.csv").write_bytes(content)
    with pytest.raises(pn.InvalidInput, match=message):
        pn.price_book(tmp_path / "book.csv")


def test_a_percent_sign_in_a_header_is_not_lost():
    trades = pd.DataFrame([CALL | {"rate": "0.5"}, CALL | {"rate": "5%"}]).rename(
        columns={"rate": "Rate (%)"}
    )
    first, second = pn.price_book(trades)["status"]
    assert "% in its header" in first and second == "ok"


def test_a_count_of_dates_survives_a_column_with_gaps():
    trades = pd.DataFrame(
        [CALL | {"product": "asian_call", "average": "geometric", "fixings": n} for n in (2, None)]
    )
    expected = pn.classical_price(
        pn.Contract(pn.AsianCall(100, average="geometric", fixings=2)), pn.GBM(0.2, 0.05), 100, 1
    )
    assert pn.price_book(trades)["price"][0] == pytest.approx(expected.value)
