"""One safetensors file for each checkpoint and task, with one tensor a layer."""

import json
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from probesweep.atomic import replacing
from probesweep.formats import FORMAT_KEY, FORMAT_VERSION, DamagedFileError, check_format

if TYPE_CHECKING:
    from probesweep.probes.cell import Floats

LONGEST_HEADER = 10**7


def write_embeddings(path: Path, vectors: "Floats", extraction: dict[str, Any]) -> None:
    from safetensors.numpy import save_file

    metadata = {
        FORMAT_KEY: str(FORMAT_VERSION),
        "extraction": json.dumps(extraction),
        "crc32": json.dumps([zlib.crc32(layer.data) for layer in vectors]),
    }
    with replacing(path) as scratch:
        # safetensors writes owner-only files, and a store may be shared within a group.
        scratch.touch()
        mode = scratch.stat().st_mode
        save_file({f"layer_{index}": layer for index, layer in enumerate(vectors)}, scratch, metadata)
        scratch.chmod(mode)


def whole_metadata(path: Path) -> dict[str, str] | None:
    """The metadata, if the file is there and as long as its header says. Cheap enough for planning."""
    try:
        with path.open("rb") as stream:
            length = min(int.from_bytes(stream.read(8), "little"), LONGEST_HEADER)
            header = json.loads(stream.read(length))
        metadata: dict[str, str] = header.pop("__metadata__")
        size = 8 + length + max(tensor["data_offsets"][1] for tensor in header.values())
        if size != path.stat().st_size:
            return None
    except (FileNotFoundError, ValueError, KeyError):
        return None
    check_format(path, metadata.get(FORMAT_KEY))
    return metadata


class Embeddings:
    def __init__(self, path: Path) -> None:
        metadata = whole_metadata(path)
        if metadata is None:
            raise DamagedFileError(f"{path} is missing or cut short. Run again to remake it.")
        self.path = path
        self.extraction: dict[str, Any] = json.loads(metadata["extraction"])
        self._checksums = json.loads(metadata["crc32"])

    def layer(self, index: int) -> "Floats":
        """Reads only that layer from disk."""
        from safetensors import safe_open

        with safe_open(self.path, framework="numpy") as file:
            vectors: Floats = file.get_tensor(f"layer_{index}")
        if zlib.crc32(vectors.data) != self._checksums[index]:
            self.path.unlink(missing_ok=True)
            raise DamagedFileError(f"{self.path} was damaged, and is now deleted. Run again to remake it.")
        return vectors
