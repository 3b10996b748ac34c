"""Files that would take far more memory than they seem to are refused under a cap of 2 GB."""

import gzip
import io
import resource
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from probesweep.errors import ProbesweepError
from probesweep.study.parsing import parse

MEMORY = 2 * 10**9
LONG = "the baker waits here " * 5000
READER = """
import sys
from pathlib import Path
from probesweep.errors import ProbesweepError
from probesweep.study.task_specs import FileTask
from probesweep.tasks.files import read_task_file
try:
    read_task_file(FileTask(name="task", file=sys.argv[1]), Path(sys.argv[1]))
except ProbesweepError as error:
    print(error)
"""


def repeated(unit, count, start=b"", end=b""):
    """A gzip file may have several members, so the long text is never held here."""
    block = gzip.compress(unit * (count // 100), 1)
    return gzip.compress(start) + block * 100 + gzip.compress(end)


def parquet(texts, **options):
    table = pa.table({"text": texts, "label": np.arange(len(texts)) % 2})
    pq.write_table(table, stream := io.BytesIO(), compression="zstd", store_schema=False, **options)
    return stream.getvalue()


def one_text(rows):
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), [LONG])


def workbook(cells, shared=""):
    openpyxl.Workbook().save(empty := io.BytesIO())
    parts = {
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{cells}</sheetData></worksheet>",
        "xl/sharedStrings.xml": f"<sst><si><t>{shared}</t></si></sst>",
    }
    with zipfile.ZipFile(empty) as old, zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as new:
        for name in {*old.namelist(), *parts}:
            new.writestr(name, parts.get(name) or old.read(name))
    return stream.getvalue()


def cell(place, row, kind="n"):
    return f'<row r="{row}"><c r="{place}{row}" t="{kind}"><v>0</v></c></row>'


def open_document(rows, columns):
    value = f'<table:table-cell table:number-columns-repeated="{columns}" office:value-type="string"><text:p>a</text:p>'
    row = f'<table:table-row table:number-rows-repeated="{rows}">{value}</table:table-cell></table:table-row>'
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest></manifest:manifest>")
        archive.writestr("content.xml", f'<office:body><table:table table:name="a">{row}</table:table></office:body>')
    return stream.getvalue()


WORD = b"1\tcat\t_\tNOUN\t_\t_\t0\troot\t_\t_\n\n"
FILES = {
    "packed.csv.gz": lambda: repeated(b"a" * 100, 3 * 10**7),
    "rows.csv.gz": lambda: repeated(b"a,1\n", 45 * 10**6, b"text,label\n"),
    "quoted.csv.gz": lambda: repeated(b'"a",1\n', 3 * 10**7, b"text,label\n"),
    "blank.csv.gz": lambda: repeated(b"\n", 18 * 10**7, b"text,label\n" + b"a,0\nb,1\n" * 30),
    "cells.csv.gz": lambda: repeated(b"ab,", 6 * 10**7, b"text,label\n"),
    "one_text.csv.gz": lambda: repeated(b"cat ", 4 * 10**7, b"text,label\n" + b"a,0\nb,1\n" * 30, b",1\n"),
    "rows.jsonl.gz": lambda: repeated(b'{"text":"a","label":1}\n', 8 * 10**6),
    "rows.json.gz": lambda: repeated(b'{"text":"a","label":1},', 8 * 10**6, b"[", b'{"text":"a"}]'),
    "lists.json.gz": lambda: repeated(b"[],", 6 * 10**7, b'[{"text":[', b"[]]}]"),
    "words.conllu.gz": lambda: repeated(WORD, 5 * 10**6),
    "words.conll.gz": lambda: repeated(b"a B\n\n", 3 * 10**7),
    "wide.conll.gz": lambda: repeated(b"ab " * 200 + b"B\n", 2 * 10**5),
    "repeated.parquet": lambda: parquet(one_text(400_000)),
    "nested.parquet": lambda: parquet(pa.ListArray.from_arrays(np.arange(0, 400_001, 100), one_text(400_000))),
    "shared.xlsx": lambda: workbook("".join(cell("A", row, "s") for row in range(1, 100_000)), LONG),
    "corners.xlsx": lambda: workbook(cell("A", 1) + cell("XFD", 1_000_000)),
    "repeated.ods": lambda: open_document(1_000_000, 90),
}


def under_the_cap():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


# The packed files take seconds each to unpack.
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.sweep] * name.endswith(".gz")) for name in FILES]
)
def test_a_file_that_expands_is_refused_before_the_memory_is_spent(name, tmp_path):
    (tmp_path / name).write_bytes(FILES[name]())
    command = [sys.executable, "-c", READER, name]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, preexec_fn=under_the_cap, check=False)
    assert "limit" in done.stdout, done.stdout[-300:] + done.stderr[-1000:]


@pytest.mark.parametrize("nesting", ["[{}]", "{{a: [{}]}}", "{{<<: [{}]}}"])
def test_aliases_that_expand_are_refused(nesting, tmp_path):
    lines = ["v0: &v0 {a: 1, b: 2}"]
    for depth in range(1, 12):
        lines.append(f"v{depth}: &v{depth} " + nesting.format(", ".join([f"*v{depth - 1}"] * 10)))
    (path := tmp_path / "study.yaml").write_text("\n".join(lines[:3]))
    assert parse(path)[0]["v0"] == {"a": 1, "b": 2}
    path.write_text("\n".join(lines))
    with pytest.raises(ProbesweepError, match="more than 1,000,000 values"):
        parse(path)
