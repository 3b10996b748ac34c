"""SYNTHETIC analyses for a results folder. The numbers come from formulas: no model was run."""

import pandas as pd

from probesweep.results.derive import write_derived_tables
from probesweep.results.schema import read_table, write_table
from probesweep.study.figure_options import FigureOptions
from results.synthetic import ALL_CONTROLS, Model, Task, make_scores, write_folder, write_paper_size

POINT = ["study", "model", "family", "checkpoint", "step", "tokens", "task"]
DEMO_STEPS = [0, 10, 20, 40, 70, 100, 150, 200, 300, 450, 700, 1100]


def write_analyses(folder, scores, scorings=("causal",)):
    real = scores[(scores["control"] == "none")].drop_duplicates(["model", "checkpoint", "task", "layer"])
    real = real.reset_index(drop=True)
    progress = (real["step"] / (real["step"] + 30)).astype(float).fillna(1.0)
    run = 1 - 0.04 * pd.factorize(real["model"])[0]
    depth = (real["layer"] / real["n_layers"]).astype(float)
    layers = real[[*POINT, "layer", "n_layers", "layer_group"]]
    geometry = layers.assign(
        offset=1 + 20 * run * progress * depth**4,
        effective_rank=60 * run - 35 * progress * depth,
        mean_cosine=0.3 + 0.6 * run * progress * depth,
    )
    moved = ((1 - progress) * run * (0.3 + 0.7 * depth)).where(real["step"].notna())
    later = moved.where(real["step"].fillna(0) > 0)
    drift = layers.assign(
        cka_previous=1 - later / 3, cka_final=1 - moved, angle_previous=40 * later, angle_final=90 * moved
    )
    pairs = real[POINT].assign(accuracy=0.5 + 0.45 * run * progress).drop_duplicates(POINT)
    pairs = pairs.merge(pd.DataFrame({"scoring": scorings}), how="cross")
    accuracy = pairs["accuracy"] - 0.05 * pd.factorize(pairs["scoring"])[0]
    pairs = pairs.assign(accuracy=accuracy, accuracy_low=accuracy - 0.03, accuracy_high=accuracy + 0.02, pairs=1000)
    for name, table in {"pair_accuracy": pairs, "geometry": geometry, "drift": drift}.items():
        write_table(folder / f"{name}.parquet", table)
    return folder


def write_demo_like(folder, runs=1, tasks=None, **provenance):
    """Runs of a small model, beside a model with one checkpoint."""
    models = [Model(f"run-{run}", 6, DEMO_STEPS, family="small", pace=1 + run / 4) for run in range(runs)]
    tasks = tasks or [Task("slow", 4, pace=0.1), Task("quick", 9, 0.4), Task("never", 0, labels=(900, 100))]
    scores = make_scores([*models, Model("lone", 6, [None])], tasks, controls=ALL_CONTROLS)
    write_analyses(write_folder(folder, scores, tasks, **provenance), scores)
    write_derived_tables(folder, FigureOptions())
    return scores


def write_paper_like(folder):
    write_analyses(folder, read_table(write_paper_size(folder) / "scores.parquet"))
    write_derived_tables(folder, FigureOptions())
    return folder
