"""Tasks on tagged words, with a row for each word, entity or arc, and a group for each sentence.

The words come from a treebank, from lists of tokens and tags, or from token lines.
"""

import re
from dataclasses import replace
from itertools import accumulate, groupby
from typing import Any, NamedTuple

from probesweep.tasks.files.table import TaskTable, clean, counted, quoted_list
from probesweep.tasks.files.values import read_values
from probesweep.tasks.rows import CharacterRange, Span, TaskRows, number_by_appearance

# BIO, and its variants that also mark an entity's middle (M), its last word (E, L), and one of a single word (S, U, W).
_ENTITY_TAG = re.compile(r"[BIMESLUW][-_].+", re.IGNORECASE)
_NO_TAG = ("", "_", "-100")
_INAPPLICABLE_KEYS = ("text_pair", "span", "target", "good", "ordered", "bins")


class TaggedSentence(NamedTuple):
    text: str
    ranges: list[CharacterRange]  # of its words or entities
    rows: list[tuple[list[int], str]]  # each row's indices into `ranges` (two for an arc), and its tag


def join_into_sentences(table: TaskTable) -> TaskTable:
    """From a row per token to a row per sentence. An empty line, a new group or a new split ends a sentence."""
    columns = [table.cells[role] for role in ("block", "group", "split") if role in table.cells]
    keys = list(zip(*columns, strict=True))
    sentence_rows = [list(rows) for _, rows in groupby(range(len(table)), lambda row: keys[row])]
    sentences = table.take([rows[0] for rows in sentence_rows])
    lists = {}
    for role in ("text", "label"):
        lists[role] = [table.cells[role][rows[0] : rows[-1] + 1] for rows in sentence_rows]
    return replace(sentences, cells=sentences.cells | lists)


def is_tagged(table: TaskTable) -> bool:
    if "sentence" in table.cells:
        return True
    return all(table.cells.get(role) and isinstance(table.cells[role][0], list) for role in ("text", "label"))


def tagged_rows(table: TaskTable) -> tuple[TaskTable, TaskRows]:
    """The task's rows, and a table that repeats each sentence once for each of its rows."""
    file = table.file
    for key in _INAPPLICABLE_KEYS:
        if getattr(file.spec, key):
            raise file.error(f"it holds tagged words, for which `{key}` has no meaning. Remove that key.")
    unlabelled = {str(tag) for tag in file.spec.unlabelled or ()}
    texts: list[str] = []
    spans: list[Span] = []
    # These three have an entry for each row.
    origins = []
    picks = []
    tags = []
    empty_tokens = []
    for origin, sentence in enumerate(table.cells.get("sentence") or _sentences_from_lists(table)):
        example_of = {}
        for index, (start, end) in enumerate(sentence.ranges):
            if start < end:
                example_of[index] = len(spans)
                spans.append((len(texts), start, end))
        if example_of:
            texts.append(sentence.text)
        for indices, tag in sentence.rows:
            if not all(index in example_of for index in indices):
                empty_tokens.append(table.locations[origin])
            elif tag not in unlabelled:
                origins.append(origin)
                picks.append([example_of[index] for index in indices])
                tags.append(tag)
    if empty_tokens:
        message = f"left out {counted(len(empty_tokens), 'empty token')}, of which the first is in this sentence."
        file.warn(message, empty_tokens[0])

    table = table.take(origins)
    labels, classes = _read_tags(table, tags)
    rows = TaskRows(
        texts=texts,
        labels=labels,
        classes=classes,
        groups=number_by_appearance(origins),
        spans=spans,
        picks=None if picks == [[example] for example in range(len(spans))] else picks,
    )
    return table, rows


def _read_tags(table: TaskTable, tags: list[str]) -> tuple[list[Any], list[str]]:
    """The labels and classes of `TaskRows`. `table` has a row for each tag."""
    file = table.file
    file.check_limits(rows=len(tags))
    if file.spec.value is not None:
        return read_values(replace(table, cells={"label": tags})), []
    class_of = {tag: index for index, tag in enumerate(sorted(set(tags)))}
    file.check_limits(classes=len(class_of))
    if lowercase := [tag for tag in class_of if tag != tag.upper() and tag.upper() in class_of]:
        file.warn(f"the tags {quoted_list(lowercase, 10)} also occur in capitals, as other classes. Check their case.")
    return [class_of[tag] for tag in tags], list(class_of)


def _sentences_from_lists(table: TaskTable) -> list[TaggedSentence]:
    """The model reads each sentence's tokens with a space between them."""
    token_lists = []
    tag_lists = []
    for tokens, tags, location in zip(table.cells["text"], table.cells["label"], table.locations, strict=True):
        if not (isinstance(tokens, list) and isinstance(tags, list) and len(tokens) == len(tags)):
            raise table.file.error("the tokens and their tags must be two lists of the same length.", location)
        token_lists.append(["" if token is None else clean(token) for token in tokens])
        tag_lists.append(["" if tag is None else clean(tag) for tag in tags])
    if all(token.isdecimal() for tokens in token_lists for token in tokens):
        raise table.file.error(f"{table.describe('text')} holds only numbers. Set `text` to the column of words.")

    marks_entities = _marks_entities(table, tag_lists)
    sentences = []
    for tokens, tags in zip(token_lists, tag_lists, strict=True):
        starts = [0, *accumulate(len(token) + 1 if token else 0 for token in tokens)]
        units = _entities(tags) if marks_entities else [(index, index, tag) for index, tag in enumerate(tags)]
        ranges = [(starts[first], starts[last + 1] - 1) for first, last, _ in units]
        rows = [([index], tag) for index, (_, _, tag) in enumerate(units) if tag not in _NO_TAG]
        sentences.append(TaggedSentence(" ".join(filter(None, tokens)), ranges, rows))
    return sentences


def _marks_entities(table: TaskTable, tag_lists: list[list[str]]) -> bool:
    """Whether the tags are BIO tags. If most are, it is an error that any is not."""
    distinct = {tag for tags in tag_lists for tag in tags} - {"O", *_NO_TAG}
    prefixed = {tag for tag in distinct if _ENTITY_TAG.fullmatch(tag)}
    if not any(tag[0] in "BIbi" for tag in prefixed) or len(prefixed) <= len(distinct) / 2:
        return False
    unprefixed = distinct - prefixed - {"o"}
    for tags, location in zip(tag_lists, table.locations, strict=True):
        if not unprefixed.isdisjoint(tags):
            message = f"among BIO tags, {quoted_list(sorted(unprefixed), 10)} lack a prefix such as B-. Add one."
            raise table.file.error(message, location)
    return True


def _entities(tags: list[str]) -> list[tuple[int, int, str]]:
    """Each entity's first word, last word and type. An I- that continues nothing begins an entity, as in IOB1."""
    entities: list[tuple[int, int, str]] = []
    open_type = None
    for index, tag in enumerate(tags):
        prefix = tag[:1].upper()
        entity_type = "" if tag in _NO_TAG else tag[2:]
        if entity_type and prefix in "IMEL" and entity_type == open_type:
            entities[-1] = (entities[-1][0], index, entity_type)
        elif entity_type:
            entities.append((index, index, entity_type))
        open_type = entity_type if prefix in "BIM" else None
    return entities
