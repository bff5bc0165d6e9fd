"""What every training method shares: stages, validation, the best weights and rollback."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from pricing_nn.errors import InvalidInput
from pricing_nn.models.loss_terms import Losses, LossTerms, named_terms, pieces
from pricing_nn.optim import OwnStage, Stage
from pricing_nn.optim.own import tried
from pricing_nn.problem import Problem, stream
from pricing_nn.surrogates import Surrogate
from pricing_nn.surrogates.gated import Residuals

BLOW_UP = 1e3  # a loss this many times the stage's first has diverged
MAX_ROLLBACKS = 30


@dataclass
class Progress:
    """What a checkpoint needs beside the weights and the optimisers."""

    best_loss: float = math.inf
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    stale_checks: int = 0
    first_loss: float = math.nan  # of the current stage
    rollbacks: int = 0
    stop_reason: str = ""


@dataclass(frozen=True)
class _Epochs:
    """A model draws its own batches, so its data is only a clock. Each pass ends with the next validation."""

    model: "Model"

    def __iter__(self) -> Iterator[int]:
        return self._ticks(self.model.global_step)

    def _ticks(self, first: int) -> Iterator[int]:
        for step in itertools.count(first):
            yield step
            if self.model.validates_after(step):
                return


class Model(LightningModule):
    """A subclass draws batches and turns them into named losses.

    Each batch follows from the seed and the step, so a resumed run repeats an unbroken one exactly.
    """

    name: ClassVar[str]
    handles: ClassVar[frozenset[str]] = frozenset()  # the contract traits
    surrogate: Surrogate
    stages: list[Stage]

    def __init__(self, problem: Problem, seed: int) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.problem, self.seed = problem, seed
        self.progress = Progress()
        self.n_processes = 1
        self.latest: dict[str, float] = {}  # the last step's loss terms
        self.checked: dict[str, float] = {}  # those and the validation loss, on a step that validated
        self.terms: LossTerms | None = None
        self._term_blocks: Residuals = []  # those of the current batch
        self._batch: tuple[Any, Any] = (None, None)
        self._last_evaluation: tuple[Tensor, Tensor] | None = None

    def complete(self, losses: Losses = None) -> None:
        """Adds a user's loss terms, and tries them and the optimisers on the network, before any work."""
        if not self.weights():
            raise InvalidInput(
                "The network has no parameter to train. Leave requires_grad on for some of them."
            )
        for stage in self.stages:
            if isinstance(stage, OwnStage):
                tried(stage.factory, stage.keywords, self.weights())
        if terms := named_terms(losses):
            self.eval()
            self.terms = LossTerms(self.surrogate, (self.terms.terms if self.terms else {}) | terms)
            if any(stage.name == "lm" for stage in self.stages):
                self.terms.check_rows()
            self.train()

    def weights(self) -> list[Tensor]:
        """The parameters that train."""
        return [weight for weight in self.parameters() if weight.requires_grad]

    @property
    def planned_steps(self) -> int:
        return sum(stage.steps for stage in self.stages)

    def train_dataloader(self) -> Iterable[int]:
        return _Epochs(self)

    def prepare(self) -> None:
        """Does now the slow work that is the same on every device, so that copies need not repeat it."""

    def setup(self, stage: str) -> None:
        self.n_processes = self.trainer.world_size

    def draw(self, size: int, rng: np.random.Generator) -> Any:
        raise NotImplementedError

    def losses(self, batch: Any) -> Iterator[tuple[str, Tensor]]:
        """Named pieces that add up to the loss. A name may come more than once."""
        raise NotImplementedError

    def validation_loss(self) -> float:
        """On held-out data. It chooses the weights that are kept."""
        raise NotImplementedError

    def seed_dropout(self, rng: np.random.Generator) -> None:
        """Dropout has no generator of its own, and must repeat itself after a resume."""
        if self.surrogate.settings.get("dropout"):
            torch.manual_seed(int(rng.integers(2**32)))

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        return [stage.build(self.weights(), self.average) for stage in self.stages]

    def average(self, tensor: Tensor) -> Tensor:
        """The mean over processes. Taking it by hand keeps line searches and damping in step."""
        return self.trainer.strategy.reduce(tensor.contiguous()) if self.n_processes > 1 else tensor

    def on_train_start(self) -> None:
        if not self.progress.best_weights:
            self._keep_if_best(self._agreed(self._validate()))

    def on_train_batch_start(self, batch: Any, index: int) -> int | None:
        if self._is_over():  # resumed after it had stopped by itself
            self.trainer.should_stop = True
            return -1
        return None

    def _is_over(self) -> bool:
        """A trainer's `max_steps` may carry the last stage beyond its own steps."""
        is_plan_done = self.trainer.max_steps < 0 and self.global_step >= self.planned_steps
        return is_plan_done or bool(self.progress.stop_reason)

    def training_step(self, _: Any) -> None:
        index, done = self._position(self.global_step)
        stage, optimizers = self.stages[index], self.optimizers()
        optimizer: Any = optimizers[index] if isinstance(optimizers, list) else optimizers
        if done == 0:
            self.progress.first_loss, self.progress.stale_checks = math.nan, 0
        key = (
            (self.global_rank, index, done // stage.resample_every)
            if stage.resample_every
            else (self.global_rank, 0, 0)
        )
        if self._batch[0] != (key, stage.batch_size):
            self._batch, self._last_evaluation = (None, None), None  # frees the old batch first
            size = math.ceil(stage.batch_size / self.n_processes)
            self._batch = (key, stage.batch_size), self.draw(size, stream(self.seed, "batch", *key))
            if self.terms:
                self._term_blocks = self.terms.draw(stream(self.seed, "terms", *key))
        if "own" in self.surrogate.settings or isinstance(stage, OwnStage):
            # Users' parts may draw from torch's own generator, and must repeat themselves after a resume.
            rng = stream(self.seed, "noise", self.global_rank, index, done)
            torch.manual_seed(int(rng.integers(2**32)))
        stage.set_rate(optimizer, stage.share_of_rate(done) / 2**self.progress.rollbacks)
        self.take_step(stage, optimizer, self._batch[1])
        self.checked = {}
        if (done + 1) % stage.check_every == 0:
            self._check(stage)
        if self._is_over():
            self.trainer.should_stop = True

    def validates_after(self, step: int) -> bool:
        index, done = self._position(step)
        return (done + 1) % self.stages[index].check_every == 0

    def on_train_epoch_end(self) -> None:
        """Callbacks read `val/loss` after every epoch, even one that was cut short."""
        metrics = self.checked or self._metrics()
        for name, value in (metrics | {"step": float(self.global_step)}).items():
            self.log(name, value, prog_bar=name == "val/loss", sync_dist=True)

    def take_step(self, stage: Stage, optimizer: Any, batch: Any) -> None:
        progress, loss = self.progress, self._evaluate(stage, batch).item()
        if math.isnan(progress.first_loss):
            progress.first_loss = abs(loss) + 1e-30
        if not loss < BLOW_UP * progress.first_loss:
            self._roll_back(optimizer)
        elif stage.compares_losses:
            # torch drops curvature pairs under a fixed size, so the loss must not be small.
            optimizer.step(closure=lambda: self._evaluate(stage, batch, 1e4 / progress.first_loss))
        elif isinstance(stage, OwnStage):
            optimizer.step(closure=lambda: self._evaluate(stage, batch, is_repeat=True))
        else:
            optimizer.step()

    @torch.enable_grad()
    def _evaluate(self, stage: Stage, batch: Any, scale: float = 1.0, is_repeat: bool = False) -> Tensor:
        """The loss times `scale`, with its gradient left on the weights."""
        weights = self.weights()
        flat = parameters_to_vector(weights).detach()
        # A line search ends on the point where the next iteration begins.
        last = self._last_evaluation
        if not (is_repeat or stage.compares_losses) or last is None or not torch.equal(last[0], flat):
            result = torch.cat([flat.new_zeros(1), 2 * stage.weight_decay * flat + stage.l1 * flat.sign()])
            result[0] = stage.weight_decay * (flat @ flat) + stage.l1 * flat.abs().sum()
            self.latest = {}
            for name, piece in itertools.chain(self.losses(batch), pieces(self._term_blocks)):
                slopes = torch.autograd.grad(piece, weights, materialize_grads=True)
                result += torch.cat([piece.detach()[None], *(slope.flatten() for slope in slopes)])
                self.latest[name] = self.latest.get(name, 0.0) + piece.item()
            last = self._last_evaluation = flat, self.average(result)
        loss, *slopes = (last[1] * scale).split([1, *(w.numel() for w in weights)])
        for weight, slope in zip(weights, slopes):
            weight.grad = slope.view_as(weight)
        return loss[0]

    def _roll_back(self, optimizer: Any) -> None:
        """Goes back to the best weights, with a fresh optimiser and half the rate."""
        self.surrogate.load_state_dict(self.progress.best_weights)
        self.zero_grad()
        optimizer.step(closure=lambda: torch.zeros(()))  # moves nothing, but counts as a step
        optimizer.state.clear()
        self.progress.rollbacks += 1
        if self.diverged:
            self.stop("diverged; lower optimizer.lr")

    @property
    def diverged(self) -> bool:
        return self.progress.rollbacks >= MAX_ROLLBACKS

    def stop(self, reason: str) -> None:
        self.progress.stop_reason = reason

    def _position(self, step: int) -> tuple[int, int]:
        """The stage of a step, and how many of that stage's came before. The last stage has no end."""
        for index, stage in enumerate(self.stages[:-1]):
            if step < stage.steps:
                return index, step
            step -= stage.steps
        return len(self.stages) - 1, step

    def _validate(self) -> float:
        self.eval()
        with torch.no_grad():
            loss = self.validation_loss()
            if self.terms:
                blocks = self.terms.draw(stream(self.seed, "held out terms"))
                loss += sum(piece.item() for _, piece in pieces(blocks))
        self.train()
        return loss

    def _agreed(self, loss: float) -> float:
        """Batch normalisation differs between processes, which must still stop at the same step."""
        return self.average(torch.tensor(loss, dtype=torch.float64, device=self.device)).item()

    def _metrics(self) -> dict[str, float]:
        losses = {f"loss/{name}": value for name, value in self.latest.items()}
        return losses | {"val/loss": self._agreed(self._validate())}

    def _check(self, stage: Stage) -> None:
        self.checked = self._metrics()
        self.progress.stale_checks += 1
        self._keep_if_best(self.checked["val/loss"])
        if stage is self.stages[-1] and 0 < stage.patience <= self.progress.stale_checks:
            self.stop(f"no better in {stage.patience} validations")

    def _keep_if_best(self, loss: float) -> None:
        progress = self.progress
        if loss < progress.best_loss or not progress.best_weights:
            progress.best_loss, progress.stale_checks = loss if math.isfinite(loss) else math.inf, 0
            progress.best_weights = {k: v.detach().clone() for k, v in self.surrogate.state_dict().items()}

    def keep_last_if_best(self) -> None:
        self._keep_if_best(self._validate())

    def finish(self) -> None:
        """Leaves the surrogate with the best weights, the last ones included."""
        self.keep_last_if_best()
        self.surrogate.load_state_dict(self.progress.best_weights)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["progress"] = dict(vars(self.progress))

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.progress = Progress(**checkpoint["progress"])
