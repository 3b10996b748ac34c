"""The checks of a model, as a study meets them."""

import contextlib
import json

import pytest
import torch

import probesweep
from probesweep import ProbesweepError
from support import tiny
from support.project import task
from support.saved import assert_vectors_of, edit_json, save, save_adapter, with_head

TOKENS = [[tiny.WORDS.index(word) for word in text.split()] for text, _ in tiny.labelled_sentences(0)]


@pytest.fixture(autouse=True)
def _one_task(project):
    project.study.update(tasks=[task("a")], layers=[3])


def stored(project, model, checkpoint=None):
    with contextlib.chdir(project.folder):
        return probesweep.read_vectors(project.save(), model, "a", checkpoint=checkpoint)["vectors"]


def reported(project):
    return project.provenance()["warnings"]


def test_each_step_of_a_lora_run_is_its_merged_model_and_follows_its_base(project):
    model, run = with_head(), project.folder / "lora"
    base = save(model, project.folder / "base")
    merged = {step: save_adapter(model, base, run / f"checkpoint-{step}", seed=step) for step in (10, 20)}
    project.study["models"] = ["lora"]
    project.run_here()
    for step, expected in merged.items():
        assert_vectors_of(expected, stored(project, "lora", step), TOKENS)
    assert not project.to_do("extract")
    save(other := with_head(seed=1), base)
    project.run_here()
    assert_vectors_of(save_adapter(other, base, project.folder / "again", seed=20), stored(project, "lora"), TOKENS)


def test_adapters_on_the_hub_share_one_download_of_a_base_that_the_study_may_replace(project, hub, tmp_path):
    model = with_head()
    hub.publish("lab/base", "main", save(model, tmp_path / "base"))
    for step in (10, 20):
        merged = save_adapter(model, "gone/base", tmp_path / f"step{step}", seed=step)
        hub.publish("lab/lora", f"step{step}", tmp_path / f"step{step}")
    project.study["models"] = [{"name": "lora", "source": "lab/lora", "checkpoints": [10, 20]}]
    with pytest.raises(ProbesweepError, match=r"The adapter's base model: .*gone/base.*`base` can name another"):
        project.plan()
    project.study["models"][0]["base"] = "lab/base"
    project.run_here()
    assert_vectors_of(merged, stored(project, "lora"), TOKENS)
    assert hub.weights_sent().count("model.safetensors") == 1


def test_what_only_loading_shows_is_among_the_runs_warnings(project):
    edit_json(save(with_head(mlp_bias=True), project.folder / "biased") / "config.json", mlp_bias=False)
    project.study["models"] = ["biased"]
    assert any(warning.startswith("model 'biased': 9 of its saved tensors, such as") for warning in reported(project))


def test_what_the_headers_show_is_said_by_the_plan(project):
    edit_json(project.folder / "other/config.json", num_hidden_layers=2)
    assert (
        "model 'other': its weights hold 3 layers, of which its config uses 2." in project.resolved(layers=[1]).warnings
    )
    edit_json(project.folder / "other/config.json", vocab_size=19)
    with pytest.raises(ProbesweepError, match=r"model 'other': The tensor embed_in\.weight"):
        project.resolved(layers=[1])


