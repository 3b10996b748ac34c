"""How often the findings of use are made, on planted interventions."""

from collections import Counter

from probesweep.results.findings.use import use_findings
from probesweep.results.interventions import INTERVENTIONS, EffectGrid
from probesweep.results.schema import COLLECTED_COLUMNS, table_from_rows
from support.planted_use import STEPS, planted_table

NONE = [0] * 6
RISING = [0, 0, 0, 0.3, 1, 1]
# The effect and the behaviour of a model that clearly uses its task.
CLEAR = {"interchange": (2, 1.5), "erasure": (0.5, 3), "induction": (0.8, 8)}
CASES = {
    "no effect, in a model that does the task": (NONE, RISING),
    "an effect, in a model at chance": (RISING, NONE),
    "an effect from the second checkpoint, in a model at chance until the fifth": (
        [0, 1, 1, 1, 1, 1],
        [0, 0, 0, 0, 1, 1],
    ),
    "no change from the first checkpoint": ([1] * 6, [1] * 6),
    "learnt by the fifth checkpoint": (RISING, RISING),
}


def findings_of(name, rows, runs=("small",)):
    """By kind."""
    intervention = next(each for each in INTERVENTIONS if each.name == name)
    table = intervention.effects(table_from_rows(rows, COLLECTED_COLUMNS[name]).to_pandas())
    return {found.kind: found for found in use_findings(EffectGrid.of(intervention, table, list(runs), "agreement"))}


def planted_findings(name, effects, behaviours, **more):
    """The curves are shares of a clear effect and behaviour."""
    effect, behaviour = CLEAR[name]
    return findings_of(
        name, planted_table(name, [effect * x for x in effects], [behaviour * x for x in behaviours], **more)
    )


def count_claims(name, case, studies):
    counts = Counter()
    for seed in range(studies):
        found = planted_findings(name, *CASES[case], seed=seed)
        onset = found["use_onset"]
        counts["used at the end"] += found["use_final"].verdict == "used"
        counts["has an onset"] += onset.verdict.startswith("learnt")
        counts["dated before the fifth checkpoint"] += onset.verdict.startswith("learnt") and onset.step < STEPS[4]
        counts["its interval has the fifth checkpoint"] += (
            onset.step is not None and onset.step_low <= STEPS[4] <= onset.step_high
        )
    return counts
