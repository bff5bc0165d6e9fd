"""Draws a pricer's curves. Only `Pricer.plot` imports this, so that pricing needs no matplotlib."""

import textwrap
from itertools import chain

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from torch import Tensor

from pricing_nn.pricer.core import PricerCore
from pricing_nn.pricer.curves import Curve
from pricing_nn.pricer.display import title
from pricing_nn.pricer.slices import Slice


def draw(pricer: PricerCore, what: str, curves: list[Curve], ax: Axes | None) -> Axes:
    """Through pyplot, so that a notebook shows the figure at the end of its cell, and a script at `plt.show()`."""
    if ax is None:
        _, ax = plt.subplots(figsize=(7, 4.4), layout="constrained")
        ax.ticklabel_format(useOffset=False)
        ax.grid(True, alpha=0.3)
    settings = [_settings(curve.line) for curve in curves]
    shared = [words for words in settings[0] if all(words in other for other in settings)]
    for curve, own in zip(curves, settings):
        _draw_curve(ax, curve, ", ".join(words for words in own if words not in shared) or what)
    line = curves[0].line
    ax.set_xlabel(_x_label(curves[0]))
    ax.set_ylabel(_y_label(what, line))
    heading = title(pricer) + (": POOR VALIDATION" if pricer.is_poor else "")
    # Lines break between settings, and not inside one.
    caption = textwrap.wrap(", ".join(words.replace(" ", "\N{NO-BREAK SPACE}") for words in shared), 80)
    ax.set_title("\n".join([heading, *caption]), fontsize="medium", parse_math=False)
    note = "shaded: measured error" if curves[0].band else "error not measured"
    ax.legend(title=note, fontsize="small", title_fontsize="small")
    return ax


def _draw_curve(ax: Axes, curve: Curve, label: str) -> None:
    points = curve.points.numpy()
    (drawn,) = ax.plot(points, curve.values.numpy(), label=label)
    if curve.band:
        low, high = (end.numpy() for end in curve.band)
        ax.fill_between(points, low, high, color=drawn.get_color(), alpha=0.25, linewidth=0)
    known = [False, *curve.values.isfinite().tolist(), False]
    ends = [k for k in range(len(points)) if known[k + 1] and not (known[k] and known[k + 2])]
    if len(ends) > sum(known) / 2:  # a few listed maturities make no line
        drawn.set(marker="o", markevery=ends)


def _settings(line: Slice) -> list[str]:
    """What stands still, in words."""
    problem = line.domain.problem
    others_stand = problem.kinds[line.along].asset_axes == 1 and not line.moved.all()
    words = []
    for name, value in line.held.items():
        [(word, shown)] = line.domain.as_keywords({name: value}).items()
        if name != line.along:
            words.append(f"{word} {_brief(shown[0])}")
        elif others_stand:
            words.append(f"other {word.removesuffix('s')}s {_brief(shown[0, ~line.moved])}")
    if line.along in problem.fixed:  # the other fixed amounts of money move with the anchor
        amounts = [
            name for name, value in problem.fixed.items() if problem.kinds[name].money and value.item()
        ]
        words += [f"{name} in proportion" for name in amounts if name not in line.held]
    return words


def _brief(value: Tensor) -> str:
    """One number if all entries agree. Of a matrix, those above the diagonal."""
    rows = value.tolist() if value.ndim == 2 else []
    entries = list(chain(*(row[k + 1 :] for k, row in enumerate(rows)))) or value.flatten().tolist()
    if len(set(entries)) == 1:
        return f"{entries[0]:.6g}"
    return f"[{', '.join(f'{entry:.6g}' for entry in entries[:5])}{', ...' if len(entries) > 5 else ''}]"


def _assets(line: Slice) -> str:
    if len(line.moved) == 1:
        return ""
    return " of all assets together" if line.moved.all() else f" of asset {int(line.moved.nonzero()[0])}"


def _x_label(curve: Curve) -> str:
    line = curve.line
    if line.along == "maturity":
        return f"{curve.along}, years"
    return (
        curve.along + ["", _assets(line), " of every pair"][line.domain.problem.kinds[line.along].asset_axes]
    )


def _y_label(what: str, line: Slice) -> str:
    if what == "smile":
        return "implied volatility"
    axes = line.centre().greek_axes().get(what, 0)
    return what + (_assets(line) if axes == 1 or what == "gamma" else "")
