"""A user's task file, as people really save it. docs/task-files.md states the rules.

`formats` turns a file into a grid of cells, `header` and `columns` pick from it the table that the task uses, and
`task` turns that into rows. A treebank needs no grid.
"""

from collections.abc import Mapping
from pathlib import Path

from probesweep.study.tasks import FileTask
from probesweep.tasks.files.formats import read_table
from probesweep.tasks.files.source import Source
from probesweep.tasks.files.table import Table
from probesweep.tasks.files.task import task_rows
from probesweep.tasks.rows import TaskRows

__all__ = ["read_task_file"]


def read_task_file(spec: FileTask, paths: Path | Mapping[str | None, Path]) -> TaskRows:
    """`paths` is keyed like `spec.files`. Raises ProbesweepError with the file, the place and the cure."""
    paths = {None: paths} if isinstance(paths, Path) else paths
    source = Source(" and ".join(map(str, paths.values())), spec)
    whole = Table(source, {}, {}, [])
    for split, path in paths.items():
        table = read_table(Source(str(path), spec, source.warnings))
        if whole.names and whole.names.keys() != table.names.keys():
            raise source.error("the files differ in their columns or format. Save them alike.")
        whole.names.update(table.names)
        whole.places.extend(table.places)
        for part, cells in (table.cells | ({"split": [split] * len(table)} if split else {})).items():
            whole.cells.setdefault(part, []).extend(cells)
    return task_rows(whole)
