"""From a table to the task's rows, with their groups and splits."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

from probesweep.tasks.files.class_labels import drop_unlabelled, read_labels
from probesweep.tasks.files.columns import column_key
from probesweep.tasks.files.spans import add_spans, find_span_edges
from probesweep.tasks.files.swaps import swap_rows
from probesweep.tasks.files.table import InputFile, TaskTable, counted, quoted, quoted_list
from probesweep.tasks.files.tagged import is_tagged, join_into_sentences, tagged_rows
from probesweep.tasks.files.text_checks import check_texts
from probesweep.tasks.files.values import read_values
from probesweep.tasks.rows import MIN_GROUPS, MIN_ROWS, TaskRows, from_pairs, number_by_appearance, sample_per_class

_SPLIT_NAMES = {
    "train": ("train", "training", "trn", "tr"),
    "dev": ("dev", "development", "devel", "validation", "valid", "val", "va"),
    "test": ("test", "testing", "tst", "te", "heldout", "holdout"),
}
_SPLIT_OF = {name: split for split, names in _SPLIT_NAMES.items() for name in names}
_PRINTED_LIST = re.compile(r"""[\[(]\s*(['"].*['"],?\s*)?[\])]""", re.DOTALL)
_INTEGER_AS_FLOAT = re.compile(r"^(-?\d+)[.,]0$")


def task_rows(table: TaskTable) -> TaskRows:
    file = table.file
    if file.spec.format == "tokens" and "text" in table.cells and not is_tagged(table):
        table = join_into_sentences(table)
    if not is_tagged(table):
        _refuse_lists_as_text(table)
    # Each branch also returns a table whose row n is the origin of the task's row n.
    if "base" in table.cells:
        rows = swap_rows(table, _read_splits(table, list(range(len(table)))) if "split" in table.cells else None)
    elif is_tagged(table):
        table, rows = tagged_rows(table)
    elif "good" in table.cells:
        table, rows = _minimal_pair_rows(table)
    else:
        table, rows = _labelled_rows(table)
    _require_enough_rows(table)
    _require_varying_values(file, rows, "row", rows.labels)
    if len(rows.classes) == 1:
        raise file.error(f"every row has the label {quoted(rows.classes[0])}, and a task needs at least two classes.")
    if "group" in table.cells:
        rows = replace(rows, groups=_read_groups(table))
    n_groups = len(set(rows.groups))
    if n_groups < MIN_GROUPS:
        raise file.error(
            f"it has {counted(n_groups, 'group')}, and at least {MIN_GROUPS} are needed to divide the rows into "
            "training and test sets. Add sentences, or set `group` to a column with more distinct values."
        )
    if "split" in table.cells:
        splits = _read_splits(table, rows.groups)
        _check_splits(file, rows, splits)
        rows = replace(rows, splits=splits)
    check_texts(table, rows)
    return replace(rows, warnings=list(file.warnings))


def _require_enough_rows(table: TaskTable) -> None:
    if len(table) < MIN_ROWS:
        found = counted(len(table) // 2, "pair") if "good" in table.cells else counted(len(table), "row")
        raise table.file.error(f"it gives {found}, and a task needs at least {MIN_ROWS} rows. Add more.")


def _require_varying_values(file: InputFile, rows: TaskRows, which: str, values: list[float]) -> None:
    if rows.target == "numbers" and len(set(values)) == 1:
        raise file.error(f"every {which} has the value {values[0]:g}, and a regression needs values that differ.")


def _minimal_pair_rows(table: TaskTable) -> tuple[TaskTable, TaskRows]:
    rows = from_pairs(list(zip(table.values("good"), table.values("bad"), strict=True)))
    return table.take(rows.groups), rows


def _labelled_rows(table: TaskTable) -> tuple[TaskTable, TaskRows]:
    spec = table.file.spec
    has_spans = bool(spec.span or spec.target)
    table = drop_unlabelled(table)
    if has_spans:
        table = find_span_edges(table)
    _require_enough_rows(table)
    _warn_if_texts_are_tokens(table)
    read: tuple[list[Any], list[str]] = read_labels(table) if spec.value is None else (read_values(table), [])
    labels, classes = read
    # The sample is taken before the rows are grouped and checked, so warnings are about the rows that are used.
    if spec.rows_per_class:
        rarest, n_rows = Counter(labels).most_common()[-1]
        if n_rows < spec.rows_per_class:
            raise table.file.error(
                f"`rows_per_class` is {spec.rows_per_class:,}, but the label {quoted(classes[rarest])} has only "
                f"{counted(n_rows, 'row')}. Lower it, or add rows."
            )
        kept = sample_per_class(labels, spec.rows_per_class)
        table = table.take(kept)
        labels = [labels[index] for index in kept]
    rows = TaskRows(
        texts=table.values("text"),
        labels=labels,
        classes=classes,
        groups=list(range(len(table))),
        ordered=bool(spec.ordered or spec.bins),
        text_pairs=table.values("text_pair") if "text_pair" in table.cells else None,
    )
    return table, add_spans(table, rows) if has_spans else rows


def _refuse_lists_as_text(table: TaskTable) -> None:
    """pandas writes a list into a cell of a CSV file as Python prints it."""
    if table.file.spec.format == "table":
        return
    for role in ("text", "text_pair", "good", "bad"):
        texts = table.cells.get(role)
        if texts and all(isinstance(text, str) and _PRINTED_LIST.fullmatch(text.strip()) for text in texts):
            raise table.file.error(
                f"every text looks like a printed list, such as {quoted(texts[0])}. Save lists of tokens as JSON "
                "Lines or Parquet. To give the model these texts as they are, set `format: table`."
            )


def _warn_if_texts_are_tokens(table: TaskTable) -> None:
    """The tokens of running text repeat, and the entries of a word list do not."""
    texts = table.values("text")
    are_single_words = not any(" " in text for text in texts)
    if are_single_words and not table.file.spec.format and len(set(texts)) < 0.8 * len(texts):
        table.file.warn(
            "every text is one word, and is read without context. If the rows are the tokens of sentences, set "
            "`format: tokens`; an empty row or a new `group` then ends a sentence. Otherwise set `format: table`."
        )


def _read_groups(table: TaskTable) -> list[int]:
    """Group ids are compared as they are written, since ids can differ only by case or by leading zeros."""
    ids = [_INTEGER_AS_FLOAT.sub(r"\1", value) for value in table.values("group")]
    first_spellings: dict[str, str] = {}
    for group_id, location in zip(ids, table.locations, strict=True):
        first = first_spellings.setdefault(group_id.casefold(), group_id)
        if first != group_id:
            message = f"groups such as {quoted_list([first, group_id])} differ only in case, and count as two groups."
            table.file.warn(message, location)
            break
    return number_by_appearance(ids)


def _read_splits(table: TaskTable, groups: list[int]) -> list[str]:
    values = table.values("split")
    split_of = {value: _SPLIT_OF.get(column_key(value).removesuffix("set")) for value in set(values)}
    splits: list[str] = []
    first_row_of_group: dict[int, int] = {}
    for index, value in enumerate(values):
        split = split_of[value]
        if split is None:
            raise table.file.error(f"{quoted(value)} is not a split. Write train, dev or test.", table.locations[index])
        splits.append(split)
        first = first_row_of_group.setdefault(groups[index], index)
        if splits[first] != split:
            raise table.file.error(
                f"this row is in {split}, but {table.locations[first]} of the same group is in {splits[first]}. "
                "Put each group in one split.",
                table.locations[index],
            )
    return splits


def _check_splits(file: InputFile, rows: TaskRows, splits: list[str]) -> None:
    for split in ("train", "test"):
        if split not in splits:
            raise file.error(f"the task has no {split} rows with a label. Add some, or do without splits.")
        labels = [label for label, own in zip(rows.labels, splits, strict=True) if own == split]
        _require_varying_values(file, rows, f"{split} row", labels)
    present = set(zip(splits, rows.labels, strict=True))
    for split in ("train", "test"):
        absent = [name for label, name in enumerate(rows.classes) if (split, label) not in present]
        if not absent:
            continue
        problem = f"no {split} row has the label {quoted_list(absent, 10)}"
        # Rare tags are normal in tasks on words, so those only get the warning.
        if split == "train" and rows.spans is None:
            raise file.error(f"{problem}. Move some rows there, or list it in `unlabelled` if it is not a class.")
        file.warn(f"{problem}, so it is never {'learnt' if split == 'train' else 'tested'}.")
