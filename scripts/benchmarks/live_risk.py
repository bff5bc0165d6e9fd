"""Live pricers in books: the bound on what a market leaves unexplained, and prices and risk beside the engines'.

The trades and pricers are those that live_notes keeps, unless PRICING_NN_DESK names a folder as for desk, and
PRICING_NN_PRICERS one with pricers of its trades. Times are the CPU seconds of this one process.
"""

import os
import tempfile
from argparse import Namespace
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import pricing_nn as pn
from benchmarks.common import at_most, header, row, stored, wanted
from benchmarks.desk import DATE, DAY, made_up_market, timed_quietly
from benchmarks.live_notes import MARKET_SEED, TRADES, made_up_book
from pricing_nn.books.book import Book
from pricing_nn.books.live import rest
from pricing_nn.books.live.matching import match
from pricing_nn.books.routing import Router
from pricing_nn.pricer.live.monte_carlo import mean_of, simulated_prices
from pricing_nn.problem.live.sharing import block_of

CHANGES = ("term structure", "smile", "correlations", "curves", "spots", "roll")
PATHS = 2**16  # of the true effect of a change


def changed_market(today: Path, folder: Path, change: str, rng: np.random.Generator) -> pn.MarketData:
    folder.mkdir()
    spots, curves, vols = (pd.read_csv(today / f"{name}.csv") for name in ("spots", "curves", "vols"))
    corr = pd.read_csv(today / "correlations.csv", index_col=0)
    shocks = vols["underlying"].map(dict(zip(spots["underlying"], rng.standard_normal(len(spots)))))
    if change == "term structure":
        vols["vol"] += 0.002 * shocks * np.log(vols["maturity"])
    if change == "smile":
        vols["vol"] += 0.005 * shocks * np.log(vols["moneyness"])
    if change == "correlations":
        corr += 0.03 * rng.standard_normal() * (1 - corr)
    if change == "curves":
        curves["rate"] += 0.001 * rng.standard_normal(len(curves))
    if change == "spots":  # with the quotes fixed in moneyness
        spots["spot"] *= 1 + 0.01 * rng.standard_normal(len(spots))
    for name, table in {"spots": spots, "curves": curves, "vols": vols}.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    corr.to_csv(folder / "correlations.csv")
    days = int(rng.choice([3, 7, 21])) if change == "roll" else 0
    return pn.MarketData.load(folder, (DATE + pd.Timedelta(days=days)).date())


def bounds(today: Path, scratch: Path, seed: int) -> None:
    """The true effect is the row's own simulated price, less that in the pricer's market at the fitted numbers."""
    rng = np.random.default_rng(seed)
    book = made_up_book()
    found = []
    for name, (dynamics, *_) in TRADES.items():
        trade = book[book["id"] == name]
        problem = pn.live_problem(trade, market=today, date=DAY, dynamics=dynamics)
        for case, change in enumerate(2 * CHANGES):
            market = changed_market(today, scratch / f"{name}{case}", change, rng)
            trades = Book(trade, None, dynamics=dynamics, data=market).blocks[0].trades
            with mock.patch.object(rest, "_PATHS", rest._PATHS[-1:]):  # as for a row near the limit
                fitted = match(problem, trades)
            if fitted.bound[0] == 0:
                continue
            own = block_of(match(pn.live_problem(trade, market=market, dynamics=dynamics), trades).trades)
            prices = [
                simulated_prices(block, PATHS, seed, 0, like=own) for block in (own, block_of(fitted.trades))
            ]
            effect = mean_of(prices[0] - prices[1])
            found.append([abs(effect.value.item()), effect.error.item(), fitted.bound.item()])
    effect, noise, bound = np.transpose(found)
    is_clear = effect > noise
    shares = (effect / bound)[is_clear]
    row(
        f"of {len(found)} changed markets, true effects beyond their bound",
        at_most((effect - noise > bound).sum(), 0),
    )
    row(
        f"effect over bound, in the {is_clear.sum()} that are clear of their noise",
        f"median {np.median(shares):.2f}, largest {at_most(shares.max(), 1)}",
    )


