"""A problem as plain data, for files. Reading it runs no code."""

from collections.abc import Iterable
from dataclasses import fields, is_dataclass, replace
from typing import Any

from pricing_nn.contracts import PAYOFFS, Contract, Payoff
from pricing_nn.contracts.dates import same_dates
from pricing_nn.contracts.live import LiveContract
from pricing_nn.contracts.worst_of import Autocallable, quarters_to
from pricing_nn.errors import InvalidInput
from pricing_nn.markets import (
    GBM,
    MARKETS,
    Curve,
    CurveGBM,
    CurveHeston,
    Dividends,
    LocalVol,
    Market,
    Quanto,
    Surface,
    is_built_in,
)
from pricing_nn.markets.anchored import AnchoredLocalVol
from pricing_nn.markets.smiles import Smiles
from pricing_nn.parameters import unused_options
from pricing_nn.problem.live.booking import Booking
from pricing_nn.problem.live.problem import LiveProblem, can_live
from pricing_nn.problem.problem import Problem
from pricing_nn.values import Range

_STORED_MARKETS = MARKETS | {
    market.name(): market for market in (CurveGBM, CurveHeston, LocalVol, AnchoredLocalVol)
}
# A mapping is known by its keys, which are the fields of one of these.
_MAPPINGS = {
    frozenset(field.name for field in fields(kind)): kind
    for kind in (Range, Curve, Dividends, Quanto, Smiles, Surface)
}


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return _fields(value)
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    return value.tolist() if hasattr(value, "tolist") else value


def from_plain(value: Any) -> Any:
    """Mappings become ranges, curves and the like, and lists tuples."""
    if isinstance(value, dict):
        if frozenset(value) not in _MAPPINGS:
            raise InvalidInput(
                f"{value} is not a range or a curve. Write {{low: 0.1, high: 0.5}}, "
                "or {times: [1, 2], values: [0.1, 0.2]}."
            )
        return _MAPPINGS[frozenset(value)](**{name: from_plain(entry) for name, entry in value.items()})
    return tuple(map(from_plain, value)) if isinstance(value, list) else value


def _fields(holder: Any) -> dict[str, Any]:
    return {field.name: _plain(getattr(holder, field.name)) for field in fields(holder)}


def _market_terms(market: Market) -> dict[str, Any]:
    """GBM goes without its name, as in format 1."""
    if type(market) is GBM:
        return _fields(market)
    return _fields(market) | {"dynamics": market.name(), "built_in": is_built_in(market)}


def _market_from(terms: dict[str, Any], own: Iterable[type[Market]]) -> Market:
    numbers = {name: from_plain(value) for name, value in terms.items()}
    name = numbers.pop("dynamics", GBM.name())
    known = _STORED_MARKETS if numbers.pop("built_in", True) else {market.name(): market for market in own}
    if name not in known:
        raise InvalidInput(
            f"its market {name} is not built in. Load it with its class, as in markets=[CEV], or --market-class MODULE.CEV."
        )
    return known[name](**numbers)


def _quarters_from_today(maturity: float) -> tuple[float, ...]:
    """What a note's `observation_dates` of null means in a stored spec."""
    return tuple(k / 4 for k in range(1, int(4 * maturity + 1e-9) + 1))


def _null_is_the_default(maturity: float) -> bool:
    return same_dates(_quarters_from_today(maturity), quarters_to(maturity), maturity)


def _payoff_terms(payoff: Payoff, maturity: float) -> dict[str, Any]:
    unused = unused_options(payoff)  # checkpoints compare whole specs, and those of format 1 lack these
    terms = {name: value for name, value in _fields(payoff).items() if name not in unused}
    is_quarterly = isinstance(payoff, Autocallable) and payoff.observation_dates is None
    if is_quarterly and not _null_is_the_default(maturity):
        terms["observation_dates"] = list(quarters_to(maturity))
    return terms


def migrated(spec: dict[str, Any], payoff: type[Payoff]) -> dict[str, Any]:
    """A stored spec as `to_spec` writes the same problem: a note's call dates are listed unless they are the default."""
    if not issubclass(payoff, Autocallable) or spec["payoff"].get("observation_dates", 0) is not None:
        return spec
    if _null_is_the_default(spec["maturity"]):
        return spec
    dates = list(_quarters_from_today(spec["maturity"]))
    return spec | {"payoff": spec["payoff"] | {"observation_dates": dates}}


def as_stored(problem: Problem, stored_spec: dict[str, Any]) -> Problem:
    """The problem that the same settings meant when `stored_spec` was written, or else `problem` itself.

    Its own spec equals `migrated(stored_spec, ...)`, which is what a checkpoint must be compared by.
    """
    payoff = problem.contract.payoff
    if not isinstance(payoff, Autocallable) or payoff.observation_dates is not None:
        return problem
    if stored_spec["payoff"].get("observation_dates", 0) is not None or _null_is_the_default(problem.longest):
        return problem
    earlier = replace(payoff, observation_dates=_quarters_from_today(problem.longest))
    return replace(problem, contract=Contract(earlier))


def _live_terms(problem: Problem) -> dict[str, Any]:
    if not isinstance(problem, LiveProblem):
        return {}
    spans = {name: _plain(span) for name, span in problem.spans.items()}
    return {
        "live": {"spans": spans, "core_spots": _plain(problem.core_spots), "booking": _plain(problem.booking)}
    }


def to_spec(problem: Problem) -> dict[str, Any]:
    payoff = problem.contract.payoff
    return {
        "product": payoff.product(),
        "built_in": type(payoff) in PAYOFFS.values(),
        "payoff": _payoff_terms(payoff, problem.longest),
        "exercise": problem.contract.style,
        "exercise_dates": _fields(problem.contract.exercise).get("dates"),
        "market": _market_terms(problem.market),
        "spot": _plain(problem.spot),
        "maturity": _plain(problem.maturity),
        "n_assets": problem.n_assets,
    } | _live_terms(problem)


def from_spec(
    spec: dict[str, Any], payoffs: Iterable[type[Payoff]] = (), markets: Iterable[type[Market]] = ()
) -> Problem:
    known = PAYOFFS if spec["built_in"] else {payoff.product(): payoff for payoff in payoffs}
    if spec["product"] not in known:
        name = spec["product"].title().replace("_", "")
        raise InvalidInput(
            f"its payoff {name} is not built in. Load it with payoffs=[{name}], or --payoff MODULE.{name}."
        )
    spec = migrated(spec, known[spec["product"]])
    terms = {name: from_plain(value) for name, value in spec["payoff"].items()}
    market = _market_from(spec["market"], markets)
    contract = Contract.named(
        known[spec["product"]], spec["exercise"], terms | {"exercise_dates": spec["exercise_dates"]}
    )
    problem = Problem(
        contract, market, from_plain(spec["spot"]), from_plain(spec["maturity"]), spec["n_assets"]
    )
    return _live_problem(problem, market, spec["live"]) if "live" in spec else problem


def _live_problem(first_day: Problem, market: Market, terms: dict[str, Any]) -> LiveProblem:
    if not can_live(first_day):
        raise InvalidInput(
            f"this release has no live pricer of its {first_day.contract.product}. Upgrade pricing_nn."
        )
    life = first_day.longest
    booking = terms["booking"]
    return LiveProblem(
        LiveContract(first_day.contract.payoff, life=life),
        market,
        first_day.spot,
        life,
        first_day.n_assets,
        {name: from_plain(span) for name, span in terms["spans"].items()},
        from_plain(terms["core_spots"]),
        booking and Booking(**{name: from_plain(value) for name, value in booking.items()}),
    )
