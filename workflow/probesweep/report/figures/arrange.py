"""Arranging a chart's panels in a grid and choosing its size in inches. Matplotlib's constrained layout places them.

Matplotlib wraps text only at spaces and only at the figure's edge, and it lets tick labels collide. So long names are
wrapped here, and crowded tick labels are thinned out.
"""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text

from probesweep.report.figures.chart import Chart, Stack
from probesweep.report.figures.panel import Panel
from probesweep.report.figures.style import AFTER_PUNCTUATION, INK, RED, text_height, text_width, wrap

PARTIAL_NOTICE = "PARTIAL RESULTS: some cells have not finished"
MOST_COLUMNS = 5
SCREEN_WIDTHS = {1: 6.0, 2: 4.2, 3: 3.2, 4: 2.4, 5: 2.3}  # of a panel, by the number of columns
DOTS_WIDTH = 6.0  # of a row of dot charts on a screen, without their names
LOWEST_DOTS = 1.5  # on a screen
# The size of a panel on paper. The widths include its tick labels.
NARROW = 1.2
NARROWEST = 1.0
LOWEST = 0.6
PAGE_HEIGHT = 7.5  # what a page of 9.7 inches leaves for the panels, beside the title, the legend and a caption
# Estimates, for text that has not been wrapped yet.
TITLE_ROOM = 0.45  # for a row's titles and x labels
X_TICK_ROOM = 0.2
Y_LABEL_ROOM = 0.25
PAD = 0.03
ROW_PAD = 0.045
TICK_GAP = 0.06
RIGHT_MARGIN = 0.1  # for a title that is a little wider than its panel
COLOUR_BAR_HEIGHT = 0.08
LONGEST_UPRIGHT_NAME = 1.4


def arrange(chart: Chart) -> None:
    """Call this inside the theme, after everything is drawn."""
    figure = chart.figure
    paper_width = chart.data.options.inches
    _share_y_ranges(chart.panels)
    tick_width = max(_label_y_ticks(panel, 0.4 * (paper_width or 8)) for panel in chart.panels)
    names_width = tick_width if any(panel.y_names for panel in chart.panels) else 0

    rows = _wrap_rows(chart, NARROW + names_width)
    if _tallest_panel(rows) < LOWEST:
        rows = _wrap_rows(chart, NARROWEST + names_width)
    columns = max(map(len, rows))
    labelled_columns = columns - _hide_repeated_names(rows)
    margins = Y_LABEL_ROOM + labelled_columns * tick_width + columns * (TICK_GAP + 2 * PAD) + RIGHT_MARGIN
    if paper_width:
        width = paper_width
        panel_height = max(LOWEST, min(0.4 + 0.4 * width / columns, 2, _tallest_panel(rows)))
    else:
        usual_width = min(SCREEN_WIDTHS[columns], DOTS_WIDTH / columns) if names_width else SCREEN_WIDTHS[columns]
        width = margins + columns * max(chart.wanted_width, usual_width, SCREEN_WIDTHS[MOST_COLUMNS])
        panel_height = 1.5 if len(rows[0][0]) > 1 else 1.1 + 0.33 * SCREEN_WIDTHS[columns]
    panel_width = (width - margins) / columns

    grid_rows = [panels for row in rows for panels in zip(*row, strict=True)]
    heights = [max(_panel_height(chart, panel, panel_height) for panel in panels) for panels in grid_rows]
    text = _add_title(chart, width) + _add_legend(chart, width)
    # A title may be wider than its panel, as long as it stays clear of the next title and of the figure's edge.
    gap = tick_width if labelled_columns == columns else 0
    text_room = panel_width + min(gap + PAD, 2 * RIGHT_MARGIN)
    for panels, below in itertools.pairwise([*grid_rows, ()]):
        panels[0].axes.set_ylabel(wrap(panels[0].y_label, panel_height + 0.2, mpl.rcParams["font.size"]))
        text += _label_row(chart, panels, below, panel_width, text_room)

    if chart.colour_bar:
        heights.insert(0, COLOUR_BAR_HEIGHT)
    grid = figure.add_gridspec(len(heights), columns, height_ratios=heights)
    for row, panels in enumerate(grid_rows, start=1 if chart.colour_bar else 0):
        for column, panel in enumerate(panels):
            panel.axes.set_subplotspec(grid[row, column])
    if chart.colour_bar:
        chart.colour_bar.set_subplotspec(grid[0, : math.ceil(2 / panel_width)])
        label = wrap(chart.colour_bar.get_title(), 2, mpl.rcParams["font.size"])
        text += X_TICK_ROOM + _height(chart.colour_bar.set_title(label))
    figure.set_size_inches(width, sum(heights) + text)

    _avoid_needless_work(chart)
    # The layout runs once and is not attached to the figure, which would repeat it for every file that is saved.
    inside = (0, 0, 1 - RIGHT_MARGIN / width, 1)
    ConstrainedLayoutEngine(w_pad=PAD, h_pad=ROW_PAD, wspace=0, hspace=0, rect=inside).execute(figure)
    for panel in chart.panels:
        if not panel.x_names:
            _thin_x_labels(panel.axes)


