"""Fingerprinting the text of a recipe, and refusing one that cannot be trained on."""

import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import file_sha256, fingerprint
from probesweep.formats import recorded_once
from probesweep.models.files import SETTLED_NS
from probesweep.products.tokenized_corpus import TokenizedCorpus
from probesweep.resolve.paths import locate
from probesweep.store.layout import Store
from probesweep.study.model_specs import SENTENCE_PAIR_OBJECTIVES, TrainingRecipe
from probesweep.training.builtin_texts import BUILTIN_TEXTS, obtain_text
from probesweep.training.text import (
    MIN_HELD_OUT,
    TextFile,
    TrainingText,
    has_joiners,
    is_json_object,
    paragraph_hash,
    sentence_starts,
    was_split_otherwise,
)

MIN_PARAGRAPHS = 10
MIN_HELD_OUT_WITH_PAIRS = 2
# No training step needs more words than this.
MAX_WORDS_COUNTED = 10**7


def cached_in_store(store: Store, key: object, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Cache what is slow to compute, so that only the first plan waits for it."""
    path = store.cache / "recipes" / f"{fingerprint(TokenizedCorpus.version, key)}.json"
    return recorded_once(path, compute)


def _sha256(path: Path, store: Store) -> str:
    try:
        stat = path.stat()
        # A file that has only just changed could change again without a new time stamp.
        if time.time_ns() - stat.st_ctime_ns < SETTLED_NS:
            return file_sha256(path)
        signature = [str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino]
        return str(cached_in_store(store, signature, lambda: {"sha256": file_sha256(path)})["sha256"])
    except OSError as error:
        raise ProbesweepError(f"Cannot read the text {path}: {error.strerror}.") from error


def _count(text: TrainingText) -> dict[str, int]:
    """Count words and distinct paragraphs, but only as far as the checks need."""
    distinct: set[int] = set()
    with_pairs: set[int] = set()  # those with at least two sentences
    words = 0
    for paragraph in text.training():
        if words < MAX_WORDS_COUNTED:
            # Chinese has no spaces, and a word is about two characters of three bytes.
            words += len(paragraph.split()) if " " in paragraph else len(paragraph.encode()) // 6 + 1
        if len(distinct) < MIN_PARAGRAPHS:
            distinct.add(paragraph_hash(paragraph))
        if len(with_pairs) < MIN_PARAGRAPHS and len(sentence_starts(paragraph)) > 1:
            with_pairs.add(paragraph_hash(paragraph))
    return {
        "paragraphs": len(distinct),
        "with_pairs": len(with_pairs),
        "words": words,
        "held_out": len(text.held_out),
        "held_out_with_pairs": sum(len(sentence_starts(paragraph)) > 1 for paragraph in text.held_out.values()),
    }


def _survey(file: TextFile) -> dict[str, Any]:
    """Whether the file is JSON Lines, has zero-width joiners, or has sentence ends that release 0.5 missed."""
    first = list(islice(file.paragraphs(), MIN_PARAGRAPHS))
    survey = {"json": bool(first) and all(map(is_json_object, first)), "joiners": False, "other_stops": False}
    if survey["json"]:
        return survey
    for paragraph in file.paragraphs():
        survey["joiners"] = survey["joiners"] or has_joiners(paragraph)
        survey["other_stops"] = survey["other_stops"] or was_split_otherwise(paragraph)
    return survey


def _surveyed(file: TextFile, store: Store) -> TextFile:
    survey = cached_in_store(store, ["survey", file.sha256], lambda: _survey(file))
    if survey["json"]:
        raise ProbesweepError(
            f"{file.path} is in JSON Lines, so the model would be trained on its keys and escapes. Give plain text "
            "with a paragraph on each line, as `jq -r .text` writes it."
        )
    return file.model_copy(update={"has_joiners": survey["joiners"], "has_other_stops": survey["other_stops"]})


def _check(text: TrainingText, recipe: TrainingRecipe, store: Store) -> None:
    count = cached_in_store(store, text.identity, lambda: _count(text))
    if count["paragraphs"] < MIN_PARAGRAPHS:
        raise ProbesweepError(
            f"There is too little text: {count['paragraphs']} different paragraphs are left once some are held out, "
            f"and {MIN_PARAGRAPHS} are needed. Each line of `text` is one paragraph."
        )
    if count["words"] < min(recipe.tokens_per_step, MAX_WORDS_COUNTED):
        raise ProbesweepError(
            f"There is too little text: its {count['words']:,} words do not fill one step of "
            f"{recipe.tokens_per_step:,} tokens. Add text, or lower `batch` or `context`."
        )
    if count["held_out"] < MIN_HELD_OUT:
        raise ProbesweepError(
            f"There is too little text in `held_out_from`: {count['held_out']} different paragraphs, "
            f"and {MIN_HELD_OUT} are needed."
        )
    if recipe.objective not in SENTENCE_PAIR_OBJECTIVES:
        return
    if count["with_pairs"] < MIN_PARAGRAPHS:
        raise ProbesweepError(
            f"`{recipe.objective}` needs adjacent sentences, but only {count['with_pairs']} lines of the text hold "
            f"more than one sentence, and {MIN_PARAGRAPHS} must. Put each whole paragraph on one line."
        )
    if count["held_out_with_pairs"] < MIN_HELD_OUT_WITH_PAIRS:
        raise ProbesweepError(
            f"`{recipe.objective}` needs adjacent sentences, but only {count['held_out_with_pairs']} held-out "
            f"paragraphs have any, and {MIN_HELD_OUT_WITH_PAIRS} must. Raise `held_out`."
        )


def _locate_text(written: str, store: Store, study_folder: Path) -> Path:
    """A file wins over a built-in text of the same name."""
    path = locate(written, study_folder)
    return obtain_text(written, store.data) if written in BUILTIN_TEXTS and not path.is_file() else path


def resolve_text(recipe: TrainingRecipe, store: Store, study_folder: Path) -> TrainingText:
    paths = [_locate_text(written, store, study_folder) for written in recipe.text or ()]
    hashes = [_sha256(path, store) for path in paths]
    resolved_paths = [path.resolve() for path in paths]
    held_out_from = set()
    for written in recipe.held_out_from or ():
        path = _locate_text(written, store, study_folder).resolve()
        if path not in resolved_paths:
            raise ProbesweepError(f"`held_out_from` names {written}, which is not among the files of `text`.")
        held_out_from.add(path)
    files = []
    for path, sha256 in zip(paths, hashes, strict=True):
        gives_held_out = not held_out_from or path.resolve() in held_out_from
        files.append(_surveyed(TextFile(path=path, sha256=sha256, gives_held_out=gives_held_out), store))
    # Sorted by content, so that their order in the study changes nothing.
    text = TrainingText(files=sorted(files, key=lambda file: file.sha256), held_out_share=recipe.held_out)
    _check(text, recipe, store)
    return text
