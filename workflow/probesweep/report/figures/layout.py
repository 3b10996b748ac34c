"""Placing a sheet's panels and words, in inches from the top left corner.

Text is measured here, since matplotlib's layout engines draw everything twice and cannot wrap or thin out labels.
"""

import itertools
import math
from collections import defaultdict

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.transforms import BboxTransformTo, ScaledTranslation

from probesweep.report.figures.names import inches_high, inches_wide, wrap
from probesweep.report.figures.panel import Panel
from probesweep.report.figures.sheet import Sheet, Stack
from probesweep.report.figures.style import RED
from probesweep.report.figures.ticks import TICK_GAP, fit_x_ticks, fit_y_ticks

PARTIAL_NOTICE = "PARTIAL RESULTS: some cells have not finished"
MOST_COLUMNS = 5
EDGE, OVERHANG, GAP = 0.03, 0.17, 0.08  # OVERHANG is for the half of a last tick's label that passes its panel
SCREEN_WIDTHS = {1: 6.0, 2: 4.2, 3: 3.2, 4: 2.4, 5: 2.3}  # of a panel, by the number of columns
NARROW, NARROWEST, LOWEST = 1.2, 1.0, 0.6  # of a panel on paper; the widths include its tick labels
# Of a page's 9.7 inches, this is left by the heading and a caption. A row's title, and a panel's ticks, take more.
PAGE_HEIGHT, TITLE, TICKS = 7.5, 0.45, 0.2
HANDLE, COLUMN_GAP = 2.4, 1.2  # of the legend, in multiples of its type size


def lay_out(sheet: Sheet) -> None:
    _Layout(sheet).place()


