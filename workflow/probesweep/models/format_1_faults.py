"""Recognising the models for which a store of format 1 holds wrong vectors, without loading their weights."""

import math
from pathlib import Path

import torch

from probesweep.models.building import from_config, keys_in_body, read_config
from probesweep.models.tokenizer_loading import load_tokenizer


def was_misread(folder: Path, tokenizer_folder: Path, sizes: dict[str, list[int]], remote_code: bool) -> bool:
    """Whether all of the model's vectors were wrong. `sizes` are those of its saved tensors."""
    config = read_config(folder, remote_code)
    # These models' vectors depended on the lengths of the other texts in the same batch or an earlier one.
    if config.model_type == "bigbird_pegasus" or "longrope" in str(config.to_dict()):
        return True
    _, tokenizer_warnings = load_tokenizer(tokenizer_folder, str(tokenizer_folder), remote_code)
    if tokenizer_warnings:
        return True

    # Saved tensors that the config does not build were dropped silently.
    with torch.device("meta"):
        model = from_config(config, torch.float32, remote_code)
    prefix = f"{model.base_model_prefix}."
    saved = {key.removeprefix(prefix): math.prod(sizes[key]) for key in keys_in_body(model, sizes)}
    built = {key.removeprefix(prefix): value.numel() for key, value in model.state_dict().items()}
    # Parameters are counted and not matched by name, because transformers renames and joins some as it loads them.
    only_saved = sum(saved[key] for key in saved.keys() - built.keys())
    only_built = sum(built[key] for key in keys_in_body(model, built.keys() - saved.keys()))
    return only_saved > only_built


def cls_is_elsewhere(tokenizer_folder: Path, remote_code: bool) -> bool:
    """Whether the CLS token is not the first token, which is the one that `pooling: cls` used to take."""
    tokenizer, _ = load_tokenizer(tokenizer_folder, str(tokenizer_folder), remote_code)
    added = tokenizer("")["input_ids"]
    return tokenizer.cls_token_id in added[1:] and tokenizer.cls_token_id not in (added[0], tokenizer.sep_token_id)
