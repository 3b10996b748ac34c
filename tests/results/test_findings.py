"""The verdicts of findings.parquet, and their sentences."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from probesweep import read_scores
from probesweep.report.caution_texts import caution_text
from probesweep.report.overview import overview_rows
from probesweep.report.sentences import sentence
from probesweep.report.wording import Wording
from probesweep.results.derive import write_derived_tables
from probesweep.results.findings.findings_table import read_findings
from probesweep.results.folder import ResultsFolder
from probesweep.results.schema import write_table
from probesweep.study.figure_options import FigureOptions
from results.synthetic import ALL_CONTROLS, Model, Task, make_scores, write_folder

pytestmark = pytest.mark.filterwarnings("error")

FINAL = [Model(steps=[None])]
STEPS = [0, 10, 20, 40, 80, 160, 320, 640]
POINT = ["study", "model", "family", "checkpoint", "step", "tokens", "task"]
BOTH = {"ridge": "ridge", "paper": "mlp"}


class Report:
    def __init__(self, folder, scores, pairs=None, offsets=None, **options):
        """`pairs` is the model's pair accuracy at each checkpoint, and `offsets` that of each layer."""
        write_folder(folder, scores, **options)
        real = scores[scores["control"] == "none"]
        if pairs is not None:
            points = real[POINT].drop_duplicates()
            accuracy = np.resize(pairs, len(points))
            columns = {"accuracy": accuracy, "accuracy_low": accuracy - 0.03, "accuracy_high": accuracy + 0.03}
            write_table(folder / "pair_accuracy.parquet", points.assign(scoring="causal", **columns))
        if offsets is not None:
            layers = real[[*POINT, "layer"]].drop_duplicates()
            write_table(
                folder / "geometry.parquet", layers.assign(offset=np.take(offsets, layers["layer"].astype(int)))
            )
        write_derived_tables(folder, FigureOptions())
        self.words = Wording(ResultsFolder(folder), FigureOptions(x="steps"))
        self.findings = read_findings(self.words.results)
        # Every finding must have its words, whichever a test then looks at.
        self.rows = overview_rows(self.findings, self.words)
        self.text = " ".join(map(self.said, self.findings))

    def said(self, finding):
        return (
            caution_text(finding, self.words).explanation
            if finding.kind == "caution"
            else sentence(finding, self.words)
        )

    def of_kind(self, kind):
        return [finding for finding in self.findings if finding.kind == kind]

    def verdicts(self, kind):
        return [finding.verdict for finding in self.of_kind(kind)]


def at_chance(scores, query):
    scores.loc[scores.eval(query).astype(bool), ["compression", "accuracy"]] = [0.99, 0.5]
    return scores


def curves(*by_layer, name="agreement", model="small", steps=STEPS):
    """Scores with these compressions, by layer and then by step."""
    layers = list(range(len(by_layer)))
    scores = make_scores([Model(model, steps=steps[: len(by_layer[0])], layers=layers)], [Task(name)])
    return scores.assign(compression=np.ravel(by_layer).astype(float), accuracy=1 - 0.5 / np.ravel(by_layer))


def together(*scores):
    return pd.concat(scores, ignore_index=True)


@pytest.mark.parametrize("kind", ["ridge", "cv"])
@pytest.mark.parametrize(
    ("task", "cautions"),
    [
        (Task(gain=6), []),
        (Task(gain=6, bag_of_words=9), ["control_matches"]),
        (Task(gain=20, bag_of_words=2), ["partly_word_identity"]),
        (Task(gain=0.6, bag_of_words=0.7), ["control_matches"]),
    ],
)
def test_word_identity_is_weighed(tmp_path, task, cautions, kind):
    scores = make_scores(FINAL, [task], {"p": kind}, controls=["shuffled_labels", "bag_of_words"])
    assert Report(tmp_path, scores).verdicts("caution") == cautions


def test_a_lead_over_a_control_counts_only_if_it_is_significant(tmp_path):
    scores = make_scores(FINAL, [Task(gain=3, bag_of_words=2)], controls=["bag_of_words"])
    precise, noisy = Report(tmp_path, scores, error=0.02), Report(tmp_path, scores, error=0.15)
    assert (precise.verdicts("control"), precise.verdicts("caution")) == (["better"], ["partly_word_identity"])
    assert (noisy.verdicts("control"), noisy.verdicts("caution")) == (["not_better"], ["control_matches"])


def test_a_significant_trace_below_the_bag_of_words_says_so(tmp_path):
    scores = make_scores(FINAL, [Task(gain=0.05, bag_of_words=0.08)], controls=["bag_of_words"], noise=0)
    (row,) = Report(tmp_path, scores, error=0.005).rows
    assert (row.verdict, row.cautions) == ("Only weakly decodable.", ["no better than a bag of words (1.08)"])


