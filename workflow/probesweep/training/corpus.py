"""A text as tokens on disk. It is written in one pass and mapped, so it need not fit in memory."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probesweep.training.text import Text, sentence_starts

PARAGRAPHS_AT_ONCE = 1000
# A longer paragraph is stored as several, so that a book on one line cannot fill many steps in a row.
MOST_SENTENCES = 100

Tokens = list[int]
Paragraph = list[Tokens]  # its sentences


def _tokenized(paragraphs: Iterable[str], tokenizer: Any) -> Iterator[Paragraph]:
    stream = iter(paragraphs)
    while texts := list(islice(stream, PARAGRAPHS_AT_ONCE)):
        encoded = tokenizer(texts, add_special_tokens=False, split_special_tokens=True, verbose=False)
        for text, encoding in zip(texts, encoded.encodings, strict=True):
            ids, ends = encoding.ids, [end for _, end in encoding.offsets]
            cuts = [0, *np.searchsorted(ends, sentence_starts(text)[1:], side="right"), len(ids)]
            sentences = [ids[start:stop] for start, stop in pairwise(cuts) if start < stop]
            yield from (sentences[n : n + MOST_SENTENCES] for n in range(0, len(sentences), MOST_SENTENCES))


def _write_part(paragraphs: Iterable[Paragraph], folder: Path) -> None:
    folder.mkdir()
    with (
        (folder / "tokens").open("wb") as tokens,
        (folder / "sentences").open("wb") as sentence_cuts,
        (folder / "paragraphs").open("wb") as paragraph_cuts,
    ):
        sentence_cuts.write(bytes(8))
        paragraph_cuts.write(bytes(8))
        for paragraph in paragraphs:
            sentence_cuts.write((tokens.tell() // 4 + np.cumsum([*map(len, paragraph)])).astype("<i8").tobytes())
            tokens.write(np.concatenate(paragraph).astype("<i4").tobytes())
            paragraph_cuts.write((sentence_cuts.tell() // 8 - 1).to_bytes(8, "little"))


def write_corpus(text: Text, tokenizer: Any, folder: Path) -> None:
    tokenizer.save_pretrained(folder)
    _write_part(_tokenized(text.training(), tokenizer), folder / "training")
    _write_part(_tokenized(text.held_out.values(), tokenizer), folder / "held_out")


class Paragraphs:
    """The training or the held-out part of a corpus."""

    def __init__(self, folder: Path) -> None:
        self.tokens = np.asarray(np.memmap(folder / "tokens", "<i4", "r"))
        self._sentence_cuts = np.asarray(np.memmap(folder / "sentences", "<i8", "r"))
        self._paragraph_cuts = np.asarray(np.memmap(folder / "paragraphs", "<i8", "r"))

    def __len__(self) -> int:
        return len(self._paragraph_cuts) - 1

    def __getitem__(self, number: int) -> Paragraph:
        cuts = self._sentence_cuts[self._paragraph_cuts[number] : self._paragraph_cuts[number + 1] + 1]
        return [self.tokens[start:stop].tolist() for start, stop in pairwise(cuts)]

    @property
    def with_adjacent_sentences(self) -> int:
        return int(np.count_nonzero(np.diff(self._paragraph_cuts) > 1))

    @cached_property
    def _pair_counts(self) -> NDArray[np.int64]:
        """The number of adjacent sentences up to the end of each paragraph."""
        return np.cumsum(np.diff(self._paragraph_cuts) - 1)

    def draw_with_adjacent_sentences(self, rng: np.random.Generator) -> int:
        """A paragraph, with a chance that grows with its length, as that of a true pair's paragraph does."""
        return int(np.searchsorted(self._pair_counts, rng.integers(self._pair_counts[-1]), side="right"))


def passages(sentences: Paragraph, room: int) -> list[Tokens]:
    """Runs of whole sentences, each of at most `room` tokens. Only a sentence that is longer is cut."""
    runs: list[Tokens] = []
    for piece in (sentence[n : n + room] for sentence in sentences for n in range(0, len(sentence), room)):
        if runs and len(runs[-1]) + len(piece) <= room:
            runs[-1] += piece
        else:
            runs.append(piece)
    return runs


def adjacent_pairs(sentences: Paragraph, room: int, rng: np.random.Generator) -> list[tuple[Tokens, Tokens]]:
    """Each passage with the next. One break falls at random, so that a short paragraph gives a pair too."""
    if len(sentences) < 2:
        return []
    cut = rng.integers(1, len(sentences))
    return list(pairwise(passages(sentences[:cut], room) + passages(sentences[cut:], room)))
