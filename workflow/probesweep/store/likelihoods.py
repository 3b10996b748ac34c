"""Each sentence's log-probability under one checkpoint, for `pair_accuracy`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from probesweep.fingerprint import fingerprint
from probesweep.formats import read_record, set_aside, write_record
from probesweep.models.scorings import VERSION
from probesweep.store.checkpoints import Encoder
from probesweep.store.layout import Store
from probesweep.tasks.task import Task


@dataclass(frozen=True)
class Likelihoods:
    scores: dict[str, list[float | None]]  # by scoring; None for a text that could not be scored
    no_head: str | None  # why there are no scores
    extraction: dict[str, Any]


def likelihoods_path(store: Store, encoder: Encoder, task: Task) -> Path:
    """Pooling has no part in them, so all poolings share one file."""
    return store.sentence_scores(encoder.with_pooling("mean").fingerprint, fingerprint(task.examples, VERSION))


def write_likelihoods(path: Path, likelihoods: Likelihoods) -> None:
    content = asdict(likelihoods)
    write_record(path, {"digest": fingerprint(content), "likelihoods": content})


def read_likelihoods(path: Path) -> Likelihoods:
    record = read_record(path) or {}
    if record.get("digest") != fingerprint(record.get("likelihoods")):
        raise set_aside(path)
    return Likelihoods(**record["likelihoods"])
