"""The stretch of its text that a table's row is about, from `span` or `target`."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

from probesweep.tasks.files.source import counted, shown
from probesweep.tasks.files.table import Table, tidy
from probesweep.tasks.files.tagged import Stretch
from probesweep.tasks.rows import TaskRows

_NUMBERS = re.compile(r"[\[(]?\s*(-?\d{1,18}(\.0+)?([\s,;]+|(?=[\])]|$)))*[\])]?")
# A word may begin or end anywhere in the scripts that are written without spaces.
_LETTER = r"[^\W\u0e00-\u109f\u1780-\u17ff\u2e80-\ud7ff\uf900-\ufaff]"


class _LostError(Exception):
    """Says why a row has no stretch."""


def with_stretches(table: Table) -> Table:
    """The rows that have one, with its edges in the column `stretch`. The others are counted and named."""
    texts = table.values("text")
    targets = table.values("target") if "target" in table.cells else None
    stretches: dict[int, tuple[int, ...]] = {}
    lost = defaultdict(list)
    for index, text in enumerate(texts):
        try:
            if targets:
                stretches[index] = _of_target(text, targets[index])
            elif table.source.spec.span_unit == "words":
                stretches[index] = _of_words(text, _numbers(table, index))
            else:
                stretches[index] = _of_characters(table.cells["text"][index], _numbers(table, index))
        except _LostError as reason:
            lost[str(reason)].append(table.places[index])
    for why, places in lost.items():
        more = ", ".join(place.rpartition(", ")[2] for place in places[1:10]) + (" and more" * (len(places) > 10))
        message = f"left out {counted(len(places), 'row')} whose {why}: this one{more and ', '}{more}."
        if not stretches:
            raise table.source.error(f"{message} None is left.", places[0])
        table.source.warn(message, places[0])
    if gapped := [index for index, edges in stretches.items() if len(edges) > 2]:
        table.source.warn(
            f"the words that `span` lists are not neighbours in {counted(len(gapped), 'row')}, of which this is the "
            "first. Those between them are no part of it. For a start and an end, give `span` two columns.",
            table.places[gapped[0]],
        )
    kept = table.take(list(stretches))
    return replace(kept, cells=kept.cells | {"stretch": list(stretches.values())})


def on_spans(table: Table, rows: TaskRows) -> TaskRows:
    """Rows on one sentence share its text, and are a group."""
    numbers: dict[tuple[str, str], int] = {}
    splits = table.values("split") if "split" in table.cells else [""] * len(table)
    groups = [numbers.setdefault(key, len(numbers)) for key in zip(rows.texts, splits, strict=True)]
    wanted = [(text, *edges) for text, edges in zip(groups, table.cells["stretch"], strict=True)]
    examples = {example: index for index, example in enumerate(sorted(set(wanted)))}
    gaps = [(index, one[n], one[n + 1]) for one, index in examples.items() for n in range(2, len(one) - 1, 2)]
    return replace(
        rows,
        texts=[text for text, _ in numbers],
        groups=groups,
        spans=[(example[0], example[1], example[-1]) for example in examples],
        gaps=gaps or None,
        picks=None if wanted == list(examples) else [[examples[example]] for example in wanted],
    )


def _numbers(table: Table, index: int) -> list[int]:
    cells: list[Any] = [table.cells[part][index] for part in ("span", "span_end") if part in table.cells]
    written = " ".join(" ".join(map(str, cell)) if isinstance(cell, list) else tidy(cell) for cell in cells).strip()
    numbers = [int(number) for number in re.findall(r"(?<![.\d])-?\d{1,18}", written)]
    two_ends = len(cells) == 2 or table.source.spec.span_unit == "characters"
    if not _NUMBERS.fullmatch(written) or (two_ends and len(numbers) not in (0, 2)):
        expected = "a start and an end, such as [4, 9]" if two_ends else "word numbers, such as [7, 8]"
        raise table.source.error(f"{shown(written)} is not a span. Write {expected}.", table.places[index])
    if not numbers or (two_ends and numbers[0] >= numbers[1]):
        raise _LostError("span is empty")
    if len(cells) == 2 and table.source.spec.span_unit == "words":
        return list(range(numbers[0], numbers[1])[: len(table.cells["text"][index]) + 1])
    return numbers


def _of_words(text: str, numbers: list[int]) -> tuple[int, ...]:
    words = list(re.finditer(r"\S+", text))
    if min(numbers) < 0 or max(numbers) >= len(words):
        raise _LostError("span lies outside the text")
    starts = [words[number].start() for number in set(numbers) if number - 1 not in numbers]
    ends = [words[number].end() for number in set(numbers) if number + 1 not in numbers]
    return tuple(sorted(starts + ends))


def _of_characters(written: str, ends: list[int]) -> Stretch:
    """The ends count in the text as it is written, and tidying it moves them."""
    start, end = ends
    if start < 0 or end > len(written):
        raise _LostError("span lies outside the text")
    if not (inside := tidy(written[start:end])):
        raise _LostError("span is empty")
    end = len(tidy(written[:end]))
    return max(end - len(inside), 0), end


def _of_target(text: str, target: str) -> Stretch:
    before, after = (_LETTER if re.match(_LETTER, edge) else "(?!)" for edge in (target[0], target[-1]))
    pattern = f"(?<!{before}){re.escape(target)}(?!{after})"
    found = list(re.finditer(pattern, text)) or list(re.finditer(pattern, text, re.IGNORECASE))
    if len(found) != 1:
        raise _LostError("target occurs more than once" if found else "target is not a word of the text")
    return found[0].span()
