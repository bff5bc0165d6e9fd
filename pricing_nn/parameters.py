"""The named numbers of a trade: their shapes, and the values that make sense."""

from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pricing_nn.errors import InvalidInput
from pricing_nn.settings import LARGEST
from pricing_nn.values import Parameter, Range

_NUMERIC = (float, Parameter, "float", "Parameter", "pn.Parameter")  # annotations of a numeric field
MAX_ASSETS = 500
EIGENVALUE_SLACK = 1e-11  # the rounding that a singular correlation matrix is forgiven


@dataclass(frozen=True)
class Kind:
    """A number's shape after the trades' axis, the values that make sense, and the name of the price's slope in it.

    asset_axes: 0, or 1 for an entry an asset, or 2 for a matrix.
    money: whether it is in the spots' currency, and so scales with them.
    low, high: its limits. A value past them is refused with the `advice`.
    greek: for a market's number, by default its own name and "_slope".
    """

    asset_axes: int = 0
    money: bool = False
    low: float = -LARGEST
    high: float = LARGEST
    advice: str = "Give a finite number."
    greek: str | None = None


_AMOUNT = Kind(money=True, low=0, advice="It is an amount of money, 0 or more.")
_PERIOD_RETURN = Kind(low=-1, high=1, advice="It is a return from -1 to 1: write 0.04 for 4%.")
_TOTAL_RETURN = Kind(low=-5, high=5, advice="It is a sum of returns, from -5 to 5: write 0.2 for 20%.")
# What these names mean in any payoff or market, unless its field declares another kind.
KINDS = {
    "spot": Kind(1, True, low=0, advice="Spots are prices, 0 or more."),
    "maturity": Kind(low=0, high=100, advice="Maturities are in years, from 0 to 100.", greek="theta"),
    "strike": Kind(money=True),
    "vol": Kind(
        1, low=0, high=5, advice="Volatilities are decimals from 0 to 5: write 0.2 for 20%.", greek="vega"
    ),
    "rate": Kind(
        low=-0.5, high=0.9, advice="Rates are decimals from -0.5 to 0.9: write 0.05 for 5%.", greek="rho"
    ),
    "dividend": Kind(
        1,
        low=-0.5,
        high=0.9,
        advice="Yields are decimals from -0.5 to 0.9: write 0.02 for 2%.",
        greek="dividend_rho",
    ),
    "corr": Kind(
        2, low=-1 - 1e-12, high=1 + 1e-12, advice="Correlations lie from -1 to 1.", greek="corr_delta"
    ),
    "weights": Kind(1),
    "quantities": Kind(1, low=0, advice="Quantities are 0 or more."),
    "cash": Kind(low=0, advice="It is the amount paid, 0 or more."),
    "coupon": Kind(low=0, high=0.9, advice="Coupons are yearly decimals: write 0.08 for 8%."),
    "elapsed": Kind(low=0, high=100, advice="It is the years since the issue, from 0 to 100."),
    "barrier": _AMOUNT,
    "lower_barrier": _AMOUNT,
    "upper_barrier": _AMOUNT,
    "rebate": _AMOUNT,
    "autocall_level": _AMOUNT,
    "running_min": _AMOUNT,
    "running_max": _AMOUNT,
    "running_average": _AMOUNT,
    "coupon_barrier": _AMOUNT,
    "past_count": Kind(low=0, advice="It is a number of fixings, 0 or more."),
    "local_floor": _PERIOD_RETURN,
    "local_cap": _PERIOD_RETURN,
    "global_floor": _TOTAL_RETURN,
    "global_cap": _TOTAL_RETURN,
}


def parameters_of(holder: Any) -> dict[str, Parameter]:
    """The numeric fields of a payoff or market. The others, such as dates, are its fixed terms."""
    found = {}
    for entry in fields(holder):
        value = getattr(holder, entry.name)
        if value is None and entry.default is not None:
            raise InvalidInput(f"{entry.name} is None. Give a value.")
        declared = entry.type in _NUMERIC and isinstance(value, Real | list | np.ndarray)
        if value is not None and (
            entry.name in KINDS
            or "kind" in entry.metadata
            or declared
            or isinstance(value, float | Range | Tensor)
        ):
            found[entry.name] = value
    return found


def as_tensor(name: str, value: Any, device: torch.device | None = None) -> Tensor:
    """Any numbers as float64. A tensor keeps its graph."""
    try:
        if isinstance(value, list | tuple) and any(isinstance(entry, Tensor) for entry in value):
            return torch.stack([as_tensor(name, entry, device) for entry in value])
        if not isinstance(value, Tensor):
            value = torch.from_numpy(np.require(value, np.float64, ["C", "W"]))
        return value.to(device=device, dtype=torch.float64)
    except (TypeError, ValueError, RuntimeError):
        raise InvalidInput(f"{name} is {value!r:.60}. Give a number or a regular array of numbers.") from None


def by_row(rows: Tensor, like: Tensor) -> Tensor:
    """(n,) -> (n, 1, ...), to broadcast against `like`."""
    return rows.view(-1, *[1] * (like.ndim - 1))


