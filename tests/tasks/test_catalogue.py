import functools
import hashlib
import threading
from collections import Counter
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from probesweep import ProbesweepError
from probesweep.resolve.task_entries import resolve_task
from probesweep.store.layout import Store
from probesweep.study.task_specs import CatalogueTask, FileTask
from probesweep.tasks import downloads
from probesweep.tasks.catalogue import PinnedFile, blimp_entry, catalogue_entry
from probesweep.tasks.downloads import find_asap, obtain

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
    monkeypatch.setattr(downloads, "RETRIES", 0)
    (tmp_path / "served").write_bytes(b"rows")
    server = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/served"
    yield PinnedFile(path="blimp/x.jsonl", url=url, sha256=hashlib.sha256(b"rows").hexdigest())
    server.shutdown()
    server.server_close()


def test_a_file_is_downloaded_once(owner, tmp_path):
    assert obtain(owner, tmp_path / "data").read_bytes() == b"rows"
    # Others may share the store.
    assert (tmp_path / "data/blimp/x.jsonl").stat().st_mode == (tmp_path / "served").stat().st_mode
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
    assert catalogue_entry("anaphor_agreement").fingerprint(1) == blimp_entry(paradigms).fingerprint(1)
    assert blimp_entry(paradigms).rows == 4000


@pytest.mark.parametrize("name", DIGESTS)
def test_the_papers_tasks(name, real_data, tmp_path):
    recipe = catalogue_entry(name)
    rows = recipe.build({file.path: obtain(file, tmp_path) for file in recipe.files})
    half = 1000 if name == "causative" else 2000
    assert (recipe.rows, Counter(rows.labels)) == (2 * half, {0: half, 1: half})
    assert set(Counter(rows.groups).values()) == {1 if name == "humor" else 2}
    assert rows.digest() == DIGESTS[name], "the rows changed: raise BuiltinTaskRows.version"


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("name", "part", "digest"),
    [
        ("ewt_upos", "dev", "e7670d7b3e81b7ad6eda779c"),
        ("ewt_deprel", "dev", "6e9f34a69cda6a91fbe10333"),
        ("wnut17", None, "07a8bfa2c631b7ca9a8e1be2"),
        ("metaphor", None, "64ebdef6d1154192008239cd"),
        ("hyperbole", None, "b24bf2310bd4763bd0c38f80"),
        ("oxymoron", None, "2bc1c21aa8a236bc2b60edb2"),
        ("pleonasm", None, "197391a4710af9f6e7bbf1c3"),
        ("sick", None, "630577839d713e8b844de71c"),
        slow("ewt_upos", None, "e9e5fb3ba536d7ca2bf6265e"),
        slow("ewt_deprel", None, "7f9e3fc8a0658201f8adbbf6"),
    ],
)
def test_what_planning_states_of_a_built_in_task_is_true_of_its_files(name, part, digest, real_data, tmp_path):
    store = Store(tmp_path, "user")
    stated = resolve_task(CatalogueTask(name="t", task=name, part=part), store, tmp_path)
    rows = stated.catalogue_entry.build({file.path: obtain(file, tmp_path) for file in stated.catalogue_entry.files})
    assert rows.digest() == digest, "the rows changed: raise BuiltinTaskRows.version"
    found = resolve_task(FileTask(name="t", **stated.catalogue_entry.keys), store, real_data)
    facts = {"n_rows", "n_vectors", "n_classes", "vectors_per_row", "has_spans", "minimal_pairs", "sources"}
    assert stated.model_dump(include=facts) == found.model_dump(include=facts)
    assert sum("left out" in text for text in stated.warnings) == sum("left out" in text for text in found.warnings)


def test_zorro_puts_the_grammatical_sentence_first(real_data, tmp_path):
    recipe = catalogue_entry("zorro_case-subjective_pronoun")
    assert recipe == catalogue_entry("zorro_case_subjective_pronoun") == catalogue_entry("zorro_subjective_pronoun")
    rows = recipe.build({file.path: obtain(file, tmp_path) for file in recipe.files})
    assert (len(rows.texts), rows.labels[:2], rows.groups[:3]) == (recipe.rows, [1, 0], [0, 0, 1])
    subjects = {"i", "you", "he", "she", "it", "we", "they"}
    assert {text.split()[0] for text in rows.texts[::2]} <= subjects


def test_vectors_are_named_by_examples_and_pooling_but_not_by_labels(tmp_path):
    def resolve(name, **keys):
        return resolve_task(CatalogueTask(name=name, **keys), Store(tmp_path, "user"), tmp_path)

    tasks = [resolve("ewt_upos"), resolve("ewt_deprel"), resolve("ewt_upos", part="dev")]
    tasks.append(resolve("ewt_upos", pooling="last"))
    assert tasks[0].examples == tasks[1].examples
    assert (len({task.examples for task in tasks}), len({task.fingerprint for task in tasks})) == (3, 4)
    pairs = [resolve(name).minimal_pairs for name in ("passive", "zorro_transitive", "humor", "sick")]
    assert pairs == [True, True, False, False]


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
