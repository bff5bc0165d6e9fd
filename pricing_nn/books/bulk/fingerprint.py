"""A digest of all that a valuation depends on, which is the same in every process.

A pickle would not do: it holds addresses, the order of sets, and only the names of a user's classes.
"""

import hashlib
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType

import numpy as np
import pandas as pd
import torch

from pricing_nn.books.market_data import MarketData
from pricing_nn.pricer import Pricer

_PACKAGE = Path(__file__).parents[2]
_LIBRARIES = (_PACKAGE, *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")))
_PLAIN = (str, int, float, bytes, type(None))


def fingerprint(*things: object) -> str:
    """Of these, and of this package's own code. What it cannot look into differs in every run."""
    return _Digests().of([_own_code(), torch.__version__, things]).hex()[:32]


@cache
def _own_code() -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py")))).digest()


def _file_of(module: str) -> Path | None:
    name = getattr(sys.modules.get(module), "__file__", None)
    return Path(name) if name and Path(name).is_file() else None


def _is_library(module: str) -> bool:
    file = _file_of(module)
    return any(map(file.is_relative_to, _LIBRARIES)) if file else module in sys.builtin_module_names


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


class _Digests:
    """Each object is read once, since many trades share one surface."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[object, bytes]] = {}  # holding the object keeps its id from being reused

    def of(self, thing: object) -> bytes:
        if isinstance(thing, _PLAIN):
            return repr(thing).encode()
        if id(thing) not in self._known:
            self._known[id(thing)] = (thing, b"itself")
            digest = hashlib.sha256(type(thing).__name__.encode())
            for part in self._parts(thing):
                digest.update(self.of(part) + b",")
            self._known[id(thing)] = (thing, digest.digest())
        return self._known[id(thing)][1]

    def _parts(self, thing: object) -> list[object]:
        match thing:
            case list() | tuple():
                return [repr(thing)] if all(isinstance(part, _PLAIN) for part in thing) else list(thing)
            case set() | frozenset():
                return [*sorted(map(self.of, thing))]
            case Mapping():
                return [*sorted(self.of(key) + self.of(value) for key, value in thing.items())]
            case torch.Tensor():
                return [thing.numpy(force=True)]
            case np.ndarray() if thing.dtype == object:
                return [thing.shape, thing.ravel().tolist()]
            case np.ndarray():
                return [thing.shape, thing.dtype.str, hashlib.sha256(thing.tobytes()).digest()]
            case pd.DataFrame():
                return [thing.columns.tolist(), thing.to_numpy()]
            case Pricer():
                classes = [type(module) for module in thing.surrogate.modules()]
                return [classes, thing.surrogate.state_dict(), thing.problem, thing.evidence, thing.origin]
            case MarketData():  # without the surfaces that happen to have been fitted so far
                return [getattr(thing, field.name) for field in fields(thing) if field.name != "_surfaces"]
            case type() | FunctionType() | ModuleType():
                return _code_of(thing)
            case CodeType():
                return [thing.co_code, thing.co_consts, thing.co_names]
            case MethodType() | classmethod() | staticmethod():
                return [thing.__func__, getattr(thing, "__self__", None)]
            case property():
                return [thing.fget]
            case cached_property():
                return [thing.func]
            case partial():
                return [thing.func, thing.args, thing.keywords]
        if is_dataclass(thing):
            return [type(thing), *(getattr(thing, field.name) for field in fields(thing) if field.compare)]
        return [type(thing), vars(thing) if hasattr(thing, "__dict__") else repr(thing)]


def _code_of(thing: type | FunctionType | ModuleType) -> list[object]:
    """A user's may have been typed at a prompt, so its compiled code counts, and whatever that refers to."""
    if isinstance(thing, ModuleType):
        file = _file_of(thing.__name__)
        return [thing.__name__, file and file.read_bytes()]
    if _is_library(thing.__module__):
        return [thing.__qualname__, sys.modules[thing.__module__]]
    if isinstance(thing, type):
        members = {
            name: member
            for name, member in vars(thing).items()
            if name in ("__post_init__", "__call__") or not name.startswith(("__", "_abc_"))
        }
        return [thing.__qualname__, thing.__bases__, members]
    used = {name: thing.__globals__[name] for name in _names_in(thing.__code__) & thing.__globals__.keys()}
    enclosed = [cell.cell_contents for cell in thing.__closure__ or ()]
    return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, used, enclosed]
