"""Loading a checkpoint from a folder, without the network."""

import logging
import os
import tempfile
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from probesweep.errors import ProbesweepError
from probesweep.models.architectures import RECURRENT_ARCHITECTURES
from probesweep.models.building import HeadKind, Network, body_of, build, build_untrained, head_kind, read_at_full_width
from probesweep.models.files import Part, has_tokenizer
from probesweep.models.hub import Hub
from probesweep.models.shape import Shape

log = logging.getLogger(__name__)

# Tokenizers without a limit report a huge one.
NO_LIMIT = 10**9


@dataclass(frozen=True)
class LoadedModel:
    model: Any
    tokenizer: Any
    context: int | None
    remote_code: bool = False
    chat_template: bool = False
    warnings: list[str] = field(default_factory=list)
    language_model: Any = None  # `model` with its head
    no_head: str | None = None  # why there is no `language_model`

    @property
    def head_kind(self) -> HeadKind | None:
        return head_kind(self.language_model) if self.language_model else None

    @cached_property
    def shape(self) -> Shape:
        return Shape.from_config(self.model.config.to_dict(), "the model")

    @property
    def parameters(self) -> int:
        model = self.model
        # Under a head, BERT is built without its pooler. The count must not depend on that.
        if getattr(model, "pooler", True) is None:
            with torch.device("meta"):
                model = type(model)(model.config)
        return sum(parameter.numel() for parameter in model.parameters())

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


def _checked(
    network: Network, tokenizer: Any, name: str, max_length: int | None, remote_code: bool, chat_template: bool
) -> LoadedModel:
    # Without its files, transformers builds a tokenizer of special tokens only.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ProbesweepError(f"The tokenizer of {name} has no vocabulary. Set the model's `tokenizer`.")
    if chat_template and not tokenizer.chat_template:
        raise ProbesweepError(f"The tokenizer of {name} has no chat template. Drop `chat_template`.")
    tokenizer.truncation_side = "right"
    read_at_full_width(network.body, network.language_model)
    loaded = LoadedModel(
        network.body,
        tokenizer,
        _context(network.body, tokenizer, max_length),
        remote_code,
        chat_template,
        network.warnings,
        network.language_model,
        network.no_head,
    )
    # Two places away, since MobileBERT's embeddings take in their neighbours.
    if not loaded.is_blind(layer=0, place=2, changed=slice(1)):
        raise ProbesweepError(
            f"The first hidden state of {name} depends on other tokens, so it is not the embedding "
            "layer, and the layers would be misnumbered. It cannot be probed by layer."
        )
    if loaded.head_kind and (loaded.head_kind == "causal") != loaded.causal:
        return replace(loaded, language_model=None, no_head=f"its attention does not suit a {loaded.head_kind} head")
    return loaded


def load_model(
    folder: Path,
    tokenizer_folder: Path | None = None,
    *,
    dtype: str = "float32",
    device: torch.device | None = None,
    untrained: bool = False,
    max_length: int | None = None,
    remote_code: bool = False,
    chat_template: bool = False,
    with_head: bool = False,
) -> LoadedModel:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        if untrained:
            network = build_untrained(folder, getattr(torch, dtype), remote_code)
        else:
            network = build(folder, getattr(torch, dtype), remote_code, with_head)
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            tokenizer_folder or folder, local_files_only=True, trust_remote_code=remote_code
        )
    except (ProbesweepError, MemoryError):
        raise
    except Exception as error:
        cure = " Set `trust_remote_code: true` if you trust it." if "trust_remote_code" in str(error) else ""
        raise ProbesweepError(f"Cannot load the model in {folder}: {error}{cure}") from error
    (network.language_model or network.body).eval().to(device or choose_device())
    return _checked(network, tokenizer, f"the model in {folder}", max_length, remote_code, chat_template)


def from_objects(
    model: Any, tokenizer: Any, *, max_length: int | None = None, chat_template: bool = False
) -> LoadedModel:
    """A model and tokenizer that are already in memory. Copies are set up, which share the model's tensors."""
    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    # Past the wrappers of PEFT, torch.compile and data parallelism.
    inner = next((module for module in modules if isinstance(module, transformers.PreTrainedModel)), None)
    if inner is None:
        raise ProbesweepError(f"`model` is a Hub id, a folder or a transformers model, not a {type(model).__name__}.")
    if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
        raise ProbesweepError("A loaded model needs its loaded tokenizer: pass `tokenizer=`.")
    own = deepcopy(inner, {id(tensor): tensor for tensor in (*inner.parameters(), *inner.buffers())}).eval()
    own.config.use_cache = False
    network = Network(body_of(own), own, None) if head_kind(own) else Network(body_of(own), no_head="it has no head")
    remote_code = not type(network.body).__module__.startswith("transformers.")
    return _checked(network, deepcopy(tokenizer), "the model", max_length, remote_code, chat_template)


def load_by_name(
    model: str, revision: str = "main", tokenizer: str | None = None, dtype: str = "float32", **options: Any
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
        return load_model(
            weights, folder(tokenizer, "main", "tokenizer") if tokenizer else beside, dtype=dtype, **options
        )
