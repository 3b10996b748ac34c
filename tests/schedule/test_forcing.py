"""`--forcerun RULE` computes that rule's results again, and those that are computed from them, but no others."""

from collections import Counter

import pytest

from probesweep import ProbesweepError
from support import texts
from support.project import assert_same_scores, task


@pytest.fixture
def mixed(project):
    """A trained model with two checkpoints, a saved model, and a bag of words."""
    texts.save_text(project.folder / "text.txt")
    models = [texts.entry("bert", "mlm"), "other"]
    project.study.update(models=models, tasks=[task("a")], layers=[1], controls=["bag_of_words"])
    return project


def work(plan):
    return Counter(product.name for product in plan.missing.products)


def test_each_rule_forces_its_own_results_and_their_dependents(mixed):
    mixed.run_here()
    assert work(mixed.plan(["probe"])) == {"scores": 3, "bag_of_words": 1}
    assert work(mixed.plan(["extract"])) == {"extract": 3, "scores": 3}
    assert work(mixed.plan(["train"])) == {"train": 1, "extract": 2, "scores": 2}
    assert work(mixed.plan(["tokenize"])) == {"corpus": 1, "train": 1, "extract": 2, "scores": 2}
    assert not work(mixed.plan(["download", "fetch", "task"]))


def test_a_forced_training_really_trains_again(mixed):
    scores = mixed.run_here()
    (weights,) = mixed.store.glob("trained/*/checkpoint-4/model.safetensors")
    before, files = weights.stat().st_mtime_ns, mixed.stored()
    assert_same_scores(mixed.run_plan(mixed.plan(["train"])), scores)
    assert weights.stat().st_mtime_ns > before
    assert sum(state != files[path] for path, state in mixed.stored().items()) == 4


def test_forcing_the_tasks_reads_them_again_and_runs_no_model(project, real_data):
    project.study.update(models=["other"], tasks=["anaphor_number_agreement"], layers=[1])
    project.run_here()
    assert work(project.plan(["task"])) == {"task": 1}


def test_forced_jobs_that_share_temporary_vectors_leave_them_for_each_other(project):
    project.study.update(models=["other"], keep_embeddings=False, layers_per_job=1, seeds=[0, 1])
    scores = project.run_here()
    plan = project.plan(["probe"])
    assert [job.rule for job in plan.jobs] == ["extract", "probe", "probe"]
    assert_same_scores(project.run_plan(plan), scores)
    assert not list(project.store.rglob("*.safetensors"))


def test_a_forced_result_that_fails_is_not_replaced_by_the_old_one(finished, monkeypatch):
    from probesweep.jobs.commands import run_job
    from probesweep.products.probe_scores import ProbeScores
    from probesweep.results.collect import collect
    from probesweep.schedule.launch import Launch
    from probesweep.store.job_files import read_cell_list

    monkeypatch.chdir(finished.folder)
    monkeypatch.setattr(ProbeScores, "compute", lambda *_: 1 / 0)
    launch = Launch(finished.plan(["probe"]))
    launch.begin()
    (job,) = launch.plan.jobs
    graph = launch.graph
    run_job("probe", finished.folder / graph.job_file(job), finished.folder / graph.output(job), on_failure="leave-out")
    with pytest.raises(ProbesweepError, match="cells that are missing"):
        collect(launch.resolved, read_cell_list(finished.folder / graph.cell_list, finished.store))
