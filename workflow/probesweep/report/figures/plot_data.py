"""A results folder prepared for plotting: the chosen models and tasks, with families pooled and the user's labels."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict
from functools import cached_property

import pandas as pd

from probesweep.errors import ProbesweepError, suggestion
from probesweep.report.wording import Wording
from probesweep.results.curves import ProbeCurves, Timeline, probe_curves, timelines
from probesweep.results.findings.finding import Finding
from probesweep.results.findings.findings_table import read_findings
from probesweep.results.folder import ResultsFolder
from probesweep.results.metrics import METRICS, Metric
from probesweep.results.predictions import has_predictions, read_cells, tested_rows
from probesweep.study.figure_options import FigureOptions

MOST_LAYERS = 5
# The kinds of finding that say where a task is decodable or is learnt.
LAYER_FINDINGS = ("final", "peak", "onset", "further_rise")
# The columns that identify a row apart from its seed, in whichever table has them.
KEYS = (
    "model",
    "checkpoint",
    "layer",
    "task",
    "target_task",
    "probe",
    "control",
    "scoring",
    "block",
    "fold",
    "region",
    "method",
    "head",
)


class FamilyPooling:
    """Pools the runs of each family, so that they are drawn as one model whose seeds are its runs."""

    def __init__(self, scores: pd.DataFrame) -> None:
        points = scores[scores["control"] == "none"].drop_duplicates(["model", "checkpoint"])
        self.runs: dict[str, list[str]] = {}
        self.names: dict[str, str] = {}  # from the name of a pooled model to that of its family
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
            model = f"{family} (family)" if name_is_taken else str(family)
            self.runs[model] = runs
            self.names[model] = str(family)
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

    def runs_of(self, model: str) -> list[str]:
        """A pooled family's runs, or else the model itself."""
        return self.runs.get(model, [model])

    def size(self, model: str) -> int:
        return len(self.runs_of(model))

    def subject(self, model: str) -> tuple[str, int]:
        """The model or family as `Finding.subject` gives it."""
        return self.names.get(model, model), self.size(model)


