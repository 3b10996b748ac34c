"""What a layer holds beyond the words themselves, by each control that the study ran."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from probesweep.report.readings import Reading
from probesweep.report.wording import Statement, with_interval

TOPIC = "Beyond word identity"


def word_control(reading: Reading) -> str:
    spans = any(task["name"] == reading.task and task.get("has_spans") for task in reading.results.provenance["tasks"])
    return "the word alone" if spans else "a bag of words"


def beyond_words(reading: Reading) -> Iterator[Statement]:
    sentences = [*_over_words(reading), *_over_embedding(reading), *_selectivity(reading)]
    if sentences and reading.found:
        text = f"{reading.model} on {reading.task}, by probe {reading.probe}: {' '.join(sentences)}"
        yield Statement(TOPIC, reading.model, reading.task, reading.probe, text)


def _saving(reading: Reading, control: pd.DataFrame, name: str) -> str:
    ratio, best = reading.best_over(control), reading.at(reading.best)
    if np.isnan(ratio.ratio):
        return f"Layer {reading.best} shares no finished seed with {name}."
    uniform = float(np.log2(best["n_classes"].iloc[0]))
    cost = uniform / control["compression"].mean()
    bits, low, high = (cost * (1 - 1 / end) for end in (ratio.ratio, ratio.low, ratio.high))
    saved = with_interval(bits, low, high, "z.3f")
    if not ratio.tested:
        sureness = "this probe has too few seeds for a test"
    elif ratio.exceeds_one(len(reading.layers)):
        sureness = "that is significant"
    else:
        sureness = "that is no significant gain"
    return f"Layer {reading.best} saves {saved} bits a label beyond {name}, which needs {cost:.3f}; {sureness}."


def _over_words(reading: Reading) -> Iterator[str]:
    if (words := reading.cells("bag_of_words")).empty:
        return
    if reading.curves.makes_code:
        yield _saving(reading, words, word_control(reading))
    else:
        yield f"Layer {reading.best} has {reading.words()}, and {word_control(reading)} {words['value'].mean():.2f}."


def _over_embedding(reading: Reading) -> Iterator[str]:
    best = reading.at(reading.best)
    if best["bits_saved"].isna().all():
        return
    if reading.best == 0 or best["bits_saved"].mean() <= 0:
        yield "No layer saves any bits beyond layer 0."
    elif 0 in reading.layers.index:
        yield _saving(reading, reading.at(0), "layer 0")
    else:
        yield (
            f"Layer {reading.best} saves {best['bits_saved'].mean():.3f} bits a label beyond layer 0. "
            "Add 0 to `layers` for an interval."
        )


def _selectivity(reading: Reading) -> Iterator[str]:
    """After Hewitt and Liang (2019)."""
    control = reading.cells("control_task").groupby("layer")["accuracy"].mean()
    accuracy = reading.held_out["accuracy"]
    if len(selectivity := (accuracy - control).dropna()):
        layer = selectivity.index[int(selectivity.argmax())]
        yield (
            f"Selectivity is highest at layer {layer}, {selectivity[layer]:z.2f}: accuracy {accuracy[layer]:.2f}, "
            f"against {control[layer]:.2f} on a random label for each word."
        )
