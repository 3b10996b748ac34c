"""Conditional masked language modelling (Yang et al. 2021).

The encoder turns one sentence into a vector, which is projected into N spaces. The same encoder then reads those N
vectors beside the neighbouring sentence, and recovers that one's masked tokens.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.functional import pad

from probesweep.training.corpus import Paragraphs, adjacent_pairs
from probesweep.training.objectives.mlm import Mlm, masked_token_losses
from probesweep.training.objectives.objective import Batch, Example, Losses


class ConditionalMlm(Mlm):
    def new_model(self) -> Any:
        model, width = super().new_model(), self.recipe.width
        # Saved with the other weights. A plain BertForMaskedLM opens the folder and leaves it out.
        model.projection = nn.Sequential(
            nn.Linear(width, 2 * width),
            nn.ReLU(),
            nn.Linear(2 * width, 2 * width),
            nn.ReLU(),
            nn.Linear(2 * width, self.recipe.projections * width),
        )
        # Torch's default would shrink what tells sentences apart at each layer, and slow the start.
        for linear in model.projection[::2]:
            nn.init.kaiming_normal_(linear.weight)
            nn.init.zeros_(linear.bias)
        return model

    def examples(self, paragraphs: Paragraphs, number: int, rng: np.random.Generator) -> Iterator[Example]:
        for pair in adjacent_pairs(paragraphs[number], self.recipe.context - self.single.added, rng):
            # The neighbour is the sentence before as often as the one after.
            neighbour, sentence = pair if rng.random() < 0.5 else pair[::-1]
            yield Example((self.single.fill(neighbour), self.single.fill(sentence)))

    def batch(self, examples: Sequence[Example]) -> Batch:
        neighbours = self.padded([example.rows[0] for example in examples])
        whole = {"neighbour_ids": neighbours["input_ids"], "neighbour_mask": neighbours["attention_mask"]}
        return super().batch(examples) | whole

    def losses(self, model: Any, batch: Batch) -> dict[str, Losses]:
        n, real = self.recipe.projections, batch["neighbour_mask"]
        states = model.bert(batch["neighbour_ids"], attention_mask=real).last_hidden_state
        sentence_vectors = (states * real[..., None]).sum(1) / real.sum(1, keepdim=True)
        conditions = model.projection(sentence_vectors).unflatten(1, (n, -1))

        tokens = model.get_input_embeddings()(batch["input_ids"])
        # The conditions all stand at position 0, so the tokens keep the positions that they have when probed.
        positions = pad(torch.arange(tokens.shape[1], device=tokens.device), (n, 0))
        states = model.bert(
            inputs_embeds=torch.cat([conditions.to(tokens.dtype), tokens], dim=1),
            position_ids=positions[None],
            token_type_ids=pad(batch["token_type_ids"], (n, 0), value=1),
            attention_mask=pad(batch["attention_mask"], (n, 0), value=1),
        ).last_hidden_state
        return {"masked_token": masked_token_losses(model, states[:, n:], batch["labels"])}
