from dataclasses import replace

import numpy as np
import pytest

from probesweep import ProbesweepError
from probesweep.probes.bag_of_words import bag_of_words
from probesweep.probes.layer_inputs import LayerInputs
from probesweep.probes.setting import ProbeSetting
from probesweep.tasks.rows import TaskRows
from support.probe_inputs import text_rows

RANDOM = np.random.RandomState(0)
TYPES = RANDOM.randint(20, size=600)
# A word's tag is the parity of its type, in 120 sentences of five words.
WORDS = TaskRows(
    texts=[" ".join(f"w{n:02}" for n in sentence) for sentence in TYPES.reshape(-1, 5)],
    labels=(TYPES % 2).tolist(),
    classes=["even", "odd"],
    groups=[row // 5 for row in range(600)],
    spans=[(row // 5, 4 * (row % 5), 4 * (row % 5) + 3) for row in range(600)],
)
IN_CONTEXT = replace(WORDS, labels=RANDOM.randint(2, size=600).tolist())
EMBEDDING = RANDOM.normal(size=(20, 24)).astype(np.float32)[TYPES]
NOISE = RANDOM.normal(size=(600, 24)).astype(np.float32)


def compute(probe, rows, layers, layer=0, control="none"):
    return ProbeSetting(probe=probe, seed=0, control=control).compute(
        LayerInputs(rows, layers and layers.__getitem__), layer
    )


def test_the_papers_probe_keeps_a_sentence_whole():
    assert all(block["rows"] % 5 == 0 for block in compute("paper", WORDS, [EMBEDDING]).blocks)


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize(
    "probe", ["paper", "ridge", "logistic", "cv-simple", "sklearn.linear_model:LogisticRegression"]
)
def test_labels_may_occur_once_and_only_in_the_test_rows(probe):
    labels = [2, *WORDS.labels[1:-1], 3]
    rows = replace(WORDS, labels=labels, classes=list("abcd"), splits=["train"] * 500 + ["test"] * 100)
    assert compute(probe, rows, [EMBEDDING]).accuracy > 0.7


def test_a_row_joins_its_picks_and_is_left_out_if_one_is_lost():
    picks = [[row - row % 5, row] for row in range(600)]
    vectors = NOISE.copy()
    vectors[[5, 12]] = np.nan
    data = LayerInputs(replace(WORDS, picks=picks), lambda _: vectors).probe_input(0)
    kept = [row for row in range(600) if row not in (5, 6, 7, 8, 9, 12)]
    np.testing.assert_array_equal(data.x, [[*NOISE[row - row % 5], *NOISE[row]] for row in kept])
    assert (data.labels.tolist(), data.groups.tolist()) == ([WORDS.labels[r] for r in kept], [r // 5 for r in kept])
    vectors[20:] = np.nan
    with pytest.raises(ProbesweepError, match="Only 18 of the task's 600 rows"):
        LayerInputs(WORDS, lambda _: vectors).probe_input(0)


def test_the_bag_of_words_of_a_span_is_the_word_itself():
    assert compute("ridge", WORDS, None).accuracy == 1
    neighbours = replace(WORDS, labels=(np.roll(TYPES, 1) % 2).tolist())
    assert compute("ridge", neighbours, None).compression < 1.01


def test_each_end_of_an_arc_and_each_sentence_of_a_pair_has_its_own_columns():
    arcs = text_rows(["a b"], 4, spans=[(0, 0, 1), (0, 2, 3)], picks=[[0, 1], [0, 1], [1, 0], [1, 0]])
    assert (bag_of_words(arcs) > 0).astype(int).tolist() == [[1, 0, 0, 1]] * 2 + [[0, 1, 1, 0]] * 2
    pairs = text_rows(["a", "a", "b", "b"], text_pairs=["a", "a", "a", "c"])
    # Columns: a second, a first, b first, a in both
    assert (bag_of_words(pairs) > 0).astype(int).tolist() == [[1, 1, 0, 1], [1, 1, 0, 1], [1, 0, 1, 0], [0, 0, 1, 0]]


def test_the_control_task_is_solved_by_word_identity_and_not_by_the_true_labels():
    assert compute("ridge", IN_CONTEXT, [EMBEDDING], control="control_task").accuracy == 1
    true_labels = NOISE + 5 * np.array(IN_CONTEXT.labels, np.float32)[:, None]
    assert compute("ridge", IN_CONTEXT, [true_labels], control="control_task").compression_low < 1.2


def test_the_control_task_draws_by_the_labels_frequencies():
    data = replace(LayerInputs(WORDS, lambda _: NOISE).probe_input(0), labels=(np.arange(600) < 60).astype(int))
    assert data.with_labels_by_type(np.arange(600)).labels.mean() == pytest.approx(0.1, abs=0.04)


def test_a_layer_saves_bits_only_by_what_the_embedding_lacks():
    probe = {"name": "beyond", "kind": "ridge", "given": "embedding"}
    layers = [EMBEDDING, EMBEDDING[:, ::-1], NOISE + np.array(IN_CONTEXT.labels, np.float32)[:, None]]
    alone, copy, informed = (compute(probe, IN_CONTEXT, layers, layer) for layer in range(3))
    assert alone.compression == pytest.approx(compute("ridge", IN_CONTEXT, layers).compression)
    assert (alone.bits_saved, informed.compression_given) == (0, alone.compression)
    assert informed.bits_saved == pytest.approx((alone.codelength - informed.codelength) / 600)
    assert abs(copy.bits_saved) < 0.01 < 0.7 < informed.bits_saved
    assert abs(compute(probe, WORDS, layers, 1).bits_saved) < 0.01 < 3 < compute("ridge", WORDS, layers, 1).compression
