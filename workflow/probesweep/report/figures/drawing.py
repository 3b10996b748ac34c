"""The list of all figures, and drawing and saving them by name."""

import base64
import hashlib
import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from probesweep.atomic import replacing
from probesweep.errors import ProbesweepError, suggestion
from probesweep.layers import LAYER_GROUPS
from probesweep.report.figure_index import FigureEntry, write_index
from probesweep.report.figures import (
    across_models,
    bars,
    final_checkpoint,
    geometry_and_drift,
    over_training,
    predictions,
    training_loss,
    transfer,
    use_curves,
    use_maps,
)
from probesweep.report.figures.arrange import arrange
from probesweep.report.figures.chart import Chart
from probesweep.report.figures.heat_map import heat_map
from probesweep.report.figures.plot_data import PlotData
from probesweep.report.figures.style import REFERENCE_STYLES, theme
from probesweep.report.wording import METHOD_NAMES, REPEATED_TOKENS
from probesweep.results.curves import ProbeCurves
from probesweep.results.folder import ResultsFolder
from probesweep.results.interventions import ERASURE, INTERCHANGE, INTERVENTIONS
from probesweep.results.metrics import METRICS
from probesweep.results.text_tables import to_csv
from probesweep.study.figure_options import FigureOptions

# In the order of the report. Each function returns a chart without panels if the study has no data for it.
FOR_EACH_PROBE: dict[str, Callable[[PlotData, ProbeCurves], Chart]] = {
    "layers": over_training.chosen_layers,
    "acquisition": across_models.acquisition,
    "pair_accuracy": across_models.pair_accuracy,
    "interchange_curves": partial(use_curves.three_curves, intervention=INTERCHANGE),
    "interchange_layers": partial(use_curves.by_layer, intervention=INTERCHANGE),
    "erasure_curves": partial(use_curves.three_curves, intervention=ERASURE),
    "erasure_layers": partial(use_curves.by_layer, intervention=ERASURE),
    "training_loss": training_loss.beside_the_scores,
    "models": across_models.best_layers,
    "last_layer": partial(over_training.last_layer, log=False),
    "last_layer_log": partial(over_training.last_layer, log=True),
    "group_medians": partial(over_training.group_medians, log=False),
    "group_medians_log": partial(over_training.group_medians, log=True),
    "group_bands": partial(over_training.group_bands, log=False),
    "group_bands_log": partial(over_training.group_bands, log=True),
    "heat_map": heat_map,
    "layer_profile": final_checkpoint.layer_profile,
    "layer_profile_by_model": final_checkpoint.layer_profile_by_model,
    "transfer_matrix": transfer.transfer_matrix,
    "transfer_layers": transfer.transfer_by_layer,
    "transfer_curves": transfer.transfer_over_training,
    "confusion": predictions.confusion,
    "predicted_values": predictions.predicted_values,
    "final_scores": bars.single_layer_bars,
    "loss_by_size": final_checkpoint.loss_by_training_size,
}
FOR_EACH_MODEL = {"geometry": geometry_and_drift.geometry, "drift": geometry_and_drift.drift}

# The names that `figures.labels` can replace in any study.
BUILT_IN_NAMES = {
    *LAYER_GROUPS,
    *REFERENCE_STYLES,
    *METRICS,
    *geometry_and_drift.GEOMETRY,
    *geometry_and_drift.DRIFT,
    *across_models.PREDICTED,
    across_models.WORD_SCORING,
    *(metric.name for intervention in INTERVENTIONS for metric in (intervention.effect, intervention.behaviour)),
    *METHOD_NAMES,
    *("readable", "behaviour", "used", REPEATED_TOKENS),
    "held_out_loss",
}
# Without dates in their metadata, files of the same scores have the same bytes.
METADATA = {".png": None, ".pdf": {"CreationDate": None}, ".svg": {"Date": None}}


def safe_file_name(name: str) -> str:
    """A plain name stays as it is. Any other gets a hash, after a `--` that no plain name contains."""
    if len(name) <= 40 and re.fullmatch(r"[a-z0-9]+([_-][a-z0-9]+)*", name):
        return name
    readable = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:40]
    return f"{readable}--{hashlib.sha256(name.encode()).hexdigest()[:10]}"


