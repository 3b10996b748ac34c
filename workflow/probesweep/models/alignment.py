"""Which of a text's tokens hold a stretch of its characters."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

# From the start and end of some characters to the places of their tokens.
Locate = Callable[[int, int], list[int]]


def by_offsets(offsets: Sequence[tuple[int, int]], places: Sequence[int]) -> Locate:
    """A token counts if it holds any of the characters."""
    candidates = np.array(places, np.int64)
    starts, ends = np.array(offsets, np.int64).reshape(-1, 2)[candidates].T
    return lambda start, end: candidates[(starts < end) & (ends > start)].tolist()


def by_prefixes(tokenizer: Any, text: str, ids: Sequence[int], places: Sequence[int]) -> Locate:
    """For tokenizers without offsets. Tokens part at a character if what precedes it gives the text's first tokens.

    An edge at which they do not part moves outward until they do.
    """
    tokens = [ids[place] for place in places]

    @cache
    def tokens_before(edge: int) -> int | None:
        prefix = tokenizer.encode(text[:edge], add_special_tokens=False, verbose=False)
        return len(prefix) if prefix == tokens[: len(prefix)] else None

    def nearest(edges: range, default: int) -> int:
        return next((count for count in map(tokens_before, edges) if count is not None), default)

    return lambda start, end: list(
        places[nearest(range(start, 0, -1), 0) : nearest(range(end, len(text)), len(tokens))]
    )


def without_white_space(text: str, start: int, end: int) -> tuple[int, int]:
    """A space at a span's edge may be part of a neighbour's token."""
    stretch = text[start:end]
    start += len(stretch) - len(stretch.lstrip())
    return start, start + len(stretch.strip())
