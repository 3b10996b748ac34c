"""`probesweep.embed`: from a model and texts to vectors."""

import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from probesweep.errors import ProbesweepError
from probesweep.models.rounding_warnings import rounding_warning
from probesweep.models.token_checks import token_warnings, without_pairs

if TYPE_CHECKING:
    from probesweep.models.loading import LoadedModel
    from probesweep.probes.probe_input import Floats
    from probesweep.tasks.rows import Span

Layer = int | Literal["last"]
LOST_SPANS_NAMED = 5


def as_list(name: str, values: Any, count: int | None = None) -> list[Any]:
    """`count` is the number of items that the argument `name` must have."""
    # A table or a mapping would give its keys, a string its characters, and a set has no order.
    is_misleading = isinstance(values, str | set | frozenset | dict) or hasattr(values, "columns")
    items = list(values) if isinstance(values, Iterable) and not is_misleading else []
    if not items or count not in (None, len(items)):
        expected = "one or more texts" if count is None else f"one item for each of the {count} texts"
        raise ProbesweepError(f"`{name}` must be a list of {expected}.")
    return items


def as_texts(name: str, values: Any, count: int | None = None) -> list[str]:
    texts = as_list(name, values, count)
    for row, text in enumerate(texts):
        if not isinstance(text, str):
            raise ProbesweepError(f"Item {row} of `{name}` must be a string, not {text!r}.")
    return texts


def _is_span(value: Any) -> bool:
    return isinstance(value, Collection) and len(value) == 2 and all(isinstance(end, Integral) for end in value)


def _as_spans(values: Any, texts: list[str]) -> "list[Span]":
    """Each item of `values` is one span of its text, or a list of them."""
    spans = []
    for row, item in enumerate(as_list("spans", values, len(texts))):
        is_list = isinstance(item, Iterable) and not _is_span(item)
        for span in item if is_list else [item]:
            if not _is_span(span):
                raise ProbesweepError(f"Item {row} of `spans` must be a list of (start, end) characters, not {item!r}.")
            start, end = map(int, span)
            length = len(texts[row])
            if not 0 <= start < end <= length:
                raise ProbesweepError(
                    f"The span ({start}, {end}) is empty or lies outside text {row}, which has {length} characters."
                )
            spans.append((row, start, end))
    if not spans:
        raise ProbesweepError("`spans` holds no span. Leave it out to embed whole texts.")
    return spans


def require_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        raise ProbesweepError(f"`{name}` must be {', '.join(map(str, choices[:-1]))} or {choices[-1]}, not {value!r}.")


def layer_numbers(layers: Any, last: int) -> list[int] | None:
    """The numbers that a `layers` argument asks for, or None for all. Negative numbers count from the end."""
    if layers is None or (isinstance(layers, str) and layers == "all"):
        return None
    listed = list(layers) if isinstance(layers, Iterable) and not isinstance(layers, str) else [layers]
    numbers = [last if isinstance(layer, str) and layer == "last" else layer for layer in listed]
    if not numbers or not all(isinstance(number, Integral) and -last - 1 <= int(number) <= last for number in numbers):
        raise ProbesweepError(f"`layers` takes numbers from 0 to {last} and 'last', not {layers!r}.")
    return [int(number) for number in numbers]


def _lost_spans_warning(lost: "list[Span]") -> str:
    named = ", ".join(f"({start}, {end}) of text {row}" for row, start, end in lost[:LOST_SPANS_NAMED])
    more = " and more" if len(lost) > LOST_SPANS_NAMED else ""
    return f"{len(lost)} spans have no token or were cut by truncation, so their vectors are NaN: {named}{more}."


def warn_of_inputs(token_checks: dict[str, Any], rounding: dict[str, Any] | None) -> None:
    for message in token_warnings(token_checks):
        warnings.warn(message, stacklevel=3)
    if rounding:
        warnings.warn(rounding_warning("The model", [("", rounding)]), stacklevel=3)


