"""The built-in training texts. Each is made from its owners' repository at a pinned commit, and checked by its hash."""

import csv
import hashlib
import io
import logging
import re
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from probesweep.atomic import replacing
from probesweep.errors import ProbesweepError
from probesweep.fingerprint import file_sha256
from probesweep.tasks.catalogue import PinnedFile
from probesweep.tasks.downloads import RETRIES, users_copy, where_to_put

log = logging.getLogger(__name__)


def _story_sections(content: str) -> list[str]:
    return [" ".join(row["text"].split()) for row in csv.DictReader(io.StringIO(content, newline=""))]


def _article_paragraphs(content: str) -> list[str]:
    lines = [line.strip() for line in content.splitlines()]
    # The articles of the middle reading level begin with its name.
    return [line for line in lines if line not in ("", "Intermediate")]


@dataclass(frozen=True)
class BuiltinText:
    archive: str
    sources: str  # a pattern for the paths of its files within the repository
    paragraphs: Callable[[str], list[str]]  # of one such file
    sha256: str  # of the finished text, because GitHub does not promise that an archive's bytes stay the same


BUILTIN_TEXTS = {
    # Xu et al. 2022, Apache-2.0. The stories are from Project Gutenberg.
    "fairytales": BuiltinText(
        "https://github.com/uci-soe/FairytaleQAData/archive/a24ddc17364666b7c13a425b9970c87368b03417.tar.gz",
        r"data-by-origin/section-stories/.+\.csv",
        _story_sections,
        "9a2cb7f2c8f3ee0ad78b9e1102e618ba2d371fa8e347e18a1d993a07face874b",
    ),
    # Vajjala and Lučić 2018, CC BY-SA 4.0. Int-Txt also holds a second copy of itself, which is left out.
    "onestop": BuiltinText(
        "https://github.com/nishkalavallabhi/OneStopEnglishCorpus/archive/"
        "37f8db3945cd2f3cc0caafe45674147b224349be.tar.gz",
        r"Texts-SeparatedByReadingLevel/(Adv|Ele|Int)-Txt/[^/]+\.txt",
        _article_paragraphs,
        "2e9f252a33a3963fb2bb3bd7cc9d491d7bb1bc3529f0583ae4d32a789f90b635",
    ),
}


def _from_archive(text: BuiltinText, archive: str) -> bytes:
    """The source files in the order of their paths, with a paragraph on each line and an empty line between files."""
    documents = {}
    with tarfile.open(archive) as members:
        for member in members:
            # The archive has one folder, which is named after the commit.
            path = member.name.partition("/")[2]
            if re.fullmatch(text.sources, path) and (file := members.extractfile(member)):
                documents[path] = "\n".join(text.paragraphs(file.read().decode("utf-8-sig", errors="replace")))
    return ("\n\n".join(documents[path] for path in sorted(documents)) + "\n").encode()


def obtain_text(name: str, downloads: Path) -> Path:
    """The path of a copy with the right checksum: the user's own, or one in `downloads`, which is made if need be."""
    text = BUILTIN_TEXTS[name]
    file = PinnedFile(path=f"text/{name}.txt", url=text.archive, sha256=text.sha256)
    if path := users_copy(file, "Delete it to get the built-in text, or give its path in `text`."):
        return path
    path = downloads / file.path
    if path.is_file() and file_sha256(path) == text.sha256:
        return path

    import pooch

    pooch.get_logger().setLevel("WARNING")
    log.info("Downloading the text %s", name)
    advice = f"Copy data/{file.path} from the store of a machine that has it, and {where_to_put(file.path, downloads)}."
    try:
        with TemporaryDirectory() as folder:
            fetcher = pooch.create(folder, "", registry={name: None}, urls={name: file.url}, retry_if_failed=RETRIES)
            content = _from_archive(text, fetcher.fetch(name))
    except (OSError, EOFError, tarfile.TarError) as error:
        raise ProbesweepError(
            f"Cannot get the text {name} from {file.url} ({type(error).__name__}). {advice}"
        ) from error
    if hashlib.sha256(content).hexdigest() != text.sha256:
        raise ProbesweepError(f"The text made from {file.url} does not have SHA-256 {text.sha256}. {advice}")
    with replacing(path) as scratch:
        scratch.write_bytes(content)
    return path
