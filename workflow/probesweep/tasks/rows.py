"""A task's rows, in the one form that every later stage reads."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from probesweep.fingerprint import fingerprint
from probesweep.tasks.examples import Examples, Span

MIN_ROWS = 50


@dataclass(frozen=True)
class TaskRows:
    texts: list[str]  # one a row, unless there are spans
    labels: list[int]  # indices into `classes`
    classes: list[str]  # lowest grade first when `ordered`
    groups: list[int]  # rows with one number stay together; numbered from 0 by first appearance
    splits: list[str] | None = None  # train, dev or test
    ordered: bool = False
    warnings: list[str] = field(default_factory=list)
    text_pairs: list[str] | None = None
    spans: list[Span] | None = None
    gaps: list[Span] | None = None
    picks: list[list[int]] | None = None  # the examples whose vectors each row joins; None: row n is example n

    @property
    def examples(self) -> Examples:
        return Examples(self.texts, self.text_pairs, self.spans, self.gaps)

    def digest(self) -> str:
        """Covers all that a score depends on, so the spelling of labels is left out."""
        beyond_texts = [self.text_pairs, self.spans, self.picks, *([self.gaps] if self.gaps else ())]
        parts = [self.texts, self.labels, self.groups, self.splits, self.ordered]
        return fingerprint(*parts, *(beyond_texts if any(beyond_texts) else ()))

    def label_counts(self) -> dict[str, int]:
        counts = Counter(self.labels)
        return {name: counts[index] for index, name in enumerate(self.classes)}

    def test_counts(self) -> list[int] | None:
        """For each class, where the task has its own split."""
        if self.splits is None:
            return None
        counts = Counter(zip(self.labels, self.splits, strict=True))
        return [counts[index, "test"] for index in range(len(self.classes))]


def from_pairs(pairs: Sequence[tuple[str, str]]) -> TaskRows:
    """Minimal pairs of (good, bad) sentences. The good one has label 1, and a pair is one group."""
    return TaskRows(
        texts=[sentence for pair in pairs for sentence in pair],
        labels=[1, 0] * len(pairs),
        classes=["bad", "good"],
        groups=[index // 2 for index in range(2 * len(pairs))],
    )


def sample(indices: Iterable[int], size: int, salt: str) -> list[int]:
    """A fixed sample, in file order. Ranking by hash keeps it the same under any Python or NumPy."""
    ranked = sorted(indices, key=lambda index: hashlib.sha256(f"{salt}:{index}".encode()).digest())
    return sorted(ranked[:size])
