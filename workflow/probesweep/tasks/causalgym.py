"""CausalGym's interchange tasks. Each of its three files holds one split of all the tasks."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from probesweep.fingerprint import file_sha256
from probesweep.study.task_specs import SPLITS, FileTask
from probesweep.tasks.catalogue import catalogue
from probesweep.tasks.files import read_task_file
from probesweep.tasks.files.columns import table_from_grid
from probesweep.tasks.files.table import Grid, GridRow, InputFile, TaskTable
from probesweep.tasks.rows import TaskRows


def hub_spec() -> FileTask:
    """CausalGym as a study file would name it on the Hub."""
    source = catalogue()["sources"]["causalgym"]
    files = {split: source["address"].format(split=split) for split in SPLITS}
    return FileTask(name="causalgym", file=files, **source["keys"])


def read_task(task: str, paths: Mapping[str | None, Path]) -> TaskRows:
    rows = read_task_file(hub_spec(), paths, partial(_read_table, task))
    # The reader's warnings ask for changes to the file, which is not the user's. One of them matters to a reader.
    repeats = len(rows.texts) - len(set(rows.texts))
    warning = f"{repeats} of its {len(rows.texts)} sentences repeat another, so a probe can recognise those."
    return replace(rows, warnings=[warning] if repeats else [])


def _read_table(task: str, file: InputFile) -> TaskTable:
    try:
        records = _records(file.path, file_sha256(Path(file.path)))
        names = list(records[0])
        rows = []
        for number, record in enumerate(records, start=1):
            if record["task"] == task:
                rows.append(GridRow(number, [record[name] for name in names]))
    except (OSError, EOFError, ValueError, LookupError, TypeError) as error:
        raise file.error(f"this is not CausalGym's list of rows ({error!r}). Copy it again.") from None
    if not rows:
        raise file.error(f"it has no rows of '{task}'. Copy it again.")
    return table_from_grid(Grid(file, rows, "record", names))


@lru_cache(len(SPLITS))
def _records(path: str, sha256: str) -> Any:
    """Parsed once for all of a study's tasks. The hash makes a changed file another entry of the cache."""
    from xopen import xopen

    with xopen(path, "rb", threads=0) as stream:
        return json.load(stream)
