"""The format version that every stored file carries."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from probesweep.atomic import write_text
from probesweep.errors import ProbesweepError

FORMAT_VERSION = 2
FORMAT_KEY = "probesweep_format"
DAMAGED = ".damaged"


class DamagedFileError(ProbesweepError):
    """A stored file is cut short or altered."""


def set_aside(path: Path) -> DamagedFileError:
    """Renames a damaged file, so that the next run remakes it and nothing is lost if the reader was at fault."""
    try:
        path.replace(kept := path.with_name(path.name + DAMAGED))
    except OSError as error:
        return DamagedFileError(f"{path} is damaged, and cannot be moved away to be remade: {error.strerror}.")
    return DamagedFileError(f"{path} was damaged, and is now {kept.name}. Run again to remake it.")


def check_format(path: Path, version: str | bytes | int | None) -> None:
    if version is None:
        raise ProbesweepError(f"{path} was not written by probesweep: it has no format version.")
    if int(version) > FORMAT_VERSION:
        raise ProbesweepError(
            f"{path} has format {int(version)}, and this probesweep reads up to {FORMAT_VERSION}. Upgrade it."
        )


def write_record(path: Path, content: dict[str, Any], indent: int | None = None) -> None:
    write_text(path, json.dumps({FORMAT_KEY: FORMAT_VERSION, **content}, indent=indent) + "\n")


def read_record(path: Path) -> dict[str, Any] | None:
    """A stored JSON object, or None if it is absent or damaged."""
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    if not isinstance(content, dict):
        return None
    check_format(path, content.pop(FORMAT_KEY, None))
    return content


def recorded_once(path: Path, make: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """The record at `path`, which is made and stored if there is none."""
    record = read_record(path)
    if record is None:
        record = make()
        # A store that is read-only can still be planned.
        with suppress(OSError, ProbesweepError):
            write_record(path, record)
    return record
