"""Choosing the device that a model runs on, and torch's settings for it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from probesweep.environment import processor
from probesweep.errors import MachineError, ProbesweepError
from probesweep.gpus import DEVICE_VARIABLE
from probesweep.models.streaming import is_plain_weight

MEMORY_ADVICE = (
    "Give the model more `gpus`, or a `max_memory` that leaves room on the GPU for a batch. Neither changes its "
    "scores. `probesweep plan` says how much memory it needs. `dtype: float16` or `bfloat16` halves that, but its "
    "rounding changes the results."
)
# In a smaller linear layer, converting the input and output for oneDNN costs more than it saves.
ONEDNN_MIN_WEIGHTS = 2**16


def _slurm_gave_a_gpu() -> bool:
    # The first two variables list the GPUs' indices, and the third counts them.
    listed = os.environ.get("SLURM_JOB_GPUS") or os.environ.get("SLURM_STEP_GPUS")
    return bool(listed) or os.environ.get("SLURM_GPUS_ON_NODE", "0") not in ("", "0")


def _why_torch_has_no_gpu(error: Exception) -> str:
    version = torch.__version__.partition("+")[0]
    if not torch.backends.cuda.is_built():
        return (
            f"it is a build for the CPU alone. Under `--sdm conda`, delete .snakemake/conda and run again with "
            "CONDA_OVERRIDE_CUDA set to the CUDA version that nvidia-smi shows on the GPU nodes. With pip, run "
            f"`pip install --force-reinstall torch=={version}`."
        )
    reason = str(error).strip().partition("\n")[0].rstrip(".")
    return (
        f"{reason}. It is built for CUDA {torch.version.cuda}. For an older driver or GPU, install the cu126 wheel: "
        f"`pip install --force-reinstall torch=={version} --index-url https://download.pytorch.org/whl/cu126`."
    )


def working_gpus() -> list[torch.device]:
    """Check the first by running a kernel, because a build of torch can detect a GPU that it has no kernels for."""
    try:
        torch.ones(1, device="cuda").add(1).item()
    except torch.OutOfMemoryError as error:
        raise MachineError("The GPU is full. Choose a free one with CUDA_VISIBLE_DEVICES.") from error
    except (RuntimeError, AssertionError) as error:
        raise MachineError(
            f"torch {torch.__version__} cannot use this machine's GPU: {_why_torch_has_no_gpu(error)} "
            f"To run on the CPU instead, set {DEVICE_VARIABLE}=cpu."
        ) from error
    # A program that calls probesweep may have chosen its GPU with `torch.cuda.set_device`.
    indices = sorted(range(torch.cuda.device_count()), key=lambda index: index != torch.cuda.current_device())
    return [torch.device("cuda", index) for index in indices]


def choose_devices(gpus: int = 1) -> list[torch.device]:
    """Without a GPU it is the CPU alone, so that a study with `gpus` runs on any machine."""
    requested = os.environ.get(DEVICE_VARIABLE, "")
    if requested not in ("", "cpu", "cuda"):
        raise MachineError(f"{DEVICE_VARIABLE} must be cpu or cuda, not '{requested}'.")
    wants_gpu = requested == "cuda" if requested else _slurm_gave_a_gpu() or torch.cuda.is_available()
    if not wants_gpu:
        return [torch.device("cpu")]
    available = working_gpus()
    if len(available) < gpus:
        raise ProbesweepError(
            f"The model has `gpus: {gpus}`, but this process sees only {len(available)}. Lower `gpus`, and set "
            "`max_memory` if the model then does not fit."
        )
    return available[:gpus]


def choose_device() -> torch.device:
    return choose_devices()[0]


def device_name(device: torch.device) -> str:
    return f"cuda: {torch.cuda.get_device_name(device)}" if device.type == "cuda" else f"{device.type}: {processor()}"


def set_precision(tf32: bool) -> bool:
    """Allow or forbid TF32 on the GPU, in matrix products and in cuDNN. Returns whether it is in use."""
    tf32 = tf32 and choose_device().type == "cuda"
    torch.set_float32_matmul_precision("high" if tf32 else "highest")
    torch.backends.cudnn.allow_tf32 = tf32
    return tf32


@contextmanager
def explaining_lack_of_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise ProbesweepError(f"The GPU ran out of memory. {MEMORY_ADVICE}") from error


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
        # A subclass of Linear may be quantized.
        is_plain = type(module) is torch.nn.Linear and is_plain_weight(module.weight)
        if is_plain and module.get_parameter("weight").numel() >= ONEDNN_MIN_WEIGHTS:
            module.__class__ = _OnednnLinear
