"""Shards in other processes: joblib's on this machine, or submitit's on a cluster that shares its folders."""

import sys
import time
from collections.abc import Generator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cloudpickle
import joblib
import numpy as np
import torch

from pricing_nn.books.bar import Bar
from pricing_nn.books.bulk.shards import Task
from pricing_nn.books.bulk.store import Store
from pricing_nn.books.ledger import Entries
from pricing_nn.errors import InvalidInput, PricingError
from pricing_nn.user_code import blaming

CLUSTERS = {"slurm": "slurm", "submitit_local": "local"}  # each launcher's name in submitit
_RESOURCES = {"cpus_per_task": 1, "mem_gb": 4, "timeout_min": 240}
_GENERAL = {*_RESOURCES, "name", "gpus_per_node"}  # submitit wants Slurm's other settings prefixed
_POLL = 0.5  # seconds

Done = Generator[tuple[int, Entries], None, None]  # shards as they are finished


@lru_cache(1)
def _unpacked(parcel: Path) -> tuple[Task, list[np.ndarray]]:
    return cloudpickle.loads(parcel.read_bytes())


@dataclass(frozen=True)
class Errand:
    """What is sent to a worker, which reads the task itself from the file `parcel`, once."""

    parcel: Path
    store: Store
    import_paths: list[str]  # where users' own modules are found

    @classmethod
    def packed(cls, task: Task, shards: list[np.ndarray], store: Store, folder: Path) -> "Errand":
        parcel = folder / "task.pickle"
        with blaming("The book cannot be sent to workers", "Use --jobs 1, or classes that can be pickled."):
            parcel.write_bytes(cloudpickle.dumps((task, shards)))  # which copies classes that have no module
        return cls(parcel, store, [str(Path(path).resolve()) for path in sys.path])

    def value(self, shard: int) -> tuple[int, Entries]:
        sys.path += [path for path in self.import_paths if path not in sys.path]
        task, shards = _unpacked(self.parcel)
        entries, interrupt = task.value(shards[shard], Bar(shown=False))
        if interrupt:
            raise interrupt
        return shard, entries

    def value_and_keep(self, shard: int) -> tuple[int, Entries]:
        entries = self.value(shard)[1]
        with suppress(InvalidInput):  # a full disk must not cost a price
            self.store.save(shard, entries)
        return shard, entries

    def __call__(self, shards: list[int], threads: int) -> None:
        """One job of a cluster."""
        torch.set_num_threads(threads)
        for shard in shards:
            if shard not in self.store:
                self.store.save(*self.value(shard))

    def checkpoint(self, shards: list[int], threads: int) -> object:
        """Submitit requeues this when a job is preempted or runs out of time."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, shards, threads)


def by_joblib(errand: Errand, shards: list[int], jobs: int) -> Done:
    """Joblib shares the cores equally among its workers. Closing this ends them."""
    parallel = joblib.Parallel(jobs, return_as="generator_unordered", batch_size=1)
    with closing(parallel(joblib.delayed(errand.value_and_keep)(shard) for shard in shards)) as done:
        yield from done


def by_submitit(
    errand: Errand, shards: list[int], jobs: int, launcher: str, settings: Mapping[str, object]
) -> Done:
    """An array of `jobs` jobs, each of which takes its shards in turn. Closing this cancels them."""
    import submitit

    logs = errand.store.folder / "logs"
    given = _RESOURCES | {
        key if key in _GENERAL else f"slurm_{key}": value for key, value in settings.items()
    }
    with blaming(f"The launcher {launcher} did not start", "Check --launcher and each --launcher-setting."):
        executor = submitit.AutoExecutor(logs, CLUSTERS[launcher], slurm_max_num_timeout=10)
        executor.update_parameters(**given)
        lots = [shards[first::jobs] for first in range(jobs)]
        running = executor.map_array(errand, lots, [given["cpus_per_task"]] * jobs)
    left = set(shards)
    try:
        while left:
            have_ended = all(job.done() for job in running)
            for shard in sorted(left):
                if shard in errand.store and (entries := errand.store.load(shard)):
                    left.remove(shard)
                    yield shard, entries
            if left and have_ended:
                raise PricingError(
                    f"The jobs ended with {len(left)} of their {len(shards)} shards unfinished: see {logs}. "
                    "The same command goes on from here."
                )
            time.sleep(_POLL)
    finally:
        for job in running if left else ():
            job.cancel(check=False)
