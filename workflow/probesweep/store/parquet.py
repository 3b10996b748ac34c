"""Parquet files with a checksum of every byte, and schemas from Python types.

Parquet's own checksums cover the pages, but not the footer, which says how to read them.
"""

import io
import os
import zlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, NewType, get_args, get_origin, get_type_hints

from probesweep.atomic import replacing
from probesweep.formats import FORMAT_KEY, FORMAT_VERSION

if TYPE_CHECKING:
    import pyarrow as pa

# A table's columns, each with its Python type. Declaring them needs no pyarrow, which planning does not import.
Columns = Mapping[str, Any]
Float32 = NewType("Float32", float)

CHECKSUM_MARK = b"probesweep-crc32:"
BLANK_CHECKSUM = b"00000000"


@cache
def columns_of(row_type: type) -> Columns:
    """A column for each field of a dataclass or TypedDict."""
    return get_type_hints(row_type)


def schema_of(columns: Columns) -> "pa.Schema":
    import pyarrow as pa

    return pa.schema([(name, _arrow_type(hint)) for name, hint in columns.items()])


def _arrow_type(hint: Any) -> Any:
    import pyarrow as pa

    if get_origin(hint) is UnionType:
        (hint,) = set(get_args(hint)) - {NoneType}
    if get_origin(hint) is list:
        return pa.list_(_arrow_type(get_args(hint)[0]))
    plain = {
        int: pa.int64(),
        float: pa.float64(),
        Float32: pa.float32(),
        bool: pa.bool_(),
        str: pa.string(),
        bytes: pa.binary(),
    }
    return plain.get(hint) or pa.struct(schema_of(columns_of(hint)))


def _checksum(content: bytes, start: int) -> bytes:
    """The CRC-32 of everything but the eight digits at `start`, where it is stored."""
    view = memoryview(content)
    return b"%08x" % zlib.crc32(view[start + len(BLANK_CHECKSUM) :], zlib.crc32(view[:start]))


def checksum_matches(content: bytes) -> bool:
    start = content.rfind(CHECKSUM_MARK) + len(CHECKSUM_MARK)
    return start >= len(CHECKSUM_MARK) and content[start : start + len(BLANK_CHECKSUM)] == _checksum(content, start)


def is_intact(path: Path) -> bool:
    """Whether the file exists and passes its checksum."""
    return path.is_file() and checksum_matches(path.read_bytes())


def has_footer(path: Path) -> bool:
    """Whether the file exists and is not cut short. This is cheap enough for thousands of files."""
    try:
        with path.open("rb", buffering=0) as stream:
            return stream.seek(-4, os.SEEK_END) > 8 and stream.read() == b"PAR1"
    except OSError:
        return False


def write_parquet(
    path: Path, table: "pa.Table | pa.RecordBatchReader", metadata: Mapping[str, str] | None = None, **options: Any
) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = table.schema.with_metadata({FORMAT_KEY: str(FORMAT_VERSION), **(metadata or {})})
    buffer = io.BytesIO()
    with pq.ParquetWriter(buffer, schema, compression="zstd", **options) as writer:
        for part in [table] if isinstance(table, pa.Table) else table:
            writer.write(part)
        writer.add_key_value_metadata({"probesweep_seal": (CHECKSUM_MARK + BLANK_CHECKSUM).decode()})
    content = buffer.getvalue()
    start = content.rfind(CHECKSUM_MARK) + len(CHECKSUM_MARK)
    with replacing(path) as scratch:
        scratch.write_bytes(content[:start] + _checksum(content, start) + content[start + len(BLANK_CHECKSUM) :])
