"""From chains in each layout to quotes, against the smile and the curves that made them."""

import made_up_chains as made_up
import numpy as np
import pandas as pd
import pytest
from made_up_chains import RATE, SPOT, TODAY, YIELD

import pricing_nn as pn
from pricing_nn.calibration.chains import read_chain
from pricing_nn.calibration.forwards import Known
from pricing_nn.calibration.screening import read_quotes, screen

OPTIONS = made_up.options()


def assert_true(quotes, vols=2e-3):
    assert quotes.forward == pytest.approx(made_up.forward(quotes.maturity), rel=1e-4)
    assert quotes.rate.values == pytest.approx([RATE] * len(quotes.rate.times), abs=2e-3)
    assert quotes.vol == pytest.approx(made_up.true_vol(quotes.strike, quotes.maturity), abs=vols)


def saved(tmp_path, text):
    (tmp_path / "chain.csv").write_text(text)
    return tmp_path / "chain.csv"


def test_every_layout_gives_the_same_quotes(tmp_path):
    plain = made_up.plain(OPTIONS)
    expected = read_quotes(plain)
    assert_true(expected)
    assert len(expected) == len(OPTIONS) / 2
    wide = plain.pivot_table(["bid", "ask"], ["date", "spot", "expiry", "strike"], "type")
    wide.columns = [f"{kind} {price}" for price, kind in wide.columns]
    others = {"expiry": "Expiration", "strike": "Strike Price", "type": "cp_flag", "ask": "best_offer"}
    for text in (
        made_up.cboe(OPTIONS),
        made_up.yfinance(OPTIONS).to_csv(),
        wide.to_csv(),
        plain.rename(columns=others).sample(frac=1, random_state=0).to_csv(sep=";", decimal=","),
    ):
        quotes = read_quotes(saved(tmp_path, text))
        assert quotes.spot == pytest.approx(SPOT, rel=1e-4)
        assert quotes.maturity == pytest.approx(expected.maturity)
        assert quotes.vol == pytest.approx(expected.vol, abs=1e-7)
        assert quotes.spread == pytest.approx(expected.spread, abs=1e-7)


def test_exact_prices_give_exact_curves():
    quotes = read_quotes(OPTIONS[["maturity", "strike", "type"]].assign(price=OPTIONS["true"]))
    assert quotes.spot == pytest.approx(SPOT)
    assert quotes.dividend.values == pytest.approx([YIELD, YIELD], abs=1e-6)
    assert_true(quotes, vols=1e-7)


def test_a_table_of_vols_and_a_chain_of_calls():
    calls = OPTIONS[OPTIONS["type"] == "call"]
    maturity = calls["maturity"]
    table = pd.DataFrame({"spot": SPOT, "days": 365 * maturity, "moneyness": calls["strike"] / SPOT})
    table["implied_vol"] = made_up.true_vol(calls["strike"], maturity)
    quotes = read_quotes(table.assign(discount=np.exp(-RATE * maturity), forward=made_up.forward(maturity)))
    assert quotes.spread is None
    assert quotes.price == pytest.approx(made_up.black(quotes.strike, quotes.maturity, quotes.is_put))

    chain = read_chain(calls[["maturity", "strike", "type"]].assign(price=calls["true"]))
    quotes = screen(chain, Known(SPOT, RATE, YIELD)).quotes
    assert len(quotes) == len(calls)
    assert_true(quotes, vols=1e-7)


