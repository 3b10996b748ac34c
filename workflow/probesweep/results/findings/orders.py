"""Whether one onset is earlier than another: of two tasks, of two models, or of a probe and its model."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from probesweep.probes.probe_input import Floats
from probesweep.probes.variance import LEVEL
from probesweep.results.course import Crossing, next_checkpoints, p_value_of_order
from probesweep.results.findings.finding import Finding, finding
from probesweep.results.score_grid import ScoreGrid


@dataclass(frozen=True)
class Onset:
    """The time by which half of the peak gain is made, and the grid whose checkpoints it counts."""

    grid: ScoreGrid
    crossing: Crossing
    scale: float = 1  # the gain of a perfect probe, by which two tasks' gains are compared


@dataclass(frozen=True)
class Order:
    earlier: Onset
    later: Onset
    p_value: float
    # Whether `later` is lower at the earlier onset. If not, it is later only because it goes on to a higher peak.
    is_behind: bool

    def verdict(self, tests: int = 1) -> str:
        if self.p_value * tests >= LEVEL:
            return "undecided"
        return "earlier" if self.is_behind else "lower_peak"


def _times_in_one_unit(one: ScoreGrid, other: ScoreGrid) -> tuple[Floats, Floats] | None:
    if one.runs == other.runs and len(one.runs) == 1:
        timeline = one.curves.timelines[one.runs[0]].times
        own_times, other_times = (np.array(grid.times["checkpoint"].map(timeline), float) for grid in (one, other))
        return own_times, other_times
    for unit in ("tokens", "step"):
        if pd.concat([one.times[unit], other.times[unit]]).notna().all():
            return one.times[unit].to_numpy(float), other.times[unit].to_numpy(float)
    return None


def order_of(one: Onset, other: Onset) -> Order | None:
    """None if their times share no unit."""
    times = _times_in_one_unit(one.grid, other.grid)
    if times is None:
        return None
    own_times, other_times = times
    if own_times[one.crossing.at] > other_times[other.crossing.at]:
        return order_of(other, one)
    then = next_checkpoints(own_times, other_times)[one.crossing.at]
    is_behind = other.crossing.best_so_far[then] / other.scale < one.crossing.level / one.scale
    return Order(one, other, p_value_of_order(one.crossing, own_times, other.crossing, other_times), bool(is_behind))


def onset_columns(own: Onset, other: Onset) -> dict[str, Any]:
    """Both onsets and both peak gains. A unit in which the two cannot be compared is left out."""
    columns = own.grid.time_columns(own.crossing.at) | other.grid.time_columns(other.crossing.at, "other_{}")
    columns |= {"gain": 2 * own.crossing.level, "other_value": 2 * other.crossing.level}
    ends = pd.concat([own.grid.times.tail(1), other.grid.times.tail(1)])
    if ends["tokens"].isna().any():
        return columns | {"tokens": None, "other_tokens": None}
    if own.grid.runs != other.grid.runs and (ends["tokens"] / ends["step"]).nunique(dropna=False) > 1:
        return columns | {"step": None, "other_step": None}
    return columns


def order_findings(onsets: list[Onset]) -> Iterator[Finding]:
    """By one probe: every two tasks of a model, and every two models on a task."""
    by_model = defaultdict(list)
    by_task = defaultdict(list)
    for onset in onsets:
        # Gains in bits and in R² cannot be set against each other.
        by_model[onset.grid.curves.probe, onset.grid.curves.metric.name, tuple(onset.grid.runs)].append(onset)
        by_task[onset.grid.curves.probe, onset.grid.task].append(onset)
    for of_model in by_model.values():
        yield from _orders("task_order", of_model)
    for of_task in by_task.values():
        yield from _orders("model_order", of_task)


def _orders(kind: str, onsets: list[Onset]) -> Iterator[Finding]:
    orders = [order for one, other in combinations(onsets, 2) if (order := order_of(one, other))]
    for order in orders:
        columns = onset_columns(order.earlier, order.later) | {"p_value": min(order.p_value * len(orders), 1)}
        grids = order.earlier.grid, order.later.grid
        if kind == "task_order":
            columns["other"] = order.later.grid.task
            columns["size"], columns["other_size"] = (grid.results.task_sizes.get(grid.task) for grid in grids)
        else:
            columns["other"], columns["other_runs"] = order.later.grid.subject
            columns["size"], columns["other_size"] = (grid.width for grid in grids)
        yield finding(order.earlier.grid, kind, order.verdict(len(orders)), **columns)
