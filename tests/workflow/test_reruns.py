import random

import pytest

from probesweep.results.collect import collect
from support import tiny
from support.edits import EDITS, upgrade_raising
from support.project import assert_same_scores, task, wait_for


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_reruns_only_what_it_changes(edit, finished, tmp_path):
    EDITS[edit].check(finished, tmp_path / "fresh")


def test_raising_a_stage_version_reruns_that_stage_alone(finished):
    upgrade_raising(ridge=99)(finished)
    run = finished.run()
    assert run.work == (0, 8)
    assert "versions changed: ridge; the version of probesweep" in run.output


def test_figure_options_redo_the_figures_and_then_nothing_is_left(finished):
    finished.study["figures"]["formats"] = ["svg"]
    assert set(finished.run("all").jobs) == {"tables", "figures", "report", "all"}
    assert {path.suffix for path in finished.results.glob("figures/[!.]*")} == {".svg", ".csv", ".json"}
    assert "Nothing to be done" in finished.run("all").output
    finished.run("--report", "snakemake.html")
    assert "scores.parquet" in (finished.folder / "snakemake.html").read_text()


def test_an_overlapping_study_shares_cells_and_leaves_the_first_alone(finished):
    first, folder = finished.scores(), finished.results
    finished.study.update(name="second", models=["other"], layers=[2, 3])
    assert finished.run().work == (0, 2)
    shared = finished.scores().query("layer == 2")
    assert_same_scores(shared, first.query("model == 'other' and layer == 2"))
    assert (folder / "scores.parquet").exists()


def test_two_models_share_an_untrained_control_at_different_layers(project):
    models = [{"name": name, "source": name, "layers": [layer]} for name, layer in (("other", 1), ("third", 2))]
    scores = project.run_here(models=models, controls=["untrained"], checkpoints_per_job=1)
    assert set(scores.query("control == 'untrained'").layer) == {1, 2}


def test_models_in_one_job_each_keep_their_own_tokens(project, tmp_path):
    tiny.save_tokenizer(project.folder / "third", special_tokens=True)
    short = {"name": "short", "source": "other", "max_length": 5}
    project.study.update(models=["run", "other", short, "third"], tasks=[task("a")], layers=[2])
    assert len(project.to_do("extract")) == 1
    assert_same_scores(project.run_here(), project.run_here(store=str(tmp_path / "apart"), checkpoints_per_job=1))


def test_other_labels_on_the_same_texts_need_no_extraction_and_count_none(project):
    project.study.update(models=[{"name": "o", "source": "other", "max_length": 6}], tasks=[task("a")])
    project.run_here()
    before = collect(project.resolved()).tables["models"]
    rows = [(text, n // 2 % 2) for n, (text, _) in enumerate(tiny.labelled_sentences(0))]
    tiny.save_csv(project.folder / "d.csv", [("text", "label"), *rows])
    project.study["tasks"].append(task("d"))
    assert not project.to_do("extract")
    project.run_here()
    assert before["truncated_texts"][0].as_py() > 0
    assert collect(project.resolved()).tables["models"] == before


def test_queued_jobs_finish_as_launched(finished):
    finished.study["tasks"] = [task("c")]
    expected = finished.run_here(store=str(finished.folder / "elsewhere"))
    process = finished.start_snakemake()
    wait_for(finished.is_launched)
    (finished.folder / "study.yaml").write_text("not: [even yaml")
    tiny.save_task(finished.folder / "c.csv", seed=77)
    finished.finish(process)
    assert finished.scores().codelength.tolist() == expected.codelength.tolist()


def random_edit(project, rng):
    def some(options):
        return rng.sample(options, rng.randint(1, len(options)))

    changes = {
        "models": lambda: some([{"name": "run", "source": "run"}, "other", {"name": "twin", "source": "other"}]),
        "tasks": lambda: some([task("a"), task("b"), {"name": "a again", "file": "a.csv"}]),
        "probes": lambda: some(["ridge", {"name": "paper", "epochs": rng.choice([2, 3])}, "cv-simple"]),
        "layers": lambda: some([0, 1, 2, "last"]),
        "seeds": lambda: some([0, 1]),
        "pooling": lambda: rng.choice(["mean", "last"]),
        "controls": lambda: some(["shuffled_labels", "bag_of_words", "untrained"]),
        "layers_per_job": lambda: rng.choice(["all", 2]),
        "checkpoints_per_job": lambda: rng.choice(["auto", 1]),
        "keep_embeddings": lambda: rng.choice([True, False]),
        "name": lambda: rng.choice(["study", "renamed"]),
    }
    key = rng.choice([*changes, "task file", "weights"])
    if key == "task file":
        tiny.save_task(project.folder / "a.csv", rng.choice([0, 5]))
    elif key == "weights":
        tiny.save_model(project.folder / "other", rng.choice([1, 6]))
    else:
        project.study[key] = changes[key]()


@pytest.mark.parametrize("seed", range(6))
def test_any_sequence_of_edits_equals_a_fresh_run(seed, project, tmp_path):
    rng = random.Random(seed)
    for _ in range(8):
        random_edit(project, rng)
        scores = project.run_here(threads=rng.choice([1, 2]))
        assert not project.plan().jobs
    assert_same_scores(scores, project.run_here(store=str(tmp_path / "fresh"), layers_per_job=1, checkpoints_per_job=1))


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_any_sequence_of_edits_through_snakemake_equals_a_fresh_run(seed, finished, tmp_path):
    rng = random.Random(seed)
    for step in range(3):
        random_edit(finished, rng)
        random_edit(finished, rng)
        finished.run()
        finished.assert_equals_a_fresh_run(tmp_path / f"fresh{step}")
