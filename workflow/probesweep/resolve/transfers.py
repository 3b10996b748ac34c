"""From the study's `transfer` entries to pairs of tasks, checked before any job runs."""

from collections.abc import Iterator, Sequence
from itertools import product

from probesweep.errors import ProbesweepError, suggestion
from probesweep.probes.probe import Probe
from probesweep.study.study import TransferSpec
from probesweep.tasks.task import Task

LABELS_NAMED = 8


def transfer_pairs(
    entries: Sequence[TransferSpec], tasks: list[Task], probes: Sequence[Probe]
) -> list[tuple[Task, Task]]:
    """Each source with each of its targets, once."""
    pairs = {}
    for entry in entries:
        for source, target in product(_tasks_named(entry.sources, tasks), _tasks_named(entry.to, tasks)):
            # A suite's tasks need not share their labels, and a user cannot respell them.
            is_within_a_suite = source.suite and source.suite == target.suite
            if is_within_a_suite and _share_no_label(source, target):
                continue
            if problem := _problem(source, target, probes):
                raise ProbesweepError(f"transfer from '{source.name}' to '{target.name}': {problem}")
            pairs[source.name, target.name] = source, target
    return list(pairs.values())


def _tasks_named(names: Sequence[str], tasks: list[Task]) -> Iterator[Task]:
    """A suite's name stands for all its tasks."""
    for name in names:
        named = [task for task in tasks if name in (task.name, task.suite)]
        if not named:
            known = {known for task in tasks for known in (task.name, task.suite) if known}
            raise ProbesweepError(f"transfer: the study's `tasks` have no '{name}'. {suggestion(name, known)}")
        yield from named


def _share_no_label(source: Task, target: Task) -> bool:
    return bool(source.label_names) and set(source.label_names).isdisjoint(target.label_names)


def _problem(source: Task, target: Task, probes: Sequence[Probe]) -> str | None:
    if source.target != target.target:
        return f"the first has {source.target} as targets, and the second has {target.target}."
    if source.vectors_per_row != target.vectors_per_row:
        return "a row of one is a pair of words, and a row of the other is not, so their vectors differ in width."
    if _share_no_label(source, target):
        return (
            f"labels are matched by name, and these tasks have no label in common. The first has "
            f"{_listed(source.label_names)}, and the second has {_listed(target.label_names)}. Spell them alike."
        )
    if all(probe.given for probe in probes if probe.name in source.probes):
        return "a probe with `given` measures a saving over layer 0, and is not transferred. Add one without it."
    return None


def transfer_warnings(pairs: list[tuple[Task, Task]]) -> Iterator[str]:
    for source, target in pairs:
        if unmatched := [label for label in target.label_names if label not in source.label_names]:
            yield (
                f"transfer from '{source.name}' to '{target.name}' leaves out the rows with a label that the first "
                f"lacks: {_listed(unmatched)}."
            )


def _listed(labels: Sequence[str]) -> str:
    more = f" and {len(labels) - LABELS_NAMED} more" if len(labels) > LABELS_NAMED else ""
    return ", ".join(map(repr, labels[:LABELS_NAMED])) + more
