"""Live pricers in books. Their weights are random and their error bars made up, since only the plumbing is tested."""

import math
import shutil
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from cases import ROOT
from scipy.special import ndtr

import pricing_nn as pn
from pricing_nn.books.book import Book
from pricing_nn.books.live.matching import match
from pricing_nn.books.routing import Router
from pricing_nn.cli.main import main
from pricing_nn.models import build_model
from pricing_nn.models.warm_start import WarmStart
from pricing_nn.pricer.live.cells import PLACES, WAITS
from pricing_nn.problem.live.domain import LiveDomain

FOLDER = ROOT / "docs/examples/market"
TODAY = "2026-03-02"
MARKET = pn.MarketData.load(FOLDER, TODAY)
NOTE = {
    "id": "N1",
    "product": "phoenix",
    "underlyings": "BOLT|CORE",
    "currency": "EUR",
    "expiry": "2027-03-02",
    "initial_fixings": "52|204",
    "strike": "100%",
    "barrier": "60%",
    "monitoring_dates": "2026-09-02|2027-03-02",
    "observation_dates": "2026-03-10|2026-09-02|2027-03-02",
    "autocall_level": "1.05|1|0.9",
    "period_coupon": 0.03,
    "coupon_barrier": "80%",
    "memory": "yes",
}
SMILE = {"underlyings": "ACME|BOLT", "initial_fixings": "104|52"}
SPOTS = np.array([50 / 52, 200 / 204])
GREEKS = ("delta", "gamma", "vega", "rho", "dividend_rho", "spot_change_slope", "corr_delta")

pytestmark = pytest.mark.filterwarnings("ignore:The .* has an error above")


def book(*changes):
    return pd.DataFrame([NOTE | change for change in changes or [{}]])


def made_up(problem):
    surrogate = build_model(problem, {"name": "mlp"}, {}, {}, 0).surrogate
    generator = torch.Generator().manual_seed(0)
    for weight in surrogate.parameters():
        weight.data += 0.02 * torch.randn(weight.shape, generator=generator)
    bars = [0.1] * (len(PLACES) * len(WAITS))
    evidence = {"error_bars_bp": bars, "greek_bars": dict.fromkeys(GREEKS, bars)}
    return pn.Pricer(surrogate, evidence, {"model": "mlp"})


@cache
def pricer_of(**changes):
    return made_up(pn.live_problem(book(changes), market=MARKET))


def priced(rows, pricer, market=MARKET, **options):
    return pn.price_book(rows, pricer, market=market, progress=False, **{"tolerance_bp": 50} | options)


def matched(rows, pricer, market=MARKET):
    (block,) = Book(rows, market and market.today.day, data=market).blocks
    return match(pricer.problem, block.trades)


def edited_market(tmp_path, file="spots", old="", new="", date=TODAY):
    shutil.copytree(FOLDER, tmp_path, dirs_exist_ok=True)
    path = tmp_path / f"{file}.csv"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return pn.MarketData.load(tmp_path, date)


def test_a_rows_problem_has_its_terms_and_spans():
    problem = pn.live_problem(book({"id": "N0"}, {"spot": "15|400", "vol": "0.06|0.3"}), "N1", market=MARKET)
    assert problem.life == 1 and problem.contract.dates("observation_dates") == (8 / 365, 184 / 365, 1)
    assert (problem.booking.underlyings, problem.booking.date) == (("BOLT", "CORE"), TODAY)
    assert problem.core_spots.low < 15 / 52 and problem.core_spots.high > 400 / 204
    assert problem.ends("vol") == pytest.approx((-0.03, 0.05))  # half the lowest
    assert [curve.values for curve in problem.market.vol_curves] == [(0.06,), (0.3,)]
    assert "rate" not in pn.live_problem(book(), market=MARKET, rate_change=0).ranges


@pytest.mark.parametrize(
    ("rows", "trade", "message"),
    [
        ([{}], "n1", "no trade 'n1'. Did you mean N1"),
        ([{}, {}], "N1", "the id 'N1' on lines"),
        ([{}, {"id": "N2"}], None, "has 2 trades"),
        ([{"barrier": "low"}], "N1", "barrier"),
        ([{"expiry": "2026-02-02"}], "N1", r"ended before today \(expired\)"),
        ([{"underlyings": "ACME", "initial_fixings": 100, "dynamics": "heston"}], "N1", "under heston"),
    ],
)
def test_a_row_that_cannot_be_trained_on_is_refused(rows, trade, message):
    with pytest.raises(pn.PricingError, match=message):
        pn.live_problem(book(*rows), trade, market=MARKET)


