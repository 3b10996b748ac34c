"""The findings arranged for reading: a row for each model and task, the orders, the cautions, and findings.txt."""

from collections import defaultdict
from dataclasses import dataclass

from probesweep.report.caution_texts import caution_text
from probesweep.report.sentences import SENTENCES, pair_share, ruled_out, sentence
from probesweep.report.wording import Wording
from probesweep.results.findings.finding import Finding
from probesweep.results.matching import size_caution, width_caution
from probesweep.results.metrics import ACCURACY

ORDERS = ("task_order", "model_order")
# The row follows the probe whose verdict comes first here. Among equals it is the study's first.
VERDICTS = {
    "found": "Decodable",
    "weak": "Only weakly decodable",
    "not_transferred": "Does not carry over to the test rows",
    "not_found": "Not found",
    "untested": "Not tested",
}
COURSES = {
    "learnt": "Learnt",
    "already_there": "Already there at the first checkpoint",
    "learnt_and_lost": "Learnt and lost again",
    "already_there_and_lost": "There at the first checkpoint, and lost again",
    "unclear": "Found, but when it is learnt is unclear",
    "not_transferred": "Does not carry over to the test rows",
    "never_found": "Never found",
    "untested": "Its course over training was not tested",
}


@dataclass(frozen=True)
class OverviewRow:
    model: str
    task: str
    probe: str
    verdict: str
    numbers: str
    layer: int | None
    when: str  # the onset
    when_interval: str
    cautions: list[str]
    main_sentences: list[str]
    other_sentences: list[str]
    lead: Finding  # the finding whose layer the row gives
    is_found: bool
    pair_accuracy: float | None = None  # the model's own

    @property
    def line(self) -> str:
        """It is read alone, so it ends with its own cautions."""
        return with_cautions(" ".join(self.main_sentences), self.cautions)


def overview_rows(findings: list[Finding], words: Wording) -> list[OverviewRow]:
    by_subject_and_task = defaultdict(list)
    of_families = defaultdict(list)
    for finding in findings:
        if finding.kind not in (*ORDERS, "transfer") and not finding.analysis:
            by_subject_and_task[finding.subject, finding.task].append(finding)
        if finding.kind == "caution":
            of_families[finding.family, finding.task].append(finding)
    rows = []
    for ((name, runs), task), own in by_subject_and_task.items():
        # A family takes the cautions of its runs too.
        cautions = [finding for finding in own if finding.kind == "caution"] if runs == 1 else of_families[name, task]
        if any(finding.kind in ("final", "onset") for finding in own):
            rows.append(_row(own, cautions, words))
    return rows


def _leading_probe(findings: list[Finding]) -> dict[str, Finding]:
    """The findings, by kind, of the probe that finds the most."""
    by_probe: dict[str, dict[str, Finding]] = defaultdict(dict)
    for finding in findings:
        if finding.probe:
            by_probe[finding.probe][finding.kind] = finding

    def rank(by_kind: dict[str, Finding]) -> tuple[int, int, bool]:
        final, onset = by_kind.get("final"), by_kind.get("onset")
        return (
            list(VERDICTS).index(final.verdict) if final else 0,
            # No course with a time is preferred to another.
            list(COURSES).index(onset.verdict) if onset and onset.checkpoint is None else 0,
            bool(final and final.metric == ACCURACY.name),
        )

    return min(by_probe.values(), key=rank)


def _row(findings: list[Finding], cautions: list[Finding], words: Wording) -> OverviewRow:
    leading = _leading_probe(findings)
    final, onset, peak, rise = (leading.get(kind) for kind in ("final", "onset", "peak", "further_rise"))
    pairs = next((finding for finding in findings if finding.kind == "pair_final"), None)
    is_found = bool(peak) or bool(final and final.verdict in ("found", "weak"))
    is_lost = bool(onset and onset.verdict.endswith("_and_lost"))
    has_faded = is_lost or not final or final.verdict in ("not_found", "not_transferred")
    lead = peak if peak and has_faded else final or leading["onset"]

    numbers = []
    if lead.value is not None:
        moment = "At the peak: " if lead is peak else "At the end: " if onset else "Best: "
        numbers.append(f"{moment}{words.score(lead)}.")
    absent = onset if onset and onset.verdict == "never_found" else final
    if absent and not is_found and absent.verdict in ("never_found", "not_found"):
        bound = ruled_out(absent, words)
        numbers.append(f"{bound[0].upper()}{bound[1:]}.")
    if pairs:
        numbers.append(f"The model prefers the good sentence in {pair_share(pairs)}.")

    timed = rise or (onset if onset and onset.verdict.startswith("learnt") else None)
    main = [onset, rise, final or peak, None if final and final.verdict == "found" else pairs]
    others = [finding for finding in findings if finding.kind in SENTENCES and finding not in main]
    others.sort(key=lambda finding: (finding.probe not in (lead.probe, None), list(SENTENCES).index(finding.kind)))
    return OverviewRow(
        model=words.model(*lead.subject),
        task=words.label(lead.task),
        probe=words.label(lead.probe),
        verdict=_verdict(final, onset, rises_further=bool(rise) and not is_lost),
        numbers=" ".join(numbers),
        layer=lead.layer if is_found else None,
        when=("rise: " if rise else "") + words.time_of(timed) if timed else "",
        when_interval=words.time_interval(timed) if timed else "",
        cautions=_row_cautions(lead, findings, cautions, words),
        main_sentences=[sentence(finding, words) for finding in main if finding],
        other_sentences=[sentence(finding, words) for finding in others],
        lead=lead,
        is_found=is_found,
        pair_accuracy=pairs.value if pairs else None,
    )


