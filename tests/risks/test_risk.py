"""Each sensitivity against prices of the same book in a market whose files were edited."""

import json
import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from book_cases import ASIAN, book, engine_of, shocks
from cases import ROOT

import pricing_nn as pn
from pricing_nn.books.market_data.flat_vols import bound
from pricing_nn.cli.main import main
from pricing_nn.engines.surface import surface_price
from pricing_nn.markets.buckets import with_buckets_shifted
from pricing_nn.problem import Trades
from pricing_nn.risks import tail

pytestmark = pytest.mark.filterwarnings("ignore:With . scenario")

MARKET = {
    "spots": [("underlying", "spot", "currency"), ("A", 100, "EUR"), ("U", 50, "USD"), ("EURUSD", 1.25, "USD"), ("IDLE", 1, "EUR")],
    "curves": [("name", "maturity", "rate"), ("EUR", 1, 0.02), ("EUR", 3, 0.03), ("USD", 1, 0.05), ("USD", 3, 0.04)],
    "vols": [
        ("underlying", "maturity", "moneyness", "vol"),
        *(("A", time, 1, vol) for time, vol in ((0.5, 0.3), (1, 0.26), (2, 0.24))),
        ("U", 1, 1, 0.35),
        ("EURUSD", 1, 1, 0.1),
    ],
    "correlations": [("underlying", "other", "corr"), ("A", "U", 0.4), ("EURUSD", "U", 0.3)],
}  # fmt: skip
TRADES = pd.DataFrame(
    [
        {"product": "put", "underlyings": "A", "strike": 0.9, "initial_fixings": 110, "notional": 1e5, "side": "sell"},
        {"product": "call", "underlyings": "U", "strike": 55, "currency": "USD", "position": 9, "multiplier": 100},
        {"product": "max_call", "underlyings": "U|A", "strike": 1, "initial_fixings": "45|105", "notional": 2e4},
        {"product": "forward_start_call", "underlyings": "A", "start": 0.5, "moneyness": 1, "position": 300},
        {"product": "call", "underlyings": "EURUSD", "strike": 1.3, "currency": "USD", "position": 1e5},
    ]
).assign(maturity=1.5, currency=lambda table: table["currency"].fillna("EUR"))  # fmt: skip


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    """Each edit is a file, the cells that pick its rows, and what to add to their number."""

    def write(*edits):
        folder = tmp_path_factory.mktemp("market")
        for name, (header, *rows) in MARKET.items():
            table = pd.DataFrame(rows, columns=header)
            column = "spot" if name == "spots" else header[-1]
            for _, keys, change in (edit for edit in edits if edit[0] == name):
                table[column] = table[column] + change * (table.iloc[:, : len(keys)] == keys).all(axis=1)
            table.to_csv(folder / f"{name}.csv", index=False)
        return pn.MarketData.load(folder)

    return write


def worth(data):
    values = pn.price_book(TRADES, market=data)["value"]
    return values @ np.where(TRADES["currency"] == "USD", 1 / data.spot("EURUSD"), 1)


@pytest.fixture(scope="module")
def risk(market):
    scenarios = pd.DataFrame(
        [
            {"scenario": "all", "underlying": "*", "rate_change": 0.01, "corr_change": 0.2},
            {"scenario": "all", "underlying": "USD", "rate_change": -0.02},
            {"scenario": "all", "underlying": "EURUSD", "spot_change": 0.1, "vol_change": 0.05},
            {"scenario": "all", "underlying": "U|EURUSD", "corr_change": -0.4},
            {"scenario": "idle", "underlying": "IDLE", "spot_change": 0.5},
        ]
    )
    return pn.risk(TRADES, market=market(), currency="eur", scenarios=scenarios, ladder=True)


