"""A column of labels to class indices that do not depend on how the labels are spelt."""

import math
import re
from collections import Counter
from decimal import Decimal
from itertools import accumulate, pairwise

from probesweep.tasks.files import limits
from probesweep.tasks.files.source import counted, listed, shown
from probesweep.tasks.files.spellings import as_number, as_truth, fold, truth_values
from probesweep.tasks.files.table import Table, Typed, tidy

Meaning = Decimal | str  # a number or truth value, or else the folded word

_MISSING = re.compile(r"na|n/a|nan|null|none|<na>|\\n|[?.\u2013—-]+|#n/?[adv]|#[\w/¡¿]+[!?]")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_FEW_ROWS = 5
_FEW_GRADES = 10
_IF_NUMBERS = "For measurements, set `bins`."


def _meaning(label: str) -> Meaning:
    return label if (number := as_number(label)) is None else number


def labelled(table: Table) -> Table:
    """Without the rows that `unlabelled` marks."""
    marks = {_meaning(fold(str(mark))) for mark in table.source.spec.unlabelled or ()}
    if not marks:
        return table
    return table.take([n for n, cell in enumerate(table.cells["label"]) if _meaning(fold(tidy(cell))) not in marks])


def read_labels(table: Table) -> tuple[list[int], list[str]]:
    """Each row's class index, and the names of the classes."""
    values = table.values("label")
    folded = [fold(value) for value in values]
    places = dict(zip(reversed(folded), reversed(table.places), strict=True))  # of each label's first row
    meanings = _meanings(list(dict.fromkeys(folded)))
    _check_missing(table, folded, meanings)
    _check_thousands(table, folded, places)
    if table.source.spec.bins:
        return _binned(table, [meanings[label] for label in folded], table.source.spec.bins)
    if len(meanings) > len(table) / 2:
        raise table.source.error(
            f"{table.column('label')} has {len(meanings):,} different values in {len(table):,} rows, so it looks "
            f"like ids, texts or measurements. Set `label` to a column of classes. {_IF_NUMBERS}"
        )
    limits.check(table.source, classes=len(meanings))
    index_of = {meaning: index for index, meaning in enumerate(_class_order(table, places, meanings))}
    labels = [index_of[meanings[label]] for label in folded]
    classes = _class_names(table, values, labels)
    sizes = Counter(labels)
    # Rare labels are normal on words.
    if "stretch" not in table.cells and (
        small := sorted((n for n in sizes if sizes[n] < _FEW_ROWS), key=sizes.__getitem__)
    ):
        place, names = table.places[labels.index(small[0])], [classes[label] for label in small]
        if sizes[small[0]] == 1:
            message = f"only this row has the label {shown(names[0])}, so it cannot be both learnt and tested."
            raise table.source.error(f"{message} Correct it, or delete the row. {_IF_NUMBERS}", place)
        table.source.warn(f"fewer than {_FEW_ROWS} rows have each of the labels {listed(names, 10)}.", place)
    return labels, classes


def _meanings(labels: list[str]) -> dict[str, Meaning]:
    truths = truth_values(labels)
    return {label: Decimal(truths[label]) if truths else _meaning(label) for label in labels}


def _check_missing(table: Table, folded: list[str], meanings: dict[str, Meaning]) -> None:
    """Among numbers or truth values NA is a gap, and among words it may be a class. So may -1 among 0, 1 and 2."""
    spec = table.source.spec
    named = {fold(str(grade)) for grade in spec.ordered} if isinstance(spec.ordered, list) else set()
    gaps = [label for label in meanings if _MISSING.fullmatch(label) and label not in named]
    rest = _meanings([label for label in meanings if label not in gaps]).values()
    numbers = {meaning for meaning in rest if isinstance(meaning, Decimal)}
    marks = {number for number in numbers if number < 0}
    if marks <= {-1, -100} and 0 in numbers and not (spec.ordered or spec.bins):
        gaps += [label for label, meaning in meanings.items() if meaning in marks]
    for gap in gaps if rest else ():
        name, place = shown(tidy(table.cells["label"][folded.index(gap)])), table.places[folded.index(gap)]
        found = f"the label {name} ({counted(folded.count(gap), 'row')})"
        cure = f"To leave those rows out, set `unlabelled: [{name}]`."
        is_number = isinstance(meanings[gap], Decimal)
        if is_number and spec.unlabelled is not None:
            continue
        if meanings[gap] != -1 and all(isinstance(meaning, Decimal) for meaning in rest):
            raise table.source.error(f"{found} marks a missing value. {cure}", place)
        if gap != "none" and spec.unlabelled is None:
            table.source.warn(f"{found} is read as a class. {cure} To keep it, set `unlabelled: []`.", place)


