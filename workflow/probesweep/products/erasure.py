"""The analysis `erasure`: how far the model's loss rises when a task's labels are erased from a layer."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

from probesweep.interventions.requirements import UnsupportedError, require_head
from probesweep.products.intervention import FEWEST_GROUPS, TaskIntervention
from probesweep.products.model_product import forward_seconds
from probesweep.products.product import MB, Cost
from probesweep.store.layout import Store
from probesweep.tasks.rows import TaskRows, shuffled
from probesweep.tasks.task import Task

if TYPE_CHECKING:
    from probesweep.interventions.erasing import Losses
    from probesweep.models.loading import LoadedModel
    from probesweep.products.loaded_checkpoint import ExtractionContext

MOST_TRAINING_SPANS = 10_000
MOST_TEST_TEXTS = 200
TOKENS_PER_TEXT = 25  # for the estimate of the cost


@dataclass(frozen=True)
class ErasureRow:
    layer: int
    loss: float
    loss_low: float
    loss_high: float
    loss_uniform: float
    loss_erased: float
    loss_control: float
    excess: float
    excess_low: float
    excess_high: float
    scored_tokens: int
    effective_groups: float


class Erasure(TaskIntervention):
    name = "erasure"
    version = 1
    row = ErasureRow

    @staticmethod
    def suits(task: Task) -> bool:
        return task.has_spans and task.target == "classes"

    def estimate_cost(self, store: Store) -> Cost:
        shape, task = self.checkpoint.encoder.shape, self.task
        train_tokens = task.n_tokens * min(MOST_TRAINING_SPANS / task.n_rows, 1)
        test_tokens = min(MOST_TEST_TEXTS * TOKENS_PER_TEXT, task.n_tokens / 3)
        # Each layer has two erasers. Each needs a covariance, its eigenvectors, and on average half of the blocks.
        for_eraser = train_tokens * shape.width**2 + 10 * shape.width**3
        for_eraser += test_tokens * (shape.body_parameters / 2 + shape.vocabulary * shape.width)
        flops = 2 * ((train_tokens + test_tokens) * shape.body_parameters + 2 * shape.n_layers * for_eraser)
        covariance_bytes = min(16 * shape.n_layers * shape.width**2, 1100 * MB) + 64 * shape.width**2
        return Cost(forward_seconds(flops), memory_bytes=300 * MB + covariance_bytes, flops=flops)

    def compute(self, model: "LoadedModel", context: "ExtractionContext", warnings: list[str]) -> list[ErasureRow]:
        from probesweep.interventions.blocks import blocks_of
        from probesweep.interventions.erasing import erasure_losses, labelled_texts

        require_head(model)
        task = context.rows(self.task)
        train_rows, test_rows = sampled_rows(task)
        train, long_train = labelled_texts(model, task, train_rows)
        test, long_test = labelled_texts(model, task, test_rows)
        if too_long := long_train + long_test:
            warnings.append(f"{too_long} texts are longer than its context, and are left out")
        if len({label for text in train for _, label in text.labels}) < 2:
            raise UnsupportedError("the training texts that it can read have fewer than two labels")
        if (groups := len({text.group for text in test})) < FEWEST_GROUPS:
            raise UnsupportedError(f"it can read {groups} group(s) of test texts, and needs {FEWEST_GROUPS}")
        if (tokens := sum(len(text.labels) for text in train)) < 2 * model.shape.width:
            warnings.append(
                f"the eraser is fitted on {tokens} tokens, which are few for a width of {model.shape.width}, so it "
                "may leave the labels readable in other texts"
            )
        with blocks_of(model, context.threads, self.checkpoint.encoder.batch_tokens) as blocks:
            return summarise(erasure_losses(blocks, train, test), len(model.tokenizer))


def sampled_rows(task: TaskRows) -> tuple[list[int], list[int]]:
    """Fixed samples of whole texts, to fit on and to test on. A text with a test row is never fitted on."""
    train_rows, test_rows = task.train_and_test()
    train: dict[int, list[int]] = defaultdict(list)
    test: dict[int, list[int]] = defaultdict(list)
    for rows, by_text in ((train_rows, train), (test_rows, test)):
        for row in rows:
            by_text[task.text_of(row)].append(row)
    to_fit: list[int] = []
    for text in shuffled(train.keys() - test.keys(), salt="train"):
        if len(to_fit) < MOST_TRAINING_SPANS:
            to_fit += train[text]
    to_test = [row for text in shuffled(test, salt="test")[:MOST_TEST_TEXTS] for row in test[text]]
    return to_fit, to_test


def summarise(losses: "Losses", vocabulary: int) -> list[ErasureRow]:
    import numpy as np

    from probesweep.probes.proportions import group_mean
    from probesweep.probes.variance import effective_count

    table = []
    for layer, (erased, control) in enumerate(zip(losses.erased, losses.control, strict=True), start=1):
        row = ErasureRow(
            layer=layer,
            **group_mean(losses.unchanged, losses.groups).columns("loss"),
            loss_uniform=math.log(vocabulary),
            loss_erased=float(erased.mean(dtype=float)),
            loss_control=float(control.mean(dtype=float)),
            **group_mean(erased - control, losses.groups).columns("excess"),
            scored_tokens=len(losses.groups),
            effective_groups=effective_count(np.bincount(losses.groups)),
        )
        table.append(row)
    return table
