"""Default networks for European calls and puts under Heston, against the Fourier engine and QuantLib."""

from argparse import Namespace
from functools import partial

import QuantLib as ql
import torch

from benchmarks.common import at_most, header, row, timed, train, wanted
from benchmarks.peers import TODAY, heston_of, heston_process
from pricing_nn.engines import reference_price
from pricing_nn.pricer import Pricer
from pricing_nn.problem import Problem, Trades, sample, stream

N_TRADES = 20_000
N_HARD = 100_000
RANGES = "market=heston_ranges"
WIDER = (
    "market.variance.low=0.005 market.variance.high=0.4 market.reversion.high=8 market.vol_of_vol.high=1.5 "
    "market.spot_vol_corr.low=-0.95 market.spot_vol_corr.high=0.3 asset.strike=100 asset.maturity=5"
)
RUNS = {  # each with the most seeds that it takes
    "pinn put": (f"model=pinn asset=put {RANGES}", 3),
    "mlp call": (f"model=mlp asset=call {RANGES}", 1),
    "hybrid call": (f"model=hybrid asset=call {RANGES}", 1),
    "wider ranges": (f"model=pinn asset=call {RANGES} {WIDER}", 1),
    "fixed market": ("model=pinn asset=call market=heston", 3),
}


def errors_bp(pricer: Pricer, edges: bool) -> torch.Tensor:
    trades = sample(pricer.problem, N_TRADES, stream(0, "benchmark"), edges)
    misses = [pricer.value(part) - reference_price(part).value for part in trades.chunks(4096)]
    return torch.cat(misses) / trades.basis_point()


def hard_trades(problem: Problem) -> Trades:
    """Crowded at the faces. Half have from 1e-6 of the longest life to all of it, and half of those are near the strike."""
    rng = stream(0, "hard")
    trades = sample(problem, N_HARD, rng, edges=True)
    turn = torch.arange(N_HARD) % 4
    short = problem.longest * 10 ** torch.from_numpy(rng.uniform(-6, 0, N_HARD))
    trades = trades.with_values(maturity=torch.where(turn < 2, short, trades.maturity))
    gap = trades.typical_vol() * short.sqrt()[:, None] * torch.from_numpy(rng.normal(0, 10, (N_HARD, 1)))
    near = (trades.level()[:, None] * gap.exp()).clamp(*problem.ends("spot"))
    return trades.with_values(spot=torch.where(turn[:, None] == 0, near, trades.spot))


def negative_gammas(pricer: Pricer) -> int:
    """NaNs count too. Only numbers under 1e-290, whose terms have lost their digits to underflow, are let off."""
    parts = hard_trades(pricer.problem).chunks(4096)
    gamma = torch.cat([pricer.sensitivities(part, ["gamma"]).known["gamma"] for part in parts])
    return int((~(gamma > -1e-290)).sum())


def quantlib_price(trade: dict[str, float], sign: int) -> float:
    process = heston_process(heston_of(trade), trade["spot"])
    exercise = ql.EuropeanExercise(TODAY + round(365 * trade["maturity"]))
    option = ql.VanillaOption(ql.PlainVanillaPayoff(sign, trade["strike"]), exercise)
    option.setPricingEngine(ql.AnalyticHestonEngine(ql.HestonModel(process), 192))
    return option.NPV()


def rms_from_quantlib(pricer: Pricer) -> float:
    """In bp, on maturities of whole days."""
    trades = sample(pricer.problem, 500, stream(0, "peer"))
    trades = trades.with_values(maturity=(365 * trades.maturity).floor().clamp(min=7) / 365)
    rows = [{name: value.item() for name, value in one.values().items()} for one in trades.chunks(1)]
    theirs = trades.spot.new_tensor([quantlib_price(trade, trades.payoff.shape().sign) for trade in rows])
    return ((pricer.value(trades) - theirs) / trades.basis_point()).square().mean().sqrt().item()


def main(options: Namespace) -> None:
    header(
        *("run", "rms, bp", "max, bp", "max at the faces, bp", f"negative gammas in {N_HARD:,}"),
        *("rms from QuantLib, bp", "whole run, CPU s"),
    )
    for name, (overrides, most_seeds) in RUNS.items():
        for seed in range(min(options.seeds, most_seeds)):
            label = f"{name}, seed {seed}"
            if not wanted(options, label):
                continue
            result, cpu_seconds = timed(partial(train, f"{overrides} seed={seed}"))
            pricer = result.pricer
            errors = errors_bp(pricer, edges=False)
            row(
                label,
                at_most(errors.square().mean().sqrt().item(), 0.2),
                at_most(errors.abs().max().item(), 3),
                errors_bp(pricer, edges=True).abs().max().item(),
                at_most(negative_gammas(pricer), 0),
                rms_from_quantlib(pricer),
                cpu_seconds,
            )
