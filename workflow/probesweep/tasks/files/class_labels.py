"""From a column of labels to class indices, which do not depend on how the labels are spelt."""

import math
import re
from collections import Counter
from collections.abc import Collection
from decimal import Decimal
from itertools import pairwise

from probesweep.tasks.files.table import TaskTable, TypedValue, clean, counted, quoted, quoted_list

# What a label stands for: a number (booleans are 0 and 1), or else the normalized word. Each value is one class.
LabelValue = Decimal | str

# English, then Excel's other languages, then yes and no.
_TRUE_AND_FALSE = """
    true/false wahr/falsch vrai/faux verdadero/falso vero/falso verdadeiro/falso waar/onwaar sant/falskt
    sand/falsk sann/usann tosi/epätosi prawda/fałsz pravda/nepravda igaz/hamis doğru/yanliş adevărat/fals
    истина/ложь істина/хибність αληθες/ψευδες cert/fals egia/gezurra
    yes/no ja/nein ja/nee ja/nej ja/nei oui/non sí/no sì/no si/no sim/não tak/nie да/нет
"""
_BOOLEAN_PAIRS = [pair.split("/") for pair in _TRUE_AND_FALSE.casefold().split()]
_BOOLEANS = {true: 1 for true, _ in _BOOLEAN_PAIRS} | {false: 0 for _, false in _BOOLEAN_PAIRS}
# Full-width characters, the minus sign, and the Turkish dotless i, whose capital is I.
_TO_ASCII = {0xFEE0 + code: code for code in range(0x21, 0x7F)} | {0x2212: ord("-"), 0x131: ord("i")}
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d{1,3})?", re.ASCII)
_MISSING_VALUE = re.compile(r"na|n/a|nan|null|none|<na>|\\n|[?.\u2013—-]+|#n/?[adv]|#[\w/¡¿]+[!?]")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_SMALL_CLASS = 5  # rows
_MANY_GRADES = 10
_BINS_ADVICE = "For measurements, set `bins`, or name the column with `value`."


def normalize_label(label: str) -> str:
    """Remove differences of case and spacing. The functions below take labels in this form."""
    return " ".join(label.translate(_TO_ASCII).casefold().split())


def as_number(label: str) -> Decimal | None:
    return Decimal(label.replace(",", ".")) if _NUMBER.fullmatch(label) else None


def _as_boolean(label: str) -> int | None:
    number = as_number(label)
    return int(number) if number is not None and number in (0, 1) else _BOOLEANS.get(label)


def _number_or_word(label: str) -> LabelValue:
    number = as_number(label)
    return label if number is None else number


def _label_values(labels: Collection[str]) -> dict[str, LabelValue]:
    """The value of each label. Words such as yes and no count as 1 and 0 only if every label is a boolean."""
    # A letter counts only beside its opposite: among t, f and n, the n is not another way to write false.
    letters = {}
    if "y" in labels and "n" in labels:
        letters = {"y": 1, "n": 0}
    elif "t" in labels and "f" in labels:
        letters = {"t": 1, "f": 0}
    booleans: dict[str, LabelValue] = {}
    for label in labels:
        boolean = letters.get(label, _as_boolean(label))
        if boolean is None:
            return {other: _number_or_word(other) for other in labels}
        booleans[label] = Decimal(boolean)
    return booleans


def drop_unlabelled(table: TaskTable) -> TaskTable:
    """Leave out the rows whose label is listed in `unlabelled`."""
    unlabelled = {_number_or_word(normalize_label(str(label))) for label in table.file.spec.unlabelled or ()}
    if not unlabelled:
        return table
    values = [_number_or_word(normalize_label(clean(cell))) for cell in table.cells["label"]]
    return table.take([index for index, value in enumerate(values) if value not in unlabelled])


def read_labels(table: TaskTable) -> tuple[list[int], list[str]]:
    """Each row's class index, and the names of the classes."""
    file = table.file
    spellings = table.values("label")
    labels = [normalize_label(spelling) for spelling in spellings]
    first_rows: dict[str, int] = {}
    for index, label in enumerate(labels):
        first_rows.setdefault(label, index)
    value_of = _label_values(first_rows)
    _check_missing_values(table, labels, value_of)
    check_thousands_separators(table, labels)
    if file.spec.bins:
        return _bin_labels(table, [value_of[label] for label in labels], file.spec.bins)
    if len(value_of) > len(table) / 2:
        raise file.error(
            f"{table.describe('label')} has {len(value_of):,} different values in {len(table):,} rows, so it looks "
            f"like ids, texts or measurements. Set `label` to a column of classes. {_BINS_ADVICE}"
        )
    file.check_limits(classes=len(value_of))
    if isinstance(file.spec.ordered, list):
        order = _listed_order(table, first_rows, value_of, [str(grade) for grade in file.spec.ordered])
    else:
        order = _sorted_order(table, first_rows, value_of)
    class_of = {value: index for index, value in enumerate(order)}
    classes = [class_of[value_of[label]] for label in labels]
    names = _class_names(table, spellings, classes)
    if "span_edges" not in table.cells:  # Rare labels are normal in tasks on words.
        _check_small_classes(table, classes, names)
    return classes, names


