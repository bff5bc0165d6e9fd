"""Hot loops that run eagerly, or fused by `torch.compile` once a job is large enough to repay it.

Each variant of a kernel, which is its arguments' shapes and types, is timed while it runs eagerly. It is compiled
when the seconds that it has taken, and those that `repeated` foresees, pass what compiling costs. So a small job
never imports the compiler, and an odd last chunk is not compiled. See docs/simulation.md.
"""

import hashlib
import logging
import os
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from pricing_nn import progress
from pricing_nn.errors import choose

# The eager seconds that repay compiling. They are well over what it takes, since it saves only part of them.
STARTING_SECONDS = 6.0  # once a process, to import the compiler
COLD_SECONDS = 25.0
WARM_SECONDS = 1.0
TRIAL_SECONDS = 0.25  # a shorter timing foretells too little

_OPTIONS: dict[str, Any] = {
    "cpp.enable_floating_point_contract_flag": "fast",
    "size_asserts": False,
}  # guards check sizes
_MODES = dict.fromkeys(["auto", "soon", "never"])
_LARGEST_KEPT_BLOCK = 2**25 - 2**16  # bytes: just under the limit of M_MMAP_THRESHOLD in mallopt(3)

Function = TypeVar("Function", bound=Callable[..., Tensor])
Item = TypeVar("Item")


def cache_folder() -> Path:
    """Torch's own default is under the system's temporary folder, which a restart empties."""
    if own := os.environ.get("TORCHINDUCTOR_CACHE_DIR"):
        return Path(own)
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "pricing_nn" / "inductor"


@dataclass(eq=False)
class _Variant:
    source: Callable[..., Tensor]
    signature: Hashable
    seconds: float = 0.0  # taken eagerly
    settled: Callable[..., Tensor] | None = None  # the compiled code, or the source if there will be none

    def receipt(self) -> Path:
        """An empty file, which says without importing the compiler that its cache has this variant."""
        name = f"{torch.__version__} {torch.get_num_threads()} {self.source.__qualname__} {self.signature}"
        return cache_folder() / f"{hashlib.sha256(name.encode()).hexdigest()[:32]}.compiled"

    @cached_property
    def is_cached(self) -> bool:
        with suppress(OSError, RuntimeError):  # a folder that is closed to us, or a user with no home
            return self.receipt().exists()
        return False

    def repays_compiling(self) -> bool:
        foreseen = _loops[-1].foreseen(self) if _loops else 0.0
        starting = 0.0 if _compiled else STARTING_SECONDS
        return self.seconds + foreseen > starting + (WARM_SECONDS if self.is_cached else COLD_SECONDS)

    def run_eagerly(self, arguments: Sequence[Any]) -> Tensor:
        start = time.perf_counter()
        result = self.source(*arguments)
        seconds = time.perf_counter() - start
        self.seconds += seconds
        if _loops:
            _loops[-1].seconds[self] += seconds
        return result

    def compile_and_run(self, arguments: Sequence[Any]) -> Tensor:
        with suppress(OSError, RuntimeError):  # then torch's own folder will do
            cache_folder().mkdir(parents=True, exist_ok=True)
            os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache_folder())
        try:
            with progress.waiting("waiting for the compiler"), warnings.catch_warnings():
                warnings.simplefilter("ignore")  # torch's, about its own insides
                compiled = torch.compile(self.source, dynamic=False, fullgraph=True, options=_OPTIONS)
                result = compiled(*arguments)
        except Exception as failure:  # no C++ compiler, or a user's code that cannot be traced
            return self.give_up(arguments, failure)
        self.settled = compiled
        _compiled.append(self)
        with suppress(OSError, RuntimeError):
            self.receipt().touch()
        return result

    def give_up(self, arguments: Sequence[Any], failure: Exception) -> Tensor:
        logging.getLogger(__name__).info("%s runs eagerly: %s", self.source.__qualname__, failure)
        self.settled = self.source
        return self.source(*arguments)


@dataclass(eq=False)
class _Loop:
    rounds: int
    begun: int = 0
    seconds: dict[_Variant, float] = field(default_factory=lambda: defaultdict(float))

    def foreseen(self, variant: _Variant) -> float:
        return self.seconds[variant] / max(self.begun, 1) * (self.rounds - self.begun)


_variants: dict[Hashable, _Variant] = {}
_compiled: list[_Variant] = []
_loops: list[_Loop] = []  # those in progress, the innermost last


def _signature(value: Any, tensors: list[Tensor]) -> Hashable:
    """What compiled code is particular to. The tensors that it meets are added to the list."""
    if isinstance(value, Tensor):
        tensors.append(value)
        return value.shape, value.stride(), value.dtype, value.device
    if hasattr(value, "__dataclass_fields__"):
        return type(value), *[_signature(part, tensors) for part in vars(value).values()]
    return repr(value)


def kernel(source: Function) -> Function:
    """Marks a pure function of tensors, dataclasses of them and a few constants. Derivatives are taken eagerly.

    >>> @kernel
    ... def worst(log_spots):
    ...     return log_spots.exp().amin(0)
    >>> worst(torch.zeros(3, 2)).tolist()
    [1.0, 1.0]
    """

    @wraps(source)
    def run(*arguments: Any) -> Tensor:
        mode = os.environ.get("PRICING_NN_COMPILE") or "auto"
        choose("PRICING_NN_COMPILE", mode, _MODES)
        if mode == "never" or torch.compiler.is_compiling():
            return source(*arguments)
        tensors: list[Tensor] = []
        signature = (torch.is_grad_enabled(), *[_signature(value, tensors) for value in arguments])
        if any(tensor.requires_grad for tensor in tensors):
            return source(*arguments)
        variant = _variants.get((source, signature))
        if variant is None:
            variant = _variants[source, signature] = _Variant(source, signature)
        if variant.settled:
            try:
                return variant.settled(*arguments)
            except Exception as failure:  # torch compiles again if, say, the count of threads has changed
                return variant.give_up(arguments, failure)
        if variant.seconds >= TRIAL_SECONDS and (mode == "soon" or variant.repays_compiling()):
            return variant.compile_and_run(arguments)
        return variant.run_eagerly(arguments)

    return cast(Function, run)


def repeated(rounds: Sequence[Item]) -> Iterator[Item]:
    """The rounds of a loop that does like work in each. Its kernels then foresee the whole job from its start."""
    # Once glibc has freed a block this large, it keeps smaller ones for the next round. Otherwise each chunk's
    # memory is returned to the system and faulted in again, which takes longer than its arithmetic.
    torch.empty(_LARGEST_KEPT_BLOCK, dtype=torch.uint8, device="cpu")
    loop = _Loop(len(rounds))
    _loops.append(loop)
    try:
        for item in rounds:
            loop.begun += 1
            yield item
    finally:
        _loops.remove(loop)
