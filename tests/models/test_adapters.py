"""A PEFT checkpoint gives the merged model's vectors."""

import copy

import numpy as np
import peft
import pytest
import transformers
from safetensors.torch import load_file, save_file

import probesweep
from probesweep import ProbesweepError
from probesweep.models.likelihood import sentence_scores
from probesweep.models.loading import load_model
from support import subwords, tiny
from support.saved import TEXTS, assert_read_as, assert_vectors_of, edit_json, save, save_adapter, trained, with_head

ADAPTERS = {
    "LoRA": lambda: peft.LoraConfig(r=2, target_modules="all-linear", task_type="CAUSAL_LM"),
    "DoRA": lambda: peft.LoraConfig(r=2, use_dora=True, use_rslora=True, target_modules=["v_proj"]),
    "on the tables": lambda: peft.LoraConfig(r=2, target_modules=["embed_tokens", "lm_head"]),
    "with whole modules": lambda: peft.LoraConfig(r=2, target_modules=["v_proj"], modules_to_save=["norm", "lm_head"]),
    "IA3": lambda: peft.IA3Config(target_modules=["v_proj", "down_proj"], feedforward_modules=["down_proj"]),
    "LoHa": lambda: peft.LoHaConfig(r=2, target_modules=["v_proj"]),
}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    model = with_head()
    return model, save(model, tmp_path_factory.mktemp("base"))


@pytest.mark.parametrize("name", ADAPTERS)
def test_vectors_and_sentence_scores_are_the_merged_models(name, base, tmp_path):
    merged = save_adapter(*base, tmp_path / "adapter", ADAPTERS[name]())
    assert_read_as(merged, tmp_path / "adapter")
    assert not np.allclose(probesweep.embed(tmp_path / "adapter", TEXTS), probesweep.embed(base[1], TEXTS), atol=0.01)
    found = load_model(base[1], adapter=tmp_path / "adapter", with_head=True)
    expected = load_model(save(merged, tmp_path / "merged"), with_head=True)
    np.testing.assert_allclose(*(sentence_scores(loaded, TEXTS)["causal"] for loaded in (found, expected)), rtol=1e-4)


@pytest.mark.parametrize(
    ("auto", "task"), [("AutoModel", "FEATURE_EXTRACTION"), ("AutoModelForSequenceClassification", "SEQ_CLS")]
)
def test_an_adapter_may_have_been_trained_under_another_head(auto, task, tmp_path):
    folder = save(with_head("bert", "AutoModelForMaskedLM"), tmp_path / "base")
    model = getattr(transformers, auto).from_pretrained(folder)
    merged = save_adapter(model, folder, tmp_path / "adapter", peft.LoraConfig(r=2, task_type=task))
    assert_read_as(merged, tmp_path / "adapter")


def test_an_adapter_that_added_tokens_brings_its_table(base, tmp_path):
    model = copy.deepcopy(base[0])
    model.resize_token_embeddings(len(tiny.WORDS) + 3, mean_resizing=False)
    assert_read_as(save_adapter(model, base[1], tmp_path, tables=True), tmp_path)


def test_an_adapter_finds_the_tokenizer_of_its_base_models_run(tmp_path):
    model = with_head()
    model.save_pretrained(tmp_path / "run/checkpoint-10")
    tiny.save_tokenizer(tmp_path / "run")
    merged = save_adapter(model, tmp_path / "run/checkpoint-10", tmp_path / "adapter")
    assert_vectors_of(merged, probesweep.embed(tmp_path / "adapter", TEXTS))


def test_a_loaded_adapter_is_read_as_it_is():
    adapted, tokenizer = trained(with_head(vocab_size=400), ADAPTERS["LoRA"](), ""), subwords.tokenizer("sentencepiece")
    vectors = probesweep.embed(adapted, TEXTS, tokenizer=tokenizer)
    assert_vectors_of(adapted.merge_and_unload(), vectors, tokenizer(TEXTS)["input_ids"])


def test_an_adapter_beside_full_weights_needs_the_users_word(base, tmp_path):
    merged = save_adapter(base[0], "elsewhere/base", save(base[0], tmp_path))
    with pytest.raises(ProbesweepError, match=r"both full weights and an adapter.*`base: false`"):
        probesweep.embed(tmp_path, TEXTS)
    assert_read_as(base[0], tmp_path, base=False)
    assert_read_as(merged, tmp_path, base=tmp_path)
    edit_json(tmp_path / "adapter_config.json", base_model_name_or_path=str(tmp_path))
    assert_read_as(merged, tmp_path)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"hidden_size": 8}, "does not fit its base model"),
        ({"num_hidden_layers": 2}, "does not fit its base model, which has no .*layers.2"),
        ({"num_hidden_layers": 4}, "The adapter .* lacks 14 tensors"),
    ],
)
def test_an_adapter_for_another_model_is_refused(sizes, message, base, tmp_path):
    save_adapter(*base, tmp_path / "adapter")
    with pytest.raises(ProbesweepError, match=message):
        probesweep.embed(tmp_path / "adapter", TEXTS, base=save(with_head(**sizes), tmp_path / "other"))


def test_an_adapter_whose_names_fit_nothing_does_not_leave_the_bare_base(base, tmp_path):
    save_adapter(*base, tmp_path)
    path = tmp_path / "adapter_model.safetensors"
    save_file({f"student.{name}": value for name, value in load_file(path).items()}, path)
    with pytest.raises(ProbesweepError, match="lacks 42 tensors"):
        probesweep.embed(tmp_path, TEXTS)


def test_virtual_tokens_are_refused(base, tmp_path):
    config = peft.PromptTuningConfig(num_virtual_tokens=2, task_type="CAUSAL_LM")
    trained(base[0], config, base[1]).save_pretrained(tmp_path)
    with pytest.raises(ProbesweepError, match="tokens of its own"):
        probesweep.embed(tmp_path, TEXTS)
