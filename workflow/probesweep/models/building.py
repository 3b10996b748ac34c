"""Building a network from a folder, and showing that it holds the tensors that were saved."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import torch
import transformers

from probesweep.errors import ProbesweepError

HeadKind = Literal["causal", "masked"]

UNTRAINED_SEED = 0
# T5 has a class for its encoder alone, which also opens checkpoints saved without a decoder.
ENCODER_ONLY = ("t5", "mt5", "umt5")
# Files of older releases of transformers hold these constants, which it now computes.
CONSTANTS = (".position_ids", ".inv_freq", ".masked_bias", ".attn.bias", ".attention.bias", ".causal_mask")


@dataclass(frozen=True)
class Network:
    body: Any
    language_model: Any = None
    no_head: str | None = "it was loaded without its head"
    warnings: list[str] = field(default_factory=list)


def read_config(folder: Path, remote_code: bool) -> Any:
    return transformers.AutoConfig.from_pretrained(folder, local_files_only=True, trust_remote_code=remote_code)


def _set_for_probing(config: Any) -> None:
    config.use_cache = False
    if config.model_type == "big_bird":
        # It would switch to this for good at its first short batch, so that a vector depended on the order of batches.
        config.attention_type = "original_full"


def body_of(model: Any) -> Any:
    """The part that turns tokens into hidden states."""
    body = model.base_model
    if hasattr(body, "encoder") and hasattr(body, "decoder"):
        return body.get_encoder().base_model
    return getattr(body, "text_model", body).base_model


def head_kind(model: Any) -> HeadKind | None:
    config = model.config
    if config.is_encoder_decoder or model.base_model is model or model.get_output_embeddings() is None:
        return None
    name = type(model).__name__
    if name.endswith(("ForMaskedLM", "WithLMHeadModel")):
        return "masked"
    # XLNet predicts from a second stream, which a plain call leaves out.
    return "causal" if name.endswith(("ForCausalLM", "LMHeadModel")) and config.model_type != "xlnet" else None


def _head_class(config: Any) -> Any:
    if config.is_encoder_decoder:
        return None
    remote = getattr(config, "auto_map", {})
    masked = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING or "AutoModelForMaskedLM" in remote
    if masked and not getattr(config, "is_decoder", False):
        return transformers.AutoModelForMaskedLM
    causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING or "AutoModelForCausalLM" in remote
    return transformers.AutoModelForCausalLM if causal else None


def _classes(config: Any) -> Iterator[Any]:
    """The class without a head, which is the lightest; then those that the folder says it was saved from."""
    remote = getattr(config, "auto_map", {})
    if config.model_type in ENCODER_ONLY:
        yield transformers.AutoModelForTextEncoding
    elif type(config) in transformers.MODEL_MAPPING or "AutoModel" in remote:
        yield transformers.AutoModel
    names = [*(config.architectures or ()), *(name for name in remote if name.startswith("AutoModelFor"))]
    yield from (getattr(transformers, name) for name in names if hasattr(transformers, name))


@dataclass(frozen=True)
class _Opened:
    model: Any
    report: dict[str, Any]

    def _in_body(self, key: str) -> bool:
        body = body_of(self.model)
        return "pooler" not in key and id(self.model.get_parameter_or_buffer(key)) in set(
            map(id, [*body.parameters(), *body.buffers()])
        )

    def lacking(self, in_body: bool) -> list[str]:
        """transformers fills these with random numbers, and only warns."""
        keys = self.report["missing_keys"] | {key for key, *_ in self.report["mismatched_keys"]}
        return sorted(key for key in keys if "pooler" not in key and self._in_body(key) == in_body)

    def fault(self, folder: Path) -> str | None:
        lacking = self.lacking(in_body=True)
        for key, saved, built in sorted(self.report["mismatched_keys"]):
            if key in lacking:
                return (
                    f"The tensor {key} in {folder} has the size {list(saved)}, but the config asks for {list(built)}."
                )
        if not lacking:
            return None
        others = sorted(self.report["unexpected_keys"])
        instead = f" They hold {len(others)} of other names, such as {others[0]}." if others else ""
        return f"The weights in {folder} lack {len(lacking)} tensors, such as {lacking[0]}.{instead}"


def _open(auto: Any, folder: Path, config: Any, dtype: torch.dtype, remote_code: bool) -> _Opened:
    return _Opened(
        *auto.from_pretrained(
            folder,
            config=config,
            dtype=dtype,
            weights_only=True,
            local_files_only=True,
            trust_remote_code=remote_code,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
        )
    )


def _first_whole(classes: list[Any], folder: Path, config: Any, dtype: torch.dtype, remote_code: bool) -> _Opened:
    faults = []
    for auto in classes:
        opened = _open(auto, folder, config, dtype, remote_code)
        if not (fault := opened.fault(folder)):
            return opened
        faults.append(fault)
        del opened
    raise ProbesweepError(faults[0])


def read_at_full_width(body: Any, language_model: Any) -> None:
    """OPT-350m narrows its last layer for the language-model head, so that step moves to the head."""
    if body.config.model_type == "opt" and body.decoder.project_out:
        if language_model:
            language_model.lm_head = torch.nn.Sequential(body.decoder.project_out, language_model.lm_head)
        body.decoder.project_out = None


def build_untrained(folder: Path, dtype: torch.dtype, remote_code: bool) -> Network:
    config = read_config(folder, remote_code)
    _set_for_probing(config)
    auto = next(_classes(config), transformers.AutoModel)
    torch.manual_seed(UNTRAINED_SEED)
    if hasattr(auto, "from_config"):
        model = auto.from_config(config, dtype=dtype, trust_remote_code=remote_code)
    else:
        model = auto(config).to(dtype)
    return Network(body_of(model), no_head="the untrained control has no saved head")


def build(folder: Path, dtype: torch.dtype, remote_code: bool, with_head: bool) -> Network:
    config = read_config(folder, remote_code)
    _set_for_probing(config)
    head_class = _head_class(config)
    classes = [head_class] * bool(with_head and head_class) + (list(_classes(config)) or [transformers.AutoModel])
    opened = _first_whole(classes, folder, config, dtype, remote_code)
    body = body_of(opened.model)
    if not with_head:
        return Network(body)
    if not head_kind(opened.model):
        return Network(body, no_head=f"a {config.model_type} model is neither a causal nor a masked language model")
    if lacking := opened.lacking(in_body=False):
        return Network(body, no_head=f"its weights lack the head's {lacking[0]}")
    return Network(body, opened.model, None)
