"""A tensor that carries its own derivatives through ordinary tensor code."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class Jet:
    """A value f, its slopes along c independent shocks, and the heat operator applied to it.

    `slopes` is (c, *shape), or (1, *shape) when they are all zero. `operator` is a first derivative in time
    less half the second derivatives along the shocks. Only the operations that surrogates use are here.
    """

    value: Tensor
    slopes: Tensor
    operator: Tensor

    @staticmethod
    def of(x: Any) -> "Jet":
        return x if isinstance(x, Jet) else Jet(x, torch.zeros_like(x)[None], torch.zeros_like(x))

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Sequence[Any], kwargs: Any = None) -> Any:
        name, first = function.__name__.strip("_"), args[0]
        if name in ("stack", "cat"):
            return _join(function, *args)
        if isinstance(first, Jet):
            return getattr(first, name)(*args[1:])
        return getattr(args[1], f"__r{'truediv' if name == 'div' else name}__")(first)

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "ndim", "dtype", "device", "detach"):
            return getattr(self.value, name)
        raise AttributeError(f"Jet has no rule for {name}.")

    def _linear(self, function: Callable[[Tensor], Tensor]) -> "Jet":
        """`function` must leave leading axes alone."""
        return Jet(function(self.value), function(self.slopes), function(self.operator))

    def _slopes_for(self, result: Tensor) -> Tensor:
        """With the axes that broadcasting gave the result."""
        slopes = self.slopes[(slice(None), *[None] * (result.ndim - self.ndim))]
        return slopes.expand(-1, *result.shape)

    def chain(self, value: Tensor, first: Tensor, second: Tensor | None = None) -> "Jet":
        """An elementwise function, from its value and its derivatives."""
        operator = first * self.operator
        if second is not None:
            operator = torch.addcmul(operator, second, (self.slopes * self.slopes).sum(0), value=-0.5)
        return Jet(value, first * self.slopes, operator)

    def __getitem__(self, index: Any) -> "Jet":
        index = index if isinstance(index, tuple) else (index,)
        return Jet(self.value[index], self.slopes[(slice(None), *index)], self.operator[index])

    def sum(self, dim: int) -> "Jet":
        return self._linear(lambda x: x.sum(dim - self.ndim if dim >= 0 else dim))

    def expand(self, *shape: int) -> "Jet":
        value = self.value.expand(shape)
        return Jet(value, self._slopes_for(value), self.operator.expand(shape))

    def __matmul__(self, matrix: Tensor) -> "Jet":
        """Row vectors (..., 1, k) times constant matrices, or any rows times one matrix."""
        if matrix.ndim == 2:
            return self._linear(lambda x: x @ matrix)
        # The shocks take the place of the single row, so that no matrix is copied for each of them.
        slopes = (self.slopes.transpose(0, -2)[0] @ matrix)[None].transpose(0, -2)
        return Jet(self.value @ matrix, slopes, self.operator @ matrix)

    def __add__(self, other: Any) -> "Jet":
        if not isinstance(other, Jet):
            value = self.value + other
            return Jet(value, self._slopes_for(value), self.operator.expand_as(value))
        value = self.value + other.value
        return Jet(value, self._slopes_for(value) + other._slopes_for(value), self.operator + other.operator)

    def __mul__(self, other: Any) -> "Jet":
        if not isinstance(other, Jet):
            value = self.value * other
            return Jet(value, self._slopes_for(value) * other, self.operator * other)
        value = self.value * other.value
        own, theirs = self._slopes_for(value), other._slopes_for(value)
        operator = self.operator * other.value + self.value * other.operator - (own * theirs).sum(0)
        return Jet(value, torch.addcmul(own * other.value, theirs, self.value), operator)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Jet":
        return self._linear(torch.neg)

    def __sub__(self, other: Any) -> "Jet":
        return self + -other

    def __rsub__(self, other: Any) -> "Jet":
        return -self + other

    def __truediv__(self, other: Any) -> "Jet":
        return self * (1 / other)

    def __rtruediv__(self, other: Any) -> "Jet":
        y = 1 / self.value
        # In relative terms, since the square of a tiny or huge reciprocal would overflow.
        slopes = self.slopes * y
        return Jet(y, -y * slopes, -y * (y * self.operator + (slopes * slopes).sum(0))) * other

    def square(self) -> "Jet":
        return self * self

    def sqrt(self) -> "Jet":
        y = self.value.sqrt()
        return self.chain(y, 0.5 / y, -0.25 / (y * self.value))

    def exp(self) -> "Jet":
        y = self.value.exp()
        return self.chain(y, y, y)

    def log(self) -> "Jet":
        slope = 1 / self.value
        return self.chain(self.value.log(), slope, -slope * slope)

    def tanh(self) -> "Jet":
        y = self.value.tanh()
        slope = 1 - y * y
        return self.chain(y, slope, -2 * y * slope)

    def sigmoid(self) -> "Jet":
        y = self.value.sigmoid()
        slope = y * (1 - y)
        return self.chain(y, slope, slope * (1 - 2 * y))

    def erfc(self) -> "Jet":
        slope = -2 / math.sqrt(math.pi) * (-self.value.square()).exp()
        return self.chain(self.value.erfc(), slope, -2 * self.value * slope)

    def clamp(self, min: float | None = None, max: float | None = None) -> "Jet":
        y = self.value.clamp(min, max)
        return self.chain(y, (y == self.value).to(y))

    def relu(self) -> "Jet":
        return self.chain(self.value.relu(), (self.value > 0).to(self.value))


def _join(function: Any, members: Sequence[Any], dim: int) -> Jet:
    jets = [Jet.of(member) for member in members]
    shocks = max(len(jet.slopes) for jet in jets)
    slopes = [jet.slopes.expand(shocks, *jet.shape) for jet in jets]
    values, operators = [jet.value for jet in jets], [jet.operator for jet in jets]
    return Jet(function(values, dim), function(slopes, dim + (dim >= 0)), function(operators, dim))
