"""One panel. Whatever is drawn through it enters the figure's legend and its table of data."""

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
from numpy.typing import ArrayLike, NDArray

from probesweep.report.figures.style import GREY, INK, REFERENCE_STYLES, Style
from probesweep.report.figures.view import View
from probesweep.results.curves import ProbeCurves
from probesweep.results.metrics import smallest_change

MOST_MARKERS = 14
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Spread:
    """A range around each value, and its two columns in the rows that are drawn."""

    name: str  # its columns in the saved data are NAME_low and NAME_high
    label: str
    low: str
    high: str

    def ends(self, rows: pd.DataFrame) -> tuple[Floats, Floats]:
        return floats(rows[self.low]), floats(rows[self.high])


INTERVAL = Spread("interval", "95% interval", "low", "high")
QUARTILES = Spread("quartile", "quartiles over layers", "q1", "q3")


def over_runs(view: View, model: str) -> Spread | None:
    runs = view.families.size(model)
    return Spread("run", f"range over {runs} runs", "seed_low", "seed_high") if runs > 1 else None


def over_seeds(view: View, model: str) -> Spread | None:
    """The range over a family's runs, or else over the probe's seeds."""
    seeds = view.seeds
    return over_runs(view, model) or (
        Spread("seed", f"range over {seeds} seeds", "seed_low", "seed_high") if seeds > 1 else None
    )


def floats(column: "pd.Series[Any]") -> Floats:
    return column.to_numpy(dtype=float, na_value=np.nan)


@dataclass
class Legend:
    """Entries by name, so that two series with one label stay two."""

    view: View
    series: dict[str, tuple[str, Artist]] = field(default_factory=dict)
    notes: dict[str, Artist] = field(default_factory=dict)

    def name_series(self, name: str, style: Style, default: str | None = None) -> None:
        if name not in self.series:
            self.series[name] = self.view.label(name, default), Line2D([], [], **style)

    def entries(self) -> list[tuple[str, Artist]]:
        return [*self.series.values(), *self.notes.items()]


