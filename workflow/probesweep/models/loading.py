"""Loading a model and its tokenizer from local folders or from memory, and checking that it can be probed by layer."""

import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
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
from probesweep.models.architectures import RECURRENT_ARCHITECTURES, SPARSE_ATTENTION_ARCHITECTURES
from probesweep.models.building import BuiltModel, build, build_untrained, from_config, move_projection_to_head
from probesweep.models.device import choose_devices, explaining_lack_of_memory, use_onednn
from probesweep.models.files import ADAPTER_CONFIG, CONFIG, TOKENIZER_CONFIG, read_json
from probesweep.models.metadata import START_TOKEN_NEEDS_CAUSAL, require_mergeable
from probesweep.models.parts import HeadKind, body_of, head_kind
from probesweep.models.placement import place
from probesweep.models.shape import Shape
from probesweep.models.tensors import check_saved, saved_dtypes, saved_sizes
from probesweep.models.tokenizer_loading import load_tokenizer, make_deterministic, require_start_token

# The repository in an `auto_map` entry such as "org/model--modeling.Model".
CODE_REPOSITORY = re.compile(rb'"[\w./-]+--(?=\w+\.\w+")')
# A tokenizer without a maximum length reports one of at least this.
NO_LIMIT = 10**9
CONTEXT_KEYS = ("max_position_embeddings", "max_seq_len", "max_target_positions")
# Two states that differ by no more than this share of their length are the same.
ROUNDING = 1e-5


@dataclass(frozen=True)
class LoadedModel:
    model: Any  # the body, which turns tokens into hidden states
    tokenizer: Any
    context: int | None  # inputs are truncated to this many tokens
    remote_code: bool = False
    chat_template: bool = False
    start_token: bool = False
    warnings: list[str] = field(default_factory=list)
    language_model: Any = None  # `model` with its head
    no_head: str | None = None  # why there is no `language_model`
    # For measuring the error of half precision: the weights before they were rounded, if the files have another dtype.
    as_saved: BuiltModel | None = None
    rounded_weights: bool = False  # whether loading converted the saved weights to a half-precision dtype
    computing: Callable[[], AbstractContextManager[Any]] = nullcontext  # entered by each thread that runs the model

    @property
    def head_kind(self) -> HeadKind | None:
        return head_kind(self.language_model) if self.language_model else None

    @cached_property
    def shape(self) -> Shape:
        return Shape.from_config(self.model.config.to_dict(), "the model")

    @property
    def parameters(self) -> int:
        """The number of parameters in the body."""
        model = self.model
        # With a head, BERT is built without its pooler. The count must not depend on whether the head was loaded.
        if getattr(model, "pooler", True) is None and not self.remote_code:
            with torch.device("meta"):
                model = body_of(from_config(deepcopy(model.config), model.dtype, remote_code=False))
        return sum(parameter.numel() for parameter in model.parameters())

    @property
    def padding_id(self) -> int:
        # RoBERTa derives its position ids from this id. For other models any id will do, because padding is masked.
        return getattr(self.model.get_input_embeddings(), "padding_idx", None) or 0

    def hidden_states(self, inputs: dict[str, torch.Tensor]) -> list[torch.Tensor]:
        """The output of the embedding layer and of each block, each as batch x tokens x width."""
        output = self.model(**inputs, output_hidden_states=True, return_dict=True)
        # A few models, such as Zamba, record their states inside a block, which may be on another device.
        states = [state.to(inputs["input_ids"].device) for state in output.hidden_states or ()]
        sizes = [tuple(state.shape[1:]) for state in states]
        expected_count = self.shape.n_layers + 1
        expected_size = (inputs["input_ids"].shape[1], self.shape.width)
        if sizes != [expected_size] * expected_count:
            raise ProbesweepError(
                f"The model's config implies {expected_count} hidden states of size {expected_size} (tokens, width), "
                f"but the model returns {sizes}. It cannot be probed by layer."
            )
        if self.model.config.model_type in RECURRENT_ARCHITECTURES:
            embeddings = self.model.get_input_embeddings()(inputs["input_ids"])
            if not torch.equal(embeddings.to(states[0].dtype), states[0]):
                return [embeddings, *states[:-2], states[-1]]
        return states

    @torch.inference_mode()
    def is_independent(self, layer: int, position: int, others: slice) -> bool:
        """Whether the state at `position` stays the same when the tokens at `others` change, in an input of four."""
        # An id above those of the usual special tokens, unless a toy vocabulary is too small for that.
        token = min(9, (self.shape.vocabulary or 10) - 1)
        # Both inputs share a batch: in a mixture of experts, rounding depends on the batch's other tokens.
        ids = torch.full((2, 4), token, device=self.model.device)
        ids[1, others] = token - 1
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        original, changed = self.hidden_states(inputs)[layer][:, position].float()
        self.require_finite(original.cpu().numpy())
        return bool((original - changed).norm() <= ROUNDING * original.norm())

    def require_finite(self, states: NDArray[np.float32]) -> None:
        if not np.isfinite(states).all():
            raise ProbesweepError(
                f"The model gave NaN or infinite states in {self.model.dtype}. "
                "Use `dtype: float32`. If you already do, the weights are damaged."
            )

    @cached_property
    def causal(self) -> bool:
        """Found by running the model, which works for any architecture."""
        return self.is_independent(layer=-1, position=0, others=slice(1, None))

    @cached_property
    def keeps_state(self) -> bool:
        """Whether a forward pass leaves tensors in the model, as RecurrentGemma's does. Loading has run one."""
        attributes = (value for module in self.model.modules() for value in vars(module).values())
        return any(isinstance(value, torch.Tensor) and value.is_inference() for value in attributes)


