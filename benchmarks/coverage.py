"""How often one cell's 95% intervals hold the truth, and their width over the ideal, on simulated vectors."""

import warnings

import numpy as np

from probesweep import compare_cells, score
from support.simulated import Population, coverage, coverage_of

DRAWS = 200
POPULATIONS = {
    "balanced labels": Population(),
    "labels at 90/10": Population(shares=(0.9, 0.1)),
    "minimal pairs": Population("pairs"),
    "sentences, three classes": Population("sentences", (0.6, 0.3, 0.1), 2.5),
    "40 groups of 10": Population("even", distance=3, rows=400),
}
UNEQUAL = {"40 unequal groups": Population("skewed", distance=3, rows=400)}
HARDER = {
    "20 groups of 10": Population("even", distance=3, rows=200),
    "weak signal": Population(distance=0.7),
    "strong signal": Population(distance=5),
    "width 128": Population("pairs", distance=5, width=128),
}
SEEDS = {"logistic": 1, "ridge": 1, "cv-simple": 1, "paper": 3}
# `paper` splits groups unless it is told not to, and its interval then does not claim to cover them.
OPTIONS = {"paper": {"kind": "mlp", "keep_groups": True}}


def intervals(probe: str, populations: dict[str, Population]) -> None:
    for name, population in populations.items():
        found = coverage(population, OPTIONS.get(probe, probe), SEEDS[probe], DRAWS)
        figures = "; ".join(f"{metric} {share:.1%}, width {width:.2f}" for metric, (share, width) in found.items())
        print(f"  {probe}, {name}: {figures}", flush=True)


def comparisons(probe: str) -> None:
    """The second cell is the first with more noise, as one layer is to the next."""
    for name in ("minimal pairs", "40 unequal groups"):
        population, found = (POPULATIONS | UNEQUAL)[name], []
        for draw in range(DRAWS):
            rng = np.random.default_rng([2, draw])
            labels, groups = population.task(rng)
            x = population.vectors(rng, labels, groups)
            with warnings.catch_warnings(action="ignore"):  # of few groups
                cells = [
                    score(v, labels, probe, groups=groups, seed=draw) for v in (x, x + rng.normal(0, 0.5, x.shape))
                ]
            found.append(compare_cells(cells[0], cells[1]))
        share, width = coverage_of(*([one[f"ratio{end}"] for one in found] for end in ("", "_low", "_high")))
        print(f"  {probe}, {name}: paired ratio {share:.1%}, width {width:.2f}", flush=True)


def run() -> None:
    for probe in ("logistic", "ridge"):
        intervals(probe, POPULATIONS | UNEQUAL | HARDER)
        comparisons(probe)
    intervals("cv-simple", POPULATIONS | UNEQUAL)
    # One large group can leave `paper` without development or test rows.
    intervals("paper", POPULATIONS)
