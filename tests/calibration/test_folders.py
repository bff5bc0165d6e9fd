"""What `calibrate` writes, read back as a user would."""

import re

import made_up_chains as made_up
import numpy as np
import pandas as pd
import pytest
from made_up_chains import RATE, SPOT, TODAY

import pricing_nn as pn
from pricing_nn.calibration import report_figures
from pricing_nn.calibration.chains import read_chain
from pricing_nn.cli.main import main

OPTIONS = made_up.options(roots=["SPX"])
PLAIN = made_up.plain(made_up.options(count=7))


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    """The tutorial's test draws them."""
    for name, nothing in {"smiles": {}, "curves": b"", "local_vol": b""}.items():
        monkeypatch.setattr(report_figures, name, lambda *_, nothing=nothing: nothing)


def write(folder, **files):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / f"{name}.csv").write_bytes(text.encode())
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_folder_reprices_the_quotes_as_its_fit_says(tmp_path, capsys):
    write(tmp_path, chain=made_up.cboe(OPTIONS))
    folder = tmp_path / "market"
    assert main(["calibrate", str(tmp_path / "chain.csv"), "--underlying", "<b>IDX", "-o", str(folder)]) == 0
    assert "22 used of 44" in capsys.readouterr().out
    assert "<b>" not in (folder / "report.html").read_text()

    fit = pd.read_csv(folder / "fit.csv")
    assert fit["reason"][~fit["used"]].eq("in the money").all()
    used = fit[fit["used"]]
    assert used["model_vol"].to_numpy() == pytest.approx(
        made_up.true_vol(used["strike"], used["maturity"]), abs=2e-3
    )
    book = used[["type", "underlying", "strike", "expiry"]].set_axis(
        ["product", "underlyings", "strike", "expiry"], axis=1
    )
    prices = pn.price_book(book, date=f"{TODAY} 16:00", market=folder)["price"]
    assert prices.to_numpy() == pytest.approx(used["model_price"].to_numpy(), abs=1e-6)
    assert prices.between(used["bid"], used["ask"]).all()


def test_a_folder_keeps_all_that_it_had(tmp_path):
    before = {
        "spots": 'Closes of Monday\r\nUnderlying;Spot;Note\r\nMÜLL;84,2;"a;b"\r\nIDX;4000,5;mine\r\n',
        "curves": "name,maturity,rate,source\nEUR,1Y,3.5%,desk\nMÜLL,1,0.01,\nIDX,1,0.2,old\n",
        "vols": "underlying,expiry,moneyness,vol\nMÜLL,2027-03-02,1,0.3\nIDX,2027-03-02,1,0.5\n",
        "dividends": "underlying,ex_date,amount\nIDX,2026-06-01,20\n",
        "fit": "underlying,used\nMÜLL,True\n",
    }
    folder = write(tmp_path, **before)
    market = pn.MarketData.load(folder, TODAY).market_for("MÜLL")
    result = pn.calibrate(PLAIN, "IDX", output=folder)

    data = pn.MarketData.load(folder, TODAY)
    assert repr(data.market_for("MÜLL")) == repr(market)
    assert data.rate("EUR") == 0.035
    differences = re.findall(r"is kept; .* differ by up to (\d+) bp", result.sources["rates"])
    assert int(differences[0]) == pytest.approx(1e4 * (RATE - 0.035), abs=20)
    assert data.surface("IDX").smiles == result.surface.smiles
    assert result.quotes.cash_dividends.amounts == (20,)
    assert result.quotes.forward == pytest.approx(made_up.forward(result.quotes.maturity), rel=1e-4)
    assert (folder / "spots.csv").read_bytes().decode("utf-8-sig") == (
        'Closes of Monday\r\nUnderlying;Spot;Note;currency\r\nMÜLL;84,2;"a;b";\r\nIDX;5000,0;mine;EUR\r\n'
    )
    assert "EUR,1Y,3.5%,desk\n" in (folder / "curves.csv").read_text()
    assert (folder / "earlier/IDX/vols.csv").read_text() == before["vols"]
    assert (folder / "earlier/MÜLL/fit.csv").read_text() == before["fit"]


def test_a_second_currency_leaves_the_first_to_those_that_had_it(tmp_path):
    folder = write(tmp_path, spots="underlying,spot\nABC,10\n", curves="name,maturity,rate\nEUR,1,0.02\n")
    pn.calibrate(PLAIN, "IDX", output=folder, currency="usd")
    data = pn.MarketData.load(folder)
    assert (data.currency("ABC"), data.currency("IDX")) == ("EUR", "USD")
    assert data.rate("USD").values == pytest.approx([RATE, RATE], abs=2e-3)
    with pytest.raises(pn.InvalidInput, match=r"EUR and USD\. Add --currency"):
        pn.calibrate(PLAIN, "XYZ", output=folder)


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"spots": "underlying;spot\nABC;1,234\n"}, {}, "would change how ABC is read"),
        ({"spots": "underlying,spot,currency\nIDX,1,EUR\n"}, {"currency": "USD"}, "IDX is in EUR"),
        ({"curves": "name,maturity,rate\nEUR,1,0.02\n"}, {"rate": 0.03}, "other rates for EUR"),
        ({"vols": "what,else\n1,2\n"}, {}, "vols.csv has no header"),
        ({}, {"dynamics": "rough_bergomi"}, "Add --pricer"),
        ({}, {"dynamics": "sabr"}, "Unknown dynamics"),
        ({}, {"rate": 4.0}, "write 0.05 for 5%"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, files, options, message):
    before = contents(write(tmp_path, **files))
    with pytest.raises(pn.InvalidInput, match=message):
        pn.calibrate(PLAIN, "IDX", output=tmp_path, **options)
    assert contents(tmp_path) == before


