"""What the plan notices in a user's own files."""

import json
import shutil

import pytest

from probesweep import ProbesweepError
from probesweep.jobs.write_results import tables
from support import tiny
from support.project import task


@pytest.fixture
def pinned(finished):
    tables(finished.resolved(), finished.results)
    shutil.copy(finished.results / "provenance.json", finished.folder / "paper.json")
    finished.study["pin"] = "paper.json"
    assert not finished.resolved().warnings
    return finished


def test_a_config_beside_the_tokenizer_is_part_of_it(finished):
    shutil.copy(finished.folder / "run/checkpoint-10/config.json", finished.folder / "run")
    assert finished.to_do("extract") == ["run/checkpoint-10"]


def test_a_runs_final_model_is_not_left_out_silently(project):
    project.study["models"] = ["run"]
    assert not project.resolved().warnings
    tiny.save_model(project.folder / "run", seed=20)
    assert not project.resolved().warnings
    tiny.save_model(project.folder / "run", seed=25)
    (warning,) = project.resolved().warnings
    assert "differs from all its checkpoints" in warning


@pytest.mark.parametrize(
    ("file", "part"), [("run/checkpoint-10/config.json", "model"), ("run/tokenizer_config.json", "tokenizer")]
)
def test_a_pin_covers_a_local_models_other_files(file, part, pinned):
    path = pinned.folder / file
    path.write_text(json.dumps(json.loads(path.read_text()) | {"hidden_act": "relu"}))
    with pytest.raises(ProbesweepError, match=f"The {part}'s files in .* are not the pinned ones"):
        pinned.resolved()


def test_a_rename_does_not_hide_a_change_from_the_pin(pinned):
    pinned.study.update(models=[{"name": "Other", "source": "other"}], tasks=[{"name": "A", "file": "a.csv"}])
    assert not pinned.resolved().warnings
    tiny.save_model(pinned.folder / "other", seed=40)
    tiny.save_task(pinned.folder / "a.csv", seed=40)
    assert [warning.partition(":")[0] for warning in pinned.resolved().warnings] == ["task 'A'", "model 'Other'"]


def test_a_probe_that_separates_pairs_is_reported(project):
    texts = [text for text, _ in tiny.labelled_sentences(0)]
    tiny.save_csv(project.folder / "a.csv", [("good", "bad"), *zip(texts[::2], texts[1::2], strict=True)])
    project.study["tasks"] = [task("a") | {"good": "good", "bad": "bad"}]
    (warning,) = project.resolved(
        probes=["paper", "ridge", {"name": "kept", "kind": "mlp", "keep_groups": True}]
    ).warnings
    assert "'paper' splits rows at random" in warning


def test_more_folds_than_any_class_can_fill_are_refused(project):
    rows = [(text, row % 10) for row, (text, _) in enumerate(tiny.labelled_sentences(0))]
    tiny.save_csv(project.folder / "a.csv", [("text", "label"), *rows])
    with pytest.raises(ProbesweepError, match="task 'a': No class has more than 6 rows"):
        project.resolved(probes=[{"name": "cv-simple", "folds": 10}])


def test_a_store_below_a_file_is_refused(project):
    with pytest.raises(ProbesweepError, match=r"a\.csv is a file"):
        project.resolved(store=str(project.folder / "a.csv/store"))


@pytest.mark.parametrize("pooling", ["cls", "first"])
def test_a_causal_models_first_token_is_refused_for_texts_but_not_for_spans(pooling, project):
    with pytest.raises(ProbesweepError, match=f"task 'a': `pooling: {pooling}` makes no sense for the causal model"):
        project.resolved(pooling=pooling)
    rows = [(text, 1, 2, label) for text, label in tiny.labelled_sentences(0)]
    tiny.save_csv(project.folder / "a.csv", [("text", "start", "end", "label"), *rows])
    second_words = task("a") | {"span": ["start", "end"], "span_unit": "words"}
    (spans,) = project.resolved(pooling=pooling, tasks=[second_words]).tasks
    assert spans.has_spans
