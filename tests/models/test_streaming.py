"""`max_memory` on the CPU, where a streamed model must give the very same bits as a resident one."""

import copy

import numpy as np
import pandas as pd
import peft
import pytest
import torch

import probesweep
from probesweep import ProbesweepError
from probesweep.models import device, streaming
from probesweep.models.embedding import embed
from probesweep.models.likelihood import sentence_scores
from probesweep.models.loading import load_model
from probesweep.models.streaming import StreamedWeight
from support import saved, subwords, swaps, tiny
from support.architectures import TYPES, tiny_model
from support.project import assert_same_scores
from support.saved import TEXTS

LITTLE = 10_000
SAMPLE = {"gpt_neox", "gpt2", "mixtral", "mamba", "roberta"}


@pytest.fixture(autouse=True)
def _on_the_cpu_and_no_matrix_too_small_for_a_file(monkeypatch):
    monkeypatch.setenv("PROBESWEEP_DEVICE", "cpu")
    monkeypatch.setattr(streaming, "LARGE_BYTES", 1)


def assert_same_when_streamed(folder, **options):
    resident, streamed = (load_model(folder, max_memory=size, with_head=True, **options) for size in (None, LITTLE))
    assert any(isinstance(weight, StreamedWeight) for weight in streamed.model.parameters())
    assert (streamed.parameters, streamed.warnings) == (resident.parameters, resident.warnings)
    vectors = [embed(model, TEXTS, "mean", threads=2, batch_tokens=16).vectors for model in (streamed, resident)]
    np.testing.assert_array_equal(*vectors)
    if resident.head_kind:
        np.testing.assert_equal(sentence_scores(streamed, TEXTS), sentence_scores(resident, TEXTS))
    return streamed


def bytes_outside_files(model):
    sources = [getattr(weight, "source", weight) for weight in model.parameters() if weight.dim() > 1]
    return sum(source.nbytes for source in sources if source.untyped_storage().resizable())


@pytest.mark.parametrize(
    ("head", "kind"), [pytest.param(*entry, marks=[] if entry[1] in SAMPLE else pytest.mark.sweep) for entry in TYPES]
)
def test_a_type_gives_the_same_bits_when_streamed(head, kind, tmp_path):
    tiny_model(head, kind).half().save_pretrained(tmp_path)
    subwords.tokenizer("wordpiece").save_pretrained(tmp_path)
    try:
        embed(load_model(tmp_path), TEXTS, "mean")
    except ProbesweepError:
        pytest.skip("it cannot be probed at all")
    if kind == "rwkv":  # It rescales its weights in its first pass.
        with pytest.raises(ProbesweepError, match="cannot be changed"):
            load_model(tmp_path, max_memory=LITTLE)
        return
    assert bytes_outside_files(assert_same_when_streamed(tmp_path).model) <= LITTLE


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("files", ["shards", "bin", "mixed dtypes", "untrained"])
def test_any_files_are_streamed_in_any_dtype(files, dtype, tmp_path):
    model = saved.with_head().half()
    if files == "mixed dtypes":
        model.model.layers[1] = saved.with_head().model.layers[1]
    folder = saved.save(model, tmp_path, **{"max_shard_size": 5000} if files == "shards" else {})
    if files == "bin":
        (folder / "model.safetensors").unlink()
        torch.save(model.state_dict(), folder / "pytorch_model.bin")
    streamed = assert_same_when_streamed(folder, dtype=dtype, untrained=files == "untrained")
    assert bytes_outside_files(streamed.model) <= LITTLE


def test_onednn_runs_streamed_layers_too(tmp_path, monkeypatch):
    monkeypatch.setattr(device, "_onednn_is_faster", lambda: True)
    streamed = assert_same_when_streamed(saved.save(saved.with_head(hidden_size=256).half(), tmp_path))
    assert type(streamed.model.layers[0].self_attn.q_proj) is not torch.nn.Linear


@pytest.mark.parametrize("settings", [{}, {"use_dora": True}, {"modules_to_save": ["embed_tokens", "lm_head"]}])
def test_an_adapter_applies_to_streamed_weights(settings, tmp_path):
    base = saved.save(saved.with_head().half(), tmp_path / "base")
    config = peft.LoraConfig(r=2, target_modules=["q_proj", "up_proj"], **settings)
    saved.save_adapter(saved.with_head(), base, tmp_path / "adapter", config)
    assert_same_when_streamed(base, adapter=tmp_path / "adapter")


