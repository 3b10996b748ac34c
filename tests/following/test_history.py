"""Checkpoints that training deletes, writes again, or is still writing."""

import json
import os
import shutil
import time

import pandas as pd
import pytest

from probesweep import ProbesweepError, read_scores, read_vectors
from probesweep.cli import main
from probesweep.jobs import write_results
from probesweep.results.collect import collect
from probesweep.watch.holder import Holder
from support import saved, tiny
from support.live_run import logged_losses
from support.project import assert_same_scores, task

WITH_AND_WITHOUT_LOGS = pytest.mark.parametrize("logs", [True, False])


def table(project, name):
    return read_scores(project.results / f"{name}.parquet")


def make_over_a_minute_old(checkpoint):
    for path in [checkpoint, *checkpoint.iterdir()]:
        os.utime(path, (time.time() - 61,) * 2)


def test_deleted_steps_give_the_tables_of_a_study_that_has_them_all(followed):
    followed.study |= {"analyses": ["drift"], "controls": ["untrained"], "keep_embeddings": False}
    followed.train(10, 20)
    followed.run_here()
    followed.train(30)
    followed.delete(10, 20)
    assert {product.checkpoint.name for product in followed.plan().missing.products} == {"checkpoint-30"}
    followed.run_here()
    followed.delete(30)
    assert not followed.plan().jobs
    assert not followed.make_tables()
    kept = {name: table(followed, name) for name in ("scores", "drift", "training_loss")}

    followed.train(10, 20, 30)
    followed.study["store"] = "fresh"
    followed.make_tables()
    assert set(kept["scores"]["checkpoint"]) == {"checkpoint-10", "checkpoint-20", "checkpoint-30", "untrained"}
    for name, rows in kept.items():
        pd.testing.assert_frame_equal(rows, table(followed, name), check_exact=True)


def test_clean_spares_what_cannot_be_made_again_even_if_the_study_has_changed(followed):
    followed.train(10, 20)
    before = followed.run_here()
    followed.delete(10)
    followed.study["pooling"] = "last"
    assert "deleted weights of step 10" in followed.warnings()
    assert main(["clean", str(followed.save()), "--delete"]) == 0
    assert len(list(followed.store.glob("cells/*/*"))) == 1
    del followed.study["pooling"]
    assert_same_scores(followed.run_here(), before)


def test_new_work_runs_on_stored_vectors_and_is_skipped_where_it_needs_the_weights(followed):
    followed.train(10, 20, 30, 40)
    followed.run_here()
    followed.delete(10, 30)
    followed.study |= {"tasks": [task("a"), task("b")], "seeds": [0, 1], "analyses": ["drift"]}
    warning = "skipped the work that needs the deleted weights of steps 10 and 30"
    assert warning in followed.warnings()
    assert warning in followed.make_tables()
    assert followed.scores().groupby(["task", "seed"])["step"].agg(set).to_dict() == {
        **dict.fromkeys([("a", 0), ("a", 1)], frozenset({10, 20, 30, 40})),
        **dict.fromkeys([("b", 0), ("b", 1)], frozenset({20, 40})),
    }
    # Step 20 must not stand in for step 30.
    assert table(followed, "drift").groupby("task")["cka_previous"].count().to_dict() == {"a": 6, "b": 0}
    assert len(read_vectors("study.yaml", "run", "a", checkpoint=10)["labels"]) == 60
    assert not followed.plan().jobs


@pytest.mark.slow
def test_a_report_is_made_of_curves_with_gaps(followed):
    followed.study["keep_embeddings"] = False
    followed.train(10, 20, 30)
    followed.run_here()
    followed.delete(10, 30)
    followed.study |= {"tasks": [task("a"), task("b")], "layers": "all", "seeds": [0, 1], "analyses": ["drift"]}
    followed.make_tables()
    layers = followed.scores().query("task == 'a'").groupby("step")["layer"].agg(set)
    assert layers.to_dict() == {10: {1, 3}, 20: {0, 1, 2, 3}, 30: {1, 3}}
    write_results.figures(followed.resolved(), followed.results)
    write_results.report(followed.resolved(), followed.results)
    assert "deleted weights of steps 10 and 30" in (followed.results / "report.html").read_text()


