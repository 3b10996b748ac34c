"""The words for each caution in findings.parquet: a few for the overview, and a sentence that explains it."""

from typing import NamedTuple

from probesweep.probes.input_checks import few_groups_warning, long_vectors_warning
from probesweep.report.wording import Wording, counted, layer_list
from probesweep.results.findings.finding import Finding


class CautionText(NamedTuple):
    short: str
    explanation: str


def caution_text(finding: Finding, words: Wording) -> CautionText:
    for describe in (_about_a_control, _about_other_probes):
        if text := describe(finding, words):
            return text
    return _about_the_scores(finding, words)


def _about_a_control(finding: Finding, words: Wording) -> CautionText | None:
    control = words.control(finding.other, finding.task)
    match finding.verdict:
        case "control_matches" | "partly_word_identity":
            scores = f"{words.metric(finding.metric)} {finding.other_value:.2f} against {finding.value:.2f}"
            if finding.verdict == "control_matches" and (finding.other_value or 0) >= (finding.value or 0):
                explanation = f"The best layer scores no higher than {control}, which has {scores}."
                return CautionText(f"no better than {control} ({finding.other_value:.2f})", explanation)
            if finding.verdict == "control_matches":
                explanation = f"The best layer is not clearly better than {control}, which has {scores}."
                return CautionText(f"not clearly better than {control} ({finding.other_value:.2f})", explanation)
            explanation = f"Word identity partly solves the task: {control} has {scores} for the best layer."
            return CautionText(f"{control} partly solves it ({finding.other_value:.2f})", explanation)
        case "mostly_in_layer_0":
            explanation = (
                f"Layer 0 already has {words.metric(finding.metric)} {finding.other_value:.2f}, against "
                f"{finding.value:.2f} for the best layer. So the tokens give most of it, without their context."
            )
            return CautionText(f"layer 0 has most of it ({finding.other_value:.2f})", explanation)
        case "control_task_saves_as_much":
            explanation = (
                f"Layer {finding.layer} saves {finding.gain:.3f} bits per label over layer 0, but it also saves "
                f"{finding.other_value:.3f} on a random label for each word. So the saving need not come from context."
            )
            return CautionText("saves about as much on the control task", explanation)
        case "shuffled_above_chance":
            explanation = (
                f"Shuffled labels score above chance in {counted(finding.count or 0, 'cell')}, with up to "
                f"{words.score(finding)}. Nothing can be learnt from them, so labels may be leaking: do not trust "
                "this task's scores."
            )
            return CautionText("labels may be leaking", explanation)
        case "shuffled_below_chance":
            explanation = (
                f"Shuffled labels score well below chance, with a median {words.score(finding)}. The probe is "
                "overconfident or has too few rows, so its real scores may be too low."
            )
            return CautionText("the probe is overconfident", explanation)
    return None


def _about_other_probes(finding: Finding, words: Wording) -> CautionText | None:
    other = words.label(finding.other)
    layers = layer_list(finding.layers)
    offset = f" (the mean vector is up to {finding.value:.1f} times the spread)" if finding.value else ""
    found_by_other = f", where {other} scores above chance" if finding.other else ""
    match finding.verdict:
        case "only_nonlinear":
            explanation = f"This probe has a hidden layer. The linear probe {other} does not find the task."
            return CautionText("only a nonlinear probe finds it", explanation)
        case "off_centre":
            explanation = f"The probe failed on off-centre vectors at {layers}{offset}{found_by_other}."
            return CautionText("failed on off-centre vectors", explanation)
        case "maybe_off_centre":
            explanation = f"The probe fails at {layers}{offset}{found_by_other}. Try `center: true`."
            return CautionText("may have failed on off-centre vectors", explanation)
        case "missed_layers":
            return CautionText(f"misses {layers}", f"The probe fails at {layers}{found_by_other}.")
    return None


def _about_the_scores(finding: Finding, words: Wording) -> CautionText:
    layers = layer_list(finding.layers)
    match finding.verdict:
        case "few_groups":
            return CautionText("too few groups for reliable tests", few_groups_warning(finding.value or 0))
        case "splits_groups":
            explanation = (
                "The probe trains and tests on rows of the same `group`, so it can score well by recognising the "
                "groups. Set `keep_groups: true` on it."
            )
            return CautionText("trained and tested on the same groups", explanation)
        case "unconfirmed_on_test_rows":
            explanation = "On the task's own test rows, the probe is not significantly better than chance."
            return CautionText("not confirmed on the test rows", explanation)
        case "not_in_every_run":
            runs = f"{finding.count} of the {finding.runs} runs"
            return CautionText(f"never found in {runs}", f"The task is never clearly above chance in {runs}.")
        case "runs_differ":
            cells = counted(finding.count or 0, "cell")
            explanation = f"The family's findings leave out {cells} at steps or layers that some of its runs lack."
            return CautionText("only the steps and layers that all runs share", explanation)
        case "long_vectors":
            explanation = f"At {layers}, up to {long_vectors_warning(finding.count or 0)}"
            return CautionText("some vectors are very long", explanation)
        case "only_compression" | "only_accuracy":
            compression, accuracy = f"{finding.value:.2f}", f"{finding.other_value:.2f}"
            explanation = (
                f"At {layers}, compression is up to {compression} but accuracy at most {accuracy}, which is near "
                "chance. The fit for the accuracy may have failed, or the test rows differ from the others."
            )
            if finding.verdict == "only_accuracy":
                explanation = (
                    f"At {layers}, accuracy is up to {accuracy} but compression at most {compression}. The probe "
                    "needs nearly all the rows to learn, or is overconfident."
                )
            return CautionText("accuracy and compression disagree", explanation)
    explanation = f"Every average leaves out {counted(finding.count or 0, 'cell')} without a score."
    return CautionText("cells without a score", explanation)
