"""A contract, a market and the ranges over which one network prices them."""

import math
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from pricing_nn.contracts import Contract
from pricing_nn.errors import InvalidInput
from pricing_nn.markets import GBM, Carry, Curve, Dividends, LocalVol, Market, Quanto, Surface, check_market
from pricing_nn.parameters import MAX_ASSETS, Kinds, as_tensor, kinds_of, parameters_of, unused_options
from pricing_nn.problem.trades import Trades, check_field_names, default_weights
from pricing_nn.settings import check_count
from pricing_nn.values import Parameter, Range


@dataclass(frozen=True)
class Problem:
    """What to train for. Any number in the contract or market may be a `Range`.

    `spot` is in the currency of the strike, and by default 0.5 to 1.5 times it. `maturity` is in years.
    `n_assets` may be left out if the payoff or a list settles it.

    >>> problem = Problem(Contract(Call()), GBM(vol=Range(0.1, 0.5), rate=0.03), maturity=Range(0, 2))
    """

    contract: Contract
    market: Market
    spot: Range = None  # type: ignore[assignment]
    maturity: Range | float = field(default_factory=lambda: Range(0.0, 1.0))
    n_assets: int = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        check_types(self.contract, self.market)
        self._settle_market()
        if self.spot is None:
            unit = moneyness_unit(self.contract)
            object.__setattr__(self, "spot", Range(0.5 * unit, 1.5 * unit))
        if not isinstance(self.spot, Range):
            raise InvalidInput(f"spot is {self.spot!r}. Give a pn.Range.")
        object.__setattr__(
            self, "n_assets", count_assets(self.contract, self.market, self.parameters, self.n_assets)
        )
        for name, value in self.fixed.items():
            self.kinds.check(name, value)
        for name, span in self.ranges.items():
            _check_range(name, span, self.n_assets, self.kinds)
        if self.longest <= 0:
            raise InvalidInput("maturity is 0, where the price is the payoff. Give a later one, or a Range.")
        if self.contract.has_listed_dates and isinstance(self.maturity, Range):
            raise InvalidInput(
                f"maturity is the range {self.maturity}, but {self.contract.product} has fixed dates. "
                f"Give one maturity, as asset.min_maturity={self.longest:g} does."
            )
        self.contract.check_dates(self.longest)
        levels = {"barrier", "autocall_level", "coupon_barrier", "running_min", "running_max"}
        levels |= {"lower_barrier", "upper_barrier"}
        levels |= {"strike"} if self.has_strike and "weights" not in self.parameters else set()
        for name in levels & self.parameters.keys():
            level = self.ends(name)[1]
            if level > 0 and not self.spot.low / 20 < level < 20 * self.spot.high:
                raise InvalidInput(
                    f"{name} is {level:g}, far from the spots of {self.spot}. Give both in one currency."
                )
        for surface in self.market.surface if isinstance(self.market, LocalVol) else ():
            if isinstance(surface, Surface) and not self.spot.low / 5 < surface.spot < 5 * self.spot.high:
                raise InvalidInput(
                    f"A surface was quoted at a spot of {surface.spot:g}, far from the spots of {self.spot}. "
                    "Give the strike and spots in its currency, or use market.rescaled(fixings)."
                )

    def _settle_market(self) -> None:
        if isinstance(self.market, LocalVol):  # the network's spots are those of one diffusion
            object.__setattr__(self, "market", replace(self.market, sticky="local_vol"))

    @property
    def parameters(self) -> dict[str, Parameter]:
        own = {"spot": self.spot, "maturity": self.maturity}
        return own | parameters_of(self.contract.payoff) | parameters_of(self.market)

    @property
    def kinds(self) -> Kinds:
        return kinds_of(type(self.contract.payoff), type(self.market))

    @cached_property
    def ranges(self) -> dict[str, Range]:
        ranges = {name: value for name, value in self.parameters.items() if isinstance(value, Range)}
        if self.n_assets == 1:
            ranges.pop("corr", None)
        return ranges

    @cached_property
    def fixed(self) -> dict[str, Tensor]:
        """The values that training holds fixed, each (1, ...)."""
        given = default_weights(self.contract, self.n_assets) | self.parameters
        fixed = {}
        for name, value in given.items():
            if name not in self.ranges:
                value = value.middle if isinstance(value, Range) else value
                value = self.kinds.with_asset_axes(name, as_tensor(name, value).detach().cpu(), self.n_assets)
                if value.ndim != self.kinds[name].asset_axes:
                    raise InvalidInput(f"{name} has shape {tuple(value.shape)}. Give one value or a Range.")
                fixed[name] = value[None].clone()
        return fixed

    def ends(self, name: str) -> tuple[float, float]:
        """The least and the greatest value of a parameter."""
        if name in self.ranges:
            return self.ranges[name].low, self.ranges[name].high
        return self.fixed[name].min().item(), self.fixed[name].max().item()

    @property
    def longest(self) -> float:
        return self.ends("maturity")[1]

    @property
    def has_strike(self) -> bool:
        """In the spots' currency, which a variance swap's is not."""
        return "strike" in self.parameters and self.kinds["strike"].money

    @property
    def money_unit(self) -> float:
        """The strike, or else a spot well inside the domain, so that networks work in numbers near 1."""
        strike = self.ends("strike")[0] if self.has_strike else 0.0
        return strike if strike > 0 else min(self.spot.middle, max(2 * self.spot.low, self.spot.high / 5))

    @property
    def least_eigenvalue(self) -> float:
        """A range of correlations covers the matrices that have no eigenvalue under this."""
        low, high = self.ends("corr")
        return min(0.1, 1 - max(abs(low), abs(high)))

    @property
    def limits_deviations(self) -> bool:
        """Whether the domain is only that part of the ranges which is near the strike: see `deviations.py`."""
        has_one_strike = self.n_assets == 1 and self.has_strike
        return has_one_strike and math.isfinite(self.market.most_deviations)

    def bind(self, values: dict[str, Tensor]) -> Trades:
        """Trades from a tensor for each range. The fixed values fill in the rest."""
        spot = values["spot"]
        values = {name: value.to(spot) for name, value in self.fixed.items()} | values
        values["maturity"] = values["maturity"].expand(spot.shape[0])
        return Trades(self.contract, self.market, spot, values["maturity"]).with_values(**values)

    def range_columns(self, trades: Trades) -> list[tuple[Range, Tensor]]:
        """Each number that varies, other than the spots, as its range and a column (n,)."""
        values, columns = trades.values(), []
        for name in sorted(self.ranges.keys() - {"spot"}):
            value = values[name]
            if name == "corr":
                upper = torch.triu_indices(self.n_assets, self.n_assets, 1)
                value = value[:, upper[0], upper[1]]
            entries = [value] if value.ndim == 1 else [value[:, k] for k in range(value.shape[1])]
            columns += [(self.ranges[name], entry.expand(trades.spot.shape[0])) for entry in entries]
        return columns

    def describe(self) -> dict[str, str]:
        """The domain in words."""
        payoff = self.contract.payoff
        words = {"product": self.contract.product, "assets": str(self.n_assets)}
        if type(self.market) is not GBM:
            words["market"] = self.market.name()
        words |= {f.name: brief(getattr(payoff, f.name)) for f in fields(payoff)}
        words = {name: word for name, word in words.items() if name not in unused_options(payoff)}
        words |= {name: brief(dates) for name, dates in self.contract.schedules(self.longest).items()}
        words |= {name: brief(value[0].tolist()) for name, value in self.fixed.items()}
        words |= {name: str(span) for name, span in self.ranges.items()}
        if isinstance(self.market, Carry):
            del words["age"]
            for name, term in self.market.terms().items():
                number = name.removesuffix("_curves").removesuffix("_curve")
                if term:  # a curve stands in for its number, unless something is added to it
                    words[number if words.get(number) == "0" else name] = brief(term)
        if self.limits_deviations:
            words["spot"] += (
                f", with log(forward / strike) within {self.market.most_deviations:g} standard deviations of "
                "vol x sqrt(maturity)"
            )
        if "corr" in self.ranges:
            words["corr"] += f", no eigenvalue below {self.least_eigenvalue:g}"
        if self.n_assets == 1:
            words.pop("corr", None)
        return words


