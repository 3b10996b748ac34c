"""summary_table.csv, .md and .tex: each model's best layer on each task, ready for a paper."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from probesweep.results.folder import ResultsFolder
from probesweep.results.matching import caution_sentences, rows_caution
from probesweep.results.metrics import ACCURACY, METRICS, PEARSON, SPEARMAN
from probesweep.results.score_grid import ScoreGrid
from probesweep.results.text_tables import PARTIAL, TextTable, formatted
from probesweep.study.figure_options import FigureOptions

COLUMNS = [
    *("study", "suite", "task", "rows", "probe", "model", "runs", "checkpoint", "layer", "width", "n"),
    *("metric", "value", "value_low", "value_high", "chance", *METRICS, "model_pair_accuracy"),
]
USUAL_METRICS = (ACCURACY.name, PEARSON.name, SPEARMAN.name)  # shown beside the tested one, if the tasks have them
OWN_PAIRS = "Model's pair accuracy"


def best_layer_table(results: ResultsFolder, finals: list[ScoreGrid]) -> pd.DataFrame:
    """The best layer is chosen on the tested metric. The other metrics are those of that layer."""
    pairs = results.pair_accuracy
    own_accuracy = pairs[pairs["scoring"] != "pll"].set_index(["model", "checkpoint", "task"])["accuracy"].to_dict()
    rows = []
    for grid in finals:
        best = grid.best_score()
        model, runs = grid.subject
        row = {
            "study": grid.curves.study,
            "suite": results.suite_of(grid.task),
            "task": grid.task,
            "rows": results.task_sizes.get(grid.task),
            "probe": grid.curves.probe,
            "model": model,
            "runs": runs,
            "checkpoint": grid.times["checkpoint"].item(),
            "layer": best.layer,
            "width": grid.width,
            "n": grid.scored_rows,
            "metric": grid.curves.metric.name,
            "value": best.value,
            "value_low": best.low,
            "value_high": best.high,
            "chance": grid.chance,
            "model_pair_accuracy": np.mean(
                [own_accuracy.get((*point, grid.task), np.nan) for point in grid.final_points]
            ),
        }
        rows.append(row | {name: grid.column(name)[grid.layers.index(best.layer)].mean() for name in METRICS})
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"rows": "Int64", "width": "Int64"})
    # A task's models go on adjacent rows.
    places = table.groupby(["probe", "task"], sort=False).ngroup()
    return table.iloc[np.argsort(places, kind="stable")]


def summary_texts(table: pd.DataFrame, options: FigureOptions, partial: bool) -> Iterator[TextTable]:
    """One table for each probe and kind of target, in which a suite has one row for each model."""

    def label(name: Any, default: str | None = None) -> str:
        return options.labels.get(name, default or str(name))

    for (probe, tested), rows in table.groupby(["probe", "metric"], sort=False):
        others = [name for name in dict.fromkeys([*USUAL_METRICS, options.metric]) if name != tested]
        headings = {name: label(name, METRICS[name].label) for name in others} | {"model_pair_accuracy": OWN_PAIRS}
        headings = {name: heading for name, heading in headings.items() if rows[name].notna().any()}
        body = []
        for _, own in rows.groupby([rows["suite"].fillna(rows["task"]), "model", "runs"], sort=False):
            first = own.iloc[0]
            score = formatted(own["value"].mean(), "z.2f")
            task, layer = f"{label(first['suite'])} (mean of {len(own)})", ""
            if pd.isna(first["suite"]):
                task, layer = label(first["task"]), str(first["layer"])
                if pd.notna(first["value_low"]):
                    score += f" [{first['value_low']:z.2f}, {first['value_high']:z.2f}]"
            model = label(first["model"]) + (f" ({first['runs']} runs)" if first["runs"] > 1 else "")
            numbers = [formatted(own[name].mean(skipna=False), "z.2f") for name in ("chance", *headings)]
            body.append([task, model, layer, score, *numbers])

        metric = label(tested, METRICS[str(tested)].label)
        caption = [
            f"{PARTIAL if partial else ''}Probe {label(probe)}, at each model's final checkpoint and best layer."
        ]
        if rows.loc[rows["suite"].isna(), "value_low"].notna().any():
            caption.append("Brackets give 95% intervals, which allow for the choice of layer.")
        widths = max(
            (list(of_task["width"].dropna()) for _, of_task in rows.groupby("task")), key=lambda w: len(set(w))
        )
        caption += caution_sentences(widths, rows.drop_duplicates("task")["rows"].dropna())
        for task_name, of_task in rows.groupby("task"):
            if caution := rows_caution(list(of_task["n"])):
                caption.append(f"Caution: on {label(task_name)}, {caution}.")
        header = ["Task", "Model", "Layer", metric, f"{metric} at chance", *headings.values()]
        header = [heading[0].upper() + heading[1:] for heading in header]
        yield TextTable(" ".join(caption).replace("`", ""), header, body, text_columns=2)
