"""ASAP-SAS short answers, from the user's copy of Kaggle's train_rel_2.tsv or train.tsv."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from probesweep.errors import ProbesweepError
from probesweep.study.tasks import FileTask
from probesweep.tasks.files.formats import read_table
from probesweep.tasks.files.source import Source
from probesweep.tasks.files.spellings import as_number
from probesweep.tasks.files.table import Table
from probesweep.tasks.files.task import task_rows
from probesweep.tasks.rows import TaskRows

# The set is read as the group, and taken out again before the rows are made.
_SPEC = FileTask(name="asap", file="", text="EssayText", label="Score1", group="EssaySet", ordered=True)
_CURE = "The asap tasks take no keys: use train_rel_2.tsv or train.tsv from Kaggle's ASAP-SAS, as downloaded."


def read_asap(path: Path, essay_set: int) -> TaskRows:
    """One set's answers, graded by the first rater."""
    try:
        table = _answers(path, path.stat().st_mtime_ns if path.exists() else 0)
        sets = [as_number(value) for value in table.values("group")]
        if essay_set not in sets:
            found = ", ".join(map(str, sorted(filter(None, set(sets))))) or "none"
            raise table.source.error(f"it has no essay set {essay_set}. Sets found: {found}.")
    except ProbesweepError as error:
        raise ProbesweepError(f"{error} {_CURE}") from None
    table = table.take([index for index, number in enumerate(sets) if number == essay_set])
    del table.cells["group"]
    # The cached table must not gather the warnings of each set that is read from it.
    return task_rows(replace(table, source=replace(table.source, warnings=list(table.source.warnings))))


@lru_cache(maxsize=2)
def _answers(path: Path, modified_ns: int) -> Table:
    """The time is an argument so that an edited file misses the cache."""
    return read_table(Source(str(path), _SPEC))
