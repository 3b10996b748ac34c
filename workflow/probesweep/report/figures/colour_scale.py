"""The colour scale of heat maps, in the figures and in the explorer."""

from dataclasses import dataclass

import numpy as np

from probesweep.probes.probe_input import Floats
from probesweep.results.metrics import Metric

TICKS = 5
# The scale of an intervention's effect reaches at least this far, so that noise does not look like structure.
LOWEST_EFFECT_TOP = 1


@dataclass(frozen=True)
class ColourScale:
    low: float
    high: float
    # Whether colour follows the bits saved, which are linear in -1 / compression. On a linear or even a log scale,
    # a compression of 1.5, which saves a third of the bits, looks like chance beside one of 40.
    by_bits: bool
    ticks: list[float]  # only if `by_bits`


def colour_scale(values: Floats, chance: float, metric: Metric) -> ColourScale:
    # A least range, so that noise around chance does not look like structure.
    values = np.append(values, [chance, metric.lowest_axis_top(chance)])
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    if not (metric.from_code and metric.higher_is_better):
        return ColourScale(low, high, by_bits=False, ticks=[])
    # One overconfident probe can waste more bits than any probe can save, and would take up most of the scale.
    low = max(low, chance - metric.smallest_change(chance))
    ticks = sorted({float(f"{1 / place:.2g}") for place in np.linspace(1 / chance, 1 / high, TICKS)})
    return ColourScale(min(low, ticks[0]), max(high, ticks[-1]), by_bits=True, ticks=ticks)


def effect_scale(values: Floats) -> ColourScale:
    return ColourScale(
        float(values.min(initial=0)), float(values.max(initial=LOWEST_EFFECT_TOP)), by_bits=False, ticks=[]
    )
