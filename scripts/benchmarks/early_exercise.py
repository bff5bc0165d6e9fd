"""Bounds on the published Bermudan max-calls beside least squares, and the American put by PINN."""

import json
import time
from argparse import Namespace

import torch

import pricing_nn as pn
from benchmarks import peers
from benchmarks.books import REFERENCE
from benchmarks.common import at_most, header, peak_gb, row, train, wanted
from pricing_nn.evaluation.metrics import rms
from pricing_nn.problem import sample, stream

GAPS = {2: 0.3, 3: 0.3, 5: 0.3, 10: 0.5, 50: 1}  # per cent


def shown(value: float, stderr: float) -> str:
    return f"{value:.3f} +- {stderr:.3f}"


def max_calls(d: int) -> None:
    result = train(f"model=stopping asset=bermudan_max_call asset.n_assets={d}")
    pricer = result.pricer
    for case in map(json.loads, REFERENCE.read_text().splitlines()):
        if case["product"] != "bermudan_max_call" or len(case["spot"]) != d:
            continue
        spot, (low, high), start = case["spot"], case["interval"], time.perf_counter()
        lower, upper = pricer.bounds(spot=spot, strike=100)
        bounding = time.perf_counter() - start
        brackets = (
            lower.interval()[0] <= case.get("check", high) and case.get("check", low) <= upper.interval()[1]
        )
        contract = pn.Contract(pn.MaxCall(100), pn.Bermudan(9))
        classical = pn.classical_price(contract, pn.GBM([0.2] * d, 0.05, 0.1), spot, 3)
        row(
            d,
            spot[0],
            f"{low} to {high}",
            shown(lower.value, lower.stderr),
            shown(upper.value, upper.stderr),
            "yes" if brackets else "MISSED",
            at_most(100 * max(0, low - lower.value) / low, 0.1),
            at_most(100 * (upper.value / lower.value - 1), GAPS[d]),
            shown(classical.value, classical.stderr),
            shown(*peers.bermudan_max_call(d, spot[0], 40_000)) if d <= 10 else "not run",
            f"{result.metrics['train_seconds']:.0f} + {bounding:.0f}",
        )


def american_put(market: str) -> None:
    result = train(f"model=pinn asset=american_put {market} trainer.test_points=200")
    trades = sample(result.pricer.problem, 4000, stream(0, "beside QuantLib"))
    theirs = torch.tensor([peers.american_put(trade) for trade in trades.chunks(1)], dtype=torch.float64)
    errors = (result.pricer.value(trades) - theirs) / trades.basis_point()
    typical, worst = rms(errors), errors.abs().max().item()
    figures = (
        f"rms {typical:.3g}, max {worst:.3g}"
        if market
        else f"rms {at_most(typical, 0.5)}, max {at_most(worst, 3)}"
    )
    print(
        f"American put {market} against QdFp, bp: {figures}, in {result.metrics['train_seconds']:.0f} s",
        flush=True,
    )


def main(options: Namespace) -> None:
    header(
        "assets",
        "spot",
        "published",
        "lower",
        "upper",
        "bracket",
        "shortfall, %",
        "gap, %",
        "classical engine",
        "QuantLib's",
        "seconds",
    )
    for d in GAPS:
        if wanted(options, f"max_call on {d}"):
            max_calls(d)
    print(f"\nPeak memory, GB: {at_most(peak_gb(), 4)}")
    for market in ("", "market=gbm_ranges"):
        if wanted(options, f"american_put {market}".strip()):
            american_put(market)
