"""A column of labels to class indices that do not depend on how the labels are spelt."""

import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise

from probesweep.tasks.files import limits
from probesweep.tasks.files.source import counted, listed, shown
from probesweep.tasks.files.spellings import as_number, as_truth, fold, truth_values
from probesweep.tasks.files.table import Table, Typed

Meaning = Decimal | str  # a number or truth value, or else the folded word

_MISSING = re.compile(r"na|n/a|nan|null|none|<na>|\\n|[?.\u2013—-]+|#n/?[adv]|#[\w/¡¿]+[!?]")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_FEW_ROWS = 5


def read_labels(table: Table, column: int) -> tuple[list[int], list[str]]:
    """Each row's class index, and the names of the classes."""
    values = table.values(column)
    folded = [fold(value) for value in values]
    _check_class_count(table, column, len(set(folded)))
    meanings = _meanings(list(dict.fromkeys(folded)))
    _check_missing(table, values, folded, meanings)
    _check_thousands(table, column, folded, meanings)
    order = _class_order(table, folded, meanings)
    index_of = {meaning: index for index, meaning in enumerate(order)}
    labels = [index_of[meanings[label]] for label in folded]
    classes = _class_names(table, values, labels, order)
    _check_class_sizes(table, column, labels, classes)
    return labels, classes


def _meanings(labels: list[str]) -> dict[str, Meaning]:
    if truths := truth_values(labels):
        return {label: Decimal(value) for label, value in truths.items()}
    return {label: label if (number := as_number(label)) is None else number for label in labels}


def _check_class_count(table: Table, column: int, count: int) -> None:
    found = f"the column {shown(table.columns[column])} has {count:,} different values"
    if count > len(table.rows) / 2:
        raise table.source.error(
            f"{found} in {len(table.rows):,} rows, so it looks like ids, texts or measurements. "
            "Set `label` to a column of classes."
        )
    if count > limits.MAX_CLASSES:
        raise table.source.error(
            f"{found}, and the limit is {limits.MAX_CLASSES:,} classes. Merge some, or change `label`."
        )


def _check_missing(table: Table, values: list[str], folded: list[str], meanings: dict[str, Meaning]) -> None:
    """Among numbers or truth values, NA is a gap. Among words it may be a class."""
    grades = table.source.spec.ordered
    named = {fold(str(grade)) for grade in grades} if isinstance(grades, list) else set()
    gaps = [label for label in meanings if _MISSING.fullmatch(label) and label not in named]
    rest = [label for label in meanings if label not in gaps]
    if not gaps or not rest:
        return
    among_values = all(isinstance(meaning, Decimal) for meaning in _meanings(rest).values())
    for gap in gaps:
        first = folded.index(gap)
        found = f"the label {shown(values[first])} ({counted(folded.count(gap), 'row')})"
        if among_values:
            raise table.source.error(
                f"{found} marks a missing value. Fill it in or delete the row. If it is a class, rename it.",
                table.place(first),
            )
        if gap != "none":
            table.source.warn(
                f"{found} is read as a class. If it marks a missing value, delete those rows.",
                table.place(first),
            )


def _check_thousands(table: Table, column: int, folded: list[str], meanings: dict[str, Meaning]) -> None:
    """1,000 is one or a thousand. That matters only beside labels such as 500 or 1."""
    numbers = [label for label in meanings if as_number(label) is not None]
    unclear = [label for label in numbers if _THOUSANDS.fullmatch(label)]
    clear = [label for label in numbers if label not in unclear]
    if unclear and clear:
        decimal_marks = set("".join(clear)) & set(".,")
        first = folded.index(unclear[0])
        if decimal_marks.isdisjoint(unclear[0]) and not isinstance(table.cells(column)[first], Typed):
            raise table.source.error(
                f"the label {shown(unclear[0])} has either decimals or a thousands separator. "
                "Write it without the separator, or with another number of decimals.",
                table.place(first),
            )


