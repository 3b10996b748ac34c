"""SYNTHETIC results folders for the tests. The numbers come from formulas: no model was probed."""

import itertools
import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from probesweep.formats import write_record
from probesweep.layers import layer_group
from probesweep.probes.variance import BUCKETS, REPEATS
from probesweep.products.probe_scores import CELL_COLUMNS
from probesweep.results.replicates import with_intervals_across_seeds
from probesweep.results.schema import COLLECTED_COLUMNS, write_table
from probesweep.store.parquet import schema_of

PYTHIA_STEPS = [0, *(2**power for power in range(10)), *range(1000, 143001, 1000)]
ALL_CONTROLS = ("shuffled_labels", "bag_of_words", "untrained")
KEYS = list(CELL_COLUMNS)
TRAIN_ROWS = [0, 4, 8, 16, 32, 64, 128, 250, 500, 1000, 2000, 4000]


@dataclass
class Model:
    name: str = "small"
    n_layers: int = 4
    steps: list = field(default_factory=lambda: [0, 10, 100])  # [None] is one checkpoint, `main`
    tokens_per_step: int | None = 1000
    layers: list | None = None
    family: str | None = None
    pace: float = 1  # the greater, the sooner it learns


@dataclass
class Task:
    name: str = "agreement"
    gain: float = 6.0  # over chance, at the best layer after training
    bag_of_words: float = 0.02  # likewise
    labels: tuple = (2000, 2000)
    pace: float = 1


def make_scores(models=None, tasks=None, probes=None, seeds=(0,), controls=(), noise=0.03) -> pd.DataFrame:
    """`probes` maps names to kinds."""
    rows = []
    tasks, probes = tasks or [Task()], probes or {"ridge": "ridge"}
    for model, task in itertools.product(models or [Model()], tasks):
        for layer in model.layers or range(model.n_layers + 1):
            place = {
                "model": model.name,
                "family": model.family,
                "layer": layer,
                "n_layers": model.n_layers,
                "layer_group": layer_group(layer, model.n_layers),
                "pooling": "mean",
                "dtype": "float32",
                "task": task.name,
            }
            height = task.gain * (0.05 + 0.95 * math.sin(2.6 * layer / model.n_layers))
            for step in model.steps:
                progress = 1 if step is None else step / (step + (max(model.steps) / 50 + 1) / model.pace / task.pace)
                when = {
                    "checkpoint": "main" if step is None else f"step{step}",
                    "step": step,
                    "tokens": None if None in (step, model.tokens_per_step) else step * model.tokens_per_step,
                }
                rows.append({**place, **when, "control": "none", "lead": height * progress})
                rows.append({**place, **when, "control": "shuffled_labels", "lead": -0.004})
                rows.append({**place, **when, "control": "control_task", "lead": 0.3})
            rows.append({**place, "checkpoint": "untrained", "control": "untrained", "lead": 0.08 * height})
    rows += [{"task": task.name, "control": "bag_of_words", "lead": task.bag_of_words} for task in tasks]
    runs = pd.DataFrame(
        [(probe, kind, seed) for probe, kind in probes.items() for seed in seeds],
        columns=["probe", "probe_kind", "seed"],
    )
    cells = pd.DataFrame(rows)
    cells = cells[cells["control"].isin(["none", *controls])].merge(runs, how="cross")
    return _with_scores(cells, tasks, noise)


def _with_scores(cells: pd.DataFrame, tasks: list[Task], noise: float) -> pd.DataFrame:
    shares = {task.name: np.array(task.labels) / sum(task.labels) for task in tasks}
    classes = cells["task"].map({name: len(p) for name, p in shares.items()})
    prior = np.log2(classes) / cells["task"].map({name: -p @ np.log2(p) for name, p in shares.items()})
    commonest = cells["task"].map({name: p.max() for name, p in shares.items()})
    lead = cells["lead"] * (1 + np.random.default_rng(0).normal(0, noise, len(cells)))
    accuracy = commonest + (1 - commonest) * lead / (1.5 + lead)
    coded = cells["probe_kind"] != "cv"
    compression = (prior + lead).where(coded)
    scores = cells.assign(
        study="synthetic",
        fingerprint="synthetic",
        n=4000,
        n_classes=classes,
        codelength=4000 * np.log2(classes) / compression,
        compression=compression,
        compression_prior=prior.where(coded),
        compression_chance=prior.where(coded),
        effective_groups=4000.0,
        long_vectors=0,
        compression_nats=compression / math.log(2),
        accuracy=accuracy,
        f1_macro=accuracy - 0.06,
        f1_weighted=accuracy - 0.02,
        qwk=(accuracy - 0.2).where(classes > 2),
        accuracy_prior=commonest,
        beat_prior=(lead > 0).astype("boolean").where(coded),
    )
    whole = dict.fromkeys(["step", "tokens", "layer", "n_layers", "long_vectors"], "Int64")
    return scores.reindex(columns=list(COLLECTED_COLUMNS["scores"])).astype(whole | {"family": object})


