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
from probesweep.results.schema import HELD_OUT, SCORES, read_table

KEYS = ["model", "checkpoint", "layer", "task", "probe", "control", "seed"]
CODE = ["codelength", "compression", "compression_nats"]
METRICS = [name for name, _ in HELD_OUT]
# They follow from the codes, so across hardware they move with them, and have no tolerance of their own.
FOLLOWERS = ["beat_prior", "compression_low", "compression_high", "bits_saved"]
# The chance of calling noise a shared shift, over all the groups of cells that are tested.
FALSE_ALARM = 1e-3
NEAR_CHANCE = 1.25  # times compression_prior, in either run


@dataclass(frozen=True)
class Verdict:
    cells: int
    findings: list[str]
    cross_hardware: bool
    strays: list[str]

    @property
    def agrees(self) -> bool:
        return not self.findings

    def __str__(self) -> str:
        if self.agrees:
            how = "agree within noise" if self.cross_hardware else "are identical"
            strays = (f"- Unstable, so quote it only over several seeds: {cell}." for cell in self.strays)
            return "\n".join([f"Reproduced: {self.cells} cells {how}.", *strays])
        hint = [] if self.cross_hardware else ["For runs on different hardware, add --cross-hardware."]
        return "\n".join(["Not reproduced.", *(f"- {finding}" for finding in self.findings), *hint])


def _indexed(path: Path) -> pd.DataFrame:
    table = read_table(path / "scores.parquet" if path.is_dir() else path)
    if lacking := [name for name in (*KEYS, "probe_kind", *CODE, "compression_prior", *METRICS) if name not in table]:
        raise ProbesweepError(f"{path} is not a table of scores: it lacks the column '{lacking[0]}'.")
    if table.empty or table.duplicated(KEYS).any():
        raise ProbesweepError(f"{path} has {'no cells' if table.empty else 'a cell twice'}.")
    cells = zip(*(table[key].tolist() for key in KEYS), strict=True)
    names = [", ".join(f"{k} {v!r}" for k, v in zip(KEYS, cell, strict=True) if pd.notna(v)) for cell in cells]
    return table.set_axis(names)


def paired(a: Path, b: Path) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The cells that both tables have, in one order, and findings about the rest."""
    first, second = _indexed(a), _indexed(b)
    findings = [
        f"{len(alone)} cells are only in {path}, such as {alone[0]}."
        for path, alone in (
            (a, first.index.difference(second.index)),
            (b, second.index.difference(first.index)),
        )
        if len(alone)
    ]
    shared = first.index.intersection(second.index)
    return first.loc[shared], second.loc[shared], findings


def differences(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Log ratios for the columns of the code, and plain differences for the metrics."""
    code = [*CODE, *(["compression_given"] if "compression_given" in first and "compression_given" in second else [])]
    ratios = pd.DataFrame(np.log(second[code].astype(float) / first[code].astype(float)))
    return ratios.join(second[METRICS].astype(float) - first[METRICS].astype(float))


def _finding(column: str, differs: "pd.Series[bool]", first: pd.DataFrame, second: pd.DataFrame) -> Iterator[str]:
    if differs.any():
        cell = str(differs.idxmax())
        values = f"{first.loc[cell, column]!s} against {second.loc[cell, column]!s}"
        yield f"{column} differs in {differs.sum()} of {len(differs)} cells, such as {cell}: {values}."


def _tolerances(scores: pd.DataFrame) -> pd.DataFrame:
    """The fields of each cell's `Tolerance`."""
    kinds = scores["probe_kind"]
    table = pd.DataFrame.from_dict({k: asdict(probe_class(k).tolerance) for k in kinds.unique()}, orient="index")
    return table.loc[kinds].set_axis(scores.index)


def _excused_strays(first: pd.DataFrame, second: pd.DataFrame, changes: pd.DataFrame) -> "pd.Series[bool]":
    """The cells that pass their tolerance, if they are few, and by no more than their kind's noise can explain."""
    limit, kinds = _tolerances(first), first["probe_kind"]
    code, metric = changes[CODE].abs().max(axis=1), changes[METRICS].abs().max(axis=1)
    strays = (code > limit["code"]) | (metric > limit["metric"])
    few = strays.groupby(kinds).transform("sum") <= np.ceil(limit["stray_share"].groupby(kinds).transform("sum") - 1e-9)
    near_chance = np.minimum(first["compression"], second["compression"]) < NEAR_CHANCE * first["compression_prior"]
    explained = np.where(
        near_chance,
        code <= limit["stray_code_near_chance"],
        (code <= limit["stray_code"]) & (metric <= limit["metric"]),
    )
    excused: pd.Series[bool] = strays & explained & few
    return excused


def _shared_shifts(first: pd.DataFrame, changes: pd.DataFrame) -> Iterator[str]:
    """Noise has no direction, so a mean change that is small for one cell can be too large for many."""
    groups = [
        (names, cells)
        for keys in (["probe"], ["probe", "model"], ["probe", "task"])
        for names, cells in first.groupby(keys)
        if len(cells) >= 3
    ]
    reported = set()
    for names, cells in groups:
        for column in ("compression", "accuracy"):
            change = changes.loc[cells.index, column].dropna()
            if len(change) < 3 or (names[0], column) in reported:
                continue
            critical = stats.t.isf(FALSE_ALARM / (4 * len(groups)), len(change) - 1)
            noise = critical * float(change.std()) / len(change) ** 0.5
            if abs(change.mean()) > max(noise, probe_class(cells["probe_kind"].iloc[0]).tolerance.shift):
                reported.add((names[0], column))
                which = " on ".join(map(str, names))
                yield f"The {len(change)} cells of {which} share a shift in {column} of {change.mean():+.2%}."


def compare_scores(a: Path, b: Path, cross_hardware: bool = False) -> Verdict:
    first, second, findings = paired(a, b)
    changes = differences(first, second)
    if first.empty:
        return Verdict(0, findings, cross_hardware, [])
    excused = _excused_strays(first, second, changes) if cross_hardware else pd.Series(False, first.index)
    for column in (name for name in SCORES.names if name != "study" and name in first and name in second):
        one, other = first[column], second[column]
        if cross_hardware and column in FOLLOWERS:
            continue
        if cross_hardware and column in changes:
            same = changes[column].abs() <= _tolerances(first)["metric" if column in METRICS else "code"].mask(
                excused, math.inf
            )
        elif cross_hardware and column.endswith("_prior"):
            same = (one - other).abs() <= 1e-9
        else:
            same = (one == other).fillna(False).astype(bool)
        findings += _finding(column, ~(same | (one.isna() & other.isna())), first, second)
    if cross_hardware:
        findings += _shared_shifts(first, changes)
    return Verdict(len(first), findings, cross_hardware, list(excused.index[excused]))
