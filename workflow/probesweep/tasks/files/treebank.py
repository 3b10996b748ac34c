"""The reader of CoNLL-U. All tasks on one treebank have the same examples, its syntactic words, and share vectors."""

import io
import re
from functools import lru_cache
from typing import Any, NamedTuple

from probesweep.errors import ProbesweepError, suggestion
from probesweep.tasks.files.table import InputFile, TaskTable, clean, count_matches, counted
from probesweep.tasks.files.tagged import TaggedSentence
from probesweep.tasks.rows import CharacterRange

_USUAL_COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_NEVER_LABELS = ("id", "form", "lemma", "feats", "head", "deps", "misc")
# In CoNLL-U Plus, this line names the file's columns.
_GLOBAL_COLUMNS = re.compile(r"^#\s*global\.columns\s*=(.*)$", re.MULTILINE)
_CONLLU_NAME = re.compile(r"\.(conllup?|cupt)(\.\w+)?$", re.IGNORECASE)
_CONLLU_START = re.compile(r"\s*(#.*\n\s*)*+1(-\d+)?(\t[^\t\n]+){5}\t(\d+|_)(\t[^\t\n]+){3}\n")
_SENTENCE_BLOCK = re.compile(r"(?:^.*\S.*\n?)+", re.MULTILINE)


class _Word(NamedTuple):
    head: int | None  # counted from 1; 0 is the root
    tags: dict[str, str]  # upos, xpos, deprel, the morphological features, and any further columns


class _Tree(NamedTuple):
    line: int
    text: str
    text_was_replaced: bool  # because `# text` does not match the tokens
    ranges: list[CharacterRange]  # of its words
    words: list[_Word]


def is_treebank(file: InputFile, text: str) -> bool:
    if file.spec.format:
        return file.spec.format == "conllu"
    return bool(_CONLLU_NAME.search(file.path) or _CONLLU_START.match(text) or _GLOBAL_COLUMNS.match(text))


def read_treebank(file: InputFile, text: str) -> TaskTable:
    if file.spec.value is not None:
        raise file.error("a treebank has no column of numbers for `value`. Use `label`.")
    rows = _row_pattern((file.spec.label or "upos").casefold(), _columns(file.path, text))
    file.check_limits(rows=count_matches(rows, text))
    trees = _parse_trees(file.path, text)
    tag_names = {}
    for tree in trees:
        tag_names.update({name.casefold(): name for word in tree.words for name in word.tags})
    wanted = file.spec.label or ""
    label = tag_names.get(wanted.casefold())
    if label is None:
        advice = suggestion(wanted, tag_names.values()) if tag_names else "It has no annotated words."
        raise file.error(f"`label` must be upos, xpos, deprel or a feature or column that this treebank has. {advice}")
    for key in ("text", "group", "split"):
        if getattr(file.spec, key):
            raise file.error(f"a treebank has no column for `{key}`. Remove that key.")
    if replaced := [tree for tree in trees if tree.text_was_replaced]:
        file.warn(
            f"`# text` does not match the tokens in {counted(len(replaced), 'sentence')}, of which this is the "
            "first. The model reads their tokens instead.",
            file.location(replaced[0].line),
        )
    sentences = [TaggedSentence(tree.text, tree.ranges, _rows(tree.words, label)) for tree in trees]
    return TaskTable(file, {"sentence": label}, {"sentence": sentences}, [file.location(tree.line) for tree in trees])


def _row_pattern(label: str, columns: tuple[str, ...]) -> re.Pattern[str]:
    """Matches once for each row. The root has no arc, and a feature gives a row only to the words that have it."""
    if label == "deprel":
        return re.compile(r"^\d+\t(?!.*\t0\t)", re.MULTILINE)
    if label in _USUAL_COLUMNS:
        return re.compile(r"^\d+\t", re.MULTILINE)
    if label in columns:
        return re.compile(rf"^(?!#)([^\t\n]*\t){{{columns.index(label)}}}(?!_(\t|$))", re.MULTILINE)
    return re.compile(rf"[\t|]{re.escape(label)}=", re.IGNORECASE)


def _rows(words: list[_Word], label: str) -> list[tuple[list[int], str]]:
    """A row for each word that has the tag. For `deprel`, a row is the head and its dependent, so the root has none."""
    tagged = [(index, word) for index, word in enumerate(words) if label in word.tags]
    if label == "deprel":
        return [([word.head - 1, index], word.tags[label]) for index, word in tagged if word.head]
    return [([index], word.tags[label]) for index, word in tagged]


