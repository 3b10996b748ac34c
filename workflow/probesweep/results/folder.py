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
from probesweep.results.schema import BLOCKS, read_table

CELL = ["model", "checkpoint", "layer", "task", "probe", "control", "seed"]


class ResultsFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        provenance = read_record(path / "provenance.json")
        if provenance is None:
            raise ProbesweepError(f"{path / 'provenance.json'} is missing or damaged. Run the study again.")
        self.provenance: dict[str, Any] = provenance
        self.partial = bool(provenance["partial"])

    @cached_property
    def scores(self) -> pd.DataFrame:
        path = self.path / "scores.parquet"
        scores = read_table(path)
        if repeats := scores.duplicated(CELL).sum():
            raise ProbesweepError(
                f"{path} repeats {repeats} cell(s), which would be averaged as if they were seeds. "
                "Delete it and run the study again."
            )
        return scores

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
