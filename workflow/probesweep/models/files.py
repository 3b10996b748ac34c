"""Which files of a folder or repository make up a model, and their hashes."""

import json
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import file_sha256, fingerprint
from probesweep.formats import read_record, write_record

# Which of a checkpoint's files are meant. A chat tokenizer includes the chat template, and code is remote code.
Part = Literal["model", "adapter", "tokenizer", "chat_tokenizer", "code"]

CONFIG = "config.json"
ADAPTER_CONFIG = "adapter_config.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
CHAT_TEMPLATE = "chat_template.jinja"
# In the order in which transformers looks for them.
WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
VOCABULARIES = (
    "tokenizer.json",
    "vocab*.json",
    "vocab*.txt",
    "*.model",
    "*.spm",
    "*.tiktoken",
    TOKENIZER_CONFIG,
)
TOKENIZER = (
    *VOCABULARIES,
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
    "bpe.codes",
    "dict.txt",
)
# These tokenizers split text into bytes or characters.
WITHOUT_VOCABULARY = ("ByT5Tokenizer", "CanineTokenizer", "DiaTokenizer", "PerceiverTokenizer")
# The files that FSDP and DeepSpeed write when each process saves its own shard of the model.
PER_PROCESS_FILES = (
    "*.distcp",
    "pytorch_model_fsdp*",
    "*zero_pp_rank*",
    "*mp_rank_*",
    "zero_to_fp32.py",
    "model_world_size_*",
)
CONSOLIDATE_HINT = (
    "FSDP and DeepSpeed ZeRO-3 save one shard for each process. Gather them first, with `accelerate merge-weights` or "
    "the run's zero_to_fp32.py."
)
# File timestamps are coarse. A file that changed this recently could change again and keep its timestamp.
SETTLED_NS = 2 * 10**9


def matching(names: Collection[str], patterns: Collection[str]) -> list[str]:
    """The names that match any of the glob patterns, sorted. Files in subfolders never match."""
    return sorted(name for name in names if "/" not in name and any(fnmatchcase(name, p) for p in patterns))


def file_names(folder: Path) -> list[str]:
    try:
        return [path.name for path in folder.iterdir()] if folder.is_dir() else []
    except OSError as error:
        raise ProbesweepError(f"Cannot read {folder}: {error.strerror}.") from error


def has_tokenizer(folder: Path) -> bool:
    return bool(matching(file_names(folder), VOCABULARIES))


def require_vocabulary(folder: Path) -> None:
    """Raise if the folder has a tokenizer's config but not its vocabulary."""
    files = matching(file_names(folder), [*VOCABULARIES, "*vocab*", "*.tokenizer", "tekken.json", "byte_maps.json"])
    if files == [TOKENIZER_CONFIG]:
        config = read_json(folder / TOKENIZER_CONFIG)
        if config.get("tokenizer_class") not in WITHOUT_VOCABULARY and "auto_map" not in config:
            raise ProbesweepError(f"{folder} has {TOKENIZER_CONFIG} but no vocabulary. Set the model's `tokenizer`.")


def require_chat_template(folder: Path) -> None:
    if not read_tokenizer_config(folder).get("chat_template") and not (folder / CHAT_TEMPLATE).exists():
        raise ProbesweepError(f"The tokenizer in {folder} has no chat template. Drop `chat_template`.")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise ProbesweepError(f"Cannot read {path}: {error}") from error
    if not isinstance(content, dict):
        raise ProbesweepError(f"{path} does not hold a JSON object.")
    return content


def read_tokenizer_config(folder: Path) -> dict[str, Any]:
    return read_json(folder / TOKENIZER_CONFIG) if (folder / TOKENIZER_CONFIG).exists() else {}


def read_architecture(folder: Path) -> dict[str, Any]:
    """The config, without the keys that differ between two saves of the same model."""
    config = read_json(folder / CONFIG)
    return {key: value for key, value in config.items() if key not in ("_name_or_path", "transformers_version")}


def weight_files(names: Collection[str], fetch: Callable[[str], Path], origin: str, part: Part = "model") -> list[str]:
    """The files of the weights in the preferred format, with their index if they are sharded.

    `fetch` gives a local path for one of `names`, and `origin` names the checkpoint in error messages.
    """
    formats = ADAPTER_WEIGHTS if part == "adapter" else WEIGHTS
    for name in formats:
        if name not in names:
            continue
        if not name.endswith(".json"):
            return [name]
        shards = sorted(set(read_json(fetch(name)).get("weight_map", {}).values()))
        if missing := [shard for shard in shards if shard not in names or "/" in shard]:
            raise ProbesweepError(f"{origin} lacks the shard {missing[0]}, which {name} lists.")
        return [name, *shards]
    hint = f" {CONSOLIDATE_HINT}" if matching(names, PER_PROCESS_FILES) else ""
    what = "adapter for `base`" if part == "adapter" else "weights"
    raise ProbesweepError(f"{origin} has no {what}: none of {', '.join(formats)}.{hint}")


def tokenizer_files(names: Collection[str], part: Part) -> list[str]:
    # transformers chooses the tokenizer's class from the model's config.
    patterns = [CONFIG, *TOKENIZER]
    if part == "chat_tokenizer":
        patterns.append(CHAT_TEMPLATE)
    return matching(names, patterns)


def weight_hashes(hashes: Mapping[str, str]) -> dict[str, str]:
    return {name: hashes[name] for name in matching(hashes, ("*.safetensors", "*.bin"))}


def weights_sha256(hashes: Mapping[str, str]) -> str | None:
    """The SHA-256 of the weights file; for shards, their SHA-256 values joined in order."""
    return "+".join(weight_hashes(hashes).values()) or None


def _part_files(folder: Path, part: Part, remote_code: bool) -> list[str]:
    names = file_names(folder)
    if part == "model":
        files = [CONFIG, *weight_files(names, folder.joinpath, str(folder)), *matching(names, ["adapter_*"])]
    elif part == "adapter":
        files = [ADAPTER_CONFIG, *weight_files(names, folder.joinpath, str(folder), part)]
    else:
        files = tokenizer_files(names, part)
    if remote_code:
        files += matching(names, ["*.py"])
    return files


def local_hashes(folder: Path, part: Part, remote_code: bool, cache: Path) -> dict[str, str]:
    """The SHA-256 of each file of a part, and of the .py files if `remote_code` is set.

    A hash is cached in the folder `cache` for as long as its file keeps its size, timestamps and inode.
    """
    names = _part_files(folder, part, remote_code)
    cache_file = cache / f"{fingerprint(str(folder.resolve()), part)}.json"
    cached = (read_record(cache_file) or {}).get("files", {})
    hashes = {}
    to_cache = {}
    for name in names:
        try:
            stat = (folder / name).stat()
            signature = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino]
            is_settled = time.time_ns() - stat.st_ctime_ns > SETTLED_NS
            is_unchanged = name in cached and cached[name][:-1] == signature
            hashes[name] = cached[name][-1] if is_unchanged else file_sha256(folder / name)
        except OSError as error:
            raise ProbesweepError(f"Cannot read {folder / name}: {error.strerror}.") from error
        if is_settled:
            to_cache[name] = [*signature, hashes[name]]
    if to_cache != cached:
        # The store may be read-only.
        with suppress(OSError, ProbesweepError):
            write_record(cache_file, {"files": to_cache})
    return hashes
