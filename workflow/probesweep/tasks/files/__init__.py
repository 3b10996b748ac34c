"""A user's task file, as people really save it. docs/task-files.md states the rules.

`formats` turns a file into a table of cells, and `task` turns the table into a task's rows.
"""

from pathlib import Path

from probesweep.study.tasks import FileTask
from probesweep.tasks.files.formats import read_table
from probesweep.tasks.files.source import Source
from probesweep.tasks.files.task import task_rows
from probesweep.tasks.rows import TaskRows

__all__ = ["read_task_file"]


def read_task_file(spec: FileTask, path: Path) -> TaskRows:
    """Raises ProbesweepError with the file, the place and the cure."""
    return task_rows(read_table(Source(path, spec)))
