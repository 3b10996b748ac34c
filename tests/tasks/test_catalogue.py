import functools
import hashlib
import threading
from collections import Counter
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from probesweep import ProbesweepError
from probesweep.tasks.catalogue import PinnedFile, blimp_recipe, named_recipe
from probesweep.tasks.sources import find_asap, obtain

DIGESTS = {
    "causative": "d9c368ea34501ae322a6718a",
    "coordinate_structures": "45664238137b014caebb7ba1",
    "passive": "e026b90dd1f53c294e57bddb",
    "mix": "19fba37a21ffd33ede382e5c",
    "humor": "b6c973afb8e612835a0ab39f",
}


@pytest.fixture
def owner(tmp_path, monkeypatch):
    """A file on a server on loopback."""
    monkeypatch.delenv("PROBESWEEP_DATA", raising=False)
    (tmp_path / "served").write_bytes(b"rows")
    server = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/served"
    yield PinnedFile(path="blimp/x.jsonl", url=url, sha256=hashlib.sha256(b"rows").hexdigest())
    server.shutdown()
    server.server_close()


def test_a_file_is_downloaded_once(owner, tmp_path):
    assert obtain(owner, tmp_path / "data").read_bytes() == b"rows"
    (tmp_path / "served").unlink()
    assert obtain(owner, tmp_path / "data") == tmp_path / "data/blimp/x.jsonl"


@pytest.mark.parametrize("served", [None, b"other rows"])
def test_without_the_right_file_the_error_says_what_to_get_and_where_to_put_it(served, owner, tmp_path):
    (tmp_path / "served").write_bytes(served) if served else (tmp_path / "served").unlink()
    with pytest.raises(ProbesweepError, match="PROBESWEEP_DATA") as caught:
        obtain(owner, tmp_path / "data")
    assert f"Get {owner.url} and save it as {tmp_path}/data/blimp/x.jsonl" in str(caught.value)
    assert not list(tmp_path.glob("data/*/*"))


def test_the_users_folder_comes_first_and_is_checked(owner, tmp_path, monkeypatch):
    monkeypatch.setenv("PROBESWEEP_DATA", str(tmp_path / "mine"))
    path = tmp_path / "mine/blimp/x.jsonl"
    path.parent.mkdir(parents=True)
    path.write_bytes(b"rows")
    assert obtain(owner, tmp_path / "data") == path
    path.write_bytes(b"edited")
    with pytest.raises(ProbesweepError, match="has SHA-256"):
        obtain(owner, tmp_path / "data")
    with pytest.raises(ProbesweepError, match=r"mine/asap/train_rel_2\.tsv"):
        find_asap(tmp_path / "data")


def test_a_phenomenon_is_its_paradigms_in_any_order():
    paradigms = ["anaphor_number_agreement", "anaphor_gender_agreement"]
    assert named_recipe("anaphor_agreement").fingerprint() == blimp_recipe(paradigms).fingerprint()
    assert blimp_recipe(paradigms).rows == 4000


@pytest.mark.parametrize("name", DIGESTS)
def test_the_papers_tasks(name, real_data, tmp_path):
    recipe = named_recipe(name)
    rows = recipe.build({file.path: obtain(file, tmp_path) for file in recipe.files})
    half = 1000 if name == "causative" else 2000
    assert (recipe.rows, Counter(rows.labels)) == (2 * half, {0: half, 1: half})
    assert set(Counter(rows.groups).values()) == {1 if name == "humor" else 2}
    assert rows.digest() == DIGESTS[name], "the rows changed: raise STAGE_VERSIONS['task']"


def test_the_task_job_names_every_bad_file_at_once(project, monkeypatch):
    monkeypatch.setenv("PROBESWEEP_DATA", str(project.folder))
    (project.folder / "blimp").mkdir()
    for name in ("causative", "passive_1", "passive_2"):
        (project.folder / f"blimp/{name}.jsonl").touch()
    project.study["tasks"] = ["causative", "passive"]
    run = project.run(ok=False)
    assert not run.jobs
    assert all(f"{name}.jsonl has SHA-256" in run.output for name in ("causative", "passive_1", "passive_2"))


def test_a_catalogue_task_runs_through_the_workflow(project, real_data):
    project.study.update(models=["other"], tasks=["causative"])
    assert project.run().jobs == {"task": 1, "extract": 1, "probe": 1, "tables": 1}
    assert project.scores().n.tolist() == [2000, 2000]
