"""The workflow's steps as functions, for notebooks. Imports wait for a call: the Snakefile loads this too."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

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
    from probesweep.study.models import Dtype, Pooling

    if isinstance(texts, str) or not len(texts):
        raise ProbesweepError("`texts` must be a list of one or more texts.")
    for row, text in enumerate(texts):
        if not isinstance(text, str):
            raise ProbesweepError(f"Item {row} of `texts` is {text!r}, and not a text.")
    for name, value, allowed in (("dtype", dtype, get_args(Dtype)), ("pooling", pooling, get_args(Pooling))):
        if value not in allowed:
            raise ProbesweepError(f"`{name}` is {', '.join(allowed[:-1])} or {allowed[-1]}, not {value!r}.")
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
    ordered: bool | Sequence[Hashable] = False,
    seed: int = 0,
) -> dict[str, Any]:
    """Probe one layer (texts x width). `probe` is written as in a study; the keys are result columns."""
    import warnings
    from dataclasses import asdict

    from pydantic import TypeAdapter, ValidationError
    from threadpoolctl import threadpool_limits

    from probesweep.probes.arrays import cell_from_arrays
    from probesweep.probes.dispatch import score_cell
    from probesweep.probes.kinds import MlpProbe, ProbeSpec

    cell = cell_from_arrays(vectors, labels, groups, ordered, seed)
    try:
        entry = probe if isinstance(probe, str) else {"name": "probe", **probe}
        spec: ProbeSpec = TypeAdapter(ProbeSpec).validate_python(entry)
    except ValidationError as error:
        raise ProbesweepError(f"probe: {error.errors()[0]['msg']}") from error
    if groups is not None and isinstance(spec, MlpProbe) and not spec.keep_groups:
        warnings.warn('This probe ignores `groups`. Use {"kind": "mlp", "keep_groups": True}.', stacklevel=2)
    with threadpool_limits(1):
        return asdict(score_cell(cell, spec))


def read_scores(path: str | Path) -> "pd.DataFrame":
    """A result table, or the scores.parquet of a results folder, with whole numbers kept whole."""
    from probesweep.results.schema import read_table

    path = Path(path)
    return read_table(path / "scores.parquet" if path.is_dir() else path)
