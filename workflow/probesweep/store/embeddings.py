"""One safetensors file for each encoder and set of examples, with one tensor a layer."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from probesweep.atomic import replacing
from probesweep.formats import FORMAT_KEY, FORMAT_VERSION, DamagedFileError, check_format, set_aside

if TYPE_CHECKING:
    from probesweep.probes.probe_input import Floats

LONGEST_HEADER = 10**7
# The header comes first in the file but is known last. The format lets it be padded with spaces.
HEADER_BYTES, HEADER_BYTES_PER_LAYER = 20480, 128


class EmbeddingsWriter:
    """Writes the examples a window at a time, which the safetensors library cannot do."""

    def __init__(self, stream: BinaryIO, layers: int, examples: int, width: int) -> None:
        self.extraction: dict[str, Any] = {}
        self._stream, self._shape = stream, [examples, width]
        self._layer_bytes, self._written = 4 * examples * width, 0
        self._start = HEADER_BYTES + HEADER_BYTES_PER_LAYER * layers
        self._checksums = [0] * layers

    def add(self, window: "Floats") -> None:
        """`window` is layers x examples x width."""
        for index, (layer, checksum) in enumerate(zip(window, self._checksums, strict=True)):
            content = layer.astype("<f4", order="C", copy=False).data
            self._stream.seek(self._start + index * self._layer_bytes + self._written)
            self._stream.write(content)
            self._checksums[index] = zlib.crc32(content, checksum)
        self._written += 4 * window[0].size

    def finish(self) -> None:
        size = self._layer_bytes
        metadata = {"extraction": json.dumps(self.extraction), "crc32": json.dumps(self._checksums)}
        header: dict[str, Any] = {"__metadata__": metadata | {FORMAT_KEY: str(FORMAT_VERSION)}}
        header["__metadata__"]["extraction_crc32"] = str(zlib.crc32(metadata["extraction"].encode()))
        for n in range(len(self._checksums)):
            header[f"layer_{n}"] = {"dtype": "F32", "shape": self._shape, "data_offsets": [n * size, (n + 1) * size]}
        text = json.dumps(header).encode().ljust(self._start - 8)
        if self._written != size or len(text) > self._start - 8:
            raise ValueError("The vectors or their header do not fit the room that was left for them.")
        self._stream.seek(0)
        self._stream.write(len(text).to_bytes(8, "little") + text)


@contextmanager
def writing_embeddings(path: Path, layers: int, examples: int, width: int) -> Iterator[EmbeddingsWriter]:
    with replacing(path) as scratch, scratch.open("wb") as stream:
        yield (writer := EmbeddingsWriter(stream, layers, examples, width))
        writer.finish()


def read_header(path: Path) -> dict[str, str] | None:
    """None if the file is missing, or is not as long as its header says. This is cheap enough for planning."""
    try:
        with path.open("rb") as stream:
            length = min(int.from_bytes(stream.read(8), "little"), LONGEST_HEADER)
            header, status = json.loads(stream.read(length)), os.fstat(stream.fileno())
        metadata: dict[str, str] = header.pop("__metadata__")
        size = 8 + length + max(tensor["data_offsets"][1] for tensor in header.values())
        if size != status.st_size:
            return None
        check_format(path, metadata.get(FORMAT_KEY))
    except (FileNotFoundError, ValueError, KeyError):
        return None
    return metadata


class Embeddings:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        if (metadata := read_header(self.path)) is None:
            raise DamagedFileError(f"{self.path} is missing or cut short. Run again to remake it.")
        try:
            self.extraction: dict[str, Any] = json.loads(metadata["extraction"])
            self.checksums: list[int] = json.loads(metadata["crc32"])
        except (ValueError, KeyError) as error:
            raise set_aside(self.path) from error
        # Format 1 has no checksum of the record.
        if metadata.get("extraction_crc32") not in (None, str(zlib.crc32(metadata["extraction"].encode()))):
            raise set_aside(self.path)

    def layer(self, index: int) -> "Floats":
        """Reads only that layer from disk."""
        from safetensors import SafetensorError, safe_open

        try:
            with safe_open(self.path, framework="numpy") as file:
                vectors: Floats = file.get_tensor(f"layer_{index}")
        except FileNotFoundError as error:
            raise DamagedFileError(f"{self.path} was damaged or deleted. Run again to remake it.") from error
        except SafetensorError as error:
            raise set_aside(self.path) from error
        if vectors.dtype != "float32" or zlib.crc32(vectors.data) != self.checksums[index]:
            raise set_aside(self.path)
        return vectors
