"""The `tables`, `figures` and `report` rules."""

from collections.abc import Callable
from pathlib import Path

from probesweep.planning.plan import Plan
from probesweep.results.collect import collect
from probesweep.results.provenance import write_provenance
from probesweep.results.schema import write_table


def tables(plan: Plan, folder: Path, partial: bool = False) -> None:
    from probesweep.results.derive import write_derived_tables

    collected = collect(plan, partial)
    for name, table in collected.tables.items():
        write_table(folder / f"{name}.parquet", table, partial=bool(collected.missing))
    write_provenance(folder / "provenance.json", plan, collected)
    write_derived_tables(folder, plan.study.figures)


def figures(plan: Plan, folder: Path) -> None:
    from probesweep.report.figures import write_figures

    write_figures(folder, plan.study.figures)


def report(plan: Plan, folder: Path) -> None:
    from probesweep.report.page import write_report

    write_report(folder, plan.study.figures)


STAGES: dict[str, Callable[[Plan, Path], None]] = {"tables": tables, "figures": figures, "report": report}
