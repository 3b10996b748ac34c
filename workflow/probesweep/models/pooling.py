"""Which tokens' states are averaged into the vector of a text or a span."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from probesweep.models.batching import Strand
from probesweep.models.tokens import Tokenized

# For each text, by its row: each of its examples' places among its tokens.
Pools = Mapping[int, Mapping[int, Sequence[int]]]


def pooled_places(covered: Sequence[int], pooling: str) -> Sequence[int]:
    return {"mean": covered, "first": covered[:1], "cls": covered[:1], "last": covered[-1:]}[pooling]


def classification_token(text: Tokenized) -> list[int]:
    """Its place, if one was put around the text. XLM gives that name to its separator, and reads its first token."""
    token, own = text.tokenizer.cls_token_id, set(text.own)
    if token == text.tokenizer.sep_token_id:
        return []
    return [place for place, found in enumerate(text.ids) if found == token and place not in own][:1]


def pooling_weights(batch: list[Strand], pools: Pools) -> tuple[torch.Tensor, NDArray[np.int64]]:
    """The weight of each place for each example (strands x examples x places), and the examples; -1 is padding."""
    most = max(sum(len(pools[row]) for row in strand.paths) for strand in batch)
    weights = np.zeros((len(batch), most, len(batch[0].tokens)), np.float32)
    examples = np.full((len(batch), most), -1)
    for index, strand in enumerate(batch):
        here = ((path, *pool) for row, path in strand.paths.items() for pool in pools[row].items())
        for slot, (path, example, places) in enumerate(here):
            weights[index, slot, [path[place] for place in places]] = 1 / len(places)
            examples[index, slot] = example
    return torch.from_numpy(weights), examples
