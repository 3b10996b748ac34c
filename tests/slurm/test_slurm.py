"""These run under tests/slurm/mini-slurm: see `make test-slurm`."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from probesweep import assets
from support import tiny
from support.edits import EDITS
from support.project import BIN, MINI_SLURM, SLURM, task, wait_for

pytestmark = pytest.mark.slurm

# Leaves time to stop them.
HOLD_TWO_ATTEMPTS = """
import glob, os, sys, time
if sys.orig_argv[2:3] == ["extract"] and len(glob.glob("held-*")) < 2:
    open(f"held-{os.getpid()}", "w").close()
    time.sleep(300)
"""

HOLD_UNTIL_RELEASED = """
import os, sys, time
if sys.orig_argv[2:3] == ["extract"]:
    open("held", "w").close()
    while not os.path.exists("released"):
        time.sleep(0.1)
"""

RECORD_GPUS = """
import os, sys
if sys.orig_argv[2:3] == ["extract"]:
    with open("gpus", "w") as file:
        file.write(os.environ["CUDA_VISIBLE_DEVICES"])
"""


@pytest.fixture(autouse=True)
def _only_the_throw_away_cluster(monkeypatch):
    assert os.environ.get("MINI_SLURM"), "run these with `make test-slurm`"
    # Its GPU is a stand-in.
    monkeypatch.setenv("PROBESWEEP_DEVICE", "cpu")


def add_one_checkpoint_on_slurm(project):
    """Leaves one extract job and one probe job to do."""
    project.executor = SLURM
    project.study.update(models=["third"], tasks=[task("a")])


def stand_in(project, command, script):
    """Runs `script` before the controller's every call of a Slurm command."""
    (path := project.folder.with_name("bin") / command).parent.mkdir(exist_ok=True)
    path.write_text(f'#!/bin/sh\n{script}\nexec {shutil.which(command)} "$@"\n')
    path.chmod(0o755)
    project.environment["PATH"] = os.pathsep.join(map(str, [path.parent, BIN, os.environ["PATH"]]))


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def jobs_of(project, rule, state=None):
    """What Slurm itself recorded, oldest first."""
    lines = slurm("scontrol", "--oneliner", "show", "job").splitlines()
    jobs = [dict(re.findall(r"(\S+?)=(\S*)", line)) for line in lines if f"WorkDir={project.folder} " in line]
    return [j for j in jobs if j["Comment"].startswith(f"rule_{rule}") and state in (None, j["JobState"])]


def test_the_hosts_share_only_one_folder_and_find_slurm_only_through_its_variable(tmp_path, hub):
    def works_on(host, script):
        return not subprocess.run([MINI_SLURM, "on", host, "sh", "-c", script], capture_output=True).returncode

    assert slurm("hostname") == "login\n"
    assert works_on("node1", f"[ $(hostname) = node1 ] && touch $HOME/mine $TMPDIR/mine {tmp_path}/ours")
    assert works_on("node2", f"[ $(hostname) = node2 ] && [ -e {tmp_path}/ours ]")
    assert not works_on("node2", "[ -e $HOME/mine ] || [ -e $TMPDIR/mine ]")
    assert not (Path.home() / "mine").exists()
    assert not works_on("node1", f"touch {assets.ROOT}/mine")
    connect = [
        sys.executable,
        "-c",
        f"import socket; socket.create_connection(('127.0.0.1', {hub.url.split(':')[-1]}))",
    ]
    slurm(*connect)
    assert not works_on("node1", shlex.join(connect))
    assert shutil.which("srun") == "/usr/bin/srun"
    assert not Path("/etc/slurm/slurm.conf").exists()


