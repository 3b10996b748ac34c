"""The reader of token lines: a token and its tags on each line, and an empty line after each sentence."""

import re
from collections import Counter
from itertools import groupby

from probesweep.tasks.files.columns import table_from_grid
from probesweep.tasks.files.table import HEADER_SEARCH_ROWS, Grid, GridRow, InputFile, TaskTable, count_matches, quoted
from probesweep.tasks.files.tagged import join_into_sentences
from probesweep.tasks.rows import MIN_GROUPS

_CONLL_NAME = re.compile(r"\.(conll\w*|bio|bmes|iob2?)(\.(gz|bz2|xz|zst|zip))?$", re.IGNORECASE)
_CSV_NAME = re.compile(r"\.csv(\.\w+)?$", re.IGNORECASE)
_DOCUMENT_START = re.compile(r"^-DOCSTART-.*$", re.MULTILINE)
_METADATA = re.compile(r"# [^\t\n]* = [^\t\n]*")  # as in CoNLL-U, and never a token
_LINE_WITH_A_TOKEN = re.compile(r"^[^#\s]", re.MULTILINE)
# Does not match a row of a CSV file, whose last word would contain a delimiter.
_TOKEN_LINE = re.compile(r"[^\t ]+((\t[^\t ]*)+|( +([^\t ,;|]+|[,;|]))+) *")
_DETECTION_SAMPLE = 100_000  # characters


def has_token_lines(file: InputFile, text: str) -> bool:
    spec = file.spec
    # Such a file is read as CSV. With `format: tokens`, its rows are joined into sentences later.
    if spec.format == "table" or spec.delimiter or spec.quotes or spec.good or _CSV_NAME.search(file.path):
        return False
    if spec.format or _CONLL_NAME.search(file.path):
        return True
    lines = _DOCUMENT_START.sub("", text[:_DETECTION_SAMPLE]).split("\n")[:-1]
    lines = [line for line in lines if not line.startswith("#")]
    tokens = [line for line in lines if line.strip()]
    if len({len(line.split()) for line in tokens}) > 1 or not all(map(_TOKEN_LINE.fullmatch, tokens)):
        return False
    n_sentences = sum(has_token for has_token, _ in groupby(lines, lambda line: bool(line.strip())))
    if not MIN_GROUPS <= n_sentences <= len(tokens) / 2:
        return False
    file.warn("it is read as one token per line. Set `format: tokens` to confirm that, or `format: table`.")
    return True


def read_token_lines(file: InputFile, text: str) -> TaskTable:
    file.check_limits(rows=count_matches(_LINE_WITH_A_TOKEN, text) - HEADER_SEARCH_ROWS)
    lines = _DOCUMENT_START.sub("", text).split("\n")
    # A comment may hold a tab in a file whose tokens have none.
    has_tabs = any("\t" in line for line in lines if not line.startswith("#"))
    separator = re.compile("\t" if has_tabs else " +")
    rows = []
    for number, line in enumerate(lines, start=1):
        if line.strip() and not _METADATA.fullmatch(line):
            rows.append(GridRow(number, separator.split(line.strip(" "))))
    comments = _comment_lines(file, rows)
    grid = Grid(file, (row for row in rows if row.number not in comments), "line")
    return join_into_sentences(table_from_grid(grid, token_lines=True))


def _comment_lines(file: InputFile, rows: list[GridRow]) -> set[int]:
    """The numbers of the comments. They stand before a sentence and start with #, but so may its first token."""
    opening: list[GridRow] = []  # the lines that start with # and have no token before them in their sentence
    n_sentences = n_opened = 0
    previous = -1
    for row in rows:
        starts_sentence = row.number != previous + 1
        n_sentences += starts_sentence
        if row.cells[0].startswith("#") and (starts_sentence or (opening and opening[-1].number == previous)):
            opening.append(row)
            n_opened += starts_sentence
        previous = row.number
    tokens = [row for row in rows if not row.cells[0].startswith("#")]
    if file.spec.comments is not None or not tokens:
        return {row.number for row in opening if file.spec.comments}

    ((width, _),) = Counter(len(row.cells) for row in tokens).most_common(1)
    tags = {row.cells[-1] for row in tokens}
    comments = {row.number for row in opening if len(row.cells) != width or " " in row.cells[0]}
    # What is left looks like a token. A hashtag is one, and so is a lone # with a tag that other tokens have.
    lone_marks = [row for row in opening if row.number not in comments and row.cells[0] == "#"]
    doubtful = [row for row in lone_marks if row.cells[-1] not in tags]
    if not doubtful:
        return comments
    if n_opened < n_sentences:
        raise file.error(
            f"{quoted(' '.join(doubtful[0].cells))} could be a comment or a token. Set `comments` to true or false.",
            file.location(doubtful[0].number),
        )
    # No text begins every sentence with the token #.
    return comments | {row.number for row in lone_marks}
