"""Prints the tables of docs/reproduction-objectives.md from the result tables of its four studies.

python -m benchmarks.second_paper [FOLDER]    # the folder that holds the studies; by default results/reference
python -m benchmarks.second_paper --save      # first copies their tables from results to results/reference
"""

import argparse
import json
import shutil
from pathlib import Path
from typing import Any

import pandas as pd

from probesweep import assets, compare_cells

REFERENCE = assets.ROOT / "results/reference"
GRADING_TABLES = ["scores", "deviations", "contrasts", "findings", "models"]
SAVED_TABLES = {
    "objectives-pilot": ["held_out_loss"],
    "objectives": ["held_out_loss", "held_out_gain", "scores", "pair_accuracy", "findings", "contrasts", "models"],
    "objectives-asap": GRADING_TABLES,
    "bert-stand-ins": GRADING_TABLES,
}
TRAINED_TWICE = ["Original", "Universal", "Compact", "No teacher"]
RECIPES = [*TRAINED_TWICE, "Causal"]
SETS = ["asap_3", "asap_7", "asap_8", "asap_9"]
POOLINGS = {"`[CLS]`": SETS, "mean": [f"{name}-mean" for name in SETS]}
CV_PROBES = ["cv-simple", "cv-layers"]
OWN_BASELINES = {"guessing": "Guessing", "false_neighbour": "A false neighbour", "without_teacher": "No teacher"}


def save() -> None:
    for study, tables in SAVED_TABLES.items():
        source, target = assets.ROOT / "results" / study, REFERENCE / study
        target.mkdir(exist_ok=True)
        for name in tables:
            shutil.copy(source / f"{name}.parquet", target)
        # The warnings quote students' answers, which may not be passed on.
        provenance = json.loads((source / "provenance.json").read_text(encoding="utf-8")) | {"warnings": []}
        (target / "provenance.json").write_text(json.dumps(provenance, indent=1) + "\n", encoding="utf-8")


def read(study: Path, name: str) -> pd.DataFrame:
    return pd.read_parquet(study / f"{name}.parquet")


def markdown(headers: list[str], rows: list[list[Any]]) -> str:
    filled = [row + [""] * (len(headers) - len(row)) for row in rows]
    return pd.DataFrame(filled, columns=headers).to_markdown(index=False, tablefmt="github", disable_numparse=True)


def with_interval(row: Any, column: str, digits: int) -> str:
    value, low, high = (f"{row[column + end]:.{digits}f}" for end in ("", "_low", "_high"))
    return f"{value} [{low}, {high}]"


def runs_of(recipe: str) -> list[str]:
    return [recipe, f"{recipe} 2"] if recipe in TRAINED_TWICE else [recipe]


def all_runs() -> list[str]:
    return [run for recipe in RECIPES for run in runs_of(recipe)]


def final(table: pd.DataFrame) -> pd.DataFrame:
    return table.query("step == step.max()")


def pilot_losses(study: Path) -> str:
    losses = read(study, "held_out_loss").query("predicted == 'masked_token'")
    return markdown(["Pilot", "Held-out loss"], [[row.model, f"{row.loss:.2f}"] for row in losses.itertuples()])


def held_out_gains(study: Path) -> str:
    gains = final(read(study, "held_out_gain"))
    rows = []
    for run in all_runs():
        own = gains[gains["model"] == run].set_index("baseline")
        frequencies: Any = own.loc["token_frequencies"]
        row = [run, f"{frequencies['baseline_loss'] - frequencies['gain']:.2f}", with_interval(frequencies, "gain", 2)]
        for baseline in own.index.intersection(list(OWN_BASELINES)):
            row += [OWN_BASELINES[baseline], with_interval(own.loc[baseline], "gain", 4)]
        rows.append(row)
    return markdown(["Run", "Loss", "Gain over token frequencies", "Its own baseline", "Gain over that"], rows)


def parts_of_speech(study: Path) -> str:
    findings = read(study, "findings").query("task == 'ewt_upos'")
    layer_0 = final(read(study, "scores")).query("task == 'ewt_upos' and layer == 0").set_index("model")
    rows = []
    for run in all_runs():
        own = findings[findings["model"] == run]
        best, rise, words = (own[own["kind"] == kind].iloc[0] for kind in ("final", "further_rise", "control"))
        row = [run, with_interval(best, "value", 2), f"{best['layer']:.0f}"]
        row.append(with_interval(layer_0.loc[run], "compression", 2))
        row.append(f"{words['verdict'].replace('_', ' ')} ({words['other_value']:.2f})")
        rows.append([*row, with_interval(rise, "step", 0)])
    headers = [
        "Run",
        "Best layer's compression",
        "Layer",
        "Layer 0",
        "Against the word alone",
        "Half of the rise by step",
    ]
    return markdown(headers, rows)


def agreement(study: Path) -> str:
    # As in the report, a masked model is scored with a word's later tokens masked too.
    pairs = final(read(study, "pair_accuracy")).query("scoring != 'pll'").set_index(["model", "task"])
    tasks = {"determiner_noun": "Determiner and noun", "subject_verb": "Subject and verb"}
    rows = [[run, *(with_interval(pairs.loc[run, task], "accuracy", 3) for task in tasks)] for run in all_runs()]
    return markdown(["Run", *tasks.values()], rows)


def mean_f1(scores: pd.DataFrame, tasks: list[str], probe: str) -> str:
    return f"{scores.loc[scores['task'].isin(tasks) & (scores['probe'] == probe), 'f1_weighted'].mean():.3f}"


