"""Paths written in a study."""

import filecmp
import os
import re
from pathlib import Path

from probesweep.errors import ProbesweepError

_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{(\w+)\})", re.ASCII)


def expand(written: str, study_folder: Path = Path()) -> Path:
    """Fill in `~` and environment variables. An unset variable is an error, unless a file really has that name."""
    unset = []

    def value(match: re.Match[str]) -> str:
        if text := os.environ.get(match[1] or match[2]):
            return text
        unset.append(match[0])
        return match[0]

    try:
        path = Path(_VARIABLE.sub(value, written)).expanduser()
        exists = path.exists() or (study_folder / path).exists()
    except (RuntimeError, OSError) as error:
        raise ProbesweepError(f"Cannot follow the path '{written}': {getattr(error, 'strerror', error)}") from None
    if unset and not exists:
        raise ProbesweepError(f"'{written}' uses {unset[0]}, which is not set. Export it, or write the path out.")
    return path


def locate(written: str, study_folder: Path) -> Path:
    """An absolute path. A relative one may start at the working folder or at the folder of the study file."""
    path = expand(written, study_folder)
    here = path.absolute()
    beside_study = (study_folder / path).absolute()
    if not beside_study.exists():
        return here
    if not here.exists():
        return beside_study
    if not here.samefile(beside_study) and not filecmp.cmp(here, beside_study, shallow=False):
        raise ProbesweepError(f"'{written}' could be {here} or {beside_study}. Write the whole path.")
    return here
