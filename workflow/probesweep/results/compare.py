"""`probesweep compare`: whether a rerun reproduces a result."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from probesweep.errors import ProbesweepError
from probesweep.results.schema import HELD_OUT, SCORES, read_table

KEYS = ["model", "checkpoint", "layer", "task", "probe", "control", "seed"]
CODE = ["codelength", "compression", "compression_nats"]
METRICS = [name for name, _ in HELD_OUT]
# The chance of calling noise a shared shift, over all the groups of cells that are tested.
FALSE_ALARM = 1e-3


@dataclass(frozen=True)
class Tolerance:
    code: float  # of the log of a ratio of codelengths
    metric: float  # of a difference in accuracy, F1 or kappa
    shift: float  # a shared shift below this is rounding


# Three times the largest change that `make noise` measures, and room for `ridge` to pick a neighbouring penalty.
# docs/reproducibility.md has the figures.
TOLERANCES = {
    "mlp": Tolerance(code=0.15, metric=0.26, shift=1e-3),
    "ridge": Tolerance(code=0.01, metric=0.01, shift=1e-4),
    "cv": Tolerance(code=0, metric=0.16, shift=1e-3),
}
# The noise of `mlp` has a long tail, above all near chance, where rounding decides whether a fit takes off.
# A few cells may stray, by three times what was seen between an AMD and an Intel processor.
STRAY_SHARE = 0.04
STRAY_CODE, STRAY_CODE_NEAR_CHANCE = 0.39, 0.87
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
    ratios = pd.DataFrame(np.log(second[CODE].astype(float) / first[CODE].astype(float)))
    return ratios.join(second[METRICS].astype(float) - first[METRICS].astype(float))


def _finding(column: str, differs: "pd.Series[bool]", first: pd.DataFrame, second: pd.DataFrame) -> Iterator[str]:
    if differs.any():
        cell = str(differs.idxmax())
        values = f"{first.loc[cell, column]!s} against {second.loc[cell, column]!s}"
        yield f"{column} differs in {differs.sum()} of {len(differs)} cells, such as {cell}: {values}."


def _excused_strays(first: pd.DataFrame, second: pd.DataFrame, changes: pd.DataFrame) -> "pd.Series[bool]":
    """The `mlp` cells that pass their tolerance, if they are few, and by no more than training can explain."""
    trained, usual = first["probe_kind"] == "mlp", TOLERANCES["mlp"]
    code, metric = changes[CODE].abs().max(axis=1), changes[METRICS].abs().max(axis=1)
    strays = trained & ((code > usual.code) | (metric > usual.metric))
    few = strays.sum() <= math.ceil(STRAY_SHARE * trained.sum())
    near_chance = np.minimum(first["compression"], second["compression"]) < NEAR_CHANCE * first["compression_prior"]
    explained = np.where(near_chance, code <= STRAY_CODE_NEAR_CHANCE, (code <= STRAY_CODE) & (metric <= usual.metric))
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
            if abs(change.mean()) > max(noise, TOLERANCES[cells["probe_kind"].iloc[0]].shift):
                reported.add((names[0], column))
                which = " on ".join(map(str, names))
                yield f"The {len(change)} cells of {which} share a shift in {column} of {change.mean():+.2%}."


def compare_scores(a: Path, b: Path, cross_hardware: bool = False) -> Verdict:
    first, second, findings = paired(a, b)
    changes = differences(first, second)
    if unknown := set(first["probe_kind"]) - TOLERANCES.keys() if cross_hardware else None:
        raise ProbesweepError(f"This probesweep has no tolerance for the probe kind '{min(unknown)}'. Upgrade it.")
    excused = _excused_strays(first, second, changes)
    for column in (name for name in SCORES.names if name != "study" and name in first and name in second):
        one, other = first[column], second[column]
        if cross_hardware and column == "beat_prior":
            continue
        if cross_hardware and column in changes:
            limits = {kind: t.code if column in CODE else t.metric for kind, t in TOLERANCES.items()}
            same = changes[column].abs() <= first["probe_kind"].map(limits).mask(excused, math.inf)
        elif cross_hardware and column.endswith("_prior"):
            same = (one - other).abs() <= 1e-9
        else:
            same = (one == other).fillna(False).astype(bool)
        findings += _finding(column, ~(same | (one.isna() & other.isna())), first, second)
    if cross_hardware:
        findings += _shared_shifts(first, changes)
    return Verdict(len(first), findings, cross_hardware, list(excused.index[excused]))
