"""A run's results for people: a short table, and a self-contained page."""

import base64
from pathlib import Path
from typing import Any

import jinja2

from pricing_nn.evaluation.arbitrage import CHECKS
from pricing_nn.files import write_text
from pricing_nn.pricer import Pricer

POOR = (
    "POOR VALIDATION: the network's prices are far from the reference. "
    "Do not rely on them: train for longer, or on a narrower domain."
)


def summary(pricer: Pricer) -> dict[str, str]:
    """The headline figures, in words."""
    evidence, origin = pricer.evidence, pricer.origin
    m, hard = evidence["metrics"], evidence["price_bp"]["hard"]
    greeks = {
        k: v["rel_l2"] for k, v in evidence["greeks"].items() if k in ("delta", "gamma", "vega", "theta")
    }
    rows = {
        "relative L2 error": f"{m['rel_l2']:.2e}",
        "RMSE": f"{m['rmse']:.2e}  ({m['rms_bp']:.3g} bp)",
        "R squared": f"{m['r2']:.12g}",
        "maximum error": f"{m['max_error']:.2e}  ({m['max_bp']:.3g} bp)",
        "near the money": f"{m['near_money_rms_bp']:.3g} bp rms",
        "corners, short dates": f"{hard['rms']:.3g} bp rms, {hard['max']:.3g} bp at worst",
        "Greeks, relative L2": ", ".join(f"{name} {error:.1e}" for name, error in greeks.items())
        or "not measured",
        "reference": (
            f"{evidence['reference']} on {evidence['price_bp']['uniform']['count']:,} fresh points, "
            f"itself within {evidence['reference_error_bp']:.1g} bp"
        ),
    }
    if "untrained_rel_l2" in evidence:
        rows["untrained relative L2"] = f"{evidence['untrained_rel_l2']:.2e}"
    if origin:
        rows["training"] = f"{origin['train_seconds']:.1f} seconds, {origin['steps']:,} steps"
        rows["stopped"] = origin["stop_reason"]
    if bounds := evidence.get("bounds"):
        rows["the errors above"] = "are those of the instant estimate; the bounds hold regardless"
        rows["lower bound"] = "{lower:.6g} +- {lower_stderr:.2g} at a spot of {spot:g}".format(**bounds)
        rows["upper bound"] = "{upper:.6g} +- {upper_stderr:.2g}".format(**bounds)
        if pricer.problem.contract.style == "american":
            rows["upper bound"] += f", for exercise on {pricer.surrogate.grid.n_steps} dates only"
    if simulated := evidence.get("monte_carlo"):
        rows["the errors above"] = "are those of the instant estimate; Monte Carlo has no bias"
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


def write_report(path: Path, pricer: Pricer, pictures: dict[str, bytes]) -> None:
    write_page(
        path,
        "run.html",
        pictures,
        title=f"{pricer.problem.contract.product} by {pricer.origin['model']}",
        warning=POOR if pricer.evidence["poor"] else "",
        summary=summary(pricer),
        domain=pricer.problem.describe(),
        evidence=pricer.evidence,
        origin=pricer.origin,
        checks=CHECKS,
    )
