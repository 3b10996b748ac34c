"""Pair accuracy on whole BLiMP paradigms, against the values that Kauf and Ivanova (2023) published for BERT."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import loaded_model, must_agree, task_rows
from probesweep.errors import ProbesweepError
from probesweep.models.likelihood import sentence_scores

TABLE = "blimp/published-bert-base-cased.tsv"
TOLERANCE = 0.01
# The four with the shortest sentences, since the cost grows with the square of the length.
MASKED = [
    "passive_2",
    "anaphor_gender_agreement",
    "irregular_plural_subject_verb_agreement_2",
    "regular_plural_subject_verb_agreement_2",
]
CAUSAL = ["regular_plural_subject_verb_agreement_1", "passive_1"]


def accuracies(name: str, paradigms: list[str]) -> Iterator[tuple[str, str, float]]:
    loaded = loaded_model(name)
    for paradigm in paradigms:
        for scoring, scores in sentence_scores(loaded, task_rows(paradigm).texts).items():
            good, bad = scores.reshape(-1, 2).T
            yield paradigm, scoring, float((np.sign(good - bad).mean() + 1) / 2)


def run() -> None:
    if not (path := Path(os.environ.get("PROBESWEEP_DATA", ""), TABLE)).exists():
        raise ProbesweepError(
            f"This needs $PROBESWEEP_DATA/{TABLE}, with the columns paradigm, pll and pll_word_l2r. The values are in "
            "analyze-blimp-results.ipynb of github.com/carina-kauf/better-mlm-scoring at a9a3015."
        )
    published, gaps = pd.read_table(path, index_col="paradigm").to_dict(), []
    for paradigm, scoring, accuracy in accuracies("EleutherAI/pythia-70m", CAUSAL):
        print(f"  {'pythia-70m':17}{paradigm:43}{scoring:14}{accuracy:.3f}", flush=True)
    for paradigm, scoring, accuracy in accuracies("google-bert/bert-base-cased", MASKED):
        expected = published[scoring][paradigm]
        print(f"  {'bert-base-cased':17}{paradigm:43}{scoring:14}{accuracy:.3f}  published {expected:.3f}", flush=True)
        gaps.append(abs(accuracy - expected))
    must_agree(max(gaps) <= TOLERANCE, f"pair accuracy, by {max(gaps):.3f}")
