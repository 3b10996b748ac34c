"""Groups and splits."""

import re

from probesweep.tasks.files.columns import name_key
from probesweep.tasks.files.source import Source, listed, shown
from probesweep.tasks.files.table import Table
from probesweep.tasks.rows import TaskRows

_SPLIT_NAMES = {
    "train": ("train", "training", "trn", "tr"),
    "dev": ("dev", "development", "devel", "validation", "valid", "val", "va"),
    "test": ("test", "testing", "tst", "te", "heldout", "holdout"),
}
_SPLIT_OF = {name: split for split, names in _SPLIT_NAMES.items() for name in names}
_WHOLE_FLOAT = re.compile(r"^(-?\d+)[.,]0$")


def read_groups(table: Table) -> list[int]:
    """Values are compared as they are written, since ids can differ by case or by leading zeros."""
    numbers: dict[str, int] = {}
    groups = [numbers.setdefault(_WHOLE_FLOAT.sub(r"\1", value), len(numbers)) for value in table.values("group")]
    firsts: dict[str, str] = {}
    if twin := next((name for name in numbers if firsts.setdefault(name.casefold(), name) != name), None):
        table.source.warn(
            f"groups such as {listed([firsts[twin.casefold()], twin])} differ only in case, and are kept apart.",
            table.places[groups.index(numbers[twin])],
        )
    return groups


def read_splits(table: Table, groups: list[int]) -> list[str]:
    values = table.values("split")
    split_of = {value: _SPLIT_OF.get(name_key(value).removesuffix("set")) for value in set(values)}
    splits: list[str] = []
    first_rows: dict[int, int] = {}
    for index, (value, group, place) in enumerate(zip(values, groups, table.places, strict=True)):
        if (split := split_of[value]) is None:
            raise table.source.error(f"{shown(value)} is not a split. Write train, dev or test.", place)
        splits.append(split)
        if splits[first := first_rows.setdefault(group, index)] != split:
            raise table.source.error(
                f"this row is in {split}, but {table.places[first]} of the same group is in {splits[first]}. "
                "Put each group in one split.",
                place,
            )
    return splits


def check_splits(source: Source, rows: TaskRows, splits: list[str]) -> None:
    present = set(zip(splits, rows.labels, strict=True))
    for split in ("train", "test"):
        if split not in splits:
            raise source.error(f"the task has no {split} rows with a label. Add some, or do without splits.")
    for split in ("train", "test"):
        if absent := [name for label, name in enumerate(rows.classes) if (split, label) not in present]:
            message = f"no {split} row has the label {listed(absent, 10)}"
            # Rare tags are normal in a treebank.
            if split == "train" and rows.spans is None:
                raise source.error(f"{message}. Move some there, or list it in `unlabelled` if it is no class.")
            source.warn(f"{message}, so it is never {'learnt' if split == 'train' else 'tested'}.")
