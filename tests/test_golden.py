"""Stored files are reused as long as their stage's version stands, so its output must stand too.

After raising a version, record the new output with UPDATE_GOLDEN=1.
"""

import json
import os
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest

import probesweep
from probesweep.analyses.kinds import ANALYSES
from probesweep.fingerprint import STAGE_VERSIONS
from probesweep.probes.bag_of_words import bag_of_words
from probesweep.probes.kinds import versions
from probesweep.probes.source import Source
from probesweep.tasks.rows import from_pairs, sample
from support import tiny
from support.cells import make_cell, text_rows

GOLDEN = Path(__file__).with_name("golden.json")
VERSIONS = STAGE_VERSIONS | versions() | {name: analysis.version for name, analysis in ANALYSES.items()}
TEXTS = [text for text, _ in tiny.labelled_sentences(0)]


def projected(array):
    return (np.random.RandomState(0).normal(size=(4, array.size)) @ array.ravel()).tolist()


def probe_output(name):
    cell = make_cell(300, classes=3, group_size=2)
    score = probesweep.score(cell.x, cell.labels, name, groups=None if name == "paper" else cell.groups, ordered=True)
    return [score[key] for key in ("codelength", "compression_nats", "accuracy", "f1_macro", "qwk") if score[key]]


def analysed(name):
    x = make_cell(1000, 40).x
    return ANALYSES[name].compute(Source(text_rows([""] * 1000), lambda _: x), 0)


def extract_output(folder):
    models = [tiny.save_model(folder / kind, kind=kind) for kind in ("gpt_neox", "bert")]
    return [x for m in models for p in ("mean", "last") for x in projected(probesweep.embed(m, TEXTS, pooling=p))]


def train_output(folder):
    from probesweep.study.training import TrainingRecipe
    from probesweep.training.grammar import train_on_grammar

    train_on_grammar(TrainingRecipe(save_steps=[3], layers=1, width=16), folder)
    return projected(probesweep.embed(folder / "checkpoint-3", TEXTS))


OUTPUTS = {
    "task": lambda _: [*sample(range(1000), 5, "0"), *from_pairs([("a", "b")] * 2).labels],
    "train": train_output,
    "extract": extract_output,
    "bag_of_words": lambda _: projected(bag_of_words(text_rows(TEXTS))),
    "mlp": lambda _: probe_output("paper"),
    "ridge": lambda _: probe_output("ridge"),
    "logistic": lambda _: probe_output("logistic"),
    "geometry": lambda _: list(astuple(analysed("geometry"))),
    "drift": lambda _: projected(np.frombuffer(analysed("drift").products, "<f2").astype(float)),
    "cv": lambda _: probe_output("cv-simple") + probe_output("cv-layers"),
}


@pytest.mark.parametrize("stage", VERSIONS)
def test_a_stages_output_changes_only_with_its_version(stage, tmp_path):
    golden, key = json.loads(GOLDEN.read_text()), f"{stage} {VERSIONS[stage]}"
    output = OUTPUTS[stage](tmp_path)
    if os.environ.get("UPDATE_GOLDEN") and key not in golden:
        golden = {k: v for k, v in golden.items() if k.split()[0] != stage} | {key: output}
        GOLDEN.write_text(json.dumps(golden, indent=1, sort_keys=True) + "\n")
    assert key in golden, "record the new version's output: UPDATE_GOLDEN=1 pytest tests/test_golden.py"
    assert output == pytest.approx(golden[key], rel=2e-4, abs=2e-3), f"raise the version of {stage}"