def test_early_checkpoints_at_chance_are_no_caution(tmp_path):
    assert Report(tmp_path, curves([0.99, 0.99, 5])).verdicts("caution") == []


@pytest.mark.parametrize(
    ("kind", "control", "changes", "words"),
    [
        ("ridge", "shuffled_labels", {"compression": 1.2}, "may be leaking"),
        ("cv", "shuffled_labels", {"accuracy": 0.6}, "may be leaking"),
        ("mlp", "shuffled_labels", {"compression": 0.7}, "well below chance"),
        ("ridge", "untrained", {"compression": 7.0}, "not clearly better than the untrained model"),
        ("mlp", "none", {"compression": 1.94, "accuracy": 0.5}, "up to 1.94 but accuracy at most 0.50"),
        ("mlp", "none", {"compression": 1.01, "accuracy": 1.0}, "up to 1.00 but compression at most 1.01"),
        ("ridge", "none", {"effective_groups": 6.5}, "count as 6.5 equal ones"),
        ("mlp", "none", {"effective_groups": 400}, "Set `keep_groups: true`"),
        ("ridge", "none", {"long_vectors": 120}, "At layers 0-4, up to 120 of the vectors"),
    ],
)
def test_scores_that_look_wrong_are_reported(tmp_path, kind, control, changes, words):
    scores = make_scores(FINAL, probes={"p": kind}, controls=ALL_CONTROLS if control != "none" else ())
    assert Report(tmp_path, scores).verdicts("caution") == []
    for column, value in changes.items():
        scores.loc[scores["control"] == control, column] = value
    report = Report(tmp_path, scores)
    (caution,) = report.of_kind("caution")
    assert words in report.said(caution)


def test_a_cell_without_a_score_is_reported(tmp_path):
    scores = make_scores(FINAL, seeds=(0, 1))
    scores.loc[0, "compression"] = np.nan
    assert "leaves out 1 cell without a score" in Report(tmp_path, scores).text


def test_results_of_an_earlier_release_get_their_cautions_but_no_verdict(tmp_path):
    scores = read_scores(Path(__file__).with_name("run-on-amd.parquet")).query("task == 'passive' and probe == 'paper'")
    report = Report(tmp_path, scores, error=0)
    assert report.verdicts("final") == ["untested"] * 3
    assert {
        caution.model: caution.verdict for caution in report.of_kind("caution") if caution.other == "bag_of_words"
    } == {
        "pythia-70m": "control_matches",
        "pythia-160m": "partly_word_identity",
        "pythia-410m": "partly_word_identity",
    }


@pytest.mark.parametrize(
    ("pairs", "words"), [(0.75, "the good sentence in 75% [72%, 78%] of pairs."), (0.51, "not clearly above chance.")]
)
def test_a_probe_at_chance_is_read_beside_pair_accuracy(tmp_path, pairs, words):
    (row,) = Report(tmp_path, make_scores(FINAL, [Task(gain=0.01)]), pairs).rows
    assert row.verdict == "Not found."
    assert row.main_sentences[-1].endswith(words)


@pytest.mark.parametrize("kind", ["ridge", "cv"])
def test_a_score_within_its_noise_is_no_find_and_the_bound_grows_with_the_noise(tmp_path, kind):
    scores = make_scores(FINAL, [Task(gain=0.3)], {"p": kind})
    assert Report(tmp_path, scores, error=0.02).verdicts("final") == ["found"]
    (noisy,), (noisier,) = (Report(tmp_path, scores, error=error).of_kind("final") for error in (0.15, 0.3))
    assert noisy.verdict == noisier.verdict == "not_found"
    assert 0 < noisy.gain < noisy.gain_high < noisier.gain_high


def test_the_bound_is_rounded_up(tmp_path):
    report = Report(tmp_path, make_scores(FINAL, [Task(gain=0)]))
    assert "rule out a saving of more than 0.04 bits" in report.said(replace(report.findings[0], gain_high=0.031))


