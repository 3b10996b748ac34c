"""The phrases that the report's sentences are built from."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from probesweep.results.findings.finding import Finding
from probesweep.results.folder import ResultsFolder
from probesweep.results.metrics import METRICS
from probesweep.study.figure_options import FigureOptions

COUNT_SUFFIXES = ((10**12, "T"), (10**9, "B"), (10**6, "M"), (10**3, "k"))
METHOD_NAMES = {"means": "difference of means", "swap": "full swap", "random": "random direction"}
REPEATED_TOKENS = "repeated tokens"  # stands for the task, which induction lacks


@dataclass(frozen=True)
class Wording:
    """Names and times as the study's `figures` options ask for them, so that the text agrees with the figures."""

    results: ResultsFolder
    options: FigureOptions

    def label(self, name: str | None) -> str:
        return self.options.labels.get(str(name), str(name))

    def model(self, name: str | None, runs: int | None = 1) -> str:
        return self.label(name) if runs == 1 else f"{self.label(name)} ({runs} runs)"

    def model_at(self, name: str, runs: int, checkpoint: str) -> str:
        """'pythia-70m at 300B tokens', or the name alone for a main branch or a folder that holds one model."""
        run = name if runs == 1 else self.results.families[name][0]
        when = self.time(checkpoint, *self.results.checkpoint_times[run, checkpoint])
        return self.model(name, runs) + ("" if checkpoint == "main" or when == name else f" at {when}")

    def metric(self, name: str | None) -> str:
        return self.options.labels.get(str(name), METRICS[str(name)].label)

    def control(self, name: str | None, task: str | None) -> str:
        words = "the word alone" if self.results.task_details(str(task)).get("has_spans") else "a bag of words"
        names = {"bag_of_words": words, "untrained": "the untrained model", "layer_0": "layer 0 alone"}
        return self.options.labels.get(str(name), names.get(str(name), "the control task"))

    def time(self, checkpoint: Any, step: Any, tokens: Any) -> str:
        if not pd.isna(tokens) and (self.options.x == "tokens" or pd.isna(step)):
            return f"{short_count(tokens)} tokens"
        if not pd.isna(step):
            return f"step {step:,}"
        return "" if pd.isna(checkpoint) else str(checkpoint)

    def time_of(self, finding: Finding, pattern: str = "{}") -> str:
        """`pattern` makes the words checkpoint, step and tokens the names of the finding's columns."""
        return self.time(*(getattr(finding, pattern.format(unit)) for unit in ("checkpoint", "step", "tokens")))

    def time_interval(self, finding: Finding) -> str:
        return f"{self.time_of(finding, '{}_low')} to {self.time_of(finding, '{}_high')}"

    def score(self, finding: Finding) -> str:
        """'compression 2.31 [2.10, 2.54], where chance is 1.00'."""
        value = with_interval(finding.value, finding.value_low, finding.value_high)
        return f"{self.metric(finding.metric)} {value}, where chance is {finding.chance:.2f}"


def by_when(finding: Finding, words: Wording) -> str:
    interval = f"95% interval: {words.time_interval(finding)}"
    return f"by {words.time_of(finding)} ({interval}; {p_value_text(finding.p_value)})"


def later_decline(finding: Finding) -> str:
    if finding.verdict.endswith("_then_fails_task"):
        return ", but at the end it no longer clearly does the task"
    if not finding.verdict.endswith("_and_lost"):
        return ""
    return f", but loses most of it again, and ends with {max(finding.final_share or 0, 0):.0%} of that peak"


def upper_bound(finding: Finding, most: float = math.inf) -> str:
    """The largest gain that the data allow. It is rounded up, so that the printed bound is still true."""
    return f"{math.ceil(100 * min(finding.gain_high or 0, most)) / 100:.2f}"


def listed(names: Iterable[str]) -> str:
    """'a', 'a and b', or 'a, b and c'."""
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def layer_list(layers: Iterable[int] | None) -> str:
    """'layer 3', or 'layers 0-2, 12'."""
    numbers = sorted(layers or ())
    firsts = [layer for layer in numbers if layer - 1 not in numbers]
    lasts = [layer for layer in numbers if layer + 1 not in numbers]
    spans = [str(first) if first == last else f"{first}-{last}" for first, last in zip(firsts, lasts, strict=True)]
    return f"layer{'s' if len(numbers) > 1 else ''} {', '.join(spans)}"


def with_interval(value: float | None, low: float | None, high: float | None, pattern: str = "z.2f") -> str:
    """'2.31 [2.10, 2.54]', or the value alone if it has no interval."""
    return f"{value:{pattern}}" if low is None else f"{value:{pattern}} [{low:{pattern}}, {high:{pattern}}]"


def p_value_text(p_value: float | None) -> str:
    return "p < 0.001" if p_value is not None and p_value < 0.001 else f"p = {p_value:.2g}"


def short_count(count: float) -> str:
    """A count to three significant digits: 2097152 becomes '2.1M'."""
    rounded = float(f"{count:.3g}")
    for size, suffix in COUNT_SUFFIXES:
        if rounded >= size:
            return f"{rounded / size:g}{suffix}"
    return f"{rounded:zg}"
