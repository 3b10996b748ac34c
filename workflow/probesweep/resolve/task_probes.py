"""Which probes run on each task."""

from collections.abc import Sequence

from probesweep.errors import ProbesweepError, suggestion
from probesweep.probes.kinds import RidgeProbe
from probesweep.probes.probe import Probe
from probesweep.tasks.task import Task

CURES = {"numbers": "Use a `ridge` probe without `given`, or your own regressor.", "classes": "Add `logistic`."}


def probes_for(task: Task, chosen: Sequence[str] | None, probes: Sequence[Probe], tasks: list[Task]) -> list[Probe]:
    """`chosen` is the task's key `probes`. Without it, the task gets each probe that suits its kind of target."""
    by_name = {probe.name: probe for probe in probes}
    if task.target == "numbers" and not any(probe.suits(task.target) for probe in probes):
        fallback = RidgeProbe(name="plain-ridge" if "ridge" in by_name else "ridge")
        by_name[fallback.name] = fallback
    for name in chosen or ():
        if name not in by_name:
            raise ProbesweepError(f"the study's `probes` have no '{name}'. {suggestion(name, by_name)}")
        if not by_name[name].suits(task.target):
            raise ProbesweepError(
                f"its targets are numbers, which the probe '{name}' cannot predict. {CURES['numbers']}"
            )
    if chosen:
        return [probe for probe in by_name.values() if probe.name in chosen]

    suitable = [probe for probe in by_name.values() if probe.suits(task.target)]
    # In a study with both kinds of task, a user's regressor is meant for the regressions.
    if task.target == "classes" and any(other.target == "numbers" for other in tasks):
        suitable = [probe for probe in suitable if probe.targets[0] == "classes"]
    if not suitable:
        raise ProbesweepError(f"none of the study's `probes` predicts {task.target}. {CURES[task.target]}")
    return suitable
