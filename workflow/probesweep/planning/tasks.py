"""From the study's tasks to their fingerprints. A user's own files are read and checked here."""

from pathlib import Path

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import STAGE_VERSIONS, file_sha256, fingerprint
from probesweep.planning.paths import locate
from probesweep.store.layout import Store
from probesweep.study.tasks import BlimpTask, FileTask, GrammarTask, TaskSpec
from probesweep.tasks.asap import read_asap
from probesweep.tasks.catalogue import ASAP_SETS, Recipe, blimp_recipe, named_recipe
from probesweep.tasks.files import read_task_file
from probesweep.tasks.grammar import minimal_pairs
from probesweep.tasks.rows import TaskRows, from_pairs
from probesweep.tasks.sources import find_asap
from probesweep.tasks.task import Task

CATALOGUE_TOKENS_PER_ROW = {"blimp": 7, "humor": 15}  # once prefixes are shared
BYTES_PER_TOKEN = 4


def _from_recipe(name: str, recipe: Recipe) -> Task:
    return Task(
        name=name,
        fingerprint=recipe.fingerprint(),
        examples=recipe.fingerprint(),
        n_rows=recipe.rows,
        n_vectors=recipe.rows,
        minimal_pairs=recipe.kind == "blimp",
        n_classes=2,
        n_tokens=recipe.rows * CATALOGUE_TOKENS_PER_ROW[recipe.kind],
        sources={file.path: file.sha256 for file in recipe.files},
        recipe=recipe,
    )


def _from_rows(name: str, rows: TaskRows, sources: dict[str, str]) -> Task:
    return Task(
        name=name,
        fingerprint=fingerprint("rows", STAGE_VERSIONS["task"], rows.digest()),
        examples=fingerprint("examples", rows.examples.digest()),
        n_rows=len(rows.labels),
        n_vectors=len(rows.examples),
        n_classes=len(rows.classes),
        n_tokens=sum(len(text.encode()) for text in rows.texts) // BYTES_PER_TOKEN,
        sources=sources,
        label_counts=rows.label_counts(),
        test_counts=rows.test_counts(),
        rows=rows,
    )


def resolve_task(spec: TaskSpec, store: Store, study_folder: Path) -> Task:
    try:
        match spec:
            case FileTask():
                path = locate(spec.file, study_folder)
                return _from_rows(spec.name, read_task_file(spec, path), {spec.file: file_sha256(path)})
            case GrammarTask():
                return _from_rows(spec.name, from_pairs(minimal_pairs(spec.grammar, spec.pairs)), {})
            case BlimpTask():
                return _from_recipe(spec.name, blimp_recipe(spec.blimp))
            case _ if spec.name in ASAP_SETS:
                path = find_asap(store.data)
                rows = read_asap(path, ASAP_SETS[spec.name])
                return _from_rows(spec.name, rows, {f"asap/{path.name}": file_sha256(path)})
            case _:
                return _from_recipe(spec.name, named_recipe(spec.name))
    except ProbesweepError as error:
        raise ProbesweepError(f"task '{spec.name}': {error}") from error
