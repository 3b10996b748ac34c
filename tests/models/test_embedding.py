import logging
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from tokenizers.processors import TemplateProcessing
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

import probesweep
from probesweep import ProbesweepError
from probesweep.models import device, loading
from probesweep.models.architectures import (
    MASKED_ARCHITECTURES,
    PADDED_ARCHITECTURES,
    RECURRENT_ARCHITECTURES,
    TREE_ARCHITECTURES,
)
from probesweep.models.embedding import embed
from probesweep.models.forward import make_batches, prefix_trees
from probesweep.models.loading import load_model
from support import tiny
from support.oracles import sentence_by_sentence

TEXTS = [text for text, _ in tiny.labelled_sentences(0)] + ["the", "the cat", "the cat"]
SHAPES = {
    **{kind: {} for kind in sorted(TREE_ARCHITECTURES | PADDED_ARCHITECTURES | MASKED_ARCHITECTURES)},
    **{kind: {"num_key_value_heads": 2, "head_dim": 8} for kind in ("mistral", "qwen2", "qwen3", "gemma2")},
    "albert": {"embedding_size": 8},
    # Padding would change these.
    "fnet": {},
    "nystromformer": {},
    "convbert": {"embedding_size": 16},
    "mobilebert": {"embedding_size": 8, "intra_bottleneck_size": 8},
    "bert": {
        "hidden_size": 312,
        "num_hidden_layers": 4,
        "num_attention_heads": 12,
        "intermediate_size": 1200,
    },
    "t5": {"d_kv": 8, "d_ff": 32},
    "bart": {"decoder_layers": 1, "decoder_attention_heads": 2, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32},
}
LONG_ROPE = {
    "rope_type": "longrope",
    "short_factor": [1.0] * 4,
    "long_factor": [8.0] * 4,
    "original_max_position_embeddings": 7,
}


def assert_close_in_every_layer(found, expected, tolerance=1e-4):
    assert found.shape == expected.shape
    assert (np.abs(found - expected).max(axis=(1, 2)) <= tolerance * np.abs(expected).max(axis=(1, 2))).all()


def plain(source, texts, pooling, tokenizer=None):
    model = AutoModel.from_pretrained(source, dtype=torch.float32)
    model = model.get_encoder() if model.config.is_encoder_decoder else model
    return sentence_by_sentence(model, AutoTokenizer.from_pretrained(tokenizer or source)(texts)["input_ids"], pooling)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.save_model(tmp_path_factory.mktemp("model"))


@pytest.mark.parametrize("kind", SHAPES)
def test_a_sentence_in_a_batch_equals_the_sentence_alone(kind, tmp_path):
    # Apart, since transformers reads any tokenizer beside a Qwen2 as Qwen2's kind.
    source = tiny.save_model(tmp_path / "model", kind=kind, tokenizer=False, **SHAPES[kind])
    tiny.save_tokenizer(tmp_path, special_tokens="bert" in kind)
    loaded = load_model(source, tmp_path)
    assert loaded.causal == (kind in TREE_ARCHITECTURES | {"bloom", "opt", "mistral", "qwen2", "qwen3", "gemma2"})
    assert not (loaded.causal and kind in MASKED_ARCHITECTURES)
    for pooling in ("mean", "last") if loaded.causal else ("mean", "cls"):
        found = embed(loaded, TEXTS, pooling, threads=2, batch_tokens=200).vectors
        assert_close_in_every_layer(found, plain(source, TEXTS, pooling, tmp_path), 1e-3 if kind == "bert" else 1e-4)


@pytest.mark.parametrize("kind", sorted(RECURRENT_ARCHITECTURES))
def test_a_recurrent_model_has_its_layers_numbered_like_any_other(kind, tmp_path):
    sizes = {"num_heads": 4, "head_dim": 8, "n_groups": 1, "chunk_size": 8} if kind == "mamba2" else {}
    loaded = load_model(tiny.save_model(tmp_path, kind=kind, **sizes))
    found = embed(loaded, TEXTS[:1], "last").vectors[:, 0]

    model, block_inputs = loaded.model, []
    for block in model.blocks if kind == "rwkv" else model.layers:
        block.register_forward_pre_hook(lambda _, args: block_inputs.append(args[0]))
    with torch.no_grad():
        output = model(input_ids=torch.tensor(loaded.tokenizer(TEXTS[:1])["input_ids"])).last_hidden_state
    assert_close_in_every_layer(found[:, None], torch.stack([*block_inputs, output])[:, :, -1].numpy())


def test_a_model_that_leaves_out_its_embedding_layer_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "RECURRENT_ARCHITECTURES", ())
    with pytest.raises(ProbesweepError, match="misnumbered"):
        load_model(tiny.save_model(tmp_path, kind="rwkv"))


def test_a_toy_vocabulary_is_enough(tmp_path):
    tiny.save_model(tmp_path, vocab_size=6)
    assert_close_in_every_layer(probesweep.embed(tmp_path, ["the a a"]), plain(tmp_path, ["the a a"], "mean"))


