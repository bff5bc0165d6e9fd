"""`pricing-nn validate`."""

import secrets
from argparse import Namespace
from collections.abc import Iterator

import torch
from torch import Tensor

from pricing_nn.books.book import Book
from pricing_nn.books.pricing import as_date
from pricing_nn.books.routing import SIGMAS, Router
from pricing_nn.errors import InvalidInput
from pricing_nn.evaluation.evidence import evaluate
from pricing_nn.evaluation.metrics import rms
from pricing_nn.evaluation.report import summary, table
from pricing_nn.parameters import check_count, check_number
from pricing_nn.pricer import Pricer
from pricing_nn.problem import Trades, sample, stream

Batches = Iterator[tuple[Trades, list[str]]]  # with a name for each trade


def run(options: Namespace) -> int:
    check_number("--tolerance", options.tolerance, strict=True)
    seed = secrets.randbelow(2**31) if options.seed is None else options.seed
    check_count("--seed", seed, low=0)
    if options.points is not None:
        check_count("--points", options.points, low=8, high=10**6)
    pricer = Pricer.load(options.pricer)
    if options.book:
        excess = _compare(pricer, _book_trades(pricer, options), options.tolerance, seed)
    elif pricer.is_instant:
        evidence = evaluate(pricer, options.points, seed, "validate").evidence
        print(table(summary(Pricer(pricer.surrogate, evidence))))
        excess = max(
            abs(case["error_bp"]) - SIGMAS * case["reference_error_bp"] for case in evidence["worst"]
        )
    else:  # what books use of such a pricer is its simulation
        trades = sample(pricer.problem, options.points or 8, stream(seed, "validate"))
        excess = _compare(
            pricer, iter([(trades, [f"point {k}" for k in range(len(trades))])]), options.tolerance, seed
        )
    passed = excess <= options.tolerance
    print(
        f"{'PASSED' if passed else 'FAILED'}: the largest error beyond simulation noise is {max(excess, 0):.3g} bp, "
        f"and the tolerance is {options.tolerance:g} bp (--seed {seed})."
    )
    return 0 if passed else 1


def _book_trades(pricer: Pricer, options: Namespace) -> Batches:
    book = Book(options.book, as_date(options.date))
    covered = [(block, mask) for block in book.blocks if (mask := pricer.domain.covers(block.trades)).any()]
    if not covered:
        raise InvalidInput(
            f"No row of {book.table.name} is in this pricer's domain, which `pricing-nn info` shows."
        )
    count = sum(int(mask.sum()) for _, mask in covered)
    print(
        f"{count:,} of {len(book.table):,} rows are in the domain; {len(book.sheet.faults):,} could not be read."
    )
    for fault in list(book.sheet.faults.values())[:10]:
        print(fault)
    return (
        (block.trades[mask], [book.table.where(row) for row in block.rows[mask.numpy()]])
        for block, mask in covered
    )


def _compare(pricer: Pricer, batches: Batches, tolerance: float, seed: int) -> float:
    """The largest difference from the classical engines that noise does not explain, in bp."""
    gaps: list[Tensor] = []
    noises: list[Tensor] = []
    names: list[str] = []
    for trades, own_names in batches:
        gap, noise = torch.zeros_like(trades.maturity), torch.zeros_like(trades.maturity)
        for sign, pricers in ((1, [pricer]), (-1, [])):
            for part in Router(pricers, min(tolerance / 4, 1), seed + (sign > 0)).quotes(trades):
                gap[part.rows] += sign * part.price
                # A pricer's own error bar excuses nothing, unless it is the noise of a simulation.
                noise[part.rows] += 0 if pricers and pricer.is_instant else part.error
        gaps.append(gap / trades.basis_point())
        noises.append(noise / trades.basis_point())
        names += own_names
    gap, noise = torch.cat(gaps), torch.cat(noises)
    worst = int(gap.abs().argmax())
    print(
        table(
            {
                "bias": f"{gap.mean():.3g} bp",
                "rms": f"{rms(gap):.3g} bp",
                "worst": f"{gap[worst]:.3g} bp, at {names[worst]}",
            }
        )
    )
    return (gap.abs() - noise).max().item()
