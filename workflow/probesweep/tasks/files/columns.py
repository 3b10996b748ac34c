"""Where the header is, and which column plays which part."""

import re
from collections import Counter
from collections.abc import Iterable

from probesweep.study.tasks import FileTask
from probesweep.tasks.files import limits
from probesweep.tasks.files.source import Source, counted, listed, shown
from probesweep.tasks.files.spellings import as_number, fold
from probesweep.tasks.files.table import HEAD_ROWS, Grid, Row, Table, filled, tidy

# A name of an earlier rank wins.
_USUAL_NAMES = {
    "text": (
        {"text", "texts", "sentence", "sentences"},
        {"utterance", "content", "review", "tweet", "comment", "message", "essay", "essaytext", "input"},
        {"sentence1", "sentencea", "text1", "texta", "premise", "question1", "token", "tokens", "word", "words"},
    ),
    "label": (
        {"label", "labels"},
        {"class", "target", "category", "gold", "goldlabel", "grade", "score", "rating", "sentiment", "y"},
        {"tag", "tags", "nertags"},
    ),
}
_SECOND_TEXTS = {"sentence2", "sentenceb", "text2", "textb", "textpair", "hypothesis", "question2"}
_INDEX_NAME = re.compile(r"|unnamed:\d+|indexlevel\d+|index|idx|id|row|no\.?|nr\.?|#")
_PARTS = ("text", "label", "text_pair", "target", "good", "bad", "group", "split")


def name_key(name: object) -> str:
    """A column's name without what people vary: case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", tidy(name).casefold())


def _given(spec: FileTask) -> dict[str, str]:
    names = {part: getattr(spec, part) for part in _PARTS if getattr(spec, part) is not None}
    return names | dict(zip(("span", "span_end"), spec.span or (), strict=False))


def _unnamed(spec: FileTask) -> list[str]:
    return [] if spec.good is not None else [part for part in _USUAL_NAMES if getattr(spec, part) is None]


def header_likeness(spec: FileTask, cells: Iterable[object]) -> int:
    """How many of the task's columns a row names."""
    keys = [key for cell in cells if (key := name_key(cell))]
    wanted = [{name_key(name)} for name in _given(spec).values() if not name.isdecimal()]
    wanted += [set.union(*_USUAL_NAMES[part]) for part in _unnamed(spec)]
    return sum(not names.isdisjoint(keys) for names in wanted) if len(keys) > 1 else 0


def pick_columns(grid: Grid, tokens: bool = False) -> Table:
    source = grid.source
    if not grid.rows:
        raise source.error("it is empty. It needs one text and its label in each row.")
    names, rows = (grid.names, grid.rows) if grid.names else _header_and_body(grid, tokens)
    limits.check(source, rows=len(rows))
    chosen = _choose(source, names, {"text": 0} if tokens and names[0] == "1" else {})
    cells = {part: [row.cells[n] if n < len(row.cells) else "" for row in rows] for part, n in chosen.items()}
    # Rows on consecutive lines share a number here.
    cells["block"] = [row.number - index for index, row in enumerate(rows)]
    return Table(source, {part: names[n] for part, n in chosen.items()}, cells, [grid.place(row) for row in rows])


def _header_and_body(grid: Grid, tokens: bool) -> tuple[list[str], list[Row]]:
    source, head = grid.source, grid.rows[:HEAD_ROWS]
    usual = Counter(filled(row.cells) for row in head).most_common(1)[0][0]
    # Titles are less full than the rows, and the header of an index column is often blank.
    start = next(n for n, row in enumerate(head) if filled(row.cells) >= max(usual - 1, min(usual, 2)))
    if has_header := _has_header(grid, start, tokens):
        merits = [(header_likeness(source.spec, row.cells), filled(row.cells) >= usual) for row in head]
        start = merits.index(max(merits)) if max(merits)[0] else start
        names = [tidy(cell) for cell in head[start].cells]
        body = [row for row in grid.rows[start + 1 :] if any(map(str.__ne__, names, map(tidy, row.cells)))]
    else:
        body = grid.rows[start:]
        names = [str(n + 1) for n in range(Counter(len(row.cells) for row in body).most_common(1)[0][0])]
    kept = {head[start].number, *(row.number for row in body)}
    full = min(usual, len(names)) if has_header else 2
    if lost := [row for row in grid.rows if row.number not in kept and filled(row.cells) >= full]:
        source.warn(f"left out {counted(len(lost), 'full row')} as titles or headers.", grid.place(lost[0]))
    # R's write.table numbers the rows, and gives that column no cell in the header.
    numbers = {row.cells[0] for row in body if len(row.cells) == len(names) + 1 and str(row.cells[0]).isdigit()}
    if len(numbers) == len(body) and any(filled(row.cells[-1:]) for row in body):
        names = ["", *names]
    _check_widths(grid, len(names), body)
    return names, body