def test_a_model_that_shortens_its_sequence_is_refused(tmp_path):
    with pytest.raises(ProbesweepError, match="cannot be probed by layer"):
        load_model(tiny.save_model(tmp_path, kind="canine", num_hash_buckets=32))


def test_the_last_layer_of_opt_350m_is_read_before_it_is_narrowed(tmp_path):
    found = probesweep.embed(tiny.save_model(tmp_path, kind="opt", word_embed_proj_dim=8), TEXTS[:1], pooling="last")
    model = AutoModel.from_pretrained(tmp_path)
    with torch.no_grad():
        output = model(**AutoTokenizer.from_pretrained(tmp_path)(TEXTS[:1], return_tensors="pt")).last_hidden_state
        torch.testing.assert_close(model.decoder.project_out(torch.from_numpy(found[-1])), output[:, -1])


def test_big_bird_gives_long_texts_full_attention(tmp_path):
    sizes = {"kind": "big_bird", "block_size": 2, "num_random_blocks": 1}
    texts = [" ".join(TEXTS[:3]) + " cat"]
    full = tiny.save_model(tmp_path / "full", attention_type="original_full", **sizes)
    found = probesweep.embed(tiny.save_model(tmp_path / "sparse", **sizes), texts)
    assert_close_in_every_layer(found, plain(full, texts, "mean"))


@pytest.mark.hub
@pytest.mark.parametrize(
    "name",
    ["EleutherAI/pythia-14m", "openai-community/gpt2", "FacebookAI/roberta-base", "google-t5/t5-small"],
)
def test_real_models_equal_a_sentence_by_sentence_pass(name):
    from huggingface_hub import snapshot_download

    source = snapshot_download(name, allow_patterns=["*.json", "*.txt", "*.model", "model.safetensors"])
    texts = ["Who left?", "Who left the keys to the old cabinets?", "Who left the key.", "naïve 猫", "A"]
    assert_close_in_every_layer(probesweep.embed(source, texts), plain(source, texts, "mean"), 1e-3)


def test_the_thread_count_changes_no_bit(tmp_path):
    loaded = load_model(tiny.save_model(tmp_path, hidden_size=256, intermediate_size=1024))
    one, four = (embed(loaded, TEXTS, "mean", threads, batch_tokens=100).vectors for threads in (1, 4))
    np.testing.assert_array_equal(one, four)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=120), min_size=1, max_size=30))
def test_trees_hold_each_text_once_and_share_only_prefixes(texts):
    trees = prefix_trees(dict(enumerate(texts)))
    assert sorted(row for tree in trees for row in tree.positions) == list(range(len(texts)))
    for tree in trees:
        prefixes = {
            (position, *texts[row][: depth + 1])
            for row, path in tree.positions.items()
            for depth, position in enumerate(path)
        }
        assert len(prefixes) == len({prefix[1:] for prefix in prefixes}) == len(tree.tokens)
        assert all([tree.tokens[position] for position in path] == texts[row] for row, path in tree.positions.items())
    assert all(len(b) == 1 or len(b) * max(len(s.tokens) for s in b) <= 200 for b in make_batches(trees, 200))


def test_running_out_of_memory_halves_the_batch(folder):
    loaded = load_model(folder)
    expected, room = embed(loaded, TEXTS, "mean").vectors, [100]

    def limit(_, args, inputs):
        if inputs["input_ids"].numel() > room[0]:
            raise torch.OutOfMemoryError

    loaded.model.register_forward_pre_hook(limit, with_kwargs=True)
    result = embed(loaded, TEXTS, "mean")
    assert result.batch_tokens < 200
    assert_close_in_every_layer(result.vectors, expected)
    room[0] = 3
    with pytest.raises(ProbesweepError, match="Out of memory on a single text"):
        embed(loaded, TEXTS, "mean")


@pytest.mark.parametrize(("kind", "context"), [("gpt2", 32), ("bert", 32), ("roberta", 30)])
def test_long_texts_are_cut_to_the_context_and_counted(kind, context, tmp_path):
    loaded = load_model(tiny.save_model(tmp_path, kind=kind))
    words = context - (0 if kind == "gpt2" else 2)
    result = embed(loaded, ["cat " * words + "dog " * 50, "cat " * words], "mean")
    assert result.truncated == 1
    np.testing.assert_allclose(result.vectors[:, 0], result.vectors[:, 1], atol=1e-5)


def test_half_precision_weights_load_as_float32_without_the_head(tmp_path):
    AutoModelForCausalLM.from_config(tiny.make_model().config).half().save_pretrained(tmp_path)
    tiny.save_tokenizer(tmp_path)
    loaded = load_model(tmp_path)
    assert loaded.model.dtype == torch.float32
    assert loaded.parameters == sum(parameter.numel() for parameter in tiny.make_model().parameters())
    exact, narrow = (probesweep.embed(tmp_path, TEXTS, dtype=dtype) for dtype in ("float32", "bfloat16"))
    assert 0 < np.abs(exact - narrow).max() < 0.1


