"""report.html: findings, an explorer, figures, warnings and provenance in one file that opens offline."""

import json
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from probesweep.atomic import write_text
from probesweep.report.explorer import explorer
from probesweep.report.figure_index import read_index
from probesweep.report.figures.labels import unknown_labels
from probesweep.report.figures.view import View
from probesweep.report.findings import findings
from probesweep.report.previews import preview
from probesweep.results.comparison import comparison_table
from probesweep.results.exports import comparison_texts, models_text
from probesweep.results.folder import ResultsFolder
from probesweep.results.markup import TextTable
from probesweep.study.figures import FigureOptions

CONTROLS = ("shuffled_labels", "bag_of_words", "untrained")
SHOWN_APART = {"name", "partial", "missing", "warnings", "created"}


def write_report(folder: Path, options: FigureOptions) -> None:
    results = ResultsFolder(folder)
    scores, provenance = results.scores, results.provenance
    found, view, figures = findings(results), View(results, options), read_index(folder / "figures")
    environment = Environment(
        loader=PackageLoader("probesweep.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html.j2").render(
        name=provenance["name"],
        created=provenance.get("created"),
        partial=results.partial,
        missing=provenance.get("missing") or [],
        warnings=[*(provenance.get("warnings") or []), *unknown_labels(view)],
        counts={
            "cell": len(scores),
            **{key: scores[key].nunique() for key in ("model", "task", "probe", "seed")},
        },
        absent_controls=[control for control in CONTROLS if not (scores["control"] == control).any()],
        statements=found.statements,
        findings=found.tables,
        every_group=found.every_group,
        comparisons=comparison_texts(comparison_table(scores, results.folds), options.metric, results.partial),
        cautions=found.cautions,
        explorer=explorer(view),
        figures=figures,
        previews={figure.name: preview(figure.png(folder / "figures")) for figure in figures},
        models=models_text(results.models, results.partial),
        provenance={
            key.replace("_", " ").capitalize(): _provenance_part(value)
            for key, value in provenance.items()
            if key not in SHOWN_APART and value
        },
    )
    write_text(folder / "report.html", page)


def _provenance_part(value: Any) -> TextTable | str:
    """A list of records becomes a table, and anything else indented JSON."""
    if not (isinstance(value, list) and all(isinstance(record, dict) for record in value)):
        return json.dumps(value, indent=2, ensure_ascii=False)
    header = list(dict.fromkeys(key for record in value for key in record))
    return TextTable("", header, [[_plain(record.get(key)) for key in header] for record in value], len(header))


def _plain(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_plain(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_plain, value))
    return "" if value is None else str(value)
