"""What a study's results folder holds."""

from pathlib import Path

from probesweep.atomic import remove
from probesweep.products.registry import TABLE_COLUMNS
from probesweep.resolve.resolved import ResolvedStudy
from probesweep.store.parquet import is_intact

# The tables that every study has: those that products fill, and those that describe or summarise the study.
TABLES = (*TABLE_COLUMNS, "labels", "models", "layer_groups", "summary", "onsets", "family_onsets")
COMPARISON_FILES = ("comparison.parquet", "comparison.md", "comparison.tex", "models.md")
FINDINGS_FILE = "findings.txt"
_FIXED_NAMES = (
    *(f"{name}.parquet" for name in TABLES),
    *COMPARISON_FILES,
    "provenance.json",
    "figures",
    "report.html",
    FINDINGS_FILE,
)


def result_files(folder: Path) -> list[str]:
    """The results that are in a folder now. Anything else there is the user's, and is never moved or deleted."""
    names = [name for name in _FIXED_NAMES if (folder / name).exists()]
    # Users name their analyses, so those tables are recognised by the checksum that probesweep writes into them.
    for path in sorted(folder.glob("analyses/*.parquet")):
        if is_intact(path):
            names.append(f"analyses/{path.name}")
    return names


def remove_results(folder: Path) -> None:
    for name in result_files(folder):
        remove(folder / name)


def table_files(resolved: ResolvedStudy) -> list[str]:
    """What the rule `tables` writes for this study."""
    names = [*TABLES, *(function.table for function in resolved.user_functions)]
    files = [f"{name}.parquet" for name in names]
    if not all(probe.makes_code for probe in resolved.study.probes):
        files += COMPARISON_FILES
    return [*files, "provenance.json"]