def test_the_chain_is_never_overwritten_and_a_failed_write_changes_nothing(tmp_path):
    write(tmp_path, vols=PLAIN.to_csv())
    with pytest.raises(pn.InvalidInput, match="also an input"):
        pn.calibrate(tmp_path / "vols.csv", "IDX", output=tmp_path)

    folder = write(tmp_path / "market", spots="underlying,spot\nABC,10\n")
    (folder / "report.html").mkdir()
    before = contents(folder)
    with pytest.raises(pn.InvalidInput, match="Cannot write"):
        pn.calibrate(PLAIN, "IDX", output=folder)
    assert contents(folder) == before


def test_quotes_that_never_fall_below_their_exercise_are_taken_for_american():
    frame = made_up.options([200, 400], count=21)
    assert not pn.calibrate(made_up.plain(frame)).warnings
    exercise = (frame["strike"] - SPOT).where(frame["type"] == "put", 0)
    frame[["bid", "ask"]] = frame[["bid", "ask"]].clip(lower=exercise, axis=0)
    assert "add --american" in pn.calibrate(made_up.plain(frame)).warnings[-1]
    assert read_chain(made_up.plain(frame).assign(exercise_style="American")).american


def test_an_arbitrage_is_fitted_and_reported(tmp_path):
    strikes = np.array([80, 90, 100, 110, 120]) * SPOT / 100
    table = pd.DataFrame({"maturity": "6M", "strike": strikes, "vol": [0.25, 0.22, 0.3, 0.19, 0.18]})
    result = pn.calibrate(table, "IDX", output=tmp_path, spot=SPOT, rate=RATE)
    assert result.fit["used"].all()
    assert result.fit["arbitrage"].tolist() == ["", "", "butterfly", "", ""]
    assert "<td>5000 put</td><td>butterfly</td>" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("has_rates", [True, False])
def test_american_quotes_give_their_volatility_and_their_curves(tmp_path, has_rates):
    """QuantLib prices them, at one volatility, with a cash dividend and a cost of borrowing."""
    ql = pytest.importorskip("QuantLib")
    today = ql.Settings.instance().evaluationDate
    rate, borrow = (
        ql.YieldTermStructureHandle(ql.FlatForward(today, r, ql.Actual365Fixed())) for r in (0.05, 0.01)
    )
    vol = ql.BlackVolTermStructureHandle(
        ql.BlackConstantVol(today, ql.NullCalendar(), 0.3, ql.Actual365Fixed())
    )
    process = ql.BlackScholesMertonProcess(ql.makeQuoteHandle(100.0), borrow, rate, vol)
    engine = ql.FdBlackScholesVanillaEngine(process, ql.DividendVector([today + 120], [1.0]), 200, 200)
    rows = []
    for days in (60, 365):
        for strike in (85, 92, 100, 108, 115):
            for kind, sign in (("call", ql.Option.Call), ("put", ql.Option.Put)):
                option = ql.VanillaOption(
                    ql.PlainVanillaPayoff(sign, strike), ql.AmericanExercise(today, today + days)
                )
                option.setPricingEngine(engine)
                rows.append((days, strike, kind, option.NPV() - 0.02, option.NPV() + 0.02))
    chain = pd.DataFrame(rows, columns=["days", "strike", "type", "bid", "ask"])
    write(tmp_path, dividends="underlying,ex_date,amount\nABC,2026-06-30,1\n")
    if has_rates:
        write(tmp_path, curves="name,maturity,rate\nUSD,1,0.05\n")
    result = pn.calibrate(chain, "ABC", output=tmp_path, date=TODAY, spot=100, american=True)

    assert result.quotes.rate.values[-1] == pytest.approx(0.05, abs=2e-3)
    assert result.quotes.dividend.values[-1] == pytest.approx(0.01, abs=2e-3)
    assert result.quotes.vol[result.quotes.maturity < 0.3] == pytest.approx(0.3, abs=1e-3)
    assert not result.warnings
    assert result.used["model_price"].between(result.used["bid"], result.used["ask"]).all()


def test_a_limit_and_a_quote_that_heston_leaves_out_are_reported(tmp_path):
    """No correlation above -1 gives so steep a skew with so little curve, and the last call is worth nothing."""
    strikes = np.array([80, 90, 100, 105, 110, 115, 300])
    table = pd.DataFrame(
        {"maturity": 0.5, "strike": strikes, "vol": [0.3, 0.25, 0.19, 0.15, 0.1, 0.05, 0.05]}
    )
    result = pn.calibrate(table, "ABC", output=tmp_path, spot=100, rate=0, dynamics="heston")
    assert pd.read_csv(tmp_path / "fit.csv")["reason"].fillna("").tolist() == [""] * 6 + ["too cheap"]
    assert pn.MarketData.load(tmp_path).heston.get("ABC") == result.numbers
    assert "spot_vol_corr ended on its lower limit" in (tmp_path / "report.html").read_text()
