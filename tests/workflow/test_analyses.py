"""`analyses` in a study: their tables, and what an edit makes them redo."""

import contextlib

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

import probesweep
from probesweep.results.collect import collect
from support import tiny
from support.oracles import plain_cka
from support.project import task

ANALYSES = ["pair_accuracy", "geometry", "drift"]


def save_with_head(project, *steps):
    for step in steps:
        torch.manual_seed(step)
        config = AutoConfig.for_model("gpt_neox", initializer_range=0.3, **tiny.SIZES)
        AutoModelForCausalLM.from_config(config).save_pretrained(project.folder / f"run/checkpoint-{step}")


@pytest.fixture
def analysed(project):
    save_with_head(project, 10, 20)
    tiny.save_tokenizer(project.folder / "run", bos_token="[CLS]")
    rows = pd.read_csv(project.folder / "a.csv")
    pd.DataFrame({"good": rows.text, "bad": rows.text[::-1].values}).to_csv(project.folder / "pairs.csv", index=False)
    pairs = {"name": "pairs", "file": "pairs.csv", "good": "good", "bad": "bad"}
    project.study.update(models=["run"], tasks=[task("a"), pairs], analyses=ANALYSES, controls=["untrained"])
    return project


def tables_of(project, **overrides):
    project.run_here(**overrides)
    with contextlib.chdir(project.folder):
        return {name: table.to_pandas() for name, table in collect(project.resolved(**overrides)).tables.items()}


def test_the_tables_agree_with_plain_formulas_on_the_stored_vectors(analysed):
    save_with_head(analysed, 5)
    tables = tables_of(analysed)
    with contextlib.chdir(analysed.folder):
        read = [probesweep.read_vectors("study.yaml", "run", "a", checkpoint=n, layers=2) for n in (5, 10, 20)]
    first, second, last = (found["vectors"][0] for found in read)

    drift = tables["drift"].query("task == 'a' and layer == 2").set_index("step")
    assert drift.cka_final.tolist() == pytest.approx([plain_cka(first, last), plain_cka(second, last), 1], abs=2e-3)
    assert drift.cka_previous[10] == pytest.approx(plain_cka(first, second), abs=2e-3)
    assert np.isnan(drift.cka_previous[5])
    (offset,) = tables["geometry"].query("task == 'a' and layer == 2 and step == 10").offset
    assert offset == pytest.approx(np.linalg.norm(second.mean(axis=0)) / second.var(axis=0).sum() ** 0.5, rel=1e-4)
    for name in ANALYSES:
        assert set(tables[name].step) == {5, 10, 20}
    assert set(tables["pair_accuracy"].task) == {"pairs"}


def test_a_model_without_a_head_is_named_and_left_out_of_pair_accuracy(analysed):
    analysed.study["models"].append("other")
    analysed.run_here()
    with contextlib.chdir(analysed.folder):
        collected = collect(analysed.resolved())
    assert set(collected.tables["pair_accuracy"]["model"].to_pylist()) == {"run"}
    assert any("model 'other' is left out of pair_accuracy" in warning for warning in collected.warnings)


def test_a_new_checkpoint_redoes_no_other_though_no_vectors_were_kept(analysed, tmp_path):
    analysed.study.update(keep_embeddings=False, controls=[])
    analysed.run()
    assert not any(path.exists() for path in analysed.store.rglob("*.safetensors"))
    save_with_head(analysed, 30)
    # Two tasks at two layers: a probe and two analyses each.
    assert analysed.run("all").work == (2, 12)
    fresh = tables_of(analysed, store=str(tmp_path / "fresh"), keep_embeddings=True)
    for name in ANALYSES:
        pd.testing.assert_frame_equal(pd.read_parquet(analysed.results / f"{name}.parquet"), fresh[name])
    drawn = {path.name.partition("-")[0].removesuffix(".png") for path in analysed.results.glob("figures/*.png")}
    assert set(ANALYSES) <= drawn


def test_adding_an_analysis_reruns_no_probe_and_extracts_no_vectors(analysed):
    analysed.run_here(analyses=[])
    before = analysed.stored()
    assert not analysed.to_do("extract", analyses=["geometry", "drift"])
    assert not analysed.to_do("probe", analyses=["pair_accuracy"])
    analysed.run_here()
    assert before.items() <= analysed.stored().items()
    assert not [path for path in analysed.stored().keys() - before.keys() if path.parts[0] == "embeddings"]


def test_tasks_that_differ_only_in_pooling_share_their_pair_scores(analysed):
    pairs = analysed.study["tasks"][1]
    analysed.study["tasks"] = [pairs, pairs | {"name": "last", "pooling": "last"}]
    assert sum(product.name == "pair_accuracy" for product in analysed.plan().missing.products) == 2
    accuracy = tables_of(analysed)["pair_accuracy"].pivot(index="step", columns="task", values="accuracy")
    assert accuracy["last"].tolist() == accuracy["pairs"].tolist()


def test_the_order_of_rows_does_not_depend_on_what_was_run_before(analysed, tmp_path):
    tables_of(analysed, layers=[0, 2])
    grown, fresh = tables_of(analysed, layers="all"), tables_of(analysed, layers="all", store=str(tmp_path / "fresh"))
    for name in grown.keys() - {"models"}:
        pd.testing.assert_frame_equal(grown[name], fresh[name], obj=name)


def test_stored_vectors_give_the_studys_own_scores_in_a_notebook(finished):
    with contextlib.chdir(finished.folder):
        found = probesweep.read_vectors("study.yaml", "other", "a")
        with pytest.raises(probesweep.ProbesweepError, match="Did you mean 'other'"):
            probesweep.read_vectors("study.yaml", "othr", "a")
        finished.study["tasks"].append(task("c"))
        with pytest.raises(probesweep.ProbesweepError, match="has no vectors of other"):
            probesweep.read_vectors(finished.save(), "other", "c")
    assert found["layers"] == [0, 1, 2, 3]
    np.testing.assert_allclose(found["vectors"], probesweep.embed(finished.folder / "other", found["texts"]), atol=1e-5)
    (stored,) = finished.scores().query("model == 'other' and task == 'a' and layer == 2").codelength
    score = probesweep.score(found["vectors"][2], found["labels"], "ridge", groups=found["groups"])
    assert score["codelength"] == pytest.approx(stored)
