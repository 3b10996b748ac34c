"""Reading what a study produced."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def read_scores(path: str | Path) -> "pd.DataFrame":
    """A result table, or the scores.parquet of a results folder, with whole numbers kept whole."""
    from probesweep.results.schema import read_table

    path = Path(path)
    return read_table(path / "scores.parquet" if path.is_dir() else path)
