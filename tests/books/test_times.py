"""Dates, times of day, and trades that began before today."""

import datetime

import numpy as np
import pandas as pd
import pytest

import pricing_nn as pn
from pricing_nn.books.book import Book
from pricing_nn.books.dates import DateStyle

CALL = {"product": "call", "spot": 4500, "strike": 4500, "rate": 0.05, "vol": 0.2}
TODAY = "2026-03-02"
NOTE = {
    "product": "autocallable",
    "spot": "2|2",
    "strike": 1,
    "vol": 0.15,
    "rate": 0.025,
    "corr": 0.5,
    "expiry": "2027-09-10",
    "coupon": 0.09,
    "barrier": 0.6,
    "autocall_level": 1,
    "observation_dates": "2026-09-10|2027-09-10",
    "monitoring_dates": "2027-09-10",
}
LIVE = {"maturity": 1, "issue_date": "2025-09-01"}
BARRIER = LIVE | {
    "product": "barrier_call",
    "barrier": 4000,
    "barrier_type": "down_out",
    "monitoring_dates": 12,
}
CONTINUOUS = {"monitoring": "continuous", "monitoring_dates": ""}
LOOKBACK = LIVE | {"product": "fixed_lookback_call", "monitoring_dates": 12}


def read(row, date=TODAY):
    return Book(pd.DataFrame([CALL | row], dtype=object), date)


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M",
        "%Y-%m-%d %H:%M:%S.000",
        "%d.%m.%Y %Hh%M",
        "%a %b %d %H:%M:%S %Y",
        "%A, %B %d, %Y at %I:%M %p",
        "%d%b%y %I:%M%p",
        "%Y%m%d;%H%M%S",
        "%Y-%b-%d (%a) %H:%M",
    ],
)
def test_any_moment_survives_any_spelling(form):
    for minutes in np.random.default_rng(0).integers(0, 30_000_000, 50).tolist():
        when = datetime.datetime(2005, 1, 1) + datetime.timedelta(minutes=minutes)
        moment = DateStyle().moment(f"{when:{form}}")
        assert datetime.datetime.combine(moment.day, datetime.time()) + moment.clock == when


def test_one_clear_date_settles_the_order_of_the_others():
    assert DateStyle.of(["17/12/2027 16:00"]).moment("03/04/2027").day == datetime.date(2027, 4, 3)
    assert DateStyle.of(["1|12/17/2027"]).moment("03/04/2027").day == datetime.date(2027, 3, 4)
    for others in (["17/12/2027", "12/17/2027"], ["2027-12-17"]):
        with pytest.raises(ValueError, match="first or second"):
            DateStyle.of(others).moment("03/04/2027")


@pytest.mark.parametrize(
    ("date", "expiry", "hours"),
    [
        ("2021-07-15T09:30", "2021-07-15 16:00", 6.5),
        ("2021-07-15 00:00", "15 Jul 2021 4pm", 16),
        (datetime.datetime(2021, 7, 15, 9, 30), pd.Timestamp("2021-07-16 08:00"), 22.5),
        ("2021-07-15 06:00", "44392.75", 12),
        ("2021-07-15T13:30Z", "Thu Jul 15 2021 16:00:00 GMT-0400 (Eastern Daylight Time)", 6.5),
        (pd.Timestamp("2021-07-15 15:30", tz="Europe/Paris"), pd.Timestamp("2021-07-15 16:00-04:00"), 6.5),
        ("2021-07-16 01:00+0900", "2021-07-15 16:00-04:00", 4),
        ("2021-07-15 09:30-04:00", pd.Timestamp("2021-07-16 00:00Z"), 10.5),
        ("2021-07-15 09:30 ET", "2021-07-15 16:00 ET", 6.5),
        ("2021-07-15", "2021-07-16 16:00 CET", 24),
        ("2021-07-15 09:30", "2021-07-17", 48),
        (datetime.date(2021, 7, 15), "2021-07-15 00:00:00", 0),
        (pd.Timestamp("2021-07-15"), 44392, 0),
    ],
)
def test_times_of_day_count(date, expiry, hours):
    assert read({"expiry": expiry}, date).blocks[0].trades.maturity.item() * 365 * 24 == pytest.approx(hours)