def make_blocks(scores: pd.DataFrame) -> pd.DataFrame:
    cuts = pd.DataFrame({"train_rows": TRAIN_ROWS[:-1], "rows": np.diff(TRAIN_ROWS)})
    blocks = scores[scores["probe_kind"] != "cv"].merge(cuts.reset_index(names="block"), how="cross")
    learnt = blocks["train_rows"] / (blocks["train_rows"] + 60)
    bits = blocks["rows"] * np.log2(blocks["n_classes"]) * (1 - learnt + learnt / blocks["compression"])
    return blocks.assign(bits=bits)[list(COLLECTED_COLUMNS["blocks"])]


def make_folds(scores: pd.DataFrame) -> pd.DataFrame:
    """Three folds at the cell's mean and 0.01 x (seed + 1) either side, which is their standard deviation."""
    folds = scores[scores["probe_kind"] == "cv"].merge(pd.DataFrame({"fold": range(3)}), how="cross")
    for metric in ("accuracy", "f1_macro", "f1_weighted", "qwk"):
        folds[metric] += 0.01 * (folds["seed"] + 1) * (folds["fold"] - 1)
    return folds.assign(rows=1333)[list(COLLECTED_COLUMNS["folds"])]


def make_deviations(scores: pd.DataFrame, error: float) -> pd.DataFrame:
    """Each log score has about this standard error, and shares none of it with another."""
    coded = scores[scores["accuracy"].notna() & (error > 0)]
    draws = np.random.default_rng(1).normal(0, error / math.sqrt(BUCKETS + REPEATS), (len(coded), BUCKETS + REPEATS))
    own = [row[:BUCKETS] if kind == "mlp" else row for row, kind in zip(draws, coded["probe_kind"], strict=True)]
    return coded[KEYS].assign(
        deviations=pd.Series(own, coded.index, object),
        prior_deviations=pd.Series([0 * row for row in own], coded.index, object),
    )


def _with_intervals(scores: pd.DataFrame, deviations: pd.DataFrame, error: float) -> pa.Table:
    margin = np.exp(2 * error) if error else math.nan
    alone = scores["compression"].where(scores["probe_kind"] != "mlp")
    scores = scores.reindex(columns=list(COLLECTED_COLUMNS["scores"])).assign(
        compression_low=alone / margin, compression_high=alone * margin
    )
    for name in ("accuracy", "pair_accuracy"):
        scores[f"{name}_low"] = scores[f"{name}_low"].fillna(scores[name] / margin)
        scores[f"{name}_high"] = scores[f"{name}_high"].fillna((scores[name] * margin).clip(upper=1))
    tables = (
        pa.Table.from_pandas(table, schema_of(COLLECTED_COLUMNS[name]), preserve_index=False)
        for name, table in {"scores": scores, "deviations": deviations}.items()
    )
    return with_intervals_across_seeds(*tables)


def write_folder(folder: Path, scores: pd.DataFrame, tasks=None, error=0.02, spans=False, **provenance) -> Path:
    """With an `error` of 0 there are no intervals, as in format 1."""
    deviations = make_deviations(scores, error)
    counts = {task.name: task.labels for task in tasks or ()}
    labels = [
        ("synthetic", task, str(label), rows, None)
        for task in scores["task"].unique()
        for label, rows in enumerate(counts.get(task, Task.labels))
    ]
    checkpoints = scores[scores["control"] == "none"].drop_duplicates(["model", "checkpoint"])
    models = [
        ("synthetic", row.model, 10**6 * row.n_layers, row.n_layers, 64, "cpu", 2.5, 1.0, 0)
        for row in checkpoints.drop_duplicates("model").itertuples()
    ]
    for name, table in {
        "scores": _with_intervals(scores, deviations, error),
        "deviations": deviations,
        "blocks": make_blocks(scores),
        "folds": make_folds(scores),
        "labels": pd.DataFrame(labels, columns=list(COLLECTED_COLUMNS["labels"])),
        "models": pd.DataFrame(models, columns=list(COLLECTED_COLUMNS["models"])),
    }.items():
        write_table(folder / f"{name}.parquet", table, COLLECTED_COLUMNS[name])
    record = {
        "name": "SYNTHETIC test data",
        "partial": False,
        "missing": [],
        "warnings": [],
        "created": "2000-01-01T00:00:00+00:00",
        "study": {"name": "synthetic"},
        "packages": {"probesweep": "0"},
        "tasks": [
            {"name": task, "has_spans": spans, "sources": {"none.csv": "0" * 64}} for task in scores["task"].unique()
        ],
        "checkpoints": [
            {"model": row.model, "checkpoint": row.checkpoint, "commit": None, "devices": ["cpu"]}
            for row in checkpoints.itertuples()
        ],
    }
    write_record(folder / "provenance.json", record | provenance)
    return folder


def write_paper_size(folder: Path, seeds=(0,)) -> Path:
    models = [Model(f"synthetic-{layers}", layers, PYTHIA_STEPS, 2_097_152) for layers in (6, 12, 24)]
    tasks = [
        Task("causative", 2.5, 0.4),
        Task("coordinate_structures", 12),
        Task("passive", 6, 8),
        Task("mix", 0.05),
        Task("humor", 4, 2.5),
    ]
    scores = make_scores(models, tasks, {"paper": "mlp", "ridge": "ridge"}, seeds, ALL_CONTROLS)
    return write_folder(folder, scores, tasks)
