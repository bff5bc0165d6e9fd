"""The pictures of the risk report, as PNG. They hold no user's text."""

import numpy as np
import pandas as pd
from matplotlib.ticker import EngFormatter

from pricing_nn.evaluation.plotting import panels, png
from pricing_nn.risks.words import TOTALS, status


def histogram(scenarios: pd.DataFrame, var_99: float, es_97_5: float) -> bytes:
    figure, axes = panels(width=5.4)
    figure.subplots_adjust(left=0.11)
    profits = scenarios["profit"].dropna()
    axes.hist(profits, int(np.clip(len(profits) // 10, 10, 50)), color="#7f9cc4")
    axes.axvline(-var_99, color="#b3261e", label=TOTALS["var_99"])
    axes.axvline(-es_97_5, color="#b3261e", linestyle="--", label=TOTALS["es_97_5"])
    missing = scenarios["missing"].max()
    axes.set(xlabel="profit", ylabel="scenarios", title=status(missing) if missing else "")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.legend()
    return png(figure)
