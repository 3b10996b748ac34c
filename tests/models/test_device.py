"""What can be shown of the GPU's handling on a machine without one."""

import pytest
import torch

from probesweep import ProbesweepError
from probesweep.errors import MachineError
from probesweep.models import device
from probesweep.models.loading import load_model
from probesweep.products.vectors import Vectors

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a working GPU")


@pytest.fixture(autouse=True)
def _outside_slurm(monkeypatch):
    for name in ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE", device.DEVICE_VARIABLE):
        monkeypatch.delenv(name, raising=False)
    yield
    device.set_precision(False)


@pytest.mark.parametrize(
    ("name", "value"),
    [("SLURM_JOB_GPUS", "0"), ("SLURM_STEP_GPUS", "0,1"), ("SLURM_GPUS_ON_NODE", "1"), ("PROBESWEEP_DEVICE", "cuda")],
)
def test_a_granted_gpu_that_cannot_be_used_fails_and_names_the_cure(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    with pytest.raises(MachineError, match=r"cannot use this machine's GPU.*PROBESWEEP_DEVICE=cpu"):
        device.choose_device()
    monkeypatch.setenv("PROBESWEEP_DEVICE", "cpu")
    assert device.choose_device().type == "cpu"


def test_a_gpu_that_is_seen_but_runs_no_kernel_fails_too(monkeypatch):
    monkeypatch.setenv("SLURM_GPUS_ON_NODE", "0")
    assert device.choose_device().type == "cpu"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    with pytest.raises(MachineError, match=r"older driver.*whl/cu126"):
        device.choose_device()
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    with pytest.raises(MachineError, match=r"a build for the CPU alone.*CONDA_OVERRIDE_CUDA") as raised:
        device.choose_device()
    assert "driver" not in str(raised.value)


@pytest.mark.parametrize(
    ("asked", "place", "used"), [(False, "cuda", False), (True, "cuda", True), (True, "cpu", False)]
)
def test_tf32_is_set_for_matrix_products_and_for_cudnn(asked, place, used, monkeypatch):
    monkeypatch.setattr(device, "choose_device", lambda: torch.device(place))
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = not used
    assert device.set_precision(asked) == torch.backends.cudnn.allow_tf32 == used
    assert torch.backends.cuda.matmul.allow_tf32 == used


def test_running_out_of_memory_names_the_keys_that_help(project, monkeypatch):
    def overflow(*_):
        raise torch.OutOfMemoryError

    advice = r"out of memory.*`gpus`.*`max_memory`.*`dtype: float16`"
    # Outside the batches, which are retried in smaller ones.
    monkeypatch.setattr(Vectors, "make", overflow)
    with pytest.raises(ProbesweepError, match=advice):
        project.run_here()
    monkeypatch.setattr(torch.nn.Module, "to", overflow)
    with pytest.raises(ProbesweepError, match=advice):
        load_model(project.folder / "other")
