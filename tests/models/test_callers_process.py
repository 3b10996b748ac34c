"""The public functions leave their caller's process as it was, and the workflow's own processes are configured."""

import contextlib
import logging
import os
import random
import warnings

import huggingface_hub.utils
import matplotlib
import numpy as np
import pytest
import threadpoolctl
import torch
import transformers

import probesweep
from probesweep import ProbesweepError
from probesweep.jobs.write_results import tables
from probesweep.models.device import torch_threads
from probesweep.models.loading import quiet_transformers
from support.probe_inputs import make_input
from support.saved import TEXTS, save, save_adapter, with_head


def settings():
    return {
        "environment": dict(os.environ),
        "log levels": [logging.getLogger(name).level for name in ("", "transformers", "huggingface_hub")],
        "transformers' bars": transformers.logging.is_progress_bar_enabled(),
        "the Hub's bars": [huggingface_hub.utils.are_progress_bars_disabled(group) for group in (None, "mine")],
        "warning filters": list(warnings.filters),
        "torch's threads": torch.get_num_threads(),
        "other threads": [pool["num_threads"] for pool in threadpoolctl.threadpool_info()],
        "precision": (torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32, torch.get_default_dtype()),
        "random states": (torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()),
        "numpy's position": np.random.get_state()[2],
        "rcParams": dict(matplotlib.rcParams.copy()),
    }


def assert_changes_nothing(call, monkeypatch):
    # Libraries set a few variables of their own when they are first imported.
    call()
    monkeypatch.setenv("HF_XET_CACHE", "my-cache")
    for name in ("HF_HUB_DISABLE_PROGRESS_BARS", "TRANSFORMERS_VERBOSITY"):
        monkeypatch.delenv(name, raising=False)
    # The outer context restores the settings for the tests that follow.
    with quiet_transformers(), torch_threads(2), matplotlib.rc_context({"font.size": 31}):
        transformers.logging.set_verbosity_info()
        transformers.logging.enable_progress_bar()
        huggingface_hub.utils.disable_progress_bars("mine")
        before = settings()
        call()
        assert settings() == before


@pytest.mark.parametrize("source", ["folder", "adapter", "hub", "objects"])
def test_embed_changes_nothing(source, hub, tmp_path, monkeypatch):
    # The saved model has no pooler, so loading initialises one at random.
    model = with_head("bert", "AutoModelForMaskedLM")
    folder = save(model, tmp_path / "model")
    save_adapter(model, folder, tmp_path / "adapter")
    hub.publish("lab/tiny", "main", folder)
    arguments = {
        "folder": {"model": folder},
        "adapter": {"model": tmp_path / "adapter"},
        "hub": {"model": "lab/tiny"},
        "objects": {"model": model, "tokenizer": transformers.AutoTokenizer.from_pretrained(folder)},
    }
    assert_changes_nothing(lambda: probesweep.embed(texts=TEXTS, **arguments[source]), monkeypatch)


def test_embed_changes_nothing_when_it_fails(tmp_path, monkeypatch):
    save(with_head(), tmp_path)

    def fail():
        with pytest.raises(ProbesweepError, match="no chat template"):
            probesweep.embed(tmp_path, TEXTS, chat_template=True)

    assert_changes_nothing(fail, monkeypatch)


def test_embed_is_quiet(tmp_path, capfd):
    save(with_head("bert", "AutoModelForMaskedLM"), tmp_path)
    capfd.readouterr()
    probesweep.embed(tmp_path, TEXTS)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("probe", ["paper", "ridge", "logistic", "cv-simple"])
def test_score_changes_nothing(probe, monkeypatch):
    cell = make_input()
    assert_changes_nothing(lambda: probesweep.score(cell.x, cell.labels, probe), monkeypatch)


def test_reading_a_study_changes_nothing(project, hub, monkeypatch):
    hub.publish("lab/tiny", "main", project.folder / "other")
    project.study["models"] = ["lab/tiny"]
    project.run_here()
    tables(project.resolved(), project.results)

    def read():
        with contextlib.chdir(project.folder):
            probesweep.read_vectors(project.save(), "tiny", "a")
        probesweep.read_scores(project.results)
        probesweep.compare_cells({"layer": 2}, "chance", project.results, task="a")
        probesweep.draw_figure(project.results, "layer_profile-ridge")

    assert_changes_nothing(read, monkeypatch)
