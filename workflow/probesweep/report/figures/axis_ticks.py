"""The x axes for layers and for training time: tokens or steps where they are known, else the order of checkpoints."""

import math
from collections.abc import Collection, Iterable

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from probesweep.report.figures.panel import Panel
from probesweep.report.wording import short_count
from probesweep.results.curves import Timeline
from probesweep.study.figure_options import FigureOptions

UNIT_NAMES = {"tokens": "training tokens", "step": "training steps", "position": "checkpoint number"}
LOG_FROM = 50  # `scale: auto` is log if the last checkpoint is this many times as late as the first after 0


def uses_log_scale(options: FigureOptions, timelines: Collection[Timeline]) -> bool:
    if options.scale != "auto":
        return options.scale == "log"
    start, end = time_span(timelines)
    return end >= LOG_FROM * start and all(timeline.unit != "position" for timeline in timelines)


def time_span(timelines: Collection[Timeline]) -> tuple[int, int]:
    """The first and last time after 0."""
    times = [time for timeline in timelines for time in timeline.times.values() if time > 0] or [1]
    return min(times), max(times)


def set_time_axis(panel: Panel, timelines: Collection[Timeline], log: bool | None = None) -> None:
    """The timelines must share a unit. By default, the study's options decide on `log`."""
    axes = panel.axes
    start, end = time_span(timelines)
    if log is None:
        log = uses_log_scale(panel.data.options, timelines)
    if not log:
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=True))
        axes.xaxis.set_major_formatter(lambda count, _: short_count(count))
        axes.set_xlim(-0.04 * end, 1.04 * end)
    elif any(0 in timeline.times.values() for timeline in timelines):
        # Zero has no logarithm, so a short linear stretch leads from it to the first trained checkpoint.
        axes.set_xscale("symlog", linthresh=start, linscale=max(0.3, math.log10(end / start) / 5))
        set_log_ticks(axes, start, end, with_zero=True)
        axes.set_xlim(-0.25 * start, end * 1.25)
    else:
        axes.set_xscale("log")
        set_log_ticks(axes, start, end)
        axes.set_xlim(start / 1.25, end * 1.25)
    panel.x_column = next(iter(timelines)).unit
    panel.x_label = UNIT_NAMES[panel.x_column] + (" (log)" if log else "")


def log_ticks(start: float, end: float) -> list[float]:
    """Powers of ten, or the two ends if fewer than two powers lie between them, where matplotlib would label none."""
    ticks = [10.0**power for power in range(math.ceil(math.log10(start)), math.floor(math.log10(end)) + 1)]
    return ticks if len(ticks) > 1 else sorted({start, end})


def set_log_ticks(axes: Axes, start: float, end: float, with_zero: bool = False) -> None:
    ticks = log_ticks(start, end)
    axes.set_xticks([0, *ticks] if with_zero else ticks)
    axes.xaxis.set_major_formatter(lambda count, _: short_count(count))
    axes.minorticks_off()


def set_layer_axis(panel: Panel, layers: Iterable[int]) -> None:
    probed = list(layers) or [0]
    margin = 0.05 * (max(probed) - min(probed)) or 0.9
    panel.axes.set_xlim(min(probed) - margin, max(probed) + margin)
    panel.axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 4, 5, 10], min_n_ticks=1))
    panel.x_label = panel.x_column = "layer"


def set_depth_axis(panel: Panel) -> None:
    """For models of different depths: 0 is the embedding layer, and 1 is the last."""
    panel.axes.set_xlim(-0.05, 1.05)
    panel.axes.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0", "0.25", "0.5", "0.75", "1"])
    panel.x_label = "relative depth"
    panel.x_column = "relative_depth"
