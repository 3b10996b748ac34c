"""Reading a study's results: its tables, comparisons between its cells, its figures and its stored vectors."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from probesweep.api.embed import Layer, layer_numbers
from probesweep.errors import ProbesweepError, suggestion

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

T = TypeVar("T")
# One side of a comparison.
Side = Mapping[str, Any] | Sequence[Mapping[str, Any]]


def read_scores(path: str | Path) -> "pd.DataFrame":
    """Read a result table, or a results folder's scores.parquet. Integer columns stay integers despite gaps."""
    from probesweep.results.schema import read_table

    path = Path(path)
    return read_table(path / "scores.parquet" if path.is_dir() else path)


def compare_cells(
    first: Side, second: Side | Literal["chance"], results: str | Path | None = None, **shared: Any
) -> dict[str, Any]:
    """The ratio of two compressions of one task, with a 95% interval and a p-value, paired on the task's rows.

    With a `results` folder, each side is a mapping of the keys that select its cell. Keys that both sides share can
    be given once, as keyword arguments. Seeds are averaged.

    In place of the ratio, the result has the `difference` in R² for a regression, and in weighted F1 for `cv-*` probes.

    Without a folder, each side is what `score` returned for the same labels and groups, or a list of those over seeds.
    """
    from probesweep.results.paired import compare_scored, compare_stored

    if results is None:
        return compare_scored(first, second, shared)
    return compare_stored(Path(results), first, second, shared)


def read_predictions(results: str | Path, **keys: Any) -> "pd.DataFrame":
    """One cell's predictions, with each row's text and span. The study must have run with `keep_predictions: true`.

    `keys` select the cell as they do for `compare_cells`. A key that has only one value can be left out.
    """
    from probesweep.results.folder import ResultsFolder
    from probesweep.results.paired import select_cell
    from probesweep.results.predictions import has_predictions, read_cells

    folder = ResultsFolder(Path(results))
    if not has_predictions(folder):
        raise ProbesweepError(f"{results} has no predictions. Run the study with `keep_predictions: true`.")
    if keys.get("control", "none") != "none":
        raise ProbesweepError("Predictions are not kept for controls.")
    cells = select_cell(folder.scores, keys, {})
    if len(cells) > 1:
        seeds = ", ".join(map(str, cells["seed"]))
        raise ProbesweepError(f"Several cells match these keys. Choose a `seed` from: {seeds}.")
    predictions = read_cells(folder, cells.to_dict("records"))
    if predictions.empty:
        raise ProbesweepError("This cell has no predictions. They are unfinished, or its checkpoint was deleted first.")
    return predictions


def draw_figure(
    results: str | Path, name: str, *, models: Sequence[str] = (), tasks: Sequence[str] = (), **options: Any
) -> "Figure":
    """Draw a figure of a results folder and return it unsaved, for editing. `name` is its file's name.

    `models` and `tasks` restrict the figure to those. `options` override the keys of the study file's `figures`.
    """
    from pydantic import ValidationError

    from probesweep.report.figures.drawing import draw_chart
    from probesweep.report.figures.plot_data import PlotData
    from probesweep.results.folder import ResultsFolder
    from probesweep.study.base import describe_error
    from probesweep.study.figure_options import FigureOptions

    folder = ResultsFolder(Path(results))
    try:
        figure_options = FigureOptions.model_validate(folder.provenance["study"].get("figures", {}) | options)
    except ValidationError as error:
        _, problem = describe_error(error.errors()[0])
        raise ProbesweepError(problem) from None
    models = [models] if isinstance(models, str) else list(models)
    tasks = [tasks] if isinstance(tasks, str) else list(tasks)
    return draw_chart(PlotData(folder, figure_options, models, tasks), name).figure


def _look_up(kind: str, name: str, known: dict[str, T]) -> T:
    if name not in known:
        raise ProbesweepError(f"The study has no {kind} '{name}'. {suggestion(name, known)}")
    return known[name]


def read_vectors(
    study: str | Path,
    model: str,
    task: str,
    *,
    checkpoint: str | int | None = None,
    layers: Sequence[Layer] | Layer | Literal["all"] = "all",
) -> dict[str, Any]:
    """The vectors and labels that a study's probes were given. Call it in the folder in which the study ran.

    `vectors` is layers x rows x width; `labels`, `groups` and `texts` have an item for each row, and `layers` has
    the number of each layer. `checkpoint` is a name or a step. The default is the model's last checkpoint.
    """
    import numpy as np

    from probesweep.probes.layer_inputs import LayerInputs
    from probesweep.resolve.resolver import resolve_file
    from probesweep.store.embeddings import Embeddings
    from probesweep.store.layout import StoreListing
    from probesweep.store.task_rows import read_rows

    resolved = resolve_file(Path(study))
    chosen_task = _look_up("task", task, {entry.name: entry for entry in resolved.tasks})
    _look_up("model", model, {entry.name: entry for entry in resolved.study.models})
    of_model = [entry for entry in resolved.checkpoints if entry.model == model]
    if checkpoint is None:
        chosen = next(entry for entry in reversed(of_model) if not entry.encoder.untrained)
    else:
        by_step = {str(entry.step): entry for entry in of_model if entry.step is not None}
        by_name = {entry.name: entry for entry in of_model}
        chosen = _look_up(f"checkpoint of {model} called", str(checkpoint), by_step | by_name)

    vectors = resolved.vectors(chosen)[resolved.tasks.index(chosen_task)]
    files = vectors.find(StoreListing(resolved.store))
    if not files:
        raise ProbesweepError(
            f"{resolved.store.root} has no vectors of {chosen} for '{task}'. Run the study with "
            "`keep_embeddings: true`, and with `--forcerun extract` if its cells are there already."
        )

    # Indexing the range turns a negative number into the layer that it stands for.
    all_layers = range(chosen.encoder.shape.n_layers + 1)
    numbers = [all_layers[number] for number in layer_numbers(layers, all_layers[-1]) or all_layers]
    rows = chosen_task.rows or read_rows(resolved.store.task(chosen_task.fingerprint))
    inputs = LayerInputs(rows, Embeddings(files[0]).layer)
    # A dependency arc has two examples, the head and the dependent. Its text is the dependent's.
    examples = [rows.example_of(row) for row in inputs.kept]
    return {
        "vectors": np.stack([inputs.vectors(number) for number in numbers]),
        "layers": numbers,
        "labels": inputs.label_names(chosen_task.classes(rows)),
        "groups": np.array(rows.groups)[inputs.kept],
        "texts": [rows.examples.span_text(index) if rows.spans else rows.texts[index] for index in examples],
    }
