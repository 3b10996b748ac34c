"""Cautions from setting a model's probes side by side: one may miss what another finds."""

from collections.abc import Iterator

import pandas as pd

from probesweep.probes.kinds import probe_class
from probesweep.results.findings.decodability import layers_above_chance
from probesweep.results.findings.finding import Finding, finding
from probesweep.results.score_grid import ScoreGrid


def cautions_across_probes(finals: list[ScoreGrid], verdicts: list[str]) -> Iterator[Finding]:
    """`finals` has each probe's final scores on one model and task, and `verdicts` whether it finds the task."""
    finding_it = [final for final, verdict in zip(finals, verdicts, strict=True) if verdict == "found"]
    missing_it = [final for final, verdict in zip(finals, verdicts, strict=True) if verdict == "not_found"]
    linear_misses = [final for final in missing_it if _is_linear(final)]
    # A user's classifier counts as neither linear nor nonlinear.
    if linear_misses and all(final.probe_options.get("depth") for final in finding_it):
        for final in finding_it:
            yield finding(final, "caution", "only_nonlinear", other=linear_misses[0].curves.probe)
    for final in finals:
        if _is_uncentred(final):
            yield from _off_centre_failures(final, finals)


def _is_linear(grid: ScoreGrid) -> bool:
    return probe_class(grid.curves.kind).linear or grid.probe_options.get("depth") == 0


def _is_uncentred(grid: ScoreGrid) -> bool:
    options = grid.probe_options
    return options.get("center") is False and not options["standardize"] and not options.get("project")


def _offsets(final: ScoreGrid) -> "pd.Series[float]":
    """By layer, the length of the mean vector divided by the spread around it."""
    geometry = final.results.geometry
    keys = geometry[["model", "checkpoint", "task"]]
    own = (keys == [final.runs[0], final.times["checkpoint"].item(), final.task]).all(axis=1)
    return geometry[own].set_index("layer")["offset"].dropna().astype(float)


def _off_centre_failures(final: ScoreGrid, finals: list[ScoreGrid]) -> Iterator[Finding]:
    """The layers where a probe on uncentred vectors fails, and whether the vectors' mean is the cause.

    It is if a probe on centred vectors finds the task there, and either that probe is of the same kind, or the layer
    is further off centre than every layer from which the uncentred probe learns.
    """
    learnt = layers_above_chance(final)
    missed = set(final.layers) - learnt
    offsets = _offsets(final)
    offsets_where_learnt = offsets[offsets.index.isin(learnt)]
    # Below 1, the vectors' spread is greater than their mean.
    off_centre = missed & set(offsets.index[offsets > max([1, *offsets_where_learnt])])

    def caution(verdict: str, layers: set[int], other: str | None = None) -> Finding:
        offset = offsets[offsets.index.isin(layers)].max()
        columns = {"metric": "offset", "chance": None, "value": offset, "layers": sorted(layers), "other": other}
        return finding(final, "caution", verdict, **columns)

    centred = [other for other in finals if not _is_uncentred(other) and not other.probe_options["given"]]
    # A probe of the same kind is the better witness, so it is asked first.
    for other in sorted(centred, key=lambda other: other.curves.kind != final.curves.kind):
        found = layers_above_chance(other) & missed
        missed -= found
        explained = found
        if other.curves.kind != final.curves.kind:
            explained = found & off_centre if len(offsets_where_learnt) else set()
        if explained:
            yield caution("off_centre", explained, other.curves.probe)
        if unexplained := found - explained:
            verdict = "maybe_off_centre" if unexplained <= off_centre else "missed_layers"
            yield caution(verdict, unexplained, other.curves.probe)
    # Where a probe on centred vectors finds nothing either, the mean is not the cause.
    if off_centre and not centred:
        yield caution("maybe_off_centre", off_centre)
