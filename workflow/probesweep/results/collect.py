"""Gathering exactly the cells that a study asks for, and refusing any that do not belong together."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import mean
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import STAGE_VERSIONS, fingerprint
from probesweep.formats import DamagedFileError
from probesweep.layers import layer_group
from probesweep.planning.plan import BAG_OF_WORDS, Plan
from probesweep.probes.measure import Measure
from probesweep.results.schema import BLOCKS, CELL_KEYS, FOLDS, LABELS, MODELS, SCORES
from probesweep.store.cells import CellFolder, read_cells
from probesweep.store.checkpoints import Checkpoint
from probesweep.store.identical import Sibling, find_twins, locked_weights
from probesweep.store.tasks import find_rows
from probesweep.tasks.task import Task

KEYS = pa.schema([*CELL_KEYS, ("fingerprint", pa.string())])


@dataclass
class Subject:
    """What was found for one checkpoint, or for the bag of words."""

    checkpoint: Checkpoint | None
    cells: pa.Table | None = None
    extractions: dict[str, dict[str, Any]] = field(default_factory=dict)  # by task name
    contents: set[str] = field(default_factory=set)
    packages: set[tuple[str, str]] = field(default_factory=set)
    processors: set[str] = field(default_factory=set)
    missing: int = 0

    def __str__(self) -> str:
        return str(self.checkpoint or "bag of words")

    def recorded(self, key: str) -> Any:
        return next((extraction[key] for extraction in self.extractions.values()), None)

    def note(self, task: Task, record: dict[str, Any]) -> None:
        self.processors.add(record["processor"])
        self.packages |= record["packages"].items()
        if extraction := record["extraction"]:
            self.extractions[task.name] = extraction
            self.contents.add(extraction["content"])
            self.packages |= extraction["packages"].items()


@dataclass(frozen=True)
class Collected:
    tables: dict[str, pa.Table]
    subjects: list[Subject]
    missing: list[str]
    warnings: list[str]


def _keys(plan: Plan, subject: Subject, task: Task, measure: Measure, layer: int) -> dict[str, Any]:
    keys: dict[str, Any] = {
        "study": plan.study.name,
        "task": task.name,
        "probe": measure.probe.name,
        "probe_kind": measure.probe.kind,
        "seed": measure.seed,
    }
    if (checkpoint := subject.checkpoint) is None:
        measured = fingerprint(BAG_OF_WORDS, task.fingerprint, measure.fingerprint)
        return keys | {"control": "bag_of_words", "fingerprint": measured}
    encoder = checkpoint.encoder
    # From the files' content and not their address, so that it is the same in any store.
    vectors = [
        subject.recorded("content"),
        encoder.dtype,
        encoder.pooling,
        encoder.max_length,
        plan.study.tf32,
    ]
    return keys | {
        "model": checkpoint.model,
        "checkpoint": checkpoint.name,
        "step": checkpoint.step,
        "tokens": checkpoint.tokens,
        "layer": layer,
        "n_layers": encoder.shape.n_layers,
        "layer_group": layer_group(layer, encoder.shape.n_layers),
        "pooling": encoder.pooling,
        "dtype": encoder.dtype,
        "control": "untrained" if encoder.untrained else measure.control,
        "fingerprint": fingerprint(STAGE_VERSIONS["extract"], vectors, layer, task.fingerprint, measure.fingerprint),
    }


def _gather(plan: Plan, checkpoint: Checkpoint | None, partial: bool) -> Subject:
    subject = Subject(checkpoint)
    stored = CellFolder(plan.store.cells(checkpoint.encoder.fingerprint if checkpoint else BAG_OF_WORDS))
    keys, rows = [], []
    for task in plan.tasks:
        for measure in (plan.measures[index] for index in plan.measures_for(checkpoint)):
            files, opened = stored.layers(task.fingerprint, measure.fingerprint), {}
            for layer in checkpoint.layers if checkpoint else [0]:
                if layer in files and files[layer] not in opened:
                    try:
                        opened[files[layer]], record = read_cells(files[layer])
                        subject.note(task, record)
                    except DamagedFileError:
                        if not partial:
                            raise
                        files = stored.layers(task.fingerprint, measure.fingerprint)
                if (table := opened.get(files.get(layer))) is None:  # type: ignore[arg-type]
                    subject.missing += 1
                    continue
                rows.append(table.slice(table["layer"].to_pylist().index(layer), 1))
                keys.append(_keys(plan, subject, task, measure, layer))
    if rows:
        cells = pa.concat_tables(rows).combine_chunks().drop_columns("layer")
        for column in (named := pa.Table.from_pylist(keys, KEYS)).schema:
            cells = cells.append_column(column, named[column.name])
        subject.cells = cells
    return subject


def _faults(plan: Plan, subjects: list[Subject]) -> Iterator[tuple[list[Checkpoint], str, bool]]:
    """Checkpoints whose cells are in doubt, why, and whether they must stay out of the tables."""
    # A checkpoint that was stopped for being a twin has no cells, only its lock.
    found = {Sibling.of(c): s for s in subjects if (c := s.checkpoint)}
    for twins in find_twins(
        (c, s.recorded("weights_sha256") or locked_weights(plan.store, c)) for c, s in found.items()
    ):
        yield [c for twin in twins.checkpoints if (c := found[twin].checkpoint)], str(twins), twins.fatal
    for subject in subjects:
        if (checkpoint := subject.checkpoint) is None or subject.cells is None:
            continue
        if len(subject.contents) > 1:
            folders = [
                plan.store.cells(checkpoint.encoder.fingerprint),
                plan.store_root / "embeddings" / checkpoint.encoder.fingerprint,
            ]
            cure = f"Delete {folders[0]} and {folders[1]}, and run again."
            yield (
                [checkpoint],
                f"The stored cells of {checkpoint} come from different model files. {cure}",
                True,
            )
        if checkpoint.pinned_weights not in (None, subject.recorded("weights_sha256")):
            yield (
                [checkpoint],
                f"The weights of {checkpoint} are not the pinned ones. Drop `pin` to accept them.",
                True,
            )


def _nested(cells: pa.Table, column: str, schema: pa.Schema) -> pa.Table:
    lists = cells[column].combine_chunks()
    table = cells.select([name for name, _ in CELL_KEYS]).take(pc.list_parent_indices(lists))
    values = pa.Table.from_struct_array(lists.flatten())
    return pa.table([*table.columns, *values.columns], schema=schema)


def _labels(plan: Plan) -> pa.Table:
    records = []
    for task in plan.tasks:
        rows = None if task.label_counts else find_rows(plan.store.task(task.fingerprint))
        for index, (label, count) in enumerate((rows.label_counts() if rows else task.label_counts or {}).items()):
            counts = {"rows": count, "test_rows": task.test_counts[index] if task.test_counts else None}
            records.append({"study": plan.study.name, "task": task.name, "label": label, **counts})
    return pa.Table.from_pylist(records, LABELS)


def _models(plan: Plan, subjects: list[Subject]) -> pa.Table:
    records = []
    for model in plan.study.models:
        own = [(s, c.encoder) for s in subjects if (c := s.checkpoint) and c.model == model.name and s.extractions]
        if not (own := [(subject, encoder) for subject, encoder in own if not encoder.untrained]):
            continue
        runs = [list(subject.extractions.values()) for subject, _ in own]
        seconds = [sum(e["seconds"] for e in run) for run in runs if len(run) == len(plan.tasks)]
        records.append(
            {
                "study": plan.study.name,
                "model": model.name,
                "parameters": own[-1][0].recorded("parameters"),
                "n_layers": own[-1][1].shape.n_layers,
                "width": own[-1][1].shape.width,
                "device": "; ".join(sorted({e["device"] for run in runs for e in run})),
                "extract_seconds": mean(seconds) if seconds else None,
                "truncated_texts": max(sum(e["truncated"] for e in run) for run in runs),
            }
        )
    timed = [record for record in records if record["extract_seconds"]]
    # Times on different devices say nothing about the models.
    if len({record["device"] for record in timed}) == 1:
        for record in timed:
            record["relative_time"] = record["extract_seconds"] / max(r["extract_seconds"] for r in timed)
    return pa.Table.from_pylist(records, MODELS)


def collect(plan: Plan, partial: bool = False) -> Collected:
    subjects = [_gather(plan, checkpoint, partial) for checkpoint in plan.subjects()]
    missing = [f"{subject}: {subject.missing} cells" for subject in subjects if subject.missing]
    if missing and not partial:
        raise ProbesweepError(f"Cells are missing from the store ({missing[0]}). Run again to remake them.")
    warnings = list(plan.warnings)
    for checkpoints, reason, fatal in list(_faults(plan, subjects)):
        if fatal and not partial:
            raise ProbesweepError(reason)
        warnings.append(reason)
        if fatal:
            subjects = [subject for subject in subjects if subject.checkpoint not in checkpoints]
            missing += [f"{checkpoint}: left out" for checkpoint in checkpoints]
    if not (found := [subject.cells for subject in subjects if subject.cells is not None]):
        raise ProbesweepError("No cell of this study has finished yet.")
    cells = pa.concat_tables(found)
    cells = cells.append_column("beat_prior", pc.greater(cells["compression"], cells["compression_prior"]))
    tables = {
        "scores": cells.select(SCORES.names).cast(SCORES),
        "blocks": _nested(cells, "blocks", BLOCKS),
        "folds": _nested(cells, "folds", FOLDS),
        "labels": _labels(plan),
        "models": _models(plan, subjects),
    }
    return Collected(tables, subjects, missing, warnings)
