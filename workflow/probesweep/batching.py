"""Handing texts to a tokenizer in batches of a bounded size. It needs over a hundred bytes for each character."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
CHARACTERS_AT_ONCE = 250_000


def in_batches(items: Iterable[T], length: Callable[[T], int]) -> Iterator[list[T]]:
    batch: list[T] = []
    total = 0
    for item in items:
        if batch and total + length(item) > CHARACTERS_AT_ONCE:
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += length(item)
    if batch:
        yield batch
