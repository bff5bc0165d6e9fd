"""A pricer's errors against the classical engines or held-out labels, as plain data for its file and its report."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from pricing_nn.engines import engine_names
from pricing_nn.errors import Unsupported
from pricing_nn.evaluation import arbitrage
from pricing_nn.evaluation.greek_errors import engine_greeks, greek_evidence, pricer_greeks
from pricing_nn.evaluation.held_out import HeldOut
from pricing_nn.evaluation.label_slopes import label_greeks
from pricing_nn.evaluation.live import references
from pricing_nn.evaluation.live.slopes import live_slopes
from pricing_nn.evaluation.metrics import case, in_chunks, price_metrics, rms, tables
from pricing_nn.evaluation.points import (
    Scored,
    default_count,
    greek_count,
    greek_trades,
    is_stepped,
    joined_trades,
)
from pricing_nn.evaluation.refinement import error_bound, is_fine, scored_for
from pricing_nn.evaluation.variance import bounds_evidence, monte_carlo_evidence
from pricing_nn.evaluation.volatility import vol_evidence
from pricing_nn.pricer import Pricer
from pricing_nn.pricer.live.pricer import LivePricer
from pricing_nn.surrogates import StoppingSurrogate
from pricing_nn.values import SIGMAS, Estimate

POOR_RMS_BP = 3.0
POOR_MAX_BP = 30.0
# Of a live pricer's rms errors. Its price jumps on dates, so its largest error says little.
POOR_LIVE_BP = {"uniform": 10.0, "hard": 40.0}
LIVE_REFERENCE = "sobol"
POOR_GAP = 0.02  # between the bounds on an early-exercise price, as a share of it
HELD_OUT_LABELS = "held-out labels"  # as the name of a reference
OWN_BOUNDS = "its own bounds"  # likewise
MOST_LABELLED_GREEKS = 2000


@dataclass(frozen=True)
class Evaluation:
    evidence: dict[str, Any]
    points: Scored  # the uniform ones, or the held-out labels
    prices: Tensor
    hard: "Evaluation | None" = None  # a live pricer's hard points


def evaluate(pricer: Pricer, n_points: int | None = None, seed: int = 0, purpose: str = "test") -> Evaluation:
    """Against the engines. Headline figures come from uniform points. The tables add half as many hard ones.

    It works where the pricer's weights are, and its results are on the host.
    """
    if isinstance(pricer, LivePricer):
        return evaluate_live(pricer, n_points, seed, purpose)
    if not pricer.follows_its_market:
        market = type(pricer.problem.market).__name__
        raise Unsupported(
            f"This pricer learnt labels that are not {market}'s prices, so the classical engines cannot check it. "
            "`pricing-nn info` shows the errors that were measured in training."
        )
    problem = pricer.problem
    row_size = pricer.surrogate.row_size
    n = n_points or min(default_count(problem), max(8, 2**26 // row_size))
    device = pricer.surrogate.device
    uniform = scored_for(pricer, n, seed, purpose)
    every = _join(uniform, scored_for(pricer, n // 2 + 1, seed, f"hard {purpose}", hard=True))
    prices = in_chunks(pricer.value, every.trades, row_size)
    evidence: dict[str, Any] = {"follows_its_market": True, "reference": engine_names(every.trades)}
    evidence |= _price_evidence(pricer, every, prices, n)

    m = greek_count(problem, n, row_size)
    trades = greek_trades(problem, m, seed, purpose).to(device) if m else every.trades
    greeks = pricer_greeks(pricer, trades)
    reference = engine_greeks(pricer, trades, greeks, seed) if m else {}
    evidence |= greek_evidence(pricer, trades, greeks, reference, m)
    evidence["violations"] = arbitrage.price_violations(pricer, every.trades) | arbitrage.greek_violations(
        trades, greeks
    )
    if pricer.surrogate.settings.get("control"):
        evidence["monte_carlo"] = monte_carlo_evidence(pricer, seed, min(2**15, 256 * n))
    if isinstance(pricer.surrogate, StoppingSurrogate):
        evidence["bounds"] = _bounds(pricer, n_points, seed)
        evidence["poor"] = evidence["poor"] or _are_far_apart(evidence["bounds"])
    return Evaluation(evidence, uniform.on_host(), prices[:n].cpu())


def evaluate_live(
    pricer: LivePricer, n_points: int | None = None, seed: int = 0, purpose: str = "test", effort: float = 1.0
) -> Evaluation:
    """Against simulations on the host, on any day. `effort` multiplies the most paths that they may take."""
    problem = pricer.problem
    usual = references.default_count(problem)
    n = n_points or usual
    n_hard = n * references.HARD_POINTS // usual
    price = partial(in_chunks, pricer.value, row_size=pricer.surrogate.row_size)
    aim = references.certifying(price)
    uniform = references.live_points(problem, "uniform", n, seed, purpose, aim, effort * n_hard / n)
    hard = references.live_points(problem, "hard", n_hard, seed, purpose, aim, effort / 2)
    every = _join(uniform, hard)
    prices = price(every.trades)
    n_uniform = len(uniform.trades)
    evidence: dict[str, Any] = {"follows_its_market": True, "reference": LIVE_REFERENCE}
    evidence |= _price_evidence(pricer, every, prices, n_uniform, shares_noise=False)
    spreads = evidence["price_bp"]
    if "rms_below_bp" in evidence["metrics"]:  # the days' noises are independent, so they partly average out
        noise = evidence["reference_error_bp"] / math.sqrt(references.day_count(n) / 2)
        evidence["metrics"]["rms_below_bp"] = error_bound(spreads["uniform"]["rms"], noise)
    evidence["poor"] = not all(
        spreads[kind]["rms"] <= math.hypot(limit, 2 * spreads[kind]["noise"])
        for kind, limit in POOR_LIVE_BP.items()
    )
    slopes = live_slopes(pricer, n_hard, seed, purpose, effort)
    evidence |= greek_evidence(
        pricer, slopes.trades, slopes.greeks, slopes.reference, slopes.n_uniform, shares_noise=False
    )
    evidence["violations"] = arbitrage.price_violations(pricer, every.trades)
    return Evaluation(evidence, uniform, prices[:n_uniform], Evaluation({}, hard, prices[n_uniform:]))


def evidence_of_bounds(pricer: Pricer, n_points: int | None, seed: int) -> dict[str, Any]:
    """For an exercise rule that no engine can check. It has no errors: only its bounds, which hold regardless."""
    bounds = _bounds(pricer, n_points, seed)
    return {
        "follows_its_market": True,
        "reference": OWN_BOUNDS,
        "bounds": bounds,
        "poor": _are_far_apart(bounds),
        "greeks": {},
        "greek_bars": {},
    }


def _bounds(pricer: Pricer, n_points: int | None, seed: int) -> dict[str, Any]:
    return bounds_evidence(pricer, seed, 2**17 if n_points is None else min(2**17, 64 * n_points))


def _are_far_apart(bounds: dict[str, Any]) -> bool:
    noise = SIGMAS * (bounds["upper_stderr"] + bounds["lower_stderr"])
    return not bounds["upper"] - bounds["lower"] - noise <= POOR_GAP * abs(bounds["lower"])


def evaluate_on_labels(pricer: Pricer, labels: HeldOut) -> Evaluation:
    """Against the labels that neither trained the network nor chose its weights."""
    test = labels.test
    prices = in_chunks(pricer.value, test.trades, pricer.surrogate.row_size)
    evidence = labels.reach(pricer.problem) | {"reference": HELD_OUT_LABELS}
    evidence |= _price_evidence(pricer, test, prices, len(prices))
    trades = test.trades[:MOST_LABELLED_GREEKS]
    greeks = pricer_greeks(pricer, trades)
    evidence |= greek_evidence(pricer, trades, greeks, label_greeks(pricer, labels, greeks), len(trades))
    evidence["violations"] = arbitrage.price_violations(pricer, test.trades) | arbitrage.greek_violations(
        trades, greeks
    )
    return Evaluation(evidence, test, prices)


def _price_evidence(
    pricer: Pricer, points: Scored, prices: Tensor, n_uniform: int, shares_noise: bool = True
) -> dict[str, Any]:
    """The first `n_uniform` points are uniform, and the rest hard. `shares_noise` is as in `greek_evidence`."""
    trades, reference = points.trades, points.reference
    misses = prices - reference.value
    errors_bp = misses / trades.basis_point()
    noise_bp = reference.stderr / trades.basis_point()
    metrics = price_metrics(prices[:n_uniform], points.first(n_uniform))
    reference_error_bp = rms(noise_bp[:n_uniform])
    if not is_fine(metrics["rms_bp"], reference_error_bp):
        metrics["rms_below_bp"] = error_bound(metrics["rms_bp"], reference_error_bp)
    vol_metrics, vol_tables = vol_evidence(prices, points, n_uniform)
    proven_bp = errors_bp.abs()
    if is_stepped(pricer.problem):  # whose reference may be the noisier of the two
        proven_bp = (proven_bp - reference.error / trades.basis_point()).relu()
    limit = pricer.surrogate.tolerance
    is_good = rms(proven_bp[:n_uniform]) <= limit * POOR_RMS_BP and proven_bp.max() <= limit * POOR_MAX_BP
    doubt = reference.error if shares_noise else reference.stderr
    sizes = misses.hypot(doubt) / pricer.cells.unit("price", trades)
    return {
        "reference_error_bp": reference_error_bp,
        "metrics": metrics | vol_metrics,
        "poor": not is_good,
        "price_bp": tables(errors_bp, noise_bp, pricer.cells.of(trades), n_uniform, pricer.cells.axes),
        "vol_points": vol_tables,
        "error_bars_bp": pricer.cells.bars(sizes, trades),
        "worst": [
            case(trades[row : row + 1], pricer.domain)
            | {
                "price": prices[row].item(),
                "reference": reference.value[row].item(),
                "reference_stderr": reference.stderr[row].item(),
                "error_bp": errors_bp[row].item(),
                "reference_error_bp": noise_bp[row].item(),
            }
            for row in errors_bp.abs().argsort(descending=True)[:5].tolist()
        ],
    }


def _join(first: Scored, second: Scored) -> Scored:
    a, b = first.reference, second.reference
    return Scored(
        joined_trades(first.trades, second.trades),
        Estimate(torch.cat([a.value, b.value]), torch.cat([a.stderr, b.stderr]), a.dof or b.dof),
    )
