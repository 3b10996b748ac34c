"""The rows of an interchange task: two sentences in aligned regions, and the word that should follow each."""

import unicodedata
from itertools import pairwise

from probesweep.tasks.files.table import TaskTable, counted, quoted, quoted_list
from probesweep.tasks.rows import Swap, TaskRows, from_swaps

# At the start of a sentence, this text stands for the model's own start token.
START_MARK = "<|endoftext|>"


def swap_rows(table: TaskTable, splits: list[str] | None) -> TaskRows:
    types = table.values("label")
    if len(set(types)) != 2:
        raise table.file.error(
            f"{table.describe('label')} has the values {quoted_list(sorted(set(types)), 5)}. An interchange task needs "
            "exactly two, because it exchanges one type of sentence for the other. Make a task for each two."
        )
    # White space matters here, so the cleaned values serve only to refuse empty cells.
    table.values("base_next")
    table.values("source_next")
    start_token = _regions(table, "base", 0)[0].startswith(START_MARK)
    swaps = [_read_swap(table, row, start_token) for row in range(len(table))]
    _check_alignment(table, swaps)
    _warn_of_missing_spaces(table, swaps)
    return from_swaps(swaps, types, splits, start_token)


def _regions(table: TaskTable, role: str, row: int) -> list[str]:
    cell = table.cells[role][row]
    if not (isinstance(cell, list) and cell and all(isinstance(region, str) for region in cell)):
        raise table.file.error(
            f'{table.describe(role)} must hold a list of regions, such as ["The", " cats", " near me"]. '
            "Save the task as JSON, JSON Lines or Parquet.",
            table.locations[row],
        )
    return [unicodedata.normalize("NFC", region) for region in cell]


def _read_swap(table: TaskTable, row: int, start_token: bool) -> Swap:
    location = table.locations[row]
    base, source = _regions(table, "base", row), _regions(table, "source", row)
    for regions in (base, source):
        if regions[0].startswith(START_MARK) != start_token:
            raise table.file.error(f"only some sentences begin with {START_MARK}. Give it to all or none.", location)
        regions[0] = regions[0].removeprefix(START_MARK)
        if not "".join(regions).strip():
            raise table.file.error("a sentence is empty here. Fill it in, or delete the row.", location)
    base_next, source_next = (
        unicodedata.normalize("NFC", table.cells[key][row]) for key in ("base_next", "source_next")
    )
    if base == source or base_next == source_next:
        what = "sentence" if base == source else "next word"
        raise table.file.error(f"the base and the source have the same {what}. Change or delete the row.", location)
    return Swap(base=base, source=source, base_next=base_next, source_next=source_next)


def _check_alignment(table: TaskTable, swaps: list[Swap]) -> None:
    expected = len(swaps[0].base)
    for swap, location in zip(swaps, table.locations, strict=True):
        if len(swap.base) != expected or len(swap.source) != expected:
            raise table.file.error(
                f"the regions do not align: the base has {len(swap.base)} and the source {len(swap.source)}, and "
                f'the first sentence has {expected}. Give every sentence as many, with "" for an empty one.',
                location,
            )


def _runs_together(pieces: list[str]) -> str | None:
    """The first two pieces that join within a word. Scripts without capital letters often have no spaces."""
    for before, after in pairwise(filter(None, pieces)):
        if all(letter.islower() or letter.isupper() for letter in (before[-1], after[0])):
            return before + after
    return None


def _warn_of_missing_spaces(table: TaskTable, swaps: list[Swap]) -> None:
    found = []
    for swap, location in zip(swaps, table.locations, strict=True):
        for next_word in (swap.base_next, swap.source_next):
            if joined := _runs_together([*swap.base, next_word]) or _runs_together(swap.source):
                found.append((joined, location))
                break
    if found:
        joined, location = found[0]
        table.file.warn(
            f"regions and next words are joined as they are, which gives {quoted(joined)} here "
            f"({counted(len(found), 'row')} in all). Unless that is one word, begin the second part with a space.",
            location,
        )
