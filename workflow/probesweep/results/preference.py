"""When a model comes to prefer the good sentence of a pair."""

from typing import Any

import numpy as np
import pandas as pd

from probesweep.probes.interval import Variance
from probesweep.results.folder import ResultsFolder
from probesweep.results.onsets import onset_times
from probesweep.results.replicates import Replicates
from probesweep.results.samples import SMALLEST_SCORE, padded
from probesweep.results.trend import Curve

CHANCE = 0.5


def pair_accuracies(results: ResultsFolder, models: list[str], task: str) -> pd.DataFrame:
    """By one scoring. Of a masked model's two, that is the one in which a word's later pieces cannot give it away."""
    table = results.pair_accuracy
    rows = table[table["model"].isin(models) & (table["task"] == task)].dropna(subset="accuracy")
    return rows[rows["scoring"] != "pll"]


def preference_onset(results: ResultsFolder, runs: list[str], task: str) -> dict[str, Any] | None:
    """As for a layer, with `time`s as in the order of acquisition. It is empty if the accuracy does not rise.

    None means that there is no curve.
    """
    rows = pair_accuracies(results, runs, task)
    if rows.empty:
        return None
    rows = rows.assign(time=rows["step"] if len(runs) > 1 else rows["checkpoint"].map(results.timelines[runs[0]].times))
    accuracy = rows.pivot_table("accuracy", "time", "model").reindex(columns=runs).dropna()
    if len(accuracy) < 2:
        return None
    values = accuracy.to_numpy(float).clip(min=SMALLEST_SCORE)
    points = Replicates(values, padded([None] * values.size).reshape(*values.shape, -1))
    # The binomial variance of a log accuracy is at most this from chance upward.
    pairs, between = np.asarray(float(rows["pairs"].min())), points.spread_of_a_change()
    noise = Variance(1 / pairs, pairs) + Variance(between.value / (2 * len(runs)), between.freedom)
    curve = Curve(points, "accuracy", CHANCE, noise=noise)
    if (onset := curve.onset()) is None:
        return {}
    when = rows.drop_duplicates("time").set_index("time", drop=False).loc[accuracy.index]
    places = {"time": onset.at, "time_low": onset.after, "time_high": onset.by}
    times = {name: accuracy.index[place] for name, place in places.items()}
    return onset_times(onset, when) | times | {"peak": curve.values[onset.peak]}