class _Layout:
    def __init__(self, sheet: Sheet) -> None:
        self.sheet, self.figure = sheet, sheet.figure
        self.size, self.small = (float(mpl.rcParams[key]) for key in ("font.size", "xtick.labelsize"))
        self.corner = self.figure.dpi_scale_trans + ScaledTranslation(0, 1, BboxTransformTo(self.figure.bbox))
        self.fixed_width = sheet.view.options.inches
        _equalise_y(sheet.panels)

        longest_name = 0.4 * (self.fixed_width or 8)
        self.tick_widths = {panel: fit_y_ticks(panel, longest_name, self.small) for panel in sheet.panels}
        self.rows = self._rows(NARROW)
        if self._height_on_page() < LOWEST:
            self.rows = self._rows(NARROWEST)
        columns = [[p for row in self.rows for s in row[n : n + 1] for p in s] for n in range(max(map(len, self.rows)))]
        self.margins = [GAP + max(self.tick_widths[panel] for panel in column) for column in columns]
        self.panel_height = self._panel_height()
        self.y_label_offset = self.margins[0] - GAP + EDGE
        y_label = max(inches_high(self._y_label(panel), self.size) for panel in columns[0])
        self.margins[0] = EDGE + y_label + self.y_label_offset
        around = sum(self.margins) + OVERHANG
        on_screen = len(columns) * max(sheet.wanted_width, SCREEN_WIDTHS[len(columns)])
        self.width = self.fixed_width or around + on_screen
        self.panel_width = (self.width - around) / len(columns)

    def _rows(self, narrowest: float) -> list[list[Stack]]:
        """The sheet's rows. Those that are too long become columns if they then fit, or else wrap."""
        most = MOST_COLUMNS
        if self.fixed_width:
            names = max((self.tick_widths[panel] for panel in self.sheet.panels if panel.y_names), default=0)
            most = min(most, max(1, int(self.fixed_width / max(narrowest + names, self.sheet.wanted_width))))
        rows = self.sheet.rows
        longest = max(map(len, rows))
        if 1 < len(rows) <= most < longest == min(map(len, rows)):
            return [list(column) for column in zip(*rows, strict=True)]
        if longest == 1 or longest > most <= 2:
            rows, longest = [self.sheet.stacks], len(self.sheet.stacks)
        columns = math.ceil(longest / math.ceil(longest / most))
        return [row[start : start + columns] for row in rows for start in range(0, len(row), columns)]

    def _height_on_page(self) -> float:
        """The most that a panel may have if the figure is to fit a page."""
        return (PAGE_HEIGHT - TITLE * len(self.rows)) / sum(len(row[0]) for row in self.rows) - TICKS

    def _panel_height(self) -> float:
        columns = len(self.margins)
        if self.fixed_width:
            return max(LOWEST, min(0.4 + 0.4 * self.fixed_width / columns, 2, self._height_on_page()))
        return 1.5 if len(self.rows[0][0]) > 1 else 1.1 + 0.33 * SCREEN_WIDTHS[columns]

    def _y_label(self, panel: Panel) -> str:
        return wrap(panel.y_label, self.panel_height + 0.25, self.size)

    def _height(self, panel: Panel) -> float:
        if not panel.y_names:
            return self.panel_height
        row = max(inches_high(name, self.small) for name in panel.y_names) + GAP
        return len(panel.y_names) * max(row, 0.06 * len(self.sheet.legend.series))

    def place(self) -> None:
        boxes: dict[Axes, tuple[float, float, float, float]] = {}
        depth = self._legend(self._heading())
        if self.sheet.colour_bar:
            axes, label = self.sheet.colour_bar
            left = self.margins[0]
            depth = self._write(label, depth + GAP / 2, self.size, left=left) + 0.1
            boxes[axes] = (left, depth, min(2.6, self.width - left - OVERHANG), 0.08)
            depth += TICK_GAP + inches_high("0", self.small)
        lefts = list(itertools.accumulate(margin + self.panel_width for margin in self.margins))
        for row, next_row in itertools.pairwise([*self.rows, []]):
            depth += GAP + max(map(self._title, row))
            for level, panels in enumerate(zip(*row, strict=True)):
                height, under = max(map(self._height, panels)), 0.0
                depth += height
                for column, panel in enumerate(panels):
                    boxes[panel.axes] = (lefts[column] - self.panel_width, depth, self.panel_width, height)
                    beneath = [*row[column][level + 1 :], *(next_row[column] if column < len(next_row) else [])]
                    under = max(under, self._label_axes(panel, column, height, beneath[0] if beneath else None))
                depth += under + GAP / 2
        self.figure.set_size_inches(self.width, depth)
        for axes, (left, bottom, wide, high) in boxes.items():
            axes.set_position((left / self.width, 1 - bottom / depth, wide / self.width, high / depth))

    @property
    def _room(self) -> float:
        """The width that words centred on a panel may take."""
        return self.panel_width + min(2 * (OVERHANG - EDGE), *(margin - GAP for margin in self.margins[1:]), math.inf)

    def _title(self, stack: Stack) -> float:
        title = wrap(self.sheet.panel_title(stack), self._room, self.size)
        stack[0].axes.set_title(title)
        return inches_high(title, self.size)

    def _label_axes(self, panel: Panel, column: int, height: float, beneath: Panel | None) -> float:
        """Return the inches that the words under the panel take."""
        axes = panel.axes
        ticks = TICK_GAP + fit_x_ticks(panel, self.panel_width, self.small)
        repeated = beneath is not None and beneath.x_label == panel.x_label
        x_label = "" if repeated else wrap(panel.x_label, self._room, self.size)
        axes.set_xlabel(x_label)
        axes.set_ylabel("" if column else self._y_label(panel))
        axes.xaxis.set_label_coords(0.5, -(ticks + 0.02) / height)
        axes.yaxis.set_label_coords(-self.y_label_offset / self.panel_width, 0.5)
        return ticks + inches_high(x_label, self.size)

    def _heading(self) -> float:
        # Nothing is bold: embedding a second font adds a third to the time that a PDF takes.
        depth = EDGE
        if self.sheet.view.options.titles:
            depth = self._write(self.sheet.title, depth, self.size + (1 if self.fixed_width else 3))
        if self.sheet.view.results.partial:
            depth = self._write(PARTIAL_NOTICE, depth, self.size, RED)
        return depth

    def _write(
        self,
        text: str,
        depth: float,
        size: float,
        colour: str | None = None,
        left: float = EDGE,
    ) -> float:
        lines = wrap(text, self.width - left - EDGE, size)
        self.figure.text(left, -depth, lines, transform=self.corner, va="top", size=size, color=colour)
        return depth + inches_high(lines, size) + 0.02

    def _legend(self, depth: float) -> float:
        entries = self.sheet.legend.entries()
        if not entries:
            return depth
        em, room = self.small / 72, self.width - 2 * EDGE
        labels = [wrap(label, room - (HANDLE + 0.5) * em, self.small) for label, _ in entries]

        def in_columns(count: int) -> list[list[str]]:
            """As matplotlib fills them: the first columns take one more."""
            each, extra = divmod(len(labels), count)
            starts = [n * each + min(n, extra) for n in range(count + 1)]
            return [labels[start:end] for start, end in itertools.pairwise(starts)]

        def wide(columns: list[list[str]]) -> float:
            words = sum(max(inches_wide(label, self.small) for label in column) for column in columns)
            return words + (len(columns) * (HANDLE + 0.5 + COLUMN_GAP) - COLUMN_GAP) * em

        choices = (in_columns(math.ceil(len(labels) / rows)) for rows in range(1, len(labels) + 1))
        columns = next((choice for choice in choices if wide(choice) <= room), [labels])
        legend = self.figure.legend(
            [handle for _, handle in entries],
            ["?"] * len(entries),
            ncols=len(columns),
            loc="upper left",
            bbox_to_anchor=(EDGE, -depth - 0.02),
            bbox_transform=self.corner,
            borderaxespad=0,
            borderpad=0,
            handlelength=HANDLE,
            handletextpad=0.5,
            columnspacing=COLUMN_GAP,
            labelspacing=0.3,
            frameon=False,
        )
        # Set afterwards, since some matplotlib versions drop a label that starts with an underscore.
        for entry, label in zip(legend.get_texts(), labels, strict=True):
            entry.set_text(label)
        return depth + 0.02 + max(sum(inches_high(label, self.small) + 0.1 * em for label in c) for c in columns)


def _equalise_y(panels: list[Panel]) -> None:
    groups = defaultdict(list)
    for panel in panels:
        groups[panel if panel.same_y is None else panel.same_y].append(panel.axes)
    for group in groups.values():
        limits = [axes.get_ylim() for axes in group if math.isfinite(axes.dataLim.y0)]
        for axes in group if limits and len(group) > 1 else ():
            axes.set_ylim(min(low for low, _ in limits), max(high for _, high in limits))
