"""The sentences that set two models side by side, and those on transfer between two tasks."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from probesweep.report.overview import ShortCautions, with_cautions
from probesweep.report.sentences import NEEDS_SEEDS, sentence
from probesweep.report.wording import Wording, counted, p_value_text, with_interval
from probesweep.results.contrasts import Contrast
from probesweep.results.findings.finding import Finding
from probesweep.results.matching import WIDTH_ADVICE, rows_caution, width_caution
from probesweep.results.replicates import FEWEST_REPLICATES


@dataclass
class Claims:
    established: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    within_suites: list[str] = field(default_factory=list)  # single tasks, whose suite has one of the sentences above

    def add(self, text: str, is_established: bool) -> None:
        (self.established if is_established else self.others).append(text)


def contrast_claims(contrasts: list[Contrast], findings: list[Finding], words: Wording) -> Claims:
    cautions = ShortCautions(findings, words)
    claims = Claims()
    by_suite = defaultdict(list)
    for contrast in contrasts:
        notes = _own_cautions(contrast)
        notes += cautions.of_models([contrast.model, contrast.other_model], contrast.task, contrast.probe)
        text = with_cautions(contrast_sentence(contrast, words), notes)
        if suite := words.results.suite_of(contrast.task):
            by_suite[suite, contrast.probe, _models(contrast, words)].append(contrast)
            claims.within_suites.append(text)
        else:
            claims.add(text, contrast.verdict in ("better", "worse"))
    for (suite, _, _), of_suite in by_suite.items():
        notes = list(dict.fromkeys(note for contrast in of_suite for note in _own_cautions(contrast)))
        text = with_cautions(_suite_sentence(of_suite, words.label(suite), words), notes)
        claims.add(text, any(contrast.verdict in ("better", "worse") for contrast in of_suite))
    return claims


def _own_cautions(contrast: Contrast) -> list[str]:
    notes = [width_caution([contrast.width, contrast.other_width]), rows_caution([contrast.n, contrast.other_n])]
    if contrast.projections and contrast.projections < FEWEST_REPLICATES:
        notes.append(f"another random projection could change this, which {FEWEST_REPLICATES} seeds would allow for")
    return list(filter(None, notes))


def width_warnings(contrasts: list[Contrast], words: Wording) -> list[str]:
    """One for each probe that compares models of different widths."""
    widths: dict[str | None, set[int]] = defaultdict(set)
    for contrast in contrasts:
        if contrast.width != contrast.other_width:
            widths[contrast.probe] |= {contrast.width or 0, contrast.other_width or 0}
    return [
        f"For probe {words.label(probe)}, {width_caution(sorted(own))}. {WIDTH_ADVICE}" for probe, own in widths.items()
    ]


def _models(contrast: Contrast, words: Wording) -> tuple[str, str]:
    """Each is named with its checkpoint, or the sentence would seem to be about a whole run."""
    own = words.model_at(contrast.model, contrast.runs, contrast.checkpoint)
    return own, words.model_at(contrast.other_model, contrast.other_runs, contrast.other_checkpoint)


def _ending(contrast: Contrast, words: Wording) -> str:
    return f" (probe: {words.label(contrast.probe)})." if contrast.probe else "."


def _effect_size(contrast: Contrast) -> str:
    if contrast.ratio is not None:
        return f"ratio of {with_interval(contrast.ratio, contrast.ratio_low, contrast.ratio_high)}"
    difference = with_interval(contrast.difference, contrast.difference_low, contrast.difference_high, "z.3f")
    return f"difference of {difference}"


def contrast_sentence(contrast: Contrast, words: Wording) -> str:
    own, other = _models(contrast, words)
    outcome = {
        "better": f"{own} scores higher than {other}",
        "worse": f"{own} scores lower than {other}",
        "undecided": f"{own} and {other} do not differ significantly",
        "neither_above_chance": (
            f"neither {own} nor {other} is shown to be ahead, as the higher is not significantly above chance"
        ),
        "different_rows": f"{own} cannot be compared with {other}",
        "untested": f"{own} was not tested against {other}, {NEEDS_SEEDS}",
    }
    scores = []
    for value, layer in ((contrast.value, contrast.layer), (contrast.other_value, contrast.other_layer)):
        scores.append(f"{value:z.2f}" + ("" if layer is None else f" at layer {layer}"))
    text = f"On {words.label(contrast.task)}, {outcome[contrast.verdict]}: "
    text += f"{'' if contrast.probe else 'own '}{words.metric(contrast.metric)} {scores[0]} against {scores[1]}"
    if contrast.verdict in ("better", "worse", "undecided"):
        correction = f" after correcting for {contrast.comparisons:,} comparisons" if contrast.comparisons > 1 else ""
        text += f", a {_effect_size(contrast)}; {p_value_text(contrast.p_value)}{correction}"
    return text + _ending(contrast, words)


def _suite_sentence(contrasts: list[Contrast], suite: str, words: Wording) -> str:
    first = contrasts[0]
    own, other = _models(first, words)
    verdicts = Counter(contrast.verdict for contrast in contrasts)
    tasks = f"the {counted(len(contrasts), 'task')} of {suite}"
    if verdicts["untested"] == len(contrasts):
        return f"On {tasks}, {own} was not tested against {other}, {NEEDS_SEEDS}{_ending(first, words)}"
    measure = "score" if first.probe else f"own {words.metric(first.metric)}"
    return (
        f"Of {tasks}, {own} has a significantly higher {measure} than {other} in {verdicts['better']}, and a "
        f"significantly lower one in {verdicts['worse']}{_ending(first, words)}"
    )


def transfer_claims(findings: list[Finding], words: Wording) -> Claims:
    cautions = ShortCautions(findings, words)
    claims = Claims()
    by_suite = defaultdict(list)
    for finding in findings:
        if finding.kind != "transfer":
            continue
        notes = cautions.of_tasks(str(finding.model), [finding.task], finding.probe)
        text = with_cautions(sentence(finding, words), notes)
        suites = words.results.suite_of(finding.task), words.results.suite_of(finding.other)
        if any(suites):
            by_suite[finding.model, finding.probe, suites[0] or finding.task, suites[1] or finding.other].append(
                finding
            )
            claims.within_suites.append(text)
        else:
            claims.add(text, finding.verdict == "found")
    for (model, probe, source, target), of_suite in by_suite.items():
        across = [finding for finding in of_suite if finding.task != finding.other]
        found = sum(finding.verdict == "found" for finding in across)
        text = (
            f"In {words.model_at(str(model), 1, str(of_suite[0].checkpoint))}, transfer from {words.label(source)} to "
            f"{words.label(target)} is shown for {found} of {counted(len(across), 'pair')} of different tasks "
            f"(probe: {words.label(probe)})."
        )
        claims.add(text, found > 0)
    return claims
