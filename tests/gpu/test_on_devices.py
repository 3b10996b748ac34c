import copy
import weakref

import numpy as np
import pandas as pd
import pytest
import torch

import probesweep
from probesweep import ProbesweepError
from probesweep.jobs.write_results import tables
from probesweep.models import gpu_check, placement
from probesweep.models.embedding import embed
from probesweep.models.likelihood import sentence_scores
from probesweep.models.loading import load_model
from probesweep.models.rounding import vector_rounding
from probesweep.models.streaming import StreamedWeight
from support import saved, subwords, swaps, tiny
from support.architectures import TYPES, tiny_model
from support.saved import TEXTS

pytestmark = pytest.mark.gpu
CPU = [torch.device("cpu")]
PLACEMENTS = {"one GPU": {}, "streamed": {"max_memory": 10_000}, "spread": {"gpus": 2}}
PLACEMENTS["spread and streamed"] = PLACEMENTS["streamed"] | PLACEMENTS["spread"]


def test_the_devices_refuse_to_mix(gpus):
    first, second = (torch.ones(2, device=device) for device in gpus)
    assert (first + first).tolist() == (second + second).tolist() == [2, 2]
    for other in (second, torch.ones(2)):
        with pytest.raises(RuntimeError, match="same device"):
            first + other
    with pytest.raises((RuntimeError, TypeError)):
        first.numpy()


def test_every_result_of_a_study_is_the_same_wherever_its_weights_are(gpus, project, monkeypatch):
    tiny.save_model_with_head(project.folder / "causal")
    tiny.save_model_with_head(project.folder / "masked", kind="bert")
    tiny.save_pairs(project.folder / "pairs.csv")
    pairs = {"name": "pairs", "file": "pairs.csv", "good": "good", "bad": "bad"}
    tasks = [pairs, swaps.save(project.folder / "swaps.jsonl"), swaps.save_tagged(project.folder / "tags.jsonl")]
    analyses = ["pair_accuracy", "geometry", "interchange", "erasure", "induction"]
    project.study.update(tasks=tasks, analyses=analyses, controls=["untrained"])

    def results(store, **keys):
        models = [{"name": name, "source": name, **keys} for name in ("causal", "masked")]
        project.study.update(models=models, store=store)
        devices = {name for entry in project.provenance()["checkpoints"] for name in entry["devices"]}
        assert all(name.startswith("cpu") == (store == "CPU") for name in devices)
        tables(project.resolved(), project.results)
        return {name: pd.read_parquet(project.results / f"{name}.parquet") for name in ["pair_scores", *analyses]}

    with monkeypatch.context() as patch:
        patch.setenv("PROBESWEEP_DEVICE", "cpu")
        expected = results("CPU")
    for name, keys in PLACEMENTS.items():
        for table, found in results(name, **keys).items():
            assert len(found)
            pd.testing.assert_frame_equal(found, expected[table], rtol=1e-3, atol=1e-4, obj=f"{table}, {name}")


def test_consecutive_blocks_share_a_device_and_each_device_keeps_to_max_memory(gpus, tmp_path):
    folder = saved.save(saved.with_head(num_hidden_layers=6), tmp_path)
    model = load_model(folder, devices=gpus, max_memory=12_000, with_head=True).language_model
    assert [block.mlp.up_proj.weight.device for block in model.model.layers] == [gpus[0]] * 3 + [gpus[1]] * 3
    assert model.device == model.lm_head.weight.device == gpus[0]
    with torch.no_grad():
        output = model(torch.arange(5, 9, device=gpus[0])[None], output_hidden_states=True)
    assert {state.device for state in output.hidden_states} == {gpus[0]}
    for device in gpus:
        weights = [weight for weight in model.parameters() if weight.device == device]
        held = sum(weight.nbytes for weight in weights if not isinstance(weight, StreamedWeight))
        assert 6000 < held <= 12_000 - max(weight.nbytes for weight in weights)


@pytest.mark.parametrize("keys", PLACEMENTS.values(), ids=PLACEMENTS)
@pytest.mark.parametrize("saved_as", [torch.float32, torch.bfloat16])
def test_half_precision_is_measured_on_any_placement(gpus, keys, saved_as, tmp_path):
    folder = saved.save(saved.with_head().to(saved_as), tmp_path)
    examples = probesweep.tasks.rows.Examples(TEXTS)
    expected = vector_rounding(load_model(folder, dtype="bfloat16", devices=CPU), examples, "mean", 1)
    devices = gpus[: keys.get("gpus", 1)]
    loaded = load_model(folder, dtype="bfloat16", devices=devices, max_memory=keys.get("max_memory"))
    assert vector_rounding(loaded, examples, "mean", 1)["error"] == pytest.approx(expected["error"], rel=0.5)


