"""What a study's results folder holds."""

from pathlib import Path

from probesweep.atomic import remove
from probesweep.formats import read_record
from probesweep.products.registry import TABLE_COLUMNS
from probesweep.resolve.resolved import ResolvedStudy

# The tables that every study has: those that products fill, and those that describe or summarise the study.
TABLES = (
    *TABLE_COLUMNS,
    *("labels", "task_rows", "models", "training_loss"),
    *("layer_groups", "summary", "onsets", "family_onsets", "findings", "contrasts", "pair_contrasts"),
)
SUMMARY_FILES = ("summary_table.csv", "summary_table.md", "summary_table.tex")
COMPARISON_FILES = ("comparison.parquet", "comparison.md", "comparison.tex", "models.md")
FINDINGS_FILE = "findings.txt"
_FIXED_NAMES = (
    *(f"{name}.parquet" for name in TABLES),
    *SUMMARY_FILES,
    *COMPARISON_FILES,
    "provenance.json",
    "figures",
    "report.html",
    FINDINGS_FILE,
)


def result_files(folder: Path) -> list[str]:
    """The results that are in a folder now. Anything else there is the user's, and is never moved or deleted."""
    names = list(_FIXED_NAMES)
    # Users name their own analyses, so those names come from the study that filled the folder.
    provenance = read_record(folder / "provenance.json") or {}
    for analysis in provenance.get("study", {}).get("analyses", ()):
        if isinstance(analysis, dict):
            names.append(f"analyses/{analysis['name']}.parquet")
    return [name for name in names if (folder / name).exists()]


def remove_results(folder: Path) -> None:
    for name in result_files(folder):
        remove(folder / name)


def table_files(resolved: ResolvedStudy) -> list[str]:
    """What the rule `tables` writes for this study."""
    names = [*TABLES, *(function.table for function in resolved.user_functions)]
    files = [f"{name}.parquet" for name in names]
    used = {name for task in resolved.tasks for name in task.probes}
    if not all(probe.makes_code for probe in resolved.study.probes if probe.name in used):
        files += COMPARISON_FILES
    return [*files, *SUMMARY_FILES, "provenance.json"]
