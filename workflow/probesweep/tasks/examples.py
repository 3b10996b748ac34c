"""What a model is asked to embed. Labels are no part of it, so tasks on the same examples share their vectors."""

from bisect import bisect_left
from dataclasses import dataclass
from operator import itemgetter

from probesweep.fingerprint import fingerprint

# The index of a text, and the start and end of a stretch of its characters.
Span = tuple[int, int, int]


@dataclass(frozen=True)
class Examples:
    """A vector for each span if there are spans, and otherwise for each text."""

    texts: list[str]
    text_pairs: list[str] | None = None  # the second sentence of each text
    spans: list[Span] | None = None  # in the order of their texts
    # In order: the index of a span, and the start and end of characters within it that are no part of it.
    gaps: list[Span] | None = None

    def __len__(self) -> int:
        return len(self.texts if self.spans is None else self.spans)

    def stretches(self, index: int) -> list[tuple[int, int]]:
        """The start and end of each piece of a span. Only a span with gaps has several."""
        _, start, end = (self.spans or [])[index]
        gaps = self.gaps or []
        first, last = (bisect_left(gaps, number, key=itemgetter(0)) for number in (index, index + 1))
        edges = [start, *(edge for gap in gaps[first:last] for edge in gap[1:]), end]
        return list(zip(edges[::2], edges[1::2], strict=True))

    def spelling(self, index: int) -> str:
        text = self.texts[(self.spans or [])[index][0]]
        return " ".join(text[start:end] for start, end in self.stretches(index))

    def digest(self) -> str:
        return fingerprint(self.texts, self.text_pairs, self.spans, *([self.gaps] if self.gaps else ()))
