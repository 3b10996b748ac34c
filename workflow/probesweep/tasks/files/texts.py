"""The doubts that texts can raise."""

import re

from probesweep.tasks.duplicates import near_duplicates
from probesweep.tasks.files.source import counted, shown
from probesweep.tasks.files.table import Table, Typed
from probesweep.tasks.rows import TaskRows

_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
_DOUBTS = {
    re.compile(r"\ufffd|Ã[\x80-\xbf]|â€|^#(NAME\?|VALUE!|REF!|DIV/0!)$"): (
        "looks damaged by a wrong `encoding` or by a spreadsheet"
    ),
    re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\xa0\xad\u200b\ufeff]"): (
        "holds no-break spaces or control characters, which change the tokens"
    ),
}


def check_texts(table: Table, rows: TaskRows) -> None:
    """`table` has a row for each of the task's."""
    source = table.source
    picks = rows.picks or [[index] for index in range(len(table))]
    # The first row of each text in each of its groups.
    firsts: dict[tuple[int, int], int] = {}
    for index, group in enumerate(rows.groups):
        firsts.setdefault((rows.spans[picks[index][0]][0] if rows.spans else index, group), index)
    texts = [f"{rows.texts[n]}\t{rows.text_pairs[n]}" if rows.text_pairs else rows.texts[n] for n, _ in firsts]
    places = [table.places[index] for index in firsts.values()]
    for text, place in zip(texts, places, strict=True):
        if _HALF_CHARACTER.search(text):
            raise source.error("the text holds half of a character, as in a cut-off emoji. Delete it.", place)
    for pattern, doubt in _DOUBTS.items():
        if found := [index for index, text in enumerate(texts) if pattern.search(text)]:
            source.warn(f"{shown(texts[found[0]])} {doubt} ({counted(len(found), 'text')} in all).", places[found[0]])
    cells = [(cell, n) for part in ("text", "good", "bad") for n, cell in enumerate(table.cells.get(part, ()))]
    if typed := [(cell, index) for cell, index in cells if isinstance(cell, Typed)]:
        source.warn(
            f"the text {shown(typed[0][0])} is stored as a number, date or truth value "
            f"({counted(len(typed), 'text')} in all). Store it as text if its spelling has changed.",
            table.places[typed[0][1]],
        )
    if copies := near_duplicates(texts, [group for _, group in firsts]):
        index, first = next(iter(copies.items()))
        source.warn(
            f"{counted(len(copies), 'duplicate or near-duplicate text')} across groups, starting with "
            f"{shown(texts[index])}, which is like {shown(texts[first])} of {places[first]}. All are kept. A probe "
            "can recognise a copy without learning the task, so delete copies or give them one `group`.",
            places[index],
        )
    labels: dict[str, int] = {}
    pairs = () if rows.spans else enumerate(zip(texts, rows.labels, strict=True))
    if clashes := [index for index, (text, label) in pairs if labels.setdefault(text, label) != label]:
        count = counted(len({texts[index] for index in clashes}), "text")
        source.warn(f"{count} with conflicting labels, starting with this one. All are kept.", places[clashes[0]])
