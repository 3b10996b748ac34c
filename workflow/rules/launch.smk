# In: the study file. Out: LAUNCH, whose plan names the jobs that the store still needs.
#
# Jobs write to the store themselves, atomically. What Snakemake sees of a job is an empty receipt.

import atexit
import gc
import inspect
import shlex
import shutil
import sys
from pathlib import Path

from snakemake.settings.types import DeploymentMethod

from probesweep.assets import PACKAGE
from probesweep.errors import ProbesweepError
from probesweep.planning import costs
from probesweep.planning.gate import Gate
from probesweep.planning.launch import POINTER_KEY, Launch
from probesweep.results.file_names import TABLES

# Snakemake builds millions of objects for a large study, and rescans them all in each full collection.
gc.set_threshold(200_000, 20, 20)
atexit.register(gc.freeze)


def open_launch():
    if POINTER_KEY in config:
        return Launch.resume(config[POINTER_KEY])
    if Launch.all_controllers_died():
        shutil.rmtree(".snakemake/locks", ignore_errors=True)
    return Launch.new(workflow.overwrite_configfiles, workflow.config_settings.config)


def or_exit(action):
    """A user's mistake gets its message and no traceback."""
    try:
        return action()
    except ProbesweepError as error:
        raise WorkflowError(str(error)) from None


LAUNCH = or_exit(open_launch)
PLAN = LAUNCH.plan
RESULTS = PLAN.results
ENVS = Path(workflow.basedir, "envs")
IN_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
PYTHON = "python" if IN_CONDA else sys.executable
RUN_JOB = shlex.join([PYTHON, "-P", str(PACKAGE / "__main__.py"), "job", str(LAUNCH.frozen)])


# Names reach a rule only as slugs, which need no quoting.
wildcard_constraints:
    model="[A-Za-z0-9_.-]+",
    checkpoint="[A-Za-z0-9_.-]+",
    task="[A-Za-z0-9_.-]+",
    layers="[0-9-]+",


def planned(pattern, wildcards):
    return PLAN.job(pattern.format(**dict(wildcards.items())))


def receipts(jobs):
    return [str(LAUNCH.receipt(job)) for job in jobs]


def signed(function):
    """Snakemake asks for a function's signature several times a job; a stored one costs nothing."""
    function.__signature__ = inspect.signature(function)
    return function


def upstream(pattern):
    return signed(lambda wildcards: receipts(planned(pattern, wildcards).after))


def memory(pattern):
    return signed(lambda wildcards, attempt: costs.requested_mem_mb(planned(pattern, wildcards), attempt))


def minutes(pattern):
    return signed(lambda wildcards, attempt: costs.requested_minutes(planned(pattern, wildcards), attempt))


def put_gate_before_scheduler(gate):
    """Snakemake has no way to cap files on disk: priorities and resources only slow their piling up."""
    scheduler = workflow.scheduler
    select = scheduler._job_selector

    def names(jobs):
        return {"/".join([job.name, *job.wildcards]): job for job in jobs}

    def select_admitted(jobs, *state):
        ready, running = names(jobs), names(scheduler.running)
        admitted = [ready[name] for name in gate.admit(ready, running)]
        chosen = select(admitted, *state) if admitted else []
        if chosen is None:
            chosen = scheduler.job_selector_greedy(admitted, *state)
        gate.start(names(chosen), [*ready, *running])
        return chosen

    scheduler._job_selector = select_admitted


GATES = []


onstart:
    logger.info(or_exit(LAUNCH.begin))
    # Cluster jobs read the config again: they get the frozen copy.
    workflow.config_settings.configfiles = [LAUNCH.pointer.absolute()]
    GATES.append(Gate(PLAN, lambda job: LAUNCH.receipt(job).exists()))
    GATES[0].sweep()
    put_gate_before_scheduler(GATES[0])


onsuccess:
    GATES[0].release_finished()
    logger.info(LAUNCH.succeed())


onerror:
    GATES[0].release_finished()
    logger.error(LAUNCH.fail())
