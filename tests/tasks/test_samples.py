import json
import random
from collections import Counter

import pytest

from probesweep import ProbesweepError, load_task
from probesweep.resolve.study_file import Study
from probesweep.resolve.task_entries import resolve_task
from probesweep.store.layout import Store
from probesweep.tasks.catalogue import catalogue, catalogue_entry
from probesweep.tasks.downloads import obtain
from probesweep.tasks.grammar import gender_swaps
from probesweep.tasks.rows import TaskRows, from_pairs, from_swaps
from probesweep.tasks.sampling import sampled

pytestmark = pytest.mark.filterwarnings("ignore:Task")


def random_task(kind, seed):
    """Every text and word is different, so a row can be told by its content."""
    rng = random.Random(seed)
    if kind == "pairs":
        return from_pairs([(f"good {n}", f"bad {n}") for n in range(200)])
    if kind == "swaps":
        return from_swaps(*gender_swaps(200))
    texts, spans, gaps, picks, groups = [], [], [], [], []
    for text in range(120):
        count = rng.randrange(2, 8)
        texts.append(" ".join(f"w{text:03}{word}" for word in range(count)))
        first = len(spans)
        spans += [(text, 6 * word, 6 * word + 5) for word in range(count)]
        gaps.append((first, 1, 2))
        rows = (
            [[first, first + word] for word in range(1, count)]
            if kind == "arcs"
            else [[first + word] for word in range(count)]
        )
        picks += rows
        groups += [text] * len(rows)
    labels = [rng.random() if kind == "numbers" else rng.choices(range(4), [50, 1, 30, 20])[0] for _ in groups]
    splits = [("train", "train", "dev", "test")[group % 4] for group in groups]
    classes = [] if kind == "numbers" else list("abcd")
    return TaskRows(
        texts, labels, classes, groups, splits, spans=spans, gaps=gaps, picks=picks if kind == "arcs" else None
    )


def by_group(task):
    groups = {}
    for row, group in enumerate(task.groups):
        words = (
            [task.examples.span_text(example) for example in (task.picks[row] if task.picks else [row])]
            if task.spans
            else None
        )
        label = task.classes[task.labels[row]] if task.classes else task.labels[row]
        content = task.context_of(row), words, label, task.splits and task.splits[row], task.swaps and task.swaps[row]
        groups.setdefault(group, []).append(content)
    return list(groups.values())


@pytest.mark.parametrize("kind", ["pairs", "swaps", "words", "arcs", "numbers"])
@pytest.mark.parametrize("size", [60, 101, 250])
def test_a_sample_has_whole_unchanged_groups_and_nothing_else(kind, size):
    task = random_task(kind, size)
    sample = sampled(task, size, None)
    assert size - 3 <= len(sample.labels) <= size
    assert all(group in by_group(task) for group in by_group(sample))
    assert {sample.text_of(row) for row in range(len(sample.labels))} == set(range(len(sample.texts)))
    assert all(sample.label_counts().values())
    for split, count in Counter(task.splits or ()).items():
        assert sample.splits.count(split) == pytest.approx(size * count / len(task.labels), abs=3)


def test_a_sample_that_is_too_small_or_too_large(tmp_path):
    with pytest.raises(ProbesweepError, match="`rows` leaves 40 rows in 20 groups"):
        sampled(random_task("pairs", 0), 40, None)
    with pytest.raises(ProbesweepError, match="the label 'b' has only"):
        sampled(random_task("words", 0), None, 30)
    whole, large = (planned({"grammar": "reflexive", **keys}, tmp_path) for keys in ({}, {"rows": 5000}))
    assert large.fingerprint == whole.fingerprint
    assert large.warnings == ["`rows` is 5,000, but its whole groups give only 1,000."]


def planned(entry, folder):
    (spec,) = Study(name="s", models=["m"], tasks=[{"name": "t", **entry}]).tasks
    return resolve_task(spec, Store(folder, "s"), folder)


def test_a_built_in_sample_is_planned_without_data_and_shares_no_vectors_with_another(tmp_path):
    entries = [{"task": task, **keys} for task in ("ewt_upos", "ewt_deprel") for keys in ({"rows": 500}, {"rows": 600})]
    entries += [{"task": "wnut17", **keys} for keys in ({}, {"rows": 100}, {"rows_per_class": 100})]
    tasks = [planned(entry, tmp_path) for entry in entries]
    assert [task.n_rows for task in tasks] == [500, 600, 500, 600, 3890, 100, 600]
    assert len({task.fingerprint for task in tasks}) == len({task.examples for task in tasks}) == len(tasks)
    assert planned({"task": "sick"}, tmp_path).examples == planned({"task": "sick_relatedness"}, tmp_path).examples


def test_real_samples(real_data, tmp_path):
    entities = load_task({"name": "wnut17", "rows_per_class": 100}, store=tmp_path)
    assert set(Counter(entities["labels"]).values()) == {100}
    pairs = load_task({"name": "passive", "rows": 300}, store=tmp_path)
    assert len(pairs["good"]) == 150


@pytest.mark.parametrize(
    "name", ["es_pud_upos", "wnut17", "sick", "sick_relatedness", "metaphor", "ewt_deprel", "ewt_upos"]
)
def test_the_catalogue_names_the_labels_of_the_real_files(name, real_data, tmp_path):
    entry = catalogue_entry(name, "dev" if name.startswith("ewt") else None)
    rows = entry.build({file.path: obtain(file, tmp_path) for file in entry.files})
    assert set(rows.classes) <= set(entry.labels)
    assert len(entry.labels) == catalogue()["file_tasks"][name]["whole"]["classes"]


def test_tagged_words_can_be_sampled_by_class(tmp_path):
    sentences = [{"tokens": [f"a{n}", f"b{n}", f"c{n}"], "tags": ["X", "X", "Y"]} for n in range(60)]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, sentences)))
    assert Counter(load_task({"file": tmp_path / "t.jsonl", "rows_per_class": 30})["labels"]) == {"X": 30, "Y": 30}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"name": "passive", "rows_per_class": 100}, "would break up its pairs. Use `rows`"),
        ({"name": "sick_relatedness", "rows_per_class": 100}, "has no classes"),
        ({"name": "wnut17", "rows": 100, "rows_per_class": 100}, "do not go together"),
        ({"name": "wnut17", "text": "a"}, "only for a task with `file`"),
        ({"name": "wnut17", "row": 100}, "Did you mean 'rows'"),
        ({"name": "mine", "fille": "a.csv"}, "Did you mean 'file'"),
        ("zorro", "'zorro' is a suite. Name one of its tasks"),
    ],
)
def test_bad_entries_are_named(entry, message):
    with pytest.raises(ProbesweepError, match=message):
        load_task(entry)


def test_a_suite_stands_for_all_its_tasks_with_the_entrys_keys():
    entries = ["zorro", "blimp", "causalgym", {"name": "small", "task": "zorro", "rows": 100}]
    study = Study(name="s", models=["m"], tasks=entries)
    assert Counter(task.suite for task in study.tasks) == {"zorro": 23, "blimp": 67, "causalgym": 29, "small": 23}
    assert (study.tasks[-1].name, study.tasks[-1].rows) == ("small_quantifiers-superlative", 100)
    assert Study.model_validate(study.model_dump(mode="json")) == study
    pairs = [task for task in study.tasks if task.suite in ("zorro", "blimp")]
    assert len({catalogue_entry(task.task).fingerprint(1) for task in pairs}) == 23 + 67
    with pytest.raises(ValueError, match="the task 'wh_island' is given 2 times"):
        Study(name="s", models=["m"], tasks=["blimp", "wh_island"])
