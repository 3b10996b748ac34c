"""Plain text as paragraphs and sentences, and its held-out sample. Planning imports this, so it must not need torch."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import regex
from pydantic import BaseModel

from probesweep.errors import ProbesweepError
from probesweep.tasks.rows import LONGEST_TEXT

MIN_HELD_OUT = 5  # paragraphs
MAX_HELD_OUT = 2000
HASH_BITS = 64
TITLES = ("Mr", "Mrs", "Ms", "Dr", "Prof", "St")

_CLOSING = r"""["'\p{Close_Punctuation}\p{Final_Punctuation}]*"""
_STOP = r"[\p{Sentence_Terminal}\N{HORIZONTAL ELLIPSIS}[\p{Tibetan}&&\p{Terminal_Punctuation}]]"
_WIDE_STOP = r"[\p{Sentence_Terminal}&&[\p{ea=Wide}\p{ea=Fullwidth}\p{ea=Halfwidth}]]"  # no space follows these
_NO_DECIMAL_POINT = r"(?!(?<=[\p{N}\p{Cased_Letter}])\p{Sentence_Break=ATerm})"  # nor the point of an abbreviation
_SENTENCE_END = regex.compile(rf"{_NO_DECIMAL_POINT}{_WIDE_STOP}+{_CLOSING}\s*|{_STOP}{_CLOSING}\s+", regex.VERSION1)
_JOINER = regex.compile(r"\p{Join_Control}")
# Release 0.5 knew only these ends of sentences.
_RELEASED_END = re.compile(
    "[.!?\u2026\u061f\u0964][\"'\u2019\u201d\u00bb)\\]\u300d]*\\s+|[\u3002\uff01\uff1f]+[\"'\u2019\u201d\u00bb)\\]\u300d]*\\s*"
)
_TITLE_OR_INITIAL = re.compile(rf"\b(?:(?i:{'|'.join(TITLES)})|[A-HJ-Z])\.$")


def sentence_starts(paragraph: str, ends: Any = _SENTENCE_END) -> list[int]:
    """The offset of each sentence. A lower-case letter starts a sentence only in text that has no capitals."""
    starts = [0]
    has_capitals = not paragraph.islower()
    for end in ends.finditer(paragraph):
        next_character = paragraph[end.end() : end.end() + 1]
        if not next_character or (has_capitals and next_character.islower()):
            continue
        after_stop = end.start() + 1
        if not _TITLE_OR_INITIAL.search(paragraph, max(0, after_stop - 8), after_stop):
            starts.append(end.end())
    return starts


def has_joiners(paragraph: str) -> bool:
    """Persian and the Indic scripts spell with zero-width joiners and non-joiners."""
    return bool(_JOINER.search(paragraph))


def was_split_otherwise(paragraph: str) -> bool:
    """Whether release 0.5 found other sentences. Only a text with such a paragraph gets a new fingerprint."""
    return sentence_starts(paragraph) != sentence_starts(paragraph, _RELEASED_END)


def is_json_object(paragraph: str) -> bool:
    try:
        return paragraph.startswith("{") and isinstance(json.loads(paragraph), dict)
    except (ValueError, RecursionError):
        return False


def paragraph_hash(paragraph: str) -> int:
    """A hash that is the same for copies that differ only in case and spacing."""
    normalized = "".join(paragraph.lower().split())
    return int.from_bytes(hashlib.sha256(normalized.encode()).digest()[: HASH_BITS // 8])


class TextFile(BaseModel):
    path: Path
    sha256: str
    gives_held_out: bool = True  # whether held-out paragraphs may come from this file
    has_joiners: bool = False
    has_other_stops: bool = False  # see `was_split_otherwise`

    def paragraphs(self) -> Iterator[str]:
        """Each non-empty line. After the last, it raises an error if the file has changed since planning."""
        checksum = hashlib.sha256()
        try:
            with self.path.open("rb") as stream:
                # A line that is too long is refused before the rest of it is read.
                for number, line in enumerate(iter(lambda: stream.readline(LONGEST_TEXT + 1), b""), 1):
                    checksum.update(line)
                    for paragraph in self._decode(line, number).split("\r"):
                        if paragraph.strip():
                            yield paragraph.strip()
        except OSError as error:
            raise ProbesweepError(f"Cannot read {self.path}: {error.strerror}.") from error
        if checksum.hexdigest() != self.sha256:
            raise ProbesweepError(f"{self.path} changed after this run was launched. Run again to use it as it is now.")

    def _decode(self, line: bytes, number: int) -> str:
        if len(line) > LONGEST_TEXT:
            raise ProbesweepError(
                f"Line {number} of {self.path} is longer than the limit of {LONGEST_TEXT:,} bytes. "
                "Put each paragraph on a line of its own."
            )
        try:
            if b"\0" not in line:  # UTF-16 can be valid UTF-8, but has zero bytes.
                return line.decode().removeprefix("\ufeff")
        except UnicodeDecodeError:
            pass
        raise ProbesweepError(
            f"Line {number} of {self.path} is not UTF-8 text. Unpack the file, or convert it (iconv)."
        )


class TrainingText(BaseModel):
    """The files of a recipe's `text`, divided into training and held-out paragraphs."""

    files: Sequence[TextFile]
    held_out_share: float

    @property
    def identity(self) -> object:
        """What goes into the fingerprint of a corpus."""
        identity = [[(file.sha256, file.gives_held_out) for file in self.files], self.held_out_share]
        return [*identity, "other stops"] if any(file.has_other_stops for file in self.files) else identity

    @property
    def has_joiners(self) -> bool:
        return any(file.has_joiners for file in self.files)

    @cached_property
    def held_out(self) -> dict[int, str]:
        """The paragraphs with the lowest hashes, by hash.

        That is a random sample which does not depend on the seed, and which holds out every copy of a paragraph.
        """
        lowest: dict[int, str] = {}
        for file in self.files:
            if not file.gives_held_out:
                continue
            for paragraph in file.paragraphs():
                lowest[paragraph_hash(paragraph)] = paragraph
                if len(lowest) > 10 * MAX_HELD_OUT:  # This bounds the memory.
                    lowest = dict(sorted(lowest.items())[:MAX_HELD_OUT])
        ranked = sorted(lowest.items())[:MAX_HELD_OUT]
        within_share = sum(key < self.held_out_share * 2**HASH_BITS for key, _ in ranked)
        return dict(ranked[: max(within_share, MIN_HELD_OUT)])

    def training(self) -> Iterator[str]:
        held_out = self.held_out
        paragraphs = chain.from_iterable(file.paragraphs() for file in self.files)
        return (paragraph for paragraph in paragraphs if paragraph_hash(paragraph) not in held_out)
