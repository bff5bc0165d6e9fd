"""An export takes seconds, so each form has one, over the most awkward domain that it admits."""

import gc
import json
from dataclasses import dataclass, replace

import numpy as np
import onnx
import pytest
import torch
from cases import RANGES, ROOT, ranged
from doc_examples import code
from scipy import special
from torch import nn

import pricing_nn as pn
from pricing_nn.cli.main import main
from pricing_nn.markets.anchored import AnchoredLocalVol
from pricing_nn.normal import cdf, scaled_cdf
from pricing_nn.pricer.export import to_onnx
from pricing_nn.pricer.export.translation import run, translate
from pricing_nn.problem import sample, stream
from pricing_nn.problem.live.problem import over_its_life
from pricing_nn.surrogates import FORMS, Gated, LiveSurrogate, PlainSurrogate

DATA = ROOT / "tests/data"
SMALL = {"width": 6, "depth": 2, "activation": "swish"}


@pytest.fixture(autouse=True)
def no_collections():
    """The exporter makes millions of objects, and each full collection would walk all that the suite holds."""
    gc.disable()
    yield
    gc.enable()


def outputs(content, **trades):
    return run(content, [{name: torch.tensor(value, dtype=torch.float64) for name, value in trades.items()}])[
        0
    ]


def described(content):
    return json.loads(onnx.load_from_string(content).doc_string)


def untrained(problem, form=PlainSurrogate, evidence=None, network=SMALL):
    torch.manual_seed(0)
    return pn.Pricer(form(problem, network), evidence)


@dataclass(frozen=True)
class CEV(pn.Diffusion):
    vol: float
    rate: float

    def drift(self, t, x):
        return self.rate[:, None] * x + x.new_zeros(len(t), 1)  # a user may ask for the batch's length

    def diffusion(self, t, x):
        return (self.vol * x.sqrt())[..., None]


# Each range reaches a value at which a formula divides 0 by 0, but for a guard.
GBM = replace(RANGES, vol=pn.Range(0, 0.6))
HESTON = pn.Heston(pn.Range(0, 0.3), pn.Range(0, 0.2), pn.Range(0, 5), pn.Range(0, 2), pn.Range(-1, 1), 0.03)
KNOCK_IN = pn.BarrierPut(
    barrier=pn.Range(0.6, 0.95), barrier_type="down_in", rebate=0.02, monitoring="continuous"
)
PROBLEMS = {
    "diffusion": pn.Problem(pn.Contract(pn.CashOrNothingPut()), CEV(RANGES.vol, RANGES.rate)),
    "smile": pn.Problem(pn.Contract(pn.Put()), HESTON, pn.Range(0, 3)),
    "basket_smile": pn.Problem(pn.Contract(pn.BasketCall()), replace(HESTON, corr=0.5), n_assets=2),
    "barrier": pn.Problem(pn.Contract(KNOCK_IN), HESTON),
    "free_boundary": pn.Problem(
        pn.Contract(pn.Call(), pn.American()), replace(HESTON, dividend=RANGES.dividend)
    ),
    "kink": pn.Problem(pn.Contract(pn.SpreadPut(pn.Range(-0.3, 0.3))), GBM),
    "jump": pn.Problem(pn.Contract(pn.CashOrNothingPut()), GBM, pn.Range(0, 3)),
    "rainbow": pn.Problem(pn.Contract(pn.MaxCall()), GBM, n_assets=2),
    "american": pn.Problem(pn.Contract(pn.Put(), pn.American()), GBM),
}
TESTED_BELOW = {"rough_smile", "plain"}


@pytest.mark.parametrize(
    "form", [name for name, form in FORMS.items() if issubclass(form, Gated) and name not in TESTED_BELOW]
)
def test_every_instant_form_gives_the_pricers_prices_for_any_batch(form):
    pricer = untrained(PROBLEMS[form], FORMS[form])
    content, shapes, worst = to_onnx(pricer)
    assert worst < 1e-6 and pricer.problem.ranges.keys() <= shapes.keys()
    drawn = sample(pricer.problem, 500, stream(0, "test"), edges=True).values()
    trades = {
        name: np.broadcast_to(drawn[name].numpy().reshape(-1, *shape), (500, *shape))
        for name, shape in shapes.items()
    }
    expected = pricer.price(**trades)
    for n in (0, 1, 2, 500):
        price, inside = outputs(content, **{name: value[:n] for name, value in trades.items()})
        assert inside.all() and price == pytest.approx(expected[:n], rel=0, abs=1e-10)
    usual = {name: [entry["usual"]] for name, entry in described(content)["inputs"].items()}
    assert outputs(content, **usual)[1].all()


