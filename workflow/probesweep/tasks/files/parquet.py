"""Parquet."""

import io
import json
from typing import Any

from probesweep.tasks.files import limits
from probesweep.tasks.files.source import Source
from probesweep.tasks.files.table import Grid, Row, Typed


def read_parquet(source: Source, data: bytes) -> Grid:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(io.BytesIO(data))
        rows, groups = file.metadata.num_rows, map(file.metadata.row_group, range(file.num_row_groups))
        size = sum(group.total_byte_size for group in groups)
        limits.check(source, rows=rows, cells=rows * file.metadata.num_columns, bytes=size)
        table = file.read(use_threads=False)
        limits.check(source, bytes=table.nbytes)
        features = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features")
        columns = [_cells(table.column(n), (features or {}).get(name)) for n, name in enumerate(table.column_names)]
    except (pa.ArrowException, OSError, ValueError) as error:
        raise source.error(f"this Parquet file cannot be read ({error}). Write or copy it again.") from None
    cells = (Row(number, list(row)) for number, row in enumerate(zip(*columns, strict=True), start=1))
    return Grid(source, cells, "row", table.column_names)


def _cells(column: Any, feature: Any) -> list[Any]:
    import pyarrow as pa

    try:
        values = column.cast(pa.large_string()).to_pylist()
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        if "float" in str(column.type) or "double" in str(column.type):
            return [()] * len(column)  # Vectors are of no use to a task, and large.
        # The Hub's data sets number their tags, and keep the names beside them.
        tags = feature.get("feature") if isinstance(feature, dict) else None
        names: dict[Any, Any] = dict(enumerate(tags.get("names", ()))) if isinstance(tags, dict) else {}
        cells = ["" if cell is None else cell for cell in column.to_pylist()]
        return [[names.get(tag, tag) for tag in cell] for cell in cells] if names else cells
    if "string" in str(column.type) or "binary" in str(column.type):
        return [value or "" for value in values]
    return ["" if value in (None, "nan") else Typed(value) for value in values]