def test_the_literal_command_places_each_rule(project, hub):
    for step in (0, 1000):
        hub.publish("lab/tiny", f"step{step}", tiny.save_model(project.folder / "published", seed=step))
    project.study.update(models=[{"name": "tiny", "source": "lab/tiny", "checkpoints": [0, 1000]}], probes=["paper"])
    project.save().replace(project.folder / "config.yaml")
    # The same as two flags that shorten the polling; the command itself stays as users type it.
    profile = project.folder / "profiles/slurm/config.yaml"
    profile.write_text(
        profile.read_text() + "slurm-init-seconds-before-status-checks: 2\nseconds-between-status-checks: 1\n"
    )

    project.finish(project.start("snakemake", "--profile", "slurm"))

    extract, probe = jobs_of(project, "extract"), jobs_of(project, "probe")
    assert (len(extract), len(probe), len(jobs_of(project, ""))) == (1, 1, 2)
    for job in extract:
        assert (job["Partition"], job["TresPerJob"], job["JobState"]) == ("gpu", "gres:gpu:1", "COMPLETED")
        assert (job["NumTasks"], job["NumCPUs"]) == ("1", "2")
        assert "NtasksPerTRES" not in job
    for job in probe:
        assert (job["Partition"], job["NumCPUs"], job["JobState"]) == ("cpu", "2", "COMPLETED")
        assert "gpu" not in " ".join(value for key, value in job.items() if "tres" in key.lower())
    (log,) = project.results.glob("logs/extract/tiny/*.log")
    assert log.read_text().count("embedded") == 4
    assert (project.results / "report.html").exists()
    project.assert_equals_a_fresh_run(project.folder / "fresh")


@pytest.mark.parametrize("edit", ["touch, comment, reorder", "add a task"])
def test_an_edit_reruns_only_what_it_changes(edit, finished, tmp_path):
    finished.executor = SLURM
    EDITS[edit].check(finished, tmp_path / "fresh")
    assert bool(jobs_of(finished, "extract")) == bool(EDITS[edit].vectors)
    assert bool(jobs_of(finished, "probe")) == bool(EDITS[edit].new_cells)


def test_a_job_that_cannot_use_its_gpu_fails_and_names_the_cure(finished, monkeypatch):
    add_one_checkpoint_on_slurm(finished)
    monkeypatch.delenv("PROBESWEEP_DEVICE")
    output = finished.run("tables", "--retries", "0", ok=False).output
    assert re.search("Failed: torch .* cannot use this machine's GPU.*PROBESWEEP_DEVICE=cpu", output)
    assert "embedded" not in output


def test_groups_put_several_probe_jobs_behind_one_wait(finished, tmp_path):
    finished.executor = SLURM
    finished.study.update(models=["other"], seeds=[0, 1], checkpoints_per_job=1)
    assert finished.run("tables", "--groups", "probe=cpu", "--group-components", "cpu=2").work == (0, 4)
    assert slurm("scontrol", "--oneliner", "show", "job").count(f"WorkDir={finished.folder} ") == 1
    finished.assert_equals_a_fresh_run(tmp_path / "fresh")


def test_an_outage_of_squeue_is_waited_out(finished):
    finished.executor = SLURM
    finished.study.update(models=["other"], seeds=[0, 1])
    # More failures in a row than the plugin's own five tries, once the job is in the queue.
    stand_in(finished, "sbatch", "touch submitted")
    stand_in(finished, "squeue", "[ -e submitted ] && echo >> calls && [ $(wc -l < calls) -le 7 ] && exit 1")
    finished.finish(finished.start_snakemake(), seconds=180)
    assert len((finished.folder / "calls").read_text()) > 7
    assert set(finished.scores().seed) == {0, 1}


def test_jobs_in_the_profile_keeps_under_a_limit_on_submissions(finished):
    finished.executor = SLURM
    finished.study.update(models=["other"], seeds=[0, 1], checkpoints_per_job=1)
    ours = 'squeue -h -t PD,R -o %Z | grep -qxF "$PWD"'
    stand_in(finished, "sbatch", f"{ours} && touch refused && echo AssocMaxSubmitJobLimit >&2 && exit 1")
    assert finished.run("tables", "--jobs", "1").jobs["probe"] == 2
    assert not (finished.folder / "refused").exists()


