"""Listing and downloading files on the Hugging Face Hub, with retries and checksums."""

import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception

from probesweep.atomic import is_disk_full
from probesweep.errors import MachineError, ProbesweepError
from probesweep.fingerprint import file_sha256
from probesweep.models.files import (
    ADAPTER_CONFIG,
    CONFIG,
    TOKENIZER_CONFIG,
    Part,
    file_names,
    matching,
    tokenizer_files,
    weight_files,
)
from probesweep.models.metadata import ModelMetadata, read_metadata

log = logging.getLogger(__name__)
T = TypeVar("T")

# The Hub's rate limit counts requests over windows of this length.
WINDOW_SECONDS = 300
# Attempts at a request that the Hub answers as busy. The waits between them add up to more than two windows.
ATTEMPTS_WHEN_BUSY = 11
# Attempts at a request that gets no answer, or a damaged one.
ATTEMPTS_WHEN_BROKEN = 3


class MissingRevisionError(ProbesweepError):
    """The Hub has no such repository or revision, or does not let this user read it."""


class ChecksumError(OSError):
    pass


def configure_hugging_face(cache: Path) -> None:
    """Keep the Xet and remote-code caches in `cache` and not in the home folder, and make the libraries quiet.

    The libraries read these variables once, so call this before importing them, and only in a process that belongs
    to the workflow. The public functions must not call it.
    """
    os.environ["HF_XET_CACHE"] = str(cache / "xet")
    os.environ["HF_MODULES_CACHE"] = str(cache / "modules")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")


def _response(error: BaseException | None) -> Any:
    """The HTTP response that caused an error. huggingface_hub wraps some HTTP errors in others."""
    while error is not None and not hasattr(error, "response"):
        error = error.__cause__
    return getattr(error, "response", None)


def _status(error: BaseException | None) -> int | None:
    return getattr(_response(error), "status_code", None)


def _is_transient(error: BaseException) -> bool:
    from huggingface_hub import is_offline_mode

    status = _status(error)
    if status is not None:
        return status in (408, 429) or status >= 500
    is_permanent = isinstance(error, ValueError) or is_disk_full(error) or is_offline_mode()
    return isinstance(error, Exception) and not is_permanent


def _seconds_to_wait(state: RetryCallState) -> float:
    """As long as the Hub asks for, or else twice as long after each attempt."""
    from huggingface_hub.utils import parse_ratelimit_headers  # type: ignore[attr-defined]

    error = state.outcome.exception() if state.outcome else None
    headers = getattr(_response(error), "headers", {})
    seconds = 2 ** (state.attempt_number - 1)
    # Every response has the rate limit's header, so it only applies with the status 429.
    if _status(error) == 429 and (limit := parse_ratelimit_headers(headers)):
        seconds = limit.reset_in_seconds + 1
    elif headers.get("Retry-After", "").isdecimal():
        seconds = int(headers["Retry-After"])
    seconds = min(seconds, WINDOW_SECONDS + 1)
    log.warning("A request to the Hub failed (%s); trying again in %d s.", _status(error) or error, seconds)
    return float(seconds)


def _should_give_up(state: RetryCallState) -> bool:
    is_busy = state.outcome is not None and _status(state.outcome.exception()) is not None
    return state.attempt_number >= (ATTEMPTS_WHEN_BUSY if is_busy else ATTEMPTS_WHEN_BROKEN)


def _with_retries(request: Callable[[], T], repo: str, revision: str, may_be_folder: bool = False) -> T:
    """Make a request, and turn its failure into a message. With `may_be_folder`, `repo` may be a mistyped path."""
    from huggingface_hub.errors import GatedRepoError, RevisionNotFoundError

    retrying = Retrying(
        retry=retry_if_exception(_is_transient), wait=_seconds_to_wait, stop=_should_give_up, reraise=True
    )
    try:
        return retrying(request)
    except RevisionNotFoundError as error:
        raise MissingRevisionError(f"{repo} has no revision '{revision}' on the Hub.") from error
    except Exception as error:
        if is_disk_full(error):
            raise
        no_folder = ""
        # A gated repository exists, so its name was not meant as a path.
        if may_be_folder and not isinstance(error, GatedRepoError):
            no_folder = f"There is no folder {repo}, so the name was taken as a Hub id. "
        status = _status(error)
        if status in (401, 403, 404):
            raise MissingRevisionError(
                f"{no_folder}The Hub refuses {repo} at '{revision}' (HTTP {status}). "
                "Check the name; a gated or private repository needs `hf auth login`."
            ) from error
        # An invalid name or a damaged file affects one checkpoint. Any other failure would affect all of them.
        error_class = ProbesweepError if isinstance(error, ValueError | ChecksumError) else MachineError
        raise error_class(
            f"{no_folder}Cannot get {repo} at '{revision}' from the Hub: {error}. Downloads run on the machine that "
            "runs Snakemake, which needs internet access."
        ) from error