@contextmanager
def loaded_model(
    model: Any,
    tokenizer: Any,
    revision: str,
    dtype: str | None,
    base: str | Path | Literal[False] | None,
    remote_code: bool,
    gpus: int,
    max_memory: str | int | None,
    with_head: bool = False,
    **options: Any,
) -> Iterator["LoadedModel"]:
    """A model from its name or from memory. The block leaves the caller's model and random state as they were."""
    import torch
    from pydantic import ValidationError

    from probesweep.models.by_name import load_by_name
    from probesweep.models.device import choose_devices
    from probesweep.models.loading import from_objects, quiet_transformers
    from probesweep.study.base import describe_error
    from probesweep.study.model_specs import Dtype, ModelSpec

    require_choice("dtype", dtype or "float32", get_args(Dtype))
    is_named = isinstance(model, str | PathLike)
    if is_named and not isinstance(tokenizer, str | PathLike | None):
        raise ProbesweepError("A loaded `tokenizer` goes with a loaded model. Give its Hub id or folder instead.")
    if not is_named and (revision != "main" or dtype or base is not None):
        raise ProbesweepError("`revision`, `dtype` and `base` say what to load, but `model` is already loaded.")
    if not is_named and (gpus != 1 or max_memory is not None):
        raise ProbesweepError("`gpus` and `max_memory` say where to load a model, but `model` is already loaded.")
    try:
        spec = ModelSpec(name="model", source="model", gpus=gpus, max_memory=max_memory)
    except ValidationError as error:
        raise ProbesweepError(describe_error(error.errors()[0])[1]) from None

    # Loading draws random numbers for any tensor that is not in the files, such as a pooler's or a new adapter's.
    gpus_in_use = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with quiet_transformers(), torch.random.fork_rng(devices=gpus_in_use):
        if is_named:
            tokenizer = str(tokenizer) if tokenizer else None
            options |= {"base": base, "remote_code": remote_code, "with_head": with_head}
            options |= {"devices": choose_devices(spec.gpus), "max_memory": spec.max_memory}
            yield load_by_name(str(model), revision, tokenizer, dtype or "float32", **options)
        else:
            yield from_objects(model, tokenizer, **options)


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
    start_token: bool = False,
    max_length: int | None = None,
    base: str | Path | Literal[False] | None = None,
    trust_remote_code: bool = False,
    gpus: int = 1,
    max_memory: str | int | None = None,
) -> "Floats":
    """One vector for each layer and text, as an array of layers x texts x width.

    `model` is a Hub id or a folder, which is loaded in float32 unless `dtype` says otherwise. It can also be a loaded
    transformers model, with its loaded `tokenizer`, which runs on its own device and in its own dtype.

    `spans` lists (start, end) characters for each text. There is then a vector for each span, in that order. A span
    that has no token, or is cut by truncation, gets NaN. `text_pairs` gives each text's second sentence.
    The other arguments are the study file's keys of the same names.
    """
    import torch

    from probesweep.models import embedding
    from probesweep.models.rounding import vector_rounding
    from probesweep.study.model_specs import START_TOKEN_WITH_CHAT, Pooling
    from probesweep.tasks.rows import Examples

    texts = as_texts("texts", texts)
    examples = Examples(
        texts,
        None if text_pairs is None else as_texts("text_pairs", text_pairs, len(texts)),
        None if spans is None else _as_spans(spans, texts),
    )
    require_choice("pooling", pooling, get_args(Pooling))
    require_choice("chat_template", chat_template, (True, False))
    require_choice("start_token", start_token, (True, False))
    if start_token and chat_template:
        raise ProbesweepError(START_TOKEN_WITH_CHAT)
    if max_length is not None and not (isinstance(max_length, Integral) and max_length >= 4):
        raise ProbesweepError(f"`max_length` must be a number of tokens of at least 4, not {max_length!r}.")

    options: dict[str, Any] = {"chat_template": chat_template, "start_token": start_token, "max_length": max_length}
    with loaded_model(
        model, tokenizer, revision, dtype, base, trust_remote_code, gpus, max_memory, **options
    ) as loaded:
        for message in loaded.warnings:
            warnings.warn(message, stacklevel=2)
        numbers = layer_numbers(layers, loaded.shape.n_layers)
        result = embedding.embed(loaded, examples, pooling, torch.get_num_threads(), layers=numbers)
        rounding = vector_rounding(loaded, examples, pooling, torch.get_num_threads())

    warn_of_inputs(without_pairs(result.checks.record()), rounding)
    if result.truncated:
        warnings.warn(f"{result.truncated} texts were truncated to {loaded.context} tokens.", stacklevel=2)
    if examples.spans and result.lost:
        warnings.warn(_lost_spans_warning([examples.spans[index] for index in result.lost]), stacklevel=2)
    return result.vectors
