"""The model option `start_token`."""

import contextlib
import json
from copy import deepcopy

import numpy as np
import pytest
import torch

import probesweep
from probesweep import ProbesweepError
from probesweep.jobs.write_results import tables
from probesweep.models.embedding import embed
from probesweep.models.likelihood import sentence_scores
from probesweep.models.loading import from_objects
from probesweep.tasks.rows import Examples
from support import subwords, tiny
from support.project import task
from support.saved import with_head

# They share prefixes, which a batch merges.
TEXTS = ["the cat sees a dog", "the cat sees the cats", "the cat", "a"]


def tokenizer_of(kind):
    """The tokenizer, and the token that must come first."""
    if kind == "slow":
        tokenizer = subwords.tokenizer("bytes without offsets")
        return tokenizer, tokenizer.eos_token_id
    tokenizer = deepcopy(subwords.tokenizer("gpt2"))
    if kind == "only an end token":
        return tokenizer, tokenizer.eos_token_id
    tokenizer.add_special_tokens({"bos_token": "[CLS]"})
    tokenizer.add_bos_token = kind == "adds its own"
    assert (tokenizer.encode("a")[0] == tokenizer.bos_token_id) == (kind == "adds its own")
    return tokenizer, tokenizer.bos_token_id


def states_after(start, model, ids):
    """Layers x tokens x width from plain transformers, without the start token's states."""
    with torch.no_grad():
        output = model(input_ids=torch.tensor([[start, *ids]]), output_hidden_states=True)
    return torch.cat(output.hidden_states).numpy()[:, 1:]


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=2e-4 * np.abs(expected).max())


@pytest.mark.parametrize("architecture", ["gpt_neox", "opt"])  # with and without shared prefixes
@pytest.mark.parametrize("kind", ["has a start token", "only an end token", "adds its own", "slow"])
def test_texts_and_spans_follow_one_start_token_that_is_not_pooled(kind, architecture):
    model, (tokenizer, start) = subwords.model(architecture), tokenizer_of(kind)
    suffix = [tokenizer.eos_token_id] if kind == "slow" else []

    def bare(text):
        return tokenizer.encode(text, add_special_tokens=False)

    def vectors(**options):
        return probesweep.embed(model, TEXTS, tokenizer=tokenizer, start_token=True, **options)

    states = [states_after(start, model, bare(text) + suffix) for text in TEXTS]
    assert_close(vectors(), np.stack([state.mean(1) for state in states], 1))
    assert_close(vectors(pooling="last"), np.stack([state[:, -1] for state in states], 1))
    spans = [[(0, 3), (15, 18)], [], [], [(0, 1)]]
    last_tokens = [states[0][:, len(bare("the")) - 1], states[0][:, len(bare(TEXTS[0])) - 1], states[3][:, 0]]
    assert_close(vectors(spans=spans, pooling="last"), np.stack(last_tokens, 1))
    assert_close(vectors(spans=spans, pooling="first")[:, 0], states[0][:, 0])


@pytest.mark.parametrize("kind", ["has a start token", "adds its own"])
def test_truncation_leaves_room_for_it(kind):
    model, (tokenizer, start) = subwords.model("gpt_neox"), tokenizer_of(kind)
    loaded = from_objects(model, tokenizer, start_token=True, max_length=4)
    texts = [" the cat sees a", " the cat sees"]
    states = states_after(start, model, tokenizer.encode(texts[1], add_special_tokens=False))
    result = embed(loaded, texts, "mean")
    assert result.truncated == 1
    assert_close(result.vectors, np.stack([states.mean(1)] * 2, 1))
    spans = embed(loaded, Examples(texts, spans=[(0, 9, 13), (0, 14, 15)]), "mean")
    assert spans.lost == [1]
    assert_close(spans.vectors[:, 0], states[:, 2])


@pytest.mark.parametrize(("max_length", "read"), [(None, " the cat sees\n a dog play"), (6, " the cat\n a dog")])
def test_a_sentence_pair_gets_one(max_length, read):
    model, (tokenizer, start) = subwords.model("gpt_neox"), tokenizer_of("has a start token")
    loaded = from_objects(model, tokenizer, start_token=True, max_length=max_length)
    states = states_after(start, model, tokenizer.encode(read))
    pair = [" the cat sees"], [" a dog play"]
    assert_close(embed(loaded, Examples(*pair), "mean").vectors[:, 0], states.mean(1))
    assert_close(embed(loaded, Examples(*pair, [(0, 5, 8)]), "mean").vectors[:, 0], states[:, 1])


