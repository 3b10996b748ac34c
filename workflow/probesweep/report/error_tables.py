"""What the probe of each row of the overview gets wrong: its F1 by label, and its worst errors with their texts."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from probesweep.report.figures.plot_data import PlotData
from probesweep.report.overview import OverviewRow
from probesweep.report.wording import counted
from probesweep.results.predictions import confusion_matrix, scores_by_label, worst_errors
from probesweep.results.text_tables import TextTable, formatted

ERRORS_SHOWN = 10
LONGEST_TEXT = 300  # characters


@dataclass(frozen=True)
class ErrorSection:
    title: str
    tables: list[TextTable]


def error_sections(data: PlotData, rows: list[OverviewRow]) -> list[ErrorSection]:
    """A family has no predictions of its own. Its runs have their rows."""
    sections = []
    for row in rows:
        predictions = data.best_layer_predictions.get((row.lead.model, row.lead.task, row.lead.probe))
        if predictions is None:
            continue
        first = predictions.iloc[0]
        model = data.words.model_at(first["model"], 1, first["checkpoint"])
        tested = counted(len(predictions), "row" if pd.isna(first["split"]) else "test row")
        title = f"{model} on {row.task}, layer {first['layer']}, probe {row.probe}: {tested}"
        if pd.isna(first["label"]):
            sections.append(ErrorSection(title, [_largest_errors(predictions)]))
        else:
            title += f", {(predictions['label'] != predictions['predicted']).sum():,} wrong"
            sections.append(ErrorSection(title, [_by_label(data, predictions), _confident_errors(data, predictions)]))
    return sections


def _by_label(data: PlotData, predictions: pd.DataFrame) -> TextTable:
    confusion = confusion_matrix(predictions, data.labels_of(predictions["task"].iloc[0]))
    rows = []
    for label, scores in scores_by_label(confusion).to_dict("index").items():
        mistake = f"{data.label(scores['mistaken_for'])} ({scores['mistakes']:,})" if scores["mistakes"] else ""
        numbers = [formatted(scores[name], ".3f") for name in ("precision", "recall", "f1")]
        rows.append([data.label(str(label)), mistake, f"{scores['rows']:,}", *numbers])
    return TextTable("F1 by label", ["Label", "Most often taken for", "Rows", "Precision", "Recall", "F1"], rows, 2)


def _confident_errors(data: PlotData, predictions: pd.DataFrame) -> TextTable:
    rows = []
    for error in worst_errors(predictions, ERRORS_SHOWN).to_dict("records"):
        labels = [data.label(error["label"]), data.label(error["predicted"])]
        rows.append([_text(error), *labels, f"{error['probability']:.3f}", str(error["row"])])
    return TextTable("The most confident errors", ["Text", "Label", "Predicted", "Probability", "Row"], rows, 3)


def _largest_errors(predictions: pd.DataFrame) -> TextTable:
    rows = []
    for error in worst_errors(predictions, ERRORS_SHOWN).to_dict("records"):
        rows.append([_text(error), f"{error['value']:.4g}", f"{error['predicted_value']:.4g}", str(error["row"])])
    return TextTable("The largest errors", ["Text", "Value", "Predicted", "Row"], rows, 1)


def _text(row: dict[Any, Any]) -> str:
    """The sentence, with a span in double brackets. A long one is cut, around its span if it has one."""
    text, start = row["text"], 0
    if not pd.isna(row["span"]):
        start, end = row["span_start"], row["span_end"]
        text = f"{text[:start]}[[{text[start:end]}]]{text[end:]}"
    first = max(min(start - LONGEST_TEXT // 2, len(text) - LONGEST_TEXT), 0)
    text = _cut(text, first)
    return text if pd.isna(row["text_pair"]) else f"{text} | {_cut(row['text_pair'], 0)}"


def _cut(text: str, first: int) -> str:
    last = first + LONGEST_TEXT
    return ("... " if first else "") + text[first:last] + (" ..." if last < len(text) else "")
