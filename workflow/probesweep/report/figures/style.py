"""Colours, markers and line styles, the same in every figure."""

from contextlib import AbstractContextManager
from typing import Any

import matplotlib.style
import seaborn as sns

from probesweep.report.figures.names import font_families

Style = dict[str, Any]

BLUE, ORANGE, GREEN, VERMILION, PURPLE, BROWN, PINK, GREY, YELLOW, SKY = sns.color_palette("colorblind")
# Darker than the palette's vermilion, which lies too near its orange.
RED = "#a50f15"
INK = "#222222"
SERIES_COLOURS = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, BROWN, INK, PINK, YELLOW)
# Markers repeat what colour says, for readers who cannot tell the colours apart.
SERIES_MARKERS = "os^DvP<h>p*"
GROUP_STYLES: dict[str, Style] = {
    "embedding": {"color": PURPLE, "marker": "v"},
    "bottom": {"color": BLUE, "marker": "o"},
    "middle": {"color": ORANGE, "marker": "s"},
    "top": {"color": GREEN, "marker": "^"},
    "last": {"color": RED, "marker": "D"},
}
REFERENCE_STYLES: dict[str, Style] = {
    "chance": {"color": GREY, "linestyle": "-", "linewidth": 2.5, "alpha": 0.6, "zorder": 1},
    "shuffled_labels": {"color": INK, "linestyle": ":", "linewidth": 1.1, "zorder": 1.5},
    "bag_of_words": {"color": INK, "linestyle": "-.", "linewidth": 1.0, "zorder": 1.5},
    "untrained": {"color": INK, "linestyle": (0, (4, 3)), "linewidth": 0.9, "zorder": 1.5},
}


def series_style(index: int) -> Style:
    return {
        "color": SERIES_COLOURS[index % len(SERIES_COLOURS)],
        "marker": SERIES_MARKERS[index % len(SERIES_MARKERS)],
    }


def theme() -> AbstractContextManager[None]:
    """Matplotlib's defaults underneath, so that a user's matplotlibrc cannot upset the fixed layout."""
    settings = {
        **sns.axes_style("whitegrid"),
        "font.family": font_families(),
        "font.size": 9,
        "text.parse_math": False,
        "axes.titlesize": 9,
        "axes.titley": 1.0,  # a fixed position spares a layout pass
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.formatter.useoffset": False,
        "grid.color": "#ebebeb",
        "xtick.labelsize": 8,
        "ytick.labelsize": 8,
        "lines.markersize": 4,
        "pdf.fonttype": 42,
        "svg.hashsalt": "probesweep",
    }
    return matplotlib.style.context(["default", settings])
