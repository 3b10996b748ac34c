"""Paths written in a study."""

import filecmp
import os
import re
from pathlib import Path

from probesweep.errors import ProbesweepError

_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{(\w+)\})", re.ASCII)


def expand(written: str, study_folder: Path = Path()) -> Path:
    """With `~` and environment variables filled in. Any other `$` must be in the name of something that exists."""
    text = _VARIABLE.sub(lambda match: os.environ.get(match[1] or match[2]) or match[0], written)
    try:
        path = Path(text).expanduser()
        exists = path.exists() or (study_folder / path).exists()
    except (RuntimeError, OSError) as error:
        raise ProbesweepError(f"Cannot follow the path '{written}': {getattr(error, 'strerror', error)}") from None
    unset = [match[0] for match in _VARIABLE.finditer(written) if not os.environ.get(match[1] or match[2])]
    if unset and not exists:
        raise ProbesweepError(f"'{written}' uses {unset[0]}, which is not set. Export it, or write the path out.")
    return path


def locate(written: str, study_folder: Path) -> Path:
    """Relative to the working folder or to the folder of the study file, whichever has it."""
    path = expand(written, study_folder)
    here, beside = path.absolute(), (study_folder / path).absolute()
    if here.exists() and beside.exists() and not (here.samefile(beside) or filecmp.cmp(here, beside, shallow=False)):
        raise ProbesweepError(f"'{written}' could be {here} or {beside}. Write the whole path.")
    return beside if beside.exists() and not here.exists() else here