def test_a_book_with_no_rows_is_refused():
    with pytest.raises(pn.InvalidInput, match="has no trades"):
        pn.live_problem(book().iloc[:0], market=MARKET)


def described(rows, **options):
    return LiveDomain(pn.live_problem(rows, market=MARKET, **options)).describe()


def test_a_rows_market_is_described_by_underlying():
    words = described(book(), vol_change=0)
    assert words["market"] == "GBM with curves and a quanto"
    assert words["volatility of BOLT"] == "[0.32, 0.3, 0.29] at [0.5, 1, 2] years"
    assert (words["volatility of CORE"], words["vol_change"]) == ("0.25", "[0, 0]")
    assert words["quanto of CORE"].endswith("fx_vol 0.08, fx_corr -0.3")
    assert not words.keys() & {"quanto of BOLT", "quantos", "vol", "vol_curves"}
    smile = described(book(SMILE), dynamics="local_vol")
    assert smile["market"] == "local volatility"
    assert smile["volatility of ACME"] == "smiles from 0.25 to 2 years, quoted at a spot of 0.961538"


def test_only_a_note_counts_its_days_from_its_issue():
    issued = {"issue_date": "2026-02-02", "knocked_in": "no"}
    note = book(issued)
    put = note.drop(
        columns=["observation_dates", "autocall_level", "period_coupon", "coupon_barrier", "memory"]
    )
    assert described(note)["elapsed"].startswith("0.076712329 to 1.0767123 years since the issue")
    assert described(put.assign(product="worst_of_barrier_put"))["elapsed"].startswith(
        "0 to 1 years since the first day"
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"barrier": "65%"}, "its barrier is 0.6"),
        ({"coupon_barrier": "70%"}, "its coupon_barrier is 0.8"),
        ({"autocall_level": "1.05|1|0.95"}, r"its autocall_level .* is \[1.05, 1, 0.9\]"),
    ],
)
def test_a_warm_start_from_other_levels_is_refused(change, cause):
    with pytest.raises(pn.InvalidInput, match=cause):
        WarmStart(pricer_of(), pn.live_problem(book(change), market=MARKET))


def test_a_warm_start_serves_after_the_call_level_has_stepped_down():
    left = {"observation_dates": "2026-09-02|2027-03-02", "autocall_level": "1|0.9", "period_coupon": 0.05}
    later = pn.live_problem(book(left), market=FOLDER, date="2026-03-11")
    assert WarmStart(pricer_of(), later).is_good


@pytest.mark.parametrize(
    ("change", "reason"),
    [({"barrier": "65%"}, "its barrier is 0.65"), ({"corr": 0.1}, "the correlation of BOLT and CORE is 0.1")],
)
def test_exposure_says_why_the_trades_own_pricer_does_not_serve(change, reason):
    with pytest.raises(pn.InvalidInput, match=f"does not serve: {reason}"):
        pn.exposure(book(change), pricer_of(), market=MARKET, progress=False)


def test_a_pricer_knows_its_trade_by_its_terms():
    pricer = pricer_of()
    rows = book(
        {"id": "other"},
        {"underlyings": "CORE|BOLT", "initial_fixings": "204|52"},
        {"initial_fixings": "104|408", "strike": 0.5, "barrier": 0.3, "coupon_barrier": 0.4}
        | {"autocall_level": "0.525|0.5|0.45"},
        {"knocked_in": "yes", "missed_coupons": 2},
        {"period_coupon": 0},
        {"period_coupon": 0.3},
    )
    moved = MARKET.shifted(spots={"BOLT": -0.1}, vols={"CORE": 0.02}, rates={"EUR": 0.004})
    table = priced(rows, pricer, moved)
    moves = {"spot": SPOTS * [0.9, 1], "vol_change": [0, 0.02], "rate_change": 0.004}
    usual = pricer.price(**moves)
    bare = pricer.price(**moves, period_coupon=0)
    hit = pricer.price(**moves, knocked_in=1, missed_coupons=2)
    assert set(table["method"]) == {"mlp"}
    assert table["price"].tolist() == pytest.approx([usual] * 3 + [hit, bare, bare + 10 * (usual - bare)])


