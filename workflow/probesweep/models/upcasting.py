"""Running a half-precision model in float32, with room for only one more weight matrix."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

HALF_DTYPES = (torch.bfloat16, torch.float16)


class InFloat32(TorchFunctionMode):
    """While this is active in a thread, each operation gets float32 copies of its half-precision tensors.

    Weights that are on the CPU are also copied to `device`, so they may stay in the files that they are mapped from.
    """

    def __init__(self, model: torch.nn.Module, device: torch.device) -> None:
        super().__init__()
        self.device = device
        self.weights = {id(tensor) for tensor in (*model.parameters(), *model.buffers()) if tensor.is_cpu}

    def _widened(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self._widened, value))
        if id(value) in self.weights:
            value = value.to(self.device)
        if isinstance(value, torch.Tensor) and value.dtype in HALF_DTYPES:
            return value.float()
        return value

    def _attribute(self, getter: Callable[..., Any], tensor: torch.Tensor) -> Any:
        """Models cast their states to their weights' dtype and device, so those must be the copies'."""
        value = getter(tensor)
        if isinstance(value, torch.Tensor):
            return getter(self._widened(tensor))
        if isinstance(value, torch.dtype) and value in HALF_DTYPES:
            return torch.float32
        return self.device if isinstance(value, torch.device) and id(tensor) in self.weights else value

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func.__name__ == "__get__":
            return self._attribute(func, args[0])
        options = {name: self._widened(value) for name, value in (kwargs or {}).items()}
        return func(*self._widened(list(args)), **options)
