"""The report's findings: its statements, the summary as tables, and the cautions."""

import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import pandas as pd

from probesweep.report.cautions import Caution, cautions
from probesweep.report.conclusions import FINAL_TOPIC, FOUND_BY_NO_PROBE, beyond_word_identity, conclusion
from probesweep.report.evidence import gather_evidence
from probesweep.report.learning import ONSET_TOPIC, ORDER_TOPIC, PAIRS_TOPIC, learning_statements
from probesweep.report.wording import Statement, short_count
from probesweep.results.folder import ResultsFolder
from probesweep.results.metrics import METRICS
from probesweep.results.schema import read_table
from probesweep.results.text_tables import TextTable

Flags = dict[tuple[str, str, str], list[str]]  # short cautions, by model, task and probe
MAIN_TOPICS = (ONSET_TOPIC, FINAL_TOPIC, ORDER_TOPIC, PAIRS_TOPIC)  # the most important first
CONTROL_HEADINGS = {
    "margin_shuffled_labels": "Over shuffled labels",
    "margin_bag_of_words": "Over bag of words",
    "margin_untrained": "Over untrained",
}


@dataclass(frozen=True)
class Findings:
    statements: list[Statement]  # topic by topic
    best_groups: list[TextTable]
    every_group: list[TextTable]
    cautions: list[Caution]
    flags: Flags


def findings(results: ResultsFolder) -> Findings:
    statements = learning_statements(results)
    flags: Flags = defaultdict(list)
    all_evidence = []
    for (model, task), probes in gather_evidence(results).items():
        all_evidence += probes
        concluded = conclusion(probes)
        statements.append(concluded.statement)
        for probe, flag in concluded.flags.items():
            flags[model, task, probe].append(flag)
    for evidence in all_evidence:
        statements += beyond_word_identity(evidence)
    warnings = cautions(all_evidence)
    for caution in warnings:
        for model in caution.flagged_models:
            flags[model, caution.task, caution.probe].append(caution.flag)
    summary = read_table(results.path / "summary.parquet")
    best_groups = _tables(summary, flags, every_group=False)
    return Findings(statements, best_groups, _tables(summary, flags, every_group=True), warnings, flags)


def main_findings(found: Findings, partial: bool) -> list[str]:
    """The lines of findings.txt. A line is read without the rest of the report, so it ends with its own cautions."""
    lines = []
    for statement in _most_important_first(found.statements):
        notes = ["partial results"] if partial else []
        for task, model in itertools.product(statement.tasks, statement.models):
            for flag in found.flags[model, task, statement.probe]:
                # That no probe finds a task is a finding with a line of its own.
                if flag not in FOUND_BY_NO_PROBE:
                    notes.append(flag if len(statement.tasks) == 1 else f"{flag} ({task})")
        line = f"{statement.text} Caution: {'; '.join(dict.fromkeys(notes))}." if notes else statement.text
        lines.append(" ".join(line.splitlines()))
    return lines


def _most_important_first(statements: list[Statement]) -> list[Statement]:
    """What was found comes before what was not, and otherwise the topic decides.

    Every task gets its turn before a topic is repeated for another model or probe.
    """
    ranked = []
    seen: Counter[tuple[str, bool, frozenset[str]]] = Counter()
    for statement in statements:
        if statement.topic in MAIN_TOPICS:
            key = (statement.topic, statement.positive, frozenset(statement.tasks))
            rank = (not statement.positive, seen[key], MAIN_TOPICS.index(statement.topic))
            ranked.append((rank, statement))
            seen[key] += 1
    return [statement for _, statement in sorted(ranked, key=lambda pair: pair[0])]


def _tables(summary: pd.DataFrame, flags: Flags, every_group: bool) -> list[TextTable]:
    """One table per probe, with a row for every layer group, or only for the group that holds the best layer."""
    tables = []
    for probe, rows in summary.groupby("probe", sort=False):
        if not every_group:
            rows = rows.loc[rows.groupby(["model", "task"], sort=False)["best_layer_value"].idxmax()]
        cells = [_cells(row, flags) for row in rows.to_dict("records")]
        header = [heading for heading in cells[0] if any(row[heading] for row in cells)]
        caption = f"Probe {probe}: {METRICS[rows['metric'].iloc[0]].label}"
        if rows["final_checkpoint"].nunique() == 1:
            header.remove("Final checkpoint")
            caption += f", with {rows['final_checkpoint'].iloc[0]} as the final checkpoint"
        body = [[row[heading] for heading in header] for row in cells]
        tables.append(TextTable(caption, header, body, text_columns=header.index("Final")))
    return tables


def _cells(row: dict[Any, Any], flags: Flags) -> dict[str, str]:
    digits = 2 if METRICS[row["metric"]].from_code else 3

    def value(column: str, sign: str = "") -> str:
        return "" if pd.isna(row[column]) else f"{row[column]:{sign}z.{digits}f}"

    return {
        "Model": row["model"],
        "Task": row["task"],
        "Caution": "; ".join(flags[row["model"], row["task"], row["probe"]]),
        "Layer group": row["layer_group"],
        "Final checkpoint": row["final_checkpoint"],
        "Trend": "" if row["trend"] == "single" else row["trend"].replace("_", " "),
        "Final": value("final"),
        "Chance": value("chance"),
        "Group's best layer": f"{row['best_layer']} ({value('best_layer_value')})",
        "Half the gain by": _time(row, "{}_to_50"),
        "90% of the gain by": _time(row, "{}_to_90"),
        "Peak": "" if pd.isna(row["peak_checkpoint"]) else value("peak"),
        "Peak at": _time(row, "peak_{}"),
        "Fall from peak": value("fall_from_peak"),
        **{heading: value(column, "+") for column, heading in CONTROL_HEADINGS.items()},
    }


def _time(row: dict[Any, Any], pattern: str) -> str:
    """A time in tokens, steps or checkpoints, whichever is known. `pattern` makes each unit a column's name."""
    tokens, step, checkpoint = (row[pattern.format(unit)] for unit in ("tokens", "step", "checkpoint"))
    if not pd.isna(tokens):
        return f"{short_count(tokens)} tokens"
    if not pd.isna(step):
        return f"step {step:,}"
    return "" if pd.isna(checkpoint) else str(checkpoint)
