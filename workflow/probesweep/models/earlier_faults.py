"""The models to which releases without today's checks gave wrong vectors. No weights are loaded to tell."""

import math
from pathlib import Path

import torch

from probesweep.models.building import from_config, in_body, read_config
from probesweep.models.tokenizer import load_tokenizer


def was_misread(folder: Path, tokenizer_folder: Path, sizes: dict[str, list[int]], remote_code: bool) -> bool:
    config = read_config(folder, remote_code)
    # These two changed with the lengths of the texts beside or before a text.
    if config.model_type == "bigbird_pegasus" or "longrope" in str(config.to_dict()):
        return True
    if load_tokenizer(tokenizer_folder, str(tokenizer_folder), remote_code)[1]:
        return True
    with torch.device("meta"):
        model = from_config(config, torch.float32, remote_code)
    prefix = f"{model.base_model_prefix}."
    saved = {key.removeprefix(prefix): math.prod(sizes[key]) for key in in_body(model, sizes)}
    built = {key.removeprefix(prefix): value.numel() for key, value in model.state_dict().items()}
    # By their sizes, since transformers renames and joins some tensors as it loads them.
    unused = sum(saved[key] for key in saved.keys() - built.keys())
    return unused > sum(built[key] for key in in_body(model, built.keys() - saved.keys()))


def cls_is_elsewhere(tokenizer_folder: Path, remote_code: bool) -> bool:
    """`cls` pooling took the first token, whichever that was."""
    tokenizer = load_tokenizer(tokenizer_folder, str(tokenizer_folder), remote_code)[0]
    added = tokenizer("")["input_ids"]
    return tokenizer.cls_token_id in added[1:] and tokenizer.cls_token_id not in (added[0], tokenizer.sep_token_id)
