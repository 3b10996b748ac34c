import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from probesweep import compare_cells, read_scores, score
from probesweep.errors import ProbesweepError
from probesweep.probes.chance_code import ChanceCode
from probesweep.probes.online_code import cut_points
from probesweep.probes.probe import PAPER_PORTIONS
from probesweep.probes.probe_input import ProbeInput
from probesweep.probes.variance import BUCKETS, LATER_TRAINING_FACTOR, REPEATS, deviations
from probesweep.results.derive import write_derived_tables
from probesweep.study.figure_options import FigureOptions
from results.synthetic import ALL_CONTROLS, Model, Task, make_scores, write_folder
from support.simulated import Population, coverage

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("probe", "population"),
    [
        ("ridge", Population("skewed", distance=3, rows=400, width=8)),
        ("logistic", Population("sentences", (0.6, 0.3, 0.1), 2.5, rows=300, width=8)),
        ("cv-simple", Population("even", distance=1, rows=300, width=8)),
    ],
)
def test_intervals_from_one_seed_cover_about_as_often_as_they_say(probe, population):
    """The bounds allow for so few draws. `python -m benchmarks coverage` has more, and every probe."""
    for share, width in coverage(population, probe, seeds=1, draws=100).values():
        assert share >= 0.88
        assert width < 1.45


@pytest.mark.parametrize("sizes", [np.full(400, 4), np.resize([1, 1, 2, 3, 5, 40], 180)])
def test_deviations_add_up_to_the_variance_of_a_code_that_learns_nothing(sizes):
    """Each group costs what it does wherever it stands, so the plain variance over groups is the truth."""
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    rows = np.arange(len(groups))
    cell = ProbeInput(np.zeros((len(rows), 1)), groups % 2, 2, groups)
    cuts = cut_points(groups, PAPER_PORTIONS)
    shares = []
    for _ in range(150):
        costs = rng.gamma(4, 0.25, len(sizes))[groups]
        own, _ = deviations(cell, rows, cuts, costs, ChanceCode(cell.labels, 2), lambda at, _, costs=costs: costs[at])
        assert len(own) == BUCKETS + REPEATS
        own = np.append(np.array(own[:BUCKETS]) / LATER_TRAINING_FACTOR, own[BUCKETS:])
        shares.append(np.sum(own**2) * costs.sum() ** 2 / (0.25 * np.sum(sizes**2)))
    assert np.mean(shares) == pytest.approx(1, abs=0.1)


