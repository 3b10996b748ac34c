"""Plain text as paragraphs and sentences, and which paragraphs are held out. Planning reads this: it needs no torch."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from probesweep.errors import ProbesweepError

# Raise it when a corpus, or the weights that a recipe gives on one, change. The grammar has its own.
VERSION = 1
FEWEST_HELD_OUT, MOST_HELD_OUT = 5, 2000  # paragraphs
DIGEST_BITS = 64
TITLES = ("Mr", "Mrs", "Ms", "Dr", "Prof", "St")

_CLOSING = "[\"'\u2019\u201d\u00bb)\\]\u300d]*"
_STOP = "[.!?\u2026\u061f\u0964]"  # with the Arabic question mark and the Devanagari stop
_WIDE_STOP = "[\u3002\uff01\uff1f]"  # Chinese and Japanese put no space after these
_SENTENCE_END = re.compile(rf"{_STOP}{_CLOSING}\s+|{_WIDE_STOP}+{_CLOSING}\s*")
_TITLE_OR_INITIAL = re.compile(rf"\b(?:(?i:{'|'.join(TITLES)})|[A-HJ-Z])\.$")


def sentence_starts(paragraph: str) -> list[int]:
    """The places of the sentences' first characters. A small letter starts one only in text without capitals."""
    starts, has_capitals = [0], not paragraph.islower()
    for end in _SENTENCE_END.finditer(paragraph):
        following, stop = paragraph[end.end() : end.end() + 1], end.start() + 1
        goes_on = has_capitals and following.islower()
        if following and not goes_on and not _TITLE_OR_INITIAL.search(paragraph, max(0, stop - 8), stop):
            starts.append(end.end())
    return starts


def digest(paragraph: str) -> int:
    """The same for copies that differ only in case and spacing."""
    return int.from_bytes(hashlib.sha256("".join(paragraph.lower().split()).encode()).digest()[: DIGEST_BITS // 8])


class TextFile(BaseModel):
    path: Path
    sha256: str
    gives_held_out: bool = True

    def paragraphs(self) -> Iterator[str]:
        """Fails at the end if what it read is not the planned text."""
        read = hashlib.sha256()
        try:
            with self.path.open("rb") as stream:
                for number, line in enumerate(stream, 1):
                    read.update(line)
                    yield from filter(None, map(str.strip, self._decoded(line, number).split("\r")))
        except OSError as error:
            raise ProbesweepError(f"Cannot read {self.path}: {error.strerror}.") from error
        if read.hexdigest() != self.sha256:
            raise ProbesweepError(f"{self.path} changed after this run was launched. Run again to use it as it is now.")

    def _decoded(self, line: bytes, number: int) -> str:
        try:
            if b"\0" not in line:
                return line.decode().removeprefix("\ufeff")
        except UnicodeDecodeError:
            pass
        raise ProbesweepError(
            f"Line {number} of {self.path} is not UTF-8 text. Unpack the file, or convert it (iconv)."
        )


class Text(BaseModel):
    files: Sequence[TextFile]
    held_out_share: float

    @property
    def identity(self) -> object:
        return [[(file.sha256, file.gives_held_out) for file in self.files], self.held_out_share]

    @cached_property
    def held_out(self) -> dict[int, str]:
        """The paragraphs with the lowest digests: a random sample that takes all copies of each, whatever the seed."""
        lowest: dict[int, str] = {}
        for paragraph in (paragraph for file in self.files if file.gives_held_out for paragraph in file.paragraphs()):
            lowest[digest(paragraph)] = paragraph
            if len(lowest) > 10 * MOST_HELD_OUT:
                lowest = dict(sorted(lowest.items())[:MOST_HELD_OUT])
        ranked = sorted(lowest.items())[:MOST_HELD_OUT]
        within_share = sum(key < self.held_out_share * 2**DIGEST_BITS for key, _ in ranked)
        return dict(ranked[: max(within_share, FEWEST_HELD_OUT)])

    def training(self) -> Iterator[str]:
        held_out = self.held_out
        return (
            paragraph for file in self.files for paragraph in file.paragraphs() if digest(paragraph) not in held_out
        )
