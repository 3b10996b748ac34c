"""The summary, laid out for the report."""

from typing import Any

import pandas as pd

from probesweep.report.cautions import Caution
from probesweep.results.markup import TextTable
from probesweep.results.metrics import METRIC_NAMES
from probesweep.results.timeline import short_count

Row = dict[Any, Any]
CONTROL_HEADINGS = {
    "margin_shuffled_labels": "Over shuffled labels",
    "margin_bag_of_words": "Over bag of words",
    "margin_untrained": "Over untrained",
}


def findings_tables(summary: pd.DataFrame, cautions: list[Caution], every_group: bool) -> list[TextTable]:
    """One table per probe, with a row per layer group or only for the group that ends highest."""
    tables = []
    for probe, rows in summary.groupby("probe", sort=False):
        if not every_group:
            rows = rows.loc[rows.groupby(["model", "task"], sort=False)["final"].idxmax()]
        cells = [_cells(row, cautions) for row in rows.to_dict("records")]
        header = [heading for heading in cells[0] if any(row[heading] for row in cells)]
        caption = f"Probe {probe}: {METRIC_NAMES[rows['metric'].iloc[0]]}"
        if rows["final_checkpoint"].nunique() == 1:
            header.remove("Final checkpoint")
            caption += f", with {rows['final_checkpoint'].iloc[0]} as the final checkpoint"
        tables.append(
            TextTable(
                caption,
                header,
                [[row[heading] for heading in header] for row in cells],
                text_columns=header.index("Final"),
            )
        )
    return tables


def _cells(row: Row, cautions: list[Caution]) -> dict[str, str]:
    digits = 2 if row["metric"].startswith("compression") else 3

    def value(column: str, sign: str = "") -> str:
        return "" if pd.isna(row[column]) else f"{row[column]:{sign}z.{digits}f}"

    flags = [
        caution.flag
        for caution in cautions
        if (caution.task, caution.probe) == (row["task"], row["probe"]) and row["model"] in caution.flagged_models
    ]
    return {
        "Model": row["model"],
        "Task": row["task"],
        "Caution": "; ".join(flags),
        "Layer group": row["layer_group"],
        "Final checkpoint": row["final_checkpoint"],
        "Trend": "" if row["trend"] == "single" else row["trend"].replace("_", " "),
        "Final": value("final"),
        "Chance": value("chance"),
        "Group's best layer": f"{row['best_layer']} ({value('best_layer_value')})",
        "Half the gain by": _when(row, "{}_to_50"),
        "90% of the gain by": _when(row, "{}_to_90"),
        "Peak": "" if pd.isna(row["peak_checkpoint"]) else value("peak"),
        "Peak at": _when(row, "peak_{}"),
        "Fall from peak": value("fall_from_peak"),
        **{heading: value(column, "+") for column, heading in CONTROL_HEADINGS.items()},
    }


def _when(row: Row, pattern: str) -> str:
    tokens, step, checkpoint = (row[pattern.format(unit)] for unit in ("tokens", "step", "checkpoint"))
    if not pd.isna(tokens):
        return f"{short_count(tokens)} tokens"
    if not pd.isna(step):
        return f"step {step:,}"
    return "" if pd.isna(checkpoint) else str(checkpoint)
