"""`probesweep compare`: whether a rerun reproduces a result."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from probesweep.errors import ProbesweepError
from probesweep.probes.kinds import probe_class
from probesweep.results.metrics import HELD_OUT_METRICS, METRICS, SCORE_METRICS
from probesweep.results.replicates import CELL
from probesweep.results.schema import COLLECTED_COLUMNS, read_table

CODE_COLUMNS = [metric.name for metric in SCORE_METRICS if metric.from_code]
HELD_OUT_COLUMNS = [metric.name for metric in HELD_OUT_METRICS]
# Every metric but those of the code. The tables of earlier releases lack some.
OTHER_METRICS = [name for name, metric in METRICS.items() if not metric.from_code]
# These and the ends of intervals follow the scores, so across hardware they need no tolerance of their own.
DERIVED_COLUMNS = ["beat_prior", "bits_saved", "test_bits_saved", "long_vectors"]
# The probability of mistaking noise for a systematic shift, over all the groups of cells that are tested.
FALSE_ALARM_RATE = 1e-3
NEAR_CHANCE = 1.25  # times compression_prior, in either run


@dataclass(frozen=True)
class ReproductionCheck:
    cells: int
    mismatches: list[str]
    cross_hardware: bool
    unstable_cells: list[str]

    @property
    def agrees(self) -> bool:
        return not self.mismatches

    def __str__(self) -> str:
        if self.agrees:
            how = "agree within noise" if self.cross_hardware else "are identical"
            notes = [f"- Unstable, so report it only as a mean over seeds: {cell}." for cell in self.unstable_cells]
            return "\n".join([f"Reproduced: {self.cells} cells {how}.", *notes])
        hint = [] if self.cross_hardware else ["For runs on different hardware, add --cross-hardware."]
        return "\n".join(["Not reproduced.", *(f"- {mismatch}" for mismatch in self.mismatches), *hint])


def _read_scores(path: Path) -> pd.DataFrame:
    """The scores, indexed by a description of each cell."""
    table = read_table(path / "scores.parquet" if path.is_dir() else path)
    for column in (*CELL, "probe_kind", *CODE_COLUMNS, "compression_prior", *HELD_OUT_COLUMNS):
        if column not in table:
            raise ProbesweepError(f"{path} lacks the column '{column}'. Give a study's scores.parquet.")
    if table.empty or table.duplicated(CELL).any():
        fault = "no cells" if table.empty else "a cell twice"
        raise ProbesweepError(f"{path} has {fault}. Give a study's scores.parquet, as it was written.")
    names = []
    # pandas turns whole numbers into floats when a user filters a table with nulls and saves it.
    for cell in table[CELL].convert_dtypes().to_dict("records"):
        names.append(", ".join(f"{key} {value!r}" for key, value in cell.items() if pd.notna(value)))
    return table.set_axis(names)


def shared_cells(a: Path, b: Path) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The cells that both tables have, in the same order, and a message for each table that has others."""
    first = _read_scores(a)
    second = _read_scores(b)
    shared = first.index.intersection(second.index)
    mismatches = []
    for path, table in ((a, first), (b, second)):
        extra = table.index.difference(shared)
        if len(extra):
            mismatches.append(f"{len(extra)} cells are only in {path}, such as {extra[0]}.")
    return first.loc[shared], second.loc[shared], mismatches