@pytest.mark.parametrize(("rule", "steps"), [("extract", {20}), ("probe", {10, 20})])
def test_forcing_keeps_what_it_cannot_compute_again(followed, rule, steps):
    followed.train(10, 20)
    before = followed.run_here()
    followed.delete(10)
    plan = followed.plan(forced=[rule])
    assert {product.checkpoint.step for product in plan.missing.products if product.rule == rule} == steps
    assert_same_scores(followed.run_plan(plan), before)


def test_exclude_and_a_list_of_steps_apply_to_deleted_steps(followed):
    followed.train(10, 20, 30)
    followed.run_here()
    followed.delete(10, 20)
    for checkpoints, steps in [({"exclude": [10]}, [20, 30]), ({"exclude": ["checkpoint-20"]}, [10, 30]), ([10], [10])]:
        followed.study["models"] = [{"name": "run", "source": "run", "checkpoints": checkpoints}]
        assert followed.steps() == steps
        assert not followed.warnings()
    followed.study["models"][0]["checkpoints"] = [10, 15]
    with pytest.raises(ProbesweepError, match=r"no checkpoint of step 15. It has: \[10, 20, 30\]"):
        followed.plan()


@WITH_AND_WITHOUT_LOGS
def test_a_step_that_is_written_again_replaces_the_old_one_and_what_followed_it(followed, logs):
    followed.train(10, 20, 30, 40, logs=logs)
    before = followed.run_here().set_index(["step", "layer"])["codelength"]
    followed.delete(10, 40)
    followed.train(30, restarted_at=20, logs=logs)
    for _ in range(2):
        assert "other weights have replaced those of step 30" in followed.warnings()
        assert "left out step 40, from before the run in run was restarted" in followed.warnings()
        after = followed.run_here().set_index(["step", "layer"])["codelength"]
    assert list(after.index.unique("step")) == [10, 20, 30]
    assert after[[10, 20]].equals(before[[10, 20]])
    assert (after[30] != before[30]).all()


@pytest.mark.parametrize(
    ("steps", "options"),
    [
        ([40], {}),  # only the losses tell
        ([20], {"logs": False}),  # the same step with other weights
        ([15, 45], {"logs": False}),  # a step from before the end of the old run
        ([40], {"logs": False, "num_hidden_layers": 4}),
    ],
)
def test_another_run_in_the_same_folder_starts_a_curve_of_its_own(followed, steps, options):
    followed.train(10, 20, 30)
    old = followed.run_here()
    followed.delete(10)
    followed.run_folder.rename("moved")
    followed.train(*steps, seed=1, **options)
    assert followed.steps() == steps
    assert "from before the run in run was restarted or replaced" in followed.make_tables()
    assert (table(followed, "training_loss")["loss"] > 100 / table(followed, "training_loss")["step"]).all()

    main(["clean", str(followed.save()), "--delete"])
    followed.study["models"] = [{"name": "run", "source": "moved"}]
    assert not followed.plan().jobs
    assert_same_scores(followed.run_here(), old)


def test_a_run_that_is_moved_or_copied_whole_keeps_its_history_and_a_copy_of_a_checkpoint_gets_none(followed):
    def steps_in(folder):
        return [checkpoint.step for checkpoint in followed.resolved(models=[folder]).checkpoints]

    followed.train(10, 20, 30)
    followed.run_here()
    followed.delete(10)
    shutil.copytree(followed.checkpoint(20), "copy/checkpoint-20")
    assert steps_in("copy") == [20]
    shutil.copytree(followed.checkpoint(30), "copy/checkpoint-30")
    assert steps_in("copy") == [10, 20, 30]
    followed.delete(20, 30)
    assert steps_in("copy") == [10, 20, 30]


def test_a_run_keeps_its_history_when_another_that_began_alike_takes_its_folder(followed):
    followed.train(10, 20, 30)
    old = followed.run_here()
    followed.delete(10, 20)
    followed.run_folder.rename("first")
    followed.train(10, restarted_at=5)
    assert followed.steps() == [10]
    main(["clean", str(followed.save()), "--delete"])
    assert_same_scores(followed.run_here(models=[{"name": "run", "source": "first"}]), old)