def test_the_command_writes_a_file_that_flags_the_outside(tmp_path, capsys, monkeypatch):
    stored = DATA / "format_2/rough_smile.pricer"
    assert main(["export", str(stored), "-o", str(tmp_path / "model.onnx")]) == 0
    assert "spot (n), maturity (n), variance (n)" in capsys.readouterr().out
    content = (tmp_path / "model.onnx").read_bytes()
    assert str(ROOT).encode() not in content
    assert described(content)["domain"]["product"] == "put"

    trade = {"spot": 100, "strike": 100, "maturity": 0.5, "variance": 0.04, "hurst": 0.1}
    trade |= {"vol_of_vol": 1.5, "spot_vol_corr": -0.7, "rate": 0.02}
    changes = [{}, {"maturity": 0}, {"maturity": -1}, {"hurst": np.nan}, {"spot": 140, "maturity": 1e-4}]
    price, inside = outputs(content, **{name: [(trade | own)[name] for own in changes] for name in trade})
    assert inside.tolist() == [True, True, False, False, False]
    assert price[:2] == pytest.approx([pn.Pricer.load(stored).price(**trade), 0], rel=1e-12)
    assert np.isnan(price[2:]).all()

    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code("python", "pricing.md#export"), names)
    assert names["in_domain"].tolist() == [True, True, False]


def test_a_users_network_on_labels_exports_only_what_they_reach():
    def network(n_inputs, n_outputs):
        return nn.Sequential(nn.Linear(n_inputs, 4), nn.GELU(), nn.Linear(4, n_outputs))  # erf needs float32

    problem = pn.Problem(pn.Contract(pn.AsianCall(fixings=4)), pn.GBM(pn.Range(0.1, 0.6)), maturity=1.0)
    spans = {"spot": [0.9, 1.1], "vol": [0.3, 0.3]}
    pricer = untrained(problem, evidence={"label_spans": spans}, network={"own": network, "keywords": {}})
    price, inside = outputs(
        to_onnx(pricer)[0], spot=[1, 1.4, 1], maturity=[1] * 3, strike=[1] * 3, vol=[0.3, 0.3, 0.4]
    )
    assert inside.tolist() == [True, False, False]
    assert price[0] == pytest.approx(pricer.price(spot=1, vol=0.3), abs=1e-6)


def test_a_live_note_takes_its_day_and_memory_by_row():
    surface = pn.Surface.fit(spot=1, maturity=1, strike=[0.8, 1, 1.2], vol=[0.25, 0.2, 0.18], rate=0.03)
    dates = [0.25, 0.5, 1.0]
    note = pn.Phoenix(
        autocall_level=[1, 0.95, 0.9], observation_dates=dates, monitoring_dates=52, elapsed=2.0, memory=True
    )
    market = AnchoredLocalVol(
        [surface, pn.Curve([0.5, 1], [0.3, 0.28])], rate=pn.Curve([0.3, 1], [0.02, 0.03]), corr=0.5
    )
    spans = {"vol": pn.Range(-0.05, 0.05), "rate": pn.Range(-0.01, 0.01), "spot_change": pn.Range(-0.1, 0.1)}
    pricer = untrained(
        over_its_life(pn.Problem(pn.Contract(note), market, maturity=1.0), spans), LiveSurrogate
    )
    content, _, worst = to_onnx(pricer)
    inputs = described(content)["inputs"]
    assert worst < 1e-6
    assert inputs["elapsed"] == {"unit": "years since the issue", "low": 2, "high": 3, "usual": 2}
    usual = {name: entry["usual"] for name, entry in inputs.items()}
    memory = {"knocked_in", "missed_coupons", "period_coupon"}
    assert usual.keys() == {"spot", "elapsed", "vol_change", "rate_change", "spot_change"} | memory

    covered = [
        {},
        {"elapsed": 2.5, "spot": [0.95, 1.2], "missed_coupons": 1},  # called today, at its level
        {"elapsed": 2.5 + 1 / 365, "spot": [0.95, 1.2], "vol_change": [0.03, -0.02], "rate_change": 0.01},
        {"elapsed": 3 + 1e-7, "spot": [0.65, 0.9], "knocked_in": 1},  # the maturity, but for rounding
        {"spot": [0.9, 1.05], "spot_change": [-0.1, 0.05], "period_coupon": 0.01},
    ]
    rows = [*covered, {"elapsed": 1.99}, {"elapsed": 3.01}, {"knocked_in": 0.5}, {"vol_change": [0, 0.06]}]
    price, inside = outputs(content, **{name: [(usual | row)[name] for row in rows] for name in usual})
    assert inside.tolist() == [True] * 5 + [False] * 4
    assert price[:5] == pytest.approx([pricer.price(**{"spot": [1, 1]} | row) for row in covered], rel=1e-10)
    assert price[1] == pytest.approx(1 + 2 * note.period_coupon) and price[3] == pytest.approx(0.65)