class PlotData:
    def __init__(
        self, results: ResultsFolder, options: FigureOptions, models: Sequence[str] = (), tasks: Sequence[str] = ()
    ) -> None:
        self.results = results
        self.options = options
        self.words = Wording(results, options)
        scores = results.scores
        runs = _runs_by_name(results.points)
        _check_names(models, set(runs))
        _check_names(tasks, set(scores["task"].unique()))
        self._chosen = {"model": [run for name in models for run in runs[name]], "task": list(tasks)}
        self.families = FamilyPooling(self.chosen(results.points))
        self.scores = self.pooled(scores)
        self._points = self.scores if len(scores) else self.pooled(results.points)
        self.timelines = timelines(self._points)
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

    @cached_property
    def best_layer_predictions(self) -> dict[tuple[object, ...], pd.DataFrame]:
        """By model, task and probe: the tested rows of the final layer that the findings name, with the first seed."""
        if not has_predictions(self.results):
            return {}
        seed = self.results.provenance["study"]["seeds"][0]
        finals = [asdict(finding) | {"seed": seed} for finding in self.findings if finding.kind == "final"]
        cells = self.chosen(pd.DataFrame(finals)).to_dict("records")
        if not cells:
            return {}
        predictions = tested_rows(read_cells(self.results, cells))
        return dict(iter(predictions.groupby(["model", "task", "probe"], sort=False)))

    def labels_of(self, task: str) -> list[str]:
        labels = self.results.labels
        return list(labels.loc[labels["task"] == task, "label"])

    def label(self, name: str, default: str | None = None) -> str:
        return self.options.labels.get(name, default or name)

    def model_label(self, model: str) -> str:
        return self.words.model(*self.families.subject(model))

    def checkpoint_label(self, model: str, checkpoint: str) -> str:
        """How far the model had been trained, in the unit of its axis."""
        timeline = self.timelines[model]
        time = {timeline.unit: timeline.times[checkpoint]}
        return self.words.time(checkpoint, time.get("step"), time.get("tokens"))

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

    def at_final_checkpoints(self, rows: pd.DataFrame) -> pd.DataFrame:
        finals = {model: timeline.final for model, timeline in self.timelines.items()}
        return rows[rows["checkpoint"] == rows["model"].map(finals)]

    def timeline_of(self, finding: Finding) -> Timeline | None:
        """That of the finding's model, or of all its family's runs together. None if none of them was chosen."""
        name, runs = finding.subject
        points = self._unpooled_points
        points = points[points["model" if runs == 1 else "family"] == name]
        return timelines(points.assign(model=name)).get(name)

    @cached_property
    def _unpooled_points(self) -> pd.DataFrame:
        return self._in_unit(self.chosen(self.results.scores).drop_duplicates(["model", "checkpoint", "control"]))

    def shared_timelines(self, models: Sequence[str]) -> dict[str, Timeline]:
        """Timelines in the first unit that all the models have, so that they can share an axis."""
        points = self._points[self._points["model"].isin(models)].drop_duplicates(["model", "checkpoint", "control"])
        for unit in ("tokens", "step"):
            if len({timeline.unit for timeline in timelines(points).values()}) > 1:
                points = points.assign(**{unit: None})
        return timelines(points)

    def chosen_layers(self, layers: "pd.Series[int]", named: Collection[int] = ()) -> list[int]:
        """The layers that the user chose. If none of them was probed, a few from first to last, with the `named`."""
        probed = sorted(map(int, layers.dropna().unique()))
        if chosen := [layer for layer in probed if layer in self.options.layers]:
            return chosen
        places = {round(n * (len(probed) - 1) / (MOST_LAYERS - 1)) for n in range(MOST_LAYERS)}
        others = [layer for place, layer in enumerate(probed) if place in places and layer not in named]
        # The nearest layers make room for the named ones.
        others.sort(key=lambda layer: min((abs(layer - other) for other in named), default=0), reverse=True)
        return sorted([*named, *others[: max(MOST_LAYERS - len(named), 0)]])

    def layers_in_findings(self, model: str, task: str, probe: str) -> set[int]:
        """The layers that the model's findings name. A family too small for findings takes those of its runs."""
        findings = []
        for finding in self.findings:
            if finding.kind in LAYER_FINDINGS and (finding.task, finding.probe) == (task, probe):
                findings.append(finding)
        own = [finding for finding in findings if finding.subject == self.families.subject(model)]
        of_runs = [finding for finding in findings if finding.model in self.families.runs.get(model, ())]
        return {finding.layer for finding in own or of_runs if finding.layer is not None}


def mean_over_runs(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """A pooled table's `column` as `value`, with its range over a family's runs as `seed_low` and `seed_high`."""
    grouped = table.dropna(subset=column).groupby([key for key in KEYS if key in table], dropna=False, sort=False)
    means = grouped[column].agg(value="mean", seed_low="min", seed_high="max")
    ends: pd.DataFrame = grouped[[end for end in ("low", "high") if end in table]].first()
    return pd.concat([means, ends], axis="columns").reset_index()


def along_timeline(rows: pd.DataFrame, timeline: Timeline) -> pd.DataFrame:
    """The rows that have a value at a checkpoint of the timeline, earliest first, with its `time`."""
    return rows.assign(time=rows["checkpoint"].map(timeline.times)).dropna(subset=["time", "value"]).sort_values("time")


def subject_name(name: str, runs: int) -> str:
    """A name that tells a family from a model of the same name, and that no label changes."""
    return name if runs == 1 else f"{name} ({runs} runs)"


def _runs_by_name(scores: pd.DataFrame) -> dict[str, list[str]]:
    """The models that each name chooses. A name that a model and a family share chooses both."""
    models = scores.dropna(subset="model").drop_duplicates("model")
    runs = {}
    for model in models["model"]:
        runs[model] = runs[only_run(model)] = [model]
    for family, rows in models.groupby("family"):
        runs[subject_name(str(family), len(rows))] = list(rows["model"])
        runs[str(family)] = [*runs.get(str(family), ()), *rows["model"]]
    return runs


def only_run(model: str) -> str:
    """The name that chooses this model without the family that it may be named after."""
    return f"{model} (1 run)"


def _check_names(names: Sequence[str], known: set[str]) -> None:
    for name in names:
        if name not in known:
            raise ProbesweepError(f"These results have no '{name}'. {suggestion(str(name), known)}")
