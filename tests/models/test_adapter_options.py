"""PEFT's methods and options, under the names that wrappers give: PEFT's own results, or a refusal with a cure."""

import copy
import re
from itertools import cycle, product

import numpy as np
import peft
import pytest
import torch
from safetensors.torch import load_file, save_file

from probesweep import ProbesweepError
from probesweep.models.embedding import embed
from probesweep.models.likelihood import sentence_scores
from probesweep.models.loading import load_model
from probesweep.models.metadata import folder_metadata
from support import tiny
from support.saved import TEXTS, TOKENS, assert_read_as, assert_vectors_of, edit_json, save, trained, with_head
from support.sweeps import sweep

WORDS = len(tiny.WORDS)
LAYER = r"layers\.\d+\."
# Each puts a wrapper's name where the wrapper would.
WRAPPERS = {
    "plain": lambda name: name,
    "parallel": lambda name: f"module.{name}",
    "compiled": lambda name: f"_orig_mod.{name}",
    "compiled base": lambda name: re.sub(r"^(base_model\.model\.)?", r"\g<0>_orig_mod.", name),
    "compiled blocks": lambda name: re.sub(LAYER, r"\g<0>_orig_mod.", name),
    "sharded": lambda name: "_fsdp_wrapped_module." + re.sub(LAYER, r"\g<0>_fsdp_wrapped_module.", name),
    "checkpointed": lambda name: re.sub(LAYER, r"\g<0>_checkpoint_wrapped_module.", name),
}
STACKS = list(product(WRAPPERS, WRAPPERS))
LORA_OPTIONS = {
    "plain": {},
    "DoRA": {"use_dora": True},
    "rank-stabilised": {"use_rslora": True},
    "with a bias": {"lora_bias": True},
    "ranks by module": {"rank_pattern": {"v_proj": 4}, "alpha_pattern": {"q_proj": 2}},
    "one layer": {"layers_to_transform": [1]},
    "on the tables": {"target_modules": ["v_proj", "embed_tokens", "lm_head"]},
    "whole tables": {"modules_to_save": ["embed_tokens", "lm_head"]},
    "whole norms": {"modules_to_save": ["norm"]},
    "trained tokens": {"trainable_token_indices": [3, WORDS - 1]},
    **{name: {"init_lora_weights": name} for name in ("gaussian", "orthogonal", "olora", "pissa", "mica", "nora")},
    "KaSA": {"kasa_config": {}},
    "fast PiSSA": {"init_lora_weights": "pissa_niter_2"},
}
LORA_CASES = list(product(LORA_OPTIONS, (False, True), (0, 2)))  # whether the head is tied, and the added tokens
# What other methods need besides `target_modules`, to fit a tiny model.
METHOD_OPTIONS = {
    "ADALORA": {"total_step": 10},
    "BOFT": {"boft_block_size": 4},
    "C3A": {"block_size": 4},
    "FOURIERFT": {"n_frequency": 20, "scaling": 20},
    "IA3": {"feedforward_modules": []},
    "LN_TUNING": {"target_modules": ["input_layernorm"]},
    "MISS": {"r": 4},
    "OFT": {"oft_block_size": 4},
    "PSOFT": {"r": 4},
    "ROAD": {"group_size": 4},
    "SHIRA": {"r": 2},
    "TRAINABLE_TOKENS": {"target_modules": ["embed_tokens"], "token_indices": [3, 5]},
    "VBLORA": {"vector_length": 4, "num_vectors": 8, "save_only_topk_weights": True},
    "VERA": {"save_projection": False},
    "WAVEFT": {"n_frequency": 20},
}
# These add tokens or modules of their own to the forward pass, or mix other adapters.
NOT_OF_WEIGHTS = ("PROMPT", "P_TUNING", "PREFIX", "CPT", "CARTRIDGE", "XLORA", "POLY")
METHODS = [method.value for method in peft.PeftType if not any(part in method.value for part in NOT_OF_WEIGHTS)]


def wrap(path, stack):
    tensors = load_file(path)
    for wrapper in stack:
        tensors = {WRAPPERS[wrapper](name): value for name, value in tensors.items()}
    save_file(tensors, path, {"format": "pt"})


@torch.no_grad()
def plain_scores(model):
    """The toy tokenizer adds no start token, so the first word is not scored."""
    scores = []
    for ids in TOKENS:
        logits = model(input_ids=torch.tensor([ids])).logits[0].log_softmax(-1)
        scores.append(logits[range(len(ids) - 1), ids[1:]].sum().item())
    return scores


def assert_like_peft(adapted, base, folder, has_head=True):
    folder_metadata(folder, remote_code=False)
    loaded = load_model(base, adapter=folder, with_head=True)
    assert_vectors_of(adapted, embed(loaded, TEXTS, "mean").vectors)
    if has_head:
        np.testing.assert_allclose(sentence_scores(loaded, TEXTS)["causal"], plain_scores(adapted), rtol=1e-4)
    else:
        assert "lack the head's lm_head.weight" in loaded.no_head