PAYING = pn.GBM(0.25, 0.03, cash_dividends=pn.Dividends([0.3, 0.8], [0.02, 0.02]))
LIVE_OPTIONS = {  # each with a trade on its last day, and what that pays
    "asian": (pn.AsianCall(fixings=4), PAYING, {"spot": 1.3, "running_average": 1.1}, 0.15),
    "barrier": (pn.BarrierPut(barrier_type="down_in"), pn.GBM(0.25), {"spot": 0.9, "knocked_in": 1}, 0.1),
}


@pytest.mark.parametrize("payoff, market, trade, paid", LIVE_OPTIONS.values(), ids=LIVE_OPTIONS)
def test_a_live_option_exports_up_to_its_last_day(payoff, market, trade, paid):
    pricer = untrained(over_its_life(pn.Problem(pn.Contract(payoff), market, maturity=1.0)), LiveSurrogate)
    content, _, worst = to_onnx(pricer)
    usual = {name: entry["usual"] for name, entry in described(content)["inputs"].items()}
    trades = {name: [value] * 4 for name, value in (usual | trade).items()} | {"elapsed": [0.3, 0.5, 0.99, 1]}
    price, _ = outputs(content, **trades)
    assert worst < 1e-3 and price == pytest.approx(pricer.price(**trades), rel=1e-9)
    assert price[-1] == pytest.approx(paid)


class Formulas(nn.Module):
    def forward(self, inputs):
        x = inputs["x"]
        guarded = ((1 - 1e-9) * x + 1e-10).clamp(max=0.1) + (0 * x + 1e-100).sqrt() * 1e50
        place = torch.bucketize(x, x.new_tensor([-5, -1, 0, 0.1, 2]))
        return cdf(x), scaled_cdf(x * x / 2, x), torch.logaddexp(30 * x, 0 * x), guarded, place


def test_translated_functions_and_constants_keep_their_digits():
    x = np.linspace(-37, 9, 185)
    content = translate(Formulas(), {"x": torch.from_numpy(x)}, list("abcde"), "")
    normal, scaled, softplus, guarded, place = outputs(content, x=x)
    assert normal == pytest.approx(special.ndtr(x), rel=1e-11, abs=0)
    assert scaled == pytest.approx(special.erfcx(-x / 2**0.5) / 2, rel=1e-11, abs=0)
    assert softplus == pytest.approx(np.logaddexp(30 * x, 0), rel=1e-14, abs=1e-15)
    assert guarded == pytest.approx(np.minimum((1 - 1e-9) * x + 1e-10, 0.1) + 1, rel=0, abs=1e-13)
    assert place.tolist() == np.searchsorted([-5, -1, 0, 0.1, 2], x).tolist()


@pytest.mark.parametrize("name", ["format_1/regression", "format_1/stopping", "format_2/diffusion_stopping"])
def test_a_pricer_that_simulates_is_refused(name, tmp_path, capsys):
    assert main(["export", str(DATA / f"{name}.pricer"), "-o", str(tmp_path / "model.onnx")]) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert "needs simulated paths" in line and not list(tmp_path.iterdir())


def test_a_path_that_may_have_no_time_left_is_refused():
    with pytest.raises(pn.Unsupported, match="min_maturity above 0"):
        to_onnx(untrained(ranged(pn.AsianCall(fixings=4), 1)))


@dataclass(frozen=True)
class Branching(pn.Payoff):
    strike: float = 1.0

    def __call__(self, spot):
        gain = spot[..., 0] - self.strike
        return gain.relu() if gain.max() > 0 else 0 * gain


def test_a_payoff_that_cannot_be_traced_is_refused_in_one_line(capfd):
    problem = pn.Problem(pn.Contract(Branching()), pn.GBM(0.2), n_assets=1)
    with pytest.raises(pn.Unsupported, match="cannot be written in ONNX, since its code branches") as refusal:
        to_onnx(untrained(problem))
    assert "\n" not in str(refusal.value) and capfd.readouterr() == ("", "")