@dataclass(frozen=True)
class Listing:
    """The files of a repository at one commit."""

    commit: str
    checksums: dict[str, str | None]  # the Hub knows the SHA-256 of large files only
    sizes: dict[str, int] = field(default_factory=dict)
    parameters: int | None = None  # the Hub counts those in safetensors files


@dataclass(frozen=True)
class Hub:
    cache: Path
    repo_type: str = "model"

    def listing(self, repo: str, revision: str) -> Listing:
        """List a revision's files. If the Hub cannot be reached, list those in the user's own Hugging Face cache."""
        from huggingface_hub import HfApi, try_to_load_from_cache

        def request() -> Any:
            return HfApi().repo_info(repo, revision=revision, repo_type=self.repo_type, files_metadata=True, timeout=60)

        try:
            # A model or tokenizer is only looked for on the Hub when no folder has its name.
            info = _with_retries(request, repo, revision, may_be_folder=self.repo_type == "model")
        except MachineError:
            for name in (CONFIG, ADAPTER_CONFIG, TOKENIZER_CONFIG):
                cached = try_to_load_from_cache(repo, name, revision=revision, repo_type=self.repo_type)
                if isinstance(cached, str):
                    snapshot = Path(cached).parent
                    log.warning("The Hub cannot be reached, so %s is read from %s.", repo, snapshot)
                    return Listing(snapshot.name, dict.fromkeys(file_names(snapshot)))
            raise
        files = info.siblings or ()
        checksums = {file.rfilename: file.lfs.sha256 if file.lfs else None for file in files}
        sizes = {file.rfilename: file.size or 0 for file in files}
        return Listing(str(info.sha), checksums, sizes, getattr(getattr(info, "safetensors", None), "total", None))

    def fetch(self, repo: str, listing: Listing, name: str, folder: Path) -> Path:
        """Put one file into `folder`, from the user's own Hugging Face cache if it is there and else from the Hub."""
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        options: dict[str, Any] = {"revision": listing.commit, "repo_type": self.repo_type}

        def is_intact(path: Path) -> bool:
            return not listing.checksums[name] or listing.checksums[name] == file_sha256(path)

        def download() -> Path:
            path = Path(hf_hub_download(repo, name, local_dir=folder, cache_dir=self.cache, **options))
            if not is_intact(path):
                path.unlink()
                raise ChecksumError(f"{name} arrived with the wrong checksum")
            return path

        if name not in listing.checksums:
            raise ProbesweepError(f"{repo} has no {name}. Is it a transformers model?")
        if (folder / name).exists():
            return folder / name
        cached = try_to_load_from_cache(repo, name, **options)
        if isinstance(cached, str) and is_intact(Path(cached)):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            return Path(shutil.copyfile(cached, folder / name))
        return _with_retries(download, repo, listing.commit)

    def metadata(self, repo: str, revision: str, remote_code: bool) -> ModelMetadata:
        listing = self.listing(repo, revision)
        with tempfile.TemporaryDirectory() as scratch:
            fetch = partial(self.fetch, repo, listing, folder=Path(scratch))
            metadata = read_metadata(listing.checksums, fetch, repo, remote_code)
        return replace(metadata, parameters=listing.parameters)

    def tensor_sizes(self, repo: str, commit: str) -> dict[str, list[int]]:
        """Read from the headers of a model's safetensors files, without downloading the tensors."""
        from huggingface_hub import HfApi

        metadata = _with_retries(lambda: HfApi().get_safetensors_metadata(repo, revision=commit), repo, commit)
        sizes = {}
        for file in metadata.files_metadata.values():
            for name, tensor in file.tensors.items():
                sizes[name] = tensor.shape
        return sizes

    def download(
        self, repo: str, listing: Listing, part: Part, remote_code: bool, folder: Path, only: Collection[str] = ()
    ) -> None:
        """Download a part's files into a new folder, with the weights in one format only.

        `remote_code` adds the .py files. If `only` names any files, the repository's other files are ignored.
        """
        folder.mkdir(parents=True, exist_ok=True)
        fetch = partial(self.fetch, repo, listing, folder=folder)
        available = [name for name in listing.checksums if name in only or not only]
        names = matching(available, ["*.py"]) if remote_code else []
        if part not in ("adapter", "code"):
            names += tokenizer_files(available, part)
        if part in ("model", "adapter"):
            names += weight_files(available, fetch, f"{repo} at {listing.commit[:12]}", part)
        if part == "adapter":
            names.append(ADAPTER_CONFIG)
        for name in names:
            fetch(name)
        # huggingface_hub leaves its own bookkeeping here.
        shutil.rmtree(folder / ".cache", ignore_errors=True)
