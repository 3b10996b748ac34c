"""A results folder prepared for plotting: the chosen models and tasks, with families pooled and the user's labels."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import pandas as pd

from probesweep.errors import ProbesweepError, suggestion
from probesweep.results.curves import ProbeCurves, Timeline, probe_curves, timelines
from probesweep.results.findings.finding import Finding
from probesweep.results.findings.findings_table import read_findings
from probesweep.results.folder import ResultsFolder
from probesweep.results.metrics import METRICS, Metric
from probesweep.study.figure_options import FigureOptions

MOST_LAYERS = 5
# The columns that identify a row apart from its seed, in whichever table has them.
KEYS = ("model", "checkpoint", "layer", "task", "probe", "control", "scoring", "block", "fold")


class FamilyPooling:
    """Pools the runs of each family, so that they are drawn as one model whose seeds are its runs."""

    def __init__(self, scores: pd.DataFrame) -> None:
        points = scores[scores["control"] == "none"].drop_duplicates(["model", "checkpoint"])
        self.runs: dict[str, list[str]] = {}
        self._checkpoints: dict[tuple[str, str], str] = {}  # from a run and its checkpoint to the family's checkpoint
        for family, rows in points.groupby("family", sort=False):
            runs = list(rows["model"].unique())
            steps = rows["step"].fillna(-1)
            at_step = rows.groupby(steps)["model"]
            shared = rows[(at_step.transform("size") == len(runs)) & (at_step.transform("nunique") == len(runs))]
            # A mean over a changing set of runs would jump, so only the steps that all runs share are pooled.
            # If that would drop half of the points or more, the runs are drawn separately.
            if len(runs) == 1 or 2 * len(shared) <= len(rows) or rows["n_layers"].nunique() > 1:
                continue
            name_is_taken = family not in runs and (points["model"] == family).any()
            self.runs[f"{family} (family)" if name_is_taken else str(family)] = runs
            names = shared.groupby(steps)["checkpoint"].transform("first")
            for run, checkpoint, name in zip(shared["model"], shared["checkpoint"], names, strict=True):
                self._checkpoints[run, checkpoint] = name
                self._checkpoints[run, "untrained"] = "untrained"

    def pool(self, table: pd.DataFrame) -> pd.DataFrame:
        """Average each run over the probe's seeds, and give it its family's name and its own number as `seed`."""
        family_of = {run: family for family, runs in self.runs.items() for run in runs}
        pooled = table["model"].isin(family_of)
        if not pooled.any():
            return table
        table = table.reset_index(drop=True)
        rows = table[pooled.to_numpy()].reset_index()
        rows["checkpoint"] = [self._checkpoints.get(at) for at in zip(rows["model"], rows["checkpoint"], strict=True)]
        keys = [key for key in KEYS if key in table]
        aggregates = {column: "mean" if rows[column].dtype == float else "min" for column in rows if column not in keys}
        rows = rows.dropna(subset="checkpoint").groupby(keys, dropna=False, sort=False).agg(aggregates).reset_index()
        rows = rows.assign(seed=pd.factorize(rows["model"])[0], model=rows["model"].map(family_of))
        # In partial results, a point is left out until all of its runs have finished.
        complete = rows.groupby(keys, dropna=False)["seed"].transform("size") == rows["model"].map(self.size)
        return pd.concat([table[~pooled.to_numpy()], rows[complete].set_index("index")]).sort_index()

    def with_runs_names(self, checkpoints: set[str]) -> set[str]:
        """The pooled checkpoints' names, and the names that the runs have for them."""
        return checkpoints | {own for (_, own), name in self._checkpoints.items() if name in checkpoints}

    def size(self, model: str) -> int:
        return len(self.runs.get(model, [model]))


