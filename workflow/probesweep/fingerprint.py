"""Fingerprints: the names of stored files, made from what determines their content."""

import hashlib
import json
from pathlib import Path

# Raise a stage's number when its output changes; tests/test_golden.py notices when that is forgotten.
# Each probe and analysis has its own.
STAGE_VERSIONS = {"task": 1, "train": 1, "extract": 1, "bag_of_words": 1}


def fingerprint(*parts: object) -> str:
    """96 bits of the SHA-256 of JSON values."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def file_sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
