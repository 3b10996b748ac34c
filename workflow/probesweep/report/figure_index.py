"""figures/captions.json: the list of figures and their captions. Planning reads it, so it imports nothing heavy."""

import base64
from dataclasses import asdict, dataclass
from pathlib import Path

from probesweep.errors import ProbesweepError
from probesweep.formats import read_record, write_record

INDEX_NAME = "captions.json"


@dataclass(frozen=True)
class FigureEntry:
    name: str  # the file name without its suffix
    section: str
    title: str
    caption: str
    files: list[str]
    secondary: bool  # a variant of the figure before it, which the report folds away
    preview: str | None  # a base64 PNG, where the study asked for no PNG files

    def png(self, figures: Path) -> bytes:
        return base64.b64decode(self.preview) if self.preview else (figures / f"{self.name}.png").read_bytes()


def write_index(figures: Path, entries: list[FigureEntry]) -> None:
    write_record(figures / INDEX_NAME, {"figures": [asdict(entry) for entry in entries]}, indent=1)


def read_index(figures: Path) -> list[FigureEntry]:
    record = read_record(figures / INDEX_NAME)
    if record is None:
        raise ProbesweepError(f"{figures / INDEX_NAME} is missing or damaged. Delete {figures} and run again.")
    return [FigureEntry(**entry) for entry in record["figures"]]


def figures_are_whole(figures: Path) -> bool:
    record = read_record(figures / INDEX_NAME)
    if record is None:
        return False
    files = [name for entry in record["figures"] for name in entry["files"]]
    return all((figures / name).exists() for name in files)
