"""The sentence for each row of findings.parquet, other than a caution.

A sentence takes its verdict and every number from its row, so it cannot disagree with the table. It names its model,
task and probe, so that it can be quoted alone.
"""

from collections.abc import Callable

from probesweep.report import use_sentences
from probesweep.report.wording import (
    Wording,
    by_when,
    counted,
    later_decline,
    layer_list,
    p_value_text,
    upper_bound,
    with_interval,
)
from probesweep.results.findings.finding import Finding
from probesweep.results.metrics import METRICS, PEARSON
from probesweep.results.replicates import FEWEST_REPLICATES

NEEDS_SEEDS = f"because the scores have no interval; a run with {FEWEST_REPLICATES} seeds gives one"
AT_FINAL_CHECKPOINT = (
    "final",
    "control",
    "pair_final",
    "behaviour_final",
    "use_final",
    "readable_and_used",
    "transfer",
)


def sentence(finding: Finding, words: Wording) -> str:
    model = words.model(*finding.subject)
    # Quoted alone, a claim about the final checkpoint would seem to be about the whole run.
    if finding.kind in AT_FINAL_CHECKPOINT and finding.checkpoint != "main" and words.time_of(finding) != finding.model:
        model += f" at {words.time_of(finding)}"
    text = SENTENCES[finding.kind](finding, words, model, words.label(finding.task))
    return f"{text} (probe: {words.label(finding.probe)})." if finding.probe else f"{text}."


def _in_bits(finding: Finding) -> bool:
    return METRICS[str(finding.metric)].from_code


def ruled_out(finding: Finding, words: Wording) -> str:
    if _in_bits(finding):
        return f"the data rule out a saving of more than {upper_bound(finding)} bits per label"
    bound = upper_bound(finding, most=1 - (finding.chance or 0))
    return f"the data rule out a gain in {words.metric(finding.metric)} of more than {bound} over chance"


def _final(finding: Finding, words: Wording, model: str, task: str) -> str:
    layer, score = f"layer {finding.layer}", words.score(finding)
    if finding.other == PEARSON.name and finding.other_value is not None:
        score += f", and {words.metric(finding.other)} {finding.other_value:z.2f}"
    if finding.verdict == "not_transferred":
        return (
            f"In {model}, a probe for {task} reaches a {words.metric(finding.other)} of {finding.other_value:.2f}, but "
            f"that does not carry over from the training rows to the test rows: its best there is {score}"
        )
    if finding.verdict == "untested":
        return f"In {model}, {task} scores highest at {layer}: {score}. No test was made, {NEEDS_SEEDS}"
    if finding.verdict == "not_found":
        return f"In {model}, the probe does not find {task}: its best is {score}; {ruled_out(finding, words)}"

    if (finding.value_low or 0) <= (finding.chance or 0):
        # Chance varies with the sample too, so the paired difference is more certain than the score.
        score += f"; paired with chance, its {_gain_name(finding, words)} is {_gain(finding)}"
    decodable = "decodable" if finding.verdict == "found" else "only weakly decodable"
    if tied := [other for other in finding.layers or () if other != finding.layer]:
        layer += f", though not significantly better than at {layer_list(tied)}"
    return f"In {model}, {task} is {decodable}{'' if finding.count == 1 else ', best'} at {layer}: {score}"


def _gain_name(finding: Finding, words: Wording) -> str:
    return "saving in bits" if _in_bits(finding) else f"gain in {words.metric(finding.metric)}"


def _gain(finding: Finding) -> str:
    return with_interval(finding.gain, finding.gain_low, finding.gain_high, "z.3f" if _in_bits(finding) else "z.2f")


def _onset(finding: Finding, words: Wording, model: str, task: str) -> str:
    gain = _gain_name(finding, words)
    if finding.verdict.startswith("learnt"):
        half = f"when layer {finding.layer} first reaches half of the peak {gain}"
        return f"{model} learns {task} {by_when(finding, words)}, {half}{later_decline(finding)}"
    if finding.verdict.startswith("already_there"):
        when = f"at the first checkpoint, {words.time_of(finding)}"
        return (
            f"In {model}, {task} is already there {when} ({p_value_text(finding.p_value)}): layer {finding.layer} "
            f"has {finding.first_share:.0%} of the peak {gain}{later_decline(finding)}"
        )
    if finding.verdict == "never_found":
        cells = "at every checkpoint and layer" + (" that its runs share" if finding.runs > 1 else "")
        score = f"{words.metric(finding.metric)} on {task}"
        return f"In {model}, {score} is never clearly above chance: {cells}, {ruled_out(finding, words)}"
    if finding.verdict == "unclear":
        return (
            f"In {model}, {task} is found during training, but the data do not show whether it is learnt or was there"
        )
    if finding.verdict == "not_transferred":
        return f"In {model}, what a probe learns of {task} carries over to the test rows at no checkpoint"
    return f"When {model} learns {task} was not tested, {NEEDS_SEEDS}"


def _further_rise(finding: Finding, words: Wording, model: str, task: str) -> str:
    return f"Training makes {task} more decodable in {model}, with half of that rise made {by_when(finding, words)}"


def _peak(finding: Finding, words: Wording, model: str, task: str) -> str:
    where = f"layer {finding.layer} and {words.time_of(finding)}"
    return f"The highest score of {model} on {task} is at {where}: {words.score(finding)}"


