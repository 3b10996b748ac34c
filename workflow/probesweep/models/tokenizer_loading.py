"""Loading a tokenizer, and checking that it is deterministic and gives the tokens of the one that was saved."""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import tokenizers
import transformers

from probesweep.errors import ProbesweepError
from probesweep.models.files import CONFIG, TOKENIZER_CONFIG, file_names, matching, read_tokenizer_config

TOKENIZER_JSON = "tokenizer.json"
SAMPLE_TEXTS = (
    "The cat doesn't see 12,345 dogs; McCoy's (well-known) birds do!",
    'She said: "no" in 1999.',
    "A naïve café, Straße и кошка 猫",
)
SAMPLE_WORDS = 50
SPECIAL_TOKENS_OF_FILE = "transformers' {} adds other special tokens than its tokenizer.json. The file is used."
SPECIAL_TOKENS_OF_CLASS = (
    "its tokenizer.json, its tokenizer_config.json and transformers disagree on the special tokens around a text. "
    "Those that transformers adds are used. Check them against your training code."
)


class SavedTokenizer(NamedTuple):
    """What a tokenizer.json does by itself."""

    texts: list[str]
    ids: list[list[int]]  # of each text, without special tokens
    settings: dict[str, Any]  # those that tokenizer_config.json may contradict
    added: list[int]  # the special tokens around an empty text
    post_processor: Any  # what adds them; None if the file says nothing about special tokens


def _sample_texts(backend: Any) -> list[str]:
    """The fixed samples, and a text of words from the tokenizer's own vocabulary in case it is not for English."""
    size = backend.get_vocab_size(with_added_tokens=False)
    ids = range(size // 2, size, 1 + size // (2 * SAMPLE_WORDS))
    words = backend.decode(list(ids), skip_special_tokens=True).split()
    return [*SAMPLE_TEXTS, " ".join(word for word in words if word.isalpha())]


def _token_ids(tokenizer: Any, texts: list[str]) -> Any:
    return tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]


def _disable_bpe_dropout(backend: Any) -> bool:
    """Returns whether dropout was on."""
    dropout = getattr(getattr(backend, "model", None), "dropout", None)
    if dropout:
        backend.model.dropout = None
    return bool(dropout)


# Cached, because the checkpoints of a training run have the same tokenizer.
@lru_cache(maxsize=1)
def _saved_behaviour(tokenizer_json: str) -> SavedTokenizer:
    backend = tokenizers.Tokenizer.from_str(tokenizer_json)
    backend.no_padding()
    backend.no_truncation()
    _disable_bpe_dropout(backend)
    texts = _sample_texts(backend)
    ids = [backend.encode(text, add_special_tokens=False).ids for text in texts]

    content = json.loads(tokenizer_json)
    options = (content.get("normalizer") or {}) | (content.get("pre_tokenizer") or {})
    settings = {
        "do_lower_case": options.get("lowercase"),
        "strip_accents": options.get("strip_accents"),
        "tokenize_chinese_chars": options.get("handle_chinese_chars"),
        "add_prefix_space": options.get("add_prefix_space"),
    }
    is_silent = (content.get("post_processor") or {"type": "ByteLevel"})["type"] == "ByteLevel"
    return SavedTokenizer(texts, ids, settings, backend.encode("").ids, None if is_silent else backend.post_processor)


def make_deterministic(tokenizer: Any, origin: str) -> list[str]:
    """Make the tokenizer give a text the same tokens every time, or raise. Returns warnings."""
    # When the vocabulary files are missing, transformers builds a tokenizer of special tokens and at most a space.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise ProbesweepError(f"{origin} has no vocabulary. Set the model's `tokenizer`.")
    tokenizer.truncation_side = "right"
    had_dropout = _disable_bpe_dropout(getattr(tokenizer, "backend_tokenizer", None))
    first, *repeats = _token_ids(tokenizer, [" ".join(SAMPLE_TEXTS)] * 8)
    if any(ids != first for ids in repeats):
        raise ProbesweepError(f"{origin} samples its tokens at random. Turn that off in its `sp_model_kwargs`.")
    return ["its tokenizer was saved with BPE dropout, which is turned off for probing."] if had_dropout else []


def _adds_start_token(tokenizer: Any) -> bool:
    return bool(tokenizer("a", return_special_tokens_mask=True)["special_tokens_mask"][:1] == [1])


