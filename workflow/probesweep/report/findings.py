"""All that the report says: its sentences, the summary as tables, and the cautions."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import pandas as pd

from probesweep.report.cautions import Caution, cautions
from probesweep.report.learning import learning
from probesweep.report.readings import readings
from probesweep.report.verdicts import verdict
from probesweep.report.word_identity import beyond_words
from probesweep.report.wording import Statement
from probesweep.results.curves import probe_curves
from probesweep.results.folder import ResultsFolder
from probesweep.results.markup import TextTable
from probesweep.results.metrics import JUDGED_METRIC, METRIC_NAMES
from probesweep.results.schema import read_table
from probesweep.results.timeline import short_count

Row = dict[Any, Any]
Flags = dict[tuple[str, str, str], list[str]]  # by model, task and probe
CONTROL_HEADINGS = {
    "margin_shuffled_labels": "Over shuffled labels",
    "margin_bag_of_words": "Over bag of words",
    "margin_untrained": "Over untrained",
}


@dataclass(frozen=True)
class Findings:
    statements: list[Statement]  # topic by topic
    tables: list[TextTable]
    every_group: list[TextTable]
    cautions: list[Caution]


def findings(results: ResultsFolder) -> Findings:
    by_subject = readings(results, probe_curves(results, JUDGED_METRIC))
    every_reading = [reading for together in by_subject.values() for reading in together]
    verdicts, found = {key: verdict(together) for key, together in by_subject.items()}, cautions(every_reading)
    flags: Flags = defaultdict(list)
    for (model, task), one in verdicts.items():
        for probe, flag in one.flags.items():
            flags[model, task, probe].append(flag)
    for caution in found:
        for model in caution.flagged_models:
            flags[model, caution.task, caution.probe].append(caution.flag)
    statements = [
        *learning(results),
        *(one.statement for one in verdicts.values()),
        *(statement for reading in every_reading for statement in beyond_words(reading)),
    ]
    summary = read_table(results.path / "summary.parquet")
    return Findings(
        statements, _tables(summary, flags, every_group=False), _tables(summary, flags, every_group=True), found
    )


def _tables(summary: pd.DataFrame, flags: Flags, every_group: bool) -> list[TextTable]:
    """One table per probe, with a row per layer group or only for the group of the layer that ends highest."""
    tables = []
    for probe, rows in summary.groupby("probe", sort=False):
        if not every_group:
            rows = rows.loc[rows.groupby(["model", "task"], sort=False)["best_layer_value"].idxmax()]
        cells = [_cells(row, flags) for row in rows.to_dict("records")]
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


def _cells(row: Row, flags: Flags) -> dict[str, str]:
    digits = 2 if row["metric"].startswith("compression") else 3

    def value(column: str, sign: str = "") -> str:
        return "" if pd.isna(row[column]) else f"{row[column]:{sign}z.{digits}f}"

    return {
        "Model": row["model"],
        "Task": row["task"],
        "Caution": "; ".join(flags[row["model"], row["task"], row["probe"]]),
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
