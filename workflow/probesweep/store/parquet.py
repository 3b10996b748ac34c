"""Parquet files with a checksum of their every byte, and the columns that a dataclass declares.

Parquet's own checksums cover the pages, but not the footer, which says how to read them.
"""

import io
import os
import zlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, get_args, get_origin, get_type_hints

from probesweep.atomic import replacing
from probesweep.formats import FORMAT_KEY, FORMAT_VERSION

if TYPE_CHECKING:
    import pyarrow as pa

SEAL = b"probesweep-crc32:"
BLANK = b"00000000"


def _crc(content: bytes, start: int) -> bytes:
    """Of all but the eight digits at `start`."""
    view = memoryview(content)
    return b"%08x" % zlib.crc32(view[start + len(BLANK) :], zlib.crc32(view[:start]))


def is_sealed(content: bytes) -> bool:
    start = content.rfind(SEAL) + len(SEAL)
    return start >= len(SEAL) and content[start : start + len(BLANK)] == _crc(content, start)


def is_intact(path: Path) -> bool:
    return path.is_file() and is_sealed(path.read_bytes())


def is_whole(path: str | Path) -> bool:
    """Whether the file is there and not cut short. Cheap enough for thousands of files."""
    try:
        with Path(path).open("rb", buffering=0) as stream:
            return stream.seek(-4, os.SEEK_END) > 8 and stream.read() == b"PAR1"
    except OSError:
        return False


def write_parquet(path: Path, table: "pa.Table", metadata: Mapping[str, str] | None = None, **options: Any) -> None:
    import pyarrow.parquet as pq

    table = table.replace_schema_metadata({FORMAT_KEY: str(FORMAT_VERSION), **(metadata or {})})
    with pq.ParquetWriter(buffer := io.BytesIO(), table.schema, compression="zstd", **options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"probesweep_seal": (SEAL + BLANK).decode()})
    content = buffer.getvalue()
    start = content.rfind(SEAL) + len(SEAL)
    with replacing(path) as scratch:
        scratch.write_bytes(content[:start] + _crc(content, start) + content[start + len(BLANK) :])


@cache
def columns_of(declaration: type) -> "pa.Schema":
    """A column for each field of a dataclass or TypedDict."""
    import pyarrow as pa

    plain = {int: pa.int64(), float: pa.float64(), bool: pa.bool_(), str: pa.string(), bytes: pa.binary()}

    def column_type(hint: Any) -> Any:
        if get_origin(hint) is UnionType:
            (hint,) = set(get_args(hint)) - {NoneType}
        if get_origin(hint) is list:
            return pa.list_(column_type(get_args(hint)[0]))
        return plain.get(hint) or pa.struct(columns_of(hint))

    return pa.schema([(name, column_type(hint)) for name, hint in get_type_hints(declaration).items()])
