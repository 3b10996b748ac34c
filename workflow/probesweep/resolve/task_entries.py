"""From the study's tasks to their fingerprints. A user's own files are read and checked here."""

from collections.abc import Sequence
from pathlib import Path

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import file_sha256, fingerprint
from probesweep.products.builtin_task import BuiltinTaskRows
from probesweep.resolve.hub_datasets import SCHEME, fetch_dataset_file
from probesweep.resolve.paths import locate
from probesweep.store.layout import Store
from probesweep.study.task_specs import BlimpTask, CatalogueTask, FileTask, GrammarTask, TaskSpec
from probesweep.tasks import causalgym
from probesweep.tasks.asap import read_asap
from probesweep.tasks.catalogue import ASAP_SETS, CatalogueEntry, blimp_entry, catalogue_entry, causalgym_names
from probesweep.tasks.downloads import find_asap, find_causalgym
from probesweep.tasks.files import read_task_file
from probesweep.tasks.grammar import SWAP_TASK, gender_swaps, minimal_pairs
from probesweep.tasks.rows import MIN_ROWS, TaskRows, from_pairs, from_swaps
from probesweep.tasks.sampling import sampled
from probesweep.tasks.task import Task

BYTES_PER_TOKEN = 4
SHORTFALL_NOTED = 0.05  # a sample may be this much smaller than `rows` without a warning


def _from_catalogue(spec: TaskSpec, whole: CatalogueEntry) -> Task:
    pairs = whole.kind in ("blimp", "zorro")
    _check_sample_per_class(spec, has_pairs=pairs, has_classes=bool(whole.classes))
    entry = whole.with_sample(spec.rows, spec.rows_per_class)
    if entry.rows < MIN_ROWS:
        raise ProbesweepError(f"its sample has {entry.rows} rows, and a task needs {MIN_ROWS}. Ask for more.")
    examples = entry.fingerprint(BuiltinTaskRows.version, with_labels=False)
    return Task(
        name=spec.name,
        fingerprint=entry.fingerprint(BuiltinTaskRows.version),
        examples=examples,
        unpooled_examples=examples,
        n_rows=entry.rows,
        n_vectors=entry.vectors or entry.rows,
        n_classes=entry.classes,
        n_tokens=entry.tokens,
        sources={file.path: file.sha256 for file in entry.files},
        vectors_per_row=2 if entry.keys.get("label") == "deprel" else 1,
        has_spans=entry.vectors is not None,
        minimal_pairs=pairs,
        label_names=entry.labels,
        catalogue_entry=entry,
        warnings=entry.warnings,
    )


def _check_sample_per_class(spec: TaskSpec, has_pairs: bool, has_classes: bool) -> None:
    if spec.rows_per_class and has_pairs:
        raise ProbesweepError("`rows_per_class` would break up its pairs. Use `rows`.")
    if spec.rows_per_class and not has_classes:
        raise ProbesweepError("it is a regression, and has no classes for `rows_per_class`. Use `rows`.")


def _from_rows(spec: TaskSpec, whole: TaskRows, sources: dict[str, Path], pairs: bool = False) -> Task:
    _check_sample_per_class(spec, has_pairs=pairs or bool(whole.swaps), has_classes=bool(whole.classes))
    rows = sampled(whole, spec.rows, spec.rows_per_class)
    examples = fingerprint("examples", rows.examples.digest())
    return Task(
        name=spec.name,
        fingerprint=fingerprint("rows", BuiltinTaskRows.version, rows.digest()),
        examples=examples,
        unpooled_examples=examples,
        n_rows=len(rows.labels),
        n_vectors=len(rows.examples),
        n_classes=len(rows.classes),
        n_tokens=sum(len(text.encode()) for text in [*rows.texts, *(rows.text_pairs or ())]) // BYTES_PER_TOKEN,
        sources={address: file_sha256(path) for address, path in sources.items()},
        vectors_per_row=len(rows.picks[0]) if rows.picks else 1,
        has_spans=rows.spans is not None,
        minimal_pairs=pairs,
        regions=len(rows.swaps[0].base) if rows.swaps else 0,
        label_names=rows.classes,
        label_counts=rows.label_counts(),
        test_counts=rows.test_counts(),
        warnings=rows.warnings,
        rows=rows,
    )


def _find_files(
    spec: FileTask, store: Store, study_folder: Path, pinned: Sequence[str]
) -> tuple[dict[str | None, Path], dict[str, Path]]:
    """The task's files by split, and by the address that the provenance records."""
    paths = {}
    by_address = {}
    for split, written in spec.files.items():
        if written.startswith(SCHEME):
            address, paths[split] = fetch_dataset_file(written, spec, store, pinned)
        else:
            address, paths[split] = written, locate(written, study_folder)
        by_address[address] = paths[split]
    return paths, by_address


def _read_causalgym(spec: TaskSpec, task: str, store: Store, study_folder: Path, pinned: Sequence[str]) -> Task:
    paths: dict[str | None, Path]
    if local := find_causalgym():
        paths = dict(local.items())
        sources = {f"causalgym/{path.name}": path for path in paths.values()}
    else:
        paths, sources = _find_files(causalgym.hub_spec(), store, study_folder, pinned)
    return _from_rows(spec, causalgym.read_task(task, paths), sources)


def _read_task(spec: TaskSpec, store: Store, study_folder: Path, pinned: Sequence[str]) -> Task:
    match spec:
        case FileTask():
            paths, sources = _find_files(spec, store, study_folder, pinned)
            return _from_rows(spec, read_task_file(spec, paths), sources, pairs=spec.good is not None)
        case GrammarTask() if spec.grammar == SWAP_TASK:
            return _from_rows(spec, from_swaps(*gender_swaps(spec.pairs)), {})
        case GrammarTask():
            return _from_rows(spec, from_pairs(minimal_pairs(spec.grammar, spec.pairs)), {}, pairs=True)
        case BlimpTask():
            return _from_catalogue(spec, blimp_entry(spec.blimp))
        case CatalogueTask():
            name = spec.task or spec.name
            if name in causalgym_names() and not spec.part:
                return _read_causalgym(spec, causalgym_names()[name], store, study_folder, pinned)
            if name not in ASAP_SETS or spec.part:
                return _from_catalogue(spec, catalogue_entry(name, spec.part))
            path = find_asap(store.data)
            return _from_rows(spec, read_asap(path, ASAP_SETS[name]), {f"asap/{path.name}": path})


def resolve_task(spec: TaskSpec, store: Store, study_folder: Path, pinned: Sequence[str] = ()) -> Task:
    """`pinned` has the addresses of the task's files in an earlier run, whose commits are then used again."""
    try:
        task = _read_task(spec, store, study_folder, pinned)
    except ProbesweepError as error:
        raise ProbesweepError(f"task '{spec.name}': {error}") from error
    task = task.model_copy(update={"suite": spec.suite})
    if spec.rows and spec.rows - task.n_rows > SHORTFALL_NOTED * spec.rows:
        shortfall = f"`rows` is {spec.rows:,}, but its whole groups give only {task.n_rows:,}."
        task = task.model_copy(update={"warnings": [*task.warnings, shortfall]})
    # An interchange task is about the next word, which the model predicts at the last token.
    pooling = spec.pooling or ("last" if task.regions else None)
    if pooling is None:
        return task
    pooled = {
        "pooling": pooling,
        "fingerprint": fingerprint(task.fingerprint, pooling),
        "examples": fingerprint(task.examples, pooling),
    }
    return task.model_copy(update=pooled)
