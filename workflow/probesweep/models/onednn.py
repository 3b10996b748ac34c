"""Faster linear layers on AMD processors, where torch's usual library, MKL, reaches far less than oneDNN."""

from functools import cache

import torch

from probesweep.environment import processor

# Below this, converting the input and the output costs more than is saved.
FEWEST_WEIGHTS = 2**16


class _Linear(torch.nn.Linear):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if input.is_cpu and input.dtype == torch.float32 and input.numel() and torch.is_inference_mode_enabled():
            return super().forward(input.to_mkldnn()).to_dense()
        return super().forward(input)


@cache
def _is_faster() -> bool:
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return has_avx512 and torch.backends.mkldnn.is_available() and "AMD" in processor()


def use_onednn(model: torch.nn.Module) -> None:
    """The weights are neither copied nor changed."""
    for module in model.modules() if _is_faster() else ():
        # Subclasses of either may be quantised.
        plain = type(module) is torch.nn.Linear and type(module.weight) is torch.nn.Parameter
        if plain and module.get_parameter("weight").numel() >= FEWEST_WEIGHTS:
            module.__class__ = _Linear
