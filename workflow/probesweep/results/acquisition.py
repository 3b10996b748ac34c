"""The order in which each model, or family of runs, learns its tasks."""

import pandas as pd

from probesweep.results.folder import ResultsFolder

CURVES = ["subject", "probe", "task"]


def subject_onsets(results: ResultsFolder) -> pd.DataFrame:
    """Each layer's onset, with a `subject`: a family in place of its runs wherever they can be tested together.

    `time`, `time_low` and `time_high` put a subject's onsets in order, whether or not its steps are known.
    """
    families = results.family_onsets.dropna(subset="method")
    keys = ["family", "probe", "task"]
    pooled = pd.MultiIndex.from_frame(results.onsets[keys]).isin(
        list(families[keys].itertuples(index=False, name=None))
    )
    models, lines = results.onsets[~pooled], results.timelines
    models, families = models.assign(subject=models["model"], runs=1), families.assign(subject=families["family"])
    for end in ("", "_low", "_high"):
        checkpoints = zip(models["model"], models[f"onset_checkpoint{end}"], strict=True)
        models[f"time{end}"] = pd.array([lines[model].times.get(name) for model, name in checkpoints], "Int64")
        families[f"time{end}"] = families[f"onset_step{end}"].astype("Int64")
    return pd.concat([families, models], ignore_index=True)


def acquisition_order(results: ResultsFolder) -> pd.DataFrame:
    """A row per subject, probe and task that is learnt, earliest first, with its `rank`.

    A task's onset is that of the layer that rises highest. The earliest of all layers would be early by luck.
    """
    learnt = subject_onsets(results).dropna(subset="time")
    best = learnt.loc[learnt["peak"].astype(float).groupby([learnt[key] for key in CURVES], sort=False).idxmax()]
    together = best.groupby(["subject", "probe"], sort=False)
    ranked = best.assign(part=together.ngroup(), rank=together["time"].rank(method="min").astype(int))
    return ranked.sort_values(["part", "rank", "time_high"], kind="stable").drop(columns="part").reset_index(drop=True)
