"""Building a model from a folder, with any PEFT adapter, and checking that it holds the tensors that were saved."""

import re
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers

from probesweep.errors import ProbesweepError
from probesweep.models.adapters import apply_adapter
from probesweep.models.architectures import SPARSE_ATTENTION_ARCHITECTURES, T5_ARCHITECTURES
from probesweep.models.files import CONSOLIDATE_HINT
from probesweep.models.parts import body_of, head_kind, keys_in_body, keys_of_another_head, unwrapped
from probesweep.models.shape import is_lone_decoder
from probesweep.models.streaming import weights_left_in_files
from probesweep.models.tensors import quantized_tensors, saved_sizes

UNTRAINED_SEED = 0


@dataclass(frozen=True)
class BuiltModel:
    body: Any
    language_model: Any = None  # the body with its head
    no_head: str | None = None  # why there is no `language_model`
    warnings: list[str] = field(default_factory=list)


def read_config(folder: Path, remote_code: bool) -> Any:
    config = transformers.AutoConfig.from_pretrained(folder, local_files_only=True, trust_remote_code=remote_code)
    config.use_cache = False
    if config.model_type in SPARSE_ATTENTION_ARCHITECTURES:
        config.attention_type = "original_full"
    return config


def _candidate_classes(config: Any, head_first: bool = False) -> list[Any]:
    """The classes to try, in order. One without a head takes least memory, but some files fit only one with a head."""
    remote_classes = getattr(config, "auto_map", {})

    def if_supported(name: str, mapping: Any) -> list[Any]:
        return [getattr(transformers, name)] if type(config) in mapping or name in remote_classes else []

    masked = if_supported("AutoModelForMaskedLM", transformers.MODEL_FOR_MASKED_LM_MAPPING)
    causal = if_supported("AutoModelForImageTextToText", transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING)
    causal += if_supported("AutoModelForCausalLM", transformers.MODEL_FOR_CAUSAL_LM_MAPPING)
    if config.is_encoder_decoder:
        with_head = if_supported("AutoModelForSeq2SeqLM", transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING)
    elif getattr(config, "is_decoder", False):
        with_head = (causal + masked)[:1]
    else:
        with_head = (masked + causal)[:1]

    if config.model_type in T5_ARCHITECTURES:
        without_head = [transformers.AutoModelForTextEncoding]
    else:
        without_head = if_supported("AutoModel", transformers.MODEL_MAPPING)

    # For a decoder that was saved alone, the class without a head would have an encoder too.
    head_first = (head_first and not config.is_encoder_decoder) or is_lone_decoder(config.to_dict())
    classes = with_head + without_head if head_first else without_head + with_head
    classes += [getattr(transformers, name) for name in config.architectures or () if hasattr(transformers, name)]
    return classes or [transformers.AutoModel]


def move_projection_to_head(built: BuiltModel) -> None:
    """OPT-350m projects its last layer to a smaller width for the head. The layer is probed at its full width."""
    body, language_model = built.body, built.language_model
    if body.config.model_type == "opt" and body.decoder.project_out:
        if language_model:
            language_model.lm_head = torch.nn.Sequential(body.decoder.project_out, language_model.lm_head)
        body.decoder.project_out = None


def from_config(config: Any, dtype: torch.dtype, remote_code: bool, with_head: bool = False) -> Any:
    return _candidate_classes(config, with_head)[0].from_config(config, dtype=dtype, trust_remote_code=remote_code)


def build_untrained(folder: Path, dtype: torch.dtype, remote_code: bool, in_files: bool = False) -> BuiltModel:
    config = read_config(folder, remote_code)
    torch.manual_seed(UNTRAINED_SEED)
    with weights_left_in_files() if in_files else nullcontext():
        model = from_config(config, dtype, remote_code)
    return BuiltModel(body_of(model), no_head="the untrained control has no saved head")


def _unwrapping(names: Iterable[str]) -> dict[str, str]:
    """transformers' `key_mapping` that removes the wrappers from these tensors' names."""
    mapping = {}
    for name in names:
        parts = name.split(".")
        removed = len(name) - len(unwrapped(name))
        # Only the name's wrapped start is replaced, so that a layer's tensors share one rule.
        starts = (".".join(parts[:count]) + "." for count in range(1, len(parts)))
        if removed:
            start = next(start for start in starts if len(start) - len(unwrapped(start)) == removed)
            mapping["^" + re.escape(start)] = unwrapped(start)
    return dict(sorted(mapping.items(), key=lambda rule: -len(rule[0])))