@pytest.mark.parametrize(
    ("table", "keys", "column", "edit"),
    [
        ("underlyings", ["A"], "cash_delta", ("spots", ["A"], 100)),
        ("underlyings", ["EURUSD"], "cash_delta", ("spots", ["EURUSD"], 1.25)),
        ("underlyings", ["U"], "vega", ("vols", ["U"], 0.01)),
        ("underlyings", ["EURUSD"], "vega", ("vols", ["EURUSD"], 0.01)),
        ("vega_by_expiry", ["A", 0.5], "vega", ("vols", ["A", 0.5], 0.01)),
        ("vega_by_expiry", ["A", 2], "vega", ("vols", ["A", 2], 0.01)),
        ("correlations", ["A", "U"], "corr_risk", ("correlations", ["A", "U"], 0.01)),
        ("correlations", ["EURUSD", "U"], "corr_risk", ("correlations", ["EURUSD", "U"], 0.01)),
        ("rho", ["EUR"], "rho", ("curves", ["EUR"], 1e-4)),
        ("rho", ["USD"], "rho", ("curves", ["USD"], 1e-4)),
    ],
)
def test_a_sensitivity_is_the_slope_of_the_converted_value(risk, market, table, keys, column, edit):
    *place, unit = edit
    up, down = (worth(market((*place, step * unit))) for step in (1e-3, -1e-3))
    found = getattr(risk, table)
    (value,) = found[column][(found.iloc[:, : len(keys)] == keys).all(axis=1)]
    assert value == pytest.approx((up - down) / 2e-3, rel=5e-3)


def test_gamma_of_an_exchange_rate_that_also_converts(risk, market):
    up, down = (worth(market(("spots", ["EURUSD"], 1.25 * step))) for step in (1e-3, -1e-3))
    gamma = risk.underlyings.set_index("underlying")["cash_gamma"]["EURUSD"]
    assert gamma == pytest.approx((up + down - 2 * risk.summary["value"]) / 1e-6 / 100, rel=1e-3)


def test_a_scenario_is_the_book_in_the_moved_market(risk, market):
    moved = market(
        ("curves", ["EUR"], 0.01),
        ("curves", ["USD"], -0.02),
        ("correlations", ["A", "U"], 0.2),
        ("correlations", ["EURUSD", "U"], -0.4),
        ("spots", ["EURUSD"], 0.125),
        ("vols", ["EURUSD"], 0.05),
    )
    assert risk.scenarios["profit"].tolist() == pytest.approx([worth(moved) - worth(market()), 0])
    rung = risk.ladder.query("spot_change == -0.1 and vol_change == 0.02")["profit"].item()
    assert rung == pytest.approx(worth(market().shifted(spots=-0.1, vols=0.02)) - risk.summary["value"])


def test_the_parts_add_up(risk):
    vega = risk.underlyings.set_index("underlying")["vega"]
    assert risk.vega_by_expiry.groupby("underlying")["vega"].sum().to_dict() == pytest.approx(vega.to_dict())
    totals = risk.trades[["holding_value", "cash_theta", "var_99", "es_97_5"]].sum().tolist()
    assert totals == pytest.approx([risk.summary[name] for name in ("value", "theta", "var_99", "es_97_5")])
    assert risk.summary["status"] == "ok"


def test_the_tail_of_500_known_losses():
    losses = np.random.default_rng(0).permutation(500) + 1.0
    profits = np.stack([-3 * losses, 2 * losses])
    errors = np.full(500, 0.5)
    var, shortfall = tail.value_at_risk(profits, errors), tail.expected_shortfall(profits, errors)
    assert (var.loss, var.error, *var.parts) == (496, 0.5, 3 * 496, -2 * 496)
    assert shortfall.loss == pytest.approx((sum(range(489, 501)) + 488 / 2) / 12.5)


def test_an_underlying_that_is_listed_twice_moves_as_one():
    twice = {"product": "basket_call", "underlyings": "A|A", "spot": "105|105", "corr": 1}
    scenarios = shocks(("x", "*", "", "")).assign(corr_change=-0.5)
    double, single = (pn.risk(book(row), scenarios=scenarios) for row in (twice, {"underlyings": "A"}))
    greeks = ["cash_delta", "cash_gamma", "vega"]
    assert double.underlyings[greeks].to_numpy() == pytest.approx(
        single.underlyings[greeks].to_numpy(), rel=2e-3
    )
    assert double.correlations.empty and double.scenarios["profit"].item() == 0


