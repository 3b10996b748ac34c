"""Where a model runs, and how exactly."""

import os
from typing import Any

import torch

from probesweep.errors import MachineError, ProbesweepError

DEVICE_VARIABLE = "PROBESWEEP_DEVICE"


def _slurm_gave_a_gpu() -> bool:
    # The first two list the GPUs' numbers, and the last counts them.
    listed = os.environ.get("SLURM_JOB_GPUS") or os.environ.get("SLURM_STEP_GPUS")
    return bool(listed) or os.environ.get("SLURM_GPUS_ON_NODE", "0") not in ("", "0")


def working_gpu() -> torch.device:
    """A build of torch may see a GPU that it has no kernels for, so one is run."""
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
    asked = os.environ.get(DEVICE_VARIABLE, "")
    if asked not in ("", "cpu", "cuda"):
        raise MachineError(f"{DEVICE_VARIABLE} is cpu or cuda, not '{asked}'.")
    wants_gpu = asked == "cuda" if asked else _slurm_gave_a_gpu() or torch.cuda.is_available()
    return working_gpu() if wants_gpu else torch.device("cpu")


def set_precision(tf32: bool) -> bool:
    """Allow or forbid TF32 on the GPU, in matrix products and in cuDNN. Returns whether it is in use."""
    tf32 = tf32 and choose_device().type == "cuda"
    torch.set_float32_matmul_precision("high" if tf32 else "highest")
    torch.backends.cudnn.allow_tf32 = tf32
    return tf32


def move(model: Any, device: torch.device) -> None:
    try:
        model.to(device)
    except torch.OutOfMemoryError as error:
        size = sum(parameter.nbytes for parameter in model.parameters()) / 1e9
        raise ProbesweepError(
            f"The model's {size:.1f} GB of weights do not fit on the GPU. Use a larger GPU, `dtype: bfloat16`, or "
            f"{DEVICE_VARIABLE}=cpu."
        ) from error