@lru_cache(maxsize=3)
def _parse_trees(path: str, text: str) -> list[_Tree]:
    """Cached, since a study often has several tasks on one treebank."""
    import conllu
    from conllu.exceptions import ParseException

    columns = _columns(path, text)
    text = _GLOBAL_COLUMNS.sub("#", text)
    # The conllu package would parse these two, which is slow and can fail.
    fields = [f"raw_{name}" if name in ("deps", "misc") else name for name in columns]
    trees: list[_Tree] = []
    line = 1
    position = 0
    # One sentence at a time, because the conllu package does not report line numbers.
    for block in _SENTENCE_BLOCK.finditer(text):
        line += text.count("\n", position, block.start())
        position = block.start()
        try:
            sentences = conllu.parse_incr(io.StringIO(block[0]), fields)
            trees += [_tree(line, entries, columns) for entries in sentences if entries]
        except ParseException as error:
            raise ProbesweepError(f"{path}, line {line}: this sentence is not valid CoNLL-U. {error}") from None
    return trees


def _columns(path: str, text: str) -> tuple[str, ...]:
    named = {tuple(line.lower().split()) for line in _GLOBAL_COLUMNS.findall(text)} or {_USUAL_COLUMNS}
    columns = named.pop()
    if named or not {"id", "form"} <= set(columns) or len(set(columns)) < len(columns):
        raise ProbesweepError(f"{path}: `# global.columns` must name ID and FORM, and each column once for the file.")
    return columns


def _tree(line: int, entries: Any, columns: tuple[str, ...]) -> _Tree:
    """`entries` are a sentence's lines: words (id 3), multiword tokens (id 3-4) and empty nodes (id 3.1)."""
    from conllu.exceptions import ParseException

    if any(len(entry) < len(columns) or entry["id"] is None for entry in entries):
        raise ParseException(f"Each line needs an id, and {len(columns)} fields with tabs between them.")
    words = [entry for entry in entries if isinstance(entry["id"], int)]
    for number, word in enumerate(words, start=1):
        if word["id"] != number or not 0 <= (word.get("head") or 0) <= len(words):
            raise ParseException("Its words must count from 1, and each head must be one of them.")

    tokens = _surface_tokens(entries, words)
    forms = [clean(token["form"]) for token, _ in tokens]
    given_text = clean(entries.metadata.get("text") or "")
    text = given_text
    starts = _token_starts(text, forms)
    if starts is None:
        spaces = ["" if "SpaceAfter=No" in token.get("raw_misc", "") else " " for token, _ in tokens]
        text = "".join(form + space for form, space in zip(forms, spaces, strict=True)).rstrip()
        starts = _token_starts(text, forms) or []
    ranges = []
    for start, form, (_, token_words) in zip(starts, forms, tokens, strict=True):
        ranges += _word_ranges(start, form, [clean(word["form"]) for word in token_words])
    return _Tree(line, text, bool(given_text) and text != given_text, ranges, [_word(word, columns) for word in words])


def _word(entry: Any, columns: tuple[str, ...]) -> _Word:
    tags = {name: entry[name] for name in columns if name not in _NEVER_LABELS} | (entry.get("feats") or {})
    return _Word(entry.get("head"), {name: tag for name, tag in tags.items() if tag not in (None, "_", "")})


def _surface_tokens(entries: Any, words: list[Any]) -> list[tuple[Any, list[Any]]]:
    """The tokens as they are written, each with its words: German "zum" has the words "zu" and "dem"."""
    tokens = []
    n_covered = 0
    for entry in entries:
        first, mark, last = entry["id"] if isinstance(entry["id"], tuple) else (entry["id"], "-", entry["id"])
        is_empty_node = mark != "-"
        if not is_empty_node and first > n_covered:
            tokens.append((entry, words[n_covered:last]))
            n_covered = last
    return tokens


def _token_starts(text: str, forms: list[str]) -> list[int] | None:
    """Where each token begins, or None unless the text has these tokens with only white space between them."""
    starts = []
    position = 0
    for form in forms:
        while text[position : position + 1].isspace():
            position += 1
        if not text.startswith(form, position):
            return None
        starts.append(position)
        position += len(form)
    return starts


def _word_ranges(start: int, token: str, words: list[str]) -> list[CharacterRange]:
    """A word of a multiword token gets its own characters if the token contains it, and otherwise the whole token."""
    whole_token = (start, start + len(token))
    if len(words) == 1:
        return [whole_token]
    # The last words are matched from the token's end, or a clitic could be found inside its verb's stem.
    ranges = [whole_token] * len(words)
    position = len(words[0]) if token.lower().startswith(words[0].lower()) else 0
    end, unmatched = len(token), len(words)
    while unmatched > 1 and token[position:end].lower().endswith(words[unmatched - 1].lower()):
        unmatched -= 1
        ranges[unmatched] = (start + end - len(words[unmatched]), start + end)
        end -= len(words[unmatched])
    position = 0
    for index, word in enumerate(words[:unmatched]):
        if found := re.compile(re.escape(word), re.IGNORECASE).search(token, position, end):
            ranges[index] = (start + found.start(), start + found.end())
            position = found.end()
    return ranges
