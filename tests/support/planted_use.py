"""SYNTHETIC interventions: each row's effect is drawn around a planted curve, and summarised by the real code."""

from dataclasses import asdict

import numpy as np

from probesweep.interventions.erasing import Losses
from probesweep.interventions.repeated_tokens import RepeatScores
from probesweep.interventions.swap_tokens import Sentence, TokenizedSwap
from probesweep.interventions.swapping import SwapEffects
from probesweep.products import erasure, induction, interchange
from probesweep.results.schema import COLLECTED_COLUMNS, table_from_rows, write_table
from probesweep.tasks.rows import Swap, TaskRows

STEPS = [0, 10, 100, 200, 1000, 2000]
ROWS = 100
LAYERS = 4
SENTENCE = Sentence([1, 2, 3], [0, 1, 2])
TASK = TaskRows(
    texts=["The cat near"] * ROWS,
    labels=[0, 1] * (ROWS // 2),
    classes=["one", "many"],
    groups=[row // 2 for row in range(ROWS)],
    swaps=[Swap(["The", " cat", " near"], ["The", " cats", " near"], " is", " are")] * ROWS,
)


def interchange_rows(rng, effect, margin, random=0):
    """The effect is at the second region in layers 1 and 2, and at the last in layers 3 and 4, where it is largest.

    `margin` is the mean log-odds of the right word, whose spread is 1: at 0, the model is at chance.
    """
    planted = np.zeros((LAYERS, 3, 3))
    planted[:2, 1, :2] = 0.8 * effect
    planted[2:, 2, :2] = np.array([[0.9], [1]]) * effect
    planted[..., 2] = random * planted[..., 1]
    noise = rng.normal(size=(ROWS // 2, LAYERS, 3, 3)).repeat(2, axis=0)
    effects = planted + noise * (0.5 + 0.3 * planted)
    effects[:, :, 0] = np.nan
    test = [TokenizedSwap(row, SENTENCE, SENTENCE, row % 2, 1 - row % 2) for row in range(ROWS)]
    return interchange.summarise(TASK, test, SwapEffects(rng.normal(margin, size=ROWS), effects))


def erasure_rows(rng, effect, gain):
    """The effect is in layers 2 and 3. `gain` is how far the loss is below that of a uniform guess."""
    groups = np.repeat(np.arange(60), rng.integers(3, 30, 60))
    unchanged = np.log(1000) - gain + rng.normal(size=len(groups))
    by_text = rng.normal(0, 0.1, (2, LAYERS, 60))[..., groups]
    erased, control = unchanged + 0.3 + by_text + rng.normal(0, 0.3, by_text.shape)
    erased[1:3] += effect
    return erasure.summarise(Losses(unchanged, erased, control, groups), vocabulary=1000)


def induction_rows(rng, effect, drop, head=1):
    scores = rng.uniform(0, 0.027, (LAYERS, 32, 3))
    scores[2, :, head] += effect * rng.uniform(0.9, 1.1, 32)
    return induction.summarise(RepeatScores(list(scores), 0.0135, rng.normal([[12], [12 - drop]], 2, (32, 2, 50))))


ROWS_OF = {"interchange": interchange_rows, "erasure": erasure_rows, "induction": induction_rows}


def planted_table(name, effects, behaviours, task="agreement", model="small", family=None, seed=0, steps=STEPS, **more):
    """`effects` and `behaviours` have a value for each of the steps."""
    rng = np.random.default_rng(seed)
    table = []
    for step, effect, behaviour in zip(steps, effects, behaviours, strict=True):
        keys = {"study": "synthetic", "model": model, "family": family, "task": task}
        keys |= {"checkpoint": f"step{step}", "step": step, "tokens": 1000 * step}
        table += [keys | asdict(row) for row in ROWS_OF[name](rng, effect, behaviour, **more)]
    return table


def write_planted(folder, name, rows):
    write_table(folder / f"{name}.parquet", table_from_rows(rows, COLLECTED_COLUMNS[name]))
