"""The parts of a transformers model, and the saved tensors that belong to each.

A model's body is the part that turns tokens into hidden states, without any head or decoder.
"""

import re
from collections.abc import Iterable
from typing import Any, Literal

from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from probesweep.models.tensors import CONSTANT_BUFFER

HeadKind = Literal["causal", "masked"]

# torch.compile, FSDP and activation checkpointing wrap any module, and DistributedDataParallel wraps a whole model.
INNER_WRAPPER = re.compile(r"(?<![^.])(_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module)\.")
OUTER_WRAPPERS = re.compile(r"^(module\.|base_model\.model\.)+")


def unwrapped(name: str) -> str:
    """The name of a tensor or module in the plain model, without what PEFT and torch's wrappers added to it."""
    return OUTER_WRAPPERS.sub("", INNER_WRAPPER.sub("", name))


def body_of(model: Any) -> Any:
    body = model.base_model
    if hasattr(body, "encoder") and hasattr(body, "decoder"):
        body = body.encoder
    elif type(body).__name__.endswith("DecoderWrapper"):  # BART and its relatives, saved without the encoder
        body = body.decoder
    elif body is model and model.get_output_embeddings() is not None:  # Llama 4 does not name its base model
        language_model = model.get_decoder()
        body = getattr(language_model, "model", language_model)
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
    if config.is_encoder_decoder or body_of(model) is model or model.get_output_embeddings() is None:
        return None
    name = type(model).__name__
    # XLM has one class for both, and its config chooses.
    if name.endswith(("ForMaskedLM", "WithLMHeadModel")) and not getattr(config, "causal", False):
        return "masked"
    is_registered = name in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values()
    is_causal = is_registered or name.endswith(("ForCausalLM", "LMHeadModel", "ForConditionalGeneration"))
    # These predict from a second attention stream, and not from the states of the tokens.
    return "causal" if is_causal and config.model_type not in ("xlnet", "prophetnet") else None


def keys_of_another_head(model: Any, unused: dict[str, list[int]]) -> list[str]:
    """The unused tensors outside the body that have a row for each token. `unused` gives each tensor's size."""
    vocabulary = len(model.get_input_embeddings().weight)
    in_body = set(keys_in_body(model, unused))
    return sorted(key for key, size in unused.items() if key not in in_body and len(size) == 2 and vocabulary in size)
