import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

import probesweep
from probesweep.probes.bag_of_words import bag_of_words
from probesweep.probes.held_out_metrics import held_out_metrics
from probesweep.probes.mlp_training import stratified_folds
from probesweep.probes.probe_input import ProbeInput
from support.probe_inputs import make_input, text_rows


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=4, max_size=40))
@pytest.mark.filterwarnings("ignore")
def test_metrics_equal_scikit_learns(pairs):
    true, guessed = np.array(pairs).T
    rows = np.arange(len(true))
    found = held_out_metrics(ProbeInput(rows[:, None], true, 4, rows, ordered=True), rows, guessed)
    kappa = metrics.cohen_kappa_score(true, guessed, labels=range(4), weights="quadratic")
    assert found == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(true, guessed),
            "f1_macro": metrics.f1_score(true, guessed, labels=range(4), average="macro"),
            "f1_weighted": metrics.f1_score(true, guessed, average="weighted"),
            "qwk": None if np.isnan(kappa) else kappa,
        }
    )


@pytest.mark.parametrize("group_size", [1, 3])
def test_folds_are_stratified_and_keep_groups_whole(group_size):
    data = make_input(300, classes=3, shares=[0.6, 0.3, 0.1], group_size=group_size)
    folds = stratified_folds(data, 3)
    assert sorted(row for _, test in folds for row in test) == list(range(300))
    for train, test in folds:
        assert set(data.groups[train]).isdisjoint(data.groups[test])
        np.testing.assert_allclose(np.bincount(data.labels[test]), np.bincount(data.labels) / 3, atol=group_size)


def test_only_the_head_with_a_hidden_layer_solves_exclusive_or():
    x = np.random.RandomState(0).normal(size=(600, 2)).repeat(10, axis=1)
    labels = x[:, 0] * x[:, -1] > 0
    simple, layers = (probesweep.score(x, labels, name, ordered=True) for name in ("cv-simple", "cv-layers"))
    assert simple["accuracy"] < 0.65 < 0.9 < layers["accuracy"]
    assert layers["qwk"] == pytest.approx(np.mean([fold["qwk"] for fold in layers["folds"]]))
    assert layers["compression"] is None


def test_a_head_that_names_one_label_is_exactly_at_chance_in_uneven_folds():
    score = probesweep.score(np.zeros((320, 4)), [0, 1, 1, 2] * 80, {"kind": "cv", "learning_rate": 0.02}, ordered=True)
    assert (score["qwk"], len({fold["rows"] for fold in score["folds"]})) == (0, 2)
    assert score["accuracy"] == score["accuracy_prior"]


def test_the_public_function_takes_the_grades_in_order():
    data = make_input(classes=3)
    words = np.array(["low", "mid", "high"])[data.labels]
    by_number = probesweep.score(data.x, data.labels, "ridge", ordered=True)
    assert probesweep.score(data.x, words, "ridge", ordered=["low", "mid", "high"]) == by_number
    assert probesweep.score(data.x, data.labels, "ridge", ordered=[1, 0, 2])["qwk"] != by_number["qwk"]


def test_the_public_function_warns_of_groups_that_its_probe_ignores():
    data = make_input(group_size=2)
    with pytest.warns(UserWarning, match="ignores `groups`"):
        probesweep.score(data.x, data.labels, groups=data.groups)


def test_naming_the_commonest_label_never_gives_a_high_macro_f1():
    x, labels = np.random.RandomState(0).normal(size=(200, 8)), np.arange(200) < 2
    scores = [probesweep.score(x, labels, "ridge", seed=seed) for seed in range(12)]
    assert max(score["accuracy"] for score in scores) == 1
    assert max(score["f1_macro"] for score in scores) == 0.5


def test_none_means_unordered():
    data = make_input()
    assert probesweep.score(data.x, data.labels, "logistic", ordered=None)["qwk"] is None


def test_bag_of_words():
    x = bag_of_words(text_rows(["The cat, the cat.", "the dog,", "A DOG!", "किताब 猫が", "किताब 猫"]))
    # Columns: , dog the किताब 猫
    present = np.array([[1, 0, 1, 0, 0], [1, 1, 1, 0, 0], [0, 1, 0, 0, 0], [0, 0, 0, 1, 1], [0, 0, 0, 1, 1]])
    centred = present - present.mean(axis=0)
    np.testing.assert_allclose(x, centred / centred.std(), rtol=1e-6)
    assert bag_of_words(text_rows([f"w{n} w{n + 1}" for n in range(2500)])).shape == (2500, 2000)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": [0, 1]}, "a single value for each vector"),
        ({"labels": [0] * 200}, "two classes"),
        ({"vectors": np.full((200, 3), np.nan)}, "NaN"),
        ({"labels": ["low", "high"] * 100, "ordered": True}, "must be numbers"),
        ({"labels": ["a", "b"] * 99 + ["a", float("nan")]}, "Item 199 of `labels` is missing"),
        ({"labels": pd.Series(["a", "b"] * 99 + [None, "a"])}, "Item 198 of `labels` is missing"),
        ({"groups": [*range(199), None]}, "Item 199 of `groups` is missing"),
        ({"labels": ["yes", "no", "YES ", "no"] * 50}, "would be two classes"),
        ({"labels": np.linspace(0, 1, 200)}, "looks like ids"),
        ({"labels": np.zeros((200, 2))}, "a single value for each vector"),
        ({"ordered": [1, 2]}, "each label once"),
        ({"ordered": "yes"}, "True, False or a list"),
        ({"ordered": [[0], [1]]}, "each label once"),
        ({"labels": None}, "`labels` must be a list"),
        ({"groups": 5}, "`groups` must be a list"),
        ({"vectors": ["a cat"] * 200}, "dense array of numbers"),
        ({"vectors": np.zeros((3, 200, 4))}, "Choose one layer"),
        ({"probe": 5}, "a name, a dictionary"),
        ({"probe": {"kind": "mlp", "centre": True}}, "centre: unknown key. Did you mean 'center'"),
        ({"probe": {"kind": "ridge", "given": "embedding"}}, "needs a study"),
        ({"seed": -1}, "whole number"),
        ({"labels": [*range(25)] * 8, "probe": {"kind": "cv", "folds": 10}}, "cannot fill 10 folds"),
        ({"probe": "rigde"}, "Did you mean 'ridge'"),
    ],
)
def test_the_public_function_refuses_bad_input(change, message):
    data = make_input()
    with pytest.raises(probesweep.ProbesweepError, match=message):
        probesweep.score(**{"vectors": data.x, "labels": data.labels} | change)


@pytest.mark.parametrize(
    ("probe", "message"),
    [
        ({"portions": [1, 100]}, "needs a `kind` or a `name`"),
        ({"kind": "cv", "fold": 3}, "probe.fold: unknown key. Did you mean 'folds'"),
        ({"kind": "cv", "folds": "many"}, "probe.folds: expected a valid integer"),
    ],
)
def test_a_mistake_in_a_probes_options_names_the_key(probe, message):
    data = make_input()
    with pytest.raises(probesweep.ProbesweepError, match=message):
        probesweep.score(data.x, data.labels, probe)
