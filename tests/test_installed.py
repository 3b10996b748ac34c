import subprocess
import sys

import pytest

from probesweep import assets
from support.project import MINI_SLURM, Project

pytestmark = pytest.mark.install


@pytest.mark.parametrize("how", ["wheel", "git"])
def test_an_installed_package_runs_both_commands_outside_the_checkout(how, tmp_path):
    """The Slurm half needs what `make test-slurm` needs. `git` installs the last commit."""
    source, environment = f"git+file://{assets.ROOT}", tmp_path / "venv"
    if how == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, assets.ROOT], check=True)
        source = next(tmp_path.glob("*.whl"))
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    lock = assets.ROOT / "envs/requirements.lock"
    subprocess.run(
        [environment / "bin/pip", "install", "--quiet", "--no-compile", "--constraint", lock, source], check=True
    )
    subprocess.run([environment / "bin/probesweep", "init", tmp_path / "my work"], check=True, cwd=tmp_path)
    assert (tmp_path / "my work/config.yaml").read_bytes() == (assets.ROOT / "config.yaml").read_bytes()

    project = Project(tmp_path / "my work").with_inputs()
    project.environment["PATH"] = f"{environment}/bin:/usr/bin:/bin"
    project.environment["PROBESWEEP_DEVICE"] = "cpu"
    project.study["models"] = ["other"]
    run = project.run("all")
    assert run.work == (2, 4)
    assert str(assets.ROOT) not in run.output

    project.study["pooling"] = "last"
    project.save().replace(project.folder / "config.yaml")
    polling = ("--slurm-init-seconds-before-status-checks", "2", "--seconds-between-status-checks", "1")
    assert (
        project.finish(
            project.start(MINI_SLURM, "run", tmp_path, "snakemake", "--profile", "slurm", "-p", *polling)
        ).jobs["probe"]
        == 1
    )
    assert set(project.scores().pooling) == {"last"}
    assert (project.results / "report.html").exists()
