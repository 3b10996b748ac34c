"""`probesweep watch`. All but the last two tests run a round's jobs in this process, without Snakemake."""

import errno
import os
import shutil
import signal
import sys
import time
from pathlib import Path
from threading import Event, Thread

import pandas as pd
import psutil
import pytest
import transformers

from probesweep import ProbesweepError
from probesweep.cli import main
from probesweep.schedule import controllers
from probesweep.store.layout import size_of
from probesweep.watch.watcher import Watcher
from support import tiny
from support.live_run import files_in, make_trainer, tensorboard_curves
from support.project import assert_same_scores, wait_for


class WatcherInThisProcess(Watcher):
    def __init__(self, project, until_step=None):
        super().__init__(project.save(), 0.01, until_step, [])
        self.project = project
        self.rounds = 0
        self.before_jobs = lambda: None

    def _run_snakemake(self):
        self.rounds += 1
        try:
            self.before_jobs()
            self.project.make_tables()
        except ProbesweepError:
            return False
        return True


def held_steps(project):
    return sorted(int(path.name.split("-")[1]) for path in project.store.glob("held/*/*/checkpoint-*"))


def refuse_links(*_):
    raise OSError(errno.EXDEV, "Invalid cross-device link")


@pytest.mark.parametrize("can_link", [True, False])
def test_a_checkpoint_is_held_until_it_is_probed_and_the_run_is_left_alone(followed, monkeypatch, can_link):
    if not can_link:
        monkeypatch.setattr(os, "link", refuse_links)
    followed.train(10, 20, tokenizer=False)
    tiny.save_tokenizer(followed.run_folder)
    (followed.checkpoint(10) / "optimizer.pt").write_bytes(b"large")
    expected = followed.run_here(store="fresh")
    before = files_in(followed.run_folder)
    watcher = WatcherInThisProcess(followed)
    watcher.holder.poll()
    assert files_in(followed.run_folder) == before
    (held,) = followed.store.glob("held/*/*/checkpoint-10")
    assert (held / "model.safetensors").samefile(followed.checkpoint(10) / "model.safetensors") == can_link
    assert not (held / "optimizer.pt").exists()

    followed.delete(10)
    watcher.tick()
    assert_same_scores(pd.read_parquet(followed.results / "scores.parquet"), expected)
    assert not held_steps(followed)
    assert not WatcherInThisProcess(followed).holder.poll()


def test_only_a_complete_new_checkpoint_or_an_edit_starts_a_round_and_old_steps_cost_nothing(followed):
    watcher = WatcherInThisProcess(followed, until_step=25)
    followed.checkpoint(10).mkdir()
    assert (watcher.tick(), watcher.rounds) == (False, 0)
    followed.train(10, 20)
    (followed.checkpoint(20) / "trainer_state.json").unlink()
    assert (watcher.tick(), watcher.tick(), watcher.rounds) == (False, False, 1)
    assert not held_steps(followed)

    stored = followed.stored()
    followed.train(20)
    followed.delete(10)
    assert (watcher.tick(), watcher.tick(), watcher.rounds) == (False, False, 2)
    assert stored.items() < followed.stored().items()
    followed.study["seeds"] = [1]
    followed.save()
    assert (watcher.tick(), watcher.rounds) == (False, 3)
    followed.train(30)
    assert watcher.tick()
    assert set(followed.scores()["step"]) == {10, 20, 30}


def test_an_idle_poll_of_many_checkpoints_takes_a_fraction_of_a_cpu_second(followed):
    followed.train(10)
    for step in range(20, 501, 10):
        shutil.copytree(followed.checkpoint(10), followed.checkpoint(step))
    watcher = WatcherInThisProcess(followed)
    waiting = watcher.holder.poll()
    watcher.holder.runs[0].release(waiting)
    started = time.process_time()
    assert (len(waiting), watcher.holder.poll()) == (50, [])
    assert time.process_time() - started < 0.2


def test_a_failed_round_is_tried_again_with_all_that_came_and_went_meanwhile(followed, caplog):
    followed.train(10)
    watcher = WatcherInThisProcess(followed, until_step=20)

    def fail_after_a_long_wait():
        followed.train(20)
        wait_for(lambda: held_steps(followed) == [10, 20])
        followed.delete(10, 20)
        raise ProbesweepError("The node failed.")

    watcher.before_jobs = fail_after_a_long_wait
    assert not watcher.tick()
    assert "The round failed" in caplog.text
    watcher.before_jobs = lambda: None
    # The second round fails too, and nothing new appears after it.
    Path("a.csv").rename("away.csv")
    assert not watcher.tick()
    Path("away.csv").rename("a.csv")
    wait_for(watcher.tick)
    assert (set(followed.scores()["step"]), watcher.rounds) == ({10, 20}, 3)


def test_a_step_that_is_written_again_while_it_is_held_is_probed_as_it_is_now(followed):
    followed.train(10, 20)
    watcher = WatcherInThisProcess(followed)
    watcher.holder.poll()
    followed.train(20, restarted_at=10)
    expected = followed.run_here(store="fresh")
    assert_same_scores(followed.run_here(), expected)
    watcher.holder.poll()
    followed.delete(20)
    watcher.tick()
    assert_same_scores(pd.read_parquet(followed.results / "scores.parquet"), expected)


def test_what_is_held_of_an_earlier_run_is_not_joined_to_the_next(followed):
    followed.train(30, logs=False)
    watcher = WatcherInThisProcess(followed)
    watcher.holder.poll()
    followed.delete(30)
    followed.train(10, seed=1, logs=False)
    watcher.tick()
    followed.train(40, seed=1, logs=False)
    watcher.tick()
    assert set(followed.scores()["step"]) == {10, 40}


