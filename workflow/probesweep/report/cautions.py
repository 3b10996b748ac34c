"""What a reader must know before trusting the scores, in words."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pandas as pd

from probesweep.report.readings import SOLVING_SHARE, Reading
from probesweep.report.word_identity import word_control
from probesweep.report.wording import layer_list
from probesweep.results.curves import ProbeCurves
from probesweep.results.metrics import METRIC_NAMES, is_above

MATCHING_SHARE = 0.9  # of the best layer's lead over chance
SOLVING_COMPRESSION = 1.5  # times chance
LEAK_BITS, LEAK_RATIO, LEAK_STANDARD_ERRORS = 20, 1.02, 4
OVERCONFIDENT_RATIO = 0.9

WORD_IDENTITY = "Word identity"
SUSPECT_CONTROL = "A control looks wrong"
NO_SCORE = "Cells without a score"
NOT_LEARNT = "Cells no better than the label frequencies"
DISAGREEMENT = "Accuracy and compression disagree"
UNTRAINED = "No gain from training"
TOPICS = (SUSPECT_CONTROL, NO_SCORE, DISAGREEMENT, WORD_IDENTITY, UNTRAINED, NOT_LEARNT)


@dataclass(frozen=True)
class Caution:
    topic: str
    task: str
    probe: str
    text: str
    flag: str  # for the findings table
    flagged_models: list[str]


def cautions(readings: Iterable[Reading]) -> list[Caution]:
    together: dict[tuple[ProbeCurves, str], list[Reading]] = {}
    for reading in readings:
        together.setdefault((reading.curves, reading.task), []).append(reading)
    found = [
        caution
        for (curves, task), models in together.items()
        for check in (_shuffled_labels, _no_score, _disagreement, _word_identity, _untrained, _not_learnt)
        for caution in check(curves, task, models)
    ]
    return sorted(found, key=lambda caution: TOPICS.index(caution.topic))


def _cells(curves: ProbeCurves, task: str, control: str) -> pd.DataFrame:
    return pd.concat([curves.rows(model, task, control) for model in curves.models])


def _matches(control: pd.DataFrame, reading: Reading) -> bool:
    """Whether the best layer is little above a control's cell, or not significantly."""
    ratio = reading.best_over(control)
    near = control["value"].mean() - reading.chance >= MATCHING_SHARE * (reading.value - reading.chance)
    return bool(near or (ratio.tested and not ratio.exceeds_one(len(reading.layers))))


def _word_identity(curves: ProbeCurves, task: str, readings: list[Reading]) -> Iterator[Caution]:
    words, chance = curves.bag_of_words.get(task, math.nan), curves.chance[task]
    if not is_above(curves.metric, words, chance):
        return
    solving = SOLVING_COMPRESSION * chance if curves.makes_code else chance + SOLVING_SHARE * (1 - chance)
    matched = {one.model: one.value for one in readings if _matches(one.cells("bag_of_words"), one)}
    evidence = (
        f"the {METRIC_NAMES[curves.metric]} of {word_control(readings[0])} is {words:.2f}, where chance is {chance:.2f}"
    )
    if matched:
        verdict = "solved by word identity" if words >= solving else "no better than word identity"
        rivals = ", ".join(f"{model} ({value:.2f})" for model, value in matched.items())
        text = (
            f"{'The task is' if words >= solving else 'The scores are'} {verdict}: {evidence}. "
            f"That nears or passes the best layer of {rivals}."
        )
        yield Caution(WORD_IDENTITY, task, curves.probe, text, verdict, list(matched))
    if words >= solving and (ahead := [one.model for one in readings if one.model not in matched]):
        text = f"Word identity goes part of the way: {evidence}. Read the scores of {', '.join(ahead)} against that."
        yield Caution(WORD_IDENTITY, task, curves.probe, text, "partly word identity", ahead)


def _untrained(curves: ProbeCurves, task: str, readings: list[Reading]) -> Iterator[Caution]:
    matched = {}
    for reading in readings:
        cells = reading.cells("untrained")
        means = cells.groupby("layer")["value"].mean()
        if is_above(curves.metric, means.max(), reading.chance) and _matches(
            cells[cells["layer"] == means.idxmax()], reading
        ):
            matched[reading.model] = f"{reading.model} ({means.max():.2f} against {reading.value:.2f})"
    if matched:
        text = (
            f"At the best layer, untrained weights near or pass the final checkpoint of {', '.join(matched.values())}."
        )
        yield Caution(UNTRAINED, task, curves.probe, text, "no better than untrained", list(matched))


