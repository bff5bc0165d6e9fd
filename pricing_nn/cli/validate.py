"""`pricing-nn validate`."""

import secrets
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pricing_nn.books.book import Book
from pricing_nn.books.methods import method_of
from pricing_nn.books.routing import Router, Routes, batches, has_engine
from pricing_nn.cli.imports import OwnParts
from pricing_nn.cli.price import market_of
from pricing_nn.devices import HOST, checked_device
from pricing_nn.engines import Effort, reference_price
from pricing_nn.errors import InvalidInput, Unsupported
from pricing_nn.evaluation.evidence import Evaluation, evaluate
from pricing_nn.evaluation.metrics import rms
from pricing_nn.evaluation.points import Scored
from pricing_nn.evaluation.refinement import FINER, bound_in_words, error_bound, is_fine, is_refined, refined
from pricing_nn.evaluation.report import summary, table
from pricing_nn.pricer import Pricer
from pricing_nn.problem import Trades, sample, stream
from pricing_nn.settings import check_count, check_number
from pricing_nn.values import SIGMAS, Estimate

_OTHER_MODEL = (
    "This pricer learnt the prices of a model other than GBM, so the classical engines cannot judge it."
)


@dataclass(frozen=True)
class Cases:
    trades: Trades
    names: list[str]
    given: Tensor | None = None  # (n,): the right prices, where they are not the engines'


def run(options: Namespace) -> int:
    check_number("--tolerance", options.tolerance, strict=True)
    seed = secrets.randbelow(2**31) if options.seed is None else options.seed
    check_count("--seed", seed, low=0)
    if options.points is not None:
        check_count("--points", options.points, low=8, high=10**6)
    device = checked_device(options.device)
    own = OwnParts.of(options)
    pricer = own.load(options.pricer)
    judged = "the largest error"
    if options.market and not options.book:
        raise InvalidInput("--market is that of a book's trades. Give the book too, or leave it out.")
    if options.book:
        excess = _compare(pricer, _book_cases(pricer, options, own), options.tolerance, seed, device)
    elif not pricer.follows_its_market:
        raise InvalidInput(f"{_OTHER_MODEL} Give a book with that model's prices in a column price.")
    elif pricer.is_instant:
        pricer.surrogate.to(device)
        evaluation = evaluate(pricer, options.points, seed, "validate")
        print(table(summary(Pricer(pricer.surrogate, evaluation.evidence))))
        worst = evaluation.evidence["worst"]
        excess = max(abs(case["error_bp"]) - SIGMAS * case["reference_error_bp"] for case in worst)
        if evaluation.hard:  # hours before a live price jumps, no error is the largest
            judged = "the 99th percentile of the errors"
            excess = max(map(_percentile, (evaluation, evaluation.hard)))
    else:  # what books use of such a pricer is its simulation
        trades = sample(pricer.problem, options.points or 8, stream(seed, "validate"))
        points = Cases(trades, [f"point {k}" for k in range(len(trades))])
        excess = _compare(pricer, [points], options.tolerance, seed, device)
    passed = excess <= options.tolerance
    print(
        f"{'PASSED' if passed else 'FAILED'}: {judged} beyond simulation noise is {max(excess, 0):.3g} bp, "
        f"and the tolerance is {options.tolerance:g} bp (--seed {seed})."
    )
    if pricer.is_poor:
        print("Its training marked it POOR, so books do not use it.")
    return 0 if passed else 1


def _percentile(evaluation: Evaluation) -> float:
    """The 99th of the errors that the reference's noise does not explain, in bp."""
    trades, reference = evaluation.points.trades, evaluation.points.reference
    excess = ((evaluation.prices - reference.value).abs() - reference.error) / trades.basis_point()
    return excess.quantile(0.99, interpolation="higher").item()


