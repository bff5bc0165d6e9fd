"""Products with a memory: against plain loops, exact identities, and their own replayed pasts."""

import math
import pickle
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
import torch
from doc_examples import code
from scipy.stats import multivariate_normal, norm

import pricing_nn as pn
from pricing_nn.contracts import Grid, Path
from pricing_nn.problem import Trades
from pricing_nn.problem.spec import from_spec, to_spec

RATE = 0.03
MARKET = pn.GBM(0.3, RATE, 0.01)
QUARTERS = (0.25, 0.5, 0.75, 1.0)
LEVELS = [1.1, 1.05, 1.0, 0.9]
NOTE = {"barrier": 0.8, "observation_dates": QUARTERS, "monitoring_dates": 12}
PHOENIX = pn.Phoenix(period_coupon=0.03, coupon_barrier=0.9, autocall_level=LEVELS, memory=True, **NOTE)


@dataclass(frozen=True)
class RangeCoupons(pn.Stepwise):
    """A user's own, whose memory is no field, and which takes every event for a coupon date."""

    coupon_dates: pn.Dates = 4
    monitoring_dates: pn.Dates = 12
    memory = ("missed",)

    def advance(self, memory, seen, terms):
        calm = (seen.low.amin(-1) > 0.85) & (seen.high.amax(-1) < 1.2)
        owed = memory["missed"] + 1
        return {"missed": owed * ~calm}, 0.02 * owed * calm


def monthly_spots(d, n=200):
    """(n, 13, d), from 1."""
    moves = 0.08 * np.random.default_rng(0).standard_normal((n, 12, d))
    return torch.tensor(np.exp(np.pad(moves, ((0, 0), (1, 0), (0, 0))).cumsum(1)))


def paid(payoff, spots):
    """(n,): the present value along each of n monthly histories, taken as one path of n trades."""
    maturity = (spots.shape[1] - 1) / 12
    grid = Grid.of({"months": spots.shape[1] - 1}, maturity)
    bound = Trades.of(pn.Contract(payoff), MARKET, spots[:, 0], spots.new_full((1,), maturity)).payoff
    times = maturity * grid.times(spots)[None]
    return math.exp(-RATE * maturity) * bound(Path(spots[None], times, grid, times[:, :1], RATE * times))[0]


def price(payoff, spot=1.0, maturity=1.0, market=MARKET, tolerance_bp=3):
    return pn.classical_price(pn.Contract(payoff), market, [spot], maturity, tolerance_bp=tolerance_bp)


