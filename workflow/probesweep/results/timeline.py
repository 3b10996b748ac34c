"""The order of a model's checkpoints, and the unit in which its training is measured."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

Unit = Literal["tokens", "step", "position"]
SUFFIXES = ((10**12, "T"), (10**9, "B"), (10**6, "M"), (10**3, "k"))


@dataclass(frozen=True)
class Timeline:
    unit: Unit
    times: dict[str, int]  # by checkpoint, earliest first

    @property
    def final(self) -> str:
        return next(reversed(self.times))


def timelines(scores: pd.DataFrame) -> dict[str, Timeline]:
    """Each model's timeline, in the order of the study."""
    trained = scores[scores["control"].isin(["none", "shuffled_labels"])]
    checkpoints = trained.drop_duplicates(["model", "checkpoint"])
    return {str(model): _timeline(rows) for model, rows in checkpoints.groupby("model", sort=False)}


def _timeline(checkpoints: pd.DataFrame) -> Timeline:
    unit: Unit
    for unit in ("tokens", "step"):
        if checkpoints[unit].notna().all():
            ordered = checkpoints.sort_values(unit, kind="stable")
            return Timeline(unit, dict(zip(ordered["checkpoint"], map(int, ordered[unit]), strict=True)))
    return Timeline("position", {name: index + 1 for index, name in enumerate(checkpoints["checkpoint"])})


def count_unit(count: float) -> tuple[int, str]:
    return next(((size, suffix) for size, suffix in SUFFIXES if count >= size), (1, ""))


def short_count(count: float) -> str:
    """Three significant digits: 2097152 reads 2.1M."""
    rounded = float(f"{count:.3g}")
    size, suffix = count_unit(rounded)
    return f"{rounded / size:g}{suffix}"
