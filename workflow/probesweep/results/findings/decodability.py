"""Whether a probe can read a task from a model's final checkpoint, and from which layer."""

from typing import Any

import numpy as np

from probesweep.probes.variance import LEVEL
from probesweep.results.course import p_value_above_chance
from probesweep.results.estimates import highest, tied_with_highest
from probesweep.results.findings.finding import Finding, finding
from probesweep.results.gains import Gains
from probesweep.results.metrics import ACCURACY, PEARSON
from probesweep.results.score_grid import ScoreGrid

SOLVING_SHARE = 0.5  # of the way from chance to a perfect held-out score


def decodability(final: ScoreGrid) -> Finding:
    """The probe's own metric decides. Held-out accuracy stands in where that has no test, or misses a clear success."""
    best = final.best_score()
    score: dict[str, Any] = {"layer": best.layer, "value": best.value, "value_low": best.low, "value_high": best.high}
    score |= final.time_columns(0)
    if final.is_regression:
        score |= {
            "other": PEARSON.name,
            "other_value": final.column(PEARSON.name)[final.layers.index(best.layer)].mean(),
        }
    is_tested = final.gains.estimate.tested
    verdict = _verdict(final.gains) if is_tested else "untested"
    has_signal = verdict in ("found", "weak") if is_tested else bool(layers_above_chance(final))
    if has_signal and fails_on_test_rows(final):
        return _by_accuracy(final, "not_transferred")
    if verdict != "found" and accurate_layers(final):
        return _by_accuracy(final, "found")
    if is_tested:
        return finding(final, "final", verdict, **score | _test_columns(final, final.gains, verdict))

    # With uneven labels, accuracy can miss what the untested code shows. Then nothing can be said either way.
    if final.accuracy_gains.estimate.tested:
        by_accuracy = _verdict(final.accuracy_gains)
        if by_accuracy == "found" or not has_signal:
            return _by_accuracy(final, by_accuracy)
    return finding(final, "final", "untested", **score)


def _verdict(gains: Gains) -> str:
    if p_value_above_chance(gains) < LEVEL:
        return "found"
    return "weak" if gains.estimate.p_values_above_zero().min() < LEVEL else "not_found"


def _test_columns(final: ScoreGrid, gains: Gains, verdict: str) -> dict[str, Any]:
    by_layer = gains.estimate[:, 0]
    best = highest(by_layer)
    columns = {"gain": best.value, "p_value": float(by_layer.p_values_above_zero().min()), "count": len(final.layers)}
    if verdict == "not_found":
        # An interval is less strict than the test, and could seem to contradict it.
        return columns | {"gain_high": gains.largest_possible(), "value_low": None, "value_high": None}
    tied = np.array(final.layers)[tied_with_highest(by_layer)].tolist()
    return columns | {"gain_low": best.low, "gain_high": best.high, "layers": tied}


def _by_accuracy(final: ScoreGrid, verdict: str) -> Finding:
    best = highest(final.accuracy_gains.estimate)
    chance, low = (final.column(f"accuracy_{end}")[best.index].item() for end in ("prior", "low"))
    score = {
        "metric": ACCURACY.name,
        "layer": final.layers[best.index[0]],
        "value": chance + best.value,
        "value_low": max(low - best.allowance, 0),
        "value_high": float(np.nanmax(final.column("accuracy_high"))),
        "chance": chance,
        "other": final.curves.metric.name,
        "other_value": final.best_score().value,
    }
    test = _test_columns(final, final.accuracy_gains, verdict)
    return finding(final, "final", verdict, **score | test | final.time_columns(0))


def fails_on_test_rows(grid: ScoreGrid) -> bool:
    """Whether the task has its own test rows, and what the code shows does not carry over to them.

    No cell may beat chance there, in bits or in accuracy. And so that few test rows are not taken for a failure,
    all cells must save significantly less there than half of what the best code saves.
    """
    low, high = (grid.column(f"test_bits_saved_{end}") for end in ("low", "high"))
    if np.isnan(high).all():
        return False
    # A probe's weights can fit the test rows a little by accident, so accuracy must be surely clear of chance.
    accuracy = grid.accuracy_gains
    beats_chance = np.nanmax(low) > 0 or highest(accuracy.estimate).low > accuracy.smallest_change()
    return bool(not beats_chance and np.nanmax(high) < np.nanmax(grid.gains.estimate.value) / 2)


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
