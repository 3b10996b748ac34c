"""The online code of Voita and Titov (2020): each block of labels is sent with a probe fitted to those before."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import pairwise

import numpy as np

from probesweep.probes.cell import Cell, Floats, Indices
from probesweep.probes.metrics import commonest_share
from probesweep.probes.score import Block, HeldOut, Score

# From the rows already sent and the next block, to that block's natural log-probabilities.
Predictor = Callable[[Indices, Indices], Floats]


def shuffled_by_group(groups: Indices, rng: np.random.Generator) -> Indices:
    """A random order of the rows in which each group's rows are adjacent."""
    _, numbered = np.unique(groups, return_inverse=True)
    return np.argsort(rng.permutation(numbered.max() + 1)[numbered], kind="stable")


def cut_points(ordered_groups: Indices, portions: Sequence[float]) -> list[int]:
    """Where each block ends: the portion, floored and at least 1, then moved to the end of its group."""
    n = len(ordered_groups)
    boundaries = np.flatnonzero(np.diff(ordered_groups)) + 1
    if not len(boundaries):
        return [n]
    # Fractions, since 0.1% of 4,000 rows must be 4 and not 3.999.
    wanted = [math.floor(Fraction(str(portion)) * n / 100) for portion in portions[:-1]]
    chosen = np.minimum(np.searchsorted(boundaries, wanted), len(boundaries) - 1)
    return [*np.unique(boundaries[chosen]).tolist(), n]


def code_blocks(cell: Cell, order: Indices, cuts: Sequence[int], predict: Predictor) -> list[Block]:
    blocks = [Block(block=0, train_rows=0, rows=cuts[0], bits=cuts[0] * math.log2(cell.n_classes))]
    for start, end in pairwise(cuts):
        block = order[start:end]
        nats = -predict(order[:start], block)[np.arange(len(block)), cell.labels[block]].sum()
        bits = float(nats / math.log(2))
        blocks.append(Block(block=len(blocks), train_rows=start, rows=len(block), bits=bits))
    return blocks


def coded_score(cell: Cell, sent: Indices, blocks: list[Block], held_out: HeldOut) -> Score:
    uniform = len(sent) * math.log2(cell.n_classes)
    first, later = blocks[0]["bits"], sum(block["bits"] for block in blocks[1:])
    counts = np.unique(cell.labels[sent], return_counts=True)[1]
    by_frequency = float(-(counts * np.log2(counts / len(sent))).sum())
    return Score(
        n=len(sent),
        n_classes=cell.n_classes,
        codelength=first + later,
        compression=uniform / (first + later),
        # Labels of one class would cost nothing, but no code is shorter than its first block.
        compression_prior=uniform / (by_frequency or first),
        compression_nats=uniform / (first + later * math.log(2)),
        accuracy_prior=commonest_share(cell.labels if cell.splits is None else cell.labels[cell.splits == "test"]),
        blocks=blocks,
        **held_out,
    )