class PlotData:
    def __init__(
        self, results: ResultsFolder, options: FigureOptions, models: Sequence[str] = (), tasks: Sequence[str] = ()
    ) -> None:
        self.results = results
        self.options = options
        scores = results.scores
        _check_names(models, scores["model"], scores["family"])
        _check_names(tasks, scores["task"])
        runs = scores.loc[scores["model"].isin(models) | scores["family"].isin(models), "model"]
        self._chosen = {"model": list(runs.unique()), "task": list(tasks)}
        self.families = FamilyPooling(self.chosen(scores))
        self.scores = self.pooled(scores)
        self.timelines = timelines(self.scores)
        self.seeds: int = scores["seed"].nunique()

    def chosen(self, table: pd.DataFrame) -> pd.DataFrame:
        for column, names in self._chosen.items():
            if names and column in table:
                table = table[table[column].isin(names) | table[column].isna()]
        return table

    def pooled(self, table: pd.DataFrame) -> pd.DataFrame:
        return self._in_unit(self.families.pool(self.chosen(table)))

    def _in_unit(self, table: pd.DataFrame) -> pd.DataFrame:
        """Timelines prefer tokens, so `x: steps` hides the tokens wherever the step is known."""
        return table.assign(tokens=table["tokens"].mask(table["step"].notna())) if self.options.x == "steps" else table

    @cached_property
    def probes(self) -> list[ProbeCurves]:
        return probe_curves(self.scores, METRICS[self.options.metric], self.results.labels)

    @cached_property
    def findings(self) -> list[Finding]:
        return read_findings(self.results)

    def label(self, name: str, default: str | None = None) -> str:
        return self.options.labels.get(name, default or name)

    def metric_label(self, metric: Metric) -> str:
        return self.label(metric.name, metric.label)

    def reference_label(self, reference: str) -> str:
        return self.label(reference, self._reference_labels.get(reference, reference.replace("_", " ")))

    @cached_property
    def _reference_labels(self) -> dict[str, str]:
        spans = {bool(self.results.task_details(task).get("has_spans")) for task in self.scores["task"].unique()}
        words = " or ".join("the word alone" if on_spans else "bag of words" for on_spans in sorted(spans))
        return {"bag_of_words": words, "given": "layer 0 alone"}

    def with_several_checkpoints(self, models: Iterable[str]) -> list[str]:
        return [model for model in models if len(self.timelines[model].times) > 1]

    def unpooled_timelines(self) -> dict[str, Timeline]:
        """Each model's own timeline, and for each family that of all its runs together."""
        scores = self._in_unit(self.chosen(self.results.scores))
        return timelines(scores.assign(model=scores["family"]).dropna(subset="model")) | timelines(scores)

    def shared_timelines(self, models: Sequence[str]) -> dict[str, Timeline]:
        """Timelines in the first unit that all the models have, so that they can share an axis."""
        points = self.scores[self.scores["model"].isin(models)].drop_duplicates(["model", "checkpoint", "control"])
        for unit in ("tokens", "step"):
            if len({timeline.unit for timeline in timelines(points).values()}) > 1:
                points = points.assign(**{unit: None})
        return timelines(points)

    def chosen_layers(self, layers: "pd.Series[int]") -> list[int]:
        """The layers that the user chose. If none of them was probed, a few from the first to the last."""
        probed = sorted(map(int, layers.dropna().unique()))
        places = {round(n * (len(probed) - 1) / (MOST_LAYERS - 1)) for n in range(MOST_LAYERS)}
        evenly_spaced = [layer for place, layer in enumerate(probed) if place in places]
        return [layer for layer in probed if layer in self.options.layers] or evenly_spaced


def mean_over_runs(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """A pooled table's `column` as `value`, with its range over a family's runs as `seed_low` and `seed_high`."""
    grouped = table.dropna(subset=column).groupby([key for key in KEYS if key in table], dropna=False, sort=False)
    means = grouped[column].agg(value="mean", seed_low="min", seed_high="max")
    ends: pd.DataFrame = grouped[[end for end in ("low", "high") if end in table]].first()
    return pd.concat([means, ends], axis="columns").reset_index()


def along_timeline(rows: pd.DataFrame, timeline: Timeline) -> pd.DataFrame:
    """The rows that have a value at a checkpoint of the timeline, earliest first, with its `time`."""
    return rows.assign(time=rows["checkpoint"].map(timeline.times)).dropna(subset=["time", "value"]).sort_values("time")


def _check_names(names: Sequence[str], *columns: "pd.Series[str]") -> None:
    known = {name for column in columns for name in column.dropna().unique()}
    for name in names:
        if name not in known:
            raise ProbesweepError(f"These results have no '{name}'. {suggestion(str(name), known)}")
