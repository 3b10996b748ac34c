"""The sentences of the findings that come from interventions. Each takes the labels of the model and the task."""

from dataclasses import dataclass

from probesweep.report.wording import (
    Wording,
    by_when,
    later_decline,
    layer_list,
    p_value_text,
    upper_bound,
    with_interval,
)
from probesweep.results.findings.finding import Finding


@dataclass(frozen=True)
class Phrases:
    """How one intervention is spoken of."""

    uses: str  # follows the model's name
    use: str  # the same after "to"
    used: str  # follows "is"
    effect_name: str
    effect: str
    failure: str  # why a model does not count as doing the task
    headlines: tuple[str, str]  # in the overview, if use is shown and if it is not
    caution: str = ""


PHRASES = {
    "interchange": Phrases(
        uses="uses {task}",
        use="use {task}",
        used="used",
        effect_name="shift in log-odds",
        effect="interchange along the difference of means at {place} shifts the log-odds by {size} nats more than "
        "along a random direction",
        failure="its accuracy on the next word is not clearly above chance",
        headlines=("Used", "No use"),
    ),
    # Erasure removes whatever shares the labels' directions, so it cannot show that the labels themselves are used.
    "erasure": Phrases(
        uses="needs the directions that encode {task}",
        use="need the directions that encode {task}",
        used="encoded in directions that the model needs",
        effect_name="excess loss",
        effect="erasing the labels at {place} raises the loss by {size} nats more than erasing shuffled labels",
        failure="its loss is not clearly below that of a uniform guess",
        headlines=("Its directions are needed", "No need for its directions"),
        caution="these directions also tell words apart, so an arbitrary label for each word can have such an effect",
    ),
    "induction": Phrases(
        uses="has an induction head",
        use="have an induction head",
        used="",
        effect_name="induction score",
        effect="the induction score at {place} is {size} above that of uniform attention",
        failure="its loss on repeated tokens does not clearly drop",
        headlines=("An induction head", "No induction head"),
    ),
}


def phrases_of(finding: Finding) -> Phrases:
    return PHRASES[str(finding.analysis)]


def place(finding: Finding) -> str:
    parts = {"layer": finding.layer, "region": finding.region, "head": finding.head}
    return ", ".join(f"{name} {value}" for name, value in parts.items() if value is not None)


def _why_not(finding: Finding) -> str:
    phrases = phrases_of(finding)
    if finding.verdict == "fails_task":
        return phrases.failure
    return f"the data rule out that {phrases.effect.format(place='any place', size=f'over {upper_bound(finding)}')}"


def behaviour_final(finding: Finding, words: Wording, model: str, task: str) -> str:
    if finding.analysis == "interchange":
        share = with_interval(finding.value, finding.value_low, finding.value_high, ".0%")
        return (
            f"On {task}, {model} prefers the right next word in {share} of rows, where chance is {finding.chance:.0%}"
        )
    nats = with_interval(finding.value, finding.value_low, finding.value_high)
    if finding.analysis == "erasure":
        return f"On the texts of {task}, {model} has a loss of {nats} nats, where chance is {finding.chance:.2f}"
    return f"When random tokens are repeated, the loss of {model} drops by {nats} nats"


def use_final(finding: Finding, words: Wording, model: str, task: str) -> str:
    phrases = phrases_of(finding)
    if finding.verdict != "used":
        return f"{model} is not shown to {phrases.use.format(task=task)}: {_why_not(finding)}"
    size = with_interval(finding.gain, finding.gain_low, finding.gain_high)
    effect = phrases.effect.format(place=place(finding), size=size)
    return f"{model} {phrases.uses.format(task=task)}: {effect} ({p_value_text(finding.p_value)})"


def use_onset(finding: Finding, words: Wording, model: str, task: str) -> str:
    phrases = phrases_of(finding)
    uses, use = phrases.uses.format(task=task), phrases.use.format(task=task)
    if finding.verdict.startswith("learnt"):
        effect = f"a clear {phrases.effect_name} of at least half the peak at {place(finding)}"
        when = f"{by_when(finding, words)}, when it first does the task with {effect}"
        return f"{model} {uses} {when}{later_decline(finding)}"
    if finding.verdict.startswith("already_there"):
        first = f"at the first checkpoint, {words.time_of(finding)} ({p_value_text(finding.p_value)})"
        share = f"{finding.first_share:.0%} of the peak {phrases.effect_name}"
        return f"{model} already {uses} {first}, with {share}{later_decline(finding)}"
    if finding.verdict in ("fails_task", "never_found"):
        return f"At no checkpoint is {model} shown to {use}: {_why_not(finding)}"
    return f"The data do not show a checkpoint at which {model} comes to {use}"


def since(verdict: str | None, time: str) -> str:
    """From when something holds, by the verdict of its course over training. Empty if that gives no time."""
    verdict = str(verdict)
    if not verdict.startswith(("learnt", "already_there")):
        return ""
    start = f"from {time}" if verdict.startswith("learnt") else f"from the first checkpoint ({time})"
    if verdict.endswith("_then_fails_task"):
        return f"{start}, but not clearly at the end"
    return f"{start}, but mostly lost again" if verdict.endswith("_and_lost") else start


def _course_clause(state: str, verdict: str | None, start: str) -> str:
    if start:
        return f"is {state} {start}"
    if verdict == "untested":
        return f"was not tested for when it is {state}, which needs more seeds"
    return f"has no established onset of being {state}" if verdict == "unclear" else f"is never shown to be {state}"


def readable_then_used(finding: Finding, words: Wording, model: str, task: str) -> str:
    readable_since = since(finding.other, words.time_of(finding, "other_{}"))
    used_since = since(finding.verdict, words.time_of(finding))
    readable = _course_clause("readable", finding.other, readable_since)
    used = _course_clause(phrases_of(finding).used, finding.verdict, used_since)
    meaning = "; an onset needs half of its own curve's peak gain" if readable_since or used_since else ""
    return f"In {model}, {task} {readable} and {used}{meaning}"


def readable_and_used(finding: Finding, words: Wording, model: str, task: str) -> str:
    where = " at the last token" if finding.analysis == "interchange" else ""
    readable, used = (
        f"{state} at {layer_list(layers)}" if layers else f"not shown to be {state}"
        for state, layers in (("readable", finding.other_layers), (phrases_of(finding).used, finding.layers))
    )
    return f"In {model}, of {finding.count} probed layers after layer 0, {task}{where} is {readable}, and {used}"