def _disagreement(curves: ProbeCurves, task: str, readings: list[Reading]) -> Iterator[Caution]:
    """The two come from separate fits, or separate rows, and either can fail alone."""
    for reading in readings if curves.makes_code else ():
        accuracy, prior = reading.held_out["accuracy"], reading.held_out["accuracy_prior"]
        values, texts = reading.layers["value"], []
        # With few rows of a label, a good probe may still name the commonest one always: the room above it counts.
        blind = accuracy.index[accuracy - prior < (1 - MATCHING_SHARE) * (1 - prior)]
        if coded := [layer for layer in blind if values[layer] >= SOLVING_COMPRESSION * reading.chance]:
            texts.append(
                f"At {layer_list(coded)}, compression is up to {values[coded].max():.2f} but accuracy at most "
                f"{accuracy[coded].max():.2f}, where chance is {prior.mean():.2f}. The fit for the accuracy may have "
                "failed, or the test rows differ from the others."
            )
        if late := sorted(reading.accurate - reading.above_chance):
            texts.append(
                f"At {layer_list(late)}, accuracy is up to {accuracy[late].max():.2f} but compression at most "
                f"{values[late].max():.2f}. The probe learns only from nearly all the rows, or is overconfident."
            )
        if texts:
            text = f"In {reading.model}: {' '.join(texts)}"
            yield Caution(DISAGREEMENT, task, curves.probe, text, DISAGREEMENT.lower(), [reading.model])


def _shuffled_labels(curves: ProbeCurves, task: str, readings: list[Reading]) -> Iterator[Caution]:
    cells = _cells(curves, task, "shuffled_labels")
    if cells.empty:
        return
    ratio = cells["compression"] / cells["compression_prior"]
    if not curves.makes_code:
        prior = cells["accuracy_prior"]
        standard_error = (prior * (1 - prior) / cells["n"].astype(float)) ** 0.5
        leaks = cells[cells["accuracy"] > prior + LEAK_STANDARD_ERRORS * standard_error]
    else:
        leaks = cells[(ratio > LEAK_RATIO) & (cells["codelength"] * (ratio - 1) > LEAK_BITS)]
    if len(leaks):
        text = (
            f"Shuffled labels score above chance in {len(leaks):,} of {len(cells):,} cells (up to "
            f"{leaks['value'].max():.2f}, where chance is {curves.chance[task]:.2f}). Nothing can be learnt "
            "from them, so labels may be leaking: do not trust this task's scores."
        )
        yield Caution(SUSPECT_CONTROL, task, curves.probe, text, "control looks wrong", curves.models)
    elif curves.makes_code and ratio.median() < OVERCONFIDENT_RATIO:
        text = (
            f"Shuffled labels score well below chance (a median of {cells['value'].median():.2f}, where "
            f"chance is {curves.chance[task]:.2f}). The probe pays for overconfidence or for too few rows, "
            "so its real scores may be too low."
        )
        yield Caution(SUSPECT_CONTROL, task, curves.probe, text, "control looks wrong", curves.models)


def _no_score(curves: ProbeCurves, task: str, readings: list[Reading]) -> Iterator[Caution]:
    cells = _cells(curves, task, "none")
    lost = cells[cells["value"].isna()]
    if len(lost):
        text = f"{len(lost):,} of {len(cells):,} cells have no score, and every average leaves them out."
        yield Caution(NO_SCORE, task, curves.probe, text, "cells without a score", list(lost["model"].unique()))


def _not_learnt(curves: ProbeCurves, task: str, readings: list[Reading]) -> Iterator[Caution]:
    cells = _cells(curves, task, "none")
    if failures := int(cells["failed"].sum()):
        failed = {one.model: one.layers.index[one.layers["failed"]] for one in readings}
        places = [f"{model} at {layer_list(layers)}" for model, layers in failed.items() if len(layers)]
        text = f"The probe did no better than the label frequencies in {failures:,} of {len(cells):,} cells. " + (
            f"At the final checkpoint: {'; '.join(places)}." if places else "None is at a final checkpoint."
        )
        yield Caution(NOT_LEARNT, task, curves.probe, text, "", [])
