import pytest

from probesweep.report.figure_index import write_index
from probesweep.report.page import write_report
from probesweep.results.derive import write_derived_tables
from probesweep.results.findings.findings_table import read_findings
from probesweep.results.folder import ResultsFolder
from probesweep.study.figure_options import FigureOptions
from results.synthetic import Model, Task, make_scores, write_folder
from support.planted_use import STEPS, planted_table, write_planted
from support.use_calibration import CASES, CLEAR, NONE, RISING, count_claims, findings_of, planted_findings

PLACES = {"interchange": (4, 2, None), "erasure": (2, None, None), "induction": (3, None, 1)}


@pytest.mark.parametrize("name", CLEAR)
def test_use_has_its_onset_and_place(name):
    found = planted_findings(name, RISING, RISING)
    onset, final = found["use_onset"], found["use_final"]
    assert (onset.verdict, onset.step_low, onset.step, onset.step_high) == ("learnt", 200, 1000, 1000)
    assert (final.verdict, final.step) == ("used", 2000)
    assert (final.region, final.head) == PLACES[name][1:]
    assert final.layer in (PLACES[name][0], 3)
    assert final.gain_low < CLEAR[name][0] < final.gain_high


@pytest.mark.parametrize("name", CLEAR)
@pytest.mark.parametrize("case", list(CASES)[:2])
def test_use_is_seldom_claimed_without_both_an_effect_and_the_behaviour(name, case):
    assert max(count_claims(name, case, studies=20).values()) <= 1


def test_an_effect_that_a_random_direction_has_too_is_no_use():
    assert planted_findings("interchange", RISING, RISING, random=1)["use_final"].verdict == "not_found"


def test_a_significant_but_small_induction_score_is_no_induction_head():
    found = planted_findings("induction", [0.1 * share for share in RISING], RISING)
    assert (found["use_final"].verdict, found["use_onset"].verdict) == ("not_found", "never_found")
    assert found["use_final"].gain_high > 0.08


def test_use_is_not_dated_before_the_model_does_the_task():
    found = planted_findings("interchange", [0, 0, 1, 1, 1, 1], [0, 0, 0, 0, 1, 1])
    assert (found["use_onset"].step_low, found["use_onset"].step, found["use_onset"].step_high) == (10, 1000, 1000)
    assert found["behaviour_onset"].step == 1000


@pytest.mark.parametrize(
    ("effects", "behaviours", "onset", "final"),
    [
        ([1] * 6, [1] * 6, "already_there", "used"),
        ([1] * 6, RISING, "unclear", "used"),
        ([0, 1, 1, 0, 0, 0], [0, 1, 1, 1, 1, 1], "learnt_and_lost", "not_found"),
        ([0, 1, 1, 0, 0, 0], [0, 0, 0, 0, 1, 1], "unclear", "not_found"),
        ([0, 1, 1, 1, 1, 1], [0, 1, 1, 0, 0, 0], "learnt_then_fails_task", "fails_task"),
        (RISING, NONE, "fails_task", "fails_task"),
        (RISING, [-1] * 6, "fails_task", "fails_task"),
    ],
)
def test_the_other_courses(effects, behaviours, onset, final):
    found = planted_findings("interchange", effects, behaviours)
    assert (found["use_onset"].verdict, found["use_final"].verdict) == (onset, final)
    assert (found["use_onset"].step is None) == (onset in ("unclear", "fails_task"))


def test_a_lucky_checkpoint_of_a_long_run_does_not_become_the_onset():
    steps = list(range(40))
    onsets = []
    for seed in range(8):
        rows = planted_table("interchange", [0] + [2] * 39, [0] * 35 + [2] * 5, steps=steps, seed=seed)
        onsets.append(findings_of("interchange", rows)["use_onset"].step)
    assert onsets == [35] * 8


def test_an_induction_head_is_not_dated_while_its_score_is_under_the_threshold():
    found = planted_findings("induction", [0, 0, 0.2, 0.2, 0.35, 0.35], [0, 1, 1, 1, 1, 1])
    assert found["use_onset"].step == 1000


def test_a_family_whose_accuracy_rises_is_not_said_to_fail_the_task():
    rows = []
    for run, margin in enumerate([0.65, 1, 2.4]):
        curve = [0, 0, 0, 1, 1, 1]
        effects, margins = [3 * x for x in curve], [margin * x for x in curve]
        rows += planted_table("interchange", effects, margins, model=str(run), family="f", seed=run)
    found = findings_of("interchange", rows, "012")
    assert (found["behaviour_onset"].verdict, found["use_onset"].verdict) == ("learnt", "learnt")


def test_a_family_counts_the_spread_between_its_runs():
    def verdict(sizes):
        rows = []
        for run, size in enumerate(sizes):
            effects = [size * share for share in RISING]
            rows += planted_table("interchange", effects, [2] * 6, model=str(run), family="f", seed=run)
        (found,) = (row for row in findings_of("interchange", rows, "012").values() if row.kind == "use_onset")
        assert found.subject == ("f", 3)
        return found.verdict

    assert (verdict([3, 3, 3]), verdict([9, 0, 0])) == ("learnt", "never_found")


def report_of(folder, pooling="last", layers=None):
    scores = make_scores([Model(steps=STEPS, layers=layers)], [Task(), Task("hard"), Task("tags", 0)])
    write_folder(folder, scores.assign(pooling=pooling))
    rising = [3 * share for share in RISING]
    swaps = planted_table("interchange", rising, rising) + planted_table("interchange", rising, NONE, task="hard")
    write_planted(folder, "interchange", swaps)
    write_planted(folder, "erasure", planted_table("erasure", RISING, rising, task="tags"))
    write_planted(folder, "induction", planted_table("induction", NONE, NONE))
    options = FigureOptions(x="steps")
    write_derived_tables(folder, options)
    write_index(folder / "figures", [])
    write_report(folder, options)
    return (folder / "findings.txt").read_text()


def test_the_sentences_set_use_beside_the_probe(tmp_path):
    text = report_of(tmp_path)
    for expected in (
        "In small, agreement is readable from step 10 and is used from step 1,000;",
        "small uses agreement by step 1,000 (95% interval: step 200 to step 1,000; p < 0.001), when it first",
        "agreement at the last token is readable at layers 1-4, and used at layers 3-4",
        "In small, hard is readable from step 10 and is never shown to be used",
        "hard at the last token is readable at layers 1-4, and not shown to be used",
        "small at step 2,000 is not shown to use hard: its accuracy on the next word is not clearly above chance.",
        "tags is not shown to be readable, and encoded in directions that the model needs at layers 2-3",
        "Caution: these directions also tell words apart",
        "At no checkpoint is small shown to have an induction head",
    ):
        assert expected in text
    assert "uses hard" not in text
    assert "uses tags" not in text


def test_layers_are_compared_only_where_the_probe_read_the_same_vectors(tmp_path):
    assert "readable at layers 1, 3, and used at layer 3" in report_of(tmp_path / "some", layers=[0, 1, 3])
    report_of(tmp_path / "mean", pooling="mean")
    compared = [row.task for row in read_findings(ResultsFolder(tmp_path / "mean")) if row.kind == "readable_and_used"]
    assert compared == ["tags"]
