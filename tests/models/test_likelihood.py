from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer

from probesweep import ProbesweepError
from probesweep.models import likelihood
from probesweep.models.likelihood import sentence_scores
from probesweep.models.loading import from_objects, load_model
from support import subwords, tiny

TEXTS = ["the cat sees a dog", "the cats see a dog", "the cats sees a dog", "a playing dog's 猫", "a", "the cat"]
GROUPED = {"num_key_value_heads": 2, "head_dim": 8}
CAUSAL = {
    "gpt_neox": {},
    "gpt2": {},
    "opt": {"word_embed_proj_dim": 8, "ffn_dim": 32},
    "mamba": {},
    # These cap, multiply and divide their logits.
    "gemma2": {"final_logit_softcapping": 0.5, **GROUPED},
    "cohere": {"logit_scale": 3.0, **GROUPED},
    "granite": {"logits_scaling": 4.0, **GROUPED},
    "llama": {
        "rope_parameters": {
            "rope_type": "longrope",
            "short_factor": [1.0] * 4,
            "long_factor": [8.0] * 4,
            "original_max_position_embeddings": 5,
        }
    },
}
MASKED = {
    "bert": {},
    "roberta": {},
    "albert": {"embedding_size": 8},
    "mobilebert": {"embedding_size": 8, "intra_bottleneck_size": 8},
    "deberta-v2": {},
}


def language_model(kind):
    sizes = tiny.SIZES | {"vocab_size": 400, "initializer_range": 0.3} | (CAUSAL | MASKED)[kind]
    torch.manual_seed(0)
    auto = AutoModelForCausalLM if kind in CAUSAL else AutoModelForMaskedLM
    return auto.from_config(AutoConfig.for_model(kind, **sizes)).eval()


@torch.no_grad()
def plain_causal(model, ids):
    logits = model(input_ids=torch.tensor([ids])).logits[0].double().log_softmax(-1)
    return sum(logits[position - 1, ids[position]].item() for position in range(1, len(ids)))


@torch.no_grad()
def plain_masked(model, tokenizer, text, within_word):
    ids, total = tokenizer.encode(text), 0.0
    for position in range(1, len(ids) - 1):
        shown, later = list(ids), position + 1
        shown[position] = tokenizer.mask_token_id
        while within_word and tokenizer.convert_ids_to_tokens(ids[later]).startswith("##"):
            shown[later], later = tokenizer.mask_token_id, later + 1
        total += (
            model(input_ids=torch.tensor([shown])).logits[0, position].double().log_softmax(-1)[ids[position]].item()
        )
    return total


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setitem(likelihood.MAX_LOGITS, "cpu", 400 * 7)


@pytest.mark.parametrize("kind", CAUSAL)
def test_causal_scores_equal_a_plain_loop(kind):
    model, tokenizer = language_model(kind), subwords.tokenizer("gpt2")
    expected = [plain_causal(model, [tokenizer.eos_token_id, *tokenizer.encode(text)]) for text in TEXTS]
    found = sentence_scores(from_objects(model, tokenizer), TEXTS, threads=2, batch_tokens=40)
    assert list(found) == ["causal"]
    np.testing.assert_allclose(found["causal"], expected, rtol=1e-5)


@pytest.mark.parametrize(("kind", "offsets"), [*((kind, True) for kind in MASKED), ("bert", False)])
def test_masked_scores_equal_a_plain_loop(kind, offsets, tmp_path, monkeypatch):
    monkeypatch.setattr(likelihood, "WINDOW_TOKENS", 200)
    model = language_model(kind)
    tokenizer = subwords.tokenizer("wordpiece") if offsets else subwords.wordpiece_without_offsets(tmp_path)
    found = sentence_scores(from_objects(model, tokenizer), TEXTS, threads=2, batch_tokens=80)
    for scoring, within_word in (("pll", False), ("pll_word_l2r", True)):
        expected = [plain_masked(model, tokenizer, text, within_word) for text in TEXTS]
        np.testing.assert_allclose(found[scoring], expected, rtol=1e-5)
    assert (found["pll"] != found["pll_word_l2r"]).tolist() == ["playing" in text for text in TEXTS]


