"""The x axis of training: tokens where they are known, else steps, else the order of checkpoints."""

import math

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from probesweep.report.figures.sheet import name_ticks
from probesweep.results.timeline import Timeline, count_unit, short_count

UNIT_NAMES = {"tokens": "training tokens", "step": "training steps", "position": "checkpoint number"}
MOST_TICKS = 6


def draw_time_axis(axes: Axes, timeline: Timeline, log: bool) -> None:
    times = list(timeline.times.values())
    if len(times) == 1:
        when = "" if timeline.unit == "position" else f"\n{short_count(times[0])} {UNIT_NAMES[timeline.unit]}"
        name_ticks(axes, [0], [timeline.final + when], width=30)
        axes.set_xlim(-1, 1)
        axes.xaxis.grid(False)
    elif log and times[-1] > 0:
        _log_axis(axes, times)
        axes.set_xlabel(f"{UNIT_NAMES[timeline.unit]} (log scale)")
    else:
        _linear_axis(axes, max(times[-1], 1))
        axes.set_xlabel(UNIT_NAMES[timeline.unit])


def _linear_axis(axes: Axes, end: int) -> None:
    locator = MaxNLocator(4, steps=[1, 2, 5, 10], integer=True)
    ticks = [float(tick) for tick in locator.tick_values(0, end)]
    size, suffix = count_unit(end)
    name_ticks(axes, ticks, [f"{tick / size:g}{suffix}" for tick in ticks])
    axes.set_xlim(-0.03 * end, 1.03 * end)


def _log_axis(axes: Axes, times: list[int]) -> None:
    start, end = min(time for time in times if time > 0), times[-1]
    ticks = log_ticks(start, end)
    if times[0] == 0:
        # Zero has no logarithm: it sits a short linear stretch before the first trained checkpoint.
        stretch = max(0.3, math.log10(end / start) / MOST_TICKS)
        axes.set_xscale("symlog", linthresh=start, linscale=stretch)
        axes.set_xlim(-0.25 * start, end * 1.25)
        ticks = [0, *ticks]
    else:
        axes.set_xscale("log")
        axes.set_xlim(start / 1.25, end * 1.25)
    name_ticks(axes, ticks, [short_count(tick) for tick in ticks])


def log_ticks(start: float, end: float) -> list[float]:
    """Powers of ten, or the two ends where fewer than two powers lie between them."""
    powers = [10.0**power for power in range(math.ceil(math.log10(start)), math.floor(math.log10(end)) + 1)]
    return powers[:: math.ceil(len(powers) / MOST_TICKS)] if len(powers) > 1 else sorted({start, end})
