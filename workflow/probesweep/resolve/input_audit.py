"""Finding the stored results that are wrong because a release before 0.6 misread a model's files or a task's texts.

They get new fingerprints, and so are computed again. All other results are kept.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import get_args

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.formats import read_record
from probesweep.models.checkpoint import Checkpoint, Encoder, Origin
from probesweep.models.shape import known_shape
from probesweep.resolve import misread_inputs
from probesweep.resolve.audits import Audit, Record, SmallFiles, recorded_once
from probesweep.store.layout import Store
from probesweep.store.task_rows import find_rows
from probesweep.study.model_specs import Pooling
from probesweep.tasks.rows import Examples
from probesweep.tasks.task import Task

# Reasons for which a model was left without pair scores, and which did not always hold.
DOUBTFUL_REASONS = ("no causal or masked head", "attention does not suit")


def _list_encoders(store: Store) -> Record:
    """What the store holds when this audit first opens it. Whatever is stored later is right."""
    patterns = ("cells/*", "embeddings/*", "transient/*/*", "likelihoods/*", "analyses/*")
    encoders = {folder.name for pattern in patterns for folder in store.root.glob(pattern)}
    scored, left_out = set(), set()
    for folder in store.root.glob("likelihoods/*"):
        # All of a folder's files have the same reason, and a damaged one is made again in any case.
        with suppress(ProbesweepError, StopIteration, KeyError):
            reason = (read_record(next(folder.glob("*.json"))) or {})["likelihoods"]["no_head"]
            if not reason:
                scored.add(folder.name)
            elif any(doubtful in reason for doubtful in DOUBTFUL_REASONS):
                left_out.add(folder.name)
    return {"encoders": sorted(encoders), "scored": sorted(scored), "left_out": sorted(left_out)}


def _identity(origin: Origin) -> str:
    """The steps of a run on the Hub share their small files, so one check serves them all."""
    return origin.source if origin.kind == "hub" else origin.key


class InputAudit(Audit):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        before = recorded_once(self.path("before_0.6"), lambda: _list_encoders(store))
        self.unchecked = set(before["encoders"])
        self.scored = set(before["scored"])
        self.left_out = set(before["left_out"])
        self._ascii: dict[str, bool] = {}

    def _finds(self, check: Callable[..., bool], encoder: Encoder, subject: Origin, task: Task | None = None) -> bool:
        """Run one of the checks in `misread_inputs`, once for each `subject` and task."""
        key = fingerprint(check.__name__, _identity(subject), task and [task.unpooled_examples, encoder.chat_template])
        is_deleted = any(origin.kind != "hub" and not origin.folder.is_dir() for origin in encoder.origins)
        # Results whose weights are gone can be neither checked nor computed again.
        if is_deleted and not self.path(key).exists():
            return False

        def run(files: SmallFiles) -> Record:
            from probesweep.models.loading import quiet_transformers

            with quiet_transformers():
                return {"wrong": check(files, encoder, self._examples(task)) if task else check(files, encoder)}

        files = subject if subject.part == "adapter" else encoder.base or encoder.weights
        finding = self.finding(key, files, encoder, run, if_it_fails={"wrong": True})
        return bool(finding and finding["wrong"])

    def _examples(self, task: Task) -> Examples:
        """A built-in task's rows are in the store if any result was computed from them."""
        rows = task.rows or find_rows(self.store.task(task.fingerprint))
        return rows.examples if rows else Examples([])

    def corrected(self, encoder: Encoder) -> Encoder:
        """The encoder, with new fingerprints if the results under its present ones are wrong whatever the task."""
        if not self.unchecked or encoder.weights.kind == "trained":
            return encoder
        by_pooling = [encoder.with_pooling(pooling).fingerprint for pooling in get_args(Pooling)]
        if self.unchecked.isdisjoint([*by_pooling, encoder.model_fingerprint]):
            return encoder
        weights = encoder.base or encoder.weights
        is_well_known = weights.kind == "hub" and known_shape(weights.source)
        of_all: list[tuple[Callable[..., bool], Origin]] = []
        of_head: list[tuple[Callable[..., bool], Origin]] = []
        if encoder.tokenizer or not is_well_known:
            of_all.append((misread_inputs.lost_special_tokens, encoder.tokenizer or weights))
        if not is_well_known and not encoder.untrained:
            of_all.append((misread_inputs.lost_scales, weights))
        if encoder.base:
            of_all.append((misread_inputs.is_refused_now, encoder.weights))
            of_head.append((misread_inputs.lost_adapters_head, encoder.weights))
        if encoder.model_fingerprint in self.left_out:
            of_head.append((misread_inputs.has_head, weights))
        for wrong, checks in (("all", of_all), ("head", of_head)):
            if any(self._finds(check, encoder, subject) for check, subject in checks):
                return encoder.changed(corrected=wrong)
        return encoder

    def _is_ascii(self, task: Task) -> bool:
        if task.examples not in self._ascii:
            self._ascii[task.examples] = all(text.isascii() for text in self._examples(task).texts)
        return self._ascii[task.examples]

    def with_corrected_tasks(self, checkpoint: Checkpoint, tasks: Sequence[Task]) -> Checkpoint:
        """The checkpoint, with the tasks whose vectors or pair scores are wrong in the store."""
        if not self.unchecked:
            return checkpoint
        encoder = checkpoint.encoder
        tokenizer = encoder.tokenizer or encoder.weights
        spans, pairs = set(), set()
        self.warnings = []
        for task in tasks:
            pools_first = task.has_spans and (task.pooling or encoder.pooling) in ("first", "cls")
            is_stored = pools_first and encoder.with_pooling(task.pooling).fingerprint in self.unchecked
            if is_stored and self._finds(misread_inputs.pooled_a_space_mark, encoder, tokenizer, task):
                spans.add(task.examples)
            is_masked = task.minimal_pairs and not encoder.shape.causal and encoder.model_fingerprint in self.scored
            may_differ = is_masked and not self._is_ascii(task)
            if may_differ and self._finds(misread_inputs.masked_other_words, encoder, tokenizer, task):
                pairs.add(task.unpooled_examples)
        corrections = {"corrected_spans": frozenset(spans), "corrected_pairs": frozenset(pairs)}
        return checkpoint.model_copy(update=corrections | {"warnings": (*checkpoint.warnings, *self.warnings)})
