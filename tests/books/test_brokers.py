"""Brokers' position files. The samples are made up, in the brokers' layouts, and all hold the same three positions."""

from pathlib import Path

import pandas as pd
import pytest

import pricing_nn as pn
from pricing_nn.books.brokers.symbols import read_option
from pricing_nn.cli.main import main

SAMPLES = Path(__file__).parents[1] / "data" / "brokers"
DATE = "2026-03-02"
BOOK = pd.DataFrame(
    [
        ("stock", "ACME", "", "", 1200, 1),
        ("call", "ACME", 110, "2026-12-18", -12, 100),
        ("put", "BRK.B", 47.5, "2026-06-05", 3, 100),
    ],
    columns=["product", "underlyings", "strike", "expiry", "position", "multiplier"],
)


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    folder = tmp_path_factory.mktemp("market")
    (folder / "spots.csv").write_text("underlying,spot,currency\nACME,100,USD\nBRK.B,50,USD\nSPX,5000,USD\n")
    (folder / "curves.csv").write_text("name,maturity,rate\nUSD,1,0.04\n")
    (folder / "vols.csv").write_text("underlying,maturity,vol\nACME,1,0.25\nBRK.B,1,0.2\nSPX,1,0.15\n")
    return folder


@pytest.fixture
def priced(market, tmp_path):
    def price(source, **options):
        if isinstance(source, str):
            (tmp_path / "held.csv").write_text(source)
            source = tmp_path / "held.csv"
        return pn.price_book(source, market=market, date=DATE, **options)

    return price


@pytest.mark.parametrize("broker", ["activity", "fidelity", "flex", "schwab", "tastytrade"])
def test_each_layout_is_the_same_book(broker, priced):
    flag = {"multiplier": 100} if broker == "tastytrade" else {}
    found = priced(SAMPLES / f"{broker}.csv", exercise="european", **flag)
    assert found["status"].tolist() == ["ok"] * 3
    assert found["value"].tolist() == pytest.approx(priced(BOOK)["value"].tolist(), rel=1e-12)
    assert found["value"][0] == 120_000


@pytest.mark.parametrize(
    "text",
    [
        "SPY   270115P00612500",
        " -SPY270115P612.5",
        "SPY 01/15/2027 612.50 P",
        "SPY 15JAN27 612.5 P",
        "spy Jan 15 '27 $612.50 Put",
    ],
)
def test_spellings_of_an_option(text):
    option = read_option(text)
    assert (option.root, option.right, option.strike, str(option.expiry)) == (
        "SPY",
        "put",
        612.5,
        "2027-01-15",
    )


def test_exercise_is_never_guessed_and_a_column_wins(priced):
    status = priced(SAMPLES / "flex.csv")["status"]
    assert status[0] == "ok" and "flex.csv line 4" in status[1] and "--exercise american" in status[1]
    held = "Symbol,Qty,Mult,Style\nSPXW 12/18/2026 5000 P,1,100,European\nACME 12/18/2026 90 P,1,100,\n"
    found = priced(held, exercise="american")
    assert found["product"].tolist() == ["put", "american_put"]
    assert found["underlyings"].tolist() == ["SPX", "ACME"] and (found["status"] == "ok").all()


def test_a_multiplier_is_stated_shown_or_asked_for(priced):
    assert "--multiplier 100" in priced(SAMPLES / "tastytrade.csv", exercise="european")["status"][1]
    summary = priced(SAMPLES / "schwab.csv", exercise="european").attrs["summary"]
    assert "2 option(s) have a multiplier of 100" in summary and "left out: 6, 7, 9, 13." in summary
    held = "Symbol,Quantity,Price,Market Value\n" + "".join(
        f"ACME 12/18/2026 90 P,2,{price},{value}\n" for price, value in ((3, 60), (3, 900), (0.01, 1))
    )
    found = priced(held, exercise="european", multiplier=100)
    assert found["multiplier"].tolist() == ["10", "", "100"] and "150 times" in found["status"][1]


@pytest.mark.parametrize(
    "line, cause",
    [
        ("ACME1 261218C00110000,1,OPT,", "adjusted contract"),
        ("ACME  261218C00110000,1,OPT,120", "different options"),
        ("ACME Z6 C110,1,OPT,", "spelling that is not known"),
        ("ACME,1,FUT,", "only shares and their options"),
        ("ACME,1000,Fixed Income,", "only shares and their options"),
        ("ACME,,STK,", "quantity is missing"),
    ],
)
def test_what_cannot_be_read_is_refused_and_not_dropped(line, cause, priced):
    found = priced(
        f"Symbol,Quantity,AssetClass,Strike\n{line}\nACME,1,STK,\n", exercise="european", multiplier=100
    )
    assert cause in found["status"][0] and "line 2" in found["status"][0] and found["status"][1] == "ok"


def test_a_total_is_left_out_and_a_thousand_is_not_taken_for_one(priced):
    held = (
        "Account;Symbol;Qty;Price;Value\nA;ACME;1.200;100.00;120000\nA;ACME;2.000;100.00;200\nTotal;;1202;;\n"
    )
    found = priced(held)
    assert len(found) == 2 and "a thousand times" in found["status"][0] and found["value"][1] == 200


@pytest.mark.parametrize(
    "text, cause",
    [
        ("Date,Action,Symbol,Quantity\n03/02/2026,Buy,ACME,1\n", "lists deals"),
        ("Symbol,Quantity,ReportDate\nACME,1,20260227\nACME,1,20260302\n", "2 days"),
        (BOOK.to_csv(index=False), "is a book"),
    ],
)
def test_files_that_would_be_misread(text, cause, priced):
    with pytest.raises(pn.InvalidInput, match=cause):
        priced(text, exercise="european")


def test_a_dataframe_and_the_command(priced, market, tmp_path, capsys):
    values = priced(pd.read_csv(SAMPLES / "tastytrade.csv"), exercise="european", multiplier=100)["value"]
    command = ["price", str(SAMPLES / "fidelity.csv"), "--date", DATE, "-o", str(tmp_path / "out.csv")]
    assert main(command) == 2 and "Add --market" in capsys.readouterr().err
    assert main([*command, "--market", str(market), "--exercise", "european"]) == 0
    assert pd.read_csv(tmp_path / "out.csv")["value"].tolist() == pytest.approx(values.tolist())
