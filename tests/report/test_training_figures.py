"""Layers, models, families and the analyses over training."""

import pandas as pd
import pytest

from probesweep.api.results import draw_figure
from probesweep.results.derive import write_derived_tables
from probesweep.results.folder import ResultsFolder
from probesweep.results.schema import read_table, write_table
from probesweep.study.figure_options import FigureOptions
from report.reading import band, chart, legend, lines, texts, ticks
from results.synthetic import Model, Task, make_scores, write_folder
from support.analyses import DEMO_STEPS, write_analyses, write_demo_like

pytestmark = pytest.mark.filterwarnings("error")

CURVE = {"zorder": 2.5}
LEVEL = {"zorder": 2.4}


@pytest.fixture(scope="module")
def one_run(tmp_path_factory):
    write_demo_like(folder := tmp_path_factory.mktemp("one"))
    return ResultsFolder(folder)


@pytest.fixture(scope="module")
def three_runs(tmp_path_factory):
    write_demo_like(folder := tmp_path_factory.mktemp("three"), runs=3)
    return ResultsFolder(folder)


def test_chosen_layers_are_drawn_and_saved_with_their_intervals(one_run):
    drawn = chart(one_run.path, "layers-ridge", layers=[3, 5, 40], x="steps")
    cells = one_run.scores.query("model == 'run-0' and task == 'slow' and layer == 5 and control == 'none'")
    expected = cells[["step", "compression", "mean_low", "mean_high"]].to_numpy(dtype=float)
    axes = drawn.figure.axes[0]
    assert legend(drawn.figure)[:3] == ["layer 3", "layer 5", "95% interval"]
    assert lines(axes, **CURVE)[1].get_xydata() == pytest.approx(expected[:, :2])
    assert band(axes, 1, 1100) == pytest.approx(expected[-1, 2:])
    saved = drawn.table().query("task == 'slow' and layer == 5")
    assert saved[["step", "value", "interval_low", "interval_high"]].to_numpy(dtype=float) == pytest.approx(expected)
    assert "have no results: 40." in drawn.caption


def test_a_model_with_one_checkpoint_is_a_level_and_gets_no_panel_over_training(one_run):
    drawn = chart(one_run.path, "models-ridge")
    best = one_run.scores.query("model == 'lone' and task == 'slow' and control == 'none'").nlargest(1, "compression")
    (level,) = lines(drawn.figure.axes[0], **LEVEL)
    assert list(level.get_ydata()) == [best["compression"].item()] * 2
    assert drawn.table().query("model == 'lone' and task == 'slow'")["layer"].item() == best["layer"].item()
    assert set(chart(one_run.path, "last_layer-ridge").table()["model"]) == {"run-0"}


def test_pair_accuracy_stands_above_the_probe_on_one_axis(one_run):
    above, below = chart(one_run.path, "pair_accuracy-ridge").figure.axes[:2]
    pairs = one_run.pair_accuracy.query("model == 'run-0' and task == 'slow'")
    (line,) = lines(above, **CURVE)
    assert line.get_xydata() == pytest.approx(pairs[["tokens", "accuracy"]].to_numpy(dtype=float))
    assert band(above, 0, 0) == pytest.approx([0.47, 0.52])
    assert (above.get_ylabel(), below.get_ylabel()) == ("pair accuracy", "compression")
    assert above.get_xlim() == below.get_xlim()
    assert above.get_position().x0 == below.get_position().x0


def test_without_training_pair_accuracy_has_a_row_per_task_and_a_dot_per_scoring(tmp_path):
    scores = make_scores([Model(steps=[None])], [Task("a"), Task("b")])
    write_analyses(write_folder(tmp_path, scores), scores, ["pll", "pll_word_l2r"])
    left, right = chart(tmp_path, "pair_accuracy-ridge").figure.axes
    assert [line.get_xdata()[0] for line in lines(left, zorder=4)] == pytest.approx([0.95, 0.9])
    assert list(lines(right, zorder=4)[0].get_xdata()) == list(scores.groupby("task")["compression"].max())


