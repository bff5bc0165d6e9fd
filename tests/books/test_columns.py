"""No column that could change a trade's value is passed over."""

from dataclasses import dataclass

import pandas as pd
import pytest

import pricing_nn as pn
from pricing_nn.books.book import Book
from pricing_nn.books.labels import read_labels
from pricing_nn.books.reading.vocabulary import resemblance
from pricing_nn.cli.main import main

CALL = {"product": "call", "spot": 100, "strike": 100, "maturity": 1, "rate": 0.03, "vol": 0.2}
CALL_PRICE, PUT_PRICE = 9.413403, 6.457957  # Black-Scholes
NOTE = CALL | {
    "product": "autocallable",
    "coupon": 0.12,
    "barrier": 75,
    "autocall_level": 100,
    "monitoring_dates": "1|",
}

TERMS = """weight, wieght, Wgt, Basket Weights, dividend_rate, Div Yld, DIVYLD, dividned, Dividende, divs, q, yeild,
borrow cost, repo, cost of carry, stirke, Strike Price, strikepx, Strike (USD), K, moneyness, ki_barrier, KI, KO Level,
kibarrier, barier, Knock-In, knock_in_status, Barrier Hit?, protection, Cpn, cupon, Note Coupon, missed_coupons,
coupon_barrier, period_coupon, memory, Call Trigger, AutoCall, running_average, past_fixings, Avg Price,
dividend_dates, dividend_amounts, ex_dividend_date, ex_date, cap, Cap Level, floor, local_cap, global_floor,
participation, partcipation, leverage, gearing, conversion ratio, quanto, foreign_rate, fx_vol, fx_corr, FX, fxrate,
ccy pair, settlement ccy, dynamics, model, variance, mean_variance, reversion, vol_of_vol, spot_vol_corr, v0, kappa,
heston_theta, hurst, sigma, Implied Vol, volatilty, correlation, corr_12, r, risk free rate, discount factor,
day count, reset_dates, start, start_date, strike_date, lower_barrier, upper_barrier, expiry_time, Tenor,
payment_date, Trade Size, amount, shares, quantiy, Quantité, Qty (000), notional_usd, sdie, is_put, payout,
exercise price, spot ref, rebait, forward"""
NOTES = """id, trade_id, TradeID, desk, book, portfolio, trader, counterparty, cpty, comments, notes, Note, description,
ticker, symbol, ISIN, CUSIP, trade_date, trade time, settlement_date, as_of, currency, ccy, source, vol_source,
basket_id, position_id, comment on barrier, short name, strategy, strat, account, broker, exchange, venue, sector,
region, country, issuer, director, credit rating, custom_field_1, height, coverage, quality, contract, contract no,
ref, reference, version, created_at, updated_by, legal entity, cost center, cost basis, avg cost, premium,
premium amount, commission rate, fee, bid, ask, bid size, last, close, trade price, market value, mtm, pnl,
open interest, market cap, position value, cash delta, Unnamed: 0, index, category, class, asset class, location,
capital, corporate action, check, check_tol, check_greeks, interval, expected, tolerance, how, kind, flag, active,
approved, confirmed, internal ref, national id, execution venue, export date, risk class, state, row, line, leg,
Händler, Kommentar, Bemerkung, Depot, Währung, Datum, date, time, sort order, group, team, user, system, mid,
branch, party, creation date, input by, output, quant, stats, year, revision, notional ccy, premium currency"""


def listed(text):
    return [header.strip() for header in text.replace("\n", " ").split(",")]


def read(*changes, base=CALL, **options):
    return Book(pd.DataFrame([base | change for change in changes], dtype=object), None, **options)


def test_terms_are_told_from_notes():
    assert [header for header in listed(TERMS) if not resemblance(header)] == []
    assert [header for header in listed(NOTES) if resemblance(header)] == []


@pytest.mark.parametrize(
    "term", ["dividend", "barrier", "participation", "notional", "multiplier", "weights"]
)
def test_any_slip_after_the_first_letter_is_noticed(term):
    for k in range(1, len(term) - 1):
        dropped, doubled = term[:k] + term[k + 1 :], term[: k + 1] + term[k:]
        swapped, wrong = term[:k] + term[k + 1] + term[k] + term[k + 2 :], term[:k] + "z" + term[k + 1 :]
        assert all(resemblance(slip) == resemblance(term) for slip in (dropped, doubled, swapped, wrong))


def test_a_lookalike_refuses_just_the_rows_that_fill_it_unless_it_is_kept():
    rows = [{"desk": "A"}, {"Div Yld": "5%", "cap": 120}, {"cap": "n/a"}]
    book = read(*rows)
    assert list(book.sheet.faults) == [1] and book.unread == ["desk", "Div Yld", "cap"]
    assert all(words in book.sheet.faults[1] for words in ("'Div Yld' looks like a dividend", '--keep "cap"'))
    assert "Div Yld" not in read(*rows, keep=["div_yld"]).sheet.faults[1]
    assert not read(*rows, keep=["Div Yld", "cap"]).sheet.faults