def _context_length(model: Any, tokenizer: Any, max_length: int | None) -> int | None:
    """The lowest of the model's, the tokenizer's and the user's limits on the number of tokens."""
    config = model.config.get_text_config()
    positions = next((getattr(config, key) for key in CONTEXT_KEYS if hasattr(config, key)), None)
    position_embeddings = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    padding_id = getattr(position_embeddings, "padding_idx", None)
    # RoBERTa's position ids start after its padding id.
    if positions and padding_id is not None:
        positions -= padding_id + 1
    # ProphetNet's do too, and its decoder also embeds the position after the last.
    if positions and type(model).__name__ == "ProphetNetDecoder":
        positions -= config.pad_token_id + 2
    limits = [limit for limit in (positions, tokenizer.model_max_length, max_length) if limit and 0 < limit < NO_LIMIT]
    return int(min(limits)) if limits else None


def _prepare_for_probing(
    built: BuiltModel,
    tokenizer: Any,
    warnings: list[str],
    name: str,
    max_length: int | None,
    remote_code: bool,
    chat_template: bool,
    start_token: bool,
) -> LoadedModel:
    if chat_template and not tokenizer.chat_template:
        raise ProbesweepError(f"The tokenizer of {name} has no chat template. Drop `chat_template`.")
    move_projection_to_head(built)
    use_onednn(built.language_model or built.body)
    loaded = LoadedModel(
        model=built.body,
        tokenizer=tokenizer,
        context=_context_length(built.body, tokenizer, max_length),
        remote_code=remote_code,
        chat_template=chat_template,
        start_token=start_token,
        warnings=[*built.warnings, *warnings],
        language_model=built.language_model,
        no_head=built.no_head,
    )
    # The changed token is two positions away, because MobileBERT's embeddings include their direct neighbours.
    if not loaded.is_independent(layer=0, position=2, others=slice(1)):
        raise ProbesweepError(
            f"The first hidden state of {name} depends on other tokens, so it is not the embedding "
            "layer, and the layers would be misnumbered. It cannot be probed by layer."
        )
    if start_token:
        if not loaded.causal:
            raise ProbesweepError(START_TOKEN_NEEDS_CAUSAL.format(name))
        require_start_token(tokenizer, name)
    if loaded.head_kind and (loaded.head_kind == "causal") != loaded.causal:
        return replace(loaded, language_model=None, no_head=f"its attention does not suit a {loaded.head_kind} head")
    if loaded.head_kind == "masked" and tokenizer.mask_token_id is None:
        return replace(loaded, language_model=None, no_head="its tokenizer has no mask token")
    return loaded


