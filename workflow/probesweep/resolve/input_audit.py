"""Finding the stored results that are wrong because a release before 0.6 misread a model's files or a task's texts.

They get new fingerprints, and so are computed again. All other results are kept.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import get_args

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.formats import read_record, recorded_once
from probesweep.models.checkpoint import Checkpoint, Correction, Encoder, Origin
from probesweep.models.shape import known_shape
from probesweep.resolve import misread_inputs
from probesweep.resolve.audits import Audit, Record, SmallFiles
from probesweep.store.layout import Store
from probesweep.store.task_rows import find_rows
from probesweep.study.model_specs import Pooling
from probesweep.tasks.rows import Examples
from probesweep.tasks.task import Task

# Reasons for which a model was left without pair scores, and which did not always hold.
DOUBTFUL_REASONS = ("no causal or masked head", "attention does not suit")
UNCHECKED = (
    "an earlier release stored the results of its deleted checkpoints, and without their files they cannot be checked."
)
WRONG_AND_DELETED = (
    "an earlier release stored wrong results for its deleted checkpoints. Those results cannot be computed again, and "
    "are left out; see the manual on upgrading."
)

Check = Callable[..., bool]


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


def _is_well_known(origin: Origin) -> bool:
    """These models' files were always read rightly, so planning need not ask the Hub for them."""
    return origin.kind == "hub" and known_shape(origin.source) is not None


class InputAudit(Audit):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        before = recorded_once(self.path("before_0.6"), lambda: _list_encoders(store))
        self.unchecked = set(before["encoders"])
        self.scored = set(before["scored"])
        self.left_out = set(before["left_out"])
        self._of_present_steps: dict[Check, Record] = {}
        self._ascii: dict[str, bool] = {}

    def _finds(self, check: Check, encoder: Encoder, subject: Origin, task: Task | None = None) -> bool:
        """Run one of the checks in `misread_inputs`, once for each `subject` and task."""
        key = fingerprint(check.__name__, _identity(subject), task and [task.unpooled_examples, encoder.chat_template])
        if any(origin.kind != "hub" and not origin.folder.is_dir() for origin in encoder.origins):
            return self._finds_without_files(check, key, task)

        def run(files: SmallFiles) -> Record:
            from probesweep.models.loading import quiet_transformers

            with quiet_transformers():
                return {"wrong": check(files, encoder, self._examples(task)) if task else check(files, encoder)}

        files = subject if subject.part == "adapter" else encoder.base or encoder.weights
        finding = self.finding(key, files, encoder, run, if_it_fails={"wrong": True})
        if finding and not task:
            self._of_present_steps[check] = finding
        return bool(finding and finding["wrong"])

    def _finds_without_files(self, check: Check, key: str, task: Task | None) -> bool:
        """A deleted checkpoint that was never checked itself is taken to be like its run's other steps."""
        finding = read_record(self.path(key))
        if not finding and not task and check in self._of_present_steps:
            finding = recorded_once(self.path(key), lambda: self._of_present_steps[check])
        if not finding:
            self.warnings.append(UNCHECKED)
        elif finding["wrong"] and check is not misread_inputs.scored_after_another_token:
            self.warnings.append(WRONG_AND_DELETED)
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
        wrong = self._wrong_results(encoder)
        return encoder.changed(corrected=wrong) if wrong else encoder

    def _wrong_results(self, encoder: Encoder) -> Correction | None:
        weights = encoder.base or encoder.weights
        tokenizer = encoder.tokenizer or weights
        is_adapter = encoder.base is not None

        def finds(check: Check, subject: Origin) -> bool:
            return not _is_well_known(subject) and self._finds(check, encoder, subject)

        if not encoder.untrained and finds(misread_inputs.lost_scales, weights):
            return "all"
        if is_adapter and finds(misread_inputs.is_refused_now, encoder.weights):
            return "all"
        lost_head = is_adapter and finds(misread_inputs.lost_adapters_head, encoder.weights)
        lost_head = lost_head or (
            encoder.model_fingerprint in self.left_out and finds(misread_inputs.has_head, weights)
        )
        if not finds(misread_inputs.lost_special_tokens, tokenizer):
            return "head" if lost_head else None
        # A causal model's sentences were always scored after a start token.
        if lost_head or not encoder.shape.causal or finds(misread_inputs.scored_after_another_token, tokenizer):
            return "all"
        return "all but pair scores"

    def _masked_other_words(self, encoder: Encoder, task: Task) -> bool:
        tokenizer = encoder.tokenizer or encoder.weights
        if task.examples not in self._ascii:
            self._ascii[task.examples] = all(text.isascii() for text in self._examples(task).texts)
        if not self._ascii[task.examples]:
            return self._finds(misread_inputs.masked_other_words, encoder, tokenizer, task)
        return not _is_well_known(tokenizer) and self._finds(misread_inputs.masked_across_spaces, encoder, tokenizer)

    def with_corrected_tasks(self, checkpoint: Checkpoint, tasks: Sequence[Task]) -> Checkpoint:
        """The checkpoint, with the tasks whose vectors or pair scores are wrong in the store."""
        if not self.unchecked:
            return checkpoint
        encoder = checkpoint.encoder
        tokenizer = encoder.tokenizer or encoder.weights
        spans, pairs = set(), set()
        # Each checkpoint gets its own warnings, and takes no finding over from another model.
        self.warnings = []
        self._of_present_steps = {}
        for task in tasks:
            pools_first = task.has_spans and (task.pooling or encoder.pooling) in ("first", "cls")
            is_stored = pools_first and encoder.with_pooling(task.pooling).fingerprint in self.unchecked
            if is_stored and self._finds(misread_inputs.pooled_a_space_mark, encoder, tokenizer, task):
                spans.add(task.examples)
            is_masked = task.minimal_pairs and not encoder.shape.causal and encoder.model_fingerprint in self.scored
            if is_masked and self._masked_other_words(encoder, task):
                pairs.add(task.unpooled_examples)
        corrections = {"corrected_spans": frozenset(spans), "corrected_pairs": frozenset(pairs)}
        return checkpoint.model_copy(update=corrections | {"warnings": (*checkpoint.warnings, *self.warnings)})


def with_corrected_tasks(checkpoints: list[Checkpoint], tasks: Sequence[Task], store: Store) -> list[Checkpoint]:
    audit = InputAudit(store)
    # A deleted checkpoint can use what was found for the same tokenizer in a present one, so those go first.
    present_first = sorted(checkpoints, key=lambda checkpoint: checkpoint.deleted)
    corrected = {id(checkpoint): audit.with_corrected_tasks(checkpoint, tasks) for checkpoint in present_first}
    return [corrected[id(checkpoint)] for checkpoint in checkpoints]
