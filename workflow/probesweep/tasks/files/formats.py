"""Which reader a file needs. Its content decides, since files are often misnamed."""

import re
import stat

from probesweep.tasks.files import limits
from probesweep.tasks.files.decoding import decode
from probesweep.tasks.files.delimited import read_delimited
from probesweep.tasks.files.json_records import read_json
from probesweep.tasks.files.parquet import read_parquet
from probesweep.tasks.files.source import Source
from probesweep.tasks.files.table import Table
from probesweep.tasks.files.workbook import read_workbook

_BINARY_READERS = {b"PAR1": read_parquet, b"PK\x03\x04": read_workbook}
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "it is an old or password-protected workbook. Save it as plain xlsx or as CSV.",
    b"\x1f\x8b": "it is compressed. Unpack it first.",
    b"\xfd7zXZ": "it is compressed. Unpack it first.",
    b"ARROW1": "it is an Arrow file. Save it as Parquet.",
    b"version https://git-lfs": "it is a Git LFS pointer. Fetch the data with `git lfs pull`.",
}
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')


def read_table(source: Source) -> Table:
    data = _read_bytes(source)
    for signature, read in _BINARY_READERS.items():
        if data.startswith(signature):
            return read(source)
    for signature, message in _UNSUPPORTED.items():
        if data.startswith(signature):
            raise source.error(message)
    text = decode(source, data)
    if source.path.suffix.lower() in _JSON_SUFFIXES or _JSON_START.match(text):
        return read_json(source, text)
    return read_delimited(source, text)


def _read_bytes(source: Source) -> bytes:
    try:
        status = source.path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise source.error("this is not a file. Give the path of one file with all the rows.")
        limits.check_bytes(source, status.st_size, "its size")
        return source.path.read_bytes()
    except OSError as error:
        raise source.error(f"cannot open it ({error.strerror}). Check the path and its permissions.") from None
