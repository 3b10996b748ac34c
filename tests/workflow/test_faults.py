import json
import os
import signal
import subprocess

import numpy as np
import pandas as pd
import psutil
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file, save_file

from probesweep import ProbesweepError
from probesweep.results.collect import collect
from support import tiny
from support.project import assert_same_scores, task, wait_for

# Stops a job for good with half of its second file of vectors written.
DIE_MID_WRITE = """
import glob, os, signal, sys
if "extract" in sys.orig_argv[:3]:
    sync = os.fsync
    def sync_or_die(descriptor):
        path = os.readlink(f"/proc/self/fd/{descriptor}")
        if path.endswith(".safetensors") and glob.glob(f"{os.path.dirname(path)}/*.safetensors"):
            os.truncate(path, os.path.getsize(path) // 2)
            os.kill(os.getpid(), signal.SIGKILL)
        sync(descriptor)
    os.fsync = sync_or_die
"""

DIE_AT_STEP_30 = """
import os, signal, sys
def die(event, arguments):
    if event == "open" and str(arguments[0]).endswith("checkpoint-30/config.json"):
        os.kill(os.getpid(), signal.SIGKILL)
if "extract" in sys.orig_argv[:3]:
    sys.addaudithook(die)
"""


def halve(path):
    os.truncate(path, path.stat().st_size // 2)


def break_weights(folder):
    tensors = load_file(folder / "model.safetensors")
    save_file({name: tensor * np.nan for name, tensor in tensors.items()}, folder / "model.safetensors")


def flip_a_bit(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 1
    path.write_bytes(content)


def test_a_job_killed_mid_write_loses_only_that_file(finished, tmp_path):
    finished.study["models"].append("third")
    finished.inject(DIE_MID_WRITE)
    before = finished.stored()
    finished.run(ok=False)
    assert len(finished.stored()) == len(before) + 1
    assert not (finished.results / "scores.parquet").exists()
    assert len(pd.read_parquet(finished.results / "previous/scores.parquet")) == 8

    finished.environment.clear()
    run = finished.run()
    assert run.work == (1, 4)
    finished.assert_equals_a_fresh_run(tmp_path / "fresh")


def test_the_run_after_snakemake_is_killed_needs_no_flags(finished, tmp_path):
    finished.study["seeds"] = [0, 1]
    before = len(finished.stored())
    process = finished.start_snakemake()
    wait_for(lambda: len(finished.stored()) > before)
    for victim in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
        if victim.is_running():
            victim.send_signal(signal.SIGKILL)
    finished.finish(process, ok=False)
    assert list((finished.folder / ".snakemake/locks").iterdir())
    lost = before + 4 - len(finished.stored())
    assert lost
    assert finished.run().work == (0, 2 * lost)
    finished.assert_equals_a_fresh_run(tmp_path / "fresh")


def test_a_live_run_keeps_its_lock(finished):
    finished.study["seeds"] = [0, 1]
    process = finished.start_snakemake()
    wait_for(finished.is_launched)
    process.send_signal(signal.SIGSTOP)
    try:
        assert "cannot be locked" in finished.run(ok=False).output
    finally:
        process.send_signal(signal.SIGCONT)
    finished.finish(process)


def test_a_full_disk_is_named_and_leaves_no_partial_file(project, tmp_path):
    project.study.update(models=["other"], store="small disk")
    project.store.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=100k", "tmpfs", project.store], capture_output=True
    ).returncode:
        pytest.skip("needs the right to mount a small file system")
    try:
        assert "No space left for" in project.run(ok=False).output
        assert not list(project.store.rglob(".unfinished*"))
        subprocess.run(["mount", "-o", "remount,size=10m", project.store], check=True)
        project.run()
        project.assert_equals_a_fresh_run(tmp_path / "fresh")
    finally:
        subprocess.run(["umount", "--lazy", project.store], check=True)


def test_truncated_files_are_remade_and_nothing_else(finished):
    expected = finished.scores()
    cell = next(finished.store.glob("cells/*/*.parquet"))
    name = cell.name.split(".")[0]
    (examples,) = [task.examples for task in finished.resolved().tasks if task.fingerprint == name]
    for path in (
        cell,
        finished.store / "embeddings" / cell.parent.name / f"{examples}.safetensors",
        finished.store / "tasks" / f"{name}.json",
    ):
        halve(path)
    run = finished.run()
    assert run.work == (1, 2)
    with (finished.results / "scores.parquet").open("r+b") as stream:
        stream.seek(100)
        stream.write(bytes(500))
    assert finished.run().jobs == {"tables": 1}
    pd.testing.assert_frame_equal(finished.scores(), expected)


def test_a_deleted_figure_or_exported_table_is_made_again(finished):
    finished.study.update(models=["other"], tasks=[task("a")], probes=["cv-simple"])
    finished.run("all")
    for path in (finished.results / "comparison.tex", next(finished.results.glob("figures/*.png"))):
        path.unlink()
        assert finished.run("all").work == (0, 0)
        assert path.exists()


@pytest.mark.parametrize("kind", ["cells", "embeddings"])
def test_a_flipped_bit_never_reaches_a_table(kind, project):
    project.study["layers"] = ["last"]
    project.run_here()
    path = next(project.store.glob(f"{kind}/*/*"))
    if kind == "cells":
        column = pq.read_metadata(path).row_group(0).column(3)
        flip_a_bit(path, column.data_page_offset + column.total_compressed_size - 2)
    else:
        flip_a_bit(path, -10)
    project.study["seeds"] = [0, 1]
    with pytest.raises(ProbesweepError, match="was damaged"):
        project.run_here()
    assert path.with_name(f"{path.name}.damaged").exists()
    assert project.run_here().equals(project.run_here(store=str(project.folder / "fresh")))


def test_a_damaged_file_that_two_models_share_is_named_and_remade(project):
    project.study.update(models=["other", {"name": "twin", "source": "other"}], tasks=[task("a")])
    scores = project.run_here()
    plan = project.plan()
    (path,) = project.store.glob("cells/*/*.parquet")
    flip_a_bit(path, 20)
    with pytest.raises(ProbesweepError, match="was damaged"):
        collect(plan.resolved, plan.missing.stored)
    assert_same_scores(project.run_here(), scores)


def test_one_bad_checkpoint_does_not_cost_the_others_in_its_job(finished):
    tiny.save_run(finished.folder / "run", [30, 40])
    break_weights(finished.folder / "run/checkpoint-30")
    finished.study["models"] = ["run"]
    run = finished.run(ok=False)
    assert (run.work, run.jobs["extract"]) == ((4, 8), 1)
    assert "Error in rule extract" in run.output
    assert "Failed: run checkpoint-30: The model gave NaN" in run.output

    (log,) = finished.results.glob("logs/extract/*/*.run-2.log")
    assert "gave NaN" in finished.finish(finished.start("sh", "-c", log.read_text().splitlines()[0]), ok=False).output

    finished.cli("partial", "study.yaml")
    folder = finished.results / "partial"
    assert set(pd.read_parquet(folder / "scores.parquet").step) == {10, 20, 40}
    assert pq.read_schema(folder / "scores.parquet").metadata[b"probesweep_partial"] == b"true"
    assert json.loads((folder / "provenance.json").read_text())["missing"] == ["run checkpoint-30: 4 cells"]
    assert "partial" in (folder / "report.html").read_text().lower()
    assert list(folder.glob("figures/*.png"))

    tiny.save_run(finished.folder / "run", [30])
    assert finished.run().work == (2, 4)
    finished.study["seeds"] = [1]
    assert finished.run().work == (0, 16)


def test_a_checkpoint_that_kills_its_job_is_named_and_taken_last(finished):
    tiny.save_run(finished.folder / "run", [30, 40])
    finished.study["models"] = ["run"]
    finished.inject(DIE_AT_STEP_30)
    run = finished.run("tables", "--retries", "1", ok=False)
    assert "run checkpoint-40: embedded" in run.output
    assert "Failed: run checkpoint-30: its job was killed" in run.output


def test_weights_replaced_after_the_launch_are_refused(project):
    project.study["models"] = ["other"]
    plan = project.plan()
    tiny.save_model(project.folder / "other", seed=50)
    with pytest.raises(ProbesweepError, match="changed after this run was launched"):
        project.run_plan(plan)
    assert not project.stored()


def test_a_read_only_store_that_holds_every_cell_gives_the_tables(finished):
    expected = finished.scores()
    if subprocess.run(["mount", "--bind", "-o", "ro", *[finished.store] * 2], capture_output=True).returncode:
        pytest.skip("needs the right to mount")
    try:
        finished.study["name"] = "a reader's"
        assert finished.run().jobs == {"tables": 1}
        assert_same_scores(finished.scores(), expected)
        finished.study["seeds"] = [1]
        output = finished.run(ok=False).output
        assert "Read-only file system" in output
        assert "Traceback" not in output
    finally:
        subprocess.run(["umount", "--lazy", finished.store], check=True)
