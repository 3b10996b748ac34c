"""A probe's input from the arguments of `probesweep.score`, with the checks that a task's files get in a study."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from probesweep.errors import ProbesweepError
from probesweep.probes.probe_input import Floats, ProbeInput
from probesweep.tasks.files.class_labels import normalize_label
from probesweep.tasks.rows import MIN_GROUPS, MIN_ROWS, number_by_appearance


def as_matrix(vectors: ArrayLike) -> Floats:
    try:
        x = np.asarray(vectors, np.float32)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ProbesweepError(
            f"`vectors` must be a dense array of numbers, with a row for each text: {error}"
        ) from error
    if x.ndim != 2 or not x.shape[1]:
        hint = " Choose one layer, as in `vectors[3]`." if x.ndim == 3 else ""
        raise ProbesweepError(f"`vectors` must be texts x width, but has shape {x.shape}.{hint}")
    if not np.isfinite(x).all():
        raise ProbesweepError("The vectors hold NaN or infinite values. Drop those rows.")
    return x


def _as_column(values: Any, name: str, shape: tuple[int, ...]) -> list[Any]:
    """`shape` is that of the vectors."""
    is_sequence = isinstance(values, Iterable) and not isinstance(values, str | Mapping | Set)
    if not is_sequence or getattr(values, "ndim", 1) == 0:
        raise ProbesweepError(f"`{name}` must be a list with an item for each vector, not {values!r:.60}.")
    # np.asarray is avoided, because it would turn a NaN among strings into the string "nan".
    column = values.tolist() if hasattr(values, "tolist") else list(values)
    if len(column) != shape[0] or not all(isinstance(item, Hashable) for item in column):
        raise ProbesweepError(f"`{name}` must have a single value for each vector; the vectors have shape {shape}.")
    for row, item in enumerate(column):
        if pd.isna(item):
            raise ProbesweepError(f"Item {row} of `{name}` is missing (NaN). Fill it in, or drop that row.")
    return column


def _parse_ordered(ordered: Any) -> bool | list[Any]:
    if ordered is None or (isinstance(ordered, Integral | np.bool_) and ordered in (0, 1)):
        return bool(ordered)
    if isinstance(ordered, str | Set) or not isinstance(ordered, Iterable):
        raise ProbesweepError(
            f"`ordered` must be True, False or a list of the labels from lowest to highest, not {ordered!r:.60}."
        )
    return list(ordered)


def _classes(labels: list[Any], ordered: bool | list[Any]) -> list[Any]:
    """The distinct labels, in the order in which they are numbered."""
    distinct = dict.fromkeys(labels)
    if len(distinct) > len(labels) / 2:
        raise ProbesweepError(
            f"`labels` has {len(distinct):,} different values, so it looks like ids or measurements. "
            "For a regression, pass `values=True`."
        )
    by_spelling: dict[str, Any] = {}
    for label in distinct:
        first = by_spelling.setdefault(normalize_label(str(label)), label)
        if first is not label:
            raise ProbesweepError(f"The labels {first!r} and {label!r} would be two classes. Spell each in one way.")
    if isinstance(ordered, list):
        if len(ordered) != len(distinct) or not all(label in ordered for label in distinct):
            raise ProbesweepError("`ordered` must list each label once, from the lowest grade to the highest.")
        return ordered
    if all(isinstance(label, Real | np.bool_) for label in distinct):
        return sorted(distinct)
    if ordered:
        raise ProbesweepError("Ordered labels must be numbers. For words, list the grades in `ordered`.")
    return sorted(distinct, key=str)


def _numbers(values: list[Any]) -> Floats:
    for row, value in enumerate(values):
        if not isinstance(value, Real) or not math.isfinite(value):
            raise ProbesweepError(f"A regression needs finite numbers, and item {row} of `labels` is {value!r:.60}.")
    if len(set(values)) == 1:
        raise ProbesweepError(f"Every row has the value {values[0]}, and a regression needs values that differ.")
    return np.array(values, np.float64)


def input_from_arrays(
    vectors: ArrayLike,
    labels: Any,
    groups: Sequence[Hashable] | None,
    ordered: bool | Sequence[Hashable] | None,
    seed: int,
    values: bool = False,
) -> tuple[ProbeInput, list[Any]]:
    """The input, and the label that each class index stands for."""
    x = as_matrix(vectors)
    order = _parse_ordered(ordered)
    labels = _as_column(labels, "labels", x.shape)
    groups = range(len(x)) if groups is None else _as_column(groups, "groups", x.shape)
    if not isinstance(seed, Integral) or seed < 0:
        raise ProbesweepError(f"`seed` must be a whole number of at least 0, not {seed!r}.")
    if not isinstance(values, bool | np.bool_):
        raise ProbesweepError("`values` must be True or False. Give the numbers themselves in place of the labels.")
    if values and order:
        raise ProbesweepError("`ordered` is for classes, and `values=True` makes a regression. Remove one.")
    classes = [] if values else _classes(labels, order)
    class_numbers = {label: number for number, label in enumerate(classes)}
    group_numbers = number_by_appearance(groups)
    if len(x) < MIN_ROWS or len(classes) == 1 or len(set(group_numbers)) < MIN_GROUPS:
        raise ProbesweepError(f"A probe needs at least {MIN_ROWS} rows, two classes and {MIN_GROUPS} groups.")
    data = ProbeInput(
        x=x,
        labels=_numbers(labels) if values else np.array([class_numbers[label] for label in labels]),
        n_classes=len(classes),
        groups=np.array(group_numbers),
        seed=int(seed),
        ordered=bool(order),
    )
    return data, classes
