"""Market folders: how they are read, and books that take their numbers from them."""

import datetime
import math
import shutil

import numpy as np
import pandas as pd
import pytest
import QuantLib as ql
from book_cases import GREEKS, book, shocks
from cases import CEV, ROOT

import pricing_nn as pn
from pricing_nn.books.book import Book
from pricing_nn.books.market_data.nearest import is_valid, nearest_valid
from pricing_nn.cli.main import main

STORED = ROOT / "tests/data/market"  # which every release must open
TODAY = "2026-03-02"
DATA = pn.MarketData.load(STORED, TODAY)


def trades(*changes):
    call = {"product": "call", "underlyings": "BOLT", "strike": 50, "maturity": 1}
    return pd.DataFrame([call | change for change in changes])


def priced(*changes, market=DATA, **options):
    return pn.price_book(trades(*changes), market=market, **options)


def black(spot, strike, vol, rate, growth, maturity=1, right=ql.Option.Call):
    forward = spot * math.exp(growth * maturity)
    return ql.blackFormula(right, strike, forward, vol * maturity**0.5, math.exp(-rate * maturity))


@pytest.fixture
def folder(tmp_path):
    """Gives a copy of the stored market, with some files replaced, or extended by text that starts with +."""

    def changed(**files):
        path = shutil.copytree(STORED, tmp_path / "market", dirs_exist_ok=True)
        for name, text in files.items():
            with (path / f"{name}.csv").open("a" if text.startswith("+") else "w") as file:
                file.write(text.removeprefix("+"))
        return path

    return changed


def check_stored(data):
    assert data.spot("acme") == 100 and data.exchange_rate("USD", "EUR") == 0.8
    assert data.rate("EUR") == pn.Curve([0.5, 1, 3], [0.02, 0.025, 0.03])
    assert data.cash_dividends("DIVI") == pn.Dividends([73 / 365, 438 / 365], [3, 3.2])
    assert data.corr(["CORE", "ACME", "BOLT"])[0].tolist() == [1, 0.5, 0.4]
    assert data.fixings("BOLT") == {datetime.date(2026, 2, 27): 50.4, datetime.date(2026, 3, 2): 50}
    assert data.market_for("BOLT").vol_curves == (pn.Curve([0.5, 1, 2], [0.32, 0.3, 0.29]),)
    assert data.market_for("ACME", dynamics="heston").reversion == [1.5]
    assert data.market_for("ACME", dynamics="rough_bergomi").hurst == [0.1]
    assert data.cautions == data.notes == ()


def test_the_stored_market_opens_as_a_folder_and_as_a_workbook(tmp_path):
    check_stored(DATA)
    with pd.ExcelWriter(tmp_path / "market.xlsx") as writer:
        for file in STORED.iterdir():
            pd.read_csv(file).to_excel(writer, sheet_name=file.stem.title(), index=False)
    check_stored(pn.MarketData.load(tmp_path / "market.xlsx", TODAY))


def test_files_as_a_spreadsheet_saves_them(folder):
    path = folder(
        dividends="Dividends\n\nUnderlying;Ex Date;Amount\ndivi;14.05.2027;3,20\ndivi;14.05.2026;3\n",
        correlations="Daily\n;ACME;BOLT;CORE\nACME;1;;\nBOLT;0,6;1;\nCORE;50%;0,4;1\n",
    )
    check_stored(pn.MarketData.load(path, TODAY))


