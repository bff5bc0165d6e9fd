"""One run of a torch function, kept so that it can be repeated without its Python.

Every tensor of the run is kept, and a replay computes each again in the same memory, as a CUDA graph does. So
views cost nothing, and nor does what follows from constants alone or was computed before. Where Python read a
number, as an `if` does, the replay checks that the number is the same, and gives up if it is not.

`make_fx` and `torch.export` would take seconds to import, and refuse such an `if`.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from pricing_nn.pricer.operations import Operation, Step, tensors_in

# These hold a recording to a fraction of a second, and to 32 MB.
MAX_OPERATIONS = 2500
MAX_NUMBERS = 2**22

_SHAPED_LIKE = {"zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full"}
_CONSTRUCTORS = {"tensor", "as_tensor", "asarray", "new_tensor"}
_READS_OF_LAYOUT = {"__get__", "__len__", "dim", "numel", "size", "is_contiguous", "is_floating_point"}
_RECORDED_READS = {"__bool__", "__float__", "__int__", "__index__", "item", "equal", "allclose"}


class NotReplayable(BaseException):
    """Not an `Exception`, so that a payoff's own `except` cannot hide it."""


class Recording:
    """`function` reads its inputs from tensors that exist already. Change those in place, and `replay`.

    Of such tensors only `constants` are taken never to change. Raises `NotReplayable` if the function writes
    in place, draws random numbers, takes numbers out of torch, or is too large.

    >>> spot = torch.tensor([1.0, 2.0], dtype=torch.float64)
    >>> recording = Recording(lambda: (spot - 1).relu().sum())
    >>> spot += 1
    >>> float(recording.replay())
    3.0
    """

    def __init__(self, function: Callable[[], Tensor], constants: Iterable[Tensor] = ()) -> None:
        recorder = _Recorder(constants)
        with torch.inference_mode(False), torch.no_grad(), _LeakCheck(recorder), recorder:
            result = function()
        self.result = result.detach().numpy()
        self.steps = _needed_steps(recorder.operations, result)

    def replay(self) -> np.ndarray:
        """The result, which the next replay overwrites. Raises `Diverged` where the function takes another way."""
        with torch.inference_mode(), np.errstate(all="ignore"):  # torch is silent about infinities too
            for step in self.steps:
                step()
        return self.result


class _Recorder(TorchDispatchMode):
    """Lists the operations whose results can change."""

    def __init__(self, constants: Iterable[Tensor]) -> None:
        super().__init__()
        self.constants = {tensor.untyped_storage() for tensor in constants}
        self.operations: list[Operation] = []
        self.earlier: dict[object, Operation] = {}
        self.n_operations = 0
        self.n_numbers = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise torch imports its compiler, which takes a second or more."""
        return False

    def can_change(self, values: object) -> bool:
        return any(tensor.untyped_storage() not in self.constants for tensor in tensors_in(values))

    def __torch_dispatch__(
        self, operator: Any, types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        operation = Operation(operator, args, kwargs or {})
        self.n_operations += 1
        if self.n_operations > MAX_OPERATIONS or self.n_numbers > MAX_NUMBERS or not operation.is_pure:
            raise NotReplayable
        if operation.name == "lift_fresh":  # a tensor of Python's own numbers
            self.constants.add(args[0].untyped_storage())
        if operator.is_view:
            return operator(*args, **operation.kwargs)
        first = self.earlier.setdefault(operation.signature(), operation)
        if first is operation:
            self._run(operation)
        return first.result

    def _run(self, operation: Operation) -> None:
        try:
            operation.result = operation.operator(*operation.args, **operation.kwargs)
        except Exception as error:  # if the function goes on, it has branched unseen
            raise NotReplayable from error
        written = operation.writes()
        self.n_numbers += sum(tensor.numel() for tensor in tensors_in(operation.result))
        if operation.name in _SHAPED_LIKE or not self.can_change(operation.inputs):
            self.constants |= written
        elif written or operation.is_check:
            self.operations.append(operation)


class _LeakCheck(TorchFunctionMode):
    """Refuses the calls, such as `tolist` and `numpy`, that read changing numbers without an operation."""

    def __init__(self, recorder: _Recorder) -> None:
        super().__init__()
        self.recorder = recorder

    def __torch_function__(
        self, function: Any, types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        result = function(*args, **kwargs)
        name = function.__name__
        read = [*args, *kwargs.values()]
        if name in _CONSTRUCTORS:
            read = [value for value in read if not isinstance(value, Tensor)]  # such as a list of tensors
        elif name in _READS_OF_LAYOUT or name in _RECORDED_READS or tensors_in(result):
            return result
        if self.recorder.can_change(read):
            raise NotReplayable
        return result


def _needed_steps(operations: list[Operation], result: Tensor) -> list[Step]:
    """In their order, those on which the result or a check depends."""
    needed = {result.untyped_storage()}
    steps = []
    for operation in reversed(operations):
        if operation.is_check or operation.writes() & needed:
            needed |= operation.reads()
            steps.append(operation.step())
    return steps[::-1]
