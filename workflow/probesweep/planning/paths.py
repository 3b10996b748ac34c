"""Paths written in a study."""

import filecmp
from pathlib import Path

from probesweep.errors import ProbesweepError


def locate(written: str, study_folder: Path) -> Path:
    """Relative to the working folder or to the folder of the study file, whichever has it."""
    here = Path(written).expanduser().absolute()
    beside = (study_folder / Path(written).expanduser()).absolute()
    if here.exists() and beside.exists() and not (here.samefile(beside) or filecmp.cmp(here, beside, shallow=False)):
        raise ProbesweepError(f"'{written}' could be {here} or {beside}. Write the whole path.")
    return beside if beside.exists() and not here.exists() else here
