"""A run's results for people: a short table, and a self-contained page."""

import base64
import math
from itertools import compress
from pathlib import Path
from typing import Any

import jinja2
import torch

from pricing_nn.evaluation.arbitrage import CHECKS
from pricing_nn.evaluation.evidence import OWN_BOUNDS
from pricing_nn.evaluation.formulas import market_formula, payoff_formula
from pricing_nn.evaluation.limits import limits
from pricing_nn.evaluation.metrics import TOLD_FROM_NOISE, is_within_noise
from pricing_nn.evaluation.points import central_trades
from pricing_nn.evaluation.refinement import bound_in_words
from pricing_nn.evaluation.volatility import LEAST_VEGA_BP, MOST_NOISE_POINTS
from pricing_nn.files import write_text
from pricing_nn.pricer import Pricer
from pricing_nn.pricer.cells import MATURITY, MONEYNESS
from pricing_nn.pricer.error_bars import error_unit
from pricing_nn.pricer.labelled_domain import LabelledDomain
from pricing_nn.pricer.live.pricer import LivePricer

POOR = (
    "POOR VALIDATION: the network's prices are far from the reference. "
    "Do not rely on them: train for longer, or on a narrower domain."
)
WITHIN_NOISE = "within the reference's noise"


def warning(pricer: Pricer) -> str:
    """What to say of a POOR pricer, and nothing of any other."""
    if not pricer.is_poor:
        return ""
    if pricer.evidence.get("reference") == OWN_BOUNDS:
        return "POOR VALIDATION: the bounds are far apart. Train for longer, or on a narrower domain."
    if not pricer.label_spans:
        return POOR
    advice = (
        "model=hybrid also obeys GBM's PDE, which these labels contradict. Use model=mlp, or their own market."
        if pricer.origin.get("model") == "hybrid"
        else "Give more labels or less noisy ones, train for longer, or try model.form=plain."
    )
    return f"POOR VALIDATION: the network's prices are far from the held-out labels. Do not rely on them. {advice}"


def _reference_rows(pricer: Pricer) -> dict[str, str]:
    evidence = pricer.evidence
    count = evidence["price_bp"]["uniform"]["count"]
    domain = pricer.domain
    if not isinstance(domain, LabelledDomain):
        noise = evidence["reference_error_bp"]
        accuracy = f"with a standard error of {noise:{'.2g' if noise < 10 else '.0f'}} bp"
        return {"reference": f"{evidence['reference']} on {count:,} fresh points, {accuracy}"}
    spans = "; ".join(f"{name} {domain.in_words(name)}" for name in domain.stretches)
    rows = {
        "reference": f"{count:,} held-out labels, which neither trained the network nor chose its weights",
        "the labels": "are not GBM's prices, so no Greek comes from GBM, and no engine stands in",
        "it prices only at": spans,
    }
    if pricer.origin.get("model") == "hybrid":
        rows["the PDE"] = "is GBM's, and pulls against these labels. model=mlp fits them alone"
    return rows


def _greek_words(pricer: Pricer) -> str:
    """Of the main Greeks."""
    greeks = pricer.evidence["greeks"]
    main = {name: greeks[name] for name in ("delta", "gamma", "vega", "theta") if name in greeks}
    noisy = [
        name for name, greek in main.items() if is_within_noise(greek["rel_l2"], greek["reference_rel_l2"])
    ]
    if isinstance(
        pricer, LivePricer
    ):  # its references' noise is independent from day to day, so it only adds
        marks = dict.fromkeys(noisy, "at most ")
        return ", ".join(f"{name} {marks.get(name, '')}{greek['rel_l2']:.1e}" for name, greek in main.items())
    told = ", ".join(f"{name} {greek['rel_l2']:.1e}" for name, greek in main.items() if name not in noisy)
    untold = f"{', '.join(noisy)} {WITHIN_NOISE}" if noisy else ""
    return "; ".join(filter(None, [told, untold])) or "not measured"


