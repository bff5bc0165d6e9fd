"""A replayed trade must give what the ordinary path gives, which a batch of one always takes."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pretend_cuda
import pytest
import torch
from cases import CALL, EXCHANGE, ROOT, OwnHeston, ranged

import pricing_nn as pn
from pricing_nn.pricer.operations import Diverged
from pricing_nn.pricer.recording import MAX_OPERATIONS, NotReplayable, Recording
from pricing_nn.pricer.single_trades import CALLS_BEFORE_RECORDING
from pricing_nn.problem import sample, stream
from pricing_nn.surrogates import PlainSurrogate, smoothed_forms

TRADE = {"spot": [105.0, 100.0], "maturity": 0.5, "vol": [0.2, 0.25]}
STORED = ROOT / "tests/data/format_1"


def untrained(problem=EXCHANGE, form=None):
    torch.manual_seed(0)
    surrogate = (form or smoothed_forms(problem)[0])(problem, {"width": 6, "depth": 2, "activation": "swish"})
    surrogate.network.layers[-1].bias.data.fill_(
        0.5
    )  # lifts prices off their lower bound, which hides the rest
    return pn.Pricer(surrogate, {"error_bars_bp": [1.0 + cell for cell in range(25)]})


def warm(method, trade):
    for _ in range(CALLS_BEFORE_RECORDING):
        method(**trade)


def ordinary(method, trade):
    return method(**trade | {"maturity": [trade["maturity"]]})[0]


def replayed(method, trade):
    """Fails if the ordinary path is taken."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(pn.Pricer, "_batch")
        return method(**trade)


def single_trades(problem, n):
    values = sample(problem, n, stream(0, "test"), edges=True).values()
    return [{name: values[name][k].squeeze().tolist() for name in problem.ranges} for k in range(n)]


@pytest.mark.parametrize(
    "problem",
    [
        CALL,
        EXCHANGE,
        ranged(pn.BasketCall(), 5),
        ranged(pn.SpreadPut(), 2),
        ranged(pn.MinPut(), 3),
        ranged(pn.CashOrNothingCall(), 1),
        ranged(pn.Contract(pn.Put(), pn.American()), 1),
    ],
    ids=lambda problem: problem.contract.product,
)
def test_a_replay_gives_the_same_bits(problem):
    pricer = untrained(problem)
    trades = single_trades(problem, 25)
    trades += [trade | {"maturity": 0} for trade in trades[:8]]
    for method in (pricer.price, pricer.error):
        warm(method, trades[0])
        for trade in trades:
            found, expected = replayed(method, trade), ordinary(method, trade)
            assert type(found) is np.float64
            assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    "path",
    # A live pricer takes other keywords, and test_live.py has its loop.
    [path for path in sorted(ROOT.glob("tests/data/*/*.pricer")) if not path.stem.startswith("live")],
    ids=lambda path: path.stem,
)
def test_every_stored_form_gives_the_same_prices_in_a_loop(path):
    pricer = pn.Pricer.load(path, markets=[OwnHeston])
    middles = {name: span.middle for name, span in pricer.problem.ranges.items()}
    for spot in pricer.problem.spot.middle * np.linspace(1, 1.05, CALLS_BEFORE_RECORDING + 3):
        trade = middles | {"spot": spot, "maturity": min(1, pricer.problem.longest)}
        assert pricer.price(**trade) == ordinary(pricer.price, trade)


@pytest.mark.parametrize(
    "change",
    [
        {"spot": [1.0, 1.0, 9.0]},
        {"spot": [1.0, np.nan, 1.0]},
        {"spot": [1.0, 1.0]},
        {"spot": [1.0, "one", 1.0]},
        {"maturity": 3.001},
        {"maturity": 10**400},
        {"maturity": None},
        {"vol": 20},
        {"rate": np.inf},
        {"strike": 0},
        {"weights": [0.3, 0.3, 0.4]},
        {"corr": [[1, 0.85, 0], [0.85, 1, 0.85], [0, 0.85, 1]]},
        {"corr": [[1, 0.5, 0.5], [0.4, 1, 0.5], [0.5, 0.5, 1]]},
        {"barrier": 1},
    ],
    ids=lambda change: f"{change!s:.40}",
)
def test_a_bad_trade_gets_the_same_error_and_spoils_nothing(basket, change):
    pricer, trade = basket
    with pytest.raises(Exception) as expected:
        copy.deepcopy(pricer).price(**trade | change)
    with pytest.raises(expected.type) as found:
        pricer.price(**trade | change)
    assert str(found.value) == str(expected.value)
    assert replayed(pricer.price, trade) == ordinary(pricer.price, trade)


@pytest.fixture(scope="module")
def basket():
    pricer = untrained(ranged(pn.BasketCall(), 3))
    [trade] = single_trades(pricer.problem, 1)
    trade |= {"vol": 0.2, "strike": 1, "weights": np.full(3, 1 / 3)}
    warm(pricer.price, trade)
    return pricer, trade


def test_tensors_still_give_differentiable_tensors():
    pricer = untrained()
    warm(pricer.price, TRADE)
    first = torch.tensor(105.0, dtype=torch.float64, requires_grad=True)
    pricer.price(**TRADE | {"spot": [first, 100.0]}).backward()
    assert first.grad.item() == pytest.approx(pricer.greeks(**TRADE).delta[0], rel=1e-9)


def scale_in_place(pricer):
    pricer.surrogate.network.layers[0].weight.data.mul_(2)


def assign_weights(pricer):
    state = {name: 2 * value for name, value in pricer.surrogate.state_dict().items()}
    pricer.surrogate.load_state_dict(state, assign=True)


def move_and_scale(pricer):
    pricer.surrogate.share_memory()
    scale_in_place(pricer)


