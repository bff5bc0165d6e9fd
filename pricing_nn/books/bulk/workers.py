"""`value_book` for a book of any size."""

import tempfile
import time
import warnings
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Self

import torch

from pricing_nn import progress
from pricing_nn.books.bar import Bar
from pricing_nn.books.book import Book
from pricing_nn.books.bulk.fingerprint import fingerprint
from pricing_nn.books.bulk.launchers import CLUSTERS, Errand, by_joblib, by_submitit
from pricing_nn.books.bulk.shards import Shard, Task
from pricing_nn.books.bulk.store import PREFIX, Store, default_folder, remove_abandoned
from pricing_nn.books.ledger import Entries, Ledger
from pricing_nn.books.routing import Router
from pricing_nn.books.scenarios import Scenarios
from pricing_nn.books.valuation import Valuation, value_book
from pricing_nn.errors import InvalidInput, choose, missing_extra
from pricing_nn.files import make_folder
from pricing_nn.settings import check_count
from pricing_nn.user_code import first_line

_TRIAL = 1.0  # seconds of work in this process, whose pace says how long the rest will take
_WORTH_WORKERS = 12.0  # seconds left; a worker takes about three to start
_CLUSTER_JOBS = 32


@dataclass
class Workers:
    """Who values a large book, and where its finished shards are kept: docs/books.md.

    jobs: how many processes. By default one a core, once the book proves slow enough to repay them.
    launcher: "joblib", "slurm" or "submitit_local".
    settings: submitit's, such as {"partition": "short"}.
    work: the folder for the shards, by default in the user's cache.

    As a context, it removes the shards once the block has ended without an exception.
    """

    jobs: int | None = None
    launcher: str = "joblib"
    settings: Mapping[str, object] = field(default_factory=dict)
    work: str | Path | None = None
    _stores: list[Store] = field(default_factory=list, init=False, repr=False)

    def __post_init__(self) -> None:
        choose("launcher", self.launcher, dict.fromkeys(["joblib", *CLUSTERS]))
        if self.jobs is not None:
            check_count("jobs", self.jobs, high=1024)
        if self.launcher == "joblib" and self.settings:
            raise InvalidInput("joblib takes no launcher settings. Add --launcher slurm, or leave them out.")
        if self.launcher in CLUSTERS and not find_spec("submitit"):
            raise InvalidInput(missing_extra(f"The launcher {self.launcher}", "slurm"))
        if self.work:
            make_folder(Path(self.work))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None:
            for store in self._stores:
                store.remove()
        self._stores.clear()

    def value(
        self, book: Book, router: Router, greeks: bool, scenarios: Scenarios | None, bar: Bar
    ) -> Valuation:
        """As `value_book`, which is all that a small book needs."""
        if scenarios:
            scenarios.check(book)
        task = Task(book, router, greeks, scenarios)
        ledger = Ledger(book, greeks, scenarios.names if scenarios else [], bar.advance)
        shards = task.shards(ledger.price_due)
        if len(shards) == 1 and self.launcher == "joblib":
            del ledger
            return value_book(book, router, greeks, scenarios, bar)
        run = _Run(self, task, shards, ledger, self._store(task, shards), bar)
        try:
            with bar.counting(ledger.count_due(), "results"):
                run.finish()
        except KeyboardInterrupt as stop:
            kept = sum(shard in run.store for shard in range(len(shards)))
            book.cautions.append(
                f"{kept} of {len(shards)} shards are kept in {run.store.folder}. The same call goes on from there."
            )
            return Valuation(ledger, router, scenarios, stop)
        return Valuation(ledger, router, scenarios, None)

    def _store(self, task: Task, shards: list[Shard]) -> Store:
        work = Path(self.work or default_folder()).resolve()
        remove_abandoned(work)
        store = Store(work / (PREFIX + fingerprint(task, [shard.rows for shard in shards])))
        try:
            store.folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            task.book.cautions.append(
                f"A stopped run could not have gone on, since {work} takes no files ({error.strerror}). "
                "Name another folder with --work."
            )
        self._stores.append(store)
        return store


class _Run:
    """One valuation in shards. `left` has those that the ledger still lacks."""

    def __init__(
        self, workers: Workers, task: Task, shards: list[Shard], ledger: Ledger, store: Store, bar: Bar
    ) -> None:
        self.workers = workers
        self.task = task
        self.shards = shards
        self.ledger = ledger
        self.store = store
        self.bar = bar
        self.left = sorted(range(len(shards)), key=lambda k: (not shards[k].is_instant, shards[k].seconds))

    def finish(self) -> None:
        self._resume()
        if self.workers.launcher in CLUSTERS:
            jobs = _CLUSTER_JOBS if self.workers.launcher == "slurm" else torch.get_num_threads()
            self._send_out(self.workers.jobs or jobs)
        elif self.workers.jobs:
            self._share(self.workers.jobs)
        elif self.task.router.device.type == "cpu" and self._proves_slow():
            self._share(torch.get_num_threads())  # one a core, unless the user has limited them
        while self.left:
            self._value_here(self.left[0])

    def _enter(self, shard: int, entries: Entries) -> None:
        self.bar.advance(self.ledger.enter(entries))
        self.left.remove(shard)

    def _resume(self) -> None:
        for shard in list(self.left):
            if entries := self.store.load(shard):
                self._enter(shard, entries)
                self.ledger.notes["came from an earlier run of the same job, which had stopped"] += len(
                    entries.rows
                )

    def _value_here(self, shard: int) -> None:
        entries, interrupt = self.task.value(self.shards[shard].rows, self.bar)
        self.ledger.enter(entries)
        if interrupt:
            raise interrupt
        self.left.remove(shard)
        with suppress(InvalidInput):  # a full disk must not cost a price
            self.store.save(shard, entries)

    def _proves_slow(self) -> bool:
        """Values the smallest shards, until their pace shows that the others would repay workers."""
        start = time.monotonic()
        guessed = 0.0
        while self.left:
            guessed += self.shards[self.left[0]].seconds
            self._value_here(self.left[0])
            spent = time.monotonic() - start
            ahead = sum(self.shards[shard].seconds for shard in self.left)
            if spent > _TRIAL and spent * ahead > _WORTH_WORKERS * guessed:
                return True
        return False

    def _share(self, jobs: int) -> None:
        """What the workers on this machine fail to do is left to this process."""
        if min(jobs, len(self.left)) < 2:
            return
        try:
            self._send_out(jobs)
        except Exception as failure:
            self.task.book.cautions.append(
                f"The workers failed ({first_line(failure)}), so one process finished the book."
            )

    def _send_out(self, jobs: int) -> None:
        if not self.left:
            return
        launcher = self.workers.launcher
        jobs = min(jobs, len(self.left))
        # Quick results first, in case of an interrupt; then the largest, so that the workers end together.
        order = sorted(self.left, key=lambda k: (not self.shards[k].is_instant, -self.shards[k].seconds))
        make_folder(self.store.folder)
        self.bar.begin(f"{len(self.shards)} shards")
        with (
            tempfile.TemporaryDirectory(dir=self.store.folder, ignore_cleanup_errors=True) as folder,
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", module="joblib")  # that an interrupt has cancelled its tasks
            errand = Errand.packed(self.task, [shard.rows for shard in self.shards], self.store, Path(folder))
            if launcher == "joblib":
                done = by_joblib(errand, order, jobs)
            else:
                done = by_submitit(errand, order, jobs, launcher, self.workers.settings)
            with closing(done), progress.waiting(f"on {jobs} workers"):
                for shard, entries in done:
                    self._enter(shard, entries)
