"""Where each stored file lives. docs/storage.md describes the same."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from probesweep.fingerprint import fingerprint


def slug(name: str) -> str:
    """A name that is safe in a path, a wildcard and a shell; different names stay different."""
    if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,59}", name):
        return name
    return f"{re.sub(r'[^A-Za-z0-9]+', '_', name).strip('_')[:40]}-{fingerprint(name)[:8]}".lstrip("-")


@dataclass(frozen=True)
class Store:
    root: Path
    user: str  # tells apart the studies that share the store, even under one name
    keep_weights: bool = False
    keep_embeddings: bool = True

    @cached_property
    def transient(self) -> Path:
        """What this study deletes once used. No other study reads it."""
        return self.root / "transient" / self.user

    @cached_property
    def runs(self) -> Path:
        """This study's jobs and their outputs. Snakemake deletes outputs at will, so none is the only copy."""
        return self.root / "runs" / self.user

    @cached_property
    def data(self) -> Path:
        return self.root / "data"

    @cached_property
    def cache(self) -> Path:
        return self.root / "cache"

    @cached_property
    def hashes(self) -> Path:
        return self.cache / "hashes"

    def task(self, task: str) -> Path:
        return self.root / "tasks" / f"{task}.json"

    def lock(self, key: str) -> Path:
        return self.root / "locks" / f"{key}.json"

    def refreshed(self, key: str) -> Path:
        return self.root / "locks" / f"{key}.refreshed.json"

    def shape(self, repo: str, revision: str) -> Path:
        return self.root / "shapes" / f"{fingerprint(repo, revision)}.json"

    def trained(self, key: str) -> Path:
        return self.root / "trained" / key

    def weights(self, key: str, keep: bool = False) -> Path:
        kept = self.root / "weights" / key
        return kept if keep or self.keep_weights or kept.is_dir() else self.transient / key

    def vectors(self, encoder: str, examples: str, keep: bool = False) -> Path:
        folder = self.root / "embeddings" if keep or self.keep_embeddings else self.transient
        return folder / encoder / f"{examples}.safetensors"

    def sentence_scores(self, encoder: str, examples: str) -> Path:
        return self.root / "likelihoods" / encoder / f"{examples}.json"

    def cells(self, encoder: str) -> Path:
        return self.root / "cells" / encoder
