"""Exposure against exact laws, the martingale property, and nested valuation of replayed trades."""

import json
import math
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from cases import ROOT
from doc_examples import code
from scipy.stats import norm

import pricing_nn as pn
from pricing_nn.books.inputs import Inputs
from pricing_nn.books.live.matching import match
from pricing_nn.books.market_data.flat_vols import bound
from pricing_nn.cli.main import main
from pricing_nn.engines import Effort
from pricing_nn.engines.monte_carlo import MonteCarlo
from pricing_nn.exposures import simulation
from pricing_nn.exposures.one_day import for_one_day
from pricing_nn.exposures.pipeline import Profile
from pricing_nn.problem import Trades, sample, stream

DAY = "2026-03-02"
MARKET = ROOT / "docs/examples/market"
DATA = pn.MarketData.load(MARKET, DAY)
FLAT = {"underlyings": "X", "spot": 100, "vol": 0.3, "rate": 0.04, "dividend": 0.01}
NOTE = {
    "id": "note",
    "product": "phoenix",
    "underlyings": "X|Y",
    "spot": "0.95|0.9",
    "vol": "0.25|0.35",
    "rate": 0.04,
    "dividend": "0.01|0.03",
    "corr": 0.5,
    "maturity": 0.4,
    "strike": 1,
    "barrier": 0.8,
    "monitoring_dates": 8,
    "observation_dates": "0.1|0.2|0.3|0.4",
    "autocall_level": 1,
    "coupon_barrier": 0.88,
    "period_coupon": 0.02,
    "memory": "yes",
}


def exposure(rows, pricers=(), **options):
    return pn.exposure(
        pd.DataFrame(rows), pricers, **{"paths": 2000, "dates": 4, "progress": False} | options
    )


def listed(product, name, **terms):
    return {"product": product, "underlyings": name, "currency": "EUR", "expiry": "2026-06-01"} | terms


def assert_within_errors(table, name, true, most):
    assert (abs(table[name] - true) <= table[f"{name}_error"] + 1e-9).all()
    assert (table[f"{name}_error"] < most).all()


@pytest.mark.parametrize("chunk", [2**14, 700])
def test_a_forward_has_the_exposure_of_options_on_it(chunk, monkeypatch):
    monkeypatch.setattr(simulation, "_MOST_CHUNK", chunk)
    rows = [
        FLAT
        | {
            "product": "forward",
            "strike": 105,
            "maturity": 1,
            "position": 3,
            "multiplier": 10,
            "side": "sell",
        }
    ]
    found = exposure(rows, dates=[0.25, 1, 1.01], paths=4000)
    years = np.array([0.25, 1])
    size, forward, width = 30 * np.exp(-0.04 * (1 - years)), 100 * math.exp(0.03), 0.3 * years**0.5
    d1 = math.log(forward / 105) / width + width / 2
    call = forward * norm.cdf(d1) - 105 * norm.cdf(d1 - width)
    low = forward * np.exp(norm.ppf(0.025) * width - width**2 / 2)
    live = found.exposure.iloc[1:3]  # the payment at maturity counts on its own date
    assert_within_errors(live, "expected_exposure", size * (call - forward + 105), 6)
    assert_within_errors(live, "expected_negative_exposure", -size * call, 20)
    assert_within_errors(live, "exposure_97_5", size * (105 - low), 40)
    assert found.exposure.iloc[3][["expected_exposure", "negative_exposure_97_5"]].tolist() == [0, 0]
    assert found.summary["peak_expected_exposure_years"] == 1
    profile = found.exposure["expected_exposure"].to_numpy()
    area = (profile[1:] + profile[:-1]) @ np.diff(found.exposure["years"]) / 2
    assert found.summary["average_expected_exposure"] == pytest.approx(area / 1.01)


def test_a_foreign_stock_moves_with_its_exchange_rate():
    """In EUR it is lognormal, and grows at the EUR rate. EURUSD is the inverse of the rate that converts it."""
    rows = [{"product": "stock", "underlyings": "CORE", "currency": "USD"}]
    found = exposure(rows, market=DATA, currency="EUR", dates="1Y", paths=4000)
    mean = 200 / 1.25 * math.exp(0.025)
    width = math.sqrt(0.25**2 + 0.08**2 - 2 * 0.3 * 0.25 * 0.08)
    assert_within_errors(found.exposure.iloc[1:], "expected_value", mean, 0.4)
    assert_within_errors(
        found.exposure.iloc[1:], "exposure_97_5", mean * math.exp(1.96 * width - width**2 / 2), 8
    )
    assert found.exposure["date"].tolist() == [DAY, "2027-03-02"]


def test_hedged_books_net_to_nothing():
    """Put-call parity joins two formulas to a third, and in-out parity needs both barriers to be hit together."""
    barrier = FLAT | {"product": "barrier_put", "barrier": 90, "monitoring": "continuous", "position": 1}
    rows = [barrier | {"barrier_type": kind} for kind in ("down_in", "down_out")]
    rows += [FLAT | {"product": "call", "position": -1}, FLAT | {"product": "forward", "position": 1}]
    found = exposure([row | {"strike": 100, "maturity": 0.1} for row in rows], paths=400)
    assert found.exposure[["exposure_97_5", "negative_exposure_97_5"]].abs().max().max() < 1e-3
    assert found.trades["peak_expected_exposure"][0] > 1


