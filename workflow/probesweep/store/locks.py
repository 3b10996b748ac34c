"""What a Hub revision turned out to be when it was first downloaded, or what a local checkpoint's files hold."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from probesweep.fingerprint import file_sha256
from probesweep.formats import read_record, write_record


@dataclass(frozen=True)
class Lock:
    source: str
    commit: str | None
    hashes: dict[str, str]
    tensors: str | None = None  # a digest of them all
    matrices: dict[str, str] = field(default_factory=dict)
    as_main: list[str] = field(default_factory=list)  # the files of weights that the branch `main` served too


def folder_hashes(folder: Path) -> dict[str, str]:
    return {str(path.relative_to(folder)): file_sha256(path) for path in sorted(folder.rglob("*")) if path.is_file()}


def read_lock(path: Path) -> Lock | None:
    record = read_record(path)
    return Lock(**record) if record else None


def write_lock(path: Path, lock: Lock) -> None:
    write_record(path, asdict(lock), indent=1)
