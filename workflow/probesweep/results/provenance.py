"""provenance.json: what the numbers came from, as the jobs recorded it at the time."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from probesweep.environment import package_versions
from probesweep.formats import write_record
from probesweep.models.checkpoint import Checkpoint
from probesweep.resolve.resolved import ResolvedStudy
from probesweep.results.checkpoint_records import CheckpointRecords
from probesweep.results.collect import Collected
from probesweep.results.input_checks import input_checks, input_warnings
from probesweep.store.layout import Store
from probesweep.store.task_rows import find_rows
from probesweep.tasks.task import Task


def _checkpoint(checkpoint: Checkpoint, records: CheckpointRecords, tasks: list[Task]) -> dict[str, Any]:
    encoder = checkpoint.encoder
    tokenizer = encoder.tokenizer
    extractions = records.all_extractions
    return {
        "model": checkpoint.model,
        "checkpoint": checkpoint.name,
        "step": checkpoint.step,
        "source": encoder.weights.source or None,
        "revision": encoder.weights.revision,
        "commit": records.recorded("commit"),
        "weights_sha256": records.recorded("weights_sha256"),
        "encoder": encoder.fingerprint,
        "other_files": records.recorded("other_files") or [],
        "local_files": encoder.local_files,
        "tokenizer": tokenizer
        and {
            "source": tokenizer.source,
            "revision": tokenizer.revision,
            "commit": records.recorded("tokenizer_commit"),
        },
        "devices": sorted({extraction["device"] for extraction in extractions}),
        "dtype": encoder.dtype,
        "tf32": any(extraction["tf32"] for extraction in extractions),
        "batch_tokens": sorted({extraction["batch_tokens"] for extraction in records.extractions.values()}),
        "input_checks": input_checks(checkpoint, records, tasks),
    }


def _task(task: Task, store: Store) -> dict[str, Any]:
    rows = find_rows(store.task(task.fingerprint))
    return {
        "name": task.name,
        "suite": task.suite,
        "fingerprint": task.fingerprint,
        "digest": rows.digest() if rows else None,
        "rows": len(rows.labels) if rows else task.n_rows,
        "has_spans": task.has_spans,
        "minimal_pairs": task.minimal_pairs,
        "sources": task.sources,
    }


def _extraction_warnings(records: Mapping[Checkpoint, CheckpointRecords]) -> Iterator[str]:
    devices = set()
    for checkpoint, own in records.items():
        model = f"model '{checkpoint.model}'"
        for extraction in own.all_extractions:
            devices.add(extraction["device"])
            for warning in extraction.get("warnings", ()):
                yield f"{model}: {warning}"
        for task, extraction in own.extractions.items():
            if cut := extraction["truncated"]:
                yield f"{model}: {cut} texts of task '{task}' were truncated to {extraction['context']} tokens."
            if extraction.get("lost"):
                yield (
                    f"{model}: {extraction['lost']} spans of task '{task}' have no token or were cut off, and their "
                    f"rows are left out, such as {', '.join(extraction['lost_spans'])}."
                )
    if len(devices) > 1:
        names = "; ".join(sorted(devices))
        yield f"Vectors were extracted on different devices ({names}), which agree only to rounding."


def write_provenance(path: Path, resolved: ResolvedStudy, collected: Collected) -> None:
    here = resolved.launched_with | package_versions(["huggingface_hub", "pandas", "seaborn", "matplotlib"])
    packages = set(here.items())
    processors = set()
    for own in [*collected.records.values(), collected.bag_of_words_records]:
        packages |= own.packages
        processors |= own.processors
    versions = defaultdict(set)
    for name, version in packages:
        versions[name].add(version)
    warnings = [*collected.warnings, *_extraction_warnings(collected.records)]
    warnings += input_warnings(collected.records, resolved.tasks)
    content = {
        "name": resolved.study.name,
        "digest": resolved.digest,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "partial": bool(collected.missing),
        "missing": collected.missing,
        "warnings": list(dict.fromkeys(warnings)),
        "study": resolved.study.model_dump(mode="json"),
        "packages": {name: ", ".join(sorted(versions[name])) for name in sorted(versions)},
        "stage_versions": resolved.versions,
        "probe_processors": sorted(processors),
        "tasks": [_task(task, resolved.store) for task in resolved.tasks],
        "checkpoints": [
            _checkpoint(c, own, resolved.tasks) for c, own in collected.records.items() if own.all_extractions
        ],
    }
    write_record(path, content, indent=1)
