"""One panel of a chart. Its drawing methods also fill the chart's legend and its table of plotted data."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.typing import ColorType
from numpy.typing import ArrayLike

from probesweep.probes.probe_input import Floats
from probesweep.report.figures.plot_data import PlotData
from probesweep.report.figures.style import GREY, INK, REFERENCE_STYLES, Style
from probesweep.results.curves import ProbeCurves
from probesweep.results.metrics import Metric

MOST_MARKERS = 14


@dataclass(frozen=True)
class ErrorRange:
    """A range around each value, drawn as a band or as whiskers. `low` and `high` name its columns."""

    name: str  # its columns in the saved data are NAME_low and NAME_high
    label: str
    low: str
    high: str

    def ends(self, rows: pd.DataFrame) -> tuple[Floats, Floats]:
        return floats(rows[self.low]), floats(rows[self.high])


INTERVAL = ErrorRange("interval", "95% interval", "low", "high")
QUARTILES = ErrorRange("quartile", "quartiles over layers", "q1", "q3")


def range_over_runs(data: PlotData, model: str) -> ErrorRange | None:
    runs = data.families.size(model)
    return ErrorRange("run", f"range over {runs} runs", "seed_low", "seed_high") if runs > 1 else None


def range_over_seeds(data: PlotData, model: str) -> ErrorRange | None:
    """The range over a family's runs, or else over the probe's seeds."""
    over_seeds = ErrorRange("seed", f"range over {data.seeds} seeds", "seed_low", "seed_high")
    return range_over_runs(data, model) or (over_seeds if data.seeds > 1 else None)


def best_error_range(data: PlotData, model: str, rows: pd.DataFrame) -> ErrorRange | None:
    """The first that the rows have: the range over a family's runs, an interval, or the range over seeds."""
    return range_over_runs(data, model) or (INTERVAL if rows["low"].notna().any() else range_over_seeds(data, model))


def floats(column: "pd.Series[Any]") -> Floats:
    return column.to_numpy(dtype=float, na_value=np.nan)


@dataclass
class LegendEntries:
    """Series are keyed by name, so that two with the same label stay separate. Notes explain bands and baselines."""

    data: PlotData
    series: dict[str, tuple[str, Artist]] = field(default_factory=dict)
    notes: dict[str, Artist] = field(default_factory=dict)

    def add_series(self, name: str, style: Style, default: str | None = None) -> None:
        if name not in self.series:
            self.series[name] = self.data.label(name, default), Line2D([], [], **style)

    def entries(self) -> list[tuple[str, Artist]]:
        return [*self.series.values(), *self.notes.items()]


