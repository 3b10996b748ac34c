"""Loading a tokenizer, and showing that it gives the saved one's tokens."""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any

import tokenizers
import transformers

from probesweep.errors import ProbesweepError
from probesweep.models.files import TOKENIZER_CONFIG, file_names, matching, read_json

DEFINITION = "tokenizer.json"
SAMPLES = (
    "The cat doesn't see 12,345 dogs; McCoy's (well-known) birds do!",
    'She said: "no" in 1999.',
    "A naïve café, Straße и кошка 猫",
)
WORDS_SAMPLED = 50


def _samples(tokenizer: Any, size: int) -> list[str]:
    """With words of the tokenizer's own, in case it knows no English."""
    words = tokenizer.decode(list(range(size // 2, size, 1 + size // (2 * WORDS_SAMPLED))), skip_special_tokens=True)
    return [*SAMPLES, " ".join(filter(str.isalpha, words.split()))]


def _tokens(tokenizer: Any, texts: list[str]) -> Any:
    return tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]


def _stop_dropout(backend: Any) -> bool:
    if dropout := getattr(getattr(backend, "model", None), "dropout", None):
        backend.model.dropout = None
    return bool(dropout)


@lru_cache(maxsize=1)
def _as_defined(definition: str) -> tuple[list[str], list[list[int]], dict[str, Any]]:
    """Sample texts, their tokens, and the settings that another file may contradict. A run's steps share them."""
    saved = tokenizers.Tokenizer.from_str(definition)
    saved.no_padding()
    saved.no_truncation()
    _stop_dropout(saved)
    texts, content = _samples(saved, saved.get_vocab_size(with_added_tokens=False)), json.loads(definition)
    steps = (content.get("normalizer") or {}) | (content.get("pre_tokenizer") or {})
    settings = {
        "do_lower_case": steps.get("lowercase"),
        "strip_accents": steps.get("strip_accents"),
        "tokenize_chinese_chars": steps.get("handle_chinese_chars"),
        "add_prefix_space": steps.get("add_prefix_space"),
    }
    return texts, [saved.encode(text, add_special_tokens=False).ids for text in texts], settings


def settle(tokenizer: Any, origin: str) -> list[str]:
    """Make a text's tokens the same each time, or refuse. Returns warnings."""
    # Without its files, transformers builds a tokenizer of special tokens and at most a space.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise ProbesweepError(f"{origin} has no vocabulary. Set the model's `tokenizer`.")
    tokenizer.truncation_side = "right"
    had_dropout = _stop_dropout(getattr(tokenizer, "backend_tokenizer", None))
    repeated = _tokens(tokenizer, [" ".join(SAMPLES)] * 8)
    if repeated.count(repeated[0]) < len(repeated):
        raise ProbesweepError(f"{origin} samples its tokens at random. Turn that off in its `sp_model_kwargs`.")
    return ["its tokenizer was saved with BPE dropout, which is turned off for probing."] if had_dropout else []


def load_tokenizer(folder: Path, origin: str, remote_code: bool) -> tuple[Any, list[str]]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, local_files_only=True, trust_remote_code=remote_code)
    needed = [name for key, name in tokenizer.vocab_files_names.items() if "config" not in key]
    if needed and not matching(file_names(folder), [*needed, DEFINITION, "*.model", "*.tiktoken", "tekken.json"]):
        raise ProbesweepError(f"{origin} has no vocabulary: it lacks {needed[0]}. Set the model's `tokenizer`.")
    warnings = settle(tokenizer, origin)
    if not (folder / DEFINITION).exists() or not type(tokenizer).__module__.startswith("transformers.models."):
        return tokenizer, warnings

    # transformers' class for a family of models takes only the vocabulary from the file, and splits text its own way.
    texts, expected, settings = _as_defined((folder / DEFINITION).read_text(encoding="utf-8"))
    if _tokens(tokenizer, texts) == expected:
        return tokenizer, warnings
    config = read_json(folder / TOKENIZER_CONFIG) if (folder / TOKENIZER_CONFIG).exists() else {}
    for key, value in settings.items():
        if value is not None and config.get(key) not in (None, value):
            return tokenizer, [f"its {TOKENIZER_CONFIG} and {DEFINITION} disagree on `{key}`. The first is followed."]
    vocabulary = tokenizers.Tokenizer.from_file(str(folder / DEFINITION)).get_vocab()
    special = {role: token for role, token in tokenizer.special_tokens_map.items() if token in vocabulary}
    plain = transformers.PreTrainedTokenizerFast.from_pretrained(folder, local_files_only=True, **special)
    warning = f"transformers' {type(tokenizer).__name__} gives other tokens than its {DEFINITION}, which is followed."
    return plain, [warning, *settle(plain, origin)]
