"""Checks of a task's texts: damaged characters, conflicting labels, and duplicates that leak across groups."""

import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import pairwise

from probesweep.tasks.files.table import InputFile, TaskTable, TypedValue, counted, quoted
from probesweep.tasks.rows import TaskRows

_SURROGATE = re.compile("[\ud800-\udfff]")
_SUSPICIOUS_CHARACTERS = {
    re.compile(r"\ufffd|Ã[\x80-\xbf]|â€|^#(NAME\?|VALUE!|REF!|DIV/0!)$"): (
        "looks damaged by a wrong `encoding` or by a spreadsheet"
    ),
    re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\xa0\xad\u200b\ufeff]"): (
        "holds no-break spaces or control characters, which change the tokens"
    ),
}

# Two texts are near-duplicates if their sets of word bigrams have at least this Jaccard similarity.
MIN_SIMILARITY = 0.8
# MinHash then proposes 99% of the pairs at that similarity, and 12% of those at half of it.
_BANDS = 12
_HASHES_PER_BAND = 5
# A text is compared with this many others in its bucket, which bounds the work however many texts are alike.
_NEIGHBOURS = 3
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\s\u3000-\u9fff!-/:-@\[-`{-~¡¿«»\u2010-\u205e\uff01-\uff0f\uff1f]+")


def check_texts(table: TaskTable, rows: TaskRows) -> None:
    """Row n of `table` must be the origin of the task's row n."""
    file = table.file
    texts, groups, locations = _texts_to_check(table, rows)
    file.check_limits(**{"characters in one text": max(map(len, texts))})
    _check_characters(file, texts, locations)
    if rows.swaps:
        others = [f"{''.join(swap.source)}{swap.base_next}{swap.source_next}" for swap in rows.swaps]
        _check_characters(file, others, table.locations)
    _warn_of_typed_texts(table)
    # An interchange task's sentences come from a template, so they are all alike. Only exact copies count there.
    if duplicates := (_copies if rows.swaps else near_duplicates)(texts, groups):
        copy, original = next(iter(duplicates.items()))
        file.warn(
            f"{counted(len(duplicates), 'duplicate or near-duplicate text')} across groups, starting with "
            f"{quoted(texts[copy])}, which is like {quoted(texts[original])} of {locations[original]}. All are kept. "
            "A probe can recognise a copy without learning the task, so delete copies or give them one `group`.",
            locations[copy],
        )
    if not rows.spans:
        _warn_of_conflicting_labels(table, texts, rows.labels)


def _check_characters(file: InputFile, texts: list[str], locations: list[str]) -> None:
    for text, location in zip(texts, locations, strict=True):
        if _SURROGATE.search(text):
            raise file.error("the text holds half of a character, as in a cut-off emoji. Delete it.", location)
    for pattern, problem in _SUSPICIOUS_CHARACTERS.items():
        if found := [index for index, text in enumerate(texts) if pattern.search(text)]:
            first = found[0]
            file.warn(f"{quoted(texts[first])} {problem} ({counted(len(found), 'text')} in all).", locations[first])


def _texts_to_check(table: TaskTable, rows: TaskRows) -> tuple[list[str], list[int], list[str]]:
    """Each text once for each group that uses it, with that group and the location of its first row."""
    locations: dict[tuple[int, int], str] = {}
    for row, group in enumerate(rows.groups):
        locations.setdefault((rows.text_of(row), group), table.locations[row])
    texts = rows.texts
    if rows.text_pairs:
        texts = [f"{first}\t{second}" for first, second in zip(rows.texts, rows.text_pairs, strict=True)]
    return [texts[index] for index, _ in locations], [group for _, group in locations], list(locations.values())


def _warn_of_typed_texts(table: TaskTable) -> None:
    typed = []
    for role in ("text", "good", "bad"):
        for row, cell in enumerate(table.cells.get(role, ())):
            if isinstance(cell, TypedValue):
                typed.append((cell, row))
    if typed:
        cell, row = typed[0]
        table.file.warn(
            f"the text {quoted(cell)} is stored as a number, date or boolean "
            f"({counted(len(typed), 'text')} in all). Store it as text if its spelling has changed.",
            table.locations[row],
        )


def _warn_of_conflicting_labels(table: TaskTable, texts: list[str], labels: list[int]) -> None:
    first_labels: dict[str, int] = {}
    conflicts: dict[str, str] = {}
    for text, label, location in zip(texts, labels, table.locations, strict=True):
        if first_labels.setdefault(text, label) != label:
            conflicts.setdefault(text, location)
    if conflicts:
        message = f"{counted(len(conflicts), 'text')} with conflicting labels, starting with this one. All are kept."
        table.file.warn(message, next(iter(conflicts.values())))


def _copies(texts: Sequence[str], groups: Sequence[int]) -> dict[int, int]:
    """Map each text's index to that of the same text in an earlier group."""
    originals: dict[int, int] = {}
    first_indices: dict[str, int] = {}
    for index, text in enumerate(texts):
        original = first_indices.setdefault(text, index)
        if groups[original] != groups[index]:
            originals[index] = original
    return originals


def near_duplicates(texts: Sequence[str], groups: Sequence[int]) -> dict[int, int]:
    """Map each text's index to that of an earlier text in another group that is the same or nearly so.

    Case, spacing and punctuation are ignored.
    """
    in_words = [" ".join(_WORD.findall(text.casefold())) or text for text in texts]
    originals = _copies(in_words, groups)
    first_indices: dict[str, int] = {}
    for index, words in enumerate(in_words):
        first_indices.setdefault(words, index)
    distinct = list(first_indices)
    indices = list(first_indices.values())
    for earlier, later in set(_candidate_pairs(distinct)):
        original = indices[earlier]
        copy = indices[later]
        if groups[original] != groups[copy] and original < originals.get(copy, copy):
            one = _bigrams(distinct[earlier])
            other = _bigrams(distinct[later])
            if len(one & other) >= MIN_SIMILARITY * len(one | other):
                originals[copy] = original
    return dict(sorted(originals.items()))


def _bigrams(words: str) -> set[str]:
    return set(map(" ".join, pairwise(words.split()))) or {words}


def _candidate_pairs(texts: list[str]) -> Iterator[tuple[int, int]]:
    """MinHash: the pairs of texts whose smallest bigram hash agrees under every hash function of some band."""
    import numpy as np

    hashes_by_text = [np.array([zlib.crc32(pair.encode()) for pair in _bigrams(text)], np.uint64) for text in texts]
    hashes = np.concatenate(hashes_by_text)
    text_starts = np.cumsum([0, *map(len, hashes_by_text)])[:-1]
    for band in np.random.default_rng(0).integers(2**63, size=(_BANDS, _HASHES_PER_BAND), dtype=np.uint64):
        # Multiplying by an odd number permutes the 64-bit integers, so each factor is one hash function.
        buckets = sum(np.minimum.reduceat(hashes * (2 * factor + 1), text_starts) for factor in band)
        order = np.argsort(buckets, kind="stable")
        sorted_buckets = np.sort(buckets)
        for distance in range(1, _NEIGHBOURS + 1):
            same = np.flatnonzero(sorted_buckets[distance:] == sorted_buckets[:-distance])
            yield from zip(order[same].tolist(), order[same + distance].tolist(), strict=True)