def _class_order(table: Table, folded: list[str], meanings: dict[str, Meaning]) -> list[Meaning]:
    ordered = table.source.spec.ordered
    if isinstance(ordered, list):
        return _given_order(table, folded, meanings, ordered)
    numbers = sorted({meaning for meaning in meanings.values() if isinstance(meaning, Decimal)})
    words = sorted({meaning for meaning in meanings.values() if isinstance(meaning, str)})
    if ordered and words:
        raise table.source.error(
            f"`ordered: true` needs numbers, and the labels include {listed(words, 10)}. "
            "List the grades from the lowest instead, as in `ordered: [low, mid, high]`.",
            table.place(folded.index(words[0])),
        )
    if numbers and words:
        table.source.warn(
            f"the labels mix numbers with {listed(words, 10)}, and each is read as a class of its own. "
            "Spell each class in one way.",
            table.place(folded.index(words[0])),
        )
    if ordered and len({higher - lower for lower, higher in pairwise(numbers)}) > 1:
        table.source.warn(
            f"the grades {listed([_spelt(number) for number in numbers])} are unevenly spaced. "
            "Weighted kappa counts each as one step above the one before."
        )
    return [*numbers, *words]


def _given_order(
    table: Table, folded: list[str], meanings: dict[str, Meaning], grades: Sequence[str | float]
) -> list[Meaning]:
    order = [_grade_meaning(fold(str(grade)), meanings) for grade in grades]
    names = [str(grade) for grade in grades]
    for label, meaning in meanings.items():
        if meaning not in order:
            raise table.source.error(
                f"the label {shown(label)} is not among the grades in `ordered` ({listed(names)}). "
                "Correct the label, or add it there.",
                table.place(folded.index(label)),
            )
    for name, grade in zip(names, order, strict=True):
        if grade is None:
            raise table.source.error(f"no row has the grade {shown(name)}. Remove it from `ordered`.")
        if order.count(grade) > 1:
            raise table.source.error(f"`ordered` gives the grade {shown(name)} in two spellings. Keep one.")
    return [grade for grade in order if grade is not None]


def _grade_meaning(grade: str, meanings: dict[str, Meaning]) -> Meaning | None:
    if grade in meanings:
        return meanings[grade]
    if (number := as_number(grade)) is not None and number in meanings.values():
        return number
    # YAML turns the no and yes of [no, maybe, yes] into truth values.
    truth = as_truth(grade)
    return next((m for label, m in meanings.items() if truth is not None and as_truth(label) == truth), None)


def _class_names(table: Table, values: list[str], labels: list[int], order: list[Meaning]) -> list[str]:
    """A number's plain form, or a word's commonest spelling."""
    spellings: list[list[str]] = [[] for _ in order]
    for (label, value), _ in Counter(zip(labels, values, strict=True)).most_common():
        spellings[label].append(value)
    for found in spellings:
        # 1.1 and 1.10 may be two section numbers, and ja and si two languages.
        if len({re.sub(r"[.,]0+$", "", fold(spelling)) for spelling in found}) > 1:
            table.source.warn(f"the labels {listed(found, 10)} are read as one class. Rename any that differ.")
    return [found[0] if (number := as_number(fold(found[0]))) is None else _spelt(number) for found in spellings]


def _spelt(number: Decimal) -> str:
    digits = f"{number:f}" if number else "0"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def _check_class_sizes(table: Table, column: int, labels: list[int], classes: list[str]) -> None:
    if len(classes) < 2:
        raise table.source.error(
            f"every row of the column {shown(table.columns[column])} has the label {shown(classes[0])}, "
            "and a task needs at least two classes. Add rows of another class, or change `label`."
        )
    sizes = Counter(labels)
    for label, size in sizes.items():
        if size == 1:
            raise table.source.error(
                f"only this row has the label {shown(classes[label])}, so that class cannot be both learnt "
                "and tested. Correct the label, or delete the row.",
                table.place(labels.index(label)),
            )
    if small := [label for label, size in sizes.items() if size < _FEW_ROWS]:
        table.source.warn(
            f"fewer than {_FEW_ROWS} rows have each of the labels {listed([classes[i] for i in small], 10)}. "
            "Check them for typing slips.",
            table.place(labels.index(small[0])),
        )
