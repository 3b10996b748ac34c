"""The report's answer to "does the model use it?": a row for each model and task that has an intervention."""

from collections import defaultdict
from dataclasses import dataclass, field

from probesweep.report.overview import OverviewRow, with_cautions
from probesweep.report.sentences import SENTENCES, sentence
from probesweep.report.use_sentences import phrases_of, place, since
from probesweep.report.wording import REPEATED_TOKENS, Wording
from probesweep.results.findings.finding import Finding


@dataclass(frozen=True)
class UseRow:
    model: str
    task: str
    headline: str
    sentences: list[str]
    cautions: list[str]
    lead: Finding
    is_used: bool  # at the final checkpoint
    other_sentences: list[str] = field(default_factory=list)

    @property
    def line(self) -> str:
        return with_cautions(" ".join(self.sentences), self.cautions)


def use_rows(findings: list[Finding], probe_rows: list[OverviewRow], words: Wording) -> list[UseRow]:
    """Of the findings that involve a probe, a row has those of the probe that leads its row in the overview."""
    probed = {(row.lead.subject, row.lead.task): row for row in probe_rows}
    by_subject_and_task: dict[tuple[tuple[str, int], str | None], dict[str, Finding]] = defaultdict(dict)
    for finding in findings:
        key = finding.subject, finding.task
        if finding.analysis and (not finding.probe or finding.probe == probed[key].lead.probe):
            by_subject_and_task[key][finding.kind] = finding

    rows = []
    for (subject, task), by_kind in by_subject_and_task.items():
        final, onset = by_kind.get("use_final"), by_kind.get("use_onset")
        lead = onset if onset and onset.checkpoint else final or by_kind["use_onset"]
        cautions = []
        if any(found.probe for found in by_kind.values()):
            cautions = [f"for the probe, {caution}" for caution in probed[subject, task].cautions]
        if phrases_of(lead).caution and lead.verdict.startswith(("used", "learnt", "already_there")):
            cautions.insert(0, phrases_of(lead).caution)
        row = UseRow(
            model=words.model(*subject),
            task=words.label(task or REPEATED_TOKENS),
            headline=_headline(final, onset, by_kind.get("readable_then_used"), words),
            sentences=[sentence(by_kind[kind], words) for kind in SENTENCES if kind in by_kind],
            cautions=cautions,
            lead=lead,
            is_used=bool(final and final.verdict == "used"),
        )
        rows.append(row)
    models = list(dict.fromkeys(row.model for row in rows))
    return sorted(rows, key=lambda row: models.index(row.model))


def _headline(final: Finding | None, onset: Finding | None, with_probe: Finding | None, words: Wording) -> str:
    lead = final or onset
    assert lead
    used, unused = phrases_of(lead).headlines
    parts = []
    if with_probe and (start := since(with_probe.other, words.time_of(with_probe, "other_{}"))):
        parts.append(f"Readable {start}.")
    start = since(onset.verdict, words.time_of(onset)) if onset else ""
    if start:
        parts.append(f"{used} {start}.")
    at_end = " at the end" if onset and final else ""
    if lead.verdict == "used":
        parts.append(f"At the end, most at {place(lead)}." if start else f"{used}{at_end}, most at {place(lead)}.")
    elif lead.verdict == "fails_task":
        parts.append(f"{unused} is shown{at_end}: the model does not clearly do the task.")
    elif lead.verdict in ("not_found", "never_found"):
        parts.append(f"{unused} is shown{at_end}.")
    elif not start:
        parts.append("No onset is established.")
    return " ".join(parts)
