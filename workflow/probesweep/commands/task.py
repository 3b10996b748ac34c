"""`probesweep task`: get the built-in tasks' files, and store their rows."""

from pathlib import Path

from probesweep.commands.job import Outcome
from probesweep.errors import ProbesweepError
from probesweep.store.jobs import TaskJob
from probesweep.store.tasks import write_rows
from probesweep.tasks.sources import obtain


def run(spec: Path, output: Path, outcome: Outcome, **_: object) -> None:
    job = TaskJob.load(spec)
    # Every missing file is named at once, so that one trip fetches them all.
    problems = []
    for task in job.tasks:
        assert task.recipe
        paths = {}
        for file in task.recipe.files:
            try:
                paths[file.path] = obtain(file, job.store.data)
            except ProbesweepError as error:
                problems.append(str(error))
        if all(file.path in paths for file in task.recipe.files):
            write_rows(job.store.task(task.fingerprint), task.recipe.build(paths))
    if problems:
        raise ProbesweepError("\n".join(dict.fromkeys(problems)))
    outcome.write_links(output, {path.name: path for path in (job.store.task(t.fingerprint) for t in job.tasks)})
