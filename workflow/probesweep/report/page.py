"""Writing report.html, one page that opens offline, and findings.txt, its main findings as plain text."""

import base64
import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from probesweep.atomic import write_text
from probesweep.report.comparisons import contrast_claims, transfer_claims, width_warnings
from probesweep.report.description import study_description
from probesweep.report.error_tables import error_sections
from probesweep.report.explorer import explorer
from probesweep.report.figure_index import read_index
from probesweep.report.figures.drawing import unknown_labels
from probesweep.report.figures.plot_data import PlotData
from probesweep.report.group_tables import CONTROLS, group_tables
from probesweep.report.overview import caution_sentences, main_findings, order_sentences, overview_rows
from probesweep.report.page_tables import comparison_tables, has_long_word, least_width, model_table
from probesweep.report.suites import overview_with_suites, uses_with_suites
from probesweep.report.use_overview import use_rows
from probesweep.results import matching
from probesweep.results.contrasts import read_contrasts
from probesweep.results.file_names import FINDINGS_FILE, SUMMARY_FILES
from probesweep.results.folder import ResultsFolder
from probesweep.results.schema import read_table
from probesweep.results.text_tables import TextTable
from probesweep.study.figure_options import FigureOptions

# The keys of provenance.json that the page shows outside its section on provenance.
SHOWN_ELSEWHERE = {"name", "partial", "missing", "warnings", "created"}
MOST_PIXELS_ACROSS = 1800
SHOWN_DPI = 120
NEARLY_WHITE = 250


@dataclass(frozen=True)
class Preview:
    """A small copy of a figure, to embed in the page."""

    png: str  # base64
    width: int  # as shown, so that text has the same size whatever the figure's resolution
    height: int


def write_report(folder: Path, options: FigureOptions) -> None:
    results = ResultsFolder(folder)
    scores = results.scores
    provenance = results.provenance
    data = PlotData(results, options)
    words = data.words
    task_rows = overview_rows(data.findings, words)
    rows = overview_with_suites(task_rows, words)
    orders = order_sentences(data.findings, words, established=True)
    uses = uses_with_suites(use_rows(data.findings, task_rows, words), words)
    contrasts = read_contrasts(results)
    between_models = contrast_claims(contrasts, data.findings, words)
    transfers = transfer_claims(data.findings, words)
    figures = read_index(folder / "figures")
    environment = Environment(
        loader=PackageLoader("probesweep.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(has_long_word=has_long_word, least_width=least_width)
    page = environment.get_template("report.html.j2").render(
        name=provenance["name"],
        created=provenance.get("created"),
        partial=results.partial,
        missing=provenance.get("missing") or [],
        warnings=[*(provenance.get("warnings") or []), *unknown_labels(data)],
        description=study_description(results, words),
        has_compression=scores["compression"].notna().any(),
        absent_controls=[
            words.label(control) for control in CONTROLS if len(scores) and control not in set(scores["control"])
        ],
        has_regression=scores["r2"].notna().any(),
        rows=rows,
        summary_files=[name for name in SUMMARY_FILES if (folder / name).exists()],
        size_cautions=matching.caution_sentences(sizes=results.task_sizes.values()),
        between_models=between_models,
        transfers=transfers,
        errors=error_sections(data, task_rows),
        uses=uses,
        orders=orders,
        undecided_orders=order_sentences(data.findings, words, established=False),
        group_tables=group_tables(read_table(folder / "summary.parquet"), words),
        comparisons=comparison_tables(words),
        cautions=[*caution_sentences(data.findings, words), *width_warnings(contrasts, words)],
        explorer=explorer(data, [row.lead for row in rows] + [row.lead for row in uses]),
        figures=figures,
        previews={figure.name: _preview(figure.png(folder / "figures")) for figure in figures},
        models=model_table(words),
        provenance={
            key.replace("_", " ").capitalize(): _provenance_part(value)
            for key, value in provenance.items()
            if key not in SHOWN_ELSEWHERE and value
        },
    )
    others = [*(row.line for row in uses), *orders, *between_models.established, *transfers.established]
    lines = main_findings(rows, [*others, *transfers.others], results.partial)
    write_text(folder / FINDINGS_FILE, "".join(f"{line}\n" for line in lines))
    write_text(folder / "report.html", page)


def _provenance_part(value: Any) -> TextTable | str:
    """A list of records becomes a table, and anything else indented JSON."""
    value = _without_empty_fields(value)
    if not (isinstance(value, list) and all(isinstance(record, dict) for record in value)):
        return json.dumps(value, indent=2, ensure_ascii=False)
    header = list(dict.fromkeys(key for record in value for key in record))
    return TextTable("", header, [[_plain(record.get(key)) for key in header] for record in value], len(header))


def _without_empty_fields(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_empty_fields(item) for key, item in value.items() if item not in (None, "", [], {})}
    return list(map(_without_empty_fields, value)) if isinstance(value, list) else value


def _plain(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_plain(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_plain, value))
    return "" if value is None else str(value)


def _preview(png: bytes) -> Preview:
    with Image.open(io.BytesIO(png)) as image:
        width, height = (round(pixels * SHOWN_DPI / image.info["dpi"][0]) for pixels in image.size)
        small = image.convert("RGB")
    small.thumbnail((MOST_PIXELS_ACROSS, small.height))
    # A palette makes the file about a third of the size.
    small = small.quantize(256, Image.Quantize.FASTOCTREE)
    # Quantizing averages the background with the palest greys, so make it white again.
    small.putpalette([255 if level >= NEARLY_WHITE else level for level in small.getpalette() or ()])
    buffer = io.BytesIO()
    small.save(buffer, format="png")
    return Preview(base64.b64encode(buffer.getvalue()).decode(), width, height)
