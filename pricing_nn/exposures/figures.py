"""The picture of the exposure report, as PNG. It holds no user's text."""

import pandas as pd
from matplotlib.ticker import EngFormatter

from pricing_nn.evaluation.plotting import panels, png

_LINES = {
    "exposure_97_5": ("97.5% exposure", "#b3261e", "--"),
    "expected_exposure": ("expected exposure", "#b3261e", "-"),
    "expected_value": ("expected value", "#1c2330", ":"),
    "expected_negative_exposure": ("expected negative exposure", "#2b6cb0", "-"),
    "negative_exposure_97_5": ("97.5% negative exposure", "#2b6cb0", "--"),
}


def profile_picture(profile: pd.DataFrame) -> bytes:
    """Each line lies in the band of its error."""
    figure, axes = panels(width=10.5)
    figure.subplots_adjust(left=0.08, right=0.74)
    years = profile["years"]
    axes.axhline(0, color="#ccccdd", linewidth=0.8)
    for name, (label, colour, style) in _LINES.items():
        amount, error = profile[name], profile[f"{name}_error"]
        marker = "o" if len(years) < 15 else ""
        axes.plot(years, amount, color=colour, linestyle=style, marker=marker, markersize=3, label=label)
        axes.fill_between(years, amount - error, amount + error, color=colour, alpha=0.15, linewidth=0)
    lack = profile["status"][0].removeprefix("ok")
    axes.set(xlabel="years from today", ylabel="netted amount", title=lack, xlim=(0, years.max()))
    if profile[list(_LINES)].abs().max().max() >= 1000:
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    axes.legend(loc="center left", bbox_to_anchor=(1.01, 0.5), frameon=False)
    return png(figure)
