import csv
import functools
import hashlib
import io
import tarfile
import threading
from dataclasses import replace
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from probesweep import ProbesweepError, assets
from probesweep.resolve.resolver import resolve_file
from probesweep.training.builtin_texts import BUILTIN_TEXTS, obtain_text
from support import texts

STORIES = "data-by-origin/section-stories"
LEVELS = "Texts-SeparatedByReadingLevel"


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Serves files as a repository's archive, in place of a built-in text's. `made` is the text that they must give."""
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()

    def serve(name, files, made=None):
        monkeypatch.delenv("PROBESWEEP_DATA", raising=False)
        with tarfile.open(tmp_path / f"{name}.tar.gz", "w:gz") as archive:
            for path, content in files.items():
                member = tarfile.TarInfo(f"repository-commit/{path}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        sha256 = hashlib.sha256(made.encode()).hexdigest() if made else BUILTIN_TEXTS[name].sha256
        url = f"http://127.0.0.1:{server.server_port}/{name}.tar.gz"
        monkeypatch.setitem(BUILTIN_TEXTS, name, replace(BUILTIN_TEXTS[name], archive=url, sha256=sha256))

    yield serve
    server.shutdown()
    server.server_close()


def story(sections):
    stream = io.StringIO()
    csv.writer(stream).writerows([("section", "text"), *enumerate(sections)])
    return stream.getvalue().encode()


def test_fairytales_is_a_section_a_line_in_the_order_of_the_paths(publish, tmp_path):
    files = {
        f"{STORIES}/blue/a.csv": story(["Third."]),
        f"{STORIES}/andersen/Z.csv": story(['One,\n\n"two"  three. ', "Second."]),
        "data-by-origin/questions/blue/a.csv": story(["A question?"]),
    }
    publish("fairytales", files, made := 'One, "two" three.\nSecond.\n\nThird.\n')
    assert obtain_text("fairytales", tmp_path / "data").read_text() == made
    (tmp_path / "fairytales.tar.gz").unlink()
    assert obtain_text("fairytales", tmp_path / "data") == tmp_path / "data/text/fairytales.txt"


def test_onestop_leaves_out_headings_empty_lines_and_the_nested_copy(publish, tmp_path):
    files = {
        f"{LEVELS}/Int-Txt/A b-int.txt": b"Intermediate \r\nIntermediate text.\r\n",
        f"{LEVELS}/Adv-Txt/A b-adv.txt": b"\xef\xbb\xbf One \xff.\n\n Two.",
        f"{LEVELS}/Int-Txt/Int-Txt/A b-int.txt": b"A copy.",
        f"{LEVELS}/Ele-Txt/.DS_Store": b"\0",
    }
    publish("onestop", files, made := "One \ufffd.\nTwo.\n\nIntermediate text.\n")
    assert obtain_text("onestop", tmp_path / "data").read_text() == made


@pytest.mark.parametrize(("name", "count"), [("fairytales", 278), ("onestop", 3 * 189)])
def test_the_real_text_cut_into_its_files_is_put_together_with_the_pinned_hash(
    name, count, real_data, publish, tmp_path
):
    documents = obtain_text(name, tmp_path / "unused").read_text("utf-8").removesuffix("\n").split("\n\n")
    assert len(documents) == count
    files = {}
    for number, document in enumerate(documents):
        if name == "fairytales":
            files[f"{STORIES}/book/{number:03}.csv"] = story(document.split("\n"))
        else:
            files[f"{LEVELS}/Int-Txt/{number:03}.txt"] = f"Intermediate\n{document}".encode()
    publish(name, dict(reversed(files.items())))
    assert obtain_text(name, tmp_path / "data").read_bytes() == (real_data / f"text/{name}.txt").read_bytes()


@pytest.mark.parametrize(
    ("fault", "message"), [("other", "does not have SHA-256"), ("damaged", "Cannot get"), ("missing", "Cannot get")]
)
def test_a_wrong_download_is_refused_with_advice_and_leaves_nothing(fault, message, publish, tmp_path):
    publish("fairytales", {f"{STORIES}/a.csv": story(["Another story."])})
    archive = tmp_path / "fairytales.tar.gz"
    if fault == "damaged":
        archive.write_bytes(archive.read_bytes()[:60])
    if fault == "missing":
        archive.unlink()
    with pytest.raises(ProbesweepError, match=rf"{message}.*save it as .*text/fairytales\.txt.*PROBESWEEP_DATA"):
        obtain_text("fairytales", tmp_path / "data")
    assert not list(tmp_path.glob("data/*/*"))


def test_a_study_downloads_its_text_and_a_file_of_that_name_wins(publish, trainee):
    paragraphs = list(texts.paragraphs())
    publish("fairytales", {f"{STORIES}/a.csv": story(paragraphs)}, "\n".join(paragraphs) + "\n")
    from_file = trainee.resolved().checkpoints[-1].encoder.fingerprint
    trainee.study["models"] = [texts.entry("bert", "mlm", text="fairytales", held_out_from="fairytales")]
    assert trainee.resolved().checkpoints[-1].encoder.fingerprint == from_file
    assert (trainee.store / "data/text/fairytales.txt").exists()
    texts.save_text(trainee.folder / "fairytales", list(texts.paragraphs(seed=1)))
    assert trainee.resolved().checkpoints[-1].encoder.fingerprint != from_file


def test_the_released_recipes_keep_their_fingerprints(real_data, tmp_path):
    shared = {"text": ["fairytales", "onestop"], "held_out_from": "fairytales", "vocabulary": 4096, "layers": 4}
    shared |= {"width": 128, "heads": 2, "context": 128, "batch": 12, "learning_rate": 0.001, "warmup_steps": 200}
    shared |= {"dropout": 0, "precision": "bfloat16", "save_steps": [0, 100, 400, 1000, 2000, 4000]}
    recipes = {
        "66712d2faa9cbba8af18f9bd": {"objective": "mlm_nsp"},
        "f9d752374ee85fda66f46760": {"objective": "cmlm", "architecture": "bert"},
        "104f42598d9f63543bb72643": {"objective": "distill", "teacher": "66712d2faa9cbba8af18f9bd", "layers": 2},
        "38e9c3a80662a6c3b6859a98": {"objective": "causal", "architecture": "rotary"},
    }
    models = [{"name": key, "train": shared | keys} for key, keys in recipes.items()]
    resolved = resolve_file(
        assets.ROOT / "resources/studies/objectives.yaml", {"models": models, "store": str(tmp_path)}
    )
    assert all(checkpoint.encoder.weights.folder.parent.name == checkpoint.model for checkpoint in resolved.checkpoints)