def test_a_probe_without_an_interval_is_judged_by_its_accuracy(tmp_path):
    scores = make_scores(FINAL, probes={"paper": "mlp"})
    (found,) = Report(tmp_path, scores).of_kind("final")
    assert (found.verdict, found.metric, found.value) == ("found", "accuracy", pytest.approx(scores["accuracy"].max()))
    assert Report(tmp_path, scores.assign(accuracy=0.51)).verdicts("final") == ["untested"]
    assert Report(tmp_path, scores.assign(accuracy=0.51, compression=1.0)).verdicts("final") == ["not_found"]


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [(-0.5, -0.3, "not_transferred"), (0.02, 0.1, "found"), (-0.2, 0.4, "found")],
    ids=["a failure", "uneven labels hide the success from accuracy", "too few test rows to tell"],
)
def test_a_short_code_is_no_success_if_the_probe_fails_on_the_task_s_own_test_rows(tmp_path, low, high, verdict):
    scores = curves([1, 1, 1.4]).assign(accuracy=0.505, test_bits_saved_low=low, test_bits_saved_high=high)
    report = Report(tmp_path, scores)
    assert report.verdicts("final") == [verdict]
    assert report.verdicts("caution") == (["unconfirmed_on_test_rows"] if low < 0 < high else [])
    assert report.rows[0].verdict == ("Learnt." if verdict == "found" else "Does not carry over to the test rows.")


@pytest.mark.parametrize(
    ("values", "error", "headline"),
    [
        ([1, 1, 1.07], 0.004, "Only weakly decodable at the end."),
        ([1, 1, 1.4, 1.08], 0.06, "Learnt. Not found at the end."),
    ],
)
def test_a_headline_agrees_with_the_final_verdict(tmp_path, values, error, headline):
    assert Report(tmp_path, curves(values), error=error).rows[0].verdict == headline


@pytest.mark.parametrize(
    ("best_layer", "step", "course"), [([1, 5, 5, 5], 40, "learnt"), ([5] * 4, 0, "already_there")]
)
def test_an_unfinished_cell_is_not_taken_for_a_change(tmp_path, best_layer, step, course):
    scores = curves([1, 1, 1, 1], best_layer)
    report = Report(tmp_path, scores[~((scores["layer"] == 1) & (scores["step"] == step))])
    assert (report.verdicts("onset"), report.verdicts("final")) == ([course], ["found"])


def test_a_family_says_that_it_leaves_out_steps_that_its_runs_do_not_share(tmp_path):
    runs = [curves([1, 1, 5], model=f"run-{run}", steps=[0, 10, 20 + run]).assign(family="f") for run in range(3)]
    family, *_ = Report(tmp_path, together(*runs)).rows
    assert family.cautions == ["only the steps and layers that all runs share"]
    assert "at every checkpoint and layer that its runs share" in family.main_sentences[0]


def test_a_family_that_learns_says_if_one_of_its_runs_does_not(tmp_path):
    ends = {"a": 5, "b": 5, "c": 1}
    runs = [curves([1, 1, *[end] * 6], model=name).assign(family="f") for name, end in ends.items()]
    family, *_ = Report(tmp_path, together(*runs)).rows
    assert family.cautions == ["never found in 1 of the 3 runs"]


def test_a_row_carries_what_only_another_probe_shows(tmp_path):
    scores = make_scores(
        [Model(layers=[2])],
        [Task(bag_of_words=9)],
        {"given": "ridge", "plain": "ridge"},
        controls=["bag_of_words"],
        noise=0,
    )
    scores = scores[~scores.eval("probe == 'given' and control == 'bag_of_words'")].copy()
    scores.loc[scores.eval("probe == 'plain' and control == 'none'"), "compression"] = 4.0
    (row,) = Report(tmp_path, scores).rows
    assert (row.probe, row.verdict) == ("given", "Learnt.")
    assert row.cautions == [
        "by plain, no better than a bag of words (10.00)",
        "by plain, already there at the first checkpoint",
    ]


@pytest.mark.parametrize("lower", [[1, 1.25, 1.25, 1.25, 1.25], [1, 1.3, 1.5]], ids=["a harder task", "a shorter run"])
def test_what_is_never_ahead_is_not_called_earlier_because_its_peak_is_lower(tmp_path, lower):
    scores = together(curves(lower, model="lower"), curves([1, 1.3, 1.5, 5, 20], model="higher"))
    assert Report(tmp_path, scores, error=0.005).verdicts("model_order") == ["lower_peak"]


def test_two_models_are_ordered_and_described_in_one_unit(tmp_path):
    small_batches = curves([1, 1, 1, 5], model="a")
    large_batches = curves([1, 1, 5], model="b").assign(tokens=lambda rows: 100 * rows["tokens"])
    report = Report(tmp_path, together(small_batches, large_batches))
    assert "earlier than agreement in b" in report.text
    assert "by 40k tokens and by 2M tokens" in report.text


