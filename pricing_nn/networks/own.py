"""A user's own module, behind the interface of the built-in networks."""

import copy
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap
from torch.nn.modules.batchnorm import _BatchNorm

from pricing_nn.errors import InvalidInput, Unsupported
from pricing_nn.networks import trial
from pricing_nn.networks.limits import MAX_NETWORK_SIZE, check_weights
from pricing_nn.networks.smooth_layers import exact_derivatives
from pricing_nn.user_code import blaming, name_of

NetworkFactory = Callable[..., nn.Module]  # (n_inputs, n_outputs, **keywords)
Weights = dict[str, Tensor]

_ROW_BY_ROW = "Each row is a trade of its own, whose price and Greeks must not depend on the others"


class OwnNetwork(nn.Module):
    """(..., n_inputs) -> (..., n_outputs), by a `module` that sees only (rows, n_inputs), in its own precision.

    The module is tried before any work. `is_smooth` says whether it has a second derivative, and `width` is
    the longest axis of its weights, which sizes the chunks.
    """

    def __init__(
        self, factory: NetworkFactory, n_inputs: int, n_outputs: int, keywords: Mapping[str, Any]
    ) -> None:
        super().__init__()
        self.name = name_of(factory)
        self.n_inputs = n_inputs
        self.n_outputs = n_outputs
        self.has_fixed_statistics = False
        self.is_vectorised = True
        self._row_weights: list[Weights] | None = None  # one entry a call, while `row_jacobian` runs
        self.module = self._built(factory, keywords)
        with torch.random.fork_rng(devices=[]):
            self._check_state(self._built(factory, keywords))
            self._check_rows()
            self.is_smooth = self._try_derivatives()
        self.fingerprint = trial.fingerprint(self.module, n_inputs)
        self.width = max(size for weight in self.parameters() for size in (1, *weight.shape))
        self.train()

    def _built(self, factory: NetworkFactory, keywords: Mapping[str, Any]) -> nn.Module:
        """In float64 and in evaluation mode. It is a copy, since the factory may return a module that is in use."""
        arguments = [str(self.n_inputs), str(self.n_outputs), *(f"{k}={v!r}" for k, v in keywords.items())]
        call = f"{self.name}({', '.join(arguments)})"
        fix = "Give a function of (n_inputs, n_outputs) that returns an nn.Module."
        with blaming(f"The network {call} failed", fix):
            made = factory(self.n_inputs, self.n_outputs, **keywords)
            if not isinstance(made, nn.Module):
                raise InvalidInput(f"The network {call} returned a {type(made).__name__}. {fix}")
            module = _adopted(made)
        fix = "It must take (rows, n_inputs), and make any tensors of its own in the dtype of its input."
        with blaming(f"The network {call} failed on float64 rows", fix), torch.no_grad():
            outputs = module(trial.normals(trial.N_ROWS, self.n_inputs))
        expected = (trial.N_ROWS, self.n_outputs)
        found = tuple(outputs.shape) if isinstance(outputs, Tensor) else f"a {type(outputs).__name__}"
        if found != expected and (*found, 1) != expected:
            raise InvalidInput(
                f"The network {call} gave {found} for {trial.N_ROWS} rows. Return a tensor (rows, n_outputs)."
            )
        if not outputs.isfinite().all():
            raise InvalidInput(
                f"The network {call} gave NaN or infinity. Its inputs are centred, so it must take any numbers."
            )
        n_weights = sum(weight.numel() for weight in module.parameters())
        if not n_weights:
            raise InvalidInput(f"The network {call} has no parameters. Keep its layers in an nn.ModuleList.")
        check_weights(n_weights, MAX_NETWORK_SIZE)
        return module

    @torch.no_grad()
    def _check_state(self, twin: nn.Module) -> None:
        """A pricer file holds only the state, so that must be all that tells two of these modules apart."""
        module = trial.jolted(self.module)
        rows = trial.normals(trial.N_ROWS, self.n_inputs)
        outputs = module(rows.clone())
        if not trial.agree(module(rows.clone()), outputs):
            raise Unsupported(
                f"The network {self.name} is random even in evaluation mode, as its prices would be. "
                "Draw noise only if self.training."
            )
        fault = f"The network {self.name} could not be reloaded"
        fix = "Keep its numbers, and above all its random ones, in parameters and buffers."
        with blaming(fault, fix):
            twin.load_state_dict({name: value.clone() for name, value in module.state_dict().items()})
        if not trial.agree(twin(rows), outputs):
            raise Unsupported(f"{fault}: built again, with the same state, it gives other outputs. {fix}")

    def _check_rows(self) -> None:
        fix = f"{_ROW_BY_ROW}: use LayerNorm, or BatchNorm1d with its running statistics."
        with blaming(f"The network {self.name} failed on a single row", fix):
            if not trial.rows_are_apart(trial.jolted(self.module), self.n_inputs):
                raise Unsupported(f"The network {self.name} mixes its rows. {fix}")

    def _try_derivatives(self) -> bool:
        fix = "Greeks need that, so write it in torch operations that autograd can differentiate twice."
        with blaming(f"The network {self.name} cannot be differentiated twice", fix):
            module = trial.jolted(self.module)
            if not trial.slopes_are_right(module, self.n_inputs):
                raise Unsupported(
                    f"The network {self.name} has other slopes than autograd finds, as after detach. {fix}"
                )
            return trial.is_smooth(module, self.n_inputs, self.n_outputs)

    @property
    def dtype(self) -> torch.dtype:
        return next(self.parameters()).dtype

    def _batch_norms(self) -> list[_BatchNorm]:
        return [layer for layer in self.modules() if isinstance(layer, _BatchNorm)]

    @torch.no_grad()
    def keep_rows_apart(self, features: Tensor) -> None:
        """In training too, as derivatives row by row need: batch norms keep the statistics of `features`."""
        self.eval()
        for layer in self._batch_norms():
            if not layer.num_batches_tracked:  # or it was trained elsewhere
                layer.momentum = 1.0
                layer.train()
        self(features)
        self.has_fixed_statistics = True
        self.train()
        fault = f"The network {self.name} failed in training mode"
        with blaming(fault, "Mend its forward method."), torch.random.fork_rng(devices=[]):
            are_apart = trial.rows_are_apart_in_training(trial.jolted(self), self.n_inputs)
        if not are_apart:
            raise Unsupported(
                f"The network {self.name} mixes its rows in training. {_ROW_BY_ROW}: use LayerNorm or BatchNorm1d."
            )

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.has_fixed_statistics:
            for layer in self._batch_norms():
                layer.eval()
        return self

    def forward(self, features: Tensor) -> Tensor:
        x = features.to(self.dtype, copy=True)  # the module may write in its input, and features are reused
        is_differentiated = features.requires_grad or self._row_weights is not None
        with exact_derivatives() if is_differentiated else nullcontext():
            if self._row_weights is None or not torch.is_grad_enabled():
                outputs = self.module(x.reshape(-1, self.n_inputs))
            else:
                outputs = self._with_row_weights(x.reshape(len(x), -1, self.n_inputs))
        return outputs.reshape(*features.shape[:-1], self.n_outputs).to(features.dtype).contiguous()

    def _trainable(self) -> Weights:
        return {name: weight for name, weight in self.module.named_parameters() if weight.requires_grad}

    def _places(self) -> dict[str, str]:
        """Each place that holds a trainable weight, with its name. torch's own tying spoils a layer that is used twice."""
        names = {weight: name for name, weight in self._trainable().items()}
        return {
            place: names[weight]
            for prefix, layer in self.module.named_modules()
            for place, weight in layer.named_parameters(prefix, recurse=False, remove_duplicate=False)
            if weight in names
        }

    def _with_row_weights(self, x: Tensor) -> Tensor:
        """Each row (g, n_inputs) of `x` meets its own view of the weights, which collects that row's gradient."""
        assert self._row_weights is not None
        views = {
            name: weight.detach().expand(len(x), *weight.shape).requires_grad_()
            for name, weight in self._trainable().items()
        }
        self._row_weights.append(views)
        places = self._places()

        def one_row(weights: Weights, row: Tensor) -> Tensor:
            placed = {place: weights[name] for place, name in places.items()}
            return functional_call(self.module, placed, row, tie_weights=False)

        if self.is_vectorised:
            return vmap(one_row)(views, x)
        rows = zip(x, *views.values())
        return torch.stack([one_row(dict(zip(views, weights)), row.clone()) for row, *weights in rows])

    def row_jacobian(self, function: Callable[[], Tensor]) -> tuple[Tensor, Tensor]:
        """The values (n,) of `function` and their Jacobian (n, trainable weights), from one backward pass."""
        calls: list[Weights] = []
        self._row_weights = calls
        try:
            with torch.enable_grad():
                values = function()
                views = [view for call in calls for view in call.values()]
                slopes = torch.autograd.grad(values.sum(), views, materialize_grads=True)
        finally:
            self._row_weights = None
        n_tensors = len(calls[0])
        totals = (sum(slopes[k + n_tensors :: n_tensors], slopes[k]) for k in range(n_tensors))
        return values.detach(), torch.cat([total.reshape(len(values), -1) for total in totals], 1)

    def choose_vectorisation(self) -> None:
        """`vmap` refuses some operations, such as an `if` on a tensor. Rows then go through one at a time."""
        network = copy.deepcopy(self).eval()
        rows = trial.normals(trial.N_ROWS, self.n_inputs).requires_grad_()
        try:
            network.row_jacobian(lambda: network(rows).sum(1))
        except RuntimeError:
            self.is_vectorised = False


def _adopted(made: nn.Module) -> nn.Module:
    """A copy in which every tensor is part of the state, so that it is converted, moved and saved."""
    for layer in made.modules():
        for name, value in list(vars(layer).items()):
            if isinstance(value, Tensor) and value.grad_fn:  # as weight_norm leaves, and no copy takes
                setattr(layer, name, value.detach())
    module = copy.deepcopy(made)
    for layer in module.modules():
        layer._non_persistent_buffers_set.clear()
        for name, value in list(vars(layer).items()):
            is_derived = hasattr(layer, f"{name}_v")  # by weight_norm or spectral_norm, on every call
            if isinstance(value, Tensor) and not is_derived:
                delattr(layer, name)
                layer.register_buffer(name, value.detach())
    module.to("cpu", torch.float64).eval()
    for weight in module.parameters():
        if not nn.parameter.is_lazy(weight):
            weight.data = weight.data.contiguous()
    return module