@pytest.fixture(scope="module")
def bases(tmp_path_factory):
    models = {tied: with_head(tie_word_embeddings=tied) for tied in (False, True)}
    return {tied: (model, save(model, tmp_path_factory.mktemp("base"))) for tied, model in models.items()}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("options", "tied", "added", "stack"),
    sweep([(*case, stack) for case, stack in zip(LORA_CASES, cycle(STACKS), strict=False)], every=3),
)
def test_loras_options_with_added_tokens_and_wrappers(options, tied, added, stack, bases, tmp_path):
    model, base = bases[tied]
    model = copy.deepcopy(model)
    model.resize_token_embeddings(WORDS + added, mean_resizing=False)
    settings = {"r": 2, "target_modules": ["q_proj", "v_proj"]} | LORA_OPTIONS[options]
    by_row = options == "trained tokens"
    if by_row:
        settings["trainable_token_indices"] = [*settings["trainable_token_indices"], *range(WORDS, WORDS + added)]
    adapted = trained(model, peft.LoraConfig(**settings), base)
    adapted.save_pretrained(tmp_path, save_embedding_layers=bool(added) and not by_row)
    wrap(tmp_path / "adapter_model.safetensors", stack)
    if options == "fast PiSSA":
        with pytest.raises(ProbesweepError, match=r"pissa_niter_2.*merge_and_unload"):
            assert_like_peft(adapted, base, tmp_path)
    else:
        # The rows that were added to an untied head are random, and in no file.
        assert_like_peft(adapted, base, tmp_path, has_head=not (by_row and added and not tied))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("method", "stack"), sweep(zip(METHODS, STACKS, strict=False), every=6))
def test_each_method_of_peft(method, stack, bases, tmp_path):
    model, base = bases[False]
    settings = {"target_modules": ["q_proj", "v_proj"]} | METHOD_OPTIONS.get(method, {})
    adapted = trained(model, peft.PEFT_TYPE_TO_CONFIG_MAPPING[method](**settings), base, seed=1)
    adapted.save_pretrained(tmp_path, save_embedding_layers=False)
    wrap(tmp_path / "adapter_model.safetensors", stack)
    if method in ("LILY", "SHADOW"):
        with pytest.raises(ProbesweepError, match=f"is a {method} adapter.*such as LoRA"):
            assert_like_peft(adapted, base, tmp_path)
    else:
        assert_like_peft(adapted, base, tmp_path)


@pytest.mark.parametrize("kind", ["llama", "mixtral"])
def test_full_weights_under_any_two_wrappers(kind, tmp_path):
    model = with_head(kind, num_key_value_heads=2)
    for stack in STACKS[:: 1 if kind == "llama" else 8]:
        wrap(save(model, tmp_path) / "model.safetensors", stack)
        assert_read_as(model, tmp_path)


@pytest.mark.parametrize(
    "settings",
    [{"modules_to_save": ["lm_head"]}, {"target_modules": ["dense", "lm_head"]}, {"target_modules": ".*dense|lm_head"}],
)
@pytest.mark.parametrize("name", ["embed_out", "output"])
def test_a_trained_head_under_another_name_is_used_or_reported(name, settings, tmp_path):
    model = with_head("gpt_neox")
    base = save(model, tmp_path / "base")
    adapted = trained(model, peft.LoraConfig(**{"r": 2, "target_modules": ["dense"]} | settings), base)
    adapted.save_pretrained(tmp_path, save_embedding_layers=False)
    path = tmp_path / "adapter_model.safetensors"
    save_file({key.replace("lm_head", name): value for key, value in load_file(path).items()}, path)
    config = tmp_path / "adapter_config.json"
    config.write_text(config.read_text().replace("lm_head", name))
    if name == "embed_out":
        assert_like_peft(adapted, base, tmp_path)
    else:
        assert "a head that its base model lacks, output." in load_model(base, adapter=tmp_path, with_head=True).no_head


def test_a_second_head_among_full_weights_is_reported(tmp_path):
    path = save(with_head(tie_word_embeddings=True), tmp_path) / "model.safetensors"
    assert not load_model(tmp_path, with_head=True).warnings
    save_file(load_file(path) | {"output.weight": torch.ones(WORDS, 16)}, path, {"format": "pt"})
    assert "output.weight has the size of a head" in load_model(tmp_path, with_head=True).warnings[0]


@pytest.mark.parametrize("part", ["bias", "weight_scale"])
def test_a_head_that_would_lose_a_saved_part_gives_no_scores(part, tmp_path):
    path = save(with_head(), tmp_path) / "model.safetensors"
    save_file(load_file(path) | {f"lm_head.{part}": torch.ones(WORDS)}, path, {"format": "pt"})
    assert f"would ignore the saved lm_head.{part}" in load_model(tmp_path, with_head=True).no_head


def test_added_tokens_without_their_embeddings_are_refused(bases, tmp_path):
    model, base = bases[True]
    model = copy.deepcopy(model)
    model.resize_token_embeddings(WORDS + 2, mean_resizing=False)
    config = peft.LoraConfig(target_modules=["v_proj"], trainable_token_indices=[WORDS + 1])
    trained(model, config, base).save_pretrained(tmp_path, save_embedding_layers=False)
    with pytest.raises(ProbesweepError, match="save_embedding_layers=True"):
        load_model(base, adapter=tmp_path)


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize(("dtype", "scale"), [(torch.float8_e4m3fn, "weight_scale"), (torch.int8, "SCB")])
def test_weights_whose_scales_would_go_unused_are_refused(dtype, scale, declared, tmp_path):
    path = save(with_head(), tmp_path) / "model.safetensors"
    tensors = load_file(path)
    name = "model.layers.0.mlp.up_proj"
    tensors |= {f"{name}.weight": (100 * tensors[f"{name}.weight"]).to(dtype), f"{name}.{scale}": torch.tensor(0.01)}
    save_file(tensors, path, {"format": "pt"})
    if declared:
        edit_json(tmp_path / "config.json", quantization_config={"quant_method": "modelopt"})
    with pytest.raises(ProbesweepError, match=rf"are quantized.*ignore {name}.{scale}.*dequantized"):
        load_model(tmp_path)
