"""What a model is asked to embed. Labels are no part of it, so tasks on the same examples share their vectors."""

from dataclasses import dataclass

from probesweep.fingerprint import fingerprint

# The index of a text, and the start and end of a stretch of its characters.
Span = tuple[int, int, int]


@dataclass(frozen=True)
class Examples:
    """A vector for each span if there are spans, and otherwise for each text."""

    texts: list[str]
    text_pairs: list[str] | None = None  # the second sentence of each text
    spans: list[Span] | None = None  # in the order of their texts

    def __len__(self) -> int:
        return len(self.texts if self.spans is None else self.spans)

    def digest(self) -> str:
        return fingerprint(self.texts, self.text_pairs, self.spans)
