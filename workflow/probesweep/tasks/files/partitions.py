"""Groups and splits."""

import re

from probesweep.tasks.files import limits
from probesweep.tasks.files.columns import name_key
from probesweep.tasks.files.source import Source, counted, shown
from probesweep.tasks.files.table import Table
from probesweep.tasks.rows import TaskRows

_SPLIT_NAMES = {
    "train": ("train", "training", "trn", "tr"),
    "dev": ("dev", "development", "devel", "validation", "valid", "val", "va"),
    "test": ("test", "testing", "tst", "te", "heldout", "holdout"),
}
_SPLIT_OF = {name: split for split, names in _SPLIT_NAMES.items() for name in names}
_WHOLE_FLOAT = re.compile(r"^(-?\d+)[.,]0$")


def read_groups(table: Table, column: int) -> list[int]:
    """Values are compared as they are written, since ids can differ by case or by leading zeros."""
    numbers: dict[str, int] = {}
    groups = [numbers.setdefault(_WHOLE_FLOAT.sub(r"\1", v), len(numbers)) for v in table.values(column)]
    if len(numbers) < limits.MIN_GROUPS:
        raise table.source.error(
            f"the column {shown(table.columns[column])} makes {counted(len(numbers), 'group')}, and at least "
            f"{limits.MIN_GROUPS} are needed to divide the rows. Set `group` to a finer column, or remove it."
        )
    return groups


def read_splits(table: Table, column: int, groups: list[int]) -> list[str]:
    values = table.values(column)
    split_of = {value: _SPLIT_OF.get(name_key(value).removesuffix("set")) for value in set(values)}
    splits: list[str] = []
    first_rows: dict[int, int] = {}
    for index, (value, group) in enumerate(zip(values, groups, strict=True)):
        if (split := split_of[value]) is None:
            raise table.source.error(
                f"{shown(value)} is not a split. Write train, dev or test in the column "
                f"{shown(table.columns[column])}, or remove `split`.",
                table.place(index),
            )
        splits.append(split)
        first = first_rows.setdefault(group, index)
        if splits[first] != split:
            raise table.source.error(
                f"this row is in {split}, but {table.place(first)} of the same group is in {splits[first]}. "
                "Put each group in one split, or remove `group` or `split`.",
                table.place(index),
            )
    return splits


def check_splits(source: Source, rows: TaskRows) -> None:
    if rows.splits is None:
        return
    present = set(zip(rows.splits, rows.labels, strict=True))
    for split in ("train", "test"):
        if split not in rows.splits:
            raise source.error(
                f"the task has no {split} rows. It needs train and test rows: mark some, or remove `split`."
            )
    for label, name in enumerate(rows.classes):
        if ("train", label) not in present:
            raise source.error(f"no train row has the label {shown(name)}. Move some there, or remove `split`.")
        if ("test", label) not in present:
            source.warn(f"no test row has the label {shown(name)}, so that class is never tested.")
