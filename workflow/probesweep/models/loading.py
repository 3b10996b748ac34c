"""Loading a checkpoint from a folder, without the network."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.models.architectures import RECURRENT_ARCHITECTURES
from probesweep.models.building import (
    SPARSE_ATTENTION,
    HeadKind,
    Network,
    body_of,
    build,
    build_untrained,
    from_config,
    head_kind,
    read_at_full_width,
)
from probesweep.models.device import choose_device, move
from probesweep.models.files import ADAPTER_CONFIG, CONFIG, TOKENIZER_CONFIG, Part, has_tokenizer
from probesweep.models.hub import Hub
from probesweep.models.onednn import use_onednn
from probesweep.models.outline import Outline, folder_outline, require_mergeable
from probesweep.models.shape import Shape
from probesweep.models.tensors import check_saved
from probesweep.models.tokenizer import load_tokenizer, settle

# As in "org/model--modeling.Model".
CODE_REPOSITORY = re.compile(rb'"[\w./-]+--(?=\w+\.\w+")')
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
        if getattr(model, "pooler", True) is None and not self.remote_code:
            with torch.device("meta"):
                model = body_of(from_config(deepcopy(model.config), model.dtype, remote_code=False))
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


def _context(model: Any, tokenizer: Any, max_length: int | None) -> int | None:
    positions = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    if positions and getattr(table, "padding_idx", None) is not None:
        positions -= table.padding_idx + 1  # type: ignore[union-attr]
    limits = [limit for limit in (positions, tokenizer.model_max_length, max_length) if limit and limit > 0]
    return None if min(limits, default=NO_LIMIT) >= NO_LIMIT else int(min(limits))


def _checked(
    network: Network,
    tokenizer: Any,
    warnings: list[str],
    name: str,
    max_length: int | None,
    remote_code: bool,
    chat_template: bool,
) -> LoadedModel:
    if chat_template and not tokenizer.chat_template:
        raise ProbesweepError(f"The tokenizer of {name} has no chat template. Drop `chat_template`.")
    read_at_full_width(network.body, network.language_model)
    use_onednn(network.language_model or network.body)
    loaded = LoadedModel(
        network.body,
        tokenizer,
        _context(network.body, tokenizer, max_length),
        remote_code,
        chat_template,
        [*network.warnings, *warnings],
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
    if loaded.head_kind == "masked" and tokenizer.mask_token_id is None:
        return replace(loaded, language_model=None, no_head="its tokenizer has no mask token")
    return loaded


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (ProbesweepError, MemoryError):
        raise
    except Exception as error:
        cure = " Set `trust_remote_code: true` if you trust it." if "trust_remote_code" in str(error) else ""
        raise ProbesweepError(f"Cannot load {name}: {error}{cure}") from error


@contextmanager
def _staged(folder: Path, code: Path | None) -> Iterator[Path]:
    """A folder in which transformers finds all the code, and no adapter, which it would apply unasked."""
    if not code and not (folder / ADAPTER_CONFIG).exists():
        yield folder
        return
    with tempfile.TemporaryDirectory() as scratch:
        files = {path.name: path for path in (*folder.iterdir(), *(code.glob("*.py") if code else ()))}
        files.pop(ADAPTER_CONFIG, None)
        for name, path in files.items():
            if code and name in (CONFIG, TOKENIZER_CONFIG):
                Path(scratch, name).write_bytes(CODE_REPOSITORY.sub(b'"', path.read_bytes()))
            elif path.suffix == ".py":
                shutil.copyfile(path, Path(scratch, name))
            else:
                Path(scratch, name).symlink_to(path.absolute())
        yield Path(scratch)


def load_model(
    folder: Path,
    tokenizer_folder: Path | None = None,
    *,
    adapter: Path | None = None,
    code: Path | None = None,
    dtype: str = "float32",
    device: torch.device | None = None,
    untrained: bool = False,
    max_length: int | None = None,
    remote_code: bool = False,
    chat_template: bool = False,
    with_head: bool = False,
) -> LoadedModel:
    """The full weights in `folder`, with `adapter` on them. `code` holds remote code from another repository."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    device, name = device or choose_device(), f"the model in {adapter or folder}"
    tokenizer_folder = tokenizer_folder or folder
    with _explained(name), _staged(folder, code) as weights, _staged(tokenizer_folder, code) as words:
        if untrained:
            network, doubts = build_untrained(weights, getattr(torch, dtype), remote_code), []
        else:
            doubts = check_saved(folder)
            network = build(weights, folder, adapter, getattr(torch, dtype), remote_code, with_head)
        tokenizer, warnings = load_tokenizer(words, str(tokenizer_folder), remote_code)
        move((network.language_model or network.body).eval(), device)
        return _checked(network, tokenizer, doubts + warnings, name, max_length, remote_code, chat_template)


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
    for adapter in getattr(model, "peft_config", {}).values():
        require_mergeable(adapter.to_dict(), "The model")
    with _explained("the model"):
        own = deepcopy(inner, {id(tensor): tensor for tensor in (*inner.parameters(), *inner.buffers())}).eval()
        own.config.use_cache = False
        body, tokenizer = body_of(own), deepcopy(tokenizer)
        if body.config.model_type in SPARSE_ATTENTION:
            body.set_attention_type("original_full")
        network = Network(body, own, None) if head_kind(own) else Network(body, no_head="it has no head")
        remote_code = not type(body).__module__.startswith("transformers.")
        warnings = settle(tokenizer, "The tokenizer")
        return _checked(network, tokenizer, warnings, "the model", max_length, remote_code, chat_template)


