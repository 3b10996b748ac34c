"""Scored cells: Parquet files with a row a layer, named `<task>.<measure>.<layers as a hex mask>.parquet`.

The name says what a file holds, so that planning needs one listing a checkpoint and no Parquet reader.
"""

import io
import json
import os
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from probesweep.atomic import replacing
from probesweep.formats import FORMAT_KEY, FORMAT_VERSION, DamagedFileError, check_format

if TYPE_CHECKING:
    import pyarrow as pa

    from probesweep.probes.score import Score

CELL_FILE = re.compile(r"([0-9a-f]{24})\.([0-9a-f]{24})\.([0-9a-f]+)\.parquet")


def is_whole_parquet(path: Path) -> bool:
    try:
        with path.open("rb", buffering=0) as stream:
            return stream.seek(-4, os.SEEK_END) > 8 and stream.read() == b"PAR1"
    except OSError:
        return False


class CellFolder:
    """The cells of one checkpoint, as they were when this was made."""

    def __init__(self, folder: Path) -> None:
        self._files: dict[tuple[str, str], list[tuple[Path, int]]] = defaultdict(list)
        for path in sorted(folder.iterdir()) if folder.is_dir() else ():
            if match := CELL_FILE.fullmatch(path.name):
                self._files[match[1], match[2]].append((path, int(match[3], 16)))

    def layers(self, task: str, measure: str) -> dict[int, Path]:
        """The file that holds each finished layer."""
        return {
            layer: path
            for path, mask in self._files.get((task, measure), ())
            if is_whole_parquet(path)
            for layer in range(mask.bit_length())
            if mask >> layer & 1
        }


@cache
def cell_schema() -> "pa.Schema":
    import pyarrow as pa

    def columns(whole: str, real: str) -> list[tuple[str, Any]]:
        return [(name, pa.int64()) for name in whole.split()] + [(name, pa.float64()) for name in real.split()]

    held_out = "accuracy f1_macro f1_weighted qwk"
    code = "codelength compression compression_prior compression_nats"
    return pa.schema(
        [
            *columns("layer n n_classes", f"{code} {held_out} accuracy_prior"),
            ("blocks", pa.list_(pa.struct(columns("block train_rows rows", "bits")))),
            ("folds", pa.list_(pa.struct(columns("fold rows", held_out)))),
        ]
    )


def write_cells(folder: Path, task: str, measure: str, scores: Mapping[int, "Score"], record: dict[str, Any]) -> None:
    import pyarrow.json
    import pyarrow.parquet as pq

    # By way of JSON, since building a table from Python values makes pyarrow import pandas.
    lines = "\n".join(json.dumps({"layer": n, **asdict(scores[n])}, allow_nan=False) for n in sorted(scores))
    table = pyarrow.json.read_json(
        io.BytesIO(lines.encode()),
        read_options=pyarrow.json.ReadOptions(use_threads=False),
        parse_options=pyarrow.json.ParseOptions(explicit_schema=cell_schema(), unexpected_field_behavior="ignore"),
    )
    table = table.replace_schema_metadata({FORMAT_KEY: str(FORMAT_VERSION), "record": json.dumps(record)})
    mask = sum(1 << layer for layer in scores)
    with replacing(folder / f"{task}.{measure}.{mask:x}.parquet") as scratch:
        pq.write_table(table, scratch, write_page_checksum=True, write_statistics=False, use_dictionary=False)


def read_cells(path: Path) -> tuple["pa.Table", dict[str, Any]]:
    """The rows, and the record of how they were made."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    content = path.read_bytes()
    try:
        table = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True).read(use_threads=False)
        metadata = table.schema.metadata or {}
        check_format(path, metadata[FORMAT_KEY.encode()])
        return table.cast(cell_schema()), json.loads(metadata[b"record"])
    except (OSError, ValueError, KeyError, pa.ArrowException) as error:
        path.unlink(missing_ok=True)
        raise DamagedFileError(f"{path} was damaged, and is now deleted. Run again to remake it.") from error