def test_clean_spares_deleted_steps_and_their_control_though_no_study_has_the_run(followed):
    followed.train(10, 20)
    before = followed.run_here(controls=["untrained"])
    followed.delete(10, 20)
    tiny.save_model(followed.folder / "other")
    followed.study["models"] = ["other"]
    followed.run_here()
    main(["clean", str(followed.save()), "--delete"])
    assert_same_scores(followed.run_here(models=["run"], controls=["untrained"]), before)


def test_a_checkpoint_that_is_being_written_over_is_left_for_next_time(followed):
    followed.train(10, 20, 30, 40)
    followed.run_here()
    followed.train(20, restarted_at=10)
    assert followed.steps() == [10, 20]
    followed.train(30, restarted_at=10)
    assert followed.steps() == [10, 20, 30]
    followed.delete(20)
    # The Trainer writes its state last.
    tiny.save_model(followed.checkpoint(40), seed=540)
    assert "step 40 is left for next time" in followed.warnings()
    assert [waiting.step for waiting in Holder(followed.save()).poll()] == [10, 30]
    assert followed.steps() == [10, 20, 30]
    # The run is killed, and the folder stays like this.
    for path in [followed.checkpoint(40), *followed.checkpoint(40).iterdir()]:
        os.utime(path, (path.stat().st_mtime - 120,) * 2)
    assert "step 40 is left for next time" in followed.warnings()
    followed.train(40, restarted_at=10)
    assert followed.steps() == [10, 20, 30, 40]


def test_a_new_checkpoint_whose_state_was_written_first_is_held_at_once(followed):
    followed.train(10)
    os.utime(followed.checkpoint(10) / "trainer_state.json", (time.time() - 5,) * 2)
    assert [waiting.is_held() for waiting in Holder(followed.save()).poll()] == [True]


def test_clean_spares_the_results_of_weights_that_were_written_over_since_the_last_run(followed):
    followed.train(10, 20)
    followed.run_here()
    cells = set(followed.store.glob("cells/*/*"))
    followed.train(10, 20, seed=1)
    main(["clean", str(followed.save()), "--delete"])
    assert set(followed.store.glob("cells/*/*")) == cells


def test_a_copy_of_an_early_checkpoint_does_not_get_an_abandoned_branch(followed):
    followed.train(10, 20, 30)
    followed.run_here()
    followed.train(20, restarted_at=10)
    followed.run_here()
    shutil.copytree(followed.checkpoint(10), "best/checkpoint-10")
    assert [checkpoint.step for checkpoint in followed.resolved(models=["best"]).checkpoints] == [10]


@pytest.mark.parametrize("second", ["second", "b", "scratch"])
def test_a_run_that_is_moved_twice_takes_its_latest_history(followed, second):
    followed.train(10, 20)
    followed.run_here()
    followed.run_folder = followed.run_folder.rename(second)
    followed.train(30, 40)
    followed.run_here(models=[second])
    followed.delete(20, 30)
    followed.run_folder.rename("third")
    assert [checkpoint.step for checkpoint in followed.resolved(models=["third"]).checkpoints] == [10, 20, 30, 40]


def test_a_restarted_runs_half_written_step_between_the_old_ones_is_left_for_next_time(followed):
    followed.train(10, 20, 30)
    followed.run_here()
    followed.checkpoint(15).mkdir()
    assert "step 15 is left for next time" in followed.warnings()


def test_runs_that_have_logged_no_loss_are_told_apart_by_their_arguments(followed):
    def train(steps, arguments, seed):
        for step in steps:
            followed.train(step, seed=seed, logs=False)
            (followed.checkpoint(step) / "training_args.bin").write_text(arguments)

    train([4, 8], "seed 0", 0)
    train([12], "seed 0, resumed for longer", 0)
    assert followed.steps() == [4, 8, 12]
    train([3, 6], "seed 1", 1)
    assert followed.steps() == [3, 6]
    assert "left out steps 4, 8 and 12, from another run" in followed.warnings()


