"""How often 95% intervals hold the truth, and how often curves get an onset, with real probes on simulated vectors."""

import warnings
from dataclasses import replace

import numpy as np

from probesweep import compare_cells, score
from probesweep.results.trend import LearningCurve
from support.simulated import Population, coverage, replicates

DRAWS = 200
POPULATIONS = {
    "balanced rows": Population(),
    "uneven rows": Population(shares=(0.9, 0.1)),
    "pairs": Population("pairs"),
    "uneven sentences": Population("sentences", (0.6, 0.3, 0.1), 2.5),
    "128 wide": Population("pairs", distance=5, width=128),
}
HARDER = {
    "no signal": Population(distance=0),
    "weak signal": Population(distance=0.7),
    "strong signal": Population(distance=5),
    "2,000 x 64": Population("pairs", rows=2000, width=64),
}
SEEDS = {"ridge": 1, "logistic": 3, "paper": 3, "sklearn.linear_model:LogisticRegression": 3}
LAYERS, TASKS, CURVES = 7, 8, 25


def intervals(probe: str, populations: dict[str, Population]) -> None:
    for name, population in populations.items():
        with warnings.catch_warnings(action="ignore"):  # that `paper` parts groups
            share, truth = coverage(population, probe, SEEDS[probe], DRAWS)
        print(f"  {probe}, {SEEDS[probe]} seed(s), {name}: covers {share:.1%} (compression {truth:.2f})", flush=True)


def comparisons() -> None:
    """The second cell is the first with more noise, as one layer is to the next."""
    for name in ("uneven rows", "pairs"):
        population, found = POPULATIONS[name], []
        for draw in range(DRAWS):
            rng = np.random.default_rng([2, draw])
            labels, groups = population.task(rng)
            x = population.vectors(rng, labels, groups)
            cells = [score(v, labels, "ridge", groups=groups, seed=draw) for v in (x, x + rng.normal(0, 0.5, x.shape))]
            found.append(compare_cells(cells[0], cells[1]))
        truth = np.mean([one["first"] for one in found]) / np.mean([one["second"] for one in found])
        share = np.mean([one["ratio_low"] <= truth <= one["ratio_high"] for one in found])
        print(f"  ridge, paired ratio, {name}: covers {share:.1%} (ratio {truth:.2f})", flush=True)


def onsets() -> None:
    """A task has a pool of cells at each distance, and every layer's curve is drawn from those pools."""
    flat, distances, lengths = POPULATIONS["pairs"], (2, 2.5, 3), (3, 12, 154)
    found: dict[tuple[float, int], list[bool]] = {(d, length): [] for d in distances for length in lengths}
    means = np.zeros(len(distances))
    for task in range(TASKS):
        rng = np.random.default_rng([3, task])
        labels, groups = flat.task(rng)
        sources = [replace(flat, distance=d) for d in distances for _ in range(154 if d == flat.distance else 20)]
        pool = replicates(
            [[score(p.vectors(rng, labels, groups), labels, "ridge", groups=groups, seed=task)] for p in sources]
        )
        places = {d: np.flatnonzero([source.distance == d for source in sources]) for d in distances}
        means += [pool.mean[places[d]].mean() / TASKS for d in distances]
        for (distance, length), outcomes in found.items():
            for _ in range(CURVES):
                layers = [rng.permutation(places[flat.distance])[:length] for _ in range(LAYERS)]
                if distance != flat.distance:
                    # One layer learns, half way through.
                    layers = layers[:1]
                    layers[0][length // 2 :] = rng.choice(places[distance], length - length // 2)
                outcomes.append(any(LearningCurve(pool[rows], "compression", 1, LAYERS).onset() for rows in layers))
    for distance, mean in zip(distances, means, strict=True):
        shares = ", ".join(f"{np.mean(found[distance, length]):.1%} with {length}" for length in lengths)
        print(f"  ridge, from {means[0]:.2f} to {mean:.2f}: an onset in {shares} checkpoints", flush=True)


def run() -> None:
    for probe in SEEDS:
        intervals(probe, POPULATIONS | HARDER if probe == "ridge" else POPULATIONS)
    comparisons()
    onsets()
