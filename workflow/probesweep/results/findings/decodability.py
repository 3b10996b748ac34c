"""Whether a probe can read a task from a model's final checkpoint, and from which layer."""

from typing import Any

import numpy as np

from probesweep.probes.variance import LEVEL
from probesweep.results.course import p_value_above_chance
from probesweep.results.estimates import highest, tied_with_highest
from probesweep.results.findings.finding import Finding, finding
from probesweep.results.gains import Gains
from probesweep.results.metrics import ACCURACY
from probesweep.results.score_grid import ScoreGrid

SOLVING_SHARE = 0.5  # of the way from chance to a perfect held-out score


def decodability(final: ScoreGrid) -> Finding:
    """The probe's own metric decides. Held-out accuracy stands in where that has no test, or misses a clear success."""
    best = final.best_score()
    score = {"layer": best.layer, "value": best.value, "value_low": best.low, "value_high": best.high}
    score |= final.time_columns(0)
    if not final.gains.estimate.tested:
        if final.accuracy_gains.estimate.tested:
            return _by_accuracy(final, _verdict(final.accuracy_gains))
        return finding(final, "final", "untested", **score)

    verdict = _verdict(final.gains)
    if verdict != "found" and accurate_layers(final):
        return _by_accuracy(final, "found")
    if verdict != "not_found" and fails_on_test_rows(final):
        return _by_accuracy(final, "not_transferred")
    return finding(final, "final", verdict, **score, **_test_columns(final, final.gains, verdict))


def _verdict(gains: Gains) -> str:
    if p_value_above_chance(gains) < LEVEL:
        return "found"
    return "weak" if gains.estimate.p_values_above_zero().min() < LEVEL else "not_found"


def _test_columns(final: ScoreGrid, gains: Gains, verdict: str) -> dict[str, Any]:
    by_layer = gains.estimate[:, 0]
    best = highest(by_layer)
    is_found = verdict in ("found", "weak")
    return {
        "gain": best.value,
        "gain_low": best.low,
        "gain_high": best.high if is_found else gains.largest_possible(),
        "p_value": float(by_layer.p_values_above_zero().min()),
        "layers": np.array(final.layers)[tied_with_highest(by_layer)].tolist() if is_found else None,
        "count": len(final.layers),
    }


def _by_accuracy(final: ScoreGrid, verdict: str) -> Finding:
    best = highest(final.accuracy_gains.estimate)
    chance, low, high = (final.column(f"accuracy_{end}")[best.index].item() for end in ("prior", "low", "high"))
    return finding(
        final,
        "final",
        verdict,
        metric=ACCURACY.name,
        layer=final.layers[best.index[0]],
        value=chance + best.value,
        value_low=max(low - best.allowance, 0),
        value_high=float(np.nanmax(final.column("accuracy_high"), initial=high)),
        chance=chance,
        other=final.curves.metric.name,
        other_value=final.best_score().value,
        **final.time_columns(0),
        **_test_columns(final, final.accuracy_gains, verdict),
    )


def fails_on_test_rows(grid: ScoreGrid) -> bool:
    """Whether the task has its own test rows, on which no cell is significantly more accurate than chance.

    The code learns from all rows in turn, the test rows too, so it can be short although nothing carries over to them.
    """
    labels = grid.results.labels
    has_own_split = grid.curves.makes_code and labels.loc[labels["task"] == grid.task, "test_rows"].notna().any()
    accuracy = grid.accuracy_gains.estimate
    return bool(has_own_split and accuracy.tested and accuracy.p_values_above_zero().min() >= LEVEL)


def layers_above_chance(final: ScoreGrid) -> set[int]:
    """The layers whose score is clearly above chance, and significantly so if that can be tested."""
    estimate = final.gains.estimate[:, 0]
    above = estimate.value > final.gains.smallest_change()
    if estimate.tested:
        above &= estimate.p_values_above_zero() < LEVEL
    return set(np.array(final.layers)[above].tolist())


def accurate_layers(final: ScoreGrid) -> set[int]:
    """The layers whose held-out accuracy is high and significantly above chance, whatever their compression."""
    estimate = final.accuracy_gains.estimate[:, 0]
    is_high = estimate.value >= SOLVING_SHARE * (1 - final.column("accuracy_prior").ravel())
    return set(np.array(final.layers)[is_high & (estimate.p_values_above_zero() < LEVEL)].tolist())