def _avoid_needless_work(chart: Chart) -> None:
    """Two settings that change no content, but save time."""
    # Matplotlib measures all tick labels to place an axis label, even an empty one, unless its place is fixed.
    for axes in chart.figure.axes:
        if not axes.get_xlabel():
            axes.xaxis.set_label_coords(0.5, -0.2)
        if not axes.get_ylabel():
            axes.yaxis.set_label_coords(-0.2, 0.5)
    # From matplotlib 3.11, a ligature such as the one in "final" makes a PDF embed its font a second time.
    if hasattr(Text, "set_fontfeatures"):
        for text in chart.figure.findobj(Text):
            text.set_fontfeatures(["-liga"])


def _height(text: Text) -> float:
    return text_height(text.get_text(), float(text.get_fontsize()))


def _share_y_ranges(panels: list[Panel]) -> None:
    """Give panels with the same `y_group` the same range. Matplotlib's `sharey` takes quadratic time."""
    groups = defaultdict(list)
    for panel in panels:
        if panel.y_group is not None:
            groups[panel.y_group].append(panel.axes)
    for group in groups.values():
        limits = [axes.get_ylim() for axes in group if math.isfinite(axes.dataLim.y0)]
        if limits:
            for axes in group:
                axes.set_ylim(min(low for low, _ in limits), max(high for _, high in limits))


def _wrap_rows(chart: Chart, narrowest: float) -> list[list[Stack]]:
    """The chart's rows. If they are too long, they become columns where those fit, and are wrapped otherwise."""
    most = MOST_COLUMNS
    if paper_width := chart.data.options.inches:
        most = min(most, max(1, int(paper_width / max(narrowest, chart.wanted_width))))
    rows = chart.rows
    lengths = set(map(len, rows))
    longest = max(lengths)
    if len(lengths) == 1 and longest > most and 1 < len(rows) <= most:
        return [list(column) for column in zip(*rows, strict=True)]
    if longest == 1 or (longest > most and most <= 2):
        rows = [chart.stacks]
        longest = len(chart.stacks)
    columns = math.ceil(longest / math.ceil(longest / most))
    return [row[start : start + columns] for row in rows for start in range(0, len(row), columns)]


def _hide_repeated_names(rows: list[list[Stack]]) -> int:
    """If dot charts side by side have the same rows, only the first names them. Return how many columns do not."""
    for row in rows:
        names = row[0][0].y_names
        if not names or any(stack[0].y_names != names for stack in row):
            return 0
    for row in rows:
        for stack in row[1:]:
            stack[0].axes.tick_params(labelleft=False)
    return max(map(len, rows)) - 1


def _tallest_panel(rows: list[list[Stack]]) -> float:
    """The greatest height of a panel at which the figure still fits on a page."""
    return (PAGE_HEIGHT - TITLE_ROOM * len(rows)) / sum(len(row[0]) for row in rows) - X_TICK_ROOM


def _panel_height(chart: Chart, panel: Panel, usual: float) -> float:
    """A dot chart grows with its rows and with the series in each row."""
    if not panel.y_names:
        return usual
    tallest_name = max(map(_height, panel.axes.get_yticklabels()), default=0)
    height = len(panel.y_names) * max(tallest_name + 0.08, 0.06 * len(chart.legend.series))
    return height if chart.data.options.inches else max(height, LOWEST_DOTS)


def _label_y_ticks(panel: Panel, room: float) -> float:
    """Name the rows of a dot chart. Return the width of the y tick labels, whether they are names or numbers."""
    axes = panel.axes
    size = mpl.rcParams["ytick.labelsize"]
    if panel.y_names:
        axes.set_yticks(range(len(panel.y_names)), [wrap(name, room, size) for name in panel.y_names])
        axes.set_ylim(len(panel.y_names) - 0.5, -0.5)
    labels = axes.yaxis.get_major_formatter().format_ticks(list(axes.get_yticks()))
    return max(text_width(label, size) for label in labels)