def test_keep_makes_a_note_of_a_column_that_would_be_read():
    book = read({"dividend": "ask Ana", "Qty": 7, "barrier": 80}, keep=["dividend", "qty", "barrier"])
    assert book.unread == ["dividend", "Qty", "barrier"] and book.holding.tolist() == [1]
    assert book.blocks[0].trades.market.dividend.item() == 0
    for name, message in [("Div", "is no column"), ("spot", "Leave it out")]:
        with pytest.raises(pn.InvalidInput, match=message):
            read({}, keep=[name])


@pytest.mark.parametrize(
    ("change", "value"),
    [
        ({"position": 10, "side": "sell"}, -10 * CALL_PRICE),
        ({"position": -1, "Multiplier": 100, "Side": "Short"}, -100 * CALL_PRICE),
        ({"Qty": "1,200", "B/S": "B", "Contract Size": 10}, 12_000 * CALL_PRICE),
        ({"Quantity": 3, "position": 3, "Long/Short": "S"}, -3 * CALL_PRICE),
        (
            {"initial_fixings": 100, "strike": "100%", "Notional": "2,000,000", "side": "SLD"},
            -20_000 * CALL_PRICE,
        ),
        ({"product": "European", "Put/Call": "P"}, PUT_PRICE),
        ({"product": "Option", "Type": "Call", "Exercise Style": "E"}, CALL_PRICE),
        ({"product": "European Put", "right": "PUT", "type": "OTC"}, PUT_PRICE),
    ],
)
def test_sizes_sides_and_rights_are_read(change, value):
    assert pn.price_book(pd.DataFrame([CALL | change]))["value"][0] == pytest.approx(value, rel=1e-6)


