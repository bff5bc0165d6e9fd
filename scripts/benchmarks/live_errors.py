"""How fine a live pricer's references are, what they cost, and how often its error bars hold on fresh trades.

It measures afresh the pricers that the suite `live_notes` keeps, so run that first.
"""

from argparse import Namespace
from collections.abc import Iterator

import torch
from torch import Tensor

from benchmarks.common import at_least, header, row, stored, timed, wanted
from pricing_nn.evaluation.evidence import evaluate_live
from pricing_nn.evaluation.live.references import drawn_blocks, noise_seed
from pricing_nn.evaluation.live.slopes import live_slopes
from pricing_nn.pricer import Pricer
from pricing_nn.pricer.live.monte_carlo import simulated_prices
from pricing_nn.pricer.live.pricer import LivePricer
from pricing_nn.problem import Trades, stream
from pricing_nn.problem.live.problem import LiveProblem
from pricing_nn.problem.live.sharing import block_of

N_DAYS = 24
N_PATHS = 2**17  # their noise counts against the bars
GREEK_POINTS = 1024


def fresh_trades(problem: LiveProblem, where: str, seed: int) -> Iterator[Trades]:
    """A day at a time."""
    rng = stream(seed, where)
    events = problem.legs.events(problem.contract)
    kind = "uniform" if where == "uniform" else "hard"
    for block in drawn_blocks(problem, kind, N_DAYS, 48, seed, where):
        trades = block.trades()
        if where == "eves":
            day = max(rng.choice([rng.choice(events), problem.life]) - 1 / 365, 0)
            trades = trades.with_values(maturity=trades.rows(problem.life - day))
        if where == "barrier":
            spot = trades.spot.clamp(min=0.8 * problem.money_unit)
            spot[:, 0] = trades.values()["barrier"] * torch.from_numpy(rng.uniform(0.99, 1.03, len(spot)))
            day = rng.integers(365 * problem.life) / 365
            trades = trades.with_values(
                spot=spot, maturity=trades.rows(problem.life - day), knocked_in=trades.rows(0)
            )
        if where == "richest":
            linear = problem.spans.keys() & {"coupon", "period_coupon", "missed_coupons"}
            trades = trades.with_values(**{name: trades.rows(problem.spans[name].high) for name in linear})
        yield trades


def percent(holds: Tensor) -> str:
    return at_least(round(100 * holds.double().mean().item(), 1), 99)


def price_cover(pricer: LivePricer, where: str, seed: int) -> str:
    holds = []
    for key, trades in enumerate(fresh_trades(pricer.problem, where, seed)):
        reference = simulated_prices(block_of(trades), N_PATHS, noise_seed(seed, where), key).mean(0)
        holds.append((pricer.value(trades) - reference).abs() <= pricer.measured_error(trades) + 1e-12)
    return percent(torch.cat(holds))


def greek_covers(pricer: LivePricer, seed: int) -> list[str]:
    slopes = live_slopes(pricer, GREEK_POINTS, seed, "fresh", effort=2)
    errors = pricer.sensitivities(slopes.trades).errors
    return [
        percent((slopes.greeks[name] - slopes.reference[name].value).abs() <= errors[name])
        if name in errors
        else "not known"
        for name in ("delta", "vega")
    ]


def main(options: Namespace) -> None:
    places = ("uniform", "eves", "barrier", "richest")
    covers = (f"% within the bar: {name}" for name in (*places, "delta", "vega"))
    header("pricer", "rms, bp", "reference, bp", "times finer", "CPU seconds", *covers)
    for path in sorted(stored("live").parent.glob("live_*.pricer")):
        pricer = Pricer.load(path)
        if not (isinstance(pricer, LivePricer) and wanted(options, path.stem)):
            continue
        evaluation, seconds = timed(lambda: evaluate_live(pricer, seed=options.seed))  # noqa: B023
        pricer.evidence = evaluation.evidence
        miss = pricer.evidence["metrics"]["rms_bp"]
        noise = pricer.evidence["reference_error_bp"]
        finer = at_least(max(miss**2 / noise**2 - 1, 0) ** 0.5, 3)
        shares = [price_cover(pricer, where, options.seed) for where in places]
        row(path.stem, miss, noise, finer, seconds, *shares, *greek_covers(pricer, options.seed))
