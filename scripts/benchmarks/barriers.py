"""Continuous barriers by PINN, over ranges of the market and the barrier. Errors are in bp, on fresh points.

The peer is QuantLib: its closed form under GBM, and its grid under Heston. Times are CPU time, on one thread.
"""

import math
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import QuantLib as ql
import torch
from torch import Tensor

from benchmarks.common import at_most, header, one_thread, row, stored, timed, train, wanted
from benchmarks.peers import TODAY, heston_of, heston_process, processes
from pricing_nn.engines import Effort, reference_greeks, reference_price
from pricing_nn.evaluation.metrics import rms
from pricing_nn.evaluation.points import hard_trades
from pricing_nn.markets import Heston
from pricing_nn.pricer import Pricer
from pricing_nn.problem import Trades, sample, stream

TARGETS = {"gbm_ranges": 0.3, "heston_ranges": 2.0, "heston": 2.0}
N_PEER = 40  # trades
PEER_GRID = (50, 100, 25)  # steps, spots and variances


class Case(NamedTuple):
    market: str
    option: str
    kind: str
    seed: int
    rebate: str = "0.0"

    def overrides(self) -> str:
        """The barrier's range reaches both sides of the strike."""
        barrier = "{low:0.6,high:1.1}" if self.kind.startswith("down") else "{low:0.9,high:1.4}"
        terms = f"asset.barrier_type={self.kind} asset.barrier={barrier} asset.rebate={self.rebate}"
        asset = f"asset=barrier_{self.option} asset.monitoring=continuous {terms}"
        return f"model=pinn {asset} market={self.market} seed={self.seed}"


REBATES = "{low:0.0,high:0.1}"
CASES = [
    Case("gbm_ranges", "put", "down_out", 0),
    Case("gbm_ranges", "call", "up_out", 1),
    Case("gbm_ranges", "put", "down_in", 2, REBATES),
    Case("gbm_ranges", "call", "up_in", 0),
    Case("gbm_ranges", "call", "down_out", 1, REBATES),
    Case("gbm_ranges", "put", "up_out", 2),
    Case("gbm_ranges", "call", "down_in", 1),
    Case("gbm_ranges", "put", "up_in", 2, REBATES),
    Case("heston_ranges", "put", "down_out", 0),
    Case("heston_ranges", "call", "up_out", 1),
    Case("heston_ranges", "put", "down_in", 2, REBATES),
    Case("heston", "call", "up_out", 2),
]


def quantlib_price(trade: Trades) -> float:
    """Of one trade that is alive. Its rates and variances are scaled so that the maturity is one year."""
    x = {name: value.flatten()[0].item() for name, value in trade.values().items()}
    years = x["maturity"]
    kind = getattr(ql.Barrier, trade.payoff.barrier_type.title().replace("_", ""))
    payoff = ql.PlainVanillaPayoff(trade.payoff.sign, x["strike"])
    option = ql.BarrierOption(kind, x["barrier"], x["rebate"], payoff, ql.EuropeanExercise(TODAY + 365))
    if isinstance(trade.market, Heston):
        model = ql.HestonModel(heston_process(heston_of(x), x["spot"], years))
        option.setPricingEngine(ql.FdHestonBarrierEngine(model, *PEER_GRID))
    else:
        option.setPricingEngine(ql.AnalyticBarrierEngine(*processes(trade)))
    try:
        return option.NPV()
    except RuntimeError:  # its mesh may leave out today's variance
        return math.nan


def timed_per_trade(price: Callable[[Trades], Tensor], trades: Trades) -> tuple[Tensor, float]:
    """The prices, and the microseconds that each took."""
    with one_thread():
        prices, seconds = timed(partial(price, trades))
    return prices, 1e6 * seconds / len(trades)


def beside_quantlib(pricer: Pricer) -> list[str]:
    """The rms error and the time of each, on the same live trades. Ours is timed in a batch."""
    trades = sample(pricer.problem, 4000, stream(0, "peer"))
    trades = trades[~trades.payoff.is_hit(trades.spot[:, 0])]
    few = trades[:N_PEER]
    reference = reference_price(few, Effort(0.3)).value
    ours, our_time = timed_per_trade(pricer.value, trades)
    theirs, their_time = timed_per_trade(
        lambda x: x.spot.new_tensor([quantlib_price(one) for one in x.chunks(1)]), few
    )
    priced = theirs.isfinite()
    our_error, their_error = (
        rms(((prices - reference) / few.basis_point())[priced]) for prices in (ours[:N_PEER], theirs)
    )
    refused = f"refused {int((~priced).sum())} of {N_PEER}"
    return [
        f"{our_error:.2g} bp, {our_time:.1f} us",
        f"{their_error:.2g} bp, {their_time:,.0f} us; {refused}",
    ]


def within_errors(pricer: Pricer) -> list[str]:
    """The shares of fresh prices and deltas just short of the barrier that are within their stated errors."""
    n_prices, n_deltas = (400, 200) if isinstance(pricer.problem.market, Heston) else (4000, 4000)
    trades = hard_trades(pricer.problem, 2 * n_prices, stream(0, "coverage"))
    trades = trades[torch.arange(len(trades)) % 4 < 2]
    misses = (pricer.value(trades) - reference_price(trades, Effort(1.0, 2**12)).value).abs()
    few = trades[:n_deltas]
    greeks = pricer.sensitivities(few, ["delta"])
    delta = reference_greeks(few, Effort(1.0, 2**10, greeks=("delta",)))["delta"].value
    held = misses <= pricer.measured_error(trades), (greeks.delta - delta).abs() <= greeks.delta_error
    return [f"{rows.double().mean():.1%}" for rows in held]


def main(options: Namespace) -> None:
    errors = ["rms", "max", "hard rms", "hard max", "reference's error", "delta", "gamma", "vega"]
    costs = ["CPU s, with evaluation", "ours", "QuantLib"]
    header("run", *errors, "prices within error", "deltas within error", *costs)
    for case in CASES:
        rebate = ", rebate" if case.rebate == REBATES else ""
        if not wanted(
            options, label := f"{case.market}, {case.kind} {case.option}{rebate}, seed {case.seed}"
        ):
            continue
        result, seconds = timed(partial(train, case.overrides()))
        pricer = result.pricer
        pricer.save(stored(f"barrier_{case.market}_{case.kind}_{case.option}"))
        m = result.metrics
        prices = [m[name] for name in ("max_bp", "hard_rms_bp", "hard_max_bp", "reference_error_bp")]
        greeks = [m.get(f"{name}_rel_l2", "") for name in ("delta", "gamma", "vega")]
        target = at_most(m["rms_bp"], TARGETS[case.market])
        row(label, target, *prices, *greeks, *within_errors(pricer), seconds, *beside_quantlib(pricer))
