"""Jobs that lose their host or their place. Each test starts a cluster of its own, so that no other test is hit."""

import shlex

import pytest

from support.project import MINI_SLURM, SLURM, task

pytestmark = pytest.mark.slurm

# The first attempt stops in the middle of its work: one checkpoint is stored, and the second one's file is open.
STOP_MIDWAY = """
import os, socket, sys, time
written = []
def stop(event, arguments):
    if event == "os.rename" and "/embeddings/" in str(arguments[1]) and not os.path.exists("stopped"):
        written.append(arguments[1])
        if len(written) == 2:
            with open("stopped", "w") as file:
                file.write(f"{socket.gethostname()} {os.environ['SLURM_JOB_ID']}")
            time.sleep(600)
if sys.orig_argv[2:3] == ["extract"]:
    sys.addaudithook(stop)
"""
SCRIPT = """
{snakemake} &
until [ -s stopped ]; do sleep 0.2; done
read -r host job < stopped
{accident}
wait $! || exit
scontrol --oneliner show job $job
"""
ACCIDENTS = {
    "the host goes down": (f"{MINI_SLURM} down $host", ["JobState=COMPLETED", "Restarts=1"]),
    "it goes down, and the site does not requeue": (
        f"scontrol update JobId=$job Requeue=0; {MINI_SLURM} down $host",
        ["JobState=NODE_FAIL"],
    ),
    "preemption cancels the job": ("srun -p urgent -w $host --exclusive true", ["JobState=PREEMPTED"]),
}


@pytest.mark.parametrize("name", ACCIDENTS)
def test_the_run_finishes_with_the_scores_of_an_unbroken_one(name, project, tmp_path, monkeypatch):
    monkeypatch.setenv("PROBESWEEP_DEVICE", "cpu")
    accident, recorded = ACCIDENTS[name]
    project.study.update(models=["run"], tasks=[task("a")])
    project.inject(STOP_MIDWAY)
    snakemake = shlex.join(["snakemake", "tables", "--configfile", "study.yaml", *SLURM])
    script = SCRIPT.format(snakemake=snakemake, accident=accident)
    output = project.finish(project.start(MINI_SLURM, "run", tmp_path, "sh", "-c", script), seconds=400).output
    for fact in recorded:
        assert fact in output
    assert len(project.scores()) == 4
    assert not project.plan().jobs
    project.assert_equals_a_fresh_run(tmp_path / "fresh")
