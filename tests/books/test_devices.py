"""Books and engines on a pretend card, and on a real one where there is one."""

import copy
from dataclasses import replace

import pytest
import torch
from book_cases import ASIAN, GREEKS, HESTON, book, shocks
from cases import ROOT

import pricing_nn as pn
from pricing_nn.books.book import Book
from pricing_nn.cli.main import main
from pricing_nn.contracts.ended import ENDINGS, Ended
from pricing_nn.engines import Effort
from pricing_nn.engines.selection import ENGINES

PAIR = {"spot": "105|100", "corr": 0.5}
BARRIER = {"product": "barrier_call", "barrier": 80, "barrier_type": "down_out"}
BERMUDAN = {"product": "bermudan_put", "exercise_dates": 2}
# Every engine serves one of these.
ROWS = [
    {},
    {"product": "max_call", "spot": "105|100|98", "corr": 0.5},
    PAIR | {"product": "basket_put"},
    BARRIER | {"monitoring": "continuous"},
    BARRIER | {"monitoring_dates": 2},
    PAIR | {"product": "worst_of_barrier_put", "barrier": 80, "monitoring_dates": 2},
    BERMUDAN,
    {"product": "american_put"},
    {"product": "american_put", "maturity": 0},
    HESTON | {"maturity": 0.02},
    HESTON | BERMUDAN | {"maturity": 0.1},
    HESTON | PAIR | {"product": "basket_put", "maturity": 0.02},
    {"vol": "", "variance": 0.04, "hurst": 0.1, "vol_of_vol": 1.5, "spot_vol_corr": -0.7, "maturity": 0.02},
    BERMUDAN | {"dividend_dates": 0.05, "dividend_amounts": 1, "maturity": 0.1},
    {"underlyings": "ACME", "vol": ""},
    {"product": "forward"},
    {"product": "variance_swap", "strike": 0.2, "fixings": 2},
    {"product": "forward_start_call", "strike": "", "start": 0.25, "moneyness": 1},
    ASIAN | {"past_fixings": 100},
    ASIAN | {"past_fixings": 100, "average": "geometric"},
    {"product": "asian_call", "monitoring": "continuous"},
    {"product": "asian_call", "monitoring": "continuous", "average": "geometric"},
    {"product": "fixed_lookback_call", "monitoring": "continuous", "underlyings": "ACME", "rate": ""},
]
DATA = pn.MarketData.load(ROOT / "tests/data/market", "2026-03-02")


def served_by(engine):
    for row in ROWS:
        trades = Book(book(row), None, data=DATA if "underlyings" in row else None).blocks[0].trades
        if engine.name in ENDINGS:
            return replace(trades, contract=pn.Contract(Ended(engine.name)))
        if engine.serves(trades.contract, trades.market) and engine.covers(trades).all():
            return trades
    pytest.fail("add a row that this engine serves")


@pytest.mark.parametrize("engine", ENGINES, ids=lambda engine: type(engine).__name__)
def test_every_engine_answers_on_the_card_as_on_the_host(engine, card, monkeypatch):
    monkeypatch.setattr(pn.Heston, "steps_a_year", 2)  # each step is slow on the pretend card
    trades = served_by(engine)
    effort = Effort(50, 256, greeks=("delta", "vega"), greek_tolerance=100)
    on_card = trades.to("cuda")
    assert engine.covers(on_card).is_cuda
    for greek in engine.greeks(on_card, effort).values():
        assert greek.value.is_cuda and greek.stderr.is_cuda
    there, here = engine.price(on_card, effort), engine.price(trades, effort)
    assert there.value.is_cuda and there.stderr.is_cuda
    assert abs(there.value.item() - here.value.item()) <= there.error.item() + here.error.item()


def test_a_book_on_the_card_is_that_on_the_host(call_pricer, card):
    rows = book({}, {"product": "put"}, ASIAN, HESTON)
    scenarios = shocks(("down", "*", "-5%", ""), ("wild", "*", "", "5%"))
    pricer = pn.Pricer(copy.deepcopy(call_pricer.surrogate), call_pricer.evidence, call_pricer.origin)
    options = {"greeks": True, "scenarios": scenarios, "tolerance_bp": 20}
    here = pn.price_book(rows, [pricer], **options)
    there = pn.price_book(rows, [pricer], device="cuda", **options)
    assert there["method"].tolist() == ["pinn", "closed_form", "monte_carlo", "fourier"]
    assert set(there["status"]) == {"ok"} and next(pricer.surrogate.parameters()).is_cuda
    for name in ("price", *GREEKS, "down", "wild"):
        error = "error" if name == "price" else f"{name}_error"
        assert (abs(there[name] - here[name]) <= there[error] + here[error]).all(), name


def test_the_commands_compute_on_the_card(pretend, tmp_path):
    book({}).to_csv(tmp_path / "book.csv", index=False)
    validate = [
        "validate",
        str(ROOT / "tests/data/format_1/kink.pricer"),
        "--points",
        "8",
        "--tolerance",
        "1e4",
    ]
    for command in (["price", str(tmp_path / "book.csv")], validate):
        pretend.calls = 0
        assert main(command) == 0 and pretend.calls == 0
        assert main([*command, "--device", "cuda"]) == 0 and pretend.calls > 0


@pytest.mark.parametrize(
    ("device", "answers", "message"),
    [
        ("cuda", {"is_available": False}, "finds no CUDA device"),
        ("cuda", {"get_arch_list": ["sm_90"]}, "no kernels for Pretend, of compute capability 7.5"),
        ("cuda:1", {}, "there is no device cuda:1"),
        ("gpu", {}, "device is 'gpu'. Write cpu, cuda"),
    ],
)
def test_a_device_that_cannot_be_used_is_refused_in_one_line(
    device, answers, message, pretend, monkeypatch, capsys
):
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda answer=answer: answer)
    for command in ("price", "validate"):
        assert main([command, "unread", "--device", device]) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert message in line
