"""MLM with next sentence prediction (Devlin et al. 2019).

The input is [CLS] A [SEP] B [SEP]. Half of the time B follows A, and else it comes from another paragraph.
A classifier on [CLS] tells which.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from transformers import BertForPreTraining

from probesweep.training.corpus import Paragraphs, Tokens, adjacent_pairs
from probesweep.training.objectives.mlm import Mlm, encode, masked_token_losses
from probesweep.training.objectives.objective import Batch, Example, Losses

FOLLOWS, DOES_NOT_FOLLOW = 0, 1  # as in transformers


class NextSentence(Mlm):
    question = "next_sentence"

    def new_model(self) -> Any:
        return BertForPreTraining(self.config())

    def pairs(self, paragraphs: Paragraphs, number: int, rng: np.random.Generator) -> list[tuple[Tokens, Tokens]]:
        # Each has half of the room, so that no false pair needs a cut that would give it away.
        return adjacent_pairs(paragraphs[number], (self.recipe.context - self.pair.added) // 2, rng)

    def examples(self, paragraphs: Paragraphs, number: int, rng: np.random.Generator) -> Iterator[Example]:
        for first, second in self.pairs(paragraphs, number, rng):
            if rng.random() < 0.5:
                yield Example((self.pair.fill(first, second),), FOLLOWS)
            else:
                yield Example((self.pair.fill(first, self._unrelated(paragraphs, number, rng)),), DOES_NOT_FOLLOW)

    def _unrelated(self, paragraphs: Paragraphs, number: int, rng: np.random.Generator) -> Tokens:
        """The second half of another paragraph's pair."""
        while (other := paragraphs.draw_with_adjacent_sentences(rng)) == number:
            pass
        pairs = self.pairs(paragraphs, other, rng)
        return pairs[rng.integers(len(pairs))][1]

    def batch(self, examples: Sequence[Example]) -> Batch:
        return super().batch(examples) | {"next_sentence_label": torch.tensor([e.label for e in examples])}

    def losses(self, model: Any, batch: Batch) -> dict[str, Losses]:
        encoded, answers = encode(model, batch), batch["next_sentence_label"]
        logits = model.cls.seq_relationship(encoded.pooler_output)
        return {
            "masked_token": masked_token_losses(model, encoded.last_hidden_state, batch["labels"]),
            self.question: Losses.at(torch.ones_like(answers), logits, answers),
        }
