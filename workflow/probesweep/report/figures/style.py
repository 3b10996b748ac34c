"""What all figures have in common: colours, markers, line styles and fonts, and fitting text to a width."""

import re
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import matplotlib.style
import seaborn as sns
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.textpath import text_to_path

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
FALLBACK_FONTS = (
    "Noto Sans",
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "Noto Sans Devanagari",
    "Noto Sans Thai",
    "Droid Sans Fallback",
    "Arial Unicode MS",
)
AFTER_PUNCTUATION = r"(?<=[-_/. ])"
# Where a line may end, best first: after a space, after punctuation inside a name, and anywhere.
LINE_BREAKS = (r"(?<= )", AFTER_PUNCTUATION, r"(?<=.)")


def series_style(index: int) -> Style:
    return {
        "color": SERIES_COLOURS[index % len(SERIES_COLOURS)],
        "marker": SERIES_MARKERS[index % len(SERIES_MARKERS)],
    }


def theme(for_paper: bool) -> AbstractContextManager[None]:
    """The settings for all figures. They apply over matplotlib's defaults, so a user's matplotlibrc has no effect."""
    size = 8 if for_paper else 9
    settings = {
        **sns.axes_style("whitegrid"),
        "font.family": font_families(),
        "font.size": size,
        "text.parse_math": False,
        "text.hinting": "no_hinting",  # text then has the same width at any resolution and in any format
        # Titles are not bold: embedding a second font makes a PDF take a third longer.
        "figure.titlesize": size + (1 if for_paper else 3),
        "axes.titlesize": size,
        "axes.labelpad": 2,
        "axes.titlepad": 3,
        "axes.titley": 1.0,  # a fixed position saves measuring the axes again
        "axes.linewidth": 0.6,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.formatter.useoffset": False,
        "grid.color": "#ebebeb",
        "grid.linewidth": 0.6,
        "legend.fontsize": size - 1,
        "legend.frameon": False,
        "legend.borderpad": 0,
        "legend.borderaxespad": 0.3,
        "legend.handlelength": 2.4,
        "legend.handletextpad": 0.5,
        "legend.columnspacing": 1.2,
        "legend.labelspacing": 0.3,
        "xtick.labelsize": size - 1,
        "ytick.labelsize": size - 1,
        "xtick.major.size": 2,
        "ytick.major.size": 2,
        "xtick.major.pad": 2,
        "ytick.major.pad": 2,
        "xtick.major.width": 0.6,
        "lines.linewidth": 1.1 if for_paper else 1.4,
        "lines.markersize": 2.6 if for_paper else 4,
        "pdf.fonttype": 42,  # publishers refuse the default, Type 3
        "svg.hashsalt": "probesweep",
    }
    return matplotlib.style.context(["default", settings])


class ThemedFigure(Figure):
    """A figure that is saved under the theme, since matplotlib reads the font settings only when saving."""

    for_paper = False

    def savefig(self, *arguments: Any, **keywords: Any) -> None:
        with theme(self.for_paper):
            super().savefig(*arguments, **keywords)


@cache
def font_families() -> list[str]:
    installed = set(font_manager.get_font_names())
    return ["DejaVu Sans", *(family for family in FALLBACK_FONTS if family in installed)]


@cache
def _drawable_characters() -> frozenset[int]:
    paths = [font_manager.findfont(font_manager.FontProperties(family=[name])) for name in font_families()]
    return frozenset(code for path in paths for code in font_manager.get_font(path).get_charmap())


def drawable(text: str) -> str:
    """Replace each character that no font has with its code point, since empty boxes would all look alike."""
    if text.isascii():
        return text
    known = _drawable_characters()
    return "".join(c if c.isascii() or ord(c) in known else f"[U+{ord(c):04X}]" for c in text)


@cache
def text_width(text: str, size: float) -> float:
    """In inches, for a font size in points."""
    font = font_manager.FontProperties(family=font_families(), size=size)
    lines = text.split("\n")
    return max(text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] for line in lines) / 72


def text_height(text: str, size: float) -> float:
    return (text.count("\n") + 1) * 1.25 * size / 72 if text else 0


def wrap(text: str, inches: float, size: float) -> str:
    """Fit text to a width. A word is broken only if it is too wide for a line of its own."""

    def fits(piece: str) -> bool:
        return text_width(piece.rstrip(), size) <= inches

    def pieces(piece: str, breaks: tuple[str, ...]) -> list[str]:
        if not breaks or fits(piece):
            return [piece]
        return [smaller for part in re.split(breaks[0], piece) for smaller in pieces(part, breaks[1:])]

    lines = []
    for paragraph in drawable(text).split("\n"):
        lines.append("")
        for piece in pieces(paragraph, LINE_BREAKS):
            if lines[-1] and not fits(lines[-1] + piece):
                lines.append("")
            lines[-1] += piece
    return "\n".join(line.rstrip() for line in lines)
