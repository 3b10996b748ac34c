"""The model in memory is the one that was saved, or the user is told."""

import os
import re
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file, save_model

import probesweep
from probesweep import ProbesweepError
from probesweep.models.loading import load_model
from probesweep.models.tensors import check_saved
from support import tiny
from support.saved import TEXTS, assert_read_as, edit_json, save, with_head

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
VISION = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 16, "patch_size": 8}


def rewrite(folder, change):
    save_file(change(load_file(folder / "model.safetensors")), folder / "model.safetensors")


@pytest.mark.parametrize(
    ("kind", "trained", "config", "named"),
    [
        ("llama", {"mlp_bias": True}, {"mlp_bias": False}, "9 of its saved tensors, such as .*down_proj.bias"),
        ("llama", {}, {"num_hidden_layers": 2}, "9 of its saved tensors, such as .*layers.2"),
        ("qwen3", {"num_key_value_heads": 2, "head_dim": 8}, {"model_type": "llama"}, "6 of its .*k_norm"),
    ],
)
def test_saved_tensors_that_the_config_does_not_build_are_named(kind, trained, config, named, tmp_path):
    edit_json(save(with_head(kind, **trained), tmp_path) / "config.json", **config)
    with pytest.warns(UserWarning, match="saved tensors|weights hold") as said:
        probesweep.embed(tmp_path, TEXTS)
    assert any(re.match(named, str(warning.message)) for warning in said)


@pytest.mark.parametrize(
    ("kind", "auto"),
    [
        ("llama", "AutoModelForSequenceClassification"),
        ("bert", "AutoModelForPreTraining"),
        ("roberta", "AutoModelForTokenClassification"),
        ("electra", "AutoModelForPreTraining"),
        ("t5", "AutoModelForSeq2SeqLM"),
    ],
)
def test_a_head_or_a_decoder_is_left_out_without_a_warning(kind, auto, tmp_path):
    model = with_head(kind, auto, embedding_size=16)
    assert_read_as(model.encoder if kind == "t5" else model.base_model, save(model, tmp_path))


def test_constants_that_older_releases_saved_raise_no_alarm(tmp_path):
    model = with_head("gpt_neox")
    constants = [f"gpt_neox.layers.0.attention.{name}" for name in ("bias", "masked_bias", "rotary_emb.inv_freq")]
    rewrite(save(model, tmp_path), lambda tensors: tensors | {name: torch.ones(2) for name in constants})
    assert_read_as(model, tmp_path)


def test_the_head_alone_of_a_tied_pair_is_enough(tmp_path):
    model = with_head(tie_word_embeddings=True)
    save_model(model, save(model, tmp_path) / "model.safetensors")
    assert "model.embed_tokens.weight" not in load_file(tmp_path / "model.safetensors")
    assert_read_as(model, tmp_path)


def test_a_head_that_differs_from_its_tied_table_does_not_replace_it(tmp_path):
    model = with_head(tie_word_embeddings=False)
    edit_json(save(model, tmp_path) / "config.json", tie_word_embeddings=True)
    loaded = load_model(tmp_path, with_head=True)
    assert torch.equal(loaded.model.embed_tokens.weight, model.model.embed_tokens.weight)
    assert torch.equal(loaded.language_model.lm_head.weight, model.lm_head.weight)


def dpr(name):
    model = getattr(transformers, name)(transformers.DPRConfig(**tiny.SIZES))
    return model, next(module for module in model.modules() if isinstance(module, transformers.BertModel))


def bert_to_bert():
    decoder = with_head("bert", is_decoder=True, add_cross_attention=True, num_hidden_layers=1)
    model = transformers.EncoderDecoderModel(encoder=tiny.make_model(kind="bert"), decoder=decoder)
    return model, model.encoder


def clip():
    model = transformers.CLIPModel(transformers.CLIPConfig(text_config=tiny.SIZES, vision_config=VISION))
    return model, model.text_model


def llava():
    text, vision = tiny.SIZES | {"model_type": "llama"}, VISION | {"model_type": "clip_vision_model"}
    model = transformers.LlavaForConditionalGeneration(transformers.LlavaConfig(text_config=text, vision_config=vision))
    return model, model.model.language_model


def t5_encoder():
    model = with_head("t5", "AutoModelForTextEncoding")
    return model, model


