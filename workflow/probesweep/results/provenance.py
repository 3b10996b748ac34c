"""provenance.json: what the numbers came from, as the jobs recorded it at the time."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from probesweep.environment import package_versions
from probesweep.fingerprint import STAGE_VERSIONS
from probesweep.formats import write_record
from probesweep.probes.kinds import versions as probe_versions
from probesweep.results.collect import Collected
from probesweep.results.subjects import Subject
from probesweep.store.checkpoints import Checkpoint
from probesweep.store.resolved import ResolvedStudy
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
        "encoder": encoder.fingerprint,
        "other_files": subject.recorded("other_files") or [],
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
        model = f"model '{subject.checkpoint and subject.checkpoint.model}'"
        for task, found in subject.extractions.items():
            yield from (f"{model}: {warning}" for warning in found.get("warnings", ()))
            if cut := found["truncated"]:
                yield f"{model}: {cut} texts of task '{task}' were truncated to {found['context']} tokens."
            if found.get("lost"):
                yield (
                    f"{model}: {found['lost']} spans of task '{task}' have no token or were cut off, and their rows "
                    f"are left out, such as {', '.join(found['lost_spans'])}."
                )
    if len(devices := sorted({e["device"] for s in subjects for e in s.extractions.values()})) > 1:
        yield f"Vectors were extracted on different devices ({'; '.join(devices)}), which agree only to rounding."


def write_provenance(path: Path, resolved: ResolvedStudy, collected: Collected) -> None:
    versions = defaultdict(set)
    here = resolved.launched_with | package_versions(["huggingface_hub", "pandas", "seaborn", "matplotlib"])
    for name, version in set(here.items()).union(*(subject.packages for subject in collected.subjects)):
        versions[name].add(version)
    tasks = [
        {
            "name": task.name,
            "fingerprint": task.fingerprint,
            "digest": rows.digest() if (rows := find_rows(resolved.store.task(task.fingerprint))) else None,
            "rows": task.n_rows,
            "has_spans": task.has_spans,
            "minimal_pairs": task.minimal_pairs,
            "sources": task.sources,
        }
        for task in resolved.tasks
    ]
    content = {
        "name": resolved.study.name,
        "digest": resolved.digest,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "partial": bool(collected.missing),
        "missing": collected.missing,
        "warnings": list(dict.fromkeys([*collected.warnings, *_extraction_warnings(collected.subjects)])),
        "study": resolved.study.model_dump(mode="json"),
        "packages": {name: ", ".join(sorted(versions[name])) for name in sorted(versions)},
        "stage_versions": STAGE_VERSIONS | probe_versions(resolved.study.probes),
        "probe_processors": sorted(set().union(*(subject.processors for subject in collected.subjects))),
        "tasks": tasks,
        "checkpoints": [_checkpoint(s.checkpoint, s) for s in collected.subjects if s.checkpoint and s.extractions],
    }
    write_record(path, content, indent=1)
