"""The folder of a local training run, in which checkpoints appear and disappear while the run goes on."""

import time
import zipfile
from pathlib import Path

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import file_sha256
from probesweep.models.files import (
    ADAPTER_CONFIG,
    CONFIG,
    TOKENIZER,
    WEIGHTS,
    Part,
    file_names,
    matching,
    read_json,
    weight_files,
)
from probesweep.models.tensors import saved_sizes
from probesweep.resolve.checkpoint_lists import step_folders
from probesweep.resolve.training_log import TRAINER_STATE
from probesweep.store.held import held_signature
from probesweep.store.layout import Store

# These are written after the weights. A checkpoint that lacks one is waited for while its files keep changing.
WRITTEN_LAST = (*TOKENIZER, TRAINER_STATE)
QUIET_SECONDS = 60
TRAINING_ARGUMENTS = "training_args.bin"


def available_folders(run: Path, store: Store) -> dict[int, Path]:
    """Where each step's files can be read, in order. A held copy is preferred, since training cannot delete it."""
    folders = step_folders(run)
    for step, held in step_folders(store.held_run(run)).items():
        if held_signature(held, run / held.name):
            folders[step] = held
    return dict(sorted(folders.items()))


def is_changing(folder: Path) -> bool:
    last_change = max(path.stat().st_mtime for path in [folder, *folder.iterdir()])
    return time.time() - last_change < QUIET_SECONDS


def written_at(folder: Path) -> float:
    """When the weights were written."""
    weights = matching(file_names(folder), [*WEIGHTS, "adapter_model.*"])
    return max((folder / name).stat().st_mtime for name in weights)


def has_stale_state(folder: Path) -> bool:
    """Whether a Trainer may be writing over this checkpoint. The old state stays until all else is written.

    A folder that has just been copied can look the same.
    """
    state = folder / TRAINER_STATE
    return state.is_file() and state.stat().st_mtime < written_at(folder)


def training_arguments_hash(folder: Path) -> str | None:
    """A hash of the arguments that the Trainer was started with, which include the seed."""
    path = folder / TRAINING_ARGUMENTS
    return file_sha256(path) if path.is_file() else None


def require_complete(folder: Path, neighbour: Path | None) -> None:
    """Raise if a checkpoint is only partly written. `neighbour` is another of its run, which shows what to expect."""
    names = file_names(folder)
    is_adapter = ADAPTER_CONFIG in names
    part: Part = "adapter" if is_adapter else "model"
    for name in matching([*names, ADAPTER_CONFIG if is_adapter else CONFIG], (CONFIG, ADAPTER_CONFIG, *WRITTEN_LAST)):
        if name.endswith(".json"):
            read_json(folder / name)

    saved_sizes(folder, part)  # This raises if a safetensors file is cut short.
    for name in matching(weight_files(names, folder.joinpath, str(folder), part), ["*.bin"]):
        # torch writes a zip file, whose index comes last. Very old files are pickles, and cannot be checked.
        with (folder / name).open("rb") as stream:
            is_zip = b"PK".startswith(stream.read(2))
        if is_zip and not zipfile.is_zipfile(folder / name):
            raise ProbesweepError(f"{folder / name} is truncated.")

    expected = matching(file_names(neighbour), WRITTEN_LAST) if neighbour else []
    missing = [name for name in expected if name not in names]
    if missing and is_changing(folder):
        raise ProbesweepError(f"{folder} has no {missing[-1]} yet.")
