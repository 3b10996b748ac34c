"""Reading a results folder: the tables that everything else is derived from."""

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
from probesweep.results.intervals import seed_mean_bounds
from probesweep.results.onset_columns import FAMILY_ONSETS, ONSETS
from probesweep.results.replicates import FEWEST_REPLICATES
from probesweep.results.samples import CELL, DEVIATIONS, Samples
from probesweep.results.schema import BLOCKS, CHECKPOINT_KEYS, DRIFT, GEOMETRY, PAIR_ACCURACY, read_table
from probesweep.results.timeline import Timeline, timelines

LATER_COLUMNS = ["family", "compression_low", "compression_high", "compression_given", "bits_saved"]  # than format 1


class ResultsFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        provenance = read_record(path / "provenance.json")
        if provenance is None:
            raise ProbesweepError(f"{path / 'provenance.json'} is missing or damaged. Run the study again.")
        self.provenance: dict[str, Any] = provenance
        self.partial = bool(provenance["partial"])

    @cached_property
    def _stored_scores(self) -> pd.DataFrame:
        path = self.path / "scores.parquet"
        scores = read_table(path)
        if repeats := scores.duplicated(CELL).sum():
            raise ProbesweepError(
                f"{path} repeats {repeats} cell(s), which would be averaged as if they were seeds. "
                "Delete it and run the study again."
            )
        return scores.reindex(columns=scores.columns.union(LATER_COLUMNS, sort=False))

    @cached_property
    def scores(self) -> pd.DataFrame:
        """With `mean_low` and `mean_high`, the interval of the mean compression over the cell's seeds."""
        return self._stored_scores.assign(**seed_mean_bounds(self._stored_scores, self.samples))

    @cached_property
    def samples(self) -> Samples:
        return Samples(self._stored_scores, self._optional("deviations", [*CELL, *DEVIATIONS]))

    @cached_property
    def timelines(self) -> dict[str, Timeline]:
        return timelines(self._stored_scores)

    @cached_property
    def families(self) -> dict[str, list[str]]:
        """The runs of each family that has enough of them to show their spread."""
        runs = self.scores.drop_duplicates("model").groupby("family", sort=False)["model"].agg(list)
        return {str(family): models for family, models in runs.items() if len(models) >= FEWEST_REPLICATES}

    @cached_property
    def pair_accuracy(self) -> pd.DataFrame:
        return self._optional("pair_accuracy", PAIR_ACCURACY.names)

    @cached_property
    def geometry(self) -> pd.DataFrame:
        return self._optional("geometry", GEOMETRY.names)

    @cached_property
    def drift(self) -> pd.DataFrame:
        return self._optional("drift", DRIFT.names)

    @cached_property
    def held_out_loss(self) -> pd.DataFrame:
        keys = [name for name, _ in CHECKPOINT_KEYS if name != "task"]
        return self._optional("held_out_loss", [*keys, "predicted", "loss", "loss_low", "loss_high"])

    @cached_property
    def onsets(self) -> pd.DataFrame:
        return self._optional("onsets", ONSETS.names)

    @cached_property
    def family_onsets(self) -> pd.DataFrame:
        return self._optional("family_onsets", FAMILY_ONSETS.names)

    def _optional(self, name: str, columns: list[str]) -> pd.DataFrame:
        """A table that results in format 1 lack."""
        path = self.path / f"{name}.parquet"
        return read_table(path) if path.exists() else pd.DataFrame(columns=columns)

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
        """One probe's blocks at some checkpoints or at none. The whole table has millions of rows."""
        wanted = pa.array([*checkpoints, None], pa.string())
        kept = [
            batch.filter(pc.and_(pc.equal(batch["probe"], probe), pc.is_in(batch["checkpoint"], wanted)))
            for batch in pq.ParquetFile(self.path / "blocks.parquet").iter_batches()
        ]
        frame: pd.DataFrame = (pa.Table.from_batches(kept) if kept else BLOCKS.empty_table()).to_pandas()
        return frame
