"""Where each stored file lives. docs/storage.md describes the same layout for users."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from probesweep.fingerprint import FINGERPRINT, fingerprint

# A stored file's name starts with one fingerprint, or with two for cells: those of the task and of the measure.
STEM = re.compile(rf"{FINGERPRINT.pattern}(\.{FINGERPRINT.pattern})?")


def slug(name: str) -> str:
    """A name that is safe in a path, a wildcard and a shell. Different names stay different."""
    if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,59}", name):
        return name
    readable = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:40]
    return f"{readable}-{fingerprint(name)[:8]}".lstrip("-")


@dataclass(frozen=True)
class Store:
    """A store as one study uses it."""

    root: Path
    study_id: str  # tells apart the studies that share the store, even if they have the same name
    keep_weights: bool = False
    keep_embeddings: bool = True

    @cached_property
    def transient(self) -> Path:
        """Holds the files that this study deletes once it has used them. No other study reads them."""
        return self.root / "transient" / self.study_id

    @cached_property
    def runs(self) -> Path:
        """Holds this study's job files and job outputs, in a folder for each run."""
        return self.root / "runs" / self.study_id

    @cached_property
    def data(self) -> Path:
        return self.root / "data"

    @cached_property
    def cache(self) -> Path:
        return self.root / "cache"

    @cached_property
    def hashes(self) -> Path:
        return self.cache / "hashes"

    @cached_property
    def histories(self) -> Path:
        return self.root / "histories"

    @cached_property
    def held(self) -> Path:
        """Holds the checkpoints that this study's watcher keeps until they are probed."""
        return self.root / "held" / self.study_id

    def relative(self, path: Path) -> str:
        """It stays the same when a working folder moves together with its store."""
        return os.path.relpath(path.resolve(), self.root.resolve())

    def history(self, run: Path) -> Path:
        """All studies of a training run's folder share its history."""
        return self.histories / f"{fingerprint(self.relative(run))}.json"

    def held_run(self, run: Path) -> Path:
        return self.held / fingerprint(self.relative(run))

    def run_numbers(self) -> list[int]:
        numbers = [path.name.removeprefix("run-") for path in self.runs.glob("run-*")]
        return sorted(int(number) for number in numbers if number.isdecimal())

    def task(self, task: str) -> Path:
        return self.root / "tasks" / f"{task}.json"

    def lock(self, key: str) -> Path:
        return self.root / "locks" / f"{key}.json"

    def refreshed(self, key: str) -> Path:
        return self.root / "locks" / f"{key}.refreshed.json"

    def shape(self, repo: str, revision: str) -> Path:
        return self.root / "shapes" / f"{fingerprint(repo, revision)}.json"

    def trained(self, key: str) -> Path:
        return self.root / "trained" / key

    def weights(self, key: str, keep: bool = False) -> Path:
        kept = self.root / "weights" / key
        return kept if keep or self.keep_weights or kept.is_dir() else self.transient / key


class StoreListing:
    """Finds stored files by their key. Each folder is listed once, so later changes to it are not seen."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._folders: dict[str, dict[str, list[Path]]] = {}

    def files(self, key: str, suffix: str) -> list[Path]:
        """`key` is a path within the store, without its ending: tasks/<fingerprint>, for example."""
        folder, _, stem = key.rpartition("/")
        if folder not in self._folders:
            self._folders[folder] = self._list(folder)
        paths = self._folders[folder].get(stem)
        return [path for path in paths if path.suffix == suffix] if paths else []

    def _list(self, folder: str) -> dict[str, list[Path]]:
        by_stem: dict[str, list[Path]] = {}
        with suppress(FileNotFoundError, NotADirectoryError):
            for path in sorted((self.store.root / folder).iterdir()):
                if stem := STEM.match(path.name):
                    by_stem.setdefault(stem[0], []).append(path)
        return by_stem


def size_of(path: Path) -> int:
    """The bytes in a file or folder. Links are not followed."""
    total = path.lstat().st_size if path.is_file() else 0
    for folder, _, names in os.walk(path):
        for name in names:
            # Another study may be deleting files meanwhile.
            with suppress(FileNotFoundError):
                total += Path(folder, name).lstat().st_size
    return total


def size_in_words(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
