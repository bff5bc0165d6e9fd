"""The exposure of one note on three assets: its time, and its distance from nested simulation.

The notes and their pricers are those of the suite live_notes, and are trained if they were not kept.
PRICING_NN_EXPOSURE may name another as BOOK,MARKET,PRICER: a book of one bought note that has no quanto, for
2026-03-02. Times are CPU seconds.
"""

import os
import resource
import subprocess
import sys
import tempfile
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.stats import norm

import pricing_nn as pn
from benchmarks import live_notes
from benchmarks.common import at_most, header, row, stored, timed, wanted
from benchmarks.desk import DATE, DAY, made_up_market
from pricing_nn.books.book import Book
from pricing_nn.books.inputs import Inputs
from pricing_nn.books.market_data.flat_vols import bound
from pricing_nn.engines import Effort
from pricing_nn.engines.monte_carlo import MonteCarlo
from pricing_nn.exposures.assets import with_curves
from pricing_nn.exposures.motions import REPLICATES
from pricing_nn.exposures.pipeline import Profile, sources
from pricing_nn.exposures.result import Exposure
from pricing_nn.problem import Trades

OUTER_PATHS = 1000
INNER_PATHS = 2**14
PLAIN_PATHS = 2**18
SHARES = (0.1, 0.35, 0.6, 0.9)  # of the note's life, at which it is checked


@dataclass(frozen=True)
class Note:
    book: Path
    market: Path
    pricer: Path

    def exposure(self, **options: object) -> Exposure:
        return pn.exposure(self.book, self.pricer, market=self.market, date=DAY, progress=False, **options)

    def trade(self) -> Trades:
        return Book(self.book, DAY, data=pn.MarketData.load(self.market, DAY)).blocks[0].trades


def made_up_note(name: str, folder: Path, market: Path) -> Note:
    note = Note(folder / f"{name}.csv", market, stored(f"live_{name}"))
    terms = live_notes.made_up_book().query("id == @name").assign(dynamics=live_notes.TRADES[name][0])
    terms.to_csv(note.book, index=False)
    if not note.pricer.exists():
        live_notes.trained(live_notes.plan_for(name, market, DATE, 0), name)
    return note


def totals(curve: pn.Curve | None, flat: float, times: np.ndarray, power: int = 1) -> np.ndarray:
    """Rate x time or variance x time, as the docs define a curve, and apart from the product's code for it."""
    if curve is None:
        return flat**power * times
    knots = np.array([0.0, *curve.times])
    at_knots = knots * np.array([0.0, *curve.values]) ** power
    beyond = (times - knots[-1]).clip(0) * (at_knots[-1] - at_knots[-2]) / (knots[-1] - knots[-2])
    return np.interp(times, knots, at_knots) + beyond


