"""Writing the tables that are computed from the scores."""

from pathlib import Path

from probesweep.atomic import remove, write_text
from probesweep.results.comparison import COMPARISON_SCHEMA, comparison_table
from probesweep.results.curves import probe_curves
from probesweep.results.exports import comparison_texts, models_text
from probesweep.results.file_names import COMPARISON_FILES
from probesweep.results.folder import ResultsFolder
from probesweep.results.layer_groups import LAYER_GROUPS_SCHEMA, layer_group_table
from probesweep.results.markup import to_latex, to_markdown
from probesweep.results.metrics import JUDGED_METRIC
from probesweep.results.onsets import family_onset_table, onset_table
from probesweep.results.schema import write_table
from probesweep.results.summary import summary_table
from probesweep.study.figures import FigureOptions


def write_derived_tables(folder: Path, options: FigureOptions) -> None:
    results = ResultsFolder(folder)
    layer_groups = layer_group_table(results.scores)
    write_table(folder / "layer_groups.parquet", layer_groups, LAYER_GROUPS_SCHEMA, results.partial)
    judged = probe_curves(results, JUDGED_METRIC)
    shown = judged if options.metric == JUDGED_METRIC else probe_curves(results, options.metric)
    tables = {
        "summary": summary_table(shown, results.samples),
        "onsets": onset_table(judged, results.samples),
        "family_onsets": family_onset_table(judged, results.samples, results.families),
    }
    for name, table in tables.items():
        write_table(folder / f"{name}.parquet", table, partial=results.partial)
    _write_comparison(results, options.metric)


def _write_comparison(results: ResultsFolder, metric: str) -> None:
    comparison = comparison_table(results.scores, results.folds)
    if comparison.empty:
        for name in COMPARISON_FILES:
            remove(results.path / name)
        return
    write_table(results.path / "comparison.parquet", comparison, COMPARISON_SCHEMA, results.partial)
    tables = comparison_texts(comparison, metric, results.partial)
    write_text(results.path / "comparison.md", "\n".join(map(to_markdown, tables)))
    write_text(results.path / "comparison.tex", "\n".join(map(to_latex, tables)))
    write_text(results.path / "models.md", to_markdown(models_text(results.models, results.partial)))
