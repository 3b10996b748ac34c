"""A checkpoint's tensors as they lie in its files. Only the older .bin files need torch."""

import hashlib
import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.models.architectures import PADDED_ARCHITECTURES, TREE_ARCHITECTURES
from probesweep.models.files import CONFIG, GATHER, WEIGHTS, Part, file_names, read_json, weight_files
from probesweep.models.shape import Shape

# Older releases of transformers saved these constants, which it now computes.
CONSTANT = re.compile(r"(position_ids|inv_freq|masked_bias|\.(attn|attention)\.bias|causal_mask|_extra_state)$")
EMBEDDING = re.compile(r"(^|\.)(embed_tokens|word_embeddings|wte|embed_in)\.weight$")
LAYER = re.compile(r"(?:^|\.)(?:layers?|h|block)\.(\d+)\.")
# Bytes hashed at once.
CHUNK = 2**22
# Two formats of one model are written together.
SAME_SAVE_SECONDS = 3600


def _header(path: Path) -> tuple[dict[str, Any], int]:
    """Each tensor's type, size and place, and where the places count from."""
    with path.open("rb") as stream:
        start, size = 8 + int.from_bytes(stream.read(8), "little"), path.stat().st_size
        try:
            header = json.loads(stream.read(start - 8) if start <= size else b"")
            header.pop("__metadata__", None)
            if start + max(entry["data_offsets"][1] for entry in header.values()) == size:
                return header, start
        except (ValueError, KeyError, TypeError, AttributeError):
            pass
    raise ProbesweepError(f"{path} is cut short or damaged, or a pointer that `git lfs pull` would replace.")


def _unpickled(path: Path) -> dict[str, Any]:
    import torch

    try:
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
        return {name: value for name, value in content.items() if isinstance(value, torch.Tensor)}
    except Exception as error:
        raise ProbesweepError(f"Cannot load the tensors in {path}: {error}") from error


def _files(folder: Path, part: Part = "model") -> list[Path]:
    names = weight_files(file_names(folder), folder.joinpath, str(folder), part)
    return [folder / name for name in names if not name.endswith(".json")]


def saved_sizes(folder: Path, part: Part = "model", read_pickles: bool = False) -> dict[str, list[int]]:
    """The size of each tensor. A .bin file has no header, and is left out unless `read_pickles`."""
    sizes: dict[str, list[int]] = {}
    for path in _files(folder, part):
        header = _header(path)[0] if path.suffix == ".safetensors" else {}
        if path.suffix == ".bin" and read_pickles:
            header = {name: {"shape": list(tensor.shape)} for name, tensor in _unpickled(path).items()}
        if twice := sizes.keys() & header.keys():
            raise ProbesweepError(f"Two shards in {folder} hold {min(twice)}, so they come from different saves.")
        sizes |= {name: entry["shape"] for name, entry in header.items()}
    for name, size in sizes.items():
        if "flat_param" in name or (size == [0] and name.endswith(".weight")):
            raise ProbesweepError(f"{folder} holds one process's share of {name}. {GATHER}")
    return sizes


def _rival_weights(folder: Path) -> Iterator[str]:
    """Saving into a folder in another format leaves the earlier weights, which transformers may prefer."""
    used, *others = (folder / name for name in WEIGHTS if (folder / name).exists())
    for other in others:
        if other.stat().st_mtime > used.stat().st_mtime + SAME_SAVE_SECONDS or other.name.startswith(used.name):
            yield f"its folder holds both {used.name} and {other.name}. The first is probed; remove it if it is stale."


def check_saved(folder: Path) -> list[str]:
    """What the headers alone show to be wrong with a full model. Returns warnings."""
    sizes, config = saved_sizes(folder), read_json(folder / CONFIG)
    if (named := config.get("transformers_weights")) and not any(path.name == named for path in _files(folder)):
        raise ProbesweepError(f"{folder / CONFIG} names other weights, {named}. Delete its `transformers_weights`.")
    warnings = list(_rival_weights(folder))
    # Other architectures pad their vocabulary or number their layers in their own ways.
    if config.get("model_type") not in PADDED_ARCHITECTURES | TREE_ARCHITECTURES or config.get("auto_map"):
        return warnings
    shape = Shape.from_config(config, str(folder))
    for name, size in sizes.items():
        if EMBEDDING.search(name) and shape.vocabulary not in (0, *size[:1]):
            raise ProbesweepError(
                f"The tensor {name} in {folder} has the size {size}, but the config's `vocab_size` is "
                f"{shape.vocabulary}."
            )
    depth = max((int(match[1]) + 1 for match in map(LAYER.search, sizes) if match), default=shape.n_layers)
    if depth < shape.n_layers:
        raise ProbesweepError(f"The weights in {folder} hold {depth} layers, but the config has {shape.n_layers}.")
    if depth > shape.n_layers and not config.get("is_encoder_decoder"):
        warnings.append(f"its weights hold {depth} layers, of which its config uses {shape.n_layers}.")
    return warnings


def _safetensors_digests(path: Path) -> Iterator[tuple[str, int, str]]:
    import numpy as np

    header, start = _header(path)
    with path.open("rb") as stream:
        for name, entry in header.items():
            (begin, end), digest = entry["data_offsets"], hashlib.sha256()
            stream.seek(start + begin)
            for place in range(begin, end, CHUNK):
                chunk: Any = stream.read(min(CHUNK, end - place))
                if entry["dtype"] == "F16":
                    chunk = np.frombuffer(chunk, np.float16).astype(np.float32)
                elif entry["dtype"] == "BF16":
                    chunk = np.frombuffer(chunk, np.uint16).astype(np.uint32) << 16
                digest.update(chunk)
            yield name, len(entry["shape"]), digest.hexdigest()


def _pickled_digests(path: Path) -> Iterator[tuple[str, int, str]]:
    import torch

    for name, tensor in _unpickled(path).items():
        wide = tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor
        content = wide.detach().flatten().contiguous().view(torch.uint8).numpy()
        yield name, tensor.dim(), hashlib.sha256(content).hexdigest()


def digests(folder: Path, part: Part) -> tuple[str, dict[str, str]]:
    """One for all the tensors, and one for each matrix, whatever the files, the shards and the floating-point type."""
    found = [
        (name, dimensions, digest[:16])
        for path in _files(folder, part)
        for name, dimensions, digest in (_pickled_digests if path.suffix == ".bin" else _safetensors_digests)(path)
        if not CONSTANT.search(name)
    ]
    # A set, since a tied pair is saved once in one format and twice in the other.
    whole = fingerprint(sorted({digest for *_, digest in found}))
    # The few numbers of a vector can be equal by rounding.
    return whole, {name: digest for name, dimensions, digest in found if dimensions > 1}
