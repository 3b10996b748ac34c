"""Importing a user's own probe or analysis, which a study names as `module:name`."""

import importlib
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import file_sha256, fingerprint

IMPORT_PATH = re.compile(r"\w+(\.\w+)*:\w+")


def import_object(path: str, description: str) -> Any:
    """`description` opens the error message."""
    module, name = path.split(":")
    # `python -m` looks in the working folder, but an installed command does not.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        imported = importlib.import_module(module)
        # A lazy module imports more when it is asked for a name.
        has_name = hasattr(imported, name)
    except (Exception, SystemExit) as error:
        raise ProbesweepError(
            f"{description} '{path}' cannot be imported ({type(error).__name__}: {error}). Its module must be "
            "installed or lie in the working folder, on every node."
        ) from error
    if not has_name:
        # The module's file is named, since a library's module of the same name hides the user's.
        raise ProbesweepError(f"{description} '{path}' cannot be imported: there is no '{name}' in {imported}.")
    return getattr(imported, name)


def source_fingerprint(modules: Iterable[str]) -> str:
    """A fingerprint of the source files of imported modules, so that an edit leaves no stale result."""
    files = [getattr(sys.modules.get(module), "__file__", None) for module in modules]
    return fingerprint([file_sha256(Path(file)) for file in files if file and file.endswith(".py")])
