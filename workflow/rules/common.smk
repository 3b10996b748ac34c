# Helper functions for the rules. They look a job up in the graph that launch.smk makes.

import posixpath
import shlex
import shutil
import sys
from pathlib import Path

from snakemake.settings.types import DeploymentMethod

from probesweep.assets import PACKAGE
from probesweep.scaffold import environment
from probesweep.schedule.slurm import at_least


def probesweep_command():
    """A conda environment lacks the installed script, so there the package is run by its path."""
    if DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method:
        return shlex.join(["python", "-P", str(PACKAGE / "__main__.py")])
    script = shutil.which("probesweep", path=Path(sys.executable).parent)
    return shlex.join([script] if script else [sys.executable, "-P", str(PACKAGE / "__main__.py")])


def conda_environment(name):
    return environment(Path(workflow.basedir), name)


def planned_job(rule, wildcards):
    parts = [wildcards.get(name) for name in ("model", "checkpoints", "tasks", "layers")]
    name = posixpath.join(*filter(None, parts)) if any(parts) else "tasks"
    job = graph().jobs.get(f"{rule}/{name}")
    if job is None or wildcards.run != GRAPH.run:
        raise WorkflowError(
            f"The study needs no {rule} job {name} in {wildcards.run}. `snakemake --dry-run` lists the jobs."
        )
    return job


# Fingerprints decide what is out of date, and never the times of these files.
def inputs_of(rule):
    return lambda wildcards: ancient(planned_job(rule, wildcards).inputs)


def waits_for(rule):
    return lambda wildcards: ancient(planned_job(rule, wildcards).waits_for)


def job_file(rule):
    return lambda wildcards: GRAPH.job_file(planned_job(rule, wildcards))


def cores(rule):
    return lambda wildcards: planned_job(rule, wildcards).threads


def gpus(rule):
    return lambda wildcards: planned_job(rule, wildcards).gpus


def one_node(rule):
    """Without it, Slurm may take a job's GPUs from several nodes."""
    return lambda wildcards: 1 if planned_job(rule, wildcards).gpus > 1 else None


def raised_request(rule, request):
    """The profile's `request` may be an expression, which Snakemake evaluates for each job."""
    return lambda wildcards, **context: at_least(gpus(rule)(wildcards), request.evaluate(wildcards, **context).value)


def ask_for_each_jobs_gpus(rule):
    """A profile asks for one GPU in its site's way, with `gpu` or `gres`. A model with `gpus` needs more of them."""
    resources = workflow.get_rule(rule).resources
    if "gpu_model" in resources and not {"gpu", "gres"} & set(resources):
        resources["gpu"] = 1
    for name in {"gpu", "gres"} & set(resources):
        resources[name] = raised_request(rule, resources[name])


def memory(rule):
    return lambda wildcards, attempt: int(planned_job(rule, wildcards).mem_mb * 1.5 ** (attempt - 1))


def minutes(rule):
    return lambda wildcards, attempt: planned_job(rule, wildcards).minutes * 2 ** (attempt - 1)


def on_failure(wildcards, attempt):
    """A result that fails makes its job fail. The last attempt goes on without it, so that the others are probed."""
    return "leave-out" if attempt > graph().retries else "retry"


def quiet(wildcards):
    return "" if GRAPH.verbose else "--quiet"


def results_folder(wildcards):
    return GRAPH.results
