"""Choosing the device that a model runs on, and torch's settings for it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

from probesweep.environment import processor
from probesweep.errors import MachineError, ProbesweepError

DEVICE_VARIABLE = "PROBESWEEP_DEVICE"
HALF_PRECISION_HINT = "`dtype: float16` or `bfloat16` halves the memory, but its rounding changes the results."
# In a smaller linear layer, converting the input and output for oneDNN costs more than it saves.
ONEDNN_MIN_WEIGHTS = 2**16


def _slurm_gave_a_gpu() -> bool:
    # The first two variables list the GPUs' indices, and the third counts them.
    listed = os.environ.get("SLURM_JOB_GPUS") or os.environ.get("SLURM_STEP_GPUS")
    return bool(listed) or os.environ.get("SLURM_GPUS_ON_NODE", "0") not in ("", "0")


def working_gpu() -> torch.device:
    """Check the GPU by running a kernel, because a build of torch can detect a GPU that it has no kernels for."""
    try:
        torch.ones(1, device="cuda").add(1).item()
    except (RuntimeError, AssertionError) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise MachineError(
            f"torch {torch.__version__} cannot use this machine's GPU: {reason}. PyPI's torch needs a driver and a GPU "
            "for CUDA 13. For older ones, install the cu126 wheel: `pip install --force-reinstall "
            f"torch=={torch.__version__.partition('+')[0]} --index-url https://download.pytorch.org/whl/cu126`. "
            f"To run on the CPU instead, set {DEVICE_VARIABLE}=cpu."
        ) from error
    return torch.device("cuda")


def choose_device() -> torch.device:
    requested = os.environ.get(DEVICE_VARIABLE, "")
    if requested not in ("", "cpu", "cuda"):
        raise MachineError(f"{DEVICE_VARIABLE} must be cpu or cuda, not '{requested}'.")
    wants_gpu = requested == "cuda" if requested else _slurm_gave_a_gpu() or torch.cuda.is_available()
    return working_gpu() if wants_gpu else torch.device("cpu")


def set_precision(tf32: bool) -> bool:
    """Allow or forbid TF32 on the GPU, in matrix products and in cuDNN. Returns whether it is in use."""
    tf32 = tf32 and choose_device().type == "cuda"
    torch.set_float32_matmul_precision("high" if tf32 else "highest")
    torch.backends.cudnn.allow_tf32 = tf32
    return tf32


def move_model(model: Any, device: torch.device) -> None:
    try:
        model.to(device)
    except torch.OutOfMemoryError as error:
        size = sum(parameter.nbytes for parameter in model.parameters()) / 1e9
        raise ProbesweepError(
            f"The model's {size:.1f} GB of weights do not fit on the GPU. Use a larger GPU, or {DEVICE_VARIABLE}=cpu. "
            + HALF_PRECISION_HINT
        ) from error


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Set torch's number of threads, and restore the caller's afterwards."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def restoring_torch_settings() -> Iterator[None]:
    """Undo what a user's code sets for the whole process. The precision is set anew whenever a model is loaded."""
    dtype = torch.get_default_dtype()
    try:
        with torch_threads(torch.get_num_threads()), torch.set_grad_enabled(torch.is_grad_enabled()):
            yield
    finally:
        torch.set_default_dtype(dtype)
        torch.set_default_device(None)


class _OnednnLinear(torch.nn.Linear):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if input.is_cpu and input.dtype == torch.float32 and input.numel() and torch.is_inference_mode_enabled():
            return super().forward(input.to_mkldnn()).to_dense()
        return super().forward(input)


@cache
def _onednn_is_faster() -> bool:
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return has_avx512 and torch.backends.mkldnn.is_available() and "AMD" in processor()


def use_onednn(model: torch.nn.Module) -> None:
    """On AMD processors, run linear layers with oneDNN, which is much faster there than torch's default, MKL.

    The weights are neither copied nor changed.
    """
    if not _onednn_is_faster():
        return
    for module in model.modules():
        # A subclass of Linear or of Parameter may be quantised.
        is_plain = type(module) is torch.nn.Linear and type(module.weight) is torch.nn.Parameter
        if is_plain and module.get_parameter("weight").numel() >= ONEDNN_MIN_WEIGHTS:
            module.__class__ = _OnednnLinear
