"""What the suites share."""

import re
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import torch
from hydra import compose, initialize_config_module
from omegaconf import OmegaConf

import pricing_nn.cli.train  # noqa: F401  (registers the configs' resolver)
from pricing_nn.cli.config import build_recipe
from pricing_nn.contracts import Contract
from pricing_nn.markets import Market
from pricing_nn.pricer import Pricer
from pricing_nn.pricer.classical import checked_trades, trade_batch
from pricing_nn.problem import Trades
from pricing_nn.training import Recipe, Result, Run

T = TypeVar("T")


def recipe(overrides: str) -> Recipe:
    """Exactly what `scripts/train.py` would run."""
    with initialize_config_module("pricing_nn.conf", version_base="1.3"):
        config = compose("config", [*overrides.split(), "trainer.progress=false"])
    return build_recipe(OmegaConf.to_container(config, resolve=True))


def train(overrides: str) -> Result:
    return Run(recipe(overrides)).execute()


def trades_of(contract: Contract, market: Market, spot: Any, maturity: Any) -> Trades:
    """What the engines read."""
    ((_, trades),) = checked_trades(contract, market, trade_batch(contract, market, spot, maturity))
    return trades


def stored(name: str) -> Path:
    """Where a suite keeps a pricer for later suites."""
    Path("benchmarks").mkdir(exist_ok=True)
    return Path("benchmarks") / f"{name}.pricer"


def basket_pricer() -> Pricer:
    path = stored("pinn_basket_call_5")
    if not path.exists():
        train("model=pinn asset=basket_call market=gbm_ranges").pricer.save(path)
    return Pricer.load(path)


def wanted(options: Namespace, label: str) -> bool:
    return re.search(options.only, label) is not None


def row(*cells: Any) -> None:
    print("| " + " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells) + " |", flush=True)


def header(*names: str) -> None:
    row(*names)
    print("|---" * len(names) + "|")


def at_most(value: float, target: float) -> str:
    return f"{value:.3g} (<= {target:g}{'' if value <= target else ', MISSED'})"


def at_least(value: float, target: float) -> str:
    shown = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"{shown} (>= {target:,g}{'' if value >= target else ', MISSED'})"


def timed(
    work: Callable[[], T], repeats: int = 1, clock: Callable[[], float] = time.process_time
) -> tuple[T, float]:
    """The result, and its CPU seconds: the least of the repeats, since noise only ever adds."""
    timings = []
    for _ in range(repeats):
        start = clock()
        result = work()
        timings.append(clock() - start)
    return result, min(timings)


def seconds(work: Callable[[], Any], repeats: int = 3) -> float:
    """On the wall's clock."""
    return timed(work, repeats, time.perf_counter)[1]


@contextmanager
def one_thread() -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def peak_gb() -> float:
    """This process's peak memory so far."""
    import resource  # which Windows lacks, and the other figures do not need

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