def _has_header(grid: Grid, start: int, tokens: bool) -> bool:
    """Only a file whose columns are given by number can lack one. Its first label is then like the others."""
    spec, top = grid.source.spec, [tidy(cell) for cell in grid.rows[start].cells]
    given = _given(spec)
    if spec.header is not None:
        return spec.header
    if not (given or tokens) or not all(name.isdecimal() for name in given.values()):
        return True
    column = int(given.get("label", given.get("good", len(top)))) - 1
    named = not tokens and any(name_key(cell) in ranks[0] for cell in top for ranks in _USUAL_NAMES.values())
    if named or not 0 <= column < len(top) or all(cell.isdecimal() for cell in top if cell):
        return True
    label, below = top[column], {tidy(cell) for row in grid.rows[start + 1 :] for cell in row.cells[column:][:1]}
    if label in below or as_number(fold(label)) is not None or (spec.good and " " in label):
        return False
    usual = {part: set.union(*ranks) for part, ranks in _USUAL_NAMES.items()}
    if tokens:  # A tag that occurs once is normal.
        return name_key(top[0]) in usual["text"] or name_key(label) in usual["label"]
    if name_key(label) not in usual["label"]:
        doubt, place = "Set `header` to true or false.", grid.place(grid.rows[start])
        if not spec.good and None in map(as_number, below):
            raise grid.source.error(f"{shown(label)} could be a column's name or a label. {doubt}", place)
        grid.source.warn(f"this row is taken as the header. {doubt}", place)
    return True


def _check_widths(grid: Grid, width: int, body: list[Row]) -> None:
    """An unquoted delimiter in a text shifts the cells after it into the wrong columns."""
    usual = Counter(len(row.cells) for row in body).most_common(1)[0][0] if body else width
    # Where the last column may be empty, an empty extra cell can be that column, shifted.
    last_may_be_empty = not all(filled(row.cells[width - 1 : width]) for row in body)
    for row in body:
        if grid.unit == "line" and (
            filled(row.cells[width:]) or (last_may_be_empty and len(row.cells) > max(width, usual))
        ):
            raise grid.source.error(
                f"it has {len(row.cells)} cells, and there are {width} columns. Put quotes around any text that "
                "holds the delimiter, or set `delimiter` or `quotes`.",
                grid.place(row),
            )
    if uneven := [row for row in body if len(row.cells) != usual]:
        grid.source.warn(
            f"most rows have {usual} cells, but not {counted(len(uneven), 'row')}, of which this is the "
            "first. Check that their values are in the right columns.",
            grid.place(uneven[0]),
        )


def _choose(source: Source, names: list[str], defaults: dict[str, int]) -> dict[str, int]:
    spec, keys = source.spec, [name_key(name) for name in names]
    found = f"The columns are {listed([name for name in names if name])}."

    def only(part: str, columns: list[int]) -> int:
        if len(columns) > 1:
            options = listed([names[column] for column in columns])
            raise source.error(f"the {part} could be in any of {options}. Set `{part}` to its name or number.")
        return columns[0]

    def free() -> list[int]:
        # Grouping by the text itself keeps duplicates together, so that column stays available.
        taken = {n for part, n in chosen.items() if part != "group" or keys[n] not in _USUAL_NAMES["text"][0]}
        return [n for n, key in enumerate(keys) if n not in taken and not _INDEX_NAME.fullmatch(key)]

    chosen = dict(defaults)
    for part, name in _given(spec).items():
        columns = [n for n, other in enumerate(names) if tidy(other) == tidy(name)]
        columns = columns or [n for n, key in enumerate(keys) if key == name_key(name)]
        if not (columns := columns or [n for n in range(len(names)) if str(n + 1) == name]):
            raise source.error(f"there is no column {shown(name)}. {found} Set `{part}` to one of them.")
        chosen[part] = only(part, columns)
    for one, other in (("good", "bad"), ("text", "text_pair"), *(("label", p) for p in ("text", "group", "split"))):
        if one in chosen and chosen[one] == chosen.get(other):
            raise source.error(f"`{one}` and `{other}` both name the column {shown(names[chosen[one]])}. Change one.")
    unnamed = [part for part in _unnamed(spec) if part not in chosen]
    for part in unnamed:
        if columns := next(filter(None, ([n for n in free() if keys[n] in rank] for rank in _USUAL_NAMES[part])), []):
            chosen[part] = only(part, columns)
    second = [n for n in free() if keys[n] in _SECOND_TEXTS]
    if second and "text" in chosen and not (spec.span or spec.target or "text_pair" in spec.model_fields_set):
        chosen |= {} if spec.text else {"text_pair": only("text_pair", second)}
        source.warn(
            f"the column {shown(names[second[0]])} is {'not read' if spec.text else 'read as the second sentence'}. "
            "Set `text_pair` to it for sentence pairs, or to null for single texts."
        )
    missing = [part for part in unnamed if part not in chosen]
    if len(missing) == len(free()) == 1:
        chosen[missing[0]] = free()[0]
    elif missing:
        raise source.error(
            f"it is not obvious which column holds the {missing[0]}. {found} Set `{'` and `'.join(missing)}`, or "
            "`good` and `bad` for pairs. If the file has no header, give the columns' numbers, counted from 1."
        )
    for part in unnamed:
        ranks = [keys[chosen[part]] in rank for rank in _USUAL_NAMES[part]]
        # A wrong label column is caught by its values, but any column passes for text.
        if not ranks[0] and (free() or (part == "text" and not any(ranks))):
            source.warn(f"the {part} is taken from {shown(names[chosen[part]])}. {found} Set `{part}` to confirm it.")
    return chosen
