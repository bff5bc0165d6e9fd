"""The PINN for baskets under Heston, beside the engines. Errors are in bp, and times are CPU seconds.

All the seeds of a row are scored on the same fresh trades, so that the reference is paid for once.
"""

from argparse import Namespace
from functools import partial

from benchmarks.common import at_most, header, recipe, row, timed, train, wanted
from pricing_nn.engines import Effort, reference_greeks, reference_price
from pricing_nn.evaluation.metrics import relative_l2, rms
from pricing_nn.pricer import Pricer
from pricing_nn.problem import Trades, sample, stream
from pricing_nn.values import Estimate

TARGET_BP = 2.0
GREEKS = ("delta", "gamma", "vega")
# Overrides, and the counts of trades for prices and for Greeks.
RUNS = {
    "call on 5, ranges": ("asset=basket_call market=heston_ranges", 400, 24),
    "put on 2, ranges": ("asset=basket_put asset.n_assets=2 market=heston_ranges", 200, 24),
    "put on 3, fixed": ("asset=basket_put asset.n_assets=3 market=heston", 100, 24),
}


def _greek_errors(pricer: Pricer, trades: Trades, reference: dict[str, Estimate]) -> list[str]:
    """Relative, in L2, with the reference's own in brackets."""
    ours = pricer.sensitivities(trades, GREEKS).known
    return [
        f"{relative_l2(ours[name], greek.value):.2%} ({greek.stderr.norm() / greek.value.norm():.2%})"
        if name in ours
        else "not known"
        for name, greek in reference.items()
    ]


def main(options: Namespace) -> None:
    header("run", "rms", "max", "reference's error", *GREEKS, "run's s", "us a price", "engine's ms a price")
    for label, (overrides, n_prices, n_greeks) in RUNS.items():
        if not wanted(options, label):
            continue
        trades = sample(recipe(overrides).problem, n_prices, stream(0, "benchmark"))
        reference, engine_seconds = timed(partial(reference_price, trades, Effort(0.5, 2**15)))
        engine_ms = 1e3 * engine_seconds / n_prices
        greeks = reference_greeks(trades[:n_greeks], Effort(max_paths=2**13, greeks=GREEKS))
        for seed in range(min(options.seeds, 3)):
            result, seconds = timed(
                partial(train, f"model=pinn {overrides} seed={seed} trainer.test_points=8")
            )
            pricer = result.pricer
            prices, pricing_seconds = timed(partial(pricer.value, trades))
            a_price = pricing_seconds / n_prices
            errors = (prices - reference.value) / trades.basis_point()
            row(
                f"{label}, seed {seed}",
                at_most(rms(errors), TARGET_BP),
                errors.abs().max().item(),
                rms(reference.stderr / trades.basis_point()),
                *_greek_errors(pricer, trades[:n_greeks], greeks),
                seconds,
                1e6 * a_price,
                engine_ms,
            )
