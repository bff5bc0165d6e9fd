"""Large books: shards, workers, and going on after a stop."""

import threading
from dataclasses import dataclass

import pandas as pd
import pytest
import torch
from book_cases import book, shocks

import pricing_nn as pn
from pricing_nn.books.book import Book
from pricing_nn.books.bulk import shards
from pricing_nn.books.bulk.fingerprint import fingerprint
from pricing_nn.books.bulk.shards import Task
from pricing_nn.books.routing import Router
from pricing_nn.cli.main import main

SPREAD = {"product": "spread_call", "spot": "105|100", "strike": 4, "corr": 0.5, "underlyings": "B|C"}
BOOK = book(
    *({"strike": strike, "underlyings": name} for strike, name in zip(range(95, 101), "ABCABC")),
    SPREAD,
    {"vol": "x", "underlyings": "D"},
    {"underlyings": "D", "vol": 0.01},
)
SHOCKS = shocks(("down", "*", "-5%", "-0.02"), ("A up", "A", "5%", ""))


@pytest.fixture(autouse=True)
def small_shards(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(shards, "LEAST_SECONDS", 1.9)
    monkeypatch.setattr(Task, "_seconds", lambda *_: 1.0)


@pytest.fixture
def valued(monkeypatch):
    """The rows of each shard that this process values. It is interrupted at the shard `valued.stop`."""

    class Valued(list):
        stop = None

    seen = Valued()
    value = Task.value

    def watched(task, rows, bar):
        if len(seen) == seen.stop:
            raise KeyboardInterrupt
        seen.append(rows.tolist())
        return value(task, rows, bar)

    monkeypatch.setattr(Task, "value", watched)
    return seen


def own_payoff(power):
    @dataclass(frozen=True)
    class Power(pn.Payoff):
        strike: float = 1.0
        n_assets = 1

        def __call__(self, spot):
            return (spot[..., 0] - self.strike).relu() ** power

    return Power


def stopped(valued, trades=BOOK, **options):
    valued.stop = 2
    with pytest.raises(KeyboardInterrupt) as stop:
        pn.price_book(trades, **options)
    valued.stop = None
    valued.clear()
    return stop.value.partial


def test_shards_keep_underlyings_together_and_change_no_result(valued, monkeypatch, tmp_path):
    found = pn.price_book(BOOK, greeks=True, scenarios=SHOCKS)
    assert sorted(row for rows in valued for row in rows) == [0, 1, 2, 3, 4, 5, 6, 8] and len(valued) > 3
    assert all(any({row, row + 3} <= set(rows) for rows in valued) for row in range(3))
    assert not list((tmp_path / "pricing_nn").iterdir())
    monkeypatch.setattr(shards, "LEAST_SECONDS", 1e9)
    whole = pn.price_book(BOOK, greeks=True, scenarios=SHOCKS)
    pd.testing.assert_frame_equal(found, whole, rtol=1e-9)
    assert found.attrs == whole.attrs and "scenario 'down'" in found["status"][8]


def test_a_stopped_book_goes_on_past_a_damaged_shard(valued, tmp_path):
    options = {"greeks": True, "scenarios": SHOCKS}
    whole = pn.price_book(BOOK, **options)
    count = len(valued)
    for damaged in (0, 1):
        valued.clear()
        assert stopped(valued, **options)["status"].str.startswith("interrupted").any()
        for path in list(tmp_path.rglob("*.npz"))[:damaged]:
            path.write_bytes(path.read_bytes()[:100])
        found = pn.price_book(BOOK, **options)
        pd.testing.assert_frame_equal(found, whole, check_exact=True)
        assert len(valued) == count - 2 + damaged and "from an earlier run" in found.attrs["summary"]


@pytest.mark.parametrize(
    "change",
    [{"book": BOOK.assign(rate=0.031)}, {"tolerance_bp": 1}, {"date": "2026-03-03"}, {"scenarios": SHOCKS}],
)
def test_nothing_is_reused_for_another_job(change, valued):
    dated = BOOK.drop(columns="maturity").assign(expiry="2026-09-01")
    job = {"book": BOOK} if "date" not in change else {"book": dated, "date": "2026-03-02"}
    stopped(valued, job["book"], date=job.get("date"))
    assert "earlier run" not in pn.price_book(**job | change).attrs["summary"]
    assert "earlier run" in pn.price_book(**job).attrs["summary"]


def test_the_fingerprint_sees_markets_weights_and_users_code(call_pricer):
    def of(data):
        return fingerprint(Book(book({"underlyings": "ACME", "spot": "", "vol": ""}), None, data=data))

    data = pn.MarketData.load("docs/examples/market", "2026-03-02")
    assert of(data) == of(data) != of(data.shifted(vols=1e-6))
    assert fingerprint(own_payoff(1)) == fingerprint(own_payoff(1)) != fingerprint(own_payoff(2))
    before = fingerprint(Router([call_pricer]))
    weight = next(call_pricer.surrogate.parameters())
    with torch.no_grad():
        weight.neg_()
        after = fingerprint(Router([call_pricer]))
        weight.neg_()
    assert after != before == fingerprint(Router([call_pricer]))


@pytest.mark.parametrize(
    "workers", [pn.Workers(2), pn.Workers(1, "submitit_local")], ids=["joblib", "submitit"]
)
def test_own_payoffs_and_pricers_reach_the_workers(workers, call_pricer, valued):
    trades = pd.concat([BOOK, book({"product": "power", "underlyings": "E"})], ignore_index=True)
    options = {"payoffs": [own_payoff(1)], "tolerance_bp": 20, "greeks": True, "scenarios": SHOCKS[1:]}
    pricer = pn.Pricer(call_pricer.surrogate, call_pricer.evidence | {"poor": False}, call_pricer.origin)
    found = pn.price_book(trades, [pricer], workers=workers, **options)
    assert not valued and "pinn" in set(found["method"]) and found["status"][9] == "ok"
    pd.testing.assert_frame_equal(found, pn.price_book(trades, [pricer], **options), rtol=1e-9)


def test_a_book_that_cannot_be_sent_is_finished_here():
    payoff = own_payoff(1)
    payoff.lock = threading.Lock()
    with pytest.warns(UserWarning, match="one process finished"):
        trades = pd.concat([BOOK, book({"product": "power"})], ignore_index=True)
        found = pn.price_book(trades, payoffs=[payoff], workers=pn.Workers(2), tolerance_bp=20)
    assert found["price"].count() == 9


def test_the_command_keeps_its_shards_until_it_has_written(valued, tmp_path, capsys):
    BOOK.to_csv(tmp_path / "book.csv", index=False)
    command = ["price", str(tmp_path / "book.csv"), "--work", str(tmp_path / "work")]
    valued.stop = 2
    assert main(command) == 130 and "shards are kept in" in capsys.readouterr().err
    assert len(list(tmp_path.glob("work/*/*.npz"))) == 2
    valued.stop = None
    assert main(command) == 1 and "earlier run" in capsys.readouterr().err
    assert not list((tmp_path / "work").iterdir())
