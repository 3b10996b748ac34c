"""From a grid to the task's table: finding the header, and choosing the column for each role."""

import re
from collections import Counter
from collections.abc import Iterable

from probesweep.study.task_specs import SWAP_KEYS, FileTask
from probesweep.tasks.files.class_labels import as_number, normalize_label
from probesweep.tasks.files.table import (
    HEADER_SEARCH_ROWS,
    Grid,
    GridRow,
    InputFile,
    TaskTable,
    clean,
    count_filled,
    counted,
    quoted,
    quoted_list,
)

# The names by which a column is recognised if the study does not name it. An earlier set wins.
_RANKED_NAMES = {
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
_OBVIOUS_NAMES = {role: ranks[0] for role, ranks in _RANKED_NAMES.items()}
_USUAL_NAMES = {role: set.union(*ranks) for role, ranks in _RANKED_NAMES.items()}
_SECOND_SENTENCE_NAMES = {"sentence2", "sentenceb", "text2", "textb", "textpair", "hypothesis", "question2"}
_INDEX_NAME = re.compile(r"|unnamed:\d+|indexlevel\d+|index|idx|id|row|no\.?|nr\.?|#")
_ROLES = ("text", "label", "text_pair", "target", "good", "bad", "group", "split", *SWAP_KEYS)
_DISTINCT_ROLES = (
    *(("good", "bad"), ("text", "text_pair"), ("base", "source"), ("base_next", "source_next")),
    *(("label", "text"), ("label", "group"), ("label", "split")),
)


def table_from_grid(grid: Grid, token_lines: bool = False) -> TaskTable:
    """`token_lines` says that each row is one token, as in a CoNLL file."""
    file = grid.file
    if not grid.rows:
        raise file.error("it is empty. It needs one text and its label in each row.")
    names, rows = (grid.names, grid.rows) if grid.names else _header_and_body(grid, token_lines)
    file.check_limits(rows=len(rows))
    defaults = {"text": 0} if token_lines and names[0] == "1" else {}
    chosen = _choose_columns(file, names, defaults)
    cells = {}
    for role, column in chosen.items():
        cells[role] = [row.cells[column] if column < len(row.cells) else "" for row in rows]
    # Rows on consecutive lines get the same number, so an empty line starts a new block.
    cells["block"] = [row.number - index for index, row in enumerate(rows)]
    chosen_names = {role: names[column] for role, column in chosen.items()}
    return TaskTable(file, chosen_names, cells, [grid.location(row) for row in rows])


def column_key(name: object) -> str:
    """A column's name, ignoring case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", clean(name).casefold())


def header_score(spec: FileTask, cells: Iterable[object]) -> int:
    """How many of the task's columns are named in these cells."""
    keys = [key for key in map(column_key, cells) if key]
    if len(keys) < 2:
        return 0
    wanted = [{column_key(name)} for name in _named_columns(spec).values() if not name.isdecimal()]
    wanted += [_USUAL_NAMES[role] for role in _unnamed_roles(spec)]
    return sum(not names.isdisjoint(keys) for names in wanted)


def _named_columns(spec: FileTask) -> dict[str, str]:
    """For each role, the column name or number that the study gives."""
    names = {role: getattr(spec, role) for role in _ROLES if getattr(spec, role) is not None}
    if spec.value is not None:
        names["label"] = spec.value
    return names | dict(zip(("span", "span_end"), spec.span or (), strict=False))


def _unnamed_roles(spec: FileTask) -> list[str]:
    if spec.good is not None:
        return []
    roles = _RANKED_NAMES if spec.base is None else ["label"]
    return [role for role in roles if role not in _named_columns(spec)]


def _key_of(spec: FileTask, role: str) -> str:
    """The study key that names a role's column. The numbers of a regression are read in the role of labels."""
    return "value" if role == "label" and spec.value is not None else role


def _most_common(values: Iterable[int]) -> int:
    return Counter(values).most_common(1)[0][0]


def _header_and_body(grid: Grid, token_lines: bool) -> tuple[list[str], list[GridRow]]:
    """The column names and the data rows. Without a header, the columns are named "1", "2" and so on."""
    top_rows = grid.rows[:HEADER_SEARCH_ROWS]
    usual_filled = _most_common(count_filled(row.cells) for row in top_rows)
    # Skip titles, which fill fewer cells. A header may lack one cell, since an index column often has no name.
    fewest_filled = max(usual_filled - 1, min(usual_filled, 2))
    start = next(index for index, row in enumerate(top_rows) if count_filled(row.cells) >= fewest_filled)
    if _has_header(grid, start, token_lines):
        ranks = [(header_score(grid.file.spec, row.cells), count_filled(row.cells) >= usual_filled) for row in top_rows]
        if any(score for score, _ in ranks):
            start = ranks.index(max(ranks))
        names = [clean(cell) for cell in top_rows[start].cells]
        body = [row for row in grid.rows[start + 1 :] if not _repeats_header(row, names)]
        full_row = min(usual_filled, len(names))
    else:
        body = grid.rows[start:]
        width = _most_common(len(row.cells) for row in body)
        names = [str(number) for number in range(1, width + 1)]
        full_row = 2

    kept = {top_rows[start].number, *(row.number for row in body)}
    left_out = [row for row in grid.rows if row.number not in kept and count_filled(row.cells) >= full_row]
    if left_out:
        message = f"left out {counted(len(left_out), 'full row')} as titles or headers."
        grid.file.warn(message, grid.location(left_out[0]))
    # R's write.table numbers the rows, and gives that column no cell in the header.
    row_numbers = {row.cells[0] for row in body if len(row.cells) == len(names) + 1 and str(row.cells[0]).isdigit()}
    if len(row_numbers) == len(body) and any(count_filled(row.cells[-1:]) for row in body):
        names = ["", *names]
    _check_row_widths(grid, len(names), body)
    return names, body


def _repeats_header(row: GridRow, names: list[str]) -> bool:
    return all(clean(cell) == name for cell, name in zip(row.cells, names, strict=False))


def _has_header(grid: Grid, start: int, token_lines: bool) -> bool:
    """Whether row `start` is a header. It can be data only in token lines, or if the columns are given by number."""
    spec = grid.file.spec
    if spec.header is not None:
        return spec.header
    named = _named_columns(spec)
    if not (named or token_lines) or not all(name.isdecimal() for name in named.values()):
        return True
    first_row = [clean(cell) for cell in grid.rows[start].cells]
    obvious_names = _OBVIOUS_NAMES["text"] | _OBVIOUS_NAMES["label"]
    if not token_lines and any(column_key(cell) in obvious_names for cell in first_row):
        return True
    column = int(named.get("label", named.get("good", len(first_row)))) - 1
    if not 0 <= column < len(first_row) or all(cell.isdecimal() for cell in first_row if cell):
        return True

    # The row is data if its label looks like the labels below it.
    label = first_row[column]
    labels_below = {clean(row.cells[column]) for row in grid.rows[start + 1 :] if column < len(row.cells)}
    if label in labels_below or as_number(normalize_label(label)) is not None or (spec.good and " " in label):
        return False
    if column_key(label) in _USUAL_NAMES["label"]:
        return True
    if token_lines:  # A tag that occurs only once is normal.
        return column_key(first_row[0]) in _USUAL_NAMES["text"]
    advice = "Set `header` to true or false."
    location = grid.location(grid.rows[start])
    if not spec.good and any(as_number(other) is None for other in labels_below):
        raise grid.file.error(f"{quoted(label)} could be a column's name or a label. {advice}", location)
    grid.file.warn(f"this row is taken as the header. {advice}", location)
    return True


def _check_row_widths(grid: Grid, width: int, body: list[GridRow]) -> None:
    """An unquoted delimiter in a text shifts the cells after it into the wrong columns."""
    usual_width = _most_common(len(row.cells) for row in body) if body else width
    # If the last column may be empty, an empty extra cell can be that column, shifted.
    last_may_be_empty = not all(count_filled(row.cells[width - 1 : width]) for row in body)
    for row in body:
        may_be_shifted = last_may_be_empty and len(row.cells) > max(width, usual_width)
        if grid.unit == "line" and (count_filled(row.cells[width:]) or may_be_shifted):
            raise grid.file.error(
                f"it has {len(row.cells)} cells for {counted(width, 'column')}. Put quotes around any text that "
                "holds the delimiter, or set `delimiter` or `quotes`.",
                grid.location(row),
            )
    if uneven := [row for row in body if len(row.cells) != usual_width]:
        grid.file.warn(
            f"most rows have {usual_width} cells, but not {counted(len(uneven), 'row')}, of which this is the "
            "first. Check that their values are in the right columns.",
            grid.location(uneven[0]),
        )


def _choose_columns(file: InputFile, names: list[str], defaults: dict[str, int]) -> dict[str, int]:
    """The index of each role's column. Those that the study does not name are guessed from the header."""
    spec = file.spec
    keys = [column_key(name) for name in names]
    listing = f"The columns are {quoted_list([name for name in names if name])}."
    chosen = dict(defaults)

    def choose(role: str, candidates: list[int]) -> None:
        if len(candidates) > 1:
            options = quoted_list([names[column] for column in candidates])
            key = _key_of(spec, role)
            raise file.error(f"the {key} could be in any of {options}. Set `{key}` to its name or number.")
        chosen[role] = candidates[0]

    def unused() -> list[int]:
        taken = set()
        for role, column in chosen.items():
            # Grouping by the text itself keeps duplicates together, so such a column can still be the text.
            if role != "group" or keys[column] not in _OBVIOUS_NAMES["text"]:
                taken.add(column)
        return [column for column, key in enumerate(keys) if column not in taken and not _INDEX_NAME.fullmatch(key)]

    for role, name in _named_columns(spec).items():
        candidates = _columns_named(name, names)
        if not candidates:
            key = _key_of(spec, role)
            raise file.error(f"there is no column {quoted(name)}. {listing} Set `{key}` to one of them.")
        choose(role, candidates)
    for one, other in _DISTINCT_ROLES:
        if one in chosen and chosen[one] == chosen.get(other):
            column_name = quoted(names[chosen[one]])
            raise file.error(f"`{_key_of(spec, one)}` and `{other}` both name the column {column_name}. Change one.")

    guessed_roles = [role for role in _unnamed_roles(spec) if role not in chosen]
    for role in guessed_roles:
        for rank in _RANKED_NAMES[role]:
            if candidates := [column for column in unused() if keys[column] in rank]:
                choose(role, candidates)
                break

    second = [column for column in unused() if keys[column] in _SECOND_SENTENCE_NAMES]
    if second and "text" in chosen and not (spec.span or spec.target or "text_pair" in spec.model_fields_set):
        if not spec.text:
            choose("text_pair", second)
        file.warn(
            f"the column {quoted(names[second[0]])} is {'not read' if spec.text else 'read as the second sentence'}. "
            "Set `text_pair` to it for sentence pairs, or to null for single texts."
        )

    missing = [role for role in guessed_roles if role not in chosen]
    if len(missing) == len(unused()) == 1:
        choose(missing[0], unused())
    elif missing:
        raise file.error(
            f"it is not obvious which column holds the {missing[0]}. {listing} Set `{'` and `'.join(missing)}`, or "
            "`good` and `bad` for pairs. If the file has no header, give the columns' numbers, counted from 1."
        )

    for role in guessed_roles:
        column = chosen[role]
        # A wrong label column is caught later by its values, but any column passes for text.
        is_unusual_text = role == "text" and keys[column] not in _USUAL_NAMES["text"]
        if keys[column] not in _OBVIOUS_NAMES[role] and (unused() or is_unusual_text):
            file.warn(f"the {role} is taken from {quoted(names[column])}. {listing} Set `{role}` to confirm it.")
    return chosen


def _columns_named(wanted: str, names: list[str]) -> list[int]:
    """The columns with exactly this name, or else with a similar name, or else with this number."""
    exact = [column for column, name in enumerate(names) if clean(name) == clean(wanted)]
    similar = [column for column, name in enumerate(names) if column_key(name) == column_key(wanted)]
    numbered = [column for column in range(len(names)) if str(column + 1) == wanted]
    return exact or similar or numbered
