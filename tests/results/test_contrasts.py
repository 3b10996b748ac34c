import numpy as np
import pytest
from scipy import stats

from probesweep import read_scores
from probesweep.probes.variance import BUCKETS, REPEATS, Variance
from probesweep.results.contrasts import lead_of_best
from probesweep.results.derive import write_derived_tables
from probesweep.results.estimates import Estimate
from probesweep.study.figure_options import FigureOptions
from results.synthetic import Model, Task, make_scores, write_folder
from support.simulated import Population
from support.two_models import TwoModels

pytestmark = pytest.mark.filterwarnings("error")


def estimate(samples):
    """The means of layers x BUCKETS independent samples."""
    deviations = (samples - samples.mean(axis=1, keepdims=True)) / np.sqrt(BUCKETS * (BUCKETS - 1))
    no_noise = Variance.of(np.zeros((len(samples), 1)), 1)
    return Estimate(samples.mean(axis=1), np.pad(deviations, [(0, 0), (0, REPEATS)]), no_noise, BUCKETS)


def test_with_one_layer_each_it_is_students_paired_test():
    rng = np.random.default_rng(0)
    shared, own, other = rng.normal(size=(3, 1, BUCKETS))
    own, other = 5 * shared + own + 0.5, 5 * shared + other
    expected = stats.ttest_rel(own[0], other[0])
    lead = lead_of_best(estimate(own), estimate(other))
    assert (lead.low, lead.high, lead.p_value) == pytest.approx((*expected.confidence_interval(), expected.pvalue))


@pytest.mark.parametrize(("own", "other"), [([0] * 24, [0]), ([0] * 6, [0] * 6), ([0.3] * 12, [0, -2, -2])])
def test_the_interval_holds_whichever_layers_are_best_and_agrees_with_the_test(own, other):
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(300):
        sides = [estimate(rng.normal(np.array(means)[:, None], 1, (len(means), BUCKETS))) for means in (own, other)]
        lead, mirrored = lead_of_best(*sides), lead_of_best(*sides[::-1])
        covered.append(lead.low <= max(own) - max(other) <= lead.high)
        assert (lead.p_value < 0.05) == (lead.low > 0 or lead.high < 0)
        assert (lead.low, lead.high, lead.p_value) == pytest.approx((-mirrored.high, -mirrored.low, mirrored.p_value))
    assert np.mean(covered) >= 0.94


@pytest.mark.parametrize("regression", [False, True])
def test_a_model_with_more_layers_is_not_better_for_that_but_one_with_more_signal_is(regression):
    design = TwoModels("ridge", Population(rows=400, width=8), regression)
    assert [design.study(seed, (2, 2))[0].verdict for seed in range(3)] == ["undecided"] * 3
    assert design.study(0, (3, 1.5))[0].verdict == "better"
    assert design.study(0, (1.5, 4))[0].verdict == "worse"
    assert design.study(0, (0, 0))[0].verdict == "neither_above_chance"


def contrasts(folder, scores, tasks=None):
    write_derived_tables(write_folder(folder, scores, tasks), FigureOptions())
    return read_scores(folder / "contrasts.parquet")


def test_the_table_has_each_pair_at_its_best_final_layers_and_corrects_for_all_of_them(tmp_path):
    tasks = [Task("one"), Task("two")]
    scores = make_scores([Model("a"), Model("b", n_layers=8), Model("c", pace=0.1)], tasks)
    table = contrasts(tmp_path / "all", scores, tasks).set_index(["task", "model", "other_model"])
    assert len(table) == 6 == table["comparisons"].max()
    final = scores[scores["step"] == 100]
    for (task, *models), row in table.iterrows():
        own, other = (
            final[(final["task"] == task) & (final["model"] == model)].nlargest(1, "compression") for model in models
        )
        assert (row["layer"], row["other_layer"]) == (own["layer"].item(), other["layer"].item())
        assert row["ratio"] == pytest.approx(own["compression"].item() / other["compression"].item())
    # The first rows get the same simulated deviations in both folders.
    alone = contrasts(
        tmp_path / "alone",
        scores.assign(compression=scores["compression"].where((scores["task"] == "one") & (scores["model"] != "b"))),
        tasks,
    )
    assert table.loc[("one", "a", "c"), "p_value"] == pytest.approx(6 * alone["p_value"].item())


def test_a_family_stands_for_its_runs_and_too_few_seeds_give_no_test(tmp_path):
    models = [Model("single"), *(Model(f"run-{n}", family="runs") for n in range(3))]
    table = contrasts(tmp_path / "a", make_scores(models))
    assert table[["model", "runs", "other_model", "other_runs"]].to_numpy().tolist() == [["single", 1, "runs", 3]]
    (row,) = contrasts(tmp_path / "b", make_scores(models[:2], probes={"paper": "mlp"})).to_dict("records")
    assert row["verdict"] == "untested"
    assert np.isnan(row["p_value"])
