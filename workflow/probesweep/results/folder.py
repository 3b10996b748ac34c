"""Reading the tables of a results folder, each at most once."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from probesweep.errors import ProbesweepError
from probesweep.formats import read_record
from probesweep.results.curves import ProbeCurves, Timeline, probe_curves, timelines
from probesweep.results.metrics import Metric
from probesweep.results.replicates import CELL, FEWEST_REPLICATES, ScoreArrays
from probesweep.results.schema import COLLECTED_COLUMNS, read_table


class ResultsFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        provenance = read_record(path / "provenance.json")
        if provenance is None:
            raise ProbesweepError(f"{path / 'provenance.json'} is missing or damaged. Run the study again.")
        self.provenance: dict[str, Any] = provenance
        self.partial = bool(provenance["partial"])
        self._curves: dict[str, list[ProbeCurves]] = {}
        self._tables: dict[str, pd.DataFrame] = {}

    @cached_property
    def _stored_scores(self) -> pd.DataFrame:
        path = self.path / "scores.parquet"
        scores = read_table(path)
        if repeats := scores.duplicated(CELL).sum():
            raise ProbesweepError(
                f"{path} repeats {repeats} cell(s), which would be averaged as if they were seeds. "
                "Delete it and run the study again."
            )
        # Earlier releases wrote fewer columns, and measured against `compression_prior`.
        scores = scores.reindex(columns=scores.columns.union(list(COLLECTED_COLUMNS["scores"]), sort=False))
        return scores.assign(compression_chance=scores["compression_chance"].fillna(scores["compression_prior"]))

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The scores, with `mean_low` and `mean_high`: the interval of the cell's mean compression over seeds."""
        return self._stored_scores.assign(**self.arrays.seed_mean_intervals())

    @cached_property
    def arrays(self) -> ScoreArrays:
        return ScoreArrays(self._stored_scores, self.optional_table("deviations"))

    @cached_property
    def timelines(self) -> dict[str, Timeline]:
        return timelines(self.points)

    @cached_property
    def points(self) -> pd.DataFrame:
        """Rows that say which models and checkpoints there are: the scores, or without tasks, those of induction."""
        if len(self._stored_scores):
            return self._stored_scores
        induction = self.cached_table("induction")
        n_layers = induction.groupby("model")["layer"].transform("max")
        return induction.assign(control="none", n_layers=n_layers).drop_duplicates(["model", "checkpoint"])

    @cached_property
    def families(self) -> dict[str, list[str]]:
        """The runs of each family that has enough runs to estimate the variance between them."""
        runs = self.scores.drop_duplicates("model").groupby("family", sort=False)["model"].agg(list)
        return {str(family): models for family, models in runs.items() if len(models) >= FEWEST_REPLICATES}

    @cached_property
    def pair_accuracy(self) -> pd.DataFrame:
        return self.optional_table("pair_accuracy")

    @cached_property
    def geometry(self) -> pd.DataFrame:
        return self.optional_table("geometry")

    @cached_property
    def drift(self) -> pd.DataFrame:
        return self.optional_table("drift")

    @cached_property
    def held_out_loss(self) -> pd.DataFrame:
        return self.optional_table("held_out_loss")

    def curves(self, metric: Metric) -> list[ProbeCurves]:
        if metric.name not in self._curves:
            self._curves[metric.name] = probe_curves(self.scores, metric, self.labels)
        return self._curves[metric.name]

    def task_details(self, task: str) -> dict[str, Any]:
        """What provenance.json records of a task."""
        return next((record for record in self.provenance["tasks"] if record["name"] == task), {})

    @cached_property
    def checkpoint_times(self) -> dict[tuple[str, str], tuple[Any, Any]]:
        """The step and the tokens, by model and checkpoint."""
        points = self.points.drop_duplicates(["model", "checkpoint"]).to_dict("records")
        return {(point["model"], point["checkpoint"]): (point["step"], point["tokens"]) for point in points}

    def suite_of(self, task: str | None) -> str | None:
        return self.task_details(str(task)).get("suite")

    @cached_property
    def task_sizes(self) -> dict[str, int]:
        """Each task's number of rows."""
        return {str(task): int(rows) for task, rows in self.labels.groupby("task")["rows"].sum().items()}

    def cached_table(self, name: str) -> pd.DataFrame:
        """As `optional_table`, for one that many figures read. Callers must not change it."""
        if name not in self._tables:
            self._tables[name] = self.optional_table(name)
        return self._tables[name]

    def optional_table(self, name: str) -> pd.DataFrame:
        """Read a table that older results lack. If it is absent, return an empty one."""
        path = self.path / f"{name}.parquet"
        return read_table(path) if path.exists() else pd.DataFrame(columns=list(COLLECTED_COLUMNS[name]))

    @cached_property
    def folds(self) -> pd.DataFrame:
        return read_table(self.path / "folds.parquet")

    @cached_property
    def labels(self) -> pd.DataFrame:
        return read_table(self.path / "labels.parquet")

    @cached_property
    def models(self) -> pd.DataFrame:
        return read_table(self.path / "models.parquet")

    def blocks(self, probe: str, checkpoints: Iterable[str]) -> pd.DataFrame:
        """One probe's blocks at some checkpoints, and the bag of words'. The whole table has millions of rows."""
        file = pq.ParquetFile(self.path / "blocks.parquet")
        wanted = pa.array([*checkpoints, None], pa.string())
        kept = [
            batch.filter(pc.and_(pc.equal(batch["probe"], probe), pc.is_in(batch["checkpoint"], wanted)))
            for batch in file.iter_batches()
        ]
        frame: pd.DataFrame = pa.Table.from_batches(kept, file.schema_arrow).to_pandas()
        return frame
