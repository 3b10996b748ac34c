"""Masked language modelling (Devlin et al. 2019): recover chosen tokens from the rest of the text.

Of the chosen tokens, 80% are masked, 10% are replaced with a random token, and 10% are left unchanged.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from transformers import BertConfig, BertForMaskedLM, DataCollatorForLanguageModeling

from probesweep.training.corpus import Paragraphs, passages
from probesweep.training.objectives.objective import IGNORED, Batch, Example, Losses, Objective


def encode(model: Any, batch: Batch) -> Any:
    return model.bert(**{name: batch[name] for name in ("input_ids", "attention_mask", "token_type_ids")})


def masked_token_losses(model: Any, states: torch.Tensor, labels: torch.Tensor) -> Losses:
    """The head runs only at the chosen places: in a small model it costs as much as the encoder."""
    chosen = labels != IGNORED
    return Losses.at(chosen, model.cls.predictions(states[chosen]), labels[chosen])


class Mlm(Objective):
    def config(self) -> Any:
        dropout = self.recipe.dropout
        return BertConfig(**self.sizes(), hidden_dropout_prob=dropout, attention_probs_dropout_prob=dropout)

    def new_model(self) -> Any:
        return BertForMaskedLM(self.config())

    def examples(self, paragraphs: Paragraphs, number: int, rng: np.random.Generator) -> Iterator[Example]:
        for passage in passages(paragraphs[number], self.recipe.context - self.single.added):
            yield Example((self.single.fill(passage),))

    def batch(self, examples: Sequence[Example]) -> Batch:
        batch = self.padded([example.rows[-1] for example in examples])
        collator = DataCollatorForLanguageModeling(self.tokenizer, mlm_probability=self.recipe.mask_share)
        batch["input_ids"], batch["labels"] = collator.torch_mask_tokens(
            batch["input_ids"], batch["special_tokens_mask"]
        )
        return batch

    def losses(self, model: Any, batch: Batch) -> dict[str, Losses]:
        return {"masked_token": masked_token_losses(model, encode(model, batch).last_hidden_state, batch["labels"])}
