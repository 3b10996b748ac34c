"""A table to a task's rows."""

from collections import Counter
from dataclasses import replace

from probesweep.tasks.files import limits
from probesweep.tasks.files.labels import labelled, read_labels
from probesweep.tasks.files.partitions import check_splits, read_groups, read_splits
from probesweep.tasks.files.source import counted, shown
from probesweep.tasks.files.spans import on_spans, with_stretches
from probesweep.tasks.files.table import Table
from probesweep.tasks.files.tagged import is_tagged, tagged_rows
from probesweep.tasks.files.texts import check_texts
from probesweep.tasks.files.token_lines import as_sentences, warn_of_lone_words
from probesweep.tasks.rows import MIN_ROWS, TaskRows, from_pairs, sample


def task_rows(table: Table) -> TaskRows:
    source = table.source
    if source.spec.format == "tokens" and "text" in table.cells and not is_tagged(table):
        table = as_sentences(table)
    # From here on, the table has a row for each of the task's.
    table, rows = (tagged_rows if is_tagged(table) else _pairs if "good" in table.cells else _labelled)(table)
    _require_rows(table)
    if len(rows.classes) < 2:
        raise source.error(f"every row has the label {shown(rows.classes[0])}, and a task needs at least two classes.")
    groups = read_groups(table) if "group" in table.cells else rows.groups
    if len(set(groups)) < limits.MIN_GROUPS:
        raise source.error(
            f"it has {counted(len(set(groups)), 'group')}, and at least {limits.MIN_GROUPS} are needed to divide "
            "the rows. Add sentences, or set `group` to a finer column."
        )
    rows = replace(rows, groups=groups, splits=read_splits(table, groups) if "split" in table.cells else None)
    if rows.splits:
        check_splits(source, rows, rows.splits)
    check_texts(table, rows)
    return replace(rows, warnings=list(source.warnings))


def _require_rows(table: Table) -> None:
    if len(table) < MIN_ROWS:
        found = counted(len(table) // 2, "pair") if "good" in table.cells else counted(len(table), "row")
        raise table.source.error(f"it gives {found}, and a task needs at least {MIN_ROWS} rows. Add more.")


def _pairs(table: Table) -> tuple[Table, TaskRows]:
    rows = from_pairs(list(zip(table.values("good"), table.values("bad"), strict=True)))
    return table.take(rows.groups), rows


def _labelled(table: Table) -> tuple[Table, TaskRows]:
    spec = table.source.spec
    table = with_stretches(labelled(table)) if spec.span or spec.target else labelled(table)
    _require_rows(table)
    warn_of_lone_words(table)
    labels, classes = read_labels(table)
    if size := spec.rows_per_class:
        label, fewest = Counter(labels).most_common()[-1]
        if fewest < size:
            raise table.source.error(
                f"`rows_per_class` is {size:,}, but the label {shown(classes[label])} has only "
                f"{counted(fewest, 'row')}. Lower it, or add rows."
            )
        members: list[list[int]] = [[] for _ in classes]
        for index, label in enumerate(labels):
            members[label].append(index)
        kept = sorted(i for label, indices in enumerate(members) for i in sample(indices, size, salt=str(label)))
        table, labels = table.take(kept), [labels[index] for index in kept]
    rows = TaskRows(
        texts=table.values("text"),
        labels=labels,
        classes=classes,
        groups=list(range(len(table))),
        ordered=bool(spec.ordered or spec.bins),
        text_pairs=table.values("text_pair") if "text_pair" in table.cells else None,
    )
    return table, on_spans(table, rows) if "stretch" in table.cells else rows
