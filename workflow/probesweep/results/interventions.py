"""The tables of the three interventions in one form, as a grid of places in the model and checkpoints.

Each has an effect, which is measured against its control at every place, and a behaviour, which says whether the model
does the task at all.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from probesweep.probes.probe_input import Floats, Indices
from probesweep.products.induction import SEQUENCES
from probesweep.results.curves import timelines
from probesweep.results.folder import ResultsFolder
from probesweep.results.gains import Gains
from probesweep.results.metrics import ACCURACY, Metric
from probesweep.results.replicates import row_indices
from probesweep.results.score_grid import TIME_COLUMNS


def _zero(scores: pd.DataFrame, _: pd.DataFrame) -> "pd.Series[float]":
    return pd.Series(0.0, scores.index)


LOG_ODDS = Metric("log_odds", "shift in log-odds", _zero)
EXCESS = Metric("excess", "excess loss", _zero)
INDUCTION_SCORE = Metric("induction_score", "induction score", _zero)
LOSS = Metric("loss", "loss", _zero, higher_is_better=False)
LOSS_DROP = Metric("loss_drop", "drop in loss", _zero)


def copy_with_interval(rows: pd.DataFrame, column: str, name: str = "") -> pd.DataFrame:
    """Copy a column and its interval to NAME, NAME_low and NAME_high, or by default to `value`, `low` and `high`."""
    names = (name, f"{name}_low", f"{name}_high") if name else ("value", "low", "high")
    return rows.assign(**{new: rows[column + end] for new, end in zip(names, ("", "_low", "_high"), strict=True)})


def _interchange_effects(table: pd.DataFrame) -> pd.DataFrame:
    """The difference of means is the effect, since it tests a linear feature, as a probe does."""
    keys = ["model", "checkpoint", "task", "layer", "region"]
    table = table.assign(margin=table["log_odds_high"] - table["log_odds"])
    random = table.loc[table["method"] == "random", [*keys, "log_odds", "margin"]]
    rows = table[table["method"] == "means"].merge(random, on=keys, suffixes=("", "_random"))
    effect = rows["log_odds"] - rows["log_odds_random"]
    margin = np.hypot(rows["margin"], rows["margin_random"])
    rows = rows.assign(effect=effect, effect_low=effect - margin, effect_high=effect + margin, effect_chance=0.0)
    return copy_with_interval(rows, "accuracy", "behaviour").assign(behaviour_chance=rows["accuracy_prior"])


def _erasure_effects(table: pd.DataFrame) -> pd.DataFrame:
    rows = copy_with_interval(copy_with_interval(table, "excess", "effect"), "loss", "behaviour")
    return rows.assign(effect_chance=0.0, behaviour_chance=rows["loss_uniform"])


def _induction_effects(table: pd.DataFrame) -> pd.DataFrame:
    rows = copy_with_interval(copy_with_interval(table, "score", "effect"), "loss_drop", "behaviour")
    return rows.assign(task=None, effect_chance=rows["score_uniform"], behaviour_chance=0.0, effective_groups=SEQUENCES)


@dataclass(frozen=True)
class InterventionTable:
    name: str  # of its table
    place: tuple[str, ...]  # the columns that say where in the model a row is
    effect: Metric
    behaviour: Metric
    # Below these, even a significant effect is not called use, and a significant gain is not doing the task.
    smallest_effect: float
    smallest_behaviour: float
    # Adds the columns `effect` and `behaviour`, each with `_low`, `_high` and `_chance`, and has a row for each place.
    effects: Callable[[pd.DataFrame], pd.DataFrame]


INTERCHANGE = InterventionTable("interchange", ("layer", "region"), LOG_ODDS, ACCURACY, 0.2, 0.05, _interchange_effects)
ERASURE = InterventionTable("erasure", ("layer",), EXCESS, LOSS, 0.05, 0.5, _erasure_effects)
INDUCTION = InterventionTable("induction", ("layer", "head"), INDUCTION_SCORE, LOSS_DROP, 0.2, 0.5, _induction_effects)
INTERVENTIONS = (INTERCHANGE, ERASURE, INDUCTION)


@dataclass(frozen=True)
class EffectGrid:
    intervention: InterventionTable
    task: str | None
    runs: list[str]  # one model, or the runs of a family
    places: pd.DataFrame
    times: pd.DataFrame  # TIME_COLUMNS, for each checkpoint
    table: pd.DataFrame
    rows: Indices  # into the table: places x checkpoints x runs

    @classmethod
    def of(
        cls, intervention: InterventionTable, table: pd.DataFrame, runs: list[str], task: str | None
    ) -> "EffectGrid | None":
        """`table` has the effects on one task. The grid has the checkpoints and places that all the runs have."""
        time = "checkpoint" if len(runs) == 1 else "step"
        table = table[table["model"].isin(runs)].dropna(subset=time)
        table = table[table.groupby(time)["model"].transform("nunique") == len(runs)].reset_index(drop=True)
        if table.empty:
            return None
        times = table[table["model"] == runs[0]].drop_duplicates(time)
        timeline = timelines(times.assign(control="none"))[runs[0]]
        times = times.sort_values("checkpoint", key=lambda names: names.map(timeline.times))
        table["place"] = table.groupby(list(intervention.place)).ngroup()
        rows = row_indices(table, place=None, **{time: times[time]}, model=runs)
        rows = rows[(rows >= 0).all(axis=(1, 2))]
        places = table.loc[rows[:, 0, 0], list(intervention.place)]
        return cls(intervention, task, runs, places, times[list(TIME_COLUMNS)], table, rows) if len(rows) else None

    def column(self, name: str) -> Floats:
        """Places x checkpoints x runs."""
        values: Floats = self.table[name].to_numpy(float)[self.rows]
        return values

    def _gains(self, name: str) -> Gains:
        values, low, high, chance = (self.column(name + end) for end in ("", "_low", "_high", "_chance"))
        # `from_intervals` expects a probe, which is tested on half of its groups.
        return Gains.from_intervals(values, low, high, chance, 2 * self.column("effective_groups").min())

    @cached_property
    def effect(self) -> Gains:
        return replace(self._gains("effect"), smallest=self.intervention.smallest_effect)

    @cached_property
    def behaviour(self) -> Gains:
        """How much better than chance the model is. It is the same at every place, so there is one row."""
        gains = replace(self._gains("behaviour")[:1], smallest=self.intervention.smallest_behaviour)
        if self.intervention.behaviour.higher_is_better:
            return gains
        return replace(gains, estimate=gains.estimate * -1, replicates=-gains.replicates)

    def place_columns(self, index: int) -> dict[str, int]:
        return {str(name): int(value) for name, value in self.places.iloc[index].items()}


def effect_grids(results: ResultsFolder) -> Iterator[EffectGrid]:
    """For each intervention and task: the families, and then the models."""
    for intervention in INTERVENTIONS:
        table = results.cached_table(intervention.name)
        if table.empty:
            continue
        # A head's number means nothing in another run, so a family has no grid of heads.
        families = [] if intervention is INDUCTION else list(results.families.values())
        for task, rows in intervention.effects(table).groupby("task", sort=False, dropna=False):
            for runs in [*families, *([model] for model in rows["model"].unique())]:
                if grid := EffectGrid.of(intervention, rows, runs, task if isinstance(task, str) else None):
                    yield grid
