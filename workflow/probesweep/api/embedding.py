"""From a model and texts to vectors."""

import warnings
from collections.abc import Collection, Iterable, Sequence
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from probesweep.errors import ProbesweepError

if TYPE_CHECKING:
    from probesweep.probes.cell import Floats
    from probesweep.tasks.examples import Span

Layer = int | Literal["last"]


def _listed(name: str, values: Any, count: int | None = None) -> list[Any]:
    """A table or a mapping would give its keys, and a set no order."""
    unordered = isinstance(values, set | frozenset | dict) or hasattr(values, "columns")
    found = [] if unordered or isinstance(values, str) or not isinstance(values, Iterable) else list(values)
    if not found or count not in (None, len(found)):
        items = "one or more texts" if count is None else f"one item for each of the {count} texts"
        raise ProbesweepError(f"`{name}` must be a list of {items}.")
    return found


def _texts(name: str, values: Any, count: int | None = None) -> list[str]:
    texts = _listed(name, values, count)
    for row, text in enumerate(texts):
        if not isinstance(text, str):
            raise ProbesweepError(f"Item {row} of `{name}` is {text!r}, and not a text.")
    return texts


def _is_span(value: Any) -> bool:
    is_two = isinstance(value, Collection) and len(value) == 2
    return is_two and all(isinstance(edge, Integral) for edge in value)


def _spans(values: Any, texts: list[str]) -> "list[Span]":
    spans = []
    for row, (text, given) in enumerate(zip(texts, _listed("spans", values, len(texts)), strict=True)):
        for span in given if isinstance(given, Iterable) and not _is_span(given) else [given]:
            if not _is_span(span):
                raise ProbesweepError(f"Item {row} of `spans` is {given!r}, and not a list of (start, end) characters.")
            start, end = map(int, span)
            if not 0 <= start < end <= len(text):
                raise ProbesweepError(
                    f"The span ({start}, {end}) is empty or lies outside text {row}, which has {len(text)} characters."
                )
            spans.append((row, start, end))
    if not spans:
        raise ProbesweepError("`spans` holds no span.")
    return spans


def layer_numbers(layers: Any, last: int) -> list[int] | None:
    if layers is None or (isinstance(layers, str) and layers == "all"):
        return None
    listed = list(layers) if isinstance(layers, Iterable) and not isinstance(layers, str) else [layers]
    numbers = [last if isinstance(layer, str) and layer == "last" else layer for layer in listed]
    if not numbers or not all(isinstance(number, Integral) and -last - 1 <= int(number) <= last for number in numbers):
        raise ProbesweepError(f"`layers` takes numbers from 0 to {last}, and 'last'; not {layers!r}.")
    return [int(number) for number in numbers]


def embed(
    model: Any,
    texts: Sequence[str],
    *,
    revision: str = "main",
    tokenizer: Any = None,
    pooling: str = "mean",
    dtype: str | None = None,
    layers: Sequence[Layer] | Layer | Literal["all"] = "all",
    spans: Sequence[Sequence[tuple[int, int]] | tuple[int, int]] | None = None,
    text_pairs: Sequence[str] | None = None,
    chat_template: bool = False,
    max_length: int | None = None,
    base: str | Path | Literal[False] | None = None,
    trust_remote_code: bool = False,
) -> "Floats":
    """One vector for each layer and text (layers x texts x width).

    `model` is a Hub id or a folder, loaded in float32 unless `dtype` says otherwise. Or it is a loaded transformers
    model, with its loaded `tokenizer`, and runs on its own device in its own type.
    `spans` lists (start, end) characters for each text. There is then a vector for each span, in that order; one
    that has no token, or is cut by truncation, is NaN. `text_pairs` gives each text's second sentence.
    The other arguments are a study's keys of the same names.
    """
    import torch

    from probesweep.models import embedding
    from probesweep.models.loading import from_objects, load_by_name
    from probesweep.study.models import Dtype, Pooling
    from probesweep.tasks.examples import Examples

    texts = _texts("texts", texts)
    examples = Examples(
        texts,
        None if text_pairs is None else _texts("text_pairs", text_pairs, len(texts)),
        None if spans is None else _spans(spans, texts),
    )
    for name, value, allowed in (
        ("dtype", dtype or "float32", get_args(Dtype)),
        ("pooling", pooling, get_args(Pooling)),
        ("chat_template", chat_template, (True, False)),
    ):
        if value not in allowed:
            raise ProbesweepError(f"`{name}` is {', '.join(map(str, allowed[:-1]))} or {allowed[-1]}, not {value!r}.")
    if max_length is not None and not (isinstance(max_length, Integral) and max_length >= 4):
        raise ProbesweepError(f"`max_length` is a number of tokens, at least 4; not {max_length!r}.")
    reading: dict[str, Any] = {"chat_template": chat_template, "max_length": max_length}
    threads = torch.get_num_threads()
    try:
        if not isinstance(model, str | PathLike):
            if revision != "main" or dtype or base is not None:
                raise ProbesweepError("`revision`, `dtype` and `base` say what to load, but `model` is already loaded.")
            loaded = from_objects(model, tokenizer, **reading)
        elif isinstance(tokenizer, str | PathLike | None):
            reading |= {"remote_code": trust_remote_code} | ({} if base is None else {"base": base})
            named = str(tokenizer) if tokenizer else None
            loaded = load_by_name(str(model), revision, named, dtype or "float32", **reading)
        else:
            raise ProbesweepError("A loaded `tokenizer` goes with a loaded model. Give its Hub id or folder instead.")
        for message in loaded.warnings:
            warnings.warn(message, stacklevel=2)
        numbers = layer_numbers(layers, loaded.shape.n_layers)
        result = embedding.embed(loaded, examples, pooling, threads, layers=numbers)
    finally:
        torch.set_num_threads(threads)
    if result.truncated:
        warnings.warn(f"{result.truncated} texts were truncated to {loaded.context} tokens.", stacklevel=2)
    if examples.spans and result.lost:
        lost = (examples.spans[index] for index in result.lost[:5])
        named = ", ".join(f"({start}, {end}) of text {row}" for row, start, end in lost)
        warnings.warn(
            f"{len(result.lost)} spans have no token or were cut by truncation, so their vectors are NaN: {named}"
            + (" and more." if len(result.lost) > 5 else "."),
            stacklevel=2,
        )
    return result.vectors
