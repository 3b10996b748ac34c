"""The two forms that a file passes through: a grid of all its cells, and a table of those that the task uses."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from probesweep.tasks.files import limits
from probesweep.tasks.files.source import Source, counted, shown

HEAD_ROWS = 30  # in which the header is sought


class Typed(str):
    """The spelling of a value that the file stores as a number, a truth value or a date."""

    __slots__ = ()


class Row(NamedTuple):
    number: int  # as an editor or a spreadsheet shows it
    cells: list[Any]  # strings, but for the lists and objects of JSON and Parquet


class Grid:
    def __init__(self, source: Source, rows: Iterable[Row], unit: str, names: list[str] | None = None) -> None:
        self.source = source
        self.unit = unit  # what a row's number counts
        self.names = names  # of the columns, where the format keeps them apart from the rows
        self.rows: list[Row] = []
        cells = 0
        for row in rows:
            cells += len(row.cells)
            limits.check(source, cells=cells, rows=len(self.rows) - HEAD_ROWS)
            if filled(row.cells):
                self.rows.append(row)

    def place(self, row: Row) -> str:
        return self.source.place(row.number, self.unit)


@dataclass(frozen=True)
class Table:
    """Its columns are keyed by the part that they play: text, label, group and so on."""

    source: Source
    names: dict[str, str]
    cells: dict[str, list[Any]]
    places: list[str]

    def __len__(self) -> int:
        return len(self.places)

    def take(self, indices: Sequence[int]) -> Self:
        cells = {part: [column[index] for index in indices] for part, column in self.cells.items()}
        return replace(self, cells=cells, places=[self.places[index] for index in indices])

    def column(self, part: str) -> str:
        return f"the column {shown(self.names.get(part, part))}"

    def values(self, part: str) -> list[str]:
        """Tidied, and with a value in every row."""
        for cell, place in zip(self.cells[part], self.places, strict=True):
            if not isinstance(cell, str):
                raise self.source.error(
                    f"{self.column(part)} holds a list, an object or bytes here, or is given twice.", place
                )
        values = [tidy(cell) for cell in self.cells[part]]
        if empty := values.count(""):
            raise self.source.error(
                f"{self.column(part)} is empty here ({counted(empty, 'row')} in all), or holds a formula without "
                "a result. Fill it in, or delete the row.",
                self.places[values.index("")],
            )
        return values


def filled(cells: Iterable[Any]) -> int:
    return sum(bool(cell.strip() if isinstance(cell, str) else cell) for cell in cells)


def unix_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def tidy(cell: object) -> str:
    """Remove what depends on the program that saved the file."""
    # Joining files leaves a byte-order mark at the start of each part.
    return unicodedata.normalize("NFC", unix_line_ends(str(cell))).lstrip("\ufeff").strip()