@dataclass(eq=False)
class Panel:
    axes: Axes
    view: View
    legend: Legend
    keys: dict[str, Any]  # what all of its rows of data share
    title: list[str]
    y_label: str
    x_label: str = ""
    x_column: str = ""  # what x is called in the saved data
    ticks: dict[float, str] = field(default_factory=dict)
    ticks_are_names: bool = False
    y_names: list[str] = field(default_factory=list)  # for the rows of a dot chart, from the top
    same_y: Hashable = None
    data: list[dict[str, Any]] = field(default_factory=list)

    def record(self, rows: pd.DataFrame, spreads: Sequence[Spread | None] = (), /, **columns: Any) -> None:
        record = self.keys | {"control": "none"} | columns
        record |= {column: rows[column].to_numpy() for column in ("checkpoint", "value") if column in rows}
        for spread in filter(None, spreads):
            record[f"{spread.name}_low"], record[f"{spread.name}_high"] = spread.ends(rows)
        self.data.append(record)

    def line(
        self,
        x: "pd.Series[Any]",
        rows: pd.DataFrame,
        style: Style,
        band: Spread | None = None,
        whiskers: Spread | None = None,
        **keys: Any,
    ) -> None:
        """Draw each row's `value`. Set the x scale first: markers are spaced on it."""
        if rows.empty:
            return
        across, colour = floats(x), style["color"]
        marked = self._spaced_points(across)
        self.axes.plot(across, floats(rows["value"]), markevery=marked, zorder=2.5, **style)
        if len(rows) == 1 and band:
            self.whiskers(across, rows, band, colour)
        elif band:
            self.band(across, *band.ends(rows), band, colour)
        if whiskers:
            self.whiskers(across[marked], rows.iloc[marked], whiskers, colour)
        self.record(rows, [band, whiskers], **keys, **{self.x_column: across})

    def level(self, row: pd.DataFrame, style: Style, spread: Spread | None, **keys: Any) -> None:
        """Draw one row's `value` across the panel, as a model with one checkpoint has no place in time."""
        if row.empty:
            return
        level, colour = float(row["value"].iloc[0]), style["color"]
        across = self.axes.get_yaxis_transform()
        self.axes.plot([0, 1], [level, level], transform=across, markevery=[1], clip_on=False, zorder=2.4, **style)
        ends = np.concatenate(spread.ends(row)) if spread else np.array([level])
        if spread:
            self.band([0, 1], ends[[0, 0]], ends[[1, 1]], spread, colour, transform=across)
        self._include([level, *ends])
        self.record(row, [spread], **keys)

    def band(self, x: ArrayLike, low: Floats, high: Floats, spread: Spread, colour: ColorType, **more: Any) -> None:
        if (high > low).any():
            # An outline tells a band over runs from an interval.
            outline = 0.8 if spread.name == "run" else 0
            self.axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=outline, **more)
            self.legend.notes.setdefault(
                spread.label, Patch(facecolor=GREY, edgecolor=INK, alpha=0.35, linewidth=outline)
            )

    def whiskers(self, x: ArrayLike, rows: pd.DataFrame, spread: Spread, colour: ColorType, flat: bool = False) -> None:
        """Draw a range at each x, or if `flat` at each y."""
        low, high = spread.ends(rows)
        if np.isnan(low).all():
            return
        # One line with gaps draws much faster than an errorbar's three artists.
        places = np.repeat(np.asarray(x, dtype=float), 3)
        ends = np.column_stack([low, high, np.full(len(low), np.nan)]).ravel()
        points = (ends, places) if flat else (places, ends)
        self.axes.plot(*points, color=colour, linewidth=0.8, marker="|" if flat else "_", zorder=3)
        handle = Line2D([], [], color=INK, linestyle="none", marker="_" if flat else "|", markersize=9)
        self.legend.notes.setdefault(spread.label, handle)

    def reference_style(self, reference: str, colour: ColorType | None = None) -> Style:
        """The line style of chance or of a control, which thereby enters the legend."""
        style = REFERENCE_STYLES[reference]
        self.legend.notes.setdefault(self.view.reference_label(reference), Line2D([], [], **style))
        return style if colour is None else {**style, "color": colour}

    def reference_level(self, reference: str, level: float, colour: ColorType | None = None, **keys: Any) -> None:
        if not math.isnan(level):
            self.axes.axhline(level, **self.reference_style(reference, colour))
            self._include([level])
            self.data.append(self.keys | keys | {"control": reference, "value": [level]})

    def reference_curve(
        self, reference: str, x: ArrayLike, rows: pd.DataFrame, colour: ColorType | None = None, **keys: Any
    ) -> None:
        if len(rows) == 1:
            self.reference_level(reference, float(rows["value"].iloc[0]), colour, **keys)
        elif len(rows):
            across = np.asarray(x, dtype=float)
            self.axes.plot(across, floats(rows["value"]), **self.reference_style(reference, colour))
            self.record(rows, [], control=reference, **keys, **{self.x_column: across})

    def chance(self, metric: str, levels: Mapping[str, float], colours: Mapping[str, Any] | None = None) -> None:
        """Draw a line for each level of chance: in its task's colour if it is one task's among several."""
        for task, level in levels.items():
            alike = [other for other in levels if not differ([level, levels[other]])]
            if task == alike[0]:
                colour = colours[task] if colours and len(alike) == 1 < len(levels) else None
                self.reference_level("chance", level, colour, task=task)
            else:
                self.data.append(self.keys | {"task": task, "control": "chance", "value": [level]})
            # Stop the y axis from zooming in on noise around chance.
            self._include([least_top(metric, level)])

    def task_levels(self, curves: ProbeCurves, task: str) -> None:
        """Draw what can be had without a model."""
        self.reference_level("bag_of_words", curves.bag_of_words.get(task, math.nan))
        self.chance(curves.metric, {task: curves.chance[task]})

    def _include(self, levels: Sequence[float]) -> None:
        self.axes.update_datalim([(0, level) for level in levels if math.isfinite(level)], updatex=False)
        self.axes.autoscale(axis="y")

    def _spaced_points(self, x: Floats) -> list[int]:
        """The points that get a marker and whiskers: every layer, and of many checkpoints some evenly spread."""
        if len(x) <= MOST_MARKERS or self.x_column == "layer":
            return list(range(len(x)))
        on_page = self.axes.xaxis.get_transform().transform(x).ravel()
        targets = np.linspace(on_page[0], on_page[-1], MOST_MARKERS // 2 + 1)
        return sorted({int(np.abs(on_page - target).argmin()) for target in targets})


def differ(levels: Sequence[float]) -> bool:
    """Whether two levels lie further apart than the width of a line."""
    return not np.allclose(levels, levels[0], rtol=1e-3, equal_nan=True)


def least_top(metric: str, bottom: float) -> float:
    return bottom + 3 * smallest_change(metric, bottom)
