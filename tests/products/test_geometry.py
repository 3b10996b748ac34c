from dataclasses import astuple

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import entropy

from probesweep.products.geometry import geometry_of


def geometry(x):
    return astuple(geometry_of(x.astype(np.float32)))


@pytest.mark.parametrize("shape", [(60, 200), (300, 20)])
@pytest.mark.parametrize("shift", [0, 100])
def test_geometry_equals_the_plain_formulas(shape, shift):
    x = (np.random.RandomState(0).normal(size=shape) * np.geomspace(0.01, 10, shape[1]) + shift).astype(np.float32)
    centred = x - x.mean(axis=0, dtype=float)
    assert geometry(x) == pytest.approx(
        (
            np.linalg.norm(x.mean(axis=0, dtype=float)) / np.sqrt((centred**2).sum(axis=1).mean()),
            np.exp(entropy(np.linalg.svd(centred, compute_uv=False))),
            1 - pdist(x, "cosine").mean(),
        ),
        rel=1e-6,
    )


def test_vectors_that_are_all_the_same_have_no_offset_or_rank():
    assert geometry(np.full((50, 4), 0.1)) == (None, None, pytest.approx(1))
    assert geometry(np.zeros((50, 4))) == (None, None, None)