@pytest.mark.parametrize(
    ("row", "date", "price"),  # Black-Scholes
    [
        ({"expiry": "2021-07-15 16:00"}, "2021-07-15T09:30", 9.863921),
        ({"expiry": "2021-07-15 16:00", "maturity": 0}, "2021-07-15T09:30", 9.863921),
        ({"expiry": "Mon Feb 07 2022", "strike": 4400, "vol": 0.4075}, "2022-02-04", 127.7689),
        ({"expiry": "2022-02-07", "strike": 2400, "vol": 4.285}, "2022-02-04", 2128.562),
    ],
)
def test_short_dated_prices(row, date, price):
    market = {"spot": 4500.5298, "rate": 0.001} if "strike" in row else {}
    priced = pn.price_book(pd.DataFrame([CALL | market | row]), date=date)
    assert priced["price"][0] == pytest.approx(price, rel=1e-6)


@pytest.mark.parametrize(
    ("row", "date", "message"),
    [
        ({"expiry": "2026-03-02 16:00"}, TODAY, "--date has no time of day"),
        ({"expiry": "2026-03-02"}, "2026-03-02 09:30", "may or may not have passed"),
        ({"expiry": "2026-03-02 09:00"}, "2026-03-02 09:30", "it has expired"),
        ({"expiry": "2026-03-03 16:00Z"}, "2026-03-02 09:30", "time zones"),
        ({"expiry": "2026-03-03 16:00 EST"}, "2026-03-02 09:30 CET", "time zones"),
        ({"expiry": "2026-03-03 25:00"}, TODAY, "not a date"),
        ({"expiry": "Fri Mar 03 2026"}, TODAY, "is a Tuesday"),
        ({"maturity": 1, "issue_date": "2026-03-03"}, TODAY, "starts later"),
        (NOTE | {"issue_date": "2024-09-10", "elapsed": 1}, TODAY, "elapsed and issue_date disagree"),
        (NOTE | {"elapsed": -1}, TODAY, "elapsed is negative"),
        (BARRIER | CONTINUOUS, TODAY, "may have been hit"),
        (BARRIER, None, "Add --date"),
        (LOOKBACK, TODAY, "Give running_max"),
        (LIVE | {"product": "asian_call", "fixings": 12}, TODAY, "fixings so far"),
    ],
)
def test_an_unclear_time_or_a_missing_history_is_refused(row, date, message):
    book = read(row, date)
    assert message in book.sheet.faults[0] and not book.blocks


@pytest.mark.parametrize(
    "row",
    [
        LIVE,
        LIVE | {"product": "american_put"},
        BARRIER,
        BARRIER | CONTINUOUS | {"knocked_in": "no"},
        BARRIER | CONTINUOUS | {"issue_date": TODAY},
        LOOKBACK | {"running_max": 4600},
    ],
)
def test_an_issue_date_that_hides_no_history_is_harmless(row):
    assert read(row).blocks[0].trades.maturity.item() == 1


def test_a_live_note_accrues_from_its_issue():
    rows = [NOTE | {"issue_date": "2024-09-10"}, NOTE | {"elapsed": 538 / 365, "monitoring_dates": 6}, NOTE]
    priced = pn.price_book(pd.DataFrame(rows), date=TODAY, tolerance_bp=5)
    # It is certain to be called in 192 days, two years after its issue.
    paid = 1 + 0.09 * np.array([2, 2, 192 / 365])
    assert priced["price"].tolist() == pytest.approx(paid * np.exp(-0.025 * 192 / 365), abs=1e-5)


def test_a_schedules_plain_dates_take_the_expirys_time_of_day():
    row = NOTE | {
        "expiry": "2027-09-10 16:00",
        "issue_date": "2024-09-10",
        "observation_dates": "46275|46640",
    }
    trades = read(row, "2026-03-02 18:00").blocks[0].trades
    first, last = trades.payoff.observation_dates
    assert (first * 365, last) == pytest.approx((192 - 2 / 24, trades.maturity.item()))
    assert trades.payoff.elapsed.item() + first == pytest.approx(2)