def _vol_rows(metrics: dict[str, float]) -> dict[str, str]:
    if "rms_vol_points" not in metrics:
        return {}
    shares = (
        f"{100 * metrics['mean_vol_share']:.2g}% on average, {100 * metrics['max_vol_share']:.3g}% at worst"
    )
    is_noise = is_within_noise(metrics["rms_vol_points"], metrics["reference_vol_points"])
    return {
        "in volatility points": "{rms_vol_points:.3g} rms, {max_vol_points:.3g} at worst, "
        "on the {vol_coverage:.0%} of points that tell one".format(**metrics),
        "as a share of the vol": WITHIN_NOISE if is_noise else shares,
    }


def _error_rows(pricer: Pricer) -> dict[str, str]:
    evidence = pricer.evidence
    m, hard = evidence["metrics"], evidence["price_bp"]["hard"]
    noise_bp = evidence["reference_error_bp"]
    is_noise = is_within_noise(m["rms_bp"], noise_bp)
    rows = {
        "relative L2 error": WITHIN_NOISE if is_noise else f"{m['rel_l2']:.2e}",
        "RMSE": f"{m['rmse']:.2e}  ({m['rms_bp']:.3g} bp)",
        **(bound_in_words(m["rms_below_bp"]) if "rms_below_bp" in m else {}),
        "R squared": WITHIN_NOISE if is_noise else f"{m['r2']:.12g}",
        "maximum error": f"{m['max_error']:.2e}  ({m['max_bp']:.3g} bp)",
    }
    if not math.isnan(m["near_money_rms_bp"]):
        rows["near the money"] = f"{m['near_money_rms_bp']:.3g} bp rms"
    if hard["count"]:
        rows[pricer.cells.hard_points] = f"{hard['rms']:.3g} bp rms, {hard['max']:.3g} bp at worst"
    rows |= _vol_rows(m)
    rows["Greeks, relative L2"] = _greek_words(pricer)
    rows |= _reference_rows(pricer)
    if "untrained_rel_l2" in evidence:
        untrained = evidence["untrained_rel_l2"]
        # Relative errors on the same points are in the proportion of their errors in bp.
        was_noise = is_within_noise(untrained * m["rms_bp"], noise_bp * m["rel_l2"])
        rows["untrained relative L2"] = WITHIN_NOISE if was_noise else f"{untrained:.2e}"
    return rows


def summary(pricer: Pricer) -> dict[str, str]:
    """The headline figures, in words."""
    evidence = pricer.evidence
    has_errors = "metrics" in evidence
    rows = (
        _error_rows(pricer)
        if has_errors
        else {"reference": "none: no engine prices this, so only its bounds judge it"}
    )
    if origin := pricer.origin:
        rows["training"] = f"{origin['train_seconds']:.1f} seconds, {origin['steps']:,} steps"
        rows["stopped"] = origin["stop_reason"]
    if bounds := evidence.get("bounds"):
        if has_errors:
            rows["the errors above"] = "are those of the instant estimate; the bounds hold regardless"
        rows["lower bound"] = "{lower:.6g} +- {lower_stderr:.2g} at a spot of {spot:g}".format(**bounds)
        rows["upper bound"] = "{upper:.6g} +- {upper_stderr:.2g}".format(**bounds)
        if pricer.problem.contract.style == "american":
            rows["upper bound"] += f", for exercise on {pricer.surrogate.grid.n_steps} dates only"
    if simulated := evidence.get("monte_carlo"):
        rows["the errors above"] = "are those of the instant estimate; Monte Carlo has its own"
        rows["Monte Carlo price"] = "{price:.7g} +- {stderr:.2g} at a spot of {spot:g}".format(**simulated)
        rows["95% interval"] = "{:.7g} to {:.7g}".format(*simulated["interval"])
        rows["its paths"] = "{n_paths:,}, worth {plain_paths:,.0f} plain ones".format(**simulated)
        rows["variance divided by"] = "{variance_ratio:,.0f}".format(**simulated)
        rows["classical price"] = "{reference_price:.7g} +- {reference_stderr:.2g}".format(**simulated)
    return rows


