"""The tables of trained models' held-out losses, and of their gains over baselines."""

import math
from collections.abc import Sequence
from typing import Any

from probesweep.fingerprint import fingerprint
from probesweep.products.product import Found
from probesweep.products.table_keys import CHECKPOINT_COLUMNS, checkpoint_keys

_KEYS = CHECKPOINT_COLUMNS | {"objective": str, "predicted": str}
LOSS_COLUMNS = _KEYS | {"loss": float, "loss_low": float, "loss_high": float, "predictions": int}
GAIN_COLUMNS = _KEYS | {"baseline": str, "baseline_loss": float, "gain": float, "gain_low": float, "gain_high": float}


def _mean_with_interval(name: str, nats: Sequence[float], predictions: Sequence[int]) -> dict[str, Any]:
    """The mean for a prediction, from each paragraph's sums. The interval treats paragraphs as independent."""
    import numpy as np
    from scipy.special import stdtrit

    sums = np.array(nats)
    counts = np.array(predictions)
    mean = sums.sum() / counts.sum()
    n = np.count_nonzero(counts)
    if n < 2:
        return {name: mean}
    half = stdtrit(n - 1, 0.975) * math.sqrt(n / (n - 1) * ((sums - mean * counts) ** 2).sum()) / counts.sum()
    return {name: mean, f"{name}_low": mean - half, f"{name}_high": mean + half}


def loss_with_interval(nats: list[float], predictions: list[int]) -> dict[str, Any]:
    row = _mean_with_interval("loss", nats, predictions) | {"predictions": sum(predictions)}
    if "loss_low" in row:
        row["loss_low"] = max(row["loss_low"], 0)
    return row


def _keys(item: Found, study: str, predicted: str) -> dict[str, Any]:
    objective = item.product.run.recipe.objective
    return checkpoint_keys(study, item.product.checkpoint) | {"objective": objective, "predicted": predicted}


def loss_rows(found: Sequence[Found], study: str) -> list[dict[str, Any]]:
    rows = []
    for item in found:
        for predicted, sums in (item.content or {}).get("losses", {}).items():
            rows.append(_keys(item, study, predicted) | loss_with_interval(**sums))
    return rows


def _twin_key(item: Found) -> str:
    """The same for a student and for the `mlm` model that starts from the same weights and reads the same batches."""
    run = item.product.run
    settings = {
        key: value for key, value in run.recipe.settings().items() if key not in ("objective", "pretrain_steps")
    }
    return fingerprint(run.corpus.key, settings, item.product.checkpoint.step)


def gain_rows(found: Sequence[Found], study: str) -> list[dict[str, Any]]:
    """A baseline is scored on the same tokens, so the interval is that of the paired differences."""
    measured = [item for item in found if item.content]
    without_teacher = {}
    for item in measured:
        if item.product.run.recipe.objective == "mlm":
            without_teacher[_twin_key(item)] = item.content["losses"]

    rows = []
    for item in measured:
        is_student = item.product.run.recipe.objective == "distill"
        twin = without_teacher.get(_twin_key(item), {}) if is_student else {}
        for predicted, sums in item.content["losses"].items():
            # Runs from before release 0.7 have no baselines.
            baselines = dict(item.content.get("baselines", {}).get(predicted, {}))
            if predicted in twin:
                baselines["without_teacher"] = twin[predicted]["nats"]
            for baseline, nats in baselines.items():
                saved = [without - learnt for without, learnt in zip(nats, sums["nats"], strict=True)]
                row = {"baseline": baseline, "baseline_loss": sum(nats) / sum(sums["predictions"])}
                rows.append(
                    _keys(item, study, predicted) | row | _mean_with_interval("gain", saved, sums["predictions"])
                )
    return rows
