"""Which column plays which part."""

import re
from collections.abc import Iterable

from probesweep.study.tasks import FileTask
from probesweep.tasks.files.source import Source, listed, shown
from probesweep.tasks.files.table import tidy

# A name of an earlier rank wins.
USUAL_NAMES = {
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


def given_names(spec: FileTask) -> dict[str, str]:
    names = {part: getattr(spec, part) for part in _PARTS if getattr(spec, part) is not None}
    return names | dict(zip(("span", "span_end"), spec.span or (), strict=False))


def _unnamed(spec: FileTask) -> list[str]:
    return [] if spec.good is not None else [part for part in USUAL_NAMES if getattr(spec, part) is None]


def header_likeness(spec: FileTask, cells: Iterable[object]) -> int:
    """How many of the task's columns a row names."""
    keys = [key for cell in cells if (key := name_key(cell))]
    wanted = [{name_key(name)} for name in given_names(spec).values() if not name.isdecimal()]
    wanted += [set.union(*USUAL_NAMES[part]) for part in _unnamed(spec)]
    return sum(not names.isdisjoint(keys) for names in wanted) if len(keys) > 1 else 0


def choose_columns(source: Source, names: list[str], defaults: dict[str, int]) -> dict[str, int]:
    spec, keys = source.spec, [name_key(name) for name in names]
    found = f"The columns are {listed([name for name in names if name])}."

    def only(part: str, columns: list[int]) -> int:
        if len(columns) > 1:
            options = listed([names[column] for column in columns])
            raise source.error(f"the {part} could be in any of {options}. Set `{part}` to its name or number.")
        return columns[0]

    def free() -> list[int]:
        # Grouping by the text itself keeps duplicates together, so that column stays available.
        taken = {n for part, n in chosen.items() if part != "group" or keys[n] not in USUAL_NAMES["text"][0]}
        return [n for n, key in enumerate(keys) if n not in taken and not _INDEX_NAME.fullmatch(key)]

    chosen = dict(defaults)
    for part, name in given_names(spec).items():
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
        if columns := next(filter(None, ([n for n in free() if keys[n] in rank] for rank in USUAL_NAMES[part])), []):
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
        ranks = [keys[chosen[part]] in rank for rank in USUAL_NAMES[part]]
        # A wrong label column is caught by its values, but any column passes for text.
        if not ranks[0] and (free() or (part == "text" and not any(ranks))):
            source.warn(f"the {part} is taken from {shown(names[chosen[part]])}. {found} Set `{part}` to confirm it.")
    return chosen
