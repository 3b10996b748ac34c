"""A chart: one matplotlib figure with its panels, legend, title, caption and plotted data."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from probesweep.report.figures.panel import LegendEntries, Panel
from probesweep.report.figures.plot_data import PlotData
from probesweep.report.figures.style import Style, ThemedFigure, series_style
from probesweep.results.curves import ProbeCurves
from probesweep.results.matching import caution_sentences

# The saved data starts with those of these columns that it has.
FIRST_COLUMNS = (
    *("model", "task", "target_task", "probe", "scoring", "control", "layer_group", "layer", "label"),
    *("checkpoint", "position", "step", "tokens", "train_rows", "measure", "value"),
)
Stack = list[Panel]  # panels one above the other, under one title


class Chart:
    def __init__(self, data: PlotData, title: str, caption: str, probe: str | None = None, section: str = "") -> None:
        self.data = data
        self.probe = probe
        self._title = title
        self.caption_sentences = [caption]
        self.section = section if probe is None else f"Probe {data.label(probe)}"
        self.secondary = False  # whether the report folds it away, as a variant of the figure before it
        self.figure = ThemedFigure(dpi=data.options.resolution)
        self.figure.for_paper = data.options.inches is not None
        # With one canvas, the layout and the PNG share their measurements of text.
        FigureCanvasAgg(self.figure)
        self.legend = LegendEntries(data)
        self.rows: list[list[Stack]] = []
        self._starts_row = True
        self.colour_bar: Axes | None = None
        self.wanted_width = 0.0  # of a panel, in inches; by default it follows the number of columns

    def new_row(self) -> None:
        self._starts_row = True

    def add_panel(
        self,
        title: Sequence[str],
        measure: str,
        y_label: str,
        y_group: Hashable = None,
        below: bool = False,
        **keys: Any,
    ) -> Panel:
        """Add a panel to the row, or `below` the last one. Panels of one `y_group` get the same y range."""
        keys = {"measure": measure, "probe": self.probe} | keys
        axes = self.figure.add_subplot()
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], min_n_ticks=3))
        title_lines = [] if below else list(title)
        panel = Panel(axes, self.data, self.legend, keys, title_lines, y_label, y_group)
        if self._starts_row:
            self.rows.append([])
            self._starts_row = False
        if not below:
            self.rows[-1].append([])
        self.rows[-1][-1].append(panel)
        return panel

    def title_of(self, model: str, part: str) -> list[str]:
        """The title of a panel for one model's task or layer group."""
        return [self.data.model_label(model), self.data.label(part)]

    def add_scores_panel(self, curves: ProbeCurves, title: Sequence[str], **arguments: Any) -> Panel:
        return self.add_panel(title, curves.metric.name, self.data.metric_label(curves.metric), **arguments)

    def caution_of_widths(self, rows: pd.DataFrame) -> None:
        """For a chart whose panels each set several models side by side on one task."""
        by_task = [list(widths.dropna().unique()) for _, widths in rows.groupby("task")["width"]]
        most_varied = max(by_task, key=len, default=[])
        self.caption_sentences += caution_sentences(widths=most_varied)

    def model_styles(self, models: Sequence[str]) -> dict[str, Style]:
        """Give each model the style that it has in every figure, and an entry in the legend."""
        styles = {model: series_style(index) for index, model in enumerate(self.data.timelines) if model in models}
        for model, style in styles.items():
            self.legend.series.setdefault(model, (self.data.model_label(model), Line2D([], [], **style)))
        return styles

    def layer_styles(self, layers: Iterable[int]) -> dict[int, Style]:
        """Give each layer a style, and an entry in the legend."""
        styles = {layer: series_style(index) for index, layer in enumerate(sorted(set(layers)))}
        for layer, style in styles.items():
            self.legend.add_series(f"layer {layer}", style)
        if absent := sorted(set(self.data.options.layers) - set(styles)):
            self.caption_sentences.append(
                f"Layers that were chosen but have no results: {', '.join(map(str, absent))}."
            )
        return styles

    @property
    def stacks(self) -> list[Stack]:
        return [stack for row in self.rows for stack in row]

    @property
    def panels(self) -> list[Panel]:
        return [panel for stack in self.stacks for panel in stack]

    def panel_title(self, panel: Panel) -> str:
        return "\n".join(panel.title[len(self._shared_title()) :])

    @property
    def title(self) -> str:
        probe = [f"probe {self.data.label(self.probe)}"] if self.probe else []
        about = ", ".join([*self._shared_title(), *probe])
        return f"{self._title}: {about}" if about else self._title

    @property
    def caption(self) -> str:
        sentences = list(self.caption_sentences)
        drawn = {record.get("model") for panel in self.panels for record in panel.records}
        for family, runs in self.data.families.runs.items():
            if family in drawn:
                names = ", ".join(map(self.data.label, runs))
                sentences.append(f"{self.data.model_label(family)} is the mean of {names}.")
        return " ".join(sentences)

    def _shared_title(self) -> list[str]:
        """A first line that every panel's title would repeat. It moves to the figure's title."""
        titles = [stack[0].title for stack in self.stacks]
        return titles[0][:1] if all(len(title) > 1 and title[0] == titles[0][0] for title in titles) else []

    def table(self) -> pd.DataFrame:
        """The plotted data, with a row for every point, horizontal line and bar."""
        records = [record for panel in self.panels for record in panel.records]
        columns = {}
        for name in dict.fromkeys([*FIRST_COLUMNS, *(name for record in records for name in record)]):
            values: list[Any] = []
            for record in records:
                values.extend(np.broadcast_to(np.asarray(record.get(name), dtype=object), len(record["value"])))
            columns[name] = pd.Series(values).convert_dtypes()
        return pd.DataFrame(columns).dropna(axis="columns", how="all")
