"""A probe's output. These fields are the result columns, from which the tables' schemas are derived."""

from dataclasses import dataclass, field
from typing import TypedDict


class Block(TypedDict):
    """One block of the online code."""

    block: int
    train_rows: int
    rows: int
    bits: float


class HeldOutMetrics(TypedDict):
    accuracy: float
    f1_macro: float
    f1_weighted: float
    qwk: float | None  # the quadratic weighted kappa, for ordered labels


class Fold(HeldOutMetrics):
    """One fold of cross-validation."""

    fold: int
    rows: int


@dataclass(frozen=True, kw_only=True)
class RegressionMetrics:
    """Null unless the task's targets are numbers."""

    r2: float | None = None
    r2_low: float | None = None
    r2_high: float | None = None
    pearson: float | None = None
    pearson_low: float | None = None
    pearson_high: float | None = None
    spearman: float | None = None
    spearman_low: float | None = None
    spearman_high: float | None = None


@dataclass(frozen=True, kw_only=True)
class TransferScore(RegressionMetrics):
    """The columns of transfer.parquet."""

    accuracy: float | None = None
    accuracy_low: float | None = None
    accuracy_high: float | None = None
    accuracy_prior: float | None = None
    rows: int
    unmatched_rows: int  # left out, because the source lacks their label
    seen_rows: int  # left out, because the probe was trained on their text
    effective_groups: float
    source_accuracy: float | None
    source_accuracy_low: float | None
    source_accuracy_prior: float | None
    source_pearson: float | None
    source_pearson_low: float | None


@dataclass(frozen=True, kw_only=True)
class Score(RegressionMetrics):
    """Each plain field is a column of scores.parquet. `ProbeScores.tables` says where the lists go."""

    n: int
    n_classes: int | None = None
    codelength: float | None = None
    compression: float | None = None
    compression_prior: float | None = None
    compression_nats: float | None = None
    accuracy: float | None = None
    f1_macro: float | None = None
    f1_weighted: float | None = None
    qwk: float | None = None
    accuracy_prior: float | None = None
    beat_prior: bool | None = None  # whether compression exceeds compression_prior by more than rounding
    compression_given: float | None = None  # with `given`: the compression with layer 0 alone
    bits_saved: float | None = None  # with `given`: the bits per label that are saved over layer 0 alone
    compression_low: float | None = None
    compression_high: float | None = None
    compression_chance: float | None = None
    accuracy_low: float | None = None
    accuracy_high: float | None = None
    pair_accuracy: float | None = None
    pair_accuracy_low: float | None = None
    pair_accuracy_high: float | None = None
    test_bits_saved: float | None = None
    test_bits_saved_low: float | None = None
    test_bits_saved_high: float | None = None
    effective_groups: float | None = None
    long_vectors: int | None = None
    # Confidence intervals and paired comparisons are computed from these; see variance.py.
    deviations: list[float] = field(default_factory=list)
    prior_deviations: list[float] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    folds: list[Fold] = field(default_factory=list)
