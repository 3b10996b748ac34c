"""Building a model from a folder, with any PEFT adapter, and checking that it holds the tensors that were saved.

A model's body is the part that turns tokens into hidden states, without any head or decoder.
"""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import torch
import transformers

from probesweep.errors import ProbesweepError
from probesweep.models.architectures import SPARSE_ATTENTION_ARCHITECTURES, T5_ARCHITECTURES
from probesweep.models.files import CONSOLIDATE_HINT
from probesweep.models.tensors import CONSTANT_BUFFER

HeadKind = Literal["causal", "masked"]

UNTRAINED_SEED = 0
# Removes what DistributedDataParallel, torch.compile and FSDP add to the tensors' names.
WRAPPER_NAMES = {r"^(_orig_mod\.)?module\.": "", r"_orig_mod\.": "", r"_(fsdp|checkpoint)_wrapped_module\.": ""}
PEFT_PREFIX = "base_model.model."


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


def body_of(model: Any) -> Any:
    body = model.base_model
    if hasattr(body, "encoder") and hasattr(body, "decoder"):
        body = body.encoder
    elif hasattr(body, "text_projection") or hasattr(body, "logit_scale"):  # CLIP and its relatives
        body = getattr(body, "text_model", body)
    return getattr(body, "base_model", body)


def keys_in_body(model: Any, keys: Iterable[str]) -> list[str]:
    """The tensor names among `keys` that belong to the model's body, whether or not the model has such a tensor."""
    base = model.base_model
    body = body_of(model)
    base_prefix = f"{model.base_model_prefix}."
    body_name = next(name for name, module in base.named_modules() if module is body)
    body_prefix = f"{body_name}." if body_name else ""
    children = dict(base.named_children()) | dict(base.named_parameters(recurse=False))

    found = []
    for key in keys:
        # A name has the base model's prefix only if the model was saved with a head.
        in_base = key.startswith(base_prefix) or key.partition(".")[0] in children
        in_body = key.startswith(body_prefix) or key.removeprefix(base_prefix).startswith(body_prefix)
        is_irrelevant = "pooler" in key or "lm_head" in key or CONSTANT_BUFFER.search(key)
        if in_base and in_body and not is_irrelevant:
            found.append(key)
    return sorted(found)


def head_kind(model: Any) -> HeadKind | None:
    config = model.config
    if config.is_encoder_decoder or model.base_model is model or model.get_output_embeddings() is None:
        return None
    name = type(model).__name__
    if name.endswith(("ForMaskedLM", "WithLMHeadModel")):
        return "masked"
    is_causal = name.endswith(("ForCausalLM", "LMHeadModel", "ForConditionalGeneration"))
    # XLNet predicts from a second attention stream, which an ordinary forward pass does not compute.
    return "causal" if is_causal and config.model_type != "xlnet" else None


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

    classes = with_head + without_head if head_first and not config.is_encoder_decoder else without_head + with_head
    classes += [getattr(transformers, name) for name in config.architectures or () if hasattr(transformers, name)]
    return classes or [transformers.AutoModel]


def move_projection_to_head(built: BuiltModel) -> None:
    """OPT-350m projects its last layer to a smaller width for the head. The layer is probed at its full width."""
    body, language_model = built.body, built.language_model
    if body.config.model_type == "opt" and body.decoder.project_out:
        if language_model:
            language_model.lm_head = torch.nn.Sequential(body.decoder.project_out, language_model.lm_head)
        body.decoder.project_out = None


def from_config(config: Any, dtype: torch.dtype, remote_code: bool) -> Any:
    return _candidate_classes(config)[0].from_config(config, dtype=dtype, trust_remote_code=remote_code)


def build_untrained(folder: Path, dtype: torch.dtype, remote_code: bool) -> BuiltModel:
    config = read_config(folder, remote_code)
    torch.manual_seed(UNTRAINED_SEED)
    model = from_config(config, dtype, remote_code)
    return BuiltModel(body_of(model), no_head="the untrained control has no saved head")


def _from_pretrained(model_class: Any, folder: Path, origin: Path, **options: Any) -> tuple[Any, set[str], set[str]]:
    """The model, the names of its randomly initialised tensors, and the names of the saved tensors that it ignored.

    Raises if a tensor of the body was not loaded.
    """
    options |= {"weights_only": True, "local_files_only": True, "output_loading_info": True}
    model, report = model_class.from_pretrained(folder, ignore_mismatched_sizes=True, **options)
    unused = report["unexpected_keys"]
    if "key_mapping" not in options and any("module." in key or "_orig_mod." in key for key in unused):
        del model
        return _from_pretrained(model_class, folder, origin, key_mapping=WRAPPER_NAMES, **options)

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
    return model, report["missing_keys"] | mismatched.keys(), unused


