"""The report's tables of layer groups, from summary.parquet."""

from typing import Any

import pandas as pd

from probesweep.report.wording import Wording
from probesweep.results.metrics import METRICS
from probesweep.results.text_tables import TextTable

CONTROLS = ("shuffled_labels", "bag_of_words", "untrained")


def group_tables(summary: pd.DataFrame, words: Wording) -> list[TextTable]:
    """One table for each probe and metric, with a row for every model, task and layer group."""
    tables = []
    for (probe, metric), rows in summary.groupby(["probe", "metric"], sort=False):
        cells = [_cells(row, words) for row in rows.to_dict("records")]
        header = [heading for heading in cells[0] if any(row[heading] for row in cells)]
        caption = f"Probe {words.label(str(probe))}: {words.metric(str(metric))}"
        body = [[row[heading] for heading in header] for row in cells]
        tables.append(TextTable(caption, header, body, text_columns=header.index("Final")))
    return tables


def _cells(row: dict[Any, Any], words: Wording) -> dict[str, str]:
    digits = 2 if METRICS[row["metric"]].from_code else 3

    def value(column: str, sign: str = "") -> str:
        return "" if pd.isna(row[column]) else f"{row[column]:{sign}z.{digits}f}"

    cells = {
        "Model": words.label(row["model"]),
        "Task": words.label(row["task"]),
        "Layer group": words.label(row["layer_group"]),
        "Trend": "" if row["trend"] == "single" else row["trend"].replace("_", " "),
        "Final": value("final"),
        "Chance": value("chance"),
        "Group's best layer": f"{row['best_layer']} ({value('best_layer_value')})",
        "Peak": "" if pd.isna(row["peak_checkpoint"]) else value("peak"),
        "Peak at": words.time(row["peak_checkpoint"], row["peak_step"], row["peak_tokens"]),
    }
    for control in CONTROLS:
        cells[f"Over {words.options.labels.get(control, control.replace('_', ' '))}"] = value(f"margin_{control}", "+")
    return cells
