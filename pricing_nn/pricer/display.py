"""A pricer at a glance, as text and as HTML. `pricing-nn info` and the run's report say more."""

from html import escape

from pricing_nn.markets import LocalVol
from pricing_nn.pricer.core import PricerCore
from pricing_nn.pricer.labelled_domain import LabelledDomain

POOR = "POOR VALIDATION: do not rely on this pricer's prices."

Rows = dict[str, str]


def as_text(pricer: PricerCore) -> str:
    sections = _sections(pricer)
    width = max(len(name) for rows in sections.values() for name in rows)
    lines = [title(pricer), POOR] if pricer.is_poor else [title(pricer)]
    for heading, rows in sections.items():
        lines.append(heading)
        lines += [f"  {name:<{width}}  {words}" for name, words in rows.items()]
    return "\n".join(lines)


def as_html(pricer: PricerCore) -> str:
    """It sets no colour but the warning's, so it suits dark themes. The classes keep MathJax off users' text."""
    left = 'style="text-align:left"'
    parts = [f"<p><strong>{escape(title(pricer))}</strong></p>"]
    if pricer.is_poor:
        parts.append(f'<p style="color:#d32f2f"><strong>{escape(POOR)}</strong></p>')
    parts.append('<div style="display:flex;flex-wrap:wrap;gap:1.5em;align-items:flex-start">')
    for heading, rows in _sections(pricer).items():
        parts.append(
            f'<table style="margin:0"><thead><tr><th colspan="2" {left}>{heading}</th></tr></thead><tbody>'
        )
        parts += [
            f"<tr><td {left}>{escape(name)}</td><td {left}>{escape(words)}</td></tr>"
            for name, words in rows.items()
        ]
        parts.append("</tbody></table>")
    return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *parts, "</div></div>"])


def title(pricer: PricerCore) -> str:
    problem = pricer.problem
    assets = f" on {problem.n_assets} assets" if problem.n_assets > 1 else ""
    market = LocalVol if isinstance(problem.market, LocalVol) else type(problem.market)
    source = f"under {market.__name__}" if pricer.follows_its_market else "from labels"
    return f"Pricer of {problem.contract.product}{assets} {source}"


def _sections(pricer: PricerCore) -> dict[str, Rows]:
    return {"Domain": _domain(pricer), "Measured errors": _errors(pricer), "Origin": _origin(pricer)}


def _domain(pricer: PricerCore) -> Rows:
    in_title = ("product", "assets", "market")
    rows = {name: words for name, words in pricer.domain.describe().items() if name not in in_title}
    domain = pricer.domain
    if isinstance(domain, LabelledDomain):
        rows |= {name: domain.in_words(name) for name in domain.stretches}
    if domain.degree is not None:
        rows["amounts of money"] = "these, or all of them times any factor"
    return rows


def _errors(pricer: PricerCore) -> Rows:
    evidence = pricer.evidence
    rows = {}
    if prices := evidence.get("price_bp"):
        name = "price" if pricer.is_instant else "instant price"
        for label, spread in ((name, prices["uniform"]), (pricer.cells.hard_points, prices["hard"])):
            if spread["count"]:
                rows[label] = f"{spread['rms']:.3g} bp rms, {spread['max']:.3g} bp at worst"
        if bound := evidence["metrics"].get("rms_below_bp"):
            rows["known only to be"] = f"below {bound:.3g} bp rms: the reference is too coarse to say more"
        if vols := evidence.get("vol_points", {}).get("uniform"):
            rows["implied volatility"] = f"{vols['rms']:.3g} points rms, {vols['max']:.3g} at worst"
        for name in ("delta", "gamma", "vega", "theta"):
            if (error := evidence["greeks"].get(name, {}).get("rel_l2")) is not None:
                rows[name] = f"{100 * error:.3g}% (relative L2)"
        rows["reference"] = f"{evidence['reference']}, at {prices['uniform']['count']:,} points"
        if pricer.follows_its_market:
            rows["its own error"] = f"{evidence['reference_error_bp']:.2g} bp rms"
    else:
        rows["price"] = "not measured"
    if bounds := evidence.get("bounds"):
        rows["bounds"] = "{lower:.6g} to {upper:.6g} at a spot of {spot:g}".format(**bounds)
    if simulated := evidence.get("monte_carlo"):
        rows["Monte Carlo"] = "variance divided by {variance_ratio:,.0f}".format(**simulated)
    return rows


def _origin(pricer: PricerCore) -> Rows:
    origin = pricer.origin
    n_weights = sum(weight.numel() for weight in pricer.surrogate.parameters())
    rows = {"model": str(origin["model"])} if "model" in origin else {}
    rows["form"] = f"{pricer.surrogate.form}, with {n_weights:,} weights"
    if origin.keys() >= {"steps", "train_seconds"}:
        rows["training"] = f"{origin['steps']:,} steps in {origin['train_seconds']:.1f} seconds"
    labels = {"stop_reason": "stopped", "seed": "seed", "created": "created"}
    rows |= {label: str(origin[key]) for key, label in labels.items() if key in origin}
    if versions := origin.get("versions"):
        rows["versions"] = ", ".join(f"{name} {version}" for name, version in versions.items())
    return rows
