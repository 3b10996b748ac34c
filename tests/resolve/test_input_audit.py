"""After an upgrade, the results that an earlier release got wrong are computed again, and no others."""

import json
import shutil

import peft
import pytest
import tokenizers
import torch
import transformers
from safetensors.torch import load_file, save_file

from probesweep import read_scores
from probesweep.products.model_product import read_with_digest, write_with_digest
from support import subwords, tiny
from support.saved import edit_json, save, trained, with_head

WORDS = [f"{letter}{other}" for letter in "bdfghk" for other in "aeiou"]


def upgrade(project):
    """Store the study's results, as if an earlier release had."""
    project.study |= {"layers": [1], "analyses": ["pair_accuracy"]}
    project.run_here()
    shutil.rmtree(project.store / "audits")


def redone(project):
    """The model, task and kind of each result that is computed again. Probes must follow their vectors."""
    missing_work = project.plan().missing.products
    missing = {
        (product.checkpoint.model, product.task.name, product.name)
        for product in missing_work
        if product.rule == "extract"
    }
    probed = {
        (product.checkpoint.model, product.task.name, "extract") for product in missing_work if product.rule == "probe"
    }
    assert probed == {entry for entry in missing if entry[2] == "extract"}
    project.run_here()
    assert not project.to_do("extract")
    assert not project.to_do("probe")
    return missing


def pair_task(project, name, good="the cat sees", bad="the cat see"):
    lines = [f"{word} {good},{word} {bad}" for word in WORDS]
    (project.folder / f"{name}.csv").write_text("\n".join(["good,bad", *lines]), encoding="utf-8")
    return {"name": name, "file": f"{name}.csv", "good": "good", "bad": "bad"}


def span_task(project, name, targets):
    lines = [f"{target} {word},{target},{n}" for word in WORDS for n, target in enumerate(targets)]
    (project.folder / f"{name}.csv").write_text("\n".join(["text,word,label", *lines]), encoding="utf-8")
    return {"name": name, "file": f"{name}.csv", "text": "text", "label": "label", "target": "word"}


def masked_model(folder, tokenizer_kind):
    with_head("bert", "AutoModelForMaskedLM", vocab_size=400).save_pretrained(folder)
    subwords.tokenizer(tokenizer_kind).save_pretrained(folder)


def test_only_spans_that_begin_with_a_space_mark_under_first_pooling(project):
    for kind in ("sentencepiece", "wordpiece"):
        masked_model(project.folder / kind, kind)
    project.study["models"] = [
        {"name": "first", "source": "sentencepiece", "pooling": "first"},
        {"name": "mean", "source": "sentencepiece"},
        {"name": "plain", "source": "wordpiece", "pooling": "first"},
    ]
    project.study["tasks"] = [span_task(project, "rare", ["zebra", "cat"]), span_task(project, "known", ["dog", "cat"])]
    upgrade(project)
    assert redone(project) == {("first", "rare", "extract")}


def test_only_pair_scores_whose_words_were_whole_sentences(project):
    for kind in ("sentencepiece", "wordpiece"):
        masked_model(project.folder / kind, kind)
    project.study["models"] = ["sentencepiece", "wordpiece"]
    project.study["tasks"] = [
        pair_task(project, "chinese", "猫猫猫", "猫猫"),
        pair_task(project, "french", "café", "cafés"),
    ]
    upgrade(project)
    assert redone(project) == {("sentencepiece", "chinese", "pair_accuracy")}


