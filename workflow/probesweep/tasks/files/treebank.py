"""CoNLL-U. Every task on a treebank has the same examples: all its syntactic words."""

import io
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from probesweep.errors import ProbesweepError, suggestion
from probesweep.tasks.files.source import Source, counted
from probesweep.tasks.files.table import Table, tidy
from probesweep.tasks.files.tagged import Sentence, Stretch

_TAGS = ("upos", "xpos", "deprel")
# The library leaves alone the fields that it does not know by name.
_FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "raw_deps", "raw_misc")
_NAME = re.compile(r"\.conllu(\.\w+)?$", re.IGNORECASE)
_START = re.compile(r"\s*(#.*\n\s*)*+1(-\d+)?(\t[^\t\n]+){5}\t(\d+|_)(\t[^\t\n]+){3}\n")


class _Word(NamedTuple):
    head: int | None  # counted from 1; 0 is the root
    tags: dict[str, str]  # with its features


@dataclass(frozen=True)
class _Tree:
    line: int
    text: str
    rebuilt: bool  # since its text does not spell its tokens
    stretches: list[Stretch]
    words: list[_Word]


def is_treebank(source: Source, text: str) -> bool:
    if source.spec.format:
        return source.spec.format == "conllu"
    return bool(_NAME.search(source.path) or _START.match(text))


def read_treebank(source: Source, text: str) -> Table:
    trees = _trees(source.path, text)
    known = {name.casefold(): name for tree in trees for word in tree.words for name in word.tags}
    wanted = source.spec.label or ""
    if (label := known.get(wanted.casefold())) is None:
        cure = suggestion(wanted, known.values()) if known else "It has no annotated words."
        raise source.error(f"`label` must be upos, xpos, deprel or a feature that this treebank has. {cure}")
    if unused := [key for key in ("text", "group", "split") if getattr(source.spec, key)]:
        raise source.error(f"a treebank has no column for `{unused[0]}`. Remove that key.")
    if rebuilt := [tree for tree in trees if tree.rebuilt]:
        source.warn(
            f"`# text` does not spell the tokens of {counted(len(rebuilt), 'sentence')}, of which this is the "
            "first. The model reads their tokens instead.",
            source.place(rebuilt[0].line),
        )
    sentences = [Sentence(tree.text, tree.stretches, _rows(tree.words, label)) for tree in trees]
    return Table(source, {"sentence": label}, {"sentence": sentences}, [source.place(tree.line) for tree in trees])


def _rows(words: list[_Word], label: str) -> list[tuple[list[int], str]]:
    tagged = [(index, word) for index, word in enumerate(words) if label in word.tags]
    if label == "deprel":
        return [([word.head - 1, index], word.tags[label]) for index, word in tagged if word.head]
    return [([index], word.tags[label]) for index, word in tagged]


@lru_cache(maxsize=3)
def _trees(path: str, text: str) -> list[_Tree]:
    """Cached, since a study often has several tasks on one treebank."""
    import conllu
    from conllu.exceptions import ParseException

    trees: list[_Tree] = []
    line, position = 1, 0
    for block in re.finditer(r"(?:^.*\S.*\n?)+", text, re.MULTILINE):
        line, position = line + text.count("\n", position, block.start()), block.start()
        try:
            trees += [_tree(line, tokens) for tokens in conllu.parse_incr(io.StringIO(block[0]), _FIELDS) if tokens]
        except ParseException as error:
            raise ProbesweepError(f"{path}, line {line}: this sentence is not valid CoNLL-U. {error}") from None
    return trees


def _tree(line: int, sentence: Any) -> _Tree:
    from conllu.exceptions import ParseException

    words = [token for token in sentence if isinstance(token["id"], int)]
    if any(len(token) < len(_FIELDS) or token["id"] is None for token in sentence):
        raise ParseException("Each line needs an id, and ten fields with tabs between them.")
    if any(word["id"] != n or not 0 <= (word["head"] or 0) <= len(words) for n, word in enumerate(words, start=1)):
        raise ParseException("Its words must count from 1, and each head must be one of them.")
    # The tokens as they are written, each with its words. An id such as 8.1 is an empty node.
    tokens: list[tuple[Any, list[Any]]] = []
    covered = 0
    for token in sentence:
        first, mark, last = token["id"] if isinstance(token["id"], tuple) else (token["id"], "-", token["id"])
        if mark == "-" and first > covered:
            tokens.append((token, words[covered:last]))
            covered = last
    forms = [tidy(token["form"]) for token, _ in tokens]
    text = own = tidy(sentence.metadata.get("text") or "")
    if (starts := _starts(text, forms)) is None:
        gaps = ["" if "SpaceAfter=No" in token["raw_misc"] else " " for token, _ in tokens]
        text = "".join(form + gap for form, gap in zip(forms, gaps, strict=True)).rstrip()
        starts = _starts(text, forms) or []
    stretches = [
        stretch
        for start, form, (_, parts) in zip(starts, forms, tokens, strict=True)
        for stretch in _within(start, form, [tidy(part["form"]) for part in parts])
    ]
    tags = [{name: word[name] for name in _TAGS} | (word["feats"] or {}) for word in words]
    tags = [{name: tag for name, tag in found.items() if tag not in (None, "_", "")} for found in tags]
    annotated = [_Word(word["head"], found) for word, found in zip(words, tags, strict=True)]
    return _Tree(line, text, bool(own) and text != own, stretches, annotated)


def _starts(text: str, forms: list[str]) -> list[int] | None:
    """Where each token begins, if the text is these tokens with only white space between them."""
    starts, position = [], 0
    for form in forms:
        while text[position : position + 1].isspace():
            position += 1
        if not text.startswith(form, position):
            return None
        starts.append(position)
        position += len(form)
    return starts


def _within(start: int, token: str, words: list[str]) -> list[Stretch]:
    """A word of a multiword token has its own characters where it is spelt there, and otherwise the token's."""
    stretches, position = [], 0
    for word in words:
        found = re.compile(re.escape(word), re.IGNORECASE).search(token, position) if len(words) > 1 else None
        position = found.end() if found else position
        stretches.append((start + found.start(), start + position) if found else (start, start + len(token)))
    return stretches
