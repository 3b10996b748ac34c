"""The tables of `geometry` and `drift`, from what the `probe` jobs stored for each layer."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import groupby
from typing import Any

from probesweep.analyses.analysis import Analysis
from probesweep.analyses.drift import drift_along
from probesweep.results.subjects import Subject
from probesweep.store.cells import CellFolder, read_cells
from probesweep.store.resolved import ResolvedStudy, Wanted


def gather_analysis(resolved: ResolvedStudy, subject: Subject, wanted: Wanted, analysis: Analysis) -> None:
    stored = CellFolder(resolved.store.cells(wanted.folder)).layers(wanted.task.fingerprint, analysis.fingerprint)
    files = {layer: stored[layer] for layer in wanted.layers if layer in stored}
    subject.missing += len(wanted.layers) - len(files)
    for file in dict.fromkeys(files.values()):
        table, record = read_cells(file)
        subject.note(wanted.task.name, record)
        for row in table.to_pylist():
            if files.get(layer := row.pop("layer")) == file:
                subject.analysed[analysis.name, wanted.task.name, layer] = analysis.result(**row)


def geometry_rows(resolved: ResolvedStudy, subjects: list[Subject]) -> Iterator[dict[str, Any]]:
    for subject in subjects:
        for (name, task, layer), result in subject.analysed.items():
            if name == "geometry":
                yield subject.keys(resolved.study.name, task, layer) | asdict(result)


def drift_rows(resolved: ResolvedStudy, subjects: list[Subject]) -> Iterator[dict[str, Any]]:
    """A checkpoint that is missing or left out gives nulls, so that no other stands in for it."""
    found = {subject.checkpoint.key: subject for subject in subjects if subject.checkpoint}
    trained = [c for c in resolved.checkpoints if not c.encoder.untrained and "drift" in resolved.study.analyses]
    for _, members in groupby(trained, lambda checkpoint: checkpoint.model):
        checkpoints = sorted(members, key=lambda checkpoint: (checkpoint.step is None, checkpoint.step))
        run = [found.get(checkpoint.key) or Subject(checkpoint) for checkpoint in checkpoints]
        for task in resolved.tasks:
            for layer in checkpoints[-1].layers:
                sketches = [subject.analysed.get(("drift", task.name, layer)) for subject in run]
                for subject, sketch, drift in zip(run, sketches, drift_along(sketches), strict=True):
                    if sketch:
                        yield subject.keys(resolved.study.name, task.name, layer) | asdict(drift)
