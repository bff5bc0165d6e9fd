import shutil
import signal

import pytest
import torch
from cases import CALL, quick_fit
from lightning.pytorch.utilities import rank_zero_only
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pricing_nn.models import Model


def weights(**options):
    optimizer = {"name": "adam", "batch_size": 64, "check_every": 2}
    return quick_fit(CALL, steps=6, optimizer=optimizer, test_points=8, **options).surrogate.state_dict()


@pytest.fixture(autouse=True)
def in_a_job(tmp_path, monkeypatch, no_figures):
    monkeypatch.chdir(tmp_path)
    for name, value in {"NTASKS": "2", "JOB_NAME": "train", "JOB_ID": "7", "PROCID": "1"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    monkeypatch.setattr(rank_zero_only, "rank", 1)  # which Lightning reads from SLURM_PROCID on import


@pytest.fixture
def handle():
    before = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGUSR2)}
    yield signal.signal
    for number, handler in before.items():
        signal.signal(number, handler)


def send(monkeypatch, signals):
    """Each of `signals` during the step that is its key."""

    def on_train_batch_start(self, *_):
        if number := signals.pop(self.global_step + 1, None):
            signal.raise_signal(number)

    monkeypatch.setattr(Model, "on_train_batch_start", on_train_batch_start)


def saved_step(folder):
    return torch.load(folder / "checkpoints/last.ckpt")["global_step"]


def test_another_runs_hpc_checkpoint_is_not_loaded(tmp_path):
    own = weights()
    weights(seed=1, folder=tmp_path / "other")
    shutil.copy(tmp_path / "other/checkpoints/last.ckpt", tmp_path / "hpc_ckpt_1.ckpt")
    torch.testing.assert_close(weights(), own, rtol=0, atol=0)


def test_a_later_task_of_a_job_logs_to_tensorboard(tmp_path):
    weights(folder=tmp_path / "run")
    events = EventAccumulator(str(tmp_path / "run")).Reload()
    assert {"val/rel_l2", "final/rel_l2"} <= set(events.Tags()["scalars"])
    assert events.PluginTagToContent("hparams")


def test_a_preempted_job_saves_before_each_of_the_schedulers_handlers(tmp_path, monkeypatch, handle):
    """As submitit's do, the handler of SIGTERM returns, and that of SIGUSR2 requeues the job and exits."""
    heard = []

    def bypass(number, _):
        heard.append((number, saved_step(tmp_path)))

    def requeue(number, _):
        bypass(number, _)
        raise SystemExit(144)

    handle(signal.SIGTERM, bypass)
    handle(signal.SIGUSR2, requeue)
    send(monkeypatch, {2: signal.SIGTERM, 4: signal.SIGUSR2})
    with pytest.raises(SystemExit, match="144"):
        weights(folder=tmp_path)
    assert heard == [(signal.SIGTERM, 2), (signal.SIGUSR2, 4)]
    assert (signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGUSR2)) == (bypass, requeue)
    torch.testing.assert_close(weights(folder=tmp_path), weights(), rtol=0, atol=0)


def test_an_ignored_sigterm_stays_ignored(tmp_path, monkeypatch, handle):
    handle(signal.SIGTERM, signal.SIG_IGN)
    send(monkeypatch, {2: signal.SIGTERM})
    weights(folder=tmp_path)
    assert saved_step(tmp_path) == 6
