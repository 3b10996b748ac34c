"""Building a network from a folder, and showing that it holds the tensors that were saved."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import torch
import transformers

from probesweep.errors import ProbesweepError
from probesweep.models.adapters import apply_adapter
from probesweep.models.files import GATHER
from probesweep.models.tensors import CONSTANT

HeadKind = Literal["causal", "masked"]

UNTRAINED_SEED = 0
# T5 has a class for its encoder alone, which also opens checkpoints saved without a decoder.
ENCODER_ONLY = ("t5", "mt5", "umt5")
SPARSE_ATTENTION = ("big_bird", "bigbird_pegasus")
# What data parallelism, torch.compile and FSDP put into the tensors' names.
WRAPPERS = {r"^(_orig_mod\.)?module\.": "", r"_orig_mod\.": "", r"_(fsdp|checkpoint)_wrapped_module\.": ""}


@dataclass(frozen=True)
class Network:
    body: Any
    language_model: Any = None
    no_head: str | None = "it was loaded without its head"
    warnings: list[str] = field(default_factory=list)


def read_config(folder: Path, remote_code: bool) -> Any:
    config = transformers.AutoConfig.from_pretrained(folder, local_files_only=True, trust_remote_code=remote_code)
    config.use_cache = False
    if config.model_type in SPARSE_ATTENTION:
        # It would switch to this for good at its first short batch, so that a vector depended on the order of batches.
        config.attention_type = "original_full"
    return config


def body_of(model: Any) -> Any:
    """The part that turns tokens into hidden states."""
    body = model.base_model
    if hasattr(body, "encoder") and hasattr(body, "decoder"):
        body = body.encoder
    elif hasattr(body, "text_projection") or hasattr(body, "logit_scale"):
        body = getattr(body, "text_model", body)
    return getattr(body, "base_model", body)


def in_body(model: Any, keys: Iterable[str]) -> list[str]:
    """Those of a file's names of tensors that lie in the body, whether or not the model has such a tensor."""
    base, body, prefix = model.base_model, body_of(model), f"{model.base_model_prefix}."
    place = next(f"{name}." if name else "" for name, module in base.named_modules() if module is body)
    children = dict(base.named_children()) | dict(base.named_parameters(recurse=False))
    return sorted(
        key
        for key in keys
        if (key.startswith(prefix) or key.partition(".")[0] in children)
        and (key.startswith(place) or key.removeprefix(prefix).startswith(place))
        and not ("pooler" in key or "lm_head" in key)
        and not CONSTANT.search(key)
    )


def head_kind(model: Any) -> HeadKind | None:
    config = model.config
    if config.is_encoder_decoder or model.base_model is model or model.get_output_embeddings() is None:
        return None
    name = type(model).__name__
    if name.endswith(("ForMaskedLM", "WithLMHeadModel")):
        return "masked"
    is_causal = name.endswith(("ForCausalLM", "LMHeadModel", "ForConditionalGeneration"))
    # XLNet predicts from a second stream, which a plain call leaves out.
    return "causal" if is_causal and config.model_type != "xlnet" else None


def _classes(config: Any, head_first: bool = False) -> list[Any]:
    """The classes to try in turn: one without a head is the lightest, but some files fit only one with."""
    remote = getattr(config, "auto_map", {})

    def builds(auto: str, known: Any) -> list[Any]:
        return [getattr(transformers, auto)] if type(config) in known or auto in remote else []

    masked = builds("AutoModelForMaskedLM", transformers.MODEL_FOR_MASKED_LM_MAPPING)
    causal = builds("AutoModelForImageTextToText", transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING)
    causal += builds("AutoModelForCausalLM", transformers.MODEL_FOR_CAUSAL_LM_MAPPING)
    heads = (causal + masked if getattr(config, "is_decoder", False) else masked + causal)[:1]
    bare = builds("AutoModel", transformers.MODEL_MAPPING)
    if config.is_encoder_decoder:
        heads = builds("AutoModelForSeq2SeqLM", transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING)
    if config.model_type in ENCODER_ONLY:
        bare = [transformers.AutoModelForTextEncoding]
    saved = [getattr(transformers, name) for name in config.architectures or () if hasattr(transformers, name)]
    first = [*heads, *bare] if head_first and not config.is_encoder_decoder else [*bare, *heads]
    return [*first, *saved] or [transformers.AutoModel]