def _from_pretrained(model_class: Any, folder: Path, origin: Path, **options: Any) -> tuple[Any, set[str], set[str]]:
    """The model, the names of its randomly initialised tensors, and the names of the saved tensors that it ignored.

    Raises if a tensor of the body was not loaded.
    """
    options |= {"weights_only": True, "local_files_only": True, "output_loading_info": True}
    model, report = model_class.from_pretrained(folder, ignore_mismatched_sizes=True, **options)
    unused = report["unexpected_keys"]
    if "key_mapping" not in options and (mapping := _unwrapping(unused)):
        del model
        return _from_pretrained(model_class, folder, origin, key_mapping=mapping, **options)

    mismatched = {key: (list(saved), list(built)) for key, saved, built in report["mismatched_keys"]}
    if keys := keys_in_body(model, mismatched):
        saved, built = mismatched[keys[0]]
        message = f"The tensor {keys[0]} in {origin} has the size {saved}, but the config asks for {built}."
        is_flattened = len(saved) < len(built) or saved == [0]
        raise ProbesweepError(f"{message} {CONSOLIDATE_HINT}" if is_flattened else message)
    if keys := keys_in_body(model, report["missing_keys"]):
        message = f"The weights in {origin} lack {len(keys)} tensors, such as {keys[0]}."
        if unused:
            message += f" They hold {len(unused)} tensors with other names, such as {min(unused)}."
        raise ProbesweepError(message)
    if (keys := keys_in_body(model, unused)) and (quantized := quantized_tensors(folder)):
        raise ProbesweepError(
            f"The weights in {origin} are quantized, such as {quantized[0]}, in a way that transformers does not "
            f"apply: it would ignore {keys[0]}. Save the model dequantized, or use the one that it was made from."
        )
    return model, report["missing_keys"] | mismatched.keys(), unused


def _why_no_head(
    model: Any, not_loaded: set[str], unused: set[str], adapters_head: list[str], with_head: bool
) -> str | None:
    if not with_head:
        return "it was loaded without its head"
    if not head_kind(model):
        return f"{model.config.model_type} models have no causal or masked head"
    if missing := [key for key in not_loaded if "pooler" not in key]:
        return f"its weights lack the head's {min(missing)}"
    # Such as a bias, or the scale of a quantized head.
    head = next(name for name, module in model.named_modules() if module is model.get_output_embeddings())
    if ignored := [key for key in unused if key.startswith(f"{head}.")]:
        return f"the head that its config describes would ignore the saved {min(ignored)}"
    if adapters_head:
        return f"its adapter trained a head that its base model lacks, {adapters_head[0]}"
    return None


def _unused_tensor_warnings(model: Any, unused: set[str], folder: Path, uses_head: bool) -> list[str]:
    warnings = []
    if keys := keys_in_body(model, unused):
        warnings.append(
            f"{len(keys)} of its saved tensors, such as {keys[0]}, are not part of the model that its config "
            "describes, and are ignored. Unless you intend that, correct the config: the vectors are not those of the "
            "saved model."
        )
    if uses_head and unused:
        sizes = {unwrapped(key): size for key, size in saved_sizes(folder, read_pickles=True).items()}
        if keys := keys_of_another_head(model, {key: sizes[key] for key in unused & sizes.keys()}):
            warnings.append(
                f"its saved {keys[0]} has the size of a head, but is ignored: sentences are scored with the head "
                "that its config describes."
            )
    return warnings


def build(
    folder: Path,
    origin: Path,
    adapter: Path | None,
    dtype: torch.dtype,
    remote_code: bool,
    with_head: bool,
    in_files: bool = False,
) -> BuiltModel:
    """Load the weights into the first class that they fit. `origin` is the folder to name in error messages.

    With `in_files`, the weights take no memory until they are placed on their devices.
    """
    errors = []
    # An adapter's tensor names fit only a class like the one that it was trained on, which usually has a head.
    head_first = with_head or bool(adapter)
    for model_class in _candidate_classes(read_config(folder, remote_code), head_first):
        try:
            # Building a model can change its config, so each attempt reads it again.
            config = read_config(folder, remote_code)
            with weights_left_in_files() if in_files else nullcontext():
                model, not_loaded, unused = _from_pretrained(
                    model_class, folder, origin, config=config, dtype=dtype, trust_remote_code=remote_code
                )
            not_in_adapter, adapters_head = apply_adapter(model, adapter) if adapter else (set(), [])
        except ProbesweepError as error:
            errors.append(str(error))
            model = None  # frees its memory before the next attempt
            continue
        no_head = _why_no_head(model, not_loaded | not_in_adapter, unused, adapters_head, with_head)
        warnings = _unused_tensor_warnings(model, unused, folder, uses_head=not no_head)
        return BuiltModel(body_of(model), None if no_head else model, no_head, warnings)
    raise ProbesweepError(errors[0])
