"""Which examples each step reads. That depends only on the seed and the step, so a run can resume at any step."""

from collections.abc import Iterator
from itertools import count, pairwise

import numpy as np

from probesweep.training.corpus import Paragraphs
from probesweep.training.objectives import Objective, TrainingBatch, TrainingExample
from probesweep.training.reproducibility import TrainingStream, seed_for, seeded

# Examples are drawn for this many batches at once and sorted by length, so that batches need little padding.
BATCHES_PER_POOL = 64
LENGTH_BUCKET = 16  # tokens
HELD_OUT_SEED = 0
HELD_OUT_BATCH_SIZE = 16


def training_batches(objective: Objective, paragraphs: Paragraphs, steps_done: int = 0) -> Iterator[TrainingBatch]:
    """An endless stream that starts after `steps_done` steps. Each step reads `accumulate` batches."""
    first_batch = steps_done * objective.recipe.accumulate
    for pool_number in count(first_batch // BATCHES_PER_POOL):
        pool = _draw_pool(objective, paragraphs, pool_number)
        for batch_number, examples in enumerate(pool, start=pool_number * BATCHES_PER_POOL):
            if batch_number < first_batch:
                continue
            with seeded(seed_for(TrainingStream.MASKS, objective.recipe.seed, batch_number)):
                batch = objective.batch(examples)
            yield batch


def held_out_batches(objective: Objective, paragraphs: Paragraphs) -> list[tuple[TrainingBatch, list[int]]]:
    """Each batch, with the paragraph of each of its examples. They are the same for every checkpoint and seed."""
    rng = np.random.default_rng(HELD_OUT_SEED)
    examples = []
    for index in range(len(paragraphs)):
        examples += [(example, index) for example in objective.examples(paragraphs, index, rng)]
    examples.sort(key=lambda item: _length_key(item[0]))
    batches = []
    with seeded(HELD_OUT_SEED):
        for start in range(0, len(examples), HELD_OUT_BATCH_SIZE):
            chunk = examples[start : start + HELD_OUT_BATCH_SIZE]
            batch = objective.batch([example for example, _ in chunk])
            batches.append((batch, [index for _, index in chunk]))
    return batches


def _length_key(example: TrainingExample) -> list[int]:
    """An example with two inputs is sorted roughly by the length of the first, and then exactly by the second."""
    *others, last = (len(model_input.ids) for model_input in example.inputs)
    return [*(length // LENGTH_BUCKET for length in others), last]


def _draw_pool(objective: Objective, paragraphs: Paragraphs, pool_number: int) -> list[list[TrainingExample]]:
    """The examples of each batch in a pool. All batches have about the same number of tokens, not counting padding."""
    recipe = objective.recipe
    rng = np.random.default_rng(seed_for(TrainingStream.EXAMPLES, recipe.seed, pool_number))
    stream = _random_examples(objective, paragraphs, rng)
    examples: list[TrainingExample] = []
    tokens_left = BATCHES_PER_POOL * recipe.tokens_per_step // recipe.accumulate
    while tokens_left > 0 or len(examples) < BATCHES_PER_POOL:
        examples.append(next(stream))
        tokens_left -= examples[-1].n_tokens
    examples.sort(key=_length_key)
    ends = np.cumsum([example.n_tokens for example in examples])
    cuts = np.searchsorted(ends, np.linspace(0, ends[-1], BATCHES_PER_POOL + 1), side="right")
    # If an example is longer than a batch, two cuts coincide. No batch may be empty.
    batches = [examples[start : max(stop, start + 1)] for start, stop in pairwise(cuts)]
    return [batches[index] for index in rng.permutation(BATCHES_PER_POOL)]


def _random_examples(
    objective: Objective, paragraphs: Paragraphs, rng: np.random.Generator
) -> Iterator[TrainingExample]:
    while True:
        yield from objective.examples(paragraphs, int(rng.integers(len(paragraphs))), rng)
