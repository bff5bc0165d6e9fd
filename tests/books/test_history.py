"""Live trades: their schedules, their past from the fixings or the row, and the days that a scenario adds."""

import datetime
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import torch

import pricing_nn as pn
from pricing_nn.books.book import Book
from pricing_nn.books.dates import Moment
from pricing_nn.books.history import aged
from pricing_nn.books.market_data.files import Spot
from pricing_nn.books.market_data.source import Entries
from pricing_nn.contracts import Path
from pricing_nn.contracts.ended import Ended

DAYS = [day.date() for day in pd.bdate_range("2026-01-05", "2026-03-02")]  # from the issue to the expiry
TODAY = datetime.date(2026, 2, 11)
TRADE = {"underlyings": "A", "issue_date": DAYS[0], "expiry": DAYS[-1], "vol": 0.6, "rate": 0.05}
NOTE = {
    "underlyings": "A|B",
    "corr": 0.5,
    "initial_fixings": "100|100",
    "strike": 1,
    "barrier": 0.85,
    "monitoring_dates": "daily",
    "observation_dates": "2026-01-19|2026-02-02|2026-02-16|2026-03-02",
}
PHOENIX = NOTE | {
    "product": "phoenix",
    "autocall_level": "1.15|1.1|1.05|1",
    "period_coupon": 0.05,
    "coupon_barrier": 0.95,
    "memory": "yes",
}
ASIAN = {"product": "asian_call", "strike": 95, "fixings": NOTE["observation_dates"]}
WATCHED = {"monitoring_dates": "daily"}
BARRIER = WATCHED | {"product": "barrier_put", "strike": 110, "barrier": 85, "barrier_type": "down_in"}
KNOCK_OUT = BARRIER | {"barrier_type": "down_out", "rebate": 2}
CONTINUOUS = {"monitoring": "continuous", "monitoring_dates": None}
LOOKBACK = {"product": "fixed_lookback_put", "strike": 105, "monitoring_dates": "2W"}
CLIQUET = {"product": "cliquet", "reset_dates": "2W", "local_cap": 0.05, "local_floor": -0.05}
VARIANCE = {"product": "variance_swap", "strike": 0.5}
FORWARD_START = {"product": "forward_start_call", "start": "2026-01-28", "moneyness": 0.9}


@dataclass(frozen=True)
class Ratchet(pn.Stepwise):
    """Pays each rise above the highest close of its earlier dates, if the period's low stayed above 80."""

    observation_dates: int = 4
    monitoring_dates: int = 4
    memory = ("best",)
    n_assets = 1

    def advance(self, memory, seen, terms):
        close = seen.close[..., 0]
        rise = (close - memory["best"]).relu() * (seen.low[..., 0] > 80)
        return {"best": memory["best"].maximum(close)}, rise


TRADES = [
    PHOENIX,
    NOTE | {"product": "autocallable", "autocall_level": 1.05, "coupon": 0.3},
    NOTE | {"product": "reverse_convertible", "period_coupon": 0.02},
    NOTE | {"product": "worst_of_barrier_put", "observation_dates": None},
    ASIAN,
    ASIAN | {"product": "asian_strike_put", "strike": None, "average": "geometric", "fixings": "daily"},
    BARRIER,
    KNOCK_OUT,
    BARRIER | {"monitoring_dates": "2026-01-19|2026-01-26"},
    WATCHED | {"product": "one_touch", "upper_barrier": 112, "cash": 1},
    LOOKBACK,
    WATCHED | {"product": "floating_lookback_put"},
    CLIQUET,
    VARIANCE,
    FORWARD_START,
    WATCHED | {"product": "ratchet", "observation_dates": "2W"},
]


def simulated(seed):
    """Each underlying's closes on `DAYS`, from 100."""
    moves = 0.04 * np.random.default_rng(seed).normal(size=(2, len(DAYS) - 1))
    closes = 100 * np.exp(np.pad(moves.cumsum(1), ((0, 0), (1, 0))))
    return {name: dict(zip(DAYS, own)) for name, own in zip("AB", closes)}


