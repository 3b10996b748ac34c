"""The reader of token lines: a token and its tags on each line, and an empty line after each sentence."""

import re
from collections import Counter
from itertools import groupby, takewhile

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
    file.check_limits(rows=count_matches(_LINE_WITH_A_TOKEN, text) - HEADER_SEARCH_ROWS, cells=text.count("\t"))
    lines = _DOCUMENT_START.sub("", text).split("\n")
    # A comment may hold a tab in a file whose tokens have none.
    has_tabs = any("\t" in line for line in lines if not line.startswith("#"))
    if not has_tabs:
        file.check_limits(cells=text.count(" ") - 2 * text.count("  "))
    separator = re.compile("\t" if has_tabs else " +")
    rows = (
        GridRow(number, separator.split(line.strip(" ")))
        for number, line in enumerate(lines, start=1)
        if not _METADATA.fullmatch(line)
    )
    grid = Grid(file, rows, "line")
    comments = {row.number for row in _comments(file, grid.rows)}
    grid.rows = [row for row in grid.rows if row.number not in comments]
    return join_into_sentences(table_from_grid(grid, token_lines=True))


def _is_marked(row: GridRow) -> bool:
    return bool(row.cells[0].startswith("#"))


def _sentences(rows: list[GridRow]) -> list[list[GridRow]]:
    sentences: list[list[GridRow]] = []
    for row in rows:
        if not sentences or row.number != sentences[-1][-1].number + 1:
            sentences.append([])
        sentences[-1].append(row)
    return sentences


def _comments(file: InputFile, rows: list[GridRow]) -> list[GridRow]:
    """Comments start with # and stand before or after a sentence. But a sentence's first or last token may too."""
    sentences = _sentences(rows)
    at_edges: dict[int, GridRow] = {}
    for sentence in sentences:
        at_edges |= {row.number: row for end in (sentence, sentence[::-1]) for row in takewhile(_is_marked, end)}
    tokens = [row for row in rows if row.number not in at_edges]
    if not tokens or not at_edges:
        return []
    ((width, _),) = Counter(len(row.cells) for row in tokens).most_common(1)
    comments = [row for row in at_edges.values() if len(row.cells) != width]
    if file.spec.comments is False:
        return comments

    comments += [row for row in at_edges.values() if len(row.cells) == width and " " in row.cells[0]]
    like_tokens = [row for row in at_edges.values() if len(row.cells) == width and " " not in row.cells[0]]
    tags = {cell for row in tokens for cell in enumerate(row.cells[1:])}
    untagged = [row for row in like_tokens if tags.isdisjoint(enumerate(row.cells[1:]))]
    # No text begins every sentence with #, whatever tags those lines seem to have.
    first_lines = [sentence[0] for sentence in sentences]
    if {row.number for row in first_lines} <= {row.number for row in like_tokens} and (untagged or file.spec.comments):
        return comments + first_lines + untagged
    if untagged and not file.spec.comments:
        raise file.error(
            f"{quoted(' '.join(untagged[0].cells))} could be a comment or a token. Set `comments` to true or false.",
            file.location(untagged[0].number),
        )
    if file.spec.comments and len(untagged) < len(like_tokens):
        file.warn(f"{len(like_tokens) - len(untagged):,} lines start with # but have a token's tags, and are kept.")
    return comments + untagged
