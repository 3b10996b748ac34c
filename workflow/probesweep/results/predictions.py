"""Reading cells of predictions.parquet with their texts, and what their errors have in common."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from probesweep.results.folder import ResultsFolder
from probesweep.results.schema import read_table

CELL_KEYS = ("model", "checkpoint", "layer", "task", "probe", "seed")


def has_predictions(results: ResultsFolder) -> bool:
    return bool(results.provenance.get("study", {}).get("keep_predictions"))


def read_cells(results: ResultsFolder, cells: Sequence[Mapping[Any, Any]]) -> pd.DataFrame:
    """The predictions of these cells, each given by its CELL_KEYS, with the columns of task_rows.parquet."""
    path = results.path / "predictions.parquet"
    parts = []
    # One filter for each model and layer keeps the reads few, and small enough for a table of any size.
    for _, wanted in pd.DataFrame(cells)[list(CELL_KEYS)].groupby(["model", "layer"], sort=False):
        filters = [(key, "in", wanted[key].unique().tolist()) for key in CELL_KEYS]
        parts.append(read_table(path, filters).merge(wanted))
    predictions = pd.concat(parts, ignore_index=True)
    texts = read_table(results.path / "task_rows.parquet", [("task", "in", list({cell["task"] for cell in cells}))])
    return predictions.merge(texts.drop(columns="study"), how="left", on=["task", "row"])


def tested_rows(predictions: pd.DataFrame) -> pd.DataFrame:
    """Of one cell: the task's own test rows, or all rows if it has no split."""
    return predictions[predictions["split"].isna() | (predictions["split"] == "test")]


def confusion_matrix(predictions: pd.DataFrame, labels: list[str]) -> pd.DataFrame:
    """The number of rows with each true label (rows) and predicted label (columns)."""
    counts = pd.crosstab(predictions["label"], predictions["predicted"])
    return counts.reindex(index=labels, columns=labels, fill_value=0)


def scores_by_label(confusion: pd.DataFrame) -> pd.DataFrame:
    """For each label that occurs or is predicted. What is undefined is NaN."""
    correct = pd.Series(np.diag(confusion), confusion.index)
    rows, predicted = confusion.sum(axis=1), confusion.sum(axis=0)
    errors = confusion.mask(np.eye(len(confusion), dtype=bool), 0)
    table = pd.DataFrame(
        {
            "rows": rows,
            "precision": correct / predicted,
            "recall": correct / rows,
            "f1": 2 * correct / (rows + predicted),
            "mistaken_for": errors.idxmax(axis=1),
            "mistakes": errors.max(axis=1),
        }
    )
    return table[rows + predicted > 0]


def worst_errors(predictions: pd.DataFrame, count: int) -> pd.DataFrame:
    """The wrong predictions with the highest probability. For a regression, the largest errors."""
    if predictions["value"].notna().any():
        return predictions.loc[(predictions["value"] - predictions["predicted_value"]).abs().nlargest(count).index]
    return predictions[predictions["label"] != predictions["predicted"]].nlargest(count, "probability")
