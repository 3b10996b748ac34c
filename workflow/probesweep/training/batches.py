"""Which examples each step reads. That depends on the seed and the step alone, so a run can resume anywhere."""

from collections.abc import Iterator, Sequence
from itertools import count, islice, pairwise

import numpy as np

from probesweep.training.corpus import Paragraphs
from probesweep.training.objectives.objective import Batch, Example, Objective
from probesweep.training.settings import seeded

# Examples are drawn for this many batches at once and sorted by length, so that little of a batch is padding.
POOL = 64
LENGTH_BAND = 16
HELD_OUT_SEED, HELD_OUT_ROWS = 0, 16
# Independent streams of chance.
EXAMPLES, MASKS, DROPOUT = range(3)


def seed_for(stream: int, seed: int, number: int) -> int:
    return int(np.random.SeedSequence(seed, spawn_key=(stream, number)).generate_state(1)[0])


def _length(example: Example) -> list[int]:
    *others, last = (len(row.ids) for row in example.rows)
    return [*(length // LENGTH_BAND for length in others), last]


def _pool(objective: Objective, paragraphs: Paragraphs, number: int) -> list[Sequence[Example]]:
    """Batches of the same number of real tokens, to within an example, whatever the objective."""
    recipe = objective.recipe
    rng = np.random.default_rng(seed_for(EXAMPLES, recipe.seed, number))
    drawn = (
        example for _ in count() for example in objective.examples(paragraphs, int(rng.integers(len(paragraphs))), rng)
    )
    examples, left = list[Example](), POOL * recipe.tokens_per_step // recipe.accumulate
    while left > 0 or len(examples) < POOL:
        examples.append(next(drawn))
        left -= examples[-1].tokens
    examples.sort(key=_length)
    ends = np.cumsum([example.tokens for example in examples])
    cuts = np.searchsorted(ends, np.linspace(0, ends[-1], POOL + 1), side="right")
    # Where an example is longer than a batch, two cuts coincide. No batch may be empty.
    batches = [examples[start : max(stop, start + 1)] for start, stop in pairwise(cuts)]
    return [batches[n] for n in rng.permutation(POOL)]


def training_batches(objective: Objective, paragraphs: Paragraphs, steps_done: int = 0) -> Iterator[Batch]:
    first = steps_done * objective.recipe.accumulate
    pooled = (examples for number in count(first // POOL) for examples in _pool(objective, paragraphs, number))
    for number, examples in enumerate(islice(pooled, first % POOL, None), first):
        with seeded(seed_for(MASKS, objective.recipe.seed, number)):
            batch = objective.batch(examples)
        yield batch


def held_out_batches(objective: Objective, paragraphs: Paragraphs) -> list[tuple[Batch, list[int]]]:
    """Each with the paragraph of each example. Pairs and masks are the same for every checkpoint and every seed."""
    rng = np.random.default_rng(HELD_OUT_SEED)
    examples = [(example, n) for n in range(len(paragraphs)) for example in objective.examples(paragraphs, n, rng)]
    examples.sort(key=lambda item: _length(item[0]))
    groups = [examples[n : n + HELD_OUT_ROWS] for n in range(0, len(examples), HELD_OUT_ROWS)]
    with seeded(HELD_OUT_SEED):
        return [(objective.batch([example for example, _ in group]), [n for _, n in group]) for group in groups]