@pytest.mark.parametrize(("blind", "depth", "cautions"), [("ridge", 2, ["only_nonlinear"]), ("ridge", 0, [])])
def test_one_probe_at_chance_is_read_beside_the_others(tmp_path, blind, depth, cautions):
    scores = at_chance(make_scores(FINAL, probes=BOTH), f"probe == '{blind}'")
    report = Report(tmp_path, scores, study={"probes": [{"name": "paper", "depth": depth}]})
    assert (report.verdicts("final"), report.verdicts("caution")) == (["not_found", "found"], cautions)
    assert report.rows[0].probe == "paper"


@pytest.mark.parametrize(
    ("probes", "offsets", "verdict", "words"),
    [
        (BOTH, [1, 2, 3, 4, 20], "off_centre", "at layer 4 (the mean vector is up to 20.0 times"),
        ({"centred": "mlp", "paper": "mlp"}, None, "off_centre", "at layer 4, where centred scores above"),
        (BOTH, [1, 2, 3, 4, 3], "missed_layers", "fails at layer 4, where ridge scores above"),
        ({"paper": "mlp"}, [1, 2, 3, 4, 20], "maybe_off_centre", "Try `center: true`"),
    ],
)
def test_off_centre_vectors_are_blamed_only_with_evidence(tmp_path, probes, offsets, verdict, words):
    scores = at_chance(make_scores(FINAL, probes=probes), "probe == 'paper' and layer == 4")
    report = Report(tmp_path, scores, offsets=offsets, study={"probes": [{"name": "centred", "center": True}]})
    assert report.verdicts("caution") == [verdict]
    assert words in report.text


def test_the_best_layer_is_named_with_its_ties_and_a_wider_interval_than_its_cell_s(tmp_path):
    report = Report(
        tmp_path, make_scores([Model(n_layers=6, steps=[None])]).assign(compression=[1, 3, 3, 2, 1, 4, 3.95])
    )
    (found,) = report.of_kind("final")
    assert (found.layer, found.layers, found.value) == (5, [5, 6], 4)
    assert found.value_low < report.words.results.scores["mean_low"].max()
    assert "best at layer 5, though not significantly better than at layer 6: compression 4.00 [3." in report.text


def test_a_single_layer_is_not_called_the_best_and_keeps_its_cell_s_interval(tmp_path):
    report = Report(tmp_path, make_scores([Model(steps=[None], layers=[4])]))
    (found,), cell = report.of_kind("final"), report.words.results.scores.iloc[0]
    assert [found.value_low, found.value_high] == pytest.approx([cell["mean_low"], cell["mean_high"]])
    assert "agreement is decodable at layer 4" in report.text


@pytest.mark.parametrize(
    ("values", "headline", "words"),
    [
        ([1, 8, 8, 8], "Learnt.", "small learns agreement by step 10 (95% interval: step 0 to step 10; p < 0.001)"),
        ([1, 1, 5, 1], "Learnt and lost again.", "but loses most of it again, and ends with 0% of that peak"),
        (
            [4, 4, 4],
            "Already there at the first checkpoint.",
            "already there at the first checkpoint, step 0 (p < 0.001)",
        ),
        ([3, 3, 9, 9], "Already there at the first checkpoint, and rises further.", "that rise made by step 20"),
        ([4, 1, 1], "There at the first checkpoint, and lost again.", "has 100% of the peak saving in bits, but loses"),
        ([1, 10, 1.5], "Learnt and lost again. Still decodable at the end.", "In small at step 20, agreement is decod"),
        ([1, 1, 1], "Never found.", "at every checkpoint and layer, the data rule out a saving of more than 0.04"),
    ],
)
def test_each_course_has_its_words(tmp_path, values, headline, words):
    report = Report(tmp_path, curves(values))
    assert report.rows[0].verdict == headline
    assert words in report.text


def test_the_words_follow_the_labels_and_the_unit_of_the_figures(tmp_path):
    report = Report(tmp_path, curves([1, 8, 8]))
    words = replace(report.words, options=FigureOptions(labels={"small": "Small", "agreement": "Agreement"}))
    assert sentence(report.of_kind("onset")[0], words).startswith(
        "Small learns Agreement by 10k tokens (95% interval: 0 tok"
    )


def test_an_order_of_tasks_does_not_hang_on_which_layer_ends_higher(tmp_path):
    early, late = [1, 5, 5, 5, 5], [1, 1, 1, 1, 5]
    lucky_early = curves(np.multiply(early, [1, 1, 1, 1, 1.02]), late, name="amber")
    lucky_late = curves(early, np.multiply(late, [1, 1, 1, 1, 1.02]), name="birch")
    report = Report(tmp_path, together(lucky_early, lucky_late, curves(late, late, name="cedar")))
    orders = {(order.task, order.other): order.verdict for order in report.of_kind("task_order")}
    assert orders == {("amber", "birch"): "undecided", ("amber", "cedar"): "earlier", ("birch", "cedar"): "earlier"}


