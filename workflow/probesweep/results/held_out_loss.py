"""The held-out losses of the models that a study trained, and whether its cells come from those same runs."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import stdtrit

from probesweep.fingerprint import file_sha256
from probesweep.formats import read_record
from probesweep.results.schema import CHECKPOINT_KEYS, REAL, TEXT, WHOLE
from probesweep.results.subjects import Subject
from probesweep.store.checkpoints import Checkpoint
from probesweep.store.locks import read_lock
from probesweep.store.resolved import ResolvedStudy
from probesweep.training import HELD_OUT_FILE

HELD_OUT_LOSS = pa.schema(
    [
        *(key for key in CHECKPOINT_KEYS if key[0] != "task"),
        ("objective", TEXT),
        ("predicted", TEXT),
        *((name, REAL) for name in ("loss", "loss_low", "loss_high")),
        ("predictions", WHOLE),
    ]
)


def loss_with_interval(nats: list[float], predictions: list[int]) -> dict[str, Any]:
    """From each paragraph's sums. The paragraph is the unit that is sampled, since its tokens are alike."""
    sums, counts = np.array(nats), np.array(predictions)
    loss, n = sums.sum() / counts.sum(), np.count_nonzero(counts)
    if n < 2:
        return {"loss": loss, "predictions": counts.sum()}
    half = stdtrit(n - 1, 0.975) * math.sqrt(n / (n - 1) * ((sums - loss * counts) ** 2).sum()) / counts.sum()
    return {"loss": loss, "loss_low": max(loss - half, 0), "loss_high": loss + half, "predictions": counts.sum()}


def _trained(resolved: ResolvedStudy, subjects: list[Subject]) -> Iterator[tuple[Subject, Checkpoint]]:
    for subject in subjects:
        if (c := subject.checkpoint) and c.model in resolved.trainings and subject.extractions and c.step is not None:
            yield subject, c


def retrained(resolved: ResolvedStudy, subjects: list[Subject]) -> Iterator[tuple[list[Subject], str, bool]]:
    """A run that was deleted is trained again when it is needed, and on other hardware its weights then differ."""
    locks = {model: read_lock(resolved.store.lock(training.key)) for model, training in resolved.trainings.items()}
    for subject, checkpoint in _trained(resolved, subjects):
        lock = locks[checkpoint.model]
        if lock and lock.hashes.get(f"{checkpoint.name}/model.safetensors") != subject.recorded("weights_sha256"):
            cure = "Run Snakemake with `--forcerun extract`."
            yield [subject], f"The stored cells of {checkpoint} come from an earlier training of it. {cure}", True


def held_out_losses(resolved: ResolvedStudy, subjects: list[Subject]) -> tuple[pa.Table, list[str]]:
    """The table, and warnings."""
    rows, warnings = [], {}
    for subject, checkpoint in _trained(resolved, subjects):
        if not (training := resolved.trainings[checkpoint.model]).corpus:
            continue
        path = checkpoint.encoder.weights.folder / HELD_OUT_FILE
        lock = read_lock(resolved.store.lock(training.key))
        is_whole = lock and path.exists() and lock.hashes[f"{checkpoint.name}/{path.name}"] == file_sha256(path)
        if not is_whole or (record := read_record(path)) is None:
            warnings[checkpoint.model] = (
                f"model '{checkpoint.model}': held_out_loss lacks checkpoints, since its run in the store is missing "
                "or damaged. `--forcerun extract` trains it again."
            )
            continue
        keys = subject.keys(resolved.study.name, "") | {"objective": training.recipe.objective}
        rows += [keys | {"predicted": name} | loss_with_interval(**sums) for name, sums in record["losses"].items()]
    return pa.Table.from_pylist(rows, HELD_OUT_LOSS), list(warnings.values())
