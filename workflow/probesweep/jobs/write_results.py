"""`probesweep tables`, `figures` and `report`: from scored cells to a results folder."""

from pathlib import Path

from probesweep.resolve.resolved import ResolvedStudy
from probesweep.store.job_files import read_cell_list


def tables(resolved: ResolvedStudy, folder: Path, cell_list: Path | None = None, partial: bool = False) -> None:
    from probesweep.results.collect import collect
    from probesweep.results.derive import write_derived_tables
    from probesweep.results.provenance import write_provenance
    from probesweep.results.schema import write_table

    files = read_cell_list(cell_list, resolved.store.root) if cell_list else None
    collected = collect(resolved, files, partial)
    for name, table in collected.tables.items():
        write_table(folder / f"{name}.parquet", table, partial=bool(collected.missing))
    write_provenance(folder / "provenance.json", resolved, collected)
    write_derived_tables(folder, resolved.study.figures)


def figures(resolved: ResolvedStudy, folder: Path, only: Path | None = None) -> None:
    from probesweep.report.figures.drawing import write_figure, write_figures

    if only:
        write_figure(folder, resolved.study.figures, only)
    else:
        write_figures(folder, resolved.study.figures)


def report(resolved: ResolvedStudy, folder: Path) -> None:
    from probesweep.report.page import write_report

    write_report(folder, resolved.study.figures)
