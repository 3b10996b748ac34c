"""One row of the report for all the tasks of a suite. Opening it shows each task's own sentences."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import mean, median
from typing import TypeVar

from probesweep.report.overview import OverviewRow
from probesweep.report.use_overview import UseRow
from probesweep.report.wording import Wording, counted

Row = TypeVar("Row", OverviewRow, UseRow)


def _folded(rows: Sequence[Row], words: Wording, sum_up: Callable[[list[Row], str, Wording], Row]) -> list[Row]:
    """Each suite's row takes the place of its first task."""
    by_row: dict[object, list[Row]] = {}
    for index, row in enumerate(rows):
        suite = words.results.suite_of(row.lead.task)
        by_row.setdefault((row.lead.subject, suite) if suite else index, []).append(row)
    folded = []
    for members in by_row.values():
        suite = words.results.suite_of(members[0].lead.task)
        folded.append(sum_up(members, words.label(suite), words) if suite else members[0])
    return folded


def overview_with_suites(rows: Sequence[OverviewRow], words: Wording) -> list[OverviewRow]:
    return _folded(rows, words, _overview_row)


def uses_with_suites(rows: Sequence[UseRow], words: Wording) -> list[UseRow]:
    return _folded(rows, words, _use_row)


def _cautions(members: Sequence[Row]) -> list[str]:
    count = sum(bool(row.cautions) for row in members)
    return (
        [f"{count} of the {counted(len(members), 'task')} {'has' if count == 1 else 'have'} cautions"] if count else []
    )


def _overview_row(members: list[OverviewRow], suite: str, words: Wording) -> OverviewRow:
    verdicts = Counter(row.verdict.removesuffix(".").replace(". ", ", and ").lower() for row in members)
    tally = "; ".join(f"{verdict} ({count})" for verdict, count in verdicts.most_common())
    verdict = f"{counted(len(members), 'task')}: {tally}."

    numbers = []
    # Only the scores of one probe, in one metric, are summed up: those that lead the most tasks.
    scored = [row.lead for row in members if row.lead.value is not None]
    for (probe, metric), _ in Counter((lead.probe, lead.metric) for lead in scored).most_common(1):
        values = [lead.value or 0 for lead in scored if (lead.probe, lead.metric) == (probe, metric)]
        numbers.append(
            f"Over {counted(len(values), 'task')}, the best {words.metric(metric)} of probe {words.label(probe)} has a "
            f"median of {median(values):z.2f}, and ranges from {min(values):z.2f} to {max(values):z.2f}."
        )
    if accuracies := [row.pair_accuracy for row in members if row.pair_accuracy is not None]:
        numbers.append(
            f"The model prefers the good sentence in {mean(accuracies):.0%} of pairs, as a mean over "
            f"{counted(len(accuracies), 'task')}."
        )
    first = members[0]
    return replace(
        first,
        task=suite,
        probe=", ".join(dict.fromkeys(row.probe for row in members)),
        verdict=verdict,
        numbers=" ".join(numbers),
        layer=None,
        when="",
        when_interval="",
        cautions=_cautions(members),
        main_sentences=[" ".join([f"{first.model} on the suite {suite}.", verdict, *numbers])],
        other_sentences=[row.line for row in members],
        is_found=any(row.is_found for row in members),
    )


def _use_row(members: list[UseRow], suite: str, words: Wording) -> UseRow:
    used = sum(row.is_used for row in members)
    headline = f"Use is shown at the end in {used} of {counted(len(members), 'task')}."
    first = members[0]
    return replace(
        first,
        task=suite,
        headline=headline,
        sentences=[f"{first.model} on the suite {suite}, by {first.lead.analysis}. {headline}"],
        other_sentences=[row.line for row in members],
        cautions=_cautions(members),
    )
