"""Fingerprints: the names of stored files, made from what determines their content."""

import hashlib
import json
import re
from pathlib import Path

FINGERPRINT = re.compile(r"[0-9a-f]{24}")


def fingerprint(*parts: object) -> str:
    """96 bits of the SHA-256 of JSON values."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def file_sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
