"""When each task is learnt, in which order, and whether the model's preference came before the probe's find."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import pandas as pd

from probesweep.report.wording import Statement, listed, onset_time, onset_words, with_interval
from probesweep.results.acquisition import CURVES, acquisition_order, subject_onsets
from probesweep.results.folder import ResultsFolder
from probesweep.results.metrics import METRIC_NAMES
from probesweep.results.preference import preference_onset
from probesweep.results.replicates import FEWEST_REPLICATES

WHEN, ORDER, FIRST = "When tasks are learnt", "Order of acquisition", "Pair accuracy beside compression"
Row = Mapping[Any, Any]


def learning(results: ResultsFolder) -> list[Statement]:
    curves = subject_onsets(results).query("checkpoints > 1")
    order = acquisition_order(results)
    learnt = {tuple(row[key] for key in CURVES): row for row in order.to_dict("records")}
    when, orders, firsts = [], [], []
    for (subject, probe), layers in curves.groupby(["subject", "probe"], sort=False):
        subject, probe, runs = str(subject), str(probe), int(layers["runs"].iloc[0])
        opening = f"In {subject}{f' ({runs} runs)' if runs > 1 else ''}, by probe {probe},"
        own = order[(order["subject"] == subject) & (order["probe"] == probe)].to_dict("records")
        when += [Statement(WHEN, subject, row["task"], probe, f"{opening} {_learns(row)}") for row in own]
        tested = layers["method"].notna().groupby(layers["task"], sort=False).any()
        rest = tested[[(subject, probe, task) not in learnt for task in tested.index]]
        when += [Statement(WHEN, subject, None, probe, f"{opening} {text}") for text in _not_learnt(rest, layers)]
        if len(own) > 1:
            orders.append(Statement(ORDER, subject, None, probe, f"{opening} {_order(own)}"))
        models = results.families[subject] if runs > 1 else [subject]
        for task in tested.index[tested & (layers["metric"].iloc[0] == "compression")]:
            if (preference := preference_onset(results, models, task)) is not None:
                text = _which_first(task, preference, learnt.get((subject, probe, task)))
                firsts.append(Statement(FIRST, subject, task, probe, f"{opening} {text}"))
    return [*when, *orders, *firsts]


def _learns(row: Row) -> str:
    peak = with_interval(row["peak"], row["peak_low"], row["peak_high"])
    p_value = "p < 0.001" if row["p_value"] < 0.001 else f"p = {row['p_value']:.3f}"
    return (
        f"layer {row['layer']} learns {row['task']} {onset_words(row)}. It is then half way through its rise in "
        f"{METRIC_NAMES[row['metric']]} from {max(row['first'], row['chance']):.2f} to {peak}; {p_value}."
    )


def _not_learnt(tested: "pd.Series[bool]", layers: pd.DataFrame) -> Iterator[str]:
    if tested.any():
        yield f"no layer rises clearly and significantly on {listed(tested.index[tested])}."
    if not tested.all():
        seeds = f"Use `ridge`, {FEWEST_REPLICATES} seeds, or" if layers["metric"].iloc[0] == "compression" else "Use"
        yield (
            f"a rise on {listed(tested.index[~tested])} cannot be tested: the scores have no intervals, and the curves "
            f"are too short to show their noise. {seeds} more checkpoints."
        )


def _surely_before(one: Row, other: Row) -> bool:
    """An onset lies after the low end of its interval."""
    return bool(one["time_high"] <= other["time_low"])


def _order(tasks: list[dict[Any, Any]]) -> str:
    ranks = [[row for row in tasks if row["rank"] == rank] for rank in dict.fromkeys(row["rank"] for row in tasks)]
    steps = ", then ".join(f"{listed(row['task'] for row in rows)} by {onset_time(rows[0])}" for rows in ranks)
    apart = [(one, other) for one, other in combinations(tasks, 2) if _surely_before(one, other)]
    if not apart:
        return f"the order is: {steps}. All the intervals overlap, so this order is not established."
    # Each task is named with the first that it surely precedes, which keeps a long order short.
    nearest = {one["task"]: other["task"] for one, other in reversed(apart)}
    sure = listed(f"{one} before {other}" for one, other in reversed(nearest.items()))
    return f"the order is: {steps}. The intervals put {sure}."


def _which_first(task: str, preference: Row, compression: Row | None) -> str:
    if not preference and not compression:
        return f"neither pair accuracy nor compression rises on {task}."
    if not compression:
        return (
            f"pair accuracy comes first on {task}: it is half way to {preference['peak']:.0%} "
            f"{onset_words(preference)}, and no layer's compression rises."
        )
    probed = f"layer {compression['layer']}'s compression is half way {onset_words(compression)}"
    if not preference:
        return f"compression comes first on {task}: {probed}, and pair accuracy does not rise."
    if _surely_before(preference, compression):
        outcome = "pair accuracy comes first"
    elif _surely_before(compression, preference):
        outcome = "compression comes first"
    else:
        outcome = "neither surely comes first"
    preferred = f"pair accuracy is half way to {preference['peak']:.0%} {onset_words(preference)}"
    return f"{outcome} on {task}: {preferred}, and {probed}."
