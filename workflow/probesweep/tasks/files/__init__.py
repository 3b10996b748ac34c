"""Reading a user's task file. docs/task-files.md states the rules.

1. `format_detection` picks a reader, which gives a `Grid` of all the file's cells.
2. `columns` finds the header, and keeps the columns that the task uses as a `TaskTable`.
3. `conversion` checks that table and turns it into `TaskRows`.

A treebank has no columns to choose, so `treebank` gives a `TaskTable` directly.
"""

from collections.abc import Callable, Mapping
from pathlib import Path

from probesweep.study.task_specs import FileTask
from probesweep.tasks.files.conversion import task_rows
from probesweep.tasks.files.format_detection import read_table
from probesweep.tasks.files.table import InputFile, TaskTable
from probesweep.tasks.rows import TaskRows


def read_task_file(
    spec: FileTask, paths: Path | Mapping[str | None, Path], read: Callable[[InputFile], TaskTable] = read_table
) -> TaskRows:
    """Read one file, or one file for each split, keyed like `spec.files`. Errors name the file and the line."""
    if isinstance(paths, Path):
        paths = {None: paths}
    all_files = InputFile(" and ".join(map(str, paths.values())), spec)
    joined = TaskTable(all_files, names={}, cells={}, locations=[])
    for split, path in paths.items():
        table = read(InputFile(str(path), spec, all_files.warnings))
        if joined.names and joined.names.keys() != table.names.keys():
            raise all_files.error("the files differ in their columns or format. Save them with the same ones.")
        if split:
            table.cells["split"] = [split] * len(table)
        joined.names.update(table.names)
        joined.locations.extend(table.locations)
        for role, cells in table.cells.items():
            joined.cells.setdefault(role, []).extend(cells)
    return task_rows(joined)
