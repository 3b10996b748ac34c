"""Opening a task file and choosing its reader. The content decides the format, since files are often misnamed."""

import io
import re
import zipfile
from pathlib import Path

from probesweep.tasks.files.columns import table_from_grid
from probesweep.tasks.files.delimited import read_delimited
from probesweep.tasks.files.structured import read_json, read_parquet
from probesweep.tasks.files.table import LIMITS, InputFile, TaskTable, quoted, quoted_list, unix_line_ends
from probesweep.tasks.files.token_lines import has_token_lines, read_token_lines
from probesweep.tasks.files.treebank import is_treebank, read_treebank
from probesweep.tasks.files.workbooks import read_workbook

_ZIP_MAGIC = b"PK\x03\x04"
_XLS_MAGIC = b"\xd0\xcf\x11\xe0"
_NOT_A_MEMBER = re.compile(r"/$|^__MACOSX/|\.DS_Store$")  # folders, and what macOS adds to an archive
_JSON_NAME = re.compile(r"\.(json|jsonl|ndjson)(\.(gz|bz2|xz|zst|zip))?$", re.IGNORECASE)
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_MISTAKEN_FOR_ASCII = ("hz", "utf-7")
_BOM_ENCODINGS = ("utf-8-sig", "utf-16", "utf-32")  # chardet reports these only for a byte-order mark


def read_table(file: InputFile) -> TaskTable:
    data = _read_decompressed(file)
    if data.startswith(b"version https://git-lfs"):
        raise file.error("it is a Git LFS pointer. Fetch the data with `git lfs pull`.")
    if data.startswith(b"PAR1"):
        return table_from_grid(read_parquet(file, data))
    if data.startswith((_ZIP_MAGIC, _XLS_MAGIC)):
        return table_from_grid(read_workbook(file, data))
    as_written = _decode(file, data)
    del data
    text = unix_line_ends(as_written)
    if _JSON_NAME.search(file.path) or _JSON_START.match(text):
        return table_from_grid(read_json(file, text))
    if is_treebank(file, text):
        return read_treebank(file, text)
    if has_token_lines(file, text):
        return read_token_lines(file, text)
    return table_from_grid(read_delimited(file, as_written))


def _read_decompressed(file: InputFile) -> bytes:
    from xopen import xopen

    path = Path(file.path)
    try:
        if path.exists() and not path.is_file():
            raise OSError("this is not a file")
        with xopen(path, "rb", threads=0) as stream:
            data: bytes = stream.read(LIMITS["bytes"] + 1)
        size = len(data)
        if data.startswith(_ZIP_MAGIC) and size <= LIMITS["bytes"]:
            archive = zipfile.ZipFile(io.BytesIO(data))
            size = sum(member.file_size for member in archive.infolist())
            names = [name for name in archive.namelist() if not _NOT_A_MEMBER.search(name)]
            is_workbook = "[Content_Types].xml" in names or "mimetype" in names
            if not is_workbook and size <= LIMITS["bytes"]:
                if len(names) != 1:
                    raise OSError(f"the archive holds {quoted_list(names, 5)}; unpack it and name one file")
                data = archive.read(names[0])
    except Exception as error:  # Each decompressor has its own exception types.
        raise file.error(f"cannot open it ({getattr(error, 'strerror', None) or error}).") from None
    file.check_limits(bytes=size)
    return data


def _decode(file: InputFile, data: bytes) -> str:
    import chardet

    detected = chardet.detect(
        data, max_bytes=len(data) + 1, compat_names=False, prefer_superset=True, exclude_encodings=_MISTAKEN_FOR_ASCII
    )["encoding"]
    given = file.spec.encoding
    encoding = detected if detected in _BOM_ENCODINGS else given or detected
    if encoding is None:
        raise file.error("this is neither text, a workbook nor Parquet. If it is text, set `encoding`.")
    try:
        # DOS programs end a file with \x1a.
        text = data.decode(encoding).lstrip("\ufeff").removesuffix("\x1a")
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        message = f"this is not valid {encoding}. Retype the line, or set the right `encoding`."
        raise file.error(message, file.location(line)) from None
    if "\0" in text:
        location = file.location_in(text, text.index("\0"))
        raise file.error("this is not text: it holds a zero byte. Check `encoding`.", location)

    is_uncertain = not encoding.lower().startswith("utf") and (not given or detected == "utf-8")
    if is_uncertain and not text.isascii() and (non_ascii := re.search(r"\w*[^\0-\x7f][^\r\n]*", text)):
        if given:
            advice = "It looks like UTF-8: if so, remove `encoding`."
        else:
            advice = f"If that is right, add `encoding: {encoding}`. If not, name the right one."
        location = file.location_in(text, non_ascii.start())
        file.warn(f"it is read as {encoding}, which gives {quoted(non_ascii[0])}. {advice}", location)
    return text
