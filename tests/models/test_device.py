"""What can be shown of the GPU's handling on a machine without one."""

import pytest
import torch

from probesweep import ProbesweepError
from probesweep.errors import MachineError
from probesweep.models import device, gpu_check
from probesweep.models.loading import load_model
from support import tiny
from support.saved import TEXTS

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
    with pytest.raises(MachineError, match=r"cannot use this machine's GPU.*whl/cu126.*PROBESWEEP_DEVICE=cpu"):
        device.choose_device()
    monkeypatch.setenv("PROBESWEEP_DEVICE", "cpu")
    assert device.choose_device().type == "cpu"


def test_a_gpu_that_is_seen_but_runs_no_kernel_fails_too(monkeypatch):
    monkeypatch.setenv("SLURM_GPUS_ON_NODE", "0")
    assert device.choose_device().type == "cpu"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with pytest.raises(MachineError, match="cu126"):
        device.choose_device()


@pytest.mark.parametrize(
    ("asked", "place", "used"), [(False, "cuda", False), (True, "cuda", True), (True, "cpu", False)]
)
def test_tf32_is_set_for_matrix_products_and_for_cudnn(asked, place, used, monkeypatch):
    monkeypatch.setattr(device, "choose_device", lambda: torch.device(place))
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = not used
    assert device.set_precision(asked) == torch.backends.cudnn.allow_tf32 == used
    assert torch.backends.cuda.matmul.allow_tf32 == used


def test_a_model_that_is_too_large_gets_a_message(tmp_path, monkeypatch):
    def overflow(*_):
        raise torch.OutOfMemoryError

    tiny.save_model(tmp_path)
    monkeypatch.setattr(torch.nn.Module, "to", overflow)
    with pytest.raises(ProbesweepError, match=r"^The model's .* do not fit on the GPU.*`dtype: float16`"):
        load_model(tmp_path)


def test_check_gpu_runs_every_trial_on_one_copy_of_the_model(tmp_path):
    loaded, seen = load_model(tiny.save_model(tmp_path)), []
    loaded.model.register_forward_pre_hook(lambda model, _: seen.append((model, model.dtype)))
    errors = [trial.error for trial in gpu_check.trials(loaded, TEXTS, torch.device("cpu"))]
    assert set(seen) == {(loaded.model, torch.float32), (loaded.model, torch.bfloat16)}
    assert errors[:3] == [0, 0, 0]
    assert 0 < errors[3] < 0.5
