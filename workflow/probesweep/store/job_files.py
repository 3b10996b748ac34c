"""The two files of a job: the job file tells it what to compute, and its output lists what it stored."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from probesweep.errors import UPGRADED, ProbesweepError
from probesweep.formats import read_record, write_record
from probesweep.version import __version__

# Results by their key, each with the layers that are meant. A result that has no layers has an empty list.
LayersByKey = dict[str, list[int]]


@dataclass(frozen=True)
class JobFile:
    """It never changes once it is written, so that the job's command can be run again at any time."""

    study: str  # the resolved study, relative to the job file's folder
    work: LayersByKey
    forced: list[str]  # the keys of the results that count as stored only if they are newer than this file
    # For each temporary file that the job reads: what other jobs compute from it. Paths are relative to the store.
    other_readers: dict[str, list[LayersByKey]]

    def save(self, path: Path) -> None:
        write_record(path, {"probesweep": __version__, **vars(self)})

    @classmethod
    def load(cls, path: Path) -> "JobFile":
        record = read_record(path)
        if record is None:
            raise ProbesweepError(f"The job's file {path} is missing. Run Snakemake again, without --no-hooks.")
        if record.pop("probesweep", None) != __version__:
            raise ProbesweepError(UPGRADED)
        return cls(**record)


@dataclass
class JobOutput:
    """Snakemake deletes a job's output when the job starts or fails. So it only lists the results in the store."""

    stored: dict[str, list[str]] = field(default_factory=dict)  # each result's files, relative to the store
    failed: list[str] = field(default_factory=list)  # the keys of the results that the job went on without
    timing: dict[str, float] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        write_record(path, asdict(self))

    @classmethod
    def load(cls, path: Path) -> "JobOutput":
        record = read_record(path)
        if record is None:
            raise ProbesweepError(f"{path}, the output of an earlier job, is missing or damaged. Run Snakemake again.")
        return cls(**record)


def relative_to_store(files: Mapping[str, Sequence[Path]], root: Path) -> dict[str, list[str]]:
    return {key: [str(path.relative_to(root)) for path in paths] for key, paths in files.items()}


def write_cell_list(path: Path, stored: dict[str, list[str]], job_outputs: Sequence[str]) -> None:
    """Tells `tables` where a study's results are: those stored before this run, and the outputs of its jobs."""
    write_record(path, {"stored": stored, "job_outputs": job_outputs})


def read_cell_list(path: Path, root: Path) -> dict[str, list[Path]]:
    """The files of each result, by its key. `root` is the store's folder."""
    record = read_record(path)
    if not record:
        raise ProbesweepError(f"The list of cells {path} is missing. Run Snakemake again, without --no-hooks.")
    files: dict[str, list[Path]] = {}
    for stored in [record["stored"], *(JobOutput.load(Path(output)).stored for output in record["job_outputs"])]:
        for key, names in stored.items():
            files.setdefault(key, []).extend(root / name for name in names)
    return files


def failure_notes(job_file: Path) -> Path:
    """Where a job notes why it failed, for the summary at the end of the run."""
    return job_file.with_suffix(".failed")