def _name_bars(panel: Panel, panel_width: float) -> float:
    """Name the bars, upright if a word is wider than its bar. Return the height of the x tick labels."""
    size = mpl.rcParams["xtick.labelsize"]
    if not panel.x_names:
        return text_height("0", size)
    spacing = panel_width / len(panel.x_names)
    words = re.split(AFTER_PUNCTUATION, " ".join(panel.x_names))
    if all(text_width(word, size) <= spacing - TICK_GAP for word in words):
        names = [wrap(name, spacing - TICK_GAP, size) for name in panel.x_names]
        panel.axes.set_xticks(range(len(names)), names)
        return max(text_height(name, size) for name in names)
    names = [wrap(name, LONGEST_UPRIGHT_NAME, size) for name in panel.x_names]
    needed = max((text_height(a, size) + text_height(b, size)) / 2 for a, b in itertools.pairwise(["", *names]))
    stride = 1 if needed <= spacing else math.ceil(max(text_height(name, size) for name in names) / spacing)
    if stride > 1:
        panel.x_label += f" ({len(names[::stride])} of {len(names)} named)"
    panel.axes.set_xticks(range(0, len(names), stride), names[::stride], rotation=90)
    return max(text_width(name, size) for name in names[::stride])


def _label_row(chart: Chart, panels: Sequence[Panel], below: Sequence[Panel], width: float, room: float) -> float:
    """Set the text above and below a row of panels of this `width`, wrapped to `room`. Return the text's height."""
    size = mpl.rcParams["font.size"]
    titles = []
    x_axes = []
    for column, panel in enumerate(panels):
        titles.append(_height(panel.axes.set_title(wrap(chart.panel_title(panel), room, size))))
        ticks = _name_bars(panel, width)
        if column >= len(below) or below[column].x_label != panel.x_label:
            panel.axes.set_xlabel(wrap(panel.x_label, room, size))
        x_axes.append(ticks + _height(panel.axes.xaxis.label))
    return max(titles) + max(x_axes) + 0.08 + 2 * ROW_PAD


def _add_title(chart: Chart, width: float) -> float:
    """Return the height of the title."""
    partial = chart.data.results.partial
    lines = [chart.title] if chart.data.options.titles else []
    if partial:
        lines.append(PARTIAL_NOTICE)
    if not lines:
        return 0
    title = wrap("\n".join(lines), width - 2 * PAD, mpl.rcParams["figure.titlesize"])
    return _height(chart.figure.suptitle(title, x=PAD / width, ha="left", color=RED if partial else INK)) + ROW_PAD


def _add_legend(chart: Chart, width: float) -> float:
    """Put the legend under the panels, in as few rows as fit, and return its height."""
    entries = chart.legend.entries()
    if not entries:
        return 0
    size = mpl.rcParams["legend.fontsize"]
    handle = mpl.rcParams["legend.handlelength"] + mpl.rcParams["legend.handletextpad"]
    beside_label = (handle + mpl.rcParams["legend.columnspacing"]) * size / 72
    labels = [wrap(label, width - beside_label, size) for label, _ in entries]
    widths = np.array([text_width(label, size) + beside_label for label in labels])
    for rows in range(1, len(labels) + 1):
        columns = math.ceil(len(labels) / rows)
        if sum(column.max() for column in np.array_split(widths, columns)) <= width:
            break
    handles = [artist for _, artist in entries]
    legend = chart.figure.legend(handles, ["?"] * len(labels), ncols=columns, loc="outside lower center")
    # The labels are set afterwards, since some matplotlib versions drop one that starts with an underscore.
    for entry, label in zip(legend.get_texts(), labels, strict=True):
        entry.set_text(label)
    return legend.get_window_extent().height / chart.figure.dpi + 2 * ROW_PAD


def _thin_x_labels(axes: Axes) -> None:
    """If the x tick labels collide, keep only every second one, or every third, and so on."""
    left, right = axes.get_xlim()
    labels = [label for label in axes.get_xticklabels() if left <= label.get_position()[0] <= right]
    gap = TICK_GAP * axes.figure.dpi
    boxes = [label.get_window_extent() for label in labels]
    stride = 1
    while any(box.x1 + gap > following.x0 for box, following in itertools.pairwise(boxes[::stride])):
        stride += 1
    if stride > 1:
        kept = labels[::stride]
        axes.set_xticks([label.get_position()[0] for label in kept], [label.get_text() for label in kept])
