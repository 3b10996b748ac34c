import os
import shutil
import signal
from pathlib import Path

import pytest
from filelock import FileLock

from support.hub import StandInHub
from support.project import Project

# Each test's store would otherwise compile the kernel anew. Numba's cache cannot see edits to simd.py.
PROBES = Path(__file__).parents[1] / "workflow/probesweep/probes"
os.environ.setdefault("NUMBA_CACHE_DIR", str(PROBES / "__pycache__" / str((PROBES / "simd.py").stat().st_mtime_ns)))
for library in ("OMP", "OPENBLAS", "MKL"):
    os.environ[f"{library}_NUM_THREADS"] = "1"


@pytest.fixture(autouse=True)
def _end_what_a_failed_test_left_running():
    yield
    while Project.started:
        if (process := Project.started.pop()).poll() is None:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(scope="session")
def finished_folder(tmp_path_factory):
    """The base study, run once for all workers."""
    root = tmp_path_factory.getbasetemp()
    folder = (root.parent if os.environ.get("PYTEST_XDIST_WORKER") else root) / "finished"
    with FileLock(f"{folder}.lock"):
        if not (folder / "results/study/summary.parquet").exists():
            assert Project.create(folder).run().work == (4, 8)
    return folder


@pytest.fixture
def finished(finished_folder, tmp_path):
    return Project(Path(shutil.copytree(finished_folder, tmp_path / "my study", symlinks=True)))


@pytest.fixture
def project(tmp_path):
    return Project.create(tmp_path / "my study")


@pytest.fixture
def hub(project, monkeypatch):
    """The stand-in, as the endpoint both of the project's commands and of this process."""
    from huggingface_hub import constants

    with StandInHub() as server:
        project.environment["HF_ENDPOINT"] = server.url
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        yield server


@pytest.fixture
def real_data():
    if not os.environ.get("PROBESWEEP_DATA"):
        pytest.skip("needs the real task data: set PROBESWEEP_DATA")
    return Path(os.environ["PROBESWEEP_DATA"])