def read_at_full_width(body: Any, language_model: Any) -> None:
    """OPT-350m narrows its last layer for the language-model head, so that step moves to the head."""
    if body.config.model_type == "opt" and body.decoder.project_out:
        if language_model:
            language_model.lm_head = torch.nn.Sequential(body.decoder.project_out, language_model.lm_head)
        body.decoder.project_out = None


def from_config(config: Any, dtype: torch.dtype, remote_code: bool) -> Any:
    return _classes(config)[0].from_config(config, dtype=dtype, trust_remote_code=remote_code)


def build_untrained(folder: Path, dtype: torch.dtype, remote_code: bool) -> Network:
    config = read_config(folder, remote_code)
    torch.manual_seed(UNTRAINED_SEED)
    return Network(body_of(from_config(config, dtype, remote_code)), no_head="the untrained control has no saved head")


def _open(auto: Any, folder: Path, origin: Path, **options: Any) -> tuple[Any, set[str], set[str]]:
    """The model, the tensors of its head that transformers left random, and the saved tensors that it did not use."""
    options |= {"weights_only": True, "local_files_only": True, "output_loading_info": True}
    model, report = auto.from_pretrained(folder, ignore_mismatched_sizes=True, **options)
    if "key_mapping" not in options and any("module." in k or "_orig_mod." in k for k in report["unexpected_keys"]):
        del model
        return _open(auto, folder, origin, key_mapping=WRAPPERS, **options)
    mismatched = {key: (list(saved), list(built)) for key, saved, built in report["mismatched_keys"]}
    for key in in_body(model, mismatched):
        saved, built = mismatched[key]
        cure = f" {GATHER}" if len(saved) < len(built) or saved == [0] else ""
        raise ProbesweepError(
            f"The tensor {key} in {origin} has the size {saved}, but the config asks for {built}.{cure}"
        )
    if lacking := in_body(model, report["missing_keys"]):
        others = sorted(report["unexpected_keys"])
        instead = f" They hold {len(others)} of other names, such as {others[0]}." if others else ""
        raise ProbesweepError(f"The weights in {origin} lack {len(lacking)} tensors, such as {lacking[0]}.{instead}")
    return model, report["missing_keys"] | mismatched.keys(), report["unexpected_keys"]


def _network(model: Any, random: set[str], unused: set[str], with_head: bool) -> Network:
    body, warnings = body_of(model), []
    if dropped := in_body(model, unused):
        warnings.append(
            f"{len(dropped)} of its saved tensors, such as {dropped[0]}, have no place in the model that its config "
            "describes, and are left out. Unless that is meant, the vectors are not the saved model's."
        )
    if not with_head:
        return Network(body, warnings=warnings)
    if not head_kind(model):
        return Network(body, None, f"{model.config.model_type} models have no causal or masked head", warnings)
    if lacking := sorted(key for key in random if "pooler" not in key):
        return Network(body, None, f"its weights lack the head's {lacking[0]}", warnings)
    return Network(body, model, None, warnings)


def _adapt(model: Any, adapter: Path) -> set[str]:
    random, unused = apply_adapter(model, adapter)
    if lacking := in_body(model, random):
        raise ProbesweepError(f"The adapter in {adapter} lacks {len(lacking)} tensors, such as {lacking[0]}.")
    if extra := in_body(model, unused):
        raise ProbesweepError(f"The adapter in {adapter} does not fit its base model, which has no {extra[0]}.")
    return random


def build(
    folder: Path, origin: Path, adapter: Path | None, dtype: torch.dtype, remote_code: bool, with_head: bool
) -> Network:
    """`origin` is the folder as the user knows it."""
    faults = []
    # An adapter's names fit only a class like the one that it was trained on, which mostly has a head.
    for auto in _classes(read_config(folder, remote_code), head_first=with_head or bool(adapter)):
        try:
            config = read_config(folder, remote_code)
            model, random, unused = _open(
                auto, folder, origin, config=config, dtype=dtype, trust_remote_code=remote_code
            )
            if adapter:
                random |= _adapt(model, adapter)
            return _network(model, random, unused, with_head)
        except ProbesweepError as error:
            faults.append(str(error))
            model = None
    raise ProbesweepError(faults[0])