@pytest.mark.parametrize(
    ("time", "hours_to_close"),
    [
        ("March 2, 2026 at 6:01 PM EST", 0),
        ("March 2, 2026 at 10:00 AM CST", 5),
        ("March 3, 2026 at 7:00 AM GMT+9", 0),
    ],
)
def test_the_roots_settle_at_their_own_times(tmp_path, time, hours_to_close):
    chain = read_chain(saved(tmp_path, made_up.cboe(made_up.options([18], ["SPX", "SPXW"]), time)))
    hours = 365 * 24 * chain.options.groupby("root")["maturity"].first() - 18 * 24 - hours_to_close
    assert hours.to_dict() == pytest.approx({"SPX": -6.5, "SPXW": 0}, abs=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_stale_quotes_leave_the_forwards_alone(seed):
    frame = made_up.options([1, 3, 46, 200, 400], count=21, seed=seed)
    in_the_money = (frame["strike"] < SPOT) == (frame["type"] == "call")
    stale = in_the_money & (np.random.default_rng(seed).random(len(frame)) < 0.25)
    frame.loc[stale, ["bid", "ask"]] += 30
    lone = made_up.options([100]).iloc[12:14].copy()  # an expiry whose only pair is stale
    lone.loc[lone["type"] == "call", ["bid", "ask"]] += 90
    quotes = read_quotes(made_up.plain(pd.concat([frame, lone])))
    assert quotes.forward == pytest.approx(made_up.forward(quotes.maturity), rel=1e-4)
    assert quotes.rate.values == pytest.approx([RATE] * 5, abs=3e-3)
    assert quotes.dividend.values == pytest.approx([YIELD] * 5, abs=5e-3)


def test_a_spot_that_is_out_of_step_with_tomorrows_forward(tmp_path):
    path = saved(tmp_path, made_up.cboe(made_up.options([1, 46, 200]), spot=5012.0))
    screened = screen(read_chain(path), Known())
    assert screened.quotes.spot == pytest.approx(SPOT, abs=0.2)
    assert "5012" in screened.sources["spot"]
    with pytest.raises(pn.InvalidInput, match=r"no yield explains.*spot of (4999\.9|5000)"):
        read_quotes(path, spot=500.0)


def test_each_unused_quote_has_its_reason():
    frame = made_up.options([46, 200], count=21).assign(traded=f"{TODAY} 21:00:00+00:00")
    frame.loc[1, ["bid", "ask"]] = 0
    frame.loc[3, "bid"] = 0
    frame.loc[5, "ask"] = np.nan
    frame.loc[7, "bid"] += 5
    frame.loc[9, ["bid", "ask"]] += 9000
    frame.loc[[15, 55], ["bid", "ask"]] += 8  # an arbitrage is fitted, unless it is old too
    frame.loc[15, "traded"] = "2025-11-03 15:00:00+00:00"
    extra = frame.loc[[11, 11, 11]].reset_index(drop=True)
    extra.loc[1, "symbol"] = "SPXW260227P04000000"
    extra.loc[2, "symbol"] = extra.loc[2, "symbol"].replace("SPXW", "SPX1")
    screened = screen(read_chain(made_up.yfinance(pd.concat([frame, extra]))), Known())
    reasons = screened.options["reason"]
    assert reasons[0] == "in the money"
    assert reasons[~reasons.isin(["", "in the money"])].to_dict() == {
        1: "empty", 3: "no bid", 5: "no ask", 7: "crossed", 9: "no volatility", 15: "stale",
        84: "repeated", 85: "expired", 86: "adjusted",
    }  # fmt: skip
    assert screened.quotes.strike.tolist() == screened.options["strike"][screened.rows].tolist()


def test_one_date_and_underlying_are_picked_from_several():
    own = made_up.plain(OPTIONS).assign(ticker="ABC")
    frame = pd.concat([own.assign(bid=1.0, ticker="XYZ"), own, own.assign(date="2026-02-27", spot=1.0)])
    chain = read_chain(frame, TODAY, "abc")
    assert chain.options["bid"].tolist() == OPTIONS["bid"].tolist()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop(columns="strike"), "strike"),
        (lambda t: t.drop(columns="ask"), "needs the columns bid and ask"),
        (lambda t: t.drop(columns="date"), "line 1: .*--date"),
        (lambda t: t.drop(columns="type"), "line 1: type is missing"),
        (lambda t: t.assign(bid="soon"), "line 1: bid is 'soon'"),
        (lambda t: t.assign(date="2027-03-01"), "no quote that can be fitted: 44 expired"),
        (lambda t: t[t["type"] == "call"], "Add --rate"),
        (lambda t: pd.concat([t, t.assign(date="2026-03-03")]), "2 dates.*--date"),
        (lambda t: pd.concat([t, t.assign(spot=5001.0)]), "5000.0 and 5001.0"),
        (lambda t: pd.concat([t, t.assign(bid=t["ask"] + 1, ask=t["ask"] + 2)]), "disagree on one option"),
        (lambda t: t.drop(columns=["bid", "ask"]).assign(iv=21.5), "write 0.2 for 20%"),
    ],
)
def test_bad_chains_are_refused(change, message):
    with pytest.raises(pn.InvalidInput, match=message):
        read_quotes(change(made_up.plain(OPTIONS)))