@pytest.mark.parametrize(
    ("kind", "change", "start"),
    [("roberta", {}, [2]), ("gpt2", {"bos_token": "[PAD]"}, [1]), ("gpt2", {"eos_token": None}, [])],
    ids=["added by the tokenizer", "named only", "none"],
)
def test_the_start_token_stands_once_and_nothing_else_is_added(kind, change, start):
    model, tokenizer = language_model("gpt_neox"), deepcopy(subwords.tokenizer(kind))
    for name, value in {"chat_template": "a dog {{ messages[0].content }}", **change}.items():
        setattr(tokenizer, name, value)
    found = sentence_scores(from_objects(model, tokenizer, chat_template=True), TEXTS[:1])["causal"]
    expected = plain_causal(model, start + tokenizer.encode(TEXTS[0], add_special_tokens=False))
    np.testing.assert_allclose(found, [expected], rtol=1e-5)


@pytest.mark.parametrize(("kind", "tokenizer", "most"), [("gpt2", "gpt2", 32), ("bert", "wordpiece", 30)])
def test_a_text_that_cannot_be_read_whole_has_no_score(kind, tokenizer, most):
    loaded = from_objects(language_model(kind), subwords.tokenizer(tokenizer))
    for scores in sentence_scores(loaded, [" cat" * most, " cat" * (most + 1), ""]).values():
        assert np.isnan(scores).tolist() == [False, True, True]


@pytest.mark.parametrize(("kind", "tokenizer"), [("gpt_neox", "gpt2"), ("bert", "wordpiece")])
def test_threads_change_no_bit_and_equal_tokens_tie(kind, tokenizer):
    loaded = from_objects(language_model(kind), subwords.tokenizer(tokenizer))
    texts = [text for text, _ in tiny.labelled_sentences(0, 20)] * 2
    one, four = (sentence_scores(loaded, texts, threads, 100) for threads in (1, 4))
    for scoring, scores in one.items():
        np.testing.assert_array_equal(scores, four[scoring])
        np.testing.assert_array_equal(scores[:20], scores[20:])


@pytest.mark.parametrize(
    ("kind", "tokenizer", "tokens", "positions"),
    [
        # The start token, "a", " cat", " dog" and " sees" after each; nothing reads the last word.
        ("gpt_neox", "gpt2", 6, 6),
        # Four copies of six tokens for each text, less the copy that masks the word in which they differ.
        ("bert", "wordpiece", 7 * 6, 7),
    ],
)
def test_shared_work_is_done_once_and_few_logits_are_held(kind, tokenizer, tokens, positions, monkeypatch):
    monkeypatch.setitem(likelihood.MAX_LOGITS, "cpu", 400 * 4)
    loaded, passes = from_objects(language_model(kind), subwords.tokenizer(tokenizer)), []
    loaded.language_model.register_forward_hook(
        lambda _, __, inputs, output: passes.append((inputs["input_ids"].numel(), output.logits.numel() // 400)),
        with_kwargs=True,
    )
    sentence_scores(loaded, ["a cat sees a", "a dog sees a"] * 2)
    assert passes == [(1, 1), (tokens, 4), (1, positions - 4)]


def test_a_model_that_cannot_score_says_why():
    with pytest.raises(ProbesweepError, match="has no head"):
        sentence_scores(subwords.loaded("bert", "wordpiece"), TEXTS)
    with pytest.raises(ProbesweepError, match="no mask token"):
        sentence_scores(from_objects(language_model("bert"), subwords.tokenizer("gpt2")), TEXTS)


@pytest.mark.hub
@pytest.mark.parametrize("name", ["EleutherAI/pythia-70m", "google-bert/bert-base-cased"])
def test_real_models_equal_a_plain_loop(name, monkeypatch):
    monkeypatch.undo()
    folder = snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    loaded, tokenizer = load_model(Path(folder), with_head=True), AutoTokenizer.from_pretrained(folder)
    texts = ["The ostriches sleep.", "The ostriches sleeps."]
    if loaded.head_kind == "causal":
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        expected = {"causal": [plain_causal(model, [tokenizer.bos_token_id, *tokenizer.encode(t)]) for t in texts]}
    else:
        model = AutoModelForMaskedLM.from_pretrained(folder)
        scorings = {"pll": False, "pll_word_l2r": True}
        expected = {key: [plain_masked(model, tokenizer, t, within) for t in texts] for key, within in scorings.items()}
    found = sentence_scores(loaded, texts)
    assert found.keys() == expected.keys()
    for scoring, scores in found.items():
        np.testing.assert_allclose(scores, expected[scoring], rtol=1e-3)
