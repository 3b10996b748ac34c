"""Trained models from the study file to the tables and the figure."""

import fcntl
import json
import os
import re
import shutil
import signal
import subprocess

import numpy as np
import pandas as pd
import pytest
import transformers

from probesweep import ProbesweepError
from probesweep.jobs import write_results
from probesweep.products.held_out_tables import loss_with_interval
from probesweep.products.trained_model import TrainedModel
from probesweep.resolve.refresh import refresh_revisions
from probesweep.results.collect import collect
from probesweep.schedule.cleaning import needs_of, unneeded
from probesweep.store.locks import folder_hashes
from probesweep.training import HELD_OUT_FILE, loop
from support import tiny
from support.project import SLURM, task, wait_for
from support.texts import entry, paragraphs, save_text

STAGES = ("fetch", "tokenize", "train")


def to_do(project):
    return [(job.rule, job.name) for job in project.plan().jobs if job.rule in STAGES]


def run_of(project, model):
    resolved = project.resolved()
    return resolved.store.trained(resolved.trainings[model].key)


def publish_teacher(project, hub, tokenizer):
    """With new weights each time."""
    config = transformers.BertConfig(**tiny.SIZES | {"vocab_size": len(tokenizer)})
    transformers.BertForMaskedLM(config).save_pretrained(folder := project.folder / "bert")
    tokenizer.save_pretrained(folder)
    hub.publish("org/bert", "main", folder)


def test_a_study_trains_probes_and_draws_and_then_trains_only_what_changed(trainee, monkeypatch):
    trainee.study["models"] = [
        entry("student", "distill", teacher="teacher"),
        entry("teacher", "mlm_nsp"),
        *(entry(f"gpt-{seed}", "causal", seed=seed) | {"family": "gpt"} for seed in (0, 1)),
    ]
    trainee.study |= {"tasks": [{"name": "pairs", "grammar": "reflexive", "pairs": 25}], "analyses": ["pair_accuracy"]}
    trainee.study["controls"] = ["untrained"]
    for model in trainee.study["models"]:
        model["train"]["context"] = 64
    assert to_do(trainee) == [
        ("tokenize", "teacher"),
        *(("train", n) for n in ("teacher", "student", "gpt-0", "gpt-1")),
    ]
    scores = trainee.run_here()

    monkeypatch.chdir(trainee.folder)
    write_results.tables(resolved := trainee.resolved(), trainee.results)
    write_results.figures(resolved, trainee.results, only=(figure := trainee.folder / "held_out_loss.csv"))
    assert len(pd.read_parquet(trainee.results / "pair_accuracy.parquet")) == 2 * (2 + 2 + 1 + 1)
    losses, drawn = pd.read_parquet(trainee.results / "held_out_loss.parquet"), pd.read_csv(figure)
    assert losses.groupby("model")["predicted"].agg(set).to_dict() == {
        "teacher": {"masked_token", "next_sentence"},
        "student": {"masked_token", "teacher"},
        "gpt-0": {"next_token"},
        "gpt-1": {"next_token"},
    }
    assert set(losses["tokens"]) == set(scores["tokens"].dropna()) == set(drawn["tokens"]) == {0, 4 * 4 * 64}
    means = losses.assign(model=losses["family"].fillna(losses["model"])).groupby(["model", "predicted", "tokens"])
    assert drawn.set_index(["model", "predicted", "tokens"])["value"].to_dict() == pytest.approx(
        means["loss"].mean().to_dict()
    )

    trainee.study["tasks"].append(task("a"))
    assert to_do(trainee) == []
    assert set(trainee.run_here()["task"]) == {"pairs", "a"}
    trainee.study["models"][0]["train"]["seed"] = 1
    assert to_do(trainee) == [("train", "student")]
    trainee.study["models"][1]["train"]["seed"] = 1
    assert to_do(trainee) == [("train", "teacher"), ("train", "student")]


