from dataclasses import replace

import pandas as pd
import pytest
from book_cases import ASIAN, book, engine_of, shocks

import pricing_nn as pn


def test_a_named_shock_replaces_the_general_one_and_totals_show_their_errors(call_pricer):
    trades = book({"underlyings": "A", "position": -3}, {"underlyings": "B"})
    scenarios = shocks(("mixed", "*", "-10%", ""), ("mixed", "b", "+5%", ""))
    priced = pn.price_book(trades, [call_pricer], scenarios=scenarios)
    moved = book({}, {"spot": 94.5}, {"spot": 110.25})
    base, down, up = pn.price_book(moved)["price"]
    assert (abs(priced["mixed"] - [-3 * (down - base), up - base]) < priced["mixed_error"]).all()
    base, down, up = pn.price_book(moved, [call_pricer])["error"]
    assert priced["mixed_error"].tolist() == pytest.approx([3 * (base + down), base + up])
    total = f"{priced['mixed'].sum():,.2f} +- {priced['mixed_error'].sum():,.2f}"
    assert total in priced.attrs["summary"]


def test_a_shock_out_of_a_pricers_domain_takes_both_prices_from_the_engine(call_pricer):
    scenarios = shocks(("inside", "*", "1%", ""), ("outside", "*", "", "0.01%"))  # the pricer knows one vol
    priced = pn.price_book(book({}), [call_pricer], scenarios=scenarios)
    exact = pn.price_book(book({}), scenarios=scenarios)
    assert priced["method"][0] == "pinn" and priced["inside"][0] != exact["inside"][0]
    assert priced["outside"][0] == exact["outside"][0] and priced["outside_error"][0] < 1e-9


def test_a_shock_into_a_pricers_domain_leaves_the_trade_with_its_engine(call_pricer):
    trades = book({"vol": 0.25})
    scenarios = shocks(("up", "*", "", "5%"))
    assert pn.price_book(trades, [call_pricer], scenarios=scenarios).equals(
        pn.price_book(trades, scenarios=scenarios)
    )


@pytest.mark.parametrize("change", [0.01, -0.01])
def test_a_shock_across_the_edge_of_an_engine_takes_both_prices_from_the_next(change, monkeypatch):
    trades = book({"spot": 105 - 100 * change})
    scenarios = shocks(("over", "*", 2 * change, ""))
    exact = pn.price_book(trades, scenarios=scenarios)["over"][0]
    engine = engine_of({})
    price = engine.price
    monkeypatch.setattr(engine, "covers", lambda self, trades: trades.spot[:, 0] < 105)

    def biased(*arguments):
        estimate = price(*arguments)
        return replace(estimate, value=estimate.value + 1)

    monkeypatch.setattr(engine, "price", biased)
    assert pn.price_book(trades, scenarios=scenarios)["over"][0] == pytest.approx(exact, abs=1e-3)


def test_a_simulated_profit_shares_its_random_numbers():
    priced = pn.price_book(book(ASIAN), greeks=True, scenarios=shocks(("nudge", "*", 1e-6, "")))
    assert priced["nudge"][0] == pytest.approx(105e-6 * priced["delta"][0], rel=0.02)


def test_an_unmoved_trade_has_no_profit_and_costs_nothing(monkeypatch):
    engine = engine_of(ASIAN)
    price = engine.price
    priced_rows = []

    def counted(self, trades, effort):
        priced_rows.append(len(trades))
        return price(self, trades, effort)

    monkeypatch.setattr(engine, "price", counted)
    trades = book({"underlyings": "A"}, ASIAN | {"underlyings": "B", "position": -2})
    priced = pn.price_book(trades, scenarios=shocks(("a", "A", "5%", ""), ("flat", "*", "0", "")))
    assert priced.loc[1, ["a", "a_error", "flat", "flat_error"]].tolist() == [0, 0, 0, 0]
    assert priced["a"][0] > 0 and priced_rows == [1]


def test_a_trades_spot_shocks_reach_an_engine_that_shares_paths_together(monkeypatch):
    ladder = [(f"{spot} {vol}", "*", spot / 100, vol / 100) for spot in range(1, 11) for vol in (0, 5)]
    scenarios = shocks(*ladder, *((f"vol {vol}", "*", 0, vol / 100) for vol in (1, 2)))
    trades = book({}, {"vol": 0.2}, {"maturity": 1})
    expected = pn.price_book(trades, scenarios=scenarios)
    engine = engine_of({})
    price = engine.price
    batches = []

    def counted(self, trades, effort):
        batches.append((len(trades), trades.with_shared_market().share_paths()))
        return price(self, trades, effort)

    monkeypatch.setattr(engine, "price", counted)
    monkeypatch.setattr(engine, "batch_size", 2)
    monkeypatch.setattr(engine, "shared_batch_size", 16)
    pd.testing.assert_frame_equal(pn.price_book(trades, scenarios=scenarios), expected)
    assert [batch for batch in batches if batch[0] > 2] == [(10, True)] * 6


def test_an_impossible_shock_costs_a_row_only_that_profit():
    trades = book({"vol": 0.05}, {}, {"underlyings": "A|B"})
    priced = pn.price_book(trades, scenarios=shocks(("calm", "*", "", "-10%"), ("up", "*", "5%", "")))
    assert "'calm' takes its vol out" in priced["status"][0] and "each of its assets" in priced["status"][2]
    assert priced[["price", "calm", "up"]].notna().sum().tolist() == [3, 1, 2]
    assert "INCOMPLETE: without 2 trades" in priced.attrs["summary"]


@pytest.mark.parametrize(
    ("scenarios", "message"),
    [
        (shocks(("x", "NORT", "5%", "")), "'NORT'. Did you mean NORD"),
        (shocks(("x", "*", "-20", "")), "spot_change is -20"),
        (shocks(("price", "*", "5%", "")), "named 'price'"),
        (shocks(("delta_error", "*", "5%", "")), "named 'delta_error'"),
        (shocks(("x", "*", "5%", ""), ("x_error", "*", "6%", "")), "named 'x_error'"),
        (shocks(("x", "*", "5%", "")).assign(days=1.5), "days is 1.5"),
        (shocks(("x", "*", "5%", "")).assign(rate_change=25), "rate_change is 25"),
        (shocks(("x", "NORD|NORD", "", "")).assign(corr_change=0.1), "Write a pair as"),
        (shocks(("x", "*", "", ""), ("x", "NORD", "", "")).assign(days=[1, 2]), "one number of days"),
        (shocks(("x", "*", "5%", "")).assign(RateBp=25), "'RateBp', which would be ignored"),
    ],
)
def test_bad_scenarios_are_refused_before_any_work(scenarios, message, monkeypatch):
    monkeypatch.setattr(engine_of({}), "price", lambda *_: pytest.fail("it began to price"))
    with pytest.raises(pn.InvalidInput, match=message):
        pn.price_book(book({"underlyings": "NORD"}), scenarios=scenarios)


def test_notes_beside_the_shocks_are_listed():
    scenarios = shocks(("-5%", "*", "-5%", ""), ("+5%", "*", "5%", "")).assign(comment="x", exchange="y")
    priced = pn.price_book(book({}), scenarios=scenarios)
    assert priced["-5%"][0] < 0 < priced["+5%"][0]
    assert "scenarios not read: 'comment', 'exchange'." in priced.attrs["summary"]
