"""contrasts.parquet and pair_contrasts.parquet: whether one model is better than another on a task."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from probesweep.probes.probe_input import Floats, Indices
from probesweep.probes.proportions import pair_wins
from probesweep.probes.variance import BUCKETS, LEVEL, REPEATS, buckets_of, effective_count, excess_by_group
from probesweep.results.estimates import Estimate
from probesweep.results.folder import ResultsFolder
from probesweep.results.matching import size_caution
from probesweep.results.metrics import PAIR_ACCURACY, PAIR_CHANCE
from probesweep.results.replicates import Replicates
from probesweep.results.schema import read_arrow_table
from probesweep.results.score_grid import ScoreGrid

CONTRAST_TABLES = ("contrasts", "pair_contrasts")
WITHOUT_A_TEST = ("untested", "different_rows")


@dataclass(frozen=True, kw_only=True)
class Contrast:
    """A row of either table. docs/results.md describes the columns."""

    study: str
    task: str
    probe: str | None  # None for the models' own pair accuracy
    metric: str
    model: str  # or a family
    runs: int
    checkpoint: str
    layer: int | None = None
    width: int | None = None
    n: int | None = None
    value: float
    other_model: str
    other_runs: int
    other_checkpoint: str
    other_layer: int | None = None
    other_width: int | None = None
    other_n: int | None = None
    other_value: float
    ratio: float | None = None
    ratio_low: float | None = None
    ratio_high: float | None = None
    difference: float | None = None
    difference_low: float | None = None
    difference_high: float | None = None
    p_value: float | None
    comparisons: int = 1
    verdict: str
    projections: int | None = None  # how many random projections the scores are averaged over


class Lead(NamedTuple):
    """By how much the highest of some estimates exceeds the highest of others."""

    value: float
    low: float
    high: float
    p_value: float


def lead_of_best(own: Estimate, other: Estimate) -> Lead:
    """The test and the interval hold whichever layers are truly the best.

    A side is ahead if one of its layers beats every layer of the other. Trying each of its own layers costs a
    Bonferroni correction. Having to beat all of the other's needs none, as one of those is the true best.
    """
    value = float(own.value.max() - other.value.max())
    if not (own.tested and other.tested):
        return Lead(value, math.nan, math.nan, math.nan)
    leads = own[:, None] - other[None, :]  # own layers x other layers
    own_count, other_count = leads.value.shape
    variance = leads.variance()
    low = (leads.value - variance.margin(own_count)).min(axis=1).max()
    high = (leads.value + variance.margin(other_count)).max(axis=0).min()
    p_values = variance.p_value(leads.value)
    own_is_ahead = own_count * np.where(leads.value > 0, p_values, 1).max(axis=1).min()
    other_is_ahead = other_count * np.where(leads.value < 0, p_values, 1).max(axis=0).min()
    return Lead(value, float(low), float(high), float(min(own_is_ahead, other_is_ahead, 1)))


def _verdict(lead: Lead, winner_beats_chance: bool) -> str:
    """As it would be if the p-value were significant."""
    if math.isnan(lead.p_value):
        return "untested"
    # Below chance, a score only shows how badly the probe is calibrated.
    if not winner_beats_chance:
        return "neither_above_chance"
    return "better" if lead.value > 0 else "worse"


def _corrected(contrasts: list[Contrast]) -> list[Contrast]:
    """Bonferroni's correction for all the tests of a table."""
    tests = sum(contrast.verdict not in WITHOUT_A_TEST for contrast in contrasts)
    corrected = []
    for contrast in contrasts:
        p_value = None if contrast.verdict in WITHOUT_A_TEST else min(tests * (contrast.p_value or 0), 1)
        is_undecided = contrast.verdict in ("better", "worse") and (p_value or 0) >= LEVEL
        verdict = "undecided" if is_undecided else contrast.verdict
        corrected.append(replace(contrast, p_value=p_value, comparisons=tests, verdict=verdict))
    return corrected


def _sides(own: ScoreGrid, other: ScoreGrid) -> dict[str, Any]:
    columns: dict[str, Any] = {"study": own.curves.study, "task": own.task}
    for prefix, grid in (("", own), ("other_", other)):
        name, runs = grid.subject
        columns |= {
            f"{prefix}model": name,
            f"{prefix}runs": runs,
            f"{prefix}checkpoint": grid.times["checkpoint"].item(),
        }
    return columns


def _interval(name: str, lead: Lead, scale: Callable[[float], float] = float) -> dict[str, Any]:
    return {name: scale(lead.value), f"{name}_low": scale(lead.low), f"{name}_high": scale(lead.high)}


def _pairs_of_models(finals: list[ScoreGrid]) -> Iterator[tuple[ScoreGrid, ScoreGrid]]:
    by_task_and_probe = defaultdict(list)
    for grid in finals:
        by_task_and_probe[grid.task, grid.curves.probe].append(grid)
    for grids in by_task_and_probe.values():
        yield from combinations(grids, 2)


