import json

import pytest

from probesweep import ProbesweepError
from probesweep.layers import layer_group
from probesweep.resolve.checkpoint_lists import list_checkpoints
from probesweep.study.model_specs import ModelSpec


def listed(folder, source, **keys):
    found = list_checkpoints(ModelSpec(name="m", source=source, **keys), folder)
    return [(m.name, m.step, m.tokens, m.folder or (m.source, m.revision)) for m in found]


@pytest.mark.parametrize(
    ("source", "checkpoints", "name", "step", "tokens", "place"),
    [
        ("EleutherAI/pythia-70m", None, "main", 143_000, 299_892_736_000, None),
        ("EleutherAI/pythia-14m-seed3", [1000], "step1000", 1000, 2_097_152_000, None),
        ("lab/model", None, "main", None, None, None),
        ("allenai/OLMo-1B", ["step20000-tokens84B"], "step20000-tokens84B", 20_000, 84 * 10**9, None),
        (
            "allenai/OLMo-2",
            [{"revision": "stage1-step9-tokens5B", "step": 10, "tokens": 7}],
            "stage1-step9-tokens5B",
            10,
            7,
            None,
        ),
        (
            "HuggingFaceTB/SmolLM2",
            {"steps": [240_000], "revision": "step-{step}"},
            "step-240000",
            240_000,
            None,
            None,
        ),
        (
            "bigscience/bloom",
            {"steps": [9, 1000], "exclude": [9], "revision": "global_step{step}"},
            "global_step1000",
            1000,
            None,
            None,
        ),
        (
            "google/multiberts-seed_0-step_{step_k}k",
            [20_000],
            "step20000",
            20_000,
            None,
            ("google/multiberts-seed_0-step_20k", "main"),
        ),
        ("lab/model", [{"step": 5, "source": "lab/early"}], "step5", 5, None, ("lab/early", "main")),
    ],
)
def test_hub_suites(source, checkpoints, name, step, tokens, place, tmp_path):
    assert listed(tmp_path, source, checkpoints=checkpoints) == [(name, step, tokens, place or (source, name))]


def test_local_runs(tmp_path):
    run = tmp_path / "run"
    for name in ("checkpoint-1000", "checkpoint-500", "step0020", "."):
        (run / name).mkdir(parents=True, exist_ok=True)
        (run / name / "config.json").write_text("{}")
    (run / "logs").mkdir()
    everything = [
        ("step0020", 20, 40, run / "step0020"),
        ("checkpoint-500", 500, 1000, run / "checkpoint-500"),
        ("checkpoint-1000", 1000, 2000, run / "checkpoint-1000"),
    ]
    assert listed(tmp_path, "run", tokens_per_step=2) == everything
    assert listed(tmp_path, "run", tokens_per_step=2, checkpoints=[500]) == everything[1:2]
    assert listed(tmp_path, "run/checkpoint-500", tokens_per_step=2) == everything[1:2]
    assert listed(tmp_path, "run/step{step:04d}", tokens_per_step=2, checkpoints=[20]) == everything[:1]
    with pytest.raises(ProbesweepError, match=r"no checkpoint of step 7. It has: \[20, 500, 1000\]"):
        listed(tmp_path, "run", checkpoints=[7])

    (run / "checkpoint-2000").mkdir()
    with pytest.raises(ProbesweepError, match="exclude"):
        listed(tmp_path, "run")
    assert listed(tmp_path, "run", tokens_per_step=2, checkpoints={"exclude": [2000]}) == everything


def saved(folder, **state):
    folder.mkdir(parents=True)
    (folder / "config.json").write_text("{}")
    if state:
        (folder / "trainer_state.json").write_text(json.dumps(state))


def times(folder, **keys):
    return [entry[:3] for entry in listed(folder, "run", **keys)]


def test_the_trainers_state_orders_folders_whose_names_have_no_step(tmp_path):
    saved(tmp_path / "run/best", global_step=100, num_input_tokens_seen=0)
    saved(tmp_path / "run/early", global_step=1, num_input_tokens_seen=0)
    assert times(tmp_path, checkpoints=["best", "early"]) == [("early", 1, None), ("best", 100, None)]


def test_token_counts_come_from_the_study_before_the_files(tmp_path):
    for step in (0, 20):
        saved(tmp_path / f"run/checkpoint-{step}", global_step=step, num_input_tokens_seen=800 * step)
    saved(tmp_path / "run/step30-tokens1B")
    assert times(tmp_path) == [("checkpoint-0", 0, 0), ("checkpoint-20", 20, 16_000)]
    assert times(tmp_path, tokens_per_step=2)[1] == ("checkpoint-20", 20, 40)
    assert times(tmp_path, tokens_per_step=2, checkpoints=[{"step": 20, "tokens": 7}]) == [("checkpoint-20", 20, 7)]
    assert times(tmp_path, checkpoints=["step30-tokens1B"]) == [("step30-tokens1B", 30, 10**9)]


@pytest.mark.parametrize(("depth", "sizes"), [(12, [4, 3, 4]), (24, [8, 7, 8]), (4, [1, 1, 1]), (2, [0, 1, 0])])
def test_layer_groups(depth, sizes):
    inner = [name for name, size in zip(("bottom", "middle", "top"), sizes, strict=True) for _ in range(size)]
    assert [layer_group(layer, depth) for layer in range(depth + 1)] == ["embedding", *inner, "last"]