def _with_saved_special_tokens(tokenizer: Any, saved: SavedTokenizer, folder: Path) -> list[str]:
    """Give the tokenizer the start and end tokens that it was saved with, which some classes forget on loading."""
    wants_start = read_tokenizer_config(folder).get("add_bos_token")
    adds_start = _adds_start_token(tokenizer)
    if tokenizer("")["input_ids"] == saved.added:
        return [SPECIAL_TOKENS_OF_CLASS] if wants_start and not adds_start else []
    is_as_configured = wants_start == adds_start and adds_start != (saved.added[:1] == [tokenizer.bos_token_id])
    if saved.post_processor is None or not tokenizer.is_fast or is_as_configured:
        return [SPECIAL_TOKENS_OF_CLASS]
    tokenizer.backend_tokenizer.post_processor = saved.post_processor
    return [SPECIAL_TOKENS_OF_FILE.format(type(tokenizer).__name__)]


def _from_pretrained(folder: Path, origin: str, remote_code: bool) -> Any:
    try:
        return transformers.AutoTokenizer.from_pretrained(folder, local_files_only=True, trust_remote_code=remote_code)
    except (OSError, ValueError, KeyError, TypeError) as error:
        if matching(file_names(folder), [CONFIG, TOKENIZER_CONFIG, TOKENIZER_JSON]):
            raise
        raise ProbesweepError(
            f"{origin} has a vocabulary, but no {TOKENIZER_CONFIG} that says what kind of tokenizer it is for. Save "
            "the tokenizer there with `save_pretrained`, or set the model's `tokenizer`."
        ) from error


def load_tokenizer(folder: Path, origin: str, remote_code: bool) -> tuple[Any, list[str]]:
    """The tokenizer in `folder`, and warnings about it. `origin` names it in error messages."""
    tokenizer = _from_pretrained(folder, origin, remote_code)
    needed = [name for key, name in tokenizer.vocab_files_names.items() if "config" not in key]
    if needed and not matching(file_names(folder), [*needed, TOKENIZER_JSON, "*.model", "*.tiktoken", "tekken.json"]):
        raise ProbesweepError(f"{origin} has no vocabulary: it lacks {needed[0]}. Set the model's `tokenizer`.")
    warnings = make_deterministic(tokenizer, origin)

    # A model family's own class, such as GPT2Tokenizer, takes only the vocabulary from tokenizer.json. It splits text
    # in the family's usual way, which may not be how this model was trained.
    is_family_class = type(tokenizer).__module__.startswith("transformers.models.")
    if not is_family_class or not (folder / TOKENIZER_JSON).exists():
        return tokenizer, warnings
    saved = _saved_behaviour((folder / TOKENIZER_JSON).read_text(encoding="utf-8"))
    if _token_ids(tokenizer, saved.texts) == saved.ids:
        return tokenizer, [*_with_saved_special_tokens(tokenizer, saved, folder), *warnings]

    config = read_tokenizer_config(folder)
    for key, value in saved.settings.items():
        if value is not None and config.get(key) not in (None, value):
            warning = f"its {TOKENIZER_CONFIG} and {TOKENIZER_JSON} disagree on `{key}`. The first is used."
            return tokenizer, [warning, *_with_saved_special_tokens(tokenizer, saved, folder), *warnings]
    vocabulary = tokenizers.Tokenizer.from_file(str(folder / TOKENIZER_JSON)).get_vocab()
    special = {role: token for role, token in tokenizer.special_tokens_map.items() if token in vocabulary}
    generic = transformers.PreTrainedTokenizerFast.from_pretrained(folder, local_files_only=True, **special)
    warning = (
        f"transformers' {type(tokenizer).__name__} gives other tokens than its {TOKENIZER_JSON}. The file is used."
    )
    return generic, [warning, *make_deterministic(generic, origin)]


def start_token_id(tokenizer: Any) -> int | None:
    """A model without a start token of its own has seen the end token before each document."""
    token: int | None = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
    return token


def require_start_token(tokenizer: Any, name: str) -> None:
    """Raise unless the tokenizer puts a token before each text, or has one that `start_token` can put there."""
    if not _adds_start_token(tokenizer) and start_token_id(tokenizer) is None:
        raise ProbesweepError(
            f"The tokenizer of {name} has neither a start token nor an end token. "
            "Set `bos_token` in its tokenizer_config.json, or drop `start_token`."
        )