def test_listed_steps_are_kept_whatever_their_logs_and_times_and_must_be_whole(followed):
    followed.train(30, seed=1)
    followed.train(10, 20)
    followed.study["models"] = [{"name": "run", "source": "run", "checkpoints": [10, 20, 30]}]
    assert followed.steps() == [10, 20, 30]
    assert "kept steps 10 and 20, which the study lists" in followed.warnings()
    os.truncate(followed.checkpoint(30) / "model.safetensors", 100)
    make_over_a_minute_old(followed.checkpoint(30))
    with pytest.raises(ProbesweepError, match="is truncated"):
        followed.plan()


def test_the_checkpoints_that_an_earlier_run_left_lying_are_not_joined_to_the_new_run(followed):
    followed.train(10, 20, 30)
    followed.run_here()
    followed.delete(10)
    followed.train(15, seed=1)
    assert "left out steps 20 and 30, from another run than step 15" in followed.warnings()
    assert followed.steps() == [15]
    followed.train(20, seed=1)
    assert followed.steps() == [15, 20]


@WITH_AND_WITHOUT_LOGS
def test_a_join_that_nothing_confirms_gets_a_warning_that_stays(followed, logs):
    followed.train(10, logs=logs)
    followed.run_here()
    followed.delete(10)
    followed.train(20, logs=logs)
    assert followed.steps() == [10, 20]
    assert ("nothing shows that the same run went on after step 10" in followed.warnings()) != logs


def test_the_final_model_stands_for_the_run_if_it_is_one_of_its_checkpoints_or_continues_its_log(followed):
    followed.train(10, 20)
    followed.run_here()
    shutil.copytree(followed.checkpoint(20), followed.run_folder, dirs_exist_ok=True)
    followed.delete(10, 20)
    assert followed.steps() == [10, 20]
    tiny.save_model(followed.run_folder, seed=7)
    (followed.run_folder / "trainer_state.json").unlink()
    assert set(followed.run_here()["checkpoint"]) == {"run"}
    assert "left out steps 10 and 20, because run now holds another model" in followed.warnings()
    (followed.run_folder / "trainer_state.json").write_text(json.dumps({"log_history": logged_losses(25)}))
    assert followed.steps() == [10, 20]


def test_a_change_to_the_tokenizer_in_the_runs_folder_loses_no_step(followed):
    followed.train(10, 20, tokenizer=False)
    tiny.save_tokenizer(followed.run_folder)
    before = followed.run_here()
    followed.delete(10)
    # The Trainer's final model brings a config.json, which counts as one of the tokenizer's files.
    shutil.copytree(followed.checkpoint(20), followed.run_folder, dirs_exist_ok=True)
    assert "the tokenizer's files have changed since they were used for step 10" in followed.warnings()
    assert followed.run_here()["codelength"].equals(before["codelength"])

    tiny.save_tokenizer(followed.folder / "other", special_tokens=True)
    followed.study["models"] = [{"name": "run", "source": "run", "tokenizer": "other"}]
    assert followed.steps() == [20]
    assert "left out step 10" in followed.warnings()


def test_deleted_adapters_stay_in_the_tables(followed):
    model = saved.with_head()
    base = saved.save(model, followed.folder / "base")
    followed.study["controls"] = ["untrained"]
    for step in (10, 20):
        saved.save_adapter(model, base, followed.checkpoint(step), seed=step)
    before = followed.run_here()
    followed.delete(10)
    followed.checkpoint(30).mkdir()
    shutil.copy(followed.checkpoint(20) / "adapter_config.json", followed.checkpoint(30))
    assert "step 30 is left for next time" in followed.warnings()
    assert_same_scores(followed.run_here(), before)


def test_studies_that_share_a_store_share_the_history_and_do_not_overwrite_it(followed):
    followed.train(10, 20)
    first = followed.plan()
    followed.train(30)
    followed.run_here(name="second", pooling="last")
    followed.run_plan(first)
    followed.train(40)
    followed.delete(10, 20, 30)
    assert set(followed.run_here(name="third", pooling="last")["step"]) == {10, 20, 30, 40}
    followed.study["models"] = [{"name": "renamed", "source": "run"}]
    assert followed.steps() == [10, 20, 40]


