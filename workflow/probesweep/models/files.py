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
from probesweep.models.shape import Shape

Part = Literal["model", "tokenizer"]

CONFIG = "config.json"
# In the order in which transformers looks for them.
WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
VOCABULARIES = (
    "tokenizer.json",
    "vocab*.json",
    "vocab*.txt",
    "*.model",
    "*.spm",
    "*.tiktoken",
    "tokenizer_config.json",
)
TOKENIZER = (
    *VOCABULARIES,
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
    "bpe.codes",
    "dict.txt",
)
# File times tick coarsely: a file that changed this recently could change again and look the same.
SETTLED_NS = 2 * 10**9


def matching(names: Collection[str], patterns: Collection[str]) -> list[str]:
    return sorted(name for name in names if "/" not in name and any(fnmatchcase(name, p) for p in patterns))


def has_tokenizer(folder: Path) -> bool:
    return bool(matching([path.name for path in folder.iterdir()], VOCABULARIES))


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise ProbesweepError(f"Cannot read {path}: {error}") from error
    if not isinstance(content, dict):
        raise ProbesweepError(f"{path} does not hold a JSON object.")
    return content


def read_shape(folder: Path) -> Shape:
    return Shape.from_config(read_json(folder / CONFIG), str(folder))


def read_architecture(folder: Path) -> dict[str, Any]:
    """The config, without what differs between two saves of one model."""
    return {k: v for k, v in read_json(folder / CONFIG).items() if k not in ("_name_or_path", "transformers_version")}


def weight_files(names: Collection[str], fetch: Callable[[str], Path], origin: str) -> list[str]:
    """The weights in one format, with the index if they are sharded."""
    for name in WEIGHTS:
        if name not in names:
            continue
        if not name.endswith(".json"):
            return [name]
        shards = sorted(set(read_json(fetch(name)).get("weight_map", {}).values()))
        if missing := [shard for shard in shards if shard not in names or "/" in shard]:
            raise ProbesweepError(f"{origin} lacks the shard {missing[0]}, which {name} lists.")
        return [name, *shards]
    raise ProbesweepError(f"{origin} has no weights: none of {', '.join(WEIGHTS)}.")


def weights_sha256(hashes: Mapping[str, str]) -> str | None:
    """The SHA-256 of the weights file; for shards, their SHA-256 values joined in order."""
    return "+".join(hashes[name] for name in matching(hashes, ("*.safetensors", "*.bin"))) or None


def local_hashes(folder: Path, part: Part, code: bool, cache: Path) -> dict[str, str]:
    """The SHA-256 of each file that matters, cached by its size, times and inode."""
    names = [path.name for path in folder.iterdir()] if folder.is_dir() else []
    if part == "model":
        wanted = [CONFIG, *weight_files(names, folder.joinpath, str(folder)), *matching(names, ["adapter_*"])]
    else:
        # transformers chooses the tokenizer's class by a config beside it.
        wanted = matching(names, [CONFIG, *TOKENIZER])
    wanted += matching(names, ["*.py"]) if code else []

    record = cache / f"{fingerprint(str(folder.resolve()), part)}.json"
    known = (read_record(record) or {}).get("files", {})
    hashes, settled = {}, {}
    for name in wanted:
        try:
            stat = (folder / name).stat()
            signature = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino]
            is_settled = time.time_ns() - stat.st_ctime_ns > SETTLED_NS
            unchanged = name in known and known[name][:-1] == signature
            hashes[name] = known[name][-1] if unchanged else file_sha256(folder / name)
        except OSError as error:
            raise ProbesweepError(f"Cannot read {folder / name}: {error.strerror}.") from error
        if is_settled:
            settled[name] = [*signature, hashes[name]]
    if settled != known:
        with suppress(OSError, ProbesweepError):
            write_record(record, {"files": settled})
    return hashes