def test_it_serves_a_later_day_and_counts_the_roll_of_the_curves_as_error(tmp_path):
    market = edited_market(tmp_path, date="2026-03-11")
    row = book({"knocked_in": "no", "missed_coupons": 1})
    found = matched(row, pricer_of(), market)
    table = priced(row, pricer_of(), market)
    shifts = {
        f"{name}_change": found.trades.values()[name][0].numpy() for name in ("vol", "rate", "dividend")
    }
    own = pricer_of().price(spot=SPOTS, elapsed=9 / 365, missed_coupons=1, **shifts)
    assert table["price"][0] == pytest.approx(own)
    assert 0 < found.bound[0] < table["error"][0] < 2.5e-4


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"barrier": "61%"}, "its barrier is 0.61, and the pricer covers 0.6"),
        ({"memory": "no"}, "its memory is no, and the pricer's yes"),
        ({"autocall_level": "1.05|1|0.95"}, "its autocall_level on date 3 from now"),
        (
            {"monitoring_dates": "2026-09-03|2027-03-02"},
            "monitoring_dates is in 185 days, and the pricer's in 184",
        ),
        ({"spot": "50|2"}, "the spot of asset 2 is 0.0098"),
        ({"corr": 0.5}, "the correlation of asset 1 and asset 2 is 0.5, and the pricer's 0.4"),
        ({"rate": 0.05}, "the rate has shifted by 0.026"),
        ({"currency": "USD", "underlyings": "CORE|CORE"}, "asset 2 is no quanto"),
        (SMILE, "it is under local_vol, and the pricer under gbm"),
    ],
)
def test_what_differs_is_named(change, reason):
    assert reason in matched(book(change), pricer_of()).reasons[0]


def test_an_engine_takes_a_twisted_curve_and_the_summary_says_why(tmp_path):
    market = edited_market(tmp_path, "vols", "BOLT,6M,100%,0.32", "BOLT,6M,100%,0.36")
    table = priced(book({}, {"id": "N2", "barrier": "50%"}), pricer_of(), market)
    (line,) = (line for line in table.attrs["summary"].splitlines() if "went to an engine" in line)
    assert set(table["method"]) == {"monte_carlo"}
    assert "(N1)" in line and "the volatility of BOLT at" in line and "start_from" in line


def test_a_changed_smile_is_refused_and_a_shifted_one_is_not(tmp_path):
    pricer = pricer_of(**SMILE)
    steeper = edited_market(tmp_path, "vols", "ACME,1Y,70%,0.2676", "ACME,1Y,70%,0.2776")
    assert "the smile of asset 1" in matched(book(SMILE), pricer, steeper).reasons[0]
    table = priced(book(SMILE), pricer, MARKET.shifted(spots=-0.05, vols=0.01))
    moves = {"spot": [95 / 104, 47.5 / 52], "spot_change": [-0.05, 0], "vol_change": 0.01}
    assert table["price"][0] == pytest.approx(pricer.price(**moves))


@pytest.mark.parametrize("spot", [65, 75, 100])
@pytest.mark.parametrize("change", [{"vol": 0.2502}, {"vol": 0.27}, {"rate": 0.0301}, {"dividend": 0.002}])
def test_the_bound_holds_against_blacks_formula_and_is_not_far_above_it(spot, change):
    def black(vol, rate, dividend):
        d2 = (math.log(spot / 70) + rate - dividend) / vol - vol / 2
        return math.exp(-rate) * (ndtr(d2) + 0.05) + spot / 100 * math.exp(-dividend) * ndtr(-d2 - vol)

    market = {"vol": 0.25, "rate": 0.03, "dividend": 0.0}
    terms = {
        "strike": 100,
        "barrier": 70,
        "period_coupon": 0.05,
        "observation_dates": "1|",
        "monitoring_dates": "1|",
    }
    row = {"product": "reverse_convertible", "spot": spot, "maturity": 1} | terms | market
    problem = pn.live_problem(pd.DataFrame([row]), vol_change=0, rate_change=0, dividend_change=0)
    found = match(problem, Book(pd.DataFrame([row | change]), None).blocks[0].trades)
    effect = abs(black(**market | change) - black(**market))
    (move,) = (abs(value - market[name]) for name, value in change.items())
    assert effect < found.bound[0] < 2 * effect + 0.7 * move
    assert found.served[0] == (found.bound[0] <= 2e-4)


@pytest.mark.parametrize("terms", [{}, SMILE])
def test_greeks_are_the_slopes_of_the_books_price(terms):
    pricer = pricer_of(**terms)
    names, fixings = ((NOTE | terms)[key].split("|")[::-1] for key in ("underlyings", "initial_fixings"))
    row = book({"underlyings": "|".join(names), "initial_fixings": "|".join(fixings)})
    step = 1e-4

    def slope(**moves):
        up, down = (
            MARKET.shifted(**{kind: {name: sign * step} for kind, name in moves.items()}) for sign in (1, -1)
        )
        return (priced(row, pricer, up)["price"][0] - priced(row, pricer, down)["price"][0]) / (2 * step)

    (block,) = Book(row, TODAY, data=MARKET).blocks
    greeks = Router([pricer]).live[0].sensitivities(block.trades, ["delta", "vega", "rho", "theta"])
    cash_delta = greeks.delta * block.trades.spot
    assert cash_delta[0].tolist() == pytest.approx([slope(spots=name) for name in names], rel=1e-4)
    assert greeks.vega[0, 0] == pytest.approx(slope(vols=names[0]), rel=1e-4)
    assert greeks.rho[0] == pytest.approx(slope(rates="EUR"), rel=1e-4)
    assert "theta" not in greeks.known