@pytest.mark.parametrize(
    ("change", "product"),
    [
        ({"product": "P", "style": "American"}, "american_put"),
        ({"exercise": "A"}, "american_call"),
        ({"product": "option", "option_type": "American put"}, "american_put"),
        ({"product": "Asian", "C/P": "C", "fixings": 4}, "asian_call"),
        ({"product": "bermudan", "cp": "p", "exercise_dates": 4}, "bermudan_put"),
    ],
)
def test_columns_complete_a_products_name(change, product):
    assert read(change).blocks[0].trades.contract.product == product


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"option_type": "put"}, "option_type is 'put', but the product is call"),
        ({"type": "P"}, "type is 'P', but the product is call"),
        ({"product": "american_call", "exercise": "European"}, "but the product is american_call"),
        ({"product": "european_call", "exercise": "American"}, "but the product is call"),
        ({"style": "Asian"}, "but the product is call"),
        ({"option_type": "capped"}, "Write put or call"),
        ({"Art": "American Put"}, "'Art' is 'American Put'"),
        ({"Action": "SELL"}, "'Action' is 'SELL'"),
        ({"product": "P"}, "whether it is European or American"),
        ({"product": "option", "right": "C"}, "whether it is European or American"),
        ({"product": "barrier"}, "whether it is a put or a call"),
        ({"product": "FUT"}, "settled daily, which is not supported"),
        ({"position": 2, "qty": 3}, "position and qty disagree"),
        ({"position": -2, "side": "buy"}, "bought, but its position"),
        ({"side": "2"}, "Write buy or sell"),
        ({"multiplier": 0}, "above 0"),
        ({"notional": 1e6}, "not per unit of notional"),
        ({"product": "cash_or_nothing_call", "cash": 1e6, "notional": 1e6}, "not per unit of notional"),
        (NOTE | {"position": -1, "notional": -1e6}, "both negative"),
        (NOTE | {"knocked_in": "soon"}, "Write yes or no"),
        (NOTE | {"barrier": 0.6}, "different units"),
        (NOTE | {"spot": 1, "strike": 1, "barrier": 0.6}, "different units"),
        (NOTE | {"maturity": 1096 / 365}, "within two weeks of the issue"),
        (NOTE | {"Status": "Knocked In"}, "past events"),
        ({"position": 10, "Action": "SLD"}, "the other sign"),
        ({"position": 10, "Trans Code": "S"}, "the other sign"),
        ({"position": 10, "Kind": "Sell to Close"}, "the other sign"),
        ({"Qtty": 10}, "a size or a side"),
        ({"Open Size": 10}, "a size or a side"),
        ({"Type": "PUTS"}, "PUTS"),
        (NOTE | {"coupon": None, "barrier": None}, "barrier and coupon are missing"),
        (NOTE | {"corr": "0.5|0.4|0.3"}, "corr has several"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_contradiction_refuses_its_row(change, message):
    book = read({}, change)
    assert list(book.sheet.faults) == [1] and message in book.sheet.faults[1]
    assert [block.rows.tolist() for block in book.blocks] == [[0]]


@pytest.mark.parametrize("spelling", ["DownOut", "DOWNOUT", "Down & Out", "down-and-out", "DO", "DAO"])
def test_a_dated_down_and_out(spelling):
    # QuantLib's AnalyticBarrierEngine gives 18.40537.
    row = {"product": "barrier_call", "spot": 577, "strike": 770, "rate": "0.175%", "vol": "43.56%"}
    row |= {"expiry": "25/11/2021", "barrier": 400, "barrier_type": spelling, "monitoring": "continuous"}
    assert pn.price_book(pd.DataFrame([row]), date="2021-06-01")["price"][0] == pytest.approx(
        18.40537, abs=2e-5
    )


def test_a_note_and_a_worst_of_put_on_one_underlying():
    note = NOTE | {"spot": 90, "vol": 0.25, "rate": 0.025, "maturity": 2, "observation_dates": 4}
    put = CALL | {"product": "worst_of_barrier_put", "barrier": 100, "monitoring_dates": "1|"}
    rows = pd.DataFrame([note | {"monitoring_dates": "2|", "notional": 1000}, put], dtype=object)
    priced = pn.price_book(rows, tolerance_bp=5)
    assert priced["value"][0] == pytest.approx(919.6135, abs=0.7)  # by an independent Sobol simulation
    assert priced["value"][1] == pytest.approx(PUT_PRICE, abs=0.07)  # a barrier at the strike changes nothing


def test_underlying_in_the_singular_is_shocked():
    shocks = pd.DataFrame({"scenario": ["wiped out"], "underlying": "A", "spot_change": "-100%"})
    priced = pn.price_book(pd.DataFrame([CALL | {"Underlying": "A"}]), scenarios=shocks)
    assert priced["wiped out"][0] == pytest.approx(-CALL_PRICE)


def test_a_result_prices_again_but_a_term_added_to_it_is_noticed(tmp_path):
    paths = [str(tmp_path / f"{k}.csv") for k in range(4)]
    pd.DataFrame([CALL | {"qty": -2}]).to_csv(paths[0], index=False)
    shocks = pd.DataFrame({"scenario": ["vol up", "spot -10%"], "underlying": "*", "vol_change": 0.01})
    shocks.to_csv(tmp_path / "shocks.csv", index=False)
    for book, result in zip(paths, paths[1:]):  # noqa: RUF007
        assert (
            main(["price", book, "--greeks", "--scenarios", str(tmp_path / "shocks.csv"), "-o", result]) == 0
        )
    result = pd.read_csv(paths[-1])
    assert result["value"][0] == pytest.approx(-2 * CALL_PRICE)
    assert "'cap'" in Book(result.assign(cap=120), None).sheet.faults[0]


def test_a_users_field_takes_over_a_column_for_its_own_rows():
    @dataclass(frozen=True)
    class Geared(pn.Payoff):
        multiplier: float = 1.0
        option_type: str = "plain"
        floored: bool = True
        n_assets = 1

        def __call__(self, spot):
            return self.multiplier * spot[..., 0]

    @dataclass(frozen=True)
    class Dated(Geared):
        expiry: float = 1.0

    own = {"product": "geared", "strike": None, "multiplier": 3, "option_type": "capped", "floored": "No"}
    book = read(own, {"multiplier": 100}, own | {"product": "dated"}, payoffs=[Geared, Dated])
    payoff = book.blocks[0].trades.payoff
    assert (payoff.multiplier.item(), payoff.option_type, payoff.floored) == (3, "capped", False)
    assert book.holding[:2].tolist() == [1, 100]
    assert list(book.sheet.faults) == [2] and "Rename the field" in book.sheet.faults[2]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (
            {"id": [1, 2], "Qty": 5, "kappa": 1.5, "implied_vol": [0.2, 0.3], "fixings": "0.25|0.5|0.75|1"},
            None,
        ),
        ({"Div Yld": 0.05}, "'Div Yld' looks like a dividend"),
        ({"kappa": [1, 2]}, "'kappa' looks like"),
        ({"option_type": ["call", "put"]}, "line 3: option_type is 'put'"),
        ({"product": "call"}, "product is not asian_call"),
        ({"barrier": 0.8}, "barrier is filled in"),
        ({"average": "geometric"}, "average is not that of the contract"),
        ({"fixings": 12}, "fixings is not that of the contract"),
        ({"expiry": "2027-01-15"}, "Give maturity"),
        ({"initial_fixings": 2}, "Divide the spots"),
    ],
)
def test_labels_ignore_no_term(columns, message, tmp_path):
    problem = pn.Problem(pn.Contract(pn.AsianCall(fixings=4)), pn.GBM(0.2, 0.03), pn.Range(0.8, 1.2), 1)
    pd.DataFrame({"spot": [0.9, 1.1], "price": [0.01, 0.12]} | columns).to_csv(
        tmp_path / "p.csv", index=False
    )
    if message is None:
        assert read_labels(tmp_path / "p.csv", problem)[1].tolist() == [0.01, 0.12]
    else:
        with pytest.raises(pn.InvalidInput, match=message):
            read_labels(tmp_path / "p.csv", problem)
