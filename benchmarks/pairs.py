"""Scoring minimal pairs on two threads, without loading the model."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import snapshot_download
from minicons.scorer import IncrementalLMScorer, MaskedLMScorer

from benchmarks.common import must_agree, show, task_rows, timed
from probesweep.models.likelihood import sentence_scores
from probesweep.models.loading import load_model

THREADS = 2
TASK = "regular_plural_subject_verb_agreement_1"
PEER_BATCH = 32
PEER_OPTIONS: dict[str, dict[str, Any]] = {
    "causal": {"bos_token": True},
    "pll": {"PLL_metric": "original"},
    "pll_word_l2r": {"PLL_metric": "within_word_l2r"},
}


def peer_scores(scorer: Any, scoring: str, texts: list[str]) -> list[float]:
    torch.set_num_threads(THREADS)
    batches = (texts[start : start + PEER_BATCH] for start in range(0, len(texts), PEER_BATCH))
    summed = partial(scorer.sequence_score, reduction=lambda terms: terms.sum().item(), **PEER_OPTIONS[scoring])
    return [score for batch in batches for score in summed(batch)]


def compare(name: str, peer: Any, pairs: int) -> None:
    folder = snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    loaded = load_model(Path(folder), devices=[torch.device("cpu")], with_head=True)
    scorer, texts = peer(folder, "cpu", dtype=torch.float32), task_rows(TASK).texts[: 2 * pairs]
    # minicons calls this by a name that transformers 5 dropped.
    scorer.tokenizer.batch_encode_plus = scorer.tokenizer
    for scoring in sentence_scores(loaded, texts[:4], THREADS):
        peer_scores(scorer, scoring, texts[:4])
    product, found = timed(partial(sentence_scores, loaded, texts, THREADS))
    seconds = 0.0
    for scoring, scores in found.items():
        took, expected = timed(partial(peer_scores, scorer, scoring, texts))
        must_agree(np.allclose(scores, expected, rtol=1e-3), f"the {scoring} scores of {name}")
        seconds += took
    what = f"minicons, {name.partition('/')[2]}, {' and '.join(found)}"
    show(what, seconds / product, "at least 2", f"{seconds:.1f} s against {product:.1f} s for {pairs} pairs")


def run() -> None:
    compare("EleutherAI/pythia-70m", IncrementalLMScorer, 1000)
    compare("google-bert/bert-base-cased", MaskedLMScorer, 48)
    torch.set_num_threads(1)
