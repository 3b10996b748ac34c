import hashlib
import json
import os
import re
import shutil
import time
from pathlib import Path

import pytest
import torch

from probesweep import ProbesweepError
from probesweep.jobs.write_results import tables
from probesweep.resolve.refresh import refresh_revisions
from probesweep.results.collect import collect
from support import tiny
from support.project import assert_same_scores, task

REPO = "lab/tiny"


def publish(project, hub, seeds):
    """`seeds` gives each step's weights. Returns each step's commit."""
    project.study.update(models=[{"name": "tiny", "source": REPO, "checkpoints": list(seeds)}], tasks=[task("a")])
    return {
        step: hub.publish(REPO, f"step{step}", tiny.save_model(project.folder / f"published/step{step}", seed))
        for step, seed in seeds.items()
    }


def provenance(project):
    tables(project.resolved(), project.results)
    return json.loads((project.results / "provenance.json").read_text())


def test_a_flaky_hub_with_a_missing_step(project, hub, tmp_path):
    commits = publish(project, hub, {0: 0, 1000: 1})
    project.study["models"][0]["checkpoints"] = {"steps": [0, 1000, 2000]}
    project.environment |= {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home/.cache")}
    hub.busy.update({"api": 3, "model.safetensors": 1})
    hub.cut_short["model.safetensors"] = 1

    run = project.run(ok=False)
    assert run.work == (2, 4)
    assert "lab/tiny has no revision 'step2000'" in run.output
    assert "exclude: [2000]" in run.output
    assert hub.busy.total() + hub.cut_short.total() == 0

    project.study["models"][0]["checkpoints"]["exclude"] = [2000]
    assert project.run().jobs == {"tables": 1}
    assert len(hub.weights_sent()) == 2
    assert not [*project.store.rglob("model.safetensors"), *(tmp_path / "home").rglob("*safetensors*")]
    recorded = json.loads((project.results / "provenance.json").read_text())
    weights = (project.folder / "published/step1000/model.safetensors").read_bytes()
    assert [entry["commit"] for entry in recorded["checkpoints"]] == list(commits.values())
    assert recorded["checkpoints"][1]["weights_sha256"] == hashlib.sha256(weights).hexdigest()
    assert recorded["packages"]["torch"] == torch.__version__
    local = project.run_here(models=[{"name": "tiny", "source": "published"}])
    assert project.scores().codelength.tolist() == local.codelength.tolist()


def test_a_garbled_transfer_is_fetched_again(project, hub):
    publish(project, hub, {0: 0})
    hub.garbled["model.safetensors"] = 1
    project.run_here()
    assert len(hub.weights_sent()) == 2


def test_two_steps_with_the_same_weights_stop_the_run(project, hub):
    publish(project, hub, {1000: 5, 2000: 5})
    for _ in range(2):
        with pytest.raises(ProbesweepError, match="step1000 and step2000 have identical weights"):
            project.run_here()
    project.study["models"][0]["allow_identical_weights"] = True
    assert len(project.run_here()) == 4
    project.study["models"][0]["allow_identical_weights"] = False
    with pytest.raises(ProbesweepError, match="identical weights"):
        provenance(project)


@pytest.mark.parametrize(("steps", "warned"), [((0, 1), False), ((0, 1, 2), True)])
def test_the_first_steps_may_share_their_weights(steps, warned, project, hub):
    publish(project, hub, dict.fromkeys(steps, 0))
    project.run_here()
    assert any("identical weights" in warning for warning in provenance(project)["warnings"]) == warned


def test_a_moved_branch_stays_locked_until_refreshed_and_can_be_pinned_back(project, hub, tmp_path):
    old = publish(project, hub, {0: 0})[0]
    first = project.run_here()
    assert provenance(project)["checkpoints"][0]["commit"] == old
    shutil.copy(project.results / "provenance.json", project.folder / "paper.json")
    new = publish(project, hub, {0: 7})[0]

    project.study["tasks"].append(task("b"))
    project.run_here()
    assert {commit for _, commit, _ in hub.sent} == {old}

    project.study["tasks"].pop()
    assert list(refresh_revisions(project.resolved())) == [f"lab/tiny at 'step0' moved from {old[:12]} to {new[:12]}."]
    assert not list(refresh_revisions(project.resolved()))
    assert set(project.run_here().fingerprint).isdisjoint(first.fingerprint)
    assert provenance(project)["checkpoints"][0]["commit"] == new

    assert not project.plan(pin="paper.json").jobs
    assert_same_scores(project.run_here(pin="paper.json", store=str(tmp_path / "another cluster")), first)
    tiny.save_task(project.folder / "a.csv", seed=40)
    with pytest.raises(ProbesweepError, match="not the pinned ones"):
        project.plan(pin="paper.json")


def test_files_that_differ_from_the_lock_are_refused(project, hub):
    commit = publish(project, hub, {0: 0})[0]
    project.run_here()
    hub.commits[REPO, commit]["model.safetensors"] = (project.folder / "other/model.safetensors").read_bytes()
    with pytest.raises(ProbesweepError, match="no longer has the files"):
        project.run_here(tasks=[task("b")])


def test_cells_from_two_commits_never_share_a_table(project, hub):
    publish(project, hub, {0: 0})
    project.run_here()
    shutil.rmtree(project.store / "locks")
    publish(project, hub, {0: 7})
    with pytest.raises(ProbesweepError, match="different model files"):
        project.run_here(tasks=[task("a"), task("b")])


@pytest.mark.parametrize("form", ["both", "bin", "sharded"])
def test_one_weight_format_is_downloaded(form, project, hub):
    model, folder = tiny.make_model(seed=1), project.folder / "published"
    model.save_pretrained(folder, max_shard_size="12KB" if form == "sharded" else "1GB")
    tiny.save_tokenizer(folder)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    if form == "bin":
        (folder / "model.safetensors").unlink()
    hub.publish(REPO, "main", folder)
    scores = project.run_here(models=[REPO])
    expected = sorted(path.name for path in folder.glob("*.bin" if form == "bin" else "*.safetensors"))
    assert hub.weights_sent() == expected
    assert (len(expected) > 1) == (form == "sharded")
    assert scores.codelength.tolist() == project.run_here(models=["other"]).codelength.tolist()


def test_a_tokenizer_from_elsewhere_and_an_untrained_control(project, hub):
    hub.publish(REPO, "global_step10", project.folder / "run/checkpoint-10")
    tiny.save_tokenizer(project.folder / "words")
    hub.publish("lab/words", "v2", project.folder / "words")
    model = {"name": "m", "source": REPO, "checkpoints": {"steps": [10], "revision": "global_step{step}"}}
    with pytest.raises(ProbesweepError, match=r"no vocabulary|Cannot load"):
        project.run_here(models=[model])
    scores = project.run_here(models=[model | {"tokenizer": "lab/words@v2"}], controls=["untrained"])
    assert set(scores.checkpoint) == {"global_step10", "untrained"}
    local = project.run_here(models=project.study["models"][:1], controls=["untrained"])
    assert scores.codelength.tolist() == local.codelength.tolist()


def test_code_in_a_repository_is_not_downloaded_unless_asked(project, hub):
    (project.folder / "other/modeling_custom.py").write_text("raise SystemExit")
    hub.publish(REPO, "main", project.folder / "other")
    for trusted in (False, True):
        project.run_here(models=[{"name": "m", "source": REPO, "trust_remote_code": trusted}])
        assert any(name.endswith(".py") for _, _, name in hub.sent) == trusted


def test_an_unknown_model_is_refused_before_any_job(project, hub):
    with pytest.raises(ProbesweepError, match="The Hub refuses lab/typo"):
        project.plan(models=["lab/typo"])


def test_disk_is_capped_and_a_users_folders_are_spared(project, hub):
    publish(project, hub, {step: step for step in (10, 20)})
    project.study.update(keep_embeddings=False, max_checkpoints_on_disk=1)
    project.study["models"].append("other")
    seen, transient = [], project.store / "transient"
    with (project.folder / "log").open("w") as log:
        process = project.start_snakemake(stdout=log)
        while process.poll() is None:
            # A checkpoint has a folder of weights, one of vectors, or both.
            filled = [Path(folder) for folder, _, files in os.walk(transient) if files]
            seen.append({folder.relative_to(transient).parts[1] for folder in filled})
            time.sleep(0.05)
    project.finish(process)
    assert 0 < len(max(seen, key=len)) <= 2
    assert not list(project.store.rglob("*.safetensors"))
    assert (project.folder / "other/model.safetensors").exists()
    assert len(project.scores()) == 6
    assert not project.plan().jobs


def test_kept_weights_are_not_downloaded_twice(project, hub):
    publish(project, hub, {0: 0})
    project.run_here(keep_weights=True)
    project.run_here(tasks=[task("b")])
    assert len(hub.weights_sent()) == len(list(project.store.glob("weights/*/model.safetensors"))) == 1


def test_partial_results_leave_out_a_checkpoint_whose_twin_came_later(project, hub):
    publish(project, hub, {0: 0, 1000: 5})
    project.run_here()
    publish(project, hub, {0: 0, 1000: 5, 2000: 5})
    with pytest.raises(ProbesweepError, match="identical weights"):
        project.run_here()
    assert set(collect(project.resolved(), partial=True).tables["scores"]["checkpoint"].to_pylist()) == {"step0"}


def test_a_refresh_also_redoes_the_untrained_control(project, hub):
    publish(project, hub, {0: 0})
    project.study["controls"] = ["untrained"]
    before = project.run_here().query("control == 'untrained'")
    hub.publish(REPO, "step0", tiny.save_model(project.folder / "wider", intermediate_size=64))
    assert list(refresh_revisions(project.resolved()))
    assert set(project.run_here().codelength).isdisjoint(before.codelength)


def test_a_pinned_study_stays_finished_when_another_downloads_its_commit(project, hub, tmp_path):
    publish(project, hub, {0: 0})
    project.run_here()
    (project.folder / "paper.json").write_text(json.dumps(provenance(project)))
    project.study["store"] = "shared"
    project.run_here(pin="paper.json")
    project.run_here(tasks=[task("b")])
    assert not project.plan(pin="paper.json").jobs


def test_planning_and_jobs_keep_the_xet_cache_in_the_store(project, hub, monkeypatch):
    hub.publish("lab/tiny", "main", project.folder / "other")
    project.study["models"] = ["lab/tiny"]
    monkeypatch.delenv("HF_XET_CACHE", raising=False)
    # Each process that has used the Hub's library says where that library keeps its cache.
    project.inject(
        "import atexit, sys\n"
        "def tell():\n"
        "    if constants := sys.modules.get('huggingface_hub.constants'):\n"
        "        print('xet cache:', constants.HF_XET_CACHE, file=sys.stderr)\n"
        "atexit.register(tell)\n"
    )
    caches = re.findall(r"xet cache: (.*)", project.run("--until", "extract").output)
    assert len(caches) >= 3
    assert set(caches) == {str(project.resolved().store.cache / "xet")}