def _verdict(final: Finding | None, onset: Finding | None, rises_further: bool) -> str:
    """The course over training, and then the state at the end wherever the course does not imply it."""
    at_end = final.verdict if final else None
    if not onset:
        return f"{VERDICTS[str(at_end)]}."
    course = COURSES[onset.verdict] + (", and rises further" if rises_further else "")
    if onset.verdict == "untested":
        return f"{VERDICTS[at_end]} at the end. {course}." if at_end else f"{course}."
    if onset.verdict == "never_found" and at_end in ("found", "weak"):
        return f"{VERDICTS[at_end]} at the end."
    if at_end in (None, "untested", onset.verdict) or onset.verdict == "never_found":
        return f"{course}."
    if onset.verdict.endswith("_and_lost"):
        return f"{course}. Still decodable at the end." if at_end == "found" else f"{course}."
    return f"{course}." if at_end == "found" else f"{course}. {VERDICTS[str(at_end)]} at the end."


def _row_cautions(lead: Finding, findings: list[Finding], cautions: list[Finding], words: Wording) -> list[str]:
    """The leading probe's cautions, and what other probes show that it could not."""
    notes = _short_cautions([caution for caution in cautions if caution.probe == lead.probe], words)
    own_controls = {found.other for found in findings if found.kind == "control" and found.probe == lead.probe}
    for caution in cautions:
        # A probe with `given` is never run on the bag of words.
        untried_control = caution.other == "bag_of_words" and caution.other not in own_controls and lead.runs == 1
        if caution.probe != lead.probe and (untried_control or caution.verdict == "shuffled_above_chance"):
            notes.append(f"by {words.label(caution.probe)}, {caution_text(caution, words).short}")
    courses = {found.probe: found.verdict for found in findings if found.kind == "onset" and found.checkpoint}
    for probe, course in courses.items():
        if course != courses.get(lead.probe, course):
            notes.append(f"by {words.label(probe)}, {COURSES[course].lower()}")
    return list(dict.fromkeys(notes))


def _short_cautions(cautions: list[Finding], words: Wording) -> list[str]:
    return list(dict.fromkeys(caution_text(caution, words).short for caution in cautions))


def order_sentences(findings: list[Finding], words: Wording, established: bool) -> list[str]:
    """The orders that are established, or the others. To keep it short, each side is set only against the next."""
    nearest: dict[tuple[object, ...], Finding] = {}
    orders = [
        finding for finding in findings if finding.kind in ORDERS and (finding.verdict == "earlier") == established
    ]
    for finding in sorted(
        orders, key=lambda order: (order.step or order.tokens or 0, order.other_step or order.other_tokens or 0)
    ):
        nearest.setdefault((finding.kind, finding.subject, finding.task, finding.probe), finding)

    cautions = ShortCautions(findings, words)
    sentences = []
    for order in nearest.values():
        name, _ = order.subject
        sizes = order.size, order.other_size
        if order.kind == "task_order":
            notes = [size_caution(sizes), *cautions.of_tasks(name, [order.task, order.other], order.probe)]
        else:
            notes = [width_caution(sizes), *cautions.of_models([name, order.other], order.task, order.probe)]
        sentences.append(with_cautions(sentence(order, words), list(filter(None, notes))))
    return sentences


class ShortCautions:
    """The cautions about each side of a comparison."""

    def __init__(self, findings: list[Finding], words: Wording) -> None:
        self._words = words
        self._cautions: dict[tuple[str | None, ...], list[Finding]] = defaultdict(list)
        for finding in findings:
            if finding.kind == "caution":
                for name in {finding.model, finding.family}:
                    self._cautions[name, finding.task, finding.probe].append(finding)

    def _notes(self, about: str | None, *key: str | None) -> list[str]:
        notes = []
        for caution in self._cautions[key]:
            # A family's cautions are about single runs.
            name = caution.model if about == caution.family and caution.model else about
            notes.append(f"for {self._words.label(name)}, {caution_text(caution, self._words).short}")
        return list(dict.fromkeys(notes))

    def of_tasks(self, model: str, tasks: list[str | None], probe: str | None) -> list[str]:
        return [note for task in tasks for note in self._notes(task, model, task, probe)]

    def of_models(self, models: list[str | None], task: str | None, probe: str | None) -> list[str]:
        return [note for model in models for note in self._notes(model, model, task, probe)]


def caution_sentences(findings: list[Finding], words: Wording) -> list[str]:
    sentences = []
    for finding in findings:
        if finding.kind == "caution":
            about = (
                f"{words.model(*finding.subject)} on {words.label(finding.task)}, probe {words.label(finding.probe)}"
            )
            sentences.append(f"{about}. {caution_text(finding, words).explanation}")
    return sentences


def with_cautions(text: str, cautions: list[str]) -> str:
    return f"{text} Caution: {'; '.join(cautions)}." if cautions else text


def main_findings(rows: list[OverviewRow], others: list[str], partial: bool) -> list[str]:
    """The lines of findings.txt: what the probes found, the `others`, and what they did not find."""
    found = [row.line for row in rows if row.is_found]
    not_found = [row.line for row in rows if not row.is_found]
    lines = [" ".join(line.splitlines()) for line in [*found, *others, *not_found]]
    return [f"Partial results: {line}" for line in lines] if partial else lines
