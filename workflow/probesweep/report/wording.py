"""The pieces that the report's sentences are made of."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Statement:
    topic: str
    model: str | None  # or a family
    task: str | None
    probe: str | None
    text: str


def listed(names: Iterable[str]) -> str:
    """'a', 'a and b', or 'a, b and c'."""
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def layer_list(layers: Iterable[int]) -> str:
    """'layer 3', or 'layers 0-2, 12'."""
    numbers = sorted(layers)
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    spans = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"layer{'s' if len(numbers) > 1 else ''} {spans}"


def with_interval(value: float, low: float, high: float, pattern: str = "z.2f") -> str:
    """'2.31 [2.10, 2.54]', or the value alone where it has no interval."""
    return f"{value:{pattern}}" if pd.isna(low) else f"{value:{pattern}} [{low:{pattern}}, {high:{pattern}}]"


def onset_time(onset: Mapping[Any, Any], end: str = "") -> str:
    step = onset[f"onset_step{end}"]
    return str(onset[f"onset_checkpoint{end}"]) if pd.isna(step) else f"step {int(step):,}"


def onset_words(onset: Mapping[Any, Any]) -> str:
    return f"by {onset_time(onset)} (95% interval: {onset_time(onset, '_low')} to {onset_time(onset, '_high')})"
