from pathlib import Path

import numpy as np
import pytest

from probesweep import read_scores
from probesweep.report import conclusions
from probesweep.report.findings import findings
from probesweep.results.derive import write_derived_tables
from probesweep.results.folder import ResultsFolder
from probesweep.results.schema import write_table
from probesweep.study.figure_options import FigureOptions
from results.synthetic import ALL_CONTROLS, Model, Task, make_scores, write_folder

pytestmark = pytest.mark.filterwarnings("error")

FINAL = [Model(steps=[None])]
STEPS = [0, 10, 20, 40, 80, 160, 320, 640]
POINT = ["study", "model", "family", "checkpoint", "step", "tokens", "task"]
BOTH = {"ridge": "ridge", "paper": "mlp"}


def report(folder, scores, pairs=None, offsets=None, **options):
    """`pairs` is the accuracy at each checkpoint, and `offsets` that of each layer."""
    write_folder(folder, scores, **options)
    real = scores[scores["control"] == "none"]
    if pairs is not None:
        points = real[POINT].drop_duplicates()
        accuracy = np.resize(pairs, len(points))
        bounds = {"accuracy_low": accuracy - 0.03, "accuracy_high": accuracy + 0.03}
        write_table(
            folder / "pair_accuracy.parquet", points.assign(scoring="causal", accuracy=accuracy, pairs=1000, **bounds)
        )
    if offsets is not None:
        layers = real[[*POINT, "layer"]].drop_duplicates()
        write_table(folder / "geometry.parquet", layers.assign(offset=np.take(offsets, layers["layer"].astype(int))))
    write_derived_tables(folder, FigureOptions())
    return findings(ResultsFolder(folder))


def said(folder, scores, **options):
    return {caution.flag: caution for caution in report(folder, scores, **options).cautions}


def text(found, topic):
    return " ".join(statement.full_text for statement in found.statements if statement.topic.startswith(topic))


def column(found, heading):
    return [
        table.rows[0][table.header.index(heading)] if heading in table.header else "" for table in found.best_groups
    ]


def at_chance(scores, query):
    scores.loc[scores.eval(query).astype(bool), ["compression", "accuracy", "beat_prior"]] = [0.99, 0.5, False]
    return scores


@pytest.mark.parametrize("kind", ["ridge", "cv"])
@pytest.mark.parametrize(
    ("task", "flags"),
    [
        (Task(gain=6), set()),
        (Task(gain=6, bag_of_words=9), {"solved by word identity"}),
        (Task(gain=20, bag_of_words=2), {"partly word identity"}),
        (Task(gain=0.3, bag_of_words=0.35), {"no better than word identity"}),
    ],
)
def test_word_identity_is_weighed(tmp_path, task, flags, kind):
    scores = make_scores(FINAL, [task], {"p": kind}, controls=["shuffled_labels", "bag_of_words"])
    assert set(said(tmp_path, scores)) == flags


def test_a_lead_over_a_control_counts_only_if_it_is_significant(tmp_path):
    scores = make_scores(FINAL, [Task(gain=3, bag_of_words=2)], controls=["bag_of_words"])
    assert set(said(tmp_path, scores, error=0.02)) == {"partly word identity"}
    assert set(said(tmp_path, scores, error=0.15)) == {"solved by word identity"}


def test_layers_that_did_not_beat_the_frequencies_are_named(tmp_path):
    scores = make_scores([Model(n_layers=12, steps=[5, 100])])
    scores["beat_prior"] = ~scores["layer"].isin([0, 1, 2, 12]) & (scores["step"] == 100)
    (caution,) = said(tmp_path, scores).values()
    assert "in 17 of 26 cells" in caution.text
    assert "small at layers 0-2, 12." in caution.text