def test_a_job_obeys_its_grant_of_a_gpu_and_turns_cudnns_tf32_off(project, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_GPUS", "0")
    monkeypatch.delenv("PROBESWEEP_DEVICE", raising=False)
    if not torch.cuda.is_available():
        with pytest.raises(ProbesweepError, match="PROBESWEEP_DEVICE=cpu"):
            project.run_here()
        assert not project.stored()
    monkeypatch.setenv("PROBESWEEP_DEVICE", "cpu")
    torch.backends.cudnn.allow_tf32 = True
    project.run_here()
    assert not torch.backends.cudnn.allow_tf32


def as_shards(model, folder):
    save(model, folder, max_shard_size="8KB")


def as_pickle(model, folder):
    (save(model, folder) / "model.safetensors").unlink()
    torch.save(model.state_dict(), folder / "pytorch_model.bin")


def as_float32(model, folder):
    save(model.float(), folder)


@pytest.mark.parametrize("save_again", [as_shards, as_pickle, as_float32])
def test_equal_tensors_are_found_however_they_are_saved(save_again, project):
    model = with_head(tie_word_embeddings=True).bfloat16()
    save(model, project.folder / "twins/checkpoint-100")
    save_again(model, project.folder / "twins/checkpoint-200")
    with pytest.raises(ProbesweepError, match="checkpoint-100 and checkpoint-200 have identical weights"):
        project.resolved(models=["twins"])


def publish(project, hub, models, shard_size="8KB"):
    """`models` has one for each branch."""
    for branch, model in models.items():
        hub.publish("lab/tiny", branch, save(model, project.folder / branch, max_shard_size=shard_size))
    steps = [branch for branch in models if branch != "main"]
    project.study["models"] = [{"name": "tiny", "source": "lab/tiny", "checkpoints": steps}]


def with_table_of(other, seed):
    model = with_head(seed=seed)
    model.model.embed_tokens, model.lm_head = other.model.embed_tokens, other.lm_head
    return model


def test_equal_tensors_are_found_on_the_hub(project, hub):
    publish(project, hub, {"step10": with_head(), "step20": with_head(seed=1)})
    hub.publish("lab/tiny", "step20", save(with_head(), project.folder / "whole"))
    with pytest.raises(ProbesweepError, match="step10 and step20 have identical weights"):
        project.run_here()


def test_an_early_step_that_serves_mains_files_is_refused(project, hub):
    publish(project, hub, {"main": with_head(), "step10": with_head(), "step20": with_head(seed=1)})
    with pytest.raises(ProbesweepError, match="step10 has weights identical to those of the Hub's `main`, so it is"):
        project.run_here()


def test_the_last_step_may_be_main(project, hub):
    publish(project, hub, {"main": with_head(), "step10": with_head(seed=1), "step20": with_head()})
    assert not [warning for warning in reported(project) if "identical" in warning]


def test_a_step_with_one_shard_of_the_final_model_is_refused(project, hub):
    final = with_head()
    publish(project, hub, {"main": final, "step10": with_table_of(final, 1), "step20": with_head(seed=2)}, "2KB")
    with pytest.raises(ProbesweepError, match=r"step10 has a model-\S+ identical to the Hub's `main`, so it is not"):
        project.run_here()


def test_a_part_that_changes_back_is_refused_and_one_that_stays_is_only_named(project, hub):
    final = with_head()
    publish(project, hub, {"step10": with_table_of(final, 1), "step20": with_head(seed=2), "step30": final}, "2KB")
    with pytest.raises(ProbesweepError, match=r"step10 and step30 have an identical \S+, but step20 another"):
        project.run_here()
    project.study["models"][0]["checkpoints"] = [10, 30]
    assert any("either that part was frozen" in warning for warning in reported(project))


def unused_tensors(folder):
    edit_json(save(with_head(mlp_bias=True), folder) / "config.json", mlp_bias=False)


def other_tokens(folder):
    save(with_head("qwen2", num_key_value_heads=2), folder)


def long_rope(folder):
    rope = {"short_factor": [1.0] * 4, "long_factor": [8.0] * 4, "original_max_position_embeddings": 7}
    save(with_head(rope_parameters={"rope_type": "longrope", **rope}), folder)


def as_if_from_before_the_checks(project):
    project.run_here()
    (project.store / "unchecked.json").unlink()


def redone(project):
    before = project.stored()
    project.run_here()
    assert before.items() <= project.stored().items()
    assert not project.to_do("extract")
    folders = {path.parent.name for path in project.stored().keys() - before.keys()}
    return [c.model for c in project.resolved().checkpoints if c.encoder.fingerprint in folders]


@pytest.mark.parametrize("on_hub", [False, True])
@pytest.mark.parametrize("fault", [unused_tensors, other_tokens, long_rope])
def test_only_vectors_that_an_earlier_release_got_wrong_are_redone(fault, on_hub, project, hub):
    fault(project.folder / "wrong")
    save(with_head(tie_word_embeddings=True), project.folder / "right")
    project.study["models"] = ["wrong", "right"]
    if on_hub:
        for name in ("wrong", "right"):
            hub.publish(f"lab/{name}", "main", project.folder / name)
        project.study["models"] = ["lab/wrong", "lab/right"]
    as_if_from_before_the_checks(project)
    assert redone(project) == ["wrong"]


def test_a_late_classification_token_redoes_that_pooling_alone(project):
    folder = tiny.save_model(project.folder / "late", kind="bert")
    definition = json.loads((folder / "tokenizer.json").read_text())["post_processor"]
    edit_json(folder / "tokenizer.json", post_processor=definition | {"single": definition["single"][::-1]})
    edit_json(folder / "tokenizer_config.json", cls_token="[CLS]", sep_token="[SEP]")
    project.study["models"] = [{"name": pooling, "source": "late", "pooling": pooling} for pooling in ("mean", "cls")]
    as_if_from_before_the_checks(project)
    assert redone(project) == ["cls"]


def test_earlier_vectors_that_cannot_be_checked_now_are_named_and_checked_later(project, hub):
    unused_tensors(project.folder / "wrong")
    hub.publish("lab/wrong", "main", project.folder / "wrong")
    project.study["models"] = ["lab/wrong"]
    as_if_from_before_the_checks(project)
    commits, hub.commits = hub.commits, {}
    assert any("plan again with the Hub in reach" in warning for warning in project.resolved().warnings)
    assert not project.to_do("extract")
    hub.commits = commits
    assert redone(project) == ["wrong"]
