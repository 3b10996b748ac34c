"""From the study's tasks to their fingerprints. A user's own files are read and checked here."""

from collections.abc import Sequence
from pathlib import Path

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import STAGE_VERSIONS, file_sha256, fingerprint
from probesweep.planning.datasets import SCHEME, fetch_dataset_file
from probesweep.planning.paths import locate
from probesweep.store.layout import Store
from probesweep.study.tasks import BlimpTask, CatalogueTask, FileTask, GrammarTask, TaskSpec
from probesweep.tasks.asap import read_asap
from probesweep.tasks.catalogue import ASAP_SETS, Recipe, blimp_recipe, named_recipe
from probesweep.tasks.files import read_task_file
from probesweep.tasks.grammar import minimal_pairs
from probesweep.tasks.rows import TaskRows, from_pairs
from probesweep.tasks.sources import find_asap
from probesweep.tasks.task import Task

BYTES_PER_TOKEN = 4


def _from_recipe(name: str, recipe: Recipe) -> Task:
    return Task(
        name=name,
        fingerprint=recipe.fingerprint(),
        examples=recipe.fingerprint(with_labels=False),
        n_rows=recipe.rows,
        n_vectors=recipe.vectors or recipe.rows,
        n_classes=recipe.classes,
        n_tokens=recipe.tokens,
        sources={file.path: file.sha256 for file in recipe.files},
        vectors_per_row=2 if recipe.keys.get("label") == "deprel" else 1,
        has_spans=recipe.vectors is not None,
        minimal_pairs=recipe.kind in ("blimp", "zorro"),
        recipe=recipe,
        warnings=recipe.warnings,
    )


def _from_rows(name: str, rows: TaskRows, sources: dict[str, str], pairs: bool = False) -> Task:
    return Task(
        name=name,
        fingerprint=fingerprint("rows", STAGE_VERSIONS["task"], rows.digest()),
        examples=fingerprint("examples", rows.examples.digest()),
        n_rows=len(rows.labels),
        n_vectors=len(rows.examples),
        n_classes=len(rows.classes),
        n_tokens=sum(len(text.encode()) for text in [*rows.texts, *(rows.text_pairs or ())]) // BYTES_PER_TOKEN,
        sources=sources,
        vectors_per_row=len(rows.picks[0]) if rows.picks else 1,
        has_spans=rows.spans is not None,
        minimal_pairs=pairs,
        label_counts=rows.label_counts(),
        test_counts=rows.test_counts(),
        warnings=rows.warnings,
        rows=rows,
    )


def _unpooled(spec: TaskSpec, store: Store, study_folder: Path, pinned: Sequence[str]) -> Task:
    match spec:
        case FileTask():
            files = {
                split: fetch_dataset_file(written, spec, store, pinned)
                if written.startswith(SCHEME)
                else (written, locate(written, study_folder))
                for split, written in spec.files.items()
            }
            rows = read_task_file(spec, {split: path for split, (_, path) in files.items()})
            sources = {address: file_sha256(path) for address, path in files.values()}
            return _from_rows(spec.name, rows, sources, pairs=spec.good is not None)
        case GrammarTask():
            return _from_rows(spec.name, from_pairs(minimal_pairs(spec.grammar, spec.pairs)), {}, pairs=True)
        case BlimpTask():
            return _from_recipe(spec.name, blimp_recipe(spec.blimp))
        case CatalogueTask():
            if (name := spec.task or spec.name) not in ASAP_SETS or spec.part:
                return _from_recipe(spec.name, named_recipe(name, spec.part))
            path = find_asap(store.data)
            return _from_rows(spec.name, read_asap(path, ASAP_SETS[name]), {f"asap/{path.name}": file_sha256(path)})


def resolve_task(spec: TaskSpec, store: Store, study_folder: Path, pinned: Sequence[str] = ()) -> Task:
    """`pinned` has the task's sources in an earlier run, whose commits it then keeps to."""
    try:
        task = _unpooled(spec, store, study_folder, pinned)
    except ProbesweepError as error:
        raise ProbesweepError(f"task '{spec.name}': {error}") from error
    if spec.pooling is None:
        return task
    names = {key: fingerprint(getattr(task, key), spec.pooling) for key in ("fingerprint", "examples")}
    return task.model_copy(update={"pooling": spec.pooling, **names})
