"""The rows of a built-in task, from its pinned files. A user's own task is read while planning, and needs no job."""

from pathlib import Path

from probesweep.errors import ProbesweepError
from probesweep.products.product import Cost, StandaloneProduct
from probesweep.store.layout import Store, StoreListing
from probesweep.store.task_rows import find_rows, write_rows
from probesweep.tasks.downloads import obtain
from probesweep.tasks.task import Task


class BuiltinTaskRows(StandaloneProduct):
    name = "task"
    version = 1  # of users' own tasks too
    rule = "task"
    stored_as = "tasks/*"
    forces_dependents = False
    job_name = "tasks"

    def __init__(self, task: Task) -> None:
        self.task = task
        self.key = f"tasks/{task.fingerprint}"

    def __str__(self) -> str:
        return f"task '{self.task.name}'"

    def estimate_cost(self, store: Store) -> Cost:
        return Cost()

    def find(self, listing: StoreListing) -> list[Path]:
        return [path for path in listing.files(self.key, ".json") if find_rows(path)]

    def make(self, store: Store, forced: bool) -> None:
        entry = self.task.catalogue_entry
        assert entry
        # Every missing file is named at once, so that the user can fetch them all in one go.
        paths = {}
        problems = []
        for file in entry.files:
            try:
                paths[file.path] = obtain(file, store.data)
            except ProbesweepError as error:
                problems.append(str(error))
        if problems:
            raise ProbesweepError("\n".join(problems))
        write_rows(store.task(self.task.fingerprint), entry.build(paths))
