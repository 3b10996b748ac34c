"""What measuring the error of half precision adds to an `extract` job: pythia-70m on one task, on two threads."""

from functools import partial
from pathlib import Path

import torch
from huggingface_hub import snapshot_download

from benchmarks.common import anonymous_megabytes, task_rows, timed
from probesweep.models.embedding import embed
from probesweep.models.likelihood import sentence_scores
from probesweep.models.loading import load_model
from probesweep.models.rounding import vector_rounding, verdict_rounding
from probesweep.models.rounding_warnings import rounding_warning

THREADS = 2


def run() -> None:
    folder = Path(snapshot_download("EleutherAI/pythia-70m", allow_patterns=["*.json", "*.safetensors"]))
    examples = task_rows("coordinate_structures").examples
    load = partial(load_model, folder, devices=[torch.device("cpu")], with_head=True)
    # The files hold float16, so loading in float16 needs no second model. The first call pays for imports.
    load(dtype="float16")
    once, _ = timed(partial(load, dtype="float16"))
    before = anonymous_megabytes()
    twice, loaded = timed(partial(load, dtype="bfloat16"))
    weights = sum(parameter.nbytes for parameter in loaded.language_model.parameters()) / 1e6
    print(f"  {weights:.0f} MB of weights take {anonymous_megabytes() - before:.0f} MB with their reference")

    embedding, _ = timed(partial(embed, loaded, examples, "mean", THREADS))
    of_vectors, vectors = timed(partial(vector_rounding, loaded, examples, "mean", THREADS))
    scoring, scores = timed(partial(sentence_scores, loaded, examples.texts, THREADS))
    of_pairs, verdicts = timed(partial(verdict_rounding, loaded, examples.texts, scores, THREADS))
    assert vectors
    assert verdicts
    print("  " + rounding_warning("pythia-70m", [("", vectors), ("", verdicts)]))
    loading = max(twice - once, 0)
    for what, added, work in (
        ("vectors", loading + of_vectors, once + embedding),
        ("vectors and pairs", loading + of_vectors + of_pairs, once + embedding + scoring),
    ):
        print(
            f"  {what} of {len(examples):,} texts: {added:.1f} s on top of {work:.1f} s, or {added / work:.1%}; aim 5%"
        )
