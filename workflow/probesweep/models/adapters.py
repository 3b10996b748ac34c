"""Putting a PEFT adapter on its base model. It is not merged, which would round it away in a narrow type."""

import warnings
from pathlib import Path
from typing import Any

import torch

from probesweep.errors import ProbesweepError

PREFIX = "base_model.model."


def _grow_vocabulary(model: Any, tensors: dict[str, torch.Tensor]) -> list[str]:
    """An adapter that was trained with added tokens holds the longer tables. Returns those that it lacks."""

    def saved_rows(table: Any) -> int:
        name = next((name for name, module in model.named_modules() if module is table), None)
        keys = (f"{PREFIX}{name}.weight", f"{PREFIX}{name}.base_layer.weight")
        return max(len(tensors.get(key, ())) for key in keys)

    rows = saved_rows(model.get_input_embeddings())
    if rows in (0, len(model.get_input_embeddings().weight)):
        return []
    model.resize_token_embeddings(rows, mean_resizing=False)
    head = model.get_output_embeddings()
    whole = head is None or head.weight is model.get_input_embeddings().weight or saved_rows(head)
    return [] if whole else [name for name, value in model.named_parameters() if value is head.weight]


def apply_adapter(model: Any, folder: Path) -> tuple[set[str], set[str]]:
    """Changes `model` in place. Returns the names of the tensors left random, and of the saved ones not used."""
    import peft

    config = peft.PeftConfig.from_pretrained(str(folder))
    # The task's own head is not needed, and the model may have been built with another.
    config.task_type, config.inference_mode = None, True
    tensors = peft.load_peft_weights(str(folder), device="cpu")
    random = set(_grow_vocabulary(model, tensors))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            wrapped = peft.PeftModel(model, config)
            needed = peft.get_peft_model_state_dict(wrapped, save_embedding_layers=False)
            result = peft.set_peft_model_state_dict(wrapped, needed | tensors)
        except (ValueError, RuntimeError) as error:
            cause = " ".join(str(error).strip().splitlines()[:2])
            raise ProbesweepError(f"The adapter in {folder} does not fit its base model: {cause}") from error
    lacking = {name.removeprefix(PREFIX) for name in needed.keys() - tensors.keys()}
    return random | lacking, {name.removeprefix(PREFIX) for name in result.unexpected_keys}
