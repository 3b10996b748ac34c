"""The interventions' figures, and their place in the explorer."""

import pandas as pd
import pytest

from probesweep.report.figures.drawing import draw_chart
from probesweep.report.figures.plot_data import PlotData
from probesweep.results.folder import ResultsFolder
from probesweep.study.figure_options import FigureOptions
from report.pages import choose, settle, text_of, write_page
from results.synthetic import Model, Task, make_scores
from support.browser import open_report, wait_for
from support.planted_use import STEPS, planted_table, write_planted
from support.use_calibration import NONE, RISING

RUNS = ["one", "two", "three"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The model `small`, and a family whose runs have their induction heads in different places."""
    folder = tmp_path_factory.mktemp("interventions")
    models = [Model(steps=STEPS), *(Model(run, steps=STEPS, family="lm") for run in RUNS)]
    strong = [3 * share for share in RISING]
    tables = {"interchange": [], "erasure": [], "induction": []}
    for seed, model in enumerate(models):
        keys = {"model": model.name, "family": model.family, "seed": seed}
        tables["interchange"] += planted_table("interchange", strong, strong, **keys)
        tables["interchange"] += planted_table("interchange", strong, NONE, task="hard", **keys)
        tables["erasure"] += planted_table("erasure", RISING, strong, task="tags", **keys)
        tables["induction"] += planted_table("induction", [0.8 * x for x in RISING], strong, head=seed % 3, **keys)
    for name, rows in tables.items():
        write_planted(folder, name, rows)
    scores = make_scores(models, [Task(), Task("hard"), Task("tags")]).assign(pooling="last")
    return write_page(folder, scores, x="steps")


def drawn(folder, name, **options):
    chart = draw_chart(PlotData(ResultsFolder(folder), FigureOptions(x="steps", **options)), name)
    return chart, chart.table().query("control == 'none'")


def stored(folder, name, query):
    return pd.read_parquet(folder / f"{name}.parquet").query(query)


def test_the_three_curves_share_an_axis_and_mark_their_onsets(folder):
    chart, points = drawn(folder, "interchange_curves-ridge")
    points = points.query("model == 'small' and task == 'agreement'")
    rows = stored(folder, "interchange", "model == 'small' and task == 'agreement'")
    for method in ("means", "swap", "random"):
        expected = rows[rows["method"] == method].groupby("step")["log_odds"].max()
        assert list(points[points["method"] == method]["value"]) == pytest.approx(list(expected))
    assert list(points.query("measure == 'accuracy'")["value"]) == list(rows.groupby("step")["accuracy"].first())

    def onsets(stack):
        lines = [line.get_xdata() for panel in stack for line in panel.axes.lines]
        return [x[0] for x in lines if len(x) == 2 and x[0] == x[1]]

    used, failed = chart.rows[0]
    assert len({panel.axes.get_xlim() for panel in used}) == 1
    assert (onsets(used), onsets(failed)) == ([10, 200, 1000], [10])


@pytest.mark.parametrize("options", [{}, {"width": "column"}])
def test_the_map_has_every_layer_region_and_method_of_the_final_checkpoint(folder, options):
    chart, cells = drawn(folder, "interchange_map-lm", **options)
    keys = ["task", "method", "layer", "region"]
    expected = stored(folder, "interchange", "family == 'lm' and step == 2000").groupby(keys)["log_odds"].mean()
    assert cells.set_index(keys)["value"].to_dict() == pytest.approx(expected.to_dict())
    panel = chart.panels[0]
    assert panel.x_names == ["1: cat / cats", "2: near"]
    green = panel.axes.images[0].get_array()[..., 1]
    assert (green > 150).tolist() == [[True, False], [True, False], [False, True], [False, True]]


@pytest.mark.parametrize(
    ("name", "column", "query"),
    [("interchange", "log_odds", "region == 2 and method == 'means'"), ("erasure", "excess", "layer > 0")],
)
def test_the_layer_figure_sets_the_probed_tokens_effect_under_the_probe(folder, name, column, query):
    _, points = drawn(folder, f"{name}_layers-ridge")
    expected = stored(folder, name, f"model == 'small' and step == 2000 and {query}")[column]
    assert list(points.query(f"model == 'small' and measure == '{column}'")["value"]) == pytest.approx(list(expected))


def test_a_familys_induction_curve_takes_each_runs_own_best_head(folder):
    _, points = drawn(folder, "induction")
    assert points.query("model == 'lm' and measure == 'induction_score'")["value"].iloc[-1] == pytest.approx(
        0.81, abs=0.02
    )
    _, heads = drawn(folder, "induction_map")
    assert heads.query("value > 0.5")[["model", "head"]].values.tolist() == [
        ["small", 0],
        ["one", 1],
        ["two", 2],
        ["three", 0],
    ]


def test_partial_results_may_have_interventions_of_a_model_without_scores(tmp_path):
    for name in ("interchange", "erasure", "induction"):
        rows = planted_table(name, RISING, RISING) + planted_table(name, RISING, RISING, model="unprobed")
        write_planted(tmp_path, name, rows)
    write_page(tmp_path, make_scores([Model(steps=STEPS)]).assign(pooling="last"))
    for name in ("induction", "induction_map", "interchange_layers-ridge", "erasure_curves-ridge"):
        assert set(drawn(tmp_path, name)[1]["model"]) == {"small"}


def test_erasure_has_three_curves_too(folder):
    _, points = drawn(folder, "erasure_curves-ridge")
    assert set(points["measure"]) == {"compression", "loss", "excess"}


def test_each_finding_of_use_opens_in_the_explorer(browser, folder):
    open_report(browser, folder / "report.html")

    def follow(task):
        link = browser.find_element("css selector", f"#uses a[aria-label='Explore the use of {task} in small']")
        browser.execute_script("arguments[0].click()", link)
        wait_for(browser, f"document.getElementById('heat-map-title').textContent.includes('{task}, ')")
        settle(browser)
        return text_of(browser, "#heat-map-title"), text_of(browser, "#chosen-cell"), text_of(browser, "#chosen-onset")

    title, cell, onset = follow("tags")
    assert (title, onset.split(" (")[0]) == (
        "small, tags, erasure",
        "small needs the directions that encode tags by step 1,000",
    )
    title, cell, onset = follow("agreement")
    assert title == "small, agreement, interchange, region 2 (near)"
    query = "model == 'small' and task == 'agreement' and step == 1000 and region == 2 and layer == 4"
    values = stored(folder, "interchange", query).set_index("method")["log_odds"]
    assert f"layer 4, step 1,000; shift in log-odds, difference of means {values['means']:.3f}; 95% interval" in cell
    choose(browser, metric=2)
    assert f"random direction {values['random']:.3f}" in text_of(browser, "#chosen-cell")
    assert follow("hard")[2].startswith("At no checkpoint is small shown to use hard")
    assert follow("repeated tokens")[0] == "small, repeated tokens, induction, head 0"
