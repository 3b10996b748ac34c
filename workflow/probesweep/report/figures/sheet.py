"""A figure of panels under a title and a legend.

Sizes are worked out in inches from counts of lines, since matplotlib's layout engines draw everything twice.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure
from matplotlib.ticker import FixedFormatter, FixedLocator, MaxNLocator, NullLocator
from matplotlib.transforms import BboxTransformTo, ScaledTranslation

from probesweep.report.figures.names import drawable, file_part, line_count
from probesweep.report.figures.style import RED

MOST_COLUMNS = 5
LEFT, RIGHT, GAP, LINE, CHARACTER = 0.75, 0.3, 0.55, 0.16, 0.075
PARTIAL_NOTICE = "PARTIAL RESULTS: some cells have not finished"


@dataclass
class Sheet:
    kind: str
    title: str
    caption: str
    y_label: str
    probe: str | None = None
    section: str = ""
    secondary: bool = False
    panel_width: float = 0.0  # by default it follows the number of columns
    figure: Figure = field(default_factory=Figure, init=False)
    legend: dict[tuple[bool, str], Artist] = field(default_factory=dict, init=False)
    _rows: list[list[tuple[Axes, str]]] = field(default_factory=list, init=False)
    _same_y: dict[Hashable, list[Axes]] = field(default_factory=lambda: defaultdict(list), init=False)
    _colour_bar: Axes | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if self.probe is not None:
            self.section = f"Probe {self.probe}"
            self.title = f"{self.title}, probe {self.probe}"

    @property
    def name(self) -> str:
        return self.kind if self.probe is None else f"{self.kind}-{file_part(self.probe)}"

    def add_row(self, titles: Sequence[str], same_y: Sequence[Hashable] = ()) -> list[Axes]:
        """Add panels, wrapping a long row. Panels with equal keys in `same_y` get the same y range."""
        panels = [self.figure.add_axes((0, 0, 1, 1)) for _ in titles]
        for axes in panels:
            axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
        for axes, key in zip(panels, same_y, strict=False):
            self._same_y[key].append(axes)
        titled = list(zip(panels, titles, strict=True))
        columns = math.ceil(len(titled) / math.ceil(len(titled) / MOST_COLUMNS))
        self._rows += [titled[start : start + columns] for start in range(0, len(titled), columns)]
        return panels

    def explain(self, label: str, handle: Artist, is_series: bool = False) -> None:
        """Add to the legend. Series come first, and one named `chance` does not replace the reference."""
        self.legend.setdefault((is_series, label), handle)

    def add_colour_bar(self, colours: ScalarMappable, label: str) -> Colorbar:
        self._colour_bar = self.figure.add_axes((0, 0, 1, 1))
        return self.figure.colorbar(colours, cax=self._colour_bar, label=label)

    def finish(self, partial: bool) -> Figure:
        self._equalise_y()
        columns = max(map(len, self._rows))
        panel_width = self.panel_width or {1: 6.0, 2: 4.2, 3: 3.2}.get(columns, 2.3)
        panel_height = 3.0 if columns == 1 else 2.4 if columns <= 3 else 1.9
        panels_end = LEFT + columns * panel_width + (columns - 1) * GAP
        width = panels_end + RIGHT + (0.8 if self._colour_bar else 0)

        # Everything is placed by its distance from the top, and the height is known only at the end.
        depth = self._write_heading(width, partial)
        boxes: dict[Axes, tuple[float, float, float, float]] = {}
        for row in self._rows:
            titles = [drawable(title, int((panel_width + GAP / 2) / CHARACTER)) for _, title in row]
            depth += 0.15 + LINE * max(map(line_count, titles)) + panel_height
            for column, ((axes, _), title) in enumerate(zip(row, titles, strict=True)):
                boxes[axes] = (LEFT + column * (panel_width + GAP), depth, panel_width, panel_height)
                axes.set_title(title)
                axes.set_ylabel("" if column else self.y_label)
                tick_lines = _tick_lines(axes)
                axes.xaxis.set_label_coords(0.5, -(0.1 + LINE * tick_lines) / panel_height)
                axes.yaxis.set_label_coords(-0.48 / panel_width, 0.5)
            depth += 0.35 + LINE * max(_tick_lines(axes) for axes, _ in row)
        if self._colour_bar:
            boxes[self._colour_bar] = (panels_end + 0.25, boxes[self._rows[0][0][0]][1], 0.14, panel_height)

        self.figure.set_size_inches(width, depth)
        for axes, (left, bottom, wide, high) in boxes.items():
            axes.set_position((left / width, 1 - bottom / depth, wide / width, high / depth))
        return self.figure

    def _equalise_y(self) -> None:
        for panels in self._same_y.values():
            limits = [axes.get_ylim() for axes in panels if math.isfinite(axes.dataLim.y0)]
            for axes in panels if limits else ():
                axes.set_ylim(min(low for low, _ in limits), max(high for _, high in limits))

    def _write_heading(self, width: float, partial: bool) -> float:
        """Write the title, notice and legend, and return the inches that they take."""
        from_top_left = self.figure.dpi_scale_trans + ScaledTranslation(0, 1, BboxTransformTo(self.figure.bbox))
        depth = 0.12
        for text, colour in [(self.title, None), *([(PARTIAL_NOTICE, RED)] if partial else [])]:
            lines = drawable(text, int((width - LEFT) / 0.11))
            self.figure.text(
                LEFT, -depth, lines, transform=from_top_left, va="top", size=11, weight="bold", color=colour
            )
            depth += 0.22 * line_count(lines)
        if not self.legend:
            return depth
        keys = sorted(self.legend, key=lambda key: not key[0])
        labels = [drawable(label, 36) for _, label in keys]
        longest = max(len(line) for label in labels for line in label.split("\n"))
        rows = math.ceil(len(keys) / max(1, int((width - LEFT) / (0.55 + CHARACTER * longest))))
        legend = self.figure.legend(
            [self.legend[key] for key in keys],
            ["?"] * len(keys),
            ncols=math.ceil(len(keys) / rows),
            loc="upper left",
            bbox_to_anchor=(LEFT, -depth),
            bbox_transform=from_top_left,
            borderaxespad=0,
            handlelength=2.6,
            columnspacing=1.4,
            frameon=False,
        )
        # Set afterwards, since some matplotlib versions drop a label that starts with an underscore.
        for entry, label in zip(legend.get_texts(), labels, strict=True):
            entry.set_text(label)
        return depth + 0.05 + 0.04 * rows + LINE * sum(sorted(map(line_count, labels))[-rows:])


def _tick_lines(axes: Axes) -> int:
    formatter = axes.xaxis.get_major_formatter()
    return max(map(line_count, formatter.seq), default=1) if isinstance(formatter, FixedFormatter) else 1


def name_ticks(axes: Axes, positions: Sequence[float], labels: Sequence[str], width: int = 40) -> None:
    """Label the x axis with text, for which `finish` leaves room."""
    axes.xaxis.set_major_locator(FixedLocator(positions))
    axes.xaxis.set_major_formatter(FixedFormatter([drawable(label, width) for label in labels]))
    axes.xaxis.set_minor_locator(NullLocator())
