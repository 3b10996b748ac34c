"""Adding a saved PEFT adapter to its base model, so that it computes what the adapted model did in training."""

import warnings
from pathlib import Path
from typing import Any

import torch

from probesweep.errors import ProbesweepError
from probesweep.models.architectures import RENAMED_HEADS
from probesweep.models.metadata import require_mergeable, require_repeatable
from probesweep.models.parts import keys_in_body, keys_of_another_head, unwrapped

PEFT_PREFIX = "base_model.model."
# The settings of an adapter that name modules of the model, as a list or as the keys of a mapping.
MODULE_SETTINGS = (
    *("target_modules", "exclude_modules", "modules_to_save", "feedforward_modules", "target_parameters"),
    *("rank_pattern", "alpha_pattern", "trainable_token_indices"),
)

Tensors = dict[str, torch.Tensor]


def _name_in(model: Any, saved_name: str) -> str:
    """What `model` calls a module or tensor that an adapter names."""
    name = unwrapped(saved_name)
    first, dot, rest = name.partition(".")
    if not hasattr(model, first):
        first = RENAMED_HEADS.get(first, first)
    return first + dot + rest


def _read_config(model: Any, folder: Path) -> Any:
    import peft

    config = peft.PeftConfig.from_pretrained(str(folder))
    require_mergeable(config.to_dict(), str(folder))
    require_repeatable(config.to_dict(), str(folder))
    # The head of the adapter's own task is not needed, and the model may have been built with another head.
    config.task_type = None
    config.inference_mode = True
    for setting in MODULE_SETTINGS:
        names = getattr(config, setting, None)
        if isinstance(names, str):  # a regular expression
            for old in RENAMED_HEADS:
                setattr(config, setting, names.replace(old, _name_in(model, old)))
        elif isinstance(names, dict):
            setattr(config, setting, {_name_in(model, name): value for name, value in names.items()})
        elif isinstance(names, list | set) and all(isinstance(name, str) for name in names):
            setattr(config, setting, type(names)(_name_in(model, name) for name in names))
    return config


def _read_tensors(model: Any, folder: Path) -> Tensors:
    import peft

    tensors = {}
    for name, value in peft.load_peft_weights(str(folder), device="cpu").items():
        # A resized table that is trained whole is saved once more, and so is its frozen original.
        if ".original_module." not in name:
            tensors[_name_in(model, name.replace(".modules_to_save.", "."))] = value
    return tensors


def _saved_rows(model: Any, table: Any, tensors: Tensors) -> int:
    """The number of rows with which the adapter holds a whole table of embeddings, or 0."""
    name = next((name for name, module in model.named_modules() if module is table), None)
    whole = (f"{name}.weight", f"{name}.base_layer.weight", f"{name}.token_adapter.base_layer.weight")
    return max(len(tensors.get(key, ())) for key in whole)


def _trained_tokens(config: Any) -> set[int]:
    """The tokens whose input embeddings the adapter replaces row by row."""
    indices = getattr(config, "trainable_token_indices", None) or getattr(config, "token_indices", None) or []
    if isinstance(indices, dict):
        return {index for of_table in indices.values() for index in of_table}
    return set(indices)


def _add_tokens(model: Any, config: Any, tensors: Tensors, folder: Path) -> set[str]:
    """Resize the embeddings for an adapter that was trained with added tokens.

    Returns the names of the resized tensors that the adapter does not hold.
    """
    table = model.get_input_embeddings()
    old_rows = len(table.weight)
    rows = _saved_rows(model, table, tensors)
    if not rows:
        added = {token for token in _trained_tokens(config) if token >= old_rows}
        rows = old_rows + len(added)
        if added and max(added) >= rows:
            raise ProbesweepError(
                f"The adapter in {folder} was trained with added tokens, but holds the embeddings of only some of "
                "them. Save it again with `save_embedding_layers=True`."
            )
    if rows == old_rows:
        return set()
    model.resize_token_embeddings(rows, mean_resizing=False)
    head = model.get_output_embeddings()
    if head is None or head.weight is model.get_input_embeddings().weight or _saved_rows(model, head, tensors):
        return set()
    return {name for name, value in model.named_parameters() if value is head.weight}


def apply_adapter(model: Any, folder: Path) -> tuple[set[str], list[str]]:
    """Add the adapter to `model` in place. It is not merged, because in half precision rounding would erase much of it.

    Returns the names of the tensors that are left randomly initialised, and of those of a head that the model lacks.
    """
    import peft

    config = _read_config(model, folder)
    tensors = _read_tensors(model, folder)
    not_loaded = _add_tokens(model, config, tensors, folder)
    with warnings.catch_warnings(action="ignore"):
        try:
            wrapped = peft.PeftModel(model, config)
            needed = peft.get_peft_model_state_dict(wrapped, save_embedding_layers=False)
            # PEFT's names all have its prefix, except those of the few tensors that all layers share.
            names = {unwrapped(name): name for name in needed}
            as_peft = {names.get(name, PEFT_PREFIX + name): value for name, value in tensors.items()}
            report = peft.set_peft_model_state_dict(wrapped, needed | as_peft)
        except (ValueError, RuntimeError) as error:
            cause = " ".join(str(error).strip().splitlines()[:2])
            raise ProbesweepError(
                f"The adapter in {folder} does not fit its base model: {cause} Check `base`. If you added tokens "
                "for training, save the adapter again with `save_embedding_layers=True`."
            ) from error

    not_loaded |= names.keys() - tensors.keys()
    if keys := keys_in_body(model, not_loaded):
        raise ProbesweepError(f"The adapter in {folder} lacks {len(keys)} tensors, such as {keys[0]}. Check `base`.")
    # PEFT reports a tensor under the name that it would have given it, which has the adapter's own name inside.
    unused = {unwrapped(name).replace(".default", "") for name in report.unexpected_keys}
    if keys := keys_in_body(model, unused):
        raise ProbesweepError(
            f"The adapter in {folder} does not fit its base model, which has no {keys[0]}. Check `base`."
        )
    return not_loaded, keys_of_another_head(model, {key: list(tensors[key].shape) for key in unused & tensors.keys()})