def phoenix_by_loop(worst, has_memory, missed, knocked_in):
    value = 0.0
    for month in range(1, 13):
        discount = math.exp(-RATE * month / 12)
        knocked_in = knocked_in or worst[month] <= 0.8
        if month % 3:
            continue
        if worst[month] >= 0.9:
            value += discount * 0.03 * (1 + missed if has_memory else 1)
            missed = 0
        else:
            missed += 1
        if worst[month] >= LEVELS[month // 3 - 1]:
            return value + discount
    return value + discount * (min(1, worst[12]) if knocked_in else 1)


@pytest.mark.parametrize("state", [(True, 0, False), (False, 2, False), (True, 3, True)])
def test_a_phoenix_pays_as_a_plain_loop_does(state):
    spots = monthly_spots(2)
    note = replace(PHOENIX, memory=state[0], missed_coupons=state[1], knocked_in=state[2])
    expected = [phoenix_by_loop(worst, *state) for worst in spots.amin(2).tolist()]
    assert paid(note, spots).tolist() == pytest.approx(expected, abs=1e-12)


def test_cliquets_and_variance_swaps_pay_as_written():
    spots = monthly_spots(1)
    growth = (spots[:, 1:, 0] / spots[:, :-1, 0]).numpy()
    cliquet = pn.Cliquet(12, -0.03, 0.05, 0.0, 0.2)
    expected = (growth - 1).clip(-0.03, 0.05).sum(1).clip(0, 0.2)
    assert paid(cliquet, spots).numpy() == pytest.approx(math.exp(-RATE) * expected)
    forward_start = pn.Cliquet((0.25, 0.5))
    expected = spots[:, 6, 0] / spots[:, 3, 0] - 1
    assert paid(forward_start, spots).numpy() == pytest.approx(math.exp(-RATE) * expected.numpy())
    expected = 252 * (np.log(growth) ** 2).mean(1) - 0.3**2
    assert paid(pn.VarianceSwap(0.3, 12), spots).numpy() == pytest.approx(math.exp(-RATE) * expected)


REPLAYED = [
    PHOENIX,
    pn.Autocallable(autocall_level=LEVELS, elapsed=0.5, **NOTE),
    pn.ReverseConvertible(**NOTE),
    pn.WorstOfBarrierPut(barrier=0.8, monitoring_dates=(0.25, 0.5)),
    pn.Cliquet(4, -0.03, 0.05, 0.0),
    pn.Cliquet((0.25, 0.5, 1.0), local_cap=0.1),
    pn.VarianceSwap(0.3, 12),
    pn.AsianCall(fixings=6),
    pn.AsianPut(fixings=(0.25, 0.5), past_fixings=[0.9, 1.2]),
    pn.AsianStrikePut(fixings=4, average="geometric"),
    RangeCoupons(),
]


@pytest.mark.parametrize("payoff", REPLAYED, ids=lambda payoff: payoff.product())
def test_the_past_and_what_is_left_pay_what_the_whole_does(payoff):
    spots = monthly_spots(payoff.n_assets or 2)
    whole = paid(payoff, spots)
    cash = torch.zeros_like(whole)
    alive = torch.ones_like(whole)
    today = 0
    for month in (2, 3, 5, 6, 8, 11, 13):
        maturity, years = (12 - today) / 12, (month - today) / 12
        months = [today + round(12 * date) for date in payoff.past_dates(maturity, years)]
        replay = payoff.replayed(spots[:, months], maturity, years)
        cash += alive * (replay.payments @ torch.exp(-RATE * (today / 12 + cash.new_tensor(replay.dates))))
        alive *= ~replay.ended
        payoff, today = pickle.loads(pickle.dumps(replay.payoff)), month
        left = alive * math.exp(-RATE * month / 12) * paid(payoff, spots[:, month:]) if month < 12 else 0
        assert (cash + left).numpy() == pytest.approx(whole.numpy(), abs=1e-12), month
    assert not alive.any()


def test_a_replay_says_how_the_trade_stands():
    note = replace(PHOENIX, monitoring_dates=(0.1, 0.55))
    assert note.past_dates(1, 0.6) == pytest.approx((0.1, 0.25, 0.5, 0.55))
    live = note.replayed([[1.0], [0.95], [0.85], [0.7]], 1, 0.6)
    assert (live.payoff.knocked_in, live.payoff.missed_coupons, live.payoff.elapsed) == (1, 1, 0.6)
    assert (live.payoff.autocall_level, *live.payoff.call_steps) == pytest.approx((1, 1, 0.9))
    assert live.cash.item() == 0.03 and live.reasons == ("",)

    called = note.replayed([[1.0], [0.85], [1.05], [math.nan]], 1, 0.6)
    assert called.cash.item() == pytest.approx(1.06)
    assert called.reasons == ("called",) and called.ended_at.item() == 0.5
    with pytest.raises(pn.InvalidInput, match=r"NaN at 0\.25"):
        note.replayed([[1.0], [math.nan], [1.05], [1.0]], 1, 0.6)


def test_a_phoenix_that_is_never_called_is_a_bond_and_digitals():
    note = pn.Phoenix(1, 0.05, 0.9, 100.0, 0.0, observation_dates=4, monitoring_dates=1)
    digitals = price(pn.CashOrNothingCall(strike=0.9, cash=0.05), maturity=np.array(QUARTERS))
    found = price(note, tolerance_bp=0.3)
    assert found.value == pytest.approx(math.exp(-RATE) + digitals.value.sum(), abs=found.error.item() + 1e-7)


@pytest.mark.parametrize("knocked_in", [0, 1])
def test_a_reverse_convertible_is_a_bond_less_a_barrier_put(knocked_in):
    bond = math.exp(-RATE) + sum(0.02 * math.exp(-RATE * date) for date in QUARTERS)
    put = pn.Put() if knocked_in else pn.BarrierPut(1, 0.8, "down_in", monitoring_dates=12)
    found = price(pn.ReverseConvertible(knocked_in=knocked_in, **NOTE))
    assert found.value == pytest.approx(bond - price(put).value, abs=found.error.item() + 1e-6)
    found = price(pn.WorstOfBarrierPut(1, 0.8, 12, knocked_in=knocked_in))
    assert found.value == pytest.approx(price(put).value, abs=found.error.item() + 1e-6)


def simulated(payoff):
    """The same payoff in a subclass, which only plain simulation serves."""
    return type("Own", (type(payoff),), {})(**vars(payoff))


@pytest.mark.parametrize(
    "payoff",
    [
        pn.Cliquet(4, -0.03, 0.05),
        pn.Cliquet((0.2, 0.5, 0.9), local_cap=0.1),
        pn.Cliquet((0.2, 1.0), local_floor=0.0, last_fixing=0.9, past_returns=0.07),
        pn.VarianceSwap(0.3, (0.1, 0.11, 0.12), last_fixing=1.02, past_squares=0.02, past_count=50),
        pn.AsianCall(fixings=(0, 0.5, 1), average="geometric", past_fixings=[0.8, 1.1]),
        pn.AsianStrikePut(fixings=3, average="geometric", past_fixings=[1.3]),
    ],
    ids=lambda payoff: payoff.product(),
)
def test_formulas_agree_with_simulation_under_curves(payoff):
    market = pn.GBM(pn.Curve([0.3, 1], [0.2, 0.3]), pn.Curve([0.5, 1], [0.01, 0.04]), 0.02)
    exact, found = price(payoff, market=market), price(simulated(payoff), market=market)
    assert exact.error < 1e-9
    assert found.value == pytest.approx(exact.value, abs=found.error.item())


def test_a_new_variance_swap_has_its_volatilitys_vega_and_no_delta():
    market = pn.GBM(0.2, 0.02)  # whose log spot has no drift
    greeks = pn.classical_greeks(pn.Contract(pn.VarianceSwap(0.1)), market, [50], 1)
    scale = math.exp(-0.02) * 252 / 261
    assert price(pn.VarianceSwap(0.1), 50, market=market).value == pytest.approx(
        0.04 * scale - 0.01 * math.exp(-0.02)
    )
    assert greeks.vega == pytest.approx([0.4 * scale]) and greeks.delta == pytest.approx([0])


def test_a_live_asian_with_one_fixing_left_is_a_share_of_a_call():
    market = pn.GBM(pn.Curve([0.3, 1], [0.2, 0.3]), RATE)
    found = price(pn.AsianCall(fixings=1, past_fixings=[0.7, 0.9, 1.1]), market=market)
    assert found.value == pytest.approx(price(pn.Call(1.3), market=market).value / 4, abs=1e-12)


def test_a_spec_holds_only_the_state_that_is_given():
    def spec(payoff):
        return to_spec(pn.Problem(pn.Contract(payoff), MARKET, maturity=1.0, n_assets=1))

    assert spec(pn.AsianCall())["payoff"].keys() == {"strike", "average", "fixings", "monitoring"}
    assert spec(pn.WorstOfBarrierPut())["payoff"].keys() == {"strike", "barrier", "monitoring_dates"}
    live = replace(PHOENIX, knocked_in=1.0, missed_coupons=pn.Range(0, 3))
    assert from_spec(spec(live)).contract.payoff == live


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: pn.Phoenix(autocall_level=[1, 0.9]), "2 entries, for 12 observation"),
        (lambda: pn.Autocallable(autocall_level=[1, 0.9]), "Give their observation_dates"),
        (lambda: pn.Phoenix(memory="no"), "True or False"),
        (lambda: pn.Cliquet(local_floor=0.1, local_cap=0.05), "above the local_cap"),
        (lambda: pn.Cliquet((0.5,)), "no period"),
        (lambda: price(pn.Cliquet(4, np.array([0, 0.1]), 0.05)), "local_floor is 0.1"),
        (lambda: pn.AsianCall(past_fixings="96_98"), "list of prices"),
        (lambda: pn.AsianCall(running_average=1.0), "past_count"),
        (lambda: price(pn.VarianceSwap(20)), "write 0.2 for 20%"),
    ],
)
def test_senseless_terms_are_refused(make, cause):
    with pytest.raises(pn.InvalidInput, match=cause):
        make()


