"""A `probe` job's output: one Parquet file with the scores of all its cells, each under its fingerprints."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from probesweep.formats import FORMAT_KEY, check_format
from probesweep.probes.score import Score
from probesweep.store.cells import CellFolder, read_cells
from probesweep.store.jobs import ProbeJob
from probesweep.store.layout import Store
from probesweep.store.parquet import columns_of, is_sealed, write_parquet

NAMES = ("encoder", "task", "measure")
SCHEMA = pa.schema([*((name, pa.string()) for name in (*NAMES, "record")), ("layer", pa.int64()), *columns_of(Score)])


def _conformed(table: pa.Table) -> pa.Table:
    """A column that a file was written without is null."""
    columns = [table[f.name] if f.name in table.column_names else pa.nulls(len(table), f.type) for f in SCHEMA]
    return pa.table(columns, names=SCHEMA.names).cast(SCHEMA)


def _from_store(path: Path, encoder: str, task: str, measure: str) -> pa.Table:
    table, record = read_cells(path)
    for name, value in zip((*NAMES, "record"), (encoder, task, measure, json.dumps(record)), strict=True):
        table = table.append_column(name, pa.repeat(value, len(table)))
    return _conformed(table)


def write_gathered(path: Path, job: ProbeJob) -> None:
    tables, measures = [SCHEMA.empty_table()], {measure.fingerprint for measure in job.measures}
    for cells in job.cells:
        stored, task = CellFolder(job.store.cells(cells.encoder)), job.tasks[cells.task].fingerprint
        for measure in (measure for measure in cells.layers if measure in measures):
            files = {n: file for n, file in stored.layers(task, measure).items() if n in cells.layers[measure]}
            for file in dict.fromkeys(files.values()):
                table = _from_store(file, cells.encoder, task, measure)
                tables.append(table.filter([files.get(layer) == file for layer in table["layer"].to_pylist()]))
    write_parquet(path, pa.concat_tables(tables).combine_chunks())


class Scores:
    """Finds a cell in the jobs' outputs, or else in the store."""

    def __init__(self, store: Store, outputs: Iterable[Path]) -> None:
        self._store, self._tables = store, [SCHEMA.empty_table()]
        self._rows: dict[tuple[str, ...], dict[int, int]] = defaultdict(dict)
        self._records: list[dict[str, Any]] = []
        for path in outputs:
            if is_sealed(content := path.read_bytes()):
                file = pq.ParquetFile(pa.BufferReader(content))
                check_format(path, file.metadata.metadata[FORMAT_KEY.encode()])
                self._add(_conformed(file.read()))

    def _add(self, table: pa.Table, only: Iterable[int] | None = None) -> None:
        self._tables.append(table)
        records = {text: json.loads(text) for text in table["record"].unique().to_pylist()}
        for *names, text, layer in zip(*table.select(range(5)).to_pydict().values(), strict=True):
            if only is None or layer in only:
                self._rows[tuple(names)][layer] = len(self._records)
            self._records.append(records[text])

    def find(self, encoder: str, task: str, measure: str, layers: list[int]) -> dict[int, int]:
        """The number of each layer's row, for those that are finished."""
        rows = self._rows[encoder, task, measure]
        if lacking := set(layers) - rows.keys():
            files = CellFolder(self._store.cells(encoder)).layers(task, measure)
            for file in {files[layer] for layer in lacking & files.keys()}:
                self._add(_from_store(file, encoder, task, measure), {n for n in lacking if files.get(n) == file})
        return {layer: rows[layer] for layer in layers if layer in rows}

    def record(self, row: int) -> dict[str, Any]:
        return self._records[row]

    def take(self, rows: list[int]) -> pa.Table:
        return pa.concat_tables(self._tables).select(columns_of(Score).names).take(rows)