def flat(**changes):
    """Closes of 100, but for changes such as A={"01-20": 80}, in which None is a gap."""
    closes = {name: dict.fromkeys(DAYS, 100.0) for name in "AB"}
    for name, own in changes.items():
        closes[name] |= {datetime.date.fromisoformat(f"2026-{day}"): close for day, close in own.items()}
    return {name: {day: close for day, close in own.items() if close} for name, own in closes.items()}


def market(closes, today):
    spots = {name: Spot(own.get(today, 100.0), "") for name, own in closes.items()}
    past = {name: {day: close for day, close in own.items() if day < today} for name, own in closes.items()}
    return pn.MarketData(Moment(today), Entries("spots.csv", spots), closes=Entries("fixings.csv", past))


def table(rows):
    return pd.DataFrame([TRADE | row for row in rows], dtype=object)


def read(rows, closes, today=TODAY):
    return Book(table(rows), None, [Ratchet], data=market(closes, today))


def payoff_of(row, closes, today=TODAY):
    book = read([row], closes, today)
    assert not book.sheet.faults
    return book.blocks[0].trades.payoff


def paid(block, closes, today, since):
    """What the trade of `today` pays along these closes, from the day `since` on."""
    trades = block.trades
    if isinstance(trades.payoff, Ended):
        return 0.0
    grid = trades.grid(1)
    times = trades.times(grid)
    days = [today + datetime.timedelta(round(365 * time)) for time in times[0].tolist()]
    spot = torch.tensor([[closes[name][day] for name in "AB"[: trades.n_assets]] for day in days])
    accrued = torch.tensor(
        [[0.0 if day >= since else 1e3 for day in days]]
    )  # earlier cash counts for nothing
    path = Path((spot / block.fixings)[None, None], times, grid, trades.typical_vol(), accrued.double())
    return trades.payoff(path).item()


def by_row(book):
    assert not book.sheet.faults
    return sorted(book.blocks, key=lambda block: block.rows[0])


@pytest.mark.parametrize("seed", [0, 4])
def test_a_replayed_past_and_the_rest_of_a_path_pay_what_the_whole_path_does(seed):
    closes = simulated(seed)
    at_issue = by_row(read(TRADES, closes, DAYS[0]))
    for today in (DAYS[10 + 3 * seed], DAYS[-1]):
        live = [paid(block, closes, today, today) for block in by_row(read(TRADES, closes, today))]
        assert live == pytest.approx([paid(block, closes, DAYS[0], today) for block in at_issue], abs=1e-10)


@pytest.mark.parametrize("spot", [80, 120])
def test_ageing_gives_the_book_of_a_later_day_and_the_cash_between(spot):
    still = {day.strftime("%m-%d"): spot for day in DAYS if day >= TODAY}
    closes = flat(A={"02-02": 90} | still, B=still)
    blocks = by_row(read(TRADES, closes))
    for later in (datetime.date(2026, 2, 16), datetime.date(2026, 2, 18), datetime.date(2026, 3, 3)):
        for now, then in zip(blocks, by_row(read(TRADES, closes, later))):
            found = aged(now.trades, (later - TODAY).days)
            rest = paid(then, closes, later, later)
            assert found.ended.item() == isinstance(then.trades.payoff, Ended)
            assert found.cash.item() == pytest.approx(paid(now, closes, TODAY, TODAY) - rest, abs=1e-10)
            if not found.ended:
                moved = type(now)(now.rows, found.trades, now.fixings, now.dynamics)
                assert paid(moved, closes, later, later) == pytest.approx(rest, abs=1e-10)


def test_ageing_what_has_no_listed_dates():
    rows = [
        {"product": "bermudan_put", "strike": 120, "exercise_dates": "2026-01-20|2026-02-12|2026-02-25"},
        ASIAN | {"fixings": None, "monitoring": "continuous", "running_average": 90},
        KNOCK_OUT | CONTINUOUS | {"knocked_in": "no", "spot": 84},
        ASIAN | {"fixings": 4, "issue_date": None},
        {"product": "stock", "expiry": None},
    ]
    blocks = by_row(read(rows, flat()))
    bermudan, average, barrier, counted, stock = (aged(block.trades, 3) for block in blocks)
    assert np.multiply(bermudan.trades.contract.exercise.dates, 365) == pytest.approx([0, 11])
    assert average.trades.payoff.running_average.item() == pytest.approx((37 * 90 + 3 * 100) / 40)
    assert (barrier.cash.item(), barrier.ended.item()) == (2, True)
    assert (counted.trades.payoff.fixings, counted.trades.maturity.item()) == (4, pytest.approx(16 / 365))
    assert not stock.ended
    cash = [aged(block.trades, 30).cash.item() for block in blocks]
    assert cash == pytest.approx([20, 0, 2, 5, 0])


