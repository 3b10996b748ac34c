# In: the study file. Out: GRAPH, with the jobs whose results the store lacks. Also the start and end of a run.

import gc
import logging
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from probesweep.errors import ProbesweepError
from probesweep.schedule import slurm
from probesweep.schedule.graph import JOB_RULES, Graph


def or_exit(action, *arguments):
    """A user's mistake gets its message and no traceback."""
    try:
        return action(*arguments)
    except ProbesweepError as error:
        raise WorkflowError(str(error)) from None


def unlock_after_a_killed_run():
    """Snakemake leaves its lock behind when it is killed, and would then refuse to run."""
    from probesweep.schedule import controllers

    if not workflow.output_settings.dryrun and controllers.forget_if_all_were_killed():
        subprocess.run([sys.executable, "-m", "snakemake", "--unlock", "--snakefile", os.devnull], capture_output=True)


def plan_the_study():
    from probesweep.resolve.resolver import resolve_file
    from probesweep.schedule.plan import Plan

    study, *others = workflow.config_settings.configfiles or ["config.yaml"]
    if others:
        raise ProbesweepError("A study is one file: give --configfile once.")
    resolved = resolve_file(Path(os.path.relpath(study)), workflow.config_settings.config, in_workflow=True)
    return Plan(resolved, workflow.resource_settings.cores)


@cache
def local_gpus():
    from probesweep.gpus import visible_gpus

    return len(visible_gpus()) if workflow.local_exec else 0


@cache
def launch():
    """This runs when Snakemake asks for the first job. Only then does it tell which rules are forced."""
    from probesweep.schedule.estimate import describe
    from probesweep.schedule.launch import Launch
    from probesweep.schedule.plan import Plan

    dag = workflow.dag_settings
    forced = [rule for rule in JOB_RULES if dag and (dag.forceall or rule in dag.forcerun)]
    plan = or_exit(Plan, PLAN.resolved, PLAN.cores, forced) if forced else PLAN
    plan.graph.verbose = GRAPH.verbose
    if workflow.output_settings.dryrun:
        logger.info(describe(plan))
    elif workflow.execution_settings:
        plan.graph.retries = workflow.execution_settings.retries
        if workflow.non_local_exec:
            slurm.use_wrappers()
        # Snakemake starts a job only when enough GPUs are free. The job then reserves particular ones.
        if local_gpus():
            workflow.register_resource("model_gpus", local_gpus())
    launched = Launch(plan)
    launched.write_table_inputs()
    return launched


def graph():
    return launch().graph if workflow.is_main_process else GRAPH


@cache
def progress():
    from probesweep.schedule.progress import Progress

    return Progress(launch().plan, workflow.non_local_exec, say)


def say(text):
    """Shown even when Snakemake's own account of each job is not."""
    logger.log(logging.INFO + 1, text)


def hide_snakemakes_account_of_each_job():
    """It still goes to Snakemake's log file. `--quiet rules` would hide the errors too."""
    for handler in logger.handlers:
        if isinstance(handler, logging.StreamHandler) and not isinstance(handler, logging.FileHandler):
            handler.setLevel(logging.INFO + 1)


if workflow.is_main_process:
    unlock_after_a_killed_run()
    # A plan is many objects and no garbage. Scanning them would add half to the time of a large dry run.
    gc.disable()
    PLAN = or_exit(plan_the_study)
    gc.freeze()
    gc.enable()
    GRAPH = PLAN.graph
    GRAPH.verbose = workflow.output_settings.verbose or workflow.output_settings.printshellcmds
else:
    # A cluster job reads this file too, perhaps after the study has been edited. It gets the graph as it was launched.
    GRAPH = Graph.from_record(config["probesweep_graph"])
    slurm.use_wrappers()

RESULTS = Path(GRAPH.results)
DONE = Path(GRAPH.runs, "{run}", "done")


# Names reach a rule only as slugs, which need no quoting.
wildcard_constraints:
    run=r"run-\d+",
    model=r"[\w.~-]+",
    checkpoints=r"[\w.~-]+",
    tasks=r"[\w.~-]+",
    layers=r"[\d~]+",


onstart:
    from probesweep.gpus import require_gpus
    from probesweep.schedule.estimate import describe, describe_briefly

    slurm.restore_slurm_conf()
    or_exit(require_gpus, max((job.gpus for job in launch().plan.jobs), default=0), local_gpus())
    or_exit(launch().begin)
    # Snakemake passes its config files on to cluster jobs. They must get the graph in place of the study file.
    workflow.config_settings.configfiles = [launch().graph_file]
    if GRAPH.verbose:
        say(describe(launch().plan))
    else:
        hide_snakemakes_account_of_each_job()
        say(describe_briefly(launch().plan))
    progress().start()


onsuccess:
    from probesweep.export.dashboards import export_after_a_run
    from probesweep.schedule import closing_text, controllers

    progress().stop()
    launch().tidy_up()
    if PLAN.resolved.study.export.destinations and (RESULTS / "provenance.json").exists():
        for line in export_after_a_run(RESULTS):
            say(line)
    controllers.withdraw()
    say(closing_text.after_success(launch().plan))


onerror:
    from probesweep.schedule import closing_text, controllers

    progress().stop()
    controllers.withdraw()
    logger.error(closing_text.after_failure(launch().plan))