@pytest.mark.filterwarnings("ignore:The trades are in EUR and USD")
def test_curves_quantos_and_overrides_give_blacks_prices():
    quanto = {"underlyings": "CORE", "strike": 200, "currency": "EUR"}
    cases = [
        ({}, black(50, 50, 0.3, 0.025, 0.005)),
        ({"spot": 55, "rate": 0.01}, black(55, 50, 0.3, 0.01, -0.01)),
        ({"vol": 0.4, "dividend": 0}, black(50, 50, 0.4, 0.025, 0.025)),
        (quanto, black(200, 200, 0.25, 0.025, 0.045 + 0.3 * 0.25 * 0.08)),  # the folder has EURUSD
        (quanto | {"fx_corr": 0.5}, black(200, 200, 0.25, 0.025, 0.045 - 0.5 * 0.25 * 0.08)),
        (quanto | {"currency": ""}, black(200, 200, 0.25, 0.045, 0.045)),
        ({"underlyings": "EURUSD", "strike": 1.2}, black(1.25, 1.2, 0.08, 0.045, 0.02)),
    ]
    found = priced(*(change for change, _ in cases))
    assert found["price"].tolist() == pytest.approx([price for _, price in cases], rel=1e-9)


def test_flat_data_give_the_book_that_holds_them():
    own = {"spot": 40, "strike": 42, "maturity": 1, "vol": 0.2, "rate": 0.03, "dividend": 0.01}
    columns = ["price", "method", "dynamics_used", *GREEKS]
    found = priced({"underlyings": "FLAT", "strike": 42}, greeks=True)
    assert found[columns].equals(pn.price_book(book(own), greeks=True)[columns])
    assert type(DATA.market_for("FLAT")) is pn.GBM
    cev = trades({"underlyings": "FLAT", "scale": 0.2}, {"scale": 0.2})
    read = Book(cev, None, markets=[CEV], data=DATA)
    assert "has a yield, but cev has none" in read.sheet.faults[0] and "a curve" in read.sheet.faults[1]


def test_a_row_may_give_its_own_quanto_and_cash_dividends():
    quanto = {"foreign_rate": 0.05, "fx_vol": "10%", "fx_corr": 0.3}
    cash = {"dividend_dates": "2026-01-05|2026-05-14", "dividend_amounts": 4, "product": "american_put"}
    found = pn.price_book(book(quanto, dict.fromkeys(quanto, 0), cash, {"fx_vol": 0.1}), date=TODAY)
    expected = [black(105, 100, 0.3, 0.03, growth, 0.5) for growth in (0.05 - 0.3 * 0.3 * 0.1, 0.03)]
    assert found["price"][:2].tolist() == pytest.approx(expected)
    market = pn.GBM(0.3, 0.03, cash_dividends=pn.Dividends([0.2], [4]))
    put = pn.classical_price(pn.Contract(pn.Put(100), pn.American()), market, 105, 0.5)
    assert found["price"][2] == pytest.approx(put.value, abs=5e-3)
    assert "foreign_rate is missing" in found["status"][3]


def test_every_dynamics_reprices_the_quotes_and_their_prices_stand_side_by_side(tmp_path):
    put = {"product": "put", "underlyings": "ACME", "strike": 90}
    trades(put, {"underlyings": "DIVI", "strike": 80}).to_csv(tmp_path / "book.csv", index=False)
    options = ["--market", str(STORED), "--date", TODAY, "--dynamics", "gbm,local_vol,heston"]
    for source, target in (("book", "once"), ("once", "twice")):
        assert main(["price", f"{tmp_path}/{source}.csv", *options, "-o", f"{tmp_path}/{target}.csv"]) == 1
    found = pd.read_csv(tmp_path / "twice.csv")
    quoted = pd.read_csv(STORED / "vols.csv").set_index(["underlying", "maturity", "moneyness"])["vol"]
    smile = black(100, 90, quoted["ACME", "1Y", "90%"], 0.025, 0.015, right=ql.Option.Put)
    prices = found[["price_gbm", "price_local_vol", "price_heston"]]
    assert prices.loc[0].tolist() == pytest.approx([smile] * 3, abs=0.01)  # the smiles are Heston's
    paying = black(80 - 3 * math.exp(-0.02 * 0.2), 80, 0.22, 0.025, 0.025)
    assert prices.loc[1][:2].tolist() == pytest.approx([paying] * 2, abs=0.008)
    assert found["price_spread"][0] == pytest.approx(np.ptp(prices.loc[0]), abs=1e-9)
    assert found["status"][0] == "ok" and "heston.csv has no line for DIVI" in found["status"][1]