def brief(value: Any) -> str:
    """A number, a list or a curve in a few words."""
    if isinstance(value, Curve | Dividends | Quanto | Surface):
        return ", ".join(f"{f.name} {brief(getattr(value, f.name))}" for f in fields(value))
    if not isinstance(value, list | tuple):
        return f"{value:.6g}" if isinstance(value, float) else str(value)
    if len(value) > 6:
        return f"[{brief(value[0])}, {brief(value[1])}, ..., {brief(value[-1])}]"
    return brief(value[0]) if len(value) == 1 else f"[{', '.join(map(brief, value))}]"


def count_assets(
    contract: Contract, market: Market, values: dict[str, Parameter], stated: int | None = None
) -> int:
    """The number of assets: as stated, or as the payoff or the first list has it."""
    listed = {name: len(terms) for name, terms in market.asset_terms().items() if len(terms) > 1}
    if stated is None and contract.payoff.n_assets is None:
        stated = next(iter(listed.values()), None)
    n_assets = _count_assets(contract, market, values, stated)
    check_asset_terms(market, n_assets)
    return n_assets


def check_asset_terms(market: Market, n_assets: int) -> None:
    for name, terms in market.asset_terms().items():
        if len(terms) > 1 and len(terms) != n_assets:
            raise InvalidInput(
                f"{name} has {len(terms)} entries, for {n_assets} asset(s). Give one, or a list of {n_assets}."
            )


