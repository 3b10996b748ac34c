"""Loading a checkpoint from a folder, without its language-model head and without the network."""

import logging
import os
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from probesweep.errors import ProbesweepError
from probesweep.models.architectures import RECURRENT_ARCHITECTURES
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
        sizes, promised = [tuple(state.shape[1:]) for state in states], (inputs["input_ids"].shape[1], shape.width)
        if sizes != [promised] * (shape.n_layers + 1):
            raise ProbesweepError(
                f"The model's config promises {shape.n_layers + 1} hidden states of {promised} (tokens, width), "
                f"but it gives {sizes}. It cannot be probed by layer."
            )
        if self.model.config.model_type in RECURRENT_ARCHITECTURES:
            embeddings = self.model.get_input_embeddings()(inputs["input_ids"])
            if not torch.equal(embeddings.to(states[0].dtype), states[0]):
                return [embeddings, *states[:-2], states[-1]]
        return states

    @torch.inference_mode()
    def is_blind(self, layer: int, place: int, changed: slice) -> bool:
        """Whether a token's state ignores a change of other tokens. Asking the model works for any architecture."""
        # Past the special tokens, unless a toy vocabulary is too small for that.
        token = min(9, (self.shape.vocabulary or 10) - 1)
        tokens = torch.full((2, 4), token, device=self.model.device)
        tokens[1, changed] = token - 1
        first, second = (
            self.hidden_states({"input_ids": row[None], "attention_mask": torch.ones_like(row[None])})[layer][0, place]
            for row in tokens
        )
        self.require_finite(first.float().cpu().numpy())
        return torch.allclose(first, second, rtol=1e-6, atol=1e-7)

    def require_finite(self, states: NDArray[np.float32]) -> None:
        if not np.isfinite(states).all():
            raise ProbesweepError(
                f"The model gave NaN or infinite states in {self.model.dtype}. "
                "Use `dtype: float32`; if you do, the weights are damaged."
            )

    @cached_property
    def causal(self) -> bool:
        return self.is_blind(layer=-1, place=0, changed=slice(1, None))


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
    if config.model_type == "big_bird":
        # It would switch to this for good at its first short batch, so that a vector depended on the order of batches.
        config.attention_type = "original_full"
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
    if config.model_type == "opt":
        # OPT-350m narrows its last layer for the language-model head.
        model.decoder.project_out = None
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
    loaded = LoadedModel(model, tokenizer, _context(model, tokenizer, max_length), remote_code)
    # Two places away, since MobileBERT's embeddings take in their neighbours.
    if not loaded.is_blind(layer=0, place=2, changed=slice(1)):
        raise ProbesweepError(
            f"The first hidden state of the model in {folder} depends on other tokens, so it is not the embedding "
            "layer, and the layers would be misnumbered. It cannot be probed by layer."
        )
    return loaded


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
