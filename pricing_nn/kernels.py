"""Hot loops that run eagerly, or fused by `torch.compile` once a job is large enough to repay it.

Each variant of a kernel, which is its arguments' shapes and types, is timed while it runs eagerly. It is compiled
when the seconds that it has taken, and those that `repeated` foresees, pass what compiling costs. So a small job
never imports the compiler, and an odd last chunk is not compiled. See docs/kernels.md.
"""

import hashlib
import logging
import os
import time
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, is_dataclass
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from pricing_nn import progress
from pricing_nn.errors import choose

# The eager seconds that repay compiling. With a warm cache the compiler must still be imported, and trace.
COLD_SECONDS = 40.0
WARM_SECONDS = 8.0
_TRIAL_SECONDS = 0.5  # a shorter timing foretells too little
_LARGEST_KEPT_BLOCK = 2**25 - 2**16  # bytes: just under the limit of M_MMAP_THRESHOLD in mallopt(3)
_MODES = dict.fromkeys(["auto", "always", "never"])

Function = TypeVar("Function", bound=Callable[..., Tensor])
Item = TypeVar("Item")


def cache_folder() -> Path:
    """Torch's own default is under the system's temporary folder, which a restart empties."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return Path(os.environ.get("PRICING_NN_CACHE") or home / "pricing_nn") / "kernels"


@dataclass
class _Variant:
    source: Callable[..., Tensor]
    signature: Hashable
    seconds: float = 0.0  # taken eagerly
    foreseen: float = 0.0  # that the loop in progress has yet to take
    settled: Callable[..., Tensor] | None = None  # the compiled code, or the source if it did not compile

    @cached_property
    def receipt(self) -> Path:
        """An empty file, which says without importing the compiler that its cache has this variant."""
        name = f"{torch.__version__} {torch.get_num_threads()} {self.source.__qualname__} {self.signature}"
        return cache_folder() / f"{hashlib.sha256(name.encode()).hexdigest()[:32]}.compiled"

    @cached_property
    def cost(self) -> float:
        return WARM_SECONDS if os.path.exists(self.receipt) else COLD_SECONDS

    def repays_compiling(self) -> bool:
        return self.seconds > _TRIAL_SECONDS and self.seconds + self.foreseen > self.cost

    def run_eagerly(self, arguments: Sequence[Any]) -> Tensor:
        start = time.perf_counter()
        result = self.source(*arguments)
        self.seconds += time.perf_counter() - start
        return result

    def compile_and_run(self, arguments: Sequence[Any]) -> Tensor:
        try:
            with progress.waiting("waiting for the compiler"), warnings.catch_warnings():
                warnings.simplefilter("ignore")  # torch's, about its own insides
                with suppress(OSError):  # then torch's default will do
                    cache_folder().mkdir(parents=True, exist_ok=True)
                    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache_folder()))
                compiled = torch.compile(self.source, dynamic=False, fullgraph=True)
                result = compiled(*arguments)
        except Exception as failure:  # no C++ compiler, or a user's code that cannot be traced
            logging.getLogger(__name__).info("%s runs eagerly: %s", self.source.__qualname__, failure)
            self.settled = self.source
            return self.source(*arguments)
        self.settled = compiled
        with suppress(OSError):
            self.receipt.touch()
        return result


_variants: dict[Hashable, _Variant] = {}


def _signature(value: Any) -> Hashable:
    if isinstance(value, Tensor):
        return value.shape, value.stride(), value.dtype, value.device, value.is_inference()
    if is_dataclass(value):
        return type(value), *map(_signature, vars(value).values())
    return repr(value)


def kernel(source: Function) -> Function:
    """Marks a pure function of tensors, dataclasses of them and a few constants. Derivatives are taken eagerly.

    >>> @kernel
    ... def worst(spots):
    ...     return spots.exp().amin(0)
    >>> worst(torch.zeros(3, 2))
    tensor([1., 1.])
    """

    @wraps(source)
    def run(*arguments: Any) -> Tensor:
        mode = os.environ.get("PRICING_NN_COMPILE") or "auto"
        choose("PRICING_NN_COMPILE", mode, _MODES)
        if mode == "never" or torch.compiler.is_compiling() or _needs_derivatives(arguments):
            return source(*arguments)
        signature = (torch.is_inference_mode_enabled(), *map(_signature, arguments))
        variant = _variants.get((source, signature))
        if variant is None:
            variant = _variants[source, signature] = _Variant(source, signature)
        with torch.no_grad():
            if variant.settled:
                return variant.settled(*arguments)
            if mode == "always" or variant.repays_compiling():
                return variant.compile_and_run(arguments)
            return variant.run_eagerly(arguments)

    return cast(Function, run)


def _needs_derivatives(value: Any) -> bool:
    if isinstance(value, Tensor):
        return value.requires_grad
    if is_dataclass(value):
        value = tuple(vars(value).values())
    return isinstance(value, tuple) and any(map(_needs_derivatives, value))


def repeated(rounds: Sequence[Item]) -> Iterator[Item]:
    """The rounds of a loop that does like work in each. Its kernels then foresee the whole job from its start."""
    # Once glibc has freed a block this large, it keeps smaller ones for the next round. Otherwise each chunk's
    # memory is returned to the system and faulted in again, which takes longer than its arithmetic.
    torch.empty(_LARGEST_KEPT_BLOCK, dtype=torch.uint8, device="cpu")
    before = {key: variant.seconds for key, variant in _variants.items()}
    try:
        for done, item in enumerate(rounds, 1):
            yield item
            for key, variant in list(_variants.items()):
                variant.foreseen = (variant.seconds - before.get(key, 0.0)) / done * (len(rounds) - done)
    finally:
        for variant in list(_variants.values()):
            variant.foreseen = 0.0