def round_weights(pricer):
    pricer.surrogate.float().double()


def swap_network(pricer):
    pricer.surrogate.network = copy.deepcopy(pricer.surrogate.network)
    scale_in_place(pricer)


@pytest.mark.parametrize(
    "change", [scale_in_place, assign_weights, move_and_scale, round_weights, swap_network]
)
def test_changed_weights_give_no_stale_price(change):
    pricer = untrained()
    warm(pricer.price, TRADE)
    before = replayed(pricer.price, TRADE)
    change(pricer)
    assert before != pricer.price(**TRADE) == ordinary(pricer.price, TRADE)
    warm(pricer.price, TRADE)
    assert replayed(pricer.price, TRADE) == ordinary(pricer.price, TRADE)


def test_changed_evidence_gives_no_stale_error():
    pricer = untrained()
    warm(pricer.error, TRADE)
    before = replayed(pricer.error, TRADE)
    pricer.evidence["error_bars_bp"][:] = [2 * bar for bar in pricer.evidence["error_bars_bp"]]
    assert pricer.error(**TRADE) == 2 * before


def test_copies_and_pickles_stand_alone():
    pricer = untrained()
    warm(pricer.price, TRADE)
    before = pricer.price(**TRADE)
    twins = [copy.deepcopy(pricer), pickle.loads(pickle.dumps(pricer))]
    scale_in_place(pricer)
    for twin in twins:
        warm(twin.price, TRADE)
        assert replayed(twin.price, TRADE) == before


def test_threads_get_their_own_prices():
    pricer = untrained()
    trades = single_trades(EXCHANGE, 40)
    expected = [ordinary(pricer.price, trade) for trade in trades]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda trade: pricer.price(**trade), 8 * trades)) == 8 * expected
    finally:
        sys.setswitchinterval(interval)


def test_a_recording_made_in_inference_mode_serves_outside_it():
    pricer = untrained()
    with torch.inference_mode():
        warm(pricer.price, TRADE)
    other = TRADE | {"maturity": 0.25}
    assert replayed(pricer.price, other) == ordinary(pricer.price, other)


def in_place(spot):
    paid = torch.zeros_like(spot)
    paid += spot
    return paid


def with_a_mask(spot):
    return spot * len(spot[spot > 1])


def with_an_exception(spot):
    try:
        return torch.linalg.cholesky((spot - 1)[..., None, None])[..., 0, 0]
    except RuntimeError:
        return 0 * spot


STYLES = {
    "plain": lambda spot: torch.erf(spot).clamp(max=0.9) + (spot > 1),
    "branch": lambda spot: spot.square() if spot.max() > 1 else spot,
    "item": lambda spot: spot * spot.max().item(),
    "numpy": lambda spot: torch.from_numpy(np.sqrt(spot.detach().numpy())),
    "tolist": lambda spot: spot.new_tensor(spot.tolist()),
    "list of tensors": lambda spot: spot * torch.tensor([spot.max()]),
    "copy": lambda spot: torch.asarray(spot.detach(), copy=True) + torch.as_tensor(spot),
    "index": lambda spot: spot * torch.arange(4)[(2 * spot.max()).long().clamp(max=3)],
    "sum": lambda spot: spot * spot.sum() / spot.mean(),
    "in place": in_place,
    "mask": with_a_mask,
    "exception": with_an_exception,
}


@dataclass(frozen=True)
class Own(pn.Payoff):
    style: str = "plain"
    n_assets = 1

    def __call__(self, spot):
        return STYLES[self.style](spot[..., 0])


@pytest.mark.parametrize("style", STYLES)
def test_a_payoff_of_ones_own_is_right_however_it_is_written(style):
    pricer = untrained(pn.Problem(pn.Contract(Own(style)), pn.GBM(0.2)), PlainSurrogate)
    for first in (0.8, 1.2):
        twin = copy.deepcopy(pricer)
        warm(twin.price, {"spot": first, "maturity": 0})
        for spot in (0.7, 0.9, 1.1, 1.3):
            paid = STYLES[style](torch.tensor([spot], dtype=torch.float64))
            assert twin.price(spot=spot, maturity=0) == paid.item()


def test_a_recording_drops_constant_repeated_and_unused_work():
    spot, rate = torch.ones(2, dtype=torch.float64), torch.tensor(0.5, dtype=torch.float64)
    recording = Recording(lambda: (spot.log(), spot * rate.exp() + spot * rate.exp())[1], [rate])
    spot *= 3
    assert len(recording.steps) == 2
    assert recording.replay() == pytest.approx([6 * np.exp(0.5)] * 2, rel=1e-15)


def test_a_recording_gives_up_at_another_branch():
    spot = torch.ones(1, dtype=torch.float64)
    recording = Recording(lambda: 2 * spot if spot > 0 else spot)
    spot *= -1
    with pytest.raises(Diverged):
        recording.replay()


@pytest.mark.parametrize("function", [lambda x: x + torch.rand(1), lambda x: sum([x] * (MAX_OPERATIONS + 1))])
def test_random_or_long_work_is_not_recorded(function):
    with pytest.raises(NotReplayable):
        Recording(lambda: function(torch.ones(1)))


def test_weights_that_changed_on_a_card_give_no_stale_price(monkeypatch):
    pricer = untrained()
    warm(pricer.price, TRADE)
    before = replayed(pricer.price, TRADE)
    with pretend_cuda.install(monkeypatch):
        on_card = pricer.price(**TRADE | {"spot": torch.tensor(TRADE["spot"], device="cuda")}).item()
        scale_in_place(pricer)
        after = [pricer.price(**TRADE) for _ in range(CALLS_BEFORE_RECORDING + 3)]
    assert on_card == before != after[0]
    assert set(after) == {ordinary(pricer.price, TRADE)}