@pytest.mark.parametrize("on_hub", [False, True])
def test_only_the_vectors_of_a_causal_model_whose_start_token_was_dropped(on_hub, project, hub):
    vocabulary = ["<|endoftext|>", "<|padding|>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    for name in ("with", "without"):
        tokenizer = transformers.GPTNeoXTokenizer({token: n for n, token in enumerate(vocabulary)}, [])
        tokenizer.add_bos_token = name == "with"
        tokenizer.save_pretrained(project.folder / name)
        with_head("gpt_neox", vocab_size=400).save_pretrained(project.folder / name)
        hub.publish(f"lab/{name}", "main", project.folder / name)
    project.study["models"] = ["lab/with", "lab/without"] if on_hub else ["with", "without"]
    project.study["tasks"] = [pair_task(project, "pairs")]
    upgrade(project)
    assert redone(project) == {("with", "pairs", "extract")}


@pytest.mark.parametrize("on_hub", [False, True])
def test_only_the_pair_scores_of_an_adapter_whose_head_was_dropped(on_hub, project, hub):
    model = with_head("gpt_neox")
    base = save(model, project.folder / "base")
    for name, whole in (("head", ["lm_head"]), ("body", None)):
        folder = project.folder / name
        trained(model, peft.LoraConfig(target_modules=["dense"], modules_to_save=whole), base).save_pretrained(folder)
        if whole:
            path = folder / "adapter_model.safetensors"
            save_file({key.replace("lm_head", "embed_out"): value for key, value in load_file(path).items()}, path)
            edit_json(folder / "adapter_config.json", modules_to_save=["embed_out"])
        hub.publish(f"lab/{name}", "main", folder)
    project.study["models"] = ["lab/head", "lab/body"] if on_hub else ["head", "body"]
    project.study["tasks"] = [pair_task(project, "pairs")]
    upgrade(project)
    assert redone(project) == {("head", "pairs", "pair_accuracy")}


@pytest.mark.parametrize("whole", [["embed_out"], None])
def test_a_deleted_checkpoint_is_judged_by_its_runs_other_steps(whole, project):
    model = with_head("gpt_neox")
    base = save(model, project.folder / "base")
    for step in (10, 20):
        folder = project.folder / "lora" / f"checkpoint-{step}"
        config = peft.LoraConfig(target_modules=["dense"], modules_to_save=whole and ["lm_head"])
        trained(model, config, base, seed=step).save_pretrained(folder)
        edit_json(folder / "adapter_config.json", modules_to_save=whole)
    project.study |= {"models": ["lora"], "tasks": [pair_task(project, "pairs")]}
    upgrade(project)
    shutil.rmtree(project.folder / "lora/checkpoint-10")
    warnings = project.provenance()["warnings"]
    steps = set(read_scores(project.results / "pair_accuracy.parquet")["step"])
    assert steps == ({20} if whole else {10, 20})
    assert any("stored wrong results for its deleted" in warning for warning in warnings) == bool(whole)
    assert not any("cannot be checked" in warning for warning in warnings)


def test_only_models_that_were_wrongly_left_without_pair_scores(project):
    save(with_head(), project.folder / "causal")
    save(with_head("t5", "AutoModelForSeq2SeqLM"), project.folder / "t5")
    project.study |= {"models": ["causal", "t5"], "tasks": [pair_task(project, "pairs")]}
    upgrade(project)
    for path in project.store.glob("likelihoods/*/*.json"):
        content = read_with_digest(path, "likelihoods")
        reason = content["no_head"] or "its attention does not suit a causal head"
        write_with_digest(path, "likelihoods", content | {"scores": {}, "no_head": reason})
    assert redone(project) == {("causal", "pairs", "pair_accuracy")}


def test_quantized_weights_that_transformers_reads_as_plain_ones_are_loaded_again(project):
    path = save(with_head(), project.folder / "narrow") / "model.safetensors"
    tensors = load_file(path)
    name = "model.layers.0.mlp.up_proj.weight"
    save_file(tensors | {name: tensors[name].to(torch.float8_e4m3fn)}, path, {"format": "pt"})
    project.study |= {"models": ["narrow"], "tasks": [pair_task(project, "pairs")]}
    upgrade(project)
    assert len(redone(project)) == 2


def test_half_precision_results_without_a_measurement_are_kept_with_a_warning(project, monkeypatch):
    tiny.save_model(project.folder / "half")
    project.study |= {"models": [{"name": "half", "source": "half", "dtype": "bfloat16"}], "layers": [1]}
    dumps = json.dumps

    def as_released(value, **options):
        is_record = isinstance(value, dict) and "rounding" in value
        return dumps(
            {k: v for k, v in value.items() if k not in ("rounding", "tokens")} if is_record else value, **options
        )

    with monkeypatch.context() as patch:
        patch.setattr(json, "dumps", as_released)
        upgrade(project)
    assert not redone(project)
    assert any("not measured (an earlier release" in warning for warning in project.provenance()["warnings"])
