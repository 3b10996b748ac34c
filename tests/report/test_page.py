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
    assert f">{name}</td>" in html.unescape(page)
    sections = re.findall(r'<(?:h2|dl) id="(\w+)', page)
    assert sections == ["findings", "explorer", "figures", "warnings", "provenance"]
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert sum(link.startswith("data:image/png;base64,iVBOR") for link in links) == 2
    assert all(
        link.startswith(("data:", "figures/", "summary_table.")) or f'id="{link[1:].partition("?")[0]}"' in page
        for link in links
    )
    assert "These results are partial" in page
    assert "no better than a bag of words" in page
    best = read_table(tmp_path / "summary.parquet")["final"].max()
    assert f">{best:.2f}</td>" in page


def test_the_page_opens_with_the_study_and_a_row_for_each_model_and_task(tmp_path):
    models = [Model(steps=[0, 10, 20, 40], layers=[2]), Model("other", steps=[None])]
    scores = make_scores(models, [Task(), Task("never", 0)], noise=0)
    study = {"tasks": [{"name": "agreement", "grammar": "subject_verb"}]}
    page = report(write_folder(tmp_path, scores, study=study), QUICK.model_copy(update={"x": "steps"}))
    top = " ".join(re.sub(r"<ul>.*?</ul>|<[^>]*>", " ", page.partition("</table>")[0], flags=re.DOTALL).split())
    assert "Models small (layer 2, 4 checkpoints); other (layers 0-4, 1 checkpoint)" in top
    assert "agreement (4,000 rows from a synthetic grammar, 2 classes)" in top
    assert "Its compression is how many times fewer bits" in top
    assert re.findall(r"(small|other) (agreement|never) (\w[\w ]+)\.", top) == [
        ("small", "agreement", "Learnt"),
        ("small", "never", "Never found"),
        ("other", "agreement", "Decodable"),
        ("other", "never", "Not found"),
    ]
    assert "Probe: ridge. 2 step 10 [step 0 to step 10]" in top


def test_study_keys_are_set_as_code_and_empty_provenance_is_left_out(tmp_path):
    page = report(write_folder(tmp_path, make_scores(FINAL), warnings=["Set `center: true`."]))
    assert "<li>Set <code>center: true</code>.</li>" in page
    assert ">devices</th>" in page
    assert ">commit</th>" not in page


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
    assert "No test was made" in page
    assert '"error_label":"95% interval"' not in page


def main_findings(folder):
    write_derived_tables(folder, QUICK)
    write_index(folder / "figures", [])
    write_report(folder, QUICK)
    return (folder / "findings.txt").read_text(encoding="utf-8").splitlines()


def test_the_main_findings_are_the_report_s_sentences_with_what_was_found_first(tmp_path):
    tasks = [Task("never", 0), Task("accord_é")]
    found, not_found = main_findings(
        write_folder(tmp_path, make_scores([Model(steps=[0, 10, 20, 40], layers=[2])], tasks, noise=0))
    )
    assert found.startswith("small learns accord_é by 10k tokens")
    assert not_found.startswith("In small, compression on never is never clearly above chance")
    page = html.unescape((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert all(f"<li>{text}</li>" in page for text in re.findall(r"\S.*?\(probe: ridge\)\.", f"{found} {not_found}"))


def test_a_main_finding_is_one_line_that_carries_its_own_cautions(tmp_path):
    tasks = [Task("lexical", 6, bag_of_words=9), Task("two\nlines")]
    scores = make_scores(FINAL, tasks, controls=["bag_of_words"], noise=0)
    lexical, other = main_findings(write_folder(tmp_path, scores, partial=True))
    assert lexical.endswith("Caution: no better than a bag of words (10.00).")
    assert other.startswith("Partial results: In small, two lines is decodable")
    assert "Caution" not in other


def test_a_family_s_finding_gives_a_caution_of_all_its_runs_once(tmp_path):
    runs = [Model(f"run-{run}", steps=[0, 10, 20, 40], layers=[2], family="small") for run in range(3)]
    first, *_ = main_findings(write_folder(tmp_path, make_scores(runs, noise=0).assign(accuracy=0.5)))
    assert first.startswith("small (3 runs) learns")
    assert first.endswith(". Caution: accuracy and compression disagree.")


def test_a_run_with_its_family_s_name_gets_only_its_own_cautions(tmp_path):
    scores = make_scores([Model(name, steps=[None], family="small") for name in ("small", "b", "c")])
    scores.loc[scores["model"] == "b", "accuracy"] = 0.5
    lines = main_findings(write_folder(tmp_path, scores))
    assert [line.split()[1] for line in lines if "Caution" in line] == ["b,"]


def test_an_order_carries_the_cautions_of_both_its_tasks(tmp_path):
    tasks = [Task("early", pace=5), Task("late", bag_of_words=9, pace=0.02)]
    scores = make_scores([Model(steps=[0, 10, 20, 40, 80, 640], layers=[2])], tasks, controls=["bag_of_words"], noise=0)
    order = main_findings(write_folder(tmp_path, scores))[-1]
    assert order.startswith("In small, early becomes decodable earlier than late")
    assert order.endswith("Caution: for late, no better than a bag of words (10.00).")


def test_kappa_s_chance_level_is_zero(tmp_path):
    tasks = [Task(labels=(100, 200, 300))]
    page = report(write_folder(tmp_path, make_scores(FINAL, tasks), tasks))
    grids = json.loads(re.search(r'id="explorer-data">(.*?)</script>', page)[1])["grids"]
    chances = {grid["metric"]: grid["chance"] for grid in grids}
    assert (chances["qwk"], chances["accuracy"], chances["f1_macro"]) == (0, 0.5, 0.333)
