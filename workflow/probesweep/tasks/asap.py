"""ASAP-SAS short answers, from the user's copy of Kaggle's train_rel_2.tsv or train.tsv."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from probesweep.errors import ProbesweepError
from probesweep.study.task_specs import FileTask
from probesweep.tasks.files.class_labels import as_number
from probesweep.tasks.files.conversion import task_rows
from probesweep.tasks.files.format_detection import read_table
from probesweep.tasks.files.table import InputFile, TaskTable
from probesweep.tasks.rows import TaskRows

# `group` only serves to read the essay set's column. It is removed before the rows are made.
_SPEC = FileTask(name="asap", file="", text="EssayText", label="Score1", group="EssaySet", ordered=True)
_ADVICE = "The asap tasks take no keys: use train_rel_2.tsv or train.tsv from Kaggle's ASAP-SAS, as downloaded."


def read_asap(path: Path, essay_set: int) -> TaskRows:
    """One essay set's answers, graded by the first rater."""
    try:
        table = _read_all_sets(path, path.stat().st_mtime_ns if path.exists() else 0)
        sets = [as_number(value) for value in table.values("group")]
        if essay_set not in sets:
            found = ", ".join(map(str, sorted({number for number in sets if number})))
            raise table.file.error(f"it has no essay set {essay_set}. Sets found: {found or 'none'}.")
    except ProbesweepError as error:
        raise ProbesweepError(f"{error} {_ADVICE}") from None
    table = table.take([index for index, number in enumerate(sets) if number == essay_set])
    del table.cells["group"]
    # Copy the warnings, or the cached table would collect those of every set that is read from it.
    file = replace(table.file, warnings=list(table.file.warnings))
    return task_rows(replace(table, file=file))


@lru_cache(maxsize=2)
def _read_all_sets(path: Path, modified_ns: int) -> TaskTable:
    """The modification time is an argument so that an edited file misses the cache."""
    return read_table(InputFile(str(path), _SPEC))
