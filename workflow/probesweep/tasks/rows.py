"""A task's rows and examples, in the one form that every later stage reads."""

import hashlib
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import astuple, dataclass, field
from operator import itemgetter
from typing import Any, Literal

from probesweep.fingerprint import fingerprint

MIN_ROWS = 50
MIN_GROUPS = 10
LONGEST_TEXT = 5_000_000  # characters; a tokenizer needs over a hundred bytes for each

Target = Literal["classes", "numbers"]  # what a probe predicts
CharacterRange = tuple[int, int]  # start and end
Span = tuple[int, int, int]  # the index of a text, and a start and an end in its characters


@dataclass(frozen=True)
class Swap:
    """A row of an interchange task: two sentences in aligned regions, and the word that should follow each."""

    base: list[str]
    source: list[str]
    base_next: str
    source_next: str


@dataclass(frozen=True)
class Examples:
    """What a model embeds: each span if there are spans, and otherwise each text.

    Examples have no labels, so tasks with the same examples share their vectors.
    """

    texts: list[str]
    text_pairs: list[str] | None = None  # the second sentence of each text
    spans: list[Span] | None = None  # sorted by text
    # Characters that a discontinuous span skips: the index of the span, a start and an end. Sorted.
    gaps: list[Span] | None = None
    start_token: bool = False  # whether the task itself puts a causal model's start token before each text

    def __len__(self) -> int:
        return len(self.texts if self.spans is None else self.spans)

    def character_ranges(self, index: int) -> list[CharacterRange]:
        """The pieces of a span. Only a span with gaps has more than one."""
        _, start, end = (self.spans or [])[index]
        gaps = self.gaps or []
        first = bisect_left(gaps, index, key=itemgetter(0))
        last = bisect_left(gaps, index + 1, key=itemgetter(0))
        ranges = []
        for _, gap_start, gap_end in gaps[first:last]:
            ranges.append((start, gap_start))
            start = gap_end
        return [*ranges, (start, end)]

    def span_text(self, index: int) -> str:
        """The characters of a span, with a space in place of each gap."""
        text_index, _, _ = (self.spans or [])[index]
        return " ".join(self.texts[text_index][start:end] for start, end in self.character_ranges(index))

    def take(self, indices: Sequence[int]) -> "Examples":
        """These examples alone, each with a text of its own."""
        rows = [self.spans[index][0] if self.spans else index for index in indices]
        texts = [self.texts[row] for row in rows]
        pairs = self.text_pairs and [self.text_pairs[row] for row in rows]
        if not self.spans:
            return Examples(texts, pairs, start_token=self.start_token)
        spans = [(number, *self.spans[index][1:]) for number, index in enumerate(indices)]
        numbers = {index: number for number, index in enumerate(indices)}
        gaps = sorted((numbers[index], start, end) for index, start, end in self.gaps or () if index in numbers)
        return Examples(texts, pairs, spans, gaps, self.start_token)

    def digest(self) -> str:
        # These count only where they are used, so that the fingerprints of stored vectors stay valid.
        optional = [value for value in (self.gaps, self.start_token) if value]
        return fingerprint(self.texts, self.text_pairs, self.spans, *optional)