def test_scenarios_go_through_the_pricer_while_they_can():
    pricer = pricer_of()
    scenarios = pd.DataFrame(
        [
            {"scenario": "tick", "spot_change": 0.001},
            {"scenario": "fall", "spot_change": -0.2, "vol_change": 0.03},
            {"scenario": "called", "spot_change": 0.2, "days": 10},
            {"scenario": "panic", "vol_change": 0.1},
            {"scenario": "apart", "corr_change": -0.2},
        ]
    ).assign(underlying="*")
    found = priced(book(), pricer, scenarios=scenarios)
    row = found.iloc[0]
    assert row["fall"] == pytest.approx(pricer.price(spot=0.8 * SPOTS, vol_change=0.03) - row["price"])
    assert row["called"] == pytest.approx(1.03 - row["price"])
    assert 0 < row["tick_error"] < row["error"] / 10
    alone = priced(book(), [], scenarios=scenarios[3:]).iloc[0]
    for name in ("panic", "apart"):
        assert row[name] == pytest.approx(alone[name], abs=row[f"{name}_error"]) and row[name] < 0
    assert "In scenario 'panic', the volatility of BOLT has shifted by 0.1" in found.attrs["summary"]


def test_a_coupon_is_solved_exactly():
    pricer = pricer_of()
    table = pn.solve(book(), "period_coupon", 1.0, [pricer], market=MARKET, progress=False)
    assert table["method"][0] == "mlp"
    assert pricer.price(spot=SPOTS, period_coupon=table["solved"][0]) == pytest.approx(1, abs=1e-12)


def test_a_pricer_over_ranges_serves_rows_with_its_remaining_schedule():
    note = pn.Autocallable(barrier=pn.Range(0.5, 0.75), observation_dates=4, monitoring_dates=8)
    market = pn.GBM(vol=pn.Range(0.15, 0.45), rate=pn.Range(0, 0.05), corr=pn.Range(0.2, 0.8))
    pricer = made_up(pn.Problem(pn.Contract(note), market, maturity=2.0, n_assets=2))
    numbers = {"maturity": 1.5, "coupon": 0.07, "rate": 0.02, "corr": 0.5, "barrier": 0.65}
    row = numbers | {"product": "autocallable", "spot": "1.1|1.05", "vol": "0.2|0.4", "dividend": 0}
    row |= {"strike": 1, "autocall_level": 1, "observation_dates": 3, "monitoring_dates": 6}
    row |= {"elapsed": 0.5, "knocked_in": "no"}
    table = priced(pd.DataFrame([row]), pricer, None)
    assert table["method"][0] == "mlp"
    after_the_date = numbers | {"maturity": 1.5 - 1e-5}  # the row lists none today, so it is not called
    own = pricer.price(spot=[1.1, 1.05], vol=[0.2, 0.4], **after_the_date)
    assert table["price"][0] == pytest.approx(own, abs=1e-5) and abs(own - 1.035) > 1e-3
    for change, reason in (({"elapsed": 0.75}, "its elapsed is 0.75"), ({"corr": 0.1}, "covers 0.2 to 0.8")):
        assert reason in matched(pd.DataFrame([row | change]), pricer, None).reasons[0]


def test_train_takes_a_row_whose_id_looks_like_a_number(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    one_asset = {"underlyings": "BOLT", "initial_fixings": 52}
    book({"id": "1.1"}, {"id": "1.10"} | one_asset).to_csv("the desk's book (1).csv", index=False)
    given = ["train", "book=the desk's book (1).csv", f"market_data={FOLDER}", f"date={TODAY}", "trade=1.10"]
    assert main([*given, "asset=put"]) == 2
    assert "asset=put is beside book=" in capsys.readouterr().err

    def run(recipe, folder):
        problem = recipe.problem
        raise pn.InvalidInput(f"{recipe.model} {problem.booking} {problem.ranges['vol']}")

    monkeypatch.setattr("pricing_nn.cli.trial.Run", run)
    assert main([*given, "spans.vol_change=0.02", "start_from=2026"]) == 2
    told = capsys.readouterr().err
    for words in (
        "'name': 'mlp'",
        "'start_from': '2026'",
        "trade='1.10'",
        "fixings=(52.0,)",
        "-0.02 to 0.02",
    ):
        assert words in told