def grading(study: Path) -> str:
    scores = read(study, "scores")
    columns = {f"{pooling}, `{probe}`": (tasks, probe) for pooling, tasks in POOLINGS.items() for probe in CV_PROBES}
    trained, untrained = (scores[scores["control"] == control] for control in ("none", "untrained"))
    rows = []
    for recipe in RECIPES:
        row = [recipe]
        for tasks, probe in columns.values():
            runs = ", ".join(mean_f1(trained[trained["model"] == run], tasks, probe) for run in runs_of(recipe))
            row.append(f"{runs} ({mean_f1(untrained[untrained['model'] == recipe], tasks, probe)})")
        rows.append(row)
    words = scores[scores["control"] == "bag_of_words"]
    rows.append(["Bag of words", *(mean_f1(words, tasks, probe) for tasks, probe in columns.values())])
    return markdown(["Recipe", *columns], rows)


def contrasts_between(contrasts: pd.DataFrame, models: list[str], others: list[str]) -> pd.DataFrame:
    """The comparisons of any of `models` with any of `others`, with differences signed as `models` minus `others`."""
    forward = contrasts[contrasts["model"].isin(models) & contrasts["other_model"].isin(others)]
    backward = contrasts[contrasts["model"].isin(others) & contrasts["other_model"].isin(models)]
    turned = backward.assign(
        difference=-backward["difference"],
        difference_low=-backward["difference_high"],
        difference_high=-backward["difference_low"],
    )
    return pd.concat([forward, turned])


def tally(tests: pd.DataFrame) -> list[str]:
    """The mean difference, and how many of the intervals lie above and below 0."""
    above, below = (tests["difference_low"] > 0).sum(), (tests["difference_high"] < 0).sum()
    return [f"{tests['difference'].mean():+.3f}", f"{above} and {below} of {len(tests)}"]


def tally_contrasts(tests: pd.DataFrame) -> list[str]:
    decided = tests.loc[tests["verdict"].isin(["better", "worse"]), "difference"]
    return [*tally(tests), f"{(decided > 0).sum()} and {(decided < 0).sum()}"]


def ranking(study: Path) -> str:
    contrasts = read(study, "contrasts")
    pairs = [("Universal", "Original"), ("Universal", "Compact"), ("Compact", "Original")]
    pairs += [("Universal", "No teacher"), ("Compact", "No teacher")]
    rows = []
    for pooling, tasks in POOLINGS.items():
        tests = contrasts[contrasts["task"].isin(tasks)]
        for recipe, other in pairs:
            between = contrasts_between(tests, runs_of(recipe), runs_of(other))
            rows.append([pooling, f"{recipe} less {other}", *tally_contrasts(between)])
        # Which run is the first is arbitrary, so signed differences would cancel and hide the spread.
        within = []
        for recipe in TRAINED_TWICE:
            first, second = runs_of(recipe)
            lead = contrasts_between(tests, [first], [second])
            within.append(lead if lead["difference"].mean() > 0 else contrasts_between(tests, [second], [first]))
        rows.append([pooling, "**A recipe's better run less its other**", *tally_contrasts(pd.concat(within))])
    return markdown(["Vector", "Comparison", "Mean", "Above and below 0", "After correction"], rows)


def gain_of_hidden_layer(study: Path, models: list[str], tasks: list[str]) -> str:
    tests = []
    for model in models:
        for task in tasks:
            tests.append(compare_cells({"probe": "cv-layers"}, {"probe": "cv-simple"}, study, model=model, task=task))
    return "; ".join(tally(pd.DataFrame(tests)))


def hidden_layer(study: Path) -> str:
    rows = []
    for recipe in RECIPES:
        rows.append([recipe, *(gain_of_hidden_layer(study, runs_of(recipe), tasks) for tasks in POOLINGS.values())])
    return markdown(["Recipe", *POOLINGS], rows)


def stand_ins(study: Path) -> str:
    scores = read(study, "scores")
    probes = [*CV_PROBES, "ridge"]
    rows = []
    for model in read(study, "models").to_dict("records"):
        own = scores[scores["model"] == model["model"]]
        row = [model["model"], *(mean_f1(own, SETS, probe) for probe in probes)]
        rows.append([*row, gain_of_hidden_layer(study, [model["model"]], SETS), f"{model['relative_time']:.2f}"])
    words = scores[scores["control"] == "bag_of_words"]
    rows.append(["Bag of words", *(mean_f1(words, SETS, probe) for probe in probes)])
    return markdown(["Model", *(f"`{probe}`" for probe in probes), "Gain of the hidden layer", "Time"], rows)


def stand_in_ranking(study: Path) -> str:
    contrasts = read(study, "contrasts")
    tests = contrasts[contrasts["probe"].isin(CV_PROBES)]
    original, universal, compact = "BERT-base", "MiniLM (stand-in)", "DistilBERT (stand-in)"
    rows = []
    for model, other in [(universal, original), (universal, compact), (compact, original)]:
        rows.append([f"{model} less {other}", *tally_contrasts(contrasts_between(tests, [model], [other]))])
    return markdown(["Comparison", "Mean", "Above and below 0", "After correction"], rows)


def page_tables(results: Path) -> list[str]:
    return [
        pilot_losses(results / "objectives-pilot"),
        *(table(results / "objectives") for table in (held_out_gains, parts_of_speech, agreement)),
        *(table(results / "objectives-asap") for table in (grading, ranking, hidden_layer)),
        *(table(results / "bert-stand-ins") for table in (stand_ins, stand_in_ranking)),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=REFERENCE)
    parser.add_argument("--save", action="store_true")
    arguments = parser.parse_args()
    if arguments.save:
        save()
    print(*page_tables(arguments.folder), sep="\n\n")
