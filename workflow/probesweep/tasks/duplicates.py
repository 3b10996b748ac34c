"""Texts that are the same or nearly so, yet lie in different groups. A probe can recognise them without learning."""

import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import pairwise

SIMILARITY = 0.8  # the share of their word pairs that two texts have in common
# Texts at that similarity meet in some band 99 times in 100, and texts at half of it 12 times.
_BANDS, _HASHES_PER_BAND = 12, 5
_NEIGHBOURS = 3  # compared within a bucket, which bounds the work however many texts are alike
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\s\u3000-\u9fff!-/:-@\[-`{-~¡¿«»\u2010-\u205e\uff01-\uff0f\uff1f]+")


def near_duplicates(texts: Sequence[str], groups: Sequence[int]) -> dict[int, int]:
    """For each such text, in order, an earlier one that it is like. Case, spacing and punctuation do not count."""
    copies: dict[int, int] = {}
    firsts: dict[str, int] = {}
    for index, text in enumerate(texts):
        first = firsts.setdefault(" ".join(_WORD.findall(text.casefold())) or text, index)
        if groups[first] != groups[index]:
            copies[index] = first
    distinct, indices = list(firsts), list(firsts.values())
    for earlier, later in set(_candidates(distinct)):
        first, index = indices[earlier], indices[later]
        if groups[first] != groups[index] and first < copies.get(index, index):
            one, other = _word_pairs(distinct[earlier]), _word_pairs(distinct[later])
            if len(one & other) >= SIMILARITY * len(one | other):
                copies[index] = first
    return dict(sorted(copies.items()))


def _word_pairs(words: str) -> set[str]:
    return set(map(" ".join, pairwise(words.split()))) or {words}


def _candidates(texts: list[str]) -> Iterator[tuple[int, int]]:
    """MinHash: texts that agree in the smallest of their hashed word pairs, under each of a band's hashes."""
    import numpy as np

    hashed = [np.array([zlib.crc32(pair.encode()) for pair in _word_pairs(text)], np.uint64) for text in texts]
    pairs, starts = np.concatenate(hashed), np.cumsum([0, *map(len, hashed)])[:-1]
    for band in np.random.default_rng(0).integers(2**63, size=(_BANDS, _HASHES_PER_BAND), dtype=np.uint64):
        keys = sum(np.minimum.reduceat(pairs * (2 * factor + 1), starts) for factor in band)
        order = np.argsort(keys, kind="stable")
        ranked = np.sort(keys)
        for gap in range(1, _NEIGHBOURS + 1):
            met = np.flatnonzero(ranked[gap:] == ranked[:-gap])
            yield from zip(order[met].tolist(), order[met + gap].tolist(), strict=True)