def test_every_method_is_a_martingale_from_todays_price():
    months = "2026-04-01|2026-05-01|2026-06-01"
    rows = [
        listed("american_call", "DIVI", strike=70, vol=0.22),
        listed("stock", "DIVI", expiry=""),
        listed("bermudan_put", "BOLT", strike=60, exercise_dates=months),
        listed("one_touch", "ACME", lower_barrier=93, cash=1, monitoring="continuous"),
        listed("spread_call", "CORE|BOLT", strike=150),
        listed("cliquet", "BOLT", reset_dates=months, local_cap=0.05, local_floor=0),
        listed("call", "BOLT", strike=40, expiry="2026-02-27"),
    ]
    for book in (rows[:2], rows[2:]):  # the market has no correlations of DIVI
        found = exposure(book, market=DATA, paths=4000)
        priced = pn.price_book(pd.DataFrame(book), market=DATA, tolerance_bp=2, progress=False)
        assert (
            abs(found.trades["value"] - priced["value"]) <= found.trades["value_error"] + priced["error"]
        ).all()
        assert found.trades["martingale_standard_errors"].abs().max() < 4
        assert found.summary["martingale"]["passed"] and found.summary["status"] == "ok"
    assert found.trades["method"].tolist()[2:] == ["conditional_sobol", "closed_form", "ended"]


@pytest.fixture(scope="module")
def note_pricer():
    problem = pn.live_problem(pd.DataFrame([NOTE]), vol_change=0, rate_change=0, dividend_change=0)
    model = {"name": "mlp", "n_paths": 30_000}
    pricer = pn.fit(
        problem, model, network={"width": 12}, optimizer={"steps": 40}, test_points=16, progress=False
    )
    pricer.evidence["poor"] = False  # so short a run is, and its errors say so
    return pricer


def profile_of(rows, pricers, dates):
    inputs = Inputs.load(
        pd.DataFrame(rows), pricers, None, None, False, None, 1, (), (), None, (), "cpu", None, None
    )
    return Profile(inputs, {"book": "BOOK"}, dates, 200, 0, None)


def test_a_note_against_nested_simulation(note_pricer):
    """On the same paths, each history is replayed and what is left is simulated. 0.2 is an observation date."""
    dates = [0.17, 0.2, 0.33]
    found = exposure([NOTE], note_pricer, dates=dates, paths=200)
    twin = profile_of([NOTE], note_pricer, dates)
    (held,) = twin.market.drivers.held
    closes = torch.stack([twin.market.spots(scene, held) for scene in twin.market.scenes(10)], 1)
    market = bound(pn.GBM([0.25, 0.35], 0.04, [0.01, 0.03], 0.5), 1, 2, {})
    for years, (_, own) in zip(dates, found.exposure.iloc[1:].iterrows()):
        seen = twin.timeline.steps([*held.trade.payoff.past_dates(0.4, years), years])
        replay = held.trade.payoff.replayed(closes[:, seen[:-1]], 0.4, years)
        left = torch.full((200,), 0.4 - years, dtype=torch.float64)
        later = Trades.of(pn.Contract(replay.payoff), market, closes[:, seen[-1]], left)
        nested = MonteCarlo().price(later, Effort(0.0, 1024)).value * ~replay.ended
        assert abs(own["expected_exposure"] - nested.mean().item()) < own["expected_exposure_error"]
        assert own["expected_exposure"] == pytest.approx(nested.mean().item(), rel=0.02)
        # The short run's own errors could hide a slip in the memory. As a book's trades, they must agree exactly.
        booked = note_pricer.value(match(note_pricer.problem, later).trades) * ~replay.ended
        assert own["expected_exposure"] == pytest.approx(booked.mean().item(), abs=1e-6)
        assert own["exposure_97_5"] == pytest.approx(booked.quantile(0.975).item(), abs=1e-6)
    assert found.summary["martingale"]["passed"] and found.trades["method"][0] == "mlp"


def test_the_twin_for_one_day_gives_the_pricers_prices():
    pricer = pn.Pricer.load(ROOT / "tests/data/format_2/live.pricer")  # under local volatility
    trades = sample(pricer.problem, 1, stream(0, "twin"))
    spot = torch.from_numpy(np.exp(np.random.default_rng(0).normal(-0.2, 0.4, (200, trades.n_assets))))
    trades = trades.with_values(spot=spot, maturity=trades.maturity.expand(200))
    assert (for_one_day(pricer).value(trades) - pricer.value(trades)).abs().max() < 1e-5


