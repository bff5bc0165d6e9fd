import numpy as np
import pytest
import torch
from cases import ROOT, ranged

import pricing_nn as pn
from pricing_nn.pricer.export import to_onnx
from pricing_nn.surrogates import PlainSurrogate, smoothed_form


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


@pytest.mark.parametrize(
    ("payoff", "d", "plain"),
    [
        (pn.MinCall(), 3, False),
        (pn.CashOrNothingPut(), 1, False),
        (pn.Contract(pn.Put(), pn.American()), 1, False),
        (pn.SpreadPut(pn.Range(-0.3, 0.3)), 2, True),
    ],
)
def test_other_surrogates_export(payoff, d, plain):
    torch.manual_seed(0)
    problem = ranged(payoff, d)
    form = PlainSurrogate if plain else smoothed_form(problem)
    assert to_onnx(pn.Pricer(form(problem, {"width": 6, "depth": 2, "activation": "swish"})))[2] < 0.05