def test_days_count_the_cash_of_a_trade_that_expires():
    trades = book({"maturity": 5 / 365}, {})
    priced = pn.price_book(trades, scenarios=shocks(("later", "*", "10%", "")).assign(days=10))
    after = pn.price_book(book({"maturity": 0.5 - 10 / 365, "spot": 115.5}))["price"][0]
    assert (priced["price"] + priced["later"]).tolist() == pytest.approx([15.5, after])


def test_a_stock_earns_the_dividends_that_days_pass_and_so_hedges_a_forward():
    paying = {"dividend_dates": "2026-03-02|2026-03-04|2026-03-20", "dividend_amounts": "1|2|4", "rate": 0}
    stock = {"product": "stock", "strike": "", "maturity": "", "position": 3}
    trades = book(paying | stock, paying | {"product": "forward", "position": -3, "dividend": 0})
    scenarios = pd.DataFrame({"scenario": ["one", "two", "month"], "underlying": "*", "days": [1, 2, 30]})
    profits = pn.price_book(trades, date="2026-03-02", scenarios=scenarios)[scenarios["scenario"]]
    assert profits.to_numpy() == pytest.approx(np.array([[0, 6, 18], [0, -6, -18]]))


def test_a_foreign_stock_has_its_value_as_its_cash_delta(market):
    shares = pd.DataFrame([{"product": "stock", "underlyings": "U", "position": 10}])
    risk = pn.risk(shares, market=market(), currency="EUR")
    assert risk.trades.loc[0, ["cash_delta", "cash_gamma"]].tolist() == pytest.approx([400, 0])
    deltas = risk.underlyings.set_index("underlying")["cash_delta"]
    assert deltas.to_dict() == pytest.approx({"U": 400, "EURUSD": -400})


def test_the_trades_of_a_result_can_be_priced_again(risk, market):
    again = pn.price_book(risk.trades, market=market())
    assert again["value"].tolist() == pytest.approx(risk.trades["value"].tolist())


def test_currencies_are_never_added_without_their_rate(market):
    trades = book({"currency": "EUR"}, {"currency": "USD", "position": 2})
    priced = pn.price_book(trades, scenarios=shocks(("up", "*", "5%", "")))
    euros, dollars = priced["value"]
    assert f"{euros:.2f} +- 0.00 in EUR and {dollars:.2f} +- 0.00 in USD" in priced.attrs["summary"]
    assert re.search(rf"up in USD +{priced['up'][1]:.2f}", priced.attrs["summary"])
    with pytest.raises(pn.InvalidInput, match="Give the currency of the totals"):
        pn.risk(trades)
    with pytest.raises(pn.InvalidInput, match="Add USDEUR"):
        pn.risk(trades, currency="EUR")
    with pytest.raises(pn.InvalidInput, match="another rate_change"):
        pn.risk(
            TRADES,
            market=market(),
            currency="EUR",
            scenarios=shocks(("x", "A", 0, 0), ("x", "EUR", 0, 0)).assign(rate_change=[0.01, 0.02]),
        )


def test_every_file_says_what_it_lacks_and_users_text_stays_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "=<b>x</b>"
    book({"id": name, "underlyings": name}, {"id": "bad", "strike": "?"}, {"vol": 0.04}).to_csv(
        "b.csv", index=False
    )
    shocks((name, "*", "-5%", ""), ("calm", "*", "", "-10%")).to_csv("scenarios.csv", index=False)
    arguments = ["risk", "b.csv", "--scenarios", "scenarios.csv", "--ladder", "-o"]
    assert main([*arguments, "."]) == 2  # over its own input
    assert main([*arguments, "out"]) == 1

    for file in ("underlyings", "vega_by_expiry", "rho"):
        assert set(pd.read_csv(f"out/{file}.csv")["status"]) == {"INCOMPLETE: without 1 trade"}
    assert pd.read_csv("out/scenarios.csv")[["scenario", "missing"]].to_numpy().tolist() == [
        [f"'{name}", 1],
        ["calm", 2],
    ]
    assert pd.read_csv("out/trades.csv")["trade"].tolist() == [f"'{name}", "bad", "line 4"]
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["missing"] == {"value": 1, "theta": 1, "var_99": 2, "es_97_5": 2}
    page = (tmp_path / "out/report.html").read_text()
    assert "<b>" not in page.lower() and "=&lt;b&gt;x" in page and "INCOMPLETE: without 2 trades" in page


