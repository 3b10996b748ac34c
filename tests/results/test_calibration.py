"""A few of the planted studies of `python -m benchmarks calibration`."""

import numpy as np
import pytest

from support.calibration import calibration
from support.planted import Design, PlantedStudy
from support.simulated import Population

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "design",
    [Design("logistic", Population("pairs", rows=400, width=8)), Design("cv-simple", Population(rows=400, width=8))],
)
def test_findings_are_seldom_false_and_real_effects_are_found(design):
    false, true, covered = calibration([PlantedStudy(design, seed) for seed in range(1000, 1003)])
    assert sum(sum(outcomes) for outcomes in false.values()) <= 1
    assert {kind for kind, outcomes in true.items() if np.mean(outcomes) < 0.6} == set()
    assert np.mean(np.concatenate(list(covered.values()))) >= 0.9
