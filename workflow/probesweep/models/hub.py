"""Talking to the Hugging Face Hub, patiently, with every cache inside the store."""

import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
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
from probesweep.models.outline import Outline, read_outline

log = logging.getLogger(__name__)
T = TypeVar("T")

# The Hub counts requests over windows of this length. The waits between the busy attempts add up to more than two.
WINDOW_SECONDS = 300
BUSY_ATTEMPTS, BROKEN_ATTEMPTS = 11, 3


class MissingRevisionError(ProbesweepError):
    pass


class GarbledError(OSError):
    pass


def _response(error: BaseException | None) -> Any:
    """The HTTP response behind an error; the client wraps some of them."""
    while error is not None and not hasattr(error, "response"):
        error = error.__cause__
    return getattr(error, "response", None)


def _status(error: BaseException | None) -> int | None:
    return getattr(_response(error), "status_code", None)


def _may_pass(error: BaseException) -> bool:
    from huggingface_hub import is_offline_mode

    status = _status(error)
    if status is not None:
        return status in (408, 429) or status >= 500
    hopeless = isinstance(error, ValueError) or is_disk_full(error) or is_offline_mode()
    return isinstance(error, Exception) and not hopeless


def _back_off(state: RetryCallState) -> float:
    from huggingface_hub.utils import parse_ratelimit_headers  # type: ignore[attr-defined]

    error = state.outcome.exception() if state.outcome else None
    headers = getattr(_response(error), "headers", {})
    seconds = 2 ** (state.attempt_number - 1)
    # Every answer has this header, whether or not the limit was its reason.
    if _status(error) == 429 and (limit := parse_ratelimit_headers(headers)):
        seconds = limit.reset_in_seconds + 1
    elif headers.get("Retry-After", "").isdecimal():
        seconds = int(headers["Retry-After"])
    seconds = min(seconds, WINDOW_SECONDS + 1)
    log.warning("The Hub did not deliver (%s); trying again in %d s.", _status(error) or error, seconds)
    return float(seconds)


def _give_up(state: RetryCallState) -> bool:
    busy = state.outcome is not None and _status(state.outcome.exception()) is not None
    return state.attempt_number >= (BUSY_ATTEMPTS if busy else BROKEN_ATTEMPTS)


@dataclass(frozen=True)
class Listing:
    commit: str
    checksums: dict[str, str | None]  # the Hub knows the SHA-256 of large files only
    sizes: dict[str, int] = field(default_factory=dict)


class Hub:
    def __init__(self, cache: Path, repo_type: str = "model") -> None:
        self.cache, self.repo_type = cache, repo_type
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
            # Only a bad name or a garbled file is this checkpoint's own fault.
            raise (ProbesweepError if isinstance(error, ValueError | GarbledError) else MachineError)(
                f"Cannot get {repo} at '{revision}' from the Hub: {error}. Downloads run on the machine that "
                "runs Snakemake, which needs internet access."
            ) from error

    def listing(self, repo: str, revision: str) -> Listing:
        """Without the Hub, what the user's own cache holds of the revision."""
        from huggingface_hub import HfApi, try_to_load_from_cache

        try:
            info: Any = self._ask(
                repo,
                revision,
                lambda: HfApi().repo_info(
                    repo, revision=revision, repo_type=self.repo_type, files_metadata=True, timeout=60
                ),
            )
        except MachineError:
            for name in (CONFIG, ADAPTER_CONFIG, TOKENIZER_CONFIG):
                if isinstance(
                    cached := try_to_load_from_cache(repo, name, revision=revision, repo_type=self.repo_type), str
                ):
                    snapshot = Path(cached).parent
                    log.warning("The Hub is out of reach, so %s is read from %s.", repo, snapshot)
                    return Listing(snapshot.name, dict.fromkeys(file_names(snapshot)))
            raise
        files = info.siblings or ()
        checksums = {file.rfilename: file.lfs.sha256 if file.lfs else None for file in files}
        return Listing(str(info.sha), checksums, {file.rfilename: file.size or 0 for file in files})

    def fetch(self, repo: str, listing: Listing, name: str, folder: Path) -> Path:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        place: dict[str, Any] = {"revision": listing.commit, "repo_type": self.repo_type}

        def is_whole(path: Path | str) -> bool:
            return not listing.checksums[name] or listing.checksums[name] == file_sha256(Path(path))

        def download() -> Path:
            path = Path(hf_hub_download(repo, name, local_dir=folder, cache_dir=self.cache, **place))
            if not is_whole(path):
                path.unlink()
                raise GarbledError(f"{name} arrived with the wrong checksum")
            return path

        if name not in listing.checksums:
            raise ProbesweepError(f"{repo} has no {name}. Is it a transformers model?")
        if (folder / name).exists():
            return folder / name
        if isinstance(cached := try_to_load_from_cache(repo, name, **place), str) and is_whole(cached):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            return Path(shutil.copyfile(cached, folder / name))
        return self._ask(repo, listing.commit, download)

    def outline(self, repo: str, revision: str, code: bool) -> Outline:
        listing = self.listing(repo, revision)
        with tempfile.TemporaryDirectory() as folder:
            return read_outline(listing.checksums, lambda n: self.fetch(repo, listing, n, Path(folder)), repo, code)

    def tensor_sizes(self, repo: str, commit: str) -> dict[str, list[int]]:
        """From the headers of a model's safetensors files, without their content."""
        from huggingface_hub import HfApi

        files = self._ask(repo, commit, lambda: HfApi().get_safetensors_metadata(repo, revision=commit)).files_metadata
        return {name: tensor.shape for file in files.values() for name, tensor in file.tensors.items()}

    def download(
        self, repo: str, listing: Listing, part: Part, code: bool, folder: Path, only: Collection[str] = ()
    ) -> None:
        """Fill a new folder with a part's files, in one format of weights; or with `only` these, if they are there."""
        folder.mkdir(parents=True, exist_ok=True)
        offered = [name for name in listing.checksums if name in only or not only]
        names = matching(offered, ["*.py"]) if code else []
        if part not in ("adapter", "code"):
            names += tokenizer_files(offered, part)
        if part in ("model", "adapter"):
            origin = f"{repo} at {listing.commit[:12]}"
            names += weight_files(offered, lambda name: self.fetch(repo, listing, name, folder), origin, part)
        for name in [*names, *([ADAPTER_CONFIG] if part == "adapter" else [])]:
            self.fetch(repo, listing, name, folder)
        shutil.rmtree(folder / ".cache", ignore_errors=True)
