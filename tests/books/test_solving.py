"""The term that gives a price."""

import math
import re

import numpy as np
import pandas as pd
import pytest
import QuantLib as ql
from book_cases import book

import pricing_nn as pn
from pricing_nn.books.bulk.workers import Workers
from pricing_nn.books.solving.roots import Point, Search
from pricing_nn.cli.main import main

NOTE = {
    "product": "phoenix", "spot": 1, "strike": 1, "maturity": 1, "barrier": 0.7, "coupon_barrier": 0.8,
    "autocall_level": 1, "observation_dates": 4, "monitoring_dates": 4, "period_coupon": 0.03, "memory": "yes",
}  # fmt: skip


def searched(price, target, error=1e-9, ladder=(0.1, 0.5, 1.0, 2.0)):
    asking = Search("x", target, 0, 1e30).general(ladder)
    values = next(asking)
    try:
        while True:
            values = asking.send([Point(value, price(value), error) for value in values])
    except StopIteration as end:
        return end.value


def test_implied_volatilities_and_strikes_are_quantlibs():
    rng = np.random.default_rng(0)
    strikes, vols = rng.uniform(80, 130, 8), rng.uniform(0.1, 2.5, 8)
    growth = math.exp(0.03 * 0.5)
    quotes = [
        ql.blackFormula(ql.Option.Call, strike, 105 * growth, vol * 0.5**0.5, 1 / growth)
        for strike, vol in zip(strikes, vols)
    ]
    trades = book(*[{}] * 8).assign(strike=strikes, vol=vols, quote=quotes)
    for term, right in (("vol", vols), ("strike", strikes)):
        found = pn.solve(trades.drop(columns=term), term, "quote")
        assert (abs(found["solved"] - right) <= found["solved_error"]).all()
        assert found["solved_error"].max() < 1e-7 and found["price"].tolist() == pytest.approx(quotes)


def test_a_coupon_takes_two_rough_prices_and_one_at_most_and_reprices_to_the_target(monkeypatch):
    sizes = []
    value = Workers.value

    def counted(self, book, *others):
        sizes.append(sum(len(block.rows) for block in book.blocks))
        return value(self, book, *others)

    monkeypatch.setattr(Workers, "value", counted)
    (found,) = pn.solve(
        book(NOTE | {"period_coupon": ""}), "period_coupon", 0.99, tolerance_bp=5
    ).itertuples()
    assert sizes in ([2], [2, 1]) and found.period_coupon == "" and 0 < found.solved_error < 1e-3
    (again,) = pn.price_book(book(NOTE | {"period_coupon": found.solved}), tolerance_bp=2).itertuples()
    assert abs(again.price - 0.99) <= found.error + again.error


def test_each_row_says_why_it_has_no_answer():
    digital = {"product": "cash_or_nothing_call", "cash": 1, "strike": 130, "maturity": 1}
    status = pn.solve(
        book({"product": "stock", "strike": "", "maturity": ""}, {}, digital, {"rate": "x"}), "vol", 0.15
    )["status"]
    assert "does not depend on vol" in status[0]
    assert "no vol from" in status[1] and "lie from 6.488" in status[1]  # the spot less the discounted strike
    assert "several values of vol" in status[2]
    assert "line 4: rate is 'x'" in status[3]
    status = pn.solve(book({}, NOTE), "period_coupon", 0.5, tolerance_bp=20)["status"]
    assert "call has no period_coupon" in status[0] and "would have to be -0." in status[1]
    with pytest.raises(pn.InvalidInput, match="Did you mean strike"):
        pn.solve(book({}), "strik")


def test_a_search_finds_far_roots_hidden_pairs_and_jumps():
    assert searched(math.sqrt, 10).point.value == pytest.approx(100)
    with pytest.raises(pn.InvalidInput, match=r"several values of x .*: 1\.4, 1\.6\."):
        searched(lambda x: (x - 1.5) ** 2, 0.01, ladder=(0.1, 0.5, 1.23, 2.0, 3.0))
    with pytest.raises(pn.InvalidInput, match=r"at 0\.7 the price jumps past it, from 0\.7 to 1\.7"):
        searched(lambda x: x + (x > 0.7), 1.2)


def test_the_error_holds_under_noise():
    for seed in range(50):
        rng = np.random.default_rng(seed)
        root = searched(lambda x, rng=rng: x**3 + rng.uniform(-1e-3, 1e-3), 0.027, error=1e-3)
        assert abs(root.point.value - 0.3) <= root.error < 0.03


def test_the_command_adds_greeks_at_the_root_and_keeps_a_files_decimal_commas(tmp_path):
    (tmp_path / "book.csv").write_text("product;spot;Strike;maturity;rate;vol\nput;1.050;?;0,5;0,03;0,3\n")
    command = ["solve", str(tmp_path / "book.csv"), "--for", "strike", "--target", "50", "--greeks"]
    assert main([*command, "-o", str(tmp_path / "out.csv")]) == 0
    (found,) = pd.read_csv(tmp_path / "out.csv").itertuples()
    (plain,) = pn.price_book(
        book({"product": "put", "spot": 1050, "strike": found.solved}), greeks=True
    ).itertuples()
    assert found.Strike == "?" and (plain.price, plain.delta) == pytest.approx((50, found.delta))


def test_a_live_note_replays_its_history_at_each_barrier():
    """It was watched only on 27 February, when ACME closed at 99.2, so its price has one step."""
    note = {
        "product": "reverse_convertible", "underlyings": "ACME", "strike": 110, "vol": 0.2, "period_coupon": 0,
        "observation_dates": "2026-04-02", "monitoring_dates": "2026-02-27", "issue_date": "2026-02-26",
        "expiry": "2026-04-02",
    }  # fmt: skip
    options = {"market": "docs/examples/market", "date": "2026-03-02", "tolerance_bp": 20}
    (status,) = pn.solve(pd.DataFrame([note]), "barrier", 0.95, **options)["status"]
    where = re.search(r"at ([\d.]+) the price jumps past it", status)
    assert where and float(where[1]) == pytest.approx(99.2, abs=0.02), status
