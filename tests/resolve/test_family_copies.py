"""Members of a family must be different runs."""

import contextlib
import shutil

import pytest

from probesweep import ProbesweepError
from probesweep.results.collect import collect
from support import tiny
from support.project import task
from support.saved import save, save_adapter, with_head

RECIPE = {"save_steps": [0, 2], "layers": 1, "width": 16}
REFUSAL = "family 'seeds': the models '(m0' and 'm1|m1' and 'm0)' are the same run"


def set_family(project, *entries):
    entries = [{"source": entry} if isinstance(entry, str) else entry for entry in entries]
    models = [{"name": f"m{number}", "family": "seeds"} | entry for number, entry in enumerate(entries)]
    project.study.update(models=models, tasks=[task("a")], layers=[1], controls=["untrained"])


@pytest.fixture
def runs(project):
    """Beside `run`, which has the steps 10 and 20."""
    folder = project.folder
    shutil.copytree(folder / "run", folder / "copy")
    (folder / "link").symlink_to("run")
    shutil.copytree(folder / "run", folder / "fork")
    tiny.save_model(folder / "fork/checkpoint-20", seed=99, tokenizer=False)
    shutil.copytree(folder / "run", folder / "suite/seed1")
    shutil.copytree(folder / "fork", folder / "suite/seed2")
    model = with_head().bfloat16()
    save(model, folder / "half")
    save(model.float(), folder / "sharded", max_shard_size="8KB")
    return project


def steps(source, *listed, **keys):
    return {"source": source, "checkpoints": {"steps": list(listed), **keys}}


@pytest.mark.parametrize(
    "entries",
    [
        ("run", "run"),
        ("run", "copy"),
        ("run", {"source": "run", "dtype": "bfloat16", "pooling": "last", "allow_identical_weights": True}),
        (steps("run", 10), "copy"),
        (steps("run", 10), steps("link", 20)),
        ("half", "sharded"),
        (steps("EleutherAI/pythia-70m", 0, 1000), steps("EleutherAI/pythia-70m", 2000)),
        (steps("EleutherAI/pythia-70m", 0, 1000), steps("EleutherAI/pythia-70m", "step1000")),
    ],
)
def test_planning_refuses_one_run_under_two_names(entries, runs):
    set_family(runs, *entries)
    with pytest.raises(ProbesweepError, match=f"{REFUSAL}.*take one out of the family"):
        runs.resolved()
    runs.study["models"][1]["family"] = "another"
    runs.resolved()


@pytest.mark.parametrize("change", [{}, {"save_steps": [0, 1, 3]}])
def test_planning_refuses_a_forgotten_seed(change, project):
    set_family(project, {"train": RECIPE}, {"train": RECIPE | change})
    with pytest.raises(ProbesweepError, match=f"{REFUSAL}.*its own `seed`"):
        project.resolved()


@pytest.mark.parametrize(
    "entries",
    [
        ("run", "fork"),
        [steps("suite", 10, 20, revision=f"seed{seed}/checkpoint-{{step}}") for seed in (1, 2)],
        [steps("suite", f"seed{seed}/checkpoint-20") for seed in (1, 2)],
        ({"train": RECIPE}, {"train": RECIPE | {"seed": 1}}),
    ],
)
def test_runs_that_end_apart_are_replicates(entries, runs):
    set_family(runs, *entries)
    assert set(runs.run_here()["model"]) == {"m0", "m1"}


def test_adapters_are_one_run_only_if_both_they_and_their_bases_are(project):
    folder, model = project.folder, with_head()
    base = save(model, folder / "base")
    shutil.copytree(base, folder / "same-base")
    save(with_head(seed=1), folder / "other-base")
    for seed in (1, 2):
        save_adapter(model, base, folder / f"lora{seed}", seed=seed)
    set_family(project, "lora1", "lora2", {"source": "lora1", "base": "other-base"}, "base")
    assert project.run_here()["model"].nunique() == 4
    set_family(project, "lora1", {"source": "lora1", "base": "same-base"})
    with pytest.raises(ProbesweepError, match=REFUSAL):
        project.resolved()


@pytest.mark.parametrize("second", ["half", "sharded"])
def test_hub_repositories_with_equal_weights_are_refused_once_downloaded(second, runs, hub):
    for repo, folder in {"lab/a": "half", "lab/b": second, "lab/c": "other"}.items():
        hub.publish(repo, "main", runs.folder / folder)
    set_family(runs, "lab/a", "lab/b", "lab/c")
    plan = runs.plan()
    with pytest.raises(ProbesweepError, match=REFUSAL):
        runs.run_plan(plan)
    with contextlib.chdir(runs.folder):
        partial = collect(plan.resolved, partial=True)
    assert set(partial.tables["scores"]["model"].to_pylist()) == {"m0", "m2"}
    with pytest.raises(ProbesweepError, match=REFUSAL):
        runs.resolved()


def test_a_saved_copy_of_a_trained_run_is_refused_for_the_tables(project):
    set_family(project, {"train": RECIPE})
    project.run_here()
    shutil.copytree(project.resolved().checkpoints[0].encoder.weights.folder.parent, project.folder / "saved")
    set_family(project, {"train": RECIPE}, "saved")
    plan = project.plan()
    with pytest.raises(ProbesweepError, match=REFUSAL):
        project.run_plan(plan)


def test_unfinished_runs_are_not_copies_for_their_shared_start(runs, hub):
    for run in ("run", "fork"):
        for step in (10, 20):
            tiny.save_tokenizer(runs.folder / run / f"checkpoint-{step}")
            hub.publish(f"lab/{run}", f"step{step}", runs.folder / run / f"checkpoint-{step}")
    set_family(runs, steps("lab/run", 10, 20), steps("lab/fork", 10, 20))
    runs.run_here(models=[{"name": run, **steps(f"lab/{run}", 10)} for run in ("run", "fork")])
    with contextlib.chdir(runs.folder):
        partial = collect(runs.resolved(), partial=True)
    assert set(partial.tables["scores"]["model"].to_pylist()) == {"m0", "m1"}
