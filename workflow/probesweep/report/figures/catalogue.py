"""Every figure by name, in the order of the report."""

from collections.abc import Callable, Iterator
from functools import partial

from probesweep.errors import ProbesweepError
from probesweep.report.figures import bars, models, trajectories, vectors
from probesweep.report.figures.acquisition import acquisition
from probesweep.report.figures.heat_map import heat_map
from probesweep.report.figures.held_out_loss import held_out_loss
from probesweep.report.figures.layers import layers_over_training
from probesweep.report.figures.layout import lay_out
from probesweep.report.figures.loss import loss_by_training_size
from probesweep.report.figures.names import file_part
from probesweep.report.figures.profile import layer_profile
from probesweep.report.figures.sheet import Sheet
from probesweep.report.figures.style import theme
from probesweep.report.figures.view import View
from probesweep.results.curves import ProbeCurves

# Each gives a sheet without panels when the study has no data for it.
FOR_EACH_PROBE: dict[str, Callable[[View, ProbeCurves], Sheet]] = {
    "layers": layers_over_training,
    "acquisition": acquisition,
    "pair_accuracy": models.pair_accuracy,
    "models": models.models_over_training,
    **{
        draw.__name__ + ("_log" if log else ""): partial(draw, log=log)
        for draw in (trajectories.last_layer, trajectories.group_medians, trajectories.group_bands)
        for log in (False, True)
    },
    "heat_map": heat_map,
    "layer_profile": layer_profile,
    "final_scores": bars.single_layer_bars,
    "loss_by_size": loss_by_training_size,
}
FOR_EACH_MODEL = {"geometry": vectors.geometry, "drift": vectors.drift}


def _candidates(view: View) -> dict[str, Callable[[], Sheet]]:
    return {
        "comparison": partial(bars.comparison_bars, view),
        **{
            f"{kind}-{file_part(curves.probe)}": partial(draw, view, curves)
            for curves in view.probes
            for kind, draw in FOR_EACH_PROBE.items()
        },
        "held_out_loss": partial(held_out_loss, view),
        "geometry_profile": partial(vectors.geometry_profile, view),
        **{
            f"{kind}-{file_part(model)}": partial(draw, view, model)
            for model in view.over_training(list(view.timelines))
            for kind, draw in FOR_EACH_MODEL.items()
        },
        "label_distribution": partial(bars.label_distribution, view),
    }


def _drawn(view: View, draw: Callable[[], Sheet]) -> Sheet | None:
    with theme(for_paper=view.options.inches is not None):
        if not (sheet := draw()).rows:
            return None
        lay_out(sheet)
    return sheet


def sheets(view: View) -> Iterator[tuple[str, Sheet]]:
    """The figures that the study has data for, one at a time."""
    return ((name, sheet) for name, draw in _candidates(view).items() if (sheet := _drawn(view, draw)))


def named_sheet(view: View, name: str) -> Sheet:
    if (draw := _candidates(view).get(name)) and (sheet := _drawn(view, draw)):
        return sheet
    names = ", ".join(name for name, _ in sheets(view)) or "none"
    raise ProbesweepError(f"This study has no figure '{name}'. Its figures are: {names}.")
