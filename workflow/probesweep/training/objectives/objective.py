"""What every objective has: a model, examples from a paragraph, a batch from examples, and losses from a batch."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from probesweep.study.training import HEAD_WIDTH, TrainingRecipe
from probesweep.training.corpus import Paragraphs
from probesweep.training.tokenizer import Row, Template

IGNORED = -100  # transformers' label for a place without a prediction

Batch = dict[str, torch.Tensor]


class Example(NamedTuple):
    rows: tuple[Row, ...]
    label: int = 0

    @property
    def tokens(self) -> int:
        return sum(len(row.ids) for row in self.rows)


class Losses(NamedTuple):
    """Of each prediction in a batch."""

    nats: torch.Tensor
    examples: torch.Tensor  # the example that it belongs to

    @classmethod
    def at(cls, places: torch.Tensor, logits: torch.Tensor, targets: torch.Tensor) -> "Losses":
        """`places` is a mask over the batch. A target is a class, or a distribution over the classes."""
        return cls(cross_entropy(logits.float(), targets, reduction="none"), places.nonzero()[:, 0])

    def mean(self) -> torch.Tensor:
        # By chance, a small batch may have no masked token.
        return self.nats.sum() / max(len(self.nats), 1)


class Objective(ABC):
    def __init__(self, recipe: TrainingRecipe, tokenizer: Any, teacher: Any = None) -> None:
        self.recipe, self.tokenizer, self.teacher = recipe, tokenizer, teacher
        self.single, self.pair = Template(tokenizer, 1), Template(tokenizer, 2)

    @abstractmethod
    def new_model(self) -> Any: ...

    @abstractmethod
    def examples(self, paragraphs: Paragraphs, number: int, rng: np.random.Generator) -> Iterator[Example]:
        """Those of the paragraph of that number."""

    @abstractmethod
    def batch(self, examples: Sequence[Example]) -> Batch: ...

    @abstractmethod
    def losses(self, model: Any, batch: Batch) -> dict[str, Losses]:
        """By what is predicted. Each is reported on the held-out paragraphs."""

    def loss(self, model: Any, batch: Batch, step: int) -> torch.Tensor:
        """What the step of that number, counted from 1, lowers."""
        return torch.stack([losses.mean() for losses in self.losses(model, batch).values()]).sum()

    def sizes(self) -> dict[str, Any]:
        """The part of the config that every objective's model shares."""
        width = self.recipe.width
        return {
            "vocab_size": len(self.tokenizer),
            "hidden_size": width,
            "intermediate_size": 4 * width,
            "num_hidden_layers": self.recipe.layers,
            "num_attention_heads": self.recipe.heads or width // HEAD_WIDTH,
            "max_position_embeddings": self.recipe.context,
            "tie_word_embeddings": True,
            # BERT's 0.02 at BERT's width, and scaled so that a narrower layer starts with the same gain.
            "initializer_range": 0.02 * (768 / width) ** 0.5,
            "pad_token_id": self.tokenizer.pad_token_id,
            "use_cache": False,
        }

    def padded(self, rows: Sequence[Row]) -> Batch:
        """Lengths are rounded up, since torch builds a kernel for each new shape."""
        longest = min(8 * math.ceil(max(len(row.ids) for row in rows) / 8), self.recipe.context)

        def stacked(lists: Iterator[Sequence[int]], padding: int) -> torch.Tensor:
            return torch.from_numpy(np.array([[*values, *[padding] * (longest - len(values))] for values in lists]))

        return {
            "input_ids": stacked((row.ids for row in rows), self.tokenizer.pad_token_id or 0),
            "attention_mask": stacked(([1] * len(row.ids) for row in rows), 0),
            "token_type_ids": stacked((row.types for row in rows), 0),
            "special_tokens_mask": stacked((row.special for row in rows), True),
        }