def test_snakemake_resumes_a_killed_training(trainee):
    trainee.study["models"] = [entry("bert", "mlm", save_steps=[2, 4])]
    trainee.run_here(store=str(unbroken := trainee.folder / "unbroken"))
    # The job waits to be killed once it has saved its state.
    trainee.inject(
        "import sys, time\n"
        "def hold(event, arguments):\n"
        "    if event == 'os.mkdir' and str(arguments[0]).endswith('-checkpoint-4'): time.sleep(600)\n"
        "sys.addaudithook(hold)\n"
    )
    process = trainee.start_snakemake()
    wait_for(lambda: list(trainee.store.glob("trained/*/resume/step-2")) or process.poll() is not None)
    os.killpg(process.pid, signal.SIGKILL)
    trainee.finish(process, ok=False)
    trainee.inject("")
    run = trainee.run()
    assert "Resuming after step 2" in run.output
    assert (run.jobs["tokenize"], run.jobs["train"]) == (0, 1)
    assert folder_hashes(trainee.store / "trained") == folder_hashes(unbroken / "trained")


def test_a_hub_teacher_is_downloaded_before_training_and_may_be_probed_too(trainee, hub, tokenizer):
    publish_teacher(trainee, hub, tokenizer)
    student = entry("student", "distill", teacher="org/bert") | {"tokenizer": "org/bert"}
    trainee.study["models"] = [{"name": "big", "source": "org/bert"}, student]
    assert to_do(trainee) == [(stage, "student") for stage in STAGES]
    train, asked = loop.train_on_corpus, []

    def watched(*arguments):
        asked.append(hub.weights_sent())
        train(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop, "train_on_corpus", watched)
        assert set(trainee.run_here()["model"]) == {"big", "student"}
    assert asked == [["model.safetensors"]]
    assert transformers.AutoTokenizer.from_pretrained(run_of(trainee, "student")).get_vocab() == tokenizer.get_vocab()
    forced = trainee.plan(["fetch"]).graph
    assert forced.table_inputs == [forced.output(forced.jobs["fetch/student"])]
    student["train"]["teacher"] = "big"
    assert to_do(trainee) == []

    student["train"]["teacher"], trainee.study["models"] = "org/bert", [student]
    publish_teacher(trainee, hub, tokenizer)
    assert to_do(trainee) == []
    assert list(refresh_revisions(trainee.resolved()))
    assert ("train", "student") in to_do(trainee)


@pytest.mark.slurm
def test_training_on_slurm_needs_no_network_on_its_nodes(trainee, hub, tokenizer, monkeypatch):
    assert os.environ.get("MINI_SLURM"), "run this with `make test-slurm`"
    monkeypatch.setenv("PROBESWEEP_DEVICE", "cpu")
    publish_teacher(trainee, hub, tokenizer)
    grammar = {"name": "grammar", "train": {"save_steps": [2], "layers": 1, "width": 16}}
    trainee.study["models"] = [grammar, entry("student", "distill", teacher="org/bert") | {"tokenizer": "org/bert"}]
    trainee.executor = SLURM
    assert trainee.run().jobs["train"] == 2
    assert set(trainee.scores()["model"]) == {"grammar", "student"}
    listed = subprocess.run(["scontrol", "--oneliner", "show", "job"], capture_output=True, text=True, check=True)
    jobs = [line for line in listed.stdout.splitlines() if f"WorkDir={trainee.folder} " in line]
    placed = {(re.search(r"rule_([a-z]+)", j)[1], re.search(r"Partition=(\w+)", j)[1], "gres:gpu" in j) for j in jobs}
    assert {job for job in placed if job[0] in STAGES} == {("tokenize", "cpu", False), ("train", "gpu", True)}


def test_models_of_one_text_and_hub_tokenizer_download_and_tokenize_once(trainee, hub, tokenizer):
    publish_teacher(trainee, hub, tokenizer)
    trainee.study["models"] = [entry(name, name) | {"tokenizer": "org/bert"} for name in ("mlm", "causal")]
    assert to_do(trainee) == [*((stage, "mlm") for stage in STAGES), ("train", "causal")]


