"""Causal language modelling: predict each token from those before it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from transformers import GPTNeoXConfig, GPTNeoXForCausalLM

from probesweep.training.corpus import Paragraphs, passages
from probesweep.training.objectives.objective import Batch, Example, Losses, Objective
from probesweep.training.tokenizer import Row


class Causal(Objective):
    def new_model(self) -> Any:
        ends = {"bos_token_id": self.tokenizer.bos_token_id, "eos_token_id": self.tokenizer.eos_token_id}
        dropout = {"hidden_dropout": self.recipe.dropout, "attention_dropout": self.recipe.dropout}
        return GPTNeoXForCausalLM(GPTNeoXConfig(**self.sizes(), **ends, **dropout))

    def examples(self, paragraphs: Paragraphs, number: int, rng: np.random.Generator) -> Iterator[Example]:
        # Pair accuracy puts one of these before a sentence, if the tokenizer puts nothing there.
        known = [token for token in (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id) if token is not None]
        start = [] if self.single.fill([0]).special[0] else known[:1]
        for passage in passages(paragraphs[number], self.recipe.context - self.single.added - len(start)):
            ids = start + self.single.fill(passage).ids
            yield Example((Row(ids, [0] * len(ids), [False] * len(ids)),))

    def batch(self, examples: Sequence[Example]) -> Batch:
        return self.padded([example.rows[0] for example in examples])

    def losses(self, model: Any, batch: Batch) -> dict[str, Losses]:
        # Padding comes last, so no real token can see it.
        states = model.base_model(batch["input_ids"]).last_hidden_state
        has_next = batch["attention_mask"][:, 1:].bool()
        logits = model.get_output_embeddings()(states[:, :-1][has_next])
        return {"next_token": Losses.at(has_next, logits, batch["input_ids"][:, 1:][has_next])}
