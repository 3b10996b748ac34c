"""Held checkpoints: links to, or copies of, the files of a run's checkpoints, which keep them until they are probed.

`probesweep watch` makes and releases them. Planning reads a held checkpoint in place of the run's own folder.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from probesweep.atomic import replacing
from probesweep.formats import read_record, write_record
from probesweep.models.files import PER_PROCESS_FILES, matching

MANIFEST = ".held.json"
# The state of the optimizer is often twice as large as the weights, and only training needs it.
NOT_HELD = (MANIFEST, "optimizer*", "*.pt", "*.pth", *PER_PROCESS_FILES)

# The name, size and time of last change of each file. It changes when a checkpoint is written again.
Signature = frozenset[tuple[str, int, int]]


def signature(folder: Path) -> Signature:
    """Of the files that are worth holding. Training may be deleting them, and a folder that is gone has none."""
    files = {}
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                if entry.is_file():
                    files[entry.name] = entry.stat()
    for name in matching(files, NOT_HELD):
        del files[name]
    return frozenset((name, status.st_size, status.st_mtime_ns) for name, status in files.items())


def signature_from_json(files: list[tuple[str, int, int]]) -> Signature:
    return frozenset((name, size, changed) for name, size, changed in files)


def hold(original: Path, files: Signature, held: Path) -> None:
    """Make the folder `held`, unless the original has stopped having the signature `files` by then."""
    with replacing(held, unless=lambda: not signature(original) <= files) as scratch:
        scratch.mkdir()
        for name, _, _ in files:
            try:
                os.link((original / name).resolve(), scratch / name)
            except OSError:
                # Links cannot cross file systems, and some systems refuse links to another user's files.
                shutil.copy2(original / name, scratch / name)
        # A copy's own signature can differ, on a file system with coarser times.
        write_record(scratch / MANIFEST, {"original": sorted(files), "held": sorted(signature(scratch))})


def held_signature(held: Path, original: Path) -> Signature | None:
    """The signature that the original had when it was held. None if it has been written again since."""
    manifest = read_record(held / MANIFEST)
    if manifest is None:
        return None
    files = signature_from_json(manifest["original"])
    # A file that is overwritten in place changes under all of its links.
    is_intact = signature(held) == signature_from_json(manifest["held"])
    return files if is_intact and signature(original) <= files else None
