"""A CUDA device that computes on the CPU, and objects wherever a real one would to a tensor on the host.

A tensor is on it if its storage is marked, so views, parameters and `.data` follow by themselves. It says nothing
of speed, of missing kernels or of the card's own rounding.
"""

from functools import lru_cache

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from pricing_nn.contracts import dates
from pricing_nn.engines.common_paths import noise
from pricing_nn.markets import curves, smile_table
from pricing_nn.networks import dense

CARD = torch.device("cuda", 0)
HOST = torch.device("cpu")
MARKED = set()  # the storages on the card, kept until the test ends
MOVES = {"to", "cpu", "cuda", "type_as"}
# Calls whose other tensors may lie anywhere. The result is where the first one is.
LED_BY_FIRST = {
    "copy_",
    "view_as",
    "expand_as",
    "reshape_as",
    "grad",
    "__deepcopy__",
    "_has_compatible_shallow_copy_type",
}


class WrongDevice(BaseException):
    """Not an `Exception`, so that nothing under test can catch it."""


def is_on_card(tensor):
    return tensor.untyped_storage() in MARKED


def mark(tensor):
    MARKED.add(tensor.untyped_storage())


def tensors_in(value):
    if isinstance(value, Tensor):
        return [value]
    entries = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return [tensor for entry in entries for tensor in tensors_in(entry)]


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.on_card = torch.device(device).type == "cuda"
        return generator

    def __init__(self, device="cpu"):
        pass


class PretendCuda(TorchFunctionMode):
    """`calls` counts those that ran on the card."""

    calls = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = function.__name__
        if not all(issubclass(kind, Tensor) for kind in types):  # such as a jet, which has its own rules
            return NotImplemented
        if name == "__get__":
            return _attribute(function, args[0])
        if name == "__set__":
            return function(*args)
        if name == "_parse_to":  # the arguments of a module's `to`
            device, *rest = function(*args, **kwargs)
            return CARD if any(map(is_on_card, tensors_in(args))) else device, *rest
        if name in MOVES or (name in ("as_tensor", "tensor") and isinstance(args[0], Tensor)):
            return _moved(function, args, kwargs)
        inputs = tensors_in((args, kwargs))
        on_card = _place_of_result(name, args, kwargs, inputs)
        if kwargs.get("generator") and getattr(kwargs["generator"], "on_card", False) != on_card:
            raise WrongDevice(f"{name} was given a generator of the other device")
        if not on_card:
            return function(*args, **kwargs)
        self.calls += 1
        result = function(*args, **kwargs | ({"device": HOST} if kwargs.get("device") else {}))
        old = {id(tensor.untyped_storage()) for tensor in inputs}
        for tensor in tensors_in(result):
            if id(tensor.untyped_storage()) not in old:
                mark(tensor)
        return result


def _attribute(getter, tensor):
    value = getter(tensor)
    if not is_on_card(tensor):
        return value
    if isinstance(value, Tensor):
        mark(value)
    name = getattr(getter.__self__, "__name__", None)
    return {"device": CARD, "is_cuda": True, "is_cpu": False}.get(name, value)


def _moved(function, args, kwargs):
    """A call that may copy a tensor from one device to the other."""
    tensor, *others = args
    target = {"cpu": HOST, "cuda": CARD}.get(function.__name__, kwargs.get("device"))
    for index, other in enumerate(others):
        if isinstance(other, Tensor):
            target = CARD if is_on_card(other) else HOST
        elif isinstance(other, str | torch.device):
            target, others[index] = other, HOST
    if kwargs.get("device"):
        kwargs["device"] = HOST
    result = tensor if function.__name__ == "cuda" else function(tensor, *others, **kwargs)
    on_card = is_on_card(tensor) if target is None else torch.device(target).type == "cuda"
    if on_card != is_on_card(tensor):
        result = result.clone()
    if on_card:
        mark(result)
    return result


def _place_of_result(name, args, kwargs, inputs):
    """Whether the call runs on the card. It raises where CUDA would."""
    if kwargs.get("device"):
        return torch.device(kwargs["device"]).type == "cuda"
    if not any(map(is_on_card, inputs)):
        return False
    first = is_on_card(inputs[0])
    if name in LED_BY_FIRST or name.startswith("new_"):
        return first
    if name in ("numpy", "__array__") and not kwargs.get("force"):
        raise WrongDevice("NumPy cannot read a tensor on the card")
    if name in ("__getitem__", "__setitem__"):
        # The host's indices serve anywhere, and a slice is filled by a copy. The card's serve only the card.
        indices = [index for index in tensors_in(args[1]) if index.ndim]
        values = [value for value in tensors_in(args[2:]) if value.ndim and indices]
        if (not first and any(map(is_on_card, indices))) or any(is_on_card(v) != first for v in values):
            raise WrongDevice(f"{name} mixes the card with the host")
        return first
    in_place = name.endswith("_") and not name.endswith("__")
    # A lone number on the host may join in, but cannot hold the result.
    if any(tensor.ndim and not is_on_card(tensor) for tensor in inputs) or (in_place and not first):
        raise WrongDevice(f"{name} mixes the card with the host")
    return True


def install(monkeypatch):
    """Makes torch and Lightning find one card. Tensors can go there inside the mode that this returns."""
    mode = PretendCuda()
    monkeypatch.setitem(globals(), "MARKED", set())
    # Dates are cached by device, and this card's must not reach another test's, least of all a real one.
    monkeypatch.setattr(dates, "_on_device", lru_cache(dates._on_device.__wrapped__))
    monkeypatch.setattr(curves, "_pieces", curves._pieces.__wrapped__)
    monkeypatch.setattr(smile_table, "_table", lru_cache(smile_table._table.__wrapped__))
    monkeypatch.setattr(noise, "_directions", lru_cache(noise._directions.__wrapped__))
    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_name": "Pretend",
        "get_device_capability": (7, 5),
        "get_arch_list": ["sm_75"],
        "is_current_stream_capturing": False,
        "get_rng_state": torch.zeros(1, dtype=torch.uint8),
        "get_rng_state_all": [],
    }
    answers |= dict.fromkeys(["_lazy_init", "set_device", "synchronize", "set_rng_state", "manual_seed_all"])
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    monkeypatch.setattr(torch, "Generator", Generator)
    monkeypatch.setattr(
        torch.serialization,
        "location_tag",
        lambda storage: "cuda:0" if storage in MARKED else "cpu",
    )

    # Autograd works below the mode, and so hands unmarked gradients to our one backward that is written in Python.
    backward = dense._TapedProduct.backward

    def watched_backward(context, gradient):
        if is_on_card(context.saved_tensors[0]):
            mark(gradient)
        with mode:
            return backward(context, gradient)

    monkeypatch.setattr(dense._TapedProduct, "backward", staticmethod(watched_backward))
    return mode