def test_the_history_of_an_emptied_folder_does_not_end_the_watch_of_a_new_run(followed):
    followed.train(30)
    assert WatcherInThisProcess(followed, until_step=30).tick()
    followed.delete(30)
    assert not WatcherInThisProcess(followed, until_step=30).tick()


def test_a_round_with_nothing_to_do_makes_up_for_a_missed_export(followed, monkeypatch):
    followed.train(10)
    followed.study["export"] = {"tensorboard": "tb"}
    followed.make_tables()
    monkeypatch.setattr(followed, "make_tables", lambda: None)
    WatcherInThisProcess(followed).tick()
    assert [step for step, _ in tensorboard_curves("tb/study/run")["a/ridge/accuracy/last"]] == [10]


def test_held_files_and_the_work_together_stay_under_max_disk(followed, caplog):
    followed.train(10, 20, 30, 40, intermediate_size=512)
    size = size_of(followed.checkpoint(10))
    followed.study["max_disk"] = limit = int(3.1 * size)
    watcher = WatcherInThisProcess(followed)
    watcher.holder.poll()
    assert held_steps(followed) == [10, 20, 30]
    assert "checkpoint-40 is not held" in caplog.text
    followed.delete(10)

    def check_the_plan():
        assert held_steps(followed) == [10, 20]
        assert size_of(followed.store) + followed.plan().packing.kept_bytes <= limit

    watcher.before_jobs = check_the_plan
    watcher.tick()
    assert set(followed.scores()["step"]) == {10, 20, 30, 40}


def test_clean_spares_held_checkpoints_until_their_study_is_forgotten(followed):
    followed.train(10)
    WatcherInThisProcess(followed).holder.poll()
    followed.run_here()
    main(["clean", "study.yaml", "--delete"])
    assert held_steps(followed) == [10]
    followed.study["name"] = "another"
    main(["clean", str(followed.save()), "--delete"])
    assert not held_steps(followed)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--every", "0"], "--every takes a number of seconds above 0"),
        (["--", "--config", "store=elsewhere"], "cannot pass --config on"),
        (["--", "--cores", "1", "-n"], "cannot pass -n on"),
    ],
)
def test_wrong_arguments_are_refused(followed, capsys, arguments, message):
    assert main(["watch", str(followed.save()), *arguments]) == 2
    assert message in capsys.readouterr().err


def test_a_second_watcher_is_refused_and_a_signal_stops_the_first_with_its_round(followed):
    followed.train(10)
    first = followed.start("probesweep", "watch", "study.yaml")
    (snakemake,) = wait_for(psutil.Process(first.pid).children)
    assert "following this study already" in followed.cli("watch", "study.yaml", ok=False).output
    first.terminate()
    assert "Stopped." in followed.finish(first).output
    assert not snakemake.is_running()
    assert held_steps(followed) == [10]


@pytest.mark.slow
def test_a_real_trainer_that_keeps_two_checkpoints_is_followed_across_a_kill(followed):
    followed.study |= {"analyses": ["drift"], "export": {"tensorboard": "tb"}, "layers": [3]}
    report = followed.results / "report.html"
    watchers = []

    def start_watcher():
        command = ["probesweep", "watch", "study.yaml", "--every", "0.2", "--until-step", "12"]
        with Path("watch.log").open("a") as log:
            watchers.append(followed.start(*command, stdout=log))

    class Pace(transformers.TrainerCallback):
        """Each step takes no time, so training waits for the watcher to have seen each checkpoint."""

        def on_save(self, args, state, control, **_):
            step = state.global_step
            shutil.copytree(followed.checkpoint(step), f"all/checkpoint-{step}")
            if step == 2:
                wait_for(lambda: report.exists() and not held_steps(followed))
                reader.start()
            elif step == 10:
                start_watcher()  # This step was saved while no watcher ran.
            if step > 2:
                wait_for(lambda: step in held_steps(followed))
            if step == 8:
                (running,) = wait_for(controllers.running)
                os.killpg(watchers[0].pid, signal.SIGKILL)
                os.killpg(running["pid"], signal.SIGKILL)

    done = Event()
    report_was_whole = set()

    def keep_reading():
        while not done.wait(0.05):
            report_was_whole.add(report.exists() and report.read_bytes().rstrip().endswith(b"</html>"))

    reader = Thread(target=keep_reading, daemon=True)
    start_watcher()
    arguments = {"max_steps": 12, "save_steps": 2, "save_total_limit": 2, "eval_strategy": "steps", "eval_steps": 4}
    make_trainer(followed.run_folder, [Pace()], **arguments).train()
    try:
        assert watchers[1].wait(300) == 0
    finally:
        done.set()
        sys.stdout.write(Path("watch.log").read_text())

    assert sorted(path.name for path in followed.run_folder.glob("checkpoint-*")) == ["checkpoint-10", "checkpoint-12"]
    assert report_was_whole == {True}
    assert not held_steps(followed)
    assert (followed.results / "figures/training_loss-ridge.png").exists()
    fresh = followed.run_here(store="fresh", models=[{"name": "run", "source": "all"}])
    assert list(fresh["step"]) == [2, 4, 6, 8, 10, 12]
    assert_same_scores(pd.read_parquet(followed.results / "scores.parquet"), fresh)
    steps, values = zip(*tensorboard_curves("tb/study/run")["a/ridge/compression/last"], strict=True)
    assert (list(steps), values) == (list(fresh["step"]), pytest.approx(list(fresh["compression"]), rel=1e-6))
    assert "Nothing to be done" in followed.run("all", "--dry-run").output
