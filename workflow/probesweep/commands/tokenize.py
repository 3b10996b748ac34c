"""`probesweep tokenize`: store a text as tokens, with the tokenizer that was given or is trained on it."""

import logging
from pathlib import Path
from typing import Any

from probesweep.atomic import replacing
from probesweep.commands.job import Outcome
from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.models.files import local_hashes
from probesweep.models.tokenizer import load_tokenizer
from probesweep.store.jobs import TokenizeJob
from probesweep.store.layout import Store
from probesweep.store.locks import Lock, folder_hashes, write_lock
from probesweep.store.recipes import Corpus, is_stored
from probesweep.training.corpus import write_corpus
from probesweep.training.tokenizer import train_tokenizer

log = logging.getLogger(__name__)


def _tokenizer(corpus: Corpus, store: Store) -> Any:
    if not (origin := corpus.tokenizer):
        log.info(f"Training a tokenizer of up to {corpus.vocabulary:,} tokens")
        return train_tokenizer(corpus.text.training(), corpus.vocabulary)
    tokenizer, warnings = load_tokenizer(origin.folder, origin.source, corpus.remote_code)
    for warning in warnings:
        log.warning("%s: %s", origin.source, warning)
    hashes = origin.kind == "local" and local_hashes(origin.folder, origin.part, corpus.remote_code, store.hashes)
    if hashes and fingerprint(hashes) != origin.key:
        raise ProbesweepError(f"{origin.folder} changed after this run was launched. Run again to use it as it is now.")
    return tokenizer


def run(spec: Path, output: Path, outcome: Outcome, **_: object) -> None:
    job = TokenizeJob.load(spec)
    store, key = job.store, job.corpus.key
    if not is_stored(store, key):
        with replacing(store.trained(key), unless=lambda: is_stored(store, key)) as scratch:
            write_corpus(job.corpus.text, _tokenizer(job.corpus, store), scratch)
            write_lock(store.lock(key), Lock("corpus", None, folder_hashes(scratch)))
    outcome.write_links(output, {key: store.trained(key)})
