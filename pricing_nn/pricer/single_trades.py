"""One trade at a time, quickly.

Nearly all the cost of one price is Python's. So once the same keywords have come a few times, the ordinary
path is recorded, domain check included, and later trades replay it. A replay only ever gives the ordinary path's
own answer: anything else, and every error, is left to that path.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pricing_nn.pricer.core import PricerCore
from pricing_nn.pricer.recording import NotReplayable, Recording
from pricing_nn.problem import Domain, Problem, Trades

CALLS_BEFORE_RECORDING = 5
MAX_SHORTCUTS = 32  # for one pricer

Shapes = dict[str, tuple[int, ...]]  # of each keyword
OfTensors = Callable[[dict[str, Tensor]], Tensor]  # from one trade's keywords to its result (1,)

_NUMBER = (float, int, np.floating, np.integer)
_RECORDING = threading.Lock()  # torch notes in global flags that a dispatch mode is on


@dataclass
class Shortcut:
    """To one result, from one set of keywords."""

    shapes: Shapes
    n_calls: int = 0
    state: list[object] | None = None  # the pricer's, once a recording was tried
    inputs: dict[str, np.ndarray] = field(default_factory=dict)  # the memory that the recording reads
    recording: Recording | None = None
    in_use: threading.Lock = field(default_factory=threading.Lock)

    def replay(self, trade: dict[str, Any]) -> np.float64 | None:
        """None if the ordinary path must answer. No thread waits for another."""
        if self.recording is None or not self.in_use.acquire(blocking=False):
            return None
        try:
            for name, memory in self.inputs.items():
                memory[...] = trade[name]
            return self.recording.replay()[0]
        except Exception:  # the ordinary path knows what to say
            return None
        finally:
            self.in_use.release()

    def count(self, trade: dict[str, Any], function: OfTensors, pricer: PricerCore) -> None:
        """Notes a trade that the ordinary path has answered, and in time records `function` on one."""
        self.n_calls += 1
        if self.n_calls < CALLS_BEFORE_RECORDING or not _RECORDING.acquire(blocking=False):
            return
        try:
            if self.state is None:  # only once, since another thread may be replaying
                self.state = _state(pricer)
                self._record(trade, function, pricer.problem)
        finally:
            _RECORDING.release()

    def _record(self, trade: dict[str, Any], function: OfTensors, problem: Problem) -> None:
        self.inputs = {name: np.array(trade[name], np.float64) for name in self.shapes}
        tensors = {name: torch.from_numpy(memory) for name, memory in self.inputs.items()}
        with suppress(NotReplayable, Exception):  # a user's payoff may do anything
            self.recording = Recording(lambda: function(tensors), problem.fixed.values())


class Shortcuts:
    """Those of one pricer. Its copies and pickles start with none."""

    def __init__(self) -> None:
        self.known: dict[object, Shortcut] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Shortcuts, ()

    def find(
        self, pricer: PricerCore, evaluate: Callable[[Trades], Tensor], trade: dict[str, Any]
    ) -> Shortcut | None:
        """None unless `trade` is a single trade, in plain numbers."""
        shapes = _shapes(trade, pricer.domain)
        if shapes is None:
            return None
        key = (evaluate, *shapes.items())
        shortcut = self.known.get(key)
        if shortcut is None or (shortcut.state is not None and shortcut.state != _state(pricer)):
            if len(self.known) >= MAX_SHORTCUTS:
                self.known.clear()
            shortcut = Shortcut(shapes)
            self.known[key] = shortcut
        return shortcut


def _shapes(trade: dict[str, Any], domain: Domain) -> Shapes | None:
    n_assets = domain.problem.n_assets
    shapes: Shapes = {}
    for name, value in trade.items():
        if isinstance(value, _NUMBER):
            shapes[name] = ()
        elif value is not None:
            axes = domain.kinds[name].asset_axes if n_assets > 1 else 0
            shapes[name] = (n_assets,) * axes
            if not _is_plain(value, shapes[name]):
                return None
    return shapes


def _is_plain(value: object, shape: tuple[int, ...]) -> bool:
    """Whether it is an array or list of real numbers of this shape, with no tensor in it."""
    if type(value) is np.ndarray:
        return value.shape == shape and value.dtype.kind in "fi"
    if not isinstance(value, (list, tuple)) or (len(value),) != shape[:1]:
        return False
    if len(shape) == 1:
        return all(map(isinstance, value, repeat(_NUMBER)))
    return all(_is_plain(entry, shape[1:]) for entry in value)


def _state(pricer: PricerCore) -> list[object]:
    """What a recording takes for granted. Weights that change in place are not part of it: a replay reads them."""
    error_bars = pricer.evidence.get("error_bars_bp", ())
    return [pricer.domain, torch.get_default_dtype(), *error_bars, *_addresses(pricer.surrogate)]


def _addresses(module: nn.Module) -> Iterator[object]:
    """Where the weights lie. The public `parameters` would take a fifth of a replay's time."""
    yield module.training
    for tensor in (*module._parameters.values(), *module._buffers.values()):
        if tensor is not None:
            yield tensor.untyped_storage()  # held, so that no other can take its address
            yield tensor.data_ptr()
    for child in module._modules.values():
        if child is not None:
            yield from _addresses(child)
