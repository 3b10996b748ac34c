"""The comparison and the models, laid out for reading."""

from typing import Any

import pandas as pd

from probesweep.results.markup import MISSING, TextTable
from probesweep.results.metrics import HELD_OUT_METRICS, METRIC_NAMES, held_out_metric

PARTIAL = "PARTIAL RESULTS. "


def number(value: Any, pattern: str) -> str:
    return MISSING if pd.isna(value) else format(value, pattern)


def comparison_texts(comparison: pd.DataFrame, wanted_metric: str, partial: bool) -> list[TextTable]:
    """One table per metric, the figures' metric first."""
    metrics = dict.fromkeys([held_out_metric(wanted_metric), *HELD_OUT_METRICS])
    return [_comparison_text(comparison, m, partial) for m in metrics if comparison[m].notna().any()]


def _comparison_text(comparison: pd.DataFrame, metric: str, partial: bool) -> TextTable:
    tasks = list(comparison["task"].unique())
    rows = []
    for _, cells in comparison.groupby(["model", "probe"], sort=False):
        scores = {cell["task"]: _mean_and_spread(cell, metric) for cell in cells.to_dict("records")}
        first = cells.iloc[0]
        names = [
            first["model"],
            first["checkpoint"],
            f"{first['layer']} of {first['n_layers']}",
            first["probe"],
        ]
        rows.append(names + [scores.get(task, MISSING) for task in tasks])
    seeds = comparison["seeds"].max()
    caption = (
        f"{PARTIAL if partial else ''}Cross-validated {METRIC_NAMES[metric]}, as mean ± standard deviation "
        f"over folds{f', each averaged over {seeds} seeds' if seeds > 1 else ''}."
    )
    return TextTable(caption, ["Model", "Checkpoint", "Layer", "Head", *tasks], rows, text_columns=4)


def _mean_and_spread(cell: dict[Any, Any], metric: str) -> str:
    mean, spread = number(cell[metric], ".3f"), cell[f"{metric}_fold_sd"]
    return mean if pd.isna(spread) else f"{mean} ± {spread:.3f}"


def models_text(models: pd.DataFrame, partial: bool) -> TextTable:
    columns = {
        "model": ("Model", ""),
        "device": ("Device", ""),
        "parameters": ("Parameters", ",d"),
        "n_layers": ("Layers", "d"),
        "width": ("Width", "d"),
        "extract_seconds": ("Extraction (s)", ".1f"),
        "relative_time": ("Relative time", ".2f"),
        "truncated_texts": ("Truncated texts", ",d"),
    }
    return TextTable(
        f"{PARTIAL if partial else ''}The models. Extraction covers all tasks at one checkpoint, "
        "and relative time is against the slowest model.",
        [heading for heading, _ in columns.values()],
        [[number(row[c], pattern) for c, (_, pattern) in columns.items()] for row in models.to_dict("records")],
        text_columns=2,
    )
