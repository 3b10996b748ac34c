"""A training text as tokens, with the tokenizer that was given or is trained on it."""

import logging
from pathlib import Path
from typing import Any

from probesweep.atomic import replacing
from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.models.files import local_hashes
from probesweep.products.downloads import TokenizerDownload
from probesweep.products.product import MB, Cost, StandaloneProduct
from probesweep.store.layout import Store, StoreListing
from probesweep.store.locks import Lock, folder_hashes, matches_lock, write_lock
from probesweep.training.runs import Corpus

log = logging.getLogger(__name__)

TEXT_BYTES_PER_SECOND = MB // 2


class TokenizedCorpus(StandaloneProduct):
    name = "corpus"
    version = 1
    rule = "tokenize"
    stored_as = "trained/*"

    def __init__(self, corpus: Corpus, model: str) -> None:
        """`model` is one that is trained on the corpus."""
        self.corpus = corpus
        self.job_name = model
        self.key = f"trained/{corpus.key}"
        if corpus.tokenizer and corpus.tokenizer.kind == "hub":
            self.inputs = [TokenizerDownload(corpus.tokenizer, corpus.remote_code, model)]

    def __str__(self) -> str:
        return f"the text of model '{self.job_name}'"

    def estimate_cost(self, store: Store) -> Cost:
        size = sum(file.path.stat().st_size for file in self.corpus.text.files)
        # Training a tokenizer holds each distinct word in memory, which takes less room than the text.
        return Cost(size / TEXT_BYTES_PER_SECOND, memory_bytes=size, kept_bytes=size)

    def is_stored(self, store: Store) -> bool:
        return matches_lock(store.trained(self.corpus.key), store.lock(self.corpus.key))

    def find(self, listing: StoreListing) -> list[Path]:
        return [listing.store.trained(self.corpus.key)] if self.is_stored(listing.store) else []

    def make(self, store: Store, forced: bool) -> None:
        from probesweep.training.corpus import write_corpus

        key = self.corpus.key
        with replacing(store.trained(key), unless=lambda: not forced and self.is_stored(store)) as scratch:
            write_corpus(self.corpus.text, self._tokenizer(store), scratch)
            write_lock(store.lock(key), Lock("corpus", None, folder_hashes(scratch)))

    def _tokenizer(self, store: Store) -> Any:
        from probesweep.models.tokenizer_loading import load_tokenizer
        from probesweep.training.tokenization import train_tokenizer

        corpus = self.corpus
        origin = corpus.tokenizer
        if origin is None:
            log.info(f"Training a tokenizer of up to {corpus.vocabulary:,} tokens")
            return train_tokenizer(corpus.text.training(), corpus.vocabulary, corpus.text.has_joiners)
        tokenizer, warnings = load_tokenizer(origin.folder, origin.source, corpus.remote_code)
        for warning in warnings:
            log.warning("%s: %s", origin.source, warning)
        if origin.kind == "local":
            hashes = local_hashes(origin.folder, origin.part, corpus.remote_code, store.hashes)
            if fingerprint(hashes) != origin.key:
                raise ProbesweepError(
                    f"{origin.folder} changed after this run was launched. Run again to use it as it is now."
                )
        return tokenizer
