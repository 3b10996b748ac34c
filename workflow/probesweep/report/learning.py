"""Statements on when each task is learnt, in which order, and whether pair accuracy or compression rises first."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import pandas as pd

from probesweep.report.wording import Statement, listed, with_interval
from probesweep.results.folder import ResultsFolder
from probesweep.results.metrics import COMPRESSION, METRICS
from probesweep.results.onsets import acquisition_order, pair_accuracy_onset, pooled_onsets
from probesweep.results.replicates import FEWEST_REPLICATES

ONSET_TOPIC = "When tasks are learnt"
ORDER_TOPIC = "Order of acquisition"
PAIRS_TOPIC = "Pair accuracy beside compression"
OnsetRow = Mapping[Any, Any]  # a row of `acquisition_order`, or the result of `pair_accuracy_onset`


def learning_statements(results: ResultsFolder) -> list[Statement]:
    onsets = pooled_onsets(results)
    order = acquisition_order(onsets)
    statements: list[Statement] = []
    for (name, probe), layers in onsets.query("checkpoints > 1").groupby(["model_or_family", "probe"], sort=False):
        rows = order[(order["model_or_family"] == name) & (order["probe"] == probe)].to_dict("records")
        statements += _statements(results, str(name), str(probe), layers, {row["task"]: row for row in rows})
    return sorted(statements, key=lambda statement: (ONSET_TOPIC, ORDER_TOPIC, PAIRS_TOPIC).index(statement.topic))


def _statements(
    results: ResultsFolder, name: str, probe: str, layers: pd.DataFrame, learnt: Mapping[str, OnsetRow]
) -> Iterator[Statement]:
    """For one model or family and one probe. `layers` holds every layer's test, and `learnt` each task's onset."""
    runs = int(layers["runs"].iloc[0])
    models = results.families[name] if runs > 1 else [name]
    opening = f"In {name} ({runs} runs), by probe {probe}," if runs > 1 else f"In {name}, by probe {probe},"
    by_compression = layers["metric"].iloc[0] == COMPRESSION.name

    def statement(topic: str, tasks: list[str], text: str, positive: bool) -> Statement:
        return Statement(topic, models, tasks, probe, f"{opening} {text}", positive)

    for task, onset in learnt.items():
        yield statement(ONSET_TOPIC, [task], _onset_sentence(onset), True)

    tasks = list(layers["task"].unique())
    tested = [task for task in tasks if layers.loc[layers["task"] == task, "method"].notna().any()]
    flat = [task for task in tested if task not in learnt]
    if flat:
        yield statement(ONSET_TOPIC, flat, f"no layer rises clearly and significantly on {listed(flat)}.", False)
    untested = [task for task in tasks if task not in tested and task not in learnt]
    if untested:
        cure = f"`ridge`, {FEWEST_REPLICATES} seeds, or more checkpoints" if by_compression else "more checkpoints"
        text = (
            f"a rise on {listed(untested)} cannot be tested: the scores have no intervals, and the curves "
            f"are too short to estimate their noise. Use {cure}."
        )
        yield statement(ONSET_TOPIC, untested, text, False)

    if len(learnt) > 1:
        yield statement(ORDER_TOPIC, list(learnt), *_order_sentence(list(learnt.values())))
    if by_compression:
        for task in tested:
            pairs = pair_accuracy_onset(results, models, task)
            if pairs is not None:
                yield statement(PAIRS_TOPIC, [task], *_which_came_first(task, pairs, learnt.get(task)))


def _time(onset: OnsetRow, suffix: str = "") -> str:
    step = onset[f"onset_step{suffix}"]
    return str(onset[f"onset_checkpoint{suffix}"]) if pd.isna(step) else f"step {int(step):,}"


def _time_with_interval(onset: OnsetRow) -> str:
    return f"by {_time(onset)} (95% interval: {_time(onset, '_low')} to {_time(onset, '_high')})"


def _onset_sentence(onset: OnsetRow) -> str:
    start = max(onset["first"], onset["chance"])
    peak = with_interval(onset["peak"], onset["peak_low"], onset["peak_high"])
    p_value = "p < 0.001" if onset["p_value"] < 0.001 else f"p = {onset['p_value']:.3f}"
    return (
        f"layer {onset['layer']} learns {onset['task']} {_time_with_interval(onset)}. By then its "
        f"{METRICS[onset['metric']].label} has risen at least half of the way from {start:.2f} to {peak}; {p_value}."
    )


def _clearly_before(first: OnsetRow, second: OnsetRow) -> bool:
    """The intervals may touch, since an onset lies strictly after the low end of its interval."""
    return bool(first["time_high"] <= second["time_low"])


def _order_sentence(onsets: list[OnsetRow]) -> tuple[str, bool]:
    """The order of the tasks, and whether the intervals establish any part of it."""
    stages = []
    for rank in dict.fromkeys(onset["rank"] for onset in onsets):
        tied = [onset for onset in onsets if onset["rank"] == rank]
        stages.append(f"{listed(onset['task'] for onset in tied)} by {_time(tied[0])}")
    order = f"the order is: {', then '.join(stages)}."
    # Each task is named only with the first task that it clearly precedes, which keeps a long order short.
    precedes: dict[str, str] = {}
    for first, second in combinations(onsets, 2):
        if _clearly_before(first, second):
            precedes.setdefault(first["task"], second["task"])
    if not precedes:
        return f"{order} All the intervals overlap, so this order is not established.", False
    established = listed(f"{earlier} before {later}" for earlier, later in precedes.items())
    return f"{order} The intervals put {established}.", True


def _which_came_first(task: str, pairs: OnsetRow, compression: OnsetRow | None) -> tuple[str, bool]:
    """A sentence on the onsets of pair accuracy and compression, and whether one of them comes first."""
    if not pairs and not compression:
        return f"neither pair accuracy nor compression rises on {task}.", False
    if not compression:
        rise = f"it is half way to {pairs['peak']:.0%} {_time_with_interval(pairs)}"
        return f"pair accuracy comes first on {task}: {rise}, and no layer's compression rises.", True
    probed = f"layer {compression['layer']}'s compression is half way to its peak {_time_with_interval(compression)}"
    if not pairs:
        return f"compression comes first on {task}: {probed}, and pair accuracy does not rise.", True
    both = f"pair accuracy is half way to {pairs['peak']:.0%} {_time_with_interval(pairs)}, and {probed}."
    if _clearly_before(pairs, compression):
        return f"pair accuracy comes first on {task}: {both}", True
    if _clearly_before(compression, pairs):
        return f"compression comes first on {task}: {both}", True
    return f"neither clearly comes first on {task}: {both}", False
