"""provenance.json: what the numbers came from, as the jobs recorded it at the time."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from probesweep.environment import package_versions
from probesweep.formats import write_record
from probesweep.planning.plan import Plan
from probesweep.results.collect import Collected, Subject
from probesweep.store.checkpoints import Checkpoint
from probesweep.store.tasks import find_rows


def _checkpoint(checkpoint: Checkpoint, subject: Subject) -> dict[str, Any]:
    encoder, tokenizer = checkpoint.encoder, checkpoint.encoder.tokenizer
    extractions = subject.extractions.values()
    return {
        "model": checkpoint.model,
        "checkpoint": checkpoint.name,
        "step": checkpoint.step,
        "source": encoder.weights.source or None,
        "revision": encoder.weights.revision,
        "commit": subject.recorded("commit"),
        "weights_sha256": subject.recorded("weights_sha256"),
        "local_files": encoder.local_files,
        "tokenizer": tokenizer
        and {
            "source": tokenizer.source,
            "revision": tokenizer.revision,
            "commit": subject.recorded("tokenizer_commit"),
        },
        "devices": sorted({extraction["device"] for extraction in extractions}),
        "dtype": encoder.dtype,
        "tf32": any(extraction["tf32"] for extraction in extractions),
        "batch_tokens": sorted({extraction["batch_tokens"] for extraction in extractions}),
    }


def _extraction_warnings(subjects: list[Subject]) -> Iterator[str]:
    for subject in subjects:
        for task, extraction in subject.extractions.items():
            if extraction["truncated"] and subject.checkpoint:
                yield (
                    f"model '{subject.checkpoint.model}': {extraction['truncated']} texts of task '{task}' "
                    f"were truncated to {extraction['context']} tokens."
                )
    if len(devices := sorted({e["device"] for s in subjects for e in s.extractions.values()})) > 1:
        yield f"Vectors were extracted on different devices ({'; '.join(devices)}), which agree only to rounding."


def write_provenance(path: Path, plan: Plan, collected: Collected) -> None:
    versions = defaultdict(set)
    here = plan.launched_with | package_versions(["huggingface_hub", "pandas", "seaborn", "matplotlib"])
    for name, version in set(here.items()).union(*(subject.packages for subject in collected.subjects)):
        versions[name].add(version)
    tasks = [
        {
            "name": task.name,
            "fingerprint": task.fingerprint,
            "digest": rows.digest() if (rows := find_rows(plan.store.task(task.fingerprint))) else None,
            "rows": task.n_rows,
            "sources": task.sources,
        }
        for task in plan.tasks
    ]
    content = {
        "name": plan.study.name,
        "digest": plan.digest(),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "partial": bool(collected.missing),
        "missing": collected.missing,
        "warnings": list(dict.fromkeys([*collected.warnings, *_extraction_warnings(collected.subjects)])),
        "study": plan.study.model_dump(mode="json"),
        "packages": {name: ", ".join(sorted(versions[name])) for name in sorted(versions)},
        "stage_versions": plan.stage_versions,
        "probe_processors": sorted(set().union(*(subject.processors for subject in collected.subjects))),
        "tasks": tasks,
        "checkpoints": [_checkpoint(s.checkpoint, s) for s in collected.subjects if s.checkpoint and s.extractions],
    }
    write_record(path, content, indent=1)
