"""Weights that stay in their files, and are copied to the device for each operation that uses them.

accelerate's offloading swaps a module's weights in and out, so batches could not run in parallel and interventions
could not read the weights. A streamed weight never changes, and to the model it looks like an ordinary one.
"""

import ctypes
import os
import platform
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from probesweep.errors import ProbesweepError

aten = torch.ops.aten
# What loading makes new matrices with: joined experts, transposed copies, and an untrained model's weights.
ALLOCATING = (torch.cat, torch.stack, torch.Tensor.contiguous, torch.empty)
# The memory of a smaller matrix is not worth saving.
LARGE_BYTES = 2**20
C_LIBRARY = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
# It makes transformers load in the calling thread, which is the only one that a torch mode sees.
ONE_THREAD_VARIABLE = "HF_DEACTIVATE_ASYNC_LOAD"
READ_ONLY = "The model's weights stay in their files, and cannot be changed. Remove `max_memory` and `gpus`."


class StreamedWeight(torch.Tensor):
    """It has the model's dtype and device, but its values are those of `source`, a tensor that maps a file."""

    source: torch.Tensor

    @staticmethod
    def __new__(cls, source: torch.Tensor, dtype: torch.dtype, device: torch.device) -> "StreamedWeight":
        # torch requires that a view is an inference tensor only if its base is one.
        with torch.inference_mode(source.is_inference()):
            weight = torch.Tensor._make_wrapper_subclass(cls, source.shape, source.stride(), dtype=dtype, device=device)
        weight.source = source
        return weight

    def read(self) -> torch.Tensor:
        if self.is_cpu and self.dtype != self.source.dtype and self.nbytes >= LARGE_BYTES:
            _give_back_freed_memory()
        return self.source.to(self.device).to(self.dtype)

    def numpy(self, *, force: bool = False) -> Any:
        values = self.read().numpy(force=force)
        values.flags.writeable = False
        return values

    def tolist(self) -> Any:
        return self.read().tolist()

    def __repr__(self) -> str:  # type: ignore[override]
        return f"StreamedWeight({tuple(self.shape)}, {self.dtype}, {self.device})"

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        """PEFT copies the modules that an adapter trains whole, and then writes to them."""
        copy = self.read().clone()
        return torch.nn.Parameter(copy, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copy

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # `weight.data = new` would not reach `source`. A `model.to` that has nothing to do assigns the weight itself.
        if func == torch.Tensor.data.__set__ and args[1] is not args[0]:  # type: ignore[attr-defined]
            raise ProbesweepError(READ_ONLY)
        # For a strided input, a linear layer multiplies a parameter in another way than it does a plain tensor, and
        # the two round differently. Outside inference, this new parameter would take the weight's gradient.
        is_linear = func is torch.nn.functional.linear and len(args) > 1 and isinstance(args[1], cls)
        if is_linear and torch.is_inference_mode_enabled():
            with torch.inference_mode(args[1].is_inference()):
                weight = torch.nn.Parameter(args[1].read(), args[1].requires_grad)
            args = (args[0], weight, *args[2:])
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        kwargs = kwargs or {}
        if any(isinstance(tensor, cls) for tensor in _written_tensors(func, args, kwargs)):
            raise ProbesweepError(READ_ONLY)
        if func is aten.embedding.default and isinstance(args[0], cls):
            table, ids, *options = args
            return func(table.source, ids.cpu(), *options).to(table.device, table.dtype)
        if func.is_view and func is not aten.view.dtype and isinstance(args[0], cls):
            return args[0]._view(func, args[1:], kwargs)
        return func(*_read(args), **{name: _read(value) for name, value in kwargs.items()})

    def _view(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """A view is streamed too. One expert is then read without the others, and a write to it is not lost."""
        # Operations such as `to` and `reshape` only sometimes give a view. Their parts say which.
        result = func.decompose(self, *args, **kwargs)
        if result is not NotImplemented:
            return result
        views = func(self.source, *args, **kwargs)
        if isinstance(views, torch.Tensor):
            return StreamedWeight(views, self.dtype, self.device)
        return [StreamedWeight(view, self.dtype, self.device) for view in views]


def _give_back_freed_memory() -> None:
    """glibc keeps the copies that were freed, and they would soon add up to much of the model."""
    if C_LIBRARY:
        C_LIBRARY.malloc_trim(0)


def _written_tensors(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    written: list[Any] = []
    for position, argument in enumerate(func._schema.arguments):
        if argument.alias_info and argument.alias_info.is_write:
            value = args[position] if position < len(args) else kwargs.get(argument.name)
            written += value if isinstance(value, list | tuple) else [value]
    return written


def _read(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_read, value))
    return value.read() if isinstance(value, StreamedWeight) else value


def is_plain_weight(weight: Any) -> bool:
    """Any other subclass of Parameter may be quantized."""
    return type(weight) in (torch.nn.Parameter, StreamedWeight)


def _is_mapped(tensor: torch.Tensor) -> bool:
    return type(tensor) is torch.Tensor and tensor.is_cpu and not tensor.untyped_storage().resizable()


def _in_a_temporary_file(tensor: torch.Tensor) -> torch.Tensor:
    """The file has no name afterwards, so its space is freed with the tensor, even if the process is killed."""
    with tempfile.NamedTemporaryFile(prefix="probesweep-") as file:
        file.write(tensor.detach().flatten().view(torch.uint8).numpy().data)
        file.flush()
        return torch.from_file(file.name, shared=True, size=tensor.numel(), dtype=tensor.dtype).view(tensor.shape)


class _WithoutCopies(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch.Tensor.to and args[0].dim() > 1 and _is_mapped(args[0]):
            saved = args[0]
            target = func(saved[:0], *args[1:], **kwargs)
            if target.is_cpu and target.dtype != saved.dtype:
                return StreamedWeight(saved, target.dtype, target.device)
        result = func(*args, **kwargs)
        if func in ALLOCATING and type(result) is torch.Tensor and result.is_cpu and not _is_mapped(result):
            is_large = result.dim() > 1 and result.nbytes >= LARGE_BYTES
            return _in_a_temporary_file(result) if is_large else result
        return result


@contextmanager
def weights_left_in_files() -> Iterator[None]:
    """A model that is built in this block takes next to no memory.

    transformers maps the saved tensors, and copies only those that it converts. Here a change of dtype is put off until
    the weight is used, and any other new matrix goes to a temporary file.
    """
    before = os.environ.get(ONE_THREAD_VARIABLE)
    os.environ[ONE_THREAD_VARIABLE] = "1"
    try:
        with _WithoutCopies():
            yield
    finally:
        del os.environ[ONE_THREAD_VARIABLE]
        if before is not None:
            os.environ[ONE_THREAD_VARIABLE] = before