def _count_assets(
    contract: Contract, market: Market, values: dict[str, Parameter], stated: int | None
) -> int:
    own = contract.payoff.n_assets
    if stated is not None:
        check_count("n_assets", stated, high=MAX_ASSETS)
        if own not in (None, stated):
            raise InvalidInput(f"n_assets is {stated}, but {contract.product} is on {own}. Leave it out.")
        return int(stated)
    if own is not None:
        return own
    kinds = kinds_of(type(contract.payoff), type(market))
    for name, value in values.items():
        if kinds[name].asset_axes and not isinstance(value, Range) and (array := as_tensor(name, value)).ndim:
            return _count_assets(contract, market, values, array.shape[-1])
    raise InvalidInput(f"{contract.product} takes any number of assets. Give n_assets, or a list of vols.")


def _check_range(name: str, span: Range, n_assets: int, kinds: Kinds) -> None:
    kinds.check(
        name, kinds.with_asset_axes(name, torch.tensor(span.high, dtype=torch.float64), n_assets)[None]
    )
    # The lowest correlation need not be possible for every pair at once.
    kinds.check(
        name, kinds.with_asset_axes(name, torch.tensor(span.low, dtype=torch.float64), min(n_assets, 2))[None]
    )


def check_types(contract: Contract, market: Market) -> None:
    if not isinstance(contract, Contract):
        raise InvalidInput(f"contract is {contract!r}. Give one such as pn.Contract(pn.Call()).")
    check_market(market)
    check_field_names(type(contract.payoff), type(market))


def moneyness_unit(contract: Contract) -> float:
    """The spot at a moneyness of 1: the strike, if it says how large the spots are."""
    strike = getattr(contract.payoff, "strike", None)
    strike = strike.middle if isinstance(strike, Range) else strike
    return (
        strike
        if isinstance(strike, int | float) and strike > 0 and not contract.payoff.bp_of_mean_spot
        else 1
    )
