"""Stand-ins for the fused layers of torch whose higher derivatives are wrong or missing.

The gradient of a PDE residual is a third derivative. The fused normalisations hold their mean and variance
constant from the third derivative on, and fused attention has only a first.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode


def _standardised(x: Tensor, first_axis: int, eps: float) -> Tensor:
    """Over the axes from `first_axis` on."""
    flat = x.flatten(first_axis)
    centred = flat - flat.mean(-1, keepdim=True)
    variance = (centred * centred).mean(-1, keepdim=True)
    return (centred * (variance + eps).rsqrt()).reshape(x.shape)


def _scaled(x: Tensor, weight: Tensor | None, bias: Tensor | None, later_axes: int = 0) -> Tensor:
    aligned = (..., *[None] * later_axes)
    if weight is not None:
        x = x * weight[aligned]
    return x if bias is None else x + bias[aligned]


def _layer_norm(
    x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    return _scaled(_standardised(x, -len(shape), eps), weight, bias)


def _group_norm(x: Tensor, n_groups: int, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    groups = _standardised(x.unflatten(1, (n_groups, -1)), 2, eps)
    return _scaled(groups.reshape(x.shape), weight, bias, x.ndim - 2)


def _instance_norm(x: Tensor, **options: Any) -> Tensor:
    if options["running_mean"] is not None:
        return functional.instance_norm(x, **options)
    return _group_norm(x, x.shape[1], options["weight"], options["bias"], options["eps"])


_STAND_INS: dict[object, Callable[..., Tensor]] = {
    functional.layer_norm: _layer_norm,
    functional.group_norm: _group_norm,
    functional.instance_norm: _instance_norm,
}


class _StandIns(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return _STAND_INS.get(function, function)(*args, **kwargs or {})


@contextmanager
def exact_derivatives() -> Iterator[None]:
    with _StandIns(), sdpa_kernel(SDPBackend.MATH):
        yield
