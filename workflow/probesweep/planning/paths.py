"""Paths written in a study."""

from pathlib import Path


def locate(written: str, study_folder: Path) -> Path:
    """Relative to the working folder; if nothing is there, to the folder of the study file."""
    path = Path(written).expanduser()
    if not path.exists() and (study_folder / path).exists():
        return (study_folder / path).absolute()
    return path.absolute()
