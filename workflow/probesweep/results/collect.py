"""Gathering exactly the cells that a study asks for, and refusing any that do not belong together."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import STAGE_VERSIONS, fingerprint
from probesweep.formats import DamagedFileError
from probesweep.probes.measure import Measure
from probesweep.results import schema
from probesweep.results.held_out_loss import held_out_losses, retrained
from probesweep.results.intervals import with_intervals_across_seeds
from probesweep.results.layer_analyses import drift_rows, gather_analysis, geometry_rows
from probesweep.results.pair_accuracy import gather_pairs
from probesweep.results.subjects import Subject, faults
from probesweep.store.gathered import Scores
from probesweep.store.resolved import BAG_OF_WORDS, ResolvedStudy, Wanted
from probesweep.store.tasks import find_rows

KEYS = pa.schema([*schema.CELL_KEYS, ("fingerprint", pa.string()), ("family", pa.string()), ("row", pa.int64())])


@dataclass(frozen=True)
class Collected:
    tables: dict[str, pa.Table]
    subjects: list[Subject]
    missing: list[str]
    warnings: list[str]


def _keys(study: str, subject: Subject, wanted: Wanted, measure: Measure, layer: int) -> dict[str, Any]:
    task, encoder, probe = wanted.task, wanted.encoder, measure.probe
    keys = subject.keys(study, task.name, layer) | {"probe": probe.name, "probe_kind": probe.kind, "seed": measure.seed}
    if encoder is None:
        measured = fingerprint(BAG_OF_WORDS, task.fingerprint, measure.fingerprint)
        return keys | {"control": "bag_of_words", "fingerprint": measured}
    # From the files' content and not their address, so that it is the same in any store.
    vectors = [subject.recorded("content"), encoder.dtype, encoder.pooling, encoder.max_length, encoder.tf32]
    vectors += ["chat_template"] if encoder.chat_template else []
    return keys | {
        "pooling": encoder.pooling,
        "dtype": encoder.dtype,
        "control": "untrained" if encoder.untrained else measure.control,
        "fingerprint": fingerprint(STAGE_VERSIONS["extract"], vectors, layer, task.fingerprint, measure.fingerprint),
    }


class _Gatherer:
    def __init__(self, resolved: ResolvedStudy, outputs: Iterable[Path]) -> None:
        self.resolved, self.scores = resolved, Scores(resolved.store, outputs)
        self.damage: list[DamagedFileError] = []
        paired = [task for task in resolved.tasks if task.minimal_pairs and "pair_accuracy" in resolved.study.analyses]
        rows = {task.name: task.rows or find_rows(resolved.store.task(task.fingerprint)) for task in paired}
        self.pair_groups = {name: np.array(found.groups[::2] if found else []) for name, found in rows.items()}

    @contextmanager
    def _past_damage(self, subject: Subject) -> Iterator[None]:
        """Each damaged file is set aside, so that one more run remakes them all."""
        try:
            yield
        except DamagedFileError as error:
            self.damage.append(error)
            subject.missing += 1

    def _gather_scores(self, subject: Subject, wanted: Wanted, measure: Measure) -> None:
        rows = self.scores.find(wanted.folder, wanted.task.fingerprint, measure.fingerprint, wanted.layers)
        subject.missing += len(wanted.layers) - len(rows)
        for record in {id(record): record for record in map(self.scores.record, rows.values())}.values():
            subject.note(wanted.task.name, record)
        study = self.resolved.study.name
        keys = [_keys(study, subject, wanted, measure, layer) | {"row": row} for layer, row in rows.items()]
        subject.rows.setdefault("scores", []).extend(keys)

    def gather(self, subject: Subject) -> Subject:
        for wanted in self.resolved.wanted(subject.checkpoint):
            for measure in wanted.measures:
                with self._past_damage(subject):
                    if isinstance(measure, Measure):
                        self._gather_scores(subject, wanted, measure)
                    else:
                        gather_analysis(self.resolved, subject, wanted, measure)
        for task in self.resolved.pair_tasks(subject.checkpoint) if subject.checkpoint else ():
            with self._past_damage(subject):
                gather_pairs(self.resolved, subject, task, self.pair_groups[task.name])
        return subject


def _nested(cells: pa.Table, column: str, columns: pa.Schema) -> pa.Table:
    lists = cells[column].combine_chunks()
    table = cells.select([name for name, _ in schema.CELL_KEYS]).take(pc.list_parent_indices(lists))
    values = pa.Table.from_struct_array(lists.flatten())
    return pa.table([*table.columns, *values.columns], schema=columns)


def _cell_tables(keys: pa.Table, scores: Scores) -> dict[str, pa.Table]:
    found = scores.take(keys["row"].to_pylist())
    columns = {name: table[name] for table in (keys, found) for name in table.column_names}
    # Format 1 cells lack it.
    beat = pc.greater(columns["compression"], columns["compression_prior"])
    columns["beat_prior"] = pc.coalesce(columns.get("beat_prior", beat), beat)
    cells = pa.table(columns)
    flat, deviations = (cells.select(kind.names).cast(kind) for kind in (schema.SCORES, schema.DEVIATIONS))
    return {
        "scores": with_intervals_across_seeds(flat, deviations),
        "deviations": deviations,
        **{name: _nested(cells, name, columns) for name, columns in schema.NESTED.items()},
    }


def _labels(resolved: ResolvedStudy) -> pa.Table:
    records = []
    for task in resolved.tasks:
        rows = None if task.label_counts else find_rows(resolved.store.task(task.fingerprint))
        tested = rows.test_counts() if rows else task.test_counts
        for index, (label, count) in enumerate((rows.label_counts() if rows else task.label_counts or {}).items()):
            counts = {"rows": count, "test_rows": tested[index] if tested else None}
            records.append({"study": resolved.study.name, "task": task.name, "label": label, **counts})
    return pa.Table.from_pylist(records, schema.LABELS)


def _models(resolved: ResolvedStudy, subjects: list[Subject]) -> pa.Table:
    records, examples = [], {task.name: task.examples for task in resolved.tasks}
    for model in resolved.study.models:
        own = [(s, c.encoder) for s in subjects if (c := s.checkpoint) and c.model == model.name and s.extractions]
        if not (own := [(subject, encoder) for subject, encoder in own if not encoder.untrained]):
            continue
        # Tasks on the same examples were extracted once.
        runs = [{examples[task]: found for task, found in subject.extractions.items()}.values() for subject, _ in own]
        seconds = [sum(e["seconds"] for e in run) for run in runs if len(run) == len(set(examples.values()))]
        records.append(
            {
                "study": resolved.study.name,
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
    return pa.Table.from_pylist(records, schema.MODELS)


def collect(resolved: ResolvedStudy, outputs: Iterable[Path] = (), partial: bool = False) -> Collected:
    """`outputs` are those of `probe` jobs. A cell that none of them holds is read from the store."""
    gatherer = _Gatherer(resolved, outputs)
    subjects = [gatherer.gather(Subject(checkpoint)) for checkpoint in resolved.subjects]
    missing = [f"{subject}: {subject.missing} cells" for subject in subjects if subject.missing]
    if gatherer.damage and not partial:
        raise gatherer.damage[0]
    if missing and not partial:
        more = f", and {len(missing) - 1} more" if len(missing) > 1 else ""
        raise ProbesweepError(f"The tables need cells that are missing ({missing[0]}{more}).")
    warnings = [*resolved.warnings, *(warning for subject in subjects for warning in subject.warnings)]
    for doubted, reason, fatal in [*faults(resolved.store, subjects), *retrained(resolved, subjects)]:
        if fatal and not partial:
            raise ProbesweepError(reason)
        warnings.append(reason)
        if fatal:
            subjects = [subject for subject in subjects if not any(subject is other for other in doubted)]
            missing += [f"{subject}: left out" for subject in doubted]

    def rows(table: str) -> list[Any]:
        return [row for subject in subjects for row in subject.rows.get(table, ())]

    if not rows("scores"):
        raise ProbesweepError("No cell of this study has finished yet.")
    losses, lost = held_out_losses(resolved, subjects)
    tables = {
        "held_out_loss": losses,
        **_cell_tables(pa.Table.from_pylist(rows("scores"), KEYS), gatherer.scores),
        "labels": _labels(resolved),
        "models": _models(resolved, subjects),
        "pair_accuracy": pa.Table.from_pylist(rows("pair_accuracy"), schema.PAIR_ACCURACY),
        "pair_scores": pa.concat_tables([schema.PAIR_SCORES.empty_table(), *rows("pair_scores")]),
        "geometry": pa.Table.from_pylist(list(geometry_rows(resolved, subjects)), schema.GEOMETRY),
        "drift": pa.Table.from_pylist(list(drift_rows(resolved, subjects)), schema.DRIFT),
    }
    return Collected(tables, subjects, missing, [*warnings, *lost])
