import json
import signal
import subprocess
import sys
import time

import pytest
from cases import ROOT, quick_fit, recipe_for
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import pricing_nn as pn
from pricing_nn.cli.main import main
from pricing_nn.training import Run

QUICK = ["network.width=10", "optimizer.batch_size=400", "trainer.test_points=64"]
LONG_ENOUGH_TO_STOP = [
    "asset=call",
    "optimizer=adam",
    "optimizer.check_every=20",
    "trainer.max_steps=120",
    "seed=3",
    *QUICK,
]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_a_run_leaves_its_files_and_agrees_with_fit(tmp_path, capsys):
    assert main(["train", "model=pinn", "asset=exchange", "trainer.max_steps=20", *QUICK]) == 0
    (folder,) = tmp_path.glob("outputs/*/*")
    shown = capsys.readouterr().out
    assert all(
        words in shown for words in ("relative L2", "near the money", "untrained", "stopped", str(folder))
    )
    assert metrics(folder).keys() >= {"rel_l2", "rmse", "max_error", "r2", "train_seconds"}
    report = (folder / "report.html").read_text()
    assert report.count("data:image/png") == 6 and "://" not in report

    events = EventAccumulator(str(folder)).Reload()
    assert {"loss/pde", "val/rel_l2", "final/rel_l2"} <= set(events.Tags()["scalars"])
    assert "Price surface" in events.Tags()["images"]
    assert b"network/width" in events.PluginTagToContent("hparams")["_hparams_/session_start_info"]

    pricer, trade = pn.Pricer.load(folder / "model.pricer"), {"spot": [3, 2.8], "maturity": 1}
    assert pricer.price(**trade) == quick_fit(pricer.problem).price(**trade)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("market.vol=20", "vol is 20"),
        ("market.vol=[0.1,0.2,0.3]", "vol has 3 entries"),
        ("asset=max_call asset.n_assets=3 market.corr=-0.9", "not a possible correlation matrix"),
        ("asset=max_call asset.n_assets=0", "n_assets is 0"),
        ("asset=call asset.n_assets=2", "call is on 1"),
        ("network.activation=relu", "no second derivative"),
        ("network.activation=gelu", "Unknown activation 'gelu'"),
        ("network.width=512", "optimizer=adam_lbfgs"),
        ("model=svm", "Unknown model 'svm'. Choose from:"),
        ("asset=swaption", "Unknown asset 'swaption'"),
        ("market.volatility=0.2", "Unknown setting 'market.volatility'"),
        ("trainer.max_steps=many", "max_steps is 'many'"),
        ("market.vol=[0.2", "key=value"),
        ("hydra.run.dir=/dev/null/run", "Cannot write"),
        ("resume=nowhere", "not a run"),
    ],
)
def test_mistakes_get_one_line(overrides, message, capsys):
    assert main(["train", *overrides.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.fixture(scope="module")
def uninterrupted():
    return Run(recipe_for(*LONG_ENOUGH_TO_STOP)).execute().metrics


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["terminated", "killed"])
def test_a_stopped_process_resumes_to_the_same_result(number, uninterrupted, tmp_path, no_figures):
    command = [sys.executable, ROOT / "scripts/train.py", *LONG_ENOUGH_TO_STOP, "hydra.run.dir=broken"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not (tmp_path / "broken/checkpoints/last.ckpt").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(number)
        said = [
            line
            for line in process.communicate()[1].splitlines()
            if line and not line.startswith("pinn call")
        ]
    assert process.returncode in (128 + number, -number)
    assert len(said) == (number == signal.SIGTERM) and all("resume=" in line for line in said)

    assert main(["train", "resume=broken"]) == 0
    assert metrics(tmp_path / "broken")["rel_l2"] == uninterrupted["rel_l2"]


def test_a_report_copes_with_errors_that_are_all_alike():
    overrides = (
        "model=resnet asset=asian_strike_put asset.fixings=4 trainer.max_steps=2 trainer.test_points=8"
    )
    assert main(["train", *overrides.split()]) == 0