@pytest.mark.parametrize(
    "note",
    [
        replace(PHOENIX, missed_coupons=2),
        replace(PHOENIX, memory=False, knocked_in=1, coupon_barrier=1.02),
        replace(PHOENIX, observation_dates=(0, 0.3, 0.6, 0.9), coupon_barrier=0.97, missed_coupons=3),
        replace(PHOENIX, observation_dates=(0, 0.5), autocall_level=[0.9, 1.2], missed_coupons=3),
        pn.Autocallable(autocall_level=LEVELS, observation_dates=(0, 0.3, 0.6, 1), monitoring_dates=()),
        pn.ReverseConvertible(barrier=0.8, observation_dates=(0, 0.4), monitoring_dates=4),
    ],
    ids=lambda note: note.product(),
)
def test_the_conditional_engine_agrees_with_plain_simulation(note):
    market = pn.GBM([0.25, 0.35], RATE, 0.01, 0.5)
    sharp, plain = (
        pn.classical_price(pn.Contract(payoff), market, [0.95, 1.05], 1, tolerance_bp=3)
        for payoff in (note, simulated(note))
    )
    assert sharp.value == pytest.approx(plain.value, abs=math.hypot(sharp.error, plain.error) + 1e-7)


@pytest.mark.parametrize("market", [MARKET, pn.Heston(0.09, 0.09, 1.0, 1e-4, 0.0, rate=RATE, dividend=0.01)])
def test_a_notes_outcomes_are_normal_probabilities(market):
    note = pn.Phoenix(autocall_level=[1.05, 9], barrier=0.8, observation_dates=2, monitoring_dates=1)
    found = pn.note_outcomes(pn.Contract(note), market, [1], 1, tolerance_bp=30)
    drift = RATE - 0.01 - 0.3**2 / 2
    call = (math.log(1.05) - drift / 2) / (0.3 * 0.5**0.5)
    hit = (math.log(0.8) - drift) / 0.3
    called = 1 - norm.cdf(call)
    knocked_in = multivariate_normal(cov=[[1, 0.5**0.5], [0.5**0.5, 1]]).cdf([call, hit])
    assert found.dates.tolist() == [[0.5, 1]]
    assert (abs(found.call.value - [called, 0]) < found.call.error).all()
    assert abs(found.knock_in.value - knocked_in) < found.knock_in.error < 0.02
    assert abs(found.life.value - (1 - called / 2)) < found.life.error


