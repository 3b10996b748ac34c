import numpy as np
import pytest
import torch
import transformers

from probesweep import ProbesweepError
from probesweep.models.embedding import embed
from probesweep.models.loading import from_objects, load_model
from support import tiny

TEXTS = [text for text, _ in tiny.labelled_sentences(0, 6)]
TOKENS = torch.tensor([[4, 10, 16, 5, 11]])


def save(folder, auto, kind, **sizes):
    torch.manual_seed(0)
    model = getattr(transformers, auto).from_config(transformers.AutoConfig.for_model(kind, **tiny.SIZES | sizes))
    model.eval().save_pretrained(folder)
    tiny.save_tokenizer(folder, mask_token="[UNK]")
    return model


@pytest.mark.parametrize(
    ("auto", "kind", "sizes", "head"),
    [
        ("AutoModelForCausalLM", "gpt_neox", {}, "causal"),
        ("AutoModelForCausalLM", "gpt2", {}, "causal"),
        ("AutoModelForCausalLM", "opt", {"word_embed_proj_dim": 8}, "causal"),
        ("AutoModelForMaskedLM", "roberta", {}, "masked"),
        ("AutoModelForPreTraining", "bert", {}, "masked"),
    ],
)
def test_the_head_gives_the_saved_logits_and_changes_no_vector(auto, kind, sizes, head, tmp_path):
    saved = save(tmp_path, auto, kind, **sizes)
    plain, whole = load_model(tmp_path), load_model(tmp_path, with_head=True)
    assert (plain.language_model, whole.head_kind, whole.no_head, whole.warnings) == (None, head, None, [])
    assert whole.language_model.base_model is whole.model
    assert whole.parameters == plain.parameters
    torch.testing.assert_close(whole.language_model(TOKENS).logits, saved(TOKENS)[0])
    np.testing.assert_array_equal(embed(whole, TEXTS, "mean").vectors, embed(plain, TEXTS, "mean").vectors)


@pytest.mark.parametrize(
    ("auto", "kind", "untrained", "reason"),
    [
        ("AutoModel", "gpt_neox", False, "lack the head's"),
        ("AutoModelForSequenceClassification", "bert", False, "lack the head's cls.predictions"),
        ("AutoModelForSeq2SeqLM", "t5", False, "no causal or masked head"),
        ("AutoModelForCausalLM", "gpt_neox", True, "untrained"),
    ],
)
def test_a_head_that_was_not_saved_is_not_offered(auto, kind, untrained, reason, tmp_path):
    save(tmp_path, auto, kind)
    loaded = load_model(tmp_path, with_head=True, untrained=untrained)
    assert (loaded.language_model, loaded.head_kind) == (None, None)
    assert reason in loaded.no_head


def test_a_model_in_memory_is_read_like_its_folder_and_left_as_it_was(tmp_path):
    model = save(tmp_path, "AutoModelForCausalLM", "opt", word_embed_proj_dim=8, dropout=0.5).train()
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path, truncation_side="left")
    loaded = from_objects(torch.nn.DataParallel(model), tokenizer)
    expected = embed(load_model(tmp_path), TEXTS, "mean").vectors
    np.testing.assert_array_equal(embed(loaded, TEXTS, "mean").vectors, expected)
    assert loaded.model.get_input_embeddings().weight is model.get_input_embeddings().weight
    assert all(module.training for module in model.modules())
    assert model.config.use_cache
    assert model.model.decoder.project_out
    assert tokenizer.truncation_side == "left"
    with pytest.raises(ProbesweepError, match="needs its loaded tokenizer"):
        from_objects(model, None)
    with pytest.raises(ProbesweepError, match="not a Linear"):
        from_objects(torch.nn.Linear(1, 1), tokenizer)