def test_the_martingale_check_finds_a_wrong_pricer(note_pricer, monkeypatch):
    value = note_pricer.value
    monkeypatch.setattr(note_pricer, "value", lambda trades: value(trades) + trades.maturity / 4)
    monkeypatch.setattr(note_pricer, "measured_error", lambda trades: 1e-3 + 0 * trades.maturity)
    with pytest.warns(UserWarning, match="martingale check failed for note and the netted book"):
        assert not exposure([NOTE], note_pricer, paths=400).summary["martingale"]["passed"]


def test_a_path_outside_the_domain_takes_the_edge_with_a_wider_error(note_pricer):
    valuer = profile_of([NOTE], note_pricer, 1).positions[0].valuer
    edge = note_pricer.problem.spot.low
    spot = torch.tensor([[edge, 1.0], [edge / 2, 1.0]], dtype=torch.float64)
    ones = torch.ones(2, dtype=torch.float64)
    worth = valuer(0.35, spot, {"knocked_in": ones, "missed_coupons": 0 * ones})
    assert worth.n_outside == 1 and worth.value[0] == worth.value[1]
    assert worth.error[1] > edge / 2 > worth.error[0]  # there it pays about the worst spot


def test_on_a_card(card, note_pricer):
    barrier = listed(
        "barrier_put", "ACME", strike=100, barrier=95, barrier_type="down_in", monitoring="continuous"
    )
    rows = [barrier | {"expiry": "2026-03-06"}, listed("basket_put", "CORE|BOLT", strike=125)]
    options = {"paths": 200, "dates": "3D", "device": "cuda"}
    for found in (exposure(rows, market=DATA, **options), exposure([NOTE], note_pricer, **options)):
        assert found.summary["martingale"]["passed"] and found.summary["value"] > 0.5


def test_the_command_never_shows_a_part_as_the_whole(tmp_path, capsys):
    book = tmp_path / "my book.csv"
    note = {key: NOTE[key] for key in ("strike", "barrier", "monitoring_dates")} | {
        "initial_fixings": "50|200"
    }
    rows = [
        listed("forward", "BOLT", id="=<b>", strike=50),
        listed("worst_of_barrier_put", "BOLT|CORE", id="note", **note),
        listed("call", "DIVI", id="alone", strike=80, vol=0.2),
        listed("call", "ACME", id="heston", strike=80, dynamics="heston"),
    ]
    pd.DataFrame(rows).to_csv(book, index=False)
    options = ["--market", str(MARKET), "--date", DAY, "--paths", "200", "--dates", "1M,2026-06-01"]
    assert main(["exposure", str(book), *options, "-o", str(tmp_path / "out")]) == 1
    said = capsys.readouterr().out
    assert f"pricing-nn train {shlex.quote(f'book={book}')} trade=note market_data=" in said
    assert "alone, my book.csv line 4: netting it needs the correlation of DIVI with BOLT" in said
    assert "it is under heston" in said
    profile = pd.read_csv(tmp_path / "out/exposure.csv")
    assert set(profile["status"]) == {"INCOMPLETE: without 3 trades"}
    assert json.loads((tmp_path / "out/summary.json").read_text())["missing"] == 3
    trades = pd.read_csv(tmp_path / "out/trades.csv")
    assert trades["value"].isna().tolist() == [False, True, True, True] and trades["trade"][0] == "'=<b>"
    page = (tmp_path / "out/report.html").read_text()
    assert 'class="warning">INCOMPLETE' in page and "=<b>" not in page


CALL = FLAT | {"product": "call", "strike": 100, "maturity": 1}
PAIR = CALL | {"product": "max_call", "underlyings": "X|Y", "spot": "100|100", "corr": 0.5}


@pytest.mark.parametrize(
    ("rows", "options", "words"),
    [
        ([CALL], {"dates": "soon"}, "not a date"),
        ([CALL], {"dates": [-1]}, "from today"),
        ([CALL], {"dates": 0}, "dates is 0"),
        ([CALL], {"paths": 10**8}, "pass the limit"),
        ([CALL | {"maturity": 0}], {}, "no date after today"),
        ([CALL | {"underlyings": ""}] * 2, {}, "not all named"),
        ([NOTE], {}, "train book=BOOK trade=note"),
        ([PAIR | {"underlyings": names, "corr": -0.9} for names in ("X|Y", "Y|Z", "X|Z")], {}, "contradict"),
    ],
)
def test_a_bad_call_is_refused(rows, options, words):
    with pytest.raises(pn.InvalidInput, match=words):
        exposure(rows, **options)


def test_a_pair_has_one_correlation():
    with pytest.warns(UserWarning, match="INCOMPLETE.*is 0.2, and that of table line 1 is 0.5"):
        exposure([PAIR, PAIR | {"corr": 0.2}], dates=1, paths=200)


def test_the_page(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "docs/examples", tmp_path / "docs/examples")
    monkeypatch.chdir(tmp_path)
    (line,) = code("bash", "exposure.md#a-book-of-options").splitlines()
    assert main([*shlex.split(line)[1:], "--paths", "200", "--dates", "2"]) == 0
    assert len(pd.read_csv("outputs/exposure/profiles.csv")) == 4 * 3
