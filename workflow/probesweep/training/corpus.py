"""A tokenized text on disk. It is written in one pass and memory-mapped, so it need not fit in memory.

Its training and held-out parts each have three files: `tokens` (int32 ids), `sentences` (int64 offsets into the
tokens) and `paragraphs` (int64 offsets into the sentences). The offsets start at 0 and include the last end.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probesweep.batching import in_batches
from probesweep.training.text import TrainingText, sentence_starts

# A longer paragraph is stored as several, so that a book on one line cannot fill many steps in a row.
MAX_SENTENCES = 100
COUNTED_AT_ONCE = 2**24  # tokens

TokenIds = list[int]
Paragraph = list[TokenIds]  # its sentences


def _tokenize(paragraphs: Iterable[str], tokenizer: Any) -> Iterator[Paragraph]:
    for texts in in_batches(paragraphs, len):
        encoded = tokenizer(texts, add_special_tokens=False, split_special_tokens=True, verbose=False)
        for text, encoding in zip(texts, encoded.encodings, strict=True):
            ids = encoding.ids
            token_ends = [end for _, end in encoding.offsets]
            boundaries = [0, *np.searchsorted(token_ends, sentence_starts(text)[1:], side="right"), len(ids)]
            sentences = [ids[start:stop] for start, stop in pairwise(boundaries) if start < stop]
            for first in range(0, len(sentences), MAX_SENTENCES):
                yield sentences[first : first + MAX_SENTENCES]


def _write_part(paragraphs: Iterable[Paragraph], folder: Path) -> None:
    folder.mkdir()
    with (
        (folder / "tokens").open("wb") as tokens,
        (folder / "sentences").open("wb") as sentence_offsets,
        (folder / "paragraphs").open("wb") as paragraph_offsets,
    ):
        n_tokens = 0
        n_sentences = 0
        sentence_offsets.write(np.array([0], "<i8").tobytes())
        paragraph_offsets.write(np.array([0], "<i8").tobytes())
        for paragraph in paragraphs:
            sentence_ends = n_tokens + np.cumsum([len(sentence) for sentence in paragraph])
            n_tokens = sentence_ends[-1]
            n_sentences += len(paragraph)
            tokens.write(np.concatenate(paragraph).astype("<i4").tobytes())
            sentence_offsets.write(sentence_ends.astype("<i8").tobytes())
            paragraph_offsets.write(np.array([n_sentences], "<i8").tobytes())


def write_corpus(text: TrainingText, tokenizer: Any, folder: Path) -> None:
    tokenizer.save_pretrained(folder)
    _write_part(_tokenize(text.training(), tokenizer), folder / "training")
    _write_part(_tokenize(text.held_out.values(), tokenizer), folder / "held_out")


class Paragraphs:
    """The training or the held-out part of a corpus."""

    def __init__(self, folder: Path) -> None:
        self.tokens = np.asarray(np.memmap(folder / "tokens", "<i4", "r"))
        self._sentence_offsets = np.asarray(np.memmap(folder / "sentences", "<i8", "r"))
        self._paragraph_offsets = np.asarray(np.memmap(folder / "paragraphs", "<i8", "r"))

    def __len__(self) -> int:
        return len(self._paragraph_offsets) - 1

    def __getitem__(self, index: int) -> Paragraph:
        boundaries = self._sentence_offsets[self._paragraph_offsets[index] : self._paragraph_offsets[index + 1] + 1]
        return [self.tokens[start:stop].tolist() for start, stop in pairwise(boundaries)]

    def token_counts(self, vocabulary: int) -> NDArray[np.float64]:
        counts = np.zeros(vocabulary)
        for start in range(0, len(self.tokens), COUNTED_AT_ONCE):
            counts += np.bincount(self.tokens[start : start + COUNTED_AT_ONCE], minlength=vocabulary)
        return counts

    @property
    def n_with_adjacent_sentences(self) -> int:
        return int(np.count_nonzero(np.diff(self._paragraph_offsets) > 1))

    @cached_property
    def _pair_counts(self) -> NDArray[np.int64]:
        """The cumulative number of pairs of adjacent sentences, by paragraph."""
        return np.cumsum(np.diff(self._paragraph_offsets) - 1)

    def draw_with_adjacent_sentences(self, rng: np.random.Generator) -> int:
        """Draw a paragraph in proportion to its number of sentence pairs, so that false pairs resemble true ones."""
        return int(np.searchsorted(self._pair_counts, rng.integers(self._pair_counts[-1]), side="right"))


def passages(sentences: Paragraph, max_tokens: int) -> list[TokenIds]:
    """Join sentences into passages of at most `max_tokens`. Only a sentence that is longer than that is cut."""
    joined: list[TokenIds] = []
    for sentence in sentences:
        for start in range(0, len(sentence), max_tokens):
            piece = sentence[start : start + max_tokens]
            if joined and len(joined[-1]) + len(piece) <= max_tokens:
                joined[-1] += piece
            else:
                joined.append(piece)
    return joined


def adjacent_pairs(sentences: Paragraph, max_tokens: int, rng: np.random.Generator) -> list[tuple[TokenIds, TokenIds]]:
    """Each passage with the next. One boundary is placed at random, so that a short paragraph gives a pair too."""
    if len(sentences) < 2:
        return []
    cut = rng.integers(1, len(sentences))
    return list(pairwise(passages(sentences[:cut], max_tokens) + passages(sentences[cut:], max_tokens)))
