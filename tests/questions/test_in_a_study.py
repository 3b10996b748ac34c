"""One study, through real Snakemake, that asks for contrasts, transfer, predictions, a regression and a suite."""

import contextlib
import shutil
import typing

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from scipy import stats
from sklearn import metrics

import probesweep
from probesweep import ProbesweepError, read_predictions, read_scores
from probesweep.results.metrics import METRICS
from probesweep.schedule.estimate import describe
from probesweep.study.figure_options import MetricName
from support import swaps, tiny
from support.project import Project, task

SWAPPED = {0: "b", 1: "a"}


def save_inputs(folder):
    for step in (10, 20):
        tiny.save_model_with_head(folder / "run" / f"checkpoint-{step}", step)
    tiny.save_model_with_head(folder / "masked", 3, "bert")
    tiny.save_model(folder / "wide", 4, hidden_size=32, num_hidden_layers=2)
    tiny.save_pairs(folder / "pairs.csv")
    rows = tiny.labelled_sentences(0, 600)
    tiny.save_csv(folder / "source.csv", [("text", "label"), *((text, "ab"[label]) for text, label in rows[:300])])
    # An extra label that sorts first moves every class index. The first ten texts are the source's own.
    target = [(text, "ab"[label]) for text, label in rows[290:560]] + [(text, "_extra") for text, _ in rows[560:]]
    tiny.save_csv(folder / "target.csv", [("text", "label"), *target])
    tiny.save_csv(folder / "flipped.csv", [("text", "label"), *((text, SWAPPED[label]) for text, label in rows[:300])])
    tiny.save_csv(
        folder / "length.csv", [("text", "n"), *((text, len(text.split()) + label / 2) for text, label in rows[:200])]
    )


def study(folder):
    pairs = {"file": "pairs.csv", "good": "good", "bad": "bad", "suite": "order", "probes": "ridge"}
    return {
        "name": "study",
        "models": [{"name": "run", "source": "run"}, "masked", {"name": "wide", "source": "wide", "layers": [0, 2]}],
        "tasks": [
            task("source"),
            task("target") | {"probes": ["ridge"]},
            task("flipped") | {"probes": ["ridge"]},
            task("length") | {"value": "n"},
            {"name": "all_pairs", **pairs},
            {"name": "some_pairs", "rows": 80, **pairs},
            swaps.save_tagged(folder / "tags.jsonl") | {"name": "tags", "probes": ["narrow"]},
        ],
        "probes": ["ridge", {"name": "narrow", "kind": "logistic", "project": 12}],
        "layers": [0, 1, 3],
        "controls": ["shuffled_labels", "bag_of_words"],
        "analyses": ["pair_accuracy", "drift"],
        "transfer": [{"from": "source", "to": ["target", "flipped"]}, {"from": "length", "to": "length"}],
        "keep_predictions": True,
        "figures": {"formats": ["png"], "dpi": 30},
    }


@pytest.fixture(scope="module")
def asked(tmp_path_factory, worker_id):
    root = tmp_path_factory.getbasetemp()
    folder = (root if worker_id == "master" else root.parent) / "questions"
    with FileLock(f"{folder}.lock"):
        is_new = not (folder / "results/study/report.html").exists()
        if is_new:
            probesweep.scaffold.init(folder)
            save_inputs(folder)
        project = Project(folder, study(folder))
        if is_new:
            project.run("all")
    return project


def vectors_of(project, model, task_name, layer):
    with contextlib.chdir(project.folder):
        read = probesweep.read_vectors("study.yaml", model, task_name, layers=layer)
    return read["vectors"][0], read["labels"]


def test_each_task_gets_its_own_probes_and_each_cell_its_width(asked):
    scores = asked.scores().query("control == 'none'")
    probes = scores.groupby("task")["probe"].agg(set).to_dict()
    assert (probes["source"], probes["target"], probes["length"]) == ({"ridge", "narrow"}, {"ridge"}, {"ridge"})
    widths = scores.groupby(["probe", "model"])["width"].first()
    assert (widths["ridge", "run"], widths["ridge", "wide"], widths["narrow", "wide"]) == (16, 32, 12)


