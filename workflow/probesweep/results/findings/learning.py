"""When a task is learnt, by a probe's gain and by the model's own pair accuracy, and in which order."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from probesweep.probes.probe_input import Floats
from probesweep.probes.variance import LEVEL
from probesweep.results.course import Course, Crossing, course_of, p_value_of_order
from probesweep.results.findings.decodability import fails_on_test_rows
from probesweep.results.findings.finding import Finding, finding
from probesweep.results.gains import Gains
from probesweep.results.onsets import crossing_columns
from probesweep.results.score_grid import ScoreGrid


@dataclass(frozen=True)
class Onset:
    """The time by which half of the gain is made, and the grid whose checkpoints it counts."""

    grid: ScoreGrid
    crossing: Crossing


def course_columns(grid: ScoreGrid, gains: Gains, course: Course) -> dict[str, Any]:
    columns: dict[str, Any] = {
        "p_value": course.first_p_value if course.shape.startswith("already_there") else course.rise_p_value,
        "first_share": course.first_share,
        "final_share": course.final_share,
    }
    if course.peak:
        columns |= {"gain": course.peak.value, "gain_low": course.peak.low, "gain_high": course.peak.high}
    elif course.shape == "never_found":
        columns["gain_high"] = gains.largest_possible()
    if course.onset:
        columns |= crossing_columns(grid, course.onset)
    return columns


def learning_findings(grid: ScoreGrid) -> tuple[list[Finding], Onset | None]:
    """For a grid with several checkpoints."""
    gains = grid.gains.with_scatter_if_needed()
    course = course_of(gains)
    if course.peak and fails_on_test_rows(grid):
        return [finding(grid, "onset", "not_transferred")], None

    layer = grid.layers[course.onset.layer] if course.onset else None
    findings = [finding(grid, "onset", course.shape, layer=layer, **course_columns(grid, gains, course))]
    if rise := course.further_rise:
        when = crossing_columns(grid, rise) | {"layer": grid.layers[rise.layer], "p_value": course.rise_p_value}
        findings.append(finding(grid, "further_rise", "rises", **when))
    if course.peak:
        best = grid.best_score()
        score = {"layer": best.layer, "value": best.value, "value_low": best.low, "value_high": best.high}
        findings.append(finding(grid, "peak", "found", **score, **grid.time_columns(best.checkpoint)))
    return findings, Onset(grid, course.onset) if course.onset else None


def _times_in_one_unit(one: ScoreGrid, other: ScoreGrid) -> tuple[Floats, Floats] | None:
    if one.runs == other.runs and len(one.runs) == 1:
        timeline = one.curves.timelines[one.runs[0]].times
        own_times, other_times = (np.array(grid.times["checkpoint"].map(timeline), float) for grid in (one, other))
        return own_times, other_times
    for unit in ("tokens", "step"):
        if pd.concat([one.times[unit], other.times[unit]]).notna().all():
            return one.times[unit].to_numpy(float), other.times[unit].to_numpy(float)
    return None


def tested_order(one: Onset, other: Onset) -> tuple[Onset, Onset, float] | None:
    """The earlier onset, the later one, and the p-value of their difference. None if their times share no unit."""
    times = _times_in_one_unit(one.grid, other.grid)
    if times is None:
        return None
    own_times, other_times = times
    if own_times[one.crossing.at] > other_times[other.crossing.at]:
        return other, one, p_value_of_order(other.crossing, other_times, one.crossing, own_times)
    return one, other, p_value_of_order(one.crossing, own_times, other.crossing, other_times)


def order_findings(onsets: list[Onset]) -> Iterator[Finding]:
    """By one probe: every two tasks of a model, and every two models on a task."""
    by_model = defaultdict(list)
    by_task = defaultdict(list)
    for onset in onsets:
        by_model[onset.grid.curves.probe, tuple(onset.grid.runs)].append(onset)
        by_task[onset.grid.curves.probe, onset.grid.task].append(onset)
    for of_model in by_model.values():
        yield from _orders("task_order", of_model)
    for of_task in by_task.values():
        yield from _orders("model_order", of_task)


def _orders(kind: str, onsets: list[Onset]) -> Iterator[Finding]:
    orders = [order for one, other in combinations(onsets, 2) if (order := tested_order(one, other))]
    for earlier, later, p_value in orders:
        corrected = float(np.minimum(p_value * len(orders), 1))
        other: dict[str, Any] = {"other": later.grid.task}
        if kind == "model_order":
            name, runs = finding(later.grid, kind, "").subject
            other = {"other": name, "other_runs": runs}
        yield finding(
            earlier.grid,
            kind,
            "earlier" if corrected < LEVEL else "undecided",
            p_value=corrected,
            **other,
            **earlier.grid.time_columns(earlier.crossing.at),
            **later.grid.time_columns(later.crossing.at, "other_{}"),
        )
