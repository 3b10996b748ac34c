"""Checking `figures.labels`, where a misspelt name would otherwise change nothing in silence."""

import re

from probesweep.errors import suggestion
from probesweep.layers import LAYER_GROUPS
from probesweep.report.figures.held_out_loss import PREDICTED
from probesweep.report.figures.models import WORD_SCORING
from probesweep.report.figures.style import REFERENCE_STYLES
from probesweep.report.figures.vectors import DRIFT, GEOMETRY
from probesweep.report.figures.view import View
from probesweep.results.metrics import METRIC_NAMES

OWN_NAMES = {*LAYER_GROUPS, *METRIC_NAMES, *REFERENCE_STYLES, *GEOMETRY, *DRIFT, "pair_accuracy", "loss", WORD_SCORING}
OWN_NAMES |= {*PREDICTED, "held_out_loss"}


def unknown_labels(view: View) -> list[str]:
    results = view.results
    known = {*OWN_NAMES, *results.labels["label"], *view.timelines}
    known |= {
        name for column in ("model", "family", "task", "probe") for name in results.scores[column].dropna().unique()
    }
    return [
        f"figures.labels names '{name}', which these results do not have. {suggestion(name, known)}"
        for name in view.options.labels
        if name not in known and not re.fullmatch(r"layer \d+", name)
    ]
