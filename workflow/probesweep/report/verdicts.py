"""One verdict on each model and task, from all its probes, its pair accuracy and its vectors' geometry."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from probesweep.report.readings import Reading
from probesweep.report.wording import Statement, layer_list, listed, with_interval
from probesweep.results.metrics import is_above
from probesweep.results.preference import CHANCE, pair_accuracies

TOPIC = "What each model shows at its final checkpoint"

NOT_SHOWN = "the model does not show it"
SHOWN_NOT_FOUND = "the model shows it, but these vectors and probes do not"
NOT_FOUND = "not found by these probes"
ONLY_NONLINEAR = "only a nonlinear probe finds it"
OFF_CENTRE = "failed on off-centre vectors"
MISSED = "another probe finds it"


@dataclass(frozen=True)
class Verdict:
    statement: Statement
    flags: dict[str, str]  # by probe, for the findings table


def verdict(readings: list[Reading]) -> Verdict:
    """`readings` are of one model and task."""
    first, finders = readings[0], [reading for reading in readings if reading.found]
    others, pairs = [reading for reading in readings if not reading.found], _final_pairs(first)
    if not finders:
        flag, sentences = _nothing_found(readings, pairs)
    elif any(reading.linear for reading in others) and all(reading.nonlinear for reading in finders):
        flag, sentences = ONLY_NONLINEAR, [f"{ONLY_NONLINEAR}."]
    else:
        flag, sentences = MISSED, ["the vectors hold it."]
    flags = {reading.probe: flag for reading in others}
    sentences[1:1] = [*([_preference(pairs)] if pairs else []), *map(_scores, [*finders, *others])]
    for reading in readings:
        for sure, sentence in _missed_layers(reading, readings):
            sentences.append(sentence)
            if sure:
                flags[reading.probe] = OFF_CENTRE
    text = f"{first.model} on {first.task}: {' '.join(sentences)}"
    return Verdict(Statement(TOPIC, first.model, first.task, None, text), flags)


def _final_pairs(reading: Reading) -> dict[Any, Any] | None:
    rows = pair_accuracies(reading.results, [reading.model], reading.task)
    return next(iter(rows[rows["checkpoint"] == reading.checkpoint].to_dict("records")), None)


def _prefers_good(pairs: dict[Any, Any]) -> bool:
    return is_above("accuracy", pairs["accuracy"], CHANCE) and bool(pairs["accuracy_low"] > CHANCE)


def _preference(pairs: dict[Any, Any]) -> str:
    share = with_interval(pairs["accuracy"], pairs["accuracy_low"], pairs["accuracy_high"], ".0%")
    doubt = "" if _prefers_good(pairs) else ", which is not clearly above chance"
    return f"The model prefers the good sentence in {share} of pairs{doubt}."


def _nothing_found(readings: list[Reading], pairs: dict[Any, Any] | None) -> tuple[str, list[str]]:
    untried = []
    if all(reading.linear for reading in readings):
        untried.append("Only linear probes were tried; a nonlinear one, such as `paper`, may find it.")
    if pairs:
        flag = SHOWN_NOT_FOUND if _prefers_good(pairs) else NOT_SHOWN
        return flag, [f"{flag}.", *untried]
    first = readings[0]
    if any(task["name"] == first.task and task.get("minimal_pairs") for task in first.results.provenance["tasks"]):
        untried.append("The analysis `pair_accuracy` would tell, for a model with a language-model head.")
    return NOT_FOUND, [f"{NOT_FOUND}, which does not show that the model lacks it.", *untried]


def _scores(reading: Reading) -> str:
    probe, chance = f"Probe {reading.probe}", f"where chance is {reading.chance:.2f}"
    if reading.above_chance:
        peers = f" Not significantly lower: {layer_list(reading.peers)}." if reading.peers else ""
        return f"{probe} finds it best at layer {reading.best}: {reading.words()}, {chance}.{peers}"
    if reading.accurate:
        accuracy = reading.held_out["accuracy"]
        return (
            f"{probe} reaches accuracy {accuracy.max():.2f} at layer {accuracy.idxmax()}, "
            f"but at most {reading.words()}, {chance}."
        )
    faint = reading.over_chance[reading.best].exceeds_one(len(reading.layers))
    outcome = "finds only a trace, though a significant one" if faint else "does not find it"
    return f"{probe} {outcome}: at most {reading.words()}, {chance}."


def _offsets(reading: Reading) -> "pd.Series[float]":
    geometry = reading.results.geometry
    own = (geometry[["model", "checkpoint", "task"]] == [reading.model, reading.checkpoint, reading.task]).all(axis=1)
    return geometry[own].set_index("layer")["offset"].dropna().astype(float)


def _missed_layers(reading: Reading, readings: list[Reading]) -> Iterator[tuple[bool, str]]:
    """Where a probe on raw vectors is at chance, and whether their mean is surely to blame.

    It is if a probe on centred vectors finds the task there, and either is of the same kind, or the layer lies further
    off centre than all those that the raw probe learns from.
    """
    if not reading.raw:
        return
    missed, offsets = set(reading.layers.index) - reading.above_chance, _offsets(reading)
    mastered = offsets[offsets.index.isin(reading.above_chance)]
    # Below 1, the vectors' spread is greater than their mean.
    far = missed & set(offsets.index[offsets > max([1, *mastered])])
    centred = [
        other for other in readings if not other.raw and not other.options["given"] and other.above_chance & missed
    ]
    held = missed & set().union(*(other.above_chance for other in centred))
    twins = set().union(*(other.above_chance for other in centred if other.curves.kind == reading.curves.kind))
    sure = held & (twins | (far if len(mastered) else set()))

    def measured(layers: set[int]) -> str:
        known = offsets[offsets.index.isin(layers)]
        return f" (the mean is up to {known.max():.1f} times the spread)" if len(known) else ""

    def finders(layers: set[int]) -> str:
        return listed(other.probe for other in centred if other.above_chance & layers)

    probe = f"Probe {reading.probe}"
    if sure:
        yield (
            True,
            f"{probe} {OFF_CENTRE} at {layer_list(sure)}{measured(sure)}: the task is found there by {finders(sure)}.",
        )
    if (rest := held - sure) and reading.found:
        yield False, f"{probe} misses at {layer_list(rest)} what is found there by {finders(rest)}."
    # Where a probe on centred vectors finds nothing either, the mean is not the cause.
    if doubtful := far if all(other.raw for other in readings) else far & rest:
        yield False, f"{probe} may have {OFF_CENTRE} at {layer_list(doubtful)}{measured(doubtful)}: try `center: true`."