def _check_missing_values(table: TaskTable, labels: list[str], value_of: dict[str, LabelValue]) -> None:
    """NA is a missing value among numbers or booleans, but may be a class among words. So may -1 among 0, 1 and 2."""
    spec = table.file.spec
    grades = {normalize_label(str(grade)) for grade in spec.ordered} if isinstance(spec.ordered, list) else set()
    suspects = [label for label in value_of if _MISSING_VALUE.fullmatch(label) and label not in grades]
    others = _label_values([label for label in value_of if label not in suspects]).values()
    if not others:
        return
    numbers = {value for value in others if isinstance(value, Decimal)}
    others_are_numbers = all(isinstance(value, Decimal) for value in others)
    negatives = {number for number in numbers if number < 0}
    if negatives <= {-1, -100} and 0 in numbers and not (spec.ordered or spec.bins):
        suspects += [label for label, value in value_of.items() if value in negatives]

    for label in suspects:
        if isinstance(value_of[label], Decimal) and spec.unlabelled is not None:
            continue
        row = labels.index(label)
        name = quoted(clean(table.cells["label"][row]))
        subject = f"the label {name} ({counted(labels.count(label), 'row')})"
        advice = f"To leave those rows out, set `unlabelled: [{name}]`."
        if others_are_numbers and value_of[label] != -1:
            raise table.file.error(f"{subject} marks a missing value. {advice}", table.locations[row])
        if label != "none" and spec.unlabelled is None:
            message = f"{subject} is read as a class. {advice} To keep it, set `unlabelled: []`."
            table.file.warn(message, table.locations[row])


def check_thousands_separators(table: TaskTable, labels: list[str]) -> None:
    """1,000 is either one or a thousand. That matters only beside labels such as 500 or 1."""
    numbers = [label for label in set(labels) if as_number(label) is not None]
    ambiguous = {label for label in numbers if _MAYBE_THOUSANDS.fullmatch(label)}
    others = [label for label in numbers if label not in ambiguous]
    if not ambiguous or not others:
        return
    label = next(label for label in reversed(labels) if label in ambiguous)
    row = labels.index(label)
    separator = label[-4]
    is_decimal_mark = isinstance(table.cells["label"][row], TypedValue) or any(separator in other for other in others)
    if not is_decimal_mark:
        raise table.file.error(
            f"the label {quoted(label)} has either decimals or a thousands separator. "
            "Write it without the separator, or with another number of decimals.",
            table.locations[row],
        )


def _check_small_classes(table: TaskTable, classes: list[int], names: list[str]) -> None:
    sizes = Counter(classes)
    small = sorted((index for index, size in sizes.items() if size < _SMALL_CLASS), key=lambda index: sizes[index])
    if not small:
        return
    smallest = small[0]
    location = table.locations[classes.index(smallest)]
    if sizes[smallest] == 1:
        raise table.file.error(
            f"only this row has the label {quoted(names[smallest])}, so it cannot be both learnt and tested. "
            f"Correct it, or delete the row. {_BINS_ADVICE}",
            location,
        )
    small_names = quoted_list([names[index] for index in small], 10)
    table.file.warn(f"fewer than {_SMALL_CLASS} rows have each of the labels {small_names}.", location)


def warn_of_totals(table: TaskTable, numbers: list[float]) -> None:
    *others, last = numbers or [0]
    if others and any(math.isclose(last, total, rel_tol=1e-6) for total in (sum(others), sum(others) / len(others))):
        message = "this label is the sum or mean of all the others. If this is a row of totals, delete it."
        table.file.warn(message, table.locations[-1])