def test_untrained_weights_are_fresh_and_seeded(folder):
    first, again, trained = (embed(load_model(folder, untrained=u), TEXTS, "mean").vectors for u in (True, True, False))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, trained, atol=0.1)


@pytest.mark.parametrize(
    ("fault", "message"), [("nan", "NaN"), ("missing", "lack 1 tensors"), ("pickle", "Cannot load")]
)
def test_bad_weights_are_refused(fault, message, folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    tensors = load_file(folder / "model.safetensors")
    if fault == "nan":
        tensors["final_layer_norm.bias"][0] = float("nan")
    elif fault == "missing":
        del tensors["final_layer_norm.bias"]
    save_file(tensors, copy / "model.safetensors")
    if fault == "pickle":
        (copy / "model.safetensors").unlink()
        torch.save(tensors | {"object": logging.Filter()}, copy / "pytorch_model.bin")
    with pytest.raises(ProbesweepError, match=message):
        probesweep.embed(copy, TEXTS)


@pytest.mark.parametrize("pooling", ["cls", "first"])
def test_the_first_token_of_a_whole_text_is_refused_for_any_causal_model(pooling, tmp_path):
    with pytest.raises(ProbesweepError, match="first token sees nothing"):
        probesweep.embed(tiny.save_model(tmp_path, kind="bert", is_decoder=True), TEXTS, pooling=pooling)


@pytest.mark.parametrize(
    ("kind", "rope"),
    [
        ("llama", LONG_ROPE),
        ("qwen2", LONG_ROPE),
        ("phi3", LONG_ROPE),
        ("llama", {"rope_type": "dynamic", "factor": 8.0}),
    ],
)
def test_positions_that_follow_the_length_do_not_follow_a_neighbours(kind, rope, tmp_path):
    sizes = {"num_key_value_heads": 2, "original_max_position_embeddings": 7, "rope_parameters": dict(rope)}
    source = tiny.save_model(tmp_path / "model", kind=kind, tokenizer=False, **sizes)
    tiny.save_tokenizer(tmp_path)
    # Of 1 to 8 tokens, on both sides of the switch, and one beyond the context.
    texts = [*TEXTS, "the big cat " * 20]
    found = embed(load_model(source, tmp_path), texts, "mean", threads=2, batch_tokens=100).vectors
    assert_close_in_every_layer(found, plain(source, [*TEXTS, " ".join(texts[-1].split()[:32])], "mean", tmp_path))


@pytest.mark.parametrize(
    ("template", "names", "position"),
    [
        ("$A [SEP] [CLS]", {"cls_token": "[CLS]", "sep_token": "[SEP]"}, "last"),
        ("[CLS] $A [SEP]", {"cls_token": "[CLS]", "sep_token": "[SEP]"}, "cls"),
        ("[CLS] $A [SEP]", {"cls_token": "[SEP]", "sep_token": "[SEP]"}, "cls"),
        ("$A [SEP]", {"eos_token": "[SEP]"}, "cls"),
    ],
    ids=["as XLNet", "as BERT", "as XLM", "as T5"],
)
def test_cls_is_the_classification_token_wherever_it_stands(template, names, position, tmp_path):
    tiny.save_model(tmp_path, kind="bert")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path, **names)
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing(template, None, [("[CLS]", 2), ("[SEP]", 3)])
    texts = ["the cat sees a dog", "a [CLS] cat", "cat " * 50]
    with pytest.warns(UserWarning, match="1 texts were truncated"):
        found = probesweep.embed(
            model := AutoModel.from_pretrained(tmp_path), texts, tokenizer=tokenizer, pooling="cls"
        )
    sequences = tokenizer(texts, truncation=True, max_length=32)["input_ids"]
    assert_close_in_every_layer(found, sentence_by_sentence(model, sequences, position))


def test_a_revision_of_a_folder_is_its_subfolder(folder, tmp_path):
    tiny.save_model(tiny.save_run(tmp_path, [0]), seed=9)
    np.testing.assert_array_equal(
        probesweep.embed(tmp_path, TEXTS, revision="checkpoint-0"), probesweep.embed(folder, TEXTS)
    )


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this build of torch has no oneDNN")
def test_onednn_changes_only_rounding_and_leaves_a_users_model_alone(folder, monkeypatch):
    monkeypatch.setattr(device, "_onednn_is_faster", lambda: True)
    monkeypatch.setattr(device, "ONEDNN_MIN_WEIGHTS", 1)
    model = AutoModel.from_pretrained(folder)
    loaded = loading.from_objects(model, AutoTokenizer.from_pretrained(folder))
    kinds = [{type(module) for module in each.modules()} for each in (model, loaded.model)]
    assert kinds[0] - kinds[1] == {torch.nn.Linear}
    assert_close_in_every_layer(embed(loaded, TEXTS, "mean").vectors, plain(folder, TEXTS, "mean"))
