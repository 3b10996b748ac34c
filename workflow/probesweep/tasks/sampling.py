"""A fixed sample of a task's rows, for the keys `rows` and `rows_per_class`."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from probesweep.errors import ProbesweepError
from probesweep.tasks.rows import MIN_GROUPS, MIN_ROWS, TaskRows, number_by_appearance, sample_per_class, shuffled

T = TypeVar("T")


def sampled(task: TaskRows, rows: int | None, rows_per_class: int | None) -> TaskRows:
    """The task itself if neither key is set, or if the sample would hold all of it."""
    if rows:
        key, chosen = "rows", _whole_groups(task, rows)
    elif rows_per_class:
        key, chosen = "rows_per_class", _of_each_class(task, rows_per_class)
    else:
        return task
    if len(chosen) == len(task.labels):
        return task
    sample = _take(task, chosen)
    n_groups = len(set(sample.groups))
    if len(chosen) < MIN_ROWS or n_groups < MIN_GROUPS:
        problem = f"{len(chosen):,} rows in {n_groups:,} groups, and a task needs {MIN_ROWS} rows in {MIN_GROUPS}"
    elif len(set(sample.labels)) < 2:
        problem = "rows that all have the same label"
    elif sample.splits and not {"train", "test"} <= set(sample.splits):
        problem = "no train rows or no test rows"
    else:
        return sample
    raise ProbesweepError(f"`{key}` leaves {problem}. Raise it.")


def _whole_groups(task: TaskRows, size: int) -> list[int]:
    """At most `size` rows, of which each of the task's own splits gets its share."""
    splits = task.splits or [""] * len(task.groups)
    rows_of_group = defaultdict(list)
    for row, group in enumerate(task.groups):
        rows_of_group[group].append(row)
    room = {split: size * count // len(splits) for split, count in Counter(splits).items()}
    spare = size - sum(room.values())
    chosen = []
    for group in shuffled(rows_of_group, salt="rows"):
        members = rows_of_group[group]
        split = splits[members[0]]
        if len(members) <= room[split] + spare:
            chosen += members
            # What rounding left over goes to the first split that needs it.
            spare -= max(len(members) - room[split], 0)
            room[split] = max(room[split] - len(members), 0)
    return sorted(chosen)


def _of_each_class(task: TaskRows, size: int) -> list[int]:
    for label, count in task.label_counts().items():
        if count < size:
            raise ProbesweepError(
                f"`rows_per_class` is {size:,}, but the label '{label}' has only {count:,}. Lower it, or use `rows`."
            )
    return sample_per_class(task.labels, size)


def _some(values: Sequence[T] | None, indices: Sequence[int]) -> list[T] | None:
    return None if values is None else [values[index] for index in indices]


def _take(task: TaskRows, rows: list[int]) -> TaskRows:
    """These rows, with only the texts, spans and classes that they use."""
    texts = sorted({task.text_of(row) for row in rows})
    sample = replace(
        task,
        texts=[task.texts[index] for index in texts],
        text_pairs=_some(task.text_pairs, texts),
        labels=[task.labels[row] for row in rows],
        groups=number_by_appearance(task.groups[row] for row in rows),
        splits=_some(task.splits, rows),
        swaps=_some(task.swaps, rows),
    )
    # Grades are all kept, because kappa counts the steps between them.
    if task.classes and not task.ordered:
        class_of = _new_indices(sorted(set(sample.labels)))
        labels = [class_of[label] for label in sample.labels]
        sample = replace(sample, labels=labels, classes=[task.classes[label] for label in class_of])
    if task.spans is None:
        return sample

    picks = [task.picks[row] if task.picks else [row] for row in rows]
    example_of = _new_indices(sorted({example for examples in picks for example in examples}))
    text_of = _new_indices(texts)
    spans = []
    for example in example_of:
        text, start, end = task.spans[example]
        spans.append((text_of[text], start, end))
    gaps = [(example_of[example], start, end) for example, start, end in task.gaps or () if example in example_of]
    picks = [[example_of[example] for example in examples] for examples in picks]
    return replace(sample, spans=spans, gaps=gaps or None, picks=picks if task.picks else None)


def _new_indices(kept: list[int]) -> dict[int, int]:
    return {old: new for new, old in enumerate(kept)}
