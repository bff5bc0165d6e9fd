"""A pricer's errors against the classical engines, as plain data for its file and its report."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pricing_nn.engines import engine_names, reference_greeks
from pricing_nn.evaluation import arbitrage
from pricing_nn.evaluation.metrics import (
    breakdown,
    error_bars,
    in_chunks,
    price_metrics,
    relative_l2,
    rms,
    spread,
)
from pricing_nn.evaluation.points import (
    Scored,
    default_count,
    effort_for,
    has_closed_form,
    has_reference_greeks,
    scored,
)
from pricing_nn.evaluation.variance import bounds_evidence, monte_carlo_evidence
from pricing_nn.pricer import Pricer
from pricing_nn.problem import Trades
from pricing_nn.state import GREEKS, Estimate
from pricing_nn.surrogates import StoppingSurrogate

POOR_RMS_BP, POOR_MAX_BP = 3.0, 30.0
POOR_GAP = 0.02  # between the bounds on an early-exercise price, as a share of it


@dataclass(frozen=True)
class Evaluation:
    evidence: dict[str, Any]
    points: Scored  # the uniform ones
    prices: Tensor


def evaluate(pricer: Pricer, n_points: int | None = None, seed: int = 0, purpose: str = "test") -> Evaluation:
    """Headline figures come from uniform points. The tables add half as many hard ones."""
    problem, row_size = pricer.problem, pricer.surrogate.row_size
    n = n_points or min(default_count(problem), max(8, 2**26 // row_size))
    uniform, hard = (
        scored(problem, n, seed, purpose),
        scored(problem, n // 2 + 1, seed, f"hard {purpose}", True),
    )
    every = _join(uniform, hard)
    prices, unit = in_chunks(pricer.value, every.trades, row_size), every.trades.basis_point()
    errors = (prices - every.reference.value) / unit

    # Greeks cost many prices, so they take a part of the points.
    m = min(
        n,
        16
        if problem.contract.payoff.path_dependent
        else 100
        if problem.contract.is_early
        else max(16, min(400, 1000 // problem.n_assets)),
    )
    m = n if has_closed_form(problem) and row_size < 64 else m
    limit = pricer.surrogate.tolerance
    greek_trades = every.trades[torch.cat([torch.arange(m), n + torch.arange(min(m, 4000) // 2 + 1)])]
    greeks = _pricer_greeks(pricer, greek_trades)
    metrics = price_metrics(prices[:n], uniform)
    evidence: dict[str, Any] = {
        "reference": engine_names(every.trades),
        "reference_error_bp": rms(every.reference.stderr[:n] / unit[:n]),
        "metrics": metrics,
        "poor": not (metrics["rms_bp"] <= limit * POOR_RMS_BP and errors.abs().max() <= limit * POOR_MAX_BP),
        "price_bp": {"uniform": spread(errors[:n]), "hard": spread(errors[n:])}
        | breakdown(errors, every.trades),
        "error_bars_bp": error_bars(errors, every.trades),
        "worst": [
            _case(every.trades[row : row + 1], pricer)
            | {"price": prices[row].item(), "reference": every.reference.value[row].item()}
            | {
                "error_bp": errors[row].item(),
                "reference_error_bp": (every.reference.stderr / unit)[row].item(),
            }
            for row in errors.abs().argsort(descending=True)[:5].tolist()
        ],
        "greeks": _greek_errors(pricer, greek_trades, greeks, m, seed)
        if has_reference_greeks(problem)
        else {},
        "follows_gbm": True,
        "violations": arbitrage.price_violations(pricer, every, prices)
        | arbitrage.greek_violations(greek_trades, greeks),
    }
    if pricer.surrogate.settings.get("control"):
        evidence["monte_carlo"] = monte_carlo_evidence(pricer, seed, min(2**15, 256 * n))
    if isinstance(pricer.surrogate, StoppingSurrogate):
        bounds = evidence["bounds"] = bounds_evidence(
            pricer, seed, 2**17 if n_points is None else min(2**17, 64 * n)
        )
        gap = bounds["upper"] - bounds["lower"] - 3 * (bounds["upper_stderr"] + bounds["lower_stderr"])
        evidence["poor"] = evidence["poor"] or gap > POOR_GAP * abs(bounds["lower"])
    return Evaluation(evidence, uniform, prices[:n])


def _join(first: Scored, second: Scored) -> Scored:
    shared = {name for name, value in first.trades.values().items() if len(value) < len(first.trades)}
    others = second.trades.values()
    joined = {k: torch.cat([v, others[k]]) for k, v in first.trades.values().items() if k not in shared}
    a, b = first.reference, second.reference
    return Scored(
        first.trades.with_values(**joined),
        Estimate(torch.cat([a.value, b.value]), torch.cat([a.stderr, b.stderr])),
    )


def _case(trade: Trades, pricer: Pricer) -> dict[str, Any]:
    """One trade's inputs, without those that are too long to read."""
    values = {name: trade.values()[name][0] for name in pricer.problem.ranges}
    inputs = {name: value.tolist() for name, value in values.items() if value.numel() <= 25}
    return {"inputs": inputs, "moneyness": trade.moneyness().item()}


def _pricer_greeks(pricer: Pricer, trades: Trades) -> dict[str, Tensor]:
    parts = [
        pricer.sensitivities(part).known
        for part in trades.chunks(max(16, 2**17 // pricer.surrogate.row_size))
    ]
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def _greek_errors(
    pricer: Pricer, trades: Trades, greeks: dict[str, Tensor], n_uniform: int, seed: int
) -> dict[str, Any]:
    """Each Greek's errors. A trade's error is that of its worst entry, in the Greek's own units."""
    problem = pricer.problem
    first = reference_greeks(trades, effort_for(problem, 2 * seed))
    second = (
        first
        if has_closed_form(problem) or problem.contract.is_early
        else reference_greeks(trades, effort_for(problem, 2 * seed + 1))
    )
    first, second = ({k: v.value for k, v in each.items()} for each in (first, second))
    result = {}
    for name in GREEKS:
        if name not in greeks or name not in first or (name == "corr_delta" and problem.n_assets == 1):
            continue
        reference = (first[name] + second[name]) / 2
        entries = (greeks[name] - reference).reshape(len(trades), -1)
        errors = entries.gather(1, entries.abs().argmax(1, keepdim=True))[:, 0]
        worst = int(errors.abs().argmax())
        result[name] = {
            "rel_l2": relative_l2(greeks[name][:n_uniform], reference[:n_uniform]),
            "reference_rel_l2": relative_l2(first[name][:n_uniform], reference[:n_uniform]),
            "worst": _case(trades[worst : worst + 1], pricer),
            "uniform": spread(errors[:n_uniform]),
            "hard": spread(errors[n_uniform:]),
        } | breakdown(errors, trades)
    return result
