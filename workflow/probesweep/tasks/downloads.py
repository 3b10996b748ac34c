"""Finding the files of built-in tasks: in PROBESWEEP_DATA, in the store, or by downloading them."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from probesweep.atomic import replacing
from probesweep.errors import ProbesweepError
from probesweep.fingerprint import file_sha256
from probesweep.study.task_specs import SPLITS
from probesweep.tasks.catalogue import PinnedFile, catalogue

DATA_VARIABLE = "PROBESWEEP_DATA"
RETRIES = 2


def _data_folder() -> Path | None:
    return Path(os.environ[DATA_VARIABLE]).expanduser() if os.environ.get(DATA_VARIABLE) else None


def where_to_put(path: str, downloads: Path) -> str:
    if folder := _data_folder():
        return f"save it as {folder / path}"
    return f"save it as {downloads / path}, or as {path} in a folder that you name in {DATA_VARIABLE}"


def users_copy(file: PinnedFile, advice: str) -> Path | None:
    """The file in PROBESWEEP_DATA, if it is there. `advice` says what to do if it is not the pinned one."""
    folder = _data_folder()
    if not folder or not (folder / file.path).is_file():
        return None
    path = folder / file.path
    found = file_sha256(path)
    if found != file.sha256:
        raise ProbesweepError(f"{path} has SHA-256 {found}, not {file.sha256}. {advice}")
    return path


def obtain(file: PinnedFile, downloads: Path) -> Path:
    """The path of a local copy with the right checksum. If there is none, it is downloaded into `downloads`."""
    if path := users_copy(file, f"Replace it with {file.url}, or use it as your own task, with `file`."):
        return path
    path = downloads / file.path
    if not path.is_file() or file_sha256(path) != file.sha256:
        _download(file, path, downloads)
    return path


def _download(file: PinnedFile, path: Path, downloads: Path) -> None:
    import pooch

    advice = f"Get {file.url} and {where_to_put(file.path, downloads)}."
    pooch.get_logger().setLevel("WARNING")
    try:
        # The file is copied, because only its owner can read a file that pooch writes.
        with replacing(path) as scratch, TemporaryDirectory() as folder:
            fetcher = pooch.create(
                folder, "", registry={path.name: file.sha256}, urls={path.name: file.url}, retry_if_failed=RETRIES
            )
            shutil.copyfile(fetcher.fetch(path.name), scratch)
    except ValueError as error:
        raise ProbesweepError(f"The download of {file.path} does not have SHA-256 {file.sha256}. {advice}") from error
    except OSError as error:
        cause = error.strerror or type(error).__name__
        raise ProbesweepError(f"Cannot download {file.path} ({cause}). {advice}") from error


def find_causalgym() -> dict[str, Path] | None:
    """The file of each split in the data folder, plain or compressed. None if the folder has none of them."""
    folder = _data_folder()
    paths: dict[str, Path] = {}
    for split in SPLITS:
        for name in (f"{split}.json.gz", f"{split}.json"):
            if folder and (folder / "causalgym" / name).is_file():
                paths[split] = folder / "causalgym" / name
    if missing := [split for split in SPLITS if split not in paths]:
        if paths:
            raise ProbesweepError(f"{folder}/causalgym lacks {missing[0]}.json. Add it, or remove that folder.")
        return None
    return paths


def find_asap(downloads: Path) -> Path:
    """The user's own copy of the ASAP-SAS answers."""
    source = catalogue()["sources"]["asap"]
    for folder in filter(None, (_data_folder(), downloads)):
        for name in source["paths"]:
            path = Path(folder, name)
            if path.is_file():
                return path
    raise ProbesweepError(
        f"The ASAP-SAS answers have no open licence, so they are not downloaded. Get train_rel_2.tsv (or train.tsv) "
        f"from {source['url']} and {where_to_put(source['paths'][0], downloads)}."
    )