def test_an_interrupt_keeps_what_is_done(monkeypatch):
    def stop(*_, **__):
        raise KeyboardInterrupt

    whole = pn.risk(book({}))
    assert whole.summary["status"] == "ok" and whole.summary["var_99"] is None
    monkeypatch.setattr(engine_of(ASIAN), "price", stop)
    with pytest.raises(KeyboardInterrupt) as stopped:
        pn.risk(book({}, ASIAN))
    partial = stopped.value.partial
    assert partial.underlyings[["cash_delta", "missing"]].iloc[0].tolist() == [
        whole.underlyings["cash_delta"][0],
        1,
    ]
    assert "INTERRUPTED" in repr(partial)


def test_rows_that_have_ended_or_are_misnamed(tmp_path):
    ended = {"maturity": "", "expiry": "2025-01-01", "underlyings": "B", "currency": "GBP"}
    trades = book({"underlyings": "A", "currency": "EUR"}, ended, {"underlyings": "A|B"})
    risk = pn.risk(trades.head(2), date="2026-03-02", scenarios=shocks(("x", "*", "5%", "")))
    assert risk.summary["status"] == "ok" and risk.underlyings["underlying"].tolist() == ["A"]
    assert risk.trades.loc[1, ["holding_value", "cash_delta", "var_99"]].tolist() == [0, 0, 0]
    assert risk.trades["dynamics_used"].tolist() == ["gbm", ""]
    assert "must name each" in pn.risk(trades.tail(1)).trades["status"].item()
    pn.risk(trades.head(0)).save(tmp_path)
    assert pd.read_csv(tmp_path / "underlyings.csv").empty


def test_a_bucket_of_a_surface_moves_the_options_of_its_expiry():
    surface = pn.Surface.fit(spot=100, maturity=[[0.5], [1]], strike=[80, 100, 120], vol=[0.25, 0.2, 0.18])
    market = bound(pn.LocalVol(surface), 1, 1, {})
    markets = (market, with_buckets_shifted(market, 0, [0.01]), market.shifted_vol(torch.tensor([[0.01]])))
    spots, maturities = torch.full((2, 1), 100.0).double(), torch.tensor([0.5, 1.0]).double()
    today, bucket, parallel = (
        surface_price(Trades.of(pn.Contract(pn.Put(90)), each, spots, maturities)) for each in markets
    )
    assert bucket.tolist() == pytest.approx([parallel[0].item(), today[1].item()])


def test_a_pricer_serves(call_pricer):
    fast, exact = (pn.risk(book({"position": 10}), pricers, ladder=True) for pricers in ([call_pricer], []))
    assert fast.trades["method"][0] == "pinn"
    assert (abs(fast.ladder["profit"] - exact.ladder["profit"]) <= fast.ladder["error"]).all()


def test_the_page_on_risk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "docs/examples", "docs/examples")
    pd.read_csv("docs/examples/desk/days.csv").head(8).to_csv("docs/examples/desk/days.csv", index=False)
    monkeypatch.setattr("pricing_nn.risks.pipeline.LADDER", ((0.0, 0.0), (0.1, 0.02)))
    names = {}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/risk.md").read_text(), re.DOTALL):
        if language == "python":
            exec(block.replace("tolerance_bp=10", "tolerance_bp=50"), names)
        else:
            assert main([*shlex.split(block)[1:], "--tolerance", "50"]) == 0
    risk = names["risk"]
    assert (risk.scenarios["profit"].abs() > 1).all()
    assert risk.near[["trade", "event"]].to_numpy().tolist() == [
        ["note", "call date"],
        ["note", "coupon_barrier"],
    ]
    note = risk.trades.iloc[0]
    assert sum(note["call_probabilities"]) == pytest.approx(note["call_probability"])
    assert "data:image/png;base64,iVBOR" in (tmp_path / "outputs/risk/report.html").read_text()
