"""What every payoff is."""

import re
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields
from typing import Any, ClassVar

from torch import Tensor

from pricing_nn.contracts.shapes import Extreme, Linear, Shape
from pricing_nn.values import Parameter


@dataclass(frozen=True)
class Payoff:
    """An amount paid at maturity. A subclass is a frozen dataclass that defines `__call__`.

    When it is called, its numeric fields are tensors whose first axis runs over the trades, so they
    broadcast against the spots as numbers would.

    `__call__` maps the final spots (..., d) to the amount (...). `n_assets` is None for any number of assets.
    """

    n_assets: ClassVar[int | None] = None  # None for any number
    path_dependent: ClassVar[bool] = False
    ranking: ClassVar[int] = 0  # 1 for a payoff on the best asset, -1 on the worst
    bp_of_mean_spot: ClassVar[bool] = False  # for payoffs whose strike says nothing of their size

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # A subclass that pays something else must not inherit what its parent says of its own form.
        pays_its_own = "__call__" in vars(cls) or "advance" in vars(cls)
        if pays_its_own and "shape" not in vars(cls):
            cls.shape = Payoff.shape  # type: ignore[method-assign]
        if pays_its_own and "is_continuous" not in vars(cls):
            cls.is_continuous = Payoff.is_continuous  # type: ignore[method-assign]

    def __call__(self, spot: Any, /) -> Tensor:  # (..., d) -> (...)
        raise NotImplementedError(f"{type(self).__name__} must define __call__(self, spot).")

    def shape(self) -> Shape | None:
        """The same payoff as a shape that can be smoothed, if it is one."""
        return None

    def leader(self) -> int:
        """1 if it pays on the best asset, -1 on the worst, and otherwise 0."""
        shape = self.shape()
        return shape.side if isinstance(shape, Extreme) else self.ranking

    def is_continuous(self) -> bool:
        """Whether it surely has no jumps, so that its derivative along a path is unbiased."""
        return isinstance(self.shape(), Linear | Extreme)

    def notional(self) -> Parameter:
        """The size of a payoff that does not grow with the spots."""
        return None

    @classmethod
    def required_terms(cls, given: Mapping[str, Any]) -> set[str]:
        """The fields that a book must fill in, since their defaults would be guesses."""
        return {f.name for f in fields(cls) if f.name in ("strike", "cash") or f.default is MISSING}

    @classmethod
    def product(cls) -> str:
        """The name in configs and books: MaxCall is max_call."""
        return re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()
