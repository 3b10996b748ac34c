"""When a probe's gain on a task appears over training."""

from typing import Any

import pandas as pd

from probesweep.results.course import Course, course_of
from probesweep.results.findings.decodability import fails_on_test_rows
from probesweep.results.findings.finding import Finding, finding
from probesweep.results.findings.orders import Onset
from probesweep.results.gains import Gains
from probesweep.results.onsets import crossing_columns
from probesweep.results.score_grid import ScoreGrid


def course_columns(times: pd.DataFrame, gains: Gains, course: Course) -> dict[str, Any]:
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
        columns |= crossing_columns(times, course.onset)
    return columns


def learning_findings(grid: ScoreGrid) -> tuple[list[Finding], Onset | None]:
    """For a grid with several checkpoints."""
    gains = grid.gains.with_scatter_if_needed()
    course = course_of(gains)
    if course.peak and fails_on_test_rows(grid):
        return [finding(grid, "onset", "not_transferred")], None

    layer = grid.layers[course.onset.layer] if course.onset else None
    findings = [finding(grid, "onset", course.shape, layer=layer, **course_columns(grid.times, gains, course))]
    if grid.cells_left_out:
        findings.append(finding(grid, "caution", "runs_differ", count=grid.cells_left_out))
    if rise := course.further_rise:
        when = crossing_columns(grid.times, rise) | {"layer": grid.layers[rise.layer], "p_value": course.rise_p_value}
        findings.append(finding(grid, "further_rise", "rises", **when))
    if course.peak:
        best = grid.best_score()
        score = {"layer": best.layer, "value": best.value, "value_low": best.low, "value_high": best.high}
        findings.append(finding(grid, "peak", "found", **score, **grid.time_columns(best.checkpoint)))
    return findings, Onset(grid, course.onset, gains.chance_bits or 1) if course.onset else None