@pytest.mark.parametrize(
    ("name", "table", "column", "panel"),
    [
        ("layers-ridge", "scores", "compression", 0),
        ("last_layer-ridge", "scores", "compression", 0),
        ("pair_accuracy-ridge", "pair_accuracy", "accuracy", 0),
        ("geometry-small", "geometry", "effective_rank", 1),
        ("drift-small", "drift", "angle_final", 3),
    ],
)
def test_a_family_is_one_curve_in_a_band_over_its_runs(three_runs, name, table, column, panel):
    drawn = chart(three_runs.path, name, layers=[6], x="steps")
    rows = getattr(three_runs, table).query("family == 'small' and task == 'slow'")
    for key, value in {"layer": 6, "control": "none"}.items():
        rows = rows[rows[key] == value] if key in rows else rows
    by_step, axes = rows.groupby("step")[column], drawn.figure.axes[panel]
    assert lines(axes, **CURVE)[0].get_ydata() == pytest.approx(by_step.mean().to_numpy())
    assert band(axes, 0, 100) == pytest.approx([by_step.min()[100], by_step.max()[100]])
    assert "range over 3 runs" in legend(drawn.figure)
    assert "small (3 runs) is the mean of run-0, run-1, run-2." in drawn.caption


def test_the_band_of_a_family_leaves_out_the_seeds_of_the_probe_and_steps_that_a_run_lacks(tmp_path):
    runs = [Model("a", steps=[0, 5, 10, 100], family="f"), Model("b", family="f", pace=3)]
    scores = make_scores(runs, seeds=(0, 1, 2), noise=0.2)
    scores.loc[scores["model"] == "b", "checkpoint"] += "-of-b"
    data = chart(write_folder(tmp_path, scores), "layers-ridge", layers=[2], x="steps").table().dropna(subset="step")
    means = scores.query("layer == 2 and step == 100").groupby("model")["compression"].mean()
    assert list(data["step"]) == [0, 10, 100]
    assert list(data.iloc[-1][["value", "run_low", "run_high"]]) == pytest.approx([means.mean(), *sorted(means)])
    assert len(chart(tmp_path, "loss_by_size-ridge").table().query("layer_group == 'last'")) == 10


@pytest.mark.parametrize(
    ("other", "shown"),
    [
        (Model("b", steps=[0, 7, 70], family="f"), {"a", "b", "f"}),
        (Model("b", 6, family="f"), {"a", "b", "f"}),
        (Model("b", family="f"), {"f (family)", "f"}),
    ],
)
def test_only_replicates_are_pooled(tmp_path, other, shown):
    write_folder(tmp_path, make_scores([Model("a", family="f"), other, Model("f")]))
    assert set(chart(tmp_path, "models-ridge").table()["model"].dropna()) == shown


@pytest.mark.parametrize(("runs", "x", "unit"), [("one_run", "tokens", "tokens"), ("three_runs", "steps", "step")])
def test_tasks_stand_in_the_order_in_which_they_are_learnt(request, runs, x, unit):
    results = request.getfixturevalue(runs)
    figure = chart(results.path, "acquisition-ridge", x=x).figure
    (axes,) = figure.axes
    assert [label.get_text().split()[0] for label in axes.get_yticklabels()] == ["quick", "slow", "never"]
    order = read_table(results.path / "findings.parquet").query("kind == 'onset' and verdict == 'learnt'")
    order = order[order["runs"] == order["runs"].max()].sort_values(unit)
    assert list(lines(axes, zorder=4)[0].get_xdata()) == list(order[unit])
    ends = pd.Series(lines(axes, marker="|")[0].get_xdata()).dropna()
    assert list(ends) == list(order[[f"{unit}_low", f"{unit}_high"]].to_numpy().ravel())
    assert texts(figure).count("never found") == 1