@pytest.mark.parametrize(
    ("kind", "control", "changes", "words"),
    [
        ("ridge", "shuffled_labels", {"compression": 1.2}, "may be leaking"),
        ("cv", "shuffled_labels", {"accuracy": 0.6}, "may be leaking"),
        ("mlp", "shuffled_labels", {"compression": 0.7}, "well below chance"),
        ("ridge", "untrained", {"compression": 7.0}, "untrained weights score close to or above"),
        ("mlp", "none", {"compression": 1.94, "accuracy": 0.5}, "up to 1.94 but accuracy at most 0.50"),
        ("mlp", "none", {"compression": 1.01, "accuracy": 1.0}, "up to 1.00 but compression at most 1.01"),
    ],
)
def test_scores_that_look_wrong_are_reported(tmp_path, kind, control, changes, words):
    scores = make_scores(FINAL, probes={"p": kind}, controls=ALL_CONTROLS if control != "none" else ())
    assert said(tmp_path, scores) == {}
    scores.loc[scores["control"] == control, list(changes)] = list(changes.values())
    (caution,) = said(tmp_path, scores).values()
    assert words in caution.text


def test_a_cell_without_a_score_is_reported(tmp_path):
    scores = make_scores(FINAL, seeds=(0, 1))
    scores.loc[0, "compression"] = np.nan
    assert "1 of 10 cells have no score" in said(tmp_path, scores)["cells without a score"].text


def test_word_identity_is_flagged_for_every_model_of_a_real_run(tmp_path):
    scores = read_scores(Path(__file__).with_name("run-on-amd.parquet")).query("task == 'passive' and probe == 'paper'")
    flagged = {flag: caution.flagged_models for flag, caution in said(tmp_path, scores, error=0).items()}
    assert flagged["solved by word identity"] == ["pythia-70m"]
    assert flagged["partly word identity"] == ["pythia-160m", "pythia-410m"]


@pytest.mark.parametrize(
    ("pairs", "flag", "words"),
    [
        (0.75, conclusions.SHOWN_NOT_FOUND, "prefers the good sentence in 75% [72%, 78%] of pairs."),
        (0.51, conclusions.NOT_SHOWN, "not clearly above chance"),
        (None, conclusions.NOT_FOUND, "does not show that the model lacks it"),
    ],
)
def test_a_probe_at_chance_is_read_beside_pair_accuracy(tmp_path, pairs, flag, words):
    found = report(tmp_path, make_scores(FINAL, [Task(gain=0.01)]), pairs)
    assert column(found, "Caution") == [flag]
    for expected in (f"small on agreement: {flag}", words, "Only linear probes were tried"):
        assert expected in text(found, conclusions.FINAL_TOPIC)


def test_a_score_within_its_noise_is_no_find(tmp_path):
    scores = make_scores(FINAL, [Task(gain=0.2)])
    assert column(report(tmp_path, scores, error=0.02), "Caution") == [""]
    assert column(report(tmp_path, scores, error=0.15), "Caution") == [conclusions.NOT_FOUND]


@pytest.mark.parametrize(
    ("blind", "depth", "flags"),
    [
        ("ridge", 2, [conclusions.ONLY_NONLINEAR, ""]),
        ("ridge", 0, [conclusions.MISSED, ""]),
        ("paper", 2, ["", conclusions.MISSED]),
    ],
)
def test_one_probe_at_chance_is_read_beside_the_others(tmp_path, blind, depth, flags):
    scores = at_chance(make_scores(FINAL, probes=BOTH), f"probe == '{blind}'")
    found = report(tmp_path, scores, study={"probes": [{"name": "paper", "depth": depth}]})
    assert column(found, "Caution") == flags
    assert f"Probe {blind} does not find it" in text(found, conclusions.FINAL_TOPIC)


@pytest.mark.parametrize(
    ("probes", "offsets", "words", "sure"),
    [
        (BOTH, [1, 2, 3, 4, 20], "paper failed on off-centre vectors at layer 4 (the mean is up to 20.0 times", True),
        ({"centred": "mlp", "paper": "mlp"}, None, "at layer 4: the task is found there by centred", True),
        (BOTH, [1, 2, 3, 4, 3], "paper misses the task at layer 4, where it is found by ridge", False),
        ({"paper": "mlp"}, [1, 2, 3, 4, 20], "paper may have failed on off-centre vectors at layer 4", False),
    ],
)
def test_off_centre_vectors_are_blamed_only_with_evidence(tmp_path, probes, offsets, words, sure):
    scores = at_chance(make_scores(FINAL, probes=probes), "probe == 'paper' and layer == 4")
    found = report(tmp_path, scores, offsets=offsets, study={"probes": [{"name": "centred", "center": True}]})
    assert words in text(found, conclusions.FINAL_TOPIC)
    assert column(found, "Caution")[-1] == (conclusions.OFF_CENTRE if sure else "")


