"""These tests use the machine's GPUs, or stand-ins where it has none. See `make test-gpu`."""

import pytest
import torch

from probesweep.models import device, forward, likelihood, rounding
from support.stand_in_gpu import NAME, stand_in_gpus


@pytest.fixture
def gpus(monkeypatch):
    """Two devices, which the product takes for the machine's GPUs. Beside a single real GPU, the second is the CPU."""
    if torch.cuda.is_available():
        devices = [*device.working_gpus(), torch.device("cpu")][:2]
    else:
        devices = stand_in_gpus()
        for by_device_type in (forward.BATCH_TOKENS, rounding.BATCH_TOKENS, likelihood.MAX_LOGITS):
            monkeypatch.setitem(by_device_type, NAME, by_device_type["cuda"])
    monkeypatch.setattr(device, "working_gpus", lambda: devices)
    monkeypatch.setenv("PROBESWEEP_DEVICE", "cuda")
    yield devices
    device.set_precision(False)
