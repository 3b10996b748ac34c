"""Plain text as paragraphs and sentences, and its held-out sample. Planning imports this, so it must not need torch."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path

from pydantic import BaseModel

from probesweep.errors import ProbesweepError

MIN_HELD_OUT = 5  # paragraphs
MAX_HELD_OUT = 2000
HASH_BITS = 64
TITLES = ("Mr", "Mrs", "Ms", "Dr", "Prof", "St")

_CLOSING = "[\"'\u2019\u201d\u00bb)\\]\u300d]*"
_STOP = "[.!?\u2026\u061f\u0964]"  # with the Arabic question mark and the Devanagari stop
_WIDE_STOP = "[\u3002\uff01\uff1f]"  # Chinese and Japanese put no space after these
_SENTENCE_END = re.compile(rf"{_STOP}{_CLOSING}\s+|{_WIDE_STOP}+{_CLOSING}\s*")
_TITLE_OR_INITIAL = re.compile(rf"\b(?:(?i:{'|'.join(TITLES)})|[A-HJ-Z])\.$")


def sentence_starts(paragraph: str) -> list[int]:
    """The offset of each sentence. A lower-case letter starts a sentence only in text that has no capitals."""
    starts = [0]
    has_capitals = not paragraph.islower()
    for end in _SENTENCE_END.finditer(paragraph):
        next_character = paragraph[end.end() : end.end() + 1]
        if not next_character or (has_capitals and next_character.islower()):
            continue
        after_stop = end.start() + 1
        if not _TITLE_OR_INITIAL.search(paragraph, max(0, after_stop - 8), after_stop):
            starts.append(end.end())
    return starts


def paragraph_hash(paragraph: str) -> int:
    """A hash that is the same for copies that differ only in case and spacing."""
    normalized = "".join(paragraph.lower().split())
    return int.from_bytes(hashlib.sha256(normalized.encode()).digest()[: HASH_BITS // 8])


class TextFile(BaseModel):
    path: Path
    sha256: str
    gives_held_out: bool = True  # whether held-out paragraphs may come from this file

    def paragraphs(self) -> Iterator[str]:
        """Each non-empty line. After the last, it raises an error if the file has changed since planning."""
        checksum = hashlib.sha256()
        try:
            with self.path.open("rb") as stream:
                for number, line in enumerate(stream, 1):
                    checksum.update(line)
                    for paragraph in self._decode(line, number).split("\r"):
                        if paragraph.strip():
                            yield paragraph.strip()
        except OSError as error:
            raise ProbesweepError(f"Cannot read {self.path}: {error.strerror}.") from error
        if checksum.hexdigest() != self.sha256:
            raise ProbesweepError(f"{self.path} changed after this run was launched. Run again to use it as it is now.")

    def _decode(self, line: bytes, number: int) -> str:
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
        return [[(file.sha256, file.gives_held_out) for file in self.files], self.held_out_share]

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
