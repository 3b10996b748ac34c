"""ASAP-SAS short answers, from the user's copy of Kaggle's train_rel_2.tsv or train.tsv."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from probesweep.errors import ProbesweepError
from probesweep.study.tasks import FileTask
from probesweep.tasks.files.columns import name_key
from probesweep.tasks.files.formats import read_table
from probesweep.tasks.files.source import Source, listed, shown
from probesweep.tasks.files.spellings import as_number
from probesweep.tasks.files.table import Table
from probesweep.tasks.files.task import task_rows
from probesweep.tasks.rows import TaskRows

_SPEC = FileTask(name="asap", file="train_rel_2.tsv", text="EssayText", label="Score1", ordered=True)
_COLUMNS = ("EssaySet", "Score1", "EssayText")
_CURE = "Use train_rel_2.tsv or train.tsv from Kaggle's ASAP-SAS competition, as downloaded."


def read_asap(path: Path, essay_set: int) -> TaskRows:
    """One set's answers, graded by the first rater."""
    try:
        status = path.stat()
    except OSError as error:
        raise ProbesweepError(f"{path}: cannot open it ({error.strerror}). {_CURE}") from None
    sets = _essay_sets(path.absolute(), status.st_size, status.st_mtime_ns)
    if essay_set not in sets:
        found = ", ".join(map(str, sorted(sets))) or "none"
        raise ProbesweepError(f"{path}: it has no essay set {essay_set}. Sets found: {found}. {_CURE}")
    table = sets[essay_set]
    # The cached table must not gather the warnings of each set that is read from it.
    return task_rows(replace(table, source=replace(table.source, warnings=list(table.source.warnings))))


@lru_cache(maxsize=2)
def _essay_sets(path: Path, size: int, modified_ns: int) -> dict[int, Table]:
    """The size and time are arguments so that an edited file misses the cache."""
    source = Source(path, _SPEC)
    try:
        table = read_table(source)
    except ProbesweepError as error:
        raise ProbesweepError(_without_keys(str(error))) from None
    source.warnings[:] = map(_without_keys, source.warnings)
    keys = [name_key(name) for name in table.columns]
    if missing := [name for name in _COLUMNS if name_key(name) not in keys]:
        raise source.error(f"it lacks {listed(missing)}. Its columns are {listed(table.columns)}. {_CURE}")
    sets: dict[int, Table] = {}
    for index, value in enumerate(table.values(keys.index("essayset"))):
        number = as_number(value)
        if number is None or number != int(number):
            raise source.error(f"{shown(value)} is not the number of a set. {_CURE}", table.place(index))
        sets.setdefault(int(number), replace(table, rows=[])).rows.append(table.rows[index])
    return sets


def _without_keys(message: str) -> str:
    """The readers' cures name keys that only a task with `file` has."""
    return f"{message} The asap tasks take no keys, so any cure lies in the file." if "`" in message else message
