"""Checking and hashing the tensors in a checkpoint's files, without building a model. Only .bin files need torch."""

import hashlib
import json
import math
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.models.architectures import PADDED_ARCHITECTURES, TREE_ARCHITECTURES
from probesweep.models.files import CONFIG, CONSOLIDATE_HINT, WEIGHTS, Part, file_names, read_json, weight_files
from probesweep.models.shape import Shape

# Older releases of transformers saved these constant buffers. It now computes them.
CONSTANT_BUFFER = re.compile(r"(position_ids|inv_freq|masked_bias|\.(attn|attention)\.bias|causal_mask|_extra_state)$")
EMBEDDING_MATRIX = re.compile(r"(^|\.)(embed_tokens|word_embeddings|wte|embed_in)\.weight$")
LAYER_NUMBER = re.compile(r"(?:^|\.)(?:layers?|h|block)\.(\d+)\.")
HASH_CHUNK_BYTES = 2**22
# Weights in two formats count as one save if they were written within this time of each other.
SAME_SAVE_SECONDS = 3600


def _read_header(path: Path) -> tuple[dict[str, Any], int]:
    """Each tensor's dtype, shape and offsets in a safetensors file, and the byte from which the offsets count."""
    file_size = path.stat().st_size
    with path.open("rb") as stream:
        header_size = int.from_bytes(stream.read(8), "little")
        data_start = 8 + header_size
        try:
            header = json.loads(stream.read(header_size) if data_start <= file_size else b"")
            header.pop("__metadata__", None)
            data_size = max(entry["data_offsets"][1] for entry in header.values())
            if data_start + data_size == file_size:
                return header, data_start
        except (ValueError, KeyError, TypeError, AttributeError):
            pass
    raise ProbesweepError(
        f"{path} is truncated or damaged. Copy it again, or run `git lfs pull` if it is a Git LFS pointer."
    )


def _load_pickle(path: Path) -> dict[str, Any]:
    import torch

    try:
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
        return {name: value for name, value in content.items() if isinstance(value, torch.Tensor)}
    except Exception as error:
        raise ProbesweepError(f"Cannot load the tensors in {path}: {error}") from error


def _tensor_files(folder: Path, part: Part = "model") -> list[Path]:
    names = weight_files(file_names(folder), folder.joinpath, str(folder), part)
    return [folder / name for name in names if not name.endswith(".json")]


def saved_sizes(folder: Path, part: Part = "model", read_pickles: bool = False) -> dict[str, list[int]]:
    """The size of each tensor. A .bin file has no header, so it is skipped unless `read_pickles` is set."""
    sizes: dict[str, list[int]] = {}
    for path in _tensor_files(folder, part):
        if path.suffix == ".safetensors":
            in_file = {name: entry["shape"] for name, entry in _read_header(path)[0].items()}
        elif path.suffix == ".bin" and read_pickles:
            in_file = {name: list(tensor.shape) for name, tensor in _load_pickle(path).items()}
        else:
            continue
        if repeated := sizes.keys() & in_file.keys():
            raise ProbesweepError(
                f"Two shards in {folder} hold {min(repeated)}, so they come from different saves. "
                "Save the model again into an empty folder."
            )
        sizes |= in_file
    for name, size in sizes.items():
        if "flat_param" in name or (size == [0] and name.endswith(".weight")):
            raise ProbesweepError(f"{folder} holds only one process's shard of {name}. {CONSOLIDATE_HINT}")
    return sizes


def saved_parameters(folder: Path) -> int | None:
    """None for .bin files, which have no header to count from."""
    sizes = saved_sizes(folder)
    return sum(math.prod(size) for name, size in sizes.items() if not CONSTANT_BUFFER.search(name)) or None


def saved_dtypes(folder: Path) -> dict[str, Any]:
    """The torch dtype of each matrix of a full model. No values are read."""
    from safetensors.torch import load_file

    dtypes = {}
    for path in _tensor_files(folder):
        tensors = _load_pickle(path) if path.suffix == ".bin" else load_file(path)
        for name, tensor in tensors.items():
            if tensor.dim() > 1 and not CONSTANT_BUFFER.search(name):
                dtypes[name] = tensor.dtype
    return dtypes


def quantized_tensors(folder: Path) -> list[str]:
    """The matrices whose values are saved in a byte or less, and so mean little without their scales."""
    return sorted(name for name, dtype in saved_dtypes(folder).items() if dtype.itemsize == 1)