@pytest.mark.parametrize(
    ("row", "coupons", "nodes", "tolerance"),
    [
        (PHOENIX | {"underlyings": "A", "initial_fixings": 100, "corr": None}, {"02-16": 0.1}, 21, 6e-3),
        (ASIAN | {"average": "geometric"}, {}, 200, 1e-4),
        (VARIANCE, {}, 200, 1e-5),
    ],
    ids=["phoenix", "asian", "variance"],
)
def test_discounted_value_and_cash_are_a_martingale_from_day_to_day(row, coupons, nodes, tolerance):
    """Each day's price is its cash, and the mean price in the next day's book over that day's spots."""
    closes = flat(A={"02-02": 90, "02-13": 96, "02-16": 101})
    normals = np.linspace(-5, 5, nodes)
    weights = np.exp(-(normals**2) / 2)
    days = [datetime.date(2026, 2, day) for day in (13, 16, 17)]
    expected = None
    for before, today in zip([days[0], *days], days):
        years = (today - before).days / 365
        spots = closes["A"][before] * np.exp((0.05 - 0.18) * years + 0.6 * np.sqrt(years) * normals)
        rows = [row | {"spot": spot} for spot in [closes["A"][today], *(spots if years else ())]]
        priced = pn.price_book(table(rows), market=market(closes, today), tolerance_bp=40, progress=False)
        if years:
            mean = np.average(priced["price"][1:], weights=weights)
            assert np.exp(-0.05 * years) * mean == pytest.approx(expected, abs=tolerance)
        expected = priced["price"][0] - coupons.get(today.strftime("%m-%d"), 0)


@pytest.mark.parametrize(
    ("row", "closes", "state"),
    [
        (PHOENIX, flat(B={"01-20": 85, "02-02": 94}), {"knocked_in": 1, "missed_coupons": 1}),
        (PHOENIX, flat(A={"01-19": 94, "02-02": 109}), {"missed_coupons": 0, "autocall_level": 1.05}),
        (PHOENIX | {"knocked_in": "Yes", "missed_coupons": 2}, flat(A={"01-19": 80, "02-02": 90}), {}),
        (PHOENIX | {"issue_date": None}, flat(A={"01-06": 80}), {"knocked_in": 0, "elapsed": 23 / 365}),
        # Three weekdays around a weekend are holidays, on which the other underlying is still watched.
        (PHOENIX, flat(A=dict.fromkeys(["01-22", "01-23", "01-26"]), B={"01-23": 80}), {"knocked_in": 1}),
        (VARIANCE, flat(A={"01-22": None, "01-23": 110}), {"past_count": 25, "past_squares": 0.0181681}),
        # Gaps that could have changed nothing.
        (PHOENIX, flat(A={f"01-{day}": None for day in range(20, 30)}, B={"01-06": 80}), {"knocked_in": 1}),
        (PHOENIX, flat(A={"01-19": None}, B={"01-19": 80}), {"knocked_in": 1, "missed_coupons": 0}),
        (BARRIER, flat(A={f"01-{day}": None for day in range(20, 30)} | {"02-03": 85}), {"knocked_in": 1}),
        (BARRIER | CONTINUOUS, flat(A={"01-20": 84}), {"knocked_in": 1}),
        # What the row says fills a gap.
        (PHOENIX | {"knocked_in": "no", "missed_coupons": 1}, flat(A={"02-02": None}), {"missed_coupons": 1}),
        (
            ASIAN | {"past_fixings": "90|100"},
            flat(A={"01-19": None}),
            {"running_average": 95, "past_count": 2},
        ),
        (ASIAN | {"running_average": 95}, {"A": {}}, {"running_average": 95, "past_count": 2}),
        (ASIAN | {"running_average": 95.17}, flat(A={"01-19": 90.333}), {"running_average": 95.1665}),
        (LOOKBACK | CONTINUOUS | {"running_min": 80}, flat(A={"01-20": 84}), {"running_min": 80}),
        (LOOKBACK, flat(A={"01-19": 91, "01-20": 84}), {"running_min": 91}),
        (FORWARD_START | {"start_spot": 97}, {"A": {}}, {"start_spot": 97}),
    ],
)
def test_the_state_comes_from_the_fixings_or_the_row(row, closes, state):
    payoff = payoff_of(row, closes)
    assert {name: getattr(payoff, name).item() for name in state} == pytest.approx(state, rel=1e-5)


