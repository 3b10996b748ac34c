"""What a run prints."""

import re
from pathlib import Path

import pytest

from probesweep.schedule.progress import Progress, seconds_left


def test_a_first_small_run_is_brief_and_ends_with_its_findings(project):
    project.verbose = False
    project.study["models"][1]["max_length"] = 6
    project.study["analyses"] = ["pair_accuracy"]
    output = project.run("all").output
    lines = output.splitlines()
    assert len(lines) <= 50, output
    assert not re.search("[0-9a-f]{24}", output)
    assert re.search(r"^extract +1$", output, re.M)
    assert re.search(r"0 of \d compute jobs done; about .* left", output)
    # One warning is known before any job, and the other only from the jobs.
    assert output.count("pair_accuracy needs a task of minimal pairs") == 1
    assert output.count("texts of task 'a' were truncated") == 1
    assert (project.results / "findings.txt").read_text().splitlines()[0] in output
    assert lines[-1].startswith("Report: results/study/report.html")
    assert "probesweep extract" in next(project.results.glob("logs/extract/*/*.log")).read_text()
    assert "localrule extract" in next(project.folder.glob(".snakemake/log/*")).read_text()


def test_verbose_shows_each_job(finished):
    finished.verbose = False
    finished.study["seeds"] = [1]
    run = finished.run("tables", "--verbose")
    assert (run.jobs["probe"], run.work) == (1, (0, 8))


def test_the_time_left_follows_the_estimate_at_first_and_the_pace_later():
    assert seconds_left(expected=100, share_done=0, elapsed=0) == 100
    assert seconds_left(expected=100, share_done=0.5, elapsed=50) == 50
    # Ten times as slow as estimated, so 100 seconds are left.
    assert seconds_left(expected=100, share_done=0.9, elapsed=900) == pytest.approx(100, rel=0.1)


def test_progress_counts_the_jobs_whose_outputs_exist(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    plan = project.plan()
    progress = Progress(plan, on_cluster=False, show=print)
    lines = [progress.line()]
    for job in plan.jobs:
        (output := Path(plan.graph.output(job))).parent.mkdir(parents=True)
        output.touch()
        lines.append(progress.line())
    assert [line.split(" compute")[0] for line in lines] == ["0 of 2", "1 of 2", "2 of 2"]
    assert lines[-1].endswith("making the tables, figures and report.")
