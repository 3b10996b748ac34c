import json
import os
import signal
import subprocess

import pandas as pd
import psutil
import pyarrow.parquet as pq
import pytest

from probesweep import ProbesweepError
from support.project import task, wait_for

# Stops a job for good with half of its second file of vectors written.
DIE_MID_WRITE = """
import os, signal, sys
if any(argument.startswith("extract/") for argument in sys.orig_argv):
    import safetensors.numpy
    save, saved = safetensors.numpy.save_file, []
    def save_and_die(tensors, path, metadata):
        save(tensors, path, metadata)
        saved.append(path)
        if len(saved) == 2:
            os.truncate(path, os.path.getsize(path) // 2)
            os.kill(os.getpid(), signal.SIGKILL)
    safetensors.numpy.save_file = save_and_die
"""


def halve(path):
    os.truncate(path, path.stat().st_size // 2)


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
    assert run.work == (1, 2)
    assert run.output.count("embedded") == 1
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
    assert finished.run().work == (0, lost)
    finished.assert_equals_a_fresh_run(tmp_path / "fresh")


def test_a_live_run_keeps_its_lock(finished):
    finished.study["seeds"] = [0, 1]
    process = finished.start_snakemake()
    wait_for(lambda: list(finished.folder.glob(".snakemake/probesweep/launches/*/config.json")))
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
        ["mount", "-t", "tmpfs", "-o", "size=40k", "tmpfs", project.store], capture_output=True
    ).returncode:
        pytest.skip("needs the right to mount a small file system")
    try:
        assert "No space left for" in project.run(ok=False).output
        assert not list(project.store.rglob(".unfinished*"))
        subprocess.run(["mount", "-o", "remount,size=10m", project.store], check=True)
        assert project.run().output.count("embedded") == 1
        project.assert_equals_a_fresh_run(tmp_path / "fresh")
    finally:
        subprocess.run(["umount", "--lazy", project.store], check=True)


def test_truncated_files_are_remade_and_nothing_else(finished):
    expected = finished.scores()
    cell = next(finished.store.glob("cells/*/*.parquet"))
    name = cell.name.split(".")[0]
    for path in (
        cell,
        finished.store / "embeddings" / cell.parent.name / f"{name}.safetensors",
        finished.store / "tasks" / f"{name}.json",
    ):
        halve(path)
    run = finished.run()
    assert (run.work, run.output.count("embedded")) == ((1, 1), 1)
    halve(finished.results / "scores.parquet")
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
    assert project.run_here().equals(project.run_here(store=str(project.folder / "fresh")))


def test_one_bad_checkpoint_leaves_the_others_and_partial_results(finished):
    halve(finished.folder / "other/model.safetensors")
    finished.study["tasks"].append(task("c"))
    run = finished.run(ok=False)
    assert run.work == (1, 1)
    assert "Failed: extract/other/other: Cannot load the model" in run.output

    finished.cli("partial", "study.yaml")
    folder = finished.results / "partial"
    assert set(pd.read_parquet(folder / "scores.parquet").model) == {"run"}
    assert pq.read_schema(folder / "scores.parquet").metadata[b"probesweep_partial"] == b"true"
    assert json.loads((folder / "provenance.json").read_text())["missing"] == ["other other: 6 cells"]
    assert "partial" in (folder / "report.html").read_text().lower()
    assert list(folder.glob("figures/*.png"))


def test_weights_replaced_after_the_launch_are_refused(project):
    from probesweep.commands import extract
    from support import tiny

    plan = project.plan()
    tiny.save_model(project.folder / "other", seed=50)
    with pytest.raises(ProbesweepError, match="changed after this run was launched"):
        extract.run(plan, plan.jobs["extract/other/other"], 1)
    assert not project.stored()
