"""Counting where a model's tokens do not stand for a task's texts, and telling the user."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from probesweep.scripts import has_own_character, has_unspaced_letter

if TYPE_CHECKING:
    from probesweep.models.tokens import TokenizedInput

# What is counted: the things that are checked for it, and what follows "N of M" in its warning.
PROBLEMS = {
    "unknown": ("texts", "hold a token that is unknown to the tokenizer's vocabulary"),
    "skipped": ("texts", "have characters for which the tokenizer gives no token"),
    "misspelt": ("spans", "are not spelt by their tokens, which are unknown or reach into the neighbouring text"),
    "alike": ("pairs", "have the same tokens in both sentences, which the model therefore cannot tell apart"),
    "unspaced": ("texts", "are in a script without spaces, where `pll_word_l2r` takes each token for a word"),
}
# Most real tasks have a few odd texts. They are counted in the provenance, but get no warning.
WARNING_SHARE = 0.01
EXAMPLE_CHARACTERS = 40


def _quoted(text: str) -> str:
    return repr(text[:EXAMPLE_CHARACTERS])


@dataclass
class TokenChecks:
    counts: Counter[str] = field(default_factory=Counter)  # of each problem, and of the texts, spans and pairs
    examples: dict[str, str] = field(default_factory=dict)  # the first of each problem

    def _found(self, problem: str, example: str) -> None:
        self.counts[problem] += 1
        self.examples.setdefault(problem, example)

    def add(self, other: "TokenChecks") -> None:
        self.counts += other.counts
        self.examples = other.examples | self.examples

    def check_text(self, tokens: "TokenizedInput", text: str) -> None:
        self.counts["texts"] += 1
        if tokens.unknown_id in tokens.ids:
            unknown = [position for position in tokens.text_positions if tokens.ids[position] == tokens.unknown_id]
            if unknown:
                self._found("unknown", _quoted(tokens.characters_of(unknown[0]) or text))
        skipped = "".join(tokens.skipped_characters().split())
        if skipped and has_own_character(skipped):
            self._found("skipped", _quoted(skipped))

    def check_words(self, text: str) -> None:
        if has_unspaced_letter(text):
            self._found("unspaced", _quoted(text))

    def check_span(self, tokens: "TokenizedInput", text: str, pieces: Sequence[tuple[int, int]]) -> None:
        """`pieces` are the span's ranges of characters in `text`."""
        self.counts["spans"] += 1
        for start, end in pieces:
            positions = tokens.span_positions(start, end)
            ids = [tokens.ids[position] for position in positions]
            if tokens.unknown_id in ids or not set(positions).isdisjoint(tokens.positions_outside(start, end)):
                spelling = "" if "misspelt" in self.examples else tokens.tokenizer.decode(ids).strip()
                self._found("misspelt", f"{_quoted(text[start:end])}, which is read as {_quoted(spelling)}")
                return

    def check_pair(self, good: Sequence[int], bad: Sequence[int], good_text: str, bad_text: str) -> None:
        self.counts["pairs"] += 1
        if list(good) == list(bad):
            self._found("alike", f"{_quoted(good_text)} and {_quoted(bad_text)}")

    def record(self) -> dict[str, Any]:
        return {"counts": dict(self.counts), "examples": self.examples}


def token_warnings(record: Mapping[str, Any], of_task: str = "") -> Iterator[str]:
    """The warnings for a stored `TokenChecks`. `of_task` follows the name of what is counted."""
    counts = record["counts"]
    for problem, (things, description) in PROBLEMS.items():
        count = counts.get(problem, 0)
        if count and count >= WARNING_SHARE * counts[things]:
            example = record["examples"][problem]
            yield f"{count:,} of {counts[things]:,} {things}{of_task} {description}, such as {example}."


def without_pairs(record: Mapping[str, Any]) -> dict[str, Any]:
    """Vectors are shared between tasks, so texts are checked two by two whether or not they are minimal pairs."""
    counts = {name: count for name, count in record["counts"].items() if name not in ("pairs", "alike")}
    return {"counts": counts, "examples": {name: text for name, text in record["examples"].items() if name in counts}}
