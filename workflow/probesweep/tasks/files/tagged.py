"""Tasks on tagged words: a row for each word, entity or arc, and a group for each sentence."""

import re
from itertools import accumulate
from typing import NamedTuple

from probesweep.tasks.examples import Span
from probesweep.tasks.files import limits
from probesweep.tasks.files.source import counted, listed
from probesweep.tasks.files.table import Table, tidy
from probesweep.tasks.rows import TaskRows

Stretch = tuple[int, int]  # of a text's characters

# BIO, and its variants that also mark an entity's last word (E, L) and an entity of one word (S, U).
_ENTITY_TAG = re.compile(r"[BIESLU][-_].+", re.IGNORECASE)
_NO_TAG = ("", "_", "-100")
_TABLE_KEYS = ("text_pair", "span", "target", "good", "ordered", "bins", "rows_per_class")


class Sentence(NamedTuple):
    text: str
    stretches: list[Stretch]
    rows: list[tuple[list[int], str]]  # the stretches whose vectors a row joins, and its tag


def is_tagged(table: Table) -> bool:
    first = [table.cells[part][0] for part in ("text", "label") if table.cells.get(part)]
    return "sentence" in table.cells or [type(cell) for cell in first] == [list, list]


def tagged_rows(table: Table) -> tuple[Table, TaskRows]:
    """The task's rows, and the table's row that each came from."""
    source = table.source
    if unused := [key for key in _TABLE_KEYS if getattr(source.spec, key)]:
        raise source.error(f"it holds tagged words, for which `{unused[0]}` has no meaning. Remove that key.")
    unlabelled = {str(tag) for tag in source.spec.unlabelled or ()}
    texts: list[str] = []
    spans: list[Span] = []
    found: list[tuple[int, list[int], str]] = []
    lost: list[str] = []
    for origin, sentence in enumerate(table.cells.get("sentence") or _sentences(table)):
        whole = [index for index, (start, end) in enumerate(sentence.stretches) if start < end]
        numbers = dict(zip(whole, range(len(spans), len(spans) + len(whole)), strict=True))
        for picks, tag in sentence.rows:
            if not all(pick in numbers for pick in picks):
                lost.append(table.places[origin])
            elif tag not in unlabelled:
                found.append((origin, [numbers[pick] for pick in picks], tag))
        spans += [(len(texts), start, end) for start, end in sentence.stretches if start < end]
        texts += [sentence.text] if whole else []
    if lost:
        source.warn(f"left out {counted(len(lost), 'empty token')}, the first in the sentence here.", lost[0])
    classes = {tag: index for index, tag in enumerate(sorted({tag for _, _, tag in found}))}
    limits.check(source, rows=len(found), classes=len(classes))
    if alike := [tag for tag in classes if tag != tag.upper() and tag.upper() in classes]:
        source.warn(f"the tags {listed(alike, 10)} also occur in capitals, as other classes. Check their case.")
    groups: dict[int, int] = {}
    picks_by_row = [picks for _, picks, _ in found]
    return table.take([origin for origin, _, _ in found]), TaskRows(
        texts=texts,
        labels=[classes[tag] for _, _, tag in found],
        classes=list(classes),
        groups=[groups.setdefault(origin, len(groups)) for origin, _, _ in found],
        spans=spans,
        picks=None if picks_by_row == [[index] for index in range(len(spans))] else picks_by_row,
    )


def _sentences(table: Table) -> list[Sentence]:
    """From lists of tokens and tags. The model reads the tokens with a space between them."""
    pairs = []
    for tokens, tags, place in zip(table.cells["text"], table.cells["label"], table.places, strict=True):
        if not (isinstance(tokens, list) and isinstance(tags, list) and len(tokens) == len(tags)):
            raise table.source.error("the tokens and their tags must be two lists of one length.", place)
        pairs.append([["" if cell is None else tidy(cell) for cell in cells] for cells in (tokens, tags)])
    if all(token.isdecimal() for tokens, _ in pairs for token in tokens):
        raise table.source.error(f"{table.column('text')} holds only numbers. Set `text` to the column of words.")
    kinds = {tag for _, tags in pairs for tag in tags} - {"O", *_NO_TAG}
    marked = set(filter(_ENTITY_TAG.fullmatch, kinds))
    entities = any(tag[0] in "BIbi" for tag in marked) and len(marked) > len(kinds) / 2
    if entities and (others := kinds - marked - {"o"}):
        place = next(place for (_, tags), place in zip(pairs, table.places, strict=True) if others & set(tags))
        raise table.source.error(f"among BIO tags, {listed(sorted(others), 10)} lack a prefix such as B-.", place)
    sentences = []
    for tokens, tags in pairs:
        starts = [0, *accumulate(len(token) + bool(token) for token in tokens)]
        runs = _entities(tags) if entities else [(n, n, tag) for n, tag in enumerate(tags)]
        stretches = [(starts[first], starts[last + 1] - 1) for first, last, _ in runs]
        rows = [([n], tag) for n, (_, _, tag) in enumerate(runs) if tag not in _NO_TAG]
        sentences.append(Sentence(" ".join(filter(None, tokens)), stretches, rows))
    return sentences


def _entities(tags: list[str]) -> list[tuple[int, int, str]]:
    """The first word, last word and type of each. An I- that continues nothing begins an entity, as in IOB1."""
    entities: list[tuple[int, int, str]] = []
    unfinished = None
    for index, tag in enumerate(tags):
        mark, kind = tag[:1].upper(), "" if tag in _NO_TAG else tag[2:]
        if kind and mark in "IEL" and kind == unfinished:
            entities[-1] = (entities[-1][0], index, kind)
        elif kind:
            entities.append((index, index, kind))
        unfinished = kind if mark in "BI" else None
    return entities
