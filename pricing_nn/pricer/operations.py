"""One recorded call of a torch operator, and the cheapest way to repeat it to the last bit.

On a few numbers the cost is all in the call, and NumPy's costs a quarter of torch's. So NumPy does what IEEE 754
allows only one answer to. Sums, matrix products and functions such as exp stay with torch, whose rounding is its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, UntypedStorage

Step = Callable[[], object]

aten = torch.ops.aten

_ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "abs": np.absolute,
    "reciprocal": np.reciprocal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_LOGIC = {"bitwise_and": np.logical_and, "bitwise_or": np.logical_or, "bitwise_not": np.logical_not}
# Operators that torch offers under the same name and arguments, with `out`.
_WRITE_TO_OUT = {
    *(aten.exp.default, aten.log.default, aten.sqrt.default, aten.pow.Tensor_Scalar),
    *(aten.tanh.default, aten.sigmoid.default, aten.sin.default),
    *(aten.clamp.default, aten.maximum.default, aten.minimum.default, aten.where.self, aten.ne.Scalar),
    *(aten.sum.dim_IntList, aten.mean.dim, aten.amax.default, aten.amin.default, aten.aminmax.default),
    *(aten.mm.default, aten.bmm.default, aten.addmm.default, aten.cat.default, aten.stack.default),
}


class Diverged(Exception):
    """A number that Python read, or a shape, is not what it was in the recording."""


@dataclass
class Operation:
    operator: Any  # of torch.ops.aten
    args: Sequence[Any]
    kwargs: dict[str, Any]
    result: Any = None

    @property
    def name(self) -> str:
        return self.operator.overloadpacket.__name__

    @property
    def inputs(self) -> list[Tensor]:
        return tensors_in([*self.args, *self.kwargs.values()])

    @property
    def is_pure(self) -> bool:
        """Whether its result follows from its arguments, which it leaves as they are."""
        is_random = torch.Tag.nondeterministic_seeded in self.operator.tags
        return not (self.operator._schema.is_mutable or is_random or "empty" in self.name)

    @property
    def is_check(self) -> bool:
        """Whether Python can branch on its result: a number, or a shape that depends on numbers."""
        return not tensors_in(self.result) or torch.Tag.dynamic_output_shape in self.operator.tags

    def reads(self) -> set[UntypedStorage]:
        return {tensor.untyped_storage() for tensor in self.inputs}

    def writes(self) -> set[UntypedStorage]:
        return {tensor.untyped_storage() for tensor in tensors_in(self.result)} - self.reads()

    def signature(self) -> object:
        """Equal for two operations that must give the same result."""
        return self.operator, _identity(self.args), _identity(list(self.kwargs.items()))

    def step(self) -> Step:
        """Computes the result again, in its own memory."""
        name, args = self.name, self.args
        dtypes = {tensor.dtype for tensor in self.inputs}
        if dtypes == {torch.bool} and name == "_local_scalar_dense":
            return partial(_check_branch, _array(args[0]), self.result)
        if dtypes == {torch.bool} and name in _LOGIC and self.result.dtype == torch.bool:
            return self._in_numpy(_LOGIC[name], *args)
        if dtypes == {torch.float64} and not self.kwargs:
            if name in _ARITHMETIC and len(args) == _ARITHMETIC[name].nin:
                return self._in_numpy(_ARITHMETIC[name], *args)
            if name == "rsub" and len(args) == 2:
                return self._in_numpy(np.subtract, args[1], args[0])
            if name == "relu":
                return partial(torch.clamp_min, args[0], 0.0, out=self.result)
        if self.operator in _WRITE_TO_OUT:
            return partial(getattr(torch, name), *args, **self.kwargs, out=self.result)
        return self._repeat

    def _in_numpy(self, function: np.ufunc, *args: Tensor | float) -> Step:
        # NumPy's quickest loop wants equal shapes, with no axis of length 1.
        arrays = [np.broadcast_to(_array(value), self.result.shape).squeeze() for value in args]
        return partial(function, *arrays, _array(self.result).squeeze())

    def _repeat(self) -> None:
        """Serves any operator."""
        result = self.operator(*self.args, **self.kwargs)
        kept = tensors_in(self.result)
        if not kept and result != self.result:
            raise Diverged
        for old, new in zip(kept, tensors_in(result), strict=True):
            if old.shape != new.shape:
                raise Diverged
            old.copy_(new)


def tensors_in(value: object) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, list | tuple):
        return [tensor for entry in value for tensor in tensors_in(entry)]
    return []


def _identity(value: object) -> object:
    if isinstance(value, Tensor):
        return value.untyped_storage(), value.storage_offset(), value.shape, value.stride(), value.dtype
    if isinstance(value, list | tuple):
        return tuple(map(_identity, value))
    return repr(value)  # which tells 1 from 1.0 and True, and 0.0 from -0.0


def _array(value: Tensor | float) -> np.ndarray:
    """A tensor's own memory."""
    return value.detach().numpy() if isinstance(value, Tensor) else np.array(value, np.float64)


def _check_branch(condition: np.ndarray, taken: bool) -> None:
    if bool(condition) != taken:
        raise Diverged