def test_a_copy_of_a_deleted_checkpoint_does_the_new_work_for_both(followed):
    followed.train(10, 20)
    followed.run_here()
    followed.checkpoint(10).rename("best")
    followed.study |= {"models": ["run", "best"], "tasks": [task("b")]}
    assert followed.run_here().groupby("model")["step"].agg(set).to_dict() == {"run": {10, 20}, "best": {10}}


def test_a_pin_checks_deleted_steps_and_names_those_that_nothing_has(followed):
    followed.train(10, 20)
    followed.make_tables()
    followed.study["pin"] = str(shutil.copy(followed.results / "provenance.json", "pinned.json"))
    followed.delete(10)
    assert followed.steps() == [10, 20]
    assert not followed.warnings()
    assert "the pinned run also had step 10" in followed.resolved(store="elsewhere").warnings[0]
    followed.train(20, seed=1)
    with pytest.raises(ProbesweepError, match="not the pinned ones"):
        followed.plan()


def test_a_damaged_history_is_an_error_and_not_a_shorter_curve(followed):
    followed.train(10)
    followed.run_here()
    (history,) = followed.store.glob("histories/*")
    history.write_text(history.read_text()[:50])
    with pytest.raises(ProbesweepError, match=r"the history of .*run, is damaged"):
        followed.plan()


def test_every_state_on_the_way_to_a_saved_checkpoint_is_left_for_next_time(followed):
    followed.train(10, 20)
    whole = followed.checkpoint(20).rename("whole")
    followed.checkpoint(20).mkdir()
    for name in ("config.json", "model.safetensors", "tokenizer_config.json", "tokenizer.json", "trainer_state.json"):
        content = (whole / name).read_bytes()
        for part in (b"", content[: len(content) // 2], content):
            assert [checkpoint.step for checkpoint in followed.resolved().checkpoints] == [10]
            assert "step 20 is left for next time" in followed.warnings()
            (followed.checkpoint(20) / name).write_bytes(part)
    assert followed.steps() == [10, 20]


def test_a_bin_file_that_is_cut_short_is_left_for_next_time(followed):
    import torch

    followed.train(10, 20)
    (followed.checkpoint(20) / "model.safetensors").unlink()
    torch.save(tiny.make_model(20).state_dict(), path := followed.checkpoint(20) / "pytorch_model.bin")
    assert not followed.warnings()
    os.truncate(path, path.stat().st_size // 2)
    assert "pytorch_model.bin is truncated" in followed.warnings()


def test_a_model_without_a_trainer_state_is_probed_once_its_files_are_at_rest(followed):
    followed.train(10, 20)
    (followed.checkpoint(20) / "trainer_state.json").unlink()
    assert followed.steps() == [10]
    make_over_a_minute_old(followed.checkpoint(20))
    assert followed.steps() == [10, 20]


@pytest.mark.parametrize("steps", [(10, 20), (10,)])
def test_a_broken_checkpoint_is_an_error_if_it_is_an_older_one_or_the_only_one(followed, steps):
    followed.train(*steps)
    os.truncate(followed.checkpoint(10) / "model.safetensors", 100)
    with pytest.raises(ProbesweepError, match=r"checkpoint-10/model\.safetensors is truncated"):
        followed.plan()


def test_a_checkpoint_that_vanishes_after_planning_is_skipped_and_the_others_finish(followed):
    followed.study["analyses"] = ["drift"]
    followed.train(10, 20, 30)
    plan = followed.plan()
    followed.delete(20)
    assert set(followed.run_plan(plan)["step"]) == {10, 30}
    collected = collect(plan.resolved)
    assert collected.warnings == ["model 'run': skipped the work that needs the deleted weights of step 20."]
    assert "left out step 20, whose weights were deleted before they were probed" in followed.make_tables()
    pd.testing.assert_frame_equal(collected.tables["drift"].to_pandas(), table(followed, "drift"), check_dtype=False)


def test_a_probe_that_has_not_run_is_not_blamed_on_deleted_weights(followed):
    followed.train(10, 20)
    followed.run_here()
    followed.delete(10)
    with pytest.raises(ProbesweepError, match=r"cells that are missing \(run checkpoint-10"):
        collect(followed.resolved(seeds=[0, 1]))
