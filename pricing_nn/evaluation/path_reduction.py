"""The Monte Carlo paper's test: replace simulated payoffs by a network's predictions, ever more of them."""

from dataclasses import dataclass

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy.stats import ks_2samp

from pricing_nn.engines import reference_price
from pricing_nn.evaluation.plotting import panels
from pricing_nn.pricer import Pricer
from pricing_nn.problem import Trades, stream
from pricing_nn.simulation import Noise
from pricing_nn.surrogates import RegressionSurrogate

N_PATHS = 10_000
COUNTS = range(N_PATHS, 0, -500)


@dataclass(frozen=True)
class PathReduction:
    """Three numbers for each of the same paths."""

    payoffs: np.ndarray
    predictions: np.ndarray
    controlled: np.ndarray
    true_price: float

    def mixed(self, simulated: int) -> np.ndarray:
        return np.concatenate([self.payoffs[:simulated], self.predictions[simulated:]])

    def rows(self) -> list[dict[str, float]]:
        return [
            {
                "paths": n,
                "paper_price": self.mixed(n).mean(),
                "plain_price": self.payoffs[:n].mean(),
                "plain_stderr": self.payoffs[:n].std(ddof=1) / n**0.5,
                "controlled_price": self.controlled[:n].mean(),
                "controlled_stderr": self.controlled[:n].std(ddof=1) / n**0.5,
                "paper_ks": ks_2samp(self.mixed(n), self.payoffs, method="asymp").statistic,
                "plain_ks": ks_2samp(self.payoffs[:n], self.payoffs, method="asymp").statistic,
            }
            for n in COUNTS
        ]

    def figures(self) -> dict[str, Figure]:
        rows = self.rows()
        column = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        distributions, row_of_axes = panels(3, width=4.2)
        bins = np.linspace(0, np.quantile(self.payoffs, 0.995), 50)
        for n, axes in zip((9000, 5000, 2000), row_of_axes):
            axes.hist(self.payoffs, bins, density=True, log=True, color="0.8", label="all 10,000 simulated")
            for values, label in (
                (self.mixed(n), "the paper's mix"),
                (self.payoffs[:n], "simulated alone"),
                (self.controlled[:n], "with our control"),
            ):
                axes.hist(values, bins, density=True, histtype="step", label=label)
            axes.axvline(self.true_price, color="k", linestyle=":", label="true price")
            axes.set(title=f"{n:,} paths simulated", xlabel="discounted payoff")
        row_of_axes[0].legend(fontsize=8)

        distance, axes = panels()
        axes.plot(column["paths"], column["paper_ks"], label="the paper's mix")
        axes.plot(column["paths"], column["plain_ks"], label="simulated alone")
        axes.set(xlabel="paths simulated", ylabel="distance from all 10,000 payoffs")
        axes.legend()

        prices, axes = panels(width=6)
        axes.plot(column["paths"], column["paper_price"], label="the paper's mix")
        for name, label in (("plain", "plain Monte Carlo"), ("controlled", "with our control")):
            axes.errorbar(
                column["paths"], column[f"{name}_price"], 1.96 * column[f"{name}_stderr"], label=label
            )
        axes.axhline(self.true_price, color="k", linestyle=":", label="true price")
        axes.set(xlabel="paths simulated", ylabel="price, with 95% interval")
        axes.legend()
        return {
            "Payoff distributions": distributions,
            "Kolmogorov-Smirnov statistic": distance,
            "Price against paths": prices,
        }


@torch.no_grad()
def reduce_paths(paper: Pricer, ours: Pricer, trade: Trades, seed: int) -> PathReduction:
    """`ours` was trained for the one `trade`. As in the paper, `paper` is shown its spots and nothing else."""
    regression, control = paper.surrogate, ours.surrogate
    assert isinstance(regression, RegressionSurrogate) and isinstance(control, RegressionSurrogate)
    normals = Noise(1, control.grid, trade.spot, stream(seed, "path reduction")).draw(N_PATHS)
    date, columns = torch.tensor([regression.settings["observe"]]), []
    for chunk in normals.split(500, 1):
        path, steps = regression.simulate(trade, chunk)
        prediction = regression.regress(trade, path, steps, date)[..., 0]
        columns.append(
            torch.cat([trade.discounted_payoff(path), prediction, control.controlled_payoff(trade, chunk)], 1)
        )
    payoffs, predictions, controlled = torch.cat(columns).numpy().T
    return PathReduction(payoffs, predictions, controlled, reference_price(trade).value.item())
