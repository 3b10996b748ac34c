import json
import os
import re
import subprocess
import sys
import time

import pandas as pd
import pyarrow.parquet as pq
import pytest

from probesweep import ProbesweepError, assets, scaffold
from probesweep.cli import main
from probesweep.schedule.launch import Launch
from support.project import task

# Reports each heavy import, and refuses to open a connection.
WATCH = """
import atexit, socket, sys
def refuse(*_):
    raise AssertionError("used the network")
socket.socket.connect = socket.getaddrinfo = refuse
who = "probe" if "probe" in sys.orig_argv[:3] else "other"
atexit.register(lambda: print(who, "imported", sorted({"torch", "pandas", "transformers"} & sys.modules.keys())))
"""


@pytest.fixture
def watched(finished):
    finished.inject(WATCH)
    return finished


def test_a_dry_run_of_the_papers_study_is_offline_and_light(watched):
    output = watched.finish(watched.start("snakemake", "--dry-run", "--quiet", "rules")).output
    jobs = {rule: int(count) for rule, count in re.findall(r"^(\w+) +(\d+)$", output, re.M)}
    assert 3 < jobs["extract"] < jobs["extract"] + jobs["probe"] <= 150
    # Snakemake's Slurm plugin imports pandas by itself, so the planner is also watched alone.
    assert "other imported ['pandas']" in output
    assert "other imported []" in watched.cli("plan").output
    assert not (watched.folder / "results/pythia-trajectories").exists()


def test_probe_jobs_import_no_torch(watched):
    watched.study.update(models=["other"], tasks=[task("a")], probes=["paper"], controls=["bag_of_words"])
    assert watched.run().output.count("probe imported ['pandas']") == 2


def test_plan_prints_what_a_run_prints_and_runs_nothing(finished):
    finished.study["seeds"] = [1]
    before = finished.stored()
    planned = finished.cli("plan", "study.yaml").output
    assert "changed     seeds: [0] to [1]" in planned
    assert "8 to run, of 8" in planned
    assert "0 extract, 1 probe" in planned
    assert finished.stored() == before
    assert "\n".join(planned.splitlines()[:5]) in finished.run().output


def test_a_mistake_gets_one_message_before_any_job(finished):
    finished.study["tasks"] = [task("a") | {"label": "grade"}]
    run = finished.run(ok=False)
    assert "task 'a'" in run.output
    assert "grade" in run.output
    assert "Traceback" not in run.output
    assert not run.jobs


def test_odd_names_stay_text_and_inside_results(finished):
    names = ["../../up", "=SUM(A1) $HOME `touch pwned`", '<b>it\'s "x"</b> {wild}', "名前"]
    finished.study.update(
        name="my $tudy 'é'",
        models=[{"name": names[0], "source": "other"}],
        tasks=[{"name": names[1], "file": "a.csv"}, {"name": names[2], "file": "b.csv"}],
        probes=[{"name": names[3], "kind": "cv"}],
    )
    outside = set(finished.folder.parent.rglob("*")) - set(finished.folder.glob("results/**/*"))
    finished.run("all")
    scores = finished.scores()
    assert {*scores.model, *scores.task, *scores.probe} == set(names)
    assert "<b>it" not in (finished.results / "report.html").read_text()
    made = {path.relative_to(finished.folder).parts[0] for path in set(finished.folder.parent.rglob("*")) - outside}
    assert made <= {"results", ".snakemake"}


def test_every_stored_file_has_a_format_version(finished):
    tables = list(finished.folder.glob("results/**/*.parquet"))
    records = list(finished.folder.glob("results/**/*.json"))
    assert len(tables) >= 11
    assert len(records) >= 4
    assert all(pq.read_schema(path).metadata[b"probesweep_format"] == b"2" for path in tables)
    assert all(json.loads(path.read_text())["probesweep_format"] == 2 for path in records)


def test_controls_and_their_rows(project):
    project.study.update(models=[{"name": "run", "source": "run"}], tasks=[task("a")], seeds=[0, 1])
    scores = project.run_here(controls=["shuffled_labels", "bag_of_words", "untrained"])
    assert scores.control.value_counts().to_dict() == {
        "none": 8,
        "shuffled_labels": 8,
        "untrained": 4,
        "bag_of_words": 2,
    }
    assert scores.query("control == 'bag_of_words'")[["model", "checkpoint", "layer"]].isna().all(axis=None)
    untrained = scores.query("control == 'untrained'")
    assert set(untrained.checkpoint) == {"untrained"}
    assert untrained.step.isna().all()
    assert scores.fingerprint.is_unique


def test_truncated_texts_are_counted_in_the_results(project):
    from probesweep.jobs.write_results import tables

    project.study.update(models=[{"name": "m", "source": "other", "max_length": 7}], tasks=[task("a")])
    project.run_here()
    tables(project.resolved(), project.results)
    too_long = sum(len(text.split()) > 7 for text in pd.read_csv(project.folder / "a.csv").text)
    assert pd.read_parquet(project.results / "models.parquet").truncated_texts.tolist() == [too_long]
    assert f"{too_long} texts of task 'a' were truncated to 7" in (project.results / "provenance.json").read_text()


def test_clean_deletes_only_what_no_study_needs(finished, monkeypatch, capsys):
    monkeypatch.chdir(finished.folder)
    mine = finished.store / "weights/my-model/model.safetensors"
    abandoned = next(finished.store.glob("embeddings/*")) / ".unfinished-1-x"
    for path in (mine, abandoned):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("x")
    os.utime(abandoned, (0, time.time() - 7200))
    finished.study.update(name="second", models=["other"], tasks=[task("a")])
    finished.save()
    before = finished.stored()

    assert main(["clean", "study.yaml", "--delete"]) == 0
    assert finished.stored() == before
    assert not abandoned.exists()
    assert main(["clean", "study.yaml", "--forget", "study"]) == 0
    assert "would delete 9" in capsys.readouterr().out
    assert finished.stored() == before
    assert main(["clean", "study.yaml", "--forget", "study", "--delete"]) == 0
    assert len(finished.stored()) == 2
    assert mine.exists()
    assert not finished.plan().jobs


def test_init_copies_the_config_and_overwrites_nothing(tmp_path):
    folder = tmp_path / "a b"
    assert scaffold.init(folder) == []
    assert (folder / "config.yaml").read_bytes() == (assets.ROOT / "config.yaml").read_bytes()
    assert (folder / "slurm/config.yaml").is_file()
    (folder / "config.yaml").write_text("mine")
    assert scaffold.init(folder) == [folder / "config.yaml"]
    assert (folder / "config.yaml").read_text() == "mine"
    with pytest.raises(ProbesweepError, match="Cannot lay out"):
        scaffold.init(folder / "config.yaml")


def test_the_package_knows_nothing_of_snakemake():
    code = "import sys, probesweep.schedule.launch, probesweep.cli; sys.exit('snakemake' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_clean_spares_a_run_in_progress(finished, monkeypatch):
    monkeypatch.chdir(finished.folder)
    Launch(finished.plan()).begin()
    finished.study["tasks"].pop()
    before = finished.stored()
    assert main(["clean", str(finished.save()), "--delete"]) == 0
    assert finished.stored() == before


def test_plan_prints_any_name_in_an_ascii_locale(finished):
    finished.study["name"], finished.environment["PYTHONIOENCODING"] = "café", "ascii"
    assert "Study caf\\xe9" in finished.cli("plan", "study.yaml").output