def outside(value: Tensor, low: float, high: float) -> Tensor:
    """(n, ...) -> (n,): the rows with an entry that is past a limit, or NaN."""
    if not torch.compiler.is_exporting() and value.numel():  # one pass settles the usual case
        least, most = value.detach().aminmax()
        if low <= least and most <= high:
            return value.new_zeros(len(value), dtype=torch.bool)
    inside = (value >= low) & (value <= high)
    return ~(inside.flatten(1).all(1) if value.ndim > 1 else inside)


def eigenvalue_below(corr: Tensor, floor: float) -> Tensor:
    """(n, d, d) -> (n,): the matrices with an eigenvalue under `floor`."""
    shifted = corr.detach() - (floor - EIGENVALUE_SLACK) * torch.eye(corr.shape[-1]).to(corr)
    if not torch.compiler.is_exporting():
        return torch.linalg.cholesky_ex(shifted).info != 0
    pivots = []  # ONNX has no Cholesky factorisation, so here is its elimination
    for _ in range(corr.shape[-1]):
        pivots.append(shifted[:, 0, 0])
        shifted = shifted[:, 1:, 1:] - shifted[:, 1:, :1] * shifted[:, :1, 1:] / shifted[:, :1, :1]
    return ~(torch.stack(pivots, 1) > 0).all(1)


class Kinds(dict[str, Kind]):
    """The kind of each of a trade's numbers, by name."""

    def __missing__(self, name: str) -> Kind:
        return Kind()

    def with_asset_axes(self, name: str, value: Tensor, n_assets: int) -> Tensor:
        """Ends `value` in its asset axes. One number stands for every asset, or every pair."""
        axes = self[name].asset_axes
        if axes == 2 and (value.ndim == 0 or (n_assets == 1 and value.shape[-2:] != (1, 1))):
            return torch.where(
                torch.eye(n_assets, dtype=torch.bool, device=value.device), 1, value[..., None, None]
            )
        if axes == 1 and value.ndim == 0:
            return value.expand(n_assets)
        if axes and value.shape[-axes:] != (n_assets,) * axes:
            wanted = f"a {n_assets} x {n_assets} matrix" if axes == 2 else f"a list of {n_assets}"
            found = f"{len(value)} entries" if value.ndim == 1 else f"shape {tuple(value.shape)}"
            raise InvalidInput(f"{name} has {found}, for {n_assets} asset(s). Give one number or {wanted}.")
        return value

    def faults(self, name: str, value: Tensor) -> dict[int, str]:
        """What is wrong with each senseless row of `value` (n, ...)."""
        limits, value, found = self[name], value.detach(), {}
        if name == "corr":
            flaw = (value - value.mT).abs().amax((1, 2)) + (value.diagonal(0, 1, 2) - 1).abs().amax(1)
            for row in eigenvalue_below(value, 0).nonzero()[:, 0].tolist():
                least = torch.linalg.eigvalsh(value[row].nan_to_num(0, 0, 0))[0]
                found[row] = (
                    f"corr is not a possible correlation matrix: it has the eigenvalue {least:.3g}. "
                    "Change the entries that contradict each other."
                )
            for row in (flaw > 1e-9).nonzero()[:, 0].tolist():
                found[row] = "corr is not a correlation matrix. Make it symmetric, with ones on the diagonal."
        for row in outside(value, limits.low, limits.high).nonzero()[:, 0].tolist():
            entry = next(x for x in value[row].flatten().tolist() if not limits.low <= x <= limits.high)
            found[row] = f"{name} is {entry:g}. {limits.advice}"
        return found

    def check(self, name: str, value: Tensor) -> None:
        """Raises on the first senseless row of `value` (n, ...)."""
        for block in value.split(4096):
            if found := self.faults(name, block):
                raise InvalidInput(found[min(found)])


def number(kind: Kind, default: Any = MISSING) -> Any:
    """A field of a payoff or a market that declares its own shape and limits.

    >>> power: float = number(Kind(low=0, high=1, advice="It lies from 0 to 1."), default=0.5)
    """
    return field(default=default, metadata={"kind": kind})


def optional(kind: Kind | None = None, default: Any = None) -> Any:
    """A keyword field, such as a live trade's state, that a stored spec leaves out while it has its default."""
    metadata = {"optional": True} | ({"kind": kind} if kind else {})
    return field(default=default, kw_only=True, metadata=metadata)


def unused_options(holder: Any) -> set[str]:
    """The `optional` fields that have their defaults."""
    options = (
        (entry, getattr(holder, entry.name)) for entry in fields(holder) if "optional" in entry.metadata
    )
    return {
        entry.name for entry, value in options if isinstance(value, Real | None) and value == entry.default
    }


def kinds_of(*holders: type) -> Kinds:
    """For trades in these classes of payoff and market."""
    return _kinds_of(holders)  # as a tuple, since mypy does not see that such classes can be hashed


@cache
def _kinds_of(holders: tuple[type, ...]) -> Kinds:
    own = (entry for holder in holders for entry in fields(holder))
    return Kinds(KINDS | {entry.name: entry.metadata["kind"] for entry in own if "kind" in entry.metadata})