def test_sentence_scores_do_not_change():
    model, (tokenizer, _) = with_head(vocab_size=400), tokenizer_of("has a start token")
    plain, started = (sentence_scores(from_objects(model, tokenizer, start_token=on), TEXTS) for on in (False, True))
    np.testing.assert_array_equal(started["causal"], plain["causal"])


@pytest.mark.parametrize(
    ("architecture", "tokens", "options", "message"),
    [
        ("bert", {}, {}, "`start_token` is for causal models"),
        ("gpt_neox", {"eos_token": None}, {}, "neither a start token nor an end token"),
        ("gpt_neox", {}, {"chat_template": True}, "cannot be combined with `chat_template`"),
        ("gpt_neox", {}, {"start_token": "<s>"}, "`start_token` must be True or False"),
        ("gpt_neox", {}, {"texts": [""]}, "no tokens for row 1"),
    ],
)
def test_the_public_function_refuses(architecture, tokens, options, message):
    tokenizer, _ = tokenizer_of("only an end token")
    for name, value in tokens.items():
        setattr(tokenizer, name, value)
    arguments = {"texts": TEXTS, "start_token": True} | options
    with pytest.raises(ProbesweepError, match=message):
        probesweep.embed(subwords.model(architecture), tokenizer=tokenizer, **arguments)


def test_a_start_token_that_the_model_lacks_is_refused(tmp_path):
    tiny.save_tokenizer(tiny.save_model(tmp_path), bos_token="<new>")
    probesweep.embed(tmp_path, ["the cat"])
    with pytest.raises(ProbesweepError, match="tokens that the model lacks"):
        probesweep.embed(tmp_path, ["the cat"], start_token=True)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"source": "bert"}, "model 'm': `start_token` is for causal models"),
        ({"source": "lab/bert"}, "model 'm': `start_token` is for causal models"),
        ({"source": "google-bert/bert-base-uncased"}, "model 'm': `start_token` is for causal models"),
        ({"train": {"save_steps": [1], "text": "a.csv", "objective": "mlm"}}, "`objective: mlm` trains a masked one"),
        ({"source": "other"}, "model 'm': The tokenizer of other has neither"),
        ({"source": "other", "chat_template": True}, "cannot be combined with `chat_template`"),
    ],
)
def test_planning_refuses(model, message, project, hub):
    hub.publish("lab/bert", "main", tiny.save_model(project.folder / "bert", kind="bert"))
    project.study["models"] = [{"name": "m", "start_token": True} | model]
    # The second plan reads what the first has stored.
    for _ in range(2):
        with pytest.raises(ProbesweepError, match=message):
            project.resolved()


def test_a_study_extracts_again_for_it_but_does_not_score_the_pairs_again(project):
    tiny.save_model_with_head(project.folder / "lm")
    tiny.save_pairs(project.folder / "pairs.csv")
    plain, started = {"name": "plain", "source": "lm"}, {"name": "started", "source": "lm", "start_token": True}
    pairs = task("pairs") | {"good": "good", "bad": "bad"}
    project.study.update(models=[plain, started], tasks=[task("a"), pairs], analyses=["pair_accuracy"])
    # One job extracts both, and must not give the second the first one's tokens.
    scores = project.run_here()
    assert scores["fingerprint"].is_unique
    assert len(list(project.store.glob("likelihoods/*/*"))) == 1
    assert not project.to_do("extract", models=[started])

    texts = [text for text, _ in tiny.labelled_sentences(0)]
    model = tiny.with_fixed_weights(with_head("gpt_neox"), 0)
    tokens = [[tiny.WORDS.index(word) for word in text.split()] for text in texts]
    expected = np.stack([states_after(tiny.WORDS.index("[CLS]"), model, ids).mean(1) for ids in tokens], 1)
    with contextlib.chdir(project.folder):
        assert_close(probesweep.read_vectors(project.save(), "started", "a")["vectors"], expected)

    tables(project.resolved(), project.results)
    recorded = json.loads((project.results / "provenance.json").read_text())
    assert [entry["start_token"] for entry in recorded["study"]["models"]] == [False, True]
