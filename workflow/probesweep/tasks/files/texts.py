"""A column of texts, and the doubts that texts can raise."""

import re
from collections.abc import Callable

from probesweep.tasks.files.source import Source, counted, shown
from probesweep.tasks.files.table import Table, Typed
from probesweep.tasks.rows import TaskRows

_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
_INVISIBLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\xa0\xad\u200b\ufeff]")
_DAMAGE = re.compile(r"\ufffd|Ã[\x80-\xbf]|â€|^#(NAME\?|VALUE!|REF!|DIV/0!)$")


def read_texts(table: Table, column: int) -> list[str]:
    texts = table.values(column)
    for index, text in enumerate(texts):
        if _HALF_CHARACTER.search(text):
            raise table.source.error(
                "the text holds half of a character, as in a cut-off emoji. Delete that \\ud... escape.",
                table.place(index),
            )
    if damaged := [index for index, text in enumerate(texts) if _DAMAGE.search(text)]:
        table.source.warn(
            f"{shown(texts[damaged[0]])} looks damaged by a wrong `encoding` or by a spreadsheet "
            f"({counted(len(damaged), 'text')} in all). Compare it with the original.",
            table.place(damaged[0]),
        )
    if hidden := [(index, match[0]) for index, text in enumerate(texts) if (match := _INVISIBLE.search(text))]:
        table.source.warn(
            f"no-break spaces or control characters, here U+{ord(hidden[0][1]):04X}, are kept in "
            f"{counted(len(hidden), 'text')}. They change the tokens, so replace any that are not meant.",
            table.place(hidden[0][0]),
        )
    if typed := [index for index, cell in enumerate(table.cells(column)) if isinstance(cell, Typed)]:
        table.source.warn(
            f"the text {shown(texts[typed[0]])} is stored as a number, date or truth value "
            f"({counted(len(typed), 'text')} in all). Store it as text if its spelling has changed.",
            table.place(typed[0]),
        )
    return texts


def warn_of_duplicates(source: Source, rows: TaskRows, place: Callable[[int], str]) -> None:
    first_rows: dict[str, int] = {}
    pairs = [(index, first_rows.setdefault(text, index)) for index, text in enumerate(rows.texts)]
    repeats = [(index, first) for index, first in pairs if index != first]
    if repeats:
        index, first = repeats[0]
        source.warn(
            f"{counted(len(repeats), 'duplicate text')}, starting with this repeat of {place(first)}. "
            "All are kept. Copies in different groups can inflate scores, so delete or group them.",
            place(index),
        )
    if conflicts := [(index, first) for index, first in repeats if rows.labels[index] != rows.labels[first]]:
        index, first = conflicts[0]
        source.warn(
            f"{counted(len({first for _, first in conflicts}), 'text')} with conflicting labels, starting "
            f"with this one, which {place(first)} labels differently. All are kept.",
            place(index),
        )
