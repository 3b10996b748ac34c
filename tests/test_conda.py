import json
import re
import shutil
import tomllib

import pytest
import torch
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from probesweep import assets
from support import tiny


def pins(lines):
    found = dict(re.findall(r"^([\w.-]+)==?(\S+)$", "\n".join(lines), re.M))
    return {canonicalize_name(name).replace("pytorch", "torch"): version for name, version in found.items()}


LOCKED = pins((assets.ROOT / "envs/requirements.lock").read_text().splitlines())


@pytest.mark.parametrize("name", ["cpu", "gpu"])
def test_a_conda_environment_pins_every_package_as_the_lock_does(name):
    *conda, pip = yaml.safe_load((assets.ROOT / f"envs/{name}.yaml").read_text())["dependencies"]
    entries = [entry for entry in conda + pip["pip"] if entry != "pip" and not entry.startswith("python=")]
    assert len(pins(entries)) == len(entries)
    assert pins(entries) == {package: LOCKED[package] for package in pins(entries)}


def test_the_lock_meets_the_packages_requirements():
    for line in tomllib.loads((assets.ROOT / "pyproject.toml").read_text())["project"]["dependencies"]:
        requirement = Requirement(line)
        assert LOCKED[canonicalize_name(requirement.name)] in requirement.specifier


@pytest.mark.install
def test_a_study_runs_in_the_pinned_conda_environments(project, hub, tmp_path):
    assert shutil.which("conda"), "needs conda, from conda-forge, on the PATH"
    # As on the step branches of pythia-12b, there are only .bin weights.
    folder = tiny.save_model(tmp_path / "published", seed=5)
    (folder / "model.safetensors").unlink()
    torch.save(tiny.make_model(5).state_dict(), folder / "pytorch_model.bin")
    hub.publish("lab/tiny", "step1", folder)
    project.study["models"][0] = {"name": "tiny", "source": "lab/tiny", "checkpoints": [1], "max_memory": "10kB"}
    project.study["probes"] = ["paper", "ridge", "cv-simple"]
    assert "no environment for envs/gpu.yaml" in project.cli("check-gpu", "other", "--conda", ok=False).output
    process = project.start_snakemake("all", "--sdm", "conda")
    assert project.finish(process, seconds=3600).work == (4, 24)

    used = json.loads((project.results / "provenance.json").read_text())["packages"]
    for package in ("transformers", "numba"):
        assert used[package] == LOCKED[package]
    expected = project.run_here(store=str(tmp_path / "with pip"))
    assert project.scores().accuracy.tolist() == pytest.approx(expected.accuracy.tolist(), abs=0.02)
    assert project.scores().codelength.dropna().tolist() == pytest.approx(
        expected.codelength.dropna().tolist(), rel=1e-3
    )

    # Without a driver conda takes a build for the CPU, and the check then gives the cure.
    has_gpu = torch.cuda.is_available()
    output = project.cli("check-gpu", "other", "--conda", ok=has_gpu).output
    assert (".snakemake/conda/" if has_gpu else "CONDA_OVERRIDE_CUDA") in output
    assert "+cpu" not in output