def curves_of(trade: Trades, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The totals of the rate (k,), and of the yields and the variances, (d, k) each."""
    market = with_curves(trade.market)

    def each(name: str, power: int) -> np.ndarray:
        pairs = zip(market.for_assets(getattr(market, f"{name}_curves")), getattr(market, name)[0].tolist())
        return np.array([totals(curve, flat, times, power) for curve, flat in pairs])

    return totals(market.rate_curve, market.rate.item(), times), each("dividend", 1), each("vol", 2)


def rolled_market(trade: Trades, years: float) -> pn.Market:
    ends = np.unique(
        [*(time for time in with_curves(trade.market).breakpoints() if time > years + 1e-6), years + 10]
    )
    rate, yields, variances = (
        (total[..., 1:] - total[..., :1]) / (ends - years)
        for total in curves_of(trade, np.append(years, ends))
    )
    market = pn.GBM(
        vol=[pn.Curve(ends - years, own**0.5) for own in variances],
        rate=pn.Curve(ends - years, rate),
        dividend=[pn.Curve(ends - years, own) for own in yields],
        corr=trade.market.corr[0].tolist(),
    )
    return bound(market, 1, trade.n_assets, {})


def nested_values(trade: Trades, times: np.ndarray, closes: torch.Tensor, years: float) -> np.ndarray:
    """(paths,), from the `closes` (paths, times, d): each history is replayed, and what is left is simulated."""
    maturity = trade.maturity.item()

    def on(dates: tuple[float, ...]) -> torch.Tensor:
        return closes[:, np.searchsorted(times, np.array(dates) - 1e-7)]

    replay = trade.payoff.replayed(on(trade.payoff.past_dates(maturity, years)), maturity, years)
    left = torch.full((len(closes),), maturity - years, dtype=torch.float64)
    later = Trades.of(pn.Contract(replay.payoff), rolled_market(trade, years), on((years,))[:, 0], left)
    values = torch.zeros_like(left)
    values[~replay.ended] = MonteCarlo().price(later[~replay.ended], Effort(0.0, INNER_PATHS, seed=1)).value
    return values.numpy()


def checked_dates(trade: Trades) -> list[float]:
    """With the day before an observation date, and that date itself."""
    observation = trade.payoff.observation_dates[1]
    days = np.round(365 * trade.maturity.item() * np.array(SHARES))
    return sorted([*(days / 365).tolist(), observation - 1 / 365, observation])


def against_nested(note: Note, seed: int) -> None:
    trade = note.trade()
    dates = checked_dates(trade)
    found = note.exposure(dates=dates, paths=OUTER_PATHS, seed=seed).exposure.iloc[1:]
    inputs = Inputs.load(
        note.book, note.pricer, DAY, note.market, False, None, 1, (), (), None, (), "cpu", None, None
    )
    twin = Profile(inputs, sources(note.book, note.market, False), dates, OUTER_PATHS, seed, None)
    (held,) = twin.market.drivers.held
    scenes = twin.market.scenes(OUTER_PATHS // REPLICATES)
    closes = torch.stack([twin.market.spots(scene, held) for scene in scenes], 1)

    print(f"\nOn the same {OUTER_PATHS:,} paths, with {INNER_PATHS:,} inner paths each:\n")
    header("day", "expected exposure", "nested", "miss, %", "97.5%", "nested", "miss, %", "nested, s")
    for years, mean, high in zip(dates, found["expected_exposure"], found["exposure_97_5"]):
        values, spent = timed(
            lambda years=years: held.holding * nested_values(trade, twin.timeline.walked, closes, years)
        )
        pairs = [(mean, values.clip(0).mean()), (high, np.quantile(values, 0.975))]
        cells = [(f"{own:.5g}", f"{true:.5g}", at_most(100 * abs(own / true - 1), 1)) for own, true in pairs]
        row(round(365 * years), *cells[0], *cells[1], spent)


def plain_means(trade: Trades, dates: list[float]) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the cash from each date on, discounted to it, and its standard error: on paths of NumPy's."""
    grid = trade.grid()
    times = grid.maturity * np.array(grid.fractions)
    rate, yields, variances = curves_of(trade, times)
    drift = np.diff(rate - yields - variances / 2).T
    width = np.sqrt(np.diff(variances)).T
    factor = np.linalg.cholesky(trade.market.corr[0].numpy())
    rng = np.random.default_rng(0)
    found = []
    for _ in range(PLAIN_PATHS // 4096):
        normals = rng.standard_normal((2048, *drift.shape)) @ factor.T
        logs = np.pad(
            (drift + width * np.concatenate([normals, -normals])).cumsum(1), ((0, 0), (1, 0), (0, 0))
        )
        seen = np.searchsorted(times, np.array(trade.payoff.past_dates(grid.maturity, 1000)) - 1e-7)
        replay = trade.payoff.replayed(trade.spot.numpy() * np.exp(logs[:, seen]), grid.maturity, 1000)
        paid_on = np.array(replay.dates)
        present = replay.payments.numpy().mean(0) * np.exp(-curves_of(trade, paid_on)[0])
        found.append([present[paid_on > years - 1e-6].sum() for years in dates])
    grown = np.array(found) * np.exp(curves_of(trade, np.array(dates))[0])
    return grown.mean(0), grown.std(0, ddof=1) / len(grown) ** 0.5


def against_plain(note: Note, seeds: int) -> None:
    """A bought note is never a liability, so its expected exposure is the mean of the cash that is left."""
    trade = note.trade()
    dates = checked_dates(trade)
    means, stderrs = plain_means(trade, dates)
    runs = [note.exposure(dates=dates, seed=seed) for seed in range(seeds)]
    size = Book(note.book, DAY, data=pn.MarketData.load(note.market, DAY)).holding[0]
    found, errors = (
        np.array([run.exposure[name][1:] for run in runs]) / size
        for name in ("expected_exposure", "expected_exposure_error")
    )
    print(f"\nOn 10,000 paths and {seeds} seed(s), against {PLAIN_PATHS:,} other paths with no pricer:\n")
    header(
        "day",
        "mean of the cash left",
        "its standard error, %",
        "rms miss, %",
        "largest miss, %",
        "stated error, %",
    )
    for years, mean, stderr, own, error in zip(dates, means, stderrs, found.T, errors.T):
        misses = 100 * (own / mean - 1)
        rms = float(np.sqrt(np.mean(misses**2)))
        row(
            round(365 * years),
            f"{mean:.5g}",
            100 * stderr / mean,
            rms,
            at_most(abs(misses).max(), 1),
            100 * error.mean() / mean,
        )


def times_and_martingale(note: Note, seeds: int, folder: Path) -> None:
    header(
        "seed",
        "10,000 paths x 50 dates, s",
        "martingale: gap, bp",
        "standard errors",
        "by sampling alone",
        "outside",
    )
    for seed in range(seeds):
        found, spent = timed(lambda seed=seed: note.exposure(seed=seed))
        check = found.summary["martingale"]
        gap = 1e4 * check["gap"] / found.summary["value"]
        alone = check["gap"] / check["sampling_stderr"]
        row(
            seed,
            at_most(spent, 10),
            gap,
            check["standard_errors"],
            alone,
            int(found.trades["outside_domain"][0]),
        )

    def children() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = children()
    command = [Path(sys.executable).with_name("pricing-nn"), "exposure", note.book, "--pricer", note.pricer]
    subprocess.run(
        [*command, "--market", note.market, "--date", DAY, "-o", folder / "out"],
        check=True,
        capture_output=True,
    )
    print(f"\nThe whole command, with its imports and its report: {at_most(children() - before, 10)} s")


def stated_errors(seeds: int = 200) -> None:
    """A forward's exposure is a call on it, and its quantile that of a lognormal."""
    terms = {"product": "forward", "spot": 100, "strike": 105, "maturity": 2, "vol": 0.3, "rate": 0}
    years = np.array([0.1, 0.5, 2])
    width = 0.3 * years**0.5
    d1 = np.log(100 / 105) / width + width / 2
    exact = {
        "expected_exposure": 100 * norm.cdf(d1) - 105 * norm.cdf(d1 - width),
        "exposure_97_5": 100 * np.exp(norm.ppf(0.975) * width - width**2 / 2) - 105,
    }
    book = pd.DataFrame([terms])
    runs = [
        pn.exposure(book, dates=years, paths=2000, seed=seed, progress=False).exposure[1:]
        for seed in range(seeds)
    ]
    print(f"\nA forward on 2,000 paths, {seeds} seeds and 3 dates, against its exact values:\n")
    header("amount", "misses past the stated error, %", "rms miss over the stated error")
    for name, true in exact.items():
        ratios = np.array([(run[name] - true) / run[f"{name}_error"] for run in runs])
        row(name, at_most(100 * np.mean(abs(ratios) > 1), 1), float(np.sqrt(np.mean(ratios**2))))


def main(options: Namespace) -> None:
    if wanted(options, "stated errors"):
        stated_errors()
    given = os.environ.get("PRICING_NN_EXPOSURE")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        made_up_market(folder / "market", 3, np.random.default_rng(live_notes.MARKET_SEED))
        for name in ["given"] if given else ["gbm", "local_vol"]:
            checks = [check for check in ("time", "nested", "plain") if wanted(options, f"{name} {check}")]
            if not checks:
                continue
            print(f"\n### {name}\n")
            note = (
                Note(*map(Path, given.split(","))) if given else made_up_note(name, folder, folder / "market")
            )
            is_lognormal = not isinstance(note.trade().market, pn.LocalVol)  # whose engines take no later day
            if "time" in checks:
                times_and_martingale(note, options.seeds, folder)
            if "nested" in checks and is_lognormal:
                against_nested(note, options.seed)
            if "plain" in checks and is_lognormal:
                against_plain(note, options.seeds)
