"""Tick labels that fit their panel."""

import re

import numpy as np
from matplotlib.ticker import MaxNLocator, NullLocator

from probesweep.report.figures.names import IN_NAMES, drawable, inches_high, inches_wide, wrap
from probesweep.report.figures.panel import Panel

TICK_GAP = 0.06  # inches from an axis to its labels
LONGEST_UPRIGHT_NAME = 1.4


def fit_y_ticks(panel: Panel, longest_name: float, size: float) -> float:
    """Set the ticks, and return the inches that they take."""
    axes = panel.axes
    if panel.y_names:
        labels = panel.y_names = [wrap(name, longest_name, size) for name in panel.y_names]
        axes.set_yticks(range(len(labels)), labels)
        axes.set_ylim(len(labels) - 0.5, -0.5)
    else:
        if axes.yaxis.isDefault_majloc:
            axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], min_n_ticks=3))
        labels = axes.yaxis.get_major_formatter().format_ticks(list(axes.get_yticks()))
    return TICK_GAP + max((inches_wide(label, size) for label in labels), default=0)


def fit_x_ticks(panel: Panel, width: float, size: float) -> float:
    """Set as many of the panel's ticks as fit, and return their height. Names wrap, or stand upright."""
    axes, scale = panel.axes, panel.axes.xaxis.get_transform()
    left, right = limits = axes.get_xlim()
    ticks = {place: drawable(label) for place, label in panel.ticks.items() if left <= place <= right}
    if not panel.ticks:
        places = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(left, right)
        ticks = {float(place): f"{place:zg}" for place in np.round(places, 9) if left <= place <= right}
    labels, upright = list(ticks.values()), False
    if panel.ticks_are_names:
        slot = width / len(labels) - TICK_GAP
        upright = any(inches_wide(word, size) > slot for label in labels for word in re.split(IN_NAMES, label))
        labels = [wrap(label, LONGEST_UPRIGHT_NAME if upright else slot, size) for label in labels]
    sizes = np.array([(inches_wide(label, size), inches_high(label, size)) for label in labels]).reshape(-1, 2)
    across, down = sizes.T[::-1] if upright else sizes.T + np.array([[TICK_GAP], [0]])

    start, end, *scaled = scale.transform(np.array([left, right, *ticks], dtype=float)).ravel()
    on_page = width * (np.array(scaled) - start) / (end - start)
    stride = 1
    while (np.diff(on_page[::stride]) < (across[::stride][1:] + across[::stride][:-1]) / 2 - 1e-9).any():
        stride += 1
    if panel.ticks_are_names and stride > 1:
        panel.x_label += f" ({len(labels[::stride])} of {len(labels)} named)"
    axes.set_xticks(list(ticks)[::stride], labels[::stride], rotation=90 if upright else 0)
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlim(limits)
    return float(max(down[::stride], default=0))
