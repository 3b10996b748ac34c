"""The model's own preference on minimal pairs: at the end, over training, and beside a probe's accuracy on them."""

from collections.abc import Iterator

import numpy as np

from probesweep.results.course import course_of
from probesweep.results.findings.finding import Finding, finding
from probesweep.results.findings.learning import course_columns
from probesweep.results.findings.orders import Onset, onset_columns, order_of
from probesweep.results.gains import Gains
from probesweep.results.metrics import PAIR_ACCURACY, PAIR_CHANCE
from probesweep.results.score_grid import ScoreGrid

ON_PAIRS = {"metric": PAIR_ACCURACY.name, "chance": PAIR_CHANCE}


def pair_findings(grids: list[ScoreGrid]) -> Iterator[Finding]:
    """`grids` has each probe's scores on one model or family and one task."""
    grid = grids[0]
    table = grid.results.pair_accuracy
    # For a masked model, the scoring is the one that also masks a word's later tokens.
    rows = table[table["model"].isin(grid.runs) & (table["task"] == grid.task) & (table["scoring"] != "pll")]
    if rows.empty:
        return
    key = "step" if len(grid.runs) > 1 else "checkpoint"
    by_column = []
    for column in ("accuracy", "accuracy_low", "accuracy_high"):
        by_run = rows.pivot_table(column, key, "model").reindex(index=grid.times[key], columns=grid.runs)
        by_column.append(by_run.to_numpy(float))
    is_complete = np.isfinite(by_column[0]).all(axis=1)
    accuracy, low, high = (values[is_complete] for values in by_column)

    if len(grid.runs) == 1 and is_complete[-1]:
        score = {"value": accuracy[-1, 0], "value_low": low[-1, 0], "value_high": high[-1, 0]}
        prefers_good = low[-1, 0] > PAIR_CHANCE and PAIR_ACCURACY.clearly_better(accuracy[-1, 0], PAIR_CHANCE)
        verdict = "found" if prefers_good else "not_found"
        yield finding(grid, "pair_final", verdict, probe=None, **ON_PAIRS, **score, **grid.time_columns(-1))
    if len(accuracy) < 2:
        return

    grid = grid.part(checkpoints=is_complete)
    gains = Gains.from_intervals(accuracy[None], low[None], high[None], PAIR_CHANCE, grid.scores.effective_groups)
    course = course_of(gains)
    yield finding(grid, "pair_onset", course.shape, probe=None, **ON_PAIRS, **course_columns(grid.times, gains, course))
    if course.onset:
        for probed in grids:
            yield from _which_comes_first(probed, Onset(grid, course.onset))


def _which_comes_first(grid: ScoreGrid, model: Onset) -> Iterator[Finding]:
    """Both sides are accuracies on the same pairs. Compression rises on another scale, and could not be compared."""
    crossing = course_of(grid.pair_gains).onset
    if not crossing:
        return
    probe = Onset(grid, crossing)
    if order := order_of(probe, model):
        verdict = order.verdict()
        if verdict == "earlier":
            verdict = "probe_first" if order.earlier is probe else "model_first"
        columns = onset_columns(probe, model) | {"p_value": order.p_value, "layer": grid.layers[crossing.layer]}
        yield finding(grid, "comes_first", verdict, **ON_PAIRS, **columns)
