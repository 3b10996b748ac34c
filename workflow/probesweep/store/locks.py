"""Locks: the commit and file hashes of a Hub revision, a local checkpoint, a trained run or a corpus."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from probesweep.fingerprint import file_sha256
from probesweep.formats import read_record, write_record


@dataclass(frozen=True)
class Lock:
    source: str
    commit: str | None
    hashes: dict[str, str]  # by file name
    tensors: str | None = None  # one digest of all the tensors, whatever their file format
    matrices: dict[str, str] = field(default_factory=dict)  # digests of single weight matrices
    as_main: list[str] = field(default_factory=list)  # the weight files that are identical on the branch `main`


def folder_hashes(folder: Path) -> dict[str, str]:
    return {str(path.relative_to(folder)): file_sha256(path) for path in sorted(folder.rglob("*")) if path.is_file()}


def read_lock(path: Path) -> Lock | None:
    record = read_record(path)
    return Lock(**record) if record else None


def write_lock(path: Path, lock: Lock) -> None:
    write_record(path, asdict(lock), indent=1)


def matches_lock(folder: Path, lock_path: Path) -> bool:
    """Whether the folder holds exactly the files that its lock records."""
    lock = read_lock(lock_path)
    return lock is not None and folder.is_dir() and lock.hashes == folder_hashes(folder)
