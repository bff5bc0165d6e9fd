"""Models whose loss is a sum of squared residuals, which every optimiser can serve."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from pricing_nn.errors import Unsupported, choose
from pricing_nn.models.layout import architecture, training_dtype
from pricing_nn.models.model import Model
from pricing_nn.models.sizes import check_pairs
from pricing_nn.networks import OwnNetwork, row_jacobian
from pricing_nn.optim import Stage, plan
from pricing_nn.optim.levenberg_marquardt import MAX_WEIGHTS
from pricing_nn.problem import Problem, sample, stream
from pricing_nn.surrogates import Gated, PlainSurrogate, check_path_size, smoothed_forms
from pricing_nn.surrogates.gated import Residuals

MAX_JACOBIAN = 4 * 10**8  # entries


@dataclass(frozen=True)
class Architecture:
    width: int
    depth: int
    activation: str = "tanh"


class LeastSquares(Model):
    surrogate: Gated

    def __init__(
        self,
        problem: Problem,
        form: str,
        network: Mapping[str, Any],
        optimizer: Mapping[str, Any],
        seed: int,
        noisy: bool = False,
    ) -> None:
        """`noisy` labels average out only over many batches, which suits Adam."""
        super().__init__(problem, seed)
        smoothed = smoothed_forms(problem, self.name)
        best = next(iter(smoothed), None)
        by_name = {other.form: other for other in smoothed}
        build = choose(
            "form",
            form,
            {"auto": best or PlainSurrogate, "smoothed": best, "plain": PlainSurrogate} | by_name,
        )
        if build is None:
            raise Unsupported(f"{problem.contract.product} has no smoothing. Use model.form=plain.")
        if not isinstance(problem.market, build.markets):
            raise Unsupported(
                f"model.form={form} cannot learn {type(problem.market).__name__}. Use model.form=smoothed."
            )
        if problem.n_assets > build.max_assets:
            raise Unsupported(
                f"n_assets is {problem.n_assets}, and model={self.name} takes at most {build.max_assets} "
                f"for {problem.contract.product}. Use model=resnet or a classical engine."
            )
        if build is PlainSurrogate:
            check_pairs(problem, self.name)
        if problem.contract.payoff.path_dependent:
            check_path_size(sample(problem, 2, stream(0, "calibration")).grid().n_steps, problem.n_assets)
        size = build.default_size(problem, self.name)
        defaults = dict(size.network)
        dtype = training_dtype(network, defaults.pop("precision", 64))
        layout = architecture(Architecture, "mlp", {**network, "precision": None}, self.name, **defaults)
        self.surrogate = build(problem, dict(vars(layout)))
        self.surrogate.network.to(dtype)
        self.n_weights = sum(weight.numel() for weight in self.weights())
        points = max(size.lm["batch_size"], round(2.5 * self.n_weights))  # fewer would be fitted by heart
        adam = {"adam": {"steps": 4000, "batch_size": 2048, "check_every": 500}} if noisy else {}
        is_own = isinstance(self.surrogate.network, OwnNetwork)
        if is_own and self.n_weights > MAX_WEIGHTS and not noisy and optimizer.get("name") is None:
            optimizer = {**optimizer, "name": "adam", "then": optimizer.get("then") or "lbfgs"}
        self.stages = plan(optimizer, adam | {"lm": size.lm | {"batch_size": points}})
        for stage in self.stages:
            if stage.name == "lm":
                self._check_fits(stage)

    def _check_fits(self, stage: Stage) -> None:
        if self.n_weights > MAX_WEIGHTS:
            raise Unsupported(
                f"The network has {self.n_weights:,} weights, and Levenberg-Marquardt takes at most "
                f"{MAX_WEIGHTS:,}. Use optimizer=adam_lbfgs, or a smaller network."
            )
        if stage.batch_size * self.n_weights > MAX_JACOBIAN:
            raise Unsupported(
                f"optimizer.batch_size is {stage.batch_size:,}, and with this network Levenberg-Marquardt "
                f"takes at most {MAX_JACOBIAN // self.n_weights:,}. Lower it, or use optimizer=adam_lbfgs."
            )

        network = self.surrogate.network
        if isinstance(network, OwnNetwork) and self.n_weights:
            network.choose_vectorisation()
            if not network.is_vectorised:
                warnings.warn(
                    f"torch.vmap cannot run the network {network.name}, so Levenberg-Marquardt takes its rows one "
                    "at a time, which is slow. optimizer=adam_lbfgs may be faster.",
                    stacklevel=2,
                )

    def prepare(self) -> None:
        self.draw(16, stream(self.seed, "timing"))  # the first batch prices the labels

    def held_out(self) -> Residuals:
        raise NotImplementedError

    @cached_property
    def _held_out(self) -> Residuals:
        return self.held_out()

    def losses(self, batch: Residuals) -> Iterator[tuple[str, Tensor]]:
        return ((name, residual().square().sum()) for name, residual in batch)

    def validation_loss(self) -> float:
        return sum(piece.item() for _, piece in self.losses(self._held_out))

    def take_step(self, stage: Stage, optimizer: Any, batch: Residuals) -> None:
        # Dropout is off in a step that compares losses, which would take its noise for progress.
        if self.surrogate.training == stage.compares_losses:
            self.surrogate.train(not stage.compares_losses)
        if stage.name == "lm":
            self._damped_step(stage, optimizer, batch + self._term_blocks)
        else:
            super().take_step(stage, optimizer, batch)

    def _damped_step(self, stage: Stage, optimizer: Any, batch: Residuals) -> None:
        def linearise() -> tuple[Tensor, Tensor]:
            self.latest, values, jacobians = {}, [], []
            for name, residual in batch:
                value, jacobian = row_jacobian(self.surrogate.network, residual)
                self.latest[name] = self.latest.get(name, 0.0) + (value @ value).item()
                values.append(value)
                jacobians.append(jacobian)
            return torch.cat(values), torch.cat(jacobians)

        optimizer.step(closure=linearise, residual=lambda: torch.cat([residual() for _, residual in batch]))
        if stage is self.stages[-1] and optimizer.param_groups[0]["failures"] >= 3:
            self.stop("converged: no step lowers the loss")
