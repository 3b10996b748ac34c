"""Reading a study's results: its tables, comparisons between its cells, and its figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from probesweep.errors import ProbesweepError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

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

    Without a folder, each side is what `score` returned for the same labels and groups, or a list of those over seeds.
    """
    from probesweep.results.paired import compare_scored, compare_stored

    if results is None:
        return compare_scored(first, second, shared)
    return compare_stored(Path(results), first, second, shared)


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
    from probesweep.study.figure_options import FigureOptions

    folder = ResultsFolder(Path(results))
    try:
        figure_options = FigureOptions.model_validate(folder.provenance["study"].get("figures", {}) | options)
    except ValidationError as error:
        first = error.errors()[0]
        key = first["loc"][0] if first["loc"] else first["ctx"]["key"]
        raise ProbesweepError(f"{key}: {first['msg'].removeprefix('Value error, ')}") from None
    models = [models] if isinstance(models, str) else list(models)
    tasks = [tasks] if isinstance(tasks, str) else list(tasks)
    return draw_chart(PlotData(folder, figure_options, models, tasks), name).figure
