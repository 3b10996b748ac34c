"""How often each kind of finding is false, and how often a real effect is found, in studies with planted curves."""

import numpy as np

from support.calibration import Truth, calibration, relative_width
from support.planted import Design, PlantedStudy
from support.simulated import Population

PAIRS = Population("pairs", rows=400, width=8)
UNEVEN = Population(shares=(0.85, 0.15), rows=1000, width=8)
ROWS = Population(rows=400, width=8)
# Each design, with its number of studies.
DESIGNS = {
    "logistic on minimal pairs": (Design("logistic", PAIRS), 40),
    "ridge on 40 unequal groups": (Design("ridge", Population("skewed", rows=400, width=8), persistence=0.8), 60),
    "logistic with labels at 85/15 and correlated layers": (Design("logistic", UNEVEN, layer_overlap=0.8), 40),
    "cv-simple": (Design("cv-simple", ROWS), 60),
    "paper with three seeds": (Design("paper", Population(rows=600, width=32), seeds=3), 30),
    "paper with one seed and 18 checkpoints": (
        Design("paper", Population(rows=600, width=32), stretch=3, persistence=0.9),
        30,
    ),
    "a family of three runs": (Design("logistic", PAIRS, runs=3), 12),
}


def run() -> None:
    for name, (design, count) in DESIGNS.items():
        studies = [PlantedStudy(design, seed) for seed in range(count)]
        false, true, covered = calibration(studies)
        print(f"  {name}: {count} studies")
        for kind in false:
            false_claims = f"{sum(false[kind])} of {len(false[kind])} ({np.mean(false[kind]):.1%})"
            print(f"    {kind:30}false in {false_claims:20}found in {np.mean(true[kind]):.0%}")
        for kind, outcomes in covered.items():
            print(f"    {kind:30}holds in {np.mean(outcomes):.1%} of {len(outcomes)}")
        peak, final = (relative_width(studies, Truth(studies), kind) for kind in ("peak", "final"))
        print(f"    width over the ideal: {peak:.2f} for the peak, {final:.2f} for the best final layer", flush=True)
