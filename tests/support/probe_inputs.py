import numpy as np

from probesweep.probes.probe_input import ProbeInput
from probesweep.tasks.rows import TaskRows


def text_rows(texts, n=None, **fields):
    n = n or len(texts)
    return TaskRows(texts, [row % 2 for row in range(n)], ["a", "b"], list(range(n)), **fields)


def make_input(n=200, width=24, classes=2, signal=1.0, group_size=1, shares=None, seed=0, **fields):
    """Gaussian vectors whose mean depends on the label."""
    rng = np.random.RandomState(seed)
    labels = rng.choice(classes, n, p=shares)
    x = rng.normal(size=(n, width)) + signal * rng.normal(size=(classes, width))[labels] / 2
    return ProbeInput(x.astype(np.float32), labels, classes, np.arange(n) // group_size, **fields)
