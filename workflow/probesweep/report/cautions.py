"""The report's warnings: what a reader must know before trusting the scores."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pandas as pd

from probesweep.report.evidence import SOLVING_SHARE, ProbeEvidence
from probesweep.report.wording import layer_list
from probesweep.results.curves import ProbeCurves
from probesweep.results.metrics import ACCURACY

MATCHING_SHARE = 0.9  # of the best layer's lead over chance
SOLVING_COMPRESSION = 1.5  # times chance
# Shuffled labels suggest a leak if they beat chance by these bits and this ratio, or by these standard errors.
LEAK_BITS = 20
LEAK_RATIO = 1.02
LEAK_STANDARD_ERRORS = 4
OVERCONFIDENT_RATIO = 0.9  # of the compression with shuffled labels to chance

WORD_IDENTITY = "Word identity"
SUSPECT_CONTROL = "A control looks wrong"
NO_SCORE = "Cells without a score"
NOT_LEARNT = "Cells no better than the label frequencies"
DISAGREEMENT = "Accuracy and compression disagree"
UNTRAINED = "No gain from training"


@dataclass(frozen=True)
class Caution:
    topic: str
    task: str
    probe: str
    text: str
    flag: str  # for the Caution column of the findings table
    flagged_models: list[str]


def cautions(all_evidence: Iterable[ProbeEvidence]) -> list[Caution]:
    """Run each check on each probe and task, with the evidence from all models."""
    by_probe_and_task = defaultdict(list)
    for evidence in all_evidence:
        by_probe_and_task[evidence.curves, evidence.task].append(evidence)
    found: list[Caution] = []
    for check in (_shuffled_labels, _no_score, _disagreement, _word_identity, _untrained, _not_learnt):
        for (curves, task), models in by_probe_and_task.items():
            found += check(curves, task, models)
    return found


def _cells(curves: ProbeCurves, task: str, control: str) -> pd.DataFrame:
    return pd.concat([curves.rows(model, task, control) for model in curves.models])


def _matches(control: pd.DataFrame, evidence: ProbeEvidence) -> bool:
    """Whether a control scores nearly as well as the best layer, or not significantly worse."""
    ratio = evidence.best_layer_ratio(control)
    near = control["value"].mean() - evidence.chance >= MATCHING_SHARE * (evidence.best_score - evidence.chance)
    return bool(near or (ratio.tested and not ratio.significantly_above_one(len(evidence.layers))))


def _word_identity(curves: ProbeCurves, task: str, models: list[ProbeEvidence]) -> Iterator[Caution]:
    words = curves.bag_of_words.get(task, math.nan)
    chance = curves.chance[task]
    if not curves.metric.clearly_better(words, chance):
        return
    solves = words >= (SOLVING_COMPRESSION * chance if curves.makes_code else chance + SOLVING_SHARE * (1 - chance))
    score = f"the {curves.metric.label} of {models[0].word_control} is {words:.2f}, where chance is {chance:.2f}"
    matched = {}
    for evidence in models:
        if _matches(evidence.cells("bag_of_words"), evidence):
            matched[evidence.model] = f"{evidence.model} ({evidence.best_score:.2f})"
    if matched:
        flag = "solved by word identity" if solves else "no better than word identity"
        text = (
            f"{'The task is' if solves else 'The scores are'} {flag}: {score}. "
            f"That is close to or above the best layer of {', '.join(matched.values())}."
        )
        yield Caution(WORD_IDENTITY, task, curves.probe, text, flag, list(matched))
    ahead = [evidence.model for evidence in models if evidence.model not in matched]
    if solves and ahead:
        text = f"Word identity partly solves the task: {score}. Compare the scores of {', '.join(ahead)} with that."
        yield Caution(WORD_IDENTITY, task, curves.probe, text, "partly word identity", ahead)


def _untrained(curves: ProbeCurves, task: str, models: list[ProbeEvidence]) -> Iterator[Caution]:
    matched = {}
    for evidence in models:
        cells = evidence.cells("untrained")
        means = cells.groupby("layer")["value"].mean()
        above_chance = curves.metric.clearly_better(means.max(), evidence.chance)
        if above_chance and _matches(cells[cells["layer"] == means.idxmax()], evidence):
            matched[evidence.model] = f"{evidence.model} ({means.max():.2f} against {evidence.best_score:.2f})"
    if matched:
        names = ", ".join(matched.values())
        text = f"At the best layer, untrained weights score close to or above the final checkpoint of {names}."
        yield Caution(UNTRAINED, task, curves.probe, text, "no better than untrained", list(matched))


def _disagreement(curves: ProbeCurves, task: str, models: list[ProbeEvidence]) -> Iterator[Caution]:
    """Accuracy and compression come from separate fits or separate rows, so either can fail alone."""
    if not curves.makes_code:
        return
    for evidence in models:
        accuracy = evidence.held_out["accuracy"]
        chance = evidence.held_out["chance"]
        values = evidence.layers["value"]
        texts = []
        # With imbalanced labels, accuracy is judged by its share of the distance from chance to 1.
        near_chance = accuracy.index[accuracy - chance < (1 - MATCHING_SHARE) * (1 - chance)]
        compressed = [layer for layer in near_chance if values[layer] >= SOLVING_COMPRESSION * evidence.chance]
        if compressed:
            texts.append(
                f"At {layer_list(compressed)}, compression is up to {values[compressed].max():.2f} but accuracy "
                f"at most {accuracy[compressed].max():.2f}, where chance is {chance.mean():.2f}. The fit for the "
                "accuracy may have failed, or the test rows differ from the others."
            )
        accurate = sorted(evidence.accurate_layers - evidence.layers_above_chance)
        if accurate:
            texts.append(
                f"At {layer_list(accurate)}, accuracy is up to {accuracy[accurate].max():.2f} but compression at most "
                f"{values[accurate].max():.2f}. The probe needs nearly all the rows to learn, or is overconfident."
            )
        if texts:
            text = f"In {evidence.model}: {' '.join(texts)}"
            yield Caution(DISAGREEMENT, task, curves.probe, text, DISAGREEMENT.lower(), [evidence.model])


def _shuffled_labels(curves: ProbeCurves, task: str, models: list[ProbeEvidence]) -> Iterator[Caution]:
    cells = _cells(curves, task, "shuffled_labels")
    if cells.empty:
        return
    ratio = cells["value"] / cells["chance"]
    if not curves.makes_code:
        chance = ACCURACY.chance(cells, curves.labels)
        standard_error = (chance * (1 - chance) / cells["n"].astype(float)) ** 0.5
        leaks = cells[cells["accuracy"] > chance + LEAK_STANDARD_ERRORS * standard_error]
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
            f"chance is {curves.chance[task]:.2f}). The probe is overconfident or has too few rows, "
            "so its real scores may be too low."
        )
        yield Caution(SUSPECT_CONTROL, task, curves.probe, text, "control looks wrong", curves.models)


def _no_score(curves: ProbeCurves, task: str, models: list[ProbeEvidence]) -> Iterator[Caution]:
    cells = _cells(curves, task, "none")
    lost = cells[cells["value"].isna()]
    if len(lost):
        text = f"{len(lost):,} of {len(cells):,} cells have no score, and every average leaves them out."
        yield Caution(NO_SCORE, task, curves.probe, text, "cells without a score", list(lost["model"].unique()))


def _not_learnt(curves: ProbeCurves, task: str, models: list[ProbeEvidence]) -> Iterator[Caution]:
    cells = _cells(curves, task, "none")
    failures = int(cells["failed"].sum())
    if not failures:
        return
    places = []
    for evidence in models:
        layers = evidence.layers.index[evidence.layers["failed"]]
        if len(layers):
            places.append(f"{evidence.model} at {layer_list(layers)}")
    text = f"The probe did no better than the label frequencies in {failures:,} of {len(cells):,} cells. "
    text += f"At the final checkpoint: {'; '.join(places)}." if places else "None is at a final checkpoint."
    yield Caution(NOT_LEARNT, task, curves.probe, text, "", [])
