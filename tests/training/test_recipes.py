"""What `plan` refuses, and what a recipe's fingerprint depends on."""

import re

import pytest

from probesweep import ProbesweepError
from probesweep.assets import ROOT
from probesweep.fingerprint import file_sha256, fingerprint
from probesweep.resolve.pins import Pins
from probesweep.resolve.recipes import resolve_recipes
from probesweep.resolve.study_file import load_study
from probesweep.store.layout import Store
from probesweep.study.model_specs import TrainingRecipe
from probesweep.tasks.grammar import GRAMMAR_FILE
from support import tiny
from support.texts import entry, paragraphs, save_text


def student(**keys):
    return entry("student", "distill", **{"teacher": "teacher"} | keys)


def keys_of(project):
    return {name: training.key for name, training in project.resolved().trainings.items()}


def refused(project, message):
    with pytest.raises(ProbesweepError, match=re.escape(message)):
        project.plan()


def test_a_recipe_without_text_has_the_fingerprint_of_the_first_release(project):
    released = {"save_steps": [0, 5], "layers": 2, "width": 96, "batch": 16, "context": 32}
    released |= {"learning_rate": 0.0007, "warmup_steps": 100, "seed": 0}
    project.study["models"] = [{"name": "m", "train": {"save_steps": [0, 5], "layers": 2, "objective": "causal"}}]
    assert keys_of(project) == {"m": fingerprint(1, released, file_sha256(GRAMMAR_FILE))}


def test_a_fingerprint_follows_the_recipe_the_text_and_the_teacher_and_no_name(trainee):
    trainee.study["models"] = [student(), entry("teacher", "mlm")]
    before = keys_of(trainee)
    (trainee.folder / "text.txt").rename(trainee.folder / "moved.txt")
    trainee.study["models"] = [
        student(text=["moved.txt"], teacher="t", dropout=0.1),
        entry("t", "mlm", text="moved.txt"),
    ]
    trainee.study["models"][1]["checkpoints"] = [0]
    assert keys_of(trainee) == {"student": before["student"], "t": before["teacher"]}

    save_text(trainee.folder / "text.txt")
    trainee.study["models"] = [student(pretrain_steps=1), entry("teacher", "mlm")]
    assert [before[name] == key for name, key in keys_of(trainee).items()] == [True, False]
    trainee.study["models"] = [student(), entry("teacher", "mlm", seed=1)]
    assert not set(keys_of(trainee).values()) & set(before.values())
    trainee.study["models"] = [student(), entry("teacher", "mlm")]
    save_text(trainee.folder / "text.txt", [*paragraphs(), "One more."])
    assert not set(keys_of(trainee).values()) & set(before.values())


