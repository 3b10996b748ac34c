"""How far the best final layer is ahead of each control, and a caution where a control undercuts the finding."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from probesweep.probes.variance import LEVEL
from probesweep.results.estimates import Estimate, highest
from probesweep.results.findings.decodability import SOLVING_SHARE
from probesweep.results.findings.finding import Finding, finding
from probesweep.results.score_grid import ScoreGrid

MATCHING_SHARE = 0.9  # of the best layer's gain
MOSTLY_SHARE = 2 / 3
SOLVING_COMPRESSION = 1.5  # times chance


def control_grid(final: ScoreGrid, control: str) -> ScoreGrid | None:
    """The control's scores that belong beside the final checkpoint's."""
    grid = ScoreGrid.of_model(final.results, final.curves, final.runs[0], final.task, control)
    if grid is None or control in ("untrained", "bag_of_words"):
        return grid
    is_final = (grid.times["checkpoint"] == final.times["checkpoint"].item()).to_numpy()
    return grid.part(checkpoints=is_final) if is_final.any() else None


def control_findings(final: ScoreGrid) -> Iterator[Finding]:
    """For a task that the probe finds, if only weakly."""
    for control in ("bag_of_words", "untrained"):
        if grid := control_grid(final, control):
            yield from _against_baseline(final, control, grid)
    control_task = control_grid(final, "control_task")
    if control_task and control_task.layers != final.layers:
        control_task = None  # it has not finished
    if np.isfinite(final.column("bits_saved")).any() and final.layers != [0]:
        yield from _against_layer_0(final, control_task)
    if control_task:
        yield _selectivity(final, control_task)
    if final.is_regression:
        yield from _mostly_in_layer_0(final)


def _comparison(final: ScoreGrid, control: str, leads: Estimate, **columns: Any) -> Finding:
    """`leads` has each layer's lead over the control."""
    best = highest(leads)
    p_value = float(leads.p_values_above_zero().min()) if leads.tested else None
    verdict = "untested" if p_value is None else "better" if p_value < LEVEL else "not_better"
    if best.high < 0:
        verdict = "worse"
    (index,) = best.index
    gain = {"gain": best.value, "gain_low": best.low, "gain_high": best.high, "p_value": p_value}
    place = {"layer": final.layers[index], "value": float(final.scores.mean[index, 0]), **final.time_columns(0)}
    return finding(final, "control", verdict, other=control, **gain | place | columns)


def _against_baseline(final: ScoreGrid, control: str, grid: ScoreGrid) -> Iterator[Finding]:
    baseline = highest(grid.gains.estimate)
    score = float(grid.scores.mean[baseline.index])
    own = final.gains.estimate[:, 0]
    compared = _comparison(final, control, own - baseline.estimate, other_value=score)
    yield compared

    strong = SOLVING_COMPRESSION * final.chance
    if not final.curves.makes_code:
        strong = final.chance + SOLVING_SHARE * (1 - final.chance)
    numbers = {"other": control, "other_value": score, "value": compared.value, "layer": compared.layer}
    nearly_as_good = score - final.chance >= MATCHING_SHARE * (float(final.scores.mean.max()) - final.chance)
    if compared.verdict in ("not_better", "worse") or nearly_as_good:
        yield finding(final, "caution", "control_matches", **numbers)
    elif score >= strong and control == "bag_of_words":
        yield finding(final, "caution", "partly_word_identity", **numbers)


def _saved_over_layer_0(grid: ScoreGrid) -> Estimate:
    """For a probe with `given`, by layer. Only if layer 0 was probed as well is there a variance."""
    gains = grid.gains.estimate[:, 0]
    if grid.layers[0] != 0:
        return Estimate.unpaired(grid.column("bits_saved").ravel(), gains.noise.scaled(np.nan))
    saved = gains - gains[0]
    saved.value[0] = np.nan
    return saved


def _against_layer_0(final: ScoreGrid, control_task: ScoreGrid | None) -> Iterator[Finding]:
    saved = _saved_over_layer_0(final)
    alone = float(np.nanmean(final.column("compression_given")))
    compared = _comparison(final, "layer_0", saved, other_value=alone)
    yield compared
    numbers = {"value": compared.value, "layer": compared.layer}
    if compared.verdict in ("not_better", "worse"):
        yield finding(final, "caution", "control_matches", other="layer_0", other_value=alone, **numbers)
    elif control_task:
        # A second copy of the word's identity shortens the code too, which the control task shows.
        index = int(np.nanargmax(saved.value))
        on_control = _saved_over_layer_0(control_task)[index]
        lead = saved - on_control
        is_ahead = lead.p_values_above_zero()[index] < LEVEL or not lead.tested
        if not is_ahead or on_control.value >= MATCHING_SHARE * saved.value[index]:
            savings = {"gain": compared.gain, "other": "control_task", "other_value": float(on_control.value)}
            yield finding(final, "caution", "control_task_saves_as_much", **numbers, **savings)


def _selectivity(final: ScoreGrid, control_task: ScoreGrid) -> Finding:
    """Accuracy minus that on the control task, as in Hewitt and Liang (2019). A regression has R² in its place."""
    (metric, gains), (_, control_gains) = final.held_out_gains(), control_task.held_out_gains()
    score, on_control = (grid.column(metric.name).ravel() for grid in (final, control_task))
    noise = gains.estimate[:, 0].noise + control_gains.estimate[:, 0].noise
    index = int(np.nanargmax(score - on_control))
    return _comparison(
        final,
        "control_task",
        Estimate.unpaired(score - on_control, noise),
        metric=metric.name,
        value=score[index],
        other_value=on_control[index],
        chance=float(np.nanmean(score - gains.estimate.value.ravel())),
    )


def _mostly_in_layer_0(final: ScoreGrid) -> Iterator[Finding]:
    """For a regression, which has no codelength for `given` to test against layer 0."""
    if final.layers[0] != 0 or len(final.layers) == 1:
        return
    gains = final.gains.estimate.value[:, 0]
    if gains[0] >= MOSTLY_SHARE * gains.max():
        best = final.best_score()
        columns = {"value": best.value, "layer": best.layer, "other_value": float(final.scores.mean[0, 0])}
        yield finding(final, "caution", "mostly_in_layer_0", other="layer_0", **columns)
