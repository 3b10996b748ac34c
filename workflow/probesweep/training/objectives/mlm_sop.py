"""MLM with sentence order prediction (Lan et al. 2020): the same two sentences, swapped half of the time."""

from collections.abc import Iterator

import numpy as np

from probesweep.training.corpus import Paragraphs
from probesweep.training.objectives.mlm_nsp import DOES_NOT_FOLLOW, FOLLOWS, NextSentence
from probesweep.training.objectives.objective import Example


class SentenceOrder(NextSentence):
    question = "sentence_order"

    def examples(self, paragraphs: Paragraphs, number: int, rng: np.random.Generator) -> Iterator[Example]:
        for first, second in self.pairs(paragraphs, number, rng):
            if rng.random() < 0.5:
                yield Example((self.pair.fill(first, second),), FOLLOWS)
            else:
                yield Example((self.pair.fill(second, first),), DOES_NOT_FOLLOW)
