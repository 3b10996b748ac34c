"""Fingerprinting the text of a recipe, and refusing one that cannot be trained on."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import file_sha256, fingerprint
from probesweep.formats import read_record, write_record
from probesweep.models.files import SETTLED_NS
from probesweep.planning.paths import locate
from probesweep.store.layout import Store
from probesweep.study.training import SENTENCE_PAIR_OBJECTIVES, TrainingRecipe
from probesweep.training.text import FEWEST_HELD_OUT, VERSION, Text, TextFile, digest, sentence_starts

FEWEST_PARAGRAPHS = 10
FEWEST_HELD_OUT_WITH_PAIRS = 2
# No step is longer.
WORDS_COUNTED = 10**7


def remembered(store: Store, key: object, find: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """What is slow to find out, so that only the first plan waits for it."""
    path = store.cache / "recipes" / f"{fingerprint(VERSION, key)}.json"
    if (record := read_record(path)) is None:
        record = find()
        with suppress(OSError, ProbesweepError):
            write_record(path, record)
    return record


def _sha256(path: Path, store: Store) -> str:
    try:
        stat = path.stat()
        if time.time_ns() - stat.st_ctime_ns < SETTLED_NS:
            return file_sha256(path)
        signature = [str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino]
        return str(remembered(store, signature, lambda: {"sha256": file_sha256(path)})["sha256"])
    except OSError as error:
        raise ProbesweepError(f"Cannot read the text {path}: {error.strerror}.") from error


def _count(text: Text) -> dict[str, int]:
    """Paragraphs count once however often they occur, and only as far as the checks need."""
    distinct, with_pairs, words = set[int](), set[int](), 0
    for paragraph in text.training():
        if words < WORDS_COUNTED:
            # Chinese has no spaces, and a word is about two characters of three bytes.
            words += len(paragraph.split()) if " " in paragraph else len(paragraph.encode()) // 6 + 1
        if len(distinct) < FEWEST_PARAGRAPHS:
            distinct.add(digest(paragraph))
        if len(with_pairs) < FEWEST_PARAGRAPHS and len(sentence_starts(paragraph)) > 1:
            with_pairs.add(digest(paragraph))
    return {
        "paragraphs": len(distinct),
        "with_pairs": len(with_pairs),
        "words": words,
        "held_out": len(text.held_out),
        "held_out_with_pairs": sum(len(sentence_starts(paragraph)) > 1 for paragraph in text.held_out.values()),
    }


def _check(text: Text, recipe: TrainingRecipe, store: Store) -> None:
    count = remembered(store, text.identity, lambda: _count(text))
    if count["paragraphs"] < FEWEST_PARAGRAPHS:
        raise ProbesweepError(
            f"There is too little text: {count['paragraphs']} different paragraphs are left once some are held out, "
            f"and {FEWEST_PARAGRAPHS} are needed. Each line of `text` is one paragraph."
        )
    if count["words"] < min(recipe.tokens_per_step, WORDS_COUNTED):
        raise ProbesweepError(
            f"There is too little text: its {count['words']:,} words do not fill one step of "
            f"{recipe.tokens_per_step:,} tokens. Add text, or lower `batch` or `context`."
        )
    if count["held_out"] < FEWEST_HELD_OUT:
        raise ProbesweepError(
            f"There is too little text in `held_out_from`: {count['held_out']} different paragraphs, "
            f"and {FEWEST_HELD_OUT} are needed."
        )
    if recipe.objective not in SENTENCE_PAIR_OBJECTIVES:
        return
    if count["with_pairs"] < FEWEST_PARAGRAPHS:
        raise ProbesweepError(
            f"`{recipe.objective}` needs adjacent sentences, but only {count['with_pairs']} lines of the text hold "
            f"more than one sentence, and {FEWEST_PARAGRAPHS} must. Put each whole paragraph on one line."
        )
    if count["held_out_with_pairs"] < FEWEST_HELD_OUT_WITH_PAIRS:
        raise ProbesweepError(
            f"`{recipe.objective}` needs adjacent sentences, but only {count['held_out_with_pairs']} held-out "
            f"paragraphs have any, and {FEWEST_HELD_OUT_WITH_PAIRS} must. Raise `held_out`."
        )


def resolve_text(recipe: TrainingRecipe, store: Store, study_folder: Path) -> Text:
    paths = [locate(written, study_folder) for written in recipe.text or ()]
    hashes = [_sha256(path, store) for path in paths]
    sources = {locate(written, study_folder).resolve(): written for written in recipe.held_out_from or ()}
    for stray in sources.keys() - {path.resolve() for path in paths}:
        raise ProbesweepError(f"`held_out_from` names {sources[stray]}, which is not among the files of `text`.")
    files = [
        TextFile(path=path, sha256=sha256, gives_held_out=not sources or path.resolve() in sources)
        for path, sha256 in zip(paths, hashes, strict=True)
    ]
    # In an order of their own, so that the order in the study changes nothing.
    text = Text(files=sorted(files, key=lambda file: file.sha256), held_out_share=recipe.held_out)
    _check(text, recipe, store)
    return text
