"""A task's rows, frozen in the store so that an edit of the task's file cannot reach a queued job."""

from dataclasses import asdict
from pathlib import Path

from probesweep.formats import DamagedFileError, read_record, write_record
from probesweep.tasks.rows import Swap, TaskRows


def write_rows(path: Path, rows: TaskRows) -> None:
    write_record(path, {"digest": rows.digest(), "rows": asdict(rows) | {"warnings": []}})


def find_rows(path: Path) -> TaskRows | None:
    """None if the file is missing or damaged."""
    record = read_record(path) or {}
    try:
        fields = record["rows"]
        if fields.get("swaps"):
            fields["swaps"] = [Swap(**swap) for swap in fields["swaps"]]
        rows = TaskRows(**fields)
        return rows if rows.digest() == record["digest"] else None
    except (AttributeError, KeyError, TypeError):
        return None


def read_rows(path: Path) -> TaskRows:
    if rows := find_rows(path):
        return rows
    raise DamagedFileError(f"{path} is missing or damaged. Run again to remake it.")
