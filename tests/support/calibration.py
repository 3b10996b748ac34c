"""Judging the findings of planted studies against what was planted."""

from collections import defaultdict

import numpy as np

from support.planted import CURVES, FINAL_ONLY

FOUND = ("found", "weak")
LEARNT = ("learnt", "learnt_and_lost")
THERE = ("already_there", "already_there_and_lost")
LOST = ("learnt_and_lost", "already_there_and_lost")


def claims(study):
    """For each kind of sentence: whether the study says it where it is false, and where it is true."""
    says = study.says

    def rules_out_a_layer(task, layer):
        return any(row.layers and layer not in row.layers for row in study.about("final", task))

    def holds_on_test_rows(task):
        return says("final", task, *FOUND) and not says("caution", task, "unconfirmed_on_test_rows")

    def task_is_earlier(task, other):
        return says("task_order", task, "earlier", other=other)

    def model_is_earlier(model, task):
        return says("model_order", task, "earlier", model=model)

    outcomes = {
        "is decodable": (
            [says("final", "noise", *FOUND), says("final", "blip", *FOUND)],
            [says("final", "flat", "found")],
        ),
        "is best at this layer": (
            [any(rules_out_a_layer("flat", layer) for layer in range(3))],
            [rules_out_a_layer("late", 0)],
        ),
        "beats the bag of words": ([says("control", "flat", "better")], [says("control", "early", "better")]),
        "is learnt": (
            [says("onset", "noise", *LEARNT), says("onset", "flat", *LEARNT) or says("further_rise", "flat", "rises")],
            [says("onset", task, *LEARNT) for task in ("early", "twin", "late")],
        ),
        "is already there": (
            [says("onset", task, *THERE) for task in ("noise", "early")],
            [says("onset", "flat", *THERE)],
        ),
        "is lost again": ([says("onset", task, *LOST) for task in ("flat", "early")], [says("onset", "blip", *LOST)]),
        "one task is earlier": (
            [task_is_earlier("early", "twin") or task_is_earlier("twin", "early"), task_is_earlier("lower", "twin")],
            [task_is_earlier("early", "late")],
        ),
        "one model is earlier": (
            [model_is_earlier("one", "early") or model_is_earlier("two", "early")],
            [model_is_earlier("two", "late")],
        ),
    }
    # Cross-validation ignores a task's own test rows.
    if study.probe.makes_code:
        outcomes["holds on the test rows"] = [holds_on_test_rows("across")], [holds_on_test_rows("within")]
        outcomes["fails on the test rows"] = (
            [says("final", "within", "not_transferred")],
            [says("final", "across", "not_transferred")],
        )
    if study.tables["pair_accuracy"]:
        outcomes["pair accuracy rises"] = [says("pair_onset", "noise", *LEARNT)], [says("pair_onset", "early", *LEARNT)]
        outcomes["probe or model comes first"] = (
            [says("comes_first", "early", "probe_first", "model_first")],
            [says("comes_first", "late", "model_first")],
        )
    return outcomes


class Truth:
    """The mean score of all cells with one planted distance, over all the studies of a design."""

    def __init__(self, studies):
        self.values = defaultdict(list)
        self.replicates = defaultdict(list)  # of one cell at the highest distance: its seeds, and a family's runs
        for number, study in enumerate(studies):
            for cell in study.tables["scores"]:
                if cell["task"] in ("within", "across"):
                    continue
                distance = cell["planted"]
                for metric in ("compression", "accuracy", "f1_weighted"):
                    self.values[metric, distance].append(cell[metric])
                    if distance == 3:
                        place = (number, cell["family"] or cell["model"], cell["task"], cell["layer"], cell["step"])
                        self.replicates[metric, place].append(cell[metric])
                if study.probe.makes_code:
                    self.values["compression gain", distance].append(
                        1 / cell["compression_chance"] - 1 / cell["compression"]
                    )
                self.values["accuracy gain", distance].append(cell["accuracy"] - cell["accuracy_prior"])
                self.values["f1_weighted gain", distance].append(cell["f1_weighted"] - 0.5)

    def mean(self, name, distance):
        return np.mean(self.values[name, distance])

    def ideal_log_width(self, metric):
        means = [np.mean(values) for (name, _), values in self.replicates.items() if name == metric]
        return 3.92 * np.log(means).std()

    def onset_step(self, metric, layers, stretch):
        gains = [self.mean(f"{metric} gain", distance) for distance in np.max(layers, axis=0)]
        return stretch * int(np.argmax(np.array(gains) >= max(gains) / 2))


def interval_outcomes(study, truth):
    """For each kind of interval or bound: whether each one holds the truth."""
    outcomes = defaultdict(list)
    for (model, task), layers in CURVES.items():
        for row in study.about("onset", task, model):
            if row.verdict in LEARNT:
                true_step = truth.onset_step(row.metric, layers, study.design.stretch)
                is_after_low = row.step_low < true_step or row.step_low == 0
                outcomes["onset"].append(is_after_low and true_step <= row.step_high)
        for kind, distance in (("peak", np.max(layers)), ("final", np.max(layers, axis=0)[-1])):
            for row in study.about(kind, task, model):
                # The truth is a mean over runs, which the interval of one run does not aim at.
                if row.value_low is not None and distance and row.runs == study.design.runs:
                    name = "peak" if kind == "peak" else "best final layer"
                    outcomes[name].append(row.value_low <= truth.mean(row.metric, distance) <= row.value_high)
    highest = {task: np.max(layers) for (model, task), layers in CURVES.items() if model == "one"}
    bounds = [(row, FINAL_ONLY["faint"]) for row in study.about("final", "faint")]
    bounds += [(row, distance) for task, distance in highest.items() for row in study.about("onset", task) if distance]
    for row, distance in bounds:
        if row.verdict in ("not_found", "never_found"):
            outcomes["what is ruled out"].append(truth.mean(f"{row.metric} gain", distance) <= row.gain_high)
    return outcomes


def relative_width(studies, truth, kind):
    """The mean width of the interval on the task `early`, over the ideal one for a cell that is chosen in advance.

    Both are on the log scale, on which a score's noise does not grow with the score.
    """
    widths = []
    for study in studies:
        for row in study.about(kind, "early"):
            if row.value_low and row.runs == study.design.runs:
                widths.append((row.metric, np.log(row.value_high / row.value_low)))
    ideal = {metric: truth.ideal_log_width(metric) for metric in dict(widths)}
    return np.mean([width / ideal[metric] for metric, width in widths]) if widths else np.nan


def calibration(studies):
    """The outcomes of all studies: of false claims and of true ones by kind of sentence, and of intervals."""
    false, true, covered = defaultdict(list), defaultdict(list), defaultdict(list)
    truth = Truth(studies)
    for study in studies:
        for kind, (where_false, where_true) in claims(study).items():
            false[kind] += where_false
            true[kind] += where_true
        for kind, outcomes in interval_outcomes(study, truth).items():
            covered[kind] += outcomes
    return false, true, covered
