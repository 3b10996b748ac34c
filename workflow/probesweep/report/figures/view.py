"""A results folder as the figures see it: families pooled, one unit of time, and the user's labels."""

from collections.abc import Sequence
from functools import cached_property

import pandas as pd

from probesweep.errors import ProbesweepError, suggestion
from probesweep.report.figures.families import KEYS, Families
from probesweep.results.curves import ProbeCurves
from probesweep.results.folder import ResultsFolder
from probesweep.results.metrics import METRIC_NAMES
from probesweep.results.timeline import Timeline, timelines
from probesweep.study.figures import FigureOptions

MOST_LAYERS = 5


class View:
    def __init__(
        self, results: ResultsFolder, options: FigureOptions, models: Sequence[str] = (), tasks: Sequence[str] = ()
    ) -> None:
        self.results, self.options = results, options
        self._chosen = {"model": _runs(results.scores, models), "task": _known(results.scores["task"], tasks)}
        self.families = Families(self.chosen(results.scores))
        self.scores = self.pooled(results.scores)
        self.timelines = timelines(self.scores)
        self.seeds: int = results.scores["seed"].nunique()

    def chosen(self, table: pd.DataFrame) -> pd.DataFrame:
        for column, names in self._chosen.items():
            if names and column in table:
                table = table[table[column].isin(names) | table[column].isna()]
        return table

    def pooled(self, table: pd.DataFrame) -> pd.DataFrame:
        return self._in_unit(self.families.pool(self.chosen(table)))

    def _in_unit(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(tokens=table["tokens"].mask(table["step"].notna())) if self.options.x == "steps" else table

    @cached_property
    def probes(self) -> list[ProbeCurves]:
        return [
            self.curves(rows, self.options.metric)
            for _, rows in self.scores.groupby("probe", sort=False)
            if (rows["control"] == "none").any()
        ]

    def curves(self, one_probe: pd.DataFrame, metric: str) -> ProbeCurves:
        return ProbeCurves(one_probe, metric, self.results.labels, self.timelines)

    def label(self, name: str, default: str | None = None) -> str:
        return self.options.labels.get(name, default or name)

    def metric_label(self, metric: str) -> str:
        return self.label(metric, METRIC_NAMES[metric])

    def reference_label(self, reference: str) -> str:
        return self.label(reference, self._reference_labels.get(reference, reference.replace("_", " ")))

    @cached_property
    def _reference_labels(self) -> dict[str, str]:
        shown = set(self.scores["task"].unique())
        spans = {bool(task.get("has_spans")) for task in self.results.provenance["tasks"] if task["name"] in shown}
        words = " or ".join("the word alone" if on_spans else "bag of words" for on_spans in sorted(spans))
        return {"bag_of_words": words, "given": "layer 0 alone"}

    def over_training(self, models: Sequence[str]) -> list[str]:
        """The models that have a curve to draw."""
        return [model for model in models if len(self.timelines[model].times) > 1]

    def unpooled_timelines(self) -> dict[str, Timeline]:
        """Each model's own, and for each family that of all its runs together."""
        scores = self._in_unit(self.chosen(self.results.scores))
        return timelines(scores.assign(model=scores["family"]).dropna(subset="model")) | timelines(scores)

    def shared_timelines(self, models: Sequence[str]) -> dict[str, Timeline]:
        """Timelines in the first unit that all the models have, so that they can share an axis."""
        points = self.scores[self.scores["model"].isin(models)].drop_duplicates(["model", "checkpoint", "control"])
        for unit in ("tokens", "step"):
            if len({line.unit for line in timelines(points).values()}) > 1:
                points = points.assign(**{unit: None})
        return timelines(points)

    def chosen_layers(self, layers: "pd.Series[int]") -> list[int]:
        """Those that the user chose. If none of them was probed, a few from first to last."""
        probed = sorted(map(int, layers.dropna().unique()))
        places = {round(n * (len(probed) - 1) / (MOST_LAYERS - 1)) for n in range(MOST_LAYERS)}
        spread = [layer for place, layer in enumerate(probed) if place in places]
        return [layer for layer in probed if layer in self.options.layers] or spread


def mean_over_runs(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """A pooled table's `column` as `value`, with its range over a family's runs as `seed_low` and `seed_high`."""
    grouped = table.dropna(subset=column).groupby([key for key in KEYS if key in table], dropna=False, sort=False)
    means = grouped[column].agg(value="mean", seed_low="min", seed_high="max")
    ends: pd.DataFrame = grouped[[end for end in ("low", "high") if end in table]].first()
    return pd.concat([means, ends], axis="columns").reset_index()


def _runs(scores: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """The models that are named, or whose family is."""
    _known(pd.concat([scores["model"], scores["family"]]), names)
    return list(scores.loc[scores["model"].isin(names) | scores["family"].isin(names), "model"].unique())


def _known(column: "pd.Series[str]", names: Sequence[str]) -> list[str]:
    known = set(column.dropna().unique()) if names else set()
    for name in names:
        if name not in known:
            raise ProbesweepError(f"These results have no '{name}'. {suggestion(str(name), known)}")
    return list(names)
