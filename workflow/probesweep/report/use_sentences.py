"""The sentences of the findings that come from interventions. Each takes the labels of the model and the task."""

from probesweep.report.wording import Wording, by_when, layer_list, loss_again, p_value_text, upper_bound, with_interval
from probesweep.results.findings.finding import Finding

# By analysis: the effect's name, what was measured, and what a model lacks if it fails the task.
EFFECT_NAMES = {"interchange": "shift in log-odds", "erasure": "excess loss", "induction": "induction score"}
EFFECTS = {
    "interchange": "interchange along the difference of means at {place} shifts the log-odds by {size} nats more than "
    "along a random direction",
    "erasure": "erasing the labels at {place} raises the loss by {size} nats more than erasing shuffled labels",
    "induction": "the induction score at {place} is {size} above that of even attention",
}
FAILURES = {
    "interchange": "its accuracy on the next word is not clearly above chance",
    "erasure": "its loss is not clearly below that of a uniform guess",
    "induction": "its loss on repeated tokens does not clearly drop",
}


def place(finding: Finding) -> str:
    part = [f"{name} {value}" for name in ("region", "head") if (value := getattr(finding, name)) is not None]
    return ", ".join([f"layer {finding.layer}", *part])


def _uses(finding: Finding, task: str) -> str:
    return "have an induction head" if finding.analysis == "induction" else f"use {task}"


def _ruled_out(finding: Finding) -> str:
    effect = EFFECTS[str(finding.analysis)].format(place="any place", size=f"over {upper_bound(finding)}")
    return f"the data rule out that {effect}"


def behaviour_final(finding: Finding, words: Wording, model: str, task: str) -> str:
    pattern = ".0%" if finding.analysis == "interchange" else "z.2f"
    value = with_interval(finding.value, finding.value_low, finding.value_high, pattern)
    if finding.analysis == "interchange":
        return (
            f"On {task}, {model} prefers the right next word in {value} of rows, where chance is {finding.chance:.0%}"
        )
    if finding.analysis == "erasure":
        return f"On the texts of {task}, {model} has a loss of {value} nats, where chance is {finding.chance:.2f}"
    return f"When random tokens are repeated, the loss of {model} drops by {value} nats"


def use_final(finding: Finding, words: Wording, model: str, task: str) -> str:
    analysis = str(finding.analysis)
    if finding.verdict != "used":
        reason = FAILURES[analysis] if finding.verdict == "fails_task" else _ruled_out(finding)
        return f"{model} is not shown to {_uses(finding, task)}: {reason}"
    claim = "has an induction head" if analysis == "induction" else f"uses {task}"
    size = with_interval(finding.gain, finding.gain_low, finding.gain_high)
    effect = EFFECTS[analysis].format(place=place(finding), size=size)
    return f"{model} {claim}: {effect} ({p_value_text(finding.p_value)})"


def use_onset(finding: Finding, words: Wording, model: str, task: str) -> str:
    analysis = str(finding.analysis)
    claim = "has an induction head" if analysis == "induction" else f"uses {task}"
    if finding.verdict.startswith("learnt"):
        half = f"when {place(finding)} reaches half of the peak {EFFECT_NAMES[analysis]}"
        return f"{model} {claim} {by_when(finding, words)}, {half}{loss_again(finding)}"
    if finding.verdict.startswith("already_there"):
        first = f"at the first checkpoint, {words.time_of(finding)} ({p_value_text(finding.p_value)})"
        share = f"{finding.first_share:.0%} of the peak {EFFECT_NAMES[analysis]}"
        return f"{model} already {claim} {first}, with {share}{loss_again(finding)}"
    if finding.verdict in ("fails_task", "never_found"):
        reason = FAILURES[analysis] if finding.verdict == "fails_task" else _ruled_out(finding)
        return f"At no checkpoint is {model} shown to {_uses(finding, task)}: {reason}"
    return f"The data do not show a checkpoint at which {model} comes to {_uses(finding, task)}"


def since(verdict: str | None, time: str) -> str:
    """From when something holds, by the verdict of its course over training."""
    if str(verdict).startswith(("learnt", "already_there")):
        start = f"from {time}" if str(verdict).startswith("learnt") else f"from the first checkpoint ({time})"
        return start + (", but mostly lost again" if str(verdict).endswith("_and_lost") else "")
    return ""


def readable_then_used(finding: Finding, words: Wording, model: str, task: str) -> str:
    parts = []
    for word, verdict, pattern in (("readable", finding.other, "other_{}"), ("used", finding.verdict, "{}")):
        if start := since(verdict, words.time_of(finding, pattern)):
            parts.append(f"{word} {start}")
        elif verdict in ("unclear", "untested"):
            parts.append(f"has no established onset of being {word}")
        else:
            parts.append(f"never shown to be {word}")
    clauses = " and ".join(part if part.startswith("has") else f"is {part}" for part in parts)
    meaning = "; an onset is when a curve has half of its own peak gain" if " from " in clauses else ""
    return f"In {model}, {task} {clauses}{meaning}"


def readable_and_used(finding: Finding, words: Wording, model: str, task: str) -> str:
    where = " at the last token" if finding.analysis == "interchange" else ""
    readable = f"readable at {layer_list(finding.other_layers)}" if finding.other_layers else "not shown to be readable"
    used = f"used at {layer_list(finding.layers)}" if finding.layers else "not shown to be used"
    return f"In {model}, of {finding.count} probed layers after layer 0, {task}{where} is {readable}, and {used}"
