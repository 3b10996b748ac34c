"""Talking to the Hugging Face Hub, patiently, with every cache inside the store."""

import logging
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception

from probesweep.atomic import is_disk_full
from probesweep.errors import ProbesweepError
from probesweep.fingerprint import file_sha256
from probesweep.models.files import CONFIG, TOKENIZER, Part, matching, weight_files

log = logging.getLogger(__name__)
T = TypeVar("T")

BUSY_ATTEMPTS, BROKEN_ATTEMPTS = 8, 3
LONGEST_WAIT_SECONDS = 300


class MissingRevisionError(ProbesweepError):
    pass


def _status(error: BaseException | None) -> int | None:
    """The HTTP status behind an error; the client wraps some of them."""
    while error is not None and not hasattr(error, "response"):
        error = error.__cause__
    return getattr(getattr(error, "response", None), "status_code", None)


def _may_pass(error: BaseException) -> bool:
    status = _status(error)
    if status is not None:
        return status in (408, 429) or status >= 500
    return isinstance(error, Exception) and not isinstance(error, ValueError) and not is_disk_full(error)


def _back_off(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    asked = getattr(getattr(error, "response", None), "headers", {}).get("Retry-After", "")
    seconds = min(int(asked) if asked.isdecimal() else 2 ** (state.attempt_number - 1), LONGEST_WAIT_SECONDS)
    log.warning("The Hub did not deliver (%s); trying again in %d s.", _status(error) or error, seconds)
    return float(seconds)


def _give_up(state: RetryCallState) -> bool:
    busy = state.outcome is not None and _status(state.outcome.exception()) is not None
    return state.attempt_number >= (BUSY_ATTEMPTS if busy else BROKEN_ATTEMPTS)


@dataclass(frozen=True)
class Listing:
    commit: str
    checksums: dict[str, str | None]  # the Hub knows the SHA-256 of large files only


class Hub:
    def __init__(self, cache: Path) -> None:
        self.cache = cache
        # Read when huggingface_hub is imported. Left alone, it fills the home quota.
        os.environ["HF_XET_CACHE"] = str(cache / "xet")
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")

    def _ask(self, repo: str, revision: str, request: Callable[[], T]) -> T:
        from huggingface_hub.errors import RevisionNotFoundError

        try:
            return Retrying(retry=retry_if_exception(_may_pass), wait=_back_off, stop=_give_up, reraise=True)(request)
        except RevisionNotFoundError as error:
            raise MissingRevisionError(f"{repo} has no revision '{revision}' on the Hub.") from error
        except Exception as error:
            if is_disk_full(error):
                raise
            if (status := _status(error)) in (401, 403, 404):
                raise MissingRevisionError(
                    f"The Hub refuses {repo} at '{revision}' (HTTP {status}), and there is no such folder. "
                    "Check the name; a gated or private model needs `hf auth login`."
                ) from error
            raise ProbesweepError(
                f"Cannot get {repo} at '{revision}' from the Hub: {error}. Downloads run on the machine that "
                "runs Snakemake, which needs internet access."
            ) from error

    def listing(self, repo: str, revision: str) -> Listing:
        from huggingface_hub import HfApi

        info = self._ask(
            repo,
            revision,
            lambda: HfApi().model_info(repo, revision=revision, files_metadata=True, timeout=60),
        )
        return Listing(str(info.sha), {f.rfilename: f.lfs.sha256 if f.lfs else None for f in info.siblings or ()})

    def fetch(self, repo: str, listing: Listing, name: str, folder: Path) -> Path:
        from huggingface_hub import hf_hub_download

        def download() -> Path:
            path = Path(hf_hub_download(repo, name, revision=listing.commit, local_dir=folder, cache_dir=self.cache))
            if listing.checksums[name] and listing.checksums[name] != file_sha256(path):
                path.unlink()
                raise OSError(f"{name} arrived with the wrong checksum")
            return path

        if name not in listing.checksums:
            raise ProbesweepError(f"{repo} has no {name}. Is it a transformers model?")
        return folder / name if (folder / name).exists() else self._ask(repo, listing.commit, download)

    def download(self, repo: str, revision: str, part: Part, code: bool, folder: Path) -> str:
        """Fill a new folder with one weight format and what is needed to load it. Returns the commit."""
        listing = self.listing(repo, revision)
        names = matching(listing.checksums, [CONFIG, *TOKENIZER, *(["*.py"] if code else [])])
        if part == "model":
            names += weight_files(
                listing.checksums,
                lambda name: self.fetch(repo, listing, name, folder),
                f"{repo} at '{revision}'",
            )
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            self.fetch(repo, listing, name, folder)
        shutil.rmtree(folder / ".cache", ignore_errors=True)
        return listing.commit
