"""Sharing one machine's GPUs among jobs. A script stands in for nvidia-smi, and the models run on the CPU."""

import itertools
import json
import os
import subprocess
import sys

import pytest

from probesweep.errors import MachineError
from probesweep.gpus import own_gpus, visible_gpus
from support.project import task

NVIDIA_SMI = """#!/bin/sh
for n in 0 1 2 3; do echo "GPU $n: NVIDIA A100-SXM4-40GB (UUID: GPU-aaaa-$n)"; done
echo "  MIG 1g.5gb      Device  0: (UUID: MIG-bbbb)"
"""
HOLD = """
import os, sys
from probesweep.gpus import own_gpus
with own_gpus(int(sys.argv[1])):
    print(os.environ["CUDA_VISIBLE_DEVICES"], flush=True)
    sys.stdin.read()
"""
# A job has its GPUs by the time it imports torch. One that fails to wait would show in the recorded times.
RECORD_JOBS = """
import atexit, json, os, sys, time
def record(event, arguments):
    if event == "import" and arguments[0] == "torch" and sys.argv[1:2] in (["extract"], ["train"]):
        gpus, start = os.environ["CUDA_VISIBLE_DEVICES"].split(","), time.time()
        atexit.register(lambda: json.dump([gpus, start, time.time()], open(f"job-{os.getpid()}", "w")))
sys.addaudithook(record)
"""


@pytest.fixture(autouse=True)
def _four_gpus(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/nvidia-smi").write_text(NVIDIA_SMI)
    (tmp_path / "bin/nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    for name in ("CUDA_VISIBLE_DEVICES", "PROBESWEEP_DEVICE", "SLURM_JOB_ID"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def hold():
    processes = []

    def start(count, **environment):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-c", HOLD, str(count)]
        processes.append(subprocess.Popen(command, env=os.environ | environment, text=True, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.mark.parametrize(
    ("setting", "names"),
    [
        (None, ["0", "1", "2", "3"]),
        ("3, 1", ["3", "1"]),
        ("", []),
        ("-1", []),
        ("2,-1,0", ["2"]),
        ("0,7,1", ["0"]),
        ("GPU-aaaa-2,MIG-bbbb", ["GPU-aaaa-2", "MIG-bbbb"]),
    ],
)
def test_cuda_visible_devices_is_read_as_cuda_reads_it(setting, names, monkeypatch):
    if setting is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", setting)
    assert list(visible_gpus()) == names
    monkeypatch.setenv("PROBESWEEP_DEVICE", "cpu")
    assert not visible_gpus()


def test_a_job_waits_for_all_its_gpus_and_a_killed_job_frees_its_own(hold):
    first = hold(2)
    assert first.stdout.readline() == "0,1\n"
    assert hold(1, CUDA_VISIBLE_DEVICES="GPU-aaaa-1,GPU-aaaa-2").stdout.readline() == "GPU-aaaa-2\n"
    waiting = hold(2)
    assert "Waiting for 2 GPU(s)" in waiting.stderr.readline()
    assert hold(1).stdout.readline() == "3\n"
    first.kill()
    assert waiting.stdout.readline() == "0,1\n"


def test_a_job_keeps_the_gpus_that_slurm_gave_it(hold):
    assert hold(1).stdout.readline() == "0\n"
    assert hold(1, SLURM_JOB_ID="7", CUDA_VISIBLE_DEVICES="0").stdout.readline() == "0\n"


def test_more_gpus_than_the_machine_has_are_refused_before_any_job(project):
    with pytest.raises(MachineError, match="`gpus: 5`, but only 4"), own_gpus(5):
        pass
    project.study["models"][1]["gpus"] = 5
    run = project.run(ok=False)
    assert "`gpus: 5`, but only 4" in run.output
    assert "Traceback" not in run.output
    assert not project.is_launched()


def test_each_job_of_a_run_has_gpus_of_its_own(project):
    models = [
        {"name": "spread", "source": "other", "gpus": 2},
        "third",
        {"name": "trained", "train": {"save_steps": [1], "layers": 2, "width": 16}},
    ]
    project.study.update(models=models, tasks=[task("a")], checkpoints_per_job=1)
    project.executor = ("--cores", "8")
    project.environment["CUDA_VISIBLE_DEVICES"] = "3,1"
    project.inject(RECORD_JOBS)
    assert "Waiting for" not in project.run().output

    jobs = [json.loads(path.read_text()) for path in project.folder.glob("job-*")]
    assert sorted(len(gpus) for gpus, _, _ in jobs) == [1, 1, 1, 2]
    assert {gpu for gpus, _, _ in jobs for gpu in gpus} == {"3", "1"}
    at_once = [(a[0], b[0]) for a, b in itertools.combinations(jobs, 2) if a[1] < b[2] and b[1] < a[2]]
    assert at_once
    assert all(set(one).isdisjoint(other) for one, other in at_once)