@pytest.mark.parametrize("start", ["pissa", "olora"])
def test_an_adapter_that_changes_the_base_is_refused(start, tmp_path):
    base = saved.save(saved.with_head(), tmp_path / "base")
    config = peft.LoraConfig(r=2, target_modules=["q_proj"], init_lora_weights=start)
    saved.save_adapter(saved.with_head(), base, tmp_path / "adapter", config)
    saved.save(saved.with_head().half(), base)
    with pytest.raises(ProbesweepError, match="cannot be changed"):
        load_model(base, adapter=tmp_path / "adapter", max_memory=LITTLE)


def test_a_streamed_weight_reads_like_any_other_and_no_write_to_it_is_lost():
    source = torch.randn(4, 6).half()
    weight = torch.nn.Parameter(StreamedWeight(source, torch.float32, torch.device("cpu")))
    np.testing.assert_array_equal(weight.detach().cpu().numpy(), source.float())
    assert weight.T[1:3].tolist() == source.T[1:3].tolist()
    assert not weight.detach().numpy().flags.writeable
    with torch.inference_mode():
        assert torch.equal(torch.nn.functional.linear(torch.eye(6), weight=weight), source.float().T)
    assert weight.norm() == source.float().norm()
    assert torch.equal(weight.detach().view(torch.int32), source.float().view(torch.int32))
    for write in (
        lambda: weight.zero_(),
        lambda: torch._foreach_mul_([torch.ones(1), weight], 2),
        lambda: setattr(weight, "data", torch.zeros(4, 6)),
        lambda: weight.data[0].mul_(2),
        lambda: weight.__setitem__((slice(None), 1), 0),
        lambda: weight.chunk(2)[1].float().copy_(torch.ones(2, 6)),
        lambda: torch.add(source, 1, out=weight),
    ):
        with torch.no_grad(), pytest.raises(ProbesweepError, match=r"cannot be changed.*`max_memory`"):
            write()


def test_a_users_analysis_gets_the_same_gradients_and_may_change_a_copy(tmp_path):
    folder, ids = saved.save(saved.with_head().half(), tmp_path), torch.arange(5, 12)[None]
    resident, streamed = (load_model(folder, max_memory=size, with_head=True).language_model for size in (None, LITTLE))
    for model in (resident, streamed):
        model(ids, labels=ids).loss.backward()
    for found, expected in zip(streamed.parameters(), resident.parameters(), strict=True):
        torch.testing.assert_close(found.grad, expected.grad)
    changed = copy.deepcopy(streamed)
    changed.lm_head.weight.data.zero_()
    assert not changed(ids).logits.any()
    torch.testing.assert_close(streamed(ids).logits, resident(ids).logits)


def test_placement_changes_no_result_and_reruns_nothing(project):
    saved.save(saved.with_head("gpt_neox").half(), project.folder / "half")
    tiny.save_tokenizer(project.folder / "half", bos_token="[CLS]")
    tasks = [swaps.save(project.folder / "swaps.jsonl"), swaps.save_tagged(project.folder / "tags.jsonl")]
    analyses = ["interchange", "erasure", "induction"]
    project.study.update(models=["half"], tasks=tasks, analyses=analyses, controls=["untrained"])

    def results():
        project.provenance()
        return {name: pd.read_parquet(project.results / f"{name}.parquet") for name in ["scores", *analyses]}

    resident = results()
    project.study["models"] = [{"name": "half", "source": "half", "gpus": 4, "max_memory": "10kB"}]
    assert not project.plan().jobs
    project.study["store"] = "another store"
    streamed = results()
    assert_same_scores(streamed["scores"], resident["scores"])
    for name in analyses:
        assert len(streamed[name])
        pd.testing.assert_frame_equal(streamed[name], resident[name], check_exact=True)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"max_memory": 20}, "max_memory: that is 20 bytes. Give a unit"),
        ({"max_memory": "plenty"}, "max_memory: could not parse"),
        ({"gpus": 0}, "gpus: expected greater than or equal to 1"),
        ({"gpus": True}, "gpus: expected a number"),
    ],
)
def test_a_wrong_value_is_refused_in_a_study_and_by_the_functions(keys, message, project):
    with pytest.raises(ProbesweepError, match=message):
        project.resolved(models=[{"name": "other", "source": "other", **keys}])
    with pytest.raises(ProbesweepError, match=message):
        probesweep.score_pairs(project.folder / "other", ["a cat"], ["cat a"], **keys)


def test_a_loaded_or_quantized_model_cannot_be_placed(tmp_path):
    loaded = load_model(tiny.save_model(tmp_path))
    with pytest.raises(ProbesweepError, match="already loaded"):
        probesweep.embed(loaded.model, TEXTS, tokenizer=loaded.tokenizer, max_memory="1GB")
    saved.edit_json(tmp_path / "config.json", quantization_config={"quant_method": "fp8"})
    with pytest.raises(ProbesweepError, match="which is quantized"):
        probesweep.embed(tmp_path, TEXTS, max_memory="1GB")