FOUR_DAYS = dict.fromkeys(["01-22", "01-23", "01-26", "01-27"])


@pytest.mark.parametrize(
    ("row", "closes", "message"),
    [
        (PHOENIX, flat(B=FOUR_DAYS), "no close for B on 2026-01-22"),
        (PHOENIX, flat(A={"02-02": None}), "no close for A on 2026-02-02"),
        (PHOENIX, flat(A={"01-06": 80, "02-02": None} | FOUR_DAYS), "no close for A on 2026-02-02"),
        (PHOENIX | {"knocked_in": "no"}, {"A": {}, "B": {}}, "give the trade its missed_coupons"),
        (PHOENIX | {"knocked_in": "no"}, flat(A={"01-06": 80} | FOUR_DAYS), "is no in the row, but yes"),
        (PHOENIX | {"knocked_in": "no"}, flat(A={"01-19": None, "02-03": 80}, B={"01-19": 120}), "but yes"),
        (PHOENIX | {"knocked_in": "yes"}, flat(), "is yes in the row, but no"),
        (PHOENIX | {"missed_coupons": 2}, flat(A={"02-02": 90}), "is 2 in the row, but 1"),
        (PHOENIX | {"autocall_level": "1.05|1"}, flat(), "2 entries, for 4"),
        (PHOENIX | {"autocall_level": "1.15|1.1|105|1"}, flat(), "different units"),
        (PHOENIX | {"knocked_out": "yes"}, flat(), "could mean that it was called"),
        (PHOENIX | {"observation_dates": "2026-02-16|2026-03-02", "autocall_level": 1}, flat(), "missed"),
        (PHOENIX | {"memory": None, "missed_coupons": 1}, flat(A={"02-02": 90}), "but memory is not"),
        (PHOENIX | {"monitoring_dates": "dayly"}, flat(), "a tenor such as 3M"),
        (PHOENIX | {"monitoring_dates": 12}, flat(A={"01-06": 80}), "is a count"),
        (TRADES[1] | {"monitoring_dates": DAYS[-1]}, {"A": {}, "B": {}}, "no close for A on 2026-01-19"),
        (TRADES[1] | {"observation_dates": None}, flat(), "observation_dates is missing"),
        (BARRIER, flat(A=FOUR_DAYS), "no close for A on 2026-01-22"),
        (BARRIER | {"issue_date": "2026-02-09"}, {"A": {}}, "no close for A on 2026-02-10"),
        (BARRIER | CONTINUOUS, flat(), "may have been hit"),
        (BARRIER | CONTINUOUS | {"knocked_in": "no"}, flat(A={"01-20": 84}), "is no in the row, but yes"),
        (LOOKBACK | CONTINUOUS, flat(), "Give running_min"),
        (LOOKBACK | CONTINUOUS | {"running_min": 90}, flat(A={"01-20": 84}), "is 90 in the row, but 84"),
        (ASIAN | {"past_fixings": "100|101"}, flat(), "is 100.5 in the row, but 100"),
        (ASIAN | {"past_fixings": "100"}, {"A": {}}, "has 2 date(s) before today"),
        (ASIAN | {"fixings": "2026-02-16|2026-03-02"}, flat(), "fixings so far"),
        (ASIAN | {"fixings": "2026-02-02|2026-01-19"}, flat(), "2026-01-19 after 2026-02-02"),
        (CLIQUET, flat(A={"01-19": None}), "no close for A on 2026-01-19"),
        (CLIQUET | {"reset_dates": "2026-02-16|2026-03-02"}, flat(), "returns so far"),
        (VARIANCE | {"issue_date": "2026-01-06"}, flat(A={"01-06": None}), "no close for A on 2026-01-06"),
        (FORWARD_START | {"start": "2026-02-20", "start_spot": 97}, flat(), "still to come"),
        ({"product": "call", "strike": 100, "knocked_in": "yes"}, flat(), "keeps no knocked_in"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_past_that_is_not_certain_is_refused(row, closes, message):
    book = read([row], closes)
    assert message in book.sheet.faults[0] and not book.blocks


def test_a_tenor_counts_back_from_the_expiry_and_moves_off_weekends():
    row = ASIAN | {"issue_date": "2026-02-27", "expiry": "2027-03-01", "fixings": "3M"}
    today = datetime.date(2026, 2, 27)
    times = payoff_of(row | {"expiry": "2026-10-31"}, flat(), today).fixings
    assert [str(today + datetime.timedelta(round(365 * time))) for time in times] == [
        "2026-04-30",
        "2026-07-31",
        "2026-10-31",
    ]
    # A Sunday, two days after the issue, is no period.
    assert np.multiply(payoff_of(row, flat(), today).fixings, 365) == pytest.approx([94, 186, 277, 367])
    monthly = payoff_of(row | {"expiry": "2026-05-04", "fixings": "Monthly"}, flat(), today).fixings
    assert np.multiply(monthly, 365) == pytest.approx([38, 66])


def test_a_trade_that_has_ended_is_worth_nothing_and_says_why():
    closes = flat(A={"01-06": 80, "01-19": 120, "01-20": None, "02-02": 120}, B={"01-19": None, "02-02": 111})
    rows = [PHOENIX, KNOCK_OUT, TRADES[9], {"product": "call", "strike": 1, "expiry": "2026-02-10"}]
    rows.append(
        PHOENIX | {"initial_fixings": "100|105"}
    )  # like the first, and may have been called in the gap
    shocks = pd.DataFrame({"scenario": ["fall"], "underlying": "*", "spot_change": -0.2, "vol_change": -0.1})
    priced = pn.price_book(table(rows), market=market(closes, TODAY), greeks=True, scenarios=shocks)
    assert "no close for B on 2026-01-19" in priced["status"][4]
    priced = priced[:4]
    assert priced["method"].tolist() == ["called", "knocked_out", "touched", "expired"]
    assert priced["status"].tolist() == ["ok"] * 4
    for name in ("price", "error", "delta", "gamma", "vega", "theta", "rho", "delta_error", "fall"):
        assert not np.hstack(priced[name]).any()


def test_a_payment_that_is_due_today_counts():
    closes = flat(A={"02-02": 90, "02-16": 106}, B={"02-16": 107})
    priced = pn.price_book(table([PHOENIX]), market=market(closes, datetime.date(2026, 2, 16)))
    assert priced["price"][0] == pytest.approx(1 + 2 * 0.05)


def test_a_coupon_stops_accruing_on_the_day_of_the_call():
    closes = flat(A={"02-16": 106}, B={"02-16": 107})
    priced = pn.price_book(
        table([TRADES[1]]), market=market(closes, datetime.date(2026, 2, 16)), greeks=True, tolerance_bp=40
    )
    assert (priced["price"][0], priced["theta"][0]) == pytest.approx((1 + 0.3 * 42 / 365, 0), abs=1e-9)


@pytest.mark.parametrize("terms", [PHOENIX, {"product": "put", "strike": 1, "notional": 1e6}])
def test_fractions_beside_spots_that_are_prices_need_initial_fixings(terms):
    row = TRADE | terms | {"initial_fixings": None, "issue_date": None, "spot": 100}
    found = pn.price_book(pd.DataFrame([row]), date=DAYS[0]).iloc[0]
    assert np.isnan(found["price"]) and "Give initial_fixings" in found["status"]
