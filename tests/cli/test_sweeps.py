import json
import shlex
import subprocess
import sys

import pandas as pd
import pytest
import torch
from cases import ROOT, recipe_for
from hydra.errors import MissingConfigException

from pricing_nn.cli.main import main
from pricing_nn.cli.train import _one_line
from pricing_nn.training import Run

TINY = ["asset=call", "trainer.max_steps=4", "trainer.test_points=16", "optimizer.batch_size=64"]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch, no_figures):
    monkeypatch.chdir(tmp_path)


def statuses(folder):
    return pd.read_csv(folder / "compare.csv").sort_values("trial")["status"].tolist()


def test_a_sweep_outlives_its_failures_is_ranked_and_resumes(tmp_path, capsys):
    sweep = [
        "train",
        "-m",
        *TINY,
        "model=mlp,pinn",
        "network.activation=relu,tanh",
        "seed=0,1",
        "hydra.sweep.dir=s",
    ]
    assert main(sweep) == 1
    shown, folder = capsys.readouterr().out, tmp_path / "s"
    assert statuses(folder) == ["finished"] * 4 + ["refused"] * 2 + ["finished"] * 2
    assert "no second derivative" in (folder / "compare.html").read_text()
    table = pd.read_csv(folder / "compare.csv").dropna(subset="val_rel_l2")
    assert table["val_rel_l2"].is_monotonic_increasing and (table["val_rel_l2"] != table["rel_l2"]).all()

    command = next(line for line in shown.splitlines() if line.startswith("pricing-nn train"))
    assert main([*shlex.split(command)[1:], "hydra.run.dir=again"]) == 0
    assert json.loads((tmp_path / "again/metrics.json").read_text())["rel_l2"] == pytest.approx(
        table["rel_l2"].iloc[0]
    )

    record = folder / "3/run.json"
    record.write_text(record.read_text().replace("finished", "running"))  # as a hard kill leaves it
    (folder / "6/run.json").write_text("{")
    assert main(["compare", "s"]) == 0
    assert (statuses(folder)[3], statuses(folder)[6]) == ("unfinished", "damaged")
    capsys.readouterr()
    main(sweep)
    assert capsys.readouterr().out.count("finished earlier") == 4 and statuses(folder).count("finished") == 6


def test_a_diverged_trial_is_listed_and_not_ranked(tmp_path):
    main(
        [
            "train",
            "-m",
            *TINY,
            "optimizer=sgd",
            "optimizer.lr=1e29,0.1",
            "trainer.max_steps=70",
            "hydra.sweep.dir=s",
        ]
    )
    assert statuses(tmp_path / "s") == ["diverged", "finished"]


def test_two_launches_never_share_a_folder(tmp_path):
    for _ in range(3):
        main(["train", "market.vol=20"])
    assert len(list(tmp_path.glob("outputs/*/*"))) == 3


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_launchers(launcher, tmp_path):
    sweep = ["train", "-m", *TINY, "seed=0,1", f"hydra/launcher={launcher}", f"hydra.sweep.dir={tmp_path}/s"]
    assert main(sweep) == 0
    assert statuses(tmp_path / "s") == ["finished"] * 2


def test_optuna(tmp_path):
    assert main(["train", *TINY, "sweep=optuna", "hydra.sweeper.n_trials=3", "hydra.sweep.dir=s"]) == 0
    assert statuses(tmp_path / "s") == ["finished"] * 3


def test_a_missing_plugin_gives_its_install_command():
    assert '".[slurm]"' in _one_line(MissingConfigException("", "hydra/launcher/submitit_slurm"))


def test_ddp_trains_in_every_stage_on_points_of_its_own(tmp_path):
    def stages(batch_size):
        return [
            *TINY,
            "trainer.accelerator=cpu",
            "optimizer=adam_lbfgs",
            "optimizer.steps=3",
            f"optimizer.batch_size={batch_size}",
            "optimizer.then.steps=3",
            f"optimizer.then.batch_size={batch_size}",
            f"+optimizer.then.then={{name:lm,batch_size:{batch_size}}}",
        ]

    two = [*stages(800), "trainer.max_steps=20", "trainer.devices=2", "hydra.run.dir=two"]
    done = subprocess.run(
        [sys.executable, ROOT / "scripts/train.py", *two], capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("relative L2 error") == 1
    assert json.loads((tmp_path / "two/metrics.json").read_text())["rel_l2"] < 1e-4

    # Had both drawn the same points, the last stage's first loss would be that of one process on half the batch.
    assert main(["train", *stages(400), "trainer.max_steps=7", "hydra.run.dir=one"]) == 0
    alone, together = (
        torch.load(tmp_path / f"{name}/checkpoints/last.ckpt")["progress"]["first_loss"]
        for name in ("one", "two")
    )
    assert alone != pytest.approx(together, rel=1e-3, abs=0)


def test_ddp_in_a_sweep_is_refused(capsys):
    assert main(["train", "-m", *TINY, "trainer.devices=2", "trainer.accelerator=cpu"]) == 1
    assert "replay the whole sweep" in capsys.readouterr().out


@pytest.mark.parametrize(
    "choice",
    [
        f"{path.parent.name}={path.stem}"
        for group in ("experiment", "sweep", "optimizer", "market")
        for path in sorted((ROOT / "conf" / group).glob("*.yaml"))
    ]
    + ["hydra/launcher=slurm"],
)
def test_every_preset_makes_a_run(choice):
    asset = ["asset=call", "model=mlp"] if choice.startswith(("market=heston", "market=rough")) else []
    assert Run(recipe_for(choice, *asset)).model.stages
