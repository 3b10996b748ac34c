"""The x axes of layers and of training: tokens or steps where they are known, else the order of checkpoints."""

import math
from collections.abc import Collection, Iterable

from matplotlib.ticker import MaxNLocator

from probesweep.report.figures.panel import Panel
from probesweep.report.figures.view import View
from probesweep.results.timeline import Timeline, short_count

UNIT_NAMES = {"tokens": "training tokens", "step": "training steps", "position": "checkpoint number"}
LOG_FROM = 50  # the last checkpoint's time over the first trained one's


def suits_log(view: View, timelines: Collection[Timeline]) -> bool:
    if view.options.scale != "auto":
        return view.options.scale == "log"
    start, end = _span(timelines)
    return end >= LOG_FROM * start and all(line.unit != "position" for line in timelines)


def _span(timelines: Collection[Timeline]) -> tuple[int, int]:
    """The first and last time after 0."""
    times = [time for line in timelines for time in line.times.values() if time > 0] or [1]
    return min(times), max(times)


def draw_time_axis(panel: Panel, timelines: Collection[Timeline], log: bool | None = None) -> None:
    """The timelines share a unit."""
    unit, (start, end) = next(iter(timelines)).unit, _span(timelines)
    log = suits_log(panel.view, timelines) if log is None else log
    axes = panel.axes
    if not log:
        ticks = [float(tick) for tick in MaxNLocator(4, steps=[1, 2, 5, 10], integer=True).tick_values(0, end)]
        axes.set_xlim(-0.04 * end, 1.04 * end)
    elif any(0 in line.times.values() for line in timelines):
        # Zero has no logarithm: it sits a short linear stretch before the first trained checkpoint.
        axes.set_xscale("symlog", linthresh=start, linscale=max(0.3, math.log10(end / start) / 5))
        axes.set_xlim(-0.25 * start, end * 1.25)
        ticks = [0, *log_ticks(start, end)]
    else:
        axes.set_xscale("log")
        axes.set_xlim(start / 1.25, end * 1.25)
        ticks = log_ticks(start, end)
    panel.ticks = {tick: short_count(tick) for tick in ticks}
    panel.x_label, panel.x_column = UNIT_NAMES[unit] + (" (log)" if log else ""), unit


def log_ticks(start: float, end: float) -> list[float]:
    """Powers of ten, or the two ends where fewer than two powers lie between them."""
    powers = [10.0**power for power in range(math.ceil(math.log10(start)), math.floor(math.log10(end)) + 1)]
    return powers if len(powers) > 1 else sorted({start, end})


def draw_layer_axis(panel: Panel, layers: Iterable[int]) -> None:
    probed = list(layers) or [0]
    first, last = min(probed), max(probed)
    ticks = MaxNLocator(7, integer=True, steps=[1, 2, 4, 5, 10], min_n_ticks=1).tick_values(first, last)
    panel.ticks = {float(tick): f"{tick:z.0f}" for tick in ticks if tick == round(tick)}
    panel.x_label = panel.x_column = "layer"
    margin = 0.05 * (last - first) or 1
    panel.axes.set_xlim(first - margin, last + margin)
