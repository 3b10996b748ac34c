"""`probesweep train`: train a model from its recipe, unless the store holds it whole."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from probesweep.atomic import remove
from probesweep.commands.job import Outcome
from probesweep.commands.loading import identify, load
from probesweep.environment import package_versions
from probesweep.errors import ProbesweepError
from probesweep.formats import write_record
from probesweep.store.checkpoints import Checkpoint
from probesweep.store.jobs import TrainJob
from probesweep.store.layout import Store
from probesweep.store.locks import Lock, folder_hashes, write_lock
from probesweep.store.recipes import Corpus, Training, is_stored


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """A cluster job can outlive the Snakemake that started it, and meet the next run's job."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "busy").open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ProbesweepError(f"Another job is still training in {folder}. Wait for it, or cancel it.") from None
        except OSError:
            pass  # a file system without locks
        yield


def _require_stored(store: Store, key: str) -> None:
    if not is_stored(store, key):
        raise ProbesweepError(f"{store.trained(key)} is missing or damaged. Run Snakemake again to remake it.")


def _load_teacher(teacher: Checkpoint, store: Store) -> tuple[Any, dict[str, Any]]:
    """The model, and what its files really are."""
    if teacher.encoder.weights.kind == "trained":
        _require_stored(store, teacher.encoder.weights.folder.parent.name)
    loaded = load(teacher.encoder, with_head=True)
    return loaded, {"model": teacher.model, "checkpoint": teacher.name} | identify(teacher.encoder, store)


def _train_on_text(training: Training, corpus: Corpus, store: Store, folder: Path, resume: Path) -> None:
    from probesweep.training.loop import train_on_corpus

    _require_stored(store, corpus.key)
    teacher, teachers_files = _load_teacher(training.teacher, store) if training.teacher else (None, None)
    train_on_corpus(training.recipe, store.trained(corpus.key), folder, resume, teacher)
    record = {
        "recipe": training.recipe.model_dump(mode="json"),
        "text": corpus.text.model_dump(mode="json"),
        "teacher": teachers_files,
        "packages": package_versions(["torch", "transformers", "tokenizers"]),
    }
    write_record(folder / "training.json", record, indent=1)


def _train(training: Training, store: Store) -> None:
    unfinished, folder = training.unfinished(store), store.trained(training.key)
    with _alone_in(unfinished):
        if training.corpus:
            _train_on_text(training, training.corpus, store, unfinished / "run", unfinished / "resume")
        else:
            from probesweep.training.grammar import train_on_grammar

            remove(unfinished / "run")
            train_on_grammar(training.recipe, unfinished / "run")
        hashes = folder_hashes(unfinished / "run")
        # Another study may have finished first, and be reading its run.
        if not is_stored(store, training.key):
            write_lock(store.lock(training.key), Lock("trained", None, hashes))
            remove(folder)
            (unfinished / "run").rename(folder)
    remove(unfinished)


def run(spec: Path, output: Path, outcome: Outcome, **_: object) -> None:
    job = TrainJob.load(spec)
    if not is_stored(job.store, job.training.key):
        _train(job.training, job.store)
    outcome.write_links(output, {job.training.key: job.store.trained(job.training.key)})
