"""Tasks on a span of each text, which the column `span` gives by position or the column `target` by its words."""

import re
from collections import defaultdict
from dataclasses import replace

import regex

from probesweep.scripts import is_inside_a_word
from probesweep.tasks.files.table import TaskTable, clean, counted, quoted
from probesweep.tasks.rows import TaskRows, number_by_appearance

# Character offsets: the start and end of a span, or of each of its pieces if it has gaps.
Edges = tuple[int, ...]

_LIST_OF_INTEGERS = re.compile(r"[\[(]?\s*(-?\d{1,18}(\.0+)?([\s,;]+|(?=[\])]|$)))*[\])]?")
_INTEGER = re.compile(r"(?<![.\d])-?\d{1,18}")
_ROWS_NAMED = 10
MOST_CUT_SHARE = 0.05  # of the spans may cut a word without a warning, since a real data set has a few that do


class _NoSpanError(Exception):
    """A row has no usable span. The message completes "left out 3 rows whose ..."."""


def find_span_edges(table: TaskTable) -> TaskTable:
    """Add the column `span_edges`. Rows without a usable span are left out, with a warning."""
    texts = table.values("text")
    targets = table.values("target") if "target" in table.cells else None
    edges: dict[int, Edges] = {}
    left_out = defaultdict(list)
    for row, text in enumerate(texts):
        try:
            if targets:
                edges[row] = _target_edges(text, targets[row])
            elif table.file.spec.span_unit == "words":
                edges[row] = _word_edges(text, _read_positions(table, row))
            else:
                edges[row] = _character_edges(table.cells["text"][row], _read_positions(table, row))
        except _NoSpanError as reason:
            left_out[str(reason)].append(table.locations[row])

    for why, locations in left_out.items():
        lines = [location.rpartition(", ")[2] for location in locations[1:_ROWS_NAMED]]
        which = ", ".join(["this one", *lines]) + (" and more" if len(locations) > _ROWS_NAMED else "")
        message = f"left out {counted(len(locations), 'row')} whose {why}: {which}."
        if not edges:
            raise table.file.error(f"{message} No row is left. Check `span` or `target`.", locations[0])
        table.file.warn(message, locations[0])
    if table.file.spec.span_unit == "characters":
        _check_offsets(table, texts, edges)
    if with_gaps := [row for row in edges if len(edges[row]) > 2]:
        table.file.warn(
            f"the words that `span` lists are not adjacent in {counted(len(with_gaps), 'row')}, of which this is the "
            "first. The words between them are not part of the span. For a start and an end, give `span` two columns.",
            table.locations[with_gaps[0]],
        )
    kept = table.take(list(edges))
    return replace(kept, cells=kept.cells | {"span_edges": list(edges.values())})


def add_spans(table: TaskTable, rows: TaskRows) -> TaskRows:
    """Turn rows on whole texts into rows on spans. Rows on one sentence share its text, and form a group."""
    splits = table.values("split") if "split" in table.cells else [""] * len(table)
    sentences = list(zip(rows.texts, splits, strict=True))
    text_indices = number_by_appearance(sentences)
    row_spans = list(zip(text_indices, table.cells["span_edges"], strict=True))
    # Each distinct span is embedded once, and spans are in the order of their texts.
    distinct = sorted(set(row_spans))
    spans = []
    gaps = []
    for example, (text_index, edges) in enumerate(distinct):
        spans.append((text_index, edges[0], edges[-1]))
        inner = edges[1:-1]
        gaps += [(example, start, end) for start, end in zip(inner[::2], inner[1::2], strict=True)]
    example_of = {span: example for example, span in enumerate(distinct)}
    return replace(
        rows,
        texts=[text for text, _ in dict.fromkeys(sentences)],
        groups=text_indices,
        spans=spans,
        gaps=gaps or None,
        picks=None if row_spans == distinct else [[example_of[span]] for span in row_spans],
    )


def _read_positions(table: TaskTable, row: int) -> list[int]:
    """A row's start and end in characters, or the indices of all its words."""
    cells = [table.cells[role][row] for role in ("span", "span_end") if role in table.cells]
    written = " ".join(" ".join(map(str, cell)) if isinstance(cell, list) else clean(cell) for cell in cells).strip()
    numbers = [int(number) for number in _INTEGER.findall(written)]
    in_words = table.file.spec.span_unit == "words"
    is_range = len(cells) == 2 or not in_words
    if not _LIST_OF_INTEGERS.fullmatch(written) or (is_range and len(numbers) not in (0, 2)):
        expected = "a start and an end, such as [4, 9]" if is_range else "word numbers, such as [7, 8]"
        raise table.file.error(f"{quoted(written)} is not a span. Write {expected}.", table.locations[row])
    if not numbers or (is_range and numbers[0] >= numbers[1]):
        raise _NoSpanError("span is empty")
    if is_range and in_words:
        # A huge range would fill the memory. Cut to this length, it still reaches beyond the text.
        longest = len(table.cells["text"][row]) + 1
        return list(range(numbers[0], numbers[1])[:longest])
    return numbers


def _word_edges(text: str, indices: list[int]) -> Edges:
    words = list(re.finditer(r"\S+", text))
    if min(indices) < 0 or max(indices) >= len(words):
        raise _NoSpanError("span lies outside the text")
    starts = [words[index].start() for index in set(indices) if index - 1 not in indices]
    ends = [words[index].end() for index in set(indices) if index + 1 not in indices]
    return tuple(sorted(starts + ends))


def _character_edges(raw_text: str, positions: list[int]) -> Edges:
    """The user counts characters in the raw text, and cleaning the text moves them."""
    start, end = positions
    if start < 0 or end > len(raw_text):
        raise _NoSpanError("span lies outside the text")
    inside = clean(raw_text[start:end])
    if not inside:
        raise _NoSpanError("span is empty")
    clean_end = len(clean(raw_text[:end]))
    return max(clean_end - len(inside), 0), clean_end


def _target_edges(text: str, target: str) -> Edges:
    """Where the target occurs as a whole word. Case is ignored only if there is no exact match."""
    for flags in (0, regex.IGNORECASE):
        matches = regex.finditer(regex.escape(target), text, flags, overlapped=True)
        found: list[Edges] = [match.span() for match in matches if not _cuts_a_word(text, *match.span())]
        if found:
            break
    if not found:
        raise _NoSpanError("target is not a word of the text")
    # Occurrences that overlap count as one, as in "ha ha" within "ha ha ha".
    if found[-1][0] >= found[0][1]:
        raise _NoSpanError("target occurs more than once")
    return found[0]


def _cuts_a_word(text: str, start: int, end: int) -> bool:
    return is_inside_a_word(text, start) or is_inside_a_word(text, end)


def _check_offsets(table: TaskTable, texts: list[str], edges: dict[int, Edges]) -> None:
    """Offsets that were counted in another way than the documented one cut most of their words."""
    cutting = [row for row, (start, end) in edges.items() if _cuts_a_word(texts[row], start, end)]
    if len(cutting) > MOST_CUT_SHARE * len(edges):
        row = cutting[0]
        table.file.warn(
            f"{len(cutting):,} of the {len(edges):,} spans begin or end inside a word, such as "
            f"{quoted(texts[row][slice(*edges[row])])}. Unless you mean parts of words, correct the offsets: they "
            "count characters (not bytes, and two for a Windows line end) from 0, and the end is not included.",
            table.locations[row],
        )
