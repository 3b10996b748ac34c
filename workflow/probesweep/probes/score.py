"""What comes out of a probe. These declarations are the result columns: the tables' schemas follow from them."""

from dataclasses import dataclass, field
from typing import TypedDict


class Block(TypedDict):
    block: int
    train_rows: int
    rows: int
    bits: float


class HeldOut(TypedDict):
    accuracy: float
    f1_macro: float
    f1_weighted: float
    qwk: float | None


class Fold(HeldOut):
    fold: int
    rows: int


@dataclass(frozen=True, kw_only=True)
class Score:
    """A list of records becomes a table of its own, named after the field."""

    n: int
    n_classes: int
    codelength: float | None = None
    compression: float | None = None
    compression_prior: float | None = None
    compression_nats: float | None = None
    accuracy: float
    f1_macro: float
    f1_weighted: float
    qwk: float | None
    accuracy_prior: float
    beat_prior: bool | None = None  # whether compression passes compression_prior by more than rounding
    compression_given: float | None = None  # with `given`: of layer 0 alone
    bits_saved: float | None = None  # with `given`: a label, beyond layer 0
    compression_low: float | None = None
    compression_high: float | None = None
    # What intervals and paired comparisons are made from: see deviations.py.
    deviations: list[float] = field(default_factory=list)
    prior_deviations: list[float] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    folds: list[Fold] = field(default_factory=list)
