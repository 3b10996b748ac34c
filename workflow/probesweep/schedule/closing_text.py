"""The text that ends a run on the terminal: what failed, new warnings, the main findings and the report's path."""

from pathlib import Path

from probesweep.formats import read_record
from probesweep.results.file_names import FINDINGS_FILE
from probesweep.schedule.estimate import planning_warnings
from probesweep.schedule.plan import Plan
from probesweep.store.job_files import failure_notes

FAILURES_SHOWN = 10
WARNINGS_SHOWN = 5
FINDINGS_SHOWN = 5


def after_success(plan: Plan) -> str:
    results = plan.resolved.results
    provenance = read_record(results / "provenance.json") or {}
    # The warnings that planning found were shown at the start.
    shown = planning_warnings(plan)
    warnings = [text for text in provenance.get("warnings", ()) if text not in shown]
    lines = _failures(plan) + _first(WARNINGS_SHOWN, "Warning: ", warnings)
    if not (results / "report.html").exists():
        return "\n".join([*lines, f"Done. Results are in {results}/."])
    if (results / FINDINGS_FILE).exists():
        findings = (results / FINDINGS_FILE).read_text("utf-8").splitlines()
        lines += ["Findings:", *_first(FINDINGS_SHOWN, "  ", findings)]
    return "\n".join([*lines, f"Report: {results}/report.html (the tables and figures are beside it)"])


def after_failure(plan: Plan) -> str:
    advice = (
        f"The run is incomplete; logs are in {plan.resolved.results}/logs/. Finished work is kept: run the same "
        "command to go on, or `probesweep partial STUDY.yaml` for tables and figures of what there is."
    )
    return "\n".join([*_failures(plan), advice])


def _failures(plan: Plan) -> list[str]:
    reasons = []
    for job_file in [*map(plan.graph.job_file, plan.jobs), plan.graph.study]:
        reasons += (read_record(failure_notes(Path(job_file))) or {}).get("reasons", ())
    return _first(FAILURES_SHOWN, "Failed: ", list(dict.fromkeys(reasons)))


def _first(count: int, prefix: str, texts: list[str]) -> list[str]:
    lines = [prefix + text for text in texts[:count]]
    if len(texts) > count:
        lines.append(f"{prefix}... and {len(texts) - count} more.")
    return lines
