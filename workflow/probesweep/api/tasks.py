"""`probesweep.load_task`: a task's rows, in the form that `embed`, `score` and `score_pairs` take."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from probesweep.errors import ProbesweepError

if TYPE_CHECKING:
    from probesweep.study.task_specs import TaskSpec
    from probesweep.tasks.rows import TaskRows


def _parse_entry(entry: object) -> "TaskSpec":
    from pydantic import TypeAdapter, ValidationError

    from probesweep.study.base import describe_error
    from probesweep.study.task_specs import TaskSpec

    if isinstance(entry, Mapping):
        entry = {"name": "task"} | {key: str(item) if isinstance(item, Path) else item for key, item in entry.items()}
    elif not isinstance(entry, str):
        raise ProbesweepError(f"`entry` must be a task's name, or a dictionary as in a study file, not {entry!r:.60}.")
    try:
        spec: TaskSpec = TypeAdapter(TaskSpec).validate_python(entry)
    except ValidationError as error:
        first = error.errors()[0]
        _, problem = describe_error(first | {"loc": ("entry", *first["loc"])})
        raise ProbesweepError(problem) from error
    return spec


def _spans_by_text(rows: "TaskRows") -> list[list[tuple[int, int]]]:
    spans: list[list[tuple[int, int]]] = [[] for _ in rows.texts]
    for text, start, end in rows.spans or ():
        spans[text].append((start, end))
    return spans


def load_task(entry: str | Mapping[str, Any], *, store: str | Path = "results/store") -> dict[str, Any]:
    """A task's rows, exactly as a study reads them. `entry` is a name or a mapping, as under `tasks` in a study file.

    `texts`, `text_pairs` and `spans` are arguments of `embed`; `labels`, `groups`, `ordered` and `values` are those of
    `score`. A task on words or spans also has `picks`: for each row, the indices of the vectors that it joins. Minimal
    pairs also have `good`, `bad` and `pair_groups`, for `score_pairs`. What a task lacks is None.

    Downloaded files are kept in `store`.
    """
    from probesweep.resolve.task_entries import resolve_task
    from probesweep.store.layout import Store
    from probesweep.tasks.downloads import obtain

    files = Store(Path(store).absolute(), study_id="")
    task = resolve_task(_parse_entry(entry), files, Path())
    rows = task.rows
    if rows is None:
        catalogued = task.catalogue_entry
        assert catalogued
        rows = catalogued.build({file.path: obtain(file, files.data) for file in catalogued.files})
    for warning in task.warnings:
        warnings.warn(f"Task '{task.name}': {warning}", stacklevel=2)
    if rows.gaps:
        warnings.warn(
            f"Task '{task.name}' has spans with gaps, which a study skips and `embed` does not.", stacklevel=2
        )

    has_spans = rows.spans is not None
    return {
        "texts": rows.texts,
        "text_pairs": rows.text_pairs,
        "spans": _spans_by_text(rows) if has_spans else None,
        "picks": (rows.picks or [[row] for row in range(len(rows.labels))]) if has_spans else rows.picks,
        "labels": [rows.classes[label] for label in rows.labels] if rows.classes else rows.labels,
        "values": rows.target == "numbers",
        "groups": rows.groups,
        "ordered": rows.classes if rows.ordered else None,
        "splits": rows.splits,
        "good": rows.texts[::2] if task.minimal_pairs else None,
        "bad": rows.texts[1::2] if task.minimal_pairs else None,
        "pair_groups": rows.groups[::2] if task.minimal_pairs else None,
    }