def load_by_name(
    model: str,
    revision: str = "main",
    tokenizer: str | None = None,
    dtype: str = "float32",
    *,
    base: str | Path | Literal[False] | None = None,
    remote_code: bool = False,
    **options: Any,
) -> LoadedModel:
    """From a folder or the Hub, outside any store. A download is not kept."""
    words: Part = "chat_tokenizer" if options.get("chat_template") else "tokenizer"
    with tempfile.TemporaryDirectory() as scratch:
        hub = Hub(Path(scratch, "cache"))

        def find(written: str, revision: str = "main") -> tuple[str, str]:
            source, _, named = (written, "", "") if Path(written).is_dir() else written.partition("@")
            return source, named or revision

        def folder(source: str, revision: str, part: Part) -> Path:
            if not Path(source).is_dir():
                target = Path(scratch, fingerprint(source, revision, part))
                hub.download(source, hub.listing(source, revision), part, remote_code, target)
                return target
            if not (path := Path(source, "" if revision == "main" else revision)).is_dir():
                raise ProbesweepError(f"There is no folder {path}.")
            return path

        def outline(source: str, revision: str) -> Outline:
            if Path(source).is_dir():
                return folder_outline(folder(source, revision, "model"), remote_code)
            return hub.outline(source, revision, remote_code)

        given = full = find(model, revision)
        own = whole = outline(*given)
        origin = str(folder(*given, "model")) if Path(model).is_dir() else model
        adapter = None
        if named := own.base_to_use(str(base) if isinstance(base, Path) else base, origin):
            adapter, full = folder(*given, "adapter"), find(named)
            whole = outline(*full)
            whole.require_base(named, chosen=bool(base) or full == given)
        weights = folder(*full, "model")
        if tokenizer:
            beside = folder(*find(tokenizer), words)
        elif not own.has_tokenizer and Path(model).is_dir() and has_tokenizer(Path(origin).absolute().parent):
            beside = Path(origin).absolute().parent
        else:
            beside = folder(*(given if own.has_tokenizer else full), words)
        code = folder(whole.code, "main", "code") if whole.code else None
        return load_model(weights, beside, adapter=adapter, code=code, dtype=dtype, remote_code=remote_code, **options)
