"""Colours, markers and line styles, the same in every figure."""

from contextlib import AbstractContextManager
from typing import Any

import matplotlib.style
import seaborn as sns
from matplotlib.figure import Figure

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
    "given": {"color": GREEN, "linestyle": (0, (1, 1)), "linewidth": 1.6, "zorder": 1.5},
    "control_task": {"color": "#5e3c99", "linestyle": (0, (6, 1.5)), "linewidth": 1.2, "zorder": 1.5},
}


def series_style(index: int) -> Style:
    return {
        "color": SERIES_COLOURS[index % len(SERIES_COLOURS)],
        "marker": SERIES_MARKERS[index % len(SERIES_MARKERS)],
    }


def theme(for_paper: bool) -> AbstractContextManager[None]:
    """Matplotlib's defaults underneath, so that a user's matplotlibrc cannot upset the fixed layout."""
    size = 8 if for_paper else 9
    settings = {
        **sns.axes_style("whitegrid"),
        "font.family": font_families(),
        "font.size": size,
        "text.parse_math": False,
        "text.hinting": "no_hinting",  # text is then as wide at any resolution as the layout measured it
        "axes.titlesize": size,
        "axes.titlepad": 3,
        "axes.titley": 1.0,  # a fixed position spares a layout pass
        "axes.linewidth": 0.6,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.formatter.useoffset": False,
        "grid.color": "#ebebeb",
        "grid.linewidth": 0.6,
        "legend.fontsize": size - 1,
        **{f"{axis}tick.labelsize": size - 1 for axis in "xy"},
        **{f"{axis}tick.major.{key}": points for axis in "xy" for key, points in (("size", 2), ("pad", 2))},
        "xtick.major.width": 0.6,
        "lines.linewidth": 1.1 if for_paper else 1.4,
        "lines.markersize": 2.6 if for_paper else 4,
        "pdf.fonttype": 42,  # publishers refuse the default, Type 3
        "svg.hashsalt": "probesweep",
    }
    return matplotlib.style.context(["default", settings])


class ThemedFigure(Figure):
    """Matplotlib reads the settings for fonts while saving, which a user does outside the theme."""

    for_paper = False

    def savefig(self, *arguments: Any, **keywords: Any) -> None:
        with theme(self.for_paper):
            super().savefig(*arguments, **keywords)