@contextmanager
def without_progress_bars() -> Iterator[None]:
    """It uses a hook, because transformers' switch for progress bars also overwrites those of huggingface_hub."""

    def hidden_bar(make_bar: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        return make_bar(*arguments, **options | {"disable": True})

    previous_hook = transformers.logging.set_tqdm_hook(hidden_bar)
    try:
        yield
    finally:
        transformers.logging.set_tqdm_hook(previous_hook)


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide transformers' warnings and progress bars, and restore the caller's settings afterwards."""
    logger = transformers.logging.get_logger()
    level = logger.level
    transformers.logging.set_verbosity_error()
    try:
        with without_progress_bars():
            yield
    finally:
        logger.setLevel(level)


@contextmanager
def _as_loading_error(name: str) -> Iterator[None]:
    """Turn a library's exception into a message that names the model."""
    try:
        yield
    except (ProbesweepError, MemoryError):
        raise
    except Exception as error:
        hint = " Set `trust_remote_code: true` if you trust it." if "trust_remote_code" in str(error) else ""
        raise ProbesweepError(f"Cannot load {name}: {error}{hint}") from error


@contextmanager
def _staged(folder: Path, code: Path | None) -> Iterator[Path]:
    """A view of `folder` with the remote code from `code`, and without an adapter, which transformers would apply."""
    if not code and not (folder / ADAPTER_CONFIG).exists():
        yield folder
        return
    files = {path.name: path for path in folder.iterdir() if path.name != ADAPTER_CONFIG}
    if code:
        files |= {path.name: path for path in code.glob("*.py")}
    with tempfile.TemporaryDirectory() as scratch:
        for name, path in files.items():
            if code and name in (CONFIG, TOKENIZER_CONFIG):
                Path(scratch, name).write_bytes(CODE_REPOSITORY.sub(b'"', path.read_bytes()))
            elif path.suffix == ".py":
                shutil.copyfile(path, Path(scratch, name))
            else:
                Path(scratch, name).symlink_to(path.absolute())
        yield Path(scratch)


def _unrounded_dtype(folder: Path, dtype: torch.dtype) -> torch.dtype | None:
    """The dtype of the weights in their files, if loading them in `dtype` rounds them."""
    if dtype == torch.float32:
        return None
    saved: torch.dtype = Counter(saved_dtypes(folder).values()).most_common(1)[0][0]
    return saved if saved != dtype and saved in (torch.float32, torch.float16, torch.bfloat16) else None


def _is_mapped(built: BuiltModel, folder: Path) -> bool:
    """Whether a second model would take no memory. transformers copies the tensors that it joins, such as experts."""
    sizes = set(map(tuple, saved_sizes(folder, read_pickles=True).values()))
    return all(tuple(weight.shape) in sizes for weight in built.body.parameters() if weight.dim() > 2)


def _as_saved(
    staged: Path, folder: Path, adapter: Path | None, saved: torch.dtype, remote_code: bool, with_head: bool
) -> BuiltModel:
    """The model in its files' own dtype. Its weights are mapped from the files, and stay off the GPU."""
    built = build(staged, folder, adapter, saved, remote_code, with_head)
    move_projection_to_head(built)
    (built.language_model or built.body).eval()
    return built


def load_model(
    folder: Path,
    tokenizer_folder: Path | None = None,
    *,
    adapter: Path | None = None,
    code: Path | None = None,
    dtype: str = "float32",
    devices: Sequence[torch.device] | None = None,
    max_memory: int | None = None,
    untrained: bool = False,
    max_length: int | None = None,
    remote_code: bool = False,
    chat_template: bool = False,
    start_token: bool = False,
    with_head: bool = False,
) -> LoadedModel:
    """Load the full weights in `folder`, and apply `adapter`. `code` holds remote code from another repository.

    The model is spread over `devices`, and each of them holds at most `max_memory` bytes of its weights.
    """
    devices = devices or choose_devices()
    in_parts = len(devices) > 1 or max_memory is not None
    name = f"the model in {adapter or folder}"
    tokenizer_folder = tokenizer_folder or folder
    with (
        quiet_transformers(),
        _as_loading_error(name),
        explaining_lack_of_memory(),
        _staged(folder, code) as staged_model,
        _staged(tokenizer_folder, code) as staged_tokenizer,
    ):
        if in_parts and read_json(folder / CONFIG).get("quantization_config"):
            raise ProbesweepError(f"`gpus` and `max_memory` do not work for {name}, which is quantized. Remove them.")
        as_saved = unrounded = None
        if untrained:
            warnings = []
            built = build_untrained(staged_model, getattr(torch, dtype), remote_code, in_parts)
        else:
            warnings = check_saved(folder)
            built = build(staged_model, folder, adapter, getattr(torch, dtype), remote_code, with_head, in_parts)
            unrounded = _unrounded_dtype(folder, getattr(torch, dtype))
            if unrounded and _is_mapped(built, folder):
                as_saved = _as_saved(staged_model, folder, adapter, unrounded, remote_code, with_head)
        tokenizer, tokenizer_warnings = load_tokenizer(staged_tokenizer, str(tokenizer_folder), remote_code)
        warnings += tokenizer_warnings
        model = (built.language_model or built.body).eval()
        if in_parts:
            place(model, built.body, devices, max_memory)
        else:
            model.to(devices[0])
        loaded = _prepare_for_probing(
            built, tokenizer, warnings, name, max_length, remote_code, chat_template, start_token
        )
        return replace(loaded, as_saved=as_saved, rounded_weights=bool(unrounded))


def from_objects(
    model: Any, tokenizer: Any, *, max_length: int | None = None, chat_template: bool = False, start_token: bool = False
) -> LoadedModel:
    """Prepare a model and tokenizer that are already in memory. Both are copied, but the weights are shared."""
    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    # Look inside the wrappers of PEFT, torch.compile and data parallelism.
    inner = next((module for module in modules if isinstance(module, transformers.PreTrainedModel)), None)
    if inner is None:
        raise ProbesweepError(f"`model` is a Hub id, a folder or a transformers model, not a {type(model).__name__}.")
    if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
        raise ProbesweepError("A loaded model needs its loaded tokenizer: pass `tokenizer=`.")
    for adapter in getattr(model, "peft_config", {}).values():
        require_mergeable(adapter.to_dict(), "The model")
    with _as_loading_error("the model"):
        shared_tensors = {id(tensor): tensor for tensor in (*inner.parameters(), *inner.buffers())}
        copy = deepcopy(inner, memo=shared_tensors).eval()
        copy.config.use_cache = False
        body = body_of(copy)
        if body.config.model_type in SPARSE_ATTENTION_ARCHITECTURES:
            body.set_attention_type("original_full")
        built = BuiltModel(body, copy) if head_kind(copy) else BuiltModel(body, no_head="it has no head")
        remote_code = not type(body).__module__.startswith("transformers.")
        tokenizer = deepcopy(tokenizer)
        warnings = make_deterministic(tokenizer, "The tokenizer")
        return _prepare_for_probing(
            built, tokenizer, warnings, "the model", max_length, remote_code, chat_template, start_token
        )
