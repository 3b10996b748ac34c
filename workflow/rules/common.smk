# In: the study file. Out: GRAPH, the jobs that the store still needs, packed into batches.

import gc
import os
import shlex
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from snakemake.settings.types import DeploymentMethod

from probesweep.assets import PACKAGE
from probesweep.errors import ProbesweepError
from probesweep.results.file_names import COMPARISON_FILES, TABLES
from probesweep.scaffold import environment
from probesweep.store.graph import OUTPUTS, Graph


def or_exit(action, *arguments):
    """A user's mistake gets its message and no traceback."""
    try:
        return action(*arguments)
    except ProbesweepError as error:
        raise WorkflowError(str(error)) from None


def plan_the_study():
    from probesweep.planning import controllers
    from probesweep.planning.plan import Plan
    from probesweep.planning.resolve import resolve_file

    if controllers.forget_if_all_were_killed():
        subprocess.run([sys.executable, "-m", "snakemake", "--unlock", "--snakefile", os.devnull], capture_output=True)
    study, *others = workflow.config_settings.configfiles or ["config.yaml"]
    if others:
        raise ProbesweepError("A study is one file: give --configfile once.")
    resolved = resolve_file(Path(os.path.relpath(study)), workflow.config_settings.config)
    return Plan(resolved, workflow.resource_settings.cores)


@cache
def launch():
    """Not before Snakemake asks for the first job, since only then does it tell which rules are forced."""
    from probesweep.planning.launch import Launch

    dag, execution = workflow.dag_settings, workflow.execution_settings
    plan = or_exit(PLAN.forcing, (OUTPUTS if dag.forceall else dag.forcerun) if dag else ())
    plan.graph.retries = execution.retries if execution else 0
    launched = Launch(plan)
    if workflow.output_settings.dryrun:
        logger.info(launched.summary)
    return launched


def graph():
    return launch().plan.graph if workflow.is_main_process else GRAPH


# A cluster job reads this file too, perhaps after the study has been edited. It gets the graph as it was launched.
if workflow.is_main_process:
    # Planning makes many objects and no garbage.
    gc.disable()
    PLAN = or_exit(plan_the_study)
    gc.freeze()
    gc.enable()
    GRAPH = PLAN.graph
    os.environ["PROBESWEEP_GRAPH"] = str(PLAN.graph_file)
else:
    GRAPH = Graph.load(Path(os.environ["PROBESWEEP_GRAPH"]))


envvars:
    "PROBESWEEP_GRAPH",


onstart:
    logger.info(or_exit(launch().begin))
    # Jobs need no study file. Given one, they would fail whenever an edit leaves it unreadable.
    workflow.config_settings.configfiles = []


onsuccess:
    logger.info(launch().succeed())


onerror:
    logger.error(launch().fail())


RESULTS = Path(GRAPH.results)
RUN = Path(GRAPH.runs, "{run}")
# A conda environment lacks the script, so the package is run by its path there.
IN_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
SCRIPT = not IN_CONDA and shutil.which("probesweep", path=Path(sys.executable).parent)
ENVS = {name: environment(Path(workflow.basedir), name) for name in ("cpu", "gpu")}
BY_PATH = ["python" if IN_CONDA else sys.executable, "-P", str(PACKAGE / "__main__.py")]
PROBESWEEP = shlex.join([SCRIPT] if SCRIPT else BY_PATH)


# Names reach a rule only as slugs, which need no quoting.
wildcard_constraints:
    run=r"run-\d+",
    model=r"[\w.~-]+",
    checkpoints=r"[\w.~-]+",
    tasks=r"[\w.~-]+",
    layers=r"[\d~]+",


def planned(rule, wildcards):
    name = os.sep.join(filter(None, map(wildcards.get, ["model", "checkpoints", "tasks", "layers"])))
    if job := graph().jobs.get(f"{wildcards.run}/{OUTPUTS[rule].format(name=name)}"):
        return job
    raise WorkflowError(
        f"The study needs no {rule} job {name} in {wildcards.run}. `snakemake --dry-run` lists the jobs."
    )


def needs(rule, what):
    """Fingerprints decide what is out of date, and never the times of these files."""
    return lambda wildcards: ancient(planned(rule, wildcards).inputs.get(what, []))


def spec(rule):
    return lambda wildcards: f"{GRAPH.runs}/{planned(rule, wildcards).spec}"


def cores(rule):
    return lambda wildcards: planned(rule, wildcards).threads


def memory(rule):
    return lambda wildcards, attempt: int(planned(rule, wildcards).mem_mb * 1.5 ** (attempt - 1))


def minutes(rule):
    return lambda wildcards, attempt: planned(rule, wildcards).minutes * 2 ** (attempt - 1)


def on_failure(wildcards, attempt):
    """A broken checkpoint fails its job. The last attempt goes on without it, so that the others are probed."""
    return "leave-out" if attempt > graph().retries else "stop"


def vectors_folder(path):
    return directory(path) if GRAPH.keeps_vectors else temp(directory(path))


def table_inputs(wildcards):
    """Earlier cells come from this study's earlier jobs, or straight from the store if another study scored them."""
    inputs = graph().table_inputs
    return {"study": GRAPH.study, "cells": inputs.get("new", []), "earlier": ancient(inputs.get("earlier", []))}


def results_folder(wildcards):
    return GRAPH.results