def _control(finding: Finding, words: Wording, model: str, task: str) -> str:
    control = words.control(finding.other, finding.task)
    gain = _gain(finding)
    metric = words.metric(finding.metric)
    if finding.other == "control_task":
        lead = f"has the highest selectivity, {gain}"
    elif _in_bits(finding):
        lead = f"saves {gain} bits per label over {control}"
    else:
        lead = f"gains {gain} over {control}"
    scores = f"{metric} {finding.value:.2f} against {finding.other_value:.2f}"
    if finding.other == "control_task":
        scores += " on a random label for each word"
    doubts = {
        "not_better": "which is no significant lead once the choice of layer is allowed for",
        "worse": "so the control is significantly better",
        "untested": "without a test",
    }
    test = doubts.get(finding.verdict) or p_value_text(finding.p_value)
    return f"On {task}, layer {finding.layer} of {model} {lead}: {scores}, {test}"


def pair_share(finding: Finding) -> str:
    return f"{with_interval(finding.value, finding.value_low, finding.value_high, '.0%')} of pairs"


def _pair_final(finding: Finding, words: Wording, model: str, task: str) -> str:
    doubt = "" if finding.verdict == "found" else ", which is not clearly above chance"
    return f"On {task}, {model} prefers the good sentence in {pair_share(finding)}{doubt}"


def _accuracy_course(finding: Finding, words: Wording, model: str, task: str) -> str:
    accuracy = f"On {task}, the {'next-word' if finding.analysis else 'pair'} accuracy of {model}"
    if finding.verdict.startswith("learnt"):
        return f"{accuracy} makes half of its peak gain over chance {by_when(finding, words)}{later_decline(finding)}"
    if finding.verdict.startswith("already_there"):
        first = f"the first checkpoint, {words.time_of(finding)}"
        return f"{accuracy} already has {finding.first_share:.0%} of its peak gain at {first}{later_decline(finding)}"
    if finding.verdict == "never_found":
        return f"{accuracy} is never clearly above chance: {ruled_out(finding, words)}"
    return f"{accuracy} is above chance during training, but the data do not show whether it rises"


def _comes_first(finding: Finding, words: Wording, model: str, task: str) -> str:
    outcome = {
        "probe_first": "the probe tells the two sentences of a pair apart before the model prefers the good one",
        "model_first": "the model prefers the good sentence of a pair before the probe tells the two apart",
        "lower_peak": "the probe and the model differ in their onsets only because one has a lower peak",
        "undecided": "neither the probe nor the model tells the sentences of a pair apart significantly earlier",
    }
    times = f"by {words.time_of(finding)} for the probe, and by {words.time_of(finding, 'other_{}')} for the model"
    return (
        f"In {model} on {task}, {outcome[finding.verdict]} ({p_value_text(finding.p_value)}). Accuracy on pairs has "
        f"half of its own peak gain {times}"
    )


def _order(finding: Finding, words: Wording, own: str, other: str) -> str:
    """`own` and `other` are what is compared."""
    relation = {
        "earlier": f"{own} becomes decodable earlier than {other}",
        "undecided": f"{own} does not become decodable significantly earlier than {other}",
        "lower_peak": f"{own} has an earlier onset than {other} only because its peak is lower",
    }
    peaks = f"{_gain_name(finding, words)} ({finding.gain:.2f} and {finding.other_value:.2f})"
    times = f"by {words.time_of(finding)} and by {words.time_of(finding, 'other_{}')}"
    test = p_value_text(finding.p_value)
    return f"{relation[finding.verdict]}: they have half of their own peak {peaks} {times}, {test}"


def _task_order(finding: Finding, words: Wording, model: str, task: str) -> str:
    return f"In {model}, {_order(finding, words, task, words.label(finding.other))}"


def _model_order(finding: Finding, words: Wording, model: str, task: str) -> str:
    other = words.model(finding.other, finding.other_runs)
    return f"Of two models, {_order(finding, words, f'{task} in {model}', f'{task} in {other}')}"


def _transfer(finding: Finding, words: Wording, model: str, task: str) -> str:
    target = words.label(finding.other)
    outcome = {
        "found": f"a probe that is fitted on {task} transfers to {target}",
        "not_found": f"a probe that is fitted on {task} is not shown to transfer to {target}",
        "source_not_learnt": f"a probe that is fitted on {task} beats chance on {target}, but not on {task} itself",
    }
    left_out = (
        f" It leaves out {counted(finding.count, 'row')} with a label that {task} lacks." if finding.count else ""
    )
    return (
        f"In {model}, {outcome[finding.verdict]}: its best is at layer {finding.layer}, with {words.score(finding)}."
        f"{left_out} On held-out rows of {task}, it has {finding.other_value:z.2f} at that layer"
    )


# By kind, in the order in which the report gives them. Each takes the labels of the model and the task.
SENTENCES: dict[str, Callable[[Finding, Wording, str, str], str]] = {
    "onset": _onset,
    "further_rise": _further_rise,
    "peak": _peak,
    "final": _final,
    "control": _control,
    "pair_onset": _accuracy_course,
    "pair_final": _pair_final,
    "comes_first": _comes_first,
    "task_order": _task_order,
    "model_order": _model_order,
    "transfer": _transfer,
    "readable_then_used": use_sentences.readable_then_used,
    "behaviour_onset": _accuracy_course,
    "use_onset": use_sentences.use_onset,
    "behaviour_final": use_sentences.behaviour_final,
    "use_final": use_sentences.use_final,
    "readable_and_used": use_sentences.readable_and_used,
}
