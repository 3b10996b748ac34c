"""The tables that describe what a study used: its tasks' labels and rows, its models, and their training losses."""

from collections.abc import Mapping
from statistics import mean
from typing import Any

import pyarrow as pa

from probesweep.models.checkpoint import Checkpoint
from probesweep.products.table_keys import table_of
from probesweep.resolve.resolved import ResolvedStudy
from probesweep.results.checkpoint_records import CheckpointRecords
from probesweep.results.schema import LABEL_COLUMNS, MODEL_COLUMNS, TASK_ROW_COLUMNS, TRAINING_LOSS_COLUMNS
from probesweep.store.task_rows import find_rows


def label_table(resolved: ResolvedStudy) -> pa.Table:
    """A regression has one row, without a label."""
    table: list[dict[str, Any]] = []
    for task in resolved.tasks:
        # Planning does not read a built-in task's rows.
        rows = None if task.label_counts else find_rows(resolved.store.task(task.fingerprint))
        keys = {"study": resolved.study.name, "task": task.name}
        if rows and rows.target == "numbers":
            table.append(keys | {"rows": len(rows.labels), "test_rows": rows.splits and rows.splits.count("test")})
        label_counts = rows.label_counts() if rows else task.label_counts or {}
        test_counts = rows.test_counts() if rows else task.test_counts
        for index, (label, count) in enumerate(label_counts.items()):
            table.append(
                keys | {"label": label, "rows": count, "test_rows": test_counts[index] if test_counts else None}
            )
    return table_of(table, LABEL_COLUMNS)


def task_row_table(resolved: ResolvedStudy) -> pa.Table:
    """The text of each row of predictions.parquet."""
    table = []
    for task in resolved.tasks if resolved.study.keep_predictions else ():
        rows = find_rows(resolved.store.task(task.fingerprint))
        if rows is None:
            continue  # only in partial results
        for row in range(len(rows.labels)):
            text, text_pair = rows.context_of(row)
            _, start, end = rows.spans[rows.example_of(row)] if rows.spans else (None, None, None)
            keys = {"study": resolved.study.name, "task": task.name, "row": row}
            place = {
                "text": text,
                "text_pair": text_pair,
                "span": rows.span_of(row),
                "span_start": start,
                "span_end": end,
            }
            table.append(keys | place | {"group": rows.groups[row], "split": rows.splits and rows.splits[row]})
    return table_of(table, TASK_ROW_COLUMNS)


def training_loss_table(resolved: ResolvedStudy) -> pa.Table:
    table = []
    for spec in resolved.study.models:
        keys = {"study": resolved.study.name, "model": spec.name, "family": spec.family}
        for entry in resolved.training_logs.get(spec.name, ()):
            tokens = entry.step * spec.tokens_per_step if spec.tokens_per_step else entry.tokens
            table.append(keys | entry._asdict() | {"tokens": tokens})
    return table_of(table, TRAINING_LOSS_COLUMNS)


def model_table(resolved: ResolvedStudy, records: Mapping[Checkpoint, CheckpointRecords]) -> pa.Table:
    by_model: dict[str, dict[Checkpoint, CheckpointRecords]] = {}
    for checkpoint, own in records.items():
        if own.extractions and not checkpoint.encoder.untrained:
            by_model.setdefault(checkpoint.model, {})[checkpoint] = own
    table = [_model_row(resolved, own) for own in by_model.values()]

    timed = [row for row in table if row["extract_seconds"]]
    # Times on different devices say nothing about the models.
    if len({row["device"] for row in timed}) == 1:
        slowest = max(row["extract_seconds"] for row in timed)
        for row in timed:
            row["relative_time"] = row["extract_seconds"] / slowest
    return table_of(table, MODEL_COLUMNS)


def _model_row(resolved: ResolvedStudy, records: Mapping[Checkpoint, CheckpointRecords]) -> dict[str, Any]:
    examples = {task.name: task.examples for task in resolved.tasks}
    seconds = []
    truncated = []
    devices = set()
    for own in records.values():
        # Tasks on the same examples share one extraction.
        extractions = {examples[task]: extraction for task, extraction in own.extractions.items()}.values()
        if len(extractions) == len(set(examples.values())):
            seconds.append(sum(extraction["seconds"] for extraction in extractions))
        truncated.append(sum(extraction["truncated"] for extraction in extractions))
        devices |= {extraction["device"] for extraction in extractions}
    last = list(records)[-1]
    return {
        "study": resolved.study.name,
        "model": last.model,
        "parameters": records[last].recorded("parameters"),
        "n_layers": last.encoder.shape.n_layers,
        "width": last.encoder.shape.width,
        "device": "; ".join(sorted(devices)),
        "extract_seconds": mean(seconds) if seconds else None,
        "truncated_texts": max(truncated),
    }