def test_a_causal_model_can_take_a_tokenizer_without_special_tokens(trainee):
    trainee.study["models"] = [entry("gpt", "causal") | {"tokenizer": "other"}]
    assert len(trainee.run_here()) == 2


def test_a_tokenizer_that_joins_all_sentences_ends_in_an_error(trainee):
    tiny.save_tokenizer(folder := trainee.folder / "words", mask_token="old")
    definition = json.loads((folder / "tokenizer.json").read_text()) | {"pre_tokenizer": None}
    (folder / "tokenizer.json").write_text(json.dumps(definition))
    trainee.study["models"] = [entry("m", "cmlm") | {"tokenizer": "words"}]
    with pytest.raises(ProbesweepError, match="leaves no adjacent sentences"):
        trainee.run_here()


def test_a_teacher_without_a_head_is_refused(trainee, tokenizer):
    tiny.save_model(trainee.folder / "bert", kind="bert", tokenizer=False, vocab_size=len(tokenizer))
    tokenizer.save_pretrained(trainee.folder / "bert")
    trainee.study["models"] = [entry("student", "distill", teacher="bert") | {"tokenizer": "bert"}]
    with pytest.raises(ProbesweepError, match="teacher cannot predict masked tokens"):
        trainee.run_here()


def test_a_text_that_is_edited_while_jobs_wait_is_not_trained_on(trainee):
    plan = trainee.plan()
    save_text(trainee.folder / "text.txt", paragraphs(seed=1))
    with pytest.raises(ProbesweepError, match="changed after this run was launched"):
        trainee.run_plan(plan)
    assert not list(trainee.store.glob("trained/*"))


def test_two_jobs_never_train_in_one_folder(trainee):
    resolved = trainee.resolved()
    (folder := TrainedModel(resolved.trainings["bert"]).unfinished_folder(resolved.store)).mkdir(parents=True)
    with (folder / "busy").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        with pytest.raises(ProbesweepError, match="Another job is still training"):
            trainee.run_here()


def test_cleaning_keeps_a_corpus_and_an_unfinished_run_while_they_are_needed(trainee):
    trainee.run_here()
    resolved = trainee.resolved()
    TrainedModel(resolved.trainings["bert"]).unfinished_folder(resolved.store).mkdir()

    def unneeded_runs():
        return [
            path for path in unneeded(trainee.store, [needs_of(trainee.resolved())]) if path.parent.name == "trained"
        ]

    assert unneeded_runs() == []
    save_text(trainee.folder / "text.txt", paragraphs(seed=1))
    assert len(unneeded_runs()) == 3


def test_cells_of_an_earlier_training_never_join_those_of_a_later_one(trainee, monkeypatch):
    trainee.run_here()
    (run_of(trainee, "bert") / "checkpoint-4" / HELD_OUT_FILE).write_text("{}")
    collected = collect(trainee.resolved())
    assert collected.tables["held_out_loss"]["step"].to_pylist() == [0]
    assert any("missing or damaged" in warning for warning in collected.warnings)

    shutil.rmtree(run_of(trainee, "bert"))
    # As other hardware would, this changes the weights and not the fingerprint.
    monkeypatch.setitem(loop.OPTIMIZER, "weight_decay", 0.5)
    trainee.study["tasks"] = [task("b")]
    trainee.run_here()
    trainee.study["tasks"] = [task("a")]
    with pytest.raises(ProbesweepError, match="checkpoint-4 come from an earlier training"):
        collect(trainee.resolved())


def test_the_interval_of_a_loss_covers_the_true_one_although_paragraphs_differ():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(1000):
        counts = rng.poisson(rng.uniform(0, 30, 60))
        nats = counts * rng.normal(5, 1, 60) + rng.normal(0, 2 * np.sqrt(counts))
        found = loss_with_interval(nats.tolist(), counts.tolist())
        covered += found["loss_low"] < 5 < found["loss_high"]
    assert 925 < covered < 970