def test_an_order_within_the_noise_is_not_claimed(tmp_path):
    scores = together(curves([1, 1.6, 1.8, 5], name="a"), curves([1, 1.8, 1.9, 5], name="b"))
    assert [(order.task, order.verdict) for order in Report(tmp_path, scores, error=0.005).of_kind("task_order")] == [
        ("b", "earlier")
    ]
    assert Report(tmp_path, scores, error=0.08).verdicts("task_order") == ["undecided"]


@pytest.mark.parametrize(("steps", "verdict"), [([0, 30, 60], "earlier"), ([0, 60, 90], "undecided")])
def test_a_model_is_later_only_if_it_was_seen_to_be_behind(tmp_path, steps, verdict):
    """`sparse` is first seen to have learnt at step 60. With no checkpoint before that, it may have been first."""
    sparse = curves([1, 1, 5] if steps[1] == 30 else [1, 5, 5], model="sparse", steps=steps)
    (order,) = Report(tmp_path, together(sparse, curves([1, 1, 5, 5], model="dense"))).of_kind("model_order")
    assert (order.model, order.other, order.step, order.other_step, order.verdict) == (
        "dense",
        "sparse",
        20,
        60,
        verdict,
    )


def test_a_family_stands_for_its_runs_in_an_order(tmp_path):
    runs = [Model(f"run-{run}", steps=STEPS, family="small") for run in range(3)]
    tasks = [Task("late", pace=0.02), Task("early", pace=5), Task("never", 0)]
    report = Report(tmp_path, make_scores(runs, tasks, BOTH, noise=0))
    assert [(order.subject, order.task, order.probe) for order in report.of_kind("task_order")] == [
        (("small", 3), "early", "ridge"),
        (("small", 3), "early", "paper"),
    ]
    assert report.of_kind("model_order") == []
    assert "In small (3 runs), compression on never is never clearly above chance" in report.text
    assert "When run-0 learns late was not tested, because the scores have no interval" in report.text


@pytest.mark.parametrize(
    ("pairs", "course", "first"),
    [
        ([0.5, 0.9, 0.9, 0.9, 0.9], "learnt", ["model_first"]),
        ([0.9, 0.9, 0.9, 0.9, 0.9], "already_there", ["model_first"]),
        ([0.5, 0.5, 0.5, 0.5, 0.9], "learnt", ["probe_first"]),
        ([0.5, 0.5, 0.9, 0.9, 0.9], "learnt", ["undecided"]),
        ([0.5, 0.52, 0.48, 0.53, 0.5], "never_found", []),
    ],
)
def test_what_comes_first_is_judged_by_the_probe_s_accuracy_on_pairs_and_not_by_its_code(
    tmp_path, pairs, course, first
):
    scores = curves([1, 1, 1.1, 1.2, 6]).assign(pair_accuracy=[0.5, 0.5, 0.9, 0.95, 0.99])
    report = Report(tmp_path, scores, pairs)
    assert (report.verdicts("pair_onset"), report.verdicts("comes_first")) == ([course], first)


@pytest.mark.parametrize(("on_control", "cautions"), [(1.02, []), (1.25, ["control_task_saves_as_much"])])
def test_what_lies_beyond_the_word_is_counted_in_bits_and_selectivity(tmp_path, on_control, cautions):
    scores = make_scores([Model(steps=[None], layers=[0, 2])], controls=["bag_of_words", "control_task"])
    real, control = scores["control"] == "none", scores["control"] == "control_task"
    columns = ["compression", "accuracy", "bits_saved", "compression_given"]
    scores.loc[real, columns] = [[2.5, 0.85, 0, 2.5], [4, 0.9, 0.15, 2.5]]
    scores.loc[control, columns] = [[1, 0.8, 0, 1], [on_control, 0.6, 1 - 1 / on_control, 1]]
    scores.loc[scores["control"] == "bag_of_words", "compression"] = 1.25
    report = Report(tmp_path, scores, spans=True)
    gains = {found.other: (found.layer, round(found.gain, 3), found.verdict) for found in report.of_kind("control")}
    assert gains == {
        "bag_of_words": (2, 0.55, "better"),
        "layer_0": (2, 0.15, "better"),
        "control_task": (2, 0.3, "better"),
    }
    assert "bits per label over the word alone: compression 4.00 against 1.25" in report.text
    assert report.verdicts("caution") == cautions
