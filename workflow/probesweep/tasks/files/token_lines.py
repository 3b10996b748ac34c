"""Files with a token and its tags on each line, and an empty line after each sentence."""

import re
from dataclasses import replace
from itertools import groupby

from probesweep.tasks.files import limits
from probesweep.tasks.files.header import read_grid
from probesweep.tasks.files.source import Source
from probesweep.tasks.files.table import Grid, Row, Table

_NAME = re.compile(r"\.(conll\w*|bio|iob2?)(\.(gz|bz2|xz|zst|zip))?$", re.IGNORECASE)
_CSV_NAME = re.compile(r"\.csv(\.\w+)?$", re.IGNORECASE)
_NO_TOKEN = re.compile(r"^(-DOCSTART-\s?.*|# [^\t\n]* = [^\t\n]*)$", re.MULTILINE)
# Not a row of a CSV file, whose last word would carry a separator.
_TOKEN_LINE = re.compile(r"[^\t ]+((\t[^\t ]*)+|( +([^\t ,;|]+|[,;|]))+) *")
_SAMPLE = 100_000


def has_token_lines(source: Source, text: str) -> bool:
    spec = source.spec
    # With `format: tokens`, what is split as CSV is made into sentences later.
    if spec.format == "table" or spec.delimiter or spec.quotes or spec.good or _CSV_NAME.search(source.path):
        return False
    if spec.format or _NAME.search(source.path):
        return True
    lines = _NO_TOKEN.sub("", text[:_SAMPLE]).split("\n")[:-1]
    sentences = [list(run) for is_filled, run in groupby(lines, lambda line: bool(line.strip())) if is_filled]
    tokens = [line for sentence in sentences for line in sentence]
    if len({len(line.split()) for line in tokens}) > 1 or not all(map(_TOKEN_LINE.fullmatch, tokens)):
        return False
    if found := limits.MIN_GROUPS <= len(sentences) <= len(tokens) / 2:
        source.warn("it is read as a token a line. Set `format: tokens` to confirm that, or `format: table`.")
    return found


def read_token_lines(source: Source, text: str) -> Table:
    separator = re.compile("\t" if "\t" in text else " +")
    lines = enumerate(_NO_TOKEN.sub("", text).split("\n"), start=1)
    grid = Grid(source, (Row(number, separator.split(line.strip(" "))) for number, line in lines), "line")
    return as_sentences(read_grid(grid, tokens=True))


def as_sentences(table: Table) -> Table:
    """A row for each sentence, with lists of tokens and tags. An empty line or a new `group` ends a sentence."""
    keys = list(zip(*(table.cells[part] for part in ("block", "group", "split") if part in table.cells), strict=True))
    runs = [list(run) for _, run in groupby(range(len(table)), keys.__getitem__)]
    sentences = table.take([run[0] for run in runs])
    lists = {part: [table.cells[part][run[0] : run[-1] + 1] for run in runs] for part in ("text", "label")}
    return replace(sentences, cells=sentences.cells | lists)


def warn_of_lone_words(table: Table) -> None:
    """Running text repeats its words, and a word list does not."""
    texts = table.values("text")
    lone = not table.source.spec.format and not any(" " in text for text in texts)
    if lone and len(set(texts)) < 0.8 * len(texts):
        table.source.warn(
            "every text is one word, and is read without context. If the rows are the tokens of sentences, set "
            "`format: tokens`; an empty row or a new `group` then ends a sentence. Otherwise set `format: table`."
        )
