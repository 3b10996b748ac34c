"""The interventions as the explorer shows them: each region or head takes a probe's place in the menus."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from probesweep.report.figures.plot_data import PlotData
from probesweep.report.figures.use_curves import values_of
from probesweep.report.wording import METHOD_NAMES, REPEATED_TOKENS
from probesweep.results.interventions import ERASURE, INDUCTION, INTERCHANGE, INTERVENTIONS


@dataclass(frozen=True)
class InterventionView:
    model: str
    task: str
    name: str  # in the menu of probes
    title: str
    metric: str
    rows: pd.DataFrame  # with `layer`, `checkpoint`, `value`, `low` and `high`
    chance: float = 0

    @property
    def analysis(self) -> str:
        return self.name.partition(",")[0]


def view_name(analysis: str, region: object = None, head: object = None) -> str:
    parts = [f"{name} {value}" for name, value in (("region", region), ("head", head)) if value is not None]
    return ", ".join([analysis, *parts])


def _method_metric(method: str) -> str:
    """The findings are about the difference of means, so that one has the plain name."""
    return INTERCHANGE.effect.name + ("" if method == "means" else f"_{method}")


def metric_labels(data: PlotData) -> dict[str, str]:
    labels = {each.effect.name: data.metric_label(each.effect) for each in INTERVENTIONS}
    for method, name in METHOD_NAMES.items():
        labels[_method_metric(method)] = f"{data.metric_label(INTERCHANGE.effect)}, {data.label(method, name)}"
    return labels


def intervention_views(data: PlotData) -> Iterator[InterventionView]:
    if len(table := data.results.cached_table(INTERCHANGE.name)):
        examples = table.groupby(["task", "region"])["region_example"].first().to_dict()
        for (model, task, region), rows in values_of(data, table, "log_odds").groupby(["model", "task", "region"]):
            name = view_name(INTERCHANGE.name, region=region)
            title = f"{name} ({examples[task, region]})"
            for method in METHOD_NAMES:
                of_method = rows[rows["method"] == method]
                yield InterventionView(str(model), str(task), name, title, _method_metric(method), of_method)
    if len(table := data.results.cached_table(ERASURE.name)):
        for (model, task), rows in values_of(data, table, "excess").groupby(["model", "task"]):
            yield InterventionView(str(model), str(task), ERASURE.name, ERASURE.name, ERASURE.effect.name, rows)
    if len(table := data.results.cached_table(INDUCTION.name)):
        chances = table.groupby("model")["score_uniform"].first().to_dict()
        for (model, head), rows in values_of(data, table, "score").groupby(["model", "head"]):
            # A head's number means nothing in another run, so only single runs are shown.
            if model not in data.families.runs:
                name = view_name(INDUCTION.name, head=head)
                yield InterventionView(
                    str(model), REPEATED_TOKENS, name, name, INDUCTION.effect.name, rows, chances[model]
                )
