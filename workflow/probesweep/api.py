"""The workflow's steps as functions, for notebooks. Imports wait for a call: the Snakefile loads this too."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from probesweep.errors import ProbesweepError

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

    from probesweep.probes.cell import Floats


def embed(
    model: str | Path,
    texts: Sequence[str],
    *,
    revision: str = "main",
    tokenizer: str | Path | None = None,
    pooling: str = "mean",
    dtype: str = "float32",
) -> "Floats":
    """One vector for each layer and text (layers x texts x width), from a Hub id or a folder."""
    import warnings

    import torch

    from probesweep.models import embedding
    from probesweep.models.loading import load_by_name

    if isinstance(texts, str) or not len(texts):
        raise ProbesweepError("`texts` must be a list of one or more texts.")
    if pooling not in ("mean", "cls", "last"):
        raise ProbesweepError(f"`pooling` is mean, cls or last, not {pooling!r}.")
    threads = torch.get_num_threads()
    try:
        loaded = load_by_name(str(model), revision, str(tokenizer) if tokenizer else None, dtype)
        result = embedding.embed(loaded, list(texts), pooling, threads)
    finally:
        torch.set_num_threads(threads)
    if result.truncated:
        warnings.warn(f"{result.truncated} texts were truncated to {loaded.context} tokens.", stacklevel=2)
    return result.vectors


def score(
    vectors: "ArrayLike",
    labels: "ArrayLike",
    probe: str | Mapping[str, Any] = "paper",
    *,
    groups: Sequence[Hashable] | None = None,
    ordered: bool = False,
    seed: int = 0,
) -> dict[str, Any]:
    """Probe one layer (texts x width). `probe` is written as in a study; the keys are result columns."""
    from dataclasses import asdict

    import numpy as np
    from pydantic import TypeAdapter, ValidationError
    from threadpoolctl import threadpool_limits

    from probesweep.probes.cell import Cell
    from probesweep.probes.dispatch import score_cell
    from probesweep.study.probes import ProbeSpec
    from probesweep.tasks.rows import MIN_ROWS

    x = np.asarray(vectors, np.float32)
    classes, numbered = np.unique(np.asarray(labels), return_inverse=True)
    seen: dict[Hashable, int] = {}
    together = [seen.setdefault(key, len(seen)) for key in (range(numbered.size) if groups is None else groups)]
    if x.ndim != 2 or numbered.shape != (len(x),) or len(together) != len(x):
        raise ProbesweepError(f"Expected one vector, label and group a text; the vectors have shape {x.shape}.")
    if not np.isfinite(x).all() or (classes != classes).any():
        raise ProbesweepError("The vectors or labels hold NaN or infinite values.")
    if ordered and classes.dtype.kind not in "biuf":
        raise ProbesweepError("Ordered labels must be numbers, since words have no order.")
    if len(x) < MIN_ROWS or len(classes) < 2 or len(seen) < 10:
        raise ProbesweepError(f"A probe needs at least {MIN_ROWS} rows, two classes and ten groups.")
    try:
        entry = probe if isinstance(probe, str) else {"name": "probe", **probe}
        spec: ProbeSpec = TypeAdapter(ProbeSpec).validate_python(entry)
    except ValidationError as error:
        raise ProbesweepError(f"probe: {error.errors()[0]['msg']}") from error
    with threadpool_limits(1):
        return asdict(score_cell(Cell(x, numbered, len(classes), np.array(together), seed, ordered=ordered), spec))


def read_scores(path: str | Path) -> "pd.DataFrame":
    """A result table, or the scores.parquet of a results folder, with whole numbers kept whole."""
    from probesweep.results.schema import read_table

    path = Path(path)
    return read_table(path / "scores.parquet" if path.is_dir() else path)