def _book_cases(pricer: Pricer, options: Namespace, own: OwnParts) -> list[Cases]:
    book = Book(
        options.book,
        options.date,
        own.payoffs,
        options.keep,
        own.markets,
        options.dynamics,
        market_of(options),
    )
    if not pricer.follows_its_market and "price" not in book.table:
        raise InvalidInput(f"{_OTHER_MODEL} Add that model's prices to {book.table.name}, in a column price.")
    cases = list(_covered(pricer, book))
    faults = [book.sheet.faults[row] for row in sorted(book.sheet.faults)]
    if not cases:
        raise InvalidInput(
            f"No row of {book.table.name} is sound and in this pricer's domain, which `pricing-nn info` shows."
            + "".join(f" {fault}" for fault in faults[:1])
        )
    count = sum(len(each.trades) for each in cases)
    print(f"{count:,} of {len(book.table):,} rows are in the domain; {len(faults):,} could not be read.")
    for fault in faults[:10]:
        print(fault)
    if not pricer.follows_its_market:
        print("The pricer does not follow GBM, so it is compared with the column price.")
    return cases


def _covered(pricer: Pricer, book: Book) -> Iterator[Cases]:
    method = method_of(pricer, Effort(), HOST)
    for block in book.blocks:
        chosen = method.covers(block.trades).numpy()
        given = None
        if not pricer.follows_its_market:
            prices = np.full(len(block.rows), np.nan)
            prices[chosen] = book.sheet.numbers("price", block.rows[chosen])
            chosen = np.isfinite(prices)
            given = torch.from_numpy(prices[chosen])
        if chosen.any():
            names = [book.table.where(row) for row in block.rows[chosen]]
            yield Cases(block.trades[torch.from_numpy(chosen)], names, given)


def _prices(trades: Trades, routes: Routes) -> tuple[Tensor, Tensor]:
    """With their noise. A pricer's own error bar excuses nothing, unless it is the noise of a simulation."""
    price = trades.rows(0).clone()
    noise = trades.rows(0).clone()
    for method, rows in routes:
        quote = method.quote(trades[rows])
        price[rows] = quote.price
        noise[rows] = quote.noise
    return price, noise


def _reference(pricer: Pricer, cases: Cases, prices: Tensor, engines: Router) -> Estimate:
    """The right prices. A pricer's simulation is judged against the tolerance alone, which the engines aim under."""
    if cases.given is not None:
        return Estimate(cases.given, torch.zeros_like(cases.given))
    trades = cases.trades.to(engines.device)
    points = Scored(trades, reference_price(trades, engines.effort))
    if pricer.is_instant and is_refined(pricer):
        points = refined(points, prices.to(engines.device), engines.effort)
    return points.on_host().reference


def _compare(pricer: Pricer, cases: list[Cases], tolerance: float, seed: int, device: torch.device) -> float:
    """The largest difference from the right prices that noise does not explain, in bp."""
    for each in cases:
        if each.given is None and not has_engine(each.trades).all():
            raise Unsupported(
                f"No engine prices these {each.trades.contract.product} trades under "
                f"{each.trades.market.name()}, so none can check this pricer. "
                "`pricing-nn info` shows what its training measured."
            )
    aim = min(tolerance / 4, 1)
    engines = Router((), aim, seed, device)
    method = method_of(pricer, Router((), aim, seed + 1).effort, device)
    gaps = []
    noises = []
    stderrs = []
    for each in cases:
        trades = each.trades
        price, noise = _prices(trades, batches(method, torch.arange(len(trades)), trades.n_assets))
        right = _reference(pricer, each, price, engines)
        gaps.append((price - right.value) / trades.basis_point())
        noises.append((noise + right.error) / trades.basis_point())
        stderrs.append(right.stderr / trades.basis_point())
    gap = torch.cat(gaps)
    names = [name for each in cases for name in each.names]
    worst = int(gap.abs().argmax())
    rows = {
        "bias": f"{gap.mean():.3g} bp",
        "rms": f"{rms(gap):.3g} bp",
        "worst": f"{gap[worst]:.3g} bp, at {names[worst]}",
    }
    if stderr := rms(torch.cat(stderrs)):
        rows["reference"] = f"a standard error of {stderr:.2g} bp"
    is_certified = is_fine(rms(gap), stderr) if pricer.is_instant else FINER * stderr <= tolerance
    if not is_certified:
        rows |= bound_in_words(error_bound(rms(gap), stderr))
    print(table(rows))
    return (gap.abs() - torch.cat(noises)).max().item()
