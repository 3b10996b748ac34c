"""The workflow as someone who knows Snakemake would use it."""

import io
import json
import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from probesweep import assets
from support.project import assert_same_scores, task

STAGES = {"extract", "probe", "tables", "figures", "report", "all"}


def printed(project, *arguments):
    process = project.start_snakemake(*arguments, stderr=subprocess.DEVNULL)
    return project.finish(process).output


def rules_in(graph):
    return set(re.findall(r'label = "(\w+)', graph))


def test_a_finished_run_has_every_stage_in_its_graph_and_a_true_summary(finished):
    finished.study["tasks"] = [task("b"), task("c")]
    assert "changed     tasks added: c; tasks removed: a" in finished.run().output
    assert rules_in(printed(finished, "--rulegraph")) == STAGES
    assert printed(finished, "--dag").count('label = "probe') == 2

    summary = pd.read_csv(io.StringIO(printed(finished, "tables", "--summary")), sep="\t")
    assert set(summary.rule) == {"extract", "probe", "tables"}
    assert set(summary.status) == {"ok"}
    assert set(summary.plan) == {"no update"}
    assert all((finished.folder / path).exists() for path in summary.output_file)


def test_the_tables_hold_what_the_probe_jobs_wrote(finished):
    written = pd.concat(map(pd.read_parquet, finished.store.glob("runs/*/*/cells/**/*.parquet")))
    assert sorted(written.codelength) == sorted(finished.scores().codelength)
    # With the store's own cells unreadable, the outputs alone must do.
    for path in finished.store.glob("cells/*/*"):
        path.write_bytes(b"not Parquet at all, but for its end: PAR1")
    before = finished.scores()
    assert finished.run("tables", "--forcerun", "tables").jobs == {"tables": 1}
    assert_same_scores(finished.scores(), before)


@pytest.mark.parametrize(("rule", "work"), [("probe", (0, 8)), ("extract", (4, 8))])
def test_a_forced_rule_is_computed_again(rule, work, finished):
    scores, before = finished.scores(), finished.stored()
    assert finished.run("tables", "--forcerun", rule).work == work
    redone = {path.parts[0] for path, state in finished.stored().items() if state != before[path]}
    assert redone == ({"cells", "embeddings"} if rule == "extract" else {"cells"})
    assert_same_scores(finished.scores(), scores)
    assert rules_in(printed(finished, "--rulegraph")) == STAGES


def test_a_table_or_a_figure_can_be_the_target(finished):
    finished.study["probes"] = ["ridge", "cv-simple"]
    assert finished.run("results/study/comparison.md").work == (0, 8)
    assert finished.run("results/study/figures/layer_profile-ridge.svg").jobs == {"figure": 1}
    assert finished.run("results/study/figures/comparison.csv").jobs == {"figure": 1}
    assert {path.name for path in finished.results.glob("figures/*")} == {"layer_profile-ridge.svg", "comparison.csv"}
    assert "layer_profile-ridge" in finished.run("results/study/figures/nothing.png", ok=False).output
    assert finished.run("all").jobs == {"figures": 1, "report": 1, "all": 1}


def test_a_logged_command_works_after_the_run_and_fails_when_it_should(finished):
    finished.study["models"].append("third")
    finished.run()
    logs = [next(finished.results.glob(f"logs/{rule}/third/**/*.log")) for rule in ("extract", "probe")]
    commands = [log.read_text().splitlines()[0] for log in [*logs, finished.results / "logs/tables.log"]]
    assert [Path(command.split()[0]).name for command in commands] == ["probesweep"] * 3
    scores = finished.scores()
    for kind in ("embeddings", "cells"):
        for path in json.loads((finished.results / "provenance.json").read_text())["checkpoints"][-1:]:
            shutil.rmtree(finished.store / kind / path["encoder"])
    (finished.results / "scores.parquet").unlink()

    def paste(command, ok=True):
        return finished.finish(finished.start("sh", "-c", command), ok)

    assert "missing or cut short" in paste(commands[1], ok=False).output
    assert [paste(command).work for command in commands] == [(2, 0), (0, 4), (0, 0)]
    assert_same_scores(finished.scores(), scores)


def test_an_extract_job_records_its_share_of_time_in_the_model(finished):
    timings = [json.loads(path.read_text()) for path in finished.store.glob("runs/*/*/vectors/*/*/timing.json")]
    assert len(timings) == 1
    assert all(0 < t["model_seconds"] < t["seconds"] and 0 < t["share"] < 0.9 for t in timings)


def test_a_working_folder_of_the_first_release_still_runs(finished):
    shutil.copytree(Path(__file__).parents[1] / "stored/working-folder-0.1", finished.folder, dirs_exist_ok=True)
    finished.study["models"].append("third")
    assert finished.run("all").work == (2, 4)
    assert "Nothing to be done" in finished.run("all").output


def test_the_rules_use_nothing_private_of_snakemake():
    source = "\n".join(path.read_text() for path in (assets.WORKFLOW / "rules").iterdir())
    assert not re.findall(r"\._[a-z]\w*|scheduler|setattr", source)