def test_a_cancelled_job_and_a_timed_out_one_are_retried_with_more(finished, tmp_path):
    add_one_checkpoint_on_slurm(finished)
    finished.inject(HOLD_TWO_ATTEMPTS)
    process = finished.start_snakemake()

    def held(attempt):
        wait_for(lambda: len(list(finished.folder.glob("held-*"))) == attempt)
        return jobs_of(finished, "extract", "RUNNING")[0]

    first = held(1)
    # Queued jobs must not notice these edits.
    study = finished.save().read_text()
    (finished.folder / "study.yaml").write_text("not: [even yaml")
    slurm("scancel", first["JobId"])
    second = held(2)
    slurm("scontrol", "update", f"JobId={second['JobId']}", "EndTime=now+1")
    finished.finish(process)

    (finished.folder / "study.yaml").write_text(study)
    attempts = jobs_of(finished, "extract")
    assert [job["JobState"] for job in attempts] == ["CANCELLED", "TIMEOUT", "COMPLETED"]
    memory = [int(job["MinMemoryNode"].rstrip("M")) for job in attempts]
    assert memory == sorted(set(memory))
    assert first["TimeLimit"] < second["TimeLimit"] < attempts[2]["TimeLimit"]
    finished.assert_equals_a_fresh_run(tmp_path / "fresh")


def test_a_job_that_outlives_its_killed_controller_is_not_redone(finished, tmp_path):
    add_one_checkpoint_on_slurm(finished)
    finished.inject(HOLD_UNTIL_RELEASED)
    process = finished.start_snakemake()
    wait_for((finished.folder / "held").exists)
    os.killpg(process.pid, signal.SIGKILL)
    finished.finish(process, ok=False)
    (finished.folder / "released").touch()
    wait_for(lambda: jobs_of(finished, "extract", "COMPLETED"))

    assert finished.run().work == (0, 2)
    finished.assert_equals_a_fresh_run(tmp_path / "fresh")


def test_a_spread_model_gets_its_gpus_on_one_host_and_snakemake_may_itself_be_a_job(finished):
    add_one_checkpoint_on_slurm(finished)
    finished.study["models"] = [{"name": "third", "source": "third", "gpus": 2}]
    finished.inject(RECORD_GPUS)
    command = shlex.join(["snakemake", "tables", "--configfile", "study.yaml", *SLURM])
    finished.finish(finished.start("sbatch", "--wait", "--comment=snakemake", "--mem=100", "--wrap", command))
    (job,) = jobs_of(finished, "extract")
    assert (job["TresPerJob"], job["NumNodes"], job["JobState"]) == ("gres:gpu:2", "1", "COMPLETED")
    assert (finished.folder / "gpus").read_text() == "0,1"


def test_a_site_sets_its_account_gres_and_limits_in_the_profile(finished):
    add_one_checkpoint_on_slurm(finished)
    finished.study["models"] = [{"name": "third", "source": "third", "gpus": 2}]
    profile = finished.folder / "profiles/slurm/config.yaml"
    profile.write_text(
        profile.read_text()
        .replace("# default-resources:\n#   slurm_account", "default-resources:\n  slurm_account")
        .replace("    gpu: 1\n", '    gres: "gpu:1"\n    mem_mb: 4321\n    runtime: 77\n')
    )
    finished.run()

    (extract,), (probe,) = jobs_of(finished, "extract"), jobs_of(finished, "probe")
    assert extract["Account"] == probe["Account"] == "my-account"
    assert (extract["Partition"], extract["TresPerNode"]) == ("gpu", "gres:gpu:2")
    assert "TresPerJob" not in extract
    assert (extract["MinMemoryNode"], extract["TimeLimit"]) == ("4321M", "01:17:00")
