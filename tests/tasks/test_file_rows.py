"""From a file's columns to a task's labels, pairs, groups and splits."""

import csv

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from probesweep.errors import ProbesweepError
from probesweep.study.task_specs import FileTask
from probesweep.tasks.files import read_task_file
from probesweep.tasks.files.table import LIMITS
from probesweep.tasks.rows import from_pairs, sample

TEXTS = [f"Sentence {number}." for number in range(60)]
BAD = [f"Sentence {number} bad." for number in range(60)]
BINARY = [0, 1] * 30
BASE = {"text": TEXTS, "label": BINARY}

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


@pytest.fixture
def read(tmp_path):
    def read(columns, **keys):
        with (tmp_path / "task.csv").open("w", newline="", encoding="utf-8") as stream:
            csv.writer(stream).writerows([list(columns), *zip(*columns.values(), strict=True)])
        return read_task_file(FileTask(name="task", file="task.csv", **keys), tmp_path / "task.csv")

    return read


def labelled(*labels):
    return {"text": TEXTS, "label": list(labels) * (60 // len(labels))}


FALSE = ["0", "0.0", "0,00", "-0", "FALSE", " false ", "No", "FALSCH", "FAUX", "ЛОЖЬ", "YANLIŞ", "\uff10"]
TRUE = ["1", "1.0", "1,00", "1e+00", "TRUE", "True ", " yES", "WAHR", "VRAI", "ИСТИНА", "DOĞRU", "\uff11"]


@seeded
@given(st.lists(st.tuples(st.sampled_from(TRUE), st.sampled_from(FALSE)), min_size=3, max_size=3))
def test_truth_values_may_be_spelt_in_any_mixture(read, spellings):
    assert read(labelled(*(word for pair in spellings for word in pair))).labels == [1, 0] * 30


@seeded
@given(
    numbers=st.lists(st.integers(-200, 200), min_size=3, max_size=3, unique=True),
    form=st.sampled_from(["{}", "{:.1f}", "{:.3f}", "{:+d}", " {:04d} "]),
    mark=st.sampled_from(".,"),
)
def test_numbers_sort_as_numbers(read, numbers, form, mark):
    rows = read(labelled(*(form.format(number).replace(".", mark) for number in numbers)), ordered=True)
    assert rows.classes == [str(number) for number in sorted(numbers)]
    assert [int(rows.classes[label]) for label in rows.labels] == numbers * 20
    assert rows.ordered


@pytest.mark.parametrize(
    ("labels", "keys", "indices", "classes"),
    [
        (["Pos", "neg", "Pos ", " neg"], {}, [1, 0, 1, 0], ["neg", "Pos"]),
        (["-1", "1"], {}, [0, 1], ["-1", "1"]),
        (["-1", "0", "1"], {"ordered": True}, [0, 1, 2], ["-1", "0", "1"]),
        (["t", "f", "n"], {}, [2, 0, 1], ["f", "n", "t"]),
        (["none", "spam"], {}, [0, 1], ["none", "spam"]),
        (["High", "low", "mid"], {"ordered": ["low", "mid", "high"]}, [2, 0, 1], ["low", "mid", "High"]),
        (["yes", "no", "maybe"], {"ordered": [False, "maybe", True]}, [2, 0, 1], ["no", "maybe", "yes"]),
        (["1,0", "2,0", "3,0"], {"ordered": [3, 2, 1]}, [2, 1, 0], ["3", "2", "1"]),
        (["1.125", "1.5", "2"], {}, [0, 1, 2], ["1.125", "1.5", "2"]),
    ],
)
def test_classes_and_their_order(read, labels, keys, indices, classes):
    rows = read(labelled(*labels), **keys)
    assert (rows.labels[: len(labels)], rows.classes, rows.warnings) == (indices, classes, [])
    assert rows.ordered == bool(keys)


@pytest.mark.parametrize(
    ("columns", "keys"),
    [
        ({"id": range(60), "Sentence": TEXTS, "funny": BINARY}, {}),
        ({"category": [0] * 60, "label": BINARY, "text": TEXTS, "comment": BAD}, {}),
        ({"text": BAD, "My  Words": TEXTS, "is_ok": BINARY}, {"text": "my words", "label": "Is OK"}),
        ({"text": TEXTS, "Label": [0] * 60, "label": BINARY}, {"label": "label"}),
        ({"text": TEXTS, "2024": BINARY, "2023": BINARY[::-1]}, {"label": 2024}),
    ],
)
def test_columns_are_named_or_obvious(read, columns, keys):
    rows = read(columns, **keys)
    assert (rows.texts, rows.labels, rows.groups, rows.warnings) == (TEXTS, BINARY, list(range(60)), [])


def test_pairs_match_built_in_pairs(read):
    rows = read({"wrong": BAD[:25], "right": TEXTS[:25]}, good="right", bad="wrong")
    assert rows == from_pairs(list(zip(TEXTS[:25], BAD[:25], strict=True)))


def test_pairs_take_groups_and_splits(read):
    columns = {
        "a": TEXTS,
        "b": BAD,
        "verb": [99 - n // 2 for n in range(60)],
        "part": ["tr"] * 40 + ["te"] * 20,
    }
    rows = read(columns, good="a", bad="b", group="verb", split="part")
    assert rows.groups == [n // 4 for n in range(120)]
    assert rows.splits == ["train"] * 80 + ["test"] * 40


def test_groups_are_compared_as_written(read):
    names = ["b", "B", "7", "007", "7.0", "1.1", "1.10", "NA", "x", "y", "z", " b"]
    assert read({**BASE, "doc": names * 5}, group="doc").groups == [0, 1, 2, 3, 2, 4, 5, 6, 7, 8, 9, 0] * 5


def test_splits_have_synonyms(read):
    rows = read({**BASE, "part": ["Training", "val", "TEST set"] * 20}, split="part")
    assert rows.splits == ["train", "dev", "test"] * 20


def test_rows_per_class_takes_the_fixed_sample_with_its_splits(read):
    splits = ["train"] * 40 + ["test"] * 20
    rows = read({**labelled("no", "yes"), "part": splits}, rows_per_class=26, split="part")
    kept = sorted(sample(range(0, 60, 2), 26, salt="0") + sample(range(1, 60, 2), 26, salt="1"))
    assert rows.texts == [TEXTS[index] for index in kept]
    assert rows.labels == [index % 2 for index in kept]
    assert rows.splits == [splits[index] for index in kept]
    assert rows.groups == list(range(52))


def test_unlabelled_rows_are_left_out_or_confirmed_as_a_class(read):
    columns = {"text": [*BAD[:3], *TEXTS], "label": ["-1", "-1.0", "", *BINARY]}
    assert read(columns, unlabelled=[-1, ""]) == read(BASE)
    rows = read(labelled(0, 1, -1), unlabelled=[])
    assert (rows.classes, rows.warnings) == (["-1", "0", "1"], [])


@pytest.mark.parametrize("first", ["sentence", "sentence1"])
def test_a_second_sentence_is_found_and_can_be_refused(read, first):
    columns = {first: TEXTS, "sentence2": BAD, "label": BINARY}
    assert (read(columns).texts, read(columns).text_pairs) == (TEXTS, BAD)
    assert read(columns, text=first, text_pair="sentence2").warnings == []
    assert read(columns, text=first, text_pair=None) == read(BASE)
    assert read(columns).digest() != read(BASE).digest()


@seeded
@given(numbers=st.lists(st.integers(-999, 999), min_size=60, max_size=60, unique=True), bins=st.sampled_from([2, 5, 6]))
def test_bins_are_equal_shares_of_the_ranks(read, numbers, bins):
    rows = read(labelled(*(number / 10 for number in numbers)), bins=bins)
    assert rows.labels == [sorted(numbers).index(number) // (60 // bins) for number in numbers]
    assert rows.ordered


def test_bins_keep_equal_numbers_together_and_name_their_ranges(read):
    rows = read(labelled("1", "1,5", "2", "2.0", "2", "9"), bins=2)
    assert (rows.labels[:6], rows.classes) == ([0, 0, 1, 1, 1, 1], ["1 to 1.5", "2 to 9"])


def test_duplicates_and_conflicts_are_counted_and_kept(read):
    texts = ["Same", "Same", "Same", "Twin", "Other", "Twin", *TEXTS[6:]]
    rows = read({"text": texts, "label": BINARY})
    assert rows.texts == texts
    assert "line 3: 3 duplicate or near-duplicate texts" in rows.warnings[0]
    assert "line 3: 1 text with conflicting labels" in rows.warnings[1]


@pytest.mark.parametrize(
    ("columns", "keys", "warning"),
    [
        (labelled("1.1", "1.10", "2"), {}, "'1.1', '1.10' are read as one class"),
        (labelled("0", "1", "yes", "maybe"), {}, "line 5: the labels mix numbers with 'maybe', 'yes'"),
        (labelled("EU", "NA"), {}, "line 3: the label 'NA' (30 rows) is read as a class"),
        (labelled(0, 1, 5), {"ordered": True}, "unevenly spaced"),
        (
            {**BASE, "label": [*BINARY[2:], 9, 9]},
            {},
            "line 60: fewer than 5 rows have each of the labels '9'",
        ),
        ({"text": TEXTS, "category": BINARY, "ok": BINARY}, {}, "the label is taken from 'category'"),
        ({"item": TEXTS, "label": BINARY}, {}, "the text is taken from 'item'"),
        ({**BASE, "text": ["cafÃ©", *TEXTS[1:]]}, {}, "line 2: 'cafÃ©' looks damaged"),
        ({**BASE, "text": ["a\xa0b", *TEXTS[1:]]}, {}, "line 2: 'a\\xa0b' holds no-break spaces"),
        (labelled("S", "s", "NP"), {}, "the labels 'S', 's' are read as one class"),
        (labelled(0, 1, 2, -1), {}, "line 5: the label '-1' (15 rows) is read as a class"),
        (labelled(*(1 + n / 4 for n in range(12))), {}, "12 classes without an order. For measurements, set `bins`"),
        ({**BASE, "label": [*range(59), 1711]}, {"bins": 3}, "line 61: this label is the sum or mean of all"),
        ({**BASE, "label": [*range(59), 29]}, {"bins": 3}, "line 61: this label is the sum or mean of all"),
        (labelled(1, 1, 1, 1, 2, 3), {"bins": 4}, "leaves 2 of the 4 `bins`"),
        ({**BASE, "g": ["cat", "Cat", *range(58)]}, {"group": "g"}, "line 3: groups such as 'cat', 'Cat' differ"),
        ({**BASE, "sentence2": BAD}, {"text": "text"}, "the column 'sentence2' is not read"),
        ({**BASE, "s": ["test"] + ["train"] * 59}, {"split": "s"}, "no test row has the label '1'"),
    ],
)
def test_doubts_are_reported(read, columns, keys, warning):
    [found] = read(columns, **keys).warnings
    assert warning in found


@pytest.mark.parametrize(
    ("columns", "keys", "message"),
    [
        (BASE, {"label": "ok"}, "no column 'ok'. The columns are 'text', 'label'. Set `label`"),
        ({"a": TEXTS, "b": BAD}, {}, "The columns are 'a', 'b'. Set `text` and `label`"),
        ({**BASE, "sentence": BAD}, {}, "any of 'text', 'sentence'. Set `text`"),
        ({**BASE, "Label": BINARY}, {"label": "LABEL"}, "any of 'label', 'Label'"),
        (labelled(0, 1, -100), {}, r"line 4: the label '-100' .* missing value.*`unlabelled: \['-100'\]`"),
        (labelled(1, 2, "high"), {"bins": 2}, "line 4: `bins` needs numbers"),
        (BASE, {"good": "text", "bad": "Text"}, "`good` and `bad` both name"),
        ({**BASE, "text": [*TEXTS[1:], " "]}, {}, "line 61: the column 'text' is empty"),
        (labelled(0, 1, ""), {}, r"line 4: the column 'label' is empty here \(20 rows"),
        (labelled("yes", "no", "N/A"), {}, "line 4: the label 'N/A' .* missing value"),
        (labelled("yes", "TRUE"), {}, "at least two classes"),
        ({**BASE, "label": range(60)}, {}, "60 different values in 60 rows, so it looks like ids"),
        ({**BASE, "label": [*BINARY[1:], 30]}, {}, "line 61: only this row has the label '30'"),
        (labelled("500", "1.000"), {}, "line 3: .* thousands separator"),
        ({"text": TEXTS[:49], "label": BINARY[:49]}, {}, "49 rows, and a task needs at least 50"),
        ({"a": TEXTS[:24], "b": BAD[:24]}, {"good": "a", "bad": "b"}, "24 pairs"),
        (labelled("low", "high"), {"ordered": True}, "`ordered: true` needs numbers"),
        (labelled("a", "b", "c"), {"ordered": ["a", "b"]}, "line 4: the label 'c' is not among the grades"),
        (labelled("a", "b"), {"ordered": ["a", "b", "c"]}, "no row has the grade 'c'"),
        (labelled("a", "b"), {"ordered": ["a", "A", "b"]}, "two spellings"),
        ({**BASE, "g": [n % 9 for n in range(60)]}, {"group": "g"}, "9 groups, and at least 10"),
        ({**BASE, "s": ["train", "other"] * 30}, {"split": "s"}, "line 3: 'other' is not a split"),
        ({**BASE, "s": ["train", "train", "dev"] * 20}, {"split": "s"}, "no test rows"),
        ({**BASE, "s": ["train", "test"] * 30}, {"split": "s"}, "no train row has the label '1'"),
        (
            {**BASE, "g": [n // 2 for n in range(60)], "s": ["train"] * 41 + ["test"] * 19},
            {"group": "g", "split": "s"},
            "line 43: this row is in test, but .*line 42 of the same group is in train",
        ),
        (labelled(0, 0, 1), {"rows_per_class": 25}, "the label '1' has only 20 rows"),
        (BASE, {"rows_per_class": 24}, "gives 48 rows"),
    ],
)
def test_faults_get_the_place_and_the_cause(read, columns, keys, message):
    with pytest.raises(ProbesweepError, match=f"task.csv.*{message}"):
        read(columns, **keys)


def test_the_class_limit(read, monkeypatch):
    monkeypatch.setitem(LIMITS, "classes", 3)
    assert read(labelled(*"abc")).classes == ["a", "b", "c"]
    with pytest.raises(ProbesweepError, match="more than 3 classes"):
        read(labelled(*"abcd"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rows_per_class": 30, "group": "g"}, "would break up groups"),
        ({"rows_per_class": 30, "good": "a", "bad": "b"}, "would break up groups"),
        ({"ordered": True, "good": "a", "bad": "b"}, "pairs have no ordered labels"),
        ({"ordered": []}, "at least two grades"),
        ({"encoding": "base64"}, "unknown encoding"),
        ({"delimiter": "::"}, "one character"),
        ({"label": True}, "in quotes"),
        ({"span": "s"}, "`span` and `span_unit`"),
        ({"target": "w", "text_pair": "b"}, "do not go together"),
        ({"bins": 3, "ordered": [1, 2]}, "`bins` already makes ordered classes"),
        ({"file": {"train": "a.csv"}}, "expected one path, or"),
        ({"file": {"train": "a.csv", "test": "b.csv"}, "split": "s"}, "already names a file for each split"),
    ],
)
def test_keys_that_cannot_work_are_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        FileTask(**{"name": "task", "file": "task.csv"} | keys)


@pytest.mark.parametrize("spelling", ["tab", "\\t", "\t"])
def test_a_tab_can_be_spelt_out(spelling):
    assert FileTask(name="task", file="task.csv", delimiter=spelling).delimiter == "\t"
