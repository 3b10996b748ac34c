import html
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from probesweep.report.figure_index import write_index
from probesweep.report.figures.drawing import write_figures
from probesweep.report.page import write_report
from probesweep.results.derive import write_derived_tables
from probesweep.results.schema import read_table
from probesweep.study.figure_options import FigureOptions
from results.synthetic import ALL_CONTROLS, Model, Task, make_scores, write_folder

pytestmark = pytest.mark.filterwarnings("error")

QUICK = FigureOptions(formats=["png"], dpi=30)
FINAL = [Model(steps=[None])]


def report(folder, options=QUICK):
    for write in (write_derived_tables, write_figures, write_report):
        write(folder, options)
    return (folder / "report.html").read_text(encoding="utf-8")


def test_the_report_is_one_offline_file_in_order_and_names_stay_text(tmp_path):
    name = "<script src='x'>\"&"
    scores = make_scores([Model(name, steps=[None])], [Task(name, 6, 9)], {name: "ridge"}, controls=ALL_CONTROLS)
    write_folder(tmp_path, scores, name=name, warnings=[name], partial=True, missing=[name], later_key=[{name: 1}])
    page = report(tmp_path, FigureOptions(formats=["pdf"], dpi=30))

    assert name[:8] + "src" not in page
    page = page.partition("<script")[0]
    assert f"<td>{name}</td>" in html.unescape(page)
    assert re.findall(r'<h2 id="(\w+)', page) == ["findings", "explorer", "figures", "warnings", "provenance"]
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert sum(link.startswith("data:image/png;base64,iVBOR") for link in links) == 2
    assert all(link.startswith("data:") or f'id="{link[1:]}"' in page for link in links)
    assert "These results are partial" in page
    assert "The task is solved by word identity" in page
    best = read_table(tmp_path / "summary.parquet")["final"].max()
    assert f">{best:.2f}</td>" in page.partition("Every layer group")[0]


def test_the_findings_open_with_the_sentences(tmp_path):
    scores = make_scores([Model(steps=[0, 10, 20, 40], layers=[2])], [Task(), Task("never", 0)], noise=0)
    sentences = report(write_folder(tmp_path, scores)).partition("<h3>Layer groups")[0]
    assert "<li>In small, by probe ridge, layer 2 learns agreement by step " in sentences
    assert "<li>small on never: not found by these probes" in sentences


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


def test_a_label_for_a_name_that_the_study_lacks_is_reported(tmp_path):
    labels = {"agreemnt": "A", "small": "B", "layer 2": "C", "chance": "D", "offset": "E"}
    page = report(write_folder(tmp_path, make_scores(FINAL)), QUICK.model_copy(update={"labels": labels}))
    assert re.findall(r"figures.labels names '(.*?)'", html.unescape(page)) == ["agreemnt"]


def test_released_results_still_draw(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "stored/format-1/results/released", tmp_path, dirs_exist_ok=True)
    write_figures(tmp_path, QUICK)
    write_report(tmp_path, QUICK)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert 'alt="Profile over layers' in page
    assert "What each model shows at its final checkpoint" in page
    assert '"error_label":"95% interval"' not in page


def main_findings(folder):
    write_derived_tables(folder, QUICK)
    write_index(folder / "figures", [])
    write_report(folder, QUICK)
    return (folder / "findings.txt").read_text(encoding="utf-8").splitlines()


def test_the_main_findings_are_the_report_s_sentences_with_what_was_found_first(tmp_path):
    tasks = [Task("never", 0), Task("accord_é")]
    lines = main_findings(
        write_folder(tmp_path, make_scores([Model(steps=[0, 10, 20, 40], layers=[2])], tasks, noise=0))
    )
    openings = [
        "In small, by probe ridge, layer 2 learns accord_é by step ",
        "small on accord_é: the vectors hold it.",
        "In small, by probe ridge, no layer rises clearly and significantly on never.",
        "small on never: not found by these probes",
    ]
    assert [line[: len(opening)] for line, opening in zip(lines, openings, strict=True)] == openings
    page = html.unescape((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert all(f"<li>{line}" in page for line in lines)


def test_a_main_finding_is_one_line_that_carries_its_own_cautions(tmp_path):
    tasks = [Task("lexical", 6, bag_of_words=9), Task("two\nlines")]
    scores = make_scores(FINAL, tasks, controls=["bag_of_words"])
    lexical, other = main_findings(write_folder(tmp_path, scores, partial=True))
    assert lexical.endswith("Caution: partial results; solved by word identity.")
    assert other.startswith("small on two lines: ")
    assert other.endswith("Caution: partial results.")


def test_a_family_s_finding_gives_a_caution_of_all_its_runs_once(tmp_path):
    runs = [Model(f"run-{run}", steps=[0, 10, 20, 40], layers=[2], family="small") for run in range(3)]
    first, *_ = main_findings(write_folder(tmp_path, make_scores(runs, noise=0).assign(accuracy=0.5)))
    assert first.startswith("In small (3 runs)")
    assert first.endswith(". Caution: accuracy and compression disagree.")


def test_a_run_with_its_family_s_name_gets_only_its_own_cautions(tmp_path):
    scores = make_scores([Model(name, steps=[None], family="small") for name in ("small", "b", "c")])
    scores.loc[scores["model"] == "b", "accuracy"] = 0.5
    lines = main_findings(write_folder(tmp_path, scores))
    assert [line.split()[0] for line in lines if "Caution" in line] == ["b"]


def test_a_main_finding_says_that_its_probe_failed_on_off_centre_vectors(tmp_path):
    scores = make_scores(FINAL, probes={"paper": "mlp", "centred": "mlp"})
    scores.loc[(scores["probe"] == "paper") & (scores["layer"] == 2), ["compression", "accuracy"]] = [0.99, 0.5]
    (line,) = main_findings(write_folder(tmp_path, scores, study={"probes": [{"name": "centred", "center": True}]}))
    assert "most decodable at layer 3 (probe paper)" in line
    assert line.endswith("Caution: failed on off-centre vectors.")


def test_the_main_findings_name_every_task_before_they_repeat_one(tmp_path):
    models = [Model(name, steps=[0, 10, 20, 40], layers=[2]) for name in ("one", "two")]
    scores = make_scores(models, [Task("a"), Task("b")], {"ridge": "ridge", "again": "ridge"}, noise=0)
    lines = main_findings(write_folder(tmp_path, scores))
    assert [re.search(r"learns (\w+)", line)[1] for line in lines[:2]] == ["a", "b"]
    assert [line.split(":")[0] for line in lines[2:4]] == ["one on a", "one on b"]
    assert "probe again" not in lines[2]


def test_kappa_s_chance_level_is_zero(tmp_path):
    tasks = [Task(labels=(100, 200, 300))]
    page = report(write_folder(tmp_path, make_scores(FINAL, tasks), tasks))
    grids = json.loads(re.search(r'id="explorer-data">(.*?)</script>', page)[1])["grids"]
    chances = {grid["metric"]: grid["chance"] for grid in grids}
    assert (chances["qwk"], chances["accuracy"], chances["f1_macro"]) == (0, 0.5, 0.333)
