"""Which column plays which part."""

import re
from collections.abc import Iterable

from probesweep.study.tasks import FileTask
from probesweep.tasks.files.source import listed, shown
from probesweep.tasks.files.table import Table, tidy

# A name of the first rank wins over those of the second.
_USUAL_NAMES = {
    "text": (
        {"text", "texts", "sentence", "sentences"},
        {"utterance", "content", "review", "tweet", "comment", "message", "essay", "essaytext", "input"},
    ),
    "label": (
        {"label", "labels"},
        {"class", "target", "category", "gold", "goldlabel", "grade", "score", "rating", "sentiment", "y"},
    ),
}
_INDEX_NAME = re.compile(r"|unnamed:\d+|indexlevel\d+|index|idx|id|row|no\.?|nr\.?|#")


def name_key(name: str) -> str:
    """A column's name without what people vary: case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", tidy(name).casefold())


def _names_given(spec: FileTask) -> dict[str, str]:
    names = {part: getattr(spec, part) for part in ("text", "label", "good", "bad", "group", "split")}
    return {part: name for part, name in names.items() if name is not None}


def _unnamed_parts(spec: FileTask) -> list[str]:
    return [] if spec.good is not None else [part for part in _USUAL_NAMES if getattr(spec, part) is None]


def header_likeness(spec: FileTask, cells: Iterable[str]) -> int:
    """How many of the task's columns a row names."""
    keys = [key for cell in cells if (key := name_key(cell))]
    if len(keys) < 2:
        return 0
    wanted = [{name_key(name)} for name in _names_given(spec).values()]
    wanted += [set.union(*_USUAL_NAMES[part]) for part in _unnamed_parts(spec)]
    return sum(not names.isdisjoint(keys) for names in wanted)


def choose_columns(table: Table) -> dict[str, int]:
    """The column of each part that the task has: text, label, good, bad, group, split."""
    spec = table.source.spec
    chosen = {part: _named_column(table, part, name) for part, name in _names_given(spec).items()}
    _refuse_shared_columns(table, chosen)
    for part in _unnamed_parts(spec):
        if (column := _usual_column(table, part, chosen)) is not None:
            chosen[part] = column
    missing = [part for part in _unnamed_parts(spec) if part not in chosen]
    left = _candidates(table, chosen)
    if len(missing) == len(left) == 1:
        chosen[missing[0]] = left[0]
    elif missing:
        keys = " and ".join(f"`{part}`" for part in missing)
        raise table.source.error(
            f"it is not obvious which column holds the {missing[0]}. {_columns_found(table)} "
            f"Set {keys} in the task, or `good` and `bad` for pairs. If the file has no header, add one."
        )
    _warn_of_guesses(table, chosen)
    return chosen


def _named_column(table: Table, part: str, name: str) -> int:
    found = [column for column, header in enumerate(table.columns) if tidy(header) == tidy(name)]
    found = found or [column for column, key in _free_columns(table, {}) if key == name_key(name)]
    if not found:
        raise table.source.error(
            f"there is no column {shown(name)}. {_columns_found(table)} Set `{part}` to one of them."
        )
    if len(found) > 1:
        raise table.source.error(
            f"{len(found)} columns are called {shown(name)}. Rename all but the one that `{part}` means."
        )
    return found[0]


def _usual_column(table: Table, part: str, chosen: dict[str, int]) -> int | None:
    for names in _USUAL_NAMES[part]:
        found = [column for column, key in _free_columns(table, chosen) if key in names]
        if len(found) > 1:
            raise table.source.error(
                f"the {part} could be in any of {listed([table.columns[column] for column in found])}. "
                f"Set `{part}` to one of them, and make sure that no other column has its name."
            )
        if found:
            return found[0]
    return None


def _warn_of_guesses(table: Table, chosen: dict[str, int]) -> None:
    for part in _unnamed_parts(table.source.spec):
        name = table.columns[chosen[part]]
        first_rank, second_rank = (name_key(name) in names for names in _USUAL_NAMES[part])
        # A wrong label column is caught by its values, but any column passes for text.
        if not first_rank and (_candidates(table, chosen) or (part == "text" and not second_rank)):
            table.source.warn(
                f"the {part} is taken from {shown(name)}. {_columns_found(table)} Set `{part}` to confirm it."
            )


def _candidates(table: Table, chosen: dict[str, int]) -> list[int]:
    return [column for column, key in _free_columns(table, chosen) if not _INDEX_NAME.fullmatch(key)]


def _refuse_shared_columns(table: Table, chosen: dict[str, int]) -> None:
    for first, second in (("text", "label"), ("good", "bad"), ("label", "group"), ("label", "split")):
        if first in chosen and chosen[first] == chosen.get(second):
            name = shown(table.columns[chosen[first]])
            raise table.source.error(f"`{first}` and `{second}` both name the column {name}. Change one.")


def _free_columns(table: Table, chosen: dict[str, int]) -> list[tuple[int, str]]:
    # Grouping by the text itself keeps duplicates together, so that column stays available.
    taken = {
        column
        for part, column in chosen.items()
        if part != "group" or name_key(table.columns[column]) not in _USUAL_NAMES["text"][0]
    }
    return [(column, name_key(name)) for column, name in enumerate(table.columns) if column not in taken]


def _columns_found(table: Table) -> str:
    return f"The columns are {listed([tidy(name) for name in table.columns if tidy(name)])}."
