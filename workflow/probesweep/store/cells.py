"""Cell files: Parquet with a row for each layer, named `<task>.<measure>.<layers as a hex bit mask>.parquet`.

A cell is what one probe or analysis gives for one checkpoint, task and layer. The file's name says which layers it
holds, so planning needs only a folder listing and no Parquet reader.
"""

import base64
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from probesweep.formats import FORMAT_KEY, check_format, set_aside
from probesweep.store.parquet import CHECKSUM_MARK, checksum_matches, columns_of, schema_of, write_parquet

if TYPE_CHECKING:
    import pyarrow as pa

FORMAT_1_COLUMNS = 14


def layers_in(path: Path) -> list[int]:
    mask = int(path.name.split(".")[2], 16)
    return [layer for layer in range(mask.bit_length()) if mask >> layer & 1]


def newest_file_by_layer(files: Iterable[Path]) -> dict[int, Path]:
    """Two files can hold the same layer after a forced run."""
    files = list(files)
    if len(files) > 1:
        files.sort(key=lambda path: path.stat().st_mtime)
    newest = {}
    for path in files:
        for layer in layers_in(path):
            newest[layer] = path
    return newest


def write_cells(stem: Path, cells: Mapping[int, Any], record: dict[str, Any]) -> None:
    """`cells` are dataclasses by layer, whose fields become the columns. `record` says how they were made."""
    import pyarrow as pa

    layers = sorted(cells)
    cell_type: type = type(cells[layers[0]])
    schema = schema_of(columns_of(cell_type))
    table = pa.Table.from_pylist([asdict(cells[layer]) for layer in layers], schema).add_column(0, "layer", [layers])
    mask = sum(1 << layer for layer in layers)
    path = stem.with_name(f"{stem.name}.{mask:x}.parquet")
    write_parquet(path, table, {"record": json.dumps(record)}, write_statistics=False, use_dictionary=False)


def read_cells(path: Path) -> tuple["pa.Table", dict[str, Any]]:
    """The rows, with the columns that they had when they were written, and the record of how they were made."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    content = path.read_bytes()
    has_checksum = CHECKSUM_MARK in content
    if has_checksum and not checksum_matches(content):
        raise set_aside(path)
    try:
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        version = file.metadata.metadata[FORMAT_KEY.encode()]
        check_format(path, version)
        table = file.read(use_threads=False)
        record = json.loads(file.metadata.metadata[b"record"])
        is_checked = _is_sound_format_1(file, table) if int(version) == 1 else has_checksum
        if is_checked and table["layer"].to_pylist() == layers_in(path):
            return table.replace_schema_metadata(), record
    except (OSError, ValueError, KeyError, TypeError, AttributeError, pa.ArrowException) as error:
        raise set_aside(path) from error
    raise set_aside(path)


def _is_sound_format_1(file: Any, table: "pa.Table") -> bool:
    """Format 1 has checksums only for its pages, so the rest of the file is checked for consistency."""
    import pyarrow as pa

    # The footer holds the column names and the record twice.
    footer = file.metadata.metadata
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(footer[b"ARROW:schema"], validate=True)))
    if not (schema.equals(table.schema) and schema.metadata.items() <= footer.items()):
        return False
    # A wrong offset would read another column's page, and that page's checksum would match.
    columns = [file.metadata.row_group(0).column(n) for n in range(file.metadata.num_columns)]
    for column, following in pairwise(columns):
        if column.data_page_offset + column.total_compressed_size != following.data_page_offset:
            return False
    return len(schema) == FORMAT_1_COLUMNS and all(_is_complete(row) for row in table.to_pylist())


def _is_complete(row: dict[str, Any]) -> bool:
    """A damaged page header makes values null or lists shorter."""
    blocks = row["blocks"]
    optional = ("qwk",) if blocks else ("qwk", "codelength", "compression")
    for part in (row, *blocks, *row["folds"]):
        for name, value in part.items():
            if value is None and not name.startswith(optional):
                return False
    return math.isclose(sum(block["bits"] for block in blocks), row["codelength"] or 0)
