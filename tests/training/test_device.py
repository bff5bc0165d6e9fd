"""Which device a run gets. The card and the clock are made up."""

import copy
from types import SimpleNamespace

import pretend_cuda
import pytest
import torch
from cases import CALL, quick_fit

import pricing_nn as pn
from pricing_nn.models import Model, build_model, labels
from pricing_nn.training import TrainerOptions, device
from pricing_nn.training.device import choose_device, expected_seconds

AUTO = TrainerOptions()


@pytest.fixture(autouse=True)
def card(monkeypatch):
    with pretend_cuda.install(monkeypatch) as mode:
        yield mode


@pytest.fixture
def step_seconds(monkeypatch):
    """What a step costs on each device, on a clock that nothing else moves."""
    costs = {"cpu": 1.0, "cuda": 1.0}
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    take_step = Model.take_step

    def timed_step(model, *args):
        clock.now += costs[model.device.type]
        take_step(model, *args)

    monkeypatch.setattr(device, "time", clock)
    monkeypatch.setattr(Model, "take_step", timed_step)
    return costs


def small(name="pinn", network=None, lr=None, **model):
    optimizer = {"name": "adam", "steps": 100, "batch_size": 32, "lr": lr}
    return build_model(CALL, {"name": name} | model, {"width": 4} | (network or {}), optimizer, 0)


@pytest.mark.parametrize(("on_cuda", "chosen"), [(0.1, "cuda"), (0.7, "cuda"), (0.9, "cpu"), (3.0, "cpu")])
def test_auto_takes_the_card_only_if_it_is_clearly_faster(step_seconds, on_cuda, chosen):
    step_seconds["cuda"] = on_cuda
    assert choose_device(AUTO, small(), None) == chosen


def test_a_short_run_leaves_the_card_alone(step_seconds, card):
    step_seconds["cuda"] = 0.01
    assert choose_device(TrainerOptions(max_steps=4), small(), None) == "cpu"
    assert card.calls == 0


@pytest.mark.parametrize(("max_steps", "seconds"), [(None, 30), (7, 7), (50, 50)])
def test_each_stage_counts_for_the_steps_that_it_will_take(step_seconds, max_steps, seconds):
    stages = {
        "name": "adam",
        "steps": 10,
        "batch_size": 32,
        "then": {"name": "lbfgs", "steps": 20, "batch_size": 32},
    }
    model = build_model(CALL, {"name": "pinn"}, {"width": 4}, stages, 0)
    assert expected_seconds(model, "cpu", max_steps) == seconds


def test_the_timing_leaves_the_model_and_the_random_numbers_as_they_were(step_seconds, card):
    model = small("resnet", {"dropout": 0.2, "batch_norm": True}, steps=4)
    weights, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    choose_device(AUTO, model, None)
    assert card.calls > 0 and torch.equal(torch.get_rng_state(), state)
    assert all(torch.equal(value, weights[name]) for name, value in model.state_dict().items())
    assert not model.progress.best_weights


def test_a_timed_run_repeats_one_that_named_its_device(step_seconds):
    timed, named = (
        quick_fit(CALL, steps=6, optimizer={"name": "adam"}, accelerator=name) for name in ("auto", "cpu")
    )
    assert timed.price(spot=1, maturity=1) == named.price(spot=1, maturity=1)


def test_labels_are_priced_once_for_the_timings_and_the_run(step_seconds, monkeypatch):
    counts = []
    price = labels.reference_price
    monkeypatch.setattr(
        labels, "reference_price", lambda trades, effort: counts.append(len(trades)) or price(trades, effort)
    )
    model = small("mlp", n_labels=100)
    choose_device(AUTO, model, None)
    model.held_out()
    assert counts == [100]


def test_a_rate_that_diverges_is_still_timed(step_seconds):
    step_seconds["cuda"] = 0.1
    assert choose_device(AUTO, small(lr=1e9), None) == "cuda"


def test_auto_passes_over_a_card_on_which_a_step_fails(step_seconds, monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.\nSee the documentation")

    step_seconds["cuda"] = 0.1
    monkeypatch.setattr(torch.cuda, "synchronize", full)
    with pytest.warns(UserWarning, match=r"failed on CUDA: CUDA out of memory\.$"):
        assert choose_device(AUTO, small(), None) == "cpu"


@pytest.mark.parametrize(("began", "on_cuda"), [("cpu", 0.1), ("cuda", 3.0)])
def test_a_resumed_run_stays_on_its_device(step_seconds, tmp_path, monkeypatch, began, on_cuda):
    step_seconds["cuda"] = on_cuda
    monkeypatch.setattr("pricing_nn.training.run.write_results", lambda *_: None)
    monkeypatch.setattr("pricing_nn.training.run.run_figures", lambda *_: None)
    quick_fit(CALL, steps=2, folder=tmp_path, accelerator=began)
    assert choose_device(AUTO, small(), tmp_path) == began
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device(AUTO, small(), tmp_path) == "cpu"


CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


@pytest.mark.parametrize(
    ("capability", "builds", "usable"),
    [
        ((6, 1), CUDA_13, False),  # Pascal
        ((7, 0), CUDA_13, False),  # Volta
        ((7, 5), CUDA_13, True),
        ((8, 9), CUDA_13, True),
        ((13, 0), CUDA_13, True),
        ((12, 0), ["sm_50", "sm_90"], False),
        ((10, 3), ["sm_100a"], False),
        ((9, 4), ["gfx942"], True),
    ],
)
def test_a_card_that_torch_has_no_kernels_for_is_never_used(
    step_seconds, monkeypatch, capability, builds, usable
):
    step_seconds["cuda"] = 0.1
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: builds)
    assert choose_device(AUTO, small(), None) == ("cuda" if usable else "cpu")
    if not usable:
        with pytest.raises(
            pn.InvalidInput, match="no kernels for Pretend, of compute capability {}.{}".format(*capability)
        ):
            quick_fit(CALL, accelerator="cuda")


def test_more_cards_than_there_are_cannot_be_named(monkeypatch):
    with pytest.raises(pn.InvalidInput, match="devices is 2, but there are 1"):
        choose_device(TrainerOptions(accelerator="cuda", devices=2), small(), None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(pn.InvalidInput, match="finds no CUDA device"):
        choose_device(TrainerOptions(accelerator="cuda"), small(), None)


@pytest.mark.parametrize(("cards", "chosen"), [(2, "cuda"), (1, "cpu")])
def test_several_processes_choose_without_timing(monkeypatch, card, cards, chosen):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cards)
    assert choose_device(TrainerOptions(devices=2), small(), None) == chosen
    assert card.calls == 0
