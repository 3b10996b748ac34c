import contextlib

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModel

from probesweep import ProbesweepError, read_vectors
from probesweep.formats import read_record
from probesweep.jobs.write_results import figures, report, tables
from probesweep.schedule.estimate import describe
from support import swaps, tiny

ANALYSES = ["interchange", "erasure", "induction"]


@pytest.fixture
def study(project):
    for step in (10, 20):
        tiny.save_model_with_head(project.folder / "causal" / f"checkpoint-{step}", step)
    tiny.save_model_with_head(project.folder / "masked", kind="bert")
    tiny.save_model_with_head(project.folder / "shared", kind="albert")
    tasks = [swaps.save(project.folder / "swaps.jsonl"), swaps.save_tagged(project.folder / "tags.jsonl")]
    project.study.update(models=["causal", "masked", "shared", "other"], tasks=tasks, layers="all", analyses=ANALYSES)
    return project


def test_a_study_runs_all_three_and_names_the_models_that_it_leaves_out(study, monkeypatch):
    study.study["figures"] = {"formats": ["png"]}
    study.run("all")
    by_name = {name: pd.read_parquet(study.results / f"{name}.parquet") for name in ANALYSES}
    assert {name: set(table["model"]) for name, table in by_name.items()} == {
        "interchange": {"causal"},
        "erasure": {"causal", "masked"},
        "induction": {"causal"},
    }
    assert len(by_name["interchange"]) == 2 * 3 * 3 * 3
    warnings = "\n".join(read_record(study.results / "provenance.json")["warnings"])
    for expected in (
        "model 'masked', interchange on task 'swaps': the model is left out, because it is a masked model",
        "model 'shared', erasure on task 'tags': the model is left out, because its 3 layers are not simply",
        "model 'other', induction: the model is left out, because its weights lack the head's",
        "model 'causal', induction: its context or vocabulary allows copies of only 15 tokens",
    ):
        assert expected in warnings

    # These weights are random.
    findings = pd.read_parquet(study.results / "findings.parquet").query("kind in ['use_final', 'use_onset']")
    assert list(findings["verdict"]) == ["fails_task"] * 7
    assert " uses " not in (study.results / "findings.txt").read_text()
    assert (study.results / "figures/interchange_map-causal.png").exists()

    monkeypatch.chdir(study.folder)
    stored = read_vectors("study.yaml", "causal", "swaps", layers=[2])
    ids = [tiny.WORDS.index(word) for word in ["[CLS]", *stored["texts"][0].split()]]
    states = AutoModel.from_pretrained("causal/checkpoint-20")(torch.tensor([ids]), output_hidden_states=True)
    assert np.allclose(stored["vectors"][0, 0], states.hidden_states[2][0, -1].detach(), atol=1e-5)

    # Another name for the task, or one analysis fewer, needs no work.
    study.study["tasks"][0]["name"] = "renamed"
    assert study.to_do("extract", analyses=ANALYSES[:2]) == []


@pytest.mark.parametrize("name", ANALYSES)
def test_the_plan_prices_each(study, name):
    def flops(analyses):
        plan = study.plan(analyses=analyses)
        assert "extraction" in describe(plan)
        return sum(product.cost(plan.store).flops for product in plan.missing.products)

    assert flops([name]) > 1.5 * flops([])


def test_an_analysis_without_a_task_that_suits_it_is_warned_of(project):
    warnings = project.resolved(analyses=ANALYSES).warnings
    assert [warning.split()[0] for warning in warnings if " needs a task " in warning] == ["interchange", "erasure"]


def test_induction_needs_no_task(study):
    del study.study["tasks"]
    study.study.update(analyses=["induction"], models=["causal", "masked"], figures={"formats": ["png"]})
    study.run_here()
    with contextlib.chdir(study.folder):
        for write in (tables, figures, report):
            write(study.resolved(), study.results)
    assert len(pd.read_parquet(study.results / "induction.parquet")) == 2 * 3 * 2
    assert [entry["model"] for entry in read_record(study.results / "provenance.json")["checkpoints"]].count(
        "causal"
    ) == 2
    assert "causal at step 20 is not shown to have an induction head" in (study.results / "findings.txt").read_text()
    assert sorted(path.stem for path in study.results.glob("figures/*.png")) == ["induction", "induction_map"]
    with pytest.raises(ProbesweepError, match="needs at least one task"):
        study.resolved(analyses=["erasure"])
