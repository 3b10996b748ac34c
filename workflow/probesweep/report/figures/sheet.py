"""What a figure holds: panels, a legend, its words and its data. `layout` gives each a place."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar

from probesweep.report.figures.panel import Legend, Panel
from probesweep.report.figures.style import ThemedFigure
from probesweep.report.figures.view import View
from probesweep.results.curves import ProbeCurves

# The saved data starts with those of these columns that it has.
FIRST_COLUMNS = (
    *("model", "task", "probe", "scoring", "control", "layer_group", "layer", "label"),
    *("checkpoint", "position", "step", "tokens", "train_rows", "measure", "value"),
)
Stack = list[Panel]  # one above the other, under one title


class Sheet:
    def __init__(self, view: View, title: str, caption: str, probe: str | None = None, section: str = "") -> None:
        self.view, self.probe = view, probe
        self._title, self._caption = title, caption
        self.section = section if probe is None else f"Probe {view.label(probe)}"
        self.secondary = False
        self.remarks: list[str] = []  # for the caption
        self.figure = ThemedFigure(dpi=view.options.resolution)
        self.figure.for_paper = view.options.inches is not None
        self.legend = Legend(view)
        self.rows: list[list[Stack]] = []
        self._starts_row = True
        self.colour_bar: tuple[Axes, str] | None = None
        self.wanted_width = 0.0  # of a panel, in inches; by default it follows the number of columns

    def new_row(self) -> None:
        self._starts_row = True

    def add_panel(
        self,
        title: Sequence[str],
        measure: str,
        y_label: str,
        same_y: Hashable = None,
        below: bool = False,
        **keys: Any,
    ) -> Panel:
        """Add a panel to the row, or `below` the last one. Those with equal `same_y` get the same y range."""
        keys = {"measure": measure, "probe": self.probe} | keys
        axes = self.figure.add_axes((0, 0, 1, 1))
        panel = Panel(axes, self.view, self.legend, keys, list(map(self.view.label, title)), y_label, same_y=same_y)
        if self._starts_row:
            self.rows.append([])
            self._starts_row = False
        if not below:
            self.rows[-1].append([])
        self.rows[-1][-1].append(panel)
        return panel

    def add_scores_panel(self, curves: ProbeCurves, title: Sequence[str], **arguments: Any) -> Panel:
        return self.add_panel(title, curves.metric, self.view.metric_label(curves.metric), **arguments)

    def add_colour_bar(self, colours: ScalarMappable, label: str) -> Colorbar:
        axes = self.figure.add_axes((0, 0, 1, 1))
        self.colour_bar = axes, label
        return self.figure.colorbar(colours, cax=axes, orientation="horizontal")

    @property
    def stacks(self) -> list[Stack]:
        return [stack for row in self.rows for stack in row]

    @property
    def panels(self) -> list[Panel]:
        return [panel for stack in self.stacks for panel in stack]

    def panel_title(self, stack: Stack) -> str:
        return "\n".join(stack[0].title[len(self._shared_words()) :])

    @property
    def title(self) -> str:
        probe = [f"probe {self.view.label(self.probe)}"] if self.probe else []
        about = ", ".join([*self._shared_words(), *probe])
        return f"{self._title}: {about}" if about else self._title

    @property
    def caption(self) -> str:
        drawn = {record.get("model") for panel in self.panels for record in panel.data}
        families = [
            f"{self.view.label(family)} is the mean of the runs {', '.join(map(self.view.label, runs))}."
            for family, runs in self.view.families.runs.items()
            if family in drawn
        ]
        return " ".join([self._caption, *self.remarks, *families])

    def _shared_words(self) -> list[str]:
        """A first line that every panel's title would repeat goes into the figure's title."""
        titles = [stack[0].title for stack in self.stacks]
        return titles[0][:1] if all(len(title) > 1 and title[0] == titles[0][0] for title in titles) else []

    def data(self) -> pd.DataFrame:
        """A row for every point, level and bar."""
        records = [record for panel in self.panels for record in panel.data]

        def column(name: str) -> "pd.Series[Any]":
            parts = (np.broadcast_to(np.asarray(r.get(name), dtype=object), len(r["value"])) for r in records)
            return pd.Series([item for part in parts for item in part]).convert_dtypes()

        names = dict.fromkeys([*FIRST_COLUMNS, *(name for record in records for name in record)])
        return pd.DataFrame({name: column(name) for name in names}).dropna(axis="columns", how="all")
