"""torch's operators in ONNX, where the exporter's own translation loses digits or onnxruntime lacks it in float64."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from onnxscript import ir, opset18

aten = torch.ops.aten
op: Any = opset18  # its annotations are for scripts, and do not admit the tensors of a traced graph
Value = Any  # such a tensor
_NO_TYPE = -1  # the exporter's word for a dtype of None


def _number(value: float | Value, dtype: int) -> Value:
    """The exporter would pass a Python number through float32."""
    if isinstance(value, ir.Value):
        return op.Cast(value, to=dtype)
    return op.Constant(value=ir.tensor(np.array(value, ir.DataType(dtype).numpy())))


def _scalar_tensor(value: float, dtype: int = _NO_TYPE, **_: object) -> Value:
    return _number(value, ir.DataType.FLOAT if dtype == _NO_TYPE else dtype)


def _full_like(x: Value, value: float, dtype: int = _NO_TYPE, **_: object) -> Value:
    return op.Expand(_number(value, x.dtype if dtype == _NO_TYPE else dtype), op.Shape(x))


def _clamp(x: Value, min: float | None = None, max: float | None = None) -> Value:
    low, high = (None if end is None else _number(end, x.dtype) for end in (min, max))
    return op.Clip(x, low, high)


def _silu(x: Value) -> Value:
    """onnxruntime would fuse x sigmoid(x) into an operator that its older releases lack in float64."""
    return op.Div(x, op.Add(_number(1, x.dtype), op.Exp(op.Neg(x))))


def _fit_erfcx(degree: int) -> np.ndarray:
    """The coefficients of (x + 3) erfcx(x) in the powers of (x - 3) / (x + 3), in which it is smooth out to infinity."""
    t = np.polynomial.chebyshev.chebpts1(degree + 1)
    x = 3 * (1 + t) / (1 - t)
    values = (x + 3) * torch.special.erfcx(torch.from_numpy(x)).numpy()
    return np.polynomial.chebyshev.cheb2poly(np.polynomial.chebyshev.chebfit(t, values, degree))


_ERFCX = _fit_erfcx(20)


def _erfcx(x: Value, dtype: int) -> Value:
    """exp(x^2) erfc(x) for x >= 0, by Horner's rule."""
    shifted = op.Add(x, _number(3, dtype))
    t = op.Sub(_number(1, dtype), op.Div(_number(6, dtype), shifted))
    polynomial = _number(_ERFCX[-1], dtype)
    for coefficient in _ERFCX[-2::-1]:
        polynomial = op.Add(op.Mul(polynomial, t), _number(coefficient, dtype))
    return op.Div(polynomial, shifted)


def _erfc(x: Value) -> Value:
    """It keeps its digits far out in the tail."""
    tail = op.Mul(op.Exp(op.Neg(op.Mul(x, x))), _erfcx(op.Abs(x), x.dtype))
    return op.Where(op.Less(x, _number(0, x.dtype)), op.Sub(_number(2, x.dtype), tail), tail)


def _erfcx_of_any_sign(x: Value) -> Value:
    positive = _erfcx(op.Abs(x), x.dtype)
    reflected = op.Sub(op.Mul(_number(2, x.dtype), op.Exp(op.Mul(x, x))), positive)
    return op.Where(op.Less(x, _number(0, x.dtype)), reflected, positive)


def _logaddexp(x: Value, y: Value) -> Value:
    """The exporter's takes the exponentials themselves, which overflow."""
    smaller = op.Exp(op.Neg(op.Abs(op.Sub(x, y))))
    return op.Add(op.Max(x, y), op.Log(op.Add(_number(1, x.dtype), smaller)))


def _bucketize(x: Value, boundaries: Value, out_int32: bool = False, right: bool = False) -> Value:
    """How many of the rising `boundaries` (m,) lie below each x, or with `right` at or below it. By bisection."""
    (size,) = boundaries.shape
    passes = op.LessOrEqual if right else op.Less
    integer = ir.DataType.INT64
    count = op.Expand(_number(0, integer), op.Shape(x))
    for bit in reversed(range(size.bit_length())):
        trial = op.Min(op.Add(count, _number(2**bit, integer)), _number(size, integer))
        last = op.Gather(boundaries, op.Sub(trial, _number(1, integer)))
        count = op.Where(passes(last, x), trial, count)
    return op.Cast(count, to=ir.DataType.INT32) if out_int32 else count


def _searchsorted(boundaries: Value, x: Value, out_int32: bool = False, right: bool = False) -> Value:
    return _bucketize(x, boundaries, out_int32, right)


TRANSLATIONS: dict[Any, Callable[..., Value]] = {
    aten.scalar_tensor.default: _scalar_tensor,
    aten.full_like.default: _full_like,
    aten.clamp.default: _clamp,
    aten.silu.default: _silu,
    aten.erfc.default: _erfc,
    aten.special_erfcx.default: _erfcx_of_any_sign,
    aten.logaddexp.default: _logaddexp,
    aten.bucketize.Tensor: _bucketize,
    aten.searchsorted.Tensor: _searchsorted,
}
