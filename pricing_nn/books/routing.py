"""Sends each trade to a pricer that covers it, or else to the best classical engine."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pricing_nn.books.methods import ByEngine, ByLivePricer, Method, method_of
from pricing_nn.books.sheet import alike
from pricing_nn.contracts import American
from pricing_nn.devices import checked_device
from pricing_nn.engines import Effort, assign
from pricing_nn.engines.common_paths.engine import CommonPaths
from pricing_nn.engines.common_paths.tally import SIGMAS
from pricing_nn.engines.selection import engines_for
from pricing_nn.pricer import Pricer
from pricing_nn.problem import Trades
from pricing_nn.settings import check_number
from pricing_nn.simulation.noise import SCRAMBLES
from pricing_nn.values import sigmas

DEFAULT_TOLERANCE_BP = 0.5

Routes = Iterator[tuple[Method, Tensor]]  # each method with a batch of its rows


def label(pricer: Pricer) -> str:
    booking = getattr(pricer.problem, "booking", None)
    subject = booking.trade if booking and booking.trade else pricer.problem.contract.product
    return f"{pricer.origin.get('model', 'network')} pricer of {subject}"


def objection(pricer: Pricer) -> str | None:
    """Why a book may not use this pricer, worded to follow its name."""
    if not pricer.evidence:
        return "has no measured errors. Train it with pn.fit"
    if pricer.is_poor:
        return "is POOR: its prices were far from the reference. Train it longer, or on a narrower domain"
    if not pricer.is_instant and isinstance(pricer.problem.contract.exercise, American):
        return (
            f"exercises on only {pricer.surrogate.grid.n_steps} dates, so its bounds leave out what "
            "exercise at any time adds. Book the trades as Bermudans to use it"
        )
    return None


def has_engine(trades: Trades) -> Tensor:
    """(n,): the trades that some engine can price."""
    found = torch.zeros(len(trades), dtype=torch.bool)
    engines = engines_for(trades)
    # Where dates are listed, each maturity has its own grid.
    keys = [trades.maturity.numpy()] if trades.contract.has_listed_dates else []
    for rows in map(torch.from_numpy, alike(np.arange(len(trades)), keys)):
        for engine in engines:
            if not found[rows].all():
                found[rows] |= engine.covers(trades[rows])
    return found


def batches(method: Method, rows: Tensor, n_assets: int) -> Routes:
    if len(rows):
        for batch in rows.split(method.batch_size(n_assets)):
            yield method, batch


class Router:
    """Simulations aim at an `error` of `tolerance_bp`, and the aims of Greeks move in proportion.

    Its methods compute on `device`. The trades that they take, and their results, are on the host.
    """

    def __init__(
        self,
        pricers: Sequence[Pricer] = (),
        tolerance_bp: float = DEFAULT_TOLERANCE_BP,
        seed: int = 0,
        device: str | torch.device = "cpu",
    ) -> None:
        check_number("the tolerance", tolerance_bp, strict=True)
        self.tolerance_bp = tolerance_bp
        self.effort = Effort(
            tolerance_bp / sigmas(SCRAMBLES - 1),
            seed=seed,
            greek_tolerance=tolerance_bp / DEFAULT_TOLERANCE_BP,
        )
        self.device = checked_device(device)
        self.pricers = pricers
        self._trusted = [
            method_of(pricer, self.effort, self.device) for pricer in pricers if not objection(pricer)
        ]
        self.live = [method for method in self._trusted if isinstance(method, ByLivePricer)]

    def cautions(self) -> list[str]:
        return [
            f"The {label(pricer)} priced nothing, and its rows went to an engine or another pricer. It {reason}."
            for pricer in self.pricers
            if (reason := objection(pricer))
        ]

    def has_pricer(self, trades: Trades) -> Tensor:
        """(n,): the trades that a trusted pricer covers."""
        found = torch.zeros(len(trades), dtype=torch.bool)
        for method in self._trusted:
            found |= method.covers(trades)
        return found

    def routes(self, trades: Trades) -> Routes:
        """Every trade once."""
        left = torch.arange(len(trades))
        for method in self._trusted:
            covered = method.covers(trades[left])
            yield from batches(method, left[covered], trades.n_assets)
            left = left[~covered]
            if not len(left):
                return
        for engine, rows in self.engines(trades[left]):
            yield engine, left[rows]

    def engines(self, trades: Trades, after: Method | None = None) -> Routes:
        """The best engines, or the next best to the method `after`."""
        for engine, rows in assign(trades, after.engine if isinstance(after, ByEngine) else None):
            effort = self.effort
            if isinstance(
                engine, CommonPaths
            ):  # it has more replicates, so fewer standard errors in an `error`
                effort = replace(effort, tolerance=self.tolerance_bp / SIGMAS)
            yield from batches(ByEngine(engine, effort, self.device), rows, trades.n_assets)
