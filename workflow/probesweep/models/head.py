"""A language model's head, applied only where a prediction is wanted, and to a bounded number of places at once."""

import threading
from collections.abc import Iterator
from typing import Any, Self

import torch

from probesweep.models.forward import BATCH_TOKENS, Inputs

# How many logits a thread holds at once.
MOST_LOGITS = {"cpu": 2**23, "cuda": 2**28}


class Head:
    """The model's own forward pass makes the logits, so whatever scales or caps them does so here too.

    A hook swaps the states that enter the vocabulary's projection. A batch's pass keeps the wanted ones and hands on
    as many as fit; a pass over one dummy token hands on each further share.
    """

    def __init__(self, language_model: Any) -> None:
        self.model, self.device = language_model, language_model.device
        vocabulary = language_model.get_input_embeddings().weight.shape[0]
        self.share = max(1, MOST_LOGITS[self.device.type] // vocabulary)
        token = torch.ones((1, 1), dtype=torch.long, device=self.device)
        self.dummy = {"input_ids": token, "attention_mask": token}
        self.thread = threading.local()

    def __enter__(self) -> Self:
        self.hook = (self.model.get_output_embeddings() or torch.nn.Identity()).register_forward_pre_hook(self._swap)
        self.thread.places, self.thread.states = [0], None
        with torch.inference_mode():
            self.model(**self.dummy)
        # A few heads, such as MobileBERT's, multiply by the projection's weights without calling it.
        self.hooked = self.thread.states is not None
        return self

    def __exit__(self, *_: object) -> None:
        self.hook.remove()

    def batch_tokens(self, asked: int | None) -> int | None:
        return asked if self.hooked else min(asked or BATCH_TOKENS[self.device.type], self.share)

    def _swap(self, _: object, arguments: tuple[torch.Tensor]) -> torch.Tensor:
        if self.thread.states is None:
            self.thread.states = arguments[0].flatten(0, -2)[self.thread.places]
        share: torch.Tensor = self.thread.states[None, : self.share]
        self.thread.states = self.thread.states[self.share :]
        return share

    def _logits(self, inputs: Inputs, places: torch.Tensor) -> Iterator[torch.Tensor]:
        """At the places, a share at a time."""
        self.thread.places, self.thread.states = places, None
        if not self.hooked:
            yield from self.model(**inputs).logits.flatten(0, 1)[places].split(self.share)
            return
        for start in range(0, len(places), self.share):
            yield self.model(**(self.dummy if start else inputs)).logits[0]

    def log_probabilities(self, inputs: Inputs, places: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        """Of each token at its place. Places count through the whole batch, and may repeat."""
        distinct, slots = places.unique(return_inverse=True)
        found = torch.empty(len(places), device=self.device)
        for number, logits in enumerate(self._logits(inputs, distinct)):
            here = slots // self.share == number
            found[here] = logits.float().log_softmax(-1)[slots[here] % self.share, tokens[here]]
        return found
