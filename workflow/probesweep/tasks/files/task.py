"""A table to a task's rows."""

from dataclasses import replace

from probesweep.tasks.files.columns import choose_columns
from probesweep.tasks.files.labels import read_labels
from probesweep.tasks.files.partitions import check_splits, read_groups, read_splits
from probesweep.tasks.files.source import Source, counted, shown
from probesweep.tasks.files.table import Table
from probesweep.tasks.files.texts import read_texts, warn_of_duplicates
from probesweep.tasks.rows import MIN_ROWS, TaskRows, from_pairs, sample


def task_rows(table: Table) -> TaskRows:
    source = table.source
    columns = choose_columns(table)
    rows, origins = _pairs(table, columns) if "good" in columns else _labelled(table, columns)
    groups = read_groups(table, columns["group"]) if "group" in columns else list(range(len(table.rows)))
    splits = read_splits(table, columns["split"], groups) if "split" in columns else None
    rows = replace(
        rows,
        groups=[groups[origin] for origin in origins] if "group" in columns else rows.groups,
        splits=[splits[origin] for origin in origins] if splits else None,
    )
    check_splits(source, rows)
    warn_of_duplicates(source, rows, lambda index: table.place(origins[index]))
    return replace(rows, warnings=list(source.warnings))


def _pairs(table: Table, columns: dict[str, int]) -> tuple[TaskRows, list[int]]:
    """The rows, and the table's row that each came from."""
    good, bad = read_texts(table, columns["good"]), read_texts(table, columns["bad"])
    if 2 * len(good) < MIN_ROWS:
        raise table.source.error(
            f"it has {counted(len(good), 'pair')}, and a task needs at least {MIN_ROWS // 2}. Add more."
        )
    rows = from_pairs(list(zip(good, bad, strict=True)))
    return rows, rows.groups


def _labelled(table: Table, columns: dict[str, int]) -> tuple[TaskRows, list[int]]:
    """The rows, and the table's row that each came from."""
    texts = read_texts(table, columns["text"])
    if len(texts) < MIN_ROWS:
        raise table.source.error(
            f"it has {counted(len(texts), 'row')}, and a task needs at least {MIN_ROWS}. Add more."
        )
    labels, classes = read_labels(table, columns["label"])
    size = table.source.spec.rows_per_class
    kept = list(range(len(texts))) if size is None else _sample(table.source, labels, classes, size)
    rows = TaskRows(
        texts=[texts[index] for index in kept],
        labels=[labels[index] for index in kept],
        classes=classes,
        groups=list(range(len(kept))),
        ordered=bool(table.source.spec.ordered),
    )
    return rows, kept


def _sample(source: Source, labels: list[int], classes: list[str], size: int) -> list[int]:
    members: list[list[int]] = [[] for _ in classes]
    for index, label in enumerate(labels):
        members[label].append(index)
    smallest, name = min(zip(map(len, members), classes, strict=True))
    if smallest < size:
        raise source.error(
            f"`rows_per_class` is {size:,}, but the label {shown(name)} has only {counted(smallest, 'row')}. "
            "Lower it, or add rows."
        )
    if size * len(classes) < MIN_ROWS:
        raise source.error(
            f"`rows_per_class` leaves {size * len(classes)} rows, and a task needs {MIN_ROWS}. Raise it."
        )
    return sorted(i for label, indices in enumerate(members) for i in sample(indices, size, salt=str(label)))
