"""Task files on the Hub, through the real client."""

import shutil

import pytest
from huggingface_hub import constants

from probesweep.errors import ProbesweepError
from probesweep.jobs.write_results import tables
from probesweep.resolve.hub_datasets import refresh_datasets
from probesweep.resolve.refresh import refresh_revisions
from probesweep.resolve.task_entries import resolve_task
from probesweep.store.layout import Store
from probesweep.study.task_specs import FileTask
from probesweep.tasks.files.table import LIMITS
from support.dataset_hub import StandInDatasetHub

ADDRESS = "hf://datasets/org/set/a.csv"


@pytest.fixture
def hub(monkeypatch):
    with StandInDatasetHub() as server:
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        yield server


@pytest.fixture
def publish(hub, tmp_path):
    def publish(word, branch="main", names=("a.csv", "b.csv")):
        (folder := tmp_path / word).mkdir()
        for name in names:
            (folder / name).write_text("text,label\n" + "".join(f"{word} {name} {n},{n % 2}\n" for n in range(60)))
        return hub.publish("org/set", branch, folder)

    return publish


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store", "user")


def resolve(store, file=ADDRESS, pinned=()):
    return resolve_task(FileTask(name="t", file=file), store, store.root.parent, pinned)


def test_a_file_is_fetched_once_and_is_the_task_that_a_local_copy_is(hub, publish, store):
    commit = publish("first")
    task = resolve(store)
    assert list(task.sources) == [f"hf://datasets/org/set@{commit}/a.csv"]
    assert task.fingerprint == resolve(store, "first/a.csv").fingerprint
    hub.commits.clear()
    assert resolve(store) == task


def test_a_branch_stays_at_its_commit_for_all_its_files_until_it_is_refreshed(publish, store):
    first = publish("first")
    resolve(store)
    second = publish("second")
    shutil.rmtree(store.data)
    splits = {"train": ADDRESS, "test": "hf://datasets/org/set/b.csv"}
    assert {text.split()[0] for text in resolve(store, splits).rows.texts} == {"first"}
    specs = [FileTask(name="t", file=splits)]
    assert list(refresh_datasets(specs, store)) == [f"org/set at 'main' moved from {first[:12]} to {second[:12]}."]
    assert {text.split()[0] for text in resolve(store, splits).rows.texts} == {"second"}
    publish("third", names=["a.csv"])
    assert list(refresh_datasets(specs, store)) == [
        f"org/set at 'main' no longer has b.csv. It stays at {second[:12]}."
    ]


def test_a_pinned_run_gets_its_own_commit_in_a_new_store(publish, store, tmp_path):
    publish("first")
    earlier = resolve(store)
    publish("second")
    other = Store(tmp_path / "other", "user")
    assert resolve(other, pinned=list(earlier.sources)).fingerprint == earlier.fingerprint
    assert resolve(other).rows.texts[0] == "second a.csv 0"


def test_a_revision_can_be_named(publish, store):
    publish("first")
    commit = publish("second", branch="v2")
    for revision in ("v2", commit, "v2"):
        assert resolve(store, f"hf://datasets/org/set@{revision}/a.csv").rows.texts[0] == "second a.csv 0"


def test_a_damaged_copy_is_fetched_again_and_other_content_is_refused(hub, publish, store):
    commit = publish("first")
    task = resolve(store)
    [path] = store.data.rglob("a.csv")
    path.write_text(path.read_text().replace("first", "wrong"))
    assert resolve(store) == task
    path.unlink()
    hub.commits["org/set", commit]["a.csv"] += b"more,1\n"
    with pytest.raises(ProbesweepError, match="but is locked to"):
        resolve(store)
    assert list(path.parent.iterdir()) == []


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("hf://datasets/org/set/a.cvs", r"has no file a\.cvs .* Did you mean 'a\.csv'"),
        ("hf://datasets/org/set@v9/a.csv", "no revision 'v9'"),
        ("hf://datasets/org/other/a.csv", "org/other"),
        ("hf://datasets/org/set", "names no file"),
        (ADDRESS, "more than 99 bytes"),
    ],
)
def test_what_cannot_be_had_is_named_and_not_fetched(hub, publish, store, monkeypatch, address, message):
    monkeypatch.setitem(LIMITS, "bytes", 99)
    publish("first")
    with pytest.raises(ProbesweepError, match=f"task 't': .*{message}"):
        resolve(store, address)
    assert hub.sent == []


def test_a_study_is_refreshed_and_pinned_back(publish, project, tmp_path):
    def run():
        project.run_here()
        return project.resolved().tasks[0].rows.texts[0]

    project.study.update(models=["other"], tasks=[{"name": "t", "file": ADDRESS}])
    publish("first")
    assert run() == "first a.csv 0"
    tables(project.resolved(), tmp_path / "earlier")
    publish("second")
    assert run() == "first a.csv 0"
    assert "org/set at 'main' moved from" in "".join(refresh_revisions(project.resolved()))
    assert run() == "second a.csv 0"
    project.study.update(pin=str(tmp_path / "earlier"), store="new store")
    assert run() == "first a.csv 0"