def table(rows: dict[str, str]) -> str:
    width = max(map(len, rows))
    return "\n".join(f"  {name:<{width}}  {text}" for name, text in rows.items())


def _number(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{name} {_number(entry)}" for name, entry in value.items())
    if isinstance(value, list):
        return _number(value[0]) if len(value) == 1 else f"[{', '.join(map(_number, value))}]"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def write_page(path: Path, template: str, pictures: dict[str, bytes], **content: Any) -> None:
    """Fills a template. Text is escaped, and the pictures are part of the file."""
    pages = jinja2.Environment(loader=jinja2.PackageLoader("pricing_nn.evaluation"), autoescape=True)
    pages.filters["number"] = _number
    encoded = {title: base64.b64encode(picture).decode() for title, picture in pictures.items()}
    write_text(path, pages.get_template(template).render(pictures=encoded, **content))


def _bar_tables(pricer: Pricer) -> dict[str, dict[str, dict[str, float]]]:
    """For the price and each Greek, the error that the pricer gives in each cell, by moneyness and then maturity.

    It is in their own units at the problem's scale of money, and at the longest maturity of the cell.
    """
    problem, evidence = pricer.problem, pricer.evidence
    every = {"price": evidence["error_bars_bp"]} | evidence["greek_bars"]
    if isinstance(pricer, LivePricer):
        spot = torch.full((1, problem.n_assets), pricer.problem.core_spots.low, dtype=torch.float64)
        trade = central_trades(problem, spot, spot.new_tensor([problem.longest])).with_values(
            **pricer.domain.defaults
        )
        return {name: pricer.cells.table(name, bars, trade) for name, bars in every.items()}
    shortest, longest = problem.ends("maturity")
    ends = torch.tensor(list(MATURITY.values()), dtype=torch.float64)
    starts = torch.cat([torch.zeros(1), ends[:-1]])
    reached = ((ends >= shortest) & (starts < longest)).tolist()
    spot = ends.new_full((len(ends), problem.n_assets), problem.spot.middle)
    trades = central_trades(problem, spot, ends.clamp(max=longest))
    found = {}
    for name, bars in every.items():
        errors = ends.new_tensor(bars).view(len(MONEYNESS), -1) * error_unit(name, trades, pricer.domain)
        found[name] = {
            moneyness: dict(compress(zip(MATURITY, row), reached))
            for moneyness, row in zip(MONEYNESS, errors.tolist())
        }
    return found


def write_report(path: Path, pricer: Pricer, pictures: dict[str, bytes]) -> None:
    problem = pricer.problem
    under = f" under {problem.market.name()}" if pricer.follows_its_market else ""
    write_page(
        path,
        "run.html",
        pictures,
        title=f"{problem.contract.product}{under}, by {pricer.origin['model']}",
        warning=warning(pricer),
        summary=summary(pricer),
        domain={name: words for name, words in pricer.domain.describe().items() if words != "None"},
        payoff=payoff_formula(problem.contract),
        market=market_formula(problem.market, problem.n_assets) if pricer.follows_its_market else None,
        limits=limits(pricer),
        evidence=pricer.evidence,
        origin=pricer.origin,
        checks=CHECKS,
        bars=_bar_tables(pricer) if "metrics" in pricer.evidence else {},
        is_live=isinstance(pricer, LivePricer),
        hard_points=pricer.cells.hard_points,
        on_labels=bool(pricer.label_spans),
        is_within_noise=is_within_noise,
        within_noise=WITHIN_NOISE,
        told_from_noise=TOLD_FROM_NOISE,
        least_vega_bp=LEAST_VEGA_BP,
        most_noise_points=MOST_NOISE_POINTS,
    )