def test_transfer_matches_labels_by_name_and_leaves_out_what_cannot_test_the_probe(asked):
    table = read_scores(asked.results / "transfer.parquet")
    assert len(table) == (2 * 3 + 3 + 2) * (2 * 2 + 1)
    rows = table.query("model == 'wide' and layer == 0 and probe == 'ridge'").set_index("target_task")
    target, flipped = rows.loc["target"], rows.loc["flipped"]
    assert (target["unmatched_rows"], target["rows"] + target["seen_rows"]) == (40, 270)
    assert 0 < target["seen_rows"] <= 10
    x, labels = vectors_of(asked, "wide", "target", 0)
    predicted = probesweep.fit_probe(*vectors_of(asked, "wide", "source", 0), "ridge").predict(x[10:270])
    assert target["accuracy"] == pytest.approx(np.mean(predicted == labels[10:270]), abs=0.04)
    assert target["accuracy_low"] > 0.6
    # The same texts with the opposite labels: only those that the probe has not seen are tested.
    assert (flipped["rows"], flipped["seen_rows"]) == (60, 240)
    assert flipped["accuracy"] == pytest.approx(1 - flipped["source_accuracy"])
    assert rows.loc["length", "pearson"] == pytest.approx(rows.loc["length", "source_pearson"])

    findings = read_scores(asked.results / "findings.parquet").query(
        "kind == 'transfer' and model == 'wide' and probe == 'ridge'"
    )
    assert dict(zip(findings["other"], findings["verdict"], strict=True)) == {
        "target": "found",
        "flipped": "not_found",
        "length": "found",
    }
    assert "fitted on source transfers to target" in (asked.results / "findings.txt").read_text()


def test_the_matrix_has_each_pairs_best_final_layer(asked):
    drawn = (
        pd.read_csv(asked.results / "figures/transfer_matrix-ridge.csv")
        .query("model == 'run'")
        .set_index("target_task")
    )
    table = read_scores(asked.results / "transfer.parquet").query("model == 'run' and step == 20 and probe == 'ridge'")
    assert drawn.loc["target", "value"] == pytest.approx(table.query("target_task == 'target'")["accuracy"].max())
    assert drawn.loc["source", "value"] == pytest.approx(table["source_accuracy"].max())
    assert drawn.loc["target", "chance"] == pytest.approx(
        table.query("target_task == 'target'")["accuracy_prior"].max()
    )


def test_predictions_have_every_row_with_its_text_and_the_report_agrees_with_them(asked):
    finals = read_scores(asked.results / "findings.parquet").query("kind == 'final' and model == 'run'")
    layer = finals.query("task == 'target'")["layer"].item()
    rows = read_predictions(asked.results, model="run", step=20, layer=layer, task="target")
    file = pd.read_csv(asked.folder / "target.csv")
    assert (list(rows["text"]), list(rows["label"]), list(rows["row"])) == (
        list(file["text"]),
        list(file["label"]),
        list(file.index),
    )
    assert rows["probability"].between(1 / 3, 1).all()

    drawn = pd.read_csv(asked.results / "figures/confusion-ridge.csv").query("model == 'run' and task == 'target'")
    matrix = drawn.pivot(index="label", columns="predicted", values="value")
    assert (matrix.to_numpy() == metrics.confusion_matrix(rows["label"], rows["predicted"], labels=matrix.index)).all()

    page = (asked.results / "report.html").read_text()
    section = page.split('id="errors"')[1].split("run at step 20 on target")[1].split("</details>")[0]
    for f1 in metrics.f1_score(rows["label"], rows["predicted"], average=None):
        assert f'"F1" class="number">{f1:.3f}<' in section
    assert rows.query("label != predicted").nlargest(1, "probability")["text"].item() in section

    words = read_predictions(asked.results, model="masked", layer=1, task="tags")
    assert [row.text[row.span_start : row.span_end] for row in words.itertuples()] == list(words["span"])
    with pytest.raises(ProbesweepError, match="Choose a `layer`"):
        read_predictions(asked.results, model="masked", task="tags")


