"""`load_task`, `score_pairs`, and the manual's Trainer callback."""

import random
import re

import numpy as np
import pytest
import torch
import transformers

from probesweep import ProbesweepError, embed, load_task, read_scores, score, score_pairs
from probesweep.assets import ROOT
from support import tiny
from support.live_run import make_trainer


@pytest.mark.parametrize("precision", [{}, {"bf16": True, "activation_checkpointing": True}])
def test_the_manuals_callback_probes_a_model_in_memory_and_leaves_its_training_as_it_was(tmp_path, capsys, precision):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/following-a-run.md").read_text("utf-8"), re.S)
    assert len([line for line in code.splitlines() if line]) <= 10
    exec(code, manual := {})

    def train(name, *callbacks):
        trainer = make_trainer(tmp_path / name, callbacks, max_steps=4, save_steps=2, **precision)
        trainer.train()
        assert all(module.training for module in trainer.model.modules())
        return trainer.model.state_dict(), (random.random(), np.random.rand(), torch.rand(1).item())

    weights, draws = train("probed", manual["Probe"]())
    printed = re.findall(r"^(\d+) ([\d.]+) ([\d.]+)$", capsys.readouterr().out, re.M)
    assert [step for step, _, _ in printed] == ["2", "4"]
    plain_weights, plain_draws = train("plain")
    assert draws == plain_draws
    torch.testing.assert_close(weights, plain_weights, rtol=0, atol=0)
    if not precision:
        task, saved = manual["task"], tmp_path / "plain/checkpoint-2"
        assert float(printed[0][1]) == score_pairs(saved, task["good"], task["bad"])["accuracy"]
        probe = score(embed(saved, task["texts"])[-1], task["labels"], "ridge", groups=task["groups"])
        assert float(printed[0][2]) == pytest.approx(probe["compression"], rel=1e-4)


@pytest.mark.parametrize(("kind", "scorings"), [("gpt_neox", ["causal"]), ("bert", ["pll", "pll_word_l2r"])])
def test_score_pairs_gives_the_numbers_of_a_study(followed, kind, scorings):
    tiny.save_model_with_head(followed.folder / "model", kind=kind)
    tiny.save_pairs(followed.folder / "pairs.csv")
    entry = {"name": "pairs", "file": "pairs.csv", "good": "good", "bad": "bad"}
    followed.study |= {"models": ["model"], "tasks": [entry], "analyses": ["pair_accuracy"]}
    followed.make_tables()
    accuracies = read_scores(followed.results / "pair_accuracy.parquet").set_index("scoring")
    sentences = read_scores(followed.results / "pair_scores.parquet").set_index("scoring")

    task = load_task(entry)
    assert score_pairs("model", task["good"], task["bad"])["scoring"] == scorings[0]
    for scoring in scorings:
        result = score_pairs("model", task["good"], task["bad"], groups=task["pair_groups"], scoring=scoring)
        for key in ("accuracy", "accuracy_low", "accuracy_high", "pairs"):
            assert result[key] == accuracies.loc[scoring, key]
        for key in ("good", "bad"):
            np.testing.assert_allclose(result[key], sentences.loc[scoring, key], rtol=1e-6)


def test_score_pairs_leaves_out_what_it_cannot_score_and_refuses_bad_arguments(tmp_path):
    tiny.save_model_with_head(tmp_path)
    good, bad = ["the cat sees", "the " * 40], ["sees cat the", "a cat"]
    with pytest.warns(UserWarning, match="1 pairs are left out"):
        result = score_pairs(tmp_path, good, bad)
    assert (result["pairs"], np.isnan(result["good"]).tolist()) == (1, [False, True])
    assert result["accuracy"] == (result["good"][0] > result["bad"][0])

    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    for arguments, options, message in [
        ((tmp_path, good[1:], bad[1:]), {}, "No pair could be scored"),
        ((tmp_path, good, bad[:1]), {}, "`bad` must be a list of one item for each of the 2"),
        ((tmp_path, "the cat", "a cat"), {}, "`good` must be a list"),
        ((tmp_path, good, bad), {"groups": [1]}, "`groups` must be a list"),
        ((tmp_path, good, bad), {"scoring": "pll"}, "cannot be 'pll' for a causal model"),
        ((tiny.make_model(), good, bad), {}, "needs its loaded tokenizer"),
        ((tiny.make_model(), good, bad), {"tokenizer": tokenizer}, "cannot score sentences: it has no head"),
    ]:
        with pytest.raises(ProbesweepError, match=message):
            score_pairs(*arguments, **options)


def test_a_loaded_task_on_words_gives_the_score_of_a_study(followed):
    rows = [(text, word, label) for text, label in tiny.labelled_sentences(0) for word in text.split()[-4:-2]]
    tiny.save_csv(followed.folder / "words.csv", [("text", "word", "label"), *rows[::-1]])
    entry = {"name": "words", "file": "words.csv", "text": "text", "target": "word", "label": "label"}
    followed.train(10)
    followed.study["tasks"] = [entry]
    expected = followed.run_here().set_index("layer").loc[3, "codelength"]

    task = load_task(entry)
    vectors = embed(followed.checkpoint(10), task["texts"], spans=task["spans"], text_pairs=task["text_pairs"])
    by_row = vectors[3][task["picks"]].reshape(len(task["picks"]), -1)
    result = score(by_row, task["labels"], "ridge", groups=task["groups"], ordered=task["ordered"])
    assert result["codelength"] == pytest.approx(expected, rel=1e-4)
    assert task["good"] is None


def test_a_built_in_task_is_loaded_by_its_name(real_data, tmp_path):
    task = load_task("passive", store=tmp_path)
    assert len(task["texts"]) == len(task["labels"]) == 2 * len(task["good"]) > 1000
    assert set(task["labels"][::2]) == {"good"}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("pasive", "Did you mean 'passive'"),
        ({"file": "a.csv", "lable": "x"}, "entry.lable: unknown key. Did you mean 'label'"),
        ({"file": "nowhere.csv"}, "nowhere.csv"),
        (["passive"], "must be a task's name, or a dictionary"),
    ],
)
def test_a_wrong_entry_is_refused(entry, message):
    with pytest.raises(ProbesweepError, match=message):
        load_task(entry)
