"""Reading what a study produced."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import pandas as pd

Side = Mapping[str, Any] | Sequence[Mapping[str, Any]]


def read_scores(path: str | Path) -> "pd.DataFrame":
    """A result table, or the scores.parquet of a results folder, with whole numbers kept whole."""
    from probesweep.results.schema import read_table

    path = Path(path)
    return read_table(path / "scores.parquet" if path.is_dir() else path)


def compare_cells(
    first: Side, second: Side | Literal["chance"], results: str | Path | None = None, **shared: Any
) -> dict[str, Any]:
    """The ratio of two compressions of one task, with a 95% interval and a p-value, paired on the task's rows.

    With a `results` folder, each side is the keys that pick its cell, beside the `shared` ones; seeds are averaged.
    Without one, each side is what `score` returned for the same labels and groups, or a list of those over seeds.
    """
    from probesweep.results.paired import compare_scored, compare_stored

    if results is None:
        return compare_scored(first, second, shared)
    return compare_stored(Path(results), first, second, shared)
