import html
import re

import numpy as np
import pytest

from probesweep import assets, read_scores
from probesweep.report.cautions import CAUTION_METRIC, cautions
from probesweep.report.figures import write_figures
from probesweep.report.page import write_report
from probesweep.results.curves import probe_curves
from probesweep.results.derive import write_derived_tables
from probesweep.results.folder import ResultsFolder
from probesweep.results.schema import read_table
from probesweep.study.figures import FigureOptions
from results.synthetic import ALL_CONTROLS, Model, Task, make_scores, write_folder, write_paper_size

pytestmark = pytest.mark.filterwarnings("error")

QUICK = FigureOptions(formats=["png"], dpi=30)
FINAL = [Model(steps=[None])]


def report(folder, options=QUICK):
    for write in (write_derived_tables, write_figures, write_report):
        write(folder, options)
    return (folder / "report.html").read_text(encoding="utf-8")


def said(folder, scores):
    found = cautions(probe_curves(ResultsFolder(write_folder(folder, scores)), CAUTION_METRIC))
    return {caution.flag: caution for caution in found}


@pytest.mark.parametrize("kind", ["ridge", "cv"])
@pytest.mark.parametrize(
    ("task", "flags"),
    [
        (Task(gain=6), set()),
        (Task(gain=6, bag_of_words=9), {"solved by word identity"}),
        (Task(gain=20, bag_of_words=2), {"partly word identity"}),
        (Task(gain=0.3, bag_of_words=0.35), {"no better than word identity"}),
        (Task(gain=0.03, bag_of_words=0.04), {"near chance"}),
    ],
)
def test_verdicts_on_a_task(tmp_path, task, flags, kind):
    scores = make_scores(FINAL, [task], {"p": kind}, controls=["shuffled_labels", "bag_of_words"])
    assert set(said(tmp_path, scores)) == flags


def test_layers_that_did_not_learn_are_named(tmp_path):
    scores = make_scores([Model(n_layers=12, steps=[5, 100])])
    scores["beat_prior"] = ~scores["layer"].isin([0, 1, 2, 12]) & (scores["step"] == 100)
    (caution,) = said(tmp_path, scores).values()
    assert "did not learn in 17 of 26 cells" in caution.text
    assert "small at layers 0-2, 12." in caution.text
    assert caution.flagged_models == []


@pytest.mark.parametrize(
    ("kind", "control", "changes", "words"),
    [
        ("ridge", "shuffled_labels", {"compression": 1.2}, "may be leaking"),
        ("cv", "shuffled_labels", {"accuracy": 0.6}, "may be leaking"),
        ("mlp", "shuffled_labels", {"compression": 0.7}, "well below chance"),
        ("ridge", "untrained", {"compression": 7.0}, "untrained weights near or pass"),
    ],
)
def test_a_control_that_looks_wrong_is_reported(tmp_path, kind, control, changes, words):
    scores = make_scores(FINAL, probes={"p": kind}, controls=ALL_CONTROLS)
    assert said(tmp_path, scores) == {}
    scores.loc[scores["control"] == control, list(changes)] = list(changes.values())
    (caution,) = said(tmp_path, scores).values()
    assert words in caution.text


def test_a_cell_without_a_score_is_reported(tmp_path):
    scores = make_scores(FINAL, seeds=(0, 1))
    scores.loc[0, "compression"] = np.nan
    assert "1 of 10 cells have no score" in said(tmp_path, scores)["cells without a score"].text


def test_the_report_is_one_offline_file_in_order_and_names_stay_text(tmp_path):
    name = "<script src='x'>\"&"
    scores = make_scores([Model(name, steps=[None])], [Task(name, 6, 9)], {name: "ridge"}, controls=ALL_CONTROLS)
    write_folder(tmp_path, scores, name=name, warnings=[name], partial=True, missing=[name], later_key=[{name: 1}])
    page = report(tmp_path, FigureOptions(formats=["pdf"], dpi=30))

    assert "<script" not in page
    assert f"<td>{name}</td>" in html.unescape(page)
    assert re.findall(r'<h2 id="(\w+)', page) == ["findings", "figures", "warnings", "provenance"]
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert sum(link.startswith("data:image/png;base64,iVBOR") for link in links) == 2
    assert all(link.startswith("data:") or f'id="{link[1:]}"' in page for link in links)
    assert "These results are partial" in page
    assert "The task is solved by word identity" in page
    best = read_table(tmp_path / "summary.parquet")["final"].max()
    assert f">{best:.2f}</td>" in page.partition("Every layer group")[0]


def test_a_finished_study_without_controls_says_what_was_not_checked(tmp_path):
    page = report(write_folder(tmp_path, make_scores([Model(steps=[None], layers=[4])], probes={"p": "cv"})))
    assert "These results are partial" not in page
    assert "Controls without results: shuffled_labels, bag_of_words, untrained" in page
    assert "Cross-validated weighted F1" in page


@pytest.mark.parametrize("finished", ["control != 'none'", "seed == 1 and layer == 2 and model == 'b'", "lucky"])
def test_whatever_has_finished_makes_a_report(tmp_path, finished):
    models = [Model("a", 6), Model("b", steps=[None])]
    scores = make_scores(models, [Task(), Task("b")], {"p": "ridge"}, (0, 1), ALL_CONTROLS)
    scores = scores.assign(lucky=np.random.default_rng(1).random(len(scores)) < 0.08).query(finished)
    assert "These results are partial" in report(write_folder(tmp_path, scores, partial=True))


@pytest.mark.slow
def test_the_report_stays_small_at_the_size_of_the_paper(tmp_path):
    page = report(write_paper_size(tmp_path), FigureOptions())
    assert len(page) < 12_000_000
    assert page.partition("Every layer group")[0].count("<tr") == 2 * (1 + 3 * 5)
    assert page.count("<figure>") == 2 * 9
    assert page.count("The task is solved by word identity") == 2


def test_word_identity_is_flagged_for_every_model_of_the_reference_run(tmp_path):
    scores = read_scores(assets.ROOT / "results/reference").query("task == 'passive' and probe == 'paper'")
    flagged = {flag: caution.flagged_models for flag, caution in said(tmp_path, scores).items()}
    assert flagged["solved by word identity"] == ["pythia-70m"]
    assert flagged["partly word identity"] == ["pythia-160m", "pythia-410m"]
