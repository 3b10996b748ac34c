"""Whether a model uses what a task is about, from when, and how that compares with where a probe can read it.

Use needs two things at one checkpoint: an effect that is clearly above its control, and a model that does the task.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probesweep.probes.variance import LEVEL
from probesweep.results.course import Course, course_of, p_value_above_chance
from probesweep.results.estimates import highest
from probesweep.results.findings.decodability import accurate_layers, layers_above_chance
from probesweep.results.findings.finding import Finding
from probesweep.results.findings.learning import course_columns
from probesweep.results.gains import Gains
from probesweep.results.interventions import INTERCHANGE, EffectGrid
from probesweep.results.score_grid import ScoreGrid, time_columns


def _finding(grid: EffectGrid, kind: str, verdict: str, **columns: Any) -> Finding:
    row = grid.table.iloc[0]
    keys: dict[str, Any] = {
        "study": row["study"],
        "model": grid.runs[0] if len(grid.runs) == 1 else None,
        "family": row["family"] if isinstance(row["family"], str) else None,
        "runs": len(grid.runs),
        "task": grid.task,
        "probe": None,
        "analysis": grid.intervention.name,
        "metric": grid.intervention.effect.name,
        "chance": float(grid.column("effect_chance").mean()),
    }
    return Finding(kind=kind, verdict=verdict, **keys | columns)


def _is_clear(gains: Gains) -> NDArray[np.bool_]:
    """Which cells are clearly and significantly above chance, allowing for their number."""
    return (gains.estimate.value > gains.smallest_change()) & (gains.estimate.p_values_above_zero() < LEVEL)


def _does_task_at_end(grid: EffectGrid) -> bool:
    return bool(_is_clear(grid.behaviour[:, -1]).item())


def _at_final_checkpoint(grid: EffectGrid) -> Iterator[Finding]:
    when = time_columns(grid.times, -1)
    does_task = _does_task_at_end(grid)
    value, low, high, chance = (grid.column(f"behaviour{end}")[0, -1, 0] for end in ("", "_low", "_high", "_chance"))
    score = {"value": value, "value_low": low, "value_high": high, "chance": chance}
    verdict = "found" if does_task else "not_found"
    yield _finding(grid, "behaviour_final", verdict, metric=grid.intervention.behaviour.name, **score, **when)

    effect = grid.effect[:, -1]
    best = highest(effect.estimate)
    p_value = p_value_above_chance(effect)
    columns = when | grid.place_columns(best.index[0]) | {"gain": best.value, "p_value": p_value}
    if p_value < LEVEL:
        columns |= {"gain_low": best.low, "gain_high": best.high}
    else:
        columns["gain_high"] = effect.largest_possible()
    verdict = "fails_task" if not does_task else "used" if p_value < LEVEL else "not_found"
    yield _finding(grid, "use_final", verdict, **columns)


def _use_onset(grid: EffectGrid, behaviour_course: Course) -> Finding:
    if behaviour_course.shape == "never_found":
        return _finding(grid, "use_onset", "fails_task")
    effect, behaviour = grid.effect, grid.behaviour
    course = course_of(effect)
    columns = course_columns(grid.times, effect, course)
    if not course.onset:
        return _finding(grid, "use_onset", course.shape, **columns)

    # Both tests allow for the number of checkpoints, or the first lucky one would become the onset.
    does_task = _is_clear(replace(behaviour, estimate=behaviour.with_pooled_variance()))[0]
    has_effect = _is_clear(replace(effect, estimate=effect.with_pooled_variance()))
    has_effect &= effect.estimate.value >= course.onset.level
    is_used = does_task & has_effect.any(axis=0)
    first = int(is_used.argmax())
    # If the effect is there from the first checkpoint and only the behaviour comes later, no onset can be given.
    if not is_used.any() or (first > 0 and course.onset.at == 0):
        return _finding(grid, "use_onset", "unclear", **course_columns(grid.times, effect, replace(course, onset=None)))

    # The interval's lower end stays, since the model may have done the task before the data showed it.
    columns |= time_columns(grid.times, first) | time_columns(grid.times, max(first, course.onset.high), "{}_high")
    columns |= grid.place_columns(int(np.where(has_effect[:, first], effect.estimate.value[:, first], 0).argmax()))
    verdict: str = course.shape
    if not verdict.endswith("_and_lost") and not (does_task[-1] or _does_task_at_end(grid)):
        verdict += "_then_fails_task"
    return _finding(grid, "use_onset", verdict, **columns)


def use_findings(grid: EffectGrid) -> list[Finding]:
    findings = list(_at_final_checkpoint(grid)) if len(grid.runs) == 1 else []
    if len(grid.times) == 1:
        return findings
    behaviour = grid.behaviour
    course = course_of(behaviour)
    onset = _use_onset(grid, course)
    # A test over all checkpoints is the stricter one, and must not deny what the final checkpoint shows.
    if onset.verdict in ("never_found", "fails_task") and any(found.verdict == "used" for found in findings):
        onset = replace(onset, verdict="unclear", gain_high=None)
    findings.append(onset)
    if grid.intervention is INTERCHANGE:
        columns = {"metric": INTERCHANGE.behaviour.name, "chance": float(grid.column("behaviour_chance").mean())}
        columns |= course_columns(grid.times, behaviour, course)
        findings.append(_finding(grid, "behaviour_onset", course.shape, **columns))
    return findings


def _used_layers(grid: EffectGrid) -> set[int] | None:
    """At the final checkpoint, and on the vectors that the probe reads. None if the intervention has no such place."""
    places = grid.places
    is_read = np.ones(len(places), bool)
    if grid.intervention is INTERCHANGE:
        is_read = grid.column("ends_sentence")[:, -1, 0] == 1
    if not is_read.any():
        return None
    is_used = _is_clear(grid.effect[is_read, -1]) & _does_task_at_end(grid)
    return set(places["layer"][is_read][is_used].tolist())


def beside_probe(grid: EffectGrid, probed: ScoreGrid, earlier: list[Finding]) -> Iterator[Finding]:
    """`earlier` has the findings so far on the same model and task."""
    by_kind = {found.kind: found for found in earlier if found.probe in (None, probed.curves.probe)}
    readable, used = by_kind.get("onset"), by_kind.get("use_onset")
    if readable and used:
        when = {f"other_{unit}": getattr(readable, unit) for unit in ("checkpoint", "step", "tokens")}
        yield replace(used, kind="readable_then_used", probe=readable.probe, other=readable.verdict, **when)

    final, use_final = by_kind.get("final"), by_kind.get("use_final")
    if not final or not use_final or final.verdict == "untested" or final.checkpoint != use_final.checkpoint:
        return
    used_layers = _used_layers(grid)
    # Layer 0 is before every block, and a layer that was not probed cannot be called unreadable.
    compared = set(probed.final.layers) - {0}
    on_other_vectors = grid.intervention is INTERCHANGE and probed.any_cell["pooling"] != "last"
    if used_layers is None or not compared or on_other_vectors:
        return
    readable_layers = set()
    if final.verdict == "found":
        readable_layers = accurate_layers(probed.final)
        if probed.final.gains.estimate.tested:
            readable_layers |= layers_above_chance(probed.final)
    layers = {"layers": sorted(used_layers & compared), "other_layers": sorted(readable_layers & compared)}
    columns = layers | {"probe": final.probe, "count": len(compared)} | time_columns(grid.times, -1)
    yield _finding(grid, "readable_and_used", use_final.verdict, **columns)
