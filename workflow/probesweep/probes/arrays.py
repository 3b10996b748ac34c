"""A cell from the arrays of a notebook, which no task reader has checked."""

from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from probesweep.errors import ProbesweepError
from probesweep.probes.cell import Cell
from probesweep.tasks.files.limits import MIN_GROUPS
from probesweep.tasks.files.spellings import fold
from probesweep.tasks.rows import MIN_ROWS


def _column(values: Any, name: str, vectors: tuple[int, ...]) -> list[Any]:
    if isinstance(values, str | Mapping | Set) or not isinstance(values, Iterable) or getattr(values, "ndim", 1) == 0:
        raise ProbesweepError(f"`{name}` must be a list with an item for each vector, not {values!r:.60}.")
    # Not through NumPy, which would turn a NaN among words into the word.
    column = values.tolist() if hasattr(values, "tolist") else list(values)
    if len(column) != vectors[0] or not all(isinstance(item, Hashable) for item in column):
        raise ProbesweepError(f"Expected one vector, label and group a text; the vectors have shape {vectors}.")
    for row, item in enumerate(column):
        if pd.isna(item):
            raise ProbesweepError(f"Item {row} of `{name}` is missing (NaN). Fill it in, or drop that row.")
    return column


def _classes(labels: list[Any], ordered: bool | list[Any]) -> list[Any]:
    found = set(labels)
    if len(found) > len(labels) / 2:
        raise ProbesweepError(f"`labels` has {len(found):,} different values, so it looks like ids or measurements.")
    spellings: dict[str, Any] = {}
    for label in dict.fromkeys(labels):
        if (other := spellings.setdefault(fold(str(label)), label)) is not label:
            raise ProbesweepError(f"The labels {other!r} and {label!r} would be two classes. Spell each in one way.")
    if not isinstance(ordered, bool):
        if len(ordered) != len(found) or not all(label in ordered for label in found):
            raise ProbesweepError("`ordered` must list each label once, from the lowest grade.")
        return ordered
    numbers = all(isinstance(label, Real | np.bool_) for label in found)
    if ordered and not numbers:
        raise ProbesweepError("Ordered labels must be numbers. For words, list the grades in `ordered`.")
    return sorted(found) if numbers else sorted(found, key=str)


def _grades(ordered: Any) -> bool | list[Any]:
    if ordered is None or (isinstance(ordered, Integral | np.bool_) and ordered in (0, 1)):
        return bool(ordered)
    if isinstance(ordered, str | Set) or not isinstance(ordered, Iterable):
        raise ProbesweepError(f"`ordered` is True, False or a list of the labels from the lowest, not {ordered!r:.60}.")
    return list(ordered)


def cell_from_arrays(
    vectors: ArrayLike,
    labels: Any,
    groups: Sequence[Hashable] | None,
    ordered: bool | Sequence[Hashable] | None,
    seed: int,
) -> Cell:
    try:
        x = np.asarray(vectors, np.float32)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ProbesweepError(
            f"`vectors` must be a dense array of numbers, with a row for each text: {error}"
        ) from error
    if x.ndim != 2 or not x.shape[1]:
        cure = " Choose one layer, as in `vectors[3]`." if x.ndim == 3 else ""
        raise ProbesweepError(f"`vectors` must be texts x width, and has shape {x.shape}.{cure}")
    grades = _grades(ordered)
    labels = _column(labels, "labels", x.shape)
    keys = range(len(x)) if groups is None else _column(groups, "groups", x.shape)
    if not np.isfinite(x).all():
        raise ProbesweepError("The vectors hold NaN or infinite values.")
    if not isinstance(seed, Integral) or seed < 0:
        raise ProbesweepError(f"`seed` is a whole number from 0, not {seed!r}.")
    classes = {label: index for index, label in enumerate(_classes(labels, grades))}
    numbers = {key: index for index, key in enumerate(dict.fromkeys(keys))}
    if len(x) < MIN_ROWS or len(classes) < 2 or len(numbers) < MIN_GROUPS:
        raise ProbesweepError(f"A probe needs at least {MIN_ROWS} rows, two classes and {MIN_GROUPS} groups.")
    numbered, together = np.array([classes[label] for label in labels]), np.array([numbers[key] for key in keys])
    return Cell(x, numbered, len(classes), together, int(seed), ordered=bool(grades))