def _bin_labels(table: TaskTable, values: list[LabelValue], n_bins: int) -> tuple[list[int], list[str]]:
    """Quantile bins. Equal numbers all go into the bin that holds their middle rank."""
    numbers = []
    for value, location in zip(values, table.locations, strict=True):
        if isinstance(value, str):
            message = f"`bins` needs numbers, and {quoted(value)} is not one. Correct it, or list it in `unlabelled`."
            raise table.file.error(message, location)
        numbers.append(value)
    warn_of_totals(table, list(map(float, numbers)))

    bins: dict[int, list[Decimal]] = {}
    n_lower = 0
    for number, count in sorted(Counter(numbers).items()):
        # The middle rank is n_lower + count / 2. It is doubled to stay an integer.
        bins.setdefault(n_bins * (2 * n_lower + count) // (2 * len(numbers)), []).append(number)
        n_lower += count
    table.file.check_limits(classes=len(bins))
    if len(bins) < n_bins:
        table.file.warn(f"equal labels share a bin, which leaves {len(bins)} of the {n_bins} `bins`.")
    class_of = {}
    names = []
    for index, members in enumerate(bins.values()):
        class_of.update(dict.fromkeys(members, index))
        lowest = _format_number(members[0])
        names.append(lowest if len(members) == 1 else f"{lowest} to {_format_number(members[-1])}")
    return [class_of[number] for number in numbers], names


def _listed_order(
    table: TaskTable, first_rows: dict[str, int], value_of: dict[str, LabelValue], grades: list[str]
) -> list[LabelValue]:
    """The classes in the order of the grades that `ordered` lists."""
    order = [_grade_value(normalize_label(grade), value_of) for grade in grades]
    for label, value in value_of.items():
        if value not in order:
            message = f"the label {quoted(label)} is not among the grades in `ordered`. Add it there, or correct it."
            raise table.file.error(message, table.locations[first_rows[label]])
    for grade, grade_value in zip(grades, order, strict=True):
        if grade_value is None:
            raise table.file.error(f"no row has the grade {quoted(grade)}. Remove it from `ordered`.")
        if order.count(grade_value) > 1:
            raise table.file.error(f"`ordered` gives the grade {quoted(grade)} in two spellings. Keep one.")
    return [value for value in order if value is not None]


def _grade_value(grade: str, value_of: dict[str, LabelValue]) -> LabelValue | None:
    """The value of the file's label that a grade in `ordered` stands for, if there is one."""
    if grade in value_of:
        return value_of[grade]
    if _number_or_word(grade) in value_of.values():
        return _number_or_word(grade)
    for label, value in value_of.items():
        if _as_boolean(grade) is not None and _as_boolean(label) == _as_boolean(grade):
            return value
    return None


def _sorted_order(table: TaskTable, first_rows: dict[str, int], value_of: dict[str, LabelValue]) -> list[LabelValue]:
    """Numbers in ascending order, then words in alphabetical order."""
    file = table.file
    numbers = sorted({value for value in value_of.values() if isinstance(value, Decimal)})
    words = sorted({value for value in value_of.values() if isinstance(value, str)})
    if words:
        location = table.locations[first_rows[words[0]]]
        if file.spec.ordered:
            raise file.error(
                f"`ordered: true` needs numbers, and the labels include {quoted_list(words, 10)}. "
                "List the grades from the lowest instead, as in `ordered: [low, mid, high]`.",
                location,
            )
        if numbers:
            file.warn(f"the labels mix numbers with {quoted_list(words, 10)}, and each is a class.", location)
    if file.spec.ordered and len({higher - lower for lower, higher in pairwise(numbers)}) > 1:
        file.warn(
            f"the grades {quoted_list([_format_number(number) for number in numbers])} are unevenly spaced. "
            "Weighted kappa counts each as one step above the one before."
        )
    if not file.spec.ordered and len(numbers) > _MANY_GRADES and any(number != int(number) for number in numbers):
        file.warn(f"the labels are read as {len(numbers)} classes without an order. {_BINS_ADVICE}")
    return [*numbers, *words]


def _class_names(table: TaskTable, spellings: list[str], classes: list[int]) -> list[str]:
    """A number's plain form, or a word's most common spelling."""
    by_class: list[list[str]] = [[] for _ in set(classes)]
    for (index, spelling), _ in Counter(zip(classes, spellings, strict=True)).most_common():
        by_class[index].append(spelling)
    names = []
    for variants in by_class:
        # 1.1 and 1.10 may be two section numbers, ja and si two languages, and S and s two tags.
        if len({re.sub(r"[.,]0+$|\s", "", spelling) for spelling in variants}) > 1:
            table.file.warn(f"the labels {quoted_list(variants, 10)} are read as one class. Rename any that differ.")
        number = as_number(normalize_label(variants[0]))
        names.append(variants[0] if number is None else _format_number(number))
    return names


def _format_number(number: Decimal) -> str:
    digits = f"{number:f}" if number else "0"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits
