"""What a study's results folder holds."""

from probesweep.products.registry import TABLE_COLUMNS
from probesweep.resolve.resolved import ResolvedStudy

# The tables that every study has: those that products fill, and those that describe or summarise the study.
TABLES = (*TABLE_COLUMNS, "labels", "models", "layer_groups", "summary", "onsets", "family_onsets")
COMPARISON_FILES = ("comparison.parquet", "comparison.md", "comparison.tex", "models.md")
FINDINGS_FILE = "findings.txt"
RESULT_FILES = (
    *(f"{name}.parquet" for name in TABLES),
    *COMPARISON_FILES,
    "analyses",
    "provenance.json",
    "figures",
    "report.html",
    FINDINGS_FILE,
)


def table_files(resolved: ResolvedStudy) -> list[str]:
    """What the rule `tables` writes for this study."""
    names = [*TABLES, *(function.table for function in resolved.user_functions)]
    files = [f"{name}.parquet" for name in names]
    if not all(probe.makes_code for probe in resolved.study.probes):
        files += COMPARISON_FILES
    return [*files, "provenance.json"]