def _check_thousands(table: Table, folded: list[str], places: dict[str, str]) -> None:
    """1,000 is one or a thousand. That matters only beside labels such as 500 or 1."""
    numbers = [label for label in places if as_number(label) is not None]
    unclear = next(filter(_THOUSANDS.fullmatch, numbers), None)
    clear = "".join(label for label in numbers if not _THOUSANDS.fullmatch(label))
    typed = unclear and isinstance(table.cells["label"][folded.index(unclear)], Typed)
    if unclear and clear and not typed and unclear[-4] not in clear:
        raise table.source.error(
            f"the label {shown(unclear)} has either decimals or a thousands separator. "
            "Write it without the separator, or with another number of decimals.",
            places[unclear],
        )


def _binned(table: Table, values: list[Meaning], bins: int) -> tuple[list[int], list[str]]:
    """Equal numbers stay together, in the bin that holds the middle of their ranks."""
    for value, place in zip(values, table.places, strict=True):
        if isinstance(value, str):
            raise table.source.error(f"`bins` needs numbers, and {shown(value)} is none.", place)
    *others, last = numbers = list(map(Decimal, values))
    if any(math.isclose(last, sum(others) / count, rel_tol=1e-6) for count in (1, len(others))):
        table.source.warn("this label is the sum or mean of all the others. Delete a row of totals.", table.places[-1])
    counts = sorted(Counter(numbers).items())
    members: dict[int, list[Decimal]] = {}
    for (number, count), end in zip(counts, accumulate(count for _, count in counts), strict=True):
        members.setdefault(bins * (2 * end - count) // (2 * len(values)), []).append(number)
    limits.check(table.source, classes=len(members))
    if len(members) < bins:
        table.source.warn(f"equal labels stay together, which leaves {len(members)} of the {bins} `bins`.")
    index_of: dict[Meaning, int] = {n: index for index, numbers in enumerate(members.values()) for n in numbers}
    names = [" to ".join(map(_spelt, sorted({numbers[0], numbers[-1]}))) for numbers in members.values()]
    return [index_of[value] for value in values], names


def _class_order(table: Table, places: dict[str, str], meanings: dict[str, Meaning]) -> list[Meaning]:
    source, ordered = table.source, table.source.spec.ordered
    if isinstance(ordered, list):
        names = [str(grade) for grade in ordered]
        order = [_grade_meaning(fold(name), meanings) for name in names]
        for label in (label for label, meaning in meanings.items() if meaning not in order):
            raise source.error(f"the label {shown(label)} is not among the grades in `ordered`.", places[label])
        for name, grade in zip(names, order, strict=True):
            if grade is None:
                raise source.error(f"no row has the grade {shown(name)}. Remove it from `ordered`.")
            if order.count(grade) > 1:
                raise source.error(f"`ordered` gives the grade {shown(name)} in two spellings. Keep one.")
        return [grade for grade in order if grade is not None]
    numbers = sorted({meaning for meaning in meanings.values() if isinstance(meaning, Decimal)})
    words = sorted({meaning for meaning in meanings.values() if isinstance(meaning, str)})
    if ordered and words:
        raise source.error(
            f"`ordered: true` needs numbers, and the labels include {listed(words, 10)}. "
            "List the grades from the lowest instead, as in `ordered: [low, mid, high]`.",
            places[words[0]],
        )
    if numbers and words:
        source.warn(f"the labels mix numbers with {listed(words, 10)}, and each is a class.", places[words[0]])
    if ordered and len({higher - lower for lower, higher in pairwise(numbers)}) > 1:
        source.warn(
            f"the grades {listed([_spelt(number) for number in numbers])} are unevenly spaced. "
            "Weighted kappa counts each as one step above the one before."
        )
    if not ordered and len(numbers) > _FEW_GRADES and any(number != int(number) for number in numbers):
        source.warn(f"the labels are read as {len(numbers)} classes without an order. {_IF_NUMBERS}")
    return [*numbers, *words]


def _grade_meaning(grade: str, meanings: dict[str, Meaning]) -> Meaning | None:
    if grade in meanings or _meaning(grade) in meanings.values():
        return meanings.get(grade, _meaning(grade))
    truth = as_truth(grade)
    return next((m for label, m in meanings.items() if truth is not None and as_truth(label) == truth), None)


def _class_names(table: Table, values: list[str], labels: list[int]) -> list[str]:
    """A number's plain form, or a word's commonest spelling."""
    spellings: list[list[str]] = [[] for _ in set(labels)]
    for (label, value), _ in Counter(zip(labels, values, strict=True)).most_common():
        spellings[label].append(value)
    for found in spellings:
        # 1.1 and 1.10 may be two section numbers, ja and si two languages, and S and s two tags.
        if len({re.sub(r"[.,]0+$|\s", "", spelling) for spelling in found}) > 1:
            table.source.warn(f"the labels {listed(found, 10)} are read as one class. Rename any that differ.")
    return [found[0] if (number := as_number(fold(found[0]))) is None else _spelt(number) for found in spellings]


def _spelt(number: Decimal) -> str:
    digits = f"{number:f}" if number else "0"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits
