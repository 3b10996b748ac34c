"""From a model and texts to vectors."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from probesweep.errors import ProbesweepError

if TYPE_CHECKING:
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