def test_a_regression_has_scores_controls_onsets_figures_and_findings(asked):
    cell = {"model": "run", "step": 20, "layer": 1, "task": "length"}
    scores = asked.scores().query("task == 'length'")
    (row,) = scores.query("model == 'run' and step == 20 and layer == 1 and control == 'none'").itertuples()
    rows = read_predictions(asked.results, **cell)
    assert row.r2 == pytest.approx(metrics.r2_score(rows["value"], rows["predicted_value"]))
    assert row.r2 == pytest.approx(probesweep.score(*vectors_of(asked, "run", "length", 1), values=True)["r2"])
    assert row.r2_low > 0.1 > scores.query("control == 'shuffled_labels'")["r2"].max()
    assert probesweep.compare_cells(cell, "chance", asked.results)["difference_low"] == pytest.approx(row.r2_low)

    assert set(read_scores(asked.results / "onsets.parquet").query("task == 'length'")["metric"]) == {"r2"}
    drawn = pd.read_csv(asked.results / "figures/layer_profile_r2-ridge.csv").query(
        "model == 'run' and layer == 1 and control == 'none'"
    )
    assert (drawn["value"].item(), drawn["relative_depth"].item()) == pytest.approx((row.r2, 1 / 3))
    line = next(
        line for line in (asked.results / "findings.txt").read_text().splitlines() if "In wide, length is" in line
    )
    for words in ("R²", "Pearson's r", "layer 0 has most of it", "bag of words"):
        assert words in line


def test_pair_accuracy_has_a_margin_and_a_paired_test(asked):
    final = "task == 'all_pairs' and scoring != 'pll' and checkpoint != 'checkpoint-10'"
    pairs = dict(iter(read_scores(asked.results / "pair_scores.parquet").query(final).groupby("model")))
    margins = {model: (rows["good"] - rows["bad"]).to_numpy() for model, rows in pairs.items()}
    accuracy = read_scores(asked.results / "pair_accuracy.parquet").query(final).set_index("model")
    assert accuracy["margin"].to_dict() == pytest.approx({model: margin.mean() for model, margin in margins.items()})
    (contrast,) = read_scores(asked.results / "pair_contrasts.parquet").query("task == 'all_pairs'").itertuples()
    expected = stats.ttest_rel(1.0 * (margins["run"] > 0), 1.0 * (margins["masked"] > 0)).confidence_interval()
    assert contrast.difference == pytest.approx(np.mean(expected))
    assert (contrast.difference_low, contrast.difference_high) == pytest.approx(expected, abs=0.05)


def test_unmatched_widths_and_sizes_are_cautioned_and_a_suite_has_one_row(asked):
    page = (asked.results / "report.html").read_text()
    claims = page.split('id="contrasts"')[1].split("</section>")[0].split("<li>")
    for probe, is_cautioned in (("ridge", True), ("narrow", False)):
        (claim,) = [
            text
            for text in claims
            if "On source" in text and "masked" in text and "wide" in text and f"probe: {probe}" in text
        ]
        assert ("differ in width (16 and 32)" in claim) == is_cautioned
        assert ("another random projection" in claim) != is_cautioned
    overview = page.split('id="overview"')[1].split("</table>")[0]
    assert overview.count('"row">order</th>') == 3
    assert '"row">all_pairs' not in overview
    assert "on the suite order. 2 tasks" in (asked.results / "findings.txt").read_text()

    table = pd.read_csv(asked.results / "summary_table.csv")
    scores = asked.scores().query("control == 'none' and model == 'masked' and probe == 'ridge'")
    best = scores.groupby("task")["compression"].max()
    assert table.query("model == 'masked' and probe == 'ridge' and task == 'source'")["value"].item() == pytest.approx(
        best["source"]
    )
    for suffix in ("md", "tex"):
        text = (asked.results / f"summary_table.{suffix}").read_text()
        (line,) = [line for line in text.splitlines() if "order (mean of 2)" in line and "masked" in line]
        assert f"{best[['all_pairs', 'some_pairs']].mean():.2f}" in line
        assert "the tasks differ in size (80 to 310 rows)" in text
    assert r"95\%" in text


@pytest.mark.parametrize("metric", typing.get_args(MetricName))
def test_figures_accept_any_metric(metric, asked):
    task_name = {"r2": "length", "pearson": "length", "spearman": "length"}.get(metric, "all_pairs")
    figure = probesweep.draw_figure(
        asked.results, "layer_profile-ridge", models="masked", tasks=task_name, metric=metric
    )
    scores = asked.scores().query(f"model == 'masked' and task == '{task_name}' and control == 'none'")
    # A task that lacks the metric is drawn in the one that it is tested on.
    shown = metric if scores[metric].notna().any() else "compression"
    assert list(figure.axes[0].lines[0].get_ydata()) == pytest.approx(list(scores[shown]))
    assert figure.axes[0].get_ylabel().replace("\n", " ") == METRICS[shown].label