@dataclass(eq=False)
class Panel:
    axes: Axes
    data: PlotData
    legend: LegendEntries
    keys: dict[str, Any]  # the columns that all of its records share
    title: list[str]  # line by line
    y_label: str
    y_group: Hashable = None
    x_label: str = ""
    x_column: str = ""  # the name of x in the saved data
    x_names: list[str] = field(default_factory=list)  # of the bars of a bar chart
    y_names: list[str] = field(default_factory=list)  # of the rows of a dot chart, from the top
    records: list[dict[str, Any]] = field(default_factory=list)

    def record(self, rows: pd.DataFrame, errors: Sequence[ErrorRange | None] = (), /, **columns: Any) -> None:
        """Add the rows to the saved data."""
        record = self.keys | {"control": "none"} | columns
        record |= {column: rows[column].to_numpy() for column in ("checkpoint", "value") if column in rows}
        for error in filter(None, errors):
            record[f"{error.name}_low"], record[f"{error.name}_high"] = error.ends(rows)
        self.records.append(record)

    def line(
        self,
        x: "pd.Series[Any]",
        rows: pd.DataFrame,
        style: Style,
        band: ErrorRange | None = None,
        whiskers: ErrorRange | None = None,
        **keys: Any,
    ) -> None:
        """Draw each row's `value`. Set the x scale first: markers are spaced on it."""
        if rows.empty:
            return
        xs = floats(x)
        colour = style["color"]
        marked = self._marked_points(xs)
        self.axes.plot(xs, floats(rows["value"]), markevery=marked, zorder=2.5, **style)
        if len(rows) == 1 and band:
            self.whiskers(xs, rows, band, colour)
        elif band:
            self.band(xs, *band.ends(rows), band, colour)
        if whiskers:
            self.whiskers(xs[marked], rows.iloc[marked], whiskers, colour)
        self.record(rows, [band, whiskers], **keys, **{self.x_column: xs})

    def horizontal_line(self, row: pd.DataFrame, style: Style, error: ErrorRange | None, **keys: Any) -> None:
        """Draw one row's `value` across the panel, for a model with one checkpoint."""
        if row.empty:
            return
        level = float(row["value"].iloc[0])
        full_width = self.axes.get_yaxis_transform()
        self.axes.plot([0, 1], [level, level], transform=full_width, markevery=[1], clip_on=False, zorder=2.4, **style)
        ends = np.concatenate(error.ends(row)) if error else np.array([level])
        if error:
            self.band([0, 1], ends[[0, 0]], ends[[1, 1]], error, style["color"], transform=full_width)
        self.include_y([level, *ends])
        self.record(row, [error], **keys)

    def band(self, x: ArrayLike, low: Floats, high: Floats, error: ErrorRange, colour: ColorType, **more: Any) -> None:
        if (high > low).any():
            # An outline distinguishes a range over runs from an interval.
            outline = 0.8 if error.name == "run" else 0
            self.axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=outline, **more)
            self.legend.notes.setdefault(
                error.label, Patch(facecolor=GREY, edgecolor=INK, alpha=0.35, linewidth=outline)
            )

    def whiskers(
        self, x: ArrayLike, rows: pd.DataFrame, error: ErrorRange, colour: ColorType, sideways: bool = False
    ) -> None:
        """Draw a range at each x, or if `sideways` at each y."""
        low, high = error.ends(rows)
        if np.isnan(low).all():
            return
        # One line with gaps draws much faster than an errorbar's three artists.
        places = np.repeat(np.asarray(x, dtype=float), 3)
        ends = np.column_stack([low, high, np.full(len(low), np.nan)]).ravel()
        points = (ends, places) if sideways else (places, ends)
        self.axes.plot(*points, color=colour, linewidth=0.8, marker="|" if sideways else "_", zorder=3)
        handle = Line2D([], [], color=INK, linestyle="none", marker="_" if sideways else "|", markersize=9)
        self.legend.notes.setdefault(error.label, handle)

    def reference_style(self, reference: str, colour: ColorType | None = None) -> Style:
        """The line style of chance or of a control. Asking for it adds it to the legend."""
        style = REFERENCE_STYLES[reference]
        self.legend.notes.setdefault(self.data.reference_label(reference), Line2D([], [], **style))
        return style if colour is None else {**style, "color": colour}

    def reference_level(self, reference: str, level: float, colour: ColorType | None = None, **keys: Any) -> None:
        if not math.isnan(level):
            self.axes.axhline(level, **self.reference_style(reference, colour))
            self.include_y([level])
            self.records.append(self.keys | keys | {"control": reference, "value": [level]})

    def reference_curve(
        self, reference: str, x: ArrayLike, rows: pd.DataFrame, colour: ColorType | None = None, **keys: Any
    ) -> None:
        if len(rows) == 1:
            self.reference_level(reference, float(rows["value"].iloc[0]), colour, **keys)
        elif len(rows):
            xs = np.asarray(x, dtype=float)
            self.axes.plot(xs, floats(rows["value"]), **self.reference_style(reference, colour))
            self.record(rows, [], control=reference, **keys, **{self.x_column: xs})

    def chance(self, metric: Metric, levels: Mapping[str, float], colours: Mapping[str, Any] | None = None) -> None:
        """Draw each distinct chance level. A level that belongs to just one of several tasks takes its colour."""
        for task, level in levels.items():
            alike = [other for other in levels if not differ([level, levels[other]])]
            if task == alike[0]:
                colour = colours[task] if colours and len(alike) == 1 < len(levels) else None
                self.reference_level("chance", level, colour, task=task)
            else:
                self.records.append(self.keys | {"task": task, "control": "chance", "value": [level]})
            self.include_y([metric.lowest_axis_top(level)])

    def task_baselines(self, curves: ProbeCurves, task: str) -> None:
        """Draw the scores that need no model: the bag of words, and chance."""
        self.reference_level("bag_of_words", curves.bag_of_words.get(task, math.nan))
        self.chance(curves.metric, {task: curves.chance[task]})

    def include_y(self, levels: Sequence[float]) -> None:
        self.axes.update_datalim([(0, level) for level in levels if math.isfinite(level)], updatex=False)
        self.axes.autoscale(axis="y")

    def _marked_points(self, x: Floats) -> list[int]:
        """The points that get a marker and whiskers: every layer, but only a few of many checkpoints."""
        if len(x) <= MOST_MARKERS or self.x_column == "layer":
            return list(range(len(x)))
        on_page = self.axes.xaxis.get_transform().transform(x).ravel()
        targets = np.linspace(on_page[0], on_page[-1], MOST_MARKERS // 2 + 1)
        return sorted({int(np.abs(on_page - target).argmin()) for target in targets})


def differ(levels: Sequence[float]) -> bool:
    """Whether any of the levels differ by more than about the width of a line."""
    return not np.allclose(levels, levels[0], rtol=1e-3, equal_nan=True)