def test_the_geometry_of_every_final_checkpoint_is_drawn_over_layers(one_run):
    axes = chart(one_run.path, "geometry_profile").figure.axes[0]
    finals = one_run.geometry.query(f"task == 'slow' and checkpoint in ['main', 'step{DEMO_STEPS[-1]}']")
    assert [value for line in axes.lines for value in line.get_ydata()] == list(finals["offset"])


def test_a_negative_cka_is_drawn_inside_its_panel(tmp_path):
    write_demo_like(tmp_path)
    drift = read_table(tmp_path / "drift.parquet")
    drift.loc[drift["step"] == 0, "cka_final"] = -0.03
    write_table(tmp_path / "drift.parquet", drift)
    axes = chart(tmp_path, "drift-run-0", layers=[6], x="steps").figure.axes[1]
    assert lines(axes, **CURVE)[0].get_ydata()[0] == pytest.approx(-0.03)
    assert axes.get_ylim()[0] < -0.03


def test_the_layers_that_the_findings_name_are_drawn_unless_others_are_chosen(tmp_path):
    write_folder(tmp_path, make_scores([Model(n_layers=24, steps=DEMO_STEPS)], [Task("a", pace=0.1), Task("b")]))
    write_derived_tables(tmp_path, FigureOptions())
    findings = read_table(tmp_path / "findings.parquet").query("kind in ['final', 'onset', 'peak']")
    drawn = chart(tmp_path, "layers-ridge").table().dropna(subset="layer").groupby("task")["layer"].agg(set)
    assert set(findings["layer"]) - {0, 6, 12, 18, 24}
    for task, named in findings.groupby("task")["layer"]:
        assert {0, 24, *named} <= drawn[task]
        assert len(drawn[task]) == 5
    assert set(chart(tmp_path, "layers-ridge", layers=[1]).table()["layer"].dropna()) == {1}


@pytest.mark.parametrize("steps", [[2000, 4000, 8000], [0, 2000, 8000], [800, 1000, 3000]])
def test_a_short_log_axis_has_labels(tmp_path, steps):
    write_folder(tmp_path, make_scores([Model(steps=steps)]))
    labels = ticks(chart(tmp_path, "layers-ridge", x="steps", scale="log").figure.axes[0])
    assert len(set(labels) - {"", "0"}) == 2


def test_pair_accuracy_of_final_checkpoints_names_each_task_once_and_is_not_a_strip(tmp_path):
    name = "regular_plural_subject_verb_agreement_1"
    scores = make_scores([Model(steps=[None])], [Task(name), Task("b")])
    write_analyses(write_folder(tmp_path, scores), scores)
    figure = chart(tmp_path, "pair_accuracy-ridge").figure
    assert [[label.get_text() for label in axes.get_yticklabels()] for axes in figure.axes] == [[name, "b"], []]
    assert figure.get_figwidth() < 4 * figure.get_figheight()
    stacked = chart(tmp_path, "pair_accuracy-ridge", width="column").figure
    assert [len(axes.get_yticklabels()) for axes in stacked.axes] == [2, 2]


def test_a_family_has_one_name_in_every_figure_and_a_run_of_that_name_can_be_drawn_alone(tmp_path):
    runs = [Model(name, steps=DEMO_STEPS, family="lm", pace=1 + n / 9) for n, name in enumerate(["lm", "b", "c"])]
    scores = make_scores([*runs, Model("lone", steps=[None])])
    write_analyses(write_folder(tmp_path, scores), scores)
    options = {"labels": {"lm": "LM"}, "x": "steps"}
    for name in ("layers", "acquisition", "models", "heat_map", "last_layer", "group_medians", "layer_profile"):
        assert "LM (3 runs)" in " ".join(texts(chart(tmp_path, f"{name}-ridge", **options).figure))
    assert "LM (3 runs), step 1,100; lone, main." in chart(tmp_path, "layer_profile-ridge", **options).caption
    for model, title in [("lm (1 run)", "LM"), ("lm", "LM (3 runs)"), ("lm (3 runs)", "LM (3 runs)")]:
        assert draw_figure(tmp_path, "last_layer-ridge", models=model, **options).axes[0].get_title() == title
