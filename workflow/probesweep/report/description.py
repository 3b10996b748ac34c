"""What a study probed, and with what, in a few lines for the top of the report."""

from collections import Counter
from typing import Any

from probesweep.report.wording import Wording, counted, layer_list
from probesweep.results.folder import ResultsFolder

NAMES_SHOWN = 6
PROBE_KINDS = {
    "ridge": "linear",
    "logistic": "linear",
    "mlp": "a small neural network",
    "cv": "a classifier scored by cross-validated weighted F1",
}


def study_description(results: ResultsFolder, words: Wording) -> dict[str, str]:
    scores = results.scores[results.scores["control"] == "none"]
    study = results.provenance.get("study", {})
    if scores.empty:
        checkpoints = {model: counted(len(line.times), "checkpoint") for model, line in results.timelines.items()}
        return {"Models": _first_few([f"{words.label(model)} ({count})" for model, count in checkpoints.items()])}
    models = []
    for model, rows in scores.groupby("model", sort=False):
        facts = [layer_list(rows["layer"].unique().tolist()), counted(rows["checkpoint"].nunique(), "checkpoint")]
        if _entry(study, "models", model).get("train"):
            facts.insert(0, "trained in this study")
        models.append(f"{words.label(str(model))} ({', '.join(facts)})")
    tasks = []
    suites = Counter(results.suite_of(task) for task in results.task_sizes)
    for task, labels in results.labels.groupby("task", sort=False):
        if suite := results.suite_of(str(task)):
            tasks.append(f"{words.label(suite)} (a suite of {counted(suites[suite], 'task')})")
            continue
        size = results.task_sizes[str(task)]
        facts = [counted(size, "row"), f"{len(labels)} classes" if labels["label"].count() else "a regression"]
        if results.task_details(str(task)).get("minimal_pairs"):
            facts = [counted(size // 2, "minimal pair")]
        if _entry(study, "tasks", task).get("grammar"):
            facts[0] += " from a synthetic grammar"
        tasks.append(f"{words.label(str(task))} ({', '.join(facts)})")
    tasks = list(dict.fromkeys(tasks))
    probes = []
    for probe, kind in scores.groupby("probe", sort=False)["probe_kind"].first().items():
        facts = [PROBE_KINDS.get(kind, kind)]
        if project := _entry(study, "probes", probe).get("project"):
            facts.append(f"on a projection to width {project}")
        probes.append(f"{words.label(str(probe))} ({', '.join(facts)})")
    seeds = f", with {counted(scores['seed'].nunique(), 'seed')}"
    return {"Models": _first_few(models), "Tasks": _first_few(tasks), "Probes": _first_few(probes) + seeds}


def _entry(study: dict[str, Any], section: str, name: object) -> dict[str, Any]:
    return next((entry for entry in study.get(section, ()) if entry["name"] == name), {})


def _first_few(names: list[str]) -> str:
    more = f"; and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return "; ".join(names[:NAMES_SHOWN]) + more