def differences(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Log ratios for the measures of the code, and plain differences for the held-out metrics."""
    code = list(CODE_COLUMNS)
    if "compression_given" in first and "compression_given" in second:
        code.append("compression_given")
    ratios = pd.DataFrame(np.log(second[code].astype(float) / first[code].astype(float)))
    others = [name for name in OTHER_METRICS if name in first and name in second and name not in DERIVED_COLUMNS]
    return ratios.join(second[others].astype(float) - first[others].astype(float))


def _tolerances(scores: pd.DataFrame) -> pd.DataFrame:
    """The fields of each cell's `Tolerance`."""
    kinds = scores["probe_kind"]
    by_kind = {kind: asdict(probe_class(kind).tolerance) for kind in kinds.unique()}
    table = pd.DataFrame.from_dict(by_kind, orient="index")
    return table.loc[kinds].set_axis(scores.index)


def _unstable_cells(first: pd.DataFrame, second: pd.DataFrame, changes: pd.DataFrame) -> "pd.Series[bool]":
    """The cells that exceed their tolerance but are accepted: they are few, and their probe's noise explains them."""
    limit = _tolerances(first)
    kinds = first["probe_kind"]
    code = changes[CODE_COLUMNS].abs().max(axis=1)
    metric = changes[HELD_OUT_COLUMNS].abs().max(axis=1)
    outliers = (code > limit["code"]) | (metric > limit["metric"])
    allowed = np.ceil(limit["outlier_share"].groupby(kinds).transform("sum") - 1e-9)
    few = outliers.groupby(kinds).transform("sum") <= allowed
    near_chance = np.minimum(first["compression"], second["compression"]) < NEAR_CHANCE * first["compression_prior"]
    explained = np.where(
        near_chance,
        code <= limit["outlier_code_near_chance"],
        (code <= limit["outlier_code"]) & (metric <= limit["metric"]),
    )
    unstable: pd.Series[bool] = outliers & explained & few
    return unstable


def _shared_shifts(first: pd.DataFrame, changes: pd.DataFrame) -> Iterator[str]:
    """Noise averages out, so a change that is tolerable in one cell can be too large as the mean of many."""
    groups = []
    for keys in (["probe"], ["probe", "model"], ["probe", "task"]):
        groups += [(names, cells) for names, cells in first.groupby(keys) if len(cells) >= 3]
    reported = set()
    for names, cells in groups:
        for column in changes.columns.intersection(["compression", "accuracy", "r2"]):
            change = changes.loc[cells.index, column].dropna()
            if len(change) < 3 or (names[0], column) in reported:
                continue
            critical = stats.t.isf(FALSE_ALARM_RATE / (4 * len(groups)), len(change) - 1)
            noise = critical * float(change.std()) / len(change) ** 0.5
            if abs(change.mean()) > max(noise, probe_class(cells["probe_kind"].iloc[0]).tolerance.shift):
                reported.add((names[0], column))
                which = " on ".join(map(str, names))
                yield f"The {len(change)} cells of {which} share a shift in {column} of {change.mean():+.2%}."


def compare_scores(a: Path, b: Path, cross_hardware: bool = False) -> ReproductionCheck:
    first, second, mismatches = shared_cells(a, b)
    if first.empty:
        return ReproductionCheck(0, mismatches, cross_hardware, [])
    changes = differences(first, second)
    unstable = _unstable_cells(first, second, changes) if cross_hardware else pd.Series(False, first.index)
    for column in COLLECTED_COLUMNS["scores"]:
        if column == "study" or column not in first or column not in second:
            continue
        if cross_hardware and (column in DERIVED_COLUMNS or column.endswith(("_low", "_high"))):
            continue
        if cross_hardware and column in changes:
            tolerance = _tolerances(first)["metric" if column in OTHER_METRICS else "code"]
            same = changes[column].abs() <= tolerance.mask(unstable, math.inf)
        elif cross_hardware and column.endswith("_prior"):
            same = (first[column] - second[column]).abs() <= 1e-9
        else:
            same = (first[column] == second[column]).fillna(False).astype(bool)
        differs = ~(same | (first[column].isna() & second[column].isna()))
        if differs.any():
            cell = str(differs.idxmax())
            values = f"{first.loc[cell, column]!s} against {second.loc[cell, column]!s}"
            mismatches.append(f"{column} differs in {differs.sum()} of {len(first)} cells, such as {cell}: {values}.")
    if cross_hardware:
        mismatches += _shared_shifts(first, changes)
    return ReproductionCheck(len(first), mismatches, cross_hardware, list(unstable.index[unstable]))