def test_plan_counts_the_disk_that_predictions_take(asked, tmp_path):
    plan = asked.plan(store=str(tmp_path))
    assert "predictions about" in describe(plan)
    without = asked.plan(store=str(tmp_path), keep_predictions=False)
    products = [product for product in plan.missing.products if product.name == "predictions"]
    on_disk = sum(
        path.stat().st_size for key in {product.key for product in products} for path in asked.store.glob(f"{key}.*")
    )
    assert 1 <= (plan.packing.kept_bytes - without.packing.kept_bytes) / on_disk < 4


def test_a_new_target_or_a_renamed_label_reruns_only_its_transfer(asked, tmp_path):
    project = Project(shutil.copytree(asked.folder, tmp_path / "copy", symlinks=True), study(tmp_path))
    project.study["tasks"][-1]["file"] = "tags.jsonl"
    assert project.plan().missing.products == []
    file = project.folder / "target.csv"
    file.write_text(file.read_text().replace(",a", ",aa"))
    missing = project.plan().missing.products
    assert {(product.name, product.target.name) for product in missing} == {("transfer", "target")}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"transfer": [{"from": "source", "to": "order"}]},
            "no label in common. The first has 'a', 'b', and the second has 'bad', 'good'",
        ),
        ({"tasks": ["ewt_upos", "wnut17"], "transfer": [{"from": "ewt_upos", "to": "wnut17"}]}, "no label in common"),
        ({"tasks": [{"name": "ewt_upos", "rows": 20}], "transfer": []}, "has 20 rows, and a task needs 50"),
        ({"transfer": [{"from": "source", "to": "length"}]}, "the first has classes as targets"),
        ({"transfer": [{"from": "source", "to": "traget"}]}, "Did you mean 'target'"),
        ({"transfer": [{"form": "source", "to": "target"}]}, "Did you mean 'from'"),
        ({"tasks": [task("source") | {"probes": "rigde"}], "transfer": []}, "Did you mean 'ridge'"),
        ({"tasks": [task("length") | {"value": "n", "probes": "narrow"}], "transfer": []}, "'narrow' cannot predict"),
    ],
)
def test_what_cannot_work_is_refused_before_any_job(change, message, asked):
    with pytest.raises(ProbesweepError, match=message):
        asked.resolved(**change)


def test_a_regression_gets_ridge_if_no_probe_of_the_study_can_do_it(asked):
    resolved = asked.resolved(probes=["logistic"], tasks=[task("source"), task("length") | {"value": "n"}], transfer=[])
    assert [task.probes for task in resolved.tasks] == [["logistic"], ["ridge"]]
    given = {"name": "ridge", "kind": "ridge", "given": "embedding"}
    resolved = asked.resolved(probes=[given], tasks=[task("length") | {"value": "n"}], transfer=[])
    assert resolved.tasks[0].probes == ["plain-ridge"]


def test_models_that_were_scored_on_different_rows_get_no_verdict(project):
    tagged = swaps.save_tagged(project.folder / "tags.jsonl") | {"name": "tags"}
    models = [{"name": "whole", "source": "other"}, {"name": "cut", "source": "other", "max_length": 4}]
    project.study |= {"models": models, "tasks": [tagged]}
    project.provenance()
    (contrast,) = read_scores(project.results / "contrasts.parquet").itertuples()
    counts = project.scores().groupby("model")["n"].first()
    assert (contrast.verdict, contrast.n, contrast.other_n) == ("different_rows", counts["whole"], counts["cut"])
    assert "the models were scored on different rows" in (project.results / "summary_table.md").read_text()


def test_a_transfer_that_leaves_no_row_to_test_on_only_warns(project):
    rows = [
        (text, label, "test" if n >= 100 else "train")
        for n, (text, label) in enumerate(tiny.labelled_sentences(0, 150))
    ]
    tiny.save_csv(project.folder / "source.csv", [("text", "label", "part"), *rows])
    tiny.save_csv(project.folder / "seen.csv", [("text", "label"), *(row[:2] for row in rows[:100])])
    tasks = [task("source") | {"split": "part"}, task("seen")]
    project.study |= {"tasks": tasks, "transfer": [{"from": "source", "to": "seen"}]}
    assert any("has no result, because only 0 of" in warning for warning in project.provenance()["warnings"])
    assert read_scores(project.results / "transfer.parquet").empty
