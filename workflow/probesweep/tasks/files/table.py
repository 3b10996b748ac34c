"""The form that every format is read into."""

import unicodedata
from dataclasses import dataclass
from typing import NamedTuple

from probesweep.tasks.files import limits
from probesweep.tasks.files.source import Source, counted, shown


class Typed(str):
    """The spelling of a value that the file stores as a number, a truth value or a date."""

    __slots__ = ()


class Unusable(str):
    """Says why a cell has no plain value. That is a fault only in a column that the task uses."""

    __slots__ = ()


NESTED = Unusable("holds a list, an object or bytes. Put one plain value in it.")


class Row(NamedTuple):
    number: int  # as an editor or a spreadsheet shows it
    cells: list[str]


@dataclass(frozen=True)
class Table:
    source: Source
    columns: list[str]
    rows: list[Row]
    unit: str  # what a row's number counts: line, row or record

    def place(self, index: int) -> str:
        return f"{self.unit} {self.rows[index].number}"

    def cells(self, column: int) -> list[str]:
        return [row.cells[column] if column < len(row.cells) else "" for row in self.rows]

    def values(self, column: int) -> list[str]:
        """A column that the task uses: tidied, and with a value in every row."""
        name = shown(self.columns[column])
        cells = self.cells(column)
        # Parquet and xlsx store a repeated text once, so their own sizes do not bound this.
        limits.check_bytes(self.source, sum(map(len, cells)), f"the column {name}")
        for index, cell in enumerate(cells):
            if isinstance(cell, Unusable):
                raise self.source.error(f"the cell in the column {name} {cell}", self.place(index))
        values = [tidy(cell) for cell in cells]
        if empty := values.count(""):
            raise self.source.error(
                f"the column {name} is empty here ({counted(empty, 'row')} in all). Fill it in, or delete the row.",
                self.place(values.index("")),
            )
        return values


def is_blank(cells: list[str]) -> bool:
    return not any(map(str.strip, cells))


def unix_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def tidy(cell: str) -> str:
    """Remove what depends on the program that saved the file."""
    # Joining files leaves a byte-order mark at the start of each part.
    return unicodedata.normalize("NFC", unix_line_ends(str(cell))).lstrip("\ufeff").strip()