def probe_contrasts(finals: list[ScoreGrid]) -> list[Contrast]:
    """Every two models, on each task and probe. `finals` is what `final_grids` gives."""
    contrasts = []
    for own, other in _pairs_of_models(finals):
        if own.curves.makes_code:
            lead = lead_of_best(own.scores.log_estimate()[:, 0], other.scores.log_estimate()[:, 0])
            columns = _interval("ratio", lead, math.exp)
        else:
            lead = lead_of_best(own.scores.estimate()[:, 0], other.scores.estimate()[:, 0])
            columns = _interval("difference", lead)
        for prefix, grid in (("", own), ("other_", other)):
            scores = grid.scores.mean[:, 0]
            columns |= {f"{prefix}layer": grid.layers[int(scores.argmax())], f"{prefix}value": float(scores.max())}
            columns[f"{prefix}width"] = grid.width
            columns[f"{prefix}n"] = grid.scored_rows
        if own.probe_options.get("project"):
            columns["projections"] = own.rows.shape[-1]
        winner = own if lead.value > 0 else other
        verdict = _verdict(lead, winner.gains.estimate.p_values_above_zero().min() < LEVEL)
        # A model loses the spans that lie beyond its context, and a score depends on the number of rows.
        if size_caution([own.scored_rows, other.scored_rows]):
            verdict = "different_rows"
        keys = {"probe": own.curves.probe, "metric": own.curves.metric.name, **_sides(own, other)}
        contrasts.append(Contrast(**keys, **columns, p_value=lead.p_value, verdict=verdict))
    return _corrected(contrasts)


def pair_contrasts(results: ResultsFolder, finals: list[ScoreGrid]) -> list[Contrast]:
    """The same for the models' own pair accuracy, on the pairs that both could score."""
    if results.pair_accuracy.empty or not (results.path / "pair_scores.parquet").exists():
        return []
    # The pair accuracy is the same beside every probe, so any one grid of a model and task will do.
    grids = {(grid.subject, grid.task): grid for grid in reversed(finals)}
    wins, groups = _final_wins(results, finals)
    contrasts = {}
    for own, other in _pairs_of_models(finals):
        key = own.task, own.subject, other.subject
        own, other = grids[own.subject, own.task], grids[other.subject, other.task]
        by_side = [[wins.get((*point, grid.task)) for point in grid.final_points] for grid in (own, other)]
        if key in contrasts or any(run is None for runs in by_side for run in runs):
            continue
        is_scored = np.isfinite(np.vstack([np.array(runs) for runs in by_side])).all(axis=0)
        if not is_scored.any():
            continue
        first, second = (_accuracy(np.array(runs)[:, is_scored], groups[own.task][is_scored]) for runs in by_side)
        lead = lead_of_best(first, second)
        winner = first if lead.value > 0 else second
        beats_chance = replace(winner, value=winner.value - PAIR_CHANCE).p_values_above_zero().min() < LEVEL
        contrasts[key] = Contrast(
            probe=None,
            metric=PAIR_ACCURACY.name,
            value=first.value.item(),
            other_value=second.value.item(),
            p_value=lead.p_value,
            verdict=_verdict(lead, beats_chance),
            **_sides(own, other),
            **_interval("difference", lead),
        )
    return _corrected(list(contrasts.values()))


def _final_wins(results: ResultsFolder, finals: list[ScoreGrid]) -> tuple[dict[Any, Floats], dict[Any, Indices]]:
    """Each pair's win or loss by model, checkpoint and task, with NaN if it is unscored. And each task's groups."""
    checkpoints = {checkpoint for grid in finals for _, checkpoint in grid.final_points}
    # For a masked model, the scoring is the one that also masks a word's later tokens.
    filters = [("checkpoint", "in", sorted(checkpoints)), ("scoring", "!=", "pll")]
    table: pd.DataFrame = read_arrow_table(results.path / "pair_scores.parquet", filters).to_pandas()
    wins = {}
    groups = {}
    for (model, checkpoint, task), pairs in table.groupby(["model", "checkpoint", "task"]):
        wins[model, checkpoint, task] = pair_wins(pairs["good"].to_numpy(), pairs["bad"].to_numpy())
        groups[task] = pairs["group"].to_numpy()
    return wins, groups


def _accuracy(wins: Floats, groups: Indices) -> Estimate:
    """From runs x pairs. The result has one entry, as if the model had one layer."""
    deviations = np.zeros((len(wins), BUCKETS + REPEATS))
    for run, own in enumerate(wins):
        deviations[run, :BUCKETS] = excess_by_group(own, buckets_of(groups), BUCKETS) / len(own)
    runs = Replicates(wins.mean(axis=1), deviations, True, effective_count(np.bincount(groups)), relative=False)
    return runs[None].estimate()


def read_contrasts(results: ResultsFolder) -> list[Contrast]:
    """The rows of both tables. The results of earlier releases have none."""
    paths = [results.path / f"{name}.parquet" for name in CONTRAST_TABLES]
    return [Contrast(**row) for path in paths if path.exists() for row in read_arrow_table(path).to_pylist()]
