"""Models from the stand-in Hub, through the real client."""

import time
from types import SimpleNamespace

import huggingface_hub
import pytest
import tenacity.nap

import probesweep
from probesweep import ProbesweepError
from probesweep.errors import MachineError
from probesweep.models.hub import WINDOW_SECONDS, Hub
from support.saved import TEXTS, assert_read_as, edit_json, save, save_adapter, with_head

CODE = """
from transformers import LlamaConfig, LlamaModel

class DoubledConfig(LlamaConfig):
    model_type = "doubled"

class DoubledModel(LlamaModel):
    config_class = DoubledConfig

    def forward(self, input_ids, **options):
        return super().forward(inputs_embeds=2 * self.embed_tokens(input_ids), **options)
"""


@pytest.fixture
def published(hub, tmp_path):
    model = with_head()
    hub.publish("lab/tiny", "main", save(model, tmp_path / "published"))
    return model


@pytest.fixture
def waits(monkeypatch):
    waits = []
    monkeypatch.setattr(tenacity.nap, "time", SimpleNamespace(sleep=waits.append))
    monkeypatch.setattr(time, "sleep", waits.append)
    return waits


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"RateLimit": '"api";r=0;t=240', "Retry-After": 1}, [241, 241]),
        ({"RateLimit": '"api";r=0;t=86400'}, [301, 301]),
        ({"Retry-After": 7}, [7, 7]),
        ({}, [1, 2]),
    ],
)
def test_the_wait_that_the_hub_names_is_kept(headers, expected, hub, published, waits, tmp_path):
    hub.busy["api"], hub.busy_headers = 2, headers
    assert Hub(tmp_path).listing("lab/tiny", "main").commit == hub.branches["lab/tiny", "main"]
    assert waits == expected


def test_a_hub_that_stays_busy_is_given_two_windows(hub, published, waits, tmp_path):
    hub.busy["api"], hub.busy_headers = 1000, {}
    with pytest.raises(MachineError, match="Cannot get lab/tiny at 'main'"):
        Hub(tmp_path).listing("lab/tiny", "main")
    assert sum(waits) > 2 * WINDOW_SECONDS


def test_a_model_in_the_users_own_cache_is_read_offline(hub, published, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    for name in hub.commits["lab/tiny", hub.branches["lab/tiny", "main"]]:
        huggingface_hub.hf_hub_download("lab/tiny", name)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    hub.commits.clear()
    assert_read_as(published, "lab/tiny")
    with pytest.raises(ProbesweepError, match="Cannot get lab/other"):
        probesweep.embed("lab/other", TEXTS)


def test_remote_code_may_live_in_another_repository(project, hub, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")
    model = with_head(auto="AutoModel")
    classes = {f"Auto{part}": f"lab/code--doubled.Doubled{part}" for part in ("Config", "Model")}
    edit_json(save(model, tmp_path / "model") / "config.json", model_type="doubled", auto_map=classes)
    (tmp_path / "code").mkdir()
    (tmp_path / "code/doubled.py").write_text(CODE)
    hub.publish("lab/tiny", "main", tmp_path / "model")
    hub.publish("lab/code", "main", tmp_path / "code")
    with pytest.raises(ProbesweepError, match="Set `trust_remote_code: true`"):
        probesweep.embed("lab/tiny", TEXTS)
    assert "lab/code" not in {repo for repo, *_ in hub.sent}
    model.embed_tokens.weight.data *= 2
    assert_read_as(model, "lab/tiny", trust_remote_code=True)
    save(model, project.folder / "plain")
    models = [{"name": "remote", "source": "lab/tiny", "trust_remote_code": True}, "plain"]
    scores = project.run_here(models=models).set_index("model").codelength
    assert scores["remote"].tolist() == pytest.approx(scores["plain"].tolist(), rel=1e-3)


@pytest.mark.parametrize("offline", [False, True])
@pytest.mark.parametrize("argument", ["model", "tokenizer", "base"])
def test_embed_reports_a_missing_folder_before_the_hubs_answer(argument, offline, hub, tmp_path, monkeypatch):
    model = with_head()
    save_adapter(model, save(model, tmp_path / "base"), tmp_path / "adapter")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", offline)
    answer = "Cannot get runs/tiny" if offline else "The Hub refuses runs/tiny"
    with pytest.raises(ProbesweepError, match=f"^There is no folder runs/tiny, .*{answer}"):
        probesweep.embed(**{"model": tmp_path / "adapter", "texts": TEXTS, argument: "runs/tiny"})


@pytest.mark.parametrize("key", ["source", "tokenizer"])
def test_a_study_reports_a_missing_folder_before_the_hubs_answer(key, project, hub):
    with pytest.raises(ProbesweepError, match=r"There is no folder runs/tiny, .*The Hub refuses"):
        project.run_here(models=[{"name": "m", "source": "other", key: "runs/tiny"}])


def test_a_path_that_cannot_be_a_hub_id_is_not_sent_to_the_hub(hub, tmp_path):
    for path in (tmp_path / "absent", "./runs/tiny", "runs/tiny/checkpoint-1"):
        with pytest.raises(ProbesweepError, match=r"^There is no folder /.*is not a Hub id\.$"):
            probesweep.embed(path, TEXTS)
    with pytest.raises(ProbesweepError, match=r"config\.json is a file\. Name the folder"):
        probesweep.embed(save(with_head(), tmp_path / "model") / "config.json", TEXTS)


def test_a_missing_dataset_or_revision_is_not_called_a_folder(hub, published, tmp_path):
    with pytest.raises(ProbesweepError, match=r"^The Hub refuses lab/data"):
        Hub(tmp_path, repo_type="dataset").listing("lab/data", "main")
    with pytest.raises(ProbesweepError, match=r"^lab/tiny has no revision 'step7'"):
        probesweep.embed("lab/tiny", TEXTS, revision="step7")
