"""Making findings.parquet from a results folder's scores, and reading it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict

import pyarrow as pa

from probesweep.results.findings.across_probes import cautions_across_probes
from probesweep.results.findings.cautions import runs_that_never_learn, score_cautions, unconfirmed_on_test_rows
from probesweep.results.findings.controls import control_findings
from probesweep.results.findings.decodability import decodability
from probesweep.results.findings.finding import Finding
from probesweep.results.findings.learning import learning_findings
from probesweep.results.findings.orders import order_findings
from probesweep.results.findings.pair_preference import pair_findings
from probesweep.results.findings.transfer import transfer_findings
from probesweep.results.findings.use import beside_probe, use_findings
from probesweep.results.folder import ResultsFolder
from probesweep.results.interventions import effect_grids
from probesweep.results.schema import read_arrow_table, table_from_rows
from probesweep.results.score_grid import ScoreGrid, family_grids, model_grids
from probesweep.store.parquet import columns_of

Probed = dict[tuple[tuple[str, ...], str | None], list[ScoreGrid]]  # each probe's grid, by runs and task


def findings_table(results: ResultsFolder, grids: list[ScoreGrid]) -> pa.Table:
    """`grids` are those of the families, and then of the models."""
    by_subject_and_task: Probed = defaultdict(list)
    for grid in grids:
        by_subject_and_task[tuple(grid.runs), grid.task].append(grid.without_gaps())

    findings: list[Finding] = []
    onsets = []
    ordered_runs: set[tuple[str, str | None, str]] = set()
    for (runs, task), of_probes in by_subject_and_task.items():
        if len(runs) == 1:
            findings += _at_final_checkpoint(of_probes)
        for grid in of_probes:
            if len(grid.times) > 1:
                found, onset = learning_findings(grid)
                findings += found
                # In an order, a family stands for its runs.
                keys = {(run, task, grid.curves.probe) for run in runs}
                if onset and not keys & ordered_runs:
                    onsets.append(onset)
                if found[0].verdict != "untested":
                    ordered_runs |= keys
        findings += pair_findings(of_probes)
    findings += [*runs_that_never_learn(findings), *order_findings(onsets)]

    findings += transfer_findings(results)
    findings += list(_from_interventions(results, by_subject_and_task, findings))
    return table_from_rows([asdict(finding) for finding in findings], columns_of(Finding))


def _from_interventions(results: ResultsFolder, probed: Probed, of_probes: list[Finding]) -> Iterator[Finding]:
    about = defaultdict(list)
    for found in of_probes:
        about[found.subject, found.task].append(found)
    for effects in effect_grids(results):
        of_use = use_findings(effects)
        yield from of_use
        for grid in probed[tuple(effects.runs), effects.task] if of_use else ():
            yield from beside_probe(effects, grid, about[of_use[0].subject, effects.task] + of_use)


def _at_final_checkpoint(of_probes: list[ScoreGrid]) -> Iterator[Finding]:
    verdicts = []
    for grid in of_probes:
        found = decodability(grid.final)
        verdicts.append(found.verdict)
        yield found
        if found.verdict != "not_found":
            yield from control_findings(grid.final)
        if found.verdict in ("found", "weak"):
            yield from unconfirmed_on_test_rows(grid.final)
        yield from score_cautions(grid)
    yield from cautions_across_probes([grid.final for grid in of_probes], verdicts)


def read_findings(results: ResultsFolder) -> list[Finding]:
    """The results of earlier releases have no such table, so it is made from their scores."""
    path = results.path / "findings.parquet"
    if path.exists():
        table = read_arrow_table(path)
    else:
        table = findings_table(results, [*family_grids(results), *model_grids(results)])
    return [Finding(**row) for row in table.to_pylist()]
