"""Pooling the runs of a family, so that they are drawn as one model whose seeds are its runs."""

import pandas as pd

# What tells the rows of one run apart, seeds aside, in whichever table has the column.
KEYS = ("model", "checkpoint", "layer", "task", "probe", "control", "scoring", "block", "fold")


class Families:
    def __init__(self, scores: pd.DataFrame) -> None:
        points = scores[scores["control"] == "none"].drop_duplicates(["model", "checkpoint"])
        self.runs: dict[str, list[str]] = {}
        self._checkpoints: dict[tuple[str, str], str] = {}  # each run's name for a shared step, to the family's
        for family, rows in points.groupby("family", sort=False):
            runs, steps = list(rows["model"].unique()), rows["step"].fillna(-1)
            at_step = rows.groupby(steps)["model"]
            shared = rows[(at_step.transform("size") == len(runs)) & (at_step.transform("nunique") == len(runs))]
            # A mean over changing runs would jump, so only shared steps count. Too few would hide the runs' curves.
            if len(runs) == 1 or 2 * len(shared) <= len(rows) or rows["n_layers"].nunique() > 1:
                continue
            taken = family not in runs and (points["model"] == family).any()
            self.runs[f"{family} (family)" if taken else str(family)] = runs
            names = shared.groupby(steps)["checkpoint"].transform("first")
            self._checkpoints |= dict(zip(zip(shared["model"], shared["checkpoint"], strict=True), names, strict=True))
            self._checkpoints |= {(run, "untrained"): "untrained" for run in runs}

    def pool(self, table: pd.DataFrame) -> pd.DataFrame:
        """Average each run over the probe's seeds, and give it its family's name and its own number as `seed`."""
        family_of = {run: family for family, runs in self.runs.items() for run in runs}
        pooled = table["model"].isin(family_of)
        if not pooled.any():
            return table
        table = table.reset_index(drop=True)
        rows = table[pooled.to_numpy()].reset_index()
        rows["checkpoint"] = [self._checkpoints.get(at) for at in zip(rows["model"], rows["checkpoint"], strict=True)]
        keys = [key for key in KEYS if key in table]
        how = {column: "mean" if rows[column].dtype == float else "min" for column in rows if column not in keys}
        rows = rows.dropna(subset="checkpoint").groupby(keys, dropna=False, sort=False).agg(how).reset_index()
        rows = rows.assign(seed=pd.factorize(rows["model"])[0], model=rows["model"].map(family_of))
        # In partial results, a point waits for all of its runs.
        whole = rows.groupby(keys, dropna=False)["seed"].transform("size") == rows["model"].map(self.size)
        return pd.concat([table[~pooled.to_numpy()], rows[whole].set_index("index")]).sort_index()

    def own_names(self, checkpoints: set[str]) -> set[str]:
        """The checkpoints, with whatever the runs themselves call them."""
        return checkpoints | {own for (_, own), name in self._checkpoints.items() if name in checkpoints}

    def size(self, model: str) -> int:
        return len(self.runs.get(model, [model]))
