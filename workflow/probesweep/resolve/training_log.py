"""The losses that transformers' Trainer logs in each checkpoint's trainer_state.json."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from probesweep.models.files import read_json

TRAINER_STATE = "trainer_state.json"


class LogEntry(NamedTuple):
    step: int
    tokens: int | None
    loss: float | None
    eval_loss: float | None


class LogComparison(NamedTuple):
    """Both are None if the logs have no loss to compare."""

    agree_until: int | None  # the last step up to which every loss is the same
    differ_from: int | None


def read_trainer_state(folder: Path) -> dict[str, Any]:
    return read_json(folder / TRAINER_STATE) if (folder / TRAINER_STATE).is_file() else {}


def _finite(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None


def log_of(state: dict[str, Any]) -> list[LogEntry]:
    """An entry for each step with a loss. The Trainer logs a step's training and evaluation separately."""
    by_step: dict[int, dict[str, Any]] = {}
    logged = state.get("log_history")
    for record in logged if isinstance(logged, list) else ():
        if isinstance(record, dict) and isinstance(record.get("step"), int):
            by_step.setdefault(record["step"], {}).update(record)
    log = []
    for step, record in sorted(by_step.items()):
        if "loss" in record or "eval_loss" in record:
            # A Trainer that does not count tokens writes 0, or nothing.
            tokens = int(_finite(record.get("num_input_tokens_seen")) or 0) or None
            log.append(LogEntry(step, tokens, _finite(record.get("loss")), _finite(record.get("eval_loss"))))
    return log


def last_loss(state: dict[str, Any]) -> tuple[object, object] | None:
    """The step and value of the last training loss, without reading through the whole log."""
    logged = state.get("log_history")
    for record in reversed(logged) if isinstance(logged, list) else ():
        if isinstance(record, dict) and _finite(record.get("loss")) is not None:
            return record.get("step"), record["loss"]
    return None


def compare_logs(one: Sequence[LogEntry], other: Sequence[LogEntry]) -> LogComparison:
    """A run that is resumed takes over its checkpoint's log. So in one run, each log is the start of all later ones."""
    agree_until = None
    losses = [entry for entry in one if entry.loss is not None]
    other_losses = [entry for entry in other if entry.loss is not None]
    for entry, other_entry in zip(losses, other_losses, strict=False):
        if (entry.step, entry.loss) != (other_entry.step, other_entry.loss):
            return LogComparison(agree_until, min(entry.step, other_entry.step))
        agree_until = entry.step
    return LogComparison(agree_until, None)