def test_outcomes_of_a_note_with_no_calls():
    found = pn.note_outcomes(
        pn.Contract(pn.ReverseConvertible(knocked_in=1, **NOTE)), MARKET, [[1, 1], [1, 2]], 1
    )
    assert found.call.value.shape == (2, 0)
    assert found.knock_in.value.tolist() == found.life.value.tolist() == [1, 1]
    with pytest.raises(pn.Unsupported, match="not a note"):
        pn.note_outcomes(pn.Contract(pn.Call()), MARKET, 1, 1)


def test_a_users_class_wins_over_a_built_in_one_of_its_name():
    @dataclass(frozen=True)
    class Cliquet(pn.PathPayoff):
        reset_dates: pn.Dates = 2
        n_assets = 1

        def __call__(self, path):
            return 7 + 0 * path.spot[:, :, -1, 0]

    row = {"product": "cliquet", "spot": 1, "vol": 0.2, "rate": 0, "maturity": 1, "reset_dates": 2}
    priced = pn.price_book(pd.DataFrame([row]), payoffs=[Cliquet], tolerance_bp=10)
    assert priced["price"].tolist() == pytest.approx([7])


def test_the_documented_note():
    names = {}
    exec(code("python", "products.md"), names)
    assert names["dates"] == (0.5, 1.0)
    assert names["replay"].payoff.missed_coupons == 1
    assert names["replay"].cash.item() == 0.02