def test_initial_fixings_rescale_a_surface_and_cash_dividends():
    rows = []
    for name, fixing in (("ACME", 110), ("DIVI", 75)):
        rows.append({"underlyings": name, "strike": fixing})
        rows.append({"underlyings": name, "strike": 1, "initial_fixings": fixing, "position": fixing})
    found = priced(*rows, greeks=True, scenarios=shocks(("down", "*", "-5%", "-2%")))
    assert set(found["dynamics_used"]) == {"local_vol"} and set(found["status"]) == {"ok"}
    found["held_delta"] = found["delta"] * found["position"].fillna(1)
    for column in ("value", "down", "held_delta"):
        assert found[column][::2].tolist() == pytest.approx(found[column][1::2].tolist(), rel=1e-4)
    shifted = priced(*rows, market=DATA.shifted(spots=-0.05, vols=-0.02))
    assert (shifted["value"] - found["value"]).tolist() == pytest.approx(found["down"].tolist(), abs=1e-3)


def test_a_shift_leaves_the_market_as_it_was_and_fits_nothing():
    moved = DATA.shifted(spots={"ACME": 0.1}, rates={"EUR": 0.01}).shifted(vols=0.02, correlations=0.1)
    assert moved.surface("ACME") is DATA.surface("ACME")
    assert (moved.spot("ACME"), DATA.spot("ACME")) == pytest.approx((110, 100))
    assert moved.correlation("BOLT", "ACME") == pytest.approx(0.7)
    assert priced({}, market=moved)["price"][0] == pytest.approx(black(50, 50, 0.32, 0.035, 0.015))
    with pytest.raises(pn.InvalidInput, match="ACNE"):
        DATA.shifted(spots={"ACNE": 0.1})


def test_a_flat_pricer_serves_rows_under_curves(exchange_pricer, folder):
    path = folder(
        curves="name,maturity,rate\nEUR,0.5,0.03\nEUR,1,0.05\n",
        vols="underlying,maturity,vol\nACME,0.5,0.2\nACME,1,0.3\nBOLT,0.5,0.2\nBOLT,1,0.3\n",
    )
    row = {"product": "exchange", "underlyings": "ACME|BOLT", "spot": "1|1.1", "strike": ""}
    pricer = pn.Pricer(
        exchange_pricer.surrogate, exchange_pricer.evidence | {"poor": False}, {"model": "pinn"}
    )
    found = pn.price_book(trades(row), [pricer], market=path, date=TODAY, tolerance_bp=1e4, greeks=True)
    assert (found["method"][0], found["status"][0]) == ("pinn", "ok")
    assert found["price"][0] == pytest.approx(pricer.price(spot=[1, 1.1], maturity=1, vol=0.3))


