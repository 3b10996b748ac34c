"""Measuring what half precision costs: a sample of the task is run again in float32, from the saved weights."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probesweep.errors import ProbesweepError
from probesweep.models.building import BuiltModel
from probesweep.models.embedding import embed
from probesweep.models.likelihood import sentence_scores
from probesweep.models.loading import LoadedModel
from probesweep.models.upcasting import HALF_DTYPES, InFloat32
from probesweep.tasks.rows import Examples

# One text or pair in a hundred is sampled, within these bounds.
SAMPLED_SHARE = 0.01
SAMPLED_TEXTS = (16, 100)
SAMPLED_PAIRS = (20, 100)
# States in float32 take twice the memory, beside a model that may leave little.
BATCH_TOKENS = {"cpu": 512, "cuda": 4096}

Measurement = dict[str, Any]


def _sample(population: int, texts: int, bounds: tuple[int, int]) -> list[int]:
    size = min(int(np.clip(SAMPLED_SHARE * texts, *bounds)), population)
    return sorted(np.random.default_rng(0).choice(population, size, replace=False).tolist())


def _against_float32(loaded: LoadedModel, compare: Callable[[LoadedModel], Measurement]) -> Measurement | None:
    """None for a model that runs in float32 itself."""
    dtype = loaded.model.dtype
    if dtype not in HALF_DTYPES:
        return None
    saved = loaded.as_saved or BuiltModel(loaded.model, loaded.language_model)
    computing = partial(InFloat32, saved.language_model or saved.body, loaded.model.device)
    reference = replace(loaded, model=saved.body, language_model=saved.language_model, computing=computing)
    try:
        measurement = compare(reference)
    except (ProbesweepError, RuntimeError) as error:
        # A quantized model's kernels may take no float32, or memory may be short. Its own results still stand.
        measurement = {"failure": str(error).partition("\n")[0][:200]}
    if loaded.rounded_weights and not loaded.as_saved:
        measurement["arithmetic_only"] = True
    return {"dtype": str(dtype).removeprefix("torch.")} | measurement


def vector_rounding(loaded: LoadedModel, examples: Examples, pooling: str, threads: int) -> Measurement | None:
    """The error of the worst layer, as a share of the vectors' spread around their mean, which is all a probe sees."""

    def compare(reference: LoadedModel) -> Measurement:
        sample = examples.take(_sample(len(examples), len(examples.texts), SAMPLED_TEXTS))
        batch_tokens = BATCH_TOKENS[loaded.model.device.type]
        rounded = embed(loaded, sample, pooling, threads, batch_tokens).vectors
        with reference.computing():
            exact = embed(reference, sample, pooling, threads, batch_tokens).vectors
        has_vector = np.isfinite(exact[0, :, 0])
        rounded, exact = rounded[:, has_vector], exact[:, has_vector]
        if len(exact[0]) < 2:
            return {"failure": "it takes two texts or more"}
        errors = np.linalg.norm(rounded - exact, axis=(1, 2))
        spreads = np.linalg.norm(exact - exact.mean(axis=1, keepdims=True), axis=(1, 2))
        # In the embedding layer, all texts may have the same first or last token.
        varies = spreads > 1e-5 * np.linalg.norm(exact, axis=(1, 2))
        if not varies.any():
            return {"failure": "the sampled texts all have the same vector"}
        shares = np.where(varies, errors / np.where(varies, spreads, 1), 0)
        return {"vectors": len(exact[0]), "error": float(shares.max()), "layer": int(shares.argmax())}

    return _against_float32(loaded, compare)


def verdict_rounding(
    loaded: LoadedModel, texts: Sequence[str], scores: Mapping[str, NDArray[np.float64]], threads: int
) -> Measurement | None:
    """How many pairs change their verdict, under the scoring that changes most. `scores` are those of `texts`."""

    def compare(reference: LoadedModel) -> Measurement:
        pairs = _sample(len(texts) // 2, len(texts) // 2, SAMPLED_PAIRS)
        rows = [2 * pair + side for pair in pairs for side in (0, 1)]
        batch_tokens = BATCH_TOKENS[loaded.model.device.type]
        with reference.computing():
            exact_scores = sentence_scores(reference, [texts[row] for row in rows], threads, batch_tokens)
        measurements = []
        for scoring in scores:
            exact, rounded = exact_scores[scoring], scores[scoring][rows]
            margins = np.array([exact[::2] - exact[1::2], rounded[::2] - rounded[1::2]])
            exact_margins, rounded_margins = margins[:, np.isfinite(margins).all(axis=0)]
            if not len(exact_margins):
                return {"failure": "no sampled pair has a score"}
            changed = int((np.sign(exact_margins) != np.sign(rounded_margins)).sum())
            moved = float(np.abs(exact_margins - rounded_margins).mean())
            measurements.append({"pairs": len(exact_margins), "changed": changed, "margin_error": moved})
        return max(measurements, key=lambda measurement: (measurement["changed"], measurement["margin_error"]))

    return _against_float32(loaded, compare)
