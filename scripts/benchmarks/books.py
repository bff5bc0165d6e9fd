"""`pricing-nn price` as a whole process: reference rows, scenarios and a million rows."""

import json
import os
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks import peers
from benchmarks.common import at_least, at_most, basket_pricer, seconds, stored, wanted
from pricing_nn.books.book import Book
from pricing_nn.engines import Effort, reference_price
from pricing_nn.problem import sample, stream

REFERENCE = Path(__file__).parents[2] / "tests/data/reference_prices.jsonl"
TARGETS_BP = {"closed_form": 1e-4, "finite_differences": 0.1, "integral_equation": 0.1}  # 1 for the others


def joined(value: object) -> object:
    return "|".join(map(repr, np.ravel(value).tolist())) if isinstance(value, list | np.ndarray) else value


def price(book: pd.DataFrame, folder: Path, *arguments: object) -> tuple[Path, float, float]:
    """The result's file, the seconds and the peak GB."""
    book.to_csv(folder / "book.csv", index=False)
    code = "import sys; from pricing_nn.cli.main import main; sys.exit(main())"
    command = [sys.executable, "-c", code, "price", folder / "book.csv", "-o", folder / "out.csv", *arguments]
    start = time.perf_counter()
    _, status, usage = os.wait4(
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).pid, 0
    )
    assert status == 0, "some rows were not priced"
    return folder / "out.csv", time.perf_counter() - start, usage.ru_maxrss / 2**20


def reference_rows(folder: Path) -> None:
    rows = [row for row in map(json.loads, REFERENCE.read_text().splitlines()) if "check" in row]
    book = pd.DataFrame(rows).drop(columns=["check_greeks", "interval"]).map(joined)
    priced = pd.read_csv(price(book, folder)[0])
    mean_spot = np.array([np.mean(row["spot"]) for row in rows])
    unit = 1e-4 * np.where(
        (book["strike"].abs() > 0) & ~book["product"].str.startswith("spread"),
        book["strike"].abs(),
        mean_spot,
    )
    for method, misses in ((priced["price"] - priced["check"]).abs() / unit).groupby(priced["method"]):
        target = TARGETS_BP.get(method, 1)
        print(
            f"{len(misses)} reference rows by {method}, largest error in bp: {at_most(misses.max(), target)}"
        )


def scenarios(folder: Path) -> None:
    pricer, rng = basket_pricer(), stream(0, "book")
    trades, names = sample(pricer.problem, 1000, rng), list("ABCDE")
    # Shrunk so that every shock stays inside the domain.
    values = trades.values() | {
        "spot": 100 + 70 * (trades.spot - 1),
        "vol": 0.35 + 0.8 * (trades.market.vol - 0.35),
    }
    columns = {name: [joined(entry) for entry in values[name].numpy()] for name in pricer.problem.ranges}
    book = pd.DataFrame(columns).assign(product="basket_call", strike=100, underlyings="|".join(names))
    spot, vol = rng.uniform(-0.1, 0.1, (1000, 5)), rng.uniform(-0.04, 0.04, (1000, 5))
    shocks = {"scenario": np.repeat([f"s{k}" for k in range(1000)], 5), "underlying": names * 1000}
    pd.DataFrame(shocks | {"spot_change": spot.ravel(), "vol_change": vol.ravel()}).to_csv(
        folder / "shocks.csv", index=False
    )
    result, ours, _ = price(
        book, folder, "--pricer", stored("pinn_basket_call_5"), "--scenarios", folder / "shocks.csv"
    )

    (block,) = Book(folder / "book.csv", None).blocks
    base, which = block.trades, rng.integers(1000, size=1000)  # every trade, under one scenario each
    moved = base.with_values(
        spot=base.spot * torch.from_numpy(1 + spot[which]), vol=base.market.vol + torch.from_numpy(vol[which])
    )
    true = (reference_price(moved, Effort(0.15)).value - reference_price(base, Effort(0.15)).value).numpy()
    table = pd.read_csv(result)
    assert set(table["method"]) == {"pinn"}, "the pricer was not used"
    found = table[[f"s{k}" for k in range(1000)]].to_numpy()[np.arange(1000), which]
    errors = table[[f"s{k}_error" for k in range(1000)]].to_numpy()[np.arange(1000), which]
    baskets, cores = peers.choi_baskets(moved, 6), torch.get_num_threads()
    theirs = 1000 * seconds(lambda: [basket.NPV() for basket in baskets], 1) / cores
    print(
        f"1,000 baskets x 1,000 scenarios: {ours:.1f} s; Choi (lambda 6) spread perfectly over {cores} cores, {theirs:.0f} s"
    )
    print(
        f"Times faster: {at_least(theirs / ours, 30)}. Largest error of a profit, bp: {at_most(100 * abs(found - true).max(), 3)}"
    )
    print(
        f"Profits within their stated errors, %: {at_least(100 * (abs(found - true) <= errors).mean(), 99)}"
    )


def large_books(folder: Path) -> None:
    rng, results = np.random.default_rng(0), []
    for n in (10**5, 10**6):
        ranges = {
            "spot": (50, 150),
            "strike": (80, 120),
            "maturity": (0, 3),
            "rate": (0, 0.05),
            "vol": (0.1, 0.6),
            "dividend": (0, 0.04),
        }
        book = pd.DataFrame({name: rng.uniform(*ends, n).round(4) for name, ends in ranges.items()})
        results.append(price(book.assign(id=np.arange(n), product=rng.choice(["call", "put"], n)), folder))
    (_, small, _), (_, large, peak) = results
    print(
        f"100,000 and a million rows: {small:.1f} and {large:.1f} s. Ratio {at_most(large / small, 12)}, peak GB {at_most(peak, 2)}"
    )


def main(options: Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for part in (reference_rows, scenarios, large_books):
            if wanted(options, part.__name__):
                part(Path(folder))
