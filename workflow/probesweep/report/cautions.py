"""What a reader must know before trusting the scores, in words."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

import pandas as pd

from probesweep.results.curves import ProbeCurves
from probesweep.results.metrics import METRIC_NAMES, is_above

# Cautions are judged on this whatever the figures show, so that a plotting option cannot change a verdict.
CAUTION_METRIC = "compression"
MATCHING_SHARE = 0.9  # of the best layer's lead over chance
SOLVING_COMPRESSION = 1.5  # times chance
SOLVING_SHARE = 0.5  # of the way from chance to a perfect held-out score
LEAK_BITS, LEAK_RATIO, LEAK_STANDARD_ERRORS = 20, 1.02, 4
OVERCONFIDENT_RATIO = 0.9

WORD_IDENTITY = "Word identity"
SUSPECT_CONTROL = "A control looks wrong"
NO_SCORE = "Cells without a score"
NOT_LEARNT = "Probes that did not learn"
UNTRAINED = "No gain from training"
TOPICS = (SUSPECT_CONTROL, NO_SCORE, WORD_IDENTITY, UNTRAINED, NOT_LEARNT)


@dataclass(frozen=True)
class Caution:
    topic: str
    task: str
    probe: str
    text: str
    flag: str  # for the findings table
    flagged_models: list[str]


def cautions(probes: list[ProbeCurves]) -> list[Caution]:
    found = [
        caution
        for curves in probes
        for task in curves.tasks
        for check in (_shuffled_labels, _no_score, _word_identity, _untrained, _not_learnt)
        for caution in check(curves, task)
    ]
    return sorted(found, key=lambda caution: TOPICS.index(caution.topic))


def _cells(curves: ProbeCurves, task: str, control: str) -> pd.DataFrame:
    return curves.cells[(curves.cells["task"] == task) & (curves.cells["control"] == control)]


def _best_layers(curves: ProbeCurves, task: str, control: str = "none") -> dict[str, float]:
    best = {model: curves.final_layers(model, task, control)["value"].max() for model in curves.models}
    return {model: float(value) for model, value in best.items() if not pd.isna(value)}


def _matches(control: float, best: float, chance: float) -> bool:
    return control - chance >= MATCHING_SHARE * (best - chance)


def _word_identity(curves: ProbeCurves, task: str) -> Iterator[Caution]:
    words, chance = curves.bag_of_words.get(task, math.nan), curves.chance[task]
    if not is_above(curves.metric, words, chance):
        return
    solving = chance + SOLVING_SHARE * (1 - chance) if curves.kind == "cv" else SOLVING_COMPRESSION * chance
    best = _best_layers(curves, task)
    matched = [model for model, value in best.items() if _matches(words, value, chance)]
    evidence = f"the {METRIC_NAMES[curves.metric]} of a bag of words is {words:.2f}, where chance is {chance:.2f}"
    if matched:
        verdict = "solved by word identity" if words >= solving else "no better than word identity"
        rivals = ", ".join(f"{model} ({best[model]:.2f})" for model in matched)
        text = (
            f"{'The task is' if words >= solving else 'The scores are'} {verdict}: {evidence}. "
            f"That nears or passes the best layer of {rivals}."
        )
        yield Caution(WORD_IDENTITY, task, curves.probe, text, verdict, matched)
    if words >= solving and (ahead := [model for model in best if model not in matched]):
        text = f"Word identity goes part of the way: {evidence}. Read the scores of {', '.join(ahead)} against that."
        yield Caution(WORD_IDENTITY, task, curves.probe, text, "partly word identity", ahead)


def _untrained(curves: ProbeCurves, task: str) -> Iterator[Caution]:
    chance, trained = curves.chance[task], _best_layers(curves, task)
    matched = {
        model: value
        for model, value in _best_layers(curves, task, "untrained").items()
        if is_above(curves.metric, value, chance) and _matches(value, trained.get(model, math.nan), chance)
    }
    if matched:
        pairs = ", ".join(f"{model} ({v:.2f} against {trained[model]:.2f})" for model, v in matched.items())
        text = f"At the best layer, untrained weights near or pass the final checkpoint of {pairs}."
        yield Caution(UNTRAINED, task, curves.probe, text, "no better than untrained", list(matched))


def _shuffled_labels(curves: ProbeCurves, task: str) -> Iterator[Caution]:
    cells = _cells(curves, task, "shuffled_labels")
    if cells.empty:
        return
    ratio = cells["compression"] / cells["compression_prior"]
    if curves.kind == "cv":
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
    elif curves.kind != "cv" and ratio.median() < OVERCONFIDENT_RATIO:
        text = (
            f"Shuffled labels score well below chance (a median of {cells['value'].median():.2f}, where "
            f"chance is {curves.chance[task]:.2f}). The probe pays for overconfidence or for too few rows, "
            "so its real scores may be too low."
        )
        yield Caution(SUSPECT_CONTROL, task, curves.probe, text, "control looks wrong", curves.models)


def _no_score(curves: ProbeCurves, task: str) -> Iterator[Caution]:
    cells = _cells(curves, task, "none")
    lost = cells[cells["value"].isna()]
    if len(lost):
        text = f"{len(lost):,} of {len(cells):,} cells have no score, and every average leaves them out."
        yield Caution(NO_SCORE, task, curves.probe, text, "cells without a score", list(lost["model"].unique()))


def _not_learnt(curves: ProbeCurves, task: str) -> Iterator[Caution]:
    cells = _cells(curves, task, "none")
    failures = int(cells["failed"].sum())
    at_chance = [
        model
        for model, best in _best_layers(curves, task).items()
        if not math.isnan(curves.chance[task]) and not is_above(curves.metric, best, curves.chance[task])
    ]
    sentences = []
    if failures:
        finals = {model: curves.final_layers(model, task) for model in curves.models}
        places = [f"{m} at {_layer_list(f['layer'][f['failed']])}" for m, f in finals.items() if f["failed"].any()]
        sentences += [
            f"The probe did not learn in {failures:,} of {len(cells):,} cells: it did no better than "
            "the label frequencies.",
            f"At the final checkpoint: {'; '.join(places)}." if places else "None is at a final checkpoint.",
        ]
    if at_chance:
        sentences.append(f"No layer ends clearly above chance in {', '.join(at_chance)}.")
    if sentences:
        yield Caution(NOT_LEARNT, task, curves.probe, " ".join(sentences), "near chance", at_chance)


def _layer_list(layers: Iterable[int]) -> str:
    """'layer 3', or 'layers 0-2, 12'."""
    numbers = sorted(layers)
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    spans = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"layer{'s' if len(numbers) > 1 else ''} {spans}"