def test_the_best_layer_is_named_even_if_its_group_has_the_lower_median(tmp_path):
    scores = make_scores([Model(n_layers=6, steps=[None])]).assign(compression=[1, 3, 3, 2, 1.2, 4, 3.95])
    found = report(tmp_path, scores)
    assert column(found, "Group's best layer") == ["5 (4.00)"]
    assert "most decodable at layer 5 (probe ridge): compression 4.00 [3." in text(found, conclusions.FINAL_TOPIC)
    assert "not significantly lower at layer 6." in text(found, conclusions.FINAL_TOPIC)


def test_a_layer_is_not_called_the_best_if_no_other_was_probed(tmp_path):
    found = report(tmp_path, make_scores([Model(steps=[None], layers=[4])]))
    assert "The task is decodable at layer 4" in text(found, conclusions.FINAL_TOPIC)


def test_a_curve_that_jumps_to_its_peak_is_not_called_half_way_there(tmp_path):
    scores = make_scores([Model(steps=[0, 10, 20, 40], layers=[2])]).assign(compression=[1, 8, 8, 8])
    assert "has risen at least half of the way from 1.00 to 8.00" in text(report(tmp_path, scores), "When")


def test_a_family_gets_the_sentence_and_an_order(tmp_path):
    runs = [Model(f"run-{run}", steps=STEPS, family="small") for run in range(3)]
    tasks = [Task("late", pace=0.25), Task("early", pace=5), Task("never", 0)]
    found = report(tmp_path, make_scores(runs, tasks, BOTH, noise=0))
    sentence = "In small (3 runs), by probe ridge, layer 2 learns late by step 80 (95% interval: step 40 to step 80)."
    assert sentence in text(found, "When")
    assert "no layer rises clearly and significantly on never" in text(found, "When")
    assert "early by step 10, then late by step 80. The intervals put early before late." in text(found, "Order")


def test_an_order_within_the_intervals_is_not_claimed(tmp_path):
    scores = make_scores([Model(steps=STEPS)], [Task("a", pace=0.3), Task("b", pace=0.4)], BOTH, noise=0)
    found = report(tmp_path, scores, error=0.08)
    assert "b by step 40, then a by step 80. All the intervals overlap" in text(found, "Order")
    assert "by probe paper, a rise on a and b cannot be tested" in text(found, "When")


@pytest.mark.parametrize(
    ("pairs", "gain", "words"),
    [
        ([0.5, 0.9, 0.9, 0.9, 0.9, 0.9, 0.9, 0.9], 6, "pair accuracy comes first on agreement"),
        ([0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.9], 6, "compression comes first on agreement"),
        ([0.5, 0.5, 0.5, 0.5, 0.9, 0.9, 0.9, 0.9], 6, "neither clearly comes first"),
        ([0.5, 0.5, 0.5, 0.5, 0.9, 0.9, 0.9, 0.9], 0, "no layer's compression rises"),
        ([0.5, 0.52, 0.48, 0.5, 0.56, 0.5, 0.5, 0.5], 6, "pair accuracy does not rise"),
    ],
)
def test_which_came_first(tmp_path, pairs, gain, words):
    scores = make_scores([Model(steps=STEPS, layers=[2], pace=0.25)], [Task(gain=gain)], noise=0)
    assert words in text(report(tmp_path, scores, pairs), "Pair accuracy")


def test_what_lies_beyond_the_word_is_counted_in_bits_and_selectivity(tmp_path):
    scores = make_scores([Model(steps=[None], layers=[0, 2])], controls=["bag_of_words", "control_task"])
    real, control = scores["control"] == "none", scores["control"] == "control_task"
    scores.loc[real, ["compression", "accuracy", "bits_saved"]] = [[2.5, 0.85, 0], [4, 0.9, 0.15]]
    scores.loc[control, "accuracy"] = [0.8, 0.6]
    scores.loc[scores["control"] == "bag_of_words", "compression"] = 2
    words = text(report(tmp_path, scores, spans=True), "Beyond")
    assert "Layer 2 saves 0.250 [0.2" in words
    assert "over the word alone, which needs 0.500; the gain is significant" in words
    assert "Layer 2 saves 0.150 [0.1" in words
    assert "Selectivity is highest at layer 2, 0.30" in words
