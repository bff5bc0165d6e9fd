"""A problem as plain data, for files. Reading it runs no code."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from pricing_nn.contracts import PAYOFFS, Contract, Payoff
from pricing_nn.errors import InvalidInput
from pricing_nn.markets import GBM
from pricing_nn.problem.problem import Problem
from pricing_nn.state import Range


def _plain(value: Any) -> Any:
    if isinstance(value, Range):
        return {"low": value.low, "high": value.high}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    return value.tolist() if hasattr(value, "tolist") else value


def from_plain(value: Any) -> Any:
    """Mappings become ranges, and lists tuples."""
    if isinstance(value, dict):
        if set(value) != {"low", "high"}:
            raise InvalidInput(f"{value} is not a range. Write {{low: 0.1, high: 0.5}}.")
        return Range(**value)
    return tuple(map(from_plain, value)) if isinstance(value, list) else value


def _fields(holder: Any) -> dict[str, Any]:
    return {field.name: _plain(getattr(holder, field.name)) for field in fields(holder)}


def to_spec(problem: Problem) -> dict[str, Any]:
    payoff = problem.contract.payoff
    return {
        "product": payoff.product(),
        "built_in": type(payoff) in PAYOFFS.values(),
        "payoff": _fields(payoff),
        "exercise": problem.contract.style,
        "exercise_dates": _fields(problem.contract.exercise).get("dates"),
        "market": _fields(problem.market),
        "spot": _plain(problem.spot),
        "maturity": _plain(problem.maturity),
        "n_assets": problem.n_assets,
    }


def from_spec(spec: dict[str, Any], payoffs: Iterable[type[Payoff]] = ()) -> Problem:
    known = PAYOFFS if spec["built_in"] else {payoff.product(): payoff for payoff in payoffs}
    if spec["product"] not in known:
        name = spec["product"].title().replace("_", "")
        raise InvalidInput(f"its payoff {name} is not built in. Load it with payoffs=[{name}].")
    terms, market = ({k: from_plain(v) for k, v in spec[part].items()} for part in ("payoff", "market"))
    contract = Contract.named(
        known[spec["product"]], spec["exercise"], terms | {"exercise_dates": spec["exercise_dates"]}
    )
    return Problem(
        contract, GBM(**market), from_plain(spec["spot"]), from_plain(spec["maturity"]), spec["n_assets"]
    )
