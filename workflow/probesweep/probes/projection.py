"""The probe option `project`: a random projection that gives models of different widths the same width."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from probesweep.probes.probe_input import SEED_NAMESPACE, Floats, ProbeInput, RandomStream, Scaling, chunks


@dataclass(frozen=True)
class Projection:
    # Columns are standardised first. Otherwise a model's few very large ones would fill every projected column.
    standardization: Scaling
    directions: Floats  # width x the projected width

    def __call__(self, x: Floats) -> Floats:
        return self.standardization(x) @ self.directions

    def project_all(self, x: Floats) -> Floats:
        return np.concatenate([self(x[chunk]).astype(np.float32) for chunk in chunks(*x.shape)])


@lru_cache(maxsize=8)
def _orthonormal_directions(width: int, count: int, seed: int) -> Floats:
    """The same for every layer, checkpoint and task, so that a probe that is fitted on one can be tested on another."""
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(SEED_NAMESPACE, RandomStream.PROJECTION)))
    directions: Floats = np.linalg.qr(rng.standard_normal((width, count)))[0]
    return directions


def random_projection(data: ProbeInput, width: int | None) -> Projection | None:
    """Narrower vectors keep their width. A bag of words is left whole, since projecting it would weaken the control."""
    if width is None or data.prescaled:
        return None
    own_width = data.x.shape[1]
    return Projection(data.standardization, _orthonormal_directions(own_width, min(width, own_width), data.seed))
