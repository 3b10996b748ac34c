"""Setting two cells of one task side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from probesweep.errors import ProbesweepError, suggestion
from probesweep.probes.interval import LEVEL
from probesweep.results.folder import ResultsFolder
from probesweep.results.replicates import FEWEST_REPLICATES, Replicates, log_ratio
from probesweep.results.samples import CELL, Samples, padded, positions

KEYS = [*CELL, "step", "tokens"]
# A control that is not run at each of these is the same for all their values.
LACKS = {
    "untrained": ["checkpoint", "step", "tokens"],
    "bag_of_words": ["model", "checkpoint", "step", "tokens", "layer"],
}


@dataclass(frozen=True)
class Ratio:
    """Of two means over seeds. The interval and the p-value are NaN where the cells do not show their noise."""

    ratio: float
    low: float
    high: float
    p_value: float

    @classmethod
    def of(cls, first: Replicates, second: Replicates) -> "Ratio":
        change, variance = log_ratio(first, second)
        margin = variance.margin()
        ratio, low, high = np.exp([change, change - margin, change + margin]).tolist()
        return cls(ratio, low, high, float(variance.p_value(change)))

    @property
    def tested(self) -> bool:
        return not np.isnan(self.p_value)

    def exceeds_one(self, tests: int = 1) -> bool:
        """Whether it does so significantly, as the pick of `tests` ratios."""
        return self.ratio > 1 and self.p_value * tests < LEVEL


def by_seed(samples: Samples, metric: str, first: pd.DataFrame, second: pd.DataFrame) -> tuple[Replicates, Replicates]:
    """Two cells' rows of the scores, at the seeds that both have. Two single rows are paired whatever their seeds."""
    if len(first) == len(second) == 1:
        second = second.assign(seed=first["seed"].iloc[0])
    seeds = sorted(set(first["seed"]) & set(second["seed"]))
    return samples.take(positions(first, seed=seeds), metric), samples.take(positions(second, seed=seeds), metric)


def compare_stored(folder: Path, first: Any, second: Any, shared: dict[str, Any]) -> dict[str, Any]:
    results = ResultsFolder(folder)
    one = _select(results.scores, first, shared)
    if second == "chance":
        rows = positions(one, seed=None)
        return _comparison(results.samples.take(rows), results.samples.chance(rows))
    other = _select(results.scores, second, shared)
    if len(tasks := {*one["task"], *other["task"]}) > 1:
        raise ProbesweepError(
            f"Cells are paired on the rows of one task, and these are of {' and '.join(sorted(tasks))}."
        )
    return _comparison(*by_seed(results.samples, "compression", one, other))


def _select(scores: pd.DataFrame, own: Any, shared: dict[str, Any]) -> pd.DataFrame:
    if not isinstance(own, Mapping):
        raise ProbesweepError(f"Pick a cell by its keys, as in {{'layer': 3}}, and not by {own!r}.")
    keys = {"control": "none", **shared, **own}
    for key, value in keys.items():
        if key not in KEYS:
            raise ProbesweepError(f"{key!r} is no key of a cell. {suggestion(str(key), KEYS)}")
        if not pd.api.types.is_scalar(value):
            raise ProbesweepError(f"`{key}` takes one value, not {value!r}.")
        if key in LACKS.get(keys["control"], []):
            continue
        if not (found := scores[key].isin([value])).any():
            raise ProbesweepError(f"No such cell has {key} {value!r}. They have: {_values(scores[key])}.")
        scores = scores[found]
    for key in CELL:
        if key != "seed" and scores[key].nunique() > 1:
            raise ProbesweepError(f"Several cells fit. Choose a `{key}` from: {_values(scores[key])}.")
    return scores


def _values(column: "pd.Series[Any]") -> str:
    values = [str(value) for value in column.dropna().unique()]
    return ", ".join(values if len(values) <= 12 else [*values[:8], "...", values[-1]]) or "none"


def compare_scored(first: Any, second: Any, shared: dict[str, Any]) -> dict[str, Any]:
    sides = [[side] if isinstance(side, Mapping) else side for side in (first, first if second == "chance" else second)]
    if shared or not all(
        isinstance(side, Sequence) and side and all(isinstance(one, Mapping) and "deviations" in one for one in side)
        for side in sides
    ):
        raise ProbesweepError("Compare what `score` returned, or give the `results` folder that these keys refer to.")
    if len(sides[0]) != len(sides[1]):
        raise ProbesweepError("Give both sides the same seeds, in the same order.")
    if len({one["n_classes"] for side in sides for one in side}) > 1:
        raise ProbesweepError("Cells are paired on the rows of one task, and these differ in their classes.")
    if any(len({one["compression"] for one in side}) == 1 < len(side) for side in sides):
        raise ProbesweepError("The scores in a list must come from different seeds, and these are all the same.")

    def gathered(side: Sequence[Mapping[str, Any]], value: str, deviations: str) -> Replicates:
        values = np.array([one[value] for one in side], float)
        return Replicates(values, padded(one[deviations] for one in side).astype(float))

    other = ("compression_prior", "prior_deviations") if second == "chance" else ("compression", "deviations")
    return _comparison(gathered(sides[0], "compression", "deviations"), gathered(sides[1], *other))


def _comparison(first: Replicates, second: Replicates) -> dict[str, Any]:
    ratio = Ratio.of(first, second)
    if np.isnan(ratio.ratio):
        raise ProbesweepError(
            "These cells have no compression at a common seed. Cross-validated probes never have one."
        )
    if np.isnan([first.deviations[:, 0], second.deviations[:, 0]]).any():
        raise ProbesweepError("These cells were scored without what an interval needs. Run the study again.")
    if not ratio.tested:
        raise ProbesweepError(
            f"A trained probe needs {FEWEST_REPLICATES} seeds to show its noise, and these cells have "
            f"{len(first.values)}. Add seeds, or use `ridge`."
        )
    return {
        "first": float(first.mean),
        "second": float(second.mean),
        "ratio": ratio.ratio,
        "ratio_low": ratio.low,
        "ratio_high": ratio.high,
        "p_value": ratio.p_value,
        "seeds": len(first.values),
    }
