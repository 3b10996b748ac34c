"""Signs in one probe's scores that a reader must know of before trusting them."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from probesweep.probes.variance import FEWEST_EFFECTIVE_GROUPS, LEVEL
from probesweep.results.findings.controls import MATCHING_SHARE, SOLVING_COMPRESSION
from probesweep.results.findings.decodability import accurate_layers, layers_above_chance
from probesweep.results.findings.finding import Finding, finding
from probesweep.results.score_grid import ScoreGrid

# Shuffled labels suggest a leak if they beat chance by these bits and this ratio, or by these standard errors.
LEAK_BITS = 20
LEAK_RATIO = 1.02
LEAK_STANDARD_ERRORS = 4
LEAK_R2 = 0.02
OVERCONFIDENT_RATIO = 0.9  # of the compression with shuffled labels to chance


def score_cautions(grid: ScoreGrid) -> Iterator[Finding]:
    for check in (_shuffled_labels, _no_score, _few_groups, _splits_groups, _long_vectors, _disagreement):
        yield from check(grid)


def _shuffled_labels(grid: ScoreGrid) -> Iterator[Finding]:
    cells = grid.curves.rows(grid.runs[0], grid.task, "shuffled_labels")
    if cells.empty:
        return
    ratio = cells["value"] / cells["chance"]
    if grid.curves.makes_code:
        leaks = cells[(ratio > LEAK_RATIO) & (cells["codelength"] * (ratio - 1) > LEAK_BITS)]
    elif grid.is_regression:
        # The interval reaches about two standard errors down.
        standard_error = (cells["value"] - cells["low"]) / 2
        leaks = cells[(cells["value"] > LEAK_R2) & (cells["value"] > LEAK_STANDARD_ERRORS * standard_error)]
    else:
        chance = cells["accuracy_prior"]
        standard_error = (chance * (1 - chance) / cells["n"].astype(float)) ** 0.5
        leaks = cells[cells["accuracy"] > chance + LEAK_STANDARD_ERRORS * standard_error]
    if len(leaks):
        yield finding(grid, "caution", "shuffled_above_chance", count=len(leaks), value=leaks["value"].max())
    elif grid.curves.makes_code and ratio.median() < OVERCONFIDENT_RATIO:
        yield finding(grid, "caution", "shuffled_below_chance", value=cells["value"].median())


def _no_score(grid: ScoreGrid) -> Iterator[Finding]:
    if count := int(grid.curves.rows(grid.runs[0], grid.task)["value"].isna().sum()):
        yield finding(grid, "caution", "no_score", count=count)


def _few_groups(grid: ScoreGrid) -> Iterator[Finding]:
    groups = grid.scores.effective_groups
    if groups < FEWEST_EFFECTIVE_GROUPS:
        yield finding(grid, "caution", "few_groups", metric=None, chance=None, value=groups)


def _splits_groups(grid: ScoreGrid) -> Iterator[Finding]:
    """Spans are never split. A split minimal pair is no leak, since its other half has the other label."""
    task = grid.results.task_details(grid.task)
    is_exempt = task.get("has_spans") or task.get("minimal_pairs")
    has_groups = (grid.column("effective_groups") < grid.column("n")).any()
    if grid.probe_options.get("keep_groups") is False and has_groups and not is_exempt:
        yield finding(grid, "caution", "splits_groups")


def _long_vectors(grid: ScoreGrid) -> Iterator[Finding]:
    counts = grid.final.column("long_vectors").ravel()
    if layers := np.array(grid.final.layers)[counts > 0].tolist():
        yield finding(grid, "caution", "long_vectors", layers=layers, count=int(np.nanmax(counts)))


def _disagreement(grid: ScoreGrid) -> Iterator[Finding]:
    """Accuracy and compression come from separate fits or separate rows, so either can fail alone."""
    if not grid.curves.makes_code:
        return
    final = grid.final
    layers = np.array(final.layers)
    compression, accuracy, chance = (
        final.column(name).ravel() for name in ("compression", "accuracy", "accuracy_prior")
    )
    # With imbalanced labels, accuracy is judged by its share of the distance from chance to 1.
    near_chance = accuracy - chance < (1 - MATCHING_SHARE) * (1 - chance)
    disagreements = {
        "only_compression": near_chance & (compression >= SOLVING_COMPRESSION * final.chance),
        "only_accuracy": np.isin(layers, list(accurate_layers(final) - layers_above_chance(final))),
    }
    for verdict, disagrees in disagreements.items():
        if disagrees.any():
            highest = {"value": compression[disagrees].max(), "other_value": accuracy[disagrees].max()}
            yield finding(grid, "caution", verdict, layers=layers[disagrees].tolist(), other="accuracy", **highest)


def unconfirmed_on_test_rows(final: ScoreGrid) -> Iterator[Finding]:
    """For a task that is found, if its own test rows neither confirm nor refute that."""
    low = final.column("test_bits_saved_low")
    if np.isnan(low).all() or np.nanmax(low) > 0:
        return
    if final.accuracy_gains.estimate.p_values_above_zero().min() >= LEVEL:
        yield finding(final, "caution", "unconfirmed_on_test_rows")


def runs_that_never_learn(findings: list[Finding]) -> Iterator[Finding]:
    """A family's mean curve can rise although some of its runs do not."""
    onsets = [found for found in findings if found.kind == "onset"]
    failures = Counter((run.family, run.task, run.probe) for run in onsets if run.verdict == "never_found")
    for onset in onsets:
        count = failures[onset.family, onset.task, onset.probe]
        if onset.runs > 1 and onset.verdict != "never_found" and count:
            keys = {name: getattr(onset, name) for name in ("study", "model", "family", "runs", "task", "probe")}
            yield Finding(kind="caution", verdict="not_in_every_run", count=count, **keys)