@pytest.mark.parametrize(
    ("files", "change", "message"),
    [
        ({}, {"underlyings": "NOPE"}, "spots.csv has no spot for NOPE"),
        ({"spots": "+NEW,5,EUR"}, {"underlyings": "NEW"}, "vols.csv has no volatility for NEW"),
        ({"spots": "+NEW,5,CHF"}, {"underlyings": "NEW", "vol": 0.2}, "curves.csv has no CHF rate for NEW"),
        ({"spots": "+NEW,5,"}, {"underlyings": "NEW", "vol": 0.2}, "spots.csv has no currency for NEW"),
        ({}, {"product": "max_call", "underlyings": "BOLT|FLAT"}, "underlyings are in EUR and GBP"),
        (
            {},
            {"product": "max_call", "underlyings": "BOLT|DIVI", "vol": 0.2},
            "correlation for BOLT and DIVI",
        ),
        ({}, {"currency": "USD"}, "correlations.csv has no correlation for BOLT and EURUSD"),
        ({}, {"currency": "GBP"}, "vols.csv has no volatility for EURGBP"),
        ({}, {"currency": "EUR", "fx_vol": 0.1}, "BOLT is in the trade's own currency"),
        (
            {"spots": "+FLAT,41,GBP"},
            {"underlyings": "FLAT"},
            "FLAT in spots.csv line 8: it contradicts line 7",
        ),
        ({"curves": "+GBP.,3Y,0.04"}, {"underlyings": "FLAT"}, "'GBP.' is spelt almost as GBP"),
        ({"curves": "+GBP,3Y,3.1"}, {"underlyings": "FLAT"}, "GBP in curves.csv line 12: rate is 3.1"),
        (
            {"vols": "+FLAT,soon,1,0.2"},
            {"underlyings": "FLAT"},
            "FLAT in vols.csv line 37: maturity is 'soon'",
        ),
        (
            {"dividends": "+FLAT,2026-06-01,"},
            {"underlyings": "FLAT"},
            "dividends.csv line 5: amount is missing",
        ),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_missing_number_or_a_faulty_line_refuses_only_the_rows_that_need_it(folder, files, change, message):
    read = Book(trades({}, change), None, data=pn.MarketData.load(folder(**files), TODAY))
    assert list(read.sheet.faults) == [1] and message in read.sheet.faults[1]


def test_what_could_leave_a_dividend_out_or_holds_an_arbitrage_is_warned_of(folder):
    path = folder(dividends="+BOTL,2026-06-01,1", divs="", vols="+BOLT,3Y,1,0.1")
    with pytest.warns(UserWarning) as warned:
        priced({}, market=path, date=TODAY)
    text = " ".join(str(warning.message) for warning in warned)
    assert "names BOTL" in text and "divs.csv is not read" in text and "far from 2 of 4 quotes" in text


def test_the_nearest_correlation_matrix_is_highams():
    table = np.array([[1.0, 1, 0], [1, 1, 1], [0, 1, 1]])  # Higham (2002), section 4
    assert nearest_valid(table)[0] == pytest.approx([1, 0.7607, 0.1573], abs=5e-5)
    rng = np.random.default_rng(0)
    valid = np.corrcoef(rng.normal(size=(12, 1)) * rng.normal(size=40) + 0.3 * rng.normal(size=(12, 40)))
    gaps = np.triu(rng.random((12, 12)) < 0.4, 1)
    assert is_valid(np.where(gaps | gaps.T, np.nan, valid)) and not is_valid(
        np.where(gaps | gaps.T, 0, valid)
    )


def test_an_impossible_table_is_refused_by_its_names_or_repaired(folder):
    ring = "A,B,0.9\nB,C,0.9\nC,D,0.9\nA,D,-0.9\nA,E,0.5\n"  # no three of them have all their pairs
    path = folder(correlations=f"+{ring}")
    with pytest.raises(pn.InvalidInput, match=r"among A, B, C and D contradict.*--repair-corr"):
        pn.MarketData.load(path)
    data = pn.MarketData.load(path, repair_corr=True)
    assert data.correlation("A", "B") == pytest.approx(math.cos(math.pi / 4), abs=1e-5)
    assert data.correlation("ACME", "BOLT") == pytest.approx(0.6, abs=1e-5)
    assert f"lies {8**0.5 * (0.9 - 0.5**0.5):.3g} away" in data.cautions[0]
    with pytest.raises(pn.InvalidInput, match="no correlation for A and C"):
        data.correlation("A", "C")


def test_many_rows_on_few_underlyings_make_few_batches():
    names = ["ACME", "BOLT", "FLAT"]
    rows = trades(*({"underlyings": names[k % 3], "strike": 40 + k, "maturity": k / 50} for k in range(90)))
    for dynamics in (None, "gbm"):
        assert [len(block.rows) for block in Book(rows, None, dynamics=dynamics, data=DATA).blocks] == [
            30
        ] * 3


def test_the_example_of_the_docs(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec((ROOT / "docs/market_data.md").read_text().split("```python\n")[1].split("```")[0], names)
    found = names["priced"].set_index("id")
    assert set(found["status"]) == {"ok"} and found["price"]["smile"] == pytest.approx(names["put"].value)
    assert found["dynamics_used"].tolist() == ["local_vol"] * 3 + ["gbm"] * 2