@dataclass(frozen=True)
class TaskRows:
    """What a probe is trained and tested on. Each row has a label, a group, and the vectors of one or two examples."""

    texts: list[str]  # one for each row, unless there are spans
    labels: list[Any]  # indices into `classes`, or the numbers of a regression
    classes: list[str]  # lowest grade first when `ordered`; empty for a regression
    groups: list[int]  # a group is never divided between training and testing; numbered from 0 by first appearance
    splits: list[str] | None = None  # train, dev or test
    ordered: bool = False
    warnings: list[str] = field(default_factory=list)
    text_pairs: list[str] | None = None
    spans: list[Span] | None = None
    gaps: list[Span] | None = None
    picks: list[list[int]] | None = None  # the examples whose vectors each row concatenates; None: row n is example n
    swaps: list[Swap] | None = None  # of an interchange task, whose texts are the base sentences
    start_token: bool = False

    @property
    def target(self) -> Target:
        return "classes" if self.classes else "numbers"

    @property
    def examples(self) -> Examples:
        return Examples(self.texts, self.text_pairs, self.spans, self.gaps, self.start_token)

    def example_of(self, row: int) -> int:
        """The example that a row's label belongs to. Of an arc's two words, that is the dependent."""
        return self.picks[row][-1] if self.picks else row

    def text_of(self, row: int) -> int:
        return self.spans[self.example_of(row)][0] if self.spans else row

    def context_of(self, row: int) -> tuple[str, str | None]:
        """What the model reads for a row: its sentence, and the second one of a pair."""
        index = self.text_of(row)
        return self.texts[index], self.text_pairs[index] if self.text_pairs else None

    def span_of(self, row: int) -> str | None:
        return self.examples.span_text(self.example_of(row)) if self.spans else None

    def digest(self) -> str:
        """A fingerprint of all that a score depends on, which leaves out the names of the classes."""
        parts: list[object] = [self.texts, self.labels, self.groups, self.splits, self.ordered]
        # The other fields count only where they are used, so that the fingerprints of stored scores stay valid.
        if self.text_pairs or self.spans or self.picks or self.gaps:
            parts += [self.text_pairs, self.spans, self.picks]
        if self.gaps:
            parts.append(self.gaps)
        if self.swaps:
            parts += [list(map(astuple, self.swaps)), self.start_token]
        return fingerprint(*parts)

    def label_counts(self) -> dict[str, int]:
        counts = Counter(self.labels)
        return {name: counts[index] for index, name in enumerate(self.classes)}

    def test_counts(self) -> list[int] | None:
        """The number of test rows in each class, if the task has its own split."""
        if self.splits is None:
            return None
        counts = Counter(zip(self.labels, self.splits, strict=True))
        return [counts[index, "test"] for index in range(len(self.classes))]

    def train_and_test(self) -> tuple[list[int], list[int]]:
        """The rows on which an intervention is fitted, and those on which it is measured.

        Without a split of the task's own, a fixed sample of a third of the groups is for testing.
        """
        splits = self.splits
        if splits is None:
            n_groups = max(self.groups) + 1
            test_groups = set(sample(range(n_groups), n_groups // 3, salt="test"))
            splits = ["test" if group in test_groups else "train" for group in self.groups]
        train = [row for row, split in enumerate(splits) if split == "train"]
        test = [row for row, split in enumerate(splits) if split == "test"]
        return train, test


def from_pairs(pairs: Sequence[tuple[str, str]]) -> TaskRows:
    """Rows from minimal pairs of (good, bad) sentences. The good one has label 1, and each pair is a group."""
    return TaskRows(
        texts=[sentence for pair in pairs for sentence in pair],
        labels=[1, 0] * len(pairs),
        classes=["bad", "good"],
        groups=[index // 2 for index in range(2 * len(pairs))],
    )


def from_swaps(
    swaps: list[Swap], types: Sequence[str], splits: list[str] | None = None, start_token: bool = False
) -> TaskRows:
    """Rows whose text is the base sentence, and whose label is its type. A row and its mirror image are a group."""
    classes = sorted(set(types))
    pairs = [frozenset(("".join(swap.base), "".join(swap.source))) for swap in swaps]
    return TaskRows(
        texts=["".join(swap.base) for swap in swaps],
        labels=[classes.index(name) for name in types],
        classes=classes,
        groups=number_by_appearance(zip(pairs, splits, strict=True) if splits else pairs),
        splits=splits,
        swaps=swaps,
        start_token=start_token,
    )


def number_by_appearance(values: Iterable[Hashable]) -> list[int]:
    """Number the distinct values from 0, in order of first appearance: b, a, b gives 0, 1, 0."""
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(value, len(numbers)) for value in values]


def shuffled(indices: Iterable[int], salt: str) -> list[int]:
    """A fixed random order. Ranking by hash keeps it the same under any version of Python or NumPy."""
    return sorted(indices, key=lambda index: hashlib.sha256(f"{salt}:{index}".encode()).digest())


def sample(indices: Iterable[int], size: int, salt: str) -> list[int]:
    """A fixed sample, in ascending order."""
    return sorted(shuffled(indices, salt)[:size])


def sample_per_class(labels: Sequence[int], size: int) -> list[int]:
    """The indices of a fixed sample of `size` rows from each class, in ascending order."""
    members = defaultdict(list)
    for index, label in enumerate(labels):
        members[label].append(index)
    chosen = []
    for label, indices in members.items():
        chosen += sample(indices, size, salt=str(label))
    return sorted(chosen)
