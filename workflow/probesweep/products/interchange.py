"""The analysis `interchange`: how far the next word's log-odds follow a vector that is taken from another sentence."""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING

from probesweep.interventions.requirements import UnsupportedError, require_head
from probesweep.products.intervention import FEWEST_GROUPS, TaskIntervention
from probesweep.products.model_product import forward_seconds
from probesweep.products.product import MB, Cost
from probesweep.store.layout import Store
from probesweep.tasks.rows import Swap, TaskRows
from probesweep.tasks.task import Task

if TYPE_CHECKING:
    from probesweep.interventions.swap_tokens import TokenizedSwap
    from probesweep.interventions.swapping import SwapEffects
    from probesweep.models.loading import LoadedModel
    from probesweep.products.loaded_checkpoint import ExtractionContext

HIGH_PRIOR = 0.7


@dataclass(frozen=True)
class InterchangeRow:
    layer: int
    region: int
    region_example: str
    ends_sentence: bool
    method: str
    log_odds: float
    log_odds_low: float
    log_odds_high: float
    rows: int
    effective_groups: float
    accuracy: float
    accuracy_low: float
    accuracy_high: float
    accuracy_prior: float


class Interchange(TaskIntervention):
    name = "interchange"
    version = 1
    row = InterchangeRow

    @staticmethod
    def suits(task: Task) -> bool:
        return task.regions > 0

    def estimate_cost(self, store: Store) -> Cost:
        shape, task = self.checkpoint.encoder.shape, self.task
        test_share = sum(task.test_counts) / task.n_rows if task.test_counts else 1 / 3
        # A change needs, on average, half of the blocks and half of the tokens. There are three methods.
        passes = 3 * (task.regions - 1) * (shape.n_layers - 1) / 4 + shape.n_layers / 2
        flops = 2 * shape.body_parameters * task.n_tokens * (1 + test_share * passes)
        return Cost(forward_seconds(flops), memory_bytes=200 * MB, flops=flops)

    def compute(self, model: "LoadedModel", context: "ExtractionContext", warnings: list[str]) -> list[InterchangeRow]:
        from probesweep.interventions.blocks import blocks_of
        from probesweep.interventions.swapping import swap_effects

        require_head(model, causal=True)
        task = context.rows(self.task)
        train, test = usable_rows(model, task, warnings)
        with blocks_of(model, context.threads, self.checkpoint.encoder.batch_tokens) as blocks:
            return summarise(task, test, swap_effects(blocks, train, test, task))


def usable_rows(
    model: "LoadedModel", task: TaskRows, warnings: list[str]
) -> tuple[list["TokenizedSwap"], list["TokenizedSwap"]]:
    """The training rows and the test rows that the model's tokenizer and context allow."""
    from probesweep.interventions.swap_tokens import tokenize_swaps

    parts = []
    for name, rows in zip(("training", "test"), task.train_and_test(), strict=True):
        usable, problems = tokenize_swaps(model, task, rows)
        warnings += [f"{count} of the {len(rows)} {name} rows {problem}" for problem, count in problems.items()]
        parts.append(usable)
        groups = len({task.groups[swap.row] for swap in usable})
        if groups < FEWEST_GROUPS or len({task.labels[swap.row] for swap in usable}) < 2:
            raise UnsupportedError(
                f"it can use {groups} group(s) of {name} rows, and needs {FEWEST_GROUPS}, with both labels"
            )
    train, test = parts
    if (prior := accuracy_prior(test)) > HIGH_PRIOR:
        warnings.append(
            f"a model that ignores the sentence could be right in {prior:.0%} of the test rows, so use can hardly be "
            "shown. Add each row's mirror image"
        )
    return train, test


def accuracy_prior(test: list["TokenizedSwap"]) -> float:
    """The best accuracy of a model that ignores the sentence, and so always prefers the same one of any two words."""
    counts = Counter((swap.base_next, swap.source_next) for swap in test)
    word_pairs = {tuple(sorted(pair)) for pair in counts}
    return sum(max(counts[one, other], counts[other, one]) for one, other in word_pairs) / len(test)


def _example(swap: Swap, region: int) -> str:
    base, source = swap.base[region].strip(), swap.source[region].strip()
    return base if base == source else f"{base} / {source}"


def summarise(task: TaskRows, test: list["TokenizedSwap"], found: "SwapEffects") -> list[InterchangeRow]:
    import numpy as np

    from probesweep.interventions.swapping import METHODS
    from probesweep.probes.proportions import group_mean, pair_wins, proportion
    from probesweep.probes.variance import effective_count

    assert task.swaps
    rows = np.array([swap.row for swap in test])
    groups = np.array(task.groups)[rows]
    accuracy = proportion(pair_wins(found.before, np.zeros(len(rows))), groups)
    prior = accuracy_prior(test)

    table = []
    for index, region, method in np.ndindex(found.effects.shape[1:]):
        effects = found.effects[:, index, region, method]
        changed = np.isfinite(effects)
        if len(set(groups[changed])) < FEWEST_GROUPS:
            continue
        swaps = [swap for swap, is_changed in zip(test, changed, strict=True) if is_changed]
        row = InterchangeRow(
            layer=index + 1,
            region=region,
            region_example=_example(task.swaps[swaps[0].row], region),
            ends_sentence=all(swap.base.region_ends[region] == len(swap.base.ids) - 1 for swap in swaps),
            method=METHODS[method],
            **group_mean(effects[changed], groups[changed]).columns("log_odds"),
            rows=len(swaps),
            effective_groups=effective_count(np.bincount(groups[changed])),
            **accuracy.columns("accuracy"),
            accuracy_prior=prior,
        )
        table.append(row)
    return table
