"""Reading and checking a study file, with errors that name the line and the key."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator

from probesweep.errors import ProbesweepError, suggestion
from probesweep.probes.kinds import ProbeSpec
from probesweep.products.registry import ANALYSES
from probesweep.study.base import describe_error, refuse_repeats
from probesweep.study.study import StudyFile, UserAnalysisSpec
from probesweep.study.task_specs import CatalogueTask, TaskSpec
from probesweep.tasks.catalogue import SUITES, suite_tasks

ERRORS_SHOWN = 5


def _parse_analysis(entry: Any) -> Any:
    if isinstance(entry, dict | UserAnalysisSpec):
        return UserAnalysisSpec.model_validate(entry)
    names = [analysis.name for analysis in ANALYSES]
    if entry not in names:
        raise ValueError(
            f"unknown analysis {entry!r}. {suggestion(str(entry), names)} "
            'Write your own as {name: NAME, vectors: "module:function"}.'
        )
    return entry


AnalysisEntry = Annotated[str | UserAnalysisSpec, BeforeValidator(_parse_analysis)]


def _tasks_of(entry: TaskSpec) -> list[TaskSpec]:
    """A built-in suite stands for all its tasks, each with the entry's keys."""
    if not isinstance(entry, CatalogueTask) or (entry.task or entry.name) not in SUITES:
        return [entry]
    suite = entry.task or entry.name
    # A suite under another name passes that name on, so that one study can hold it twice.
    prefix = "" if entry.name == suite else f"{entry.name}_"
    tasks: list[TaskSpec] = []
    for task in suite_tasks(suite):
        name = prefix + task.removeprefix(f"{suite}_") if prefix else task
        tasks.append(entry.model_copy(update={"name": name, "task": task, "suite": entry.suite or entry.name}))
    return tasks


class Study(StudyFile):
    """A study whose probes and analyses are checked too, against the lists of their kinds."""

    probes: list[ProbeSpec] = Field(default=["paper"], min_length=1, validate_default=True)
    analyses: list[AnalysisEntry] = []

    @field_validator("analyses")
    @classmethod
    def _distinct_analyses(cls, entries: list[AnalysisEntry]) -> list[AnalysisEntry]:
        refuse_repeats((entry if isinstance(entry, str) else entry.name for entry in entries), "name")
        return entries

    @field_validator("tasks")
    @classmethod
    def _expand_suites(cls, entries: list[TaskSpec]) -> list[TaskSpec]:
        tasks = [task for entry in entries for task in _tasks_of(entry)]
        refuse_repeats((task.name for task in tasks), "task")
        for task in tasks:
            if any(other.suite == task.name for other in tasks):
                raise ValueError(f"'{task.name}' is the name of both a task and a suite. Rename one.")
        return tasks

    @model_validator(mode="after")
    def _has_something_to_measure(self) -> Self:
        if not self.tasks and "induction" not in self.analyses:
            raise ValueError(
                "`tasks` needs at least one task. Only a study with `analyses: [induction]` can do without."
            )
        return self


def load_study(path: str | Path, overrides: Mapping[str, Any] | None = None) -> Study:
    """Read and check a study file. `overrides` replace top-level keys, as `snakemake --config` does."""
    # Jobs import this module, and need no parser.
    from probesweep.study.parsing import line_of, parse, syntax_tree

    path = Path(path)
    content, text = parse(path)
    if not isinstance(content, dict):
        raise ProbesweepError(f"{path} is not a study: it needs the keys `name`, `models` and `tasks`.")
    try:
        return Study.model_validate(content | dict(overrides or {}))
    except ValidationError as error:
        root = syntax_tree(text)
        lines = []
        for details in error.errors()[:ERRORS_SHOWN]:
            location, problem = describe_error(details)
            lines.append(f"{path}, line {line_of(root, location)}: {problem}")
        raise ProbesweepError("\n".join(lines)) from error
