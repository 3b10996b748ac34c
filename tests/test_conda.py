import json
import shutil

import pytest
import yaml

from probesweep import assets

pytestmark = pytest.mark.install


def test_a_study_runs_in_the_pinned_conda_environments(project, tmp_path):
    assert shutil.which("conda"), "needs conda, from conda-forge, on the PATH"
    project.study["probes"] = ["paper", "ridge", "cv-simple"]
    process = project.start_snakemake("all", "--sdm", "conda")
    assert project.finish(process, seconds=3600).work == (4, 24)

    used = json.loads((project.results / "provenance.json").read_text())["packages"]
    for file, package in (("gpu.yaml", "transformers"), ("cpu.yaml", "numba")):
        assert f"{package}={used[package]}" in yaml.safe_load((assets.ROOT / "envs" / file).read_text())["dependencies"]
    expected = project.run_here(store=str(tmp_path / "with pip"))
    assert project.scores().accuracy.tolist() == pytest.approx(expected.accuracy.tolist(), abs=0.02)
    assert project.scores().codelength.dropna().tolist() == pytest.approx(
        expected.codelength.dropna().tolist(), rel=1e-3
    )
