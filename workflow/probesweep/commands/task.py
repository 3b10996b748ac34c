"""The `task` rule: get the catalogue tasks' files, and store their rows."""

from probesweep.errors import ProbesweepError
from probesweep.planning.plan import Job, Plan
from probesweep.store.tasks import write_rows
from probesweep.tasks.sources import obtain


def run(plan: Plan, job: Job, threads: int) -> None:
    # Every missing file is named at once, so that one trip fetches them all.
    problems = []
    for task in (plan.tasks[index] for index in job.tasks):
        assert task.recipe
        paths = {}
        for file in task.recipe.files:
            try:
                paths[file.path] = obtain(file, plan.store.data)
            except ProbesweepError as error:
                problems.append(str(error))
        if len(paths) == len(task.recipe.files):
            write_rows(plan.store.task(task.fingerprint), task.recipe.build(paths))
    if problems:
        raise ProbesweepError("\n".join(dict.fromkeys(problems)))
