"""The workflow as someone who knows Snakemake would use it."""

import io
import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
import yaml

from support.project import Project, assert_same_scores, task

STAGES = {"extract", "probe", "tables", "figures", "report", "all"}


def printed(project, *arguments):
    process = project.start_snakemake(*arguments, stderr=subprocess.DEVNULL)
    return project.finish(process).output


def rules_in(graph):
    return set(re.findall(r'label = "(\w+)', graph))


def test_the_graph_has_the_missing_work_and_no_job_of_an_earlier_run(finished):
    finished.run()
    assert rules_in(printed(finished, "--rulegraph")) == STAGES - {"extract", "probe"}
    assert rules_in(printed(finished, "--forceall", "--rulegraph")) == STAGES
    assert "Nothing to be done" in finished.run().output
    finished.study["tasks"] = [task("b"), task("c")]
    assert printed(finished, "--dag").count('label = "probe') == 1
    assert "changed     tasks added: c; tasks removed: a" in finished.run().output

    summary = pd.read_csv(io.StringIO(printed(finished, "tables", "--summary")), sep="\t")
    assert set(summary.plan) == {"no update"}
    assert all((finished.folder / path).exists() for path in summary.output_file)


def test_scores_are_stored_once_and_the_tables_read_only_the_listed_files(finished):
    before = finished.scores()
    assert sum(len(pd.read_parquet(path)) for path in finished.store.rglob("*.parquet")) == len(before)
    assert finished.run("tables", "--forcerun", "tables").jobs == {"tables": 1}
    assert_same_scores(finished.scores(), before)

    command = (finished.results / "logs/tables.log").read_text().splitlines()[0]
    cell_list = finished.folder / re.search(r"--cells (\S+)", command)[1]
    listed = json.loads(cell_list.read_text())
    listed["stored"].popitem()
    cell_list.write_text(json.dumps(listed))
    assert "cells that are missing" in finished.finish(finished.start("sh", "-c", command), ok=False).output


@pytest.mark.parametrize(("rule", "work"), [("probe", (0, 8)), ("extract", (4, 8))])
def test_a_forced_rule_is_computed_again(rule, work, finished):
    scores, before = finished.scores(), finished.stored()
    assert finished.run("tables", "--forcerun", rule).work == work
    redone = {path.parts[0] for path, state in finished.stored().items() if state != before[path]}
    assert redone == ({"cells", "embeddings"} if rule == "extract" else {"cells"})
    assert_same_scores(finished.scores(), scores)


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

    # The flags also take what release 0.2 gave them: the stored vectors, and the folder of the runs.
    vectors = next(finished.store.rglob("*.safetensors"))
    paste(f"{commands[1]} --vectors {shlex.join(map(str, [vectors, vectors.parent]))}")
    (finished.results / "scores.parquet").unlink()
    paste(f"{commands[2]} --cells {shlex.quote(str(finished.store / 'runs'))}")
    assert_same_scores(finished.scores(), scores)


def test_a_working_folder_of_the_first_release_still_runs(finished):
    shutil.copytree(Path(__file__).parents[1] / "stored/working-folder-0.1", finished.folder, dirs_exist_ok=True)
    finished.study["models"].append("third")
    assert finished.run("all").work == (2, 4)
    assert "Nothing to be done" in finished.run("all").output


def test_a_working_folder_and_store_of_release_0_2_reuse_their_vectors_and_give_the_same_scores(tmp_path):
    released = Path(__file__).parents[1] / "stored/working-folder-0.2"
    folder = shutil.copytree(released, tmp_path / "released", symlinks=True)
    project = Project(folder, yaml.safe_load((folder / "study.yaml").read_text()))
    before = project.stored()
    assert set(project.run().jobs) == {"probe", "tables"}
    assert before.items() <= project.stored().items()
    # Intervals, onsets, the CKA and the code of `logistic` have been corrected since.
    corrected = r"_low$|_high$|^fingerprint$|^cka_"
    for name in ("scores", "blocks", "folds", "pair_accuracy", "pair_scores", "geometry", "drift", "labels", "models"):
        then, now = (pd.read_parquet(top / f"results/released/{name}.parquet") for top in (released, folder))
        kept = [column for column in then if not re.search(corrected, column)]
        if "probe_kind" in then:
            then, now = (table[table["probe_kind"] != "logistic"] for table in (then, now))
        pd.testing.assert_frame_equal(now[kept], then[kept], obj=name, rtol=0.01)
