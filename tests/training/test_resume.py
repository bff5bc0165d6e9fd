import signal

import numpy as np
import pytest
import torch
from cases import CALL, quick_fit

import pricing_nn as pn
from pricing_nn.errors import Interrupted
from pricing_nn.models import Model

pytestmark = pytest.mark.usefixtures("no_figures")

SHORT = {"steps": 6, "batch_size": 64, "check_every": 4}
STAGES = SHORT | {
    "name": "adam",
    "then": SHORT | {"name": "lbfgs", "then": SHORT | {"name": "lm", "resample_every": 4}},
}


def weights(**options):
    return quick_fit(CALL, steps=None, optimizer=STAGES, **options).surrogate.state_dict()


@pytest.fixture(scope="module")
def unbroken():
    return weights()


def test_the_seed_decides_the_result(unbroken):
    torch.testing.assert_close(weights(), unbroken, rtol=0, atol=0)
    assert not torch.equal(weights(seed=1)["network.layers.0.weight"], unbroken["network.layers.0.weight"])


@pytest.mark.parametrize("step", [3, 6, 9, 12, 14])
def test_a_run_stopped_in_any_stage_continues_to_the_same_result(unbroken, step, tmp_path, monkeypatch):
    def interrupt(self, *_):
        if self.global_step == step - 1:
            signal.raise_signal(signal.SIGINT if step % 2 else signal.SIGTERM)

    with monkeypatch.context() as patch, pytest.raises(Interrupted, match=f"step {step}"):
        patch.setattr(Model, "on_train_batch_start", interrupt)
        weights(folder=tmp_path)
    torch.testing.assert_close(weights(folder=tmp_path), unbroken, rtol=0, atol=0)


def test_a_folder_with_another_run_is_left_alone(tmp_path):
    weights(folder=tmp_path)
    before = (tmp_path / "model.pricer").read_bytes()
    with pytest.raises(pn.InvalidInput, match="different seed"):
        weights(folder=tmp_path, seed=1)
    assert (tmp_path / "model.pricer").read_bytes() == before


def test_numpy_and_tensor_settings_give_the_run_of_plain_ones(tmp_path):
    def run(number, count, steps, **options):
        market = pn.GBM(number(0.25), rate=number(0.03125))
        problem = pn.Problem(pn.Contract(pn.Call(number(1.0))), market, maturity=number(1.0))
        then = {"name": "lm", "batch_size": count(64), "weight_decay": number(2.0**-30)}
        pricer = quick_fit(
            problem,
            {"name": np.str_("pinn"), "pde_weight": number(2.0)},
            count(steps),
            network={"width": count(4)},
            optimizer={"name": "adam", "lr": number(2.0**-7), "steps": count(2), "then": then},
            seed=count(3),
            test_points=count(8),
            **options,
        )
        return pricer.surrogate.state_dict()

    run(np.float64, np.int64, 1, folder=tmp_path)
    run(np.float32, np.uint8, 3, folder=tmp_path)
    resumed = run(torch.tensor, torch.tensor, 4, folder=tmp_path)
    torch.testing.assert_close(resumed, run(float, int, 4), rtol=0, atol=0)
