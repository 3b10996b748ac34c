"""Writing so that a reader sees a whole file or none, without file locks."""

import errno
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from probesweep.errors import MachineError

UNFINISHED = ".unfinished-"


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path, unless: Callable[[], bool] = lambda: False) -> Iterator[Path]:
    """Yield a scratch path. The file or folder made there becomes `path` if the block ends well.

    `unless` says that another writer got there first: a folder cannot be replaced under its readers.
    """
    scratch = path.with_name(f"{UNFINISHED}{secrets.token_hex(4)}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        if unless():
            return
        if scratch.is_dir():
            remove(path)
        else:
            # Network file systems may report a full quota only here.
            with scratch.open("rb") as stream:
                os.fsync(stream.fileno())
        scratch.replace(path)
    except Exception as error:
        if is_disk_full(error):
            raise MachineError(
                f"No space left for {path}. Free some (see `probesweep clean`) and run again: finished work is kept."
            ) from error
        raise
    finally:
        remove(scratch)


def is_disk_full(error: BaseException) -> bool:
    # safetensors and pyarrow pass the system's error on as text only.
    return any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
