from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from probesweep.interventions import erasing
from probesweep.interventions.blocks import blocks_of
from probesweep.interventions.erasing import erasure_losses, fit_erasers, labelled_texts
from probesweep.products import erasure
from probesweep.products.erasure import sampled_rows, summarise
from probesweep.tasks.rows import TaskRows
from support import plain_interventions, tiny


def texts_of(loaded, task):
    return [labelled_texts(loaded, task, rows)[0] for rows in sampled_rows(task)]


@pytest.mark.parametrize(
    "kind", ["gpt_neox", "gpt2", "llama", "olmo2", "gemma2", "mixtral", "bert", "roberta", "modernbert"]
)
def test_the_losses_equal_plain_hooks_with_a_plain_eraser(kind, models, tagged_task):
    loaded, plain, plain_blocks = models(kind)
    train, test = texts_of(loaded, tagged_task)
    # In every other text one token stays as it is, as in a task on spans.
    test = [replace(text, labels=text.labels[index % 2 :]) for index, text in enumerate(test[:10])]
    with blocks_of(loaded, threads=2, batch_tokens=40) as blocks:
        found = erasure_losses(blocks, train, test)
    expected = plain_interventions.erasure(
        plain, plain_blocks, train, test, lambda count: np.random.RandomState(0).permutation(count)
    )
    assert found.unchanged == pytest.approx(expected[None], abs=1e-4)
    for row in summarise(found, vocabulary=20):
        erased, control = expected[row.layer, "erased"], expected[row.layer, "control"]
        assert found.erased[row.layer - 1] == pytest.approx(erased, abs=1e-4)
        assert found.control[row.layer - 1] == pytest.approx(control, abs=1e-4)
        assert (row.loss, row.excess) == pytest.approx(
            (np.mean(expected[None]), np.mean(erased) - np.mean(control)), abs=1e-4
        )
    assert np.abs(found.erased - found.control).max() > 0.01


@pytest.mark.parametrize("kind", ["gpt_neox", "bert"])
def test_a_linear_probe_succeeds_until_the_labels_are_erased(kind, models, tagged_task, monkeypatch):
    monkeypatch.setattr(erasing, "COVARIANCE_VALUES", 2 * 2 * 16**2)  # two of the three layers at a time
    monkeypatch.setattr("probesweep.interventions.blocks.WINDOW_VALUES", 5000)
    loaded, _, _ = models(kind)
    train, _ = texts_of(loaded, tagged_task)
    labels = [label for text in train for _, label in text.labels]
    with blocks_of(loaded) as blocks:
        erasers = fit_erasers(blocks, train)
        states = torch.cat(list(erasing._labelled_states(blocks, train)), dim=1).double()

    def accuracy(x):
        x = (x - x.mean(0)) / x.std(0)
        return LogisticRegression(max_iter=1000).fit(x, labels).score(x, labels)

    chance = np.bincount(labels).max() / len(labels)
    for x, (real, control) in zip(states, erasers, strict=True):
        assert min(accuracy(x), accuracy(control(x))) > chance + 0.15
        assert accuracy(real(x)) == pytest.approx(chance)
        assert [torch.linalg.matrix_rank(e.proj_left @ e.proj_right) for e in (real, control)] == [3, 3]


def test_tokens_get_their_spans_labels_and_the_loss_covers_the_text(models):
    task = TaskRows(
        texts=["the big cat sees", "a " * 40],
        labels=[0, 1, 1],
        classes=["x", "y"],
        groups=[0, 0, 1],
        spans=[(0, 0, 11), (0, 12, 16), (1, 0, 1)],
        gaps=[(0, 3, 8)],
        picks=[[1, 0], [0, 1], [2, 2]],
    )
    ids = [tiny.WORDS.index(word) for word in ["[CLS]", "the", "big", "cat", "sees", "[SEP]"]]
    (text,), too_long = labelled_texts(models("gpt_neox")[0], task, [0, 1, 2])
    assert (text.ids, text.labels, too_long) == (ids[:-1], [(1, 0), (3, 0), (4, 1)], 1)
    assert text.targets == list(enumerate(ids[1:-1]))

    (text,), _ = labelled_texts(models("bert")[0], task, [0, 1])
    ((position, token),) = text.targets
    assert 1 <= position <= 4
    assert (token, text.ids) == (ids[position], [*ids[:position], 1, *ids[position + 1 :]])


def test_whole_texts_are_sampled_and_none_is_on_both_sides(tagged_task, monkeypatch):
    monkeypatch.setattr(erasure, "MOST_TRAINING_SPANS", 20)
    monkeypatch.setattr(erasure, "MOST_TEST_TEXTS", 12)
    # A user's groups may divide a text.
    for task in (tagged_task, replace(tagged_task, groups=[row // 4 for row in range(len(tagged_task.labels))])):
        train, test = sampled_rows(task)
        assert 20 <= len(train) < 30
        assert len(set(map(task.text_of, test))) == 12
        assert not set(map(task.text_of, train)) & set(map(task.text_of, task.train_and_test()[1]))
