"""From a path to a table. The content decides the format, since files are often misnamed."""

import io
import re
import zipfile
from pathlib import Path

from probesweep.tasks.files import limits
from probesweep.tasks.files.delimited import read_delimited
from probesweep.tasks.files.header import read_grid
from probesweep.tasks.files.json_records import read_json
from probesweep.tasks.files.parquet import read_parquet
from probesweep.tasks.files.source import Source, listed, shown
from probesweep.tasks.files.table import Table, unix_line_ends
from probesweep.tasks.files.token_lines import has_token_lines, read_token_lines
from probesweep.tasks.files.treebank import is_treebank, read_treebank
from probesweep.tasks.files.workbook import read_workbook

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_LIKE_ASCII = ("hz", "utf-7")
_JSON_NAME = re.compile(r"\.(json|jsonl|ndjson)(\.(gz|bz2|xz|zst|zip))?$", re.IGNORECASE)
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')


def read_table(source: Source) -> Table:
    data = _unpacked(source)
    if data.startswith(b"version https://git-lfs"):
        raise source.error("it is a Git LFS pointer. Fetch the data with `git lfs pull`.")
    if data.startswith(b"PAR1"):
        return read_grid(read_parquet(source, data))
    if data.startswith((_ZIP, _OLD_EXCEL)):
        return read_grid(read_workbook(source, data))
    text = _decoded(source, data)
    if _JSON_NAME.search(source.path) or _JSON_START.match(text):
        return read_grid(read_json(source, text))
    if is_treebank(source, text):
        return read_treebank(source, text)
    if has_token_lines(source, text):
        return read_token_lines(source, text)
    return read_grid(read_delimited(source, text))


def _unpacked(source: Source) -> bytes:
    from xopen import xopen

    path = Path(source.path)
    try:
        if path.exists() and not path.is_file():
            raise OSError("this is not a file")
        with xopen(path, "rb", threads=0) as stream:
            data: bytes = stream.read(limits.MOST["bytes"] + 1)
        size = len(data)
        if data.startswith(_ZIP) and size <= limits.MOST["bytes"]:
            archive = zipfile.ZipFile(io.BytesIO(data))
            size = sum(member.file_size for member in archive.infolist())
            names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store$", name)]
            is_workbook = "[Content_Types].xml" in names or "mimetype" in names
            if not is_workbook and size <= limits.MOST["bytes"]:
                if len(names) != 1:
                    raise OSError(f"the archive holds {listed(names, 5)}; unpack it and name one file")
                data = archive.read(names[0])
    except Exception as error:  # Each decompressor has errors of its own.
        raise source.error(f"cannot open it ({getattr(error, 'strerror', None) or error}).") from None
    limits.check(source, bytes=size)
    return data


def _decoded(source: Source, data: bytes) -> str:
    import chardet

    found = chardet.detect(
        data, max_bytes=len(data) + 1, compat_names=False, prefer_superset=True, exclude_encodings=_LIKE_ASCII
    )["encoding"]
    # These three names stand for a byte-order mark, which outranks the key.
    encoding = found if found in ("utf-8-sig", "utf-16", "utf-32") else source.spec.encoding or found
    if encoding is None:
        raise source.error("this is neither text, a workbook nor Parquet. If it is text, set `encoding`.")
    try:
        text = unix_line_ends(data.decode(encoding)).lstrip("\ufeff").removesuffix("\x1a")
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        message = f"this is not valid {encoding}. Retype the line, or set the right `encoding`."
        raise source.error(message, source.place(line)) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise source.error("this is not text: it holds a zero byte. Check `encoding`.", source.place(line))
    doubtful = found == "utf-8" or not source.spec.encoding
    if doubtful and not encoding.lower().startswith("utf") and (words := re.search(r"\w*[^\0-\x7f].*", text)):
        cure = "It looks like UTF-8: if so, remove `encoding`." if source.spec.encoding else ""
        source.warn(
            f"it is read as {encoding}, which gives {shown(words[0])}. "
            + (cure or f"If that is right, add `encoding: {encoding}`. If not, name the right one."),
            source.place(text.count("\n", 0, words.start()) + 1),
        )
    return text