def _stale_format_warnings(folder: Path) -> Iterator[str]:
    """Saving in another format leaves the earlier weights in the folder, and transformers may prefer those."""
    used, *others = (folder / name for name in WEIGHTS if (folder / name).exists())
    for other in others:
        is_newer = other.stat().st_mtime > used.stat().st_mtime + SAME_SAVE_SECONDS
        is_sharded_version = other.name.startswith(used.name)
        if is_newer or is_sharded_version:
            yield f"its folder holds both {used.name} and {other.name}. The first is probed; remove it if it is stale."


def check_saved(folder: Path) -> list[str]:
    """Check a full model's tensor sizes against its config, from the files' headers alone. Returns warnings."""
    sizes = saved_sizes(folder)
    config = read_json(folder / CONFIG)
    named_file = config.get("transformers_weights")
    if named_file and not any(path.name == named_file for path in _tensor_files(folder)):
        raise ProbesweepError(
            f"{folder / CONFIG} names other weights, {named_file}. Delete its `transformers_weights`."
        )
    warnings = list(_stale_format_warnings(folder))
    # Other architectures pad their vocabulary or number their layers in their own ways.
    if config.get("model_type") not in PADDED_ARCHITECTURES | TREE_ARCHITECTURES or config.get("auto_map"):
        return warnings

    shape = Shape.from_config(config, str(folder))
    layer_numbers = []
    for name, size in sizes.items():
        if EMBEDDING_MATRIX.search(name) and shape.vocabulary and size[:1] != [shape.vocabulary]:
            raise ProbesweepError(
                f"The tensor {name} in {folder} has the size {size}, but the config's `vocab_size` is "
                f"{shape.vocabulary}."
            )
        if match := LAYER_NUMBER.search(name):
            layer_numbers.append(int(match[1]))
    depth = max(layer_numbers) + 1 if layer_numbers else shape.n_layers
    if depth < shape.n_layers:
        raise ProbesweepError(f"The weights in {folder} hold {depth} layers, but the config has {shape.n_layers}.")
    if depth > shape.n_layers and not config.get("is_encoder_decoder"):
        warnings.append(f"its weights hold {depth} layers, of which its config uses {shape.n_layers}.")
    return warnings


def _safetensors_digests(path: Path) -> Iterator[tuple[str, int, str]]:
    """Each tensor's name, number of dimensions and SHA-256. Half-precision values are hashed as float32."""
    import numpy as np

    header, data_start = _read_header(path)
    with path.open("rb") as stream:
        for name, entry in header.items():
            begin, end = entry["data_offsets"]
            digest = hashlib.sha256()
            stream.seek(data_start + begin)
            for offset in range(begin, end, HASH_CHUNK_BYTES):
                chunk: Any = stream.read(min(HASH_CHUNK_BYTES, end - offset))
                if entry["dtype"] == "F16":
                    chunk = np.frombuffer(chunk, np.float16).astype(np.float32)
                elif entry["dtype"] == "BF16":
                    chunk = np.frombuffer(chunk, np.uint16).astype(np.uint32) << 16
                digest.update(chunk)
            yield name, len(entry["shape"]), digest.hexdigest()


def _pickle_digests(path: Path) -> Iterator[tuple[str, int, str]]:
    """As `_safetensors_digests`, for a .bin file."""
    import torch

    for name, tensor in _load_pickle(path).items():
        widened = tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor
        content = widened.detach().flatten().contiguous().view(torch.uint8).numpy()
        yield name, tensor.dim(), hashlib.sha256(content).hexdigest()


def digests(folder: Path, part: Part) -> tuple[str, dict[str, str]]:
    """A hash of all the tensors, and a hash of each matrix. Neither depends on the format, sharding or float type."""
    # A set, because tied weights are saved once in one format and twice in the other.
    distinct = set()
    by_matrix = {}
    for path in _tensor_files(folder, part):
        in_file = _pickle_digests(path) if path.suffix == ".bin" else _safetensors_digests(path)
        for name, dimensions, digest in in_file:
            if CONSTANT_BUFFER.search(name):
                continue
            distinct.add(digest[:16])
            # A bias or a norm is so small that two checkpoints can round it to the same values.
            if dimensions > 1:
                by_matrix[name] = digest[:16]
    return fingerprint(sorted(distinct)), by_matrix
