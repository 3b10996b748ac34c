"""What each model encodes at its final checkpoint: one conclusion from all probes, and the gain over word identity."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from probesweep.report.evidence import ProbeEvidence
from probesweep.report.wording import Statement, layer_list, listed, with_interval
from probesweep.results.metrics import PAIR_ACCURACY, PAIR_CHANCE
from probesweep.results.onsets import pair_accuracies

FINAL_TOPIC = "What each model shows at its final checkpoint"
WORDS_TOPIC = "Beyond word identity"

DECODABLE = "the vectors hold it"
NOT_SHOWN = "the model does not show it"
SHOWN_NOT_FOUND = "the model shows it, but these vectors and probes do not"
NOT_FOUND = "not found by these probes"
ONLY_NONLINEAR = "only a nonlinear probe finds it"
OFF_CENTRE = "failed on off-centre vectors"
MISSED = "another probe finds it"
FOUND_BY_NO_PROBE = (NOT_SHOWN, SHOWN_NOT_FOUND, NOT_FOUND)


@dataclass(frozen=True)
class Conclusion:
    statement: Statement
    flags: dict[str, str]  # by probe, for the Caution column of the findings table


def conclusion(probes: list[ProbeEvidence]) -> Conclusion:
    """Combine every probe's evidence on one model and task with the pair accuracy and the vectors' geometry."""
    first = probes[0]
    successful = [evidence for evidence in probes if evidence.found_layers]
    unsuccessful = [evidence for evidence in probes if not evidence.found_layers]
    pairs = _final_pair_accuracy(first)
    if not successful:
        flag = NOT_FOUND
        outcome = f"{NOT_FOUND}, which does not show that the model lacks it"
        if pairs:
            flag = outcome = SHOWN_NOT_FOUND if _prefers_good(pairs) else NOT_SHOWN
    elif any(evidence.linear for evidence in unsuccessful) and all(evidence.nonlinear for evidence in successful):
        flag = outcome = ONLY_NONLINEAR
    else:
        flag = MISSED
        outcome = DECODABLE
    flags = {evidence.probe: flag for evidence in unsuccessful}

    sentences = [f"{first.model} on {first.task}: {outcome}."]
    if pairs:
        sentences.append(_pair_sentence(pairs))
    leading, *others = [*successful, *unsuccessful]
    sentences.append(_score_sentence(leading))

    details = [_score_sentence(evidence) for evidence in others]
    if not successful:
        details += _untried(probes, has_pair_accuracy=bool(pairs))
    for evidence in probes:
        for certain, sentence in _off_centre_failures(evidence, probes):
            details.append(sentence)
            if certain:
                flags[evidence.probe] = OFF_CENTRE
    text = " ".join(sentences)
    statement = Statement(
        FINAL_TOPIC, [first.model], [first.task], leading.probe, text, bool(successful), " ".join(details)
    )
    return Conclusion(statement, flags)


def _final_pair_accuracy(evidence: ProbeEvidence) -> dict[Any, Any] | None:
    rows = pair_accuracies(evidence.results, [evidence.model], evidence.task)
    return next(iter(rows[rows["checkpoint"] == evidence.checkpoint].to_dict("records")), None)


def _prefers_good(pairs: dict[Any, Any]) -> bool:
    return PAIR_ACCURACY.clearly_better(pairs["accuracy"], PAIR_CHANCE) and bool(pairs["accuracy_low"] > PAIR_CHANCE)


def _pair_sentence(pairs: dict[Any, Any]) -> str:
    share = with_interval(pairs["accuracy"], pairs["accuracy_low"], pairs["accuracy_high"], ".0%")
    doubt = "" if _prefers_good(pairs) else ", which is not clearly above chance"
    return f"The model prefers the good sentence in {share} of pairs{doubt}."


def _untried(probes: list[ProbeEvidence], has_pair_accuracy: bool) -> Iterator[str]:
    """What the study could add, where no probe found the task."""
    if all(evidence.linear for evidence in probes):
        yield "Only linear probes were tried; a nonlinear one, such as `paper`, may find it."
    if not has_pair_accuracy and probes[0].results.task_details(probes[0].task).get("minimal_pairs"):
        yield "If the model has a language-model head, the analysis `pair_accuracy` would test it directly."


def _score_sentence(evidence: ProbeEvidence) -> str:
    metric = evidence.curves.metric.label
    score = f"{evidence.best_score_text()}, where chance is {evidence.chance:.2f}"
    if evidence.layers_above_chance:
        decodable = "most decodable" if len(evidence.layers) > 1 else "decodable"
        sentence = f"The task is {decodable} at layer {evidence.best_layer} (probe {evidence.probe}): {metric} {score}."
        if evidence.tied_layers:
            sentence += f" The score is not significantly lower at {layer_list(evidence.tied_layers)}."
        return sentence
    if evidence.accurate_layers:
        accuracy = evidence.held_out["accuracy"]
        return (
            f"Probe {evidence.probe} reaches accuracy {accuracy.max():.2f} at layer {accuracy.idxmax()}, "
            f"but its best {metric} is {score}."
        )
    weak = evidence.ratios_to_chance[evidence.best_layer].significantly_above_one(len(evidence.layers))
    outcome = "finds only a weak, though significant, signal" if weak else "does not find it"
    return f"Probe {evidence.probe} {outcome}: its best {metric} is {score}."


def _offsets(evidence: ProbeEvidence) -> "pd.Series[float]":
    """By layer, the length of the mean vector divided by the spread around it."""
    geometry = evidence.results.geometry
    keys = geometry[["model", "checkpoint", "task"]]
    own = (keys == [evidence.model, evidence.checkpoint, evidence.task]).all(axis=1)
    return geometry[own].set_index("layer")["offset"].dropna().astype(float)


def _off_centre_failures(evidence: ProbeEvidence, probes: list[ProbeEvidence]) -> Iterator[tuple[bool, str]]:
    """Sentences on the layers where a probe on uncentred vectors fails, and whether the mean is certainly the cause.

    It is if a probe on centred vectors finds the task there, and either that probe is of the same kind, or the layer
    is further off centre than every layer from which the uncentred probe learns.
    """
    if not evidence.uncentred:
        return
    missed = set(evidence.layers.index) - evidence.layers_above_chance
    offsets = _offsets(evidence)
    offsets_where_learnt = offsets[offsets.index.isin(evidence.layers_above_chance)]
    # Below 1, the vectors' spread is greater than their mean.
    off_centre = missed & set(offsets.index[offsets > max([1, *offsets_where_learnt])])

    centred = [other for other in probes if not other.uncentred and not other.options["given"]]
    found_when_centred: set[int] = set()
    certain: set[int] = set()
    for other in centred:
        found = other.layers_above_chance & missed
        found_when_centred |= found
        if other.curves.kind == evidence.curves.kind:
            certain |= found
        elif len(offsets_where_learnt):
            certain |= found & off_centre
    unexplained = found_when_centred - certain
    # Where a probe on centred vectors finds nothing either, the mean is not the cause.
    possible = off_centre if all(other.uncentred for other in probes) else off_centre & unexplained

    def with_offset(layers: set[int]) -> str:
        known = offsets[offsets.index.isin(layers)]
        return layer_list(layers) + (f" (the mean is up to {known.max():.1f} times the spread)" if len(known) else "")

    def found_by(layers: set[int]) -> str:
        return listed(other.probe for other in centred if other.layers_above_chance & layers)

    probe = f"Probe {evidence.probe}"
    if certain:
        yield True, f"{probe} {OFF_CENTRE} at {with_offset(certain)}: the task is found there by {found_by(certain)}."
    if unexplained and evidence.found_layers:
        layers = layer_list(unexplained)
        yield False, f"{probe} misses the task at {layers}, where it is found by {found_by(unexplained)}."
    if possible:
        yield False, f"{probe} may have {OFF_CENTRE} at {with_offset(possible)}: try `center: true`."


def beyond_word_identity(evidence: ProbeEvidence) -> Iterator[Statement]:
    """What the best layer encodes beyond the words themselves, by each control that the study ran."""
    if not evidence.found_layers:
        return
    sentences = [*_gain_over_words(evidence), *_gain_over_layer_0(evidence), *_selectivity(evidence)]
    if sentences:
        text = f"{evidence.model} on {evidence.task}, by probe {evidence.probe}: {' '.join(sentences)}"
        yield Statement(WORDS_TOPIC, [evidence.model], [evidence.task], evidence.probe, text, positive=False)


def _bits_saved(evidence: ProbeEvidence, control: pd.DataFrame, name: str) -> str:
    layer = evidence.best_layer
    ratio = evidence.best_layer_ratio(control)
    if np.isnan(ratio.ratio):
        return f"Layer {layer} has no finished seed in common with {name}."
    uniform_bits = float(np.log2(evidence.layer_cells(layer)["n_classes"].iloc[0]))
    control_bits = uniform_bits / control["compression"].mean()
    bits, low, high = (control_bits * (1 - 1 / end) for end in (ratio.ratio, ratio.low, ratio.high))
    saved = with_interval(bits, low, high, "z.3f")
    if not ratio.tested:
        significance = "this probe has too few seeds for a test"
    elif ratio.significantly_above_one(len(evidence.layers)):
        significance = "the gain is significant"
    else:
        significance = "there is no significant gain"
    return f"Layer {layer} saves {saved} bits per label over {name}, which needs {control_bits:.3f}; {significance}."


def _gain_over_words(evidence: ProbeEvidence) -> Iterator[str]:
    words = evidence.cells("bag_of_words")
    if words.empty:
        return
    if evidence.curves.makes_code:
        yield _bits_saved(evidence, words, evidence.word_control)
    else:
        yield (
            f"Layer {evidence.best_layer} has {evidence.curves.metric.label} {evidence.best_score_text()}, "
            f"and {evidence.word_control} has {words['value'].mean():.2f}."
        )


def _gain_over_layer_0(evidence: ProbeEvidence) -> Iterator[str]:
    saved = evidence.layer_cells(evidence.best_layer)["bits_saved"]
    if saved.isna().all():
        return
    if evidence.best_layer == 0 or saved.mean() <= 0:
        yield "No layer saves any bits over layer 0."
    elif 0 in evidence.layers.index:
        yield _bits_saved(evidence, evidence.layer_cells(0), "layer 0")
    else:
        yield (
            f"Layer {evidence.best_layer} saves {saved.mean():.3f} bits per label over layer 0. "
            "Add 0 to `layers` for an interval."
        )


def _selectivity(evidence: ProbeEvidence) -> Iterator[str]:
    """Accuracy minus that on the control task, as in Hewitt and Liang (2019)."""
    control = evidence.cells("control_task").groupby("layer")["accuracy"].mean()
    accuracy = evidence.held_out["accuracy"]
    selectivity = (accuracy - control).dropna()
    if len(selectivity):
        layer = selectivity.index[int(selectivity.argmax())]
        yield (
            f"Selectivity is highest at layer {layer}, {selectivity[layer]:z.2f}: accuracy {accuracy[layer]:.2f}, "
            f"against {control[layer]:.2f} on a random label for each word."
        )