def made_up_scenarios(names: tuple[str, ...], seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    moves = 0.01 * (rng.standard_normal((500, 1)) + rng.standard_normal((500, len(names))))
    index = pd.MultiIndex.from_product(
        [[f"day {k}" for k in range(500)], names], names=["scenario", "underlying"]
    )
    return pd.DataFrame(
        {"spot_change": moves.ravel(), "vol_change": -0.3 * moves.ravel()}, index
    ).reset_index()


def beside_the_engines(pricer: pn.Pricer, book: pd.DataFrame, market: Path, scenarios: object) -> None:
    name = pricer.problem.booking.trade
    dynamics = "local_vol" if isinstance(pricer.problem.market, pn.LocalVol) else "gbm"
    trade = book[book["id"] == name]
    read = Book(trade, None, dynamics=dynamics, data=pn.MarketData.load(market, DAY))
    trades = read.blocks[0].trades
    basis_point = trades.basis_point().item()
    router = Router([pricer], tolerance_bp=1)
    ((engine, _),) = router.engines(trades)
    own = router.live[0].quote(trades)
    right = engine.quote(trades)
    miss, error, noise = (
        each.item() / basis_point for each in (own.price - right.price, own.error, right.error)
    )
    row(f"{name}: price less the engine's", f"{miss:.2f} bp, with errors of {error:.1f} and {noise:.1f}")
    greeks = router.live[0].sensitivities(trades, ("delta", "vega"))
    for greek, estimate in engine.greeks(trades, ("delta", "vega")).items():
        parts = (greeks.known[greek] - estimate.value, greeks.errors[greek], estimate.error)
        miss, error, noise = (part.norm() / estimate.value.norm() for part in parts)
        row(f"{name}: {greek} less the engine's", f"{miss:.1%}, with errors of {error:.1%} and {noise:.1%}")

    options = {"market": market, "date": DAY, "dynamics": dynamics, "scenarios": scenarios, "progress": False}
    options |= {"tolerance_bp": 3, "workers": pn.Workers(1)}
    profits = []
    seconds = []
    for pricers in ([pricer], []):
        table, spent = timed_quietly(partial(pn.price_book, trade, pricers, **options))
        seconds += [spent, timed_quietly(partial(pn.risk, trade, pricers, **options))[1]]
        cells = table.filter(regex=r"^day \d+").to_numpy(float).reshape(-1, 2).T
        profits.append(cells / abs(read.holding[0] * basis_point))
    (own, error), (right, noise) = profits
    row(
        f"{name}: {len(own)} profits of {right.std():.0f} bp rms, less the engine's",
        f"{np.sqrt(np.mean((own - right) ** 2)):.2f} bp rms, with median errors of {np.median(error):.1f} and "
        f"{np.median(noise):.1f}; beyond both: {at_most((abs(own - right) > error + noise).sum(), 5)}",
    )
    row(f"{name}: price with those scenarios", f"{seconds[0]:.2f} s, and {seconds[2]:.1f} s with no pricer")
    row(f"{name}: risk with them", f"{seconds[1]:.1f} s, and {seconds[3]:.1f} s with no pricer")


def main(options: Namespace) -> None:
    header("", "measured (target)")
    with tempfile.TemporaryDirectory() as scratch:
        today = Path(scratch, "today")
        made_up_market(today, 3, np.random.default_rng(MARKET_SEED))
        if wanted(options, "bounds"):
            bounds(today, Path(scratch), options.seed)
        if own := os.environ.get("PRICING_NN_PRICERS"):
            desk = Path(os.environ["PRICING_NN_DESK"])
            book = pd.read_csv(desk / "book.csv", dtype=str, keep_default_na=False)
            for path in sorted(Path(own).glob("*.pricer")):
                if wanted(options, f"engines {path.stem}"):
                    beside_the_engines(pn.Pricer.load(path), book, desk / "market", desk / "scenarios.csv")
            return
        for name in TRADES:
            if wanted(options, f"engines {name}"):
                pricer = pn.Pricer.load(stored(f"live_{name}"))
                scenarios = made_up_scenarios(pricer.problem.booking.underlyings, options.seed)
                beside_the_engines(pricer, made_up_book(), today, scenarios)