def _resize_for_adapter(model: Any, tensors: dict[str, torch.Tensor]) -> set[str]:
    """Resize the embeddings for an adapter that was trained with added tokens, and so holds larger matrices.

    Returns the names of the resized tensors that the adapter does not hold.
    """

    def saved_rows(embeddings: Any) -> int:
        name = next((name for name, module in model.named_modules() if module is embeddings), None)
        keys = (f"{PEFT_PREFIX}{name}.weight", f"{PEFT_PREFIX}{name}.base_layer.weight")
        return max(len(tensors.get(key, ())) for key in keys)

    rows = saved_rows(model.get_input_embeddings())
    if rows in (0, len(model.get_input_embeddings().weight)):
        return set()
    model.resize_token_embeddings(rows, mean_resizing=False)
    head = model.get_output_embeddings()
    if head is None or head.weight is model.get_input_embeddings().weight or saved_rows(head):
        return set()
    return {name for name, value in model.named_parameters() if value is head.weight}


def _apply_adapter(model: Any, folder: Path) -> set[str]:
    """Add the adapter to `model` in place. Returns the names of the tensors that are left randomly initialised.

    The adapter is not merged into the weights, because in half precision rounding would erase much of it.
    """
    import peft

    config = peft.PeftConfig.from_pretrained(str(folder))
    # The head of the adapter's own task is not needed, and the model may have been built with another head.
    config.task_type = None
    config.inference_mode = True
    tensors = peft.load_peft_weights(str(folder), device="cpu")
    not_loaded = _resize_for_adapter(model, tensors)
    with warnings.catch_warnings(action="ignore"):
        try:
            wrapped = peft.PeftModel(model, config)
            needed = peft.get_peft_model_state_dict(wrapped, save_embedding_layers=False)
            report = peft.set_peft_model_state_dict(wrapped, needed | tensors)
        except (ValueError, RuntimeError) as error:
            cause = " ".join(str(error).strip().splitlines()[:2])
            raise ProbesweepError(f"The adapter in {folder} does not fit its base model: {cause}") from error

    not_loaded |= {name.removeprefix(PEFT_PREFIX) for name in needed.keys() - tensors.keys()}
    unused = {name.removeprefix(PEFT_PREFIX) for name in report.unexpected_keys}
    if keys := keys_in_body(model, not_loaded):
        raise ProbesweepError(f"The adapter in {folder} lacks {len(keys)} tensors, such as {keys[0]}.")
    if keys := keys_in_body(model, unused):
        raise ProbesweepError(f"The adapter in {folder} does not fit its base model, which has no {keys[0]}.")
    return not_loaded


def _why_no_head(model: Any, not_loaded: set[str], with_head: bool) -> str | None:
    if not with_head:
        return "it was loaded without its head"
    if not head_kind(model):
        return f"{model.config.model_type} models have no causal or masked head"
    if missing := [key for key in not_loaded if "pooler" not in key]:
        return f"its weights lack the head's {min(missing)}"
    return None


def _unused_tensor_warnings(model: Any, unused: set[str]) -> list[str]:
    keys = keys_in_body(model, unused)
    if not keys:
        return []
    return [
        f"{len(keys)} of its saved tensors, such as {keys[0]}, are not part of the model that its config describes, "
        "and are ignored. Unless you intend that, correct the config: the vectors are not those of the saved model."
    ]


def build(
    folder: Path, origin: Path, adapter: Path | None, dtype: torch.dtype, remote_code: bool, with_head: bool
) -> BuiltModel:
    """Load the weights into the first class that they fit. `origin` is the folder to name in error messages."""
    errors = []
    # An adapter's tensor names fit only a class like the one that it was trained on, which usually has a head.
    head_first = with_head or bool(adapter)
    for model_class in _candidate_classes(read_config(folder, remote_code), head_first):
        try:
            # Building a model can change its config, so each attempt reads it again.
            config = read_config(folder, remote_code)
            model, not_loaded, unused = _from_pretrained(
                model_class, folder, origin, config=config, dtype=dtype, trust_remote_code=remote_code
            )
            if adapter:
                not_loaded |= _apply_adapter(model, adapter)
        except ProbesweepError as error:
            errors.append(str(error))
            model = None  # frees its memory before the next attempt
            continue
        no_head = _why_no_head(model, not_loaded, with_head)
        return BuiltModel(body_of(model), None if no_head else model, no_head, _unused_tensor_warnings(model, unused))
    raise ProbesweepError(errors[0])
