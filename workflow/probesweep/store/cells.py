"""Cells: Parquet files with a row a layer, named `<task>.<measure>.<layers as a hex mask>.parquet`.

The name says what a file holds, so that planning needs one listing a checkpoint and no Parquet reader.
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from probesweep.formats import FORMAT_KEY, check_format, set_aside
from probesweep.store.parquet import SEAL, columns_of, is_sealed, is_whole, write_parquet

if TYPE_CHECKING:
    import pyarrow as pa

CELL_FILE = re.compile(r"([0-9a-f]{24})\.([0-9a-f]{24})\.([0-9a-f]+)\.parquet")


def mask_of(layers: Iterable[int]) -> int:
    return sum(1 << layer for layer in layers)


def layers_in(mask: int) -> list[int]:
    return [layer for layer in range(mask.bit_length()) if mask >> layer & 1]


class CellFolder:
    """The cells of one encoder, as they were when this was made. With `since`, only those written from then on."""

    def __init__(self, folder: Path, since: float = 0) -> None:
        self._files: dict[tuple[str, str], list[tuple[Path, int]]] = defaultdict(list)
        for path in sorted(folder.iterdir()) if folder.is_dir() else ():
            if (match := CELL_FILE.fullmatch(path.name)) and (not since or path.stat().st_mtime >= since):
                self._files[match[1], match[2]].append((path, int(match[3], 16)))

    def layers(self, task: str, measure: str) -> dict[int, Path]:
        """The file that holds each finished layer: the newest, where a forced run has made a second."""
        files = [(path, mask) for path, mask in self._files.get((task, measure), ()) if is_whole(path)]
        if len(files) > 1:
            files.sort(key=lambda file: file[0].stat().st_mtime)
        return {layer: path for path, mask in files for layer in layers_in(mask)}


def write_cells(folder: Path, task: str, measure: str, results: Mapping[int, Any], record: dict[str, Any]) -> None:
    """`results` are dataclasses, by layer. Their fields are the columns."""
    import pyarrow as pa

    layers = sorted(results)
    declaration: type = type(results[layers[0]])
    table = pa.Table.from_pylist([asdict(results[n]) for n in layers], columns_of(declaration))
    path = folder / f"{task}.{measure}.{mask_of(layers):x}.parquet"
    table = table.add_column(0, "layer", [layers])
    write_parquet(path, table, {"record": json.dumps(record)}, write_statistics=False, use_dictionary=False)


def _is_as_format_1_wrote_it(file: Any, table: "pa.Table") -> bool:
    """It has no seal. But its footer holds the names and the record twice."""
    import base64

    import pyarrow as pa

    footer = file.metadata.metadata
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(footer[b"ARROW:schema"], validate=True)))
    is_declared = schema.equals(table.schema) and schema.metadata.items() <= footer.items() and len(schema) == 14
    # A wrong offset would read another column's page, checksum and all.
    columns = [file.metadata.row_group(0).column(n) for n in range(file.metadata.num_columns)]
    is_in_order = all(a.data_page_offset + a.total_compressed_size == b.data_page_offset for a, b in pairwise(columns))
    return bool(is_declared) and is_in_order and all(map(_is_complete, table.to_pylist()))


def _is_complete(row: dict[str, Any]) -> bool:
    """Page headers have no checksum. A wrong one reads as nulls or as a shorter list."""
    blocks, folds = row["blocks"], row["folds"]
    optional = ("qwk",) if blocks else ("qwk", "codelength", "compression")
    if any(v is None and not name.startswith(optional) for part in (row, *blocks, *folds) for name, v in part.items()):
        return False
    return math.isclose(sum(block["bits"] for block in blocks), row["codelength"] or 0)


def read_cells(path: Path) -> tuple["pa.Table", dict[str, Any]]:
    """The rows, with the columns that they had when written, and the record of how they were made."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    content = path.read_bytes()
    if SEAL in content and not is_sealed(content):
        raise set_aside(path)
    try:
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        check_format(path, version := file.metadata.metadata[FORMAT_KEY.encode()])
        table, record = file.read(use_threads=False), json.loads(file.metadata.metadata[b"record"])
        checked = _is_as_format_1_wrote_it(file, table) if int(version) == 1 else SEAL in content
        if checked and table["layer"].to_pylist() == layers_in(int(path.name.split(".")[2], 16)):
            return table.replace_schema_metadata(), record
    except (OSError, ValueError, KeyError, TypeError, AttributeError, pa.ArrowException) as error:
        raise set_aside(path) from error
    raise set_aside(path)
