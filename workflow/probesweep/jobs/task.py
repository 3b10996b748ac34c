"""The `task` rule: get a catalogue task's files, and store its rows."""

from probesweep.planning.plan import Job, Plan
from probesweep.store.tasks import write_rows
from probesweep.tasks.sources import obtain


def run(plan: Plan, job: Job, threads: int) -> None:
    task = plan.tasks[job.task or 0]
    assert task.recipe
    paths = {file.path: obtain(file, plan.store.data) for file in task.recipe.files}
    write_rows(plan.store.task(task.fingerprint), task.recipe.build(paths))
