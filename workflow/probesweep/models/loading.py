"""Loading a checkpoint from a folder, without its language-model head and without the network."""

import logging
import os
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers

from probesweep.errors import ProbesweepError
from probesweep.models.files import Part, has_tokenizer
from probesweep.models.hub import Hub
from probesweep.models.shape import Shape

log = logging.getLogger(__name__)

UNTRAINED_SEED = 0
# Tokenizers without a limit report a huge one.
NO_LIMIT = 10**9


@dataclass(frozen=True)
class LoadedModel:
    model: Any
    tokenizer: Any
    context: int | None
    remote_code: bool = False

    @cached_property
    def shape(self) -> Shape:
        return Shape.from_config(self.model.config.to_dict(), "the model")

    @property
    def parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.model.parameters())

    @property
    def padding_id(self) -> int:
        # RoBERTa numbers its positions by this id; elsewhere any id will do under the mask.
        return getattr(self.model.get_input_embeddings(), "padding_idx", None) or 0

    def hidden_states(self, inputs: dict[str, torch.Tensor]) -> list[torch.Tensor]:
        output = self.model(**inputs, output_hidden_states=True, return_dict=True)
        states, shape = list(output.hidden_states or ()), self.shape
        if len(states) != shape.n_layers + 1 or any(state.shape[-1] != shape.width for state in states):
            raise ProbesweepError(
                f"The model's config promises {shape.n_layers + 1} hidden states of width {shape.width}, "
                f"but it gives widths {[state.shape[-1] for state in states]}. It cannot be probed by layer."
            )
        return states


@torch.inference_mode()
def is_causal(loaded: LoadedModel) -> bool:
    """Whether the first token is blind to those after it. Asking the model works for any architecture."""
    tokens = torch.tensor([[5, 6, 7], [5, 8, 9]], device=loaded.model.device)
    first, second = (
        loaded.hidden_states({"input_ids": row[None], "attention_mask": torch.ones_like(row[None])})[-1][0, 0]
        for row in tokens
    )
    return torch.allclose(first, second, rtol=1e-6, atol=1e-7)


def choose_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    if any(os.environ.get(name) for name in ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE")):
        log.warning(
            "Slurm granted a GPU, but torch %s cannot see it, so this job runs on the CPU. "
            "Install a CUDA build of torch that suits the node's driver.",
            torch.__version__,
        )
    return torch.device("cpu")


def _context(model: Any, tokenizer: Any, max_length: int | None) -> int | None:
    positions = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    if positions and getattr(table, "padding_idx", None) is not None:
        positions -= table.padding_idx + 1  # type: ignore[union-attr]
    limits = [limit for limit in (positions, tokenizer.model_max_length, max_length) if limit and limit > 0]
    return None if min(limits, default=NO_LIMIT) >= NO_LIMIT else int(min(limits))


def _build(folder: Path, dtype: torch.dtype, untrained: bool, remote_code: bool) -> Any:
    options = {"local_files_only": True, "trust_remote_code": remote_code}
    config = transformers.AutoConfig.from_pretrained(folder, **options)
    config.use_cache = False
    # T5 has a class for its encoder alone, which also opens checkpoints saved without a decoder.
    encoder_only = config.model_type in ("t5", "mt5", "umt5")
    auto = transformers.AutoModelForTextEncoding if encoder_only else transformers.AutoModel
    if untrained:
        torch.manual_seed(UNTRAINED_SEED)
        model, missing = auto.from_config(config, dtype=dtype, trust_remote_code=remote_code), []
    else:
        model, report = auto.from_pretrained(
            folder, config=config, dtype=dtype, weights_only=True, output_loading_info=True, **options
        )
        # transformers fills missing weights with random ones, and only warns.
        missing = sorted(key for key in report["missing_keys"] if "pooler" not in key)
    if missing:
        raise ProbesweepError(f"The weights in {folder} lack {len(missing)} tensors, such as {missing[0]}.")
    return model.get_encoder() if config.is_encoder_decoder and not encoder_only else model


def load_model(
    folder: Path,
    tokenizer_folder: Path | None = None,
    *,
    dtype: str = "float32",
    device: torch.device | None = None,
    untrained: bool = False,
    max_length: int | None = None,
    remote_code: bool = False,
) -> LoadedModel:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model = _build(folder, getattr(torch, dtype), untrained, remote_code)
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            tokenizer_folder or folder, local_files_only=True, trust_remote_code=remote_code
        )
    except (ProbesweepError, MemoryError):
        raise
    except Exception as error:
        cure = " Set `trust_remote_code: true` if you trust it." if "trust_remote_code" in str(error) else ""
        raise ProbesweepError(f"Cannot load the model in {folder}: {error}{cure}") from error
    # Without its files, transformers builds a tokenizer of special tokens only.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ProbesweepError(f"{tokenizer_folder or folder} has no vocabulary. Set the model's `tokenizer`.")
    tokenizer.truncation_side = "right"
    model = model.eval().to(device or choose_device())
    return LoadedModel(model, tokenizer, _context(model, tokenizer, max_length), remote_code)


def load_by_name(
    model: str, revision: str = "main", tokenizer: str | None = None, dtype: str = "float32"
) -> LoadedModel:
    """From a folder or the Hub, outside any store. A download is not kept."""
    with tempfile.TemporaryDirectory() as scratch:

        def folder(source: str, revision: str, part: Part) -> Path:
            if Path(source).is_dir():
                return Path(source, "" if revision == "main" else revision)
            Hub(Path(scratch, "cache")).download(source, revision, part, False, Path(scratch, part))
            return Path(scratch, part)

        weights = folder(model, revision, "model")
        if not weights.is_dir():
            raise ProbesweepError(f"There is no folder {weights}.")
        beside = weights if has_tokenizer(weights) else weights.parent
        return load_model(weights, folder(tokenizer, "main", "tokenizer") if tokenizer else beside, dtype=dtype)