def test_too_few_effective_groups_get_a_warning():
    x, labels, _ = task(Population())
    assert score(x, labels, "ridge", groups=np.arange(600) // 30)["effective_groups"] == 20
    one_holds_half = np.maximum(np.arange(600), 299)
    with pytest.warns(UserWarning, match="count as 4.0 equal ones"):
        score(x, labels, "ridge", groups=one_holds_half)


@pytest.mark.parametrize("probe", ["ridge", "logistic", "paper", "cv-simple"])
def test_a_few_long_vectors_get_a_warning(probe):
    x, labels, _ = task(Population())
    assert score(x, labels, probe)["long_vectors"] == 0
    x[:30] *= 30
    with pytest.warns(UserWarning, match="30 of the vectors are over 5 times as long"):
        score(x, labels, probe)


@pytest.mark.parametrize("probe", ["ridge", "logistic"])
def test_with_rare_classes_noise_is_at_chance_and_a_weak_signal_above_it(probe):
    rng = np.random.default_rng(7)
    shares = 1 / np.arange(1, 51)
    labels = np.repeat(np.arange(50), 2 + rng.multinomial(300, shares / shares.sum()))
    blank = rng.normal(size=(400, 16))
    noise, signal = (score(x, labels, probe) for x in (blank, blank + 0.45 * rng.normal(size=(50, 16))[labels]))
    assert noise["compression"] / noise["compression_chance"] == pytest.approx(1, abs=0.025)
    assert noise["compression"] / noise["compression_prior"] < 0.96
    assert compare_cells(noise, "chance")["ratio_low"] < 1 < compare_cells(signal, "chance")["ratio_low"]


def task(population):
    rng = np.random.default_rng(5)
    labels, groups = population.task(rng)
    return population.vectors(rng, labels, groups), labels, groups


def test_pairing_finds_a_difference_that_the_two_intervals_hide():
    x, labels, groups = task(Population(shares=(0.85, 0.15), rows=1200))
    noisier = x + np.random.default_rng(6).normal(0, 0.7, x.shape)
    one, other = (score(vectors, labels, "ridge", groups=groups) for vectors in (x, noisier))
    found = compare_cells(one, other)
    assert one["compression_low"] < other["compression_high"]
    assert 1 < found["ratio_low"] < found["ratio"] == pytest.approx(one["compression"] / other["compression"])
    assert found["p_value"] < 0.05
    assert compare_cells(other, one)["ratio_high"] == pytest.approx(1 / found["ratio_low"])
    assert compare_cells(one, one)["p_value"] == 1
    assert compare_cells(one, "chance")["second"] == one["compression_chance"]


def test_a_probe_without_repeats_is_compared_from_three_seeds():
    x, labels, _ = task(Population())
    real, blind = ([score(v, labels, LogisticRegression(), seed=seed) for seed in range(3)] for v in (x, x[:, 2:]))
    assert real[0]["compression_low"] is None
    assert compare_cells(real, blind)["ratio_low"] > 1
    with pytest.raises(ProbesweepError, match="needs 3 seeds"):
        compare_cells(real[0], blind[0])
    with pytest.raises(ProbesweepError, match="different seeds"):
        compare_cells(real[:1] * 3, blind)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    probes = {"ridge": "ridge", "paper": "mlp", "head": "cv"}
    scores = make_scores([Model(), Model("large", 6)], [Task(), Task("other")], probes, (0, 1), ALL_CONTROLS)
    return write_folder(tmp_path_factory.mktemp("results"), scores)


CELL = {"model": "small", "task": "agreement", "probe": "ridge", "step": 100, "layer": 2}


@pytest.mark.parametrize(
    ("second", "query"),
    [
        ({"layer": 0}, "model == 'small' and step == 100 and layer == 0 and control == 'none'"),
        ({"step": 10}, "model == 'small' and step == 10 and layer == 2 and control == 'none'"),
        ({"model": "large"}, "model == 'large' and step == 100 and layer == 2 and control == 'none'"),
        ({"control": "untrained"}, "model == 'small' and layer == 2 and control == 'untrained'"),
        ({"control": "bag_of_words"}, "control == 'bag_of_words'"),
    ],
)
def test_stored_cells_are_compared_by_their_keys(results, second, query):
    def stored(query):
        tables = (pd.read_parquet(results / f"{name}.parquet") for name in ("scores", "deviations"))
        scores, kept = (table.query(f"task == 'agreement' and probe == 'ridge' and {query}") for table in tables)
        return scores["compression"].mean(), np.mean(kept["deviations"].tolist(), axis=0)

    (one, own), (other, others) = (
        stored("model == 'small' and step == 100 and layer == 2 and control == 'none'"),
        stored(query),
    )
    found = compare_cells({}, second, results, **CELL)
    assert (found["ratio"], found["seeds"]) == (pytest.approx(one / other), 2)
    assert 2 < np.log(found["ratio_high"] / found["ratio"]) / np.linalg.norm(own - others) < 2.4


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (CELL, CELL | {"task": "other"}, "rows of one task"),
        (CELL, CELL | {"layer": 9}, "has layer 9. Choose from: 0, 1, 2, 3, 4"),
        (CELL, CELL | {"layers": 1}, "Did you mean 'layer'"),
        (CELL, CELL | {"layer": [1, 2]}, "takes one value"),
        (CELL, {"layer": 1}, "Choose a `model` from: small, large"),
        (CELL, "layer 1", "by its keys"),
        (CELL | {"probe": "paper"}, "chance", "needs 3 seeds"),
        (CELL | {"probe": "head"}, "chance", "no compression"),
        (CELL | {"probe": "head"}, CELL, "on weighted F1, and the other on compression"),
    ],
)
def test_a_comparison_that_cannot_be_made_names_the_cause(results, first, second, message):
    with pytest.raises(ProbesweepError, match=message):
        compare_cells(first, second, results)


def test_results_without_deviations_say_so(tmp_path):
    (write_folder(tmp_path, make_scores(), error=0) / "deviations.parquet").unlink()
    with pytest.raises(ProbesweepError, match="Run the study again"):
        compare_cells(CELL, "chance", tmp_path)


def test_cross_validated_cells_are_compared_in_weighted_f1_as_two_models_are(tmp_path):
    scores = make_scores([Model("a", layers=[4]), Model("b", layers=[4], pace=0.1)], probes={"head": "cv"})
    write_derived_tables(write_folder(tmp_path, scores), FigureOptions())
    (contrast,) = read_scores(tmp_path / "contrasts.parquet").to_dict("records")
    found = compare_cells({"model": "a"}, {"model": "b"}, tmp_path, step=100)
    for key in ("difference", "difference_low", "difference_high", "p_value"):
        assert found[key] == pytest.approx(contrast[key])


def test_a_hidden_layer_is_found_to_help_on_xor_labels_and_not_on_noise():
    x = np.random.default_rng(0).normal(size=(600, 4))

    def lead_of_hidden_layer(labels):
        layers, simple = (score(3 * x, labels, probe) for probe in ("cv-layers", "cv-simple"))
        found = compare_cells(layers, simple)
        assert found["difference"] == pytest.approx(layers["f1_weighted"] - simple["f1_weighted"])
        return found["difference_low"], found["difference_high"]

    assert lead_of_hidden_layer(x[:, 0] * x[:, 1] > 0)[0] > 0.2
    low, high = lead_of_hidden_layer(np.arange(600) % 2)
    assert low < 0 < high


def test_seeds_of_a_cross_validated_probe_may_end_with_the_same_f1():
    labels = np.arange(300) % 2
    noise = np.random.default_rng(0).normal(size=(300, 4))
    clear, blind = (
        [score(x, labels, "cv-layers", seed=n) for n in range(3)] for x in (noise + 20 * labels[:, None] - 10, noise)
    )
    assert {scored["f1_weighted"] for scored in clear} == {1}
    assert compare_cells(clear, blind)["difference_low"] > 0.3
