"""Writing the tables that are computed from the scores."""

from dataclasses import asdict
from pathlib import Path

import pyarrow as pa

from probesweep.atomic import remove, write_text
from probesweep.results.contrasts import Contrast, pair_contrasts, probe_contrasts
from probesweep.results.file_names import COMPARISON_FILES, SUMMARY_FILES
from probesweep.results.findings.findings_table import findings_table
from probesweep.results.folder import ResultsFolder
from probesweep.results.metrics import METRICS, Metric, rising
from probesweep.results.onsets import FAMILY_ONSET_COLUMNS, ONSET_COLUMNS, onset_table
from probesweep.results.schema import table_from_rows, write_table
from probesweep.results.score_grid import ScoreGrid, family_grids, final_grids, model_grids
from probesweep.results.summary import (
    COMPARISON_COLUMNS,
    LAYER_GROUP_COLUMNS,
    comparison_table,
    layer_group_table,
    summary_table,
)
from probesweep.results.summary_table import best_layer_table, summary_texts
from probesweep.results.text_tables import comparison_texts, models_text, to_csv, to_latex, to_markdown
from probesweep.store.parquet import columns_of
from probesweep.study.figure_options import FigureOptions


def write_derived_tables(folder: Path, options: FigureOptions) -> None:
    results = ResultsFolder(folder)
    layer_groups = layer_group_table(results.scores)
    write_table(folder / "layer_groups.parquet", layer_groups, LAYER_GROUP_COLUMNS, results.partial)
    metric = METRICS[options.metric]
    of_models = list(model_grids(results))
    of_families = list(family_grids(results))
    finals = final_grids([*of_families, *of_models])
    tables = {
        "summary": summary_table(results.curves(rising(metric)), of_models),
        "onsets": onset_table(of_models, ONSET_COLUMNS),
        "family_onsets": onset_table(of_families, FAMILY_ONSET_COLUMNS),
        "findings": findings_table(results, [*of_families, *of_models]),
        "contrasts": _contrast_table(probe_contrasts(finals)),
        "pair_contrasts": _contrast_table(pair_contrasts(results, finals)),
    }
    for name, table in tables.items():
        write_table(folder / f"{name}.parquet", table, partial=results.partial)
    _write_summary_table(results, finals, options)
    _write_comparison(results, metric)


def _contrast_table(contrasts: list[Contrast]) -> pa.Table:
    return table_from_rows([asdict(contrast) for contrast in contrasts], columns_of(Contrast))


def _write_summary_table(results: ResultsFolder, finals: list[ScoreGrid], options: FigureOptions) -> None:
    table = best_layer_table(results, finals)
    texts = list(summary_texts(table, options, results.partial))
    as_csv, as_markdown, as_latex = (results.path / name for name in SUMMARY_FILES)
    write_text(as_csv, to_csv(table))
    write_text(as_markdown, "\n".join(map(to_markdown, texts)))
    write_text(as_latex, "\n".join(map(to_latex, texts)))


def _write_comparison(results: ResultsFolder, metric: Metric) -> None:
    comparison = comparison_table(results.scores, results.folds)
    if comparison.empty:
        for name in COMPARISON_FILES:
            remove(results.path / name)
        return
    write_table(results.path / "comparison.parquet", comparison, COMPARISON_COLUMNS, results.partial)
    tables = comparison_texts(comparison, metric, results.partial)
    write_text(results.path / "comparison.md", "\n".join(map(to_markdown, tables)))
    write_text(results.path / "comparison.tex", "\n".join(map(to_latex, tables)))
    write_text(results.path / "models.md", to_markdown(models_text(results.models, results.partial)))