COMPOSITES = {
    "DPR context": lambda: dpr("DPRContextEncoder"),
    "DPR question": lambda: dpr("DPRQuestionEncoder"),
    "BERT to BERT": bert_to_bert,
    "CLIP": clip,
    "LLaVA": llava,
    "T5 encoder": t5_encoder,
}


@pytest.mark.parametrize("name", COMPOSITES)
def test_the_part_that_reads_text_is_probed(name, tmp_path):
    whole, part = COMPOSITES[name]()
    assert_read_as(part, save(whole, tmp_path))
    assert load_model(tmp_path, with_head=True).parameters == load_model(tmp_path).parameters


def test_a_model_that_also_takes_images_has_a_causal_head(tmp_path):
    model, tokens = llava()[0].eval(), torch.tensor([[4, 10, 16]])
    loaded = load_model(save(model, tmp_path), with_head=True)
    assert loaded.head_kind == "causal"
    torch.testing.assert_close(loaded.language_model(input_ids=tokens).logits, model(input_ids=tokens).logits)


@pytest.mark.parametrize(
    "rename",
    [
        "module.{}".format,
        "_orig_mod.{}".format,
        "_orig_mod.module.{}".format,
        "module._orig_mod.{}".format,
        lambda name: name.replace(".mlp.", "._checkpoint_wrapped_module.mlp."),
    ],
)
def test_a_wrappers_names_are_taken_off(rename, tmp_path):
    model = with_head()
    rewrite(save(model, tmp_path), lambda tensors: {rename(name): value for name, value in tensors.items()})
    assert_read_as(model, tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors: {"_fsdp_wrapped_module._flat_param": torch.ones(9)}, "one process's shard.*merge-weights"),
        (lambda tensors: {name: torch.ones(0) for name in tensors}, "one process's shard.*zero_to_fp32"),
        (lambda tensors: tensors | {"model.layers.0.mlp.up_proj.weight": torch.ones(256)}, "up_proj.*Gather them"),
        (lambda tensors: tensors | {"model.norm.weight": torch.ones(8)}, r"norm.weight .* size \[8\].* \[16\]"),
        (
            lambda tensors: tensors | {"model.embed_tokens.weight": torch.ones(21, 16)},
            "embed_tokens.*`vocab_size` is 20",
        ),
        (lambda tensors: {f"student.{name}": value for name, value in tensors.items()}, "other names, such as student"),
        (lambda tensors: {k: v for k, v in tensors.items() if ".2." not in k}, "hold 2 layers, but the config has 3"),
    ],
)
def test_weights_that_do_not_fit_are_refused_with_the_cause(change, message, tmp_path):
    rewrite(save(with_head(), tmp_path), change)
    with pytest.raises(ProbesweepError, match=message):
        probesweep.embed(tmp_path, TEXTS)


@pytest.mark.parametrize("name", ["__0_0.distcp", "zero_to_fp32.py"])
def test_a_folder_of_per_process_shards_names_the_way_to_gather_them(name, tmp_path):
    (save(with_head(), tmp_path) / "model.safetensors").rename(tmp_path / name)
    with pytest.raises(ProbesweepError, match=r"has no weights.*Gather them first"):
        probesweep.embed(tmp_path, TEXTS)


def test_files_that_leave_a_doubt_are_named_from_their_headers(tmp_path):
    folder = save(with_head(), tmp_path / "sharded", max_shard_size="8KB")
    assert check_saved(folder) == []
    first, second, *_ = sorted(folder.glob("model-*"))
    shutil.copy(first, second)
    with pytest.raises(ProbesweepError, match="come from different saves"):
        check_saved(folder)
    second.write_bytes(first.read_bytes()[:-1])
    with pytest.raises(ProbesweepError, match="truncated"):
        check_saved(folder)
    second.unlink()
    with pytest.raises(ProbesweepError, match=f"lacks the shard {second.name}"):
        check_saved(folder)


def test_newer_weights_in_a_format_that_is_passed_over_are_named(tmp_path):
    model = with_head()
    torch.save(model.state_dict(), save(model, tmp_path) / "pytorch_model.bin")
    assert_read_as(model, tmp_path)
    os.utime(tmp_path / "model.safetensors", (0, 0))
    with pytest.warns(UserWarning, match=r"both model\.safetensors and pytorch_model\.bin"):
        assert_read_as(model, tmp_path)