@pytest.mark.parametrize(
    ("lines", "keys", "message"),
    [
        ([" "], {}, "too little text: 0 different paragraphs"),
        (["The same. Again."] * 500, {}, "too little text: 0 different paragraphs"),
        ([" ".join(paragraphs())], {}, "Each line of `text` is one paragraph"),
        (list(paragraphs(20)), {"batch": 64}, "do not fill one step of 1,536 tokens"),
        ([f"Sentence {n} is alone." for n in range(99)], {"objective": "mlm_nsp"}, "only 0 lines of the text hold"),
        ([f"Sentence {n} is alone." for n in range(99)], {"objective": "cmlm"}, "`cmlm` needs adjacent sentences"),
        (
            [f"Line {n}." + " More." * (n < 14) for n in range(999)],
            {"objective": "mlm_sop", "held_out": 0.001},
            "Raise",
        ),
        ([f'{{"text": "Line {n}."}}' for n in range(99)], {}, "is in JSON Lines"),
        (None, {"text": "absent.txt"}, "absent.txt: No such file"),
        (None, {"text": "run"}, "Is a directory"),
        (None, {"text": "$NO_SUCH_VARIABLE/a.txt"}, "which is not set"),
        (None, {"held_out_from": "a.csv"}, "not among the files of `text`"),
        (None, {"text": None}, "`objective: mlm` needs `text`"),
        (None, {"projections": 3}, "`projections` has no effect with `objective: mlm`"),
        (None, {"objective": "distill"}, "needs a `teacher`"),
        (None, {"objective": "distill", "teacher": "x", "pretrain_steps": 4}, "would end before distillation starts"),
        (None, {"accumulate": 3}, "multiple of `accumulate`"),
        (None, {"heads": 4}, "multiple of 8 x `heads`"),
        (None, {"context": 4}, "at least 8"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused(trainee, lines, keys, message):
    save_text(trainee.folder / "text.txt", lines)
    trainee.study["models"][0]["train"] |= keys
    refused(trainee, message)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_a_text_that_is_not_utf8_is_refused(trainee, encoding):
    (trainee.folder / "text.txt").write_bytes("".join(f"Café {n}.\n" for n in range(99)).encode(encoding))
    refused(trainee, "Line 1 of")


def test_only_the_named_files_give_held_out_paragraphs(trainee):
    save_text(trainee.folder / "other.txt", lines := [f"Line {n}." for n in range(100)])
    trainee.study["models"][0]["train"] |= {"text": ["text.txt", "other.txt"], "held_out_from": "other.txt"}
    assert set(trainee.resolved().trainings["bert"].corpus.text.held_out.values()) < set(lines)
    save_text(trainee.folder / "other.txt", lines[:2])
    refused(trainee, "too little text in `held_out_from`")


@pytest.mark.parametrize(
    ("teacher", "message"),
    [
        (entry("teacher", "mlm", vocabulary=300), "has another vocabulary. Give both the same `text`"),
        (entry("teacher", "mlm", held_out=0.2), "has another vocabulary"),
        ({"name": "teacher", "source": "bert"}, "has another vocabulary. Give the student `tokenizer: "),
        ({"name": "teacher", "source": "other"}, "is causal"),
        (entry("teacher", "causal"), "is causal"),
        (entry("teacher", "cmlm"), "only beside a neighbour"),
        (entry("teacher", "mlm", context=16), "reads at most 16 tokens"),
        (entry("teacher", "distill", teacher="student"), "'student' learns from 'teacher' learns from 'student'"),
    ],
)
def test_a_teacher_that_cannot_teach_is_refused(trainee, teacher, message):
    tiny.save_model(trainee.folder / "bert", kind="bert")
    trainee.study["models"] = [student(), teacher]
    refused(trainee, message)


def test_given_tokenizers_are_compared_by_their_vocabularies(trainee, hub, tokenizer):
    tiny.save_model(bert := trainee.folder / "bert", kind="bert")
    hub.publish("org/bert", "main", bert)
    tokenizer.save_pretrained(trainee.folder / "words")
    trainee.study["models"] = [student(teacher="org/bert") | {"tokenizer": "words"}]
    refused(trainee, "has another vocabulary. Give the student `tokenizer: org/bert`")
    tokenizer.save_pretrained(bert)
    hub.publish("org/twin", "main", bert)
    trainee.study["models"] = [student(teacher="org/twin") | {"tokenizer": "words"}]
    assert trainee.to_do("train") == ["student"]
    assert not hub.weights_sent()


def test_a_misspelt_teacher_is_told_the_studys_models(trainee, hub):
    trainee.study["models"] = [student(teacher="techer"), entry("teacher", "mlm")]
    refused(trainee, "The study's own models are student, teacher.")


@pytest.mark.parametrize(
    ("objective", "settings", "message"),
    [("mlm", {}, "needs a mask token"), ("mlm_nsp", {"mask_token": "old"}, "puts none there")],
)
def test_a_tokenizer_that_lacks_what_the_objective_needs_is_refused(trainee, objective, settings, message):
    tiny.save_tokenizer(trainee.folder / "words", **settings)
    trainee.study["models"] = [entry("m", objective) | {"tokenizer": "words"}]
    refused(trainee, message)


def test_the_bundled_studies_share_their_models(real_data, tmp_path):
    def keys(name):
        study = load_study(ROOT / "resources/studies" / f"{name}.yaml")
        return {model: found.key for model, found in resolve_recipes(study, Store(tmp_path, "u"), ROOT, Pins()).items()}

    assert keys("objectives") == keys("objectives-asap")


def test_every_key_is_documented():
    page = (ROOT / "docs/training.md").read_text(encoding="utf-8")
    assert set(TrainingRecipe.model_fields) <= set(re.findall(r"^\| `(\w+)`", page, re.MULTILINE))
