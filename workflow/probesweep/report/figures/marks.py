"""Marks that several figures share: references and the spread over seeds."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.typing import ColorType
from numpy.typing import ArrayLike

from probesweep.report.figures.sheet import Sheet
from probesweep.report.figures.style import INK, REFERENCE_STYLES, Style
from probesweep.results.metrics import smallest_change


def reference_style(sheet: Sheet, reference: str, colour: ColorType | None = None) -> Style:
    """The line style of chance or of a control, which thereby enters the legend."""
    style = REFERENCE_STYLES[reference]
    sheet.explain(reference.replace("_", " "), Line2D([], [], **style))
    return style if colour is None else {**style, "color": colour}


def draw_level(sheet: Sheet, axes: Axes, reference: str, level: float, colour: ColorType | None = None) -> None:
    if not math.isnan(level):
        axes.axhline(level, **reference_style(sheet, reference, colour))
        # axhline rescales only when the level is out of view, which can leave it on the panel's edge.
        axes.autoscale(axis="y")


def keep_least_range(axes: Axes, metric: str, chance: float) -> None:
    """Stop the y axis from zooming in on noise around chance."""
    if not math.isnan(chance):
        axes.update_datalim([(0, least_top(metric, chance))], updatex=False)
        axes.autoscale(axis="y")


def least_top(metric: str, bottom: float) -> float:
    return bottom + 3 * smallest_change(metric, bottom)


def draw_reference_curve(
    sheet: Sheet, axes: Axes, reference: str, x: ArrayLike, y: ArrayLike, colour: ColorType | None = None
) -> None:
    values = np.asarray(y, dtype=float)
    if len(values) == 1:
        draw_level(sheet, axes, reference, float(values[0]), colour)
    elif len(values):
        axes.plot(np.asarray(x, dtype=float), values, **reference_style(sheet, reference, colour))


def draw_seed_range(
    sheet: Sheet, axes: Axes, x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: ColorType, seeds: int
) -> None:
    if seeds > 1:
        draw_whiskers(sheet, axes, x, low, high, colour, f"range over {seeds} seeds")


def draw_whiskers(
    sheet: Sheet, axes: Axes, x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: ColorType, label: str
) -> None:
    # One line with gaps draws much faster than an errorbar's three artists.
    across = np.repeat(np.asarray(x, dtype=float), 3)
    heights = np.column_stack([low, high, np.full(len(across) // 3, np.nan)]).ravel()
    axes.plot(across, heights, color=colour, linewidth=0.8, marker="_", markersize=4, zorder=3)
    sheet.explain(label, Line2D([], [], color=INK, linestyle="none", marker="|", markersize=9))
