import json
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from cases import HESTON_RANGES, RANGES, ROOT, ranged

import pricing_nn as pn
from pricing_nn.cli.main import main
from pricing_nn.pricer.export import to_onnx
from pricing_nn.surrogates import FORMS, Gated, PlainSurrogate, smoothed_forms

STORED = ROOT / "tests/data/format_1"


@pytest.fixture
def runtime(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


def test_an_exported_call_takes_any_batch_and_flags_the_outside(call_pricer, runtime):
    content, inputs, _ = to_onnx(call_pricer)
    assert inputs == {"spot": (), "maturity": (), "strike": ()} and str(ROOT).encode() not in content
    trades = {"spot": [0, 100, 100, 499, 501, 100], "maturity": [1, 0, 1e-9, 1, 1, -1], "strike": [100] * 6}
    for n in (1, 6):
        price, inside = runtime.InferenceSession(content).run(
            None, {k: np.array(v[:n], float) for k, v in trades.items()}
        )
        assert inside.tolist() == [True, True, True, True, False, False][:n]
    assert price[:4] == pytest.approx(call_pricer.price(**{k: v[:4] for k, v in trades.items()}), abs=5e-4)
    assert np.isnan(price[4:]).all()


def untrained(problem, form=None, evidence=None):
    torch.manual_seed(0)
    surrogate = (form or smoothed_forms(problem)[0])(problem, {"width": 6, "depth": 2, "activation": "swish"})
    return pn.Pricer(surrogate, evidence)


@pytest.mark.parametrize("path", sorted(STORED.glob("*.pricer")), ids=lambda path: path.stem)
def test_a_stored_pricer_exports_with_its_old_price_or_is_refused(path, tmp_path, runtime, capsys):
    """These have fixed markets."""
    target = tmp_path / "model.onnx"
    status = main(["export", str(path), "-o", str(target)])
    if path.stem in ("regression", "stopping"):
        (line,) = capsys.readouterr().err.splitlines()
        assert status != 0 and "needs simulated paths" in line and not target.exists()
        return
    session = runtime.InferenceSession(target.read_bytes())
    trade = {"spot": 1.05, "maturity": 1.0, "strike": 1.0}
    inputs = {port.name: np.full((1, *port.shape[1:]), trade[port.name]) for port in session.get_inputs()}
    (price,), _ = session.run(None, inputs)
    assert price == pytest.approx(json.loads((STORED / "prices.json").read_text())[path.stem], abs=1e-7)


@dataclass(frozen=True)
class CEV(pn.Diffusion):
    vol: float
    rate: float
    dividend: float

    def drift(self, t, x):
        return (self.rate[:, None] - self.dividend) * x

    def diffusion(self, t, x):
        return (self.vol * x.sqrt())[..., None]


RANGED = {
    "diffusion": pn.Problem(pn.Contract(pn.Put()), CEV(RANGES.vol, RANGES.rate, RANGES.dividend)),
    "smile": pn.Problem(pn.Contract(pn.Put()), HESTON_RANGES),
    "basket_smile": pn.Problem(pn.Contract(pn.BasketCall()), HESTON_RANGES, n_assets=2),
    "rough_smile": pn.Problem(
        pn.Contract(pn.Put()),
        pn.RoughBergomi(pn.Range(0.01, 0.16), pn.Range(0.03, 0.3), 1.9, -0.9, RANGES.rate),
    ),
    "barrier": ranged(pn.BarrierPut(barrier=pn.Range(0.6, 0.95), monitoring="continuous"), 1),
    "kink": ranged(pn.BasketCall(), 2),
    "jump": ranged(pn.CashOrNothingPut(), 1),
    "rainbow": ranged(pn.MaxCall(), 2),
    "free_boundary": pn.Problem(pn.Contract(pn.Call(), pn.American()), HESTON_RANGES),
    "american": ranged(pn.Contract(pn.Put(), pn.American()), 1),
    "plain": ranged(pn.SpreadPut(pn.Range(-0.3, 0.3)), 2),
}


@pytest.mark.parametrize("form", [name for name, form in FORMS.items() if issubclass(form, Gated)])
def test_every_instant_form_exports_over_ranges(form):
    _, inputs, worst = to_onnx(untrained(RANGED[form], FORMS[form]))
    assert worst < 0.05 and RANGED[form].ranges.keys() <= inputs.keys()


def test_a_pricer_of_labels_exports_only_what_they_reach(runtime):
    problem = pn.Problem(pn.Contract(pn.AsianCall(fixings=4)), pn.GBM(pn.Range(0.1, 0.6)), maturity=1.0)
    spans = {"spot": [0.9, 1.1], "vol": [0.3, 0.3]}
    content, _, _ = to_onnx(untrained(problem, PlainSurrogate, {"label_spans": spans}))
    trades = {"spot": [1, 1.4, 1], "maturity": [1, 1, 1], "strike": [1, 1, 1], "vol": [0.3, 0.3, 0.4]}
    _, inside = runtime.InferenceSession(content).run(
        None, {k: np.array(v, float) for k, v in trades.items()}
    )
    assert inside.tolist() == [True, False, False]


def test_a_path_that_may_have_no_time_left_is_refused():
    with pytest.raises(pn.Unsupported, match="min_maturity above 0"):
        to_onnx(untrained(ranged(pn.AsianCall(fixings=4), 1), PlainSurrogate))


@dataclass(frozen=True)
class Branching(pn.Payoff):
    strike: float = 1.0

    def __call__(self, spot):
        gain = spot[..., 0] - self.strike
        return gain.relu() if gain.max() > 0 else 0 * gain


def test_a_payoff_that_cannot_be_traced_is_refused_in_one_line(capfd):
    problem = pn.Problem(pn.Contract(Branching()), pn.GBM(0.2), n_assets=1)
    with pytest.raises(pn.Unsupported, match="cannot be written in ONNX") as refusal:
        to_onnx(untrained(problem, PlainSurrogate))
    assert "\n" not in str(refusal.value) and capfd.readouterr() == ("", "")