def test_an_adapter_is_spread_with_its_base(gpus, tmp_path):
    model = saved.with_head()
    merged = saved.save_adapter(model, saved.save(model, tmp_path / "base"), tmp_path / "adapter")
    saved.assert_read_as(merged, tmp_path / "adapter", gpus=2, max_memory="10kB")


def test_a_copy_of_a_spread_model_runs_its_own_blocks_and_a_dropped_one_is_freed(gpus, tmp_path):
    model = load_model(saved.save(saved.with_head(), tmp_path), devices=gpus).model
    ids = torch.arange(5, 12, device=gpus[0])[None]
    weights = {id(weight): weight for weight in (*model.parameters(), *model.buffers())}
    changed = copy.deepcopy(model, weights)
    assert changed.layers[-1].mlp.up_proj.weight.device == gpus[1]
    changed.layers[-1].mlp = torch.nn.Identity()
    with torch.no_grad():
        assert not torch.allclose(changed(ids).last_hidden_state, model(ids).last_hidden_state)
    last_block = weakref.ref(model.layers[-1])
    del model, weights
    assert last_block() is None


def test_a_link_that_loses_states_is_noticed_when_the_model_loads(gpus, tmp_path, monkeypatch):
    send = placement.send_to_device

    def faulty(value, device):
        return send(value * 0 if isinstance(value, torch.Tensor) else value, device)

    monkeypatch.setattr(placement, "send_to_device", faulty)
    with pytest.raises(ProbesweepError, match=r"cannot be spread.*layer 3 then differs.*`max_memory`"):
        load_model(saved.save(saved.with_head(num_hidden_layers=4), tmp_path), devices=gpus)


def test_more_gpus_than_there_are_is_refused(gpus, tmp_path):
    with pytest.raises(ProbesweepError, match=r"`gpus: 3`, but this process sees only 2.*`max_memory`"):
        probesweep.embed(tiny.save_model(tmp_path), TEXTS, gpus=3)


def test_check_gpu_compares_a_spread_model_with_an_unspread_one(gpus, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(gpu_check, "working_gpus", lambda: gpus)
    folder = str(tiny.save_model(tmp_path))
    assert gpu_check.check_gpu(folder, 32)
    assert "gpus: 2" in capsys.readouterr().out

    # A fault that shows only in batches, which the check at loading does not run.
    send = placement.send_to_device

    def faulty(value, device):
        return send(value * 0 if isinstance(value, torch.Tensor) and value.shape[1] > 4 else value, device)

    monkeypatch.setattr(placement, "send_to_device", faulty)
    assert not gpu_check.check_gpu(folder, 32)
    assert "DISAGREES with the CPU in: gpus: 2 " in capsys.readouterr().out


SAMPLE = {"gpt_neox", "gpt2", "llama", "mixtral", "roberta"}
# The layers of the first three share blocks, and the last calls its blocks without their hooks.
NOT_SPREAD = {"albert", "dory", "hrm_text", "squeezebert"}


@pytest.mark.parametrize(
    ("head", "kind"), [pytest.param(*entry, marks=[] if entry[1] in SAMPLE else pytest.mark.sweep) for entry in TYPES]
)
def test_a_type_gives_the_cpus_results_when_spread_and_streamed(gpus, head, kind, tmp_path):
    tiny_model(head, kind).half().save_pretrained(tmp_path)
    subwords.tokenizer("wordpiece").save_pretrained(tmp_path)
    try:
        on_cpu = load_model(tmp_path, devices=CPU, with_head=True)
        expected = embed(on_cpu, TEXTS, "mean").vectors
    except ProbesweepError:
        pytest.skip("it cannot be probed on any device")
    if kind == "rwkv":
        pytest.skip("it changes its own weights, so it cannot be placed")
    if kind in NOT_SPREAD:
        with pytest.raises(ProbesweepError, match="cannot be spread"):
            load_model(tmp_path, devices=gpus)
        gpus = gpus[:1]
    placed = load_model(tmp_path, devices=gpus, max_memory=10_000, with_head=True)
    np.testing.assert_allclose(embed(placed, TEXTS, "mean").vectors, expected, atol=1e-3 * np.abs(expected).max())
    if on_cpu.head_kind:
        for scoring, scores in sentence_scores(placed, TEXTS).items():
            np.testing.assert_allclose(scores, sentence_scores(on_cpu, TEXTS)[scoring], rtol=1e-3)