def _drawing_functions(data: PlotData) -> dict[str, Callable[[], Chart]]:
    """By figure name, in the order of the report."""
    functions: dict[str, Callable[[], Chart]] = {"comparison": partial(bars.comparison_bars, data)}
    drawn_probes = set()
    for curves in data.probes:
        # A probe's tasks may need several metrics. The figures of all but the first have their metric in their name.
        suffix = f"_{curves.metric.name}" if curves.probe in drawn_probes else ""
        drawn_probes.add(curves.probe)
        for kind, draw_probe in FOR_EACH_PROBE.items():
            functions[f"{kind}{suffix}-{safe_file_name(curves.probe)}"] = partial(draw_probe, data, curves)
    for model in data.timelines:
        functions[f"interchange_map-{safe_file_name(model)}"] = partial(use_maps.interchange_map, data, model)
    functions["induction"] = partial(use_curves.induction_over_training, data)
    functions["induction_map"] = partial(use_maps.induction_map, data)
    functions["held_out_loss"] = partial(across_models.held_out_loss, data)
    functions["geometry_profile"] = partial(geometry_and_drift.geometry_profile, data)
    for model in data.with_several_checkpoints(data.timelines):
        for kind, draw_model in FOR_EACH_MODEL.items():
            functions[f"{kind}-{safe_file_name(model)}"] = partial(draw_model, data, model)
    functions["label_distribution"] = partial(bars.label_distribution, data)
    return functions


def _draw(data: PlotData, function: Callable[[], Chart]) -> Chart | None:
    with theme(for_paper=data.options.inches is not None):
        chart = function()
        if not chart.rows:
            return None
        arrange(chart)
    return chart


def draw_charts(data: PlotData) -> Iterator[tuple[str, Chart]]:
    """The figures that the study has data for, one at a time."""
    for name, function in _drawing_functions(data).items():
        if chart := _draw(data, function):
            yield name, chart


def draw_chart(data: PlotData, name: str) -> Chart:
    function = _drawing_functions(data).get(name)
    chart = _draw(data, function) if function else None
    if chart is None:
        names = ", ".join(name for name, _ in draw_charts(data)) or "none"
        raise ProbesweepError(f"This study has no figure '{name}'. Its figures are: {names}.")
    return chart


def unknown_labels(data: PlotData) -> list[str]:
    """A warning for each key of `figures.labels` that matches nothing, as a misspelt name would."""
    known = {*BUILT_IN_NAMES, *data.results.labels["label"].dropna(), *data.timelines}
    known.update(filter(None, map(data.results.suite_of, data.results.task_sizes)))
    for column in ("model", "family", "task", "probe"):
        known.update(data.results.scores[column].dropna().unique())
    return [
        f"figures.labels names '{name}', which these results do not have. {suggestion(name, known)}"
        for name in data.options.labels
        if name not in known and not re.fullmatch(r"layer \d+", name)
    ]


def write_figures(folder: Path, options: FigureOptions) -> None:
    data = PlotData(ResultsFolder(folder), options)
    with replacing(folder / "figures") as scratch:
        scratch.mkdir()
        write_index(scratch, [_save_in_all_formats(name, chart, scratch) for name, chart in draw_charts(data)])


def write_figure(folder: Path, options: FigureOptions, path: Path) -> None:
    """Draw the one figure that `path` names, in the format of its suffix. A CSV file gets its data."""
    if path.suffix not in (*METADATA, ".csv"):
        raise ProbesweepError(f"Cannot write {path.name}: a figure's name ends in .png, .pdf, .svg or .csv.")
    chart = draw_chart(PlotData(ResultsFolder(folder), options), path.stem)
    with replacing(path) as scratch:
        _save(chart, scratch)


def _save(chart: Chart, path: Path) -> None:
    if path.suffix == ".csv":
        path.write_text(to_csv(chart.table()), encoding="utf-8")
    else:
        chart.figure.savefig(path, metadata=METADATA[path.suffix])


def _save_in_all_formats(name: str, chart: Chart, figures: Path) -> FigureEntry:
    formats = chart.data.options.formats
    files = [f"{name}.{suffix}" for suffix in dict.fromkeys([*formats, "csv"])]
    for file in files:
        _save(chart, figures / file)
    preview = None
    if "png" not in formats:
        buffer = io.BytesIO()
        chart.figure.savefig(buffer, format="png")
        preview = base64.b64encode(buffer.getvalue()).decode()
    return FigureEntry(name, chart.section, chart.title, chart.caption, files, chart.secondary, preview)
