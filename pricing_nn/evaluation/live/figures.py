"""The pictures of a live pricer."""

import torch
from matplotlib.figure import Figure
from torch import Tensor

from pricing_nn.evaluation.evidence import Evaluation
from pricing_nn.evaluation.live.references import LEAST_PATHS, noise_seed
from pricing_nn.evaluation.metrics import in_chunks
from pricing_nn.evaluation.plotting import error_band, panels
from pricing_nn.evaluation.points import central_trades
from pricing_nn.evaluation.slices import N_SPOTS, Slice, slice_figure
from pricing_nn.pricer.live.monte_carlo import mean_of, simulated_prices
from pricing_nn.pricer.live.pricer import LivePricer
from pricing_nn.problem import Trades
from pricing_nn.problem.live.sharing import block_of
from pricing_nn.simulation.averaging import power_of_two

ONE_DAY = 1 / 365
_OTHERS = 1.2  # of the strike: the spots that a slice holds still
_N_REFERENCES = 31
_PATHS_A_POINT = 128  # of a slice, for each test point


def _days(pricer: LivePricer) -> dict[str, float]:
    """The first, and those on which the price is steepest. In years from the first."""
    problem = pricer.problem
    *earlier, last = problem.legs.events(problem.contract)
    days = {"the first day": 0.0}
    if earlier and (eve := earlier[len(earlier) // 2] - ONE_DAY) > 0:
        days["the eve of an observation"] = eve
    return days | {"the eve of maturity": max(last - ONE_DAY, last / 2)}


def _trades(pricer: LivePricer, worst: Tensor, day: Tensor) -> Trades:
    """With the first asset at `worst` (n,) on `day` (n or 1,), and the rest as users leave it out, or at its middle."""
    problem = pricer.problem
    others = worst.clamp(min=_OTHERS * problem.money_unit)
    spot = torch.stack([worst, *[others] * (problem.n_assets - 1)], 1)
    trades = central_trades(problem, spot, problem.life - day)
    usual = {name: value for name, value in pricer.domain.defaults.items() if name != "maturity"}
    return trades.with_values(**usual)


def _along_the_worst_spot(pricer: LivePricer, day: float) -> Trades:
    problem = pricer.problem
    core = problem.core_spots
    high = core.high if problem.n_assets == 1 else min(core.high, _OTHERS * problem.money_unit)
    worst = torch.linspace(core.low, high, 4 * N_SPOTS, dtype=torch.float64)
    return _trades(pricer, worst, worst.new_tensor([day]))


def _x_label(pricer: LivePricer) -> str:
    others = _OTHERS * pricer.problem.money_unit
    return "spot" if pricer.problem.n_assets == 1 else f"worst spot, with the others at {others:g}"


def _slice(pricer: LivePricer, words: str, day: float, n_tested: int) -> Slice:
    trades = _along_the_worst_spot(pricer, day)
    prices = in_chunks(pricer.value, trades, pricer.surrogate.row_size)
    # Half the references are spread evenly, and half by the rise of the price.
    rise = prices.diff(prepend=prices[:1]).abs().cumsum(0)
    way = torch.linspace(0, 1, len(trades)) + rise / rise[-1].clamp(min=1e-30)
    rows = torch.searchsorted(way, way[-1] * torch.linspace(0.01, 0.99, _N_REFERENCES).to(way)).unique()
    n_paths = min(2**18, max(LEAST_PATHS, power_of_two(_PATHS_A_POINT * n_tested)))
    seed = noise_seed(pricer.origin.get("seed", 0), "slices")
    reference = mean_of(simulated_prices(block_of(trades[rows]), n_paths, seed, 0))
    return Slice(
        words,
        f"{words}: elapsed {pricer.domain.elapsed.low + day:.4g}",
        _x_label(pricer),
        pricer.problem.legs.levels(trades[:1])[0].unique().tolist(),
        trades,
        trades.spot[:, 0],
        prices,
        pricer.measured_error(trades),
        rows,
        reference,
    )


def price_by_day(pricer: LivePricer) -> Figure:
    """At spots that stand still. A date's payment is in the price up to that day, and gone after it."""
    problem = pricer.problem
    day = torch.linspace(0, problem.life, 1001, dtype=torch.float64)[:-1]
    figure, axes = panels(width=6)
    for share in (1.05, 0.95, 0.8, 0.65):
        worst = torch.full_like(day, share * problem.money_unit)
        prices = in_chunks(pricer.value, _trades(pricer, worst, day), pricer.surrogate.row_size)
        axes.plot(pricer.domain.elapsed.low + day, prices, linewidth=1.2, label=f"{worst[0]:g}")
    axes.set(xlabel="elapsed, years", ylabel="price")
    axes.legend(title=_x_label(pricer), loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False)
    figure.subplots_adjust(0.13, top=0.84)
    return figure


def error_by_day(pricer: LivePricer, evaluation: Evaluation) -> Figure:
    """Over the life, and by the wait to the next event."""
    figure, (by_day, by_wait) = panels(2, width=5.6)
    samples = [("uniform", "tab:blue", evaluation)]
    if evaluation.hard:
        samples.insert(0, ("hard", "tab:orange", evaluation.hard))
    for label, colour, sample in samples:
        trades = sample.points.trades
        errors = (sample.prices - sample.points.reference.value) / trades.basis_point()
        by_day.plot(
            pricer.domain.elapsed.high - trades.maturity, errors, ".", c=colour, markersize=2, label=label
        )
        by_wait.plot(365 * pricer.cells.position(trades).wait, errors, ".", c=colour, markersize=2)
    for axes in (by_day, by_wait):
        axes.axhline(0, color="grey", linewidth=0.6)
        axes.set_ylabel("error, bp")
    by_day.set_xlabel("elapsed, years")
    by_wait.set(xlabel="days to the next observation or the maturity", xscale="log")
    by_wait.xaxis.set_major_formatter("{x:g}")
    by_day.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, markerscale=4)
    return figure


def greek_curves(pricer: LivePricer) -> Figure:
    """Of the worst asset, on the first day."""
    trades = _along_the_worst_spot(pricer, 0.0)[::4]
    greeks = pricer.sensitivities(trades, ("delta", "gamma_diagonal", "vega", "theta"))
    figure, row = panels(len(greeks.known), width=4.2 if len(greeks.known) < 4 else 3.4)
    for (name, greek), axes in zip(greeks.known.items(), row):
        curve = greek.reshape(len(trades), -1)[:, 0]
        axes.plot(trades.spot[:, 0], curve, label="network")
        if name in greeks.errors:
            error_band(axes, trades.spot[:, 0], curve, greeks.errors[name].reshape(len(trades), -1)[:, 0])
        axes.set(xlabel=_x_label(pricer), title=f"{name.removesuffix('_diagonal')} on the first day")
    row[0].legend()
    return figure


def live_figures(pricer: LivePricer, evaluation: Evaluation) -> dict[str, Figure]:
    n_tested = len(evaluation.prices)
    lines = [_slice(pricer, words, day, n_tested) for words, day in _days(pricer).items()]
    return {
        "Along the worst spot" if pricer.problem.n_assets > 1 else "Along the spot": slice_figure(lines),
        "Price by day": price_by_day(pricer),
        "Error by day": error_by_day(pricer, evaluation),
        "Greeks": greek_curves(pricer),
    }
