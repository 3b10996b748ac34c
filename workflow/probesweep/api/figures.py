"""A study's figures, for editing."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from probesweep.errors import ProbesweepError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw_figure(
    results: str | Path, name: str, *, models: Sequence[str] = (), tasks: Sequence[str] = (), **options: Any
) -> "Figure":
    """Draw one figure of a results folder, named as its file is, and return it without saving it.

    `models` and `tasks` keep only those. `options` are the keys of `figures` in a study file, and replace the study's.
    """
    from pydantic import ValidationError

    from probesweep.report.figures.catalogue import named_sheet
    from probesweep.report.figures.view import View
    from probesweep.results.folder import ResultsFolder
    from probesweep.study.figures import FigureOptions

    folder = ResultsFolder(Path(results))
    try:
        chosen = FigureOptions.model_validate(folder.provenance["study"].get("figures", {}) | options)
    except ValidationError as error:
        fault = error.errors()[0]
        key = fault["loc"][0] if fault["loc"] else fault["ctx"]["key"]
        raise ProbesweepError(f"{key}: {fault['msg'].removeprefix('Value error, ')}") from None
    models, tasks = ([names] if isinstance(names, str) else list(names) for names in (models, tasks))
    return named_sheet(View(folder, chosen, models, tasks), name).figure
