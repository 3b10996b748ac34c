"""What all readers share: the file being read, the grid of all its cells, and the table of the task's columns."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple, Self

from probesweep.errors import ProbesweepError
from probesweep.study.task_specs import FileTask
from probesweep.tasks.rows import LONGEST_TEXT

LIMITS = {"bytes": 200_000_000, "rows": 500_000, "cells": 20_000_000, "classes": 1_000}
LIMITS["characters in one text"] = LONGEST_TEXT
HEADER_SEARCH_ROWS = 30


@dataclass(frozen=True)
class InputFile:
    """A file that is being read, with the task's keys and the warnings about it so far."""

    path: str
    spec: FileTask
    warnings: list[str] = field(default_factory=list)

    def error(self, message: str, location: str = "") -> ProbesweepError:
        return ProbesweepError(f"{location or self.path}: {message}")

    def warn(self, message: str, location: str = "") -> None:
        self.warnings.append(f"{location or self.path}: {message}")

    def location(self, number: int, unit: str = "line") -> str:
        return f"{self.path}, {unit} {number}"

    def location_in(self, text: str, offset: int) -> str:
        return self.location(unix_line_ends(text[:offset]).count("\n") + 1)

    def check_limits(self, **counts: int) -> None:
        for what, count in counts.items():
            if count > LIMITS[what]:
                raise self.error(f"it has more than {LIMITS[what]:,} {what}, which is the limit. Use a part of it.")


class TypedValue(str):
    """The spelling of a cell that the file stores as a number, a boolean or a date, and not as text."""

    __slots__ = ()


class GridRow(NamedTuple):
    number: int  # as an editor or a spreadsheet shows it
    cells: list[Any]  # strings, except for the lists and objects of JSON and Parquet


class Grid:
    """All non-empty rows of a file, including any title and header."""

    def __init__(self, file: InputFile, rows: Iterable[GridRow], unit: str, names: list[str] | None = None) -> None:
        self.file = file
        self.unit = unit  # what a row's number counts: "line", "record" and so on
        self.names = names  # the column names, if the format stores them apart from the rows
        self.rows: list[GridRow] = []
        n_cells = 0
        for row in rows:
            n_cells += len(row.cells)
            file.check_limits(cells=n_cells, rows=len(self.rows) - HEADER_SEARCH_ROWS)
            if count_filled(row.cells):
                self.rows.append(row)

    def location(self, row: GridRow) -> str:
        return self.file.location(row.number, self.unit)


@dataclass(frozen=True)
class TaskTable:
    """The columns that a task uses, keyed by their role: text, label, group and so on.

    The readers add three roles: `block` (shared by rows on consecutive lines), `span_edges` and `sentence`.
    """

    file: InputFile
    names: dict[str, str]  # each column's name in the file
    cells: dict[str, list[Any]]
    locations: list[str]  # each row's file and line, for messages

    def __len__(self) -> int:
        return len(self.locations)

    def take(self, indices: Sequence[int]) -> Self:
        cells = {role: [column[index] for index in indices] for role, column in self.cells.items()}
        return replace(self, cells=cells, locations=[self.locations[index] for index in indices])

    def describe(self, role: str) -> str:
        return f"the column {quoted(self.names.get(role, role))}"

    def values(self, role: str) -> list[str]:
        """A column's cleaned cells. It is an error if any is empty or is not a single value."""
        for cell, location in zip(self.cells[role], self.locations, strict=True):
            if not isinstance(cell, str):
                raise self.file.error(
                    f"{self.describe(role)} holds a list, an object or bytes here, or is given twice. "
                    "Give it one text or number.",
                    location,
                )
        values = [clean(cell) for cell in self.cells[role]]
        if n_empty := values.count(""):
            raise self.file.error(
                f"{self.describe(role)} is empty here ({counted(n_empty, 'row')} in all), or holds a formula without "
                "a result. Fill it in, or delete the row.",
                self.locations[values.index("")],
            )
        return values


def count_matches(pattern: re.Pattern[str], text: str, limit: str = "rows") -> int:
    """For refusing a file before it is parsed. Counting stops soon after the limit."""
    return sum(1 for _ in islice(pattern.finditer(text), 2 * LIMITS[limit] + HEADER_SEARCH_ROWS))


def count_filled(cells: Iterable[Any]) -> int:
    return sum(bool(cell.strip() if isinstance(cell, str) else cell) for cell in cells)


def unix_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def clean(cell: object) -> str:
    """Normalize what depends on the program that saved the file: Unicode form, line ends and outer white space."""
    # Concatenating files leaves a byte-order mark at the start of each one.
    return unicodedata.normalize("NFC", unix_line_ends(str(cell))).lstrip("\ufeff").strip()


def quoted(value: str) -> str:
    """A value from the file, shortened and escaped for a message."""
    return repr(value if len(value) <= 40 else f"{value[:37]}...")


def quoted_list(values: Sequence[str], most: int = 30) -> str:
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(quoted, values[:most])) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
