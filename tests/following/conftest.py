import pytest

from probesweep import scaffold
from support import tiny
from support.live_run import FollowedProject


@pytest.fixture
def followed(tmp_path, monkeypatch):
    """A working folder whose study probes the run in `run`, which has no checkpoint yet."""
    scaffold.init(folder := tmp_path / "my study")
    monkeypatch.chdir(folder)
    # No test may reach the W&B service, or report to its makers.
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "wandb-home"))
    (folder / "run").mkdir()
    for seed, name in enumerate("ab"):
        tiny.save_task(folder / f"{name}.csv", seed)
    return FollowedProject(folder)
